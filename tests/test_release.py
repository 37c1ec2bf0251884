"""What version 0.1.0 documented still runs, and what it saved still opens.

`releases/0.1.0` is frozen: the code blocks of that version's manual, its examples, its flags, and
the files that it saved for the coin below.
"""

import json
import runpy
from importlib import import_module
from pathlib import Path

import pymc as pm
import pytest
import typer
from scipy import stats

import bayestwin as bt
from bayestwin.cli import app

RELEASE = Path(__file__).parent / "releases" / "0.1.0"


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(RELEASE.rglob("*.md")), ids=lambda page: page.name)
def test_its_manual_runs_and_reaches_the_same_findings(page, run_examples):
    for printed, shown in run_examples(page):
        assert printed.partition(":")[0] == shown.partition(":")[0]


@pytest.mark.slow
@pytest.mark.once
@pytest.mark.parametrize("name", ["beta_binomial", "gamma_poisson", "gp_predictive"])
def test_its_files_are_checked(cli, tmp_path, name):
    (tmp_path / "mine.py").write_bytes((RELEASE / "examples" / f"{name}.py.txt").read_bytes())
    done = cli("check", "mine.py", "--quick")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.once
def test_its_programs_run():
    repair = runpy.run_path(RELEASE / "examples" / "regression_slip.py.txt")
    assert (repair["slipped"].cause, repair["fixed"].verdict) == ("mismatch", "agree")
    tests = runpy.run_path(RELEASE / "examples" / "test_my_sampler.py.txt")
    tests["test_gibbs_samples_its_target"]()
    tests["test_the_check_would_catch_a_stale_update"]()


def test_its_draws_open_and_its_results_only_gain_keys(tmp_path):
    with pm.Model() as coin:
        pm.Binomial("heads", 9, pm.Beta("p", 2, 3), observed=6)
    asked = {"draws": RELEASE / "check.nc", "mean_resolution": 0.3, "variance_resolution": 0.5}
    assert bt.check(coin, {"p": stats.beta(6, 8)}, **asked).cause == "mismatch"
    bt.assert_agrees(coin, {"p": stats.beta(8, 6)}, **asked).save(tmp_path)
    old, new = (json.loads((at / "results.json").read_bytes()) for at in (RELEASE, tmp_path))
    assert new["format"] == old["format"]
    assert set(_keys(old)) <= set(_keys(new))
    (before,), (after,) = (results["cases"][0]["estimates"] for results in (old, new))
    for key in ("exact_mean", "sampled_mean", "exact_sd", "sampled_sd"):
        assert after[key] == pytest.approx(before[key])


def _keys(value, path=()):
    """The path to every value, with its type."""
    yield path, type(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _keys(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from _keys(item, (*path, "[]"))


def test_its_flags_are_still_there():
    commands = typer.main.get_command(app).commands
    for name, flags in json.loads((RELEASE / "flags.json").read_bytes()).items():
        now = {flag for p in commands[name].params for flag in p.opts + p.secondary_opts}
        assert set(flags.split()) <= now, name


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("cli", "main"),
        ("comparisons.case", "Case"),
        ("comparisons.checks", "Check decide identity within_error"),
        ("comparisons.density", "density_checks"),
        ("comparisons.exhibits", "Band Ellipses Histogram Line Note Panel Picture Points Table"),
        ("lessons.samplers", "gaussian_target hmc langevin metropolis nuts run"),
        ("lessons.tools", "ACCENT COARSE DATA EXACT OTHER PACE SAMPLED YEAR"),
        ("lessons.tools", "contours mauna_loa panels sample show"),
    ],
)
def test_the_names_that_it_showed_are_where_they_were(module, names):
    assert set(names.split()) <= set(dir(import_module(f"bayestwin.{module}")))
