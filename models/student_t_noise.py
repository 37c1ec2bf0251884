"""Regression with heavy-tailed noise."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from bayestwin.models.bases import Description, design_matrix


def student_t_model(
    x: ArrayLike,
    y: ArrayLike,
    basis: Description,
    *,
    degrees_of_freedom: float,
    noise_scale: float,
    prior_variance: float,
) -> pm.Model:
    """w ~ N(0, αI), and each y is Student t about its row of Φw."""
    design = design_matrix(basis, x)
    with pm.Model() as model:
        w = pm.Normal("w", 0.0, np.sqrt(prior_variance), shape=design.shape[1])
        f = pm.math.dot(design, w)
        pm.StudentT("y", nu=degrees_of_freedom, mu=f, sigma=noise_scale, observed=y)
    return model
