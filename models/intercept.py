"""A line whose slope is known and whose intercept is not."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike


def intercept_model(
    x: ArrayLike, y: ArrayLike, *, slope: float, prior_variance: float, noise_variance: float
) -> pm.Model:
    """c ~ N(0, α) and y ~ N(mx + c, σ²). PyMC's Normal takes an sd, not a variance."""
    with pm.Model() as model:
        c = pm.Normal("c", 0.0, np.sqrt(prior_variance))
        pm.Normal("y", slope * np.asarray(x) + c, np.sqrt(noise_variance), observed=y)
    return model
