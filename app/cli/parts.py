"""The parts that a key asks for, and an answer's mark for each."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.kinds.gaussian import Normal
from bayestwin.comparisons.claims.parsing import Variables, parse, parts_of
from bayestwin.comparisons.outcome import Outcome

EVIDENCE, MISSING = "log evidence", "missing"


@dataclass(frozen=True)
class Question:
    """One entry of the key's claim. If it `is_joint`, marginals do not answer it."""

    title: str
    numbers: frozenset[str]
    is_joint: bool


def questions_in(claim: object, variables: Variables) -> list[Question]:
    """A key may name its parts without giving their answers."""
    questions = []
    for key, value in claim.items() if isinstance(claim, Mapping) else ():
        entry, is_joint = Entry(parts_of(key, variables), None), False  # type: ignore[arg-type]
        with suppress(ValueError):
            is_joint = _is_dependent(parse({key: value}, variables)[0])
        questions.append(Question(entry.title, frozenset(entry.labels), is_joint))
    return questions


def left_out(question: Question, claim: object, variables: Variables, outcome: Outcome) -> str:
    """What the answer does not give of this part, if anything."""
    keys = claim if isinstance(claim, Mapping) else ()
    parts = [part for key in keys for part in parts_of(key, variables)]
    if lacking := question.numbers - set(Entry(parts, None).labels):  # type: ignore[arg-type]
        return question.title if lacking == question.numbers else ", ".join(sorted(lacking)[:5])
    entries = _covering(question, outcome)
    is_joint = any(
        e.given or (e.distribution.joint and question.numbers <= set(e.labels)) for e in entries
    )
    is_needed = question.is_joint and entries and not (outcome.case and outcome.case.method)
    return f"the joint distribution of {question.title}" if is_needed and not is_joint else ""


def mark_of(question: Question, outcome: Outcome) -> str:
    """A wrong entry that covers other parts too does not show that this one is wrong."""
    if outcome.verdict == "agree":
        return "agree"
    entries = _covering(question, outcome)
    if not entries:  # A mode or a step of EM is judged as a whole.
        is_alone = outcome.case is not None and len(outcome.case.claim or ()) == 1
        return outcome.verdict if is_alone else "inconclusive"
    verdicts = [
        (_of_entry(entry, outcome), set(entry.labels) <= question.numbers) for entry in entries
    ]
    if ("disagree", True) in verdicts:
        return "disagree"
    return "agree" if all(verdict == "agree" for verdict, _ in verdicts) else "inconclusive"


def mark_of_evidence(outcome: Outcome) -> str:
    return _of_checks([check for check in outcome.checks if check.kind == "evidence"])


def _of_entry(entry: Entry, outcome: Outcome) -> str:
    """By the density if that settles it, and otherwise by the draws."""
    names = (f"density of {entry.title}", f"factor for {entry.title}")
    by_density = _of_checks([check for check in outcome.checks if check.name in names])
    if by_density != "inconclusive" or not outcome.sampling:
        return by_density
    by_draws = {check.status for check in outcome.checks if check.kind == "draws"}
    if entry.title in (each.title for each in outcome.sampling.failing):
        return "disagree" if "fail" in by_draws else "inconclusive"
    return "inconclusive" if "doubt" in by_draws else "agree"


def _of_checks(checks: Sequence[Check]) -> str:
    statuses = {check.status for check in checks}
    return (
        "disagree"
        if "fail" in statuses
        else "agree"
        if statuses - {"skipped"} == {"pass"}
        else "inconclusive"
    )


def _covering(question: Question, outcome: Outcome) -> list[Entry]:
    return [entry for entry in outcome.entries if not question.numbers.isdisjoint(entry.labels)]


def _is_dependent(entry: Entry) -> bool:
    claimed = entry.distribution
    if isinstance(claimed, Normal):
        return bool(np.triu(claimed.moments[1], 1).any())
    return claimed.joint and len(entry.labels) > 1
