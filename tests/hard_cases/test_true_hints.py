"""Hints that fitted the numbers by coincidence, or gave a remedy that did not work."""

import re

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats
from tiers import slow

import bayestwin as bt
from bayestwin.comparisons.claims.marginals import Listed
from bayestwin.comparisons.explain.differences import describe, of_distribution, of_draws

QUICK = {"mean_resolution": 0.1, "variance_resolution": 0.2}


def hints(model, claim, **options):
    result = bt.check(model, claim, **{"sample": "draws" in options} | options)
    assert result.verdict != "agree"
    return " ".join(result.hints)


@pytest.mark.parametrize("wall", [-0.5, -3.5])
def test_a_normal_that_is_cut_off_is_not_called_normal(wall):
    with pm.Model() as model:
        pm.Potential("wall", pt.switch(pm.Normal("x") > wall, 0, -np.inf))
    said = hints(model, {"x": stats.norm()})
    assert "The supports differ" in said
    assert "Normal(" not in said
    assert f"against {stats.truncnorm.mean(wall, np.inf):.3g}"[:-1] in said


def test_censored_points_counted_as_events():
    times = np.array([0.3, 1.1, 0.7, 2.0, 2.0, 2.0])
    with pm.Model() as model:
        pm.Censored("t", pm.Exponential.dist(pm.Gamma("rate", 2, 1)), None, 2.0, observed=times)
    assert "n/2" not in hints(model, {"rate": stats.gamma(8, scale=1 / (1 + times.sum()))})


def test_elements_that_are_equal_in_every_draw():
    with pm.Model() as model:
        pm.Normal("x", shape=3)
    draws = {"x": np.random.default_rng(0).normal(size=(4, 3000, 1)).repeat(3, axis=2)}
    said = hints(model, {"x": stats.norm()}, draws=draws, **QUICK)
    assert "the correlation of x[0] and x[1] is 1 in the draws" in said
    assert "spread" not in said


@pytest.mark.parametrize(
    ("family", "claim", "remedy"),
    [(pm.InverseGamma, stats.invgamma, "scale=2.5?"), (pm.Gamma, stats.gamma, "scale=1/2.5?")],
)
def test_a_scale_given_as_loc_gets_the_repair_that_works(family, claim, remedy):
    with pm.Model() as model:
        family("x", 3, 2.5)
    said = hints(model, {"x": claim(3, 2.5)})
    assert remedy in said
    assert ("1/rate" in said) == (family is pm.Gamma)


@pytest.mark.slow
def test_a_collapsed_step_gets_a_remedy_that_works():
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Bernoulli("z", pm.Beta("p", 2, 3), shape=20), 1, observed=np.linspace(-1, 2, 20)
        )

    def collapsed(z, counted=slice(1, None)):
        odds = (2 + z[counted].sum()) / (3 + (1 - z[counted]).sum())
        return stats.bernoulli(special.expit(np.log(odds) - 1.5))

    assert "also claim their own conditional" in hints(model, {"z[0]": collapsed})
    rest = {"p": lambda z: stats.beta(2 + z.sum(), 23 - z.sum())}
    assert bt.check(model, rest | {"z[0]": collapsed}, sample=False)
    wrong = {"z[0]": lambda z: collapsed(z, slice(None))}
    assert bt.check(model, rest | wrong, sample=False).cause == "mismatch"


@pytest.mark.parametrize("count", [slow(3), 6, slow(40)])
@pytest.mark.parametrize(("weight", "verdict"), [(0.3, "agree"), (0.31, "disagree")])
def test_a_log_density_with_its_labels_summed_out(count, weight, verdict):
    """A few labels are summed over together, and more one by one, as 40 must be."""
    y = np.linspace(-2, 3, count)
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Normal("mu", 0, 3, shape=2)[pm.Bernoulli("z", 0.3, shape=count)], observed=y
        )

    def summed(mu):
        each = -((y[:, None] - mu) ** 2) / 2 + np.log([1 - weight, weight])
        return np.logaddexp(*each.T).sum() - mu @ mu / 18

    assert bt.check(model, {"mu": summed}, sample=False).verdict == verdict


def test_with_no_formula_none_is_spoken_of():
    with pm.Model() as model:
        pm.Gamma("x", 3, 1)
    result = bt.check(
        model, draws={"x": np.random.default_rng(0).gamma(4, size=(4, 3000))}, **QUICK
    )
    assert (result.cause, "formula" in str(result)) == ("sampler", False)
    assert "in the derived posterior" in result.hints[0]


@pytest.mark.parametrize("unit", [1, 1e6])
def test_unequal_errors_are_not_called_equal_however_large_they_are(unit):
    rates = unit * np.array([3, 6, 2.1])
    with pm.Model() as model:
        pm.Gamma("x", 3, rates)
    said = hints(model, {"x": stats.gamma(3, scale=rates)})
    assert "was a rate used as a scale?" in said
    assert "every variance" not in said
    assert "the same amount" not in said


def test_a_likelihood_that_is_counted_five_times():
    def repeated(times):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu"), 1, observed=np.tile([0.3, 1.2, 2.0], times))
        return model

    with pm.Model() as longer:
        pm.Normal("y", pm.Normal("mu"), 1, observed=np.linspace(0, 5, 15))
    hints = bt.check_equivalent(repeated(1), repeated(5), sample=False).hints
    assert hints[0].startswith("The second model counts the term y 5 times as often")
    assert "as often" not in " ".join(bt.check_equivalent(repeated(1), longer, sample=False).hints)


@pytest.mark.parametrize(("nu", "is_named"), [(4.5, True), (5, False), (3.5, False)])
@pytest.mark.slow
def test_a_wishart_that_lost_the_fraction_of_its_nu(nu, is_named):
    with pm.Model() as model:
        pm.Wishart("W", nu=4, V=np.eye(2))
    hints = bt.check(model, {"W": stats.wishart(nu, np.eye(2))}, sample=False).hints
    assert ("had nu = 4.5" in hints[0]) == is_named
    assert ("whole number" in " ".join(hints)) == is_named


def test_a_close_approximation_is_told_of_tolerance():
    def shifted(by):
        with pm.Model() as model:
            pm.Deterministic(
                "f", pm.Normal("z", by, shape=1 + bool(by)).mean() * (1 + bool(by)) ** 0.5
            )
        return model

    result = bt.check_equivalent(shifted(0), shifted(4e-5), names=["f"], sample=False)
    assert "pass tolerance=" in " ".join(result.hints)


def test_shifted_means_are_not_called_a_wrong_correlation():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("u", shape=2), 1, observed=[0.0, 0.0])
    draws = np.random.default_rng(0).normal([1, -1], 0.5**0.5, (4, 1000, 2))
    result = bt.check(model, draws={"u": draws})
    assert result.verdict == "disagree"
    assert not any("correlation of" in hint for hint in result.hints)


def test_a_weight_that_fits_a_conditional_at_one_setting_only_is_not_named():
    y = np.array([-1, 0.2, 3, 4])
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("w", 2, 2), shape=4)
        pm.Normal("y", 3 * z, 1 + z, observed=y)

    def verdict_with(weight, log_sd):
        odds = y**2 / 2 - (y - 3) ** 2 / 8 - log_sd
        claim = {"z": lambda w: stats.bernoulli(special.expit(weight * special.logit(w) + odds))}
        return " ".join(bt.check(model, claim, sample=False).hints)

    assert "weights" not in verdict_with(1, 0)
    assert "weights the prior on z by 1.3" in verdict_with(1.3, np.log(2))


def test_the_noise_of_a_long_tails_quartiles_is_not_called_a_difference():
    true = Listed([stats.t(1.2), stats.invgamma(0.6)])
    for seed in range(40):
        draws = true.sample(4000, np.random.default_rng(seed)).reshape(4, 1000, 2)
        sides = of_draws(draws, "quantiles"), of_distribution("the model", true, "quantiles")
        assert not describe("(u, v)", ["u", "v"], *sides, "quantiles")


def test_a_difference_that_lies_only_far_out_is_shown_there():
    x = np.arange(1.0, 6)
    with pm.Model() as model:
        pm.Normal("y", pt.minimum(pm.Normal("g") * x, 9), 1, observed=0.4 * x)
    text = hints(model, {"g": stats.norm(0.4 * 55 / 56, 56**-0.5)})
    assert float(re.search(r"by (\S+) more", text)[1]) > 0.01
