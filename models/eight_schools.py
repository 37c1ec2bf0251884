"""Groups that share a prior, in two sets of coordinates."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike


def schools_model(
    y: ArrayLike, errors: ArrayLike, *, prior_variance: float, scale: float, centred: bool
) -> pm.Model:
    """y ~ N(θ, s²) and θ ~ N(μ, τ²). Unless it is `centred`, θ is sampled as z = (θ − μ)/τ."""
    with pm.Model() as model:
        mu = pm.Normal("mu", 0.0, np.sqrt(prior_variance))
        tau = pm.HalfCauchy("tau", np.float64(scale))
        if centred:
            theta = pm.Normal("theta", mu, tau, shape=np.shape(y))
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=np.shape(y)))
        pm.Normal("y", theta, errors, observed=y)
    return model
