"""The words for a check of a sampler's steps."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Literal

from bayestwin.comparisons.checks import Check, Finding, decide
from bayestwin.comparisons.draws.resolution import Resolution

QUANTITIES = {
    "value": "{element}",
    "term": "the log density of {name}",
    "total": "the joint log density",
    "slope": "the log density's slope in {element}",
    "residual": "the residual of {element} given the other numbers",
    "count": "the number of elements of {name} that equal {other}",
    "sharing": "the number of equal pairs in {name}",
    "runs": "the number of equal neighbours in {name}",
    "kinship": "the agreement among related elements of {name}",
    "matching": "the agreement between {name} and {other}",
    "separation": "the share of the variance of {other} that {name} explains",
}
TEMPLATES = {
    "rng.unused": "it gives the same result whatever `rng` is, so its replicates are not "
    "independent draws. Take every random number from `rng`, and do not make a generator with a "
    "fixed seed inside the step",
    "rng.other_source": "it gives different results for the same state, data and `rng`, so it "
    "has another source of randomness, or remembers earlier calls. Take every random number from "
    "`rng` (in SciPy, pass `random_state=rng`), and turn off any adaptation",
    "step.never_moves": "it left the state as it was in all {replicates:,} replicates, so there is "
    "nothing to test. Return the new values, and check that a proposal can be accepted",
}
CAUSES = {
    "cause.ignores_data": "{Step} gives the same result whatever `data` holds for {names}. Each "
    "replicate has its own simulated data, so the step must read them from `data`, and work out "
    "any sums of them afresh.",
    "cause.not_returned": "{Step} changes {names} in place, but does not return it. Only what a "
    "step returns counts as its new state.",
    "cause.collapsed": "{Step} does not read {names}, and it passes with "
    "integrated_out={integrated_out}. If it is meant as a collapsed step, give that option, and "
    "draw {names} afresh before any other step reads it.",
}
NOT_MIXING = "This does not test mixing: a step can pass and still explore the posterior slowly."
# A hint lists this many of the test functions that failed.
MOST_LISTED = 3


@dataclass(frozen=True)
class Quantity:
    """A number computed from the variable `name`. `kind` is a key of `QUANTITIES`."""

    kind: str
    name: str
    other: str = ""
    element: str = ""

    @property
    def whole(self) -> "Quantity":
        """The same for all the variable's elements together."""
        return replace(self, element=f"the elements of {self.name}")


@dataclass(frozen=True)
class Statistic:
    """A test function: a quantity's normal score, its square, or the product of two."""

    kind: Literal["mean", "spread", "product"]
    quantities: tuple[Quantity, ...]

    @property
    def is_plain(self) -> bool:
        return self.kind != "product" and self.quantities[0].kind == "value"


@dataclass(frozen=True)
class Drift:
    """A test function's mean change in two independent runs, in standard errors."""

    statistic: Statistic
    first: float
    second: float
    replicates: int


def described(statistic: Statistic) -> str:
    names = [QUANTITIES[each.kind].format(**vars(each)) for each in statistic.quantities]
    if statistic.kind == "product":
        return f"the correlation of {names[0]} with {names[1]}"
    if statistic.kind == "mean" and statistic.quantities[0].kind != "value":
        return names[0]
    return f"the {statistic.kind} of {names[0]}"


def worded(check: Check) -> Check:
    """With its name and detail."""
    step = check.facts["step"]
    name = f"step {step}" if step else "step"
    if check.topic == "confirmation":
        name = f"second run of {name}" if step else "second run"
    return replace(check, name=name, detail=_detail(check))


def meaning(checks: Sequence[Check], variables: Sequence[str]) -> str:
    """The sentences that open the result. `variables` are the model's free ones."""
    verdict, _ = decide(checks)
    if verdict == "agree":
        return _agreement([check for check in checks if check.code == "step.keeps"], variables)
    status = "fail" if verdict == "disagree" else "doubt"
    names = [check.facts["step"] for check in checks if check.status == status]
    if verdict == "inconclusive":
        return f"{_subject(names)} could be neither confirmed nor found wrong."
    verb = "do" if len(names) > 1 else "does"
    return f"{_subject(names)} {verb} not leave the model's posterior unchanged."


def hints(checks: Sequence[Check], causes: Sequence[Finding]) -> list[str]:
    sentences = [
        CAUSES[cause.code].format(
            Step=_subject([cause["step"]]),
            names=_listed(cause["names"]),
            integrated_out=cause.facts.get("integrated_out"),
        )
        for cause in causes
    ]
    failed = [check for check in checks if check.status == "fail"]
    for check in failed:
        step = check.facts["step"]
        drifts = sorted(check.facts["drifts"], key=lambda drift: not drift.statistic.is_plain)
        first, *others = drifts[:MOST_LISTED]
        text = f"{_subject([step])} {_drift(first)}."
        if others:
            text += f" It also {_listed([_direction(drift) for drift in others])}."
        sentences.append(text)
        if not step and len(check.facts["changed"]) > 1 and not causes:
            sentences.append(
                "To find which update is wrong, give them separately, as a dict of named steps. If "
                "each passes alone, look at how the sweep joins them: each must read the newest "
                "values of the others."
            )
    # Doubts are listed with an inconclusive result anyway.
    doubts = [check for check in checks if check.status == "doubt" and failed]
    return [*sentences, *(worded(check).sentence for check in doubts)]


def method(replicates: int, sweeps: int, integrated_out: Sequence[str]) -> str:
    text = (
        f"Each of {replicates:,} replicates draws the parameters from the prior, and then data "
        "given those, which makes the parameters an exact posterior draw. The step is called "
        f"{_times(sweeps)}. If it is right, no function of the parameters and data changes on "
        "average."
    )
    return (
        f"{text} No test function involves {_listed(integrated_out)}." if integrated_out else text
    )


def coarsest(checks: Sequence[Check]) -> Resolution:
    """What holds for all the steps that passed."""
    reached = [check.facts["resolution"] for check in checks if check.code == "step.keeps"]
    return Resolution(*map(max, zip(*map(astuple, reached), strict=True)))


def _agreement(passed: Sequence[Check], variables: Sequence[str]) -> str:
    subject = f"Each of the {len(passed)} steps" if len(passed) > 1 else "The step"
    text = (
        f"{subject} leaves the posterior unchanged, on data simulated from the prior. After "
        f"{_calls(passed[0].facts['sweeps'])} from an exact draw, and averaged over those data, "
        f"this rules out {_ruled_out(coarsest(passed))}."
    )
    changed = {name for check in passed for name in check.facts["changed"]}
    if still := [name for name in variables if name not in changed]:
        text += f" Nothing updated {_listed(still)}."
    return f"{text} {NOT_MIXING}"


def _ruled_out(resolution: Resolution) -> str:
    mean, variance, _ = resolution.shown
    if math.isfinite(resolution.variance):
        return f"a mean off by {mean} or a conditional variance off by {variance}"
    return f"a shift of {mean} in the mean of any test function"


def _detail(check: Check) -> str:
    facts = check.facts
    if check.code == "step.keeps":
        return (
            f"it updates {_listed(facts['changed'])}. In {facts['replicates']:,} replicates, the "
            f"largest mean change among {facts['functions']:,} test functions was "
            f"{check.value:.1f} standard errors. That rules out {_ruled_out(facts['resolution'])}"
        )
    if check.code == "step.drifts":
        return f"it {_drift(facts['drifts'][0])}. The limit for the second run is {check.limit:.1f}"
    if check.code == "step.unsettled":
        return (
            f"it may be slightly wrong. It {_drift(facts['drifts'][0])}, which is short of the "
            f"limit of {check.limit:.1f}. Ask for a finer `mean_resolution`, with more "
            "`max_seconds`, to settle it"
        )
    if check.code == "confirmation.cleared":
        return (
            "a few test functions stood out in the first run, which can happen by chance. In "
            f"{facts['drifts'][0].replicates:,} new replicates none failed (at most "
            f"{check.value:.1f} standard errors in the same direction; the limit is "
            f"{check.limit:.1f})"
        )
    if check.code == "step.out_of_time":
        return (
            f"time ran out after {facts['replicates']:,} replicates, which rule out only "
            f"{facts['resolution']}, where {facts['mean_resolution']:g} sd and "
            f"{facts['variance_resolution']:.0%} are needed. Raise `max_seconds`, or build the "
            "model with fewer rows"
        )
    if check.code == "step.barely_moves":
        return (
            f"it moves {_listed(facts['sluggish'])} so little, or so rarely, that a step aimed a "
            "whole standard deviation away could have passed too. Tune its proposal to the prior's "
            f"data sets, or change `sweeps` from {facts['sweeps']}"
        )
    return TEMPLATES[check.code].format(**facts)


def _direction(drift: Drift) -> str:
    return f"{'raises' if drift.second > 0 else 'lowers'} {described(drift.statistic)}"


def _drift(drift: Drift) -> str:
    return (
        f"{_direction(drift)}, by {abs(drift.first):.1f} standard errors in a first run and "
        f"{abs(drift.second):.1f} in an independent second run of {drift.replicates:,} replicates"
    )


def _subject(steps: Sequence[str]) -> str:
    if not steps[0]:
        return "The step"
    return f"The step{'s' * (len(steps) > 1)} {_listed([repr(name) for name in steps])}"


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _calls(count: int) -> str:
    return "one call" if count == 1 else f"{count} calls"
