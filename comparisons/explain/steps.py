"""The opening sentences and the hints for a check of a sampler's steps."""

from collections.abc import Sequence

from bayestwin.comparisons.checks import Check, Status, decide, findings_in
from bayestwin.comparisons.explain.repairs import MOST_NAMED
from bayestwin.comparisons.findings.steps import (
    Drifts,
    KeepsPosterior,
    Misuse,
    OfStep,
    direction_of,
    ruled_out_by_steps,
    size_of_drift,
    subject_of_steps,
)
from bayestwin.comparisons.resolution import coarsest
from bayestwin.comparisons.words import listed

NOT_MIXING = "This does not test mixing: a step can pass and still explore the posterior slowly."


def meaning(checks: Sequence[Check], variables: Sequence[str]) -> str:
    """The sentences that open the result. `variables` are the model's free ones."""
    verdict, _ = decide(checks)
    if verdict == "agree":
        return _agreement(findings_in(checks, KeepsPosterior), variables)
    status: Status = "fail" if verdict == "disagree" else "doubt"
    names = [finding.step for finding in findings_in(checks, OfStep, status)]
    if verdict == "inconclusive":
        return f"{subject_of_steps(names)} could be neither confirmed nor found wrong."
    verb = "do" if len(names) > 1 else "does"
    return f"{subject_of_steps(names)} {verb} not leave the model's posterior unchanged."


def hints(checks: Sequence[Check], causes: Sequence[Misuse]) -> list[str]:
    sentences, failed = list(map(str, causes)), findings_in(checks, Drifts)
    for finding in failed:
        step = finding.step
        drifts = sorted(finding.drifts, key=lambda drift: not drift.statistic.is_plain)
        first, *others = drifts[:MOST_NAMED]
        text = f"{subject_of_steps([step])} {size_of_drift(first)}."
        if others:
            text += f" It also {listed([direction_of(drift) for drift in others])}."
        sentences.append(text)
        if not step and len(finding.changed) > 1 and not causes:
            sentences.append(
                "To find which update is wrong, give them separately, as a dict of named steps. If "
                "each passes alone, look at how the sweep joins them: each must read the newest "
                "values of the others."
            )
    # Doubts are listed with an inconclusive result anyway.
    doubts = [check for check in checks if check.status == "doubt" and failed]
    return [*sentences, *(check.sentence for check in doubts)]


def method(replicates: int, sweeps: int, integrated_out: Sequence[str]) -> str:
    text = (
        f"Each of {replicates:,} replicates draws the parameters from the prior, and then data "
        "given those, which makes the parameters an exact posterior draw. The step is called "
        f"{_times(sweeps)}. If it is right, no function of the parameters and data changes on "
        "average."
    )
    return f"{text} No test function involves {listed(integrated_out)}." if integrated_out else text


def _agreement(passed: Sequence[KeepsPosterior], variables: Sequence[str]) -> str:
    subject = f"Each of the {len(passed)} steps" if len(passed) > 1 else "The step"
    text = (
        f"{subject} leaves the posterior unchanged, on data simulated from the prior. After "
        f"{_calls(passed[0].sweeps)} from an exact draw, and averaged over those data, "
        f"this rules out {ruled_out_by_steps(coarsest(each.resolution for each in passed))}."
    )
    changed = {name for each in passed for name in each.changed}
    if still := [name for name in variables if name not in changed]:
        text += f" Nothing updated {listed(still)}."
    return f"{text} {NOT_MIXING}"


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _calls(count: int) -> str:
    return "one call" if count == 1 else f"{count} calls"
