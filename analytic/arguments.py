"""Turn arguments into arrays and numbers, or say which one is wrong and why."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayestwin.analytic.distribution import Array

# The longest side of any square matrix that is formed: 200 MB of doubles.
MAX_SQUARE = 5_000


def finite(name: str, values: ArrayLike) -> Array:
    """A copy as floats, so that later changes to the caller's array do not reach a fit."""
    try:
        if np.asarray(values).dtype.kind in "cMm":
            raise TypeError("complex numbers and dates have no single conversion")
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not an array of real numbers ({error}): convert it.") from None
    if array.size == 0:
        raise ValueError(f"{name} is empty: give at least one value.")
    bad = ~np.isfinite(array) | np.ma.getmask(values)
    if bad.any():
        row = np.argwhere(np.atleast_1d(bad))[0, 0]
        raise ValueError(
            f"{name} contains NaN, infinity or a masked value (first in row {row}): "
            "drop or fill those rows."
        )
    return array


def rows(name: str, values: ArrayLike, columns: int | None = None) -> Array:
    """A matrix with one point in each row. A vector is one column."""
    array = finite(name, values)
    if array.ndim > 2:
        raise ValueError(f"{name} has shape {array.shape}: give a matrix, one row for each point.")
    matrix = array if array.ndim == 2 else array.reshape(-1, 1)
    if columns not in (None, matrix.shape[1]):
        raise ValueError(
            f"{name} has shape {array.shape}, but the model has {columns} column(s): "
            f"give a matrix of shape (points, {columns})."
        )
    return matrix


def targets(y: ArrayLike, inputs_name: str, inputs: Array) -> Array:
    """y as a vector with one value for each row of the inputs."""
    values = np.atleast_1d(finite("y", y))
    if values.shape != (len(inputs),):
        raise ValueError(
            f"y has shape {values.shape} and {inputs_name} has {len(inputs)} row(s): "
            f"give y as a vector of shape ({len(inputs)},)."
        )
    return values


def positive(name: str, value: Any, *, zero: bool = False, infinity: bool = False) -> float:
    """One finite number above 0; `zero` and `infinity` let in those limits."""
    is_number = isinstance(value, float) or (
        np.ndim(value) == 0 and np.asarray(value).dtype.kind in "iuf"
    )
    if is_number and (0 < value < np.inf or (zero and value == 0) or (infinity and value > 0)):
        return float(value)
    wanted = "that is 0 or more" if zero else "above 0"
    raise ValueError(f"{name} is {value}: give one {'' if infinity else 'finite '}number {wanted}.")


def whole(name: str, value: Any, least: int = 0) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} is {value}: give a whole number that is {least} or more.")
    return int(value)


def fits_in_square(name: str, count: int, remedy: str) -> None:
    if count > MAX_SQUARE:
        raise ValueError(
            f"{name} needs a {count:,} × {count:,} matrix, and the limit is {MAX_SQUARE:,} a side: "
            f"{remedy}."
        )
