"""What every closed-form answer offers, and all that the checks need from one."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

Array = NDArray[np.float64]
EPSILON = float(np.finfo(float).eps)


class Marginal(Protocol):
    """The distribution of one number, with these methods of a frozen SciPy distribution."""

    def pdf(self, x: Array, /) -> Array: ...

    def ppf(self, probability: ArrayLike, /) -> Array: ...

    def mean(self) -> float: ...

    def std(self) -> float: ...


@runtime_checkable
class Distribution(Protocol):
    """A distribution over vectors. Points are the rows of an (n, dimension) array."""

    @property
    def dimension(self) -> int:
        """How many numbers a point has."""

    @property
    def error(self) -> float:
        """A bound on its numerical error, from round-off or quadrature, in standard deviations."""

    def logpdf(self, points: Array) -> Array:
        """The normalised joint log density.

        Args:
            points: An (n, dimension) array.
        """

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Independent draws.

        Args:
            count: How many.
            rng: A NumPy Generator.
        """

    def scores(self, points: Array) -> Array:
        """Map points to coordinates that are each N(0, 1) if the points follow this distribution.

        The coordinates are uncorrelated, unless the distribution has an attribute
        `score_correlation`: their correlation matrix, with NaN where it makes no statement.

        Args:
            points: An (n, dimension) array.
        """

    def marginal(self, index: int) -> Any:
        """The distribution of one coordinate.

        Args:
            index: Which, counting from 0.
        """


def normal_scores(below: Array, above: Array) -> Array:
    """Φ⁻¹ of a CDF, given with its complement so that both tails keep their digits."""
    return np.where(below < above, ndtri(below), -ndtri(above))


def normal_logpdf(value: Array, mean: Array | float, variance: Array | float) -> Array:
    """log N(value; mean, variance), element by element."""
    return -0.5 * (np.log(2 * np.pi * variance) + (value - mean) ** 2 / variance)
