"""Everything that checking one case found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Cause, Check, Verdict, decide
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.exhibits import Exhibit
from bayestwin.comparisons.explain import summary
from bayestwin.comparisons.findings.health import NoRhat
from bayestwin.comparisons.findings.slips import MOST_HINTS, Suspect, as_sentences
from bayestwin.comparisons.settings import Settings


@dataclass(frozen=True)
class Outcome:
    """`draws` are those kept: a very long run is tested in full, but only its start is stored.
    `crash` is the error that stopped the case, if one did. `meaning` replaces the usual summary.
    `density` is the model's, with its data as they were at the time. The draws are the
    user's own if they were `given`. `derived` is the model's own posterior, if a formula was not
    it and it was quick to derive. A `completion` adds what only a reader needs, and takes time."""

    name: str
    settings: Settings
    case: Case | None = None
    checks: Sequence[Check] = ()
    remarks: Sequence[str | Suspect] = ()
    exhibits: Sequence[Exhibit] = ()
    draws: Draws | None = None
    sampling: MomentTest | None = None
    crash: str | None = None
    entries: Sequence[Entry] = ()
    meaning: str = ""
    density: Density | None = None
    given: bool = False
    derived: Exact | None = None
    completion: "Callable[[Outcome], Outcome] | None" = None

    @cached_property
    def completed(self) -> "Outcome":
        return self.completion(replace(self, completion=None)) if self.completion else self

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
            return summary.of_crash(self.crash)
        is_derived = self.case is not None and isinstance(self.case.claim, Exact)
        return self.meaning or summary.of_checks(self.checks, is_derived, self.given)

    @property
    def hints(self) -> list[str]:
        """How the claim, the model and the draws differ, or what stands in the way of a definite
        verdict."""
        checks = self.checks if self.verdict == "inconclusive" else ()
        doubts = [check for check in checks if check.status == "doubt"]
        stuck = [check for check in doubts if isinstance(check.finding, NoRhat)]
        sentences = [*as_sentences(self.remarks), *(check.sentence for check in stuck or doubts)]
        return sentences[:MOST_HINTS]
