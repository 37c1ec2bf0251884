"""Closed forms against their twins' densities, away from unit parameters and centred inputs."""

import re
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayestwin as bt
from bayestwin import analytic as an
from bayestwin.analytic.intercept import fit_intercept
from bayestwin.comparisons.catalogue.cases import load
from bayestwin.comparisons.checks import decide
from bayestwin.comparisons.density import density_checks
from bayestwin.models.gp import gp_model
from bayestwin.models.intercept import intercept_model
from bayestwin.models.regression import regression_model

RNG = np.random.default_rng(0)
X, Y, NEW = RNG.uniform(3, 9, (8, 2)), RNG.normal(5, 1, 8), RNG.uniform(2, 11, (3, 2))
VARIANCES = {"noise_variance": 0.07, "prior_variance": 2.6}

BASES = {
    "polynomial, with more weights than rows": (an.PolynomialBasis(6, (2, 1), (11, 12)), 2),
    "radial": (an.RadialBasis([[3, 4], [6, 8], [9, 5]], 2.4), 2),
    "Fourier": (an.FourierBasis(3, 4.7), 1),
}
KERNELS = {
    "squared exponential": (an.SquaredExponential(2.3, (0.9, 2.1)), 2),
    "Matérn 1/2": (an.Matern12(0.4, 1.7), 2),
    "Matérn 3/2": (an.Matern32(1.6, 0.6), 1),
    "Matérn 5/2": (an.Matern52(3.1, (2.2, 0.8)), 2),
    "periodic": (an.Periodic(0.8, 1.4, period=2.6), 1),
    "periodic in two inputs": (an.Periodic(0.8, (1.4, 0.7), period=2.6), 2),
    "rational quadratic": (an.RationalQuadratic(1.9, 0.7, shape=2.5), 2),
    "linear": (an.Linear(0.3), 2),
    **{f"from a {b.kind} basis": (an.BasisKernel(b, 1.7), inputs) for b, inputs in BASES.values()},
    "sum": (an.Linear(0.3) + an.Matern32(1.6, 0.6), 2),
    "product": (an.Periodic(0.8, 1.4, 2.6) * an.SquaredExponential(2.3, 5.0), 1),
}


def assert_confirmed(model, claim, log_evidence):
    assert {check.status for check in density_checks(model, claim, log_evidence)} == {"pass"}


@pytest.mark.parametrize(("kernel", "inputs"), KERNELS.values(), ids=KERNELS)
def test_each_kernel_agrees_with_its_twin_until_any_parameter_moves(kernel, inputs):
    x, new = X[:, :inputs], NEW[:, :inputs]
    # A kernel of finite rank gives f no density without some jitter, which both sides are told.
    settings = {"noise_variance": 0.07, "mean": 4.2, "jitter": 1e-3}
    model = gp_model(x, Y, new, kernel.describe(), noisy=False, **settings)
    fit = an.fit_gp(x, Y, kernel, **settings)
    assert_confirmed(model, {"f": fit.predict(new)}, fit.log_evidence)
    for name, value in kernel.parameters.items():
        wrong = an.fit_gp(x, Y, kernel.with_parameters({name: 1.01 * value}), **settings)
        checks = density_checks(model, {"f": wrong.predict(new)}, wrong.log_evidence)
        assert decide(checks) == ("disagree", "mismatch"), name


@pytest.mark.parametrize(("basis", "inputs"), BASES.values(), ids=BASES)
def test_each_basis_agrees_with_its_twin(basis, inputs):
    x, new = X[:, :inputs], NEW[:, :inputs]
    fit = an.fit_regression(basis(x), Y, **VARIANCES)
    claim = {
        "w": fit.posterior,
        "f": fit.predict(basis(new)),
        "y_new": fit.predict(basis(new), True),
    }
    model = regression_model(x, Y, basis.describe(), x_new=new, **VARIANCES)
    assert_confirmed(model, claim, fit.log_evidence)


def test_the_intercept_agrees_with_several_observations():
    posterior, log_evidence = fit_intercept(X[:, 0], Y, slope=-0.7, **VARIANCES)
    assert_confirmed(
        intercept_model(X[:, 0], Y, slope=-0.7, **VARIANCES), {"c": posterior}, log_evidence
    )


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_preprocessing_agrees_with_two_inputs_at_any_scale(scale):
    y = scale * Y
    steps = an.fit_preprocessing(X, y, trend_degree=1, period=2.3)
    kernel, settings = an.Matern32(0.7, 1.5), {"noise_variance": 0.2, "mean": 0.3}
    fit = an.fit_gp(X, steps.apply(X, y), kernel, **settings)
    model = gp_model(
        X, y, NEW, kernel.describe(), preprocessing=steps.describe(), noisy=False, **settings
    )
    claim = {"f": steps.undo_gaussian(NEW, fit.predict(NEW))}
    assert_confirmed(model, claim, steps.undo_log_density(fit.log_evidence, len(y)))


def test_a_twin_with_no_joint_density_asks_for_jitter():
    with pytest.raises(ValueError, match="give a jitter"):
        gp_model([0.0], [1.0], [2.0, 2.0, 2.0], an.Matern32().describe(), noise_variance=0.1)


def test_a_grid_on_a_bounded_range_agrees_with_exact_draws():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2.0, 0.5), observed=[3, 5, 4])
    grid = an.integrate_density(lambda t: 13 * np.log(t[:, 0]) - 3.5 * t[:, 0], [0], [30])
    exact = np.random.default_rng(0).gamma(14, 1 / 3.5, (4, 3000))
    bt.assert_agrees(model, {"rate": grid}, draws={"rate": exact})


def test_the_weight_that_goes_with_height_is_the_slope_of_the_draws():
    case, rng = load("height-weight-correlated"), np.random.default_rng(0)
    h, w = case.claim["h", "w"].sample(20_000, rng).T
    session = SimpleNamespace(pooled={"h": h, "w": w, "u": h, "v": w}.get)
    _, picture, _ = case.extras(session)
    stated = float(re.search(r"goes with (\S+) kg", picture.caption)[1])
    line = stats.linregress(h, w)
    assert stated == pytest.approx(0.1 * line.slope, abs=0.05 + 0.1 * 5 * line.stderr)
