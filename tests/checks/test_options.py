"""Every function and command has the same options, and a result only the methods that apply."""

import inspect

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from released import flags
from scipy import stats

import bayestwin as bt
from bayestwin.comparisons import settings
from bayestwin.comparisons.catalogue.data import PACE, YEAR

EVERYWHERE = {"seed": 0, "progress": None}
OF_A_VERDICT = {"false_alarm_rate": 0.001, "mean_resolution": None, "variance_resolution": None}
DEFAULTS = {
    "check": settings.CHECK,
    "check_formula": settings.FORMULA,
    "check_equivalent": settings.EQUIVALENCE,
    "check_sampler": settings.SAMPLER,
    "check_step": settings.STEP,
    "fit": settings.FIT,
    "derive": settings.CHECK,
}


def normal(sd=1.0):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0, sd), observed=0.0)
    return model


@pytest.mark.parametrize("name", DEFAULTS)
def test_every_function_takes_the_same_options(name):
    wanted = EVERYWHERE | {"max_seconds": DEFAULTS[name].max_seconds}
    wanted |= {} if name == "derive" else OF_A_VERDICT
    parameters = inspect.signature(getattr(bt, name)).parameters
    assert {option: parameters[option].default for option in wanted} == wanted


def test_every_command_takes_them_too():
    shared = {"--seed", "--max-seconds"}
    of_a_verdict = {f"--{option.replace('_', '-')}" for option in OF_A_VERDICT}
    for command in ("run", "check", "equivalent", "fit"):
        assert shared | of_a_verdict <= set(flags()[command]), command
    assert shared <= set(flags()["derive"])


def test_a_resolution_that_is_asked_for_is_kept_and_the_other_takes_its_default():
    asked = settings.settings_for(settings.CHECK, 0, 0.001, 0.3, None, 300)
    own = asked.with_defaults(settings.OWN_DRAWS)
    assert (own.mean_resolution, own.variance_resolution, own.is_coarsest) == (0.3, 0.5, False)


def test_the_command_line_uses_the_resolution_and_the_rate_that_it_is_given(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\nfrom scipy import stats\nclaim = {'x': stats.norm()}\n"
        "draws = {'x': np.random.default_rng(0).normal(size=(4, 1000))}"
    )
    assert cli("check", "mine.py").returncode == 0
    assert cli("check", "mine.py", "--mean-resolution", "0.02").returncode == 3
    assert "false_alarm_rate is 2.0" in cli("check", "mine.py", "--false-alarm-rate", "2").stderr


def test_progress_is_told_of_each_stage():
    lines = []
    bt.check_equivalent(normal(), normal(), progress=lines.append)
    bt.check(normal(), {"x": stats.norm(0, 0.5**0.5)}, sample=False, progress=lines.append)
    assert {"comparing the densities", "checking"} <= set(lines)
    with pytest.raises(ValueError, match="progress is True: give a function"):
        bt.derive(normal(), progress=True)


def test_derive_takes_a_seed_and_a_time_limit():
    model = bt.from_function(lambda x: -(x**4), {"x": ()})
    first, again, other = (bt.derive(model, seed=seed).summary() for seed in (1, 1, 2))
    assert first.equals(again)
    assert np.allclose(first["sd"], other["sd"], atol=1e-5)
    with pytest.raises(ValueError, match="max_seconds"):
        bt.derive(model, max_seconds=1e-9)


def test_a_result_has_only_the_methods_that_apply():
    result = bt.check_equivalent(normal(), normal())
    assert isinstance(result, bt.Result)
    assert not hasattr(result, "draws")


@pytest.mark.slow
def test_a_fit_is_checked_to_the_resolution_that_is_asked_for():
    table = pd.DataFrame({"year": YEAR, "pace": PACE})
    fit = bt.fit(table, "year", "pace", "linear", mean_resolution=0.01, variance_resolution=0.2)
    assert fit.resolution.mean <= 0.01


@pytest.mark.slow
def test_the_density_settles_a_model_with_many_rows():
    y = np.random.default_rng(0).normal(3, 1, 30_000)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), 1, observed=y)
    right, wrong = ({"mu": stats.norm(y.mean(), k / len(y) ** 0.5)} for k in (1, 1.001))
    result = bt.check(model, right)
    assert (result.verdict, result.draws) == ("agree", None)
    assert bt.check(model, wrong).verdict == "disagree"
    assert bt.check(model, right, mean_resolution=0.1, variance_resolution=0.2).draws is not None
