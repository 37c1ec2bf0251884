"""All that the checks ask of a claimed distribution, whatever form it was given in."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayestwin.analytic.distribution import EPSILON, Array


class NotADistribution(ValueError):
    """A formula gave a negative variance. That is a finding about it, more than bad input."""


class Claimed(ABC):
    """A distribution over vectors, whose points are the rows of an (n, dimension) array.

    `error` is how far, in sd, a right formula may be off by its arithmetic alone. Unless it is
    `joint`, only each coordinate's marginal is claimed. A singular one has no density.
    """

    dimension: int
    error: float = 0.0
    joint: bool = True
    has_density: bool = True

    @abstractmethod
    def logpdf(self, points: Array) -> Array:
        """The log density; for marginals, the one that they have if they are independent."""

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Independent draws."""

    @abstractmethod
    def whitened(self, points: Array) -> Array:
        """Coordinates that are each N(0, 1) if the points follow this distribution."""

    @abstractmethod
    def marginal(self, index: int) -> Any:
        """One coordinate, with `pdf`, `ppf`, `mean` and `std` as on a frozen SciPy distribution."""

    @property
    def whitened_coordinates(self) -> Sequence[int]:
        """Whitened coordinate i is this coordinate, given those before it."""
        return range(self.dimension)

    @property
    def whitened_correlation(self) -> Array:
        """Their correlation matrix, with NaN where nothing is claimed."""
        eye = np.eye(len(self.whitened_coordinates))
        return eye if self.joint else np.where(eye, 1.0, np.nan)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean and covariance, with NaN for what is not claimed or does not exist."""
        marginals = map(self.marginal, range(self.dimension))
        mean, sd = np.array([(marginal.mean(), marginal.std()) for marginal in marginals]).T
        return mean, np.where(np.eye(len(mean)), sd**2, np.nan)

    def outside_support(self, points: Array) -> np.ndarray:
        """Which points are impossible, by more than round-off."""
        return np.zeros(len(points), dtype=bool)


def probit(probability: Array) -> Array:
    return ndtri(np.clip(probability, EPSILON, 1 - EPSILON))
