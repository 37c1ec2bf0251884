"""A Gaussian process with priors on its length scale, amplitude and noise."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from bayestwin.models.bases import as_rows


def gp_hyperparameters_model(
    x: ArrayLike,
    y: ArrayLike,
    x_new: ArrayLike,
    *,
    mean: float,
    medians: Sequence[float],
    log_sd: float,
) -> pm.Model:
    """Each hyperparameter is Gaussian in its log. Given them, y and "f" are jointly Gaussian."""
    seen, new = as_rows(x), as_rows(x_new)
    points = np.vstack([seen, new])
    is_observed = np.diag(np.repeat([1.0, 0.0], [len(seen), len(new)]))
    with pm.Model() as model:
        lengthscale = pm.math.exp(pm.Normal("log_lengthscale", np.log(medians[0]), log_sd))
        amplitude = pm.math.exp(pm.Normal("log_amplitude", np.log(medians[1]), log_sd))
        noise_sd = pm.math.exp(pm.Normal("log_noise_sd", np.log(medians[2]), log_sd))
        r = np.linalg.norm(points[:, None] - points, axis=2) / lengthscale
        k = amplitude**2 * pm.gp.cov.Matern32(points.shape[1], ls=1.0).full_from_distance(r)
        joint = pm.MvNormal.dist(np.full(len(points), mean), cov=k + noise_sd**2 * is_observed)
        f = pm.Flat("f", shape=len(new))
        pm.Potential("joint", pm.logp(joint, pm.math.concatenate([np.asarray(y, dtype=float), f])))
    return model
