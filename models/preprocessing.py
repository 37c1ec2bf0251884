"""A trend and a season as part of a model's mean, in the data's own units."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayestwin.models.bases import as_rows, design_matrix, polynomial_over


def baseline(preprocessing: Mapping[str, Any], x: ArrayLike) -> NDArray[np.float64]:
    """mean + trend(x) + season(x).

    "trend" and "season" are each None, or a "basis" with its "weights". The season follows the
    first input.
    """
    points = as_rows(x)
    total = np.full(len(points), preprocessing["mean"], dtype=float)
    for name, inputs in (("trend", points), ("season", points[:, 0])):
        if term := preprocessing.get(name):
            total += design_matrix(term["basis"], inputs) @ term["weights"]
    return total


def baseline_design(
    points: ArrayLike, count: int, degree: int, period: float | None, harmonics: int
) -> NDArray[np.float64]:
    """1, powers and waves at all the `points`, of which the first `count` are the data's. A wave
    counts if over half of it is new there, while rows are to spare."""
    inputs = as_rows(points)
    design = design_matrix(polynomial_over(inputs[:count], degree), inputs)
    if period is not None:
        season = {"kind": "fourier", "harmonics": harmonics, "period": period}
        for wave in design_matrix(season, inputs[:, 0]).T[1:]:
            known = design[:count] @ np.linalg.lstsq(design[:count], wave[:count])[0]
            if np.std(wave[:count] - known) > 0.35 and 3 * design.shape[1] < 2 * count:
                design = np.column_stack([design, wave])
    return design


def least_squares_baseline(
    points: ArrayLike, y: ArrayLike, degree: int, period: float | None, harmonics: int
) -> tuple[NDArray[np.float64], float]:
    """The baseline that best fits y at the first of the `points`, at all of them, with the
    condition number of that."""
    inputs, count = as_rows(points), np.size(y)
    design = baseline_design(inputs, count, degree, period, harmonics)
    weights, _, _, values = np.linalg.lstsq(design[:count], np.asarray(y, dtype=float))
    # Inputs far from 0 lose digits on the way to [−1, 1], and a forecast magnifies every error.
    spans = np.ptp(inputs[:count], axis=0)
    offset = (np.abs(inputs).max(axis=0) / np.where(spans > 0, spans, np.inf)).max()
    reach = np.abs(design).max() * (np.sqrt(count) + degree * offset)
    return design @ weights, float(reach * values[0] / values[-1])
