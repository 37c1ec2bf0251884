"""What is known of how a model is put together. This is an optional capability of a density."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bayestwin.analytic.distribution import Array

if TYPE_CHECKING:
    from bayestwin.comparisons.backends.protocol import Density, Values

# What is known of a prior's integral: it is 1, it is infinite, or neither is known.
PriorKind = Literal["normalised", "improper", "unknown"]
# By what a family calls its scale, the powers of it that people give in its place: a variance or a
# precision for an sd, either way round, and a rate for a scale.
MISTAKEN_POWERS = {"sd": (2, 0.5, -2, -0.5, -1), "scale": (-1, 2, 0.5), "rate": (-1,)}


@dataclass(frozen=True)
class Variant:
    """A term as it would be with one thing changed. `term` gives its value at points. The `kind` is
    "truncated" to `limits`, "untruncated", or the name of a scale that is raised to `power`."""

    kind: str
    term: Callable[[Values], Array]
    power: float = 1.0
    limits: tuple[float, float] = (-np.inf, np.inf)


def scale_variants(
    role: str, raised: Callable[[float], Callable[[Values], Array]]
) -> Iterator[Variant]:
    for power in MISTAKEN_POWERS[role]:
        yield Variant(role, raised(power), power)


class Structure:
    """As it stands, this knows nothing: each answer is the one that assumes least. A backend that
    can see inside its models has a subclass."""

    language = "python"
    # If not, the columns of the density's `jacobians` are right only in their sum.
    has_separate_jacobians = True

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

    def coordinates(self, name: str) -> list[tuple[str, Any]]:
        """A variable's named dimensions, each with its labels or None."""
        return []

    @property
    def observed(self) -> Mapping[str, Array]:
        return {}

    @property
    def data(self) -> Mapping[Any, Array]:
        """The arrays that `with_data` can replace. A key that is not a name stands for an array
        that is written into the model."""
        return {}

    @property
    def potentials(self) -> Sequence[str]:
        """The terms that are neither a variable's prior nor an observed variable's likelihood."""
        return [name for name in self.density.term_names if name not in self._variables]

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
        return [name for name in self.density.free if name in names]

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
        inside = np.isfinite(positions[:, density.mask(names)]).all(axis=1)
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

    def with_data(self, data: Mapping[Any, Any] | None) -> Density:
        """The same model, with other values for its data or observed variables of these names."""
        if data:
            raise ValueError("This kind of model cannot be given other data.")
        return self.density

    def variants(self, term: str, limits: Sequence[tuple[float, float]]) -> Iterator[Variant]:
        """Other ways in which a term is often written by mistake. It may be truncated to each of
        these `limits`."""
        return iter(())

    def without_jitter(self) -> Density | None:
        """The same model without the jitter that its library adds by default, if it has any."""
        return None

    @property
    def _variables(self) -> set[str]:
        return {*self.density.free, *self.observed}
