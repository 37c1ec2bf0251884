"""The retest of our own sampler, for when it fails against a confirmed density.

The first run is tested at the result's false-alarm rate, and the second is a whole new run. Both
stages were fixed before any run.
"""

from collections.abc import Sequence

import numpy as np

from bayestwin.comparisons.checks import Check, Finding, doubted, findings_in
from bayestwin.comparisons.draws.obtain import SamplerRun
from bayestwin.comparisons.draws.retest import made_again, retest
from bayestwin.comparisons.findings.draws import (
    CheckRetested,
    MomentRetested,
    SecondRunUnsound,
    WorstMoment,
)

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
        doubt = Check.of("draws", "doubt", SecondRunUnsound())
        return first, [*map(doubted, checks), doubt]
    check = Check.of("draws", "fail" if recurs else "pass", finding, size, limit, "sampler")
    return (first, [*checks, check]) if recurs else (second, [*map(doubted, second_checks), check])


def _retested(
    first: SamplerRun, failed: Sequence[Check], second: SamplerRun, second_checks: Sequence[Check]
) -> tuple[bool, Finding, float | None, float | None]:
    """Whether the fault recurs, which it was, and its size and limit in the second run."""
    again = made_again([c for c in failed if c.topic is not WorstMoment], second_checks)
    recurs = bool(again) and again[0].status == "fail"
    if first.test and second.test and findings_in(failed, WorstMoment) and not recurs:
        before, freedom = first.test.deviations, second.test.tally.batches - 1
        suspects = np.flatnonzero(np.abs(before) > first.test.limit)
        result = retest(before, second.test.deviations, suspects, SECOND_RATE, freedom)
        worst = int(result.suspects[0])
        finding = MomentRetested(first.test.moment(worst), abs(before[worst]), SECOND_RATE)
        return result.recurs, finding, float(result.sizes[0]), result.limit
    if not again:
        return False, CheckRetested(failed[0]), None, None
    original = next(check for check in failed if check.topic is again[0].topic)
    return recurs, CheckRetested(original), again[0].value, again[0].limit
