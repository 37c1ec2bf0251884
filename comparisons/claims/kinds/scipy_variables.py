"""SciPy's random variables: `stats.Normal`, `make_distribution`, `truncate`, `Mixture`."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayestwin.analytic.distribution import Array, Marginal
from bayestwin.comparisons.claims.marginals import MarginalsClaim


class Variable(MarginalsClaim):
    def __init__(self, given: Any, shape: tuple[int, ...]) -> None:
        self.given, self.shape, self.dimension = given, shape, prod(shape)
        self.discrete = any(kind.__name__ == "DiscreteDistribution" for kind in type(given).mro())

    def logpdf(self, points: Array) -> Array:
        return self.each("logpmf" if self.discrete else "logpdf", points).sum(axis=1)

    def cdf(self, points: Array) -> Array:
        return self.each("cdf", points)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        if self.shape == shape_of(self.given):
            return self.given.sample(count, rng=rng).reshape(count, -1).astype(float)
        return self.given.sample((count, self.dimension), rng=rng).reshape(count, -1).astype(float)

    def support(self) -> tuple[Array, Array]:
        low, high = (np.broadcast_to(b, self.shape).ravel() for b in self.given.support())
        return low, high

    def marginal(self, index: int) -> Marginal:
        return _Coordinate(self, index)

    def each(self, method: str, points: Array) -> Array:
        return getattr(self.given, method)(points.reshape(-1, *self.shape)).reshape(points.shape)


@dataclass(frozen=True)
class _Coordinate:
    whole: Variable
    index: int

    def pdf(self, x: Array | float) -> Array:
        return self._at("pmf", np.round(x)) if self.whole.discrete else self._at("pdf", x)

    def ppf(self, probability: ArrayLike) -> Array:
        return self._at("icdf", probability)

    def mean(self) -> float:
        return np.broadcast_to(self.whole.given.mean(), self.whole.shape).flat[self.index]

    def std(self) -> float:
        sd = self.whole.given.standard_deviation()
        return np.broadcast_to(sd, self.whole.shape).flat[self.index]

    def _at(self, method: str, x: ArrayLike) -> Array:
        points = np.repeat(np.reshape(x, (-1, 1)), self.whole.dimension, axis=1)
        return self.whole.each(method, points)[:, self.index].reshape(np.shape(x))


def shape_of(given: Any) -> tuple[int, ...] | None:
    if isinstance(given, type) or not (hasattr(given, "icdf") and hasattr(given, "support")):
        return None
    return np.shape(given.support()[0])


def adapt(given: Any, shape: tuple[int, ...]) -> Variable:
    if np.isnan(given.support()).any():
        raise ValueError(f"its parameters are outside what SciPy allows: {given}.")
    return Variable(given, shape)
