"""The conjugate cases at other settings, and every case against the posterior derived from it."""

import numpy as np
import pytest

import bayestwin as bt
from bayestwin import analytic as an
from bayestwin.analytic import height_weight, line
from bayestwin.analytic.intercept import fit_intercept
from bayestwin.analytic.prior_functions import prior_functions
from bayestwin.comparisons.catalogue.cases import CASES, load
from bayestwin.comparisons.catalogue.data import PACE, YEAR
from bayestwin.comparisons.claims.parsing import parse
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.models import gaussian_algebra, gp, intercept, regression, unknown_noise
from bayestwin.models.height_weight import rotated_model
from bayestwin.models.line import line_model, with_fan
from bayestwin.models.prior_functions import prior_model

TRIALS = 3
OLYMPIC = {"x": YEAR, "y": PACE, "x_new": np.array([1930.0, 2016, 2020])}
VARIANCES = {"noise_variance": 0.04, "prior_variance": 1.0}
BASIS = an.PolynomialBasis(2, 1892, 2020)


def intercept_claim(**given):
    posterior, log_evidence = fit_intercept(**given)
    return {"c": posterior}, log_evidence


def line_claim(x, y, **variances):
    fit = line.fit_line([x], [y], **variances)
    fan = line.lines_through(x, y, prior_variance=variances["prior_variance"])
    return {("m", "c"): fit.posterior, ("m_fan", "c_fan"): fan}, fit.log_evidence


def algebra_claim(a, b, mean, cov, multiplier, design):
    a, b, w = an.Gaussian(*a), an.Gaussian(*b), an.Gaussian(mean, cov)
    return {"total": a + b, "scaled": a.linear(multiplier), "f": w.linear(design)}


def regression_claim(x, y, x_new, **variances):
    fit, new = an.fit_regression(BASIS(x), y, **variances), BASIS(x_new)
    claim = {"w": fit.posterior, "f": fit.predict(new), "y_new": fit.predict(new, noisy=True)}
    return claim, fit.log_evidence


def gp_model(x, y, x_new, mean, **kernel):
    return gp.gp_model(x, y, x_new, {"kind": "matern52", **kernel}, noise_variance=0, mean=mean)


def gp_claim(x, y, x_new, mean, **kernel):
    fit = an.fit_gp(x, y, an.Matern52(**kernel), noise_variance=0, mean=mean)
    return {"f": fit.predict(x_new)}, fit.log_evidence


def unknown_noise_claim(x, y, x_new, **priors):
    fit = an.fit_unknown_noise(BASIS(x), y, **priors)
    return {("w", "noise_variance"): fit.posterior}, fit.log_evidence


def regression_model(**given):
    return regression.regression_model(basis=BASIS.describe(), **given)


FORMULAS = {
    "intercept": (
        intercept.intercept_model,
        intercept_claim,
        {"x": [1.0, 3], "y": [3, 1.0], "slope": 0.5, **VARIANCES},
    ),
    "underdetermined-line": (
        lambda x, y, **v: with_fan(
            line_model([x], [y], **v), x, y, prior_variance=v["prior_variance"]
        ),
        line_claim,
        {"x": 1.0, "y": 3.0, **VARIANCES},
    ),
    "overdetermined-line": (
        line_model,
        lambda **given: {("m", "c"): line.fit_line(**given).posterior},
        {"x": [1, 2, 3], "y": [3, 2.5, 1], **VARIANCES},
    ),
    "height-weight": (
        rotated_model,
        lambda **given: {("h", "w"): height_weight.rotated(**given)},
        {"means": (1.7, 75), "variances": (0.0225, 36), "angle": 0.0},
    ),
    "gaussian-algebra": (
        lambda mean, cov, **given: gaussian_algebra.algebra_model(w=(mean, cov), **given),
        algebra_claim,
        {"a": (1.0, 4.0), "b": (2.0, 0.25), "mean": np.zeros(2), "cov": np.eye(2)}
        | {"multiplier": -3.0, "design": np.array([[1.0, 2], [1, -1], [1, 0.5]])},
    ),
    "prior-functions": (
        lambda x, **v: prior_model(x, BASIS.describe(), **v),
        lambda x, **v: dict(zip("fy", prior_functions(BASIS(x), **v), strict=True)),
        {"x": YEAR[::6], **VARIANCES},
    ),
    "olympic-polynomial": (regression_model, regression_claim, OLYMPIC | VARIANCES),
    "gp-noise-free": (
        gp_model,
        gp_claim,
        {"x": [-2, 0.3, 1.5], "y": [0.4, -1, 0.8], "x_new": [-1, 2.2]}
        | {"variance": 1.0, "lengthscale": 1.0, "mean": 0.0},
    ),
    "unknown-noise": (
        lambda **given: unknown_noise.unknown_noise_model(basis=BASIS.describe(), **given),
        unknown_noise_claim,
        OLYMPIC | {"prior_variance_ratio": 100.0, "noise_shape": 2.0, "noise_scale": 0.1},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMULAS)
def test_the_formula_holds_in_general(name):
    result = bt.check_formula(*FORMULAS[name], trials=TRIALS)
    assert result.verdict == "agree", result


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(CASES) - {"logistic-laplace", "olympic-mean-field"}))
def test_derive_reproduces_the_closed_form(name):
    """The two cases that are left out claim approximations."""
    case = load(name)
    exact, compared = bt.derive(case.model), 0
    variables = Exploration(exact.density, np.random.default_rng(0)).variables
    for entry in (entry for entry in parse(case.claim, variables) if not entry.given):
        mean, covariance = entry.distribution.moments
        sd, allowed = np.sqrt(np.diag(covariance)), exact.error + entry.distribution.error + 1e-9
        if all(moments := [exact.moments(part.name) for part in entry.parts]):
            gaps = np.abs(np.hstack(moments) - [mean, sd]) / (sd + 1e-6 * sd.max())
            assert gaps.max() <= allowed, entry.title
            compared += 1
    assert compared
    if case.log_evidence is not None:
        assert exact.log_normaliser == pytest.approx(case.log_evidence, abs=allowed)
