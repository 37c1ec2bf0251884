"""Everything that checking one case found."""

from collections.abc import Sequence
from dataclasses import dataclass

from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Cause, Check, Verdict, decide
from bayestwin.comparisons.claims import Entry
from bayestwin.comparisons.draws import Draws
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.exhibits import Exhibit
from bayestwin.comparisons.settings import Settings

MEANINGS = {
    "mismatch": "The formula and the model are different distributions.",
    "sampler": "The formula matches the model's density, so the draws are what is wrong.",
    "unknown": "The draws and the formula differ, and no density check could say which is wrong.",
}


@dataclass(frozen=True)
class Outcome:
    """`draws` are those kept: a very long run is tested in full, but only its start is stored.
    `crash` is the error that stopped the case, if one did. `meaning` replaces the usual summary."""

    name: str
    settings: Settings
    case: Case | None = None
    checks: Sequence[Check] = ()
    remarks: Sequence[str] = ()
    exhibits: Sequence[Exhibit] = ()
    draws: Draws | None = None
    sampling: MomentTest | None = None
    crash: str | None = None
    entries: Sequence[Entry] = ()
    meaning: str = ""

    @property
    def verdict(self) -> Verdict:
        return decide(self.checks)[0]

    @property
    def cause(self) -> Cause | None:
        return decide(self.checks)[1]

    @property
    def summary(self) -> str:
        """What the verdict means: what it rules out, who differs, or what would settle it."""
        if self.crash:
            return f"The case crashed: {self.crash}"
        if self.meaning:
            return self.meaning
        density = {check.status for check in self.checks if check.kind == "density"}
        failed = {
            check.kind
            for check in self.checks
            if check.status == "fail" and check.cause == self.cause
        }
        if failed == {"evidence"}:
            right = (
                "The posterior matches the model's density, but the"
                if density == {"pass"}
                else "The"
            )
            return f"{right} log evidence is not the model's."
        if self.cause == "sampler" and density != {"pass"}:
            return "The draws do not come from the model's posterior."
        if self.cause:
            return MEANINGS[self.cause]
        if self.verdict == "inconclusive":
            if density == {"pass"}:
                return "The formula matches the model's density, but the draws cannot confirm it."
            return "There is not enough here to say that they agree, or that they differ."
        if self.sampling:
            return f"Rules out {self.sampling.resolution}."
        limits = {
            c.kind: c.limit for c in sorted(self.checks, key=lambda c: c.limit or 0) if c.limit
        }
        ruled_out = [
            f"{what} off by {limits[kind]:.0e}"
            for kind, what in (("density", "a log density"), ("evidence", "a log evidence"))
            if kind in limits and not self.draws
        ]
        return (
            f"Rules out {' or '.join(ruled_out)}, with no draws."
            if ruled_out
            else "Every check passed."
        )

    @property
    def hints(self) -> list[str]:
        """How the witnesses differ, or what stands in the way of a definite verdict."""
        checks = self.checks if self.verdict == "inconclusive" else ()
        doubts = [check for check in checks if check.status == "doubt"]
        # Stuck or copied chains have no R-hat, and every other figure from them is meaningless.
        stuck = [check for check in doubts if check.name == "R-hat" and check.value is None]
        return [*self.remarks, *(check.sentence for check in stuck or doubts)]
