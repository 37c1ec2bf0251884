"""The sentence that opens a result: what was found, and what to do about it."""

from collections.abc import Sequence

from bayestwin.comparisons.checks import Check, decide, findings_in
from bayestwin.comparisons.findings.density import (
    NoDensity,
    NoModel,
    OfEntry,
    OfEvidence,
    WasDerived,
)
from bayestwin.comparisons.findings.draws import Identities, NoReference, OfLength
from bayestwin.comparisons.findings.trace import OfTrace
from bayestwin.comparisons.words import as_bound, listed, percent, rounded_up

# Below this share, draws of a claim that lay too near a bound to be tested are not worth a mention.
UNTESTED = 0.01
FAR_TAILS = (
    " On a variable's own scale they can be further off, if a rare and distant part is wrong."
)


def of_crash(error: str) -> str:
    return f"The case crashed: {error}"


def of_checks(checks: Sequence[Check], is_derived: bool = False, given: bool = False) -> str:
    """If `is_derived`, the claim is the posterior that was derived from the model. If the
    draws were `given`, what they rule out comes first."""
    verdict, cause = decide(checks)
    claim = "posterior derived from the model" if is_derived else "formula"
    density = {check.status for check in checks if check.kind == "density"}
    if verdict == "agree":
        return _agreement(checks, claim, given)
    if verdict == "inconclusive":
        doubts = {check.kind for check in checks if check.status == "doubt"}
        if tested := _without_reference(checks):
            return tested
        if density != {"pass"}:
            return "The checks could neither confirm this nor find it wrong."
        if doubts == {"evidence"}:
            return "The posterior is right, but the log evidence could not be checked."
        if "model" in doubts:
            return f"The {claim} matches the model's density wherever that could be searched."
        if is_derived:
            return "The posterior was derived, but the draws could neither confirm nor refute it."
        return "The formula matches the model's density, but the draws cannot yet be judged."
    failed = [check for check in checks if check.status == "fail" and check.cause == cause]
    if cause == "model":
        return "The model contradicts itself."
    if len(parts := [each.part for each in findings_in(failed, OfTrace)]) == len(failed):
        return f"The trace does not match the model, in its {listed(parts, 4)}."
    if {check.kind for check in failed} == {"evidence"}:
        if density == {"pass"} and not is_derived:
            return (
                "The posterior matches the model's density, but the log evidence is not the "
                "model's."
            )
        return "The log evidence is not the model's."
    if cause == "mismatch":
        return f"The {claim} and the model are different distributions."
    if cause == "unknown":
        return f"The draws and the {claim} differ, and either could be wrong.{_to_tell(checks)}"
    if density == {"pass"} and not is_derived:
        return "The formula matches the model's density, so the draws are what is wrong."
    return "The draws do not come from the model's posterior."


def _to_tell(checks: Sequence[Check]) -> str:
    """What would show whether the draws or the claim is wrong, if the call has not done it."""
    if findings_in(checks, NoModel):
        return " To find out which, give the model too."
    if findings_in(checks, NoDensity):
        return " To find out which, claim the free variables as one joint distribution."
    return ""


def _without_reference(checks: Sequence[Check]) -> str:
    """What the model's own identities showed, if nothing else could test the draws."""
    passed = findings_in(checks, Identities, "pass")
    if not passed or all(check.topic is not NoReference for check in checks):
        return ""
    tested, kinds = passed[0], listed([f"{kind}s" for kind in passed[0].kinds])
    text = (
        "There is no reference to compare the draws with. They passed the model's own identities "
        f"for the {kinds} of {tested.numbers:,} of its {tested.size:,} numbers"
    )
    if tested.shift:
        text += f", which would have shown a mean shifted by about {tested.shift:.2g} sd"
    return f"{text}. Those tests are local, and cannot show a missed mode or a wrong tail."


def _agreement(checks: Sequence[Check], claim: str, given: bool) -> str:
    passed = [check for check in checks if check.status == "pass"]
    by_density = _by_density([c for c in checks if c.topic is OfEntry])
    sentences = [by_density] if by_density else []
    if reached := findings_in(passed, OfLength):
        resolution = max((each.resolution for each in reached), key=lambda each: each.variance)
        opening = (
            "The draws agree, and rule"
            if by_density
            else f"The draws agree with the {claim}, and rule"
        )
        caveat = FAR_TAILS * (resolution.scale == "scores" and (given or not by_density))
        sentences.insert(0 if given else len(sentences), f"{opening} out {resolution}.{caveat}")
    if limits := [check.limit or 0 for check in passed if check.topic is OfEvidence]:
        sentences.append(f"The log evidence is right to within {as_bound(max(limits))}.")
    return " ".join(sentences) or "Every check passed."


def _by_density(checks: Sequence[Check]) -> str:
    """What the density checks showed, if they settled every entry."""
    if not checks or any(check.status != "pass" for check in checks):
        return ""
    findings = findings_in(checks, OfEntry)
    if isinstance(first := findings[0], WasDerived):
        return f"The posterior was derived from the model, to within {as_bound(first.error)} sd."
    text = (
        "The formula matches the model's log density to within "
        f"{as_bound(max(c.limit or 0 for c in checks))}"
    )
    if settings := [each.settings for each in findings if each.settings]:
        more = " or more" * (len(settings) > 1)
        return f"{text}, at {min(settings):,}{more} values of what it is conditional on."
    masses = [each.mass for each in findings if each.mass is not None]
    if len(masses) < len(findings) or not any(masses):
        return f"{text}."
    text += (
        " at every point tested. Any region where it is wrong holds under "
        f"{percent(rounded_up(max(masses)))} of its probability"
    )
    if (untested := max(each.untested for each in findings)) > UNTESTED:
        return f"{text}, apart from {untested:.0%} that lies too near a bound to be tested."
    return f"{text}."
