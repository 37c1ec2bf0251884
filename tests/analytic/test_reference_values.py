"""The closed forms against numbers computed elsewhere: mpmath, NIST and scikit-learn's paper."""

import warnings

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import LinAlgWarning

from bayestwin import analytic as an
from bayestwin.analytic.intercept import fit_intercept
from bayestwin.analytic.validation import held_out_rmse
from bayestwin.comparisons.catalogue.data import PACE, YEAR, olympic_design

# From mpmath at 60 digits, with a prior variance of 1, keyed by the noise variance.
OLYMPIC = {
    0.01: {
        "mean": [3.29962995415, -0.782363317394, 0.662067834334],
        "sd": [0.0294389501817, 0.0350321706751, 0.0722488615358],
        "in 2016": [3.14805990161, 0.0594743438037],
        "evidence": [-75.4391568627, -36.0799772637, -25.6223256803],
        "best degree": 21,
        "hold-out": 0.15195049498,
    },
    0.04: {
        "mean": [3.29401112132, -0.779050789479, 0.668381332186],
        "sd": [0.0585405241019, 0.069922811111, 0.143268936702],
        "in 2016": [3.15109553642, 0.118283530333],
        "evidence": [-18.5126992992, -9.57358494227, -10.614146141],
        "best degree": 2,
        "hold-out": 0.145986663596,
    },
}


@pytest.mark.parametrize(("noise", "known"), OLYMPIC.items())
def test_olympic_values(noise, known):
    def fit(design, y=PACE):
        return an.fit_regression(design, y, noise_variance=noise, prior_variance=1.0)

    def predict(design, y, new):
        return fit(design, y).predict(new).mean

    quadratic = fit(olympic_design(2))
    evidence = np.array([fit(olympic_design(degree)).log_evidence for degree in range(27)])
    errors = [
        held_out_rmse(predict, olympic_design(d), PACE, [np.arange(20, 27)]) for d in range(27)
    ]
    found = {
        "mean": quadratic.posterior.mean,
        "sd": quadratic.posterior.sd,
        "in 2016": np.ravel(quadratic.predict_marginals(olympic_design(2, [2016]))),
        "evidence": evidence[[1, 2, 26]],
        "best degree": evidence.argmax(),
        "hold-out": errors[2],
    }
    for name, value in known.items():
        assert_allclose(found[name], value, rtol=0, atol=1e-9, err_msg=name)
    assert np.argmin(errors) == 2


def test_intercept_value():
    posterior, _ = fit_intercept([2.0], [1.4], slope=0.5, prior_variance=0.1, noise_variance=0.05)
    assert_allclose([posterior.mean[0], posterior.variance[0]], [4 / 15, 1 / 30], rtol=1e-14)


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("noise", [1.0, 3e-7])
@pytest.mark.parametrize(
    ("name", "degree", "digits"),
    [("filip", 10, 7), ("longley", 1, 10), ("pontius", 2, 12), ("wampler5", 5, 5)],
)
def test_nist_digits_under_a_flat_prior(outside_data, name, degree, digits, noise):
    table = np.loadtxt(outside_data / "nist" / f"{name}.csv", delimiter=",", skiprows=1)
    certified = pd.read_csv(outside_data / "nist" / "certified_coefficients.csv")
    design = an.PolynomialBasis(degree)(table[:, 1:])
    fit = an.fit_regression(design, table[:, 0], noise_variance=noise, prior_variance=np.inf)
    assert_allclose(
        fit.posterior.mean, certified.estimate[certified.dataset == name], 10.0**-digits
    )


def test_published_co2_evidence(outside_data):
    year, ppm = np.loadtxt(outside_data / "mauna_loa_1959_1997.csv", delimiter=",", skiprows=1).T
    kernel = (
        an.SquaredExponential(34.4**2, 41.8)
        + an.SquaredExponential(3.27**2, 180) * an.Periodic(1, 1.44, period=1)
        + an.RationalQuadratic(0.446**2, 0.957, shape=17.7)
        + an.SquaredExponential(0.197**2, 0.138)
    )
    fit = an.fit_gp(year, ppm, kernel, noise_variance=0.0336, mean=ppm.mean())
    assert fit.log_evidence == pytest.approx(-83.214, abs=0.01)


@pytest.mark.parametrize("prior_variance", [1.0, 1e6, np.inf])
@pytest.mark.parametrize("degree", [1, 3, 5])
def test_raw_years_are_as_accurate_as_stated(degree, prior_variance):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LinAlgWarning)
        design = an.PolynomialBasis(degree)(YEAR)
        fit = an.fit_regression(design, PACE, noise_variance=0.01, prior_variance=prior_variance)
    with mpmath.workdps(80):
        phi = mpmath.matrix([[mpmath.mpf(int(x)) ** j for j in range(degree + 1)] for x in YEAR])
        precision = phi.T * phi / 0.01 + mpmath.eye(degree + 1) / prior_variance
        mean = mpmath.lu_solve(precision, phi.T * mpmath.matrix(PACE) / 0.01)
        miss = mpmath.matrix(fit.posterior.mean) - mean
        factor = mpmath.matrix(fit.posterior.factor)
        mean_error = float(mpmath.sqrt((miss.T * precision * miss)[0]))
        spread_error = float(
            mpmath.norm(factor.T * precision * factor - mpmath.eye(degree + 1), "inf")
        )
    error = max(mean_error, spread_error)
    assert error <= fit.posterior.error
    assert error < 1e-6 or any("of its 16 digits" in str(warning.message) for warning in caught)
    assert fit.digits_lost < 14
