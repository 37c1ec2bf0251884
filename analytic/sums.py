"""Sums of independent variables tend to a Gaussian. For exponentials, each step is exact."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from bayestwin.analytic.arguments import positive


def exponential_sum(terms: ArrayLike, rate: float) -> Any:
    """The sum of n exponentials of rate λ is Gamma(n, λ). Its skewness, 2/√n, tends to 0."""
    return stats.gamma(terms, scale=1 / positive("rate", rate))


def gaussian_limit(terms: ArrayLike, rate: float) -> Any:
    """The means and the variances add, whatever the shape: N(n/λ, n/λ²)."""
    return stats.norm(np.divide(terms, rate), np.sqrt(terms) / rate)
