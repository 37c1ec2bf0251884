"""A straight line y = mx + c, from too few observations or too many. Results are over (m, c)."""

import numpy as np
from numpy.typing import ArrayLike

from bayestwin.analytic.arguments import positive, rows
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.analytic.regression import Regression, fit_regression


def lines_through(x: float, y: float, *, prior_variance: float) -> Gaussian:
    """Every c gives a line through the point, with m = (y − c)/x. So c ~ N(0, α) gives a fan."""
    if x == 0:
        raise ValueError("x is 0, where a point fixes c and says nothing of m: give another x.")
    c = Gaussian(0.0, positive("prior_variance", prior_variance))
    return c.linear([[-1 / x], [1.0]], offset=[y / x, 0.0])


def fit_line(
    x: ArrayLike, y: ArrayLike, *, prior_variance: float, noise_variance: float
) -> Regression:
    """With noise, and N(0, α) on both m and c, a line is regression on the basis (x, 1)."""
    inputs = rows("x", x, 1)
    design = np.hstack([inputs, np.ones_like(inputs)])
    return fit_regression(design, y, prior_variance=prior_variance, noise_variance=noise_variance)
