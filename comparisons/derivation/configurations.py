"""The combinations of a model's discrete values that a derivation sums over."""

from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
from numpy.polynomial import legendre

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import discrete_mask
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.density.discrete import DiscreteRange, ranges

MOST_CONFIGURATIONS = 20_000
# Past the values that are listed, a range that goes on is summed in stretches that double in
# length, each from this many values. A variance may need such a tail long after its mass is
# negligible.
TAIL_NODES, TAIL_STRETCHES = 8, 27
# That sum is taken to be good to this fraction. For a tail that is smooth it is far better.
TAIL_ERROR = 1e-4


@dataclass(frozen=True)
class Configurations:
    """Each row of `values` has every discrete number. `log_counts` and `log_beyond` are as in a
    `Frame`. Rows that are `outlying` are in a tail, or at the end of a range that goes on."""

    values: Array
    log_counts: Array
    log_beyond: Array
    outlying: np.ndarray

    def numbers_of(self, values: Array) -> np.ndarray:
        """The row that each of these is, or −1."""
        rows = {row.tobytes(): i for i, row in enumerate(self.values + 0.0)}
        return np.array([rows.get(row.tobytes(), -1) for row in values + 0.0], int)


def configurations(density: Density, seen: Array) -> Configurations | None:
    """Every combination of the values about those in the positions `seen`. None if too many."""
    each = ranges(density, seen, MOST_CONFIGURATIONS) if discrete_mask(density).any() else []
    if each is None or prod(len(own.values) for own in each) > MOST_CONFIGURATIONS:
        return None
    tables = [_with_tails(own) for own in each]
    if prod(map(len, tables)) > MOST_CONFIGURATIONS + 2 * TAIL_NODES * TAIL_STRETCHES:
        tables = [_cut_short(own) for own in each]
    rows = np.array(list(product(*tables))).reshape(prod(map(len, tables)), len(tables), 4)
    values, counts, beyond, outlying = np.moveaxis(rows, 2, 0)
    with np.errstate(divide="ignore"):
        logs = np.log(counts).sum(axis=1), np.log(beyond.sum(axis=1))
    return Configurations(values, *logs, outlying.any(axis=1))


def _listed(own: DiscreteRange) -> Array:
    """A row for each value: itself, the values that it stands for, the multiple of its mass that
    may have been left out, and whether it is outlying."""
    return np.column_stack([own.values, np.outer(np.ones(len(own.values)), [1, 0, 0])])


def _cut_short(own: DiscreteRange) -> Array:
    """A tail that falls as a power holds up to as many times its first value's mass as there are
    values before it."""
    table = _listed(own)
    table[np.array([0, -1])[[own.open_below, own.open_above]], 2:] = len(table), 1
    return table


def _with_tails(own: DiscreteRange) -> Array:
    offsets, counts = _tail_rule()
    beyond = np.where(np.arange(len(offsets)) < len(offsets) - TAIL_NODES, TAIL_ERROR, 1)
    tails = [
        np.column_stack([end + sign * offsets, counts, beyond, np.ones(len(offsets))])
        for is_open, end, sign in (
            (own.open_below, own.values[0], -1),
            (own.open_above, own.values[-1], 1),
        )
        if is_open
    ]
    return np.vstack([_listed(own), *tails])


def _tail_rule() -> tuple[Array, Array]:
    """Whole numbers from 1 up, and weights with which they sum any polynomial on each stretch."""
    offsets, counts, first = [], [], 1
    for length in (TAIL_NODES * 2**i for i in range(TAIL_STRETCHES)):
        steps = np.floor((legendre.leggauss(TAIL_NODES)[0] + 1) / 2 * length)
        steps = np.arange(length) if length == TAIL_NODES else steps

        def basis(steps: np.ndarray, length: int = length) -> Array:
            return legendre.legvander((2 * steps + 1) / length - 1, TAIL_NODES - 1)

        # On a long stretch, the sum of a polynomial is its integral.
        sums = (
            basis(np.arange(length)).sum(0) if length < 10_000 else length * np.eye(TAIL_NODES)[0]
        )
        offsets.append(first + steps)
        counts.append(np.linalg.solve(basis(steps).T, sums))
        first += length
    return np.concatenate(offsets), np.concatenate(counts)
