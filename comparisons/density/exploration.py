"""Where a model's posterior lies, found from its density alone."""

import copy
from collections.abc import Sequence
from functools import cached_property
from itertools import cycle, islice

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.branches import Branch
from bayestwin.comparisons.backends.capabilities import confirm_with_library, gradient_of
from bayestwin.comparisons.backends.change_of_variables import spread_of
from bayestwin.comparisons.backends.coordinates import (
    affordable_points,
    bounds_of,
    discrete_mask,
    interleaved,
    is_tied,
    jittered,
    mask_of,
)
from bayestwin.comparisons.backends.edges import Edges, find_edges
from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.backends.starts import starts_of
from bayestwin.comparisons.claims.parsing import MAX_DIMENSION, Variables
from bayestwin.comparisons.density import discrete
from bayestwin.comparisons.density.marked import Marked, find_marked
from bayestwin.comparisons.density.modes import Mode, Surface, climb, that_matter
from bayestwin.comparisons.density.particles import prior_positions, tempered
from bayestwin.comparisons.density.peaks import Peaks, find_peaks
from bayestwin.comparisons.density.quadratic import Quadratic, confirmed, find_quadratic
from bayestwin.comparisons.density.supports import beside_bounds

# A small set of points, such as the base points, has this many of each kind.
COUNT = 32
# Numbers that one step of all the climbs may compute, and the most dimensions to climb in.
CLIMBING_WORK, MOST_CLIMBED = 3e6, 100
# Building the gradient's graph takes as long as computing several times this many numbers, for each
# term of the model.
GRADIENT_WORK = 1e6
# Further below the best point than this, round-off would hide how the variables interact.
DEEPEST = 1e6
# A large set of points has this many, so that a region with 0.2% of their mass is hit with
# probability 0.999. A costly model gets fewer: those that a second's work allows, down to a floor.
MANY, FEWEST_OF_MANY, MANY_WORK = 4000, 100, 3e8
CONFIRMED_PASSES = 3
# By how many numbers lie outside a block that is proved to have one mode.
FEW_PARTICLES = {0: 100, 1: 200, 2: 1000}
# One of many checks of the same formula uses this share of the points, since all of them add up.
REPEATED_EFFORT = 0.1


class Exploration:
    """Points and modes that owe nothing to a claim. `draws` add to the points. With an `effort`
    below 1, every large set of points is smaller by that factor."""

    def __init__(
        self,
        density: Density,
        rng: np.random.Generator,
        draws: Values | None = None,
        effort: float = 1.0,
    ) -> None:
        self.density, self.rng, self.draws, self.effort = density, rng, draws, effort
        self._confirmations = 0
        self._few = affordable_points(density, np.inf, 4, COUNT)
        if not confirm_with_library(density, self.scattered[::-1]):
            del self.scattered

    def with_draws(self, draws: Values | None) -> "Exploration":
        """The same exploration with these draws. What does not depend on them is kept."""
        other = copy.copy(self)
        other.draws = draws
        for name in ("drawn", "widely", "quadratic", "base_points", "base_terms"):
            vars(other).pop(name, None)
        return other

    def of_same_positions(self, density: Density) -> "Exploration":
        """For a density that has other variables, but gives each position the same log density. The
        positions that were found are kept, and the points are worked out again."""
        other = copy.copy(self)
        for name in ("widely", "base_points", "base_terms", "variables", "landmarks"):
            vars(other).pop(name, None)
        for name in ("prior", "listed", "drawn", "modes", "quadratic", "peaks", "edges", "marked"):
            vars(other)[name] = getattr(self, name)
        other.density, count = density, affordable_points(density, MANY_WORK / 4, self._few, MANY)
        other.prior, other.drawn = self.prior[:count], self.drawn[:count]
        return other

    @property
    def many(self) -> int:
        """How many points a large set has."""
        return max(int(self.affordable(1)), FEWEST_OF_MANY)

    def affordable(self, evaluations: float) -> float:
        """The same, if each point takes this many evaluations of the density."""
        by_work = MANY_WORK / (evaluations * self.density.cost)
        return self.effort * min(max(by_work, FEWEST_OF_MANY / evaluations), MANY)

    @property
    def is_concave(self) -> bool:
        """Whether the model's formulas prove that the posterior has one mode."""
        return len(self.density.structure.concave.names) == len(self.density.free)

    @property
    def most_particles(self) -> int:
        """For a search by simulation. It has little to find where the formulas prove that there is
        one mode, or that all but one or two numbers are Gaussian given those."""
        density, concave = self.density, self.density.structure.concave
        left = int((~mask_of(density, concave.names)).sum())
        is_simple = self.is_concave or concave.is_gaussian
        is_simple &= not (discrete_mask(density).any() or density.structure.branches.waves)
        return FEW_PARTICLES.get(left, MANY) if is_simple and concave.names else MANY

    def should_confirm(self, is_failure: bool) -> bool:
        """Whether to compare the density with its library's at the points of one more comparison.
        Each failure needs that. Of the passes, which may be hundreds, the first few get it."""
        self._confirmations += 1
        return is_failure or self._confirmations <= CONFIRMED_PASSES

    @cached_property
    def variables(self) -> Variables:
        density = self.density
        return Variables(
            density.shapes, "model", density.integers, self.examples, bounds_of(density)
        )

    def examples(self, names: Sequence[str]) -> Values:
        return self.density.computed({k: v[:COUNT] for k, v in self.base_points.items()}, names)

    @cached_property
    def scattered(self) -> Array:
        """A few positions across the prior's bulk, or widely spread where it cannot be drawn."""
        density, starts = self.density, starts_of(self.density)
        reach = np.geomspace(1, 30, self._few // 4)[:, None]
        wide = density.start + reach * (jittered(density, len(reach), self.rng) - density.start)
        positions = np.vstack([prior_positions(density, self._few, self.rng), wide, starts])
        return positions[np.isfinite(density.log_density(positions))]

    @cached_property
    def prior(self) -> Array:
        """Many positions from the prior. The data may rule some of them out."""
        count = affordable_points(self.density, np.inf, self._few, self.many)
        return prior_positions(self.density, count, self.rng)

    @cached_property
    def listed(self) -> Array:
        """Possible positions at which each discrete number takes each value near those seen."""
        if not discrete_mask(self.density).any():
            return self.scattered[:0]
        seen = np.vstack([self.scattered, self.prior])
        return discrete.every_value(self.density, self._near_modes[:1], seen, self.many, self.rng)

    @cached_property
    def drawn(self) -> Array:
        """The positions of many of the draws, with each coordinate's extremes first."""
        density, draws = self.density, self.draws
        if not draws or not set(density.free) <= set(draws):
            return self.scattered[:0]
        flat = np.hstack([draws[name].reshape(len(draws[name]), -1) for name in density.free])
        extremes = self.rng.permutation(np.append(flat.argmin(axis=0), flat.argmax(axis=0)))
        count = affordable_points(density, np.inf, self._few, self.many)
        rows = np.append(extremes[: count // 4], self.rng.permutation(len(flat))[:count])
        positions = density.positions({name: draws[name][rows] for name in density.free})
        return positions[np.isfinite(positions).all(axis=1)]

    @cached_property
    def particles(self) -> Array:
        """Positions that are roughly from the posterior, by a search that climbs no hills."""
        return self.tempered(self.effort * MANY_WORK / 2)

    def tempered(self, work: float) -> Array:
        """New such positions, for about this much work."""
        return tempered(self.density, self.listed, work, self.most_particles, self.rng)

    @cached_property
    def widely(self) -> Values:
        """Many possible points: the base points, every discrete value, the draws and the prior."""
        others = self.possible(np.vstack([self.listed, self.drawn, self.prior]))
        return {name: np.concatenate([x, others[name]]) for name, x in self.base_points.items()}

    def possible(self, positions: Array) -> Values:
        """These positions as points, without those that the model all but rules out."""
        points = self.density.values(positions)
        log_densities = self.density.terms(points).sum(axis=1)
        kept = np.isfinite(log_densities) & (log_densities > self.base_terms[0].sum() - DEEPEST)
        return {name: values[kept] for name, values in points.items()}

    @cached_property
    def surface(self) -> Surface:
        """With few variables, differences cost less than building the gradient's graph. That of a
        loop must be compiled too, which takes far longer."""
        density, d = self.density, (~discrete_mask(self.density)).sum()
        cheap = d**2 * density.cost < CLIMBING_WORK / (1 if density.structure.has_loops else 16)
        return Surface(density.log_density, None if cheap else gradient_of(density))

    @cached_property
    def quadratic(self) -> Quadratic | None:
        if not self._fit:
            return None
        others = np.vstack([self.prior, self.drawn, self.at_branches])
        return confirmed(self._fit, self.density.log_density, others, self.many, self.rng)

    @cached_property
    def peaks(self) -> Peaks:
        """Of the model's parts. If the posterior has one mode, its likelihood can hide no other."""
        seen = self._best_scattered
        return find_peaks(
            self.density, seen, CLIMBING_WORK, not (self.is_concave or self._fit), self.rng
        )

    @cached_property
    def marked(self) -> Marked:
        branches = self.density.structure.branches
        is_needed = branches.roundings or branches.joint or branches.waves
        seen = self.prior if is_needed else self.scattered
        return find_marked(self.density, self._best_scattered[0], seen, self.rng)

    @property
    def starts(self) -> Array:
        """Positions that the model's own formulas suggest for climbs, the most important first."""
        return np.vstack([self.peaks.positions, self.marked.steps])

    @cached_property
    def edges(self) -> Edges:
        density, real = self.density, ~discrete_mask(self.density)
        if not density.structure.branches.comparisons:
            return Edges(self.scattered[:0])
        modes = [self._fit.mode] if self._fit else self.modes
        near = self._drawn_near(modes, 4 * self._few)
        starts = interleaved([near[::2], near[1::2], self._best_scattered])
        # A peak that is impossible may still have a flank on the right side of an edge.
        peaks = self.peaks.positions[np.isneginf(density.log_density(self.peaks.positions))]
        starts = starts[np.isfinite(density.log_density(starts))]
        axes = modes[0].axes if modes else np.diag(spread_of(self.scattered))[:, real]
        return find_edges(
            density, starts, np.vstack([peaks, self.prior[: self._few]]), axes, self.rng
        )

    @property
    def at_branches(self) -> Array:
        """Positions that the model's own formulas point to. Some may be impossible."""
        kinds = [self.starts, self.edges.positions, self.marked.values, self.peaks.crossed]
        positions = interleaved(kinds)
        return positions[: affordable_points(self.density, MANY_WORK / 4, 2 * self._few, MANY)]

    @cached_property
    def landmarks(self) -> Values:
        """Those as points, with others just outside each variable's bounds."""
        points = self.density.values(self.at_branches)
        bounds = {k: x for k, x in bounds_of(self.density).items() if not is_tied(self.density, k)}
        outside = beside_bounds(self.base_points, bounds)
        return {name: np.concatenate([outside[name], x]) for name, x in points.items()}

    @property
    def unreached(self) -> list[Branch]:
        """The branches that no point was found in, though they may have mass."""
        unread = self.density.structure.branches.unread
        return [*self.peaks.unreached, *self.edges.unreached, *self.marked.unreached, *unread]

    @cached_property
    def modes(self) -> list[Mode]:
        density, d = self.density, (~discrete_mask(self.density)).sum()
        if self.quadratic:
            return [self.quadratic.mode]
        if d > MOST_CLIMBED:
            return []
        each = (3 * d if self.surface.gradient else d**2 + d) * density.cost + d**3
        count = int(np.clip(CLIMBING_WORK / max(each, 1), 4, len(self.scattered)))
        others = np.vstack([self.starts, self.peaks.crossed])[:count]
        starts = np.vstack([self.scattered[:count], others])
        starts = self._best_scattered[:2] if self.is_concave else starts
        modes = climb(self.surface, starts, ~discrete_mask(density))
        return that_matter(modes)

    @cached_property
    def base_points(self) -> Values:
        """A few values that the model allows, the plausible ones first: around each mode, from
        the draws, and from the prior."""
        density, drawn = self.density, self.drawn
        extremes, typical = drawn[: self._few // 2], drawn[-self._few :]
        far = self._best_scattered
        near = self._near_modes if self.modes else far[:0]
        if len(far) < self._few // 4:  # Little is possible, but what is lies beside an edge.
            far = np.vstack([far, self.rng.permutation(self.edges.positions)[: 2 * self._few]])
        points = density.values(np.vstack([near, typical, extremes, far]))
        log_densities = density.terms(points).sum(axis=1)
        finite = np.isfinite(log_densities) & np.isfinite(density.positions(points)).all(axis=1)
        kept = finite & (
            (log_densities > np.median(log_densities[finite][:8]) - DEEPEST)
            | (finite.cumsum() <= 8)
        )
        return {name: values[kept] for name, values in points.items()}

    @cached_property
    def base_terms(self) -> Array:
        return self.density.terms(self.base_points)

    def unvisited(self, positions: Array, least: float) -> tuple[Mode, float] | None:
        """A mode with at least this share of the mass that none of the positions is nearest to."""
        if len(self.modes) < 2 or discrete_mask(self.density).any():
            return None
        masses = np.array([mode.log_mass for mode in self.modes])
        shares = np.exp(masses - np.logaddexp.reduce(masses))
        positions = positions[np.isfinite(positions).all(axis=1)]
        nearest = np.argmin([mode.distance(positions) for mode in self.modes], axis=0)
        missed = [i for i, share in enumerate(shares) if share >= least and i not in nearest]
        return (self.modes[missed[0]], float(shares[missed[0]])) if missed else None

    @cached_property
    def _fit(self) -> Quadratic | None:
        """A Gaussian that fits at a few points."""
        density = self.density
        if discrete_mask(density).any() or density.structure.point_masses:
            return None
        if len(density.start) > MAX_DIMENSION:
            return None
        # It takes only two or three expansions, which seldom repay a graph of many terms.
        differences = len(density.start) ** 2 * density.cost
        is_cheap = differences < GRADIENT_WORK * len(density.term_names)
        surface = Surface(density.log_density) if is_cheap else self.surface
        return find_quadratic(surface, self.scattered, self.rng)

    @cached_property
    def _best_scattered(self) -> Array:
        return self.scattered[np.argsort(-self.density.log_density(self.scattered))]

    @cached_property
    def _near_modes(self) -> Array:
        return self._drawn_near(self.modes, COUNT)

    def _drawn_near(self, modes: Sequence[Mode], count: int) -> Array:
        """Draws from Laplace's approximation at each mode in turn, or else the best positions."""
        near = [
            mode.position + mode.axes @ self.rng.standard_normal(mode.axes.shape[1])
            for mode in islice(cycle(modes), count)
        ]
        return np.array(near) if near else self._best_scattered
