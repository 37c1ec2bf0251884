"""All that the checks ask of every model, whatever it was written in.

`points` map the names of variables to values on the user's scale, with one point in each row.
`positions` are the same points as a sampler sees them: rows of unconstrained numbers.

What follows from these few methods is in `coordinates.py`. What only some models can do is in
`capabilities.py`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from bayestwin.analytic.distribution import Array

if TYPE_CHECKING:
    from bayestwin.comparisons.backends.structure import Structure

Values = Mapping[str, Array]
# No array of points holds more numbers than this, which is 32 MB.
MOST_HELD = 2**22
# One call of a user's own function takes about as long as computing this many numbers in bulk.
USERS_CALL = 20_000
# The name of the transform that measures a variable from its location, in units of its scale.
NON_CENTRED = "non-centred"


class LogDensity(Protocol):
    """A log density of rows of numbers: a model's, a claim's, or one that wraps either."""

    def log_density(self, rows: Array, /) -> Array:
        """It is −∞ at an impossible row, and NaN where it is not known."""

    @property
    def perturbed(self) -> LogDensity:
        """The same, with whatever it can reach of its own arithmetic moved in the last bits."""


class Density(ABC):
    """A model's log p(θ, y), as the sum of one or more terms. It is a `LogDensity` of positions.

    Attributes:
        model: What the user gave.
        shapes: The shape of each variable, those computed from the free ones included.
        spans: Where each free variable lies in a position.
        start: The model's initial position.
        integers: The variables that take whole numbers.
        term_names: A name for each term.
        epsilon: The relative precision of the model's numbers.
        structure: What is known of how the model is put together, which may be nothing.
    """

    model: object
    shapes: Mapping[str, tuple[int, ...]]
    spans: Mapping[str, slice]
    start: Array
    integers: Sequence[str]
    term_names: Sequence[str]
    epsilon: float
    structure: Structure

    @abstractmethod
    def values(self, positions: Array, names: Sequence[str] | None = None) -> dict[str, Array]:
        """The variables at each position: the free ones, unless others are named."""

    @abstractmethod
    def positions(self, points: Values, slack: float = 0.0) -> Array:
        """The inverse of `values`, with NaN for a variable that is outside its domain. Numbers
        that must meet a constraint, such as a sum of 1, may each be `slack` away from doing so."""

    @abstractmethod
    def jacobians(self, positions: Array) -> Array:
        """The log Jacobian of each free variable's transform, as (point, variable)."""

    @abstractmethod
    def transform(self, name: str) -> str:
        """The name of a free variable's transform, or "" if it has none."""

    @abstractmethod
    def terms(self, points: Values) -> Array:
        """Each term on the user's scale, as (point, term). An impossible point has a −∞."""

    @property
    @abstractmethod
    def perturbed(self) -> Density:
        """The same density with its last bits moved, to show what round-off does."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """The work of one evaluation, as a count of numbers computed. One core computes about
        3 × 10⁸ a second. Budgets use this and not the clock, so that a seed gives one result."""

    @property
    def free(self) -> list[str]:
        return list(self.spans)

    def log_density(self, positions: Array) -> Array:
        """What a sampler explores: the terms and the Jacobians. A backend may have a faster way."""
        with np.errstate(invalid="ignore"):
            total = self.terms(self.values(positions)).sum(1) + self.jacobians(positions).sum(1)
        return finite_or_impossible(np.where(np.isfinite(positions).all(axis=1), total, np.nan))

    def computed(self, points: Values, names: Sequence[str]) -> dict[str, Array]:
        """These variables, from the free ones. A backend may have a more direct way."""
        derived = [name for name in names if name not in self.spans]
        known = {**points, **(self.values(self.positions(points), derived) if derived else {})}
        return {name: known[name] for name in names}


def impossible_if_nan(log_density: Array) -> Array:
    return np.where(np.isnan(log_density), -np.inf, log_density)


def finite_or_impossible(log_density: Array) -> Array:
    """A log density of +∞ is no mass: far out, a normalising constant can round to 0."""
    return np.where(np.isfinite(log_density), log_density, -np.inf)
