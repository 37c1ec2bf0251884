"""What each release saved still opens, and its options and public names are still there.

Each folder in `releases` has the files that its version saved for one check of a coin. Its
programs are run by test_programs.py.
"""

import json
from importlib import import_module

import pytest
from released import COIN_CLAIM, COIN_RESOLUTION, RELEASES, coin, flags
from scipy import stats

import bayestwin as bt

EACH_RELEASE = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda r: r.name)


@EACH_RELEASE
def test_its_draws_open_and_its_results_only_gain_keys(release, tmp_path):
    asked = {"draws": release / "check.nc", **COIN_RESOLUTION}
    assert bt.check(coin(), {"p": stats.beta(6, 8)}, **asked).cause == "mismatch"
    bt.assert_agrees(coin(), COIN_CLAIM, **asked).save(tmp_path)
    old, new = (json.loads((at / "results.json").read_bytes()) for at in (release, tmp_path))
    assert new["format"] == old["format"]
    assert set(_keys(old)) <= set(_keys(new))
    (before,), (after,) = (results["cases"][0]["estimates"] for results in (old, new))
    for key in ("exact_mean", "sampled_mean", "exact_sd"):
        assert after[key] == pytest.approx(before[key])
    # These releases left out the first few draws of each chain, to make batches of one length.
    assert after["sampled_sd"] == pytest.approx(
        bt.check(coin(), COIN_CLAIM, **asked).draws.posterior["p"].std().item()
    )


def _keys(value, path=()):
    """The path to every value, with its type."""
    yield path, type(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _keys(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from _keys(item, (*path, "[]"))


@EACH_RELEASE
def test_its_flags_are_still_there(release):
    now = flags()
    for name, then in json.loads((release / "flags.json").read_bytes()).items():
        assert set(then.split()) <= set(now[name]), name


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
        ("lessons.tools", "contours mark mauna_loa panels sample show"),
    ],
)
def test_the_names_that_were_shown_are_where_they_were(module, names):
    assert set(names.split()) <= set(dir(import_module(f"bayestwin.{module}")))
