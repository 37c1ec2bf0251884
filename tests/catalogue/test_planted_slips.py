"""Negative controls: a slip planted in each closed form must be caught."""

from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tiers import slow, slow_if
from verdicts import of_formula

import bayestwin as bt
from bayestwin import analytic as an
from bayestwin.analytic import (
    bootstrap,
    gp_hyperparameters,
    height_weight,
    importance,
    least_squares,
    line,
    sums,
    tuning,
    validation,
)
from bayestwin.analytic.eight_schools import Schools
from bayestwin.analytic.gp import GaussianProcess
from bayestwin.analytic.intercept import fit_intercept
from bayestwin.analytic.preprocessing import Preprocessing
from bayestwin.analytic.prior_functions import prior_functions
from bayestwin.analytic.regression import Regression
from bayestwin.analytic.spectral import SpectralRegression
from bayestwin.analytic.student_t_noise import fit_student_t_noise
from bayestwin.analytic.trend_process import Conditioned
from bayestwin.comparisons.backends.pymc.state import interpreted, isolated
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.catalogue.cases import CASES, load
from bayestwin.comparisons.catalogue.data import PACE, YEAR
from bayestwin.comparisons.catalogue.olympic_evidence import overfitting
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.density import density_checks
from bayestwin.comparisons.draws import reading
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.engine import run_case
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import EXTRAS_SHARE, Settings
from bayestwin.fitting import degree, gp_integrated, gp_request


def reads(name, change):
    """The slip of misreading one argument."""
    return lambda right, **given: right(**given | {name: change(given[name])})


def returns(change):
    """The slip of spoiling the result."""
    return lambda right, **given: change(right(**given))


def inverse(value):
    return 1 / value if value < np.inf else value


def without_n(right, x, y, **settings):
    posterior, log_evidence = right(x, y, **settings)
    variance = 1 / (1 / settings["noise_variance"] + 1 / settings["prior_variance"])
    return an.Gaussian(posterior.mean * variance / posterior.variance, variance), log_evidence


def without_jacobian(right, joint):
    def log_density(points):
        return joint.logpdf(np.c_[points[:, 0], points[:, 1] * points[:, 0] ** 2])

    nodes = right(joint).nodes
    return an.integrate_density(log_density, nodes.min(axis=0), nodes.max(axis=0))


def negated(steps):
    trend, season = (
        term and term._replace(weights=-term.weights) for term in (steps.trend, steps.season)
    )
    return replace(steps, trend=trend, season=season)


def half_the_variance(marginals):
    return marginals[0], marginals[1] / 2


def with_other_priors(hierarchy):
    priors = {name: stats.norm(each.mean(), 1.0) for name, each in hierarchy.priors.items()}
    return replace(hierarchy, priors=priors)


def with_more_evidence(fit):
    return replace(fit, log_evidence=fit.log_evidence + 0.3)


def at_the_least_noise(found):
    return found[0][[found[0][:, -1].argmin()]], np.ones(1)


def equally_likely(shares):
    return dict.fromkeys(shares, 1 / len(shares))


def sure_of_trend(right, **given):
    """A forecast that takes the trend's weights as known."""
    *rest, from_weights = right(**given)
    return *rest, 0 * from_weights


PRECISION_FOR_VARIANCE = reads("prior_variance", inverse)
SD_FOR_VARIANCE = reads("prior_variance", np.sqrt)
SLIPS = {
    "intercept": (fit_intercept, PRECISION_FOR_VARIANCE),
    "underdetermined-line": (line.lines_through, reads("x", np.negative)),
    "overdetermined-line": (line.fit_line, reads("x", np.flip)),
    "height-weight-independent": (
        height_weight.independent,
        reads("variances", lambda v: np.divide(v, 2)),
    ),
    "height-weight-correlated": (height_weight.rotation, returns(np.transpose)),
    "gaussian-algebra": (
        an.Gaussian.__add__,
        lambda _, self, other: an.Gaussian(self.mean + other.mean, (self.sd + other.sd) ** 2),
    ),
    "central-limit": (sums.exponential_sum, reads("rate", inverse)),
    "prior-functions": (prior_functions, reads("prior_variance", np.square)),
    "olympic-polynomial": (an.fit_regression, reads("noise_variance", np.square)),
    "olympic-evidence": (Regression.log_evidence, returns(np.negative)),
    "olympic-validation": (an.fit_regression, reads("prior_variance", lambda _: np.inf)),
    "ridge-limit": (an.fit_regression, reads("prior_variance", lambda _: 1.0)),
    "student-t-noise": (fit_student_t_noise, reads("degrees_of_freedom", lambda nu: nu - 1)),
    "gp-noise-free": (GaussianProcess._condition, returns(lambda pair: (pair[0], 0 * pair[1]))),
    "gp-noisy": (an.fit_gp, reads("mean", lambda _: 0.0)),
    "gp-weight-space": (an.BasisKernel.between, reads("self", lambda k: replace(k, variance=1))),
    "gp-trend-season": (Preprocessing.undo_gaussian, reads("self", lambda s: replace(s, scale=1))),
    "unknown-noise": (an.fit_unknown_noise, reads("noise_scale", inverse)),
    "gp-hyperparameters": (
        gp_hyperparameters._condition,
        reads("theta", lambda t: t * [1, 0.5, 1]),
    ),
    "eight-schools": (Schools.mu, reads("tau", np.sqrt)),
    "logistic-laplace": (an.fit_logistic_laplace, reads("prior_variance", inverse)),
    "olympic-mean-field": (an.fit_regression_mean_field, reads("rate", inverse)),
}
# Slips that the case's own claim hides. Each fails a further check, whose name starts so.
FURTHER_SLIPS = [
    ("intercept", "Posterior =", an.Gaussian.marginal, lambda _, self, index: stats.norm()),
    ("intercept", "The same formulas with n", fit_intercept, without_n),
    ("overdetermined-line", "Maximum", least_squares.least_squares, returns(lambda w: 1.01 * w)),
    ("gaussian-algebra", "E ww", an.Gaussian.second_moment, lambda _, self: self.covariance),
    ("central-limit", "Each sum", sums.gaussian_limit, reads("terms", np.square)),
    (
        "olympic-polynomial",
        "A bootstrap",
        bootstrap.bootstrap_weights,
        reads("resamples", lambda r: map(np.unique, r)),
    ),
    ("ridge-limit", "The posterior mean is ridge", least_squares.ridge, reads("penalty", inverse)),
    ("olympic-polynomial", "The same formulas at α", an.fit_regression, PRECISION_FOR_VARIANCE),
    ("olympic-evidence", "Evidence at α", an.fit_regression, SD_FOR_VARIANCE),
    ("olympic-validation", "5-fold error at the twin's peak", an.fit_regression, SD_FOR_VARIANCE),
    ("student-t-noise", "The same sum", fit_student_t_noise, PRECISION_FOR_VARIANCE),
    ("olympic-validation", "Hold-out error", validation.held_out_rmse, returns(np.square)),
    (
        "olympic-validation",
        ("Leave-one-out by", "PSIS-LOO where"),
        Regression.leave_one_out,
        returns(lambda found: found.scored(PACE, (found.mean + PACE) / 2, found.sd**2)),
    ),
    (
        "olympic-validation",
        "The leave-p-out",
        validation.leave_p_out_scores,
        reads("noise_variance", np.sqrt),
    ),
    (
        "gp-noise-free",
        "At the data, the variance",
        GaussianProcess.predict_marginals,
        returns(lambda found: found._replace(sd=found.sd + 1e-3)),
    ),
    ("eight-schools", "The centred", Schools.theta, reads("mu", np.zeros_like)),
    ("gp-trend-season", "mean, trend and season", an.fit_preprocessing, returns(negated)),
    ("gp-trend-season", "chosen values", tuning.evidence_slopes, returns(np.negative)),
    (
        "gp-hyperparameters",
        "Quantiles",
        gp_hyperparameters.Mixture.marginal,
        reads("index", lambda index: {3: 4, 4: 3}.get(index, index)),
    ),
]
# The same for a user's table: the model, its options, and the check that must not pass.
GIVEN = {"variance": 0.4, "lengthscale": 45.0, "noise_variance": 0.04}
PLUG_IN_SLIPS = [
    ("gp", {"trend": 1}, "mean and trend", an.fit_preprocessing, returns(negated)),
    ("gp", {}, "chosen values", tuning.evidence_slopes, returns(np.negative)),
    ("gp", GIVEN, "variance as given", gp_request.starting_kernel, reads("unit", lambda _: 1.0)),
    ("gp", GIVEN, "density of", an.tune_gp, reads("noise_variance", lambda _: 0.04)),
    ("linear", {}, "chosen values", tuning._search, reads("score", lambda f: lambda t: -f(t))),
    ("linear", {}, "table of", Regression.predict_marginals, reads("noisy", lambda _: False)),
    ("linear", {}, "table of coefficients", an.PolynomialBasis.raw_powers, returns(np.abs)),
    ("polynomial", {}, "chosen values", degree.most_probable, returns(lambda d: d + 1)),
]
LENGTH = {"lengthscale": 45.0}
INTEGRATED_SLIPS = [
    ("linear", {}, "density of the", SpectralRegression.log_evidence, returns(lambda e: e / 2)),
    ("linear", {}, "predictions and", SpectralRegression.marginals, returns(half_the_variance)),
    ("gp", LENGTH, "density of (w, f)", Conditioned._condition, sure_of_trend),
    ("gp", LENGTH, "density of the", gp_integrated.hierarchy_of, returns(with_other_priors)),
    ("gp", LENGTH, "integral over", importance.by_importance, returns(with_more_evidence)),
    ("gp", LENGTH, "table of predictions", importance.thinned, returns(at_the_least_noise)),
    ("polynomial", {}, "table of predictions", degree.shares, returns(equally_likely)),
]
FIT_SLIPS = [
    *((model, {"integrate": False, **given}, *rest) for model, given, *rest in PLUG_IN_SLIPS),
    *(slow(slip) for slip in INTEGRATED_SLIPS),
]
COARSE = Settings(mean_resolution=0.1, variance_resolution=0.2)
FURTHER_RATE = EXTRAS_SHARE * Settings.false_alarm_rate


def build(name):
    with interpreted():
        return load(name)


@cache
def honest(name):
    """Call this before planting a slip."""
    return build(name)


def draws_of(name, catalogue_run):
    return reading.read(catalogue_run.folder / f"{name}.nc")


def by_density(name, case):
    return of_formula(replace(case, model=honest(name).model))


@pytest.mark.parametrize("name", slow_if(lambda name: name == "eight-schools", CASES))
def test_the_formula_is_the_twins_posterior(name):
    assert by_density(name, honest(name)) == ("agree", None)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_slip_in_the_formula_is_a_mismatch(plant, name):
    honest(name)
    plant(*SLIPS[name])
    assert by_density(name, build(name)) == ("disagree", "mismatch")


@pytest.mark.parametrize("slip", FURTHER_SLIPS, ids=lambda slip: f"{slip[0]}, {slip[1]}")
def test_a_slip_fails_the_further_check_that_covers_it(catalogue_run, plant, slip):
    name, check_name, *change = slip
    draws, rng = draws_of(name, catalogue_run), np.random.default_rng(0)
    with isolated():
        session = Session(draws, rng, FURTHER_RATE, density_of(honest(name).model), "nutpie")
        plant(*change)
        checks = (extra for extra in build(name).extras(session) if isinstance(extra, Check))
        failed = next(check for check in checks if check.status == "fail")
    assert failed.name.startswith(check_name)


def fitted(model, **options):
    """With every check but those of the draws."""

    def without_sampling(name, case, settings, **_):
        checks = density_checks(case.model, case.claim, case.log_evidence)
        further = case.checks(np.random.default_rng(0), FURTHER_RATE)
        return Outcome(name, settings, case, [*checks, *further])

    with patch("bayestwin.comparisons.engine.run_case", without_sampling):
        return bt.fit(pd.DataFrame({"year": YEAR, "pace": PACE}), "year", "pace", model, **options)


honestly_fitted = cache(fitted)


@pytest.mark.parametrize("slip", FIT_SLIPS, ids=lambda slip: f"{slip[0]}, {slip[2]}")
def test_a_slip_keeps_a_fit_from_agreeing(plant, slip):
    model, options, check_name, *change = slip
    assert honestly_fitted(model, **options).verdict == "agree"
    plant(*change)
    fit = fitted(model, **options)
    status = fit.to_frame().status
    assert fit.verdict != "agree"
    assert {"fail", "doubt"} & set(status[status.index.str.startswith(check_name)])


def test_a_constant_does_not_pass_for_least_squares(plant):
    plant(least_squares.polynomial_least_squares, reads("degree", lambda _: 0))
    assert next(overfitting()).status == "fail"


def test_a_missing_jacobian_is_caught_by_the_density_and_by_the_draws_alone(catalogue_run, plant):
    name = "height-weight-independent"
    draws = draws_of(name, catalogue_run).take(slice(3000))
    plant(height_weight.body_mass_index, without_jacobian)
    case = build(name)
    assert run_case(name, case, COARSE, draws).cause == "mismatch"
    outcome = run_case(name, replace(case, model=None), COARSE, draws)
    assert (outcome.verdict, outcome.cause) == ("disagree", "unknown")


@pytest.mark.parametrize("name", ["intercept", "olympic-polynomial"])
def test_draws_with_a_tenth_too_little_variance_are_blamed_on_the_sampler(catalogue_run, name):
    draws, narrow = draws_of(name, catalogue_run), {}
    for variable, values in draws.posterior.items():
        centre = values.mean(axis=(0, 1))
        narrow[variable] = centre + np.sqrt(0.9) * (values - centre)
    outcome = run_case(name, replace(honest(name), extras=None), Settings(), narrow)
    assert (outcome.verdict, outcome.cause) == ("disagree", "sampler")
