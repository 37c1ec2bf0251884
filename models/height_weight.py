"""Height and weight, with the body mass index that follows from them."""

from collections.abc import Sequence

import numpy as np
import pymc as pm


def independent_model(means: Sequence[float], variances: Sequence[float]) -> pm.Model:
    """Two Gaussians that know nothing of each other."""
    with pm.Model() as model:
        h = pm.Normal("h", means[0], np.sqrt(variances[0]))
        w = pm.Normal("w", means[1], np.sqrt(variances[1]))
        pm.Deterministic("bmi", w / h**2)
    return model


def rotated_model(
    means: Sequence[float], variances: Sequence[float], angle: float, *, degrees: bool = False
) -> pm.Model:
    """Draw u and v independently, then turn each draw. No covariance matrix is written down."""
    angle = angle * np.pi / 180 if degrees else angle
    with pm.Model() as model:
        u = pm.Normal("u", 0.0, np.sqrt(variances[0]))
        v = pm.Normal("v", 0.0, np.sqrt(variances[1]))
        h = pm.Deterministic("h", means[0] + u * np.cos(angle) - v * np.sin(angle))
        w = pm.Deterministic("w", means[1] + u * np.sin(angle) + v * np.cos(angle))
        pm.Deterministic("bmi", w / h**2)
    return model
