"""What a user's trace holds besides its free variables, against the model."""

from collections.abc import Sequence
from dataclasses import dataclass

from bayestwin.comparisons.checks import Check, Finding
from bayestwin.comparisons.findings.draws import size_of
from bayestwin.comparisons.words import listed


@dataclass(frozen=True)
class OfTrace(Finding):
    """`part` is a Deterministic, or a variable in a group, such as "log_likelihood of y"."""

    NAME, KEEPS_CASE = "{part}", True
    part: str


@dataclass(frozen=True)
class Recomputed(OfTrace):
    CODE, NAME = "recomputed.share", "{part} recomputed"
    DETAIL = "in {wrong:,} of {count:,} draws it is not what the model makes of the free variables"
    wrong: int
    count: int


class SameObservations(OfTrace):
    CODE, DETAIL = "observed.same", "they are the model's"


@dataclass(frozen=True)
class OtherObservations(OfTrace):
    CODE = "observed.other"
    DETAIL = (
        "the trace's data are not the model's, in {count:,} of their numbers. {label} is "
        "{given:.12g} in the trace and {wanted:.12g} in the model"
    )
    count: int
    label: str
    given: float
    wanted: float


@dataclass(frozen=True)
class ImpossiblePredictions(OfTrace):
    CODE = "predictive.impossible"
    DETAIL = "{wrong:,} of {count:,} draws are impossible or all but so, given their parameters"
    wrong: int
    count: int


@dataclass(frozen=True)
class Predictions(OfTrace):
    """The worst of so many `tests` on `count` draws was of this `kind`."""

    CODE = "predictive.worst"
    kind: str
    label: str
    is_too_high: bool
    count: int
    tests: int

    def detail(self, check: Check) -> str:
        size = f"{size_of(check)}; the worst of {self.tests:,} tests on {self.count:,} draws"
        if check.status == "pass":
            return f"they follow from the parameters that go with them ({size})"
        fault = {
            "level": ("are too low", "are too high"),
            "spread": (
                "are too near their likeliest values",
                "are too far from their likeliest values",
            ),
            "dependence": ("move together too little", "move together too much"),
        }[self.kind][self.is_too_high]
        return f"given each draw's parameters, the predictions of {self.label} {fault} ({size})"


@dataclass(frozen=True)
class NotChecked(Finding):
    CODE, NAME = "given.not_checked", "other parts"
    parts: Sequence[str]

    def detail(self, check: Check) -> str:
        return f"nothing was checked of {listed(self.parts, 12)}"
