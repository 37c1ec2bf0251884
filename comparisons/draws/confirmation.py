"""The second stage of the test of our own sampler, for when it fails against a confirmed density.

The first stage tests every statistic, at the result's false-alarm rate. The second tests only those
that failed, in the same direction, on an independent run. The sampler is blamed only if both fail,
so the second stage can only lower the rate of false alarms. Both were fixed before any run.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from bayestwin.comparisons.checks import Check, Finding
from bayestwin.comparisons.draws.obtain import SamplerRun
from bayestwin.comparisons.draws.whitened import FAMILIES

# The second stage's false-alarm rate. An error of the stated resolution is over six standard
# errors, so it gets through this stage less than once in a thousand times.
SECOND_RATE = 0.001


def blames_sampler(checks: Sequence[Check]) -> bool:
    return any(check.status == "fail" and check.cause == "sampler" for check in checks)


def second_stage(
    first: SamplerRun, checks: Sequence[Check], second: SamplerRun, second_checks: Sequence[Check]
) -> tuple[SamplerRun, list[Check]]:
    """The run and the checks to report. If the fault does not recur, they are the second run's,
    since the first was picked out for being unusual."""
    failed = [check for check in checks if check.status == "fail"]
    recurs, finding, size, limit = _retested(first, failed, second, second_checks)
    if second.draws is None or any(
        c.kind == "health" and c.status == "doubt" for c in second_checks
    ):
        doubt = Check.of("draws", "doubt", Finding("confirmation.unsound"))
        return first, [*map(doubted, checks), doubt]
    check = Check.of("draws", "fail" if recurs else "pass", finding, size, limit, "sampler")
    return (first, [*checks, check]) if recurs else (second, [*map(doubted, second_checks), check])


def doubted(check: Check) -> Check:
    return replace(check, status="doubt") if check.status == "fail" else check


def _retested(
    first: SamplerRun, failed: Sequence[Check], second: SamplerRun, second_checks: Sequence[Check]
) -> tuple[bool, Finding, float | None, float | None]:
    """Whether the fault recurs, which it was, and its size and limit in the second run."""
    topics = {check.topic for check in failed} - FAMILIES.keys()
    again = [check for check in second_checks if check.topic in topics]
    recurring = [check for check in again if check.status == "fail"]
    if first.test and second.test and any(c.topic in FAMILIES for c in failed) and not recurring:
        before, after = first.test.deviations, second.test.deviations
        indices = np.flatnonzero(np.abs(before) > first.test.limit)
        sizes = np.sign(before[indices]) * after[indices]
        limit = float(stats.t.isf(SECOND_RATE / len(indices), second.test.tally.batches - 1))
        index = int(indices[sizes.argmax()])
        facts = first.test.statistic(index) | {"first": abs(before[index]), "rate": SECOND_RATE}
        return (
            bool(sizes.max() > limit),
            Finding("confirmation.statistic", **facts),
            float(sizes.max()),
            limit,
        )
    own = next(iter(recurring or again), None)
    before_check = next(c for c in failed if not own or c.topic == own.topic)
    finding = Finding("confirmation.check", first=before_check)
    return bool(recurring), finding, own.value if own else None, own.limit if own else None
