"""A model's density with some variables integrated out, where that can be done exactly."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.density.summation import Summation

# What it costs to call a user's conditional and build its distribution, in numbers computed.
FORMULA_CALL = 1_000_000


@dataclass(frozen=True)
class Marginalised:
    """Predictions and the like integrate to 1, so their terms are `ignored` unless they are
    `needed`. By the chain rule, dividing by a confirmed conditional integrates out its variables,
    whatever values they are held at. Those entries are `divided`. Discrete variables may be
    `summed` over."""

    density: Density
    needed: Sequence[str]
    divided: Sequence[Entry] = ()
    summed: Summation | None = None

    @cached_property
    def ignored(self) -> set[str]:
        others = [name for entry in self.divided for name in (*entry.names, *entry.given)]
        return set(self.density.structure.integrable([*self.needed, *others]))

    @cached_property
    def remaining(self) -> np.ndarray:
        """Which of the free variables' numbers it is still a density of."""
        gone = {*self.ignored, *(self.summed.names if self.summed else ())}
        kept = numbers_of(self.density, [name for name in self.density.free if name not in gone])
        for entry in self.divided:
            kept &= ~numbers_in(self.density, entry)
        return kept

    @property
    def perturbed(self) -> Marginalised:
        return replace(self, density=self.density.perturbed)

    @property
    def relative_cost(self) -> float:
        """How many evaluations of the model's density one of this is worth."""
        calls = sum(bool(entry.given) for entry in self.divided)
        return (self.summed.evaluations if self.summed else 1) + calls * FORMULA_CALL / (
            self.density.cost
        )

    def terms_with(self, names: Collection[str]) -> list[str]:
        """The terms that it keeps and that may change with these variables."""
        variables_in = self.density.structure.variables_in
        changing = {*names, *(self.summed.names if self.summed else ())}
        return [
            term
            for term in self.density.term_names
            if term not in self.ignored and not changing.isdisjoint(variables_in(term))
        ]

    def terms(self, points: Values, changing: Collection[str] | None = None) -> Array:
        """The model's terms, and last of all what the integrals add. That is −∞ outside a
        variable's domain, and NaN where nothing can be said. If only some variables are
        `changing`, it has only the `terms_with` those."""
        density = self.density
        kept = [term for term in density.term_names if term not in self.ignored]
        used = kept if changing is None else self.terms_with(changing)
        moved = [name for name in density.free if name in used or not self._has_own_term(name)]
        inside = density.structure.some_positions(points, moved)[0]
        terms = np.zeros((len(inside), len(used) + 1))
        terms[:, -1] = np.where(inside, 0.0, -np.inf)
        if self.summed:
            terms[:, -1] += self.summed.log_sum(density, points, used)
        elif used:
            terms[:, :-1] = density.structure.some_terms(points, used)
        for entry in self.divided:
            terms[:, -1] -= self._claimed(entry, points, np.asarray(inside))
        if self.divided:  # A point may be impossible whatever the divided variables are.
            gone = {name for entry in self.divided for name in entry.names}
            own = [k for k in used if gone.isdisjoint(density.structure.variables_in(k))]
            ruled_out = np.isneginf(terms[:, :-1][:, np.isin(used, own)]).any(axis=1)
            ruled_out |= ~density.structure.some_positions(points, [k for k in moved if k in own])[
                0
            ]
            terms[ruled_out, -1] = -np.inf
        return terms

    def log_density(self, points: Values) -> Array:
        return self.terms(points).sum(axis=1)

    def _has_own_term(self, name: str) -> bool:
        return name in self.density.term_names

    def _claimed(self, entry: Entry, points: Values, inside: np.ndarray) -> Array:
        rows, log_density = entry.pack(points), np.full(len(inside), np.nan)
        if not entry.given:
            log_density = entry.distribution.logpdf(rows)
        given = self.density.computed(points, entry.given)
        for row in np.flatnonzero(inside).tolist() if entry.given else ():
            with suppress(ValueError):
                log_density[row] = entry.at(given, row).distribution.logpdf(rows[row, None])[0]
        return np.where(np.isfinite(log_density), log_density, np.nan)


def numbers_of(density: Density, names: Collection[str]) -> np.ndarray:
    """Of all the free variables' numbers, laid end to end, which fix these variables."""
    fixing = set(density.structure.depends_on(names))
    sizes = [prod(density.shapes[name]) for name in density.free]
    return np.repeat([name in fixing for name in density.free], sizes)


def numbers_in(density: Density, entry: Entry) -> np.ndarray:
    """As `numbers_of`, for those that an entry is about."""
    marked = {name: np.zeros(prod(density.shapes[name]), bool) for name in density.free}
    for part in entry.parts:
        if part.name in marked:
            marked[part.name][part.indices.ravel()] = True
    return np.concatenate(list(marked.values()))


def by_variable(density: Density, numbers: np.ndarray) -> dict[str, np.ndarray]:
    """What `numbers_of` gives, in the shapes of the variables."""
    shapes = [density.shapes[name] for name in density.free]
    parts = np.split(numbers, np.cumsum([prod(shape) for shape in shapes])[:-1])
    return {k: x.reshape(shape) for k, x, shape in zip(density.free, parts, shapes, strict=True)}
