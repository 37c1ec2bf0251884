"""What draws show of a claim or of the model, and why there are none if there are none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bayestwin.comparisons.checks import Check, Finding
from bayestwin.comparisons.findings.health import PassedOver, passed_over
from bayestwin.comparisons.resolution import Resolution
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.words import percent

# The shares of a right claim's draws that are counted in each tail, and in the middle.
TAIL, MIDDLE = 0.01, 0.5
MOMENTS = {
    "mean": "the mean of {}",
    "square": "the mean square of {}",
    "product": "the correlation of {}",
    "pooled": "the average mean square",
    "spread": "the spread of {}",
    "pooled spread": "the average spread",
    "low": f"the share of {{}} below its {TAIL:.0%} point",
    "high": f"the share of {{}} above its {1 - TAIL:.0%} point",
    "middle": f"the share of {{}} in its middle {MIDDLE:.0%}",
}
SETTLED = "none were made, because the density settles the claim"
CHAIN_RULE = (
    "For a step that integrates variables out, also claim their own conditional given all the "
    "rest. The density can then settle both"
)
POINT_MASS = (
    "the prior of {} puts probability on a single value, which neither a density nor NUTS can "
    "follow. Write it with a Bernoulli switch, or as a Deterministic that clips a continuous "
    "variable"
)


def size_of(check: Check) -> str:
    return f"{check.value:.3g} standard errors, where the limit is {check.limit:.3g}"


@dataclass(frozen=True)
class Moment:
    """One statistic of standardised draws. Its `kind` is a key of `MOMENTS`."""

    kind: str
    labels: Sequence[str]

    def __str__(self) -> str:
        return MOMENTS[self.kind].format(" and ".join(self.labels))


@dataclass(frozen=True)
class WorstMoment(Finding):
    """Of the `count` in one family."""

    count: int
    moment: Moment
    observed: float
    expected: float

    def detail(self, check: Check) -> str:
        among = f"; the worst of {self.count:,} tests" if self.count > 1 else ""
        return (
            f"with the draws standardised by the claim, {self.moment} is {self.observed:.4g} and "
            f"should be {self.expected:.4g} ({size_of(check)}{among})"
        )


class Means(WorstMoment):
    CODE, NAME = "means.worst", "means"


class Covariance(WorstMoment):
    CODE, NAME = "covariance.worst", "covariance"


class PooledVariance(WorstMoment):
    CODE, NAME = "pooled.worst", "pooled variance"


class Tails(WorstMoment):
    CODE, NAME = "tails.worst", "tails"


@dataclass(frozen=True)
class OfRange(Finding):
    NAME = "range of {entry}"
    entry: str


class OutsideRange(OfRange):
    CODE, DETAIL = "range.outside", "{value:,.0f} draws lie outside the range that the claim allows"


class RoundedOutside(OfRange):
    CODE = "range.rounded"
    DETAIL = f"{OutsideRange.DETAIL}, but they were rounded. Keep every digit"


@dataclass(frozen=True)
class WildDraws(OfRange):
    CODE = "range.wild"
    DETAIL = "{value:,.0f} of the draws lie more than {sd:g} sd out in the claim's tails"
    sd: float


@dataclass(frozen=True)
class OfLength(Finding):
    """So many draws reached this `resolution`, where that of the settings was `asked` for."""

    NAME = "resolution"
    count: int
    resolution: Resolution
    asked: Settings

    @property
    def aim(self) -> str:
        return f"{self.asked.mean_resolution:g} sd and {percent(self.asked.variance_resolution)}"

    def _fell_short(self, remedy: str) -> str:
        smallest = f"The smallest that they would show is {self.resolution}"
        return f"{self.count:,} draws could miss small errors. {smallest}. {remedy}"


class LongEnough(OfLength):
    CODE, DETAIL = "resolution.reached", "{count:,} draws would show {resolution}"


@dataclass(frozen=True)
class TooFew(OfLength):
    CODE = "resolution.too_few"
    more: float

    def detail(self, check: Check) -> str:
        more = int(float(f"{self.more:.2g}"))
        return self._fell_short(f"Reaching {self.aim} needs about {more:,} more draws")


@dataclass(frozen=True)
class TooRounded(OfLength):
    CODE = "resolution.rounded"
    rounding: float

    def detail(self, check: Check) -> str:
        return self._fell_short(
            f"They were rounded, by up to {self.rounding:.2g} sd, which is too coarse for "
            f"{self.aim}: save them with more digits"
        )


@dataclass(frozen=True)
class ClaimTooRough(OfLength):
    CODE = "resolution.claim_error"
    error: float

    def detail(self, check: Check) -> str:
        return self._fell_short(
            f"The claim's own numerical error, up to {self.error:.2g} sd, is too large for "
            f"{self.aim}: centre and scale the problem, or ask for a coarser resolution"
        )


class TooVariable(OfLength):
    CODE = "resolution.too_variable"

    def detail(self, check: Check) -> str:
        return self._fell_short(
            "They vary more than the claim allows for, which widens their errors"
        )


@dataclass(frozen=True)
class Fault:
    """How draws differ from the model's posterior. A label of None stands for the log density.
    `correlations` are those of the draws and of the posterior, if they are known."""

    statistic: Literal["mean", "spread", "correlation", "sizes"]
    labels: Sequence[str | None]
    is_too_high: bool
    is_given_the_rest: bool = False
    correlations: Sequence[float] = ()

    def __str__(self) -> str:
        names = " and ".join(label or "the log density" for label in self.labels)
        given = ", given the other numbers," if self.is_given_the_rest else ""
        subject = {
            "mean": f"the mean of {names}{given}",
            "spread": f"the spread of {names}{given}",
            "correlation": f"the correlation of {names}",
            "sizes": f"the tendency of {names} to be extreme together",
        }[self.statistic]
        way = "higher" if self.is_too_high else "lower"
        text = f"{subject} is {way} in the draws than the model allows"
        if self.correlations and self.statistic == "correlation":
            text += ", about {:.2f} against {:.2f}".format(*self.correlations)
        return text

    def as_failure(self, check: Check, tests: int, is_rounded: bool) -> str:
        remedy = ". The draws were rounded coarsely: save more digits" if is_rounded else ""
        return f"{self} ({size_of(check)}; the worst of {tests:,} tests){remedy}"


@dataclass(frozen=True)
class JointDistribution(Finding):
    """A correlation that is off by `shown` would have failed."""

    CODE, NAME = "joint.worst", "joint distribution"
    worst: Fault
    tests: int
    shown: float
    is_rounded: bool

    def detail(self, check: Check) -> str:
        if check.status != "pass":
            return self.worst.as_failure(check, self.tests, self.is_rounded)
        return (
            f"the worst of {self.tests:,} tests is at {size_of(check)}. A correlation off by about "
            f"{self.shown:.2g} would have shown"
        )


class AgainstModel(Finding):
    NAME = "draws against the model"


@dataclass(frozen=True)
class Identities(AgainstModel):
    """They covered these `kinds` of statistic, for so many `numbers` of a model of this `size`. A
    mean that is off by `shift` would have failed."""

    CODE = "identities.worst"
    worst: Fault
    tests: int
    count: int
    is_rounded: bool
    kinds: Sequence[str]
    numbers: int
    size: int
    shift: float

    def detail(self, check: Check) -> str:
        if check.status != "pass":
            return self.worst.as_failure(check, self.tests, self.is_rounded)
        return (
            f"over {self.count:,} draws, the worst of {self.tests:,} tests is at {size_of(check)}"
        )


@dataclass(frozen=True)
class ImpossibleDraws(AgainstModel):
    CODE = "identities.impossible"
    DETAIL = "the model has zero density at {value:,.0f} of {count:,} draws"
    count: int


class AllOnBounds(AgainstModel):
    CODE, DETAIL = "identities.on_bounds", "they all lie on a bound of the model"


@dataclass(frozen=True)
class TiedNumbers(AgainstModel):
    CODE = "identities.tied"
    DETAIL = (
        "the correlation of {first} and {second} is {correlation:.0f} in the draws, which the "
        "model does not allow ({value:.3g} standard errors)"
    )
    first: str
    second: str
    correlation: float


@dataclass(frozen=True)
class MissingVariables(AgainstModel):
    CODE = "identities.missing"
    names: Sequence[str]

    def detail(self, check: Check) -> str:
        remedy = ", so nothing shows that they are the model's. Give every free variable"
        return f"they lack {', '.join(self.names)}{remedy if check.status == 'doubt' else ''}"


@dataclass(frozen=True)
class NoIdentities(AgainstModel):
    """These variables have point masses."""

    CODE = "identities.point_mass"
    names: Sequence[str]

    def detail(self, check: Check) -> str:
        return POINT_MASS.format(", ".join(self.names))


@dataclass(frozen=True)
class Runaway(Finding):
    CODE, NAME = "runaway.fall", "runaway"

    def detail(self, check: Check) -> str:
        how = f"by {check.value:.3g}" if (check.value or 0) < 1e299 else "to −∞"
        return f"its chains run away from the target: the log density falls {how}"


class SecondRun(Finding):
    NAME = "second run"

    def _conclusion(self, check: Check) -> str:
        return "so the fault is real" if check.status == "fail" else "so the first was chance"


class SecondRunUnsound(SecondRun):
    CODE = "confirmation.unsound"
    DETAIL = (
        "the sampler failed a test, and a second run was too short or too unhealthy to confirm "
        "that. Allow more time, or reparametrise the model"
    )


@dataclass(frozen=True)
class MomentRetested(SecondRun):
    CODE = "confirmation.statistic"
    moment: Moment
    first: float
    rate: float

    def detail(self, check: Check) -> str:
        return (
            f"in a first run, {self.moment} was off by {self.first:.3g} standard errors. In an "
            f"independent run it was off by {check.value:.3g} in that direction, where the limit "
            f"is {check.limit:.3g} at a rate of {self.rate:g}, {self._conclusion(check)}"
        )


@dataclass(frozen=True)
class CheckRetested(SecondRun):
    CODE = "confirmation.check"
    first: Check

    def detail(self, check: Check) -> str:
        again = "it failed again" if check.status == "fail" else "it passed"
        return (
            f"a first run failed the check of {self.first.name} ({self.first.detail}). In an "
            f"independent run {again}, {self._conclusion(check)}"
        )


@dataclass(frozen=True)
class NoReference(Finding):
    """`obstacle` is why the posterior could not be derived, if that was tried."""

    CODE, NAME = "moments.no_reference", "moments"
    obstacle: str = ""

    def detail(self, check: Check) -> str:
        remedy = self.obstacle or "Give a distribution"
        return f"there is nothing to compare the draws with. {remedy}"


class NoDraws(Finding):
    NAME = "draws"


class NotAskedFor(NoDraws):
    CODE, DETAIL = "draws.not_asked", "none were made, because sample=False was given"


class Settled(NoDraws):
    CODE, DETAIL = "draws.settled", SETTLED


class SettledAndDiscrete(NoDraws):
    CODE, DETAIL = "draws.discrete", f"{SETTLED}, and NUTS cannot move discrete variables"


class SettledWishart(NoDraws):
    CODE, DETAIL = "draws.wishart", f"{SETTLED}, and NUTS for a Wishart takes minutes to compile"


class SettledAndLarge(NoDraws):
    CODE = "draws.many_rows"
    DETAIL = f"{SETTLED}, and with so much data NUTS runs only if you ask for a resolution"


class SettledAtBound(NoDraws):
    CODE, DETAIL = "draws.digits_at_bound", f"{SETTLED}, and NUTS would lose its digits at a bound"


class SettledConditional(NoDraws):
    CODE, DETAIL = "draws.conditional", f"{SETTLED} at many values of what is given"


class SettledUnnormalised(NoDraws):
    CODE, DETAIL = "draws.unnormalised", f"{SETTLED}, which is itself a density"


@dataclass(frozen=True)
class TooLargeToSample(NoDraws):
    CODE = "draws.too_large"
    DETAIL = (
        "none were made, because the model has {count:,} numbers and at most {most:,} can be "
        "sampled. To test draws, give your own"
    )
    count: int
    most: int


@dataclass(frozen=True)
class PointMassInTheWay(NoDraws):
    CODE = "draws.point_mass"
    names: Sequence[str]

    def detail(self, check: Check) -> str:
        return POINT_MASS.format(", ".join(self.names))


@dataclass(frozen=True)
class NoSamplerRan(NoDraws):
    CODE = "draws.no_sampler"
    tried: Sequence[PassedOver]

    def detail(self, check: Check) -> str:
        others = passed_over(self.tried) or "it has no gradient, and many numbers"
        return (
            f"none were made, because no sampler could run on this model ({others}). To test "
            "draws, give your own"
        )


@dataclass(frozen=True)
class Untestable(NoDraws):
    CODE = "draws.untestable"
    entry: str
    is_conditional: bool

    def detail(self, check: Check) -> str:
        remedy = "Claim all that it depends on together, or give a normalised distribution"
        return (
            f"the density cannot settle {self.entry}, and draws can test a log density only for "
            f"one continuous number. {CHAIN_RULE if self.is_conditional else remedy}"
        )


@dataclass(frozen=True)
class DrawsNeeded(NoDraws):
    CODE = "draws.needed"
    entries: Sequence[str]
    for_evidence: bool
    for_conditional: bool

    def detail(self, check: Check) -> str:
        what = ", ".join([*self.entries, *["the log evidence"] * self.for_evidence])
        remedy = "This needs draws: call check again without sample=False"
        return f"the density alone cannot settle {what}. " + (
            CHAIN_RULE if self.for_conditional else remedy
        )
