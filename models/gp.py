"""A Gaussian process in which the sampler does the conditioning.

PyMC's `gp.conditional` and `gp.predict` evaluate the closed form, so a twin built on them would
compare the formula with itself.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from bayestwin.models.bases import as_rows
from bayestwin.models.kernels import Description, covariance_matrix
from bayestwin.models.preprocessing import baseline

# Up to this many points, a triangular solve at every step of the sampler costs little.
FEW = 64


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
        pm.Potential("joint", joint_log_density(joint_mean, joint_covariance, y, f))
        if noisy and noise_variance > 0:
            pm.Normal("y_new", f, units["scale"] * np.sqrt(noise_variance))
    return model


def joint_log_density(
    mean: Any, covariance: Any, y: ArrayLike, f: Any, trend: tuple[Any, Any] | None = None
) -> Any:
    """log N((y, f); mean, covariance). A `trend` is a design H and unknown weights w, and adds Hw
    to the mean."""
    known = np.asarray(y, dtype=float)
    if len(mean) <= FEW and not trend:
        joint = pm.MvNormal.dist(mean, chol=_cholesky(covariance))
        return pm.logp(joint, pm.math.concatenate([known, f]))
    # The same density, with the part that involves no unknown solved once and not at every step.
    # In reverse order it reads p(f) p(y | f), so nothing here conditions on y.
    count, lower = len(known), _cholesky(covariance[::-1, ::-1])
    steps, unknown = np.zeros((len(mean), 1 + len(mean) - count)), f - mean[count:]
    steps[:count, 0], steps[count:, 1:] = known - mean[:count], np.eye(len(mean) - count)
    if trend:
        steps, unknown = np.hstack([steps, -trend[0]]), pm.math.concatenate([unknown, trend[1]])
    solved = solve_triangular(lower, steps[::-1], lower=True)
    white = solved[:, 0] + pm.math.dot(solved[:, 1:].copy(), unknown)
    return pm.logp(pm.Normal.dist(), white).sum() - np.log(np.diag(lower)).sum()


def _cholesky(covariance: Any) -> Any:
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        raise ValueError(
            "The function's values at x and x_new have no joint density, because some of them fix "
            "the others: use fewer points in x_new, further apart, or give a jitter above 0."
        ) from None
