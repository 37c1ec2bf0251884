"""The numbers that a case lets one change: the arguments of its `build`, annotated with these."""

from dataclasses import dataclass
from typing import Annotated


@dataclass(frozen=True)
class Range:
    """The values for which a case's figures and prose hold."""

    meaning: str
    low: float
    high: float

    def __str__(self) -> str:
        return f"from {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class Parameter:
    name: str
    default: float
    whole: bool
    allowed: Range

    def read(self, text: str | float) -> float:
        try:
            value = float(text)
        except ValueError:
            value = float("nan")
        if not self.allowed.low <= value <= self.allowed.high or (self.whole and value % 1):
            kind = "a whole number" if self.whole else "a number"
            raise ValueError(f"{self.name} is {text!r}: give {kind} {self.allowed}.")
        return int(value) if self.whole else value


PriorVariance = Annotated[float, Range("α, the prior variance of each weight", 1e-4, 1e4)]
NoiseVariance = Annotated[float, Range("σ², the variance of the noise", 1e-4, 10)]
KernelVariance = Annotated[float, Range("s², the prior variance of the function", 0.01, 100)]
