"""Closed forms and quadrature, in NumPy and SciPy alone."""

from bayestwin.analytic.bases import FourierBasis, PolynomialBasis, RadialBasis
from bayestwin.analytic.distribution import Distribution
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.analytic.gp import fit_gp, gp_prior
from bayestwin.analytic.kernels import (
    BasisKernel,
    Kernel,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
    RationalQuadratic,
    SquaredExponential,
)
from bayestwin.analytic.laplace import fit_logistic_laplace
from bayestwin.analytic.mean_field import fit_regression_mean_field
from bayestwin.analytic.preprocessing import fit_preprocessing
from bayestwin.analytic.quadrature import integrate_density
from bayestwin.analytic.regression import fit_regression
from bayestwin.analytic.tuning import tune_gp, tune_regression
from bayestwin.analytic.unknown_noise import NormalInverseGamma, StudentT, fit_unknown_noise

__all__ = [
    "BasisKernel",
    "Distribution",
    "FourierBasis",
    "Gaussian",
    "Kernel",
    "Linear",
    "Matern12",
    "Matern32",
    "Matern52",
    "NormalInverseGamma",
    "Periodic",
    "PolynomialBasis",
    "RadialBasis",
    "RationalQuadratic",
    "SquaredExponential",
    "StudentT",
    "fit_gp",
    "fit_logistic_laplace",
    "fit_preprocessing",
    "fit_regression",
    "fit_regression_mean_field",
    "fit_unknown_noise",
    "gp_prior",
    "integrate_density",
    "tune_gp",
    "tune_regression",
]
