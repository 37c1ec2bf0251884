"""Regression with nothing observed."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from bayestwin.models.bases import Description, design_matrix


def prior_model(
    x: ArrayLike, basis: Description, *, prior_variance: float, noise_variance: float
) -> pm.Model:
    """w ~ N(0, αI), f = Φw and y ~ N(f, σ²I), where y is as unknown as w."""
    design = design_matrix(basis, x)
    with pm.Model() as model:
        w = pm.Normal("w", 0.0, np.sqrt(prior_variance), shape=design.shape[1])
        f = pm.Deterministic("f", pm.math.dot(design, w))
        pm.Normal("y", f, np.sqrt(noise_variance))
    return model
