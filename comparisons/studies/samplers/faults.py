"""What is wrong with a run, in words, and what could explain it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayestwin.comparisons.checks import Check, findings_in
from bayestwin.comparisons.draws.obtain import SamplerRun
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.findings.draws import (
    MIDDLE,
    TAIL,
    Identities,
    JointDistribution,
    OfLength,
    WorstMoment,
)
from bayestwin.comparisons.findings.health import Divergences, MissedMode
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.samplers import evaluating
from bayestwin.comparisons.studies.samplers.calls import Call
from bayestwin.comparisons.studies.samplers.targets import Problem


def worst_statistic(test: MomentTest, checks: Sequence[Check]) -> int | None:
    """Its index in the tally, or None if what failed is not one of those."""
    failed = findings_in(checks, WorstMoment, "fail")
    return int(np.abs(test.deviations).argmax()) if failed else None


def described(test: MomentTest, checks: Sequence[Check], value: float | None = None) -> str:
    """The worst fault. A `value` for it replaces the one in `test`."""
    if (index := worst_statistic(test, checks)) is None:
        last = [check for check in checks if check.status == "fail"][-1]
        if isinstance(last.finding, Identities | JointDistribution):
            return str(last.finding.worst)
        return last.detail
    value = test.tally.observed[index] if value is None else value
    gap, names = (
        value - test.tally.expected[index],
        [test.labels[i] for i in test.coordinates(index)],
    )
    way, width = ("high", "wide") if gap > 0 else ("low", "narrow")
    spread = f"too {width}, by {_percent(abs(gap))} in variance"
    share = f"{_percent(value)} of the draws of {names[0]} are"
    return {
        "mean": f"the mean of {names[0]} is {abs(gap):.2g} sd too {way}",
        "square": f"the draws of {names[0]} are {spread}",
        "pooled": f"the draws are {spread}",
        "product": f"the correlation of {' and '.join(names)} is {abs(gap):.2g} too {way}",
        "low": f"{share} below its {TAIL:.0%} point",
        "high": f"{share} above its {1 - TAIL:.0%} point",
        "middle": f"{share} in its middle {MIDDLE:.0%}",
    }[test.moment(index).kind]


def doubt(check: Check, run: SamplerRun) -> str:
    assert run.draws
    if check.topic is OfLength:
        return check.detail
    chains, length = run.draws.shape
    return f"in {chains:,} × {length:,} draws, {check.name}: {check.detail}"


def out_of_reach(problem: Problem, run: SamplerRun, checks: Sequence[Check]) -> str:
    """Why a right sampler might give these draws too, if there is a reason."""
    assert run.test
    for check in checks:
        if check.topic in (Divergences, MissedMode) and check.status == "doubt":
            return check.detail
    tally = run.test.tally
    for side in problem.traps:
        if (share := tally.observed[tally.part[side]][0]) < TAIL / 2:
            return (
                f"only {_percent(share)} of the draws of {run.test.labels[0]} are in its {side}est "
                f"{TAIL:.0%}. A right sampler that cannot reach that part does the same"
            )
    return ""


def empty_tail(run: SamplerRun) -> str:
    """A tail in which there are no draws at all, if there is one."""
    assert run.test
    tally = run.test.tally
    for side in ("low", "high"):
        for index in np.flatnonzero(tally.observed[tally.part[side]] == 0):
            return f"the {side}est {TAIL:.0%} of {run.test.labels[index]}"
    return ""


def lacks_jacobian(problem: Problem, made: Call, settings: Settings) -> bool:
    """Whether the draws, which have failed, pass once they are weighted by the Jacobian."""
    density, draws = problem.density, made.draws
    if "constrained" not in problem.traits or made.log_weights is not None:
        return False
    weights = density.jacobians(density.positions(draws.rows(density.free))).sum(axis=1)
    if not np.isfinite(weights).all():
        return False
    before, after = (
        evaluating.tallied(problem, each, settings).test
        for each in (made, replace(made, log_weights=weights.reshape(draws.shape)))
    )
    assert before and after
    gaps = [np.abs(t.tally.observed - t.tally.expected).max() for t in (before, after)]
    return bool(after.p_value > 0.001 and gaps[1] < gaps[0] / 2)


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.2g}%" if fraction < 0.095 else f"{fraction:,.0%}"
