"""A regression's posterior and evidence, for any data, prior mean, prior covariance and noise."""

import numpy as np
import pymc as pm
from scipy import linalg, stats


def model_of(design, y, prior_mean, prior_cov, noise_sd):
    with pm.Model() as model:
        pm.Normal("y", design @ pm.MvNormal("w", prior_mean, prior_cov), noise_sd, observed=y)
    return model


def claim_of(design, y, prior_mean, prior_cov, noise_sd):
    spread = design @ prior_cov @ design.T + noise_sd**2 * np.eye(len(y))
    gain = linalg.solve(spread, design @ prior_cov, assume_a="pos").T
    mean = prior_mean + gain @ (y - design @ prior_mean)
    posterior = stats.multivariate_normal(mean, prior_cov - gain @ design @ prior_cov)
    return {"w": posterior}, stats.multivariate_normal(design @ prior_mean, spread).logpdf(y)


example = {
    "design": np.vander([-1.0, 0.0, 1.0], 2, increasing=True),
    "y": np.array([0.2, 1.1, 2.3]),
    "prior_mean": np.zeros(2),
    "prior_cov": np.eye(2),
    "noise_sd": 1.0,
}
