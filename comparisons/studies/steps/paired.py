"""Normal scores, and the test that their paired differences average zero."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array

# Scores are interpolated between the pilot's quantiles at these standard normal values.
KNOTS = np.linspace(-3, 3, 25)
# Values that differ by less than this fraction differ only by round-off.
SAME = 1e-14
# An average change in a score that is smaller than this may be round-off, and is not evidence.
NEGLIGIBLE = 1e-9


class NormalScores:
    """For each column, a bounded increasing function that makes the pilot about standard normal.

    The functions are fixed before any test, so the replicates stay independent. They are
    continuous, so a move that is tiny beside the prior still counts in proportion to its size."""

    def __init__(self, pilot: Array) -> None:
        self._knots = [_knots(column[np.isfinite(column)]) for column in pilot.T]

    def __call__(self, values: Array) -> Array:
        scores = np.empty(values.shape[::-1])
        for i, (column, knots) in enumerate(zip(values.T, self._knots, strict=True)):
            scores[i] = np.interp(column, *knots)
        return np.nan_to_num(scores.T, copy=False)


def _knots(column: Array) -> tuple[Array, Array]:
    if not len(column) or np.ptp(column) <= SAME * np.abs(column).max():
        centre = column[0] if len(column) else 0.0
        return centre + max(abs(centre), 1) * np.array([-1.0, 1.0]), np.array([-1.0, 1.0])
    ordered = np.sort(column)
    places = (stats.norm.cdf(KNOTS) * len(ordered)).astype(int)
    values = np.unique(ordered[[0, *places, -1]])
    ranks = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    scores = stats.norm.ppf(ranks / (2 * len(ordered)))
    # One more knot on each side tells values that the pilot never reached from its extremes.
    width = values[-1] - values[0]
    return (
        np.r_[values[0] - width, values, values[-1] + width],
        np.r_[scores[0] - 1, scores, scores[-1] + 1],
    )


@dataclass(frozen=True)
class Changes:
    """For each test function, the sum of its changes over `count` replicates, and of their
    squares."""

    count: int
    sums: Array
    squares: Array

    @staticmethod
    def of(differences: Array) -> "Changes":
        return Changes(len(differences), differences.sum(axis=0), (differences**2).sum(axis=0))

    @staticmethod
    def of_products(before: Array, after: Array, pairs: tuple[np.ndarray, np.ndarray]) -> "Changes":
        """With d a column's change and m its midpoint, a product changes by dᵢ mⱼ + mᵢ dⱼ. That
        form loses no digits to cancellation, and is summed by matrix products."""
        d, m = after - before, (after + before) / 2
        sums, squares = d.T @ m, (d**2).T @ m**2 + (d * m).T @ (d * m)
        return Changes(len(d), (sums + sums.T)[pairs], np.maximum(squares + squares.T, 0)[pairs])

    @staticmethod
    def side_by_side(*parts: "Changes") -> "Changes":
        sums, squares = zip(*((part.sums, part.squares) for part in parts), strict=True)
        return Changes(parts[0].count, np.concatenate(sums), np.concatenate(squares))

    def __add__(self, other: "Changes") -> "Changes":
        return Changes(
            self.count + other.count, self.sums + other.sums, self.squares + other.squares
        )

    @property
    def sizes(self) -> Array:
        """The root mean square of each function's changes."""
        return np.sqrt(self.squares / self.count)

    @property
    def varied(self) -> np.ndarray:
        return self.sizes > NEGLIGIBLE

    @property
    def z(self) -> Array:
        """Each mean change in standard errors. The errors are taken about zero, which is the mean
        if the step is right. A function that changed in k replicates then cannot exceed √k."""
        return self.sums / np.sqrt(self.squares + (self.count * NEGLIGIBLE) ** 2)
