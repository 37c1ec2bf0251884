"""Regression with heavy-tailed noise. No prior is conjugate to it, so the posterior is a grid."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from bayestwin.analytic.arguments import positive, rows, targets
from bayestwin.analytic.distribution import Array, normal_logpdf
from bayestwin.analytic.quadrature import Quadrature, integrate_density


def fit_student_t_noise(
    design: ArrayLike,
    y: ArrayLike,
    *,
    degrees_of_freedom: float,
    noise_scale: float,
    prior_variance: float,
) -> Quadrature:
    """The posterior of w ~ N(0, αI), given y = Φw + sε with ε ~ t(ν), for up to three weights.

    `noise_scale` is s. The result's `log_normaliser` is the log evidence.
    """
    phi = rows("design", design)
    observed = targets(y, "design", phi)
    if phi.shape[1] > 3:
        raise ValueError(f"design has {phi.shape[1]} columns: a grid can cover at most 3.")
    nu = positive("degrees_of_freedom", degrees_of_freedom)
    scale, alpha = positive("noise_scale", noise_scale), positive("prior_variance", prior_variance)
    constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(scale * np.sqrt(nu * np.pi))

    def log_joint(w: Array) -> Array:
        t = (observed - w @ phi.T) / scale
        log_likelihood = constant - (nu + 1) / 2 * np.log1p(t**2 / nu)
        return log_likelihood.sum(axis=1) + normal_logpdf(w, 0.0, alpha).sum(axis=1)

    # The mass lies with the prior, with the data, or between them.
    reach = 8 * np.sqrt(alpha) + np.abs(np.linalg.lstsq(phi, observed)[0])
    return integrate_density(log_joint, -reach, reach, nodes=81)
