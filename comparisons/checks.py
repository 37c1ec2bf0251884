"""One check's finding, and the rule that turns findings into a verdict."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from bayestwin.comparisons.words import capitalised

Kind = Literal["density", "draws", "health", "evidence", "identity", "model"]
Status = Literal["pass", "fail", "doubt", "skipped"]
Cause = Literal["model", "mismatch", "sampler", "unknown"]
Verdict = Literal["agree", "disagree", "inconclusive"]


@dataclass(frozen=True)
class Finding:
    """What a check found, as data. Each kind is a subclass in `findings/`, which has its words.

    Logic reads a finding's class and its fields, and never its words. `NAME`, `DETAIL` and `REMEDY`
    are templates of the fields and of the check's `value` and `limit`. The remedy is added if the
    check is in doubt. `CODE` stands for the class in results.json.
    """

    CODE: ClassVar[str]
    NAME: ClassVar[str]
    DETAIL: ClassVar[str]
    REMEDY: ClassVar[str] = ""
    # A name that opens with the user's own word gets no capital at the start of a sentence.
    KEEPS_CASE: ClassVar[bool] = False

    def name(self) -> str:
        return self.NAME.format(**vars(self))

    def detail(self, check: Check) -> str:
        parts = [self.DETAIL, *[self.REMEDY] * (check.status == "doubt" and bool(self.REMEDY))]
        return ". ".join(parts).format(value=check.value, limit=check.limit, **vars(self))


F = TypeVar("F", bound=Finding)


@dataclass(frozen=True)
class Check:
    """`value` is what was measured and `limit` the bound on it. `cause` applies if it failed.

    The engine's checks are made by `Check.of`, and get their `name` and `detail` from their
    `finding`. A case's own checks give those words directly.
    """

    name: str
    kind: Kind
    status: Status
    detail: str
    value: float | None = None
    limit: float | None = None
    cause: Cause = "mismatch"
    finding: Finding | None = field(default=None, compare=False, repr=False)

    @staticmethod
    def of(
        kind: Kind,
        status: Status,
        finding: Finding,
        value: float | None = None,
        limit: float | None = None,
        cause: Cause = "mismatch",
    ) -> Check:
        return Check("", kind, status, "", value, limit, cause).with_finding(finding)

    def with_finding(self, finding: Finding) -> Check:
        return replace(self, name=finding.name(), detail=finding.detail(self), finding=finding)

    def with_status(self, status: Status) -> Check:
        changed = replace(self, status=status)
        return changed.with_finding(self.finding) if self.finding else changed

    @property
    def topic(self) -> type[Finding] | None:
        """Which check this is, whatever it found: the class just below `Finding` in its finding's
        ancestry."""
        ancestors = type(self.finding).__mro__
        return ancestors[ancestors.index(Finding) - 1] if self.finding else None

    @property
    def code(self) -> str:
        return self.finding.CODE if self.finding else ""

    def as_record(self) -> dict[str, object]:
        shown = ("name", "kind", "status", "detail", "value", "limit", "cause")
        return {name: getattr(self, name) for name in shown}

    @property
    def sentence(self) -> str:
        name = self.name if self.finding and self.finding.KEEPS_CASE else capitalised(self.name)
        return f"{name}: {self.detail.rstrip('.')}."


@dataclass(frozen=True)
class Estimate:
    """A Monte Carlo estimate, with its standard error and that error's degrees of freedom."""

    value: float
    error: float
    degrees_of_freedom: float = np.inf


def decide(checks: Iterable[Check]) -> tuple[Verdict, Cause | None]:
    """Any failure is a disagreement. Short of that, any doubt is inconclusive."""
    checks = list(checks)
    causes = {check.cause for check in checks if check.status == "fail"}
    for cause in ("model", "mismatch", "sampler", "unknown"):
        if cause in causes:
            return "disagree", cause
    statuses = {check.status for check in checks}
    return ("inconclusive" if "doubt" in statuses or "pass" not in statuses else "agree"), None


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=["agree", "inconclusive", "disagree"].index)


def doubted(check: Check) -> Check:
    """A failure that cannot be relied on is only a doubt."""
    return check.with_status("doubt") if check.status == "fail" else check


def findings_in(checks: Iterable[Check], kind: type[F], status: Status | None = None) -> list[F]:
    """Those of this class, from the checks that have this status if one is given."""
    findings = (check.finding for check in checks if status in (None, check.status))
    return [finding for finding in findings if isinstance(finding, kind)]


def identity(name: str, left: ArrayLike, right: ArrayLike, *, condition: float = 1.0) -> Check:
    """Check that two routes give the same numbers, up to round-off.

    Args:
        name: The check's.
        left: The numbers by one route.
        right: Those by the other.
        condition: The factor by which the routes may amplify round-off.
    """
    a, b = np.broadcast_arrays(np.asarray(left, dtype=float), np.asarray(right, dtype=float))
    gap = float(np.abs(a - b).max() / (max(np.abs(a).max(), np.abs(b).max()) or 1.0))
    limit = 100 * float(np.finfo(float).eps) * condition
    detail = f"relative difference {gap:.1e}; round-off allows {limit:.1e}"
    return Check(name, "identity", "pass" if gap <= limit else "fail", detail, gap, limit)


def within_error(
    name: str,
    exact: float,
    estimate: Estimate,
    false_alarm_rate: float,
    *,
    kind: Kind = "draws",
    exact_error: float = 0.0,
) -> Check:
    """Check an exact number against its Monte Carlo estimate.

    Args:
        name: The check's.
        exact: The number.
        estimate: As `Session.mean_of` gives it.
        false_alarm_rate: The chance of a failure when the number is right.
        kind: "draws", or "evidence" if it is one.
        exact_error: A bound on the number's own error.
    """
    limit = float(stats.t.isf(false_alarm_rate / 2, estimate.degrees_of_freedom))
    # Draws that never vary give no error bar, and so no verdict.
    gap = max(abs(estimate.value - exact) - exact_error, 0.0) / (estimate.error or np.nan)
    detail = f"exact {exact:.6g}, estimated {estimate.value:.6g} ± {estimate.error:.2g}"
    status: Status = "doubt" if np.isnan(gap) else "pass" if gap <= limit else "fail"
    return Check(name, kind, status, detail, float(gap), limit, "unknown")
