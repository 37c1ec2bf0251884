"""Test functions for an array of labels, such as a mixture's allocations.

Relabelling often changes nothing, so each label alone is uniform whatever the step does. What a
slip changes is which elements share a label, and these functions measure that.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import gammaln

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.findings.steps import Quantity
from bayestwin.comparisons.studies.steps.prior import flat

# Whole numbers with more values than this are counts, and not labels.
MOST_LABELS = 30
# Every pair of elements is weighted, so only this many elements are.
MOST_PAIRED = 300


class Sharing:
    """For the variable `name`. `beside` are observed variables with a value for each element."""

    def __init__(
        self, name: str, pilot: Values, beside: Sequence[str], integers: Sequence[str]
    ) -> None:
        self._name, self._beside, self._integers = name, beside, integers
        self._labels = np.unique(pilot[name])
        # Elements with a common parent, such as the words of a document, share a label more often.
        members = [(flat(pilot[name])[:, :MOST_PAIRED] == k).astype(float) for k in self._labels]
        together = np.sum([x.T @ x for x in members], axis=0)
        others = ~np.eye(len(together), dtype=bool)
        self._kinship = np.where(others, together - together[others].mean(), 0)

    @staticmethod
    def suits(values: Array) -> bool:
        return flat(values).shape[1] > 2 and len(np.unique(values)) <= MOST_LABELS

    def __call__(self, points: Values) -> Iterator[tuple[Quantity, Array]]:
        name, labels = self._name, flat(points[self._name])
        members = [labels == label for label in self._labels]
        counts = np.column_stack([x.sum(axis=1) for x in members])
        for label, count in zip(self._labels, counts.T, strict=True):
            yield Quantity("count", name, f"{label:g}"), count
        yield Quantity("sharing", name), (counts**2).sum(axis=1)
        yield Quantity("runs", name), (labels[:, 1:] == labels[:, :-1]).sum(axis=1)
        paired = (x[:, :MOST_PAIRED].astype(float) for x in members)
        kinship = np.sum([((x @ self._kinship) * x).sum(axis=1) for x in paired], axis=0)
        yield Quantity("kinship", name), kinship.round(6)
        for other in self._beside:
            data = points[other].reshape(*labels.shape, -1)
            if other in self._integers and data.shape[2] == 1:
                yield Quantity("matching", name, other), _matching(labels, data[..., 0])
            yield Quantity("separation", name, other), _separation(members, data)


def _matching(labels: Array, data: Array) -> Array:
    """Σ log n! over the cells of the table of labels against data, less the same over the labels.
    A collapsed model's log likelihood has this form."""
    return (_log_factorials(labels + 1j * data) - _log_factorials(labels)).round(9)


def _log_factorials(values: np.ndarray) -> np.ndarray:
    """For each row, Σ log n! over the counts n of its distinct values."""
    ordered = np.sort(values, axis=1)
    is_first = np.ones(ordered.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    firsts = np.flatnonzero(is_first)
    counts = np.diff(firsts, append=is_first.size)
    return np.bincount(firsts // ordered.shape[1], gammaln(counts + 1), len(ordered))


def _separation(members: Sequence[np.ndarray], data: Array) -> Array:
    """The share of the data's variance that lies between the labels' groups."""
    centred = data - data.mean(axis=1, keepdims=True)
    between = [
        (np.einsum("ri,rij->rj", x, centred) ** 2).sum(axis=1) / np.maximum(x.sum(axis=1), 1)
        for x in members
    ]
    return (np.sum(between, axis=0) / (centred**2).sum(axis=(1, 2))).round(9)
