"""Gaussians: `analytic.Gaussian`, and SciPy's `multivariate_normal` and `matrix_normal`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.comparisons.backends.precision import was_single
from bayestwin.comparisons.claims.kinds.own import Own
from bayestwin.comparisons.claims.protocol import SINGLE_EPSILON, NotADistribution
from bayestwin.comparisons.resolution import Scale

# An asymmetry in a correlation that round-off does not explain.
LOPSIDED = 1e-3


class Elliptical(Own):
    """A distribution whose contours are those of the Gaussian `core`."""

    def __init__(self, given: Any, core: Gaussian) -> None:
        self.given, self.core, self.dimension = given, core, given.dimension
        self.error, self.has_density = round_off(core), core.rank == core.dimension

    @property
    def whitened_coordinates(self) -> Sequence[int]:
        return self.core.free.tolist()


class Normal(Elliptical):
    def __init__(self, given: Gaussian) -> None:
        super().__init__(given, given)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        return self.core.mean, self.core.covariance

    @property
    def scale(self) -> Scale:
        return "own" if self.dimension == 1 else "conditional"

    def outside_support(self, points: Array) -> np.ndarray:
        return super().outside_support(points) if self.has_density else self.core.escape(points) > 1


def shape_of(given: Any) -> tuple[int, ...] | None:
    scipy = type(given).__name__ in ("multivariate_normal_frozen", "matrix_normal_frozen")
    return given.mean.shape if scipy or isinstance(given, Gaussian) else None


def adapt(given: Any, shape: tuple[int, ...]) -> Normal:
    if isinstance(given, Gaussian):
        return Normal(given)
    covariance = np.kron(given.rowcov, given.colcov) if given.mean.ndim == 2 else given.cov
    return Normal(gaussian(given.mean.ravel(), covariance))


def gaussian(mean: Array, covariance: Array) -> Gaussian:
    if not np.isfinite(mean).all():
        raise ValueError("its mean contains NaN or infinity. Give finite numbers.")
    sd = np.sqrt(np.abs(np.diag(covariance)))
    lean = np.abs(covariance - covariance.T) / np.maximum(np.outer(sd, sd), 1e-300)
    if lean.max() > LOPSIDED:
        i, j = np.unravel_index(lean.argmax(), lean.shape)
        raise NotADistribution(
            f"its covariance is not symmetric: entry [{i}, {j}] is {covariance[i, j]:.4g} and "
            f"entry [{j}, {i}] is {covariance[j, i]:.4g}. Give the whole covariance, LLᵀ for a "
            "Cholesky factor L, and check the transposes in its formula."
        )
    try:
        return Gaussian(mean, covariance, error=_single_error(mean, covariance))
    except ValueError as error:
        raise NotADistribution(f"its {error}") from error


def _single_error(mean: Array, covariance: Array) -> float:
    """What single precision costs. SciPy hides the type, but not that every digit fits in it."""
    if not was_single(np.append(mean, covariance)):
        return 0.0
    sd = np.sqrt(np.abs(np.diag(covariance))) + 1e-300
    condition = np.linalg.cond(covariance / np.outer(sd, sd))
    return float(min(10 * SINGLE_EPSILON * condition * (1 + np.abs(mean / sd).max()), 1))


def round_off(core: Gaussian) -> float:
    if not core.rank:
        return core.error
    sd = core.sd[core.free]
    condition = np.linalg.cond(core.cholesky[core.free] / sd[:, None])
    offset = np.abs(core.mean[core.free] / sd).max()
    # A claim that states no error is taken to have formed its covariance, squaring the condition.
    return (core.error or 10 * EPSILON * condition**2) + 10 * EPSILON * condition * (1 + offset)
