"""Where to evaluate the model's density and the claim's, and what they come to there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.density.marginalised import Marginalised

# The first look has about COUNT points of each kind, and TWINS short steps to measure round-off.
# With fewer than FEWEST usable points, a constant difference shows nothing.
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
# A number this near 0 or 1 has lost digits: by underflow, or in forming 1 − x.
NEAR_ZERO, NEAR_ONE = 1e-290, 1e-15


@dataclass(frozen=True)
class Probes:
    """Points that differ from `base` only in an entry's numbers, which are the rows of `values`.

    Attributes:
        terms: Those of the model at each point, as `Marginalised.along` gives them.
        claim: log q at each point.
        jacobian: What moves a log density to the scale on which a sampler works.
        drawn: Which points are independent draws from the claim.
        sound: Which points have kept their digits. Only those count.
        first_look: How many rows, from the first, say what a typical log density is.
        noise: The round-off seen in the difference of the two log densities.
    """

    entry: Entry
    claimed: Claimed
    base: Values
    values: Array
    terms: Array
    claim: Array
    jacobian: Array
    drawn: np.ndarray
    sound: np.ndarray
    first_look: int
    noise: float = 0.0

    @cached_property
    def points(self) -> Values:
        return self.entry.put(self.base, self.values)

    @cached_property
    def model(self) -> Array:
        return self.terms.sum(axis=1)

    def joined(self, other: Probes) -> Probes:
        both = {k: np.concatenate([getattr(self, k), getattr(other, k)]) for k in _BY_ROW}
        return replace(self, **both)  # type: ignore[arg-type]

    @cached_property
    def differences(self) -> Array:
        """How much the two densities differ at each point."""
        excess = np.where(self.usable, self.excess(self.model - self.claim), 0)
        if unshared := self.unshared_support:
            excess[unshared[0]] = np.inf
        return excess

    def keeping_worst(self, count: int) -> Probes:
        """The first look, and this many of the other points: those where the two differ most."""
        worst = self.first_look + np.argsort(-self.differences[self.first_look :])[:count]
        rows = np.append(np.arange(self.first_look), worst)
        return replace(self, **{name: getattr(self, name)[rows] for name in _BY_ROW})

    def without_noisy(self, moved: Array, allowed: float) -> Probes:
        """Leave out points at which a density has lost digits that it keeps elsewhere, as
        log(1 + erf x) does in its short tail. `moved` is what round-off does at each."""
        size = np.abs(moved) / (1 + np.fmax(np.abs(self.depth), self._fall))
        usual = np.median(size[self.usable & (self.depth < PLAUSIBLE)])
        lopsided = np.isfinite(self.model) != np.isfinite(self.claim)
        return replace(
            self, sound=self.sound & (lopsided | (size <= np.fmax(allowed, NOISY * usual)))
        )

    def against(self, claimed: Claimed) -> Probes:
        """The same points, for another claim."""
        return replace(self.with_claim(log_density(claimed.logpdf, self.values)), claimed=claimed)

    def with_claim(self, claim: Array) -> Probes:
        claim = np.where(np.isnan(claim), -np.inf, claim)
        return replace(self, claim=claim, drawn=np.zeros(len(claim), bool))

    @cached_property
    def depth(self) -> Array:
        """How far below typical each point lies, under whichever density favours it more. Beside
        a pole every ordinary point is far below, so a sampler's scale is tried as well."""
        own = self.claim if self.claimed.normalised else self.claim + 0 * self.model
        scales = (self.model, own, self.model + self.jacobian, own + self.jacobian)
        return np.asarray(np.min([_depth(x, self.first_look) for x in scales], axis=0), float)

    @cached_property
    def usable(self) -> np.ndarray:
        """Values where both densities are finite, and not so remote as to have lost digits."""
        finite = np.isfinite(self.model) & np.isfinite(self.claim)
        limit = SAFE_MASS if self.claimed.discrete else SAFE + SAFE_EACH * self.values.shape[1]
        return finite & ((self.depth < limit) | self.drawn) & self.sound

    @cached_property
    def unshared_support(self) -> tuple[int, bool] | None:
        """A plausible point that only one side allows, and whether that side is the claim."""
        lopsided = np.isfinite(self.model) & np.isneginf(self.claim)
        if self.claimed.normalised:
            lopsided |= np.isfinite(self.claim) & np.isneginf(self.model)
        lopsided &= ((self.depth < PLAUSIBLE) | self.drawn) & self.sound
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
        return float(self.excess(values)[self.usable].max())

    def excess(self, values: Array) -> Array:
        """The same at each point, measured from a typical one."""
        return np.nan_to_num(np.abs(values - values[self._centre]) / (1 + self._fall), nan=np.inf)

    @cached_property
    def _centre(self) -> int:
        rows = np.flatnonzero(self.usable)
        rows = rows[rows < self.first_look] if (rows < self.first_look).any() else rows
        return int(rows[np.argsort(self.claim[rows])[3 * len(rows) // 4]]) if len(rows) else 0

    @cached_property
    def _fall(self) -> Array:
        """How much the claim's log density changes from the centre, on the scale where it is
        less."""
        scales = (self.claim, self.claim + self.jacobian)
        return np.abs([each - each[self._centre] for each in scales]).min(axis=0)


_BY_ROW = ("values", "terms", "claim", "jacobian", "drawn", "sound")


def first_look(
    target: Marginalised, entry: Entry, base: Values, others: Array, rng: np.random.Generator
) -> Probes:
    """A few probes: where the claim has mass, beyond that, and at `others`, where the model has."""
    claimed = entry.distribution
    own = claimed.snapped(claimed.sample(COUNT + COUNT // 2, rng))
    centre = own.mean(axis=0)
    beyond = centre + (own[:COUNT] - centre) * np.geomspace(1.2, 6, COUNT)[:, None]
    # A step this short changes nothing but the round-off.
    twins = own[:TWINS] + 1e-7 * (centre - own[:TWINS])
    outer = _steps(own) if claimed.discrete else _tails(claimed, rng)
    probes = probe(target, entry, base, own, np.vstack([beyond, outer, others, twins]))
    ratio, claim = probes.model - probes.claim, probes.claim
    steps = np.abs(ratio[-TWINS:] - ratio[:TWINS])
    short = np.abs(claim[-TWINS:] - claim[:TWINS]) < 1e-4  # Next to a pole, no step is short.
    return replace(probes, noise=float(steps[short & np.isfinite(steps)].max(initial=0)))


def probe(target: Marginalised, entry: Entry, base: Values, drawn: Array, others: Array) -> Probes:
    """At values `drawn` from the claim, and at `others`."""
    claimed = entry.distribution
    values = claimed.snapped(np.vstack([drawn, others]))
    (terms, jacobian), claim = (
        target.along(entry, base, values),
        log_density(claimed.logpdf, values),
    )
    sound = np.ones(len(values), bool)
    if not claimed.discrete:
        at_bound = (np.abs(values) < NEAR_ZERO) | (np.abs(values - 1) <= NEAR_ONE)
        # A number that is the same everywhere, as on a correlation matrix's diagonal, is no bound.
        sound &= ~(at_bound & ~at_bound.all(axis=0, keepdims=True)).any(axis=1)
        # Where the claim's support ends within rounding of a point, either side may have it.
        if (lopsided := np.isfinite(claim) != np.isfinite(terms).all(axis=1)).any():
            below, above = (
                np.isfinite(nudged(claimed, values[lopsided], sign * target.density.epsilon))
                for sign in (-1, 1)
            )
            sound[lopsided] &= below == above
    is_drawn = (np.arange(len(values)) < len(drawn)) & claimed.normalised
    return Probes(
        entry, claimed, base, values, terms, claim, jacobian, is_drawn, sound, len(values)
    )


def nudged(claimed: Claimed, values: Array, epsilon: float) -> Array:
    """The claim's log density a few units of round-off away from these values."""
    return log_density(claimed.logpdf, values * (1 + ROUNDED * epsilon))


def log_density(logpdf: Callable[[Array], Array], values: Array) -> Array:
    finite = np.isfinite(values).all(axis=1)
    result = np.full(len(values), -np.inf)
    if finite.any():
        result[finite] = logpdf(values[finite])
    return np.where(np.isnan(result), -np.inf, result)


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


def _depth(heights: Array, first_look: int) -> Array:
    finite = np.isfinite(heights)
    known = (
        heights[:first_look][finite[:first_look]] if finite[:first_look].any() else heights[finite]
    )
    if not len(known):
        return np.full(len(finite), np.inf)
    # The best points would be a pole's, and most of the rest are far out on purpose.
    typical = np.quantile(np.sort(known)[-3 * COUNT :], 0.8)
    return np.where(finite, typical - heights, np.inf)
