"""Posteriors with no closed form, in up to three dimensions, integrated on a grid.

The trapezoid rule converges geometrically for a smooth density that dies away at the ends of its
range. One that is skewed against a bound, or has mass there, does so once the range is stretched
over the whole line. Each result is computed again from every second node, and the change is its
stated error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate, interpolate, ndimage, special

from bayestwin.analytic.arguments import finite, whole
from bayestwin.analytic.distribution import EPSILON, Array, normal_scores

LogDensity = Callable[[Array], Array]

# The grid covers every point whose log density is within this much of the highest.
DEPTH = 22.0
TEST_SCORES = np.linspace(-4, 4, 33)
# A grid is refined until its error is this small: first while it is cheap, then at any cost.
TINY, SMALL = 1e-4, 1e-3
CHEAP_POINTS, MOST_POINTS, MOST_A_SIDE = 10**5, 10**7, 10**5


class LineOfNodes:
    """The whole line, on which a grid's own coordinate u is just x."""

    def __getitem__(self, index: int) -> LineOfNodes:
        return self

    def holds(self, x: Array) -> np.ndarray:
        return np.isfinite(x)

    def x(self, u: Array) -> Array:
        return u

    def u(self, x: Array) -> Array:
        return x

    def log_slope(self, x: Array) -> Array:
        """log dx/du."""
        return np.zeros_like(x)


@dataclass(frozen=True)
class Box(LineOfNodes):
    """A range for each coordinate, stretched over the line by u = log((x − low)/(high − x))."""

    low: Array
    high: Array

    def __getitem__(self, index: int) -> Box:
        return Box(self.low[index], self.high[index])

    def holds(self, x: Array) -> np.ndarray:
        return (self.low <= x) & (x <= self.high)

    def x(self, u: Array) -> Array:
        gap = (self.high - self.low) * special.expit(-np.abs(u))
        return self._within(np.where(u < 0, self.low + gap, self.high - gap))

    def u(self, x: Array) -> Array:
        x = self._within(x)
        return np.log(x - self.low) - np.log(self.high - x)

    def log_slope(self, x: Array) -> Array:
        x = self._within(x)
        return np.log(x - self.low) + np.log((self.high - x) / (self.high - self.low))

    def _within(self, x: Array) -> Array:
        """Just off the bounds themselves, where a density may be infinite or undefined."""
        gaps = np.maximum(EPSILON * np.abs([self.low, self.high]), 1e-100 * (self.high - self.low))
        return np.clip(x, self.low + gaps[0], self.high - gaps[1])


LINE = LineOfNodes()


class Tabulated:
    """One variable's distribution, from numbers proportional to its density at even steps.

    With a `support`, the nodes and the density are those of its coordinate u.
    """

    def __init__(self, nodes: Array, density: Array, support: LineOfNodes = LINE) -> None:
        floor = 1e-40 * density.max()
        self._log_density = interpolate.make_interp_spline(nodes, np.log(density + floor), k=5)
        self._u = np.linspace(nodes[0], nodes[-1], min(128 * len(nodes), 10 * MOST_A_SIDE))
        self._support, self._x = support, support.x(self._u)
        fine = np.exp(self._log_density(self._u))
        below = integrate.cumulative_trapezoid(fine, self._u, initial=0)
        above = integrate.cumulative_trapezoid(fine[::-1], self._u, initial=0)[::-1]
        self._total, self._weights = below[-1], fine / fine.sum()
        # The end points have no mass beyond them, so no finite score.
        self._scores = normal_scores(below[1:-1] / self._total, above[1:-1] / self._total)

    def pdf(self, x: ArrayLike) -> Array:
        inside = np.clip(x, self._x[0], self._x[-1])
        log_density = self._log_density(self._support.u(inside)) - self._support.log_slope(inside)
        return np.exp(log_density) / self._total * (inside == x)

    def score(self, x: ArrayLike) -> Array:
        """Φ⁻¹ of the CDF. Past the table it stays at its last value, which is beyond ± 6."""
        return np.interp(self._support.u(np.asarray(x, dtype=float)), self._u[1:-1], self._scores)

    def cdf(self, x: ArrayLike) -> Array:
        return special.ndtr(self.score(x))

    def ppf(self, probability: ArrayLike) -> Array:
        return self._support.x(np.interp(special.ndtri(probability), self._scores, self._u[1:-1]))

    def mean(self) -> float:
        return float(self._weights @ self._x)

    def std(self) -> float:
        return float(np.sqrt(self._weights @ (self._x - self.mean()) ** 2))

    def distance(self, other: Tabulated) -> float:
        """The most that the two differ in the score of a point, out to 4 sd."""
        points = self.ppf(special.ndtr(TEST_SCORES))
        return float(np.abs(self.score(points) - other.score(points)).max())


class Quadrature:
    """The distribution proportional to exp(log_density), from its values on a grid.

    Build one with `integrate_density`. Its scores are each coordinate's own normal score, so they
    are correlated, as `score_correlation` states. `axes` and `values` are those of the `support`'s
    coordinates u; everything else is in x.
    """

    def __init__(
        self,
        log_density: LogDensity,
        axes: Sequence[Array],
        values: Array,
        support: LineOfNodes = LINE,
    ) -> None:
        self._log_density, self._axes, self._values = log_density, axes, values
        self.dimension, self._support = len(axes), support
        self.nodes = _nodes([support[i].x(axis) for i, axis in enumerate(axes)])
        self._steps = np.array([axis[1] - axis[0] for axis in axes])
        log_sum = special.logsumexp(values)
        self.log_normaliser = float(log_sum + np.log(self._steps).sum())
        mass = np.exp(values - log_sum)
        self.weights = mass.ravel()

    @cached_property
    def _marginals(self) -> list[Tabulated]:
        mass = self.weights.reshape(self._values.shape)
        return [
            Tabulated(u, np.moveaxis(mass, i, 0).reshape(len(u), -1).sum(axis=1), self._support[i])
            for i, u in enumerate(self._axes)
        ]

    @property
    def mean(self) -> Array:
        return self.weights @ self.nodes

    @property
    def covariance(self) -> Array:
        centred = self.nodes - self.mean
        return (centred.T * self.weights) @ centred

    @cached_property
    def score_correlation(self) -> Array:
        z = self.scores(self.nodes)
        return (z.T * self.weights) @ z

    @cached_property
    def halved(self) -> Quadrature:
        """The same integral from every second node."""
        values = self._values[(slice(None, None, 2),) * self.dimension]
        return Quadrature(
            self._log_density, [axis[::2] for axis in self._axes], values, self._support
        )

    @cached_property
    def beyond(self) -> float:
        """The mass past the grid, if its faces' density went on for the grid's width again."""
        mass = self.weights.reshape(self._values.shape)
        return float(sum(mass.take([0, -1], i).sum() * n for i, n in enumerate(mass.shape)))

    @cached_property
    def log_normaliser_error(self) -> float:
        """The change on halving the grid, plus what may lie beyond it, plus round-off."""
        change = abs(self.log_normaliser - self.halved.log_normaliser)
        offset = sum(abs(each.mean()) / each.std() for each in self._marginals)
        return change + self.beyond + EPSILON * (100 * (1 + abs(self.log_normaliser)) + offset)

    @cached_property
    def error(self) -> float:
        pairs = zip(self._marginals, self.halved._marginals, strict=True)
        return max(
            *(fine.distance(coarse) for fine, coarse in pairs),
            float(np.abs(self.score_correlation - self.halved.score_correlation).max()),
            self.log_normaliser_error,
        )

    def logpdf(self, points: Array) -> Array:
        """−inf outside the box, where the function is never called."""
        x = np.reshape(points, (-1, self.dimension))
        log_density, inside = np.full(len(x), -np.inf), self._support.holds(x).all(axis=1)
        if inside.any():
            log_density[inside] = self._log_density(x[inside]) - self.log_normaliser
        return log_density

    def scores(self, points: Array) -> Array:
        return np.column_stack([m.score(x) for m, x in zip(self._marginals, points.T, strict=True)])

    def marginal(self, index: int) -> Tabulated:
        return self._marginals[index]

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Rejection sampling, under a ceiling over each node's cell that its neighbours set."""
        ceiling = ndimage.maximum_filter(self._values, size=3).ravel() + 0.5
        kept, centres = np.empty((0, self.dimension)), _nodes(self._axes)
        while len(kept) < count:
            cells = rng.choice(len(ceiling), 4 * count, p=special.softmax(ceiling))
            shifts = rng.uniform(-0.5, 0.5, (len(cells), self.dimension))
            u = centres[cells] + shifts * self._steps
            levels = ceiling[cells] + np.log(rng.uniform(size=len(cells)))
            under = levels < _evaluate(self._log_density, self._support, u)
            kept = np.vstack([kept, self._support.x(u[under])])
        return kept[:count]


def integrate_density(
    log_density: LogDensity, low: ArrayLike, high: ArrayLike, *, nodes: int = 65
) -> Quadrature:
    """Normalise a smooth density on a grid, which closes in on the mass. A peak too narrow to see
    on the way is missed.

    Args:
        log_density: Gives the log density at each row of an array.
        low: The lowest corner of a box. The density is 0 outside it, and may have mass right up to
            its faces.
        high: The highest corner.
        nodes: How many a side to start with. They double until the `error` is small, or there would
            be over 10 million points.
    """
    lows, highs = np.atleast_1d(finite("low", low)), np.atleast_1d(finite("high", high))
    if lows.shape != highs.shape or lows.size > 3 or (lows >= highs).any():
        raise ValueError(
            f"low is {lows} and high is {highs}: give the corners of a box in 1 to 3 dimensions."
        )
    side = whole("nodes", nodes, 13) | 1  # Odd, so that halving keeps both ends.
    if side**lows.size > MOST_POINTS:
        raise ValueError(
            f"nodes is {nodes}, for a grid of more than 10 million points: give fewer."
        )
    box = Box(lows, highs)
    span = _find_mass(log_density, box)
    while True:
        grid = grid_on(log_density, box, span, side)
        side = 2 * side - 1
        points = side**grid.dimension
        # More nodes cannot help with what lies beyond them.
        wanted = max(TINY if points <= CHEAP_POINTS else SMALL, 2 * grid.beyond)
        if points > MOST_POINTS or side > MOST_A_SIDE or grid.error <= wanted:
            return grid


def grid_on(log_density: LogDensity, support: LineOfNodes, span: Array, side: int) -> Quadrature:
    """Even steps in the `support`'s coordinates u, between the corners `span`."""
    axes = list(np.linspace(span[0], span[1], side).T)
    values = _evaluate(log_density, support, _nodes(axes))
    _require_finite(values)
    return Quadrature(log_density, axes, values.reshape([side] * len(axes)), support)


def _find_mass(log_density: LogDensity, box: Box) -> Array:
    """The corners, in u, of the part of the box that holds the mass."""
    whole_box = np.array([box.low, box.high])
    span, heavy = _close_in(lambda x: _evaluate(log_density, LINE, x), whole_box, whole_box)
    if not (span == whole_box).any():
        return box.u(span)
    # Next to a bound, look again on the stretched scale, and keep what has been found.
    stretched = partial(_evaluate, log_density, box)
    return _close_in(stretched, box.u(span), box.u(whole_box), box.u(heavy))[0]


def _close_in(
    log_density: LogDensity, span: Array, limits: Array, *known: Array
) -> tuple[Array, Array]:
    """Narrow the corners `span` by coarse grids, and return them with the heavy points inside."""
    for _ in range(4):
        step = (span[1] - span[0]) / 25
        centres = _nodes(list(np.linspace(span[0] + step / 2, span[1] - step / 2, 25).T))
        points = np.vstack([centres, *known])
        values = log_density(points)
        _require_finite(values)
        heavy = points[values > values.max() - DEPTH]
        # A coarse grid can miss the ends of a thin ridge, so the next may reach further out.
        span = np.clip([heavy.min(axis=0) - 2 * step, heavy.max(axis=0) + 2 * step], *limits)
    return span, heavy


def _require_finite(values: Array) -> None:
    if not np.isfinite(values.max()):
        raise ValueError(
            f"log_density has a highest value of {values.max()} between low and high: "
            "give a box in which it is finite."
        )


def _nodes(axes: Sequence[Array]) -> Array:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def _evaluate(log_density: LogDensity, support: LineOfNodes, u: Array) -> Array:
    """The log density of u, which is that of x plus log dx/du."""
    parts = map(support.x, np.array_split(u, 1 + len(u) // 4096))
    return np.concatenate([log_density(x) + support.log_slope(x).sum(axis=1) for x in parts])
