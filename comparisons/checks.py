"""One check's finding, and the rule that turns findings into a verdict."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

Kind = Literal["density", "draws", "health", "evidence", "identity"]
Status = Literal["pass", "fail", "doubt", "skipped"]
Cause = Literal["mismatch", "sampler", "unknown"]
Verdict = Literal["agree", "disagree", "inconclusive"]


@dataclass(frozen=True)
class Check:
    """`value` is what was measured and `limit` the bound on it. `cause` applies if it failed."""

    name: str
    kind: Kind
    status: Status
    detail: str
    value: float | None = None
    limit: float | None = None
    cause: Cause = "mismatch"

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
