"""SciPy's `multinomial` and `dirichlet_multinomial`: counts with a fixed total."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array, Marginal
from bayestwin.comparisons.claims.marginals import Listed, Mass
from bayestwin.comparisons.claims.protocol import Claimed


class Counts(Claimed):
    """Each count, given those before it, is binomial or beta-binomial in what is left."""

    discrete = True

    def __init__(self, given: Any) -> None:
        self.given, mean = given, given.mean()
        self.dimension, self.total = len(mean), round(mean.sum())
        self._mixed = hasattr(given, "alpha")
        self._weights = np.asarray(given.alpha if self._mixed else given.p, float)

    @property
    def whitened_coordinates(self) -> Sequence[int]:
        return range(self.dimension - 1)

    def logpdf(self, points: Array) -> Array:
        log_densities, inside = np.full(len(points), -np.inf), ~self.outside_support(points)
        log_densities[inside] = self.given.logpmf(points[inside].astype(int))
        return log_densities

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        chances = rng.dirichlet(self._weights, count) if self._mixed else self._weights
        return rng.multinomial(self.total, chances, count).astype(float)

    def whitened(self, points: Array) -> Array:
        left = (self.total - points.cumsum(axis=1) + points).clip(0)
        each = [self._count(i, left[:, i], i) for i in self.whitened_coordinates]
        return Listed(each, discrete=True).whitened(points[:, :-1])

    def outside_support(self, points: Array) -> np.ndarray:
        return (points < 0).any(axis=1) | (points.sum(axis=1) != self.total)

    def snapped(self, points: Array) -> Array:
        others = points[:, :-1].round()
        return np.column_stack([others, self.total - others.sum(axis=1)])

    def marginal(self, index: int) -> Marginal:
        return Mass(self._count(index, self.total, 0))

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        return self.given.mean(), self.given.cov()

    def _count(self, index: int, trials: Any, first: int) -> Any:
        own, every = self._weights[index], self._weights[first:].sum()
        if self._mixed:
            return stats.betabinom(trials, own, every - own)
        return stats.binom(trials, min(own / every, 1) if own else 0)


def shape_of(given: Any) -> tuple[int, ...] | None:
    known = type(given).__name__ in ("multinomial_frozen", "dirichlet_multinomial_frozen")
    return given.mean().shape if known else None


def adapt(given: Any, shape: tuple[int, ...]) -> Counts:
    if given.mean().ndim > 1:
        raise ValueError('it is several at once. Give each row its own entry, such as "x[0]".')
    return Counts(given)
