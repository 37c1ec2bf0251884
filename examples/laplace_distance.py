"""How far Laplace's approximation is from a logistic regression's posterior. Run it with Python."""

import numpy as np
import pymc as pm
from scipy import linalg, special, stats

import bayestwin as bt

design = np.vander([-0.9, -0.3, 0.0, 0.7], 2, increasing=True)
successes, trials, prior_sd = np.array([0, 1, 3, 5]), 5, 5.0

with pm.Model() as model:
    w = pm.Normal("w", 0, prior_sd, shape=2)
    pm.Binomial("successes", trials, logit_p=design @ w, observed=successes)

mode = np.zeros(2)
for _ in range(20):  # Newton's method
    p = special.expit(design @ mode)
    factor = linalg.cho_factor(design.T * trials * p * (1 - p) @ design + np.eye(2) / prior_sd**2)
    mode += linalg.cho_solve(factor, design.T @ (successes - trials * p) - mode / prior_sd**2)

laplace = stats.multivariate_normal(mode, linalg.cho_solve(factor, np.eye(2)))
distance = bt.check(model, {"w": laplace}, sample=False).distance()
print(distance.round(3))
