"""Anything else with the methods of `analytic.Distribution`, such as a quadrature."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayestwin.analytic import Gaussian, StudentT
from bayestwin.analytic.distribution import Array, Distribution, Marginal
from bayestwin.comparisons.claims.protocol import Claimed


class Own(Claimed):
    def __init__(self, given: Distribution) -> None:
        self.given: Any = given
        self.dimension, self.error = given.dimension, given.error

    def logpdf(self, points: Array) -> Array:
        return self.given.logpdf(points)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.given.sample(count, rng)

    def whitened(self, points: Array) -> Array:
        return self.given.scores(points)

    def marginal(self, index: int) -> Marginal:
        return self.given.marginal(index)

    @cached_property
    def whitened_coordinates(self) -> Sequence[int]:
        return range(self.whitened(self.sample(2, np.random.default_rng(0))).shape[1])

    @property
    def whitened_correlation(self) -> Array:
        return getattr(self.given, "score_correlation", super().whitened_correlation)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        given = self.given
        return (given.mean, given.covariance) if hasattr(given, "covariance") else super().moments


def shape_of(given: Any) -> tuple[int, ...] | None:
    other = isinstance(given, Distribution) and not isinstance(given, Gaussian | StudentT)
    return (given.dimension,) if other else None


def adapt(given: Distribution, shape: tuple[int, ...]) -> Own:
    return Own(given)
