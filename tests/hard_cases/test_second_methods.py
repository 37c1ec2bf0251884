"""A fault planted in one method must be caught by the other, which shares no code with it."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayestwin as bt
from bayestwin.comparisons.backends.pymc import interpreter
from bayestwin.comparisons.derivation.numerical import coverage, route

COARSE = {"mean_resolution": 0.1, "variance_resolution": 0.2}


def rate_model():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 3, 2), observed=[4, 1])
    return model


def test_pymcs_judge_catches_a_fault_in_the_interpreters_executor(monkeypatch):
    """No rule is at fault, so running the graph without our rules would not show it."""
    step = interpreter.Program._step

    def doubling_sums(self, node, *arguments):
        results, batched = step(self, node, *arguments)
        is_hit = type(node.op).__name__ == "Sum" and batched and node.inputs[0].ndim
        return [2 * x for x in results] if is_hit else results, batched

    monkeypatch.setattr(interpreter.Program, "_step", doubling_sums)
    for shape, rate in ((8, 4), (13, 6)):  # The posterior, and the one that the fault gives.
        with pytest.raises(ValueError, match=r"PyMC.*'?y'?"):
            bt.check(rate_model(), {"rate": stats.gamma(shape, scale=1 / rate)}, sample=False)


@pytest.mark.slow
def test_the_second_search_catches_a_mode_that_the_numerical_route_never_finds(monkeypatch):
    """Every climb of the route is blind to w[0] < 0, where half of the mass lies."""
    modes_from = coverage.modes_from

    def one_sided(*arguments):
        return [mode for mode in modes_from(*arguments) if mode.position[0] > 0]

    def mean():
        with pm.Model() as model:
            pm.Normal("y", pm.math.abs(pm.Logistic("w", 0, 2, shape=4)[0]), 0.01, observed=3.0)
        return bt.derive(model).summary().loc["w[0]", "mean"]

    monkeypatch.setattr(coverage, "modes_from", one_sided)
    assert mean() == pytest.approx(0, abs=0.03)
    # The control: without the second search's points, the fault goes through.
    search = route.NumericalRoute._uncovered
    monkeypatch.setattr(
        route.NumericalRoute,
        "_uncovered",
        lambda self, points, count: search(self, _where(points, 0), count),
    )
    assert mean() == pytest.approx(3, abs=0.03)


def _where(points, column):
    kinds = (x[x[:, column] > 0] for x in (points.particles, points.prior, points.positions))
    return type(points)(*kinds, points.work)


@pytest.mark.slow
@pytest.mark.both_pymcs
def test_pymcs_own_sampler_runs_the_users_model_and_not_our_graph(monkeypatch):
    with pm.Model(coords={"group": ["a", "b"]}) as model:
        y = pm.Data("y", [1.0, -1.0], dims="group")
        pm.Normal("seen", pm.Normal("mu", dims="group"), 1, observed=y, dims="group")
        pm.Poisson("count", pm.Gamma("rate", 2, 1), observed=3)
    claim = {"mu": stats.norm([0.5, -0.5], 0.5**0.5), "rate": stats.gamma(5, scale=1 / 2)}
    sampled = []
    sample = pm.sample
    monkeypatch.setattr(pm, "sample", lambda *a, **k: sampled.append(k["model"]) or sample(*a, **k))
    bt.assert_agrees(model, claim, sampler="pymc", **COARSE)
    assert [rv.name for rv in sampled[0].basic_RVs] == ["mu", "rate", "seen", "count"]
    assert sampled[0] is not model
    assert np.array_equal(y.get_value(), [1, -1])
