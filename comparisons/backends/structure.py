"""What is known of how a model is put together. It may be nothing."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.branches import Branches
from bayestwin.comparisons.backends.coordinates import mask_of
from bayestwin.comparisons.backends.protocol import Density, Values

# What is known of a prior's integral: it is 1, it is infinite, or neither is known.
PriorKind = Literal["normalised", "improper", "unknown"]


@dataclass(frozen=True)
class Concave:
    """Whatever the other variables are, the log density is concave in these together, and so has
    one mode. If it `is_gaussian`, it is quadratic in them."""

    names: Sequence[str] = ()
    is_gaussian: bool = False


class Structure:
    """As it stands, this knows nothing: each answer is the one that assumes least. A backend that
    can see inside its models has a subclass."""

    language = "python"
    # If not, the columns of the density's `jacobians` are right only in their sum.
    has_separate_jacobians = True
    # Whether it has a recursion, as a time series does. The gradient of one takes several times as
    # long as the recursion itself, both to compile and to run.
    has_loops = False
    # Whether a computed variable can be NaN only because the program failed at some other one.
    may_lose_outputs = False

    def __init__(self, density: Density) -> None:
        self.density = density

    def family(self, name: str) -> str:
        """The name of a variable's distribution, such as "Normal"."""
        return ""

    def parameters(self, name: str) -> list[Array | None]:
        """A variable's parameters, with None for any that depends on another variable."""
        return []

    def prior_kind(self, name: str) -> PriorKind:
        return "unknown"

    def coordinates(self, name: str) -> list[tuple[str, Sequence[Hashable] | None]]:
        """A variable's named dimensions, each with its labels or None."""
        return []

    @property
    def observed(self) -> Mapping[str, Array]:
        return {}

    @property
    def potentials(self) -> Sequence[str]:
        """The terms that are neither a variable's prior nor an observed variable's likelihood."""
        return [name for name in self.density.term_names if name not in self._variables]

    @property
    def random_outputs(self) -> Sequence[str]:
        """What the model records that is no function of its free variables, and so has no shape in
        its density."""
        return []

    @property
    def branches(self) -> Branches:
        return Branches()

    @property
    def concave(self) -> Concave:
        """As far as the model's formulas prove."""
        return Concave()

    @property
    def point_masses(self) -> Sequence[str]:
        """Continuous variables that give some single value a probability above zero."""
        return []

    @property
    def approximation(self) -> float:
        """How far the log density may be off because its library approximates a function."""
        return 0.0

    @property
    def overflowed_type(self) -> str:
        """The integer type in which the model's own arithmetic overflows, if there is one."""
        return ""

    def depends_on(self, names: Collection[str]) -> list[str]:
        """The free variables that fix these ones: themselves, or a Deterministic's parents."""
        free = self.density.free
        return [name for name in free if name in names] if set(names) <= set(free) else free

    def variables_in(self, term: str) -> Collection[str]:
        """The free variables on which a term may depend."""
        return self.density.free

    def some_terms(self, points: Values, names: Sequence[str]) -> Array:
        """These terms alone, as (point, term), which may be quicker than computing all."""
        return self.density.terms(points)[:, [self.density.term_names.index(n) for n in names]]

    def some_positions(self, points: Values, names: Sequence[str]) -> tuple[np.ndarray, Array]:
        """For these free variables alone: whether each point is in their domain, and the log
        Jacobian of their transforms there."""
        density = self.density
        positions = density.positions(points)
        jacobians = density.jacobians(positions)[:, np.isin(density.free, names)]
        inside = np.isfinite(positions[:, mask_of(density, names)]).all(axis=1)
        return np.asarray(inside), jacobians.sum(axis=1)

    def pointwise(self, points: Values, name: str) -> Array:
        """One term before it is summed: for an observed variable, each observation's share."""
        return self.some_terms(points, [name])

    def integrable(self, kept: Collection[str]) -> list[str]:
        """Variables such as predictions, whose terms integrate to 1 and so can be left out: they
        are normalised, and neither the data nor any variable that stays depends on them."""
        return []

    @property
    def simulable(self) -> list[str]:
        """Predictions that NUTS cannot move, and what follows from them. They are drawn given
        their parents, once a sampler has dealt with the rest."""
        return []

    def without(self, names: Collection[str]) -> Density | None:
        """With these variables or potentials left out. None if that leaves no free variable."""
        return None if names else self.density

    @property
    def _variables(self) -> set[str]:
        return {*self.density.free, *self.observed}
