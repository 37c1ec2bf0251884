"""The precision of a model's numbers: seeing what it is, and moving them within it."""

from typing import Any

import numpy as np

from bayestwin.analytic.distribution import Array

# A value is in its domain if its transform and the inverse bring it back to within this fraction
# of its size, plus this much. Draws stored in single precision must pass.
ROUND_TRIP, ROUND_TRIP_AT_ZERO = 1e-5, 1e-12
# A number that is rounded in steps of this size comes out whole with about this probability.
WHOLE_BY_CHANCE = 0.01


def was_single(numbers: object) -> bool:
    """Whether numbers were rounded to single precision: they fit in it, and need most of it."""
    numbers = np.asarray(numbers, dtype=float)
    numbers = numbers[np.isfinite(numbers)]
    long = (numbers * 2**8 % 1).any() and (np.frexp(numbers)[0] * 2**16 % 1).any()
    return bool(long and (numbers == numbers.astype(np.float32)).all())


def perturb(value: object, epsilon: float) -> Any:
    """Move numbers by a few units of round-off. Equal numbers stay equal. A whole number is taken
    to be exact, unless it is so large that rounding may have made it whole."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    value = value.astype(float)
    with np.errstate(invalid="ignore"):
        wave = np.cos(1e3 * np.frexp(value)[0])
        moved = value * (1 + epsilon * (np.sign(wave) + wave))
    is_exact = (value == value.round()) & (epsilon * np.abs(value) < WHOLE_BY_CHANCE)
    return np.where(is_exact | np.isinf(value), value, moved)


def came_back(given: Array, positions: Array, back: Array, slack: float = 0.0) -> np.ndarray:
    """Which values are in their domain. A transform may project a point into its domain (a
    simplex, say) without complaint, so they must also survive the trip there and back."""
    with np.errstate(all="ignore"):
        size = np.abs(given).reshape(len(given), -1).max(axis=1, initial=0)
        gap = np.abs(back - given).reshape(len(given), -1).max(axis=1, initial=0)
    finite = np.isfinite(positions).reshape(len(given), -1).all(axis=1)
    return finite & (gap <= ROUND_TRIP * size + ROUND_TRIP_AT_ZERO + slack)
