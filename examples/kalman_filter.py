"""A Kalman filter's last state and its evidence, against the model of the whole path."""

import numpy as np
import pymc as pm
from scipy import stats

start_mean, start_sd, step_sd, noise_sd = 10.0, 2.0, 0.4, 0.7
y = 11 + np.sin(np.arange(20) / 3)

with pm.Model() as model:
    start = pm.Normal.dist(start_mean, start_sd)
    x = pm.GaussianRandomWalk("x", sigma=step_sd, init_dist=start, shape=len(y))
    pm.Normal("y", x, noise_sd, observed=y)

mean, variance, log_evidence = start_mean, start_sd**2, 0.0
for time, seen in enumerate(y):
    variance += step_sd**2 if time else 0
    log_evidence += stats.norm.logpdf(seen, mean, (variance + noise_sd**2) ** 0.5)
    gain = variance / (variance + noise_sd**2)
    mean, variance = mean + gain * (seen - mean), (1 - gain) * variance

claim = {"x[19]": stats.norm(mean, variance**0.5)}
