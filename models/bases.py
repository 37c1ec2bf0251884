"""Design matrices, built from a plain description of a basis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Description = Mapping[str, Any]


def as_rows(x: ArrayLike) -> NDArray[np.float64]:
    """Inputs with one point in each row."""
    values = np.atleast_1d(np.asarray(x, dtype=float))
    return values.reshape(len(values), -1)


def polynomial_over(x: ArrayLike, degree: int, x_range: ArrayLike | None = None) -> Description:
    """The polynomial basis that maps `x_range`, or else the ends of each input, to [−1, 1]."""
    low, high = np.sort(as_rows(x), axis=0)[[0, -1]] if x_range is None else np.asarray(x_range)
    return {"kind": "polynomial", "degree": degree, "low": low, "high": high}


@np.errstate(all="ignore")
def raw_powers(basis: Description) -> NDArray[np.float64]:
    """Column j is the polynomial basis's function j, multiplied out in powers of the raw inputs."""
    ends = np.column_stack([np.atleast_1d(basis["low"]), np.atleast_1d(basis["high"])])
    matrix = np.eye(1 + basis["degree"] * len(ends))
    for k, (low, high) in enumerate(ends):
        rows, product = [0], np.ones(1)
        for column in range(1 + k, len(matrix), len(ends)):
            product = np.convolve(product, np.array([-(low + high), 2]) / (high - low))
            rows.append(column)
            matrix[rows, column] = product
    return matrix


def design_matrix(basis: Description, x: ArrayLike) -> NDArray[np.float64]:
    """One column for each function of the basis, which is one of:

    {"kind": "polynomial", "degree": d, "low": a, "high": b}, with [a, b] mapped to [−1, 1];
    {"kind": "radial", "centres": [...], "width": ℓ};
    {"kind": "fourier", "harmonics": k, "period": p}.
    """
    points = as_rows(x)
    ones = np.ones(len(points))
    match basis:
        case {"kind": "polynomial", "degree": degree, "low": low, "high": high}:
            z = (2 * points - np.add(low, high)) / np.subtract(high, low)
            columns = [ones] + [z**power for power in range(1, degree + 1)]
        case {"kind": "radial", "centres": centres, "width": width}:
            squares = [((points - centre) ** 2).sum(axis=1) for centre in as_rows(centres)]
            columns = [np.exp(-square / (2 * width**2)) for square in squares]
        case {"kind": "fourier", "harmonics": harmonics, "period": period}:
            turn = np.exp(2j * np.pi * np.fmod(points, period) / period)
            waves = [turn**k for k in range(1, harmonics + 1)]
            columns = [ones] + [part for wave in waves for part in (wave.imag, wave.real)]
        case _:
            raise ValueError(f"basis is {basis}: describe a polynomial, radial or fourier basis.")
    return np.column_stack(columns)
