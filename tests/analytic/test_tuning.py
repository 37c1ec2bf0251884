"""Hyperparameters by the evidence, and preprocessing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk
from sklearn.linear_model import BayesianRidge

from bayestwin import analytic as an
from bayestwin.analytic.tuning import SCOUTING_ROWS, evidence_slopes
from bayestwin.comparisons.catalogue.data import PACE, YEAR, olympic_design

DESIGN = olympic_design(3)


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
def test_regression_matches_scikit_learn_at_any_scale(scale):
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0.0)
    oracle = BayesianRidge(tol=1e-13, fit_intercept=False, **flat).fit(DESIGN, PACE)
    noise, prior = scale**2 / oracle.alpha_, scale**2 / oracle.lambda_
    for given in ({}, {"noise_variance": noise}, {"prior_variance": prior}):
        tuned = an.tune_regression(DESIGN, scale * PACE, **given)
        assert_allclose([tuned.noise_variance, tuned.prior_variance], [noise, prior], rtol=1e-5)
        assert_allclose(tuned.fit.posterior.mean, scale * oracle.coef_, rtol=1e-5)
        assert not tuned.at_limit


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize(
    "design",
    [np.vander(YEAR, 5), olympic_design(40), np.column_stack([DESIGN, DESIGN, 0 * YEAR])],
    ids=["raw years", "more weights than rows", "dependent columns"],
)
def test_no_nearby_variances_have_more_evidence(design):
    tuned = an.tune_regression(design, PACE)
    for noise, prior in ((1.02, 1), (0.98, 1), (1, 1.02), (1, 0.98)):
        nearby = an.fit_regression(
            design,
            PACE,
            noise_variance=noise * tuned.noise_variance,
            prior_variance=prior * tuned.prior_variance,
        )
        assert nearby.log_evidence < tuned.fit.log_evidence


def test_given_variances_are_used_as_given():
    tuned = an.tune_regression(DESIGN, PACE, noise_variance=7.0, prior_variance=0.3)
    assert tuned[1:] == (7.0, 0.3, ())


def test_a_flat_prior_gives_the_unbiased_noise_estimate():
    tuned = an.tune_regression(DESIGN, PACE, prior_variance=np.inf)
    assert tuned.noise_variance == pytest.approx(np.linalg.lstsq(DESIGN, PACE)[1][0] / (27 - 4))


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
def test_an_optimum_at_the_edge_is_reported():
    assert "noise_variance" in an.tune_regression(DESIGN, DESIGN @ [1.0, 2, 3, 4]).at_limit
    assert an.tune_regression(np.ones(4), [1.0, -1, 1, -1]).at_limit == ("prior_variance",)


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_gp_matches_scikit_learn_at_any_scale(scale):
    oracle = GaussianProcessRegressor(1.0 * sk.Matern(30.0) + sk.WhiteKernel(0.1), alpha=0)
    oracle.fit(YEAR[:, None], PACE - 3.5)
    fit, at_limit, converged = an.tune_gp(
        YEAR, scale * PACE, an.Matern32(scale**2, 10), mean=3.5 * scale
    )
    found = [fit.kernel.variance / scale**2, fit.kernel.lengthscale, fit.noise_variance / scale**2]
    assert_allclose(found, np.exp(oracle.kernel_.theta), rtol=2e-3)
    assert converged
    assert not at_limit


def test_evidence_slopes_are_the_evidences_derivatives():
    x = np.random.default_rng(0).uniform(0, 5, (12, 2))
    kernel = an.Linear(0.3) + an.Periodic(1.4, 0.9, 2.2) * (
        an.Matern52(0.7, (1.1, 3.0)) + an.RationalQuadratic(2, 1.5, 3)
    )
    values = {**kernel.parameters, "noise_variance": 0.2}

    def fit(name, step):
        moved = {**values, name: values[name] * np.exp(step)}
        noise = moved.pop("noise_variance")
        return an.fit_gp(
            x, np.sin(x).sum(axis=1), kernel.with_parameters(moved), noise_variance=noise
        )

    expected = [
        (fit(name, 1e-5).log_evidence - fit(name, -1e-5).log_evidence) / 2e-5 for name in values
    ]
    assert_allclose(evidence_slopes(fit("noise_variance", 0), values), expected, rtol=1e-5)


def test_fixed_values_stay_and_the_rest_reach_the_top_on_all_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, SCOUTING_ROWS + 50)
    y = np.sin(2 * x) + rng.normal(0, 0.3, len(x))
    fit = an.tune_gp(x, y, an.Matern52(0.9, 3.0), fixed=["variance"], noise_variance=0.1).fit
    assert (fit.kernel.variance, fit.noise_variance, len(fit.y)) == (0.9, 0.1, len(x))
    for factor in (0.9, 1.1):
        nearby = an.Matern52(0.9, factor * fit.kernel.lengthscale)
        assert an.fit_gp(x, y, nearby, noise_variance=0.1).log_evidence < fit.log_evidence


def test_tuning_backs_away_from_a_singular_kernel():
    x = np.linspace(0, 5, 30)
    fit = an.tune_gp(x, np.sin(x), an.SquaredExponential(), noise_variance=0).fit
    assert_allclose(fit.predict_marginals([2.5]).mean, np.sin(2.5), atol=1e-4)


def seasonal(x):
    return 40 + 3 * x - 0.2 * x**2 + 2 * np.sin(2 * np.pi * x / 2.7) + np.cos(4 * np.pi * x / 2.7)


def test_preprocessing_finds_trend_and_season_at_irregular_inputs_and_is_undone_exactly():
    rng = np.random.default_rng(0)
    x, later = rng.uniform(3, 20, 300), np.array([21.0, 22.3])
    y = seasonal(x) + rng.normal(0, 1e-3, len(x))
    steps = an.fit_preprocessing(x, y, trend_degree=2, period=2.7)
    z = steps.apply(x, y)
    assert_allclose([z.mean(), z.std()], [0, 1], atol=1e-9)
    assert_allclose(steps.undo(x, z), y, rtol=1e-15)
    assert_allclose(steps.baseline(later), seasonal(later), atol=0.01)

    scaled = an.fit_gp(x, z, an.Matern32(0.5, 2.0), noise_variance=0.4)
    kernel = an.Matern32(0.5 * steps.scale**2, 2.0)
    direct = an.fit_gp(x, y, kernel, noise_variance=0.4 * steps.scale**2, mean=steps.baseline)
    undone = steps.undo_gaussian(later, scaled.predict(later))
    assert_allclose(undone.covariance, direct.predict(later).covariance)
    assert_allclose(
        steps.undo_marginals(later, scaled.predict_marginals(later)),
        direct.predict_marginals(later),
    )
    assert steps.undo_log_density(scaled.log_evidence, len(y)) == pytest.approx(direct.log_evidence)


def test_waves_that_quarterly_data_cannot_resolve_are_left_out():
    x = 2000 + np.arange(24) / 4
    y = np.tile([1.0, 5.0, 2.0, 0.0], 6) + 0.01 * np.sin(x**2)
    steps = an.fit_preprocessing(x, y, period=1.0)
    assert np.count_nonzero(steps.season.weights) == 3
    assert_allclose(steps.baseline(x[:4] + 10), [1, 5, 2, 0], atol=0.01)
