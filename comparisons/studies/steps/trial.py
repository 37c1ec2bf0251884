"""The two-stage test of one step.

The first stage looks at every test function, three times as its replicates grow, and only picks
suspects. A second stage tests those few, in the same direction, on as many new replicates. Only
that can fail a step, and it has a third of the false-alarm rate each time.
"""

import time
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.draws.planning import bonferroni_limit, draws_to_show, sure_to_show
from bayestwin.comparisons.draws.retest import Retest, retest, retest_limit
from bayestwin.comparisons.resolution import Resolution
from bayestwin.comparisons.settings import Progress
from bayestwin.comparisons.studies.steps.calls import Step
from bayestwin.comparisons.studies.steps.functions import Functions
from bayestwin.comparisons.studies.steps.paired import Changes
from bayestwin.comparisons.studies.steps.prior import PILOT, count_of

# The first stage is examined at these shares of its replicates, so a gross slip fails early.
LOOKS = (1 / 16, 1 / 4, 1)
# The chance, at most, that a look at a right step sends suspects to the second stage.
SUSPICION_RATE = 0.05
MOST_SUSPECTS = 5
# A last second stage that passes this, though not its limit, leaves doubt. The suspects of a right
# step do so once in a hundred times, and so once in 2,000 checks.
UNSETTLED = retest_limit(0.01, MOST_SUSPECTS)
# Fewer replicates than this would not make a mean of paired differences close to normal.
FEWEST = 250
# The sd of a paired difference, for two independent posterior draws: of a number, in posterior sds,
# and of the logarithm of its squared slope, which is all that is left of a variance if the scale
# differs greatly between data sets. Draws that are positively correlated differ by less.
MEAN_NOISE, VARIANCE_NOISE = 2**0.5, np.pi


@dataclass(frozen=True)
class Plan:
    """`seconds` is for the first stage. `resolution` is what it aims for."""

    sweeps: int
    false_alarm_rate: float
    resolution: Resolution
    seconds: float

    def retested(self, stage: "SecondStage") -> Retest:
        rate = self.false_alarm_rate / len(LOOKS)
        return retest(stage.first.z, stage.second.z, stage.suspects, rate)

    def limit(self, changes: Changes) -> float:
        """What a change must exceed to get through both stages, in standard errors."""
        second = retest_limit(self.false_alarm_rate / len(LOOKS), MOST_SUSPECTS)
        return max(suspicion_limit(changes), second)

    def replicates(self, changes: Changes) -> int:
        """As many as the resolution needs, whichever test functions turn out to vary. They are
        independent, so there is no τ to estimate, and no margin is needed."""
        limit = self.limit(Changes(1, changes.sums, np.ones_like(changes.sums)))
        asked = self.resolution.mean, self.resolution.variance
        needed = draws_to_show(asked, (MEAN_NOISE**2, VARIANCE_NOISE**2), limit)
        return max(int(np.ceil(needed)), FEWEST)


@dataclass(frozen=True)
class SecondStage:
    """`suspects` are places among the test functions. `first` is what the first stage had seen."""

    suspects: np.ndarray
    first: Changes
    second: Changes


@dataclass
class Trial:
    """`changed` collects the variables that the step has been seen to change. `largest` is the
    largest batch so far, before the step and after."""

    step: Step
    functions: Functions
    plan: Plan
    rng: np.random.Generator
    progress: Progress
    changed: set[str] = field(default_factory=set)
    largest: tuple[Values, Values] | None = None

    def run(self) -> tuple[Changes, list[SecondStage]]:
        """The first stage, and each second stage that it called for. A failure ends the list."""
        began = time.monotonic()
        first = self._batch(FEWEST)
        spent, wanted = time.monotonic() - began, self.plan.replicates(first)
        stages: list[SecondStage] = []
        for share in LOOKS:
            began = time.monotonic()
            self.progress(f"{self.step.name or 'step'}: {share * wanted:,.0f} replicates")
            first = self._extended(first, share * wanted, began + self.plan.seconds - spent)
            spent += time.monotonic() - began
            suspects = self._suspects(first)
            if abs(first.z[suspects[0]]) > suspicion_limit(first):
                self.progress(f"{self.step.name or 'step'}: confirming")
                second = self._extended(self._batch(FEWEST), first.count, np.inf)
                stages.append(SecondStage(suspects, first, second))
                if self.plan.retested(stages[-1]).recurs:
                    break
            if spent >= self.plan.seconds:
                break
        return first, stages

    def resolution(self, changes: Changes) -> Resolution:
        error = sure_to_show(self.plan.limit(changes)) / changes.count**0.5
        return Resolution(
            MEAN_NOISE * error, VARIANCE_NOISE * error, VARIANCE_NOISE * error, "scores"
        )

    def sluggish(self, changes: Changes) -> list[str]:
        """The variables that it moves too little for an error of one sd in them to show. A step
        that aims one sd away moves a score, on average, by half its mean squared change."""
        assert self.largest
        least = 2 * sure_to_show(self.plan.limit(changes)) / changes.count**0.5
        changed = [name for name in self.step.variables if name in self.changed]
        return [n for n in changed if not self.functions.has_moved(n, least, *self.largest)]

    def _suspects(self, changes: Changes) -> np.ndarray:
        """The largest changes. The last place is kept for a variable's own mean or spread, since
        that is the easiest finding to act on."""
        order = np.argsort(-np.abs(changes.z))
        largest, others = order[: MOST_SUSPECTS - 1], order[MOST_SUSPECTS - 1 :]
        plain = (i for i in others if self.functions.statistic(int(i)).is_plain)
        return np.array([*largest, *islice(plain, 1)])

    def _extended(self, changes: Changes, count: float, deadline: float) -> Changes:
        while changes.count < count and time.monotonic() < deadline:
            # Batches start small, so that a slow step cannot run far past the deadline.
            size = min(np.ceil(count - changes.count), max(changes.count // 4, FEWEST), PILOT)
            changes += self._batch(max(int(size), FEWEST // 10))
        return changes

    def _batch(self, count: int) -> Changes:
        for_prior, for_step = self.rng.spawn(2)
        before = after = self.step.prior.draw(count, for_prior)
        for _ in range(self.plan.sweeps):
            after = self.step(after, for_step)
            self.changed |= {n for n in self.step.variables if (before[n] != after[n]).any()}
        if not self.largest or count > count_of(self.largest[0]):
            self.largest = before, after
        return self.functions.changes(before, after)


def suspicion_limit(changes: Changes) -> float:
    return bonferroni_limit(SUSPICION_RATE, max(int(changes.varied.sum()), 1), np.inf)
