"""A trend and a season as part of a model's mean, in the data's own units."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayestwin.models.bases import as_rows, design_matrix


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
