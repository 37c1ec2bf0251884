"""One sampler on one target: a pilot, longer runs, and a second opinion on any fault."""

import time
import zlib
from dataclasses import replace
from typing import Literal

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check, doubted, findings_in
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.obtain import SamplerRun
from bayestwin.comparisons.draws.planning import further_draws
from bayestwin.comparisons.findings.draws import AgainstModel, OfLength
from bayestwin.comparisons.findings.health import (
    DigitsAtBound,
    Divergences,
    EffectiveSize,
    Energy,
    MissedMode,
    Mixing,
    NoRhat,
    TreeDepth,
    Weights,
)
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.samplers import evaluating, faults
from bayestwin.comparisons.studies.samplers.calls import Call, Misbehaved, SamplerFunction, call
from bayestwin.comparisons.studies.samplers.confirmation import confirm
from bayestwin.comparisons.studies.samplers.targets import OutOfTime, Problem
from bayestwin.comparisons.words import capitalised

Conclusion = Literal["right", "biased", "slow", "unsettled", "broken"]
# Draws a chain in the pilot, and how many times longer a run is than one that had not mixed.
PILOT, GROWTH = 500, 8
# Numbers kept for the result.
MOST_KEPT = 1_000_000
# So many suspicions may be put to a second opinion, and they share the false-alarm rate.
SUSPICIONS = 3
# Runs whose averages vary this many times more than their error bars allow have not mixed.
HOPELESS_SCATTER = 25.0
# A run that passes, but with a p-value below this, is made so many times longer, at most twice.
ODD, CLOSER, CLOSER_LOOKS = 0.05, 4, 2
# More draws of the same kind do not cure these.
LASTING = (Divergences, TreeDepth, Energy, Weights, MissedMode, DigitsAtBound)
# These call for a much longer run.
MIXING = (Mixing, EffectiveSize)


class Trial:
    """Call `advance` until `wanted`, the length of the next run, is 0. At any point, `finding` and
    `detail` say what is known. The false-alarm rate in `settings` is this target's share."""

    def __init__(self, sampler: SamplerFunction, problem: Problem, settings: Settings) -> None:
        self.sampler, self.problem, self.settings = sampler, problem, settings
        self.finding: Conclusion = "unsettled"
        self.detail = "there was no time to run it"
        self.wanted, self.late, self.without_jacobian = PILOT, False, False
        self.copies_rng = self.known_biased = False  # Another target may have shown these.
        self.run: SamplerRun = SamplerRun(None)
        self._rng = np.random.default_rng([settings.seed, zlib.crc32(problem.name.encode())])
        self._checks: list[Check] = []
        self._continued: SamplerRun | None = None
        self._times: dict[int, float] = {}
        self._hidden, self._suspicions, self._closer_looks, self._short = 1.0, 0, 0, ""

    def seconds_for(self, length: int) -> float:
        """A fixed cost and a cost for each draw, as far as the runs so far tell them apart."""
        if not self._times:
            return 0.0
        least, most = min(self._times), max(self._times)
        pace = self._times[most] / most
        if least < most:
            pace = max((self._times[most] - self._times[least]) / (most - least), pace / 4)
        return max(self._times[most] + pace * (length - most), 0.0)

    def affordable(self, seconds: float) -> int:
        """The longest run that is wanted and fits, or 0 if none that fits would tell more."""
        length = self.wanted
        least = max(self._times, default=0) * (0.3 if self._continued else 1.5)
        while self.seconds_for(length) > seconds:
            if (length := int(0.9 * length)) < max(least, PILOT):
                return 0
        return length

    def advance(self, length: int, deadline: float, last: float) -> None:
        """A run is stopped at the `deadline`. One that decides the verdict has until `last`."""
        self.wanted, began = 0, time.monotonic()
        try:
            made = self._call(length, deadline, tests_rng=not self.copies_rng)
            self.run = evaluating.tallied(
                self.problem, made, self.settings, self._continued, self._hidden
            )
            self._checks = evaluating.evaluate_run(self.problem, self.run, self.settings)
            self._times[length] = time.monotonic() - began
            self._short = self._short or made.shortfall
            if any(check.status == "fail" for check in self._checks):
                self._suspect(made, length, deadline if self.known_biased else last)
            else:
                self._plan(length)
        except Misbehaved as error:
            self._conclude("broken", str(error))
        except OutOfTime:
            self.late = self.finding != "right"
            if not self._times:
                self.detail = f"it had not made {length:,} draws a chain when its time was up"
        if self._short and self.finding not in ("biased", "broken"):
            self.finding, self.detail = "broken", self._short
        if self.run.draws and not self.wanted:
            self.run, self._continued = replace(self.run, draws=_first(self.run.draws)), None

    @property
    def check(self) -> Check:
        status = {"right": "pass", "biased": "fail"}.get(self.finding, "doubt")
        return Check(self.problem.name, "draws", status, self.detail, cause="sampler")  # type: ignore[arg-type]

    @property
    def outcome(self) -> Outcome:
        """This target alone. A check that failed with no second opinion is only a doubt."""
        checks = self._checks if self.finding == "biased" else map(doubted, self._checks)
        return Outcome(
            self.problem.name,
            self.settings,
            Case(self.problem.model, None),
            [replace(c, cause="sampler") for c in (replace(self.check, name="finding"), *checks)],
            draws=self.run.draws and _first(self.run.draws),
            sampling=self.run.test,
            entries=self.problem.entries,
            density=self.problem.density,
            meaning=f"{capitalised(self.detail).rstrip('.')}.",
        )

    def _call(
        self, length: int, deadline: float, start: Array | None = None, tests_rng: bool = False
    ) -> Call:
        if time.monotonic() + self.seconds_for(length) > deadline:
            raise OutOfTime
        made = call(self.sampler, self.problem, length, self._rng, deadline, start, tests_rng)
        self.copies_rng |= not made.drew
        return made

    def _plan(self, length: int) -> None:
        """What a run with no fault shows, and how long the next should be."""
        test, doubts = self.run.test, {c.topic: c for c in self._checks if c.status == "doubt"}
        assert test and self.run.draws
        count, chains = test.tally.count, self.run.draws.shape[0]
        # A run too short to trust is dropped, as is one with a doubt that a longer may not have.
        self._continued = self.run if doubts.keys() <= {OfLength} else None
        if not doubts:
            self._conclude("right", f"{count:,} draws rule out {test.resolution}")
            if test.p_value < ODD and self._closer_looks < CLOSER_LOOKS and not self.known_biased:
                self._closer_looks += 1
                self._want((CLOSER - 1) * count / chains, length)
            return
        stuck = bool(findings_in(self._checks, NoRhat))
        order = (Mixing,) if stuck else (*LASTING, *MIXING, *doubts)
        first = next(doubts[topic] for topic in order if topic in doubts)
        slow = first.topic in (*LASTING, *MIXING)
        self._conclude("slow" if slow else "unsettled", faults.doubt(first, self.run))
        needed = test.draws_needed(self.settings)
        more = further_draws(count, needed, is_reached=False)
        ample = not more and first.topic not in MIXING
        lasting = first.topic in LASTING and (test.reached(self.settings) or Weights in doubts)
        if len(self._times) > 1 and (stuck or lasting or ample):
            return
        if self._continued:
            self._want(more / chains, length)
        elif evaluating.has_mixed(self._checks):
            self._want(max(further_draws(0, needed) / chains, 3 * length), length)
        else:
            self._want(GROWTH * length, length)

    def _suspect(self, made: Call, length: int, deadline: float) -> None:
        """A run has failed. The sampler is accused only if independent runs agree."""
        assert self.run.test
        fault = faults.described(self.run.test, self._checks)
        if excuse := faults.out_of_reach(self.problem, self.run, self._checks):
            self._conclude("slow", f"{fault}, but {excuse}")
            return
        self._conclude("unsettled", f"{fault} in one run, and there was no time to confirm it")
        self._suspicions += 1
        second = confirm(
            lambda count, start: self._call(count, deadline, start),
            self.problem,
            self.run,
            self._checks,
            replace(self.settings, false_alarm_rate=self.settings.false_alarm_rate / SUSPICIONS),
            self._rng,
            self.known_biased,
        )
        if second.confirmed and (tail := self._tail_out_of_reach(made, deadline)):
            reason = f"it ignores target.start, and never reaches {tail}"
            self._conclude("slow", f"{fault}, but {reason}. A right sampler may do the same")
            return
        if second.confirmed:
            self.without_jacobian = faults.lacks_jacobian(self.problem, made, self.settings)
            fault = faults.described(self.run.test, self._checks, second.value)
            self._conclude("biased", f"{fault}, over {second.runs} new runs")
            return
        self._conclude("slow", f"{fault} in one run, but {second.reason}")
        self._hidden, self._continued = max(self._hidden, second.scatter), None
        if self._suspicions < SUSPICIONS and second.scatter < HOPELESS_SCATTER:
            self._want(4 * length, length)

    def _tail_out_of_reach(self, made: Call, deadline: float) -> str:
        """Runs from exact starts show nothing of a sampler that has its own start, if it cannot get
        from there to some part of the posterior. The named targets list such parts themselves."""
        problem, tail = self.problem, faults.empty_tail(self.run)
        # Where a right sampler does go, its draws are in proportion to the density.
        is_unbalanced = findings_in(self._checks, AgainstModel, "fail")
        if problem.is_named or made.log_weights is not None or is_unbalanced or not tail:
            return ""
        first, second = (
            call(self.sampler, problem, PILOT, np.random.default_rng(0), deadline, start, False)
            for start in problem.examples[:2]
        )
        return tail if first.same_as(second) else ""

    def _want(self, wanted: float, length: int) -> None:
        assert self.run.draws and self.run.test
        longest = evaluating.MOST_NUMBERS // (self.run.draws.shape[0] * len(self.run.test.labels))
        if (self._continued or longest > 1.5 * length) and not (self._short and length > 1e5):
            self.wanted = int(max(min(wanted, longest), PILOT))

    def _conclude(self, finding: Conclusion, detail: str) -> None:
        self.finding, self.detail = finding, detail


def _first(draws: Draws) -> Draws:
    """A copy of the start of each chain, so that the rest can be freed."""
    width = sum(values[:, 0].size for values in draws.posterior.values())
    part = draws.take(slice(max(MOST_KEPT // width, 100)))
    return Draws(*({k: v.copy() for k, v in g.items()} for g in (part.posterior, part.stats)))
