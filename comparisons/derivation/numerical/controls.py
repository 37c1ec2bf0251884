"""Control variates: terms with a known mean of 0, which are subtracted to cancel most of an error.

Under one normal of the proposal, a number is usually close to an increasing function of a single
standard normal z, so that it is below an edge about when z < t. Sobol points integrate such a step
badly. With w a point's weight, these have nearly the same step as w · 1(z < t):

    (the usual w near t) · (1(z < t) − the proposal's chance of that)
    w · (1(z < t) − Φ(t) + r · Φ(min(z, t)) Φ(−max(z, t)) / φ(z))

The second is Stein's identity, in which r − z is the slope along z of the log of that normal's part
of the posterior, so that r is small. It removes far more of the error, but needs a smooth density.
For a mean or a variance it has a Hermite polynomial in place of the step:

    w · (Hₙ(z) − r · Hₙ₋₁(z))
"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.polynomial.hermite_e import hermefit
from scipy import special

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.derivation.numerical.proposal import Component

# Where each number is looked at along its line, to find the t of each edge.
LINE = np.linspace(-7, 7, 281)
# A number and its square are matched by polynomials in z up to this degree.
DEGREE = 3
# The usual weight near an edge is taken over this many edges to each side.
NEARBY = 6


class Lines:
    """For one normal, the direction of z for each of the `columns` that has one. `values` gives
    the standardised numbers at rows of points, and `edges` are on the same scale."""

    def __init__(
        self, values: Callable[[Array], Array], normal: Component, edges: Mapping[int, Array]
    ) -> None:
        self.normal, steps = normal, np.eye(len(normal.centre)) / 2
        slopes = values(normal.placed(steps)) - values(normal.placed(-steps))
        sizes = np.linalg.norm(slopes, axis=0)
        self.columns = [column for column in edges if 0 < sizes[column] < np.inf]
        self.ways = (slopes / sizes)[:, self.columns]
        self.thresholds, self.polynomials = {}, np.zeros((DEGREE, 2, len(self.columns)))
        for i, column in enumerate(self.columns):
            along = values(normal.placed(np.outer(LINE, self.ways[:, i])))[:, column]
            along = np.nan_to_num(along).clip(-1e50, 1e50)
            self.thresholds[column] = np.interp(edges[column], np.maximum.accumulate(along), LINE)
            fitted = hermefit(LINE, np.c_[along, along**2], DEGREE, w=np.exp(-(LINE**2) / 4))
            self.polynomials[..., i] = fitted[1:]


class Controls:
    """Running sums over the points of one `component`, which belongs to the normal of `lines`.
    `identities` are Stein's for H₁ and H₂ along every axis, which fail at a wall or a step."""

    def __init__(self, lines: Lines, component: Component, scrambles: int) -> None:
        self.lines, self._component, self._scrambles = lines, component, scrambles
        self._steps = {c: np.zeros((4, scrambles, len(t) + 1)) for c, t in lines.thresholds.items()}
        self._hermite = np.zeros((DEGREE, scrambles, len(lines.columns)))
        self.identities = np.zeros((scrambles, 2 * len(component.centre)))

    def add(self, points: Array, weights: Array, slope: Array | None) -> None:
        """`slope` is the gradient of the log of the normal's part of the posterior, if known."""
        lines = self.lines
        u = lines.normal.whitened(points).T
        z = lines.ways.T @ u
        parts = [np.ones(z.shape), np.broadcast_to(weights, z.shape)]
        if slope is None:
            self.identities += np.nan
        else:
            pull = np.where(weights > 0, weights * (lines.normal.axes.T @ slope.T), 0)
            self.identities += self._summed(np.vstack([pull, pull * u + weights]))
            pull = lines.ways.T @ pull + weights * z  # It is w · r.
            before, hermite = np.ones(z.shape), z
            for degree, total in enumerate(self._hermite, 1):
                total += self._summed(weights * hermite - pull * before)
                before, hermite = hermite, z * hermite - degree * before
            # Φ(−|z|) / φ(z) and Φ(|z|) / φ(z). Past the end of the line, the second is never used.
            small = np.sqrt(np.pi / 2) * special.erfcx(np.abs(z) / np.sqrt(2))
            large = np.sqrt(2 * np.pi) * np.exp(np.minimum(z**2, LINE[-1] ** 2) / 2) - small
            parts += [pull * np.where(side, small, large) for side in (z < 0, z >= 0)]
        for i, (column, thresholds) in enumerate(lines.thresholds.items()):
            bins = np.searchsorted(thresholds, z[i])
            for total, part in zip(self._steps[column], parts, strict=False):
                total += binned(bins, part[i], self._scrambles, len(thresholds))

    @property
    def of_moments(self) -> Array:
        """For each column and for its square, as (scramble, power, column)."""
        return np.einsum("dsc,dpc->spc", self._hermite, self.lines.polynomials)

    def of_steps(self, column: int) -> Array:
        """The two for a column's distribution function, as (kind, scramble, edge)."""
        counts, weights, lower = self._steps[column][:3].cumsum(axis=2)
        t = self.lines.thresholds[column]
        below, above = special.ndtr(t), special.ndtr(-t)
        by_stein = weights[:, :-1] - below * weights[:, -1:] + above * lower[:, :-1]
        by_stein += below * self._steps[column][3, :, :0:-1].cumsum(axis=1)[:, ::-1]
        near = (np.arange(len(t)) + np.array([[-NEARBY], [NEARBY]])).clip(0, len(t) - 1)
        weight, count = (np.diff(x.sum(axis=0)[near], axis=0)[0] for x in (weights, counts))
        # With a handful of points, the usual weight would depend too much on each one.
        usual = np.where(count > 100, weight / np.maximum(count, 1), 0)
        by_count = usual * (counts[:, :-1] - self._chance_below(t) * counts[:, -1:])
        return np.stack([by_count * (self._component.kind != "product"), by_stein])

    def _chance_below(self, t: Array) -> Array:
        own = self._component
        t = t / np.exp((own.log_volume - self.lines.normal.log_volume) / len(own.centre))
        return special.ndtr(t) if own.kind == "normal" else special.stdtr(2, t)

    def _summed(self, terms: Array) -> Array:
        """From (column, point) to (scramble, column)."""
        shape = len(terms), self._scrambles, terms.shape[1] // self._scrambles
        return terms.reshape(shape).sum(axis=2).T


def binned(bins: np.ndarray, weights: Array, scrambles: int, edges: int) -> Array:
    """The weight in each bin, as (scramble, bin). The points are in order of
    scramble, and the last bin is past the last edge."""
    places = bins.reshape(scrambles, -1) + (edges + 1) * np.arange(scrambles)[:, None]
    totals = np.bincount(places.ravel(), weights, scrambles * (edges + 1))
    return np.asarray(totals, float).reshape(scrambles, -1)
