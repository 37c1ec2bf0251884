"""The words with which a page and its cases open. They speak only of tests that ran."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bayestwin.comparisons.outcome import Outcome

if TYPE_CHECKING:
    from bayestwin.reports.sections import Section

# An opening sentence names at most this many cases with each verdict.
MOST_NAMED = 4
# What is said of one case with each label, and of several.
PREDICATES = {
    "agree": ("agrees", "agree"),
    "disagree": ("disagrees", "disagree"),
    "disagree: rounded": ("is right apart from rounding", "are right apart from rounding"),
    "inconclusive": ("is inconclusive", "are inconclusive"),
    "inconclusive: crashed": ("could not be run", "could not be run"),
}


def label(outcome: Outcome) -> str:
    """The words on a case's badge. A league and a derivation compare nothing, so cannot agree."""
    facts = outcome.case.facts if outcome.case else {}
    if "league" in facts:
        return "finished" if outcome.verdict == "agree" else "unfinished"
    if "derived" in facts:
        return "derived"
    detail = "crashed" if outcome.crash else "rounded" if facts.get("rounded") else outcome.cause
    return f"{outcome.verdict}: {detail}" if detail else outcome.verdict


def density_bound(outcome: Outcome) -> float | None:
    """How closely the claim matches the model's log density, if that settled all of it."""
    checks = [check for check in outcome.checks if check.topic == "density"]
    is_settled = all(c.status == "pass" and c.code != "density.derived" for c in checks)
    return max(c.limit or 0.0 for c in checks) if checks and is_settled else None


def can_raise_false_alarm(outcome: Outcome) -> bool:
    """Whether a statistical test ran. Comparing two densities is no such test."""
    is_estimated = bool(outcome.case and outcome.case.log_evidence_error)
    return bool(outcome.sampling) or any(
        check.kind == "draws"
        or check.topic == "bridge"
        or (is_estimated and check.kind == "evidence")
        for check in outcome.checks
        if check.status in ("pass", "fail")
    )


def advice(outcome: Outcome) -> str:
    """Where to look first, for the two disagreements that have a usual place."""
    if outcome.cause == "mismatch" and outcome.entries and label(outcome) == "disagree: mismatch":
        return "Compare the formula with the model below, term by term. The slip may be in either."
    is_ours = any(check.topic == "sampler" for check in outcome.checks)
    if outcome.cause == "sampler" and outcome.draws and not is_ours:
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
        sentences.append(f"The log density matches to within {bound:.0e}.")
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
    names: dict[str, list[str]] = {key: [] for key in PREDICATES}
    for section in sections:
        names[section.label if section.label in names else section.verdict].append(section.name)
    if len(names["agree"]) == len(sections):
        return f"{'Both' if len(sections) == 2 else f'All {len(sections)}'} {noun} agree."
    parts = []
    for key, own in names.items():
        if own:
            is_named = key != "agree" and len(own) <= MOST_NAMED
            which = f" ({', '.join(own)})" * is_named
            parts.append(f"{len(own)} {PREDICATES[key][len(own) > 1]}{which}")
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    return f"Of {len(sections)} {noun}, {listed}."
