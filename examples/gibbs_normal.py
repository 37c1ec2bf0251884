"""The two steps of a Gibbs sampler for a normal whose mean and variance have independent priors.
Each conditional is tested against the model's joint density."""

import numpy as np
import pymc as pm
from scipy import stats

y = np.array([11.2, 9.1, 12.7, 10.4, 13.0])
prior_mean, prior_sd, shape, scale = 8.0, 3.0, 3.0, 4.0

with pm.Model() as model:
    mu = pm.Normal("mu", prior_mean, prior_sd)
    variance = pm.InverseGamma("variance", shape, scale)
    pm.Normal("y", mu, variance**0.5, observed=y)


def mu_given(variance):
    precision = 1 / prior_sd**2 + len(y) / variance
    mean = (prior_mean / prior_sd**2 + y.sum() / variance) / precision
    return stats.norm(mean, precision**-0.5)


def variance_given(mu):
    return stats.invgamma(shape + len(y) / 2, scale=scale + ((y - mu) ** 2).sum() / 2)


claim = {"mu": mu_given, "variance": variance_given}
