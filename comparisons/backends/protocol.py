"""All that the checks ask of a model, whatever it was written in.

`points` map the names of variables to values on the user's scale, with one point in each row.
`positions` are the same points as a sampler sees them: rows of unconstrained numbers.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.sampling import Method
from bayestwin.comparisons.backends.structure import Structure

Values = Mapping[str, Array]
# No array of points holds more numbers than this, which is 32 MB.
MOST_HELD = 2**22
# Starts are sought at this many points about the initial one, and then at so many prior draws.
JITTERED_STARTS, PRIOR_STARTS = 16, 500


@dataclass(frozen=True)
class PointFunctions:
    """The log density that a sampler explores, and its gradient. `logp` and `grad` take one
    position, and `logps` and `grads` one in each row. Nothing checks their shape."""

    logp: Callable[[Array], float]
    grad: Callable[[Array], Array]
    logps: Callable[[Array], Array]
    grads: Callable[[Array], Array]


@dataclass(frozen=True)
class Compiled:
    """`evaluate` gives the log density at each row of positions, and the gradient there if it
    `has_gradient`. `cost` is for one position, as a `Density`'s is."""

    evaluate: Callable[[Array], tuple[Array, Array]]
    has_gradient: bool
    cost: float


class Density(ABC):
    """log p(θ, y), as the sum of one or more terms.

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

    model: Any
    shapes: Mapping[str, tuple[int, ...]]
    spans: Mapping[str, slice]
    start: Array
    integers: Sequence[str]
    term_names: Sequence[str]
    epsilon: float
    structure: Structure

    # What every kind of model provides.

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
        """The same density with its last bits disturbed, to show what round-off does."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """The work of one evaluation, as a count of numbers computed. One core computes about
        3 × 10⁸ a second. Budgets use this and not the clock, so that a seed gives one result."""

    # Optional capabilities.

    @property
    def gradient(self) -> Callable[[Array], Array] | None:
        """The gradient of `unconstrained`, if the model has one."""
        return None

    @property
    def has_loops(self) -> bool:
        """Whether it has a recursion, as a time series does. The gradient of one takes several
        times as long as the recursion itself, both to compile and to run."""
        return False

    def simulate(
        self, points: Values, names: Sequence[str], rng: np.random.Generator
    ) -> dict[str, Array]:
        """`points`, with each of these variables in turn drawn given its parents. One that cannot
        be drawn, such as a flat prior, is left as it is."""
        return dict(points)

    def samplers(self, kind: str) -> Iterator[Method]:
        """The ways in which the model's own library can sample it with the sampler of this name,
        best first. Raises RuntimeError if that sampler cannot take the model."""
        return iter(())

    def functions(self) -> PointFunctions:
        """For a user's sampler to call. A backend that can compile its density does so here."""
        return PointFunctions(
            lambda x: float(self.unconstrained(x[None])[0]),
            lambda x: gradient_or_nan(self, x[None])[0],
            self.unconstrained,
            lambda rows: gradient_or_nan(self, rows),
        )

    def compiled(self, tested_at: Array) -> Compiled | None:
        """`unconstrained` in machine code, on several threads, for millions of
        points. None if the backend cannot compile it, or if that is wrong at `tested_at`."""
        return None

    def computed(self, points: Values, names: Sequence[str]) -> dict[str, Array]:
        """These variables from the free ones. A model with Deterministics computes those here."""
        return {name: points[name] for name in names}

    def confirm(self, positions: Array) -> bool:
        """Compare a density that we evaluate ourselves with its library's own, at a few of these
        positions. If they differ, use the library's from now on, and return False."""
        return True

    # What follows from those.

    def unconstrained(self, positions: Array) -> Array:
        """The log density that a sampler explores."""
        with np.errstate(invalid="ignore"):
            total = self.terms(self.values(positions)).sum(1) + self.jacobians(positions).sum(1)
        return impossible_if_nan(np.where(np.isfinite(positions).all(axis=1), total, np.nan))

    @cached_property
    def free(self) -> list[str]:
        return list(self.spans)

    def mask(self, names: Collection[str]) -> np.ndarray:
        """Which coordinates of a position belong to these variables."""
        belongs = np.zeros(len(self.start), bool)
        for name in self.spans.keys() & set(names):
            belongs[self.spans[name]] = True
        return belongs

    @cached_property
    def discrete(self) -> np.ndarray:
        """Which coordinates of a position are whole numbers."""
        return self.mask(self.integers)

    @cached_property
    def periodic(self) -> np.ndarray:
        """Which coordinates of a position are angles, with period 2π."""
        return self.mask([name for name in self.free if self.transform(name) == "circular"])

    @cached_property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """The range of each free variable, as far as its transform shows."""
        huge, ranges = 1e300, {}
        for name, ends in self.values(np.outer([-huge, huge], np.ones(len(self.start)))).items():
            low, high = np.nanmin(np.append(ends, np.inf)), np.nanmax(np.append(ends, -np.inf))
            ranges[name] = (
                low if abs(low) < huge / 10 and name not in self.integers else -np.inf,
                high if abs(high) < huge / 10 and name not in self.integers else np.inf,
            )
            if self.transform(name) == "circular":
                ranges[name] = -np.pi, np.pi
        return ranges

    def affordable(self, work: float, fewest: int, most: int) -> int:
        """How many points can be evaluated with this much work, and held in memory."""
        return int(np.clip(min(work / self.cost, MOST_HELD / len(self.start)), fewest, most))

    def jittered(self, count: int, rng: np.random.Generator) -> Array:
        """Positions about the model's initial point, where PyMC would start its chains."""
        return self.start + rng.uniform(-1, 1, (count, len(self.start))) * ~self.discrete

    @cached_property
    def starts(self) -> Array:
        """Positions where chains can start. Raises ValueError if there are none."""
        rng = np.random.default_rng(0)
        near = self.jittered(self.affordable(np.inf, 4, JITTERED_STARTS), rng)
        tried = np.vstack([near, self.start])
        terms = self.terms(self.values(tried))
        finite = np.isfinite(terms).all(axis=1)
        if not finite.any():  # The data may rule out the middle of the prior, but not all of it.
            count = self.affordable(1e9, len(tried), PRIOR_STARTS)
            copies = tried[np.arange(count) % len(tried)]
            tried = self.positions(self.simulate(self.values(copies), self.free, rng))
            finite = np.isfinite(self.unconstrained(tried))
        if not finite.any():
            bad = (repr(self.term_names[i]) for i in np.flatnonzero(np.isinf(terms[-1])).tolist())
            raise ValueError(
                f"The model cannot start: the log density of {', '.join(bad)} is not finite at or "
                "near the initial point. Look for data or parameters outside a distribution's "
                "support (in PyMC, model.debug() helps), or set an initial value."
            )
        return tried[finite]


def impossible_if_nan(log_density: Array) -> Array:
    return np.where(np.isnan(log_density), -np.inf, log_density)


def gradient_or_nan(density: Density, positions: Array) -> Array:
    gradient = density.gradient
    return gradient(positions) if gradient else np.full(positions.shape, np.nan)
