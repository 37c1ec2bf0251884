"""A claim about a Deterministic that is one to one with free variables is settled by the
density."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import bayestwin as bt

Y = np.array([1.2, 0.3, 2.2, 1.7, 0.9])


@pytest.fixture(scope="module")
def model():
    """τ is sampled, and has the prior under which 1/τ² is Gamma(3, 2)."""
    with pm.Model() as model:
        tau = pm.HalfFlat("tau")
        precision = pm.Deterministic("precision", tau**-2)
        pm.Potential("prior", pm.logp(pm.Gamma.dist(3, 2), precision) - 3 * pt.log(tau))
        pm.Normal("y", pm.Normal("mu", 0, tau), tau, observed=Y)
    return model


def precision_given(mu, shape=6):
    return stats.gamma(shape, scale=1 / (2 + (((Y - mu) ** 2).sum() + mu**2) / 2))


@pytest.mark.slow
def test_a_conditional_on_the_precision(model):
    bt.assert_agrees(model, {"precision": precision_given}, sample=False)
    wrong = bt.check(model, {"precision": lambda mu: precision_given(mu, 6.01)}, sample=False)
    assert wrong.cause == "mismatch"


@pytest.mark.slow
def test_the_chain_rule_through_the_precision(model):
    def claim(shape):
        return {
            "precision": stats.gamma(shape, scale=1 / (2 + (Y @ Y - Y.sum() ** 2 / 6) / 2)),
            "mu": lambda precision: stats.norm(Y.sum() / 6, (6 * precision) ** -0.5),
        }

    bt.assert_agrees(model, claim(5.5), sample=False)
    assert bt.check(model, claim(6), sample=False).cause == "mismatch"


@pytest.mark.slow
def test_rotated_weights_given_an_unknown_noise():
    x = np.column_stack([np.ones(5), 2000 + np.arange(5.0)])
    q, r = np.linalg.qr(x)
    with pm.Model() as model:
        theta = pm.Flat("theta", shape=2)
        pm.Deterministic("w", pt.linalg.solve_triangular(r, theta))
        pm.Normal("y", q @ theta, pm.HalfNormal("sd"), observed=Y)
    root = np.linalg.solve(r, np.eye(2))

    def claim(factor):
        return {"w": lambda sd: bt.analytic.Gaussian(root @ q.T @ Y, factor=factor * sd * root)}

    bt.assert_agrees(model, claim(1), sample=False)
    assert bt.check(model, claim(1.001), sample=False).cause == "mismatch"


def test_a_fold_is_left_to_the_draws():
    with pm.Model() as model:
        pm.Deterministic("square", pm.Normal("x", 1) ** 2)
    assert bt.check(model, {"square": stats.ncx2(1, 1)}, sample=False).verdict == "inconclusive"


def test_a_claim_with_mass_that_the_deterministic_cannot_reach_does_not_agree():
    with pm.Model() as model:
        x = pm.Deterministic("x", pt.exp(log_x := pm.Flat("log_x")))
        pm.Potential("density", log_x - (x - 2) ** 2 / 2)
    assert bt.check(model, {"x": stats.norm(2)}, sample=False).verdict != "agree"
    bt.assert_agrees(model, {"x": stats.truncnorm(-2, np.inf, 2)}, sample=False)


def test_a_forgotten_jacobian_is_named_and_another_slip_is_not_taken_for_it():
    with pm.Model() as model:
        pm.Deterministic("precision", 1 / pm.InverseGamma("variance", 3, 2))
    for shape, is_named in ((5, True), (4.5, False)):
        hints = bt.check(model, {"precision": stats.gamma(shape, scale=0.5)}, sample=False).hints
        assert any("Jacobian" in hint and hint.endswith("?") for hint in hints) == is_named
