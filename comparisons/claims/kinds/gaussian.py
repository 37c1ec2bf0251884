"""Gaussians: `analytic.Gaussian`, and SciPy's `multivariate_normal` and `matrix_normal`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.comparisons.claims.kinds.own import Own
from bayestwin.comparisons.claims.protocol import NotADistribution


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
    try:
        return Gaussian(mean, covariance)
    except ValueError as error:
        raise NotADistribution(f"its {error}") from error


def round_off(core: Gaussian) -> float:
    if not core.rank:
        return core.error
    sd = core.sd[core.free]
    condition = np.linalg.cond(core.cholesky[core.free] / sd[:, None])
    offset = np.abs(core.mean[core.free] / sd).max()
    # A claim that states no error is taken to have formed its covariance, squaring the condition.
    return (core.error or 10 * EPSILON * condition**2) + 10 * EPSILON * condition * (1 + offset)
