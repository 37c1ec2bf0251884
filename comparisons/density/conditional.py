"""Conditioning: a density of some of a model's numbers, with all the others held still."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import MOST_HELD, Values
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.density.marginalised import Marginalised


@dataclass(frozen=True)
class Conditional:
    """A `LogDensity` of rows of the `entry`'s numbers, on the user's scale and up to a constant.
    The other numbers are `held` at one point, or at one for each row."""

    target: Marginalised
    entry: Entry
    held: Values

    @property
    def perturbed(self) -> Conditional:
        return replace(self, target=self.target.perturbed)

    def log_density(self, rows: Array) -> Array:
        return self.terms(rows).sum(axis=1)

    def terms(self, rows: Array) -> Array:
        """Only those that change with the entry, as `Marginalised.terms` gives them."""
        return np.concatenate([self.target.terms(x, self.entry.names) for x in self._batches(rows)])

    def every_term(self, rows: Array) -> Array:
        """With a column for each of the model's terms, and a last one for what integrals add."""
        target, names = self.target, self.target.density.term_names
        still = np.where(
            np.isin(names, list(target.ignored)), 0, target.density.terms(self.held)[0]
        )
        terms = np.tile(np.append(still, 0), (len(rows), 1))
        terms[:, [*map(names.index, target.terms_with(self.entry.names)), -1]] = self.terms(rows)
        return terms

    def jacobian(self, rows: Array) -> Array:
        """What moves it to the scale on which a sampler works."""
        structure = self.target.density.structure
        parts = [structure.some_positions(x, self.entry.names)[1] for x in self._batches(rows)]
        return np.nan_to_num(np.concatenate(parts), posinf=0, neginf=0)

    def points(self, rows: Array) -> Values:
        return self.entry.put(self.held, rows)

    def _batches(self, rows: Array) -> Iterator[Values]:
        step = max(MOST_HELD // len(self.target.density.start), 1)
        for first in range(0, len(rows), step):
            part = slice(first, first + step)
            held = {name: x if len(x) == 1 else x[part] for name, x in self.held.items()}
            yield self.entry.put(held, rows[part])
