"""Regression in which the noise variance is a parameter too."""

import pymc as pm
from numpy.typing import ArrayLike

from bayestwin.models.bases import Description, design_matrix


def unknown_noise_model(
    x: ArrayLike,
    y: ArrayLike,
    x_new: ArrayLike,
    basis: Description,
    *,
    prior_variance_ratio: float,
    noise_shape: float,
    noise_scale: float,
) -> pm.Model:
    """σ² ~ InverseGamma(a, b), w ~ N(0, vσ²I) and y ~ N(Φw, σ²I); "y_new" is at `x_new`."""
    design, new = design_matrix(basis, x), design_matrix(basis, x_new)
    with pm.Model() as model:
        variance = pm.InverseGamma("noise_variance", alpha=noise_shape, beta=noise_scale)
        sd = pm.math.sqrt(variance)
        w = pm.Normal("w", 0.0, pm.math.sqrt(prior_variance_ratio * variance), shape=new.shape[1])
        pm.Normal("y", pm.math.dot(design, w), sd, observed=y)
        error = pm.Normal("error", shape=len(new))
        pm.Deterministic("y_new", pm.math.dot(new, w) + sd * error)
    return model
