"""Fitting a proposal to the posterior, by population Monte Carlo (Cappé, Douc, Guillin, Marin and
Robert, 2008): draw points, weight them, fit the mixture to the weighted points, and repeat."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.density.modes import Mode
from bayestwin.comparisons.derivation.numerical.conditioning import NODES, Conditioning, conditioned
from bayestwin.comparisons.derivation.numerical.proposal import Component, Proposal, triangular
from bayestwin.comparisons.derivation.numerical.straightening import Straightening, fitted
from bayestwin.comparisons.derivation.numerical.target import Target

# Rounds end when the points are worth this share of their number, or after PATIENCE rounds that
# each gained less than a factor GAIN.
GOOD, GAIN, PATIENCE, MOST_ROUNDS = 0.8, 1.05, 3, 30
# These are made whatever they gain, and add no normals.
FIRST_ROUNDS = 2
# With a gradient and one mode they have this share of a round's points, which often proves enough.
SMALL_ROUND = 0.25
# With a gradient, this share will do. The control variates then gain more than a better fit would,
# and do not work through a change of variables.
GOOD_WITH_SLOPE = 0.7
# Points that are worth less than this share of their number are far from the posterior.
LOST = 0.02
# A posterior is straightened only if its lesser modes hold under this share of the mass.
MINOR_MODES = 0.01
# Where that leaves the points worth less than this share, the model is taken as hierarchical, with
# at most so many outer numbers. A climb of the inner ones takes about NEWTON_STEPS.
POOR, MOST_OUTER, NEWTON_STEPS = 0.65, 4, 8
# Each normal is fitted to at least this many effective points for each dimension.
POINTS_EACH, MOST_NORMALS = 12, 48
# More normals are slower, and each gets fewer points, which are spread less evenly. Twice as many
# must gain this factor.
FOR_DOUBLING = 1.08
# Steps of expectation-maximisation in a round, and the most points that they use.
STEPS, MOST_FITTED = 4, 12_000
# A normal with a smaller share than this is dropped, unless it stands for a mode of its own.
LEAST_SHARE = 1e-3
# A proposal that is too narrow costs more than one that is too wide. So in the fit, a weight above
# the mean is multiplied by its root, up to this factor.
EMPHASIS = 3.0
# A point counts for more once a number's square, in units of its variance, is past this.
OUTER = 3.0


@dataclass(frozen=True)
class Weighted:
    """Independent points from a proposal, with the log of the posterior's density over its own, and
    the free variables' values."""

    target: Target
    proposal: Proposal
    points: Array
    log_weights: Array
    values: Array

    @cached_property
    def weights(self) -> Array:
        """They add up to 1."""
        return special.softmax(self.log_weights)

    @property
    def log_mass(self) -> float:
        return float(np.logaddexp.reduce(self.log_weights) - np.log(len(self.points)))

    @cached_property
    def log_importance(self) -> Array:
        """The log weights for the best proposal. That is wider than the posterior, since a point
        far out counts for more in a variance or a quantile."""
        used = self.weights > 0
        weights, values = self.weights[used], self.values[used]
        squares = (values - weights @ values) ** 2
        squares = np.nan_to_num(squares / (weights @ squares))
        logs = self.log_weights.copy()
        logs[used] += np.log1p(((squares / OUTER) ** 2).sum(axis=1)) / 2
        return logs

    @cached_property
    def efficiency(self) -> float:
        """The effective sample size for that, as a share of the points."""
        return float(np.nan_to_num(_effective(special.softmax(self.log_importance)))) / len(
            self.points
        )


def weighted(target: Target, proposal: Proposal, count: int, rng: np.random.Generator) -> Weighted:
    points = proposal.sample(count, rng)
    at = target(points)
    log_weights = at.log_density - proposal.log_density(points)
    return Weighted(target, proposal, points, log_weights, at.means[:, target.is_free])


def at_modes(modes: Sequence[Mode]) -> list[Component]:
    """Laplace's approximations. Their masses can be far off, so none gets a negligible share."""
    shares = np.maximum(special.softmax([mode.log_mass for mode in modes]), LEAST_SHARE)
    return [Component(s, m.position, m.axes) for s, m in zip(shares, modes, strict=True)]


def around(points: Array) -> Component:
    """A normal over these points, which may be few or all alike."""
    centre = np.median(points, axis=0)
    spread = np.median(np.abs(points - centre), axis=0) + 1e-6 * (1 + np.abs(centre))
    steps = (points - centre).clip(-10 * spread, 10 * spread) / len(points) ** 0.5
    return Component(1.0, centre, triangular(np.vstack([steps, 0.1 * np.diag(spread)])))


def mixed(normals: Sequence[Component]) -> Proposal:
    total = sum(c.share for c in normals)
    return Proposal([replace(c, share=c.share / total) for c in normals])


def adapted(
    target: Target,
    start: Proposal,
    modes: Sequence[Mode],
    counts: tuple[int, int],
    rng: np.random.Generator,
) -> Weighted:
    """The best proposal found, with its points. `counts` are the points for one round and for all.
    Each of the `modes` stays covered, however little mass it has. A posterior with one main mode
    is straightened first, unless a normal fits it well as it is."""
    rounds = int(np.clip(counts[1] / counts[0], 4, MOST_ROUNDS))
    count = int(counts[0] * (SMALL_ROUND if target.has_slope and len(modes) == 1 else 1))

    def as_mixture(latest: Weighted, may_grow: bool = True) -> Weighted:
        proposal = _covering(_refitted(latest, may_grow, rng), latest.target.moved(modes))
        return weighted(latest.target, proposal, count, rng)

    def straighter(latest: Weighted) -> Weighted:
        # A conditioning stays, and an earlier straightening is replaced.
        base = target.through(*(m for m in latest.target.maps if isinstance(m, Conditioning)))
        return from_standard(base.through(_straightening(latest, base, rng), *base.maps))

    def from_standard(new: Target) -> Weighted:
        standard = Component(1.0, np.zeros(new.dimension), np.eye(new.dimension))
        return weighted(new, _covering(Proposal([standard]), new.moved(modes)), count, rng)

    best = weighted(target, start, count // 2, rng)
    # Even a start that looks good is centred on the mode, and is short in the longer tail.
    for _ in range(FIRST_ROUNDS):
        if best.efficiency and (refitted := as_mixture(best, False)).efficiency:
            best = refitted
    if target.has_slope and best.efficiency > GOOD_WITH_SLOPE:
        # The control variates cancel most where the normals have the posterior's own moments.
        matched = _stepped(best.proposal, best.points, best.weights)
        # New points may show that the last ones had missed a heavy tail.
        best = weighted(target, _covering(matched, modes), count, rng)
        if best.efficiency > POOR:
            return best
    if count < counts[0] and best.efficiency:
        count = counts[0]
        best = as_mixture(best, False)
    shares = special.softmax([mode.log_mass for mode in modes] or [0])
    if not target.maps and shares[0] > 1 - MINOR_MODES:
        plain, best = best, _improved(best, straighter, 3)
        if best.efficiency < POOR and (conditioning := _conditioning(plain, counts[1], rng)):
            other = _improved(from_standard(target.through(conditioning)), straighter, 3)
            best = max(best, other, key=_merit)
        best = _improved(best, straighter, rounds // 4)
    return _improved(best, as_mixture, rounds // 2)


def _improved(best: Weighted, step: Callable[[Weighted], Weighted], rounds: int) -> Weighted:
    latest, idle = best, 0
    for _ in range(rounds):
        if best.efficiency > GOOD or idle == PATIENCE or not latest.efficiency:
            break
        latest = step(latest)
        # While the points are worth next to nothing, their worth is too noisy to show progress.
        is_lost = best.efficiency < max(
            LOST, POINTS_EACH * best.target.dimension / len(best.points)
        )
        idle = 0 if is_lost or _merit(latest) > GAIN * _merit(best) else idle + 1
        best = latest if is_lost and latest.efficiency else max(best, latest, key=_merit)
    return best


def _conditioning(sample: Weighted, points: int, rng: np.random.Generator) -> Conditioning | None:
    """None if the model has no few outer numbers, or if it would cost far more than these
    points."""
    target, d = sample.target, sample.target.dimension
    outer, surface = target.outer, target.surface
    if not 0 < outer.sum() <= min(MOST_OUTER, d - 2):
        return None
    if NODES * NEWTON_STEPS * (d if surface.gradient else d**2) > 2 * points:
        return None
    return conditioned(surface, outer, *sample.proposal.moments, rng)


def _straightening(sample: Weighted, base: Target, rng: np.random.Generator) -> Straightening:
    count, d = sample.points.shape
    weights = _tempered(sample.log_importance, min(3 * POINTS_EACH * d, count / 8))
    points, weights = _thinned(sample.points, weights, rng)
    return fitted(base.unmapped(sample.target.mapped(points)[0]), weights, base.order)


def _thinned(points: Array, weights: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Light points are left out at random, and those that stay stand for the others."""
    chances = np.minimum(weights / weights.sum() * MOST_FITTED, 1)
    kept = rng.random(len(points)) < chances
    return points[kept], weights[kept] / chances[kept]


def _merit(sample: Weighted) -> float:
    return float(sample.efficiency / FOR_DOUBLING ** np.log2(len(sample.proposal.normals)))


def _effective(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _refitted(sample: Weighted, may_grow: bool, rng: np.random.Generator) -> Proposal:
    proposal, (count, d) = sample.proposal, sample.points.shape
    weights = _tempered(
        sample.log_importance, min(POINTS_EACH * d * len(proposal.normals), count / 8)
    )
    room = min(int(_effective(weights) / (2 * POINTS_EACH * d)), MOST_NORMALS)
    new = min(room - len(proposal.normals), 1 + len(proposal.normals) // 2) * may_grow
    weights = weights * np.sqrt(count * weights).clip(1, EMPHASIS)
    if new > 0:  # They start where the weights are largest, which is where the proposal is short.
        rows = rng.choice(count, new, replace=False, p=weights**2 / (weights @ weights))
        proposal = mixed([*proposal.normals, *beside(proposal, sample.points[rows], 0.3)])
    points, weights = _thinned(sample.points, weights, rng)
    for _ in range(STEPS):
        proposal = _stepped(proposal, points, weights)
    return proposal


def beside(proposal: Proposal, points: Array, share: float) -> list[Component]:
    """A normal at each point, shaped as the nearest one is. Together they have this share."""
    nearest = proposal.memberships(points).argmax(axis=1)
    return [
        Component(share / len(points), point, proposal.normals[index].axes)
        for point, index in zip(points, nearest, strict=True)
    ]


def _tempered(log_weights: Array, wanted: float) -> Array:
    """The weights, to the highest power up to 1 at which they are worth so many points."""
    power = 1.0
    while _effective(weights := special.softmax(power * log_weights)) < wanted and power > 1e-12:
        power *= 0.8
    return weights


def _stepped(proposal: Proposal, points: Array, weights: Array) -> Proposal:
    """One step of expectation-maximisation. Each normal's old shape counts as d + 2 points."""
    normals, d = [], points.shape[1]
    memberships = proposal.memberships(points).T * weights / weights.sum()
    for old, own in zip(proposal.normals, memberships, strict=True):
        if (share := own.sum()) < LEAST_SHARE:
            continue
        rows = own > 1e-4 * own.max()
        own, u = own[rows] / own[rows].sum(), old.whitened(points[rows])
        trust = _effective(own) / (_effective(own) + d + 2)
        steps = (u - own @ u) * np.sqrt(own)[:, None]
        factor = np.linalg.cholesky(trust * steps.T @ steps + (1 - trust) * np.eye(d))
        normals.append(Component(share, old.placed(own @ u), old.axes @ factor))
    return mixed(normals)


def _covering(proposal: Proposal, modes: Sequence[Mode]) -> Proposal:
    """With a normal at each mode where the proposal has fallen far below Laplace's estimate."""
    if len(modes) < 2:
        return proposal
    points = np.array([mode.position for mode in modes])
    log_mass = np.logaddexp.reduce([mode.log_mass for mode in modes])
    excess = [mode.log_density for mode in modes] - proposal.log_density(points) - log_mass
    short = [c for c, own in zip(at_modes(modes), excess, strict=True) if own > np.log(30)]
    return mixed([*proposal.normals, *(replace(c, share=min(c.share, 0.02)) for c in short)])
