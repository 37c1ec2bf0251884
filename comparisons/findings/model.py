"""What a model shows when it is checked against itself."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayestwin.comparisons.checks import Check, Finding
from bayestwin.comparisons.findings.draws import Fault, size_of
from bayestwin.comparisons.words import setting


class OfGradient(Finding):
    NAME = "gradient"


@dataclass(frozen=True)
class RightGradient(OfGradient):
    CODE = "gradient.right"
    DETAIL = "at {points} points it is the slope of the log density, to within a fraction {limit:g}"
    points: int


class GradientUntested(OfGradient):
    CODE = "gradient.untested"
    DETAIL = "the log density is too rough for differences to give all its slopes"


@dataclass(frozen=True)
class WrongGradient(OfGradient):
    """The slopes are along the unconstrained coordinates of `label`."""

    CODE = "gradient.wrong"
    label: str
    given: float
    true: float
    point: Mapping[str, object]

    def detail(self, check: Check) -> str:
        given = "NaN" if np.isnan(self.given) else f"{self.given:.4g}"
        return (
            f"along {self.label}, the model's gradient is {given} where the slope of its log "
            f"density is {self.true:.4g}, at {setting(self.point)}"
        )


@dataclass(frozen=True)
class OfRandom(Finding):
    NAME = "random and logp of {variable}"
    variable: str


@dataclass(frozen=True)
class RandomAndLogp(OfRandom):
    CODE = "random.worst"
    worst: Fault
    count: int

    def detail(self, check: Check) -> str:
        if check.status == "pass":
            return f"over {self.count:,} draws, the worst test is at {size_of(check)}"
        way = "higher" if self.worst.is_too_high else "lower"
        return (
            f"the {self.worst.statistic} of {self.variable} is {way} in the draws of its random "
            f"than its logp allows ({size_of(check)})"
        )


@dataclass(frozen=True)
class RandomInRange(OfRandom):
    CODE = "random.share"
    low: float
    high: float
    seen: float
    expected: float

    def detail(self, check: Check) -> str:
        return (
            f"its random puts {self.seen:.1%} of the draws between {self.low:.4g} and "
            f"{self.high:.4g}, and its logp {self.expected:.1%} ({size_of(check)})"
        )


class ImpossibleRandom(OfRandom):
    CODE, DETAIL = "random.impossible", "its logp is not finite at {value:.0%} of its own draws"


class OtherNormaliser(OfRandom):
    CODE = "random.normaliser"

    def detail(self, check: Check) -> str:
        return (
            "its logp and its random do not change in the same way with their parameters, as when "
            f"the logp lacks a normalising term ({size_of(check)})"
        )


@dataclass(frozen=True)
class RandomUntested(OfRandom):
    CODE, DETAIL = "random.untested", "they were not compared, because {reason}"
    reason: str
