"""A trial's figure and table."""

import numpy as np
from scipy import stats

from bayestwin.comparisons.exhibits import Exhibit, Layer, Line, Note, Panel, Picture, Points, Table
from bayestwin.comparisons.explain import steps as words
from bayestwin.comparisons.findings.steps import Drift, described
from bayestwin.comparisons.studies.steps.functions import Functions
from bayestwin.comparisons.studies.steps.paired import Changes
from bayestwin.comparisons.studies.steps.trial import (
    MOST_SUSPECTS,
    SecondStage,
    Trial,
    suspicion_limit,
)

# The figure shows this many test functions, spread so that those at both ends are all there.
MOST_POINTS = 400


def drift(functions: Functions, stage: SecondStage, index: int) -> Drift:
    first, second = (float(each.z[index]) for each in (stage.first, stage.second))
    return Drift(functions.statistic(int(index)), first, second, stage.second.count)


def exhibits(trial: Trial, first: Changes, stages: list[SecondStage]) -> list[Exhibit]:
    if not first.varied.any():
        return []
    step = trial.step
    return [
        Note(
            words.method(first.count, trial.plan.sweeps, list(step.integrated_out)),
            f"Step {step.name}" if step.name else "Before and after the step",
        ),
        _picture(first),
        _table(
            trial.functions, first, stages[-1] if stages and stages[-1].first is first else None
        ),
    ]


def _picture(changes: Changes) -> Picture:
    z, limit = np.sort(changes.z[changes.varied]), suspicion_limit(changes)
    expected = stats.norm.ppf((np.arange(len(z)) + 0.5) / len(z))
    grid = np.linspace(expected[0], expected[-1], MOST_POINTS)
    shown = np.unique(np.searchsorted(expected, grid).clip(max=len(z) - 1))
    ends = np.array([min(expected[0], -1), max(expected[-1], 1)])
    layers: list[Layer] = [
        Line(ends, ends, "exact", "a right step"),
        Line(ends, [limit, limit], "other", "limit for a second run", dashed=True),
        Line(ends, [-limit, -limit], "other", dashed=True),
        Points(expected[shown], z[shown], "sampled", "test functions"),
    ]
    return Picture(
        f"The mean change in each of {len(z):,} test functions, in order. A right step leaves "
        "noise between the dashed lines. The functions are correlated, so the points need not "
        "follow the solid line closely.",
        [Panel("standard normal quantile", "mean change, in standard errors", layers)],
    )


def _table(functions: Functions, first: Changes, stage: SecondStage | None) -> Table:
    largest = np.argsort(-np.abs(first.z))[: min(MOST_SUSPECTS, int(first.varied.sum()))]
    runs = {"first run": first, "second run": stage.second} if stage else {"change": first}
    return Table(
        "The test functions that changed most, in standard errors. A positive number means that "
        "the step raises it.",
        ["test function", *runs],
        [
            [described(functions.statistic(int(i)))]
            + [round(float(run.z[i]), 1) for run in runs.values()]
            for i in largest
        ],
    )
