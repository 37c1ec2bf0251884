"""A second opinion on a run that failed, from new runs that start at exact draws.

Separate calls are independent whatever goes on inside one, so the scatter of their averages is an
honest error for walkers and particles too. A right sampler keeps exact draws exact however slowly
it mixes, so what is left is bias.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.draws.obtain import Run
from bayestwin.comparisons.sampling import faults, looks
from bayestwin.comparisons.sampling.calls import Call
from bayestwin.comparisons.sampling.targets import Problem
from bayestwin.comparisons.settings import Settings

# The runs are tested after so many, and given up if they are not this many errors from exact.
STAGES, FUTILE = (6, 10, 16, 24), 2.0
# Each is long enough to show the fault at this many standard errors, and to forget its start.
SIZE, LENGTH_IN_TAU, SHORTEST = 4.0, 100, 2000
# Once another target has shown the sampler to be biased, fewer and shorter runs will do.
EASY_STAGES, EASY_SHORTEST, EASY_RATE = (3, 6, 10), 500, 0.05
# The share of each chain that is left out, in case the warm-up is short.
DROPPED = 0.2
# A fault that is not in one average must recur in this many runs.
REPEATS = 3


@dataclass(frozen=True)
class Opinion:
    """`value` is the faulty statistic in the new `runs`, and `scatter` how many times more it
    varies between them than their error bars allow. `reason` says why it was not confirmed."""

    runs: int
    reason: str = ""
    value: float | None = None
    scatter: float = 1.0

    @property
    def confirmed(self) -> bool:
        return not self.reason


def confirm(
    sample: Callable[[int, Array], Call],
    problem: Problem,
    run: Run,
    checks: Sequence[Check],
    settings: Settings,
    rng: np.random.Generator,
    known_biased: bool,
) -> Opinion:
    """`sample` takes a length and a start."""
    stages, shortest, rate = STAGES, SHORTEST, settings.false_alarm_rate
    if known_biased:
        stages, shortest, rate = EASY_STAGES, EASY_SHORTEST, EASY_RATE
    assert run.test and run.draws
    chains, length = run.draws.shape
    index, tally = faults.worst_statistic(run.test, checks), run.test.tally
    starts = _starts(problem, faults.coordinates(run.test, index or 0)[0], rng)

    def again(count: float, start: Array) -> Run:
        made = sample(int(max(count / (1 - DROPPED), shortest)), start)
        return looks.tallied(problem, made.without_start(DROPPED), settings)

    if index is None:
        failed = {check.name for check in checks if check.status == "fail"}
        for count, start in enumerate(starts[:REPEATS], 1):
            found = looks.judged(problem, again(2 * length, start), settings)
            if not failed & {check.name for check in found if check.status == "fail"}:
                return Opinion(count, "not in a run from an exact start. Lengthen the warm-up")
        return Opinion(REPEATS)

    seen = tally.observed[index] - tally.expected[index]
    enough = tally.count / chains * (SIZE / run.test.deviations[index]) ** 2
    length = max(enough, min(LENGTH_IN_TAU * tally.tau.max(), length))
    gaps, variances, allowed = [], [], 2 * max(e.distribution.error for e in problem.entries)
    for count, start in enumerate(starts[: stages[-1]], 1):
        new = again(length, start).test.tally  # type: ignore[union-attr]
        gaps.append(np.sign(seen) * (new.observed[index] - new.expected[index]))
        variances.append(new.error[index] ** 2)
        if count not in stages:
            continue
        gap, variance = np.mean(gaps), np.var(gaps, ddof=1)
        size = (gap - allowed) / np.sqrt((variance + 1e-300) / count)
        # An error that shrinks with the length of the run, or with its start, is not bias.
        lasts = gap > abs(seen) / 3
        if lasts and size > stats.t.isf(rate / len(stages), count - 1):
            return Opinion(count, value=float(tally.expected[index] + np.sign(seen) * gap))
        if size < FUTILE or not lasts:
            break
    scatter = float(variance / np.median(variances))
    if (count - 1) * scatter > stats.chi2.isf(0.01, count - 1):
        reason = (
            f"separate runs differ {scatter**0.5:.2g} times as much as their error bars allow. "
            "They remember their start, or their draws depend on each other in a hidden way"
        )
        return Opinion(count, reason, scatter=scatter)
    return Opinion(count, f"not in {count} runs from exact starts. Lengthen the warm-up")


def _starts(problem: Problem, coordinate: int, rng: np.random.Generator) -> Array:
    """Exact draws, and first those in which a slow sampler would be most likely to linger."""
    examples = problem.examples
    scores = problem.scores(problem.density.values(examples))[:, coordinate]
    extremes = [scores.argmin(), scores.argmax(), 0, -1]
    return examples[[*extremes, *rng.choice(len(examples), STAGES[-1] - len(extremes))]]
