"""Importance sampling over hyperparameters, against integrals that are known or on a grid."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats
from threadpoolctl import threadpool_limits

from bayestwin import analytic as an
from bayestwin.analytic.importance import Bump, by_importance, moments, thinned
from bayestwin.analytic.integrated import Hierarchy, on_grid
from bayestwin.analytic.integrated_process import integrate_process
from bayestwin.analytic.normals import Normals
from bayestwin.analytic.trend_process import TrendProcess

X = np.linspace(0, 10, 12)[:, None]
Y = np.random.default_rng(0).normal(X[:, 0] + np.sin(X[:, 0]), 0.3)
BASIS = an.PolynomialBasis(1, 0, 10)
MODEL = TrendProcess(X, Y, an.Matern32(), BASIS, 5.0, 900.0)
NEW = np.array([[4.0], [12.0]])


@pytest.fixture(autouse=True)
def one_thread():
    """As in `fit`: threads only slow down thousands of small factorisations."""
    with threadpool_limits(1):
        yield


def test_a_trend_is_one_more_kernel():
    fit = MODEL.given({"variance": 0.5, "lengthscale": 2.0, "noise_variance": 0.1})
    kernel = an.Matern32(0.5, 2.0) + an.BasisKernel(BASIS, 900.0)
    oracle = an.fit_gp(X, Y, kernel, noise_variance=0.1, mean=5.0)
    assert fit.log_evidence == pytest.approx(oracle.log_evidence)
    np.testing.assert_allclose(fit.leave_one_out(), oracle.leave_one_out())
    np.testing.assert_allclose(fit.joint(NEW).covariance[2:, 2:], oracle.predict(NEW).covariance)


@pytest.mark.slow
def test_intervals_and_evidence_match_a_grid():
    priors = {"lengthscale": stats.norm(1, 1), "noise_variance": stats.norm(-2, 3)}
    hierarchy = Hierarchy(MODEL, {"variance": 0.5}, priors)
    sampled, grid = integrate_process(hierarchy), on_grid(hierarchy)
    assert abs(sampled.log_evidence - grid.log_evidence) < 3 * sampled.error + grid.error
    for share in (0.025, 0.975):
        found = grid.predict(NEW)[1].cdf(sampled.predict(NEW)[1].ppf(share))
        error = (share * (1 - share) / sampled.effective) ** 0.5
        np.testing.assert_allclose(found, share, atol=error)


def test_two_peaks_get_their_own_masses_from_a_poor_start():
    def log_evidence(values):
        theta = np.log(values["a"])[:, None]
        return special.logsumexp(stats.norm.logpdf(theta, [-3, 3], 0.3), axis=1, b=[0.2, 0.8])

    prior = stats.norm(0, 5)
    peaks = [Bump(np.array([centre]), np.eye(1), 0.5) for centre in (-2.5, 2.5)]
    model = SimpleNamespace(log_evidence=log_evidence)
    fit = by_importance(Hierarchy(model, {}, {"a": prior}), peaks, 1024, 1024)
    assert fit.weights[fit.nodes[:, 0] > 0].sum() == pytest.approx(0.8, abs=fit.error)
    exact = stats.norm.logpdf(3, 0, np.hypot(5, 0.3))
    assert fit.log_evidence == pytest.approx(exact, abs=fit.error)


def test_thinning_keeps_the_mean_and_covariance():
    points, weights = np.random.default_rng(0).normal(size=(500, 3)), np.full(500, 1 / 500)
    few = thinned(points, weights, 120)
    assert len(few[0]) <= 120
    for kept, whole in zip(moments(*few), moments(points, weights), strict=True):
        np.testing.assert_allclose(kept, whole, atol=500**-0.5)


def test_quantiles_of_mixtures_with_very_unequal_widths():
    rng = np.random.default_rng(0)
    sds = np.exp(rng.normal(0, 3, (500, 8)))
    mixtures = Normals(np.full(8, 1 / 8), rng.normal(size=(500, 8)), sds)
    for share in (0.025, 0.5):
        np.testing.assert_allclose(mixtures.cdf(mixtures.ppf(share)), share, atol=4e-4)
