"""Where to evaluate the model's density and the claim's, and what they come to there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backend.model import ModelDensity, Values
from bayestwin.comparisons.claims import Entry
from bayestwin.comparisons.draws import Draws

COUNT = 32


@dataclass(frozen=True)
class Probes:
    """An entry's `values` in rows, with the other variables held still. `terms` and `jacobians`
    are the model's, `claim` is log q, and `noise` is the round-off seen in their difference."""

    values: Array
    positions: Array
    terms: Array
    jacobians: Array
    claim: Array
    noise: float = 0.0

    @cached_property
    def model(self) -> Array:
        return self.terms.sum(axis=1)

    @cached_property
    def depth(self) -> Array:
        """How far below typical each point lies, under whichever density favours it more."""
        return np.minimum(_depth(self.model), _depth(self.claim))

    @cached_property
    def usable(self) -> np.ndarray:
        """Values where both densities are finite, and not so remote that one could underflow."""
        finite = np.isfinite(self.model) & np.isfinite(self.claim)
        return finite & (self.depth < 100 + 10 * self.values.shape[1])

    @property
    def unshared_support(self) -> tuple[int, bool] | None:
        """A plausible point that only one side allows, and whether that side is the claim."""
        lopsided = (np.isfinite(self.model) & np.isneginf(self.claim)) | (
            np.isfinite(self.claim) & np.isneginf(self.model)
        )
        # Both may have rounded differently at a boundary, where 1 − x has lost its digits.
        edge = np.isclose(self.values[..., None], [0, 1], rtol=0, atol=[1e-300, 1e-15])
        lopsided &= ~edge.any(axis=(1, 2)) & (self.depth < 20)
        if not lopsided.any():
            return None
        index = int(np.where(lopsided, self.depth, np.inf).argmin())
        return index, bool(np.isfinite(self.claim[index]))

    def spread(self, values: Array) -> float:
        """How far from constant `values` is, for each unit by which the log density changes."""
        if self.usable.sum() < 4:
            return np.inf
        found, claim = values[self.usable], self.claim[self.usable]
        centre = np.argsort(claim)[3 * len(claim) // 4]
        return float(np.abs((found - found[centre]) / (1 + np.abs(claim - claim[centre]))).max())


def anchors_for(
    density: ModelDensity, draws: Draws | None, rng: np.random.Generator
) -> Values | None:
    """Values of the model that owe nothing to the claim: its draws, with their extremes, or
    failing those the surroundings of its initial point."""
    if draws is not None and set(density.free) <= set(draws.posterior):
        pooled = {name: draws.pooled(name) for name in density.free}
        flat = np.hstack([values.reshape(len(values), -1) for values in pooled.values()])
        extremes = rng.permutation(np.append(flat.argmin(axis=0), flat.argmax(axis=0)))
        rows = np.append(rng.choice(len(flat), COUNT), extremes[: COUNT // 2])
        points = _allowed(density, {name: values[rows] for name, values in pooled.items()})
        # A chain that never moved would hide how the variables depend on one another.
        if points and all(np.ptp(values, axis=0).all() for values in points.values()):
            return points
    jitter = rng.uniform(-1, 1, (COUNT, len(density.start)))
    return _allowed(density, density.values(density.start + jitter, density.free))


def is_separable(
    density: ModelDensity, entry: Entry, anchors: Values, rng: np.random.Generator
) -> bool:
    """Whether the model's density is a product, with this entry's density as a factor.

    It is if swapping the entry between two points leaves the sum of their log densities alone.
    A claim of marginals needs the same of each coordinate, so random subsets are swapped.
    """
    if not set(entry.names) <= set(density.free):
        return False
    own = entry.pack(anchors)
    split = not entry.distribution.joint and own.shape[1] > 1
    if {*entry.names, *density.ignored} == set(density.free) and not split:
        return True
    first = np.arange(24 if split else 8) % len(own)
    second = (first + 1) % len(own)
    swap = rng.random(own[first].shape) < (0.5 if split else 1)
    sums = []
    for a, b in ((first, second), (second, first)):
        rest = {name: values[a] for name, values in anchors.items()}
        for rows in (own[a], np.where(swap, own[b], own[a])):
            sums.append(density.terms(density.positions(rest | entry.unpack(rows)))[0])
    if not np.isfinite(sums).all():
        return False
    first_before, first_after, second_before, second_after = sums
    change = (first_before - first_after + second_before - second_after).sum(axis=1)
    return bool((np.abs(change) <= 1e-13 * (100 + np.abs(sums).sum(axis=(0, 2)))).all())


def probe(density: ModelDensity, entry: Entry, anchors: Values, rng: np.random.Generator) -> Probes:
    """Probe where the claim has mass, beyond that, and where the model has."""
    own = entry.distribution.sample(COUNT + COUNT // 2, rng)
    centre = own.mean(axis=0)
    beyond = centre + (own[:COUNT] - centre) * np.geomspace(1.2, 6, COUNT)[:, None]
    # A step this short changes nothing but the round-off.
    twins = own[:8] + 1e-7 * (centre - own[:8])
    values = np.vstack([own, beyond, _tails(entry, rng), entry.pack(anchors), twins])
    still = {name: np.repeat(rows[:1], len(values), axis=0) for name, rows in anchors.items()}
    positions = density.positions(still | entry.unpack(values))
    terms, jacobians = density.terms(positions)
    with np.errstate(all="ignore"):
        claim = np.nan_to_num(
            entry.distribution.logpdf(values), nan=-np.inf, neginf=-np.inf, posinf=np.inf
        )
        ratio = terms.sum(axis=1) - claim
        steps = np.abs(ratio[-8:] - ratio[:8])
        short = np.abs(claim[-8:] - claim[:8]) < 1e-4  # Next to a pole, no step is short.
    noise = float(steps[short & np.isfinite(steps)].max(initial=0))
    return Probes(values, positions, terms, jacobians, claim, noise)


def _tails(entry: Entry, rng: np.random.Generator) -> Array:
    """Values far out along single coordinates, where a truncation would lie."""
    cloud = entry.distribution.sample(400, rng)
    centred = cloud - cloud.mean(axis=0)
    chosen = rng.permutation(centred.T)[: COUNT // 2]
    # When one coordinate moves by its sd, the others follow by their covariance with its score.
    steps = 5.5 * (chosen / chosen.std(axis=1, keepdims=True)) @ centred / len(cloud)
    return cloud.mean(axis=0) + np.nan_to_num(np.vstack([steps, -steps]))


def _allowed(density: ModelDensity, points: Values) -> Values | None:
    """Those that the model allows. Rounded draws are put back exactly on a simplex or the like."""
    positions = density.positions(points)
    finite = np.isfinite(density.terms(positions)[0]).all(axis=1)
    return density.values(positions[finite], density.free) if finite.sum() > 2 else None


def _depth(log_density: Array) -> Array:
    finite = np.isfinite(log_density)
    typical = np.quantile(log_density[finite], 0.8) if finite.any() else 0.0
    return np.where(finite, typical - log_density, np.inf)
