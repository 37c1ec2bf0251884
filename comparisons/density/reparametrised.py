"""A change of variables: a model's density in terms of new variables, such as 1/τ² in place of τ.

If they are a one-to-one function of as many free numbers, their density is the model's over the
Jacobian of that function. `check` uses this for a claim about Deterministics, and
`check_equivalent` to put two models in terms of the variables that they share.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from math import prod

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import confirm_with_library, simulate
from bayestwin.comparisons.backends.change_of_variables import ChangeOfVariables
from bayestwin.comparisons.backends.coordinates import mask_of
from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.backends.structure import Structure
from bayestwin.comparisons.density.difference import FLOOR
from bayestwin.comparisons.density.exploration import Exploration

JACOBIAN = "the Jacobian"
# The function is studied at this many points from the prior, besides the typical ones.
KNOWN = 100
# A fold is sought at those points, and at these multiples of their distance from the first.
WIDER = (1, 5, 25)
# Newton's method takes about this many determinants' worth of evaluations, each of which is this
# share of the model's own work.
NEWTON, SHARE_OF_WORK = 4, 0.3
# One point may take this much work. Past that, it is quicker to test the claim by draws.
MOST_WORK = 3e7
# A second step is this many times the first. In a simple ratio, the two would often round alike.
OTHER_STEP = (1 + 5**0.5) / 2


class Reparametrised(Density):
    """The variables that `function` gives at each position take the place of the free variables in
    `old`. Positions are those of the `base` model. The function is studied at some `typical` ones,
    and some from the `prior`. A value for which no position was found has a density of NaN."""

    def __init__(
        self,
        base: Density,
        function: Callable[[Array], Values],
        old: Sequence[str],
        typical: Array,
        prior: Array,
    ) -> None:
        self.base, self.old, self._function = base, old, function
        self._moving, self._stretch = mask_of(base, old), 1.0
        new_shapes = {name: x.shape[1:] for name, x in function(typical[:1]).items()}
        self.new, self.shapes = list(new_shapes), {**base.shapes, **new_shapes}
        self.model, self.start = base.model, base.start
        self.integers, self.epsilon = base.integers, base.epsilon
        self.term_names, self.structure = [*base.term_names, JACOBIAN], _Structure(self)
        # The new variables fix the old ones' coordinates together, so none has a span of its own.
        kept = {name: span for name, span in base.spans.items() if name not in old}
        self.spans = kept | dict.fromkeys(self.new, slice(0, 0))
        self.known = np.vstack([typical, prior[:KNOWN]])
        self.numerical = ChangeOfVariables(self._flat, self._moving, self.known, len(typical))
        self.placeholders = base.values(typical[:1], old)

    def values(self, positions: Array, names: Sequence[str] | None = None) -> dict[str, Array]:
        names = self.free if names is None else names
        values = self.base.values(positions, [name for name in names if name not in self.new])
        values |= {} if values.keys() == set(names) else self._function(positions)
        return {name: values[name] for name in names}

    def positions(self, points: Values, slack: float = 0.0) -> Array:
        wanted = np.hstack([points[k].reshape(-1, prod(self.shapes[k])) for k in self.new])
        old = {name: x.repeat(len(wanted), axis=0) for name, x in self.placeholders.items()}
        starts = self.base.positions({k: old[k] if k in old else points[k] for k in self.base.free})
        starts[:, self._moving] = self.numerical.nearest(wanted)[:, self._moving]
        return self.numerical.inverse(wanted, starts)

    def log_jacobian(self, positions: Array) -> Array:
        """Of the new variables with respect to the old coordinates. NaN where it is not known."""
        return self.numerical.log_determinant(positions, self._stretch)[0]

    def jacobians(self, positions: Array) -> Array:
        own = dict(zip(self.base.free, self.base.jacobians(positions).T, strict=True))
        own |= dict.fromkeys(self.new, self.log_jacobian(positions) / len(self.new))
        return np.column_stack([own[name] for name in self.free])

    def transform(self, name: str) -> str:
        return "custom" if name in self.new else self.base.transform(name)

    def terms(self, points: Values) -> Array:
        positions = self.positions(points)
        found = np.asarray(np.isfinite(positions).all(axis=1))
        terms, positions = np.full((len(found), len(self.term_names)), np.nan), positions[found]
        if found.any():
            terms[found, :-1] = self.base.terms(self.base.values(positions))
            terms[found, -1] = self._own_jacobian(positions) - self.log_jacobian(positions)
        return terms

    def log_density(self, positions: Array) -> Array:
        return self.base.log_density(positions)

    def simulate(
        self, points: Values, names: Sequence[str], rng: np.random.Generator
    ) -> dict[str, Array]:
        own = [
            name
            for name in self.base.free
            if name in names or (name in self.old and set(names) & set(self.new))
        ]
        drawn = simulate(self.base, self.base.values(self.positions(points)), own, rng)
        return self.base.computed(drawn, self.free)

    def confirm(self, positions: Array) -> bool:
        return confirm_with_library(self.base, positions)

    @cached_property
    def perturbed(self) -> Reparametrised:
        """With other steps too, which shows the error in the Jacobian."""
        other = object.__new__(Reparametrised)
        vars(other).update(vars(self), base=self.base.perturbed, _stretch=OTHER_STEP)
        other.structure = _Structure(other)
        return other

    @property
    def cost(self) -> float:
        each = self.numerical.evaluations * SHARE_OF_WORK * self.base.cost + self._moving.sum() ** 3
        return self.base.cost + NEWTON * each

    def is_one_to_one(self, positions: Array, retraced: int, rng: np.random.Generator) -> bool:
        """Whether the function has no fold among these positions. So many are also sought again."""
        value, error, signs = self.numerical.log_determinant(positions)
        # Where the determinant is sure, the point is sharp enough to be found again.
        sharp = error < FLOOR if (error < FLOOR).any() else np.isfinite(value)
        return self.numerical.is_one_to_one(
            positions[sharp][:retraced], signs[np.isfinite(value)], rng
        )

    def _flat(self, positions: Array) -> Array:
        values = self._function(positions)
        return np.hstack([values[k].reshape(-1, prod(self.shapes[k])) for k in self.new])

    def _own_jacobian(self, positions: Array) -> Array:
        """Of the old variables' transforms. Where a library gives only the sum over all the
        variables, the others are held still, which leaves it out by a constant."""
        if self.base.structure.has_separate_jacobians:
            return self.base.jacobians(positions)[:, np.isin(self.base.free, self.old)].sum(axis=1)
        return self.base.jacobians(np.where(self._moving, positions, self.known[0])).sum(axis=1)


class _Structure(Structure):
    density: Reparametrised

    def integrable(self, kept: Collection[str]) -> list[str]:
        return self.density.base.structure.integrable([*kept, *self.density.new])

    @property
    def observed(self) -> Mapping[str, Array]:
        return self.density.base.structure.observed

    @property
    def point_masses(self) -> Sequence[str]:
        return self.density.base.structure.point_masses

    def some_positions(self, points: Values, names: Sequence[str]) -> tuple[np.ndarray, Array]:
        """Nothing is known of the new variables' domain."""
        density, count = self.density, len(points[self.density.new[0]])
        old = {name: x.repeat(count, axis=0) for name, x in density.placeholders.items()}
        own = [name for name in names if name not in density.new]
        return density.base.structure.some_positions({**points, **old}, own)


@np.errstate(all="ignore")
def in_terms_of(exploration: Exploration, names: Collection[str]) -> Exploration | None:
    """An exploration of the model with these variables all free. None unless the Deterministics
    among them can take the place of just the other free variables that they depend on."""
    density = exploration.density
    new = [name for name in density.shapes if name in names and name not in density.spans]
    if not new or set(new) & set(density.integers) or density.structure.point_masses:
        return None
    positions = np.vstack([density.positions(exploration.base_points), exploration.prior[:KNOWN]])
    old = [
        name
        for name in density.structure.depends_on(new)
        if name not in names and _changes_with(density, positions, [name], new)
    ]
    size = sum(prod(density.shapes[name]) for name in new)
    if mask_of(density, old).sum() != size or set(old) & set(density.integers):
        return None
    typical = density.positions(exploration.base_points)
    half = len(typical) // 2 + 1
    changed = Reparametrised(
        density,
        lambda positions: density.values(positions, new),
        old,
        typical[:half],
        np.vstack([typical[half:], exploration.prior]),
    )
    if changed.cost > MOST_WORK:
        return None
    # A claim is tested far out in its tails, so a fold must be sought there too.
    known, moving = changed.known, mask_of(density, old)
    wider = np.vstack([np.where(moving, known[0] + x * (known - known[0]), known) for x in WIDER])
    # The variables that stay must not change with the old ones, as a bound could make them.
    kept = [name for name in density.free if name not in old]
    if _changes_with(density, known, old, kept):
        return None
    if not changed.is_one_to_one(wider, KNOWN // 4, exploration.rng):
        return None
    return exploration.of_same_positions(changed)


def _changes_with(
    density: Density, positions: Array, moved: Sequence[str], watched: Sequence[str]
) -> bool:
    """Whether the `watched` variables change when the `moved` ones take other values."""
    swapped = np.where(mask_of(density, moved), np.roll(positions, 1, axis=0), positions)
    before, after = (density.values(each, watched) for each in (positions, swapped))
    return not all(np.array_equal(before[name], after[name], equal_nan=True) for name in watched)
