"""Draws in every form, results in every form, and one clear message for each bad input."""

import json
import re

import arviz_stats
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayestwin as bt

CLAIM = {"w": stats.multivariate_normal(np.zeros(2))}
COARSE = {"mean_resolution": 0.1, "variance_resolution": 0.2}


@pytest.fixture
def model():
    with pm.Model() as built:
        pm.Deterministic("total", pm.Normal("w", shape=2).sum())
    return built


@pytest.fixture
def w():
    return np.random.default_rng(0).standard_normal((4, 3000, 2))


def test_every_container_of_draws_gives_the_same_result(model, w, tmp_path):
    first = bt.assert_agrees(model, CLAIM, draws={"w": w}, **COARSE)
    tree = first.draws
    tree.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    dataset = tree.posterior.to_dataset()
    forms = [tree, dataset, dataset.transpose("w_dim_0", "draw", "chain"), tmp_path / "draws.nc"]
    if pm.__version__.startswith("5."):
        import arviz

        forms.append(arviz.InferenceData(posterior=dataset))
    for form in [*forms, {"w": w.tolist()}]:
        assert bt.check(model, CLAIM, draws=form, **COARSE).checks == first.checks


def test_one_chain_and_many_short_chains(w):
    bt.assert_agrees(None, CLAIM, draws={"w": w.reshape(1, -1, 2)}, **COARSE)
    bt.assert_agrees(None, CLAIM, draws={"w": w.reshape(40, -1, 2)}, **COARSE)
    bt.assert_agrees(None, {"x": stats.norm()}, draws={"x": w.ravel()}, **COARSE)


def test_chains_that_are_copies_are_inconclusive(w):
    result = bt.check(None, CLAIM, draws={"w": w[[0, 1, 2, 0]]}, **COARSE)
    assert result.verdict == "inconclusive"
    assert "its own seed" in result.hints[0]


def test_the_report_gives_the_call_that_repeats_it(model, w, tmp_path):
    result = bt.check(model, CLAIM, draws={"w": w}, tolerance=1e-4, false_alarm_rate=0.001)
    saved = json.loads(result.save(tmp_path).with_name("results.json").read_text())
    assert saved["command"] == "bt.check(model, claim, draws=draws, seed=0, tolerance=0.0001)"


def test_too_few_draws_are_inconclusive_and_the_advice_suffices(model):
    w = np.random.default_rng(0).standard_normal((4, 20_000, 2))
    result = bt.check(model, CLAIM, draws={"w": w[:, :100]})
    assert (result.verdict, result.cause, bool(result)) == ("inconclusive", None, False)
    more = int(re.search(r"needs about ([\d,]+) more draws", result.hints[0])[1].replace(",", ""))
    assert more < 500_000
    bt.assert_agrees(model, CLAIM, draws={"w": w[:, : 100 + more // 4]})
    with pytest.raises(AssertionError, match="inconclusive"):
        bt.assert_agrees(model, CLAIM, draws={"w": w[:, :100]})


@pytest.mark.parametrize("chains", [slice(2, 3), slice(None)])
def test_a_stuck_chain_is_named(model, w, chains):
    w[chains] = 0.25
    result = bt.check(model, CLAIM, draws={"w": w}, **COARSE)
    assert result.verdict == "inconclusive"
    assert any(f"chain {chains.start or 0} is stuck" in hint for hint in result.hints)


@pytest.mark.parametrize(
    ("check", "statistic", "values"),
    [
        ("divergences", "diverging", np.arange(12_000) % 100 == 0),
        ("tree depth", "reached_max_treedepth", np.arange(12_000) % 2 == 0),
        ("BFMI", "energy", np.sin(np.arange(12_000) / 50)),
    ],
)
def test_sick_draws_never_agree(model, w, check, statistic, values):
    tree = bt.assert_agrees(model, CLAIM, draws={"w": w}, **COARSE).draws
    tree["sample_stats"] = xr.Dataset({statistic: (("chain", "draw"), values.reshape(4, -1))})
    result = bt.check(model, CLAIM, draws=tree, **COARSE)
    assert (result.verdict, result.to_frame().status[check]) == ("inconclusive", "doubt")


def test_an_evidence_that_cannot_be_checked_is_a_doubt(w):
    assert (
        bt.check(None, CLAIM, draws={"w": w}, log_evidence=0.0, **COARSE).verdict == "inconclusive"
    )


@pytest.mark.parametrize(
    ("claim", "options", "message"),
    [
        ({"weights": stats.norm()}, {}, "'weights'.*Choose from: w, total"),
        ({"w": stats.multivariate_normal(np.zeros(3))}, {}, r"shape \(3,\).*shape \(2,\)"),
        ({"w": stats.norm(np.zeros((2, 1)))}, {}, r"shape \(2, 1\).*shape \(2,\)"),
        ({"w": stats.norm}, {}, "not frozen"),
        ({"w": stats.multivariate_normal}, {}, "not frozen"),
        ({"w": stats.poisson(2)}, {}, "discrete"),
        ({"w": np.zeros(2)}, {}, "it is a ndarray"),
        ({"w": stats.norm(np.nan)}, {}, "NaN"),
        ({"w": stats.gamma(-1)}, {}, "outside what stats.gamma allows"),
        ({("w", "w"): stats.norm()}, {}, "each of its variables once"),
        ({}, {}, "claim must be a dict"),
        (CLAIM, {"draws": {"w": np.full((2, 50, 2), np.nan)}}, "NaN or infinity, first at chain 0"),
        (CLAIM, {"draws": {"w": np.zeros((500, 2))}}, r"\(500, 2\).*\(chain, draw, 2\)"),
        (CLAIM, {"draws": {"v": np.zeros((2, 50))}}, "no 'w'. They hold: v"),
        (CLAIM, {"draws": np.zeros((2, 50, 2))}, "draws holds no posterior"),
        (CLAIM, {"draws": "absent.nc"}, "Cannot read draws from absent.nc"),
        (CLAIM, {"false_alarm_rate": 2}, "false_alarm_rate is 2"),
        (CLAIM, {"sampler": "stan"}, "choose nutpie or pymc"),
        (CLAIM, {"log_evidence": np.nan}, "log_evidence is nan"),
    ],
)
def test_bad_input(model, claim, options, message):
    with pytest.raises(ValueError, match=message):
        bt.check(model, claim, **options)


def test_bad_models():
    with pm.Model() as impossible:
        pm.Exponential("y", pm.HalfNormal("x"), observed=-1.0)
    with pytest.raises(ValueError, match="cannot start"):
        bt.check(impossible, {"x": stats.expon()}, draws={"x": np.linspace(1, 2, 400)})
    with pm.Model() as huge:
        pm.Normal("x", shape=1001)
    for model, message in (
        (impossible, "cannot start: the log density of 'y'"),
        (huge, "1,001 numbers, and the limit is 1,000"),
        (None, "give a model, or draws"),
        ("model", "give a pymc.Model"),
    ):
        with pytest.raises(ValueError, match=message):
            bt.check(model, {"x": stats.norm()})


def test_the_model_and_draws_are_left_as_they_were(model, w):
    before, copy = (list(model.named_vars), dict(model.rvs_to_values)), w.copy()
    draws = {"w": w}
    bt.check(model, {"total": stats.norm(1, 1)}, draws=draws)
    assert (list(model.named_vars), dict(model.rvs_to_values)) == before
    assert list(draws) == ["w"]
    np.testing.assert_array_equal(w, copy)


def test_a_result_as_text_tables_and_a_report(w, tmp_path):
    name = "<b>$x$"
    result = bt.check(None, {name: stats.norm(0.5, [1, 1])}, draws={name: w})
    assert str(result).startswith("disagree (unknown)")
    assert name not in result._repr_html_()
    assert result.estimates().loc[f"{name}[0]"].sampled_mean == pytest.approx(w[..., 0].mean())
    page = result.save(tmp_path, save_draws=True)
    assert name not in page.read_text()
    saved = json.loads((tmp_path / "results.json").read_text())
    assert (saved["format"], saved["cases"][0]["hints"]) == (1, result.hints)
    assert len(arviz_stats.summary(xr.load_datatree(tmp_path / "check.nc"))) == 2
