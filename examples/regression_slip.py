"""A regression formula with a slip, the hint that names it, and the fix. Run it with Python."""

import numpy as np
import pymc as pm
from scipy import linalg, stats

import bayestwin as bt

x, y = np.array([0.0, 1.0, 2.0, 3.0]), np.array([1.1, 2.9, 5.2, 6.8])
noise_sd, prior_sd = 0.2, 3.0

with pm.Model() as model:
    m, c = pm.Normal("m", 0, prior_sd), pm.Normal("c", 0, prior_sd)
    pm.Normal("y", m * x + c, noise_sd, observed=y)


def posterior(noise_variance):
    design = np.column_stack([x, np.ones_like(x)])
    factor = linalg.cho_factor(design.T @ design / noise_variance + np.eye(2) / prior_sd**2)
    mean = linalg.cho_solve(factor, design.T @ y / noise_variance)
    return {("m", "c"): stats.multivariate_normal(mean, linalg.cho_solve(factor, np.eye(2)))}


slipped = bt.check(model, posterior(noise_sd))
print(slipped)

fixed = bt.check(model, posterior(noise_sd**2), draws=slipped.draws)
print(fixed)
