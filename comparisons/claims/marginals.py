"""Claims about each coordinate alone, which need only a density and a distribution function."""

import zlib
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import cumulative_simpson, simpson
from scipy.interpolate import CubicHermiteSpline, PchipInterpolator

from bayestwin.analytic.distribution import EPSILON, Array, Marginal
from bayestwin.comparisons.claims.protocol import SINGLE_EPSILON, Claimed, probit, rounding

# Values within this many units of round-off of a bound no longer tell how near it they were.
ULPS = 100
# How far off, in sd, interpolation may leave a table.
TABLE_ERROR = 1e-4


class MarginalsClaim(Claimed):
    joint = False

    @abstractmethod
    def cdf(self, points: Array) -> Array:
        """Each coordinate's own."""

    @abstractmethod
    def support(self) -> tuple[Array, Array]:
        """The lowest and highest value of each coordinate."""

    def whitened(self, points: Array) -> Array:
        """Where a number stands for an interval, because it is discrete, rounded or next to a
        bound, it is spread evenly over that interval's probability."""
        low, high = (points - 1, points) if self.discrete else self._intervals(points)
        below = self.cdf(high)
        if (low < high).any():
            rng = np.random.default_rng(zlib.crc32(points[:100].tobytes()))
            below = below - (below - self.cdf(low)) * rng.random(points.shape)
        return probit(below)

    def outside_support(self, points: Array) -> np.ndarray:
        if self.discrete:
            return np.isneginf(self.logpdf(points))
        (low, high), half = self.support(), rounding(points)
        return np.asarray(((points + half < low) | (points - half > high)).any(axis=1))

    @cached_property
    def mass_at_bounds(self) -> float:
        if self.discrete:
            return 0.0
        low, high = (np.broadcast_to(b, (1, self.dimension)) for b in self.support())
        near = self.cdf(low + _blur(low, EPSILON)), 1 - self.cdf(high - _blur(high, EPSILON))
        return float(np.nanmax(near))

    def _intervals(self, points: Array) -> tuple[Array, Array]:
        half = rounding(points)
        low, high = points - half, points + half
        single = (points[:100] == points[:100].astype(np.float32)).all()
        for bound in self.support():
            blur = _blur(bound, SINGLE_EPSILON if single else EPSILON)
            if (near := np.abs(points - bound) <= blur).any():
                low = np.where(near, np.minimum(low, bound - blur), low)
                high = np.where(near, np.maximum(high, bound + blur), high)
        return low, high


class Listed(MarginalsClaim):
    """One scalar distribution for each coordinate, with the methods of SciPy's frozen ones."""

    def __init__(self, each: Sequence[Any], discrete: bool = False) -> None:
        self.each, self.dimension, self.discrete = each, len(each), discrete
        if errors := [one.error for one in each if isinstance(one, TabulatedMarginal)]:
            self.has_density, self.error = False, max(errors)

    def logpdf(self, points: Array) -> Array:
        return self._columns("logpmf" if self.discrete else "logpdf", points).sum(axis=1)

    def cdf(self, points: Array) -> Array:
        return self._columns("cdf", points)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self._columns("ppf", rng.random((count, self.dimension)))

    def support(self) -> tuple[Array, Array]:
        low, high = np.array([one.support() for one in self.each], dtype=float).T
        return low, high

    def marginal(self, index: int) -> Marginal:
        return Mass(self.each[index]) if self.discrete else self.each[index]

    def _columns(self, method: str, points: Array) -> Array:
        pairs = zip(self.each, points.T, strict=True)
        return np.column_stack([getattr(one, method)(x) for one, x in pairs]).astype(float)


@dataclass(frozen=True)
class Mass:
    """A discrete distribution, whose `pdf` is the outline of its bar chart."""

    given: Any

    def pdf(self, x: Array) -> Array:
        return self.given.pmf(np.round(x))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "given"), name)


class TabulatedMarginal:
    """A scalar distribution, from its density up to a factor on a fine grid. It has the methods
    of a frozen SciPy one. Give `moments`, the mean and sd, and the mass `below` each
    point, if they are known more exactly. `error` is how far off it may be, in sd."""

    def __init__(
        self,
        x: Array,
        density: Array,
        moments: Sequence[float] | None = None,
        below: Array | None = None,
        error: float = TABLE_ERROR,
    ) -> None:
        below = cumulative_simpson(density, x=x, initial=0) if below is None else below
        below = np.maximum.accumulate(below)
        self.x, self._density, self._below = x, density / below[-1], below / below[-1]
        # A cubic keeps rising if no slope is over three times that of the chords beside it.
        chords = np.diff(self._below) / np.diff(x)
        steepest = 3 * np.minimum(np.append(chords, np.inf), np.append(np.inf, chords))
        self._cdf = CubicHermiteSpline(x, self._below, np.minimum(self._density, steepest))
        self._pdf, self.error = PchipInterpolator(x, self._density), error
        if moments is None:
            mean = simpson(x * self._density, x=x)
            moments = mean, simpson((x - mean) ** 2 * self._density, x=x) ** 0.5
        self._moments = moments

    def __repr__(self) -> str:
        return f"Tabulated(mean={self.mean():.6g}, sd={self.std():.6g})"

    def pdf(self, x: Array | float) -> Array:
        inside = np.clip(x, self.x[0], self.x[-1])
        return np.where(inside == x, self._pdf(inside), 0.0)[()]

    def logpdf(self, x: Array | float) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(x))

    def cdf(self, x: Array | float) -> Array:
        return self._cdf(np.clip(x, self.x[0], self.x[-1]))[()]

    def ppf(self, probability: ArrayLike) -> Array:
        probability = np.asarray(probability, float)
        x = np.interp(probability, self._below, self.x)
        after = np.searchsorted(self._below, probability).clip(1, len(self.x) - 1)
        for _ in range(4):  # Newton's method, between the two points of the table on either side.
            slope = self._cdf(x, 1)
            x = x - (self._cdf(x) - probability) / np.where(slope > 0, slope, np.inf)
            x = np.clip(x, self.x[after - 1], self.x[after])
        return x

    def rvs(
        self,
        size: int | tuple[int, ...] | None = None,
        random_state: int | np.random.Generator | None = None,
    ) -> Array:
        return self.ppf(np.random.default_rng(random_state).random(size))

    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def median(self) -> float:
        return float(self.ppf(0.5))

    def mean(self) -> float:
        return float(self._moments[0])

    def std(self) -> float:
        return float(self._moments[1])

    def var(self) -> float:
        return self.std() ** 2


def _blur(bound: Array, epsilon: float) -> Array:
    tiny = np.finfo(float if epsilon == EPSILON else np.float32).tiny
    return np.where(np.isfinite(bound), ULPS * (epsilon * np.abs(bound) + tiny), 0)
