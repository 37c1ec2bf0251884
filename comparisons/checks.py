"""One check's finding, and the rule that turns findings into a verdict."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

Kind = Literal["density", "draws", "health", "evidence", "identity"]
Status = Literal["pass", "fail", "doubt", "skipped"]
Cause = Literal["mismatch", "sampler", "unknown"]
Verdict = Literal["agree", "disagree", "inconclusive"]


class Finding:
    """What a check found, as data: a `code` such as "rhat.stuck", and its numbers and names.
    The words for each code are in `explain/sentences.py`, and no logic reads them."""

    def __init__(self, code: str, **facts: Any) -> None:
        self.code, self.facts = code, facts

    def __getitem__(self, name: str) -> Any:
        return self.facts[name]

    def __repr__(self) -> str:
        return f"Finding({self.code!r}, **{self.facts!r})"


@dataclass(frozen=True)
class Check:
    """`value` is what was measured and `limit` the bound on it. `cause` applies if it failed.

    The engine's checks are made by `Check.of`, and get their `name` and `detail` from their
    `finding` later. A case's own checks give those words directly.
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
    ) -> "Check":
        return Check("", kind, status, "", value, limit, cause, finding)

    @property
    def code(self) -> str:
        return self.finding.code if self.finding else ""

    @property
    def topic(self) -> str:
        """The first part of the code, which says which check this is."""
        return self.code.partition(".")[0]

    @property
    def facts(self) -> Mapping[str, Any]:
        return self.finding.facts if self.finding else {}

    def with_facts(self, **facts: Any) -> "Check":
        return replace(self, name="", finding=Finding(self.code, **{**self.facts, **facts}))

    def as_record(self) -> dict[str, Any]:
        shown = ("name", "kind", "status", "detail", "value", "limit", "cause")
        return {name: getattr(self, name) for name in shown}

    @property
    def sentence(self) -> str:
        return f"{self.name[0].upper()}{self.name[1:]}: {self.detail.rstrip('.')}."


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
    for cause in ("mismatch", "sampler", "unknown"):
        if cause in causes:
            return "disagree", cause
    statuses = {check.status for check in checks}
    return ("inconclusive" if "doubt" in statuses or "pass" not in statuses else "agree"), None


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=["agree", "inconclusive", "disagree"].index)


def identity(name: str, left: ArrayLike, right: ArrayLike, *, condition: float = 1.0) -> Check:
    """Two routes to the same numbers, equal up to the round-off that `condition` amplifies."""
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
    """An exact number against its Monte Carlo estimate."""
    limit = float(stats.t.isf(false_alarm_rate / 2, estimate.degrees_of_freedom))
    # Draws that never vary give no error bar, and so no verdict.
    gap = max(abs(estimate.value - exact) - exact_error, 0.0) / (estimate.error or np.nan)
    detail = f"exact {exact:.6g}, estimated {estimate.value:.6g} ± {estimate.error:.2g}"
    status: Status = "doubt" if np.isnan(gap) else "pass" if gap <= limit else "fail"
    return Check(name, kind, status, detail, float(gap), limit, "unknown")
