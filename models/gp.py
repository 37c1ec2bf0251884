"""A Gaussian process in which the sampler does the conditioning.

PyMC's `gp.conditional` and `gp.predict` evaluate the closed form, so a twin built on them would
compare the formula with itself.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from bayestwin.models.bases import as_rows
from bayestwin.models.kernels import Description, covariance_matrix
from bayestwin.models.preprocessing import baseline


def gp_model(
    x: ArrayLike,
    y: ArrayLike,
    x_new: ArrayLike,
    kernel: Description,
    *,
    noise_variance: float,
    mean: float = 0.0,
    jitter: float = 0.0,
    preprocessing: Mapping[str, Any] | None = None,
    noisy: bool = True,
) -> pm.Model:
    """(y, f) are jointly Gaussian. y is known, and "f", the function at `x_new`, is not.

    If `noisy`, and there is noise, "y_new" is a new observation of f. With `preprocessing`, the
    kernel, mean, noise and jitter are those of (y − baseline)/scale; f stays in the units of y.
    """
    seen, new = as_rows(x), as_rows(x_new)
    points = np.vstack([seen, new])
    units = preprocessing or {"mean": 0.0, "scale": 1.0}
    white = jitter + np.repeat([noise_variance, 0.0], [len(seen), len(new)])
    joint_mean = baseline(units, points) + units["scale"] * mean
    joint_covariance = units["scale"] ** 2 * (covariance_matrix(kernel, points) + np.diag(white))

    with pm.Model() as model:
        f = pm.Flat("f", shape=len(new))
        joint = pm.MvNormal.dist(joint_mean, chol=_cholesky(joint_covariance))
        pm.Potential("joint", pm.logp(joint, pm.math.concatenate([np.asarray(y, dtype=float), f])))
        if noisy and noise_variance > 0:
            pm.Normal("y_new", f, units["scale"] * np.sqrt(noise_variance))
    return model


def _cholesky(covariance: Any) -> Any:
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        raise ValueError(
            "The function's values at x and x_new have no joint density, because some of them fix "
            "the others: use fewer points in x_new, further apart, or give a jitter above 0."
        ) from None
