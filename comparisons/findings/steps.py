"""What a check of a sampler's steps can find."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from bayestwin.comparisons.checks import Check, Finding
from bayestwin.comparisons.findings.draws import SecondRun
from bayestwin.comparisons.resolution import Resolution
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.words import listed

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


def ruled_out_by_steps(resolution: Resolution) -> str:
    mean, variance, _ = resolution.shown
    if math.isfinite(resolution.variance):
        return f"a mean off by {mean} or a conditional variance off by {variance}"
    return f"a shift of {mean} in the mean of any test function"


def direction_of(drift: Drift) -> str:
    return f"{'raises' if drift.second > 0 else 'lowers'} {described(drift.statistic)}"


def size_of_drift(drift: Drift) -> str:
    return (
        f"{direction_of(drift)}, by {abs(drift.first):.1f} standard errors in a first run and "
        f"{abs(drift.second):.1f} in an independent second run of {drift.replicates:,} replicates"
    )


def subject_of_steps(steps: Sequence[str]) -> str:
    if not steps[0]:
        return "The step"
    return f"The step{'s' * (len(steps) > 1)} {listed([repr(name) for name in steps])}"


@dataclass(frozen=True)
class OfStep(Finding):
    """`step` is "" for one that was given alone."""

    step: str

    def name(self) -> str:
        return f"step {self.step}" if self.step else "step"


class UnusedGenerator(OfStep):
    CODE = "rng.unused"
    DETAIL = (
        "it gives the same result whatever `rng` is, so its replicates are not independent draws. "
        "Take every random number from `rng`, and do not make a generator with a fixed seed inside "
        "the step"
    )


class OtherRandomness(OfStep):
    CODE = "rng.other_source"
    DETAIL = (
        "it gives different results for the same state, data and `rng`, so it has another source "
        "of randomness, or remembers earlier calls. Take every random number from `rng` (in SciPy, "
        "pass `random_state=rng`), and turn off any adaptation"
    )


@dataclass(frozen=True)
class Tried(OfStep):
    """It was called `sweeps` times in each replicate, and `changed` these variables."""

    replicates: int
    sweeps: int
    changed: Sequence[str]


class NeverMoves(Tried):
    CODE = "step.never_moves"
    DETAIL = (
        "it left the state as it was in all {replicates:,} replicates, so there is nothing to "
        "test. Return the new values, and check that a proposal can be accepted"
    )


@dataclass(frozen=True)
class KeepsPosterior(Tried):
    CODE = "step.keeps"
    functions: int
    resolution: Resolution

    def detail(self, check: Check) -> str:
        return (
            f"it updates {listed(self.changed)}. In {self.replicates:,} replicates, the largest "
            f"mean change among {self.functions:,} test functions was {check.value:.1f} standard "
            f"errors. That rules out {ruled_out_by_steps(self.resolution)}"
        )


@dataclass(frozen=True)
class Drifts(Tried):
    CODE = "step.drifts"
    drifts: Sequence[Drift]

    def detail(self, check: Check) -> str:
        limit = f"The limit for the second run is {check.limit:.1f}"
        return f"it {size_of_drift(self.drifts[0])}. {limit}"


@dataclass(frozen=True)
class MayDrift(Tried):
    CODE = "step.unsettled"
    drift: Drift

    def detail(self, check: Check) -> str:
        return (
            f"it may be slightly wrong. It {size_of_drift(self.drift)}, which is short of the "
            f"limit of {check.limit:.1f}. Ask for a finer `mean_resolution`, with more "
            "`max_seconds`, to settle it"
        )


@dataclass(frozen=True)
class TooFewReplicates(Tried):
    CODE = "step.out_of_time"
    DETAIL = (
        "time ran out after {replicates:,} replicates, which rule out only {resolution}, where "
        "{needed.mean_resolution:g} sd and {needed.variance_resolution:.0%} are needed. Raise "
        "`max_seconds`, or build the model with fewer rows"
    )
    resolution: Resolution
    needed: Settings


@dataclass(frozen=True)
class BarelyMoves(Tried):
    CODE = "step.barely_moves"
    sluggish: Sequence[str]

    def detail(self, check: Check) -> str:
        return (
            f"it moves {listed(self.sluggish)} so little, or so rarely, that a step aimed a whole "
            "standard deviation away could have passed too. Tune its proposal to the prior's data "
            f"sets, or change `sweeps` from {self.sweeps}"
        )


@dataclass(frozen=True)
class StepCleared(SecondRun):
    CODE = "confirmation.cleared"
    DETAIL = (
        "a few test functions stood out in the first run, which can happen by chance. In "
        "{replicates:,} new replicates none failed (at most {value:.1f} standard errors in the "
        "same direction; the limit is {limit:.1f})"
    )
    step: str
    replicates: int

    def name(self) -> str:
        return f"second run of step {self.step}" if self.step else self.NAME


@dataclass(frozen=True)
class Misuse:
    """A way in which a step that failed may have been set up wrongly, with these variables."""

    TEXT: ClassVar[str]
    step: str
    names: Sequence[str]

    def __str__(self) -> str:
        words = {"step": subject_of_steps([self.step]), "names": listed(self.names)}
        return self.TEXT.format(**vars(self) | words)


class IgnoresData(Misuse):
    TEXT = (
        "{step} gives the same result whatever `data` holds for {names}. Each replicate has its "
        "own simulated data, so the step must read them from `data`, and work out any sums of them "
        "afresh."
    )


class NotReturned(Misuse):
    TEXT = (
        "{step} changes {names} in place, but does not return it. Only what a step returns counts "
        "as its new state."
    )


@dataclass(frozen=True)
class PassesIfCollapsed(Misuse):
    TEXT = (
        "{step} does not read {names}, and it passes with integrated_out={integrated_out}. If it "
        "is meant as a collapsed step, give that option, and draw {names} afresh before any other "
        "step reads it."
    )
    integrated_out: Sequence[str]
