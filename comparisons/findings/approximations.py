"""Whether a claim is the approximation that it says it is."""

from collections.abc import Sequence
from dataclasses import dataclass

from bayestwin.comparisons.checks import Check, Finding
from bayestwin.comparisons.words import as_bound, listed, percent


@dataclass(frozen=True)
class OfApproximation(Finding):
    """`part` is what was claimed, such as "mode of w" or "factor for tau"."""

    NAME = "{part}"
    part: str


@dataclass(frozen=True)
class FromOptimum(OfApproximation):
    """How far it is in a `mean`, in sd, and in a `variance`, as a fraction, where it has those.
    Each may be off by the `error`. A mode may lie `at_edge`: at a bound, or at a kink."""

    CODE = "approximation.distance"
    mean: float | None
    variance: float | None
    error: float
    is_estimated: bool = False
    at_edge: Sequence[str] = ()

    def detail(self, check: Check) -> str:
        sizes = [] if self.mean is None else [f"{self.mean:.2g} sd"]
        if self.variance is not None:
            sizes = [
                *(f"{size} in a mean" for size in sizes),
                f"{percent(self.variance)} in a variance",
            ]
        text = f"it is off by {' and '.join(sizes)}"
        method = "by quasi-Monte Carlo, " * self.is_estimated
        text += f" ({method}to within {as_bound(self.error)})"
        if self.at_edge:
            text += f", with {listed(self.at_edge, 4)} at a bound or a kink of the density"
        if check.status == "doubt":
            text += ". That is too rough to tell: ask for a coarser resolution"
        return text


class Saddle(OfApproximation):
    CODE, DETAIL = "approximation.saddle", "the density is level there, but rises on some sides"


class Impossible(OfApproximation):
    CODE, DETAIL = "approximation.impossible", "the model gives it no density at all"


class NoCurvature(OfApproximation):
    CODE = "approximation.no_curvature"
    DETAIL = "the density is flat there, or has a bound or a kink, so no Gaussian matches it"


class NoExpectation(OfApproximation):
    CODE = "approximation.no_expectation"
    DETAIL = (
        "the expected log density seems not to exist, because the factors reach where the model "
        "has no density, or have too heavy a tail"
    )
    REMEDY = "Give each variable a factor with its own range, such as a gamma for a precision"


class UnknownFamily(OfApproximation):
    CODE = "approximation.unknown_family"
    DETAIL = "it is not the best of all distributions, and its own family could not be searched"
    REMEDY = "Write it as a marginal and a conditional, each from a simpler family"


class UntestedConditional(OfApproximation):
    CODE = "approximation.conditional"
    DETAIL = "a conditional factor can be tested only where the model is conjugate"
    REMEDY = "To check the other factors, hold it still with given="


@dataclass(frozen=True)
class NotIntegrated(OfApproximation):
    CODE = "approximation.not_integrated"
    names: Sequence[str]

    def detail(self, check: Check) -> str:
        return (
            f"{listed(self.names, 4)} could not be integrated out. The other variables must be "
            "Gaussian together, or discrete, or each independent of the rest given those claimed"
        )


class TooMuchWork(OfApproximation):
    CODE, DETAIL = "approximation.too_large", "it would take too long to check"
    REMEDY = "Check the same formulas on fewer observations or variables, or raise max_seconds"


@dataclass(frozen=True)
class OwnEvidence(Finding):
    """The claimed log evidence against the approximation's own, which is called `title`."""

    CODE, NAME = "approximation.evidence", "log evidence"
    title: str
    claimed: float
    true: float

    def detail(self, check: Check) -> str:
        if check.limit is None:
            return f"{self.title} could not be computed"
        return (
            f"claimed {self.claimed:.10g}; {self.title} is {self.true:.10g}, a difference of "
            f"{check.value:.1e} where {check.limit:.1e} is allowed"
        )
