"""What follows from any `Density`: which coordinate is which, and where it can be evaluated."""

from collections.abc import Callable, Collection, Sequence
from functools import wraps
from math import prod
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import MOST_HELD, Density

T = TypeVar("T")


def remembered(function: Callable[[Density], T]) -> Callable[[Density], T]:
    """Like `functools.cache`, but it does not keep a density and its data alive."""
    answers: WeakKeyDictionary[Density, T] = WeakKeyDictionary()

    @wraps(function)
    def answer(density: Density) -> T:
        if density not in answers:
            answers[density] = function(density)
        return answers[density]

    return answer


def mask_of(density: Density, names: Collection[str]) -> np.ndarray:
    """Which coordinates of a position belong to these variables."""
    belongs = np.zeros(len(density.start), bool)
    for name in density.spans.keys() & set(names):
        belongs[density.spans[name]] = True
    return belongs


def is_tied(density: Density, name: str) -> bool:
    """Whether a free variable's numbers meet a constraint, such as a sum of 1."""
    return bool(0 < mask_of(density, [name]).sum() < prod(density.shapes[name]))


@remembered
def discrete_mask(density: Density) -> np.ndarray:
    """Which coordinates of a position are whole numbers."""
    return mask_of(density, density.integers)


def angles_of(density: Density) -> list[str]:
    """The free variables whose density repeats with period 2π."""
    return [name for name in density.free if density.transform(name) == "circular"]


@remembered
def angle_mask(density: Density) -> np.ndarray:
    return mask_of(density, angles_of(density))


def within_one_turn(density: Density, positions: Array) -> Array:
    """With each angle between −π and π. Its density repeats along the line, but its mass is that of
    one turn."""
    return np.where(angle_mask(density), (positions + np.pi) % (2 * np.pi) - np.pi, positions)


@remembered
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


def in_batches(density: Density, function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """For a function of rows that holds as many numbers for each as the density computes."""
    step = max(int(MOST_HELD / density.cost), 1)
    return lambda rows: np.concatenate(
        [function(rows[first : first + step]) for first in range(0, max(len(rows), 1), step)]
    )


def jittered(density: Density, count: int, rng: np.random.Generator) -> Array:
    """Positions about the model's initial point, where PyMC would start its chains."""
    jitter = rng.uniform(-1, 1, (count, len(density.start)))
    return density.start + jitter * ~discrete_mask(density)


def interleaved(kinds: Sequence[np.ndarray]) -> np.ndarray:
    """The rows of all, in an order such that any first few are a fair share of each."""
    turns = np.concatenate([np.arange(len(kind)) for kind in kinds])
    return np.concatenate(kinds)[np.argsort(turns, kind="stable")]
