"""Regression for outcomes that are 0 or 1."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from bayestwin.models.bases import Description, design_matrix


def logistic_model(
    x: ArrayLike, y: ArrayLike, basis: Description, *, prior_variance: float
) -> pm.Model:
    """w ~ N(0, αI), and the log odds of each y are its row of Φw."""
    design = design_matrix(basis, x)
    with pm.Model() as model:
        w = pm.Normal("w", 0.0, np.sqrt(prior_variance), shape=design.shape[1])
        pm.Bernoulli("y", logit_p=pm.math.dot(design, w), observed=y)
    return model
