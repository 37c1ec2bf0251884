"""The twins of `fit --integrate`, in which every unknown is sampled.

Each works out its priors from the raw table. Each positive unknown is sampled as its log.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pymc.distributions.transforms import Transform
from pytensor import tensor as pt

from bayestwin.models.bases import Description, as_rows, design_matrix
from bayestwin.models.kernels import covariance, factors, from_formula
from bayestwin.models.preprocessing import baseline_design


class InUnits(Transform):
    """The sampler sees (value − origin)/unit, so that y's units do not matter to its start."""

    name = "in_units"

    def __init__(self, origin: float, unit: float) -> None:
        self.origin, self.unit = np.float64(origin), np.float64(unit)

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (value - self.origin) / self.unit

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.origin + self.unit * value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.full_like(value, np.log(self.unit))


def integrated_regression_model(
    x: ArrayLike, y: ArrayLike, x_new: ArrayLike, basis: Description, given: Mapping[str, float]
) -> pm.Model:
    """y ~ N(m + Φw, σ²I) and w ~ N(0, αI). With v for the variance of y, and unless they are
    `given`: log σ² ~ N(log v, 10²), and α = v/χ²₁, whose log is a Moyal variable."""
    observed, design = np.asarray(y, dtype=float), design_matrix(basis, x)
    v, mean = observed.var(), 0.0 if "prior_variance" in given else observed.mean()
    with pm.Model() as model:
        alpha, noise = given.get("prior_variance"), given.get("noise_variance")
        if noise is None:
            noise = pm.math.exp(pm.Normal("log_noise_variance", np.log(v), np.float64(10)))
        if alpha is None:
            alpha = pm.math.exp(pm.Moyal("log_prior_variance", np.log(v), np.float64(1)))
        options = {"shape": design.shape[1], "transform": InUnits(0.0, np.sqrt(v))}
        if given.get("prior_variance") == np.inf:
            w = pm.Flat("w", **options)
        else:
            w = pm.Normal("w", 0.0, np.float64(1) * alpha**0.5, **options)
        pm.Normal("y", mean + pm.math.dot(design, w), np.float64(1) * noise**0.5, observed=observed)
        pm.Deterministic("f", mean + pm.math.dot(design_matrix(basis, x_new), w))
    return model


def integrated_gp_model(
    x: ArrayLike,
    y: ArrayLike,
    x_new: ArrayLike,
    formula: str,
    given: Mapping[str, float],
    terms: Sequence[Any],
) -> pm.Model:
    """The observations and "y_new" are jointly N(ȳ + Hw, K + σ²I), with w ~ N(0, (10 sd y)²).

    `terms` are the degree, period and harmonics of H. What is not `given` is log-normal.
    """
    seen, observed = as_rows(x), np.asarray(y, dtype=float)
    count, points = len(seen), np.vstack([seen, as_rows(x_new)])
    design, mean, sd = baseline_design(points, count, *terms), observed.mean(), observed.std()
    centred = observed - mean
    left = np.var(centred - design[:count] @ np.linalg.lstsq(design[:count], centred)[0])

    # For each name, its median and the sd of its log.
    priors = {"noise_variance": (left / 4, 3.0)}
    for place, kind, leads in factors(formula):
        if leads:
            priors[f"{place}variance"] = left / (np.mean(seen**2) if kind == "linear" else 1), 2.0
        if kind == "rational-quadratic":
            priors[f"{place}shape"] = 1.0, 1.0
        if kind == "periodic":
            priors[f"{place}lengthscale"] = 1.0, 1.0
        elif kind != "linear":
            for i, span in enumerate(np.ptp(seen, axis=0)):
                priors[f"{place}lengthscale" + f"[{i}]" * (seen.shape[1] > 1)] = span / 4, 1.0

    with pm.Model() as model:
        unknown = {
            name: pm.math.exp(pm.Normal(f"log_{name}", np.log(median), np.float64(spread)))
            for name, (median, spread) in priors.items()
            if name.split(".")[-1].split("[")[0] not in given
        }
        w = pm.Normal("w", 0.0, 10 * sd, shape=design.shape[1], transform=InUnits(0.0, sd))
        new = len(points) - count
        y_new = pm.Flat("y_new", shape=new, transform=InUnits(mean, sd), initval=np.full(new, mean))
        k = covariance(from_formula(formula, seen.shape[1], given, unknown), points)
        noise = {**unknown, **given}["noise_variance"] * np.eye(len(points))
        joint = pm.MvNormal.dist(mean + pm.math.dot(design, w), cov=k + noise)
        pm.Potential("joint", pm.logp(joint, pm.math.concatenate([observed, y_new])))
    return model
