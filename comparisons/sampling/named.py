"""The named targets: each as a PyMC model, and as its exact distribution."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from scipy import stats

from bayestwin.analytic import Gaussian, Matern32, fit_gp, fit_regression
from bayestwin.comparisons.case import Claim
from bayestwin.comparisons.catalogue.data import PACE, YEAR, olympic_basis, olympic_design
from bayestwin.models.gp import gp_model
from bayestwin.models.regression import regression_model

Twins = tuple[pm.Model, Claim]


def normal() -> Twins:
    return _normals([0.7, -0.4, 1.2, -0.9], [0.8, 0.9, 1.1, 1.2])


def correlated() -> Twins:
    mean, covariance = np.array([0.6, -0.3]), np.array([[1.0, 1.08], [1.08, 1.44]])
    with pm.Model() as model:
        pm.MvNormal("x", mean, covariance)
    return model, {"x": Gaussian(mean, covariance)}


def skewed() -> Twins:
    location, tail = np.array([-0.8, 0.3]), np.array([1.0, 0.8])
    with pm.Model() as model:
        pm.ExGaussian("x", mu=location, sigma=0.6, nu=tail)
    return model, {"x": stats.exponnorm(tail / 0.6, location, 0.6)}


def heavy_tailed() -> Twins:
    location = np.array([0.4, -0.7])
    with pm.Model() as model:
        pm.StudentT("x", nu=5.0, mu=location, sigma=0.8)
    return model, {"x": stats.t(5, location, 0.8)}


def bounded() -> Twins:
    a, b = np.array([2.2, 4.0]), np.array([5.0, 1.8])
    with pm.Model() as model:
        pm.Beta("p", a, b)
    return model, {"p": stats.beta(a, b)}


def simplex() -> Twins:
    concentration = np.array([1.3, 1.6, 2.1])
    with pm.Model() as model:
        pm.Dirichlet("p", concentration)
    return model, {"p": stats.dirichlet(concentration)}


def banana() -> Twins:
    with pm.Model() as model:
        pm.Normal("y", 0.4 * pm.Normal("x") ** 2, 0.9)
    return model, {"x": stats.norm(), "y": lambda x: stats.norm(0.4 * x**2, 0.9)}


def badly_scaled() -> Twins:
    return _normals([0.3, -0.2, 0.1, 4, -30], [0.01, 0.1, 1.1, 10, 100])


def high_dimensional() -> Twins:
    return _normals(np.linspace(-1, 1, 100), np.linspace(0.8, 1.2, 100))


def funnel() -> Twins:
    with pm.Model() as model:
        pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 3) / 2), shape=4)
    return model, {"v": stats.norm(0, 3), "x": lambda v: stats.norm(0, np.exp(v / 2))}


def two_modes() -> Twins:
    with pm.Model() as model:
        pm.NormalMixture("x", w=[0.3, 0.7], mu=[-5.0, 5.0], sigma=1.0)
        pm.Normal("y")
    modes = stats.Mixture([stats.Normal(mu=-5), stats.Normal(mu=5)], weights=[0.3, 0.7])
    return model, {"x": modes, "y": stats.norm()}


def regression() -> Twins:
    model = regression_model(YEAR, PACE, olympic_basis(4), noise_variance=0.04, prior_variance=1)
    fit = fit_regression(olympic_design(4), PACE, noise_variance=0.04, prior_variance=1)
    return model, {"w": fit.posterior}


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
    return model, {"f": fit.predict(years)}


def _normals(mean: ArrayLike, sd: ArrayLike) -> Twins:
    with pm.Model() as model:
        pm.Normal("x", np.array(mean), np.array(sd))
    return model, {"x": Gaussian(mean, factor=np.diag(sd))}
