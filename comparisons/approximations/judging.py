"""What each kind of approximation gives back, and the one rule by which it is judged."""

from collections.abc import Sequence
from dataclasses import dataclass

from bayestwin.comparisons.checks import Check, Estimate, Finding, Status
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.findings.approximations import FromOptimum
from bayestwin.comparisons.findings.slips import Remark
from bayestwin.comparisons.settings import Settings


@dataclass(frozen=True)
class Judged:
    """`entries` are the claim's distributions, if it has any. `evidence` is the approximation's own
    estimate of the log evidence, with a bound on the error in computing that."""

    checks: Sequence[Check]
    remarks: Sequence[Remark] = ()
    entries: Sequence[Entry] = ()
    evidence: Estimate | None = None


def by_distance(finding: FromOptimum, settings: Settings) -> Check:
    """It passes only if it is surely within the resolutions, and fails only if it surely is not."""
    both = (
        (finding.mean, settings.mean_resolution),
        (finding.variance, settings.variance_resolution),
    )
    pairs = [(size, limit) for size, limit in both if size is not None]
    size, limit = max(pairs, key=lambda pair: pair[0] - pair[1])
    status: Status = "doubt"
    if size + finding.error <= limit or size - finding.error > limit:
        status = "pass" if size <= limit else "fail"
    return Check.of("draws" if finding.is_estimated else "density", status, finding, size, limit)


def in_doubt(finding: Finding) -> Check:
    return Check.of("density", "doubt", finding)
