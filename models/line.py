"""A straight line y = mx + c."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike


def line_model(
    x: ArrayLike, y: ArrayLike, *, prior_variance: float, noise_variance: float
) -> pm.Model:
    """m and c are each N(0, α), or flat if α is inf, and y ~ N(mx + c, σ²)."""
    with pm.Model() as model:
        if prior_variance == np.inf:
            m, c = pm.Flat("m"), pm.Flat("c")
        else:
            m = pm.Normal("m", 0.0, np.sqrt(prior_variance))
            c = pm.Normal("c", 0.0, np.sqrt(prior_variance))
        pm.Normal("y", m * np.asarray(x) + c, np.sqrt(noise_variance), observed=y)
    return model


def with_fan(model: pm.Model, x: float, y: float, *, prior_variance: float) -> pm.Model:
    """Add a second line, which passes exactly through (x, y) and has a prior on c alone."""
    with model:
        c = pm.Normal("c_fan", 0.0, np.sqrt(prior_variance))
        pm.Deterministic("m_fan", (y - c) / x)
    return model
