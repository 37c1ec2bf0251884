"""Summing discrete variables out of a density, as the labels of a mixture are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
from scipy.special import softmax

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import discrete_mask, mask_of
from bayestwin.comparisons.backends.protocol import MOST_HELD, Density, Values
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.density import discrete
from bayestwin.comparisons.density.exploration import Exploration

# A sum may take this many evaluations of the density at each point.
MOST_EVALUATIONS = 2000
# Independence is tested at this many points, to this fraction of the log densities' size.
TESTED, ROUND_OFF = 64, 1e-11


@dataclass(frozen=True)
class Summation:
    """The variables of `layout` take each row of `rows` in turn. Without `owners`, the rows are all
    their combinations. With it, the numbers are independent given the other variables: the first
    row is a base, and each of the others changes only the number that `owners` names. For
    a continuous number the rows are nodes of a quadrature rule, with these `log_weights`."""

    layout: Entry
    rows: Array
    owners: np.ndarray | None = None
    log_weights: Array | float = 0.0

    @property
    def names(self) -> list[str]:
        return self.layout.names

    @property
    def evaluations(self) -> int:
        return len(self.rows)

    def log_sum(self, density: Density, points: Values, terms: Sequence[str]) -> Array:
        """The logarithm of these terms' product, summed over the variables, at each point."""
        log_densities = self.log_densities(density, points, terms)
        if self.owners is None:
            return np.logaddexp.reduce(log_densities, axis=1)
        return log_densities[:, 0] + self._changes(log_densities)[1].sum(axis=1)

    def shares(self, density: Density, point: Values) -> Array:
        """Weights on the rows that give an expectation, given the other variables at one point.
        With `owners`, that holds for a function in which the numbers do not interact."""
        log_densities = self.log_densities(density, point, density.term_names)
        if self.owners is None:
            return softmax(log_densities[0])
        changes, sums = self._changes(log_densities)
        shares = np.exp(changes - sums[:, self.owners])[0]
        return np.append(1 - shares.sum(), shares)

    def _changes(self, log_densities: Array) -> tuple[Array, Array]:
        """From the base row, and the log sum of each number's."""
        changes = log_densities[:, 1:] - log_densities[:, :1] + self.log_weights
        firsts = np.unique(np.asarray(self.owners), return_index=True)[1]
        return changes, np.logaddexp.reduceat(changes, firsts, axis=1)

    def log_densities(self, density: Density, points: Values, terms: Sequence[str]) -> Array:
        """The sum of these terms, as (point, row)."""
        count, parts = len(points[self.names[0]]), []
        step = max(MOST_HELD // (len(self.rows) * len(density.start)), 1)
        for first in range(0, count, step):
            some = {name: x[first : first + step] for name, x in points.items()}
            placed = self.layout.put(some, np.tile(self.rows, (min(step, count - first), 1)))
            parts.append(density.structure.some_terms(placed, terms).sum(axis=1))
        return np.concatenate(parts).reshape(count, -1)


def summation(exploration: Exploration, names: Sequence[str]) -> Summation | None:
    """None unless the variables have few values in all, or are independent given the others."""
    density, points = exploration.density, exploration.widely
    every = discrete.ranges(density, density.positions(points), MOST_EVALUATIONS)
    if every is None:
        return None
    is_summed = mask_of(density, names)[discrete_mask(density)]
    ranges = [own for own, summed in zip(every, is_summed, strict=True) if summed]
    sizes = [len(own.values) for own in ranges]
    if any(own.is_open for own in ranges) or sum(sizes) > MOST_EVALUATIONS:
        return None
    layout = Entry.of({name: density.shapes[name] for name in density.free if name in names})
    if len(ranges) == 1 or prod(sizes) <= sum(sizes) * 4:
        return Summation(layout, np.array(list(product(*(own.values for own in ranges)))))
    owners = np.repeat(range(len(ranges)), sizes)
    rows = np.repeat(layout.pack(points)[:1], 1 + len(owners), axis=0)
    rows[1 + np.arange(len(owners)), owners] = np.concatenate([own.values for own in ranges])
    separate = Summation(layout, rows, owners)
    if is_additive(exploration, separate):
        return separate
    if prod(sizes) > MOST_EVALUATIONS:
        return None
    return Summation(layout, np.array(list(product(*(own.values for own in ranges)))))


def is_additive(exploration: Exploration, separate: Summation) -> bool:
    """Whether changing many numbers at once adds up the effects of changing each alone."""
    density, rng, owners = exploration.density, exploration.rng, separate.owners
    assert owners is not None
    chosen = rng.choice(len(exploration.widely[separate.names[0]]), TESTED)
    points = {name: x[chosen] for name, x in exploration.widely.items()}
    log_densities = separate.log_densities(density, points, density.term_names)
    picks = [1 + rng.choice(np.flatnonzero(owners == i), TESTED) for i in np.unique(owners)]
    values = np.column_stack([separate.rows[pick, i] for i, pick in enumerate(picks)])
    together = density.terms(separate.layout.put(points, values)).sum(axis=1)
    changes = (
        np.take_along_axis(log_densities, np.column_stack(picks), axis=1) - log_densities[:, :1]
    )
    predicted = log_densities[:, 0] + changes.sum(axis=1)
    known = np.isfinite(log_densities[:, 0])
    allowed = (
        ROUND_OFF * len(picks) * (1 + np.abs(log_densities[:, 0]) + np.abs(changes).sum(axis=1))
    )
    same = (together == predicted) | (np.abs(together - predicted) <= allowed) & np.isfinite(
        allowed
    )
    return bool(known.mean() > 0.5 and same[known].all())
