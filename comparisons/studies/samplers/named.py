"""The named targets: each as a PyMC model, and as its exact distribution."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from scipy import stats

from bayestwin.analytic import Gaussian, Matern32, fit_gp, fit_regression
from bayestwin.comparisons.case import Claim
from bayestwin.comparisons.catalogue.data import PACE, YEAR, olympic_basis, olympic_design
from bayestwin.models.gp import gp_model
from bayestwin.models.regression import regression_model


class Twins(NamedTuple):
    model: pm.Model
    claim: Claim


def normal() -> Twins:
    return _normals([0.7, -0.4, 1.2, -0.9], [0.8, 0.9, 1.1, 1.2])


def correlated() -> Twins:
    mean, sd, rho = np.array([0.6, -0.3]), 1.2, 0.9
    covariance = np.array([[1.0, rho * sd], [rho * sd, sd**2]])
    with pm.Model() as model:
        pm.MvNormal("x", mean, covariance)
    return Twins(model, {"x": Gaussian(mean, covariance)})


def skewed() -> Twins:
    location, sd, tail = np.array([[-0.8, 0.3], [0.6, 0.6], [1.0, 0.8]])
    with pm.Model() as model:
        pm.ExGaussian("x", mu=location, sigma=sd, nu=tail)
    claim = {"x": stats.exponnorm(tail / sd, location, sd)}
    return Twins(model, claim)


def heavy_tailed() -> Twins:
    nu, location, scale = np.array([[5, 5], [0.4, -0.7], [0.8, 0.8]])
    with pm.Model() as model:
        pm.StudentT("x", nu=nu, mu=location, sigma=scale)
    return Twins(model, {"x": stats.t(nu, location, scale)})


def bounded() -> Twins:
    a, b = np.array([[2.2, 4.0], [5.0, 1.8]])
    with pm.Model() as model:
        pm.Beta("p", a, b)
    return Twins(model, {"p": stats.beta(a, b)})


def simplex() -> Twins:
    concentration = np.array([1.3, 1.6, 2.1])
    with pm.Model() as model:
        pm.Dirichlet("p", concentration)
    return Twins(model, {"p": stats.dirichlet(concentration)})


def banana() -> Twins:
    bend, sd = 0.4, 0.9
    with pm.Model() as model:
        pm.Normal("y", bend * pm.Normal("x") ** 2, sd)
    claim = {"x": stats.norm(), "y": lambda x: stats.norm(bend * x**2, sd)}
    return Twins(model, claim)


def lumpy() -> Twins:
    """Only where a slice has gaps does it matter where stepping out began."""
    rows = np.array([[[0.3, 0.7], [-1, 0.5], [0.3, 0.4]], [[0.3, 0.7], [1.6, -0.8], [0.48, 0.64]]])
    with pm.Model() as model:
        pm.NormalMixture("x", w=rows[0, 0], mu=rows[:, 1], sigma=rows[:, 2])
    claim = {f"x[{i}]": _mixture(*row) for i, row in enumerate(rows)}
    return Twins(model, claim)


def badly_scaled() -> Twins:
    return _normals([0.3, -0.2, 0.1, 4, -30], [0.01, 0.1, 1.1, 10, 100])


def high_dimensional() -> Twins:
    return _normals(np.linspace(-1, 1, 100), np.linspace(0.8, 1.2, 100))


def funnel() -> Twins:
    with pm.Model() as model:
        pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 3) / 2), shape=4)
    return Twins(model, {"v": stats.norm(0, 3), "x": lambda v: stats.norm(0, np.exp(v / 2))})


def two_modes() -> Twins:
    with pm.Model() as model:
        pm.NormalMixture("x", w=[0.3, 0.7], mu=[-5.0, 5.0], sigma=1.0)
        pm.Normal("y")
    return Twins(model, {"x": _mixture([0.3, 0.7], [-5, 5], [1, 1]), "y": stats.norm()})


def regression() -> Twins:
    model = regression_model(YEAR, PACE, olympic_basis(4), noise_variance=0.04, prior_variance=1)
    fit = fit_regression(olympic_design(4), PACE, noise_variance=0.04, prior_variance=1)
    return Twins(model, {"w": fit.posterior})


def gp() -> Twins:
    years, kernel = np.linspace(1894, 2020, 15), {"variance": 0.4, "lengthscale": 45.0}
    model = gp_model(
        YEAR,
        PACE,
        years,
        {"kind": "matern32", **kernel},
        noise_variance=0.04,
        mean=3.5,
        noisy=False,
    )
    fit = fit_gp(YEAR, PACE, Matern32(**kernel), noise_variance=0.04, mean=3.5)
    return Twins(model, {"f": fit.predict(years)})


def _mixture(weights: list[float], means: list[float], sds: list[float]) -> Any:
    parts = [stats.Normal(mu=mean, sigma=sd) for mean, sd in zip(means, sds, strict=True)]
    return stats.Mixture(parts, weights=weights)


def _normals(mean: ArrayLike, sd: ArrayLike) -> Twins:
    with pm.Model() as model:
        pm.Normal("x", np.array(mean), np.array(sd))
    claim = {"x": Gaussian(mean, factor=np.diag(sd))}
    return Twins(model, claim)
