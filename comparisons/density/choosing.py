"""Choosing the points at which a claim is compared with the model, and evaluating both there."""

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backends.round_off import STORED
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.density.conditional import Conditional
from bayestwin.comparisons.density.difference import TestPoints
from bayestwin.comparisons.density.exploration import COUNT

# Single coordinates are tested this many sd out, where a truncation would lie.
TAIL = 5.5
# How far below typical a log density may be: to be SAFE from underflow, with more for each
# dimension; and for a probability found as 1 − p to have kept half its digits.
SAFE, SAFE_EACH, SAFE_MASS = 100, 10, 14
# At most this many whole numbers are stepped through one by one.
MOST_STEPS = 300
# A number this near 0 or 1 has lost digits, by underflow or in forming 1 − x. A huge one cannot be
# squared.
NEAR_ZERO, NEAR_ONE, HUGE = 1e-290, 1e-15, 1e150


def first_look(
    model: Conditional, claimed: Claimed, others: Array, rng: np.random.Generator
) -> TestPoints:
    """A few points: where the claim has mass, beyond that, and at `others`, where the model has."""
    own = claimed.snapped(claimed.sample(COUNT + COUNT // 2, rng))
    centre = own.mean(axis=0)
    beyond = centre + (own[:COUNT] - centre) * np.geomspace(1.2, 6, COUNT)[:, None]
    outer = _steps(own) if claimed.discrete else _tails(claimed, rng)
    return evaluated(model, claimed, own, np.vstack([beyond, outer, others]))


def evaluated(
    model: Conditional, claimed: Claimed, drawn: Array, others: Array, tolerance: float = 0.0
) -> TestPoints:
    """With the model as p and the claim as q, at rows `drawn` from the claim and at `others`. The
    ends of the claim's support may be off by a fraction `tolerance`."""
    rows = claimed.snapped(np.vstack([drawn, others]))
    log_p, log_q = model.log_density(rows), claimed.log_density(rows)
    # A log density up to a constant says nothing of where the model is zero.
    sound = np.isfinite(log_p) | claimed.normalised
    if not claimed.discrete:
        sizes = np.abs(rows)
        at_bound = (sizes < NEAR_ZERO) | (np.abs(rows - 1) <= NEAR_ONE) | (sizes > HUGE)
        # A number that is the same everywhere, as on a correlation matrix's diagonal, is no bound.
        sound &= ~(at_bound & ~at_bound.all(axis=0, keepdims=True)).any(axis=1)
        # Where the claim's support ends within rounding of a point, either side may have it.
        if (lopsided := np.isfinite(log_p) != np.isfinite(log_q)).any():
            step = max(STORED * model.target.density.epsilon, tolerance)
            below, above = (claimed.log_density(rows[lopsided] * (1 + x)) for x in (-step, step))
            sound[lopsided] &= np.isfinite(below) == np.isfinite(above)
    is_drawn = (np.arange(len(rows)) < len(drawn)) & claimed.normalised
    reach = SAFE_MASS if claimed.discrete else SAFE + SAFE_EACH * rows.shape[1]
    return TestPoints(rows, log_p, log_q, model.jacobian(rows), is_drawn, sound, len(rows), reach)


def coarseness(draws: Array) -> float:
    """The gap between neighbouring doubles where these lie, as a fraction of their spread."""
    if not len(draws):
        return 0.0
    size, spread = np.abs(np.median(draws, axis=0)), np.ptp(draws, axis=0) / 4
    return float((EPSILON * size / np.fmax(spread, EPSILON * size + 1e-300)).max())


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
