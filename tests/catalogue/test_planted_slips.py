"""Negative controls: a slip written into each closed form's source must be caught."""

import inspect
import textwrap
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from bayestwin.analytic import (
    BasisKernel,
    Gaussian,
    gp_hyperparameters,
    height_weight,
    intercept,
    least_squares,
    line,
    prior_functions,
    regression,
    student_t_noise,
    unknown_noise,
    validation,
)
from bayestwin.analytic.gp import GaussianProcess
from bayestwin.analytic.preprocessing import Preprocessing
from bayestwin.analytic.regression import Regression
from bayestwin.comparisons.backend.model import interpreted
from bayestwin.comparisons.catalogue import CASES, load
from bayestwin.comparisons.checks import decide
from bayestwin.comparisons.density import density_checks
from bayestwin.comparisons.engine import run_case
from bayestwin.comparisons.settings import Settings

# For each case: a function, some of its text, and what a slip of the pen would make of that.
SLIPS = {
    "intercept": (intercept.fit_intercept, "+ 1 / prior_variance", "+ prior_variance"),
    "underdetermined-line": (line.lines_through, "-1 / x", "1 / x"),
    "overdetermined-line": (line.fit_line, "[inputs, np.ones_like(inputs)]", "[inputs**0, inputs]"),
    "height-weight-independent": (height_weight.independent, "variances))", "variances) / 2)"),
    "height-weight-correlated": (height_weight.rotated, "r @ d @ r.T", "r.T @ d @ r"),
    "gaussian-algebra": (
        Gaussian.__add__,
        "np.hstack([self.factor, other.factor])",
        "self.factor + other.factor",
    ),
    "prior-functions": (prior_functions.prior_functions, "np.sqrt(alpha)", "alpha"),
    "olympic-polynomial": (
        regression.complete_the_square,
        "np.sqrt(noise_variance)",
        "noise_variance",
    ),
    "olympic-evidence": (Regression.log_evidence.fget, "constant + log_determinant", "constant"),
    "olympic-validation": (regression.complete_the_square, "float(prior is not None)", "0.0"),
    "ridge-limit": (regression.complete_the_square, "float(prior is not None)", "1.0"),
    "student-t-noise": (student_t_noise.fit_student_t_noise, "(nu + 1) / 2 * np", "nu / 2 * np"),
    "gp-noise-free": (GaussianProcess.predict, "prior - explained.T", "prior + explained.T"),
    "gp-noisy": (GaussianProcess._condition, "_mean_at(self.mean, new) + ", ""),
    "gp-weight-space": (BasisKernel.between, "self.variance * ", ""),
    "gp-trend-season": (Preprocessing.undo_gaussian, "self.scale * z.factor", "z.factor"),
    "unknown-noise": (
        unknown_noise.fit_unknown_noise,
        "unit.square.misfit / 2",
        "unit.square.misfit",
    ),
    "gp-hyperparameters": (gp_hyperparameters._condition, "amplitude**2", "amplitude"),
}
# Slips that only a case's further checks can see, with how the names of those checks start.
FURTHER_SLIPS = [
    ("intercept", "Posterior =", intercept.fit_intercept, "left_over + constants", "constants"),
    (
        "overdetermined-line",
        "Maximum likelihood",
        least_squares.least_squares,
        "(phi, ",
        "(1.01 * phi, ",
    ),
    ("gaussian-algebra", "E ww", Gaussian.second_moment.fget, "covariance + np", "covariance - np"),
    ("olympic-evidence", "Evidence", Regression.log_evidence.fget, "self.rows *", "26 *"),
    (
        "olympic-validation",
        ("Leave-one-out by", "PSIS-LOO where"),
        Regression.leave_one_out,
        "mean) / spare",
        "mean)",
    ),
    (
        "olympic-validation",
        "The leave-p-out",
        validation.leave_p_out_scores,
        "noisy=True",
        "noisy=False",
    ),
    ("ridge-limit", "The posterior mean is ridge", least_squares.ridge, "s**2 +", "s +"),
    (
        "gp-noise-free",
        "At the data, the variance",
        GaussianProcess.predict_marginals,
        "explained**2",
        "explained**4",
    ),
    (
        "gp-hyperparameters",
        "Quantiles",
        gp_hyperparameters.Mixture._mix,
        "(lower**2).sum",
        "(2 * lower**2).sum",
    ),
]
COARSE = Settings(mean_resolution=0.1, variance_resolution=0.2)


def plant(monkeypatch, function, right, wrong):
    source = textwrap.dedent(inspect.getsource(function)).removeprefix("@property\n")
    assert source.count(right) == 1
    namespace = {}
    exec("from __future__ import annotations\n" + source.replace(right, wrong), namespace)
    monkeypatch.setattr(function, "__code__", namespace[function.__name__].__code__)


def build(name):
    with interpreted():
        return load(name)


def verdict_of_the_density(name):
    case = build(name)
    return decide(density_checks(case.model, case.claim, case.log_evidence))


@cache
def honest_run(name, settings):
    return run_case(name, replace(build(name), extras=None), settings)


@pytest.mark.parametrize("name", CASES)
def test_a_slip_in_the_formula_is_a_mismatch(monkeypatch, name):
    assert verdict_of_the_density(name) == ("agree", None)
    plant(monkeypatch, *SLIPS[name])
    assert verdict_of_the_density(name) == ("disagree", "mismatch")


@pytest.mark.parametrize("slip", FURTHER_SLIPS, ids=lambda slip: f"{slip[0]}, {slip[2].__name__}")
def test_a_slip_fails_the_further_check_that_covers_it(monkeypatch, slip):
    name, check_name, *change = slip
    draws = honest_run(name, COARSE).draws
    plant(monkeypatch, *change)
    outcome = run_case(name, build(name), COARSE, draws)
    assert {check.status for check in outcome.checks if check.name.startswith(check_name)} == {
        "fail"
    }
    assert outcome.verdict == "disagree"


def test_a_missing_jacobian_is_caught_by_the_draws_alone(monkeypatch):
    name = "height-weight-independent"
    draws = honest_run(name, COARSE).draws
    plant(monkeypatch, height_weight.body_mass_index, " + 2 * np.log(np.abs(h))", "")
    outcome = run_case(name, build(name), COARSE, draws)
    assert (outcome.verdict, outcome.cause) == ("disagree", "unknown")


@pytest.mark.parametrize("name", ["intercept", "olympic-polynomial", "gp-noise-free", "gp-noisy"])
def test_draws_with_a_tenth_too_little_variance_are_blamed_on_the_sampler(name):
    honest = honest_run(name, Settings(mean_resolution=0.05))
    assert honest.verdict == "agree"
    centres = {key: values.mean(axis=(0, 1)) for key, values in honest.draws.posterior.items()}
    narrow = {
        key: mean + np.sqrt(0.9) * (honest.draws.posterior[key] - mean)
        for key, mean in centres.items()
    }
    outcome = run_case(name, honest.case, honest.settings, replace(honest.draws, posterior=narrow))
    assert (outcome.verdict, outcome.cause) == ("disagree", "sampler")
