"""Whether draws are sound, and which sampler made them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bayestwin.comparisons.checks import Check, Finding
from bayestwin.comparisons.words import percent, setting


class Mixing(Finding):
    NAME = "R-hat"


@dataclass(frozen=True)
class LargestRhat(Mixing):
    CODE, DETAIL = "rhat.largest", "the largest is {value:.3f}, for {label}"
    REMEDY = (
        "It should be at most {limit:g}. The chains have not mixed: run them longer, or look for a "
        "second mode"
    )
    label: str


class NoRhat(Mixing):
    """Every other figure from such chains is meaningless too."""


@dataclass(frozen=True)
class StuckChain(NoRhat):
    CODE = "rhat.stuck"
    DETAIL = (
        "chain {chain} is stuck: {label} never moves from {at:.4g}. Check its starting point and "
        "step size"
    )
    chain: int
    label: str
    at: float


class CopiedChains(NoRhat):
    CODE = "rhat.copies"
    DETAIL = "some chains are copies of one another. Give each chain its own seed"


@dataclass(frozen=True)
class EffectiveSize(Finding):
    CODE, NAME = "ess.least", "ESS"
    DETAIL = (
        "the lowest effective sample size is {of_means:,.0f} for a mean and {of_variances:,.0f} "
        "for a variance"
    )
    REMEDY = "At least {limit:g} is needed. Draw more, or improve the mixing"
    of_means: float
    of_variances: float


@dataclass(frozen=True)
class Divergences(Finding):
    CODE, NAME = "divergences.share", "divergences"
    DETAIL = "{count:,} of {total:,} transitions diverged"
    REMEDY = "The sampler cannot reach part of the posterior: reparametrise, or take smaller steps"
    count: int
    total: int

    def detail(self, check: Check) -> str:
        return _share_of_transitions(self, check)


@dataclass(frozen=True)
class TreeDepth(Finding):
    CODE, NAME = "depth.share", "tree depth"
    DETAIL = "{count:,} of {total:,} transitions reached the greatest depth"
    REMEDY = "Trajectories are being cut short: rescale or reparametrise the model"
    count: int
    total: int

    def detail(self, check: Check) -> str:
        return _share_of_transitions(self, check)


def _share_of_transitions(finding: Divergences | TreeDepth, check: Check) -> str:
    text = finding.DETAIL.format(**vars(finding))
    if check.status == "pass" or check.value is None or check.limit is None:
        return text
    return f"{text} ({percent(check.value)}; at most {percent(check.limit)} may). {finding.REMEDY}"


class Energy(Finding):
    CODE, NAME, DETAIL = "bfmi.least", "BFMI", "the lowest of any chain is {value:.2f}"
    REMEDY = (
        "It should be at least {limit:g}. The sampler moves slowly between energy levels: "
        "reparametrise heavy tails or funnels"
    )


@dataclass(frozen=True)
class Unrecorded(Finding):
    DETAIL = "the draws do not record {statistic!r}"
    statistic: str


class DivergencesUnrecorded(Unrecorded):
    CODE, NAME = "divergences.unrecorded", Divergences.NAME


class TreeDepthUnrecorded(Unrecorded):
    CODE, NAME = "depth.unrecorded", TreeDepth.NAME


class EnergyUnrecorded(Unrecorded):
    CODE, NAME = "bfmi.unrecorded", Energy.NAME


@dataclass(frozen=True)
class Weights(Finding):
    CODE, NAME = "weights.tail", "weights"
    DETAIL = "they are worth {worth:,.0f} draws, and their tail has Pareto shape {value:.2f}"
    REMEDY = "That tail is too heavy for error bars. Use a wider proposal, with heavier tails"
    worth: float


@dataclass(frozen=True)
class MissedMode(Finding):
    CODE, NAME = "modes.missed", "modes"
    point: Mapping[str, object]
    mass: float

    def detail(self, check: Check) -> str:
        return (
            f"the model has a mode at {setting(self.point)}, with about {self.mass:.0%} of its "
            "mass, that the draws never visit. Use a sampler that crosses between modes, or break "
            "the symmetry"
        )


@dataclass(frozen=True)
class DigitsAtBound(Finding):
    CODE, NAME = "bound.digits", "digits at a bound"
    DETAIL = (
        "the claim puts {mass:.2%} of its mass so near a bound that double precision cannot tell "
        "the values apart, and NUTS cannot follow it there. Make a claim that the density can "
        "settle"
    )
    mass: float


@dataclass(frozen=True)
class TimeUp(Finding):
    CODE, NAME = "time.up", "time"
    DETAIL = (
        "sampling stopped at max_seconds = {seconds:g}. Allow more time, or ask for a coarser "
        "resolution"
    )
    seconds: float


@dataclass(frozen=True)
class PassedOver:
    """A sampler that could not run because of this `error`, or with none, that was unhealthy."""

    title: str
    error: str | None = None


def passed_over(samplers: Sequence[PassedOver]) -> str:
    return "; ".join(
        f"{each.title} was unhealthy"
        if each.error is None
        else f"{each.title} could not run: {each.error}"
        for each in samplers
    )


@dataclass(frozen=True)
class SamplerChosen(Finding):
    CODE, NAME = "sampler.chosen", "sampler"
    title: str
    others: Sequence[PassedOver]

    def detail(self, check: Check) -> str:
        return f"{self.title} ({passed_over(self.others)})" if self.others else self.title
