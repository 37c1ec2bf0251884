"""The multivariate t: `analytic.StudentT`, and SciPy's `multivariate_t`."""

from functools import cached_property
from typing import Any

import numpy as np

from bayestwin.analytic import StudentT
from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.claims.kinds.gaussian import Elliptical, Normal, gaussian


class MultivariateT(Elliptical):
    @cached_property
    def moments(self) -> tuple[Array, Array]:
        mean, diagonal = super().moments
        widening = np.sqrt(np.diag(diagonal)) / self.core.sd
        return mean, self.core.covariance * np.outer(widening, widening)


def shape_of(given: Any) -> tuple[int, ...] | None:
    if isinstance(given, StudentT):
        return (given.dimension,)
    return (given.dim,) if type(given).__name__ == "multivariate_t_frozen" else None


def adapt(given: Any, shape: tuple[int, ...]) -> Elliptical:
    if isinstance(given, StudentT):
        return MultivariateT(given, given.core)
    core = gaussian(given.loc, given.shape)
    return MultivariateT(StudentT(core, given.df), core) if given.df < np.inf else Normal(core)
