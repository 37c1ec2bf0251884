"""All that the checks ask of a claimed distribution, whatever form it was given in."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from bayestwin.analytic.distribution import EPSILON, Array, Marginal
from bayestwin.comparisons.resolution import Scale

SINGLE_EPSILON = float(np.finfo(np.float32).eps)


class NotADistribution(ValueError):
    """A formula gave a negative variance. That is a finding about it, more than bad input."""


class Claimed(ABC):
    """A distribution over vectors, whose points are the rows of an (n, dimension) array.

    `error` is how far, in sd, a right formula may be off by its arithmetic alone. Unless it is
    `joint`, only each coordinate's marginal is claimed. A singular one has no density. One that is
    not `normalised` is known up to a factor, and says nothing of where the model is zero.
    `cost` is the work of `logpdf` at one point, in numbers computed, if it loops in Python.
    """

    dimension: int
    error: float = 0.0
    joint: bool = True
    has_density: bool = True
    normalised: bool = True
    discrete: bool = False
    circular: bool = False
    cost: float = 0.0

    @abstractmethod
    def logpdf(self, points: Array) -> Array:
        """The log density or mass; for marginals, the one that they have if independent."""

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Independent draws."""

    @abstractmethod
    def whitened(self, points: Array) -> Array:
        """Coordinates that are each N(0, 1) if the points follow this distribution."""

    @abstractmethod
    def marginal(self, index: int) -> Marginal:
        """The distribution of one coordinate."""

    def log_density(self, rows: Array) -> Array:
        """`logpdf` at any rows at all, as a `LogDensity` has it."""
        finite, result = np.isfinite(rows).all(axis=1), np.full(len(rows), -np.inf)
        if finite.any():
            result[finite] = self.logpdf(rows[finite])
        return np.where(np.isnan(result), -np.inf, result)

    @property
    def perturbed(self) -> "Claimed":
        """Nothing inside a user's formula can be reached."""
        return self

    @property
    def scale(self) -> Scale:
        """What its `whitened` coordinates measure."""
        return "scores"

    @property
    def whitened_coordinates(self) -> Sequence[int]:
        """Whitened coordinate i is this coordinate, given those before it."""
        return range(self.dimension)

    @property
    def groups(self) -> np.ndarray:
        """A number for each coordinate. Only those with the same one are claimed jointly."""
        return np.zeros(self.dimension, int) if self.joint else np.arange(self.dimension)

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

    def snapped(self, points: Array) -> Array:
        """The nearest points of the right form: whole numbers, say, or symmetric matrices."""
        return points.round() if self.discrete else points

    @property
    def mass_at_bounds(self) -> float:
        """The largest probability of a coordinate being too near a bound for a double to tell."""
        return 0.0


def probit(probability: Array) -> Array:
    return ndtri(np.clip(probability, EPSILON, 1 - EPSILON))


def rounding(points: Array) -> Array:
    """How far each number may have moved when it was stored: to so many decimals or significant
    digits, or in single precision. The first rows show which."""
    some, half = points[:200], np.zeros(points.shape)
    with np.errstate(all="ignore"):
        leading = np.nan_to_num(some / _decade(some))
        for digits in range(10):
            if (np.abs(leading - leading.round(digits)) < 1e-13).all():
                half = np.nan_to_num(_decade(points)) * 10.0**-digits / 2
                break
        for decimals in range(10):
            if (some == some.round(decimals)).all() and np.abs(some).max() < 10 ** (11 - decimals):
                half = np.maximum(half, 10.0**-decimals / 2)
                break
        if (some == some.astype(np.float32)).all():
            half = np.maximum(half, np.spacing(np.abs(points).astype(np.float32)) / 2)
    return half


def _decade(values: Array) -> Array:
    return 10.0 ** np.floor(np.log10(np.abs(values)))
