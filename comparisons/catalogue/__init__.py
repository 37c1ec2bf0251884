"""The built-in cases. Each is the module of that name here, with a function `build`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bayestwin.comparisons.case import Case

# Kept apart from the cases themselves, so that listing them does not import PyMC.
CASES = {
    "intercept": "One unknown intercept: completing the square",
    "olympic-polynomial": "Olympic marathon: weights, function and new observations",
    "gp-noise-free": "A Gaussian process pinned to exact observations",
    "gp-noisy": "A Gaussian process with noise, on the Olympic marathon",
}


def require_known(name: str) -> None:
    if name not in CASES:
        raise ValueError(f"There is no case named {name!r}. Choose from: {', '.join(CASES)}.")


def load(name: str) -> Case:
    """Build both twins of a case."""
    require_known(name)
    return import_module(f"{__name__}.{name.replace('-', '_')}").build()
