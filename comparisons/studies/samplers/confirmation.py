"""A second opinion on a run that failed, from new runs that start at exact draws.

Separate calls are independent whatever goes on inside one, so the scatter of their averages is an
honest error for walkers and particles too. A right sampler keeps exact draws exact however slowly
it mixes, so what is left is bias.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.checks import Check, decide, findings_in
from bayestwin.comparisons.draws.obtain import SamplerRun
from bayestwin.comparisons.draws.planning import OVER_ERROR
from bayestwin.comparisons.draws.retest import made_again, retest
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.findings.health import Weights
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.samplers import evaluating, faults
from bayestwin.comparisons.studies.samplers.calls import Call
from bayestwin.comparisons.studies.samplers.targets import Problem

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
# A chain that began far out, and whose mean keeps this share of that distance, was trapped there.
LINGERING = 0.6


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
    run: SamplerRun,
    checks: Sequence[Check],
    settings: Settings,
    rng: np.random.Generator,
    known_biased: bool,
) -> Opinion:
    """`sample` takes a length and a start."""
    assert run.test and run.draws
    (chains, drawn), tally = run.draws.shape, run.test.tally
    index = faults.worst_statistic(run.test, checks)
    length = 2.0 * drawn
    if index is not None:
        enough = tally.count / chains * (SIZE / run.test.deviations[index]) ** 2
        length = max(enough, min(LENGTH_IN_TAU * tally.tau.max(), drawn))
    asked = int(max(length / (1 - DROPPED), EASY_SHORTEST if known_biased else SHORTEST))

    def again(start: Array) -> SamplerRun:
        return evaluating.tallied(problem, sample(asked, start).without_start(DROPPED), settings)

    runs = map(again, rng.choice(problem.examples, STAGES[-1]))
    if index is None:
        failed = [check for check in checks if check.status == "fail"]
        for count, new in enumerate(islice(runs, REPEATS), 1):
            if (
                decide(made_again(failed, evaluating.evaluate_run(problem, new, settings)))[0]
                != "disagree"
            ):
                return Opinion(count, "not in a run from an exact start. Lengthen the warm-up")
        return Opinion(REPEATS)
    if known_biased:
        return _by_scatter(runs, run.test, index, EASY_STAGES, EASY_RATE)
    opinion = _by_scatter(runs, run.test, index, STAGES, settings.false_alarm_rate)
    weighted = findings_in(checks, Weights)
    if opinion.confirmed and not weighted and _is_trapped(again, problem, run.test, index):
        reason = (
            "a chain that starts far out stays there. A right sampler that seldom enters or leaves "
            "a tail does the same: try smaller steps"
        )
        return Opinion(opinion.runs, reason, scatter=np.inf)
    return opinion


def _by_scatter(
    runs: Iterable[SamplerRun], test: MomentTest, index: int, stages: Sequence[int], rate: float
) -> Opinion:
    """A one-sided t test of one statistic, with one value from each run."""
    expected, gaps, variances = test.tally.expected[index], [], []
    seen = test.tally.observed[index] - expected
    allowed = OVER_ERROR * max(entry.distribution.error for entry in test.tested)
    for count, new in enumerate(islice(runs, stages[-1]), 1):
        assert new.test
        gaps.append(new.test.tally.observed[index] - expected)
        variances.append(new.test.tally.error[index] ** 2)
        if count not in stages:
            continue
        gap, variance = np.mean(gaps), np.var(gaps, ddof=1)
        size = (gap - np.sign(seen) * allowed) / np.sqrt((variance + 1e-300) / count)
        result = retest([seen], [size], [0], rate / len(stages), count - 1)
        # An error that shrinks with the length of the run, or with its start, is not bias.
        lasts = gap / seen > 1 / 3
        if lasts and result.recurs:
            return Opinion(count, value=float(expected + gap))
        if result.sizes[0] < FUTILE or not lasts:
            break
    scatter = float(variance / np.median(variances))
    if (count - 1) * scatter > stats.chi2.isf(0.01, count - 1):
        reason = (
            f"separate runs differ {scatter**0.5:.2g} times as much as their error bars allow. "
            "They remember their start, or their draws depend on each other in a hidden way"
        )
        return Opinion(count, reason, scatter=scatter)
    return Opinion(count, f"not in {count} runs from exact starts. Lengthen the warm-up")


def _is_trapped(
    again: Callable[[Array], SamplerRun], problem: Problem, test: MomentTest, index: int
) -> bool:
    """A few random starts may all miss the rare places where a right sampler makes up its error."""
    scores = problem.scores(problem.density.values(problem.examples))
    usual = test.tally.observed[test.tally.part["mean"]]
    own = scores[:, test.coordinates(index)[0]]
    for row in dict.fromkeys([own.argmin(), own.argmax(), np.abs(scores).max(axis=1).argmax()]):
        draws, far = again(problem.examples[row]).draws, np.abs(scores[row]).argmax()
        assert draws
        few = draws.thinned(200)
        means = problem.scores(few.rows(problem.density.free))[:, far].reshape(few.shape).mean(1)
        if ((means - usual[far]) / scores[row, far]).max() > LINGERING:
            return True
    return False
