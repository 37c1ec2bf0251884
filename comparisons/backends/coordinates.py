"""What follows from any `Density`: which coordinate is which, and where it can be evaluated."""

from collections.abc import Callable, Collection, Sequence
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import simulate
from bayestwin.comparisons.backends.protocol import MOST_HELD, Density

# Starts are sought at this many points about the initial one, and then at so many prior draws.
JITTERED_STARTS, PRIOR_STARTS = 16, 500
T = TypeVar("T")


def _remembered(function: Callable[[Density], T]) -> Callable[[Density], T]:
    """Like `functools.cache`, but it does not keep a density and its data alive."""
    answers: WeakKeyDictionary[Density, T] = WeakKeyDictionary()

    @wraps(function)
    def remembered(density: Density) -> T:
        if density not in answers:
            answers[density] = function(density)
        return answers[density]

    return remembered


def mask_of(density: Density, names: Collection[str]) -> np.ndarray:
    """Which coordinates of a position belong to these variables."""
    belongs = np.zeros(len(density.start), bool)
    for name in density.spans.keys() & set(names):
        belongs[density.spans[name]] = True
    return belongs


@_remembered
def discrete_mask(density: Density) -> np.ndarray:
    """Which coordinates of a position are whole numbers."""
    return mask_of(density, density.integers)


def angles_of(density: Density) -> list[str]:
    """The free variables whose density repeats with period 2π."""
    return [name for name in density.free if density.transform(name) == "circular"]


@_remembered
def angle_mask(density: Density) -> np.ndarray:
    return mask_of(density, angles_of(density))


def within_one_turn(density: Density, positions: Array) -> Array:
    """With each angle between −π and π. Its density repeats along the line, but its mass is that of
    one turn."""
    return np.where(angle_mask(density), (positions + np.pi) % (2 * np.pi) - np.pi, positions)


@_remembered
def bounds_of(density: Density) -> dict[str, tuple[float, float]]:
    """The range of each free variable, as far as its transform shows."""
    huge, ranges = 1e300, {}
    extremes = np.outer([-huge, huge], np.ones(len(density.start)))
    for name, ends in density.values(extremes).items():
        low, high = np.nanmin(np.append(ends, np.inf)), np.nanmax(np.append(ends, -np.inf))
        ranges[name] = (
            low if abs(low) < huge / 10 and name not in density.integers else -np.inf,
            high if abs(high) < huge / 10 and name not in density.integers else np.inf,
        )
    return ranges | dict.fromkeys(angles_of(density), (-np.pi, np.pi))


def affordable_points(density: Density, work: float, fewest: int, most: int) -> int:
    """How many points can be evaluated with this much work, and held in memory."""
    return int(np.clip(min(work / density.cost, MOST_HELD / len(density.start)), fewest, most))


def jittered(density: Density, count: int, rng: np.random.Generator) -> Array:
    """Positions about the model's initial point, where PyMC would start its chains."""
    jitter = rng.uniform(-1, 1, (count, len(density.start)))
    return density.start + jitter * ~discrete_mask(density)


@_remembered
def starts_of(density: Density) -> Array:
    """Positions where chains can start. Raises ValueError if there are none."""
    rng = np.random.default_rng(0)
    near = jittered(density, affordable_points(density, np.inf, 4, JITTERED_STARTS), rng)
    tried = np.vstack([near, density.start])
    terms = density.terms(density.values(tried))
    finite = np.isfinite(terms).all(axis=1)
    if not finite.any():  # The data may rule out the middle of the prior, but not all of it.
        count = affordable_points(density, 1e9, len(tried), PRIOR_STARTS)
        copies = tried[np.arange(count) % len(tried)]
        tried = density.positions(simulate(density, density.values(copies), density.free, rng))
        finite = np.isfinite(density.log_density(tried))
    if not finite.any():
        bad = (repr(density.term_names[i]) for i in np.flatnonzero(np.isinf(terms[-1])).tolist())
        raise ValueError(
            f"The model cannot start: the log density of {', '.join(bad)} is not finite at or "
            "near the initial point. Look for data or parameters outside a distribution's "
            "support (in PyMC, model.debug() helps), or set an initial value."
        )
    return tried[finite]


def interleaved(kinds: Sequence[np.ndarray]) -> np.ndarray:
    """The rows of all, in an order such that any first few are a fair share of each."""
    turns = np.concatenate([np.arange(len(kind)) for kind in kinds])
    return np.concatenate(kinds)[np.argsort(turns, kind="stable")]
