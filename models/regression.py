"""Regression on basis functions, with known noise."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from bayestwin.models.bases import Description, design_matrix


def regression_model(
    x: ArrayLike,
    y: ArrayLike,
    basis: Description,
    *,
    noise_variance: float,
    prior_variance: float,
    mean: float = 0.0,
    x_new: ArrayLike | None = None,
    noisy: bool = True,
) -> pm.Model:
    """w ~ N(0, αI), flat if α is inf, and y ~ N(m + Φw, σ²I), with a known `mean` m.

    At `x_new`, "f" is the function and, if `noisy`, "y_new" is a new observation of it.
    """
    design = design_matrix(basis, x)
    noise_sd = np.sqrt(noise_variance)
    with pm.Model() as model:
        if prior_variance == np.inf:
            w = pm.Flat("w", shape=design.shape[1])
        else:
            w = pm.Normal("w", 0.0, np.sqrt(prior_variance), shape=design.shape[1])
        pm.Normal("y", mean + pm.math.dot(design, w), noise_sd, observed=y)
        if x_new is not None:
            f = pm.Deterministic("f", mean + pm.math.dot(design_matrix(basis, x_new), w))
            if noisy:
                pm.Normal("y_new", f, noise_sd)
    return model


def sweep_model(
    x: ArrayLike, y: ArrayLike, basis: Description, *, noise_variance: float, prior_variance: float
) -> pm.Model:
    """Regression whose data "columns", "noise_sd" and "prior_variance" change without compiling.

    Only the first so many columns of Φ count. The other weights keep their prior, which
    integrates to 1, so the evidence is that of the smaller model.
    """
    design = design_matrix(basis, x)
    size = design.shape[1]
    with pm.Model() as model:
        columns = pm.Data("columns", np.array(float(size)))
        noise_sd = pm.Data("noise_sd", np.array(np.sqrt(noise_variance)))
        alpha = pm.Data("prior_variance", np.array(float(prior_variance)))
        w = pm.Normal("w", 0.0, pm.math.sqrt(alpha), shape=size)
        pm.Normal("y", pm.math.dot(design, w * (columns > np.arange(size))), noise_sd, observed=y)
    return model


def unknown_precision_model(
    x: ArrayLike,
    y: ArrayLike,
    basis: Description,
    *,
    noise_variance: float,
    shape: float,
    rate: float,
) -> pm.Model:
    """The weights' prior "precision" is λ ~ Gamma(a, b), w ~ N(0, I/λ), and y ~ N(Φw, σ²I)."""
    design = design_matrix(basis, x)
    with pm.Model() as model:
        precision = pm.Gamma("precision", alpha=shape, beta=rate)
        w = pm.Normal("w", 0.0, tau=precision, shape=design.shape[1])
        pm.Normal("y", pm.math.dot(design, w), np.sqrt(noise_variance), observed=y)
    return model
