"""A model's density with some variables integrated out, where that can be done exactly."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backend.model import ModelDensity, Values
from bayestwin.comparisons.claims import Entry, labels


@dataclass(frozen=True)
class Marginalised:
    """Predictions and the like integrate to 1, so their terms are `ignored` unless they are
    `needed`. By the chain rule, dividing by a confirmed conditional integrates out its variables,
    whatever values they are held at. Those entries are `divided`."""

    density: ModelDensity
    needed: Sequence[str]
    divided: Sequence[Entry] = ()

    @cached_property
    def ignored(self) -> list[str]:
        others = [name for entry in self.divided for name in (*entry.names, *entry.given)]
        return self.density.integrable([*self.needed, *others])

    @cached_property
    def remaining(self) -> set[str]:
        """The labels of the numbers that it is still a density of."""
        kept = [name for name in self.density.free if name not in self.ignored]
        return labels_of(self.density, kept) - {x for entry in self.divided for x in entry.labels}

    @property
    def perturbed(self) -> Marginalised:
        return replace(self, density=self.density.perturbed)

    def terms(self, points: Values) -> Array:
        """The model's terms, and last of all −log q of the divided entries. It is −∞ outside a
        variable's domain, and NaN where nothing can be said."""
        density = self.density
        found = density.terms(points)
        found[:, [name in self.ignored for name in density.term_names]] = 0
        inside = np.isfinite(density.positions(points)[:, density.mask(self.ignored) == 0]).all(1)
        last = np.where(inside, 0.0, -np.inf)
        for entry in self.divided:
            last -= self._claimed(entry, points, np.asarray(inside))
        return np.column_stack([found, last])

    def log_density(self, points: Values) -> Array:
        return self.terms(points).sum(axis=1)

    def _claimed(self, entry: Entry, points: Values, inside: np.ndarray) -> Array:
        rows, found = entry.pack(points), np.zeros(len(inside))
        if not entry.given:
            found = entry.distribution.logpdf(rows)
        given = self.density.computed(points, entry.given)
        for row in np.flatnonzero(inside).tolist() if entry.given else ():
            found[row] = np.nan
            with suppress(ValueError):
                found[row] = entry.at(given, row).distribution.logpdf(rows[row, None])[0]
        return np.where(np.isfinite(found), found, np.nan)


def labels_of(density: ModelDensity, names: Sequence[str]) -> set[str]:
    """The free numbers that fix these variables."""
    return {x for name in density.depends_on(names) for x in labels(name, density.shapes[name])}
