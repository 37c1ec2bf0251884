"""Names and numbers as they appear in a sentence."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import ROUND_UP, Context
from typing import Any

import numpy as np


def listed(words: Sequence[str], most: int | None = None) -> str:
    """Such as "a, b and c". Past the `most` that are shown, the rest are counted."""
    if most and len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def capitalised(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}"


def uncapitalised(text: str) -> str:
    return f"{text[:1].lower()}{text[1:]}"


def percent(fraction: float) -> str:
    return f"{100 * fraction:.2g}%" if fraction < 0.995 else "100% or more"


def rounded_up(number: float, digits: int = 2) -> float:
    """So as never to claim too much."""
    return float(Context(prec=digits, rounding=ROUND_UP).create_decimal(f"{number:.12g}"))


def as_bound(number: float) -> str:
    """An upper bound, to one digit."""
    return f"{rounded_up(number, 1):.0e}"


def setting(values: Mapping[str, object]) -> str:
    """Arguments as text, with long arrays cut short."""
    return ", ".join(f"{name} = {short(value)}" for name, value in values.items())


def short(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, np.ndarray | list | tuple) or hasattr(value, "to_numpy"):
        with suppress(ValueError):
            options: Any = {
                "formatter": {"float": short, "int": str},
                "threshold": 8,
                "edgeitems": 2,
            }
            value = np.array2string(np.asarray(value), separator=", ", **options)
    return " ".join(str(value).split())
