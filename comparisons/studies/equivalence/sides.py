"""One of the two models, as a density of the variables on which the shared ones depend.

Any others are extra, and are integrated out where that is exact: predictions, a mixture's labels,
and random effects that are Gaussian given the rest.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import cycle
from math import prod

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import (
    discrete_mask,
    interleaved,
    mask_of,
    within_one_turn,
)
from bayestwin.comparisons.backends.protocol import USERS_CALL, Density, LogDensity, Values
from bayestwin.comparisons.backends.round_off import NO_DIGITS, sensitivity
from bayestwin.comparisons.density.choosing import SAFE
from bayestwin.comparisons.density.exploration import MOST_CLIMBED, Exploration
from bayestwin.comparisons.density.modes import Mode, climb
from bayestwin.comparisons.derivation.integrating_out import IntegratedOut, integrated_out
from bayestwin.comparisons.studies.equivalence.naming import Translation

# Whether the shared variables depend on another is tried at this many pairs of points, and
# whether a block is Gaussian at so many points.
PAIRS, GAUSSIAN_POINTS = 32, 100
# Past this many coordinates, climbing from many starts would take most of a check's time.
MANY_COORDINATES = 12
# If fewer points of the posterior than this keep their digits, the best of the prior join them.
FEWEST_SOUND = 16
# So many points are drawn from Laplace's approximations at the modes.
NEAR_MODES = 200
# There are four sets of points, so each has this share of the usual number.
EFFORT = 0.25
# A plateau with less than this share of the best mode's mass is treated as a tail.
LEAST_SHARE = 1e-3


class QuickExploration(Exploration):
    """It climbs from the best point that it has seen, and in few dimensions from others too."""

    def __init__(self, density: Density, rng: np.random.Generator) -> None:
        super().__init__(density, rng, effort=EFFORT)

    @cached_property
    def modes(self) -> list[Mode]:
        density, size = self.density, int((~discrete_mask(self.density)).sum())
        if size > MOST_CLIMBED:
            return super().modes
        if size <= MANY_COORDINATES and (modes := super().modes):
            return modes
        # With discrete variables, the particles themselves start from a mode.
        others = self.prior if discrete_mask(density).any() else self.particles
        seen = np.vstack([others, self.scattered, self.peaks.positions])
        seen = seen[sensitivity(density, seen) < NO_DIGITS]
        best = seen[np.argsort(-density.log_density(seen))[:1]]
        return climb(self.surface, best, ~discrete_mask(density))


class Side:
    """It is a `LogDensity` of its model's positions.

    `title` is "first" or "second". `names` are the shared variables, as the second model calls
    them, and the first may need a `translation` to give them. It may also have the labels of some
    in other `orders`.
    """

    def __init__(
        self,
        title: str,
        exploration: Exploration,
        names: Sequence[str],
        translation: Translation | None = None,
        orders: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.title, self.whole, self.names, self.translation = (
            title,
            exploration,
            names,
            translation,
        )
        density, self.orders = exploration.density, orders or {}
        self._needed = list(density.shapes if translation else names)
        spare = density.structure.integrable(self._needed)
        reduced = density.structure.without(spare)
        self.exploration = (
            QuickExploration(reduced, exploration.rng) if reduced and spare else exploration
        )
        self.density = self.exploration.density

    def with_density(self, density: Density) -> Side:
        return Side(
            self.title,
            QuickExploration(density, self.exploration.rng),
            self.names,
            self.translation,
            self.orders,
        )

    # The shared variables.

    def shown(self, positions: Array) -> dict[str, Array]:
        """The values of the shared variables at these positions."""
        return self.shown_at(self.density.values(positions, self._needed))

    def shown_at(self, points: Values, names: Sequence[str] | None = None) -> dict[str, Array]:
        """`points` has the free variables, or else all that are needed."""
        names = names or self.names
        needed = self._needed if self.translation else names
        if missing := [name for name in needed if name not in points]:
            points = {**points, **self.whole.density.computed(points, missing)}
        values = {**points, **(self.translation(points) if self.translation else {})}
        return {name: self.aligned(name, values[name]) for name in names}

    def flat(self, positions: Array, names: Sequence[str] | None = None) -> Array:
        shown = self.shown(positions)
        return np.hstack(
            [shown[k].reshape(len(positions), prod(shown[k].shape[1:])) for k in names or shown]
        )

    def own_name(self, name: str) -> str | None:
        """What this model calls a shared variable. None if a mapping computes it."""
        return self.translation.old_name(name) if self.translation else name

    def aligned(self, name: str, values: Array, back: bool = False) -> Array:
        """Rows of a variable in the second model's order of labels, or `back` in this model's."""
        if (order := self.orders.get(name)) is None:
            return values
        flat = values.reshape(len(values), len(order))
        return flat[:, np.argsort(order) if back else order].reshape(values.shape)

    @property
    def is_direct(self) -> bool:
        """Whether the shared variables include all that it keeps, which fixes a position."""
        translated = self.translation.shapes if self.translation else {}
        return set(self.kept) <= set(self.names) - translated.keys()

    def positions(self, shown: Values) -> Array:
        """The inverse of `shown`, if it `is_direct`. NaN is outside a variable's domain."""
        count = len(shown[self.names[0]])
        points = {k: np.repeat(x, count, 0) for k, x in self.placeholders.items()}
        return self.density.positions(
            points | {k: self.aligned(k, shown[k], back=True) for k in self.kept}
        )

    @property
    def cost_of_showing(self) -> float:
        calls = bool(self.translation and not self.translation.only_renames)
        numbers = sum(prod(self.density.shapes[name]) for name in self._needed)
        return calls * USERS_CALL + min(self.density.cost, 4 * (numbers + len(self.density.start)))

    # Points.

    @cached_property
    def posterior(self) -> Array:
        """Positions that are roughly from the posterior, by two searches that take turns."""
        exploration = self.exploration
        particles = exploration.rng.permutation(np.unique(exploration.particles, axis=0))
        near = particles[:0]
        if modes := exploration.modes:
            z = exploration.rng.standard_normal((NEAR_MODES, modes[0].axes.shape[1]))
            near = np.array([m.position + m.axes @ own for m, own in zip(cycle(modes), z)])
            # Particles that have not reached the posterior are no guide to where it lies.
            usual = np.quantile(self.density.log_density(near), 0.5, method="lower")
            particles = particles[self.density.log_density(particles) > usual - SAFE]
        sound = self._keeping_digits(interleaved([near, particles]))
        if len(sound) >= FEWEST_SOUND:
            return sound
        best = self.prior[np.argsort(-self.density.log_density(self.prior))[:FEWEST_SOUND]]
        return np.vstack([sound, best, particles[:1]])

    @cached_property
    def prior(self) -> Array:
        """Positions from the prior, with every value of each discrete number, and at the model's
        branches."""
        exploration = self.exploration
        positions = interleaved(
            [
                exploration.at_branches,
                exploration.rng.permutation(exploration.listed),
                exploration.prior,
                exploration.scattered,
            ]
        )
        return self._keeping_digits(positions)

    def at_landmarks_of(self, other: Side) -> Array:
        """Its own positions where the other model has a branch or a bound."""
        points = other.exploration.landmarks
        if not self.is_direct or other.translation or not len(points[other.density.free[0]]):
            return self.posterior[:0]
        return self._keeping_digits(self.positions(other.shown_at(points)))

    @cached_property
    def plateau(self) -> float:
        """The usual log density at the lowest points of the posterior, if they fill such a volume
        that their mass counts beside the best mode's. Otherwise it is infinite."""
        log_densities, real = self.density.log_density(self.posterior), ~discrete_mask(self.density)
        lowest = np.argsort(log_densities)[: len(log_densities) // 10]
        if (
            self.extra
            or not self.exploration.modes
            or len(lowest) < 4 * real.sum()
            or not real.any()
        ):
            return np.inf
        covariance = np.atleast_2d(np.cov(self.posterior[lowest][:, real].T))
        log_density = float(np.median(log_densities[lowest]))
        log_mass = log_density + np.linalg.slogdet(2 * np.pi * np.exp(1) * covariance)[1] / 2
        return (
            log_density
            if log_mass > self.exploration.modes[0].log_mass + np.log(LEAST_SHARE)
            else np.inf
        )

    def _keeping_digits(self, positions: Array) -> Array:
        positions = within_one_turn(self.density, positions)
        return positions[sensitivity(self.density, positions) < NO_DIGITS]

    # The extra variables.

    @cached_property
    def extra(self) -> list[str]:
        density = self.density
        positions = interleaved([self.posterior, self.prior])[: 2 * PAIRS]
        shown, extra = self.flat(positions), []
        for name in density.free:
            if name in self.names and not self.translation:
                continue
            moved = np.where(mask_of(density, [name]), np.roll(positions, 1, axis=0), positions)
            if (moved != positions).any() and np.array_equal(self.flat(moved), shown, True):
                extra.append(name)
        return extra

    @property
    def kept(self) -> list[str]:
        return [name for name in self.density.free if name not in self.extra]

    @cached_property
    def moving(self) -> np.ndarray:
        """The continuous coordinates of the variables that it keeps."""
        return mask_of(self.density, self.kept) & ~discrete_mask(self.density)

    @property
    def has_density(self) -> bool:
        return bool(self.kept and self._reduced and not self.density.structure.point_masses)

    @property
    def cost(self) -> float:
        return (self._reduced or self.density).cost

    def log_density(self, positions: Array) -> Array:
        """With the extra variables integrated out."""
        return (self._reduced or IntegratedOut(self.density)).log_density(positions)

    @property
    def perturbed(self) -> LogDensity:
        return (self._reduced or IntegratedOut(self.density)).perturbed

    @cached_property
    def placeholders(self) -> dict[str, Array]:
        """Any possible values of the extra variables."""
        points = self.density.values(self.posterior[:1])
        return {name: points[name] for name in self.extra}

    @cached_property
    def _reduced(self) -> IntegratedOut | None:
        tried = interleaved([self.posterior, self.prior])[:GAUSSIAN_POINTS]
        return integrated_out(self.exploration, self.extra, tried)
