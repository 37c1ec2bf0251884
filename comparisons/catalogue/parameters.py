"""What a case lets one change: the arguments of its `build`, which a `Range` may limit."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_args


@dataclass(frozen=True)
class Range:
    """Describes an argument of `build`.

    Args:
        meaning: What it is, in a few words.
        low: The lowest value for which the case's prose holds.
        high: The highest.
    """

    meaning: str
    low: float
    high: float

    def __str__(self) -> str:
        return f"from {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class Parameter:
    """`kind` is its annotation. With none, a whole default may become any number."""

    name: str
    default: float | str
    kind: object
    allowed: Range | None

    def read(self, text: str | float) -> float | str:
        if isinstance(self.default, str):
            return str(text)
        if isinstance(self.default, bool):
            if (word := str(text).strip().lower()) not in ("true", "false"):
                raise ValueError(f"{self.name} is {text!r}: give true or false.")
            return word == "true"
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        is_allowed = not self.allowed or self.allowed.low <= value <= self.allowed.high
        if not (is_allowed and math.isfinite(value)) or (self.kind is int and value % 1):
            kind = "a whole number" if self.kind is int else "a number"
            raise ValueError(
                f"{self.name} is {text!r}: give {kind} {self.allowed or ''}".strip() + "."
            )
        is_whole = self.kind is int or (isinstance(self.default, int) and not value % 1)
        return int(value) if is_whole else value


def parameters_in(build: Callable[..., Any]) -> dict[str, Parameter]:
    """The arguments whose default is a number, some text, True or False."""
    parameters = {}
    for name, argument in inspect.signature(build, eval_str=True).parameters.items():
        kind, *notes = get_args(argument.annotation) or [argument.annotation]
        if isinstance(argument.default, int | float | str):
            allowed = next((note for note in notes if isinstance(note, Range)), None)
            parameters[name] = Parameter(name, argument.default, kind, allowed)
    return parameters


PriorVariance = Annotated[float, Range("α, the prior variance of each weight", 1e-4, 1e4)]
NoiseVariance = Annotated[float, Range("σ², the variance of the noise", 1e-4, 10)]
KernelVariance = Annotated[float, Range("s², the prior variance of the function", 0.01, 100)]
