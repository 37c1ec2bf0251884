"""What a comparison of two models can find: its checks, and where and why the models differ.

A `model` is "first" or "second".
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bayestwin.comparisons.checks import Check, Finding
from bayestwin.comparisons.findings.draws import Moment, NoDraws, OfLength, size_of
from bayestwin.comparisons.findings.slips import Remark, Slip, Suspect
from bayestwin.comparisons.words import listed, percent, setting

OTHER = {"first": "second", "second": "first"}
OTHERS_DECIDE = "so the posteriors themselves must be compared"
POWERS = {
    2: "its square",
    0.5: "its square root",
    -2: "one over its square",
    -0.5: "one over its square root",
    -1: "its reciprocal",
}


def of_model(check: Check, model: str) -> Check:
    """One model's own check, such as of its sampler's health."""
    return replace(check, name=f"{check.name} of the {model} model")


def _allowed(check: Check) -> str:
    too_wide = ", which is too wide to confirm anything" if check.status == "skipped" else ""
    return f"{check.limit:.1e} is allowed{too_wide}"


class OfDensities(Finding):
    NAME = "log densities"


@dataclass(frozen=True)
class DensitiesAtPoints(OfDensities):
    """A share of the plausible points was `lost`. `integrated` has each model's extra variables."""

    CODE = "equivalence.points"
    points: int
    lost: float = 0.0
    integrated: Mapping[str, Sequence[str]] = field(default_factory=dict)
    has_jacobian: bool = False

    def detail(self, check: Check) -> str:
        removed = "a constant and the Jacobian" if self.has_jacobian else "a constant"
        text = (
            f"at {self.points:,} points from both posteriors and both priors, they differ by up to "
            f"{check.value:.1e} after removing {removed}, relative to their fall from a typical "
            f"point, and counting for less where both are very low; {_allowed(check)}"
        )
        for model, names in self.integrated.items():
            text += f". In the {model} model, {listed(names, 8)} was integrated out exactly"
        if self.lost:
            lost = percent(self.lost)
            text += f". {lost} of the likely points had lost their digits, and were left out"
        return text


@dataclass(frozen=True)
class OnlyOneHasMass(OfDensities):
    CODE = "equivalence.support"
    model: str
    point: Mapping[str, object]

    def detail(self, check: Check) -> str:
        return (
            f"the {self.model} model has mass at {setting(self.point)}, where the "
            f"{OTHER[self.model]} has zero density. Compare their bounds and constraints"
        )


@dataclass(frozen=True)
class Unreached(OfDensities):
    CODE = "equivalence.unreached"
    model: str
    point: Mapping[str, object]

    def detail(self, check: Check) -> str:
        return (
            f"no point of the {OTHER[self.model]} model was found that gives "
            f"{setting(self.point)}, where the {self.model} has mass, {OTHERS_DECIDE}"
        )


@dataclass(frozen=True)
class ComputedDifferently(OfDensities):
    CODE = "equivalence.values"
    DETAIL = (
        "the two models compute {variable} differently: where the other variables are the same, "
        "{label} is {first:.6g} in the first model and {second:.6g} in the second. If some "
        "variables only share a name, choose those to compare with names="
    )
    variable: str
    label: str
    first: float
    second: float


@dataclass(frozen=True)
class NotIntegrable(OfDensities):
    CODE = "equivalence.extra"
    model: str
    names: Sequence[str]

    def detail(self, check: Check) -> str:
        if not self.names:
            return f"the {self.model} model has no density for these variables, {OTHERS_DECIDE}"
        return (
            f"{listed(self.names, 8)} of the {self.model} model could not be integrated out "
            f"exactly, {OTHERS_DECIDE}"
        )


class NotOneToOne(OfDensities):
    CODE = "equivalence.not_one_to_one"
    DETAIL = f"the two models' variables do not correspond one to one, {OTHERS_DECIDE}"


class TooFewDigits(OfDensities):
    CODE = "equivalence.no_digits"
    DETAIL = f"too few points keep their digits in double precision, {OTHERS_DECIDE}"


class DerivedMoments(Finding):
    CODE, NAME = "derived.moments", "derived means and sds"

    def detail(self, check: Check) -> str:
        return (
            "the means and sds that were derived from the two models differ by up to "
            f"{check.value:.1e} sd; {_allowed(check)}"
        )


class DrawsNotNeeded(NoDraws):
    CODE, DETAIL = "draws.not_needed", "the verdict needed none"


class SamplingForbidden(Finding):
    CODE, NAME = "posteriors.not_asked", "draws"
    DETAIL = (
        "its posterior could not be derived, so this needs draws. Call check_equivalent again "
        "without sample=False"
    )


@dataclass(frozen=True)
class TwoSetsOfDraws(Finding):
    """The `worst` statistic is `higher` in one model. `methods` made each one's draws."""

    CODE, NAME = "posteriors.worst", "draws"
    worst: Moment
    higher: str
    tests: int
    methods: Sequence[str]

    def detail(self, check: Check) -> str:
        if check.status == "pass":
            methods = "The first's are by {}, and the second's by {}".format(*self.methods)
            return f"the worst of {self.tests:,} tests is at {size_of(check)}. {methods}"
        kinds = {"square": "spread", "pooled": "pooled spread"}
        moment = replace(self.worst, kind=kinds.get(self.worst.kind, self.worst.kind))
        return (
            f"{moment} is higher in the {self.higher} model ({size_of(check)}; the worst of "
            f"{self.tests:,} tests)"
        )


@dataclass(frozen=True)
class TwoLengths(OfLength):
    CODE = "resolution.two_samples"
    second_count: int

    def detail(self, check: Check) -> str:
        text = f"{self.count:,} and {self.second_count:,} draws would show {self.resolution}"
        if check.status == "pass":
            return text
        return (
            f"{text}, but {self.aim} were asked for. Improve the mixing, allow more time, or ask "
            "for a coarser resolution"
        )


class Diagnosis(ABC):
    """Something that was found after the two models had disagreed. It becomes a hint."""

    @abstractmethod
    def remark(self) -> Remark: ...


@dataclass(frozen=True)
class DependsOn(Diagnosis):
    """The difference changes with the variables in `names`, or with just their numbers in `labels`,
    and not with the `others`."""

    names: Sequence[str]
    labels: Sequence[str]
    others: Sequence[str]

    def remark(self) -> Remark:
        if not self.names:
            return "No single variable was found on which the difference depends."
        rest = f", and not on {listed(self.others, 8)}" if self.others else ""
        return (
            f"The difference between the log densities depends on {listed(self.labels, 8)}{rest}."
        )


@dataclass(frozen=True)
class DifferingTerms(Diagnosis):
    """Each of the `groups` has some terms of the first model, and some of the second."""

    groups: Sequence[tuple[Sequence[str], Sequence[str]]]
    priors: Collection[str]
    is_all: bool

    def remark(self) -> Remark:
        where = "; and ".join(_group(first, second, self.priors) for first, second in self.groups)
        others = "" if self.is_all else " The other terms match."
        if len(self.groups) > 1:
            return f"These terms differ, though some of that may cancel: {where}.{others}"
        return f"The difference is in {where}.{others}"


@dataclass(frozen=True)
class ExtraVariables(Diagnosis):
    model: str
    names: Sequence[str]

    def remark(self) -> Remark:
        return f"The {self.model} model also has {listed(self.names, 8)}, which was integrated out."


@dataclass(frozen=True)
class OtherOrderOfLabels(Diagnosis):
    names: Sequence[str]

    def remark(self) -> Remark:
        return (
            f"The two models have the labels of {listed(self.names, 8)} in different orders, and "
            "were compared label by label. Check that each one's indices follow its own order."
        )


@dataclass(frozen=True)
class Close(Diagnosis):
    """So small a difference says how near the posteriors are better than draws could."""

    spread: float

    def remark(self) -> Remark:
        return (
            "The posteriors are close: where they have mass, the ratio of their densities varies "
            f"by only about {self.spread:.0e}, so no mean differs by much more than that many sd."
        )


@dataclass(frozen=True)
class OtherLengths(Diagnosis):
    name: str
    first: int
    second: int
    row: int

    def remark(self) -> Remark:
        return (
            f"The models have different data: the length of {self.name} is {self.first:,} in the "
            f"first and {self.second:,} in the second, and they first differ at "
            f"{self.name}[{self.row}]."
        )


@dataclass(frozen=True)
class ChangedArray:
    """So many `rows` differ, and these are the values at the first `index` that does."""

    name: str
    index: tuple[int, ...]
    rows: int
    first: float
    second: float

    def __str__(self) -> str:
        values = f"is {self.first:.10g} in the first and {self.second:.10g} in the second"
        if not self.index:
            return f"{self.name} {values}"
        index = list(self.index)
        place = (
            f"{self.name}{index}" if self.name else f"element {index} of an array that has no name"
        )
        rows = "only that row differs" if self.rows == 1 else f"{self.rows:,} rows differ"
        return f"{place} {values} (row {index[0]}, counting from 0; {rows})"


@dataclass(frozen=True)
class OtherData(Diagnosis):
    arrays: Sequence[ChangedArray]

    def remark(self) -> Remark:
        changes = ", and ".join(map(str, self.arrays))
        observation = f"The models have different data: {changes}. With the same data they agree"
        return Suspect.of(observation, Slip.OTHER_DATA)


@dataclass(frozen=True)
class UnusedVariable(Diagnosis):
    model: str
    name: str
    value: float

    def remark(self) -> Remark:
        observation = (
            f"The {self.model} model never uses {self.name} in its likelihood. With {self.name} "
            f"set to {self.value:g} in the {OTHER[self.model]} model's, they agree"
        )
        return Suspect.of(observation, Slip.UNUSED_VARIABLE, name=self.name)


@dataclass(frozen=True)
class OtherScale(Diagnosis):
    """They agree once this `model`'s scale, which its family calls `kind`, is raised to `power`."""

    model: str
    name: str
    is_prior: bool
    kind: str
    power: float

    def remark(self) -> Remark:
        term = f"{'prior' if self.is_prior else 'likelihood'} of {self.name}"
        observation = (
            f"They agree if the {self.kind} in the {self.model} model's {term} is replaced by "
            f"{POWERS[self.power]}"
        )
        if self.power == -1:
            slip = Slip.VARIANCE_AND_PRECISION if self.kind == "sd" else Slip.RATE_AND_SCALE
        elif self.kind == "sd":
            slip = Slip.VARIANCE_AS_SD_IN if self.power > 0 else Slip.PRECISION_AS_SD_IN
        else:
            slip = Slip.VARIANCE_AS_SCALE_IN
        # The model that needs a root taken is the one that was given the square.
        mistaken = self.model if abs(self.power) < 1 else OTHER[self.model]
        return Suspect.of(observation, slip, model=mistaken)


@dataclass(frozen=True)
class MissingTruncation(Diagnosis):
    model: str
    name: str

    def remark(self) -> Remark:
        observation = (
            f"The {OTHER[self.model]} model divides the density of {self.name} by its probability "
            f"between the bounds, and the {self.model} does not. That probability depends on other "
            "variables, and is the whole difference"
        )
        return Suspect.of(observation, Slip.NO_TRUNCATION, model=self.model)


@dataclass(frozen=True)
class RepeatedTerm(Diagnosis):
    model: str
    term: str
    is_prior: bool
    times: int

    def remark(self) -> Remark:
        what = f"the prior of {self.term}" if self.is_prior else f"the term {self.term}"
        observation = (
            f"The {self.model} model counts {what} {self.times:,} times as "
            f"{'heavily' if self.is_prior else 'often'} as the {OTHER[self.model]} does"
        )
        return Suspect.of(observation, Slip.REPEATED_PRIOR if self.is_prior else Slip.REPEATED)


@dataclass(frozen=True)
class Named(Diagnosis):
    """A cause that `check` names in the same words."""

    suspect: Suspect

    def remark(self) -> Remark:
        return self.suspect


@dataclass(frozen=True)
class ExtraJacobian(Diagnosis):
    """`transforms` are pairs of a variable and its transform. With no variable, it is the whole
    change of variables."""

    model: str
    transforms: Sequence[tuple[str, str]]

    def remark(self) -> Remark:
        def title(name: str, transform: str) -> str:
            if transform in ("log", "logit"):
                return f"{transform}({name})"
            return f"the transform of {name}" if name else "the change of variables"

        observation = (
            f"The {self.model} model's density is the {OTHER[self.model]}'s times the Jacobian of "
            f"{listed([title(*each) for each in self.transforms], 8)}"
        )
        return Suspect.of(observation, Slip.JACOBIAN)


def _group(first: Sequence[str], second: Sequence[str], priors: Collection[str]) -> str:
    def described(names: Sequence[str]) -> str:
        return listed([f"the prior of {n}" if n in priors else f"the term {n}" for n in names], 4)

    if first == second:
        return described(first)
    each = [
        f"{described(own)} in the {title} model"
        for title, own in zip(OTHER, (first, second), strict=True)
        if own
    ]
    return ", against ".join(each)
