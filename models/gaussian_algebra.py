"""Sums, scalings and linear maps, done to the draws and not to their distribution."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike


def algebra_model(
    a: tuple[float, float],
    b: tuple[float, float],
    w: tuple[ArrayLike, ArrayLike],
    *,
    multiplier: float,
    design: ArrayLike,
) -> pm.Model:
    """Each of a, b and w is given as its mean and its variance or covariance."""
    with pm.Model() as model:
        first = pm.Normal("a", a[0], np.sqrt(a[1]))
        second = pm.Normal("b", b[0], np.sqrt(b[1]))
        weights = pm.MvNormal("w", np.asarray(w[0]), cov=np.asarray(w[1]))
        pm.Deterministic("total", first + second)
        pm.Deterministic("scaled", multiplier * first)
        pm.Deterministic("f", pm.math.dot(np.asarray(design), weights))
    return model
