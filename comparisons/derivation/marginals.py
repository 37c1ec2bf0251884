"""The distribution of one number under a mixture: its quantiles, their error, and a table of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial
from scipy import optimize, special, stats

from bayestwin.analytic.distribution import EPSILON, Array, Marginal
from bayestwin.comparisons.backends.deadline import require_time
from bayestwin.comparisons.claims.marginals import TABLE_ERROR, TabulatedMarginal
from bayestwin.comparisons.derivation.grid import NODES, ORDER, WEIGHTS, Grid
from bayestwin.comparisons.derivation.mixture import OVER_CHANGE, SMOOTH, WORST, GridMixture

QUANTILES = np.array([0.025, 0.5, 0.975])
# A quantile that is less sure than this, in sd, is not stated. One in an empty gap is such.
VAGUE = 0.01
# Grids are compared this many times that far to either side of a quantile.
NEARBY = 7
# An error in probability moves a normal's 2.5% point by 17 times as many sd, so a quantile may
# well be this many times less sure than a mean.
OVER_MOMENTS = 30
# A table is refined until it gives probabilities to this, or has so many points.
TABLE_TOLERANCE, MOST_TABULATED = 1e-7, 1500
# Single values with more probability than this in all make a number partly discrete.
ATOMS = 1e-8
TO_COEFFICIENTS = np.linalg.solve(polynomial.polyvander(NODES, ORDER - 1), np.eye(ORDER))


class Cumulative(ABC):
    """A distribution function. `values` and `weights` are a rough picture of the distribution, and
    `atoms` is the probability that lies on single values."""

    values: Array
    weights: Array
    atoms: float

    @abstractmethod
    def at(self, x: float) -> tuple[float, float]:
        """The probability of x or less, and the density at x."""

    @abstractmethod
    def rough(self, probabilities: Array) -> Array:
        """Increasing values about as far out as these quantiles, with the two ends of the range."""

    def quantile(self, probability: float) -> float:
        x = self.rough(special.ndtr(special.ndtri(probability) + np.array([-0.5, 0.5])))
        below = np.array([self.at(each)[0] for each in x[1:-1]])
        first = int((below < probability).sum())
        low, high = x[first], x[first + 1]
        if self.at(low)[0] >= probability:
            return float(low)
        width = 1e-12 * np.ptp(x[1:-1]) + 1e-300
        root = optimize.brentq(
            lambda y: self.at(y)[0] - probability, low, high, xtol=width, maxiter=2000, disp=False
        )
        if self.atoms > ATOMS:  # It may have stopped a hair from a single value.
            nearest = self.values[np.abs(self.values - root).argmin()]
            return float(
                nearest if abs(nearest - root) <= 10 * width + 10 * EPSILON * abs(root) else root
            )
        return float(root)

    def _weighted(self, values: Array, probabilities: Array) -> Array:
        order = np.argsort(values)
        places = np.searchsorted(self.weights[order].cumsum(), probabilities)
        return values[order[places.clip(max=len(order) - 1)]]


class NormalMixture(Cumulative):
    """A mixture of normals, of which some may have no variance."""

    def __init__(self, weights: Array, means: Array, sds: Array) -> None:
        self.weights, self.values, self._sds = weights / weights.sum(), means, sds
        self.atoms = float(self.weights[sds == 0].sum())

    def at(self, x: float) -> tuple[float, float]:
        z = np.nan_to_num((x - self.values) / self._sds, nan=np.inf, posinf=np.inf, neginf=-np.inf)
        densities = np.nan_to_num(np.exp(-(z**2) / 2) / self._sds) / np.sqrt(2 * np.pi)
        return float(special.ndtr(z) @ self.weights), float(densities @ self.weights)

    def rough(self, probabilities: Array) -> Array:
        steps = special.ndtri(probabilities)
        scale = np.exp(self.weights @ np.log(self._sds + 1e-300))
        inner = self._weighted(self.values, probabilities) + scale * steps
        ends = (self.values - 9 * self._sds).min(), (self.values + 9 * self._sds).max()
        return np.hstack([ends[0], inner.clip(*ends), ends[1]])


class Pieces(Cumulative):
    """The number and its density are polynomials along each of many short pieces of lines."""

    def __init__(self, weights: Array, values: Array) -> None:
        finite = np.isfinite(values).all(axis=1)
        weights, values = weights[finite] / weights[finite].sum(), values[finite]
        falling = (values[:, 0] > values[:, -1])[:, None]
        weights, values = (np.where(falling, x[:, ::-1], x) for x in (weights, values))
        # Lines on which the number is the same are one line.
        self._rows, which = np.unique(values, axis=0, return_inverse=True)
        self._densities = np.zeros(self._rows.shape)
        np.add.at(self._densities, which.ravel(), weights / WEIGHTS)
        self.weights, self.values = self._densities @ WEIGHTS, self._rows[:, ORDER // 2]
        self.atoms = float(self.weights[np.ptp(self._rows, axis=1) == 0].sum())

    def at(self, x: float) -> tuple[float, float]:
        lows, highs = self._rows[:, 0], self._rows[:, -1]
        below, crossed = self.weights[highs <= x].sum(), (lows <= x) & (x < highs)
        if not crossed.any():
            return float(below), 0.0
        gaps, densities = (
            TO_COEFFICIENTS @ y.T for y in (self._rows[crossed] - x, self._densities[crossed])
        )
        slopes = polynomial.polyder(gaps)
        place = 2 * (x - lows[crossed]) / (highs - lows)[crossed] - 1
        low, high = -np.ones(len(place)), np.ones(len(place))
        for _ in range(30):  # Newton's method, kept within a bracket.
            gap, slope = (polynomial.polyval(place, each, tensor=False) for each in (gaps, slopes))
            low, high = np.where(gap < 0, place, low), np.where(gap < 0, high, place)
            step, before = place - gap / slope, place
            place = np.where((step >= low) & (step <= high), step, (low + high) / 2)
            if np.abs(place - before).max() < 1e-10:
                break
        parts = polynomial.polyval(place, polynomial.polyint(densities, lbnd=-1), tensor=False)
        density = polynomial.polyval(place, densities, tensor=False) / np.abs(slope)
        parts = parts.clip(0, self.weights[crossed])
        return float(below + parts.sum()), float(np.nan_to_num(density, posinf=0).clip(0).sum())

    def rough(self, probabilities: Array) -> Array:
        inner = self._weighted(self.values, probabilities)
        return np.hstack([self._rows.min(), inner, self._rows.max()])


@dataclass(frozen=True)
class Quantiles:
    """`error` is in sd. Where there is no sd, a quarter of the quantiles' range stands in."""

    values: Array
    error: float


def quantiles(mixture: GridMixture, column: int, probabilities: Array) -> Quantiles:
    """One that the grid does not settle is NaN."""
    values, errors = _quantiles(mixture, column, probabilities, 0)
    aim, grids = max(SMOOTH / 10, OVER_MOMENTS * mixture.error), mixture.with_finer_grids()
    # Lines that run beside a contour of the number cross it badly, and those of another axis may
    # not. A quantile can also need a finer grid than a mean does.
    choices = 1 if mixture.grid.sds[:, column].any() else mixture.grid.frame.dimension
    for each, choice in ((each, choice) for each in grids for choice in range(choices)):
        if each is not mixture or choice:
            others, own = _quantiles(each, column, probabilities, choice)
            values, errors = np.where(own < errors, others, values), np.fmin(own, errors)
        if errors.max() <= aim:
            break
    # A Deterministic may be far rougher than the density, and should not spoil the whole error.
    sure = errors <= (
        VAGUE if mixture.is_free[column] else max(WORST, OVER_MOMENTS * mixture.error)
    )
    return Quantiles(np.where(sure, values, np.nan), float(errors[sure].max(initial=0)))


def _quantiles(
    mixture: GridMixture, column: int, probabilities: Array, choice: int
) -> tuple[Array, Array]:
    fine = _cumulative(mixture.grid, column, choice)
    # On the lines of a later choice, a number may be constant though it is not discrete.
    if fine is None or (choice and fine.atoms > ATOMS):
        return np.full(len(probabilities), np.nan), np.full(len(probabilities), np.inf)
    # A probability may equal a sum of atoms' exactly, and round-off must not decide that.
    levels = probabilities - (1e-11 if fine.atoms > 1 - ATOMS else 0)
    values = np.array([fine.quantile(level) for level in levels])
    sd = mixture.moments[1][column]
    unit = (sd if np.isfinite(sd) else np.ptp(values) / 4) + 1e-300
    if fine.atoms > 1 - ATOMS:
        return values, np.zeros(len(values))
    coarse = _cumulative(mixture.grids[-2], column, choice) if len(mixture.grids) > 1 else fine
    errors, step = np.full(len(values), np.inf), VAGUE * min(unit, np.ptp(values) / 4 or unit)
    for i, (level, value) in enumerate(zip(levels, values, strict=True) if coarse else ()):
        assert coarse
        # Two grids can agree at one point by luck, so they are compared on either side too.
        nearby = value + NEARBY * step * np.array([-1, 0, 1])
        moved = max(abs(coarse.at(x)[0] - fine.at(x)[0]) for x in nearby)
        unsure = OVER_CHANGE * moved + mixture.mass_error
        # That error in probability is turned into a distance.
        sides = [fine.at(value + sign * step)[0] - level for sign in (-1, 1)]
        errors[i] = unsure * step / max(min(-sides[0], sides[1]), 1e-300) / unit
    return values, errors


def marginal(mixture: GridMixture, name: str, index: int) -> Marginal | None:
    """None if the number is a constant, is partly discrete, or is not settled by the grid."""
    column, grid = mixture.columns[name][index], mixture.grid
    if name in mixture.collapsed.density.integers:
        used = grid.weights > 1e-14
        values, which = np.unique(grid.means[used, column].astype(int), return_inverse=True)
        masses = np.bincount(which, grid.weights[used])
        return stats.rv_discrete(values=(values, masses / masses.sum()))
    own = _cumulative(grid, column)
    if own is None or own.atoms > ATOMS:
        return None
    if isinstance(own, NormalMixture) and len(own.values) == 1:
        return stats.norm(*(x[column] for x in mixture.moments))
    coarse = _cumulative(mixture.grids[-2], column) if len(mixture.grids) > 1 else own
    tested = own.rough(np.linspace(0.03, 0.97, 12))[1:-1]
    moved = max(abs(own.at(x)[0] - coarse.at(x)[0]) for x in tested) if coarse else 1.0
    # Near its middle, a normal's probability changes by 0.4 for each sd.
    error = max(TABLE_ERROR, mixture.error, OVER_CHANGE * moved / 0.4)
    return (
        _tabulated(own, [x[column] for x in mixture.moments], error) if error < VAGUE / 4 else None
    )


def _cumulative(grid: Grid, column: int, choice: int = 0) -> Cumulative | None:
    require_time()
    used = grid.weights > 1e-16
    weights, means, sds = grid.weights[used], grid.means[used, column], grid.sds[used, column]
    if not np.isfinite(means + sds).all():
        return None
    if sds.any() or not grid.frame.dimension or not np.ptp(means):
        return NormalMixture(weights, means, sds)
    weights, values = grid.pieces(column, choice)
    return Pieces(weights, values) if np.isfinite(values).all(axis=1).any() else None


def _tabulated(own: Cumulative, moments: Sequence[float], error: float) -> TabulatedMarginal:
    x = np.unique(own.rough(special.ndtr(np.linspace(-6.5, 6.5, 66))))
    known = np.array([own.at(each) for each in x])
    unsure = np.ones(len(x) - 1, bool)
    while True:
        table = TabulatedMarginal(x, known[:, 1], moments, known[:, 0], error)
        middles = ((x[:-1] + x[1:]) / 2)[unsure]
        middles = np.setdiff1d(middles, x)
        if not len(middles) or len(x) + len(middles) > MOST_TABULATED:
            return table
        new = np.array([own.at(each) for each in middles])
        wrong = np.abs(table.cdf(middles) - new[:, 0]) > TABLE_TOLERANCE
        order = np.argsort(np.append(x, middles))
        flagged = np.append(np.zeros(len(x), bool), wrong)[order]
        x, known = np.append(x, middles)[order], np.vstack([known, new])[order]
        unsure = flagged[:-1] | flagged[1:]
