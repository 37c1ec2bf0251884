"""Draws as people really bring them: wild, stale, relabelled, interleaved, repeated, rounded."""

import arviz_base
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import signal, special, stats

import bayestwin as bt

UNIT = {"x": stats.norm()}
COARSE = {"mean_resolution": 0.1, "variance_resolution": 0.2}
Y = np.array([1.2, 0.4, 2.9, 1.7, 2.2])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def prior(family, *parameters, **options):
    with pm.Model() as model:
        family("x", *parameters, **options)
    return model


def unknown_noise(y):
    with pm.Model() as model:
        v = pm.InverseGamma("v", 3, 2)
        pm.Deterministic("sd", v**0.5)
        pm.Normal("y", pm.Normal("mu", 0, v**0.5), v**0.5, observed=y)
    return model


def exact(y, rng):
    """Marginal claims for that model, and draws from it."""
    count, shape = len(y) + 1, 3 + len(y) / 2
    mean = y.sum() / count
    scale = 2 + (((y - mean) ** 2).sum() + mean**2) / 2
    claim = {"v": stats.invgamma(shape, scale=scale)}
    claim["mu"] = stats.t(2 * shape, mean, (scale / shape / count) ** 0.5)
    v = claim["v"].rvs((4, 5000), random_state=rng)
    return claim, {"v": v, "mu": rng.normal(mean, (v / count) ** 0.5), "sd": v**0.5}


@pytest.mark.parametrize("wild", [1e6, -30.0])
def test_one_wild_draw_buys_no_pass(rng, wild):
    x = rng.standard_normal((4, 50_000))
    clean = bt.assert_agrees(None, UNIT, draws={"x": x})
    x[2, 777] = wild
    result = bt.check(None, UNIT, draws={"x": x})
    assert result.verdict == "disagree"
    assert "1 of the draws lie more than 8 sd out" in " ".join(result.hints)
    assert result.resolution.variance > 1.5 * clean.resolution.variance


@pytest.mark.parametrize("shift", [100, 0.15])
def test_draws_from_another_model_fail_whatever_the_claim(rng, shift):
    claim, draws = exact(Y, rng)
    bt.assert_agrees(unknown_noise(Y), claim, draws=draws, **COARSE)
    result = bt.check(unknown_noise(Y + shift), claim, draws=draws, **COARSE)
    assert (result.cause, result.to_frame().status["draws against the model"]) == (
        "sampler",
        "fail",
    )
    assert "do not come from the model" in str(result)


def test_right_marginals_with_the_wrong_dependence_fail(rng):
    claim, draws = exact(Y, rng)
    draws["mu"] = draws["mu"][::-1]
    assert bt.check(unknown_noise(Y), claim, draws=draws, **COARSE).cause == "sampler"


def test_a_stale_deterministic_fails(rng):
    claim, draws = exact(Y, rng)
    result = bt.check(unknown_noise(Y), claim, draws=draws | {"sd": draws["v"]}, **COARSE)
    assert result.to_frame().status["sd recomputed"] == "fail"


def test_draws_that_nothing_ties_to_the_model_are_inconclusive(rng):
    claim, draws = exact(Y, rng)
    result = bt.check(
        unknown_noise(Y + 9), {"mu": claim["mu"]}, draws={"mu": draws["mu"]}, **COARSE
    )
    assert result.verdict == "inconclusive"
    assert "they lack v" in result.hints[0]


def test_a_wall_raises_no_alarm(rng):
    with pm.Model() as model:
        pm.Potential("wall", pm.math.where(pm.Normal("x") > 0, 0, -np.inf))
    x = np.abs(rng.standard_normal((4, 20_000)))
    bt.assert_agrees(model, {"x": stats.halfnorm()}, draws={"x": x}, **COARSE)
    x[0, 0] = -0.5
    result = bt.check(model, {"x": stats.halfnorm()}, draws={"x": x}, **COARSE)
    assert result.to_frame().status["draws against the model"] == "fail"


def test_axes_and_coords_are_read_by_label(rng):
    means = np.array([0.0, 5.0, -3.0])
    with pm.Model(coords={"g": ["c", "a", "b"]}) as model:
        pm.Normal("x", means, dims="g")
    claim, values = {"x": stats.norm(means)}, rng.normal(means, 1, (4, 3000, 3))
    own = xr.Dataset({"x": (("chain", "draw", "g"), values)}, {"g": ["c", "a", "b"]})
    own = own.assign_coords(chain=range(4), draw=range(3000))
    first = bt.assert_agrees(model, claim, draws=own, **COARSE)
    stacked = arviz_base.extract(xr.DataTree.from_dict({"posterior": own}))
    for form in (own.sortby("g"), stacked, stacked.isel(sample=rng.permutation(12_000))):
        assert bt.check(model, claim, draws=form, **COARSE).checks == first.checks
    for form, message in (
        (own.assign_coords(g=["c", "a", "z"]), "Give them the model's labels"),
        (own.rename(chain="run", draw="step"), "none is named 'draw'"),
    ):
        with pytest.raises(ValueError, match=message):
            bt.check(model, claim, draws=form)


def test_emcees_layouts_are_named(rng):
    walkers = signal.lfilter([0.19**0.5], [1, -0.9], rng.standard_normal((32, 6000)))[:, 100:]
    bt.assert_agrees(None, UNIT, draws={"x": walkers}, **COARSE)
    for values, layout in ((walkers.T, r"\(draw, walker\)"), (walkers.T.ravel(), "32 walkers")):
        with pytest.raises(ValueError, match=layout):
            bt.check(None, UNIT, draws={"x": values})


def test_repeated_particles_count_once(rng):
    alarms = 0
    for _ in range(40):
        pool = rng.normal(0, 2, 3000)
        x = rng.choice(pool, (4, 5000), p=special.softmax(-3 * pool**2 / 8))
        result = bt.check(None, UNIT, draws={"x": x}, false_alarm_rate=0.01)
        alarms += result.verdict == "disagree"
        assert result.resolution.mean > 0.08
    assert stats.binomtest(alarms, 40, 0.01, "greater").pvalue > 1e-4


def test_importance_weights(rng):
    x = rng.normal(0.5, 2, (2, 40_000))
    weights = stats.norm.logpdf(x) - stats.norm.logpdf(x, 0.5, 2)
    bt.assert_agrees(None, UNIT, draws={"x": x}, log_weights=weights - 1e4, **COARSE)
    assert bt.check(None, UNIT, draws={"x": x}, log_weights=0.8 * weights).verdict == "disagree"
    x = rng.normal(0, 0.3, (2, 40_000))
    result = bt.check(None, UNIT, draws={"x": x}, log_weights=x**2 * (1 / 0.09 - 1) / 2)
    assert (result.verdict, result.to_frame().status["weights"]) == ("inconclusive", "doubt")
    with pytest.raises(ValueError, match=r"one for each draw, as \(2, 40000\)"):
        bt.check(None, UNIT, draws={"x": x}, log_weights=weights[0])


def test_rounded_draws_agree_or_the_rounding_is_named(rng):
    right = stats.beta(10.5, 0.5)
    x = right.rvs((4, 50_000), random_state=rng)
    saved = np.char.mod("%.6g", x).astype(float)
    assert (saved == 1).any()
    bt.assert_agrees(prior(pm.Beta, 10.5, 0.5), {"x": right}, draws={"x": saved})
    assert bt.check(None, {"x": stats.beta(10.5, 0.53)}, draws={"x": saved}).verdict == "disagree"
    coarse = rng.normal(1234.5, 0.01, (4, 50_000)).round(2)
    model, claim = prior(pm.Normal, 1234.5, 0.01), {"x": stats.norm(1234.5, 0.01)}
    # Rounding to whole sds adds a twelfth to the variance, and the stated resolution allows for it.
    assert bt.assert_agrees(model, claim, draws={"x": coarse}).resolution.variance > 1 / 12
    result = bt.check(model, claim, draws={"x": coarse}, mean_resolution=0.02)
    assert result.verdict == "inconclusive"
    assert "rounded" in " ".join(result.hints)


def test_sampler_statistics_in_every_form(rng):
    x, flags = rng.standard_normal((4, 3000)), rng.random((4, 3000)) < 0.1
    dims = ("chain", "draw", "step")

    def status(name, **recorded):
        stats = xr.Dataset({k: (dims[: v.ndim], v) for k, v in recorded.items()})
        tree = xr.DataTree.from_dict(
            {"posterior": xr.Dataset({"x": (dims[:2], x)}), "sample_stats": stats}
        )
        return bt.check(None, UNIT, draws=tree, **COARSE).to_frame().status[name]

    assert status("divergences") == "skipped"
    assert status("tree depth", reached_max_tree_depth=flags) == "doubt"
    assert status("BFMI", energy=rng.standard_normal((4, 3000, 2))) == "pass"
    plain = bt.check(None, UNIT, draws={"x": x, "diverging": flags}, **COARSE)
    assert plain.to_frame().status["divergences"] == "doubt"


def test_chains_of_unequal_length_are_refused(rng):
    with pytest.raises(ValueError, match=r"differ in length \(100, 90\)"):
        bt.check(None, UNIT, draws={"x": [rng.random(100), rng.random(90)]})


def test_draws_far_from_a_confirmed_claim_are_the_samplers_fault(rng):
    x = 18_000 + rng.standard_normal((4, 500)).cumsum(axis=1)
    result = bt.check(prior(pm.Normal), UNIT, draws={"x": x})
    assert (result.verdict, result.cause) == ("disagree", "sampler")


def test_an_unvisited_mode_is_a_doubt(rng):
    with pm.Model() as model:
        mu = pm.Normal("mu", 2, 10)
        pm.Normal("y", abs(mu), 0.1, observed=[3, 3.1, 2.9])
        pm.Deterministic("twice", 2 * mu)
        pm.Deterministic("sum", mu + pm.Normal("z", 0, 0.1))
    precision = 300.01
    one = stats.norm((900 + 0.02) / precision, precision**-0.5)
    draws = {"mu": one.rvs((4, 3000), random_state=rng), "z": rng.normal(0, 0.1, (4, 3000))}
    for claim in ({"mu": one}, {"twice": stats.norm(2 * one.mean(), 2 * one.std())}):
        assert bt.check(model, claim, draws=draws).cause == "mismatch"
    # A sum of two variables has no density of its own, so only the draws can test it.
    claim = {"sum": stats.norm(one.mean(), np.hypot(one.std(), 0.1))}
    result = bt.check(model, claim, draws=draws, **COARSE)
    assert result.verdict == "inconclusive"
    assert "a mode at mu = -2.99" in result.hints[0]
