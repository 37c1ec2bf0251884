"""A Gaussian process's joint predictive, against a model in which NUTS does the conditioning."""

import numpy as np
import pymc as pm
from scipy import linalg, stats

x, y = np.array([-1.0, 0.2, 1.5]), np.array([0.5, -0.3, 1.2])
x_new = np.array([-1.6, -0.4, 0.8, 2.0])
variance, lengthscale, noise_variance = 2.0, 0.7, 0.05
jitter = 1e-6  # PyMC adds this to the prior, so it is part of the problem on both sides.

with pm.Model() as model:
    gp = pm.gp.Latent(cov_func=variance * pm.gp.cov.ExpQuad(1, lengthscale))
    f = gp.prior("f", np.append(x, x_new)[:, None], jitter=jitter)
    pm.Normal("y", f[:3], np.sqrt(noise_variance), observed=y)
    pm.Deterministic("f_new", f[3:])


def kernel(a, b):
    return variance * np.exp(-0.5 * (np.subtract.outer(a, b) / lengthscale) ** 2)


lower = np.linalg.cholesky(kernel(x, x) + (noise_variance + jitter) * np.eye(3))
explained = linalg.solve_triangular(lower, kernel(x, x_new), lower=True)
mean = explained.T @ linalg.solve_triangular(lower, y, lower=True)
covariance = kernel(x_new, x_new) + jitter * np.eye(4) - explained.T @ explained
claim = {"f_new": stats.multivariate_normal(mean, covariance)}
