"""Errors of a known size, planted in one whitened coordinate of real draws."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.quadrature import Quadrature
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.kinds.gaussian import Normal

# What the size of each kind of error measures.
KINDS = {
    "mean": "shift of the mean (sd)",
    "variance": "excess of variance (fraction)",
    "correlation": "added correlation",
    "tails": "heavier tails (1 / degrees of freedom)",
}


def plantable(entries: Sequence[Entry]) -> Entry | None:
    """The first entry whose scores can be turned back into draws."""
    for entry in entries:
        claimed = entry.distribution
        gridded = isinstance(getattr(claimed, "given", None), Quadrature)
        if gridded or not claimed.joint or isinstance(claimed, Normal):
            return entry
    return None


def plant(entry: Entry, values: Array, kind: str, size: float, index: int) -> Array:
    """(chain, draw, coordinate) values, with the error in score `index` and no other change."""
    rows = values.reshape(-1, values.shape[-1])
    z = entry.distribution.whitened(rows)
    own = z[:, index]
    if kind == "mean":
        moved = own + size
    elif kind == "variance":
        moved = own * np.sqrt(1 + size)
    elif kind == "correlation":
        moved = own * np.sqrt(1 - size**2) + size * z[:, index - 1]
    else:  # Student t, scaled back to unit variance so that only the shape is wrong.
        grid = np.linspace(-7, 7, 1401)
        moved = np.interp(own, grid, special.stdtrit(1 / size, special.ndtr(grid))) * np.sqrt(
            1 - 2 * size
        )
    given = entry.distribution
    if isinstance(given, Normal):
        return (rows + np.outer(moved - own, given.core.cholesky[:, index])).reshape(values.shape)
    planted = rows.copy()
    planted[:, index] = given.marginal(index).ppf(special.ndtr(moved.clip(-8, 8)))
    return planted.reshape(values.shape)
