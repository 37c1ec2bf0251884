"""Checks that run our own sampler. The quick ones share two compiled structures."""

import gc
import logging
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats
from threadpoolctl import threadpool_info

import bayestwin as bt
from bayestwin import analytic
from bayestwin.comparisons.backends.pymc import native
from bayestwin.comparisons.backends.pymc.samplers import nutpie
from bayestwin.comparisons.backends.sampling import MANY, Chains
from bayestwin.comparisons.draws import obtain
from bayestwin.comparisons.studies.samplers.named import bounded
from bayestwin.lessons.tools import COARSE

MEAN, SD = np.array([3.1, -20, 0.3, 7]), np.array([0.4, 3, 1.5, 0.7])


def normal(name="x", coords=None, **options):
    """A model with the structure of the target "normal", and its right claim."""
    with pm.Model(coords=coords) as model:
        pm.Deterministic("total", pm.Normal(name, MEAN, SD, **options).sum())
    return model, {name: stats.norm(MEAN, SD)}


def test_the_default_resolution_is_reached():
    result = bt.assert_agrees(*bounded())
    assert result.resolution.mean <= 0.02
    assert result.resolution.variance <= 0.05
    assert result.to_frame().detail["sampler"].startswith("nutpie")
    assert result.draws.sample_stats.diverging.sizes["chain"] == 4


def test_with_no_claim_the_derived_posterior_is_sampled_against():
    model, claim = bounded()
    exact_means = bt.assert_agrees(model, **COARSE).estimates().exact_mean
    assert exact_means.to_numpy() == pytest.approx(claim["p"].mean())


def test_the_same_seed_gives_the_same_numbers():
    first, again, other = (bt.check(*normal(), seed=seed, **COARSE).checks for seed in (7, 7, 8))
    assert first == again != other


def test_a_second_claim_does_not_sample_again(monkeypatch):
    model, claim = normal()
    first = bt.assert_agrees(model, claim, **COARSE)
    monkeypatch.setattr(obtain, "Sampler", None)
    bt.assert_agrees(model, {"total": stats.norm(MEAN.sum(), (SD @ SD) ** 0.5)}, draws=first.draws)


def test_the_draws_for_a_wrong_claim_serve_for_its_repair():
    model, right = normal()
    asked = {"mean_resolution": 0.04, "variance_resolution": 0.1}
    result = bt.check(model, {"x": stats.norm(MEAN, 0.4 * SD)}, **asked)
    assert result.cause == "mismatch"
    bt.assert_agrees(model, right, draws=result.draws, **asked)


def test_running_out_of_time_is_inconclusive():
    result = bt.check(*normal(), mean_resolution=1e-4, max_seconds=0.5)
    assert result.verdict == "inconclusive"
    assert "max_seconds = 0.5" in " ".join(result.hints)


@pytest.mark.parametrize(
    ("broken", "ran"),
    [
        (1, "nutpie with a diagonal"),
        pytest.param(2, "PyMC's NUTS", marks=[pytest.mark.slow, pytest.mark.both_pymcs]),
    ],
)
def test_a_sampler_that_fails_is_passed_over(monkeypatch, broken, ran):
    run = nutpie._run

    def faulty(compiled, starts, request, options):
        chains = run(compiled, starts, request, options)
        if nutpie.LOW_RANK.keys() & options.keys():
            raise RuntimeError("its adaptation failed")
        apart = (broken == 2) * np.arange(4.0)[:, None, None]
        return Chains(chains.positions + apart, chains.stats)

    monkeypatch.setattr(nutpie, "_run", faulty)
    result = bt.assert_agrees(*normal(), mean_resolution=0.3, variance_resolution=0.5)
    assert f"Sampler: {ran}" in str(result)


@pytest.mark.parametrize(("lasts", "verdict"), [(False, "agree"), (True, "disagree")])
def test_our_sampler_is_blamed_only_if_a_second_run_has_the_same_fault(monkeypatch, lasts, verdict):
    run, scouts = nutpie._run, []

    def shifted(compiled, starts, request, options):
        scouts.extend([request] * ("maxdepth" in options))
        chains = run(compiled, starts, request, options)
        return Chains(chains.positions + 0.2 * SD * (lasts or len(scouts) == 1), chains.stats)

    monkeypatch.setattr(nutpie, "_run", shifted)
    result = bt.check(*normal(), **COARSE)
    assert (result.verdict, len(scouts)) == (verdict, 2), result
    assert "In an independent run" in " ".join(str(result).split())


@pytest.mark.slow
@pytest.mark.parametrize(
    "labels",
    [
        pd.date_range("2020-01-01", periods=4),
        pd.period_range("2020Q1", periods=4, freq="Q"),
        pd.CategoricalIndex(list("badc")),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
    ],
    ids=["dates", "periods", "categories", "MultiIndex"],
)
def test_names_dims_and_coords_never_reach_the_sampler(labels):
    model, claim = normal(coords={"a, b": labels}, dims="a, b")
    result = bt.assert_agrees(model, claim, **COARSE)
    bt.assert_agrees(model, claim, draws=result.draws, **COARSE)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["draw", "m/s"])
def test_awkward_names(name, tmp_path):
    try:
        (model, claim), draws = normal(name), None
    except ValueError:  # PyMC itself refuses it.
        model, claim = None, {name: stats.norm()}
        draws = {name: np.random.default_rng(0).standard_normal((4, 3000))}
    bt.assert_agrees(model, claim, draws=draws, **COARSE).save(tmp_path, save_draws=True)
    bt.assert_agrees(model, claim, draws=tmp_path / "check.nc", **COARSE)


def test_checks_on_threads_leave_no_setting_changed():
    def settings():
        config, levels = pytensor.config, [logging.getLogger(n).level for n in ("pymc", "pytensor")]
        return (
            config.cxx,
            str(config.mode),
            config.floatX,
            levels,
            gc.isenabled(),
            threadpool_info(),
        )

    first, *others = (normal() for _ in range(3))
    bt.assert_agrees(*first, **COARSE)
    before = settings()
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda twins: bt.check(*twins, **COARSE), others))
    assert settings() == before


def test_a_check_keeps_neither_the_model_nor_the_draws():
    model, claim = normal()
    result = bt.assert_agrees(model, claim, **COARSE)
    kept = [weakref.ref(each) for each in (model, model["x"], result._outcome.draws.posterior["x"])]
    del model, result
    gc.collect()
    assert [each() for each in kept] == [None] * 3


@pytest.mark.slow
@pytest.mark.both_pymcs
def test_an_empty_file_in_the_compile_cache_is_replaced(monkeypatch, tmp_path):
    monkeypatch.setattr(native, "_folder", lambda: tmp_path)
    for suffix in ("", ".py", ".nbi", ".nbc"):
        for file in tmp_path.rglob(f"*{suffix}") if suffix else ():
            file.write_bytes(b"")
        monkeypatch.setattr(native, "_loaded", {})
        assert bt.assert_agrees(*normal(), **COARSE).to_frame().value["sampler"] == 0
    assert list(tmp_path.rglob("*.nbi"))


@pytest.mark.slow
@pytest.mark.parametrize("first", [1896, 100_000])
def test_a_line_through_raw_years(first):
    years = first + 4.0 * np.arange(30)
    pace = 28.9 - 0.013 * years + np.random.default_rng(0).normal(0, 0.2, len(years))
    design = np.vander(years, 2, True)
    with pm.Model() as model:
        pm.Normal("y", design @ pm.Normal("w", 0, 100, shape=2), 0.2, observed=pace)
    fit = analytic.fit_regression(design, pace, noise_variance=0.2**2, prior_variance=1e4)
    bt.assert_agrees(model, {"w": fit.posterior}, **COARSE)


@pytest.mark.slow
def test_many_easy_dimensions_get_a_diagonal_mass_matrix():
    side = int(MANY**0.5) + 1
    with pm.Model(coords={"row": range(side)}) as model:
        pm.Normal("x", 1, 2, dims=("row", "row"))
    result = bt.assert_agrees(model, {"x": stats.norm(1, 2)}, **COARSE)
    assert result.to_frame().detail["sampler"] == "nutpie with a diagonal mass matrix"
