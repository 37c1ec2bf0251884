"""The words with which a page and its cases open. They speak only of tests that ran."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bayestwin.comparisons.checks import worst
from bayestwin.comparisons.findings.density import OfBridge, OfEntry, WasDerived
from bayestwin.comparisons.findings.health import SamplerChosen
from bayestwin.comparisons.findings.trace import OfTrace
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.words import as_bound, listed

if TYPE_CHECKING:
    from bayestwin.reports.sections import Section

# An opening sentence names at most this many cases with each verdict.
MOST_NAMED = 4


@dataclass(frozen=True)
class Label:
    """A case's badge: its `state`, such as a verdict, and what `kind` of that state it is."""

    state: str
    kind: str | None = None

    def __str__(self) -> str:
        return f"{self.state}: {self.kind}" if self.kind else self.state


# A fit whose computation is right, but whose model does not suit the data.
MISFIT = Label("misfit", "computation agrees")
# What is said of one case with each label, and of several.
PREDICATES = {
    Label("agree"): ("agrees", "agree"),
    MISFIT: ("agrees but has signs of misfit", "agree but have signs of misfit"),
    Label("disagree"): ("disagrees", "disagree"),
    Label("disagree", "rounded"): ("is right apart from rounding", "are right apart from rounding"),
    Label("inconclusive"): ("is inconclusive", "are inconclusive"),
    Label("inconclusive", "crashed"): ("could not be run", "could not be run"),
}


def label(outcome: Outcome) -> Label:
    """A league and a derivation compare nothing, so they cannot agree."""
    facts = outcome.case.facts if outcome.case else {}
    if "league" in facts:
        return Label("finished" if outcome.verdict == "agree" else "unfinished")
    if "derived" in facts:
        return Label("derived")
    if facts.get("misfit") and outcome.verdict == "agree":
        return MISFIT
    kind = "crashed" if outcome.crash else "rounded" if facts.get("rounded") else outcome.cause
    return Label(outcome.verdict, kind)


def overall(sections: Sequence[Section]) -> Label:
    """The badge of a whole page."""
    labels, verdict = [s.label for s in sections], worst(s.verdict for s in sections)
    if len(labels) == 1:
        return labels[0]
    return MISFIT if verdict == "agree" and MISFIT in labels else Label(verdict)


def is_a_test(outcome: Outcome) -> bool:
    return label(outcome).state not in ("derived", "finished")


def density_bound(outcome: Outcome) -> float | None:
    """How closely the claim matches the model's log density, if that settled all of it."""
    checks = [check for check in outcome.checks if check.topic is OfEntry]
    is_settled = all(c.status == "pass" and not isinstance(c.finding, WasDerived) for c in checks)
    return max(c.limit or 0.0 for c in checks) if checks and is_settled else None


def can_raise_false_alarm(outcome: Outcome) -> bool:
    """Whether a statistical test ran. Comparing two densities is no such test."""
    is_estimated = bool(outcome.case and outcome.case.log_evidence_error)
    return bool(outcome.sampling) or any(
        check.kind == "draws"
        or check.topic is OfBridge
        or (is_estimated and check.kind == "evidence")
        for check in outcome.checks
        if check.status in ("pass", "fail")
    )


def advice(outcome: Outcome) -> str:
    """Where to look first, for the two disagreements that have a usual place."""
    if outcome.entries and label(outcome) == Label("disagree", "mismatch"):
        return "Compare the formula with the model below, term by term. The slip may be in either."
    in_the_draws = any(c.status == "fail" and c.topic is not OfTrace for c in outcome.checks)
    is_ours = any(check.topic is SamplerChosen for check in outcome.checks)
    if outcome.cause == "sampler" and outcome.draws and not is_ours and in_the_draws:
        return (
            "Look for warm-up left in, a missing accept step or Jacobian, or draws of another "
            "model."
        )
    return ""


def headline(outcome: Outcome) -> str:
    """A case's row in the summary table, with its strongest evidence first."""
    if outcome.verdict != "agree":
        return " ".join([outcome.summary, *outcome.hints[:1]])
    sentences = []
    if (bound := density_bound(outcome)) is not None:
        sentences.append(f"The log density matches to within {as_bound(bound)}.")
    if outcome.sampling and not is_marked_by_density(outcome):
        mean, variance, _ = outcome.sampling.resolution.shown
        sentences.append(f"The draws rule out {mean} in a mean and {variance} in a variance.")
    return outcome.meaning or " ".join(sentences) or outcome.summary


def is_marked_by_density(outcome: Outcome) -> bool:
    """The density settles an answer far more finely than draws do, so its mark cites only that."""
    is_marked = outcome.case is not None and "rounded" in outcome.case.facts
    return is_marked and density_bound(outcome) is not None


def opening(sections: Sequence[Section], noun: str) -> str:
    """How many of several cases have each verdict, and which ones do not agree."""
    names: dict[Label, list[str]] = {key: [] for key in PREDICATES}
    for section in sections:
        key = section.label if section.label in names else Label(section.verdict)
        names[key].append(section.name)
    if len(names[Label("agree")]) == len(sections):
        return f"{'Both' if len(sections) == 2 else f'All {len(sections)}'} {noun} agree."
    parts = []
    for key, own in names.items():
        if own:
            is_named = key.state != "agree" and len(own) <= MOST_NAMED
            which = f" ({', '.join(own)})" * is_named
            parts.append(f"{len(own)} {PREDICATES[key][len(own) > 1]}{which}")
    return f"Of {len(sections)} {noun}, {listed(parts)}."
