"""Posteriors with no closed form, in up to three dimensions, integrated on a grid.

The trapezoid rule converges geometrically for a smooth density that dies away at the ends of its
range. Each result is computed again from every second node, and the change is its stated error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate, interpolate, ndimage, special

from bayestwin.analytic.arguments import finite, whole
from bayestwin.analytic.distribution import Array, normal_scores

LogDensity = Callable[[Array], Array]

# The grid covers every point whose log density is within this much of the highest.
DEPTH = 22.0
PROBE_SCORES = np.linspace(-4, 4, 33)


class Tabulated:
    """One variable's distribution, from numbers proportional to its density at even steps."""

    def __init__(self, nodes: Array, density: Array) -> None:
        floor = 1e-40 * density.max()
        self._log_density = interpolate.make_interp_spline(nodes, np.log(density + floor), k=5)
        self._x = np.linspace(nodes[0], nodes[-1], 128 * len(nodes))
        fine = np.exp(self._log_density(self._x))
        below = integrate.cumulative_trapezoid(fine, self._x, initial=0)
        above = integrate.cumulative_trapezoid(fine[::-1], self._x, initial=0)[::-1]
        self._total, self._weights = below[-1], fine / fine.sum()
        # The end points have no mass beyond them, so no finite score.
        self._scores = normal_scores(below[1:-1] / self._total, above[1:-1] / self._total)

    def pdf(self, x: ArrayLike) -> Array:
        inside = np.clip(x, self._x[0], self._x[-1])
        return np.exp(self._log_density(inside)) / self._total * (inside == x)

    def score(self, x: ArrayLike) -> Array:
        """Φ⁻¹ of the CDF. Past the table it stays at its last value, which is beyond ± 6."""
        return np.interp(np.asarray(x, dtype=float), self._x[1:-1], self._scores)

    def cdf(self, x: ArrayLike) -> Array:
        return special.ndtr(self.score(x))

    def ppf(self, probability: ArrayLike) -> Array:
        return np.interp(special.ndtri(probability), self._scores, self._x[1:-1])

    def mean(self) -> float:
        return float(self._weights @ self._x)

    def std(self) -> float:
        return float(np.sqrt(self._weights @ (self._x - self.mean()) ** 2))

    def distance(self, other: Tabulated) -> float:
        """The most that the two differ in the score of a point, out to 4 sd."""
        points = self.ppf(special.ndtr(PROBE_SCORES))
        return float(np.abs(self.score(points) - other.score(points)).max())


class Quadrature:
    """The distribution proportional to exp(log_density), from its values on a grid.

    Build one with `integrate_density`. Its scores are each coordinate's own normal score, so they
    are correlated, as `score_correlation` states.
    """

    def __init__(self, log_density: LogDensity, axes: Sequence[Array], values: Array) -> None:
        self._log_density, self._axes, self._values = log_density, axes, values
        self.dimension = len(axes)
        self.nodes = _nodes(axes)
        self._steps = np.array([axis[1] - axis[0] for axis in axes])
        log_sum = special.logsumexp(values)
        self.log_normaliser = float(log_sum + np.log(self._steps).sum())
        mass = np.exp(values - log_sum)
        self.weights = mass.ravel()
        self._marginals = [
            Tabulated(axis, np.moveaxis(mass, i, 0).reshape(len(axis), -1).sum(axis=1))
            for i, axis in enumerate(axes)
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
        return Quadrature(self._log_density, [axis[::2] for axis in self._axes], values)

    @cached_property
    def log_normaliser_error(self) -> float:
        """The change on halving the grid, plus ten times its faces' mass for what lies beyond."""
        inner = self.weights.reshape(self._values.shape)[(slice(1, -1),) * self.dimension]
        change = abs(self.log_normaliser - self.halved.log_normaliser)
        return float(change + 10 * abs(1 - inner.sum()))

    @cached_property
    def error(self) -> float:
        pairs = zip(self._marginals, self.halved._marginals, strict=True)
        return max(
            *(fine.distance(coarse) for fine, coarse in pairs),
            float(np.abs(self.score_correlation - self.halved.score_correlation).max()),
            self.log_normaliser_error,
        )

    def logpdf(self, points: Array) -> Array:
        return self._log_density(np.reshape(points, (-1, self.dimension))) - self.log_normaliser

    def scores(self, points: Array) -> Array:
        return np.column_stack([m.score(x) for m, x in zip(self._marginals, points.T, strict=True)])

    def marginal(self, index: int) -> Tabulated:
        return self._marginals[index]

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Rejection sampling, under a ceiling over each node's cell that its neighbours set."""
        ceiling = ndimage.maximum_filter(self._values, size=3).ravel() + 0.5
        kept = np.empty((0, self.dimension))
        while len(kept) < count:
            cells = rng.choice(len(ceiling), 4 * count, p=special.softmax(ceiling))
            shifts = rng.uniform(-0.5, 0.5, (len(cells), self.dimension))
            points = self.nodes[cells] + shifts * self._steps
            heights = ceiling[cells] + np.log(rng.uniform(size=len(cells)))
            kept = np.vstack([kept, points[heights < _evaluate(self._log_density, points)]])
        return kept[:count]


def integrate_density(
    log_density: LogDensity, low: ArrayLike, high: ArrayLike, *, nodes: int = 65
) -> Quadrature:
    """Normalise a smooth density, given as its log at each row of an array.

    `low` and `high` are the corners of a box that holds all of its mass. The grid, of `nodes` a
    side, closes in on the part of the box that does; a peak too narrow to see on the way is missed.
    """
    lows, highs = np.atleast_1d(finite("low", low)), np.atleast_1d(finite("high", high))
    if lows.shape != highs.shape or lows.size > 3 or (lows >= highs).any():
        raise ValueError(
            f"low is {lows} and high is {highs}: give the corners of a box in 1 to 3 dimensions."
        )
    side = whole("nodes", nodes, 13) | 1  # Odd, so that halving keeps both ends.
    if side**lows.size > 10**7:
        raise ValueError(
            f"nodes is {nodes}, for a grid of more than 10 million points: give fewer."
        )
    box = lows, highs
    for count in (25, 25, 25, 25, side):
        axes = list(np.linspace(lows, highs, count).T)
        points = _nodes(axes)
        values = _evaluate(log_density, points)
        if not np.isfinite(values.max()):
            raise ValueError(
                f"log_density has a highest value of {values.max()} between low and high: "
                "give a box in which it is finite."
            )
        heavy, step = points[values > values.max() - DEPTH], (highs - lows) / (count - 1)
        # A coarse grid can miss the ends of a thin ridge, so the next may reach further out.
        lows, highs = np.clip([heavy.min(axis=0) - 2 * step, heavy.max(axis=0) + 2 * step], *box)
    return Quadrature(log_density, axes, values.reshape([side] * len(axes)))


def _nodes(axes: Sequence[Array]) -> Array:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def _evaluate(log_density: LogDensity, points: Array) -> Array:
    parts = np.array_split(points, 1 + len(points) // 4096)
    return np.concatenate([log_density(part) for part in parts])
