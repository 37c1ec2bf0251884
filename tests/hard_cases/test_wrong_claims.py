"""Claims and draws that are wrong only where a few points would not look."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayestwin as bt

QUICK = {"mean_resolution": 0.1, "variance_resolution": 0.2}
SHAPE = (4, 4000)


def by_density(model, claim):
    result = bt.check(model, claim, sample=False)
    return result.cause or result.verdict


def as_chains(draws):
    return {name: x.reshape(*SHAPE, *x.shape[1:]) for name, x in draws.items()}


def coins():
    with pm.Model() as model:
        pm.Bernoulli("b", 0.05 + 0.9 * pm.Bernoulli("a", 0.5))
    return model


def test_right_marginals_with_the_wrong_dependence():
    rng, model = np.random.default_rng(0), coins()
    a = rng.integers(2, size=SHAPE)
    assert bt.check(model, draws={"a": a, "b": a ^ (rng.random(SHAPE) < 0.05)}, **QUICK)
    result = bt.check(model, draws={"a": a, "b": rng.integers(2, size=SHAPE)}, **QUICK)
    assert result.cause == "sampler"
    assert "correlation of a and b is lower in the draws" in str(result.hints)
    assert "formula" not in str(result)


@pytest.mark.parametrize(("together", "verdict"), [(False, "agree"), (True, "disagree")])
def test_a_gibbs_sampler_that_updates_every_site_from_the_old_state(together, verdict):
    with pm.Model() as model:
        spins = 2 * pm.Bernoulli("s", 0.5, shape=4) - 1
        pm.Potential("ring", 0.4 * (spins * pt.roll(spins, 1)).sum())
    rng = np.random.default_rng(0)
    state = rng.choice([-1, 1], (np.prod(SHAPE), 4))
    for _ in range(30):
        old = state.copy() if together else state
        for i in range(4):
            up = special.expit(0.8 * (old[:, i - 1] + old[:, (i + 1) % 4]))
            state[:, i] = np.where(rng.random(len(state)) < up, 1, -1)
    assert bt.check(model, draws=as_chains({"s": (state + 1) // 2}), **QUICK).verdict == verdict


@pytest.mark.slow
def test_shuffled_draws_of_a_ring():
    with pm.Model() as model:
        x, y = pm.Normal("x", 0, 2), pm.Normal("y", 0, 2)
        pm.Normal("radius", pt.sqrt(x**2 + y**2 + 0.1), 0.3, observed=2)
    draws = bt.derive(model).sample(np.prod(SHAPE))
    assert bt.check(model, draws=as_chains(draws), **QUICK)
    draws["y"] = np.random.default_rng(0).permutation(draws["y"])
    assert (
        bt.check(model, draws=as_chains(draws), **QUICK).to_frame().status["joint distribution"]
        == "fail"
    )


def test_a_derived_posterior_never_meets_its_own_draws():
    for claim in (None, bt.derive(coins())):
        with pm.Model() as model:
            pm.Normal("y", pm.Bernoulli("b", 0.05 + 0.9 * pm.Bernoulli("a", 0.5)) * 0.0, observed=1)
        result = bt.assert_agrees(model, claim, **QUICK)
        assert result.to_frame().detail["sampler"] == "many Metropolis chains"


@pytest.mark.slow
def test_without_an_independent_sampler_the_draws_are_shown_as_skipped():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5)
        pm.Normal("y", pm.Normal("x", 1e3 * z, 1e-6 + z), 1e5, observed=0)
    result = bt.check(model, **QUICK)
    assert (result.verdict, result.to_frame().status["draws"]) == ("agree", "skipped"), result


@pytest.mark.slow
@pytest.mark.parametrize(("size", "found"), [(lambda a: a, "agree"), (abs, "mismatch")])
def test_a_conditional_that_is_wrong_for_one_sign(size, found):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 1, 1) * pm.Normal("b"), 1, observed=1.5)
    claim = {"b": lambda a: stats.norm(1.5 * size(a) / (1 + a**2), (1 + a**2) ** -0.5)}
    assert by_density(model, claim) == found


@pytest.mark.parametrize("wrong", [None, 0, 5])
def test_a_conditional_that_is_wrong_in_one_category(wrong):
    with pm.Model() as model:
        k = pm.Categorical("k", [0.5, 0.3, 0.1, 0.06, 0.04 - 1e-7, 1e-7])
        pm.Normal("y", pm.Normal("x", k, 1), 1, observed=1.0)
    claim = {"x": lambda k: stats.norm((k + 1) / 2 + 0.1 * (k == wrong), 0.5**0.5)}
    assert by_density(model, claim) == ("agree" if wrong is None else "mismatch")


def test_a_rare_parent():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("t", 20 * pm.Bernoulli("z", 0.001), 1), 4, observed=16)
    parts = [stats.Normal(mu=(16 * m + 16) / 17, sigma=(16 / 17) ** 0.5) for m in (0, 20)]
    weights = np.array([0.999, 0.001]) * stats.norm.pdf(16, [0, 20], 17**0.5)
    right = stats.Mixture(parts, weights=weights / weights.sum())
    assert right.mean() == pytest.approx(11.07, abs=0.01)
    assert (by_density(model, {"t": right}), by_density(model, {"t": parts[0]})) == (
        "agree",
        "mismatch",
    )


@pytest.mark.parametrize("rate", [0.001, 1.001, 3.001, 300])
def test_points_at_a_pole_confirm_nothing(rate):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("x", 0.001, 0.001), observed=[0, 0, 0])
    result = bt.check(model, {"x": stats.gamma(0.001, scale=1 / rate)}, sample=False)
    assert (result.cause or result.verdict) == ("agree" if rate == 3.001 else "mismatch")
    assert ("too near a bound to be tested" in " ".join(str(result).split())) == bool(result)


def test_a_wall_in_one_of_many_coordinates():
    with pm.Model() as model:
        pm.Potential("wall", pt.switch(pm.Normal("x", shape=60)[41] > -2.2, 0, -np.inf))
    for claim in (stats.norm(), stats.multivariate_normal(np.zeros(60))):
        assert by_density(model, {"x": claim}) == "mismatch"


def test_a_spike_in_the_prior():
    with pm.Model() as model:
        x = pm.NormalMixture("x", [0.002, 0.998], [0, 0], [1e-5, 100])
        pm.Normal("y", x, 0.25, observed=0.1)
    precision = 1e-4 + 16
    assert by_density(model, {"x": stats.norm(1.6 / precision, precision**-0.5)}) == "mismatch"


def test_a_pass_states_its_bound_on_the_mass():
    with pm.Model() as model:
        pm.Normal("x")
    assert "wrong holds under 0.18% of its" in " ".join(
        str(bt.check(model, {"x": stats.norm()}, sample=False)).split()
    )


def test_a_point_mass_is_not_ignored():
    with pm.Model() as model:
        pm.Censored("x", pm.Normal.dist(), lower=0, upper=None, initval=1.0)
    assert by_density(model, {"x": stats.halfnorm()}) == "inconclusive"
    assert bt.check(model, {"x": stats.halfnorm()}, **QUICK).verdict == "disagree"
    with pytest.raises(ValueError, match="single value"):
        bt.derive(model)


def weight_given(x, y):
    return {"w": stats.norm(x @ y / (1 + x @ x), (1 + x @ x) ** -0.5)}


def test_an_overflow_in_pymc_is_followed_and_named():
    x, y = np.array([100, 200, 300], np.int16), np.array([1.0, 2, 3])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("w") * pt.as_tensor(x) ** 2, 1, observed=y)
    wrapped = bt.check(model, weight_given((x**2).astype(float), y), sample=False)
    meant = bt.check(model, weight_given(x.astype(float) ** 2, y), sample=False)
    assert (wrapped.verdict, meant.verdict) == ("agree", "disagree")
    assert all("int16 numbers overflows" in result.hints[0] for result in (wrapped, meant))


def test_a_clip_with_its_limits_reversed_is_pymcs():
    x, y = np.array([0.0, 1.5, 3]), np.array([1.0, 2, 3])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("w") * pt.clip(x, 2.0, 1.0), 1, observed=y)
    assert by_density(model, weight_given(np.array([2.0, 2, 1]), y)) == "agree"
    assert by_density(model, weight_given(np.clip(x, 2, 1), y)) == "mismatch"
    assert "overflow" not in str(bt.check(model, weight_given(x, y), sample=False))
