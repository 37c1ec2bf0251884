"""Where to evaluate the model's density and the claim's, and what they come to there."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backend.model import Values
from bayestwin.comparisons.claims import Entry, labels
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.density.marginalised import Marginalised, labels_of

COUNT, TWINS, FEWEST = 32, 8, 4
# Single coordinates are probed this many sd out, where a truncation would lie.
TAIL = 5.5
# How far below typical a log density may be: to be PLAUSIBLE; to be safe from underflow, with
# more for each dimension; and for a probability found as 1 − p to have kept half its digits.
PLAUSIBLE, SAFE, SAFE_EACH, SAFE_MASS = 20, 100, 10, 14
# Round-off this many times the usual is a cancellation.
NOISY = 100
# Units of round-off by which the two sides may place a bound differently.
ROUNDED = 4
# At most this many whole numbers are stepped through one by one.
MOST_STEPS = 300


@dataclass(frozen=True)
class Probes:
    """`points` that differ only in an entry's numbers, which are the rows of `values`. `terms` are
    those of the model, `claim` is log q, and `noise` is the round-off seen in their difference.
    Only `sound` points count."""

    claimed: Claimed
    values: Array
    points: Values
    terms: Array
    claim: Array
    noise: float = 0.0
    sound: np.ndarray | bool = True

    def without_noisy(self, moved: Array, allowed: float) -> Probes:
        """Leave out points at which the model has lost digits that it keeps elsewhere, as
        log(1 + erf x) does in its short tail. `moved` is what round-off does at each."""
        size = np.abs(moved) / (1 + np.abs(self.depth))
        usual = np.median(size[self.usable & (self.depth < PLAUSIBLE)])
        return replace(self, sound=self.sound & (size <= np.fmax(allowed, NOISY * usual)))

    def against(self, claimed: Claimed) -> Probes:
        """The same points, for another claim."""
        return replace(self, claimed=claimed, claim=_log_density(claimed, self.values))

    def with_claim(self, log_density: Array) -> Probes:
        return replace(self, claim=np.where(np.isnan(log_density), -np.inf, log_density))

    @cached_property
    def model(self) -> Array:
        return self.terms.sum(axis=1)

    @cached_property
    def depth(self) -> Array:
        """How far below typical each point lies, under whichever density favours it more."""
        own = self.claim if self.claimed.normalised else self.claim + 0 * self.model
        return np.minimum(_depth(self.model), _depth(own))

    @cached_property
    def usable(self) -> np.ndarray:
        """Values where both densities are finite, and not so remote as to have lost digits."""
        finite = np.isfinite(self.model) & np.isfinite(self.claim)
        limit = SAFE_MASS if self.claimed.discrete else SAFE + SAFE_EACH * self.values.shape[1]
        return finite & (self.depth < limit) & self.sound

    @property
    def unshared_support(self) -> tuple[int, bool] | None:
        """A plausible point that only one side allows, and whether that side is the claim."""
        lopsided = np.isfinite(self.model) & np.isneginf(self.claim)
        if self.claimed.normalised:
            lopsided |= np.isfinite(self.claim) & np.isneginf(self.model)
        if not self.claimed.discrete:
            # The two may have rounded differently at a boundary, where 1 − x has lost its digits.
            edge = np.isclose(self.values[..., None], [0, 1], rtol=0, atol=[1e-300, 1e-15])
            lopsided &= ~edge.any(axis=(1, 2))
        lopsided &= (self.depth < PLAUSIBLE) & self.sound
        if not lopsided.any():
            return None
        index = int(np.where(lopsided, self.depth, np.inf).argmin())
        return index, bool(np.isfinite(self.claim[index]))

    @property
    def gap(self) -> float:
        """How far log p − log q is from constant."""
        return np.inf if self.unshared_support else self.spread(self.model - self.claim)

    def spread(self, values: Array) -> float:
        """How far from constant `values` is, for each unit by which the log density changes."""
        if self.usable.sum() < FEWEST:
            return np.inf
        found, claim = values[self.usable], self.claim[self.usable]
        centre = np.argsort(claim)[3 * len(claim) // 4]
        change = np.abs((found - found[centre]) / (1 + np.abs(claim - claim[centre])))
        return float(np.nan_to_num(change, nan=np.inf).max())


def is_separable(
    target: Marginalised, entry: Entry, anchors: Values, rng: np.random.Generator
) -> bool:
    """Whether, with what the entry is given held still, its density is a factor of the model's.

    It is if swapping the entry between two points leaves the sum of their log densities alone.
    A claim of marginals needs the same of each coordinate, so random subsets are swapped.
    """
    density = target.density
    if not set(entry.names) <= set(density.free):
        return False
    own = entry.pack(anchors)
    split = not entry.distribution.joint and own.shape[1] > 1
    others = target.remaining - set(entry.labels) - labels_of(density, entry.given)
    if not others and not split:
        return True
    first = np.linspace(0, len(own) - 1, 24).astype(int)
    second = rng.permutation(first)
    one, two = {}, {}
    for name, values in anchors.items():
        free = np.isin(labels(name, values.shape[1:]), list(others)).reshape(values.shape[1:])
        one[name], two[name] = values[first], np.where(free, values[second], values[first])
    swap = rng.random(own[first].shape) < (0.5 if split else 1)
    sums = np.array(
        [
            target.terms(entry.put(rest, rows))
            for rest, a, b in ((one, first, second), (two, second, first))
            for rows in (own[a], np.where(swap, own[b], own[a]))
        ]
    )
    sums = sums[:, np.isfinite(sums[0]).all(axis=1) & np.isfinite(sums[2]).all(axis=1)]
    if sums.shape[1] < FEWEST or not np.isfinite(sums).all():
        return False
    change = (sums[0] - sums[1] + sums[2] - sums[3]).sum(axis=1)
    # A divided entry is the user's arithmetic, which cancels less exactly than the model's own.
    precision = 1e-10 if target.divided else 1e-13
    return bool((np.abs(change) <= precision * (100 + np.abs(sums).sum(axis=(0, 2)))).all())


def probe(
    target: Marginalised, entry: Entry, anchors: Values, row: int, rng: np.random.Generator
) -> Probes:
    """Probe where the claim has mass, beyond that, and where the model has. All other variables
    stay as in one `row` of the anchors."""
    claimed = entry.distribution
    own = claimed.snapped(claimed.sample(COUNT + COUNT // 2, rng))
    centre = own.mean(axis=0)
    beyond = centre + (own[:COUNT] - centre) * np.geomspace(1.2, 6, COUNT)[:, None]
    # A step this short changes nothing but the round-off.
    twins = own[:TWINS] + 1e-7 * (centre - own[:TWINS])
    outer = _steps(own) if claimed.discrete else _tails(claimed, rng)
    values = claimed.snapped(np.vstack([own, beyond, outer, entry.pack(anchors), twins]))
    points = entry.put({name: rows[row, None] for name, rows in anchors.items()}, values)
    terms, claim = target.terms(points), _log_density(claimed, values)
    ratio = terms.sum(axis=1) - claim
    steps = np.abs(ratio[-TWINS:] - ratio[:TWINS])
    short = np.abs(claim[-TWINS:] - claim[:TWINS]) < 1e-4  # Next to a pole, no step is short.
    noise = float(steps[short & np.isfinite(steps)].max(initial=0))
    # Where the claim's support ends within rounding of a point, either side may have it.
    near = (values * (1 + sign * ROUNDED * target.density.epsilon) for sign in (-1, 1))
    lopsided = np.isfinite(claim) != np.isfinite(terms).all(axis=1)
    sound = np.ones(len(values), bool)
    if lopsided.any() and not claimed.discrete:
        below, above = (np.isfinite(_log_density(claimed, x[lopsided])) for x in near)
        sound[lopsided] = below == above
    return Probes(claimed, values, points, terms, claim, noise, sound)


def _log_density(claimed: Claimed, values: Array) -> Array:
    finite = np.isfinite(values).all(axis=1)
    found = np.full(len(values), -np.inf)
    found[finite] = claimed.logpdf(values[finite])
    return np.where(np.isnan(found), -np.inf, found)


def _tails(claimed: Claimed, rng: np.random.Generator) -> Array:
    cloud = claimed.sample(400, rng)
    centred = cloud - cloud.mean(axis=0)
    chosen = rng.permutation(centred.T)[: COUNT // 2]
    # When one coordinate moves by its sd, the others follow by their covariance with its score.
    steps = TAIL * (chosen / chosen.std(axis=1, keepdims=True)) @ centred / len(cloud)
    return cloud.mean(axis=0) + np.nan_to_num(np.vstack([steps, -steps]))


def _steps(own: Array) -> Array:
    """One draw, with each coordinate in turn moved through the whole numbers around it."""
    reach = max(3, MOST_STEPS // (2 * own.shape[1]))
    moves = np.arange(-reach, reach + 1)[:, None, None] * np.eye(own.shape[1])[:MOST_STEPS]
    return own[0] + moves.reshape(-1, own.shape[1])


def _depth(log_density: Array) -> Array:
    finite = np.isfinite(log_density)
    if not finite.any():
        return np.full(len(finite), np.inf)
    # The best points would be a pole's, and most of the rest are far out on purpose.
    typical = np.quantile(np.sort(log_density[finite])[-3 * COUNT :], 0.8)
    return np.where(finite, typical - log_density, np.inf)
