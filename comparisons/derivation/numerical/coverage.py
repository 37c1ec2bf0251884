"""Finding a proposal that covers all the mass, as far as the independent search can tell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import interleaved
from bayestwin.comparisons.backends.protocol import finite_or_impossible
from bayestwin.comparisons.backends.round_off import keeps_digits
from bayestwin.comparisons.density.modes import NEGLIGIBLE, Mode, climb, that_matter
from bayestwin.comparisons.derivation.numerical.adaptation import (
    Weighted,
    at_modes,
    beside,
    mixed,
    weighted,
)
from bayestwin.comparisons.derivation.numerical.proposal import Component
from bayestwin.comparisons.derivation.numerical.target import Target

# A climb takes about this many steps. So many start at once, as far as the work allows.
CLIMB_STEPS, FEWEST_CLIMBS, MOST_CLIMBS = 15, 4, 256
# A mode is covered if a point there has no more than this many times the mean weight.
COVERED = 30
# The mass is measured about this many of the search's points: those with the largest weights.
MEASURED = 16
# A region where this many points are expected gets none once in 1,000 times.
FEW_HITS = 7


@dataclass(frozen=True)
class PoorlyCovered:
    """Points about the places that the proposal covers worst. Each stands for a share of the
    posterior in `masses`. Drawn from the proposal, it would have a weight in `weights` times the
    mean, and add `reaches` times as much to a variance as to the mass."""

    points: Array
    masses: Array
    weights: Array
    reaches: Array

    def heavier_than(self, weight: float) -> float:
        """The share of the mass where a point would add more than this many times the mean."""
        return float(self.masses[self.weights * self.reaches > weight].sum())

    def unseen(self, count: int) -> tuple[float, float]:
        """The shares of the mass and of a variance that `count` points may all miss: those of the
        heaviest places, for as long as only a few points are expected there."""
        order = np.argsort(-self.weights * self.reaches)
        rows = order[(count * self.masses / self.weights)[order].cumsum() <= FEW_HITS]
        return float(self.masses[rows].sum()), float((self.masses * self.reaches)[rows].sum())

    def worst(self, weight: float, count: int) -> Array:
        shares = self.masses * self.reaches * (self.weights * self.reaches > weight)
        return self.points[np.argsort(-shares)[: min(count, (shares > 0).sum())]]


@dataclass(frozen=True)
class Unseen:
    """What all the points may miss, by the worst of several `measures`. A narrow region that only a
    few would hit adds as much as those few, each of weight `sliver`."""

    measures: Sequence[PoorlyCovered]
    sliver: float = 0.0

    def shares(self, count: int) -> Array:
        """Of the mass and of a variance, for so many points."""
        worst = np.max([measure.unseen(count) for measure in self.measures], axis=0)
        return np.asarray(worst + FEW_HITS * self.sliver / count, float)


def modes_from(target: Target, starts: Array, known: Sequence[Mode], work: float) -> list[Mode]:
    """Those that are `known`, and any others that climbs from the first few starts reach."""
    surface, d = target.surface, target.dimension
    each = CLIMB_STEPS * (10 + (d if surface.gradient else d**2 + d)) * target.work
    count = int(np.clip(work / each, FEWEST_CLIMBS, MOST_CLIMBS))
    count = FEWEST_CLIMBS if target.collapsed.exploration.is_concave else count
    found = climb(surface, starts[:count], np.ones(d, bool))
    new = [m for m in found if all(old.distance(m.position[None])[0] > 1 for old in known)]
    sound = _is_sound(target.through(), np.reshape([mode.position for mode in new], (-1, d)))
    modes = [*known, *(mode for mode, is_sound in zip(new, sound, strict=True) if is_sound)]
    modes.sort(key=lambda mode: -mode.log_mass)
    return that_matter(modes)


def uncovered(pilot: Weighted, modes: Sequence[Mode]) -> list[Component]:
    """A normal for each of these modes that the proposal would all but miss."""
    if not (modes := pilot.target.moved(modes)):
        return []
    points = np.array([mode.position for mode in modes])
    excess = (
        [mode.log_density for mode in modes] - pilot.proposal.log_density(points) - pilot.log_mass
    )
    return [c for c, own in zip(at_modes(modes), excess, strict=True) if own > np.log(COVERED)]


def suspects(pilot: Weighted, points: Array) -> tuple[Array, Array]:
    """The search's points in two orders: by their weight, and as starts for climbs. A point on
    the flank of a missed mode has a small weight, so those furthest from the normals start too."""
    target = pilot.target
    log_densities = target.log_density(points)
    points, log_densities = (
        points[np.isfinite(log_densities)],
        log_densities[np.isfinite(log_densities)],
    )
    by_weight = np.argsort(pilot.proposal.log_density(points) - log_densities)
    distances = np.min([(c.whitened(points) ** 2).sum(axis=1) for c in pilot.proposal.normals], 0)
    outside = np.flatnonzero(distances > special.chdtri(target.dimension, 1e-6))
    starts = interleaved([by_weight, outside[np.argsort(-log_densities[outside])], outside])
    return points[by_weight], target.mapped(points[starts])[0]


def poorly_covered(
    pilot: Weighted, points: Array, count: int, rng: np.random.Generator
) -> PoorlyCovered:
    """Measures the mass about the first few distinct points, by importance sampling."""
    target, proposal, first = pilot.target, pilot.proposal, points[: 20 * MEASURED]
    first = first[np.sort(np.unique(first, axis=0, return_index=True)[1])]
    first = first[_is_sound(target, first)][:MEASURED]
    normals = [replace(c, share=c.share / 10) for c in proposal.normals]
    near = mixed([*normals, *(beside(proposal, first, 1.0) if len(first) else ())])
    sample = weighted(target, near, count, rng)
    return weighed(pilot, sample.points, np.exp(sample.log_weights - pilot.log_mass) / count, rng)


def as_posterior_draws(
    pilot: Weighted, positions: Array, rng: np.random.Generator
) -> PoorlyCovered:
    """What these positions would show, if each stood for an equal share of the posterior."""
    points = pilot.target.points(positions)
    return weighed(pilot, points, np.full(len(points), 1 / max(len(positions), 1)), rng)


def as_prior_draws(pilot: Weighted, positions: Array, rng: np.random.Generator) -> PoorlyCovered:
    """Each stands for a share in proportion to its likelihood. They reach far down a funnel."""
    target, density = pilot.target, pilot.target.density
    terms = density.terms(density.values(positions))
    likelihood = terms[:, [name not in density.spans for name in density.term_names]].sum(axis=1)
    masses = np.exp(finite_or_impossible(likelihood) - pilot.log_mass) / len(positions)
    points = target.unmapped(positions[:, target.collapsed.moving])
    kept = np.isfinite(points).all(axis=1) & (masses > NEGLIGIBLE / len(positions))
    return weighed(pilot, points[kept], masses[kept].clip(max=1), rng)


def weighed(
    pilot: Weighted, points: Array, masses: Array, rng: np.random.Generator
) -> PoorlyCovered:
    """Of some points that stand for these `masses`, those that keep their digits."""
    target, points, masses = pilot.target, points[masses > 0], masses[masses > 0]
    if not len(points):
        return PoorlyCovered(points, masses, masses, masses)
    rows = rng.choice(len(pilot.points), 500, p=pilot.weights)
    usual, own = target(pilot.points[rows]), target(points)
    weights = np.exp(own.log_density - pilot.proposal.log_density(points) - pilot.log_mass)
    variance = usual.means.var(axis=0) + (usual.sds**2).mean(axis=0)
    squares = ((own.means - usual.means.mean(axis=0)) ** 2 + own.sds**2) / variance
    reaches = np.maximum(np.nan_to_num(squares[:, target.is_free]).max(axis=1) / 2, 1)
    kept = (masses * reaches > NEGLIGIBLE / len(points)) & (weights > 0)
    kept[kept] = _is_sound(target, points[kept], weights[kept] > COVERED)
    return PoorlyCovered(points[kept], masses[kept], weights[kept], reaches[kept])


def _is_sound(target: Target, points: Array, tested: np.ndarray | None = None) -> np.ndarray:
    """Where the density is not round-off. Only the rows in `tested` are in doubt."""
    sound = np.ones(len(points), bool)
    tested = sound.copy() if tested is None else tested
    if tested.any():
        positions = target.completed(points[tested], target.collapsed.exploration.rng)
        sound[tested] = keeps_digits(target.density, positions)
    return sound
