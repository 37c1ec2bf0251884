"""Nodes for an integral over θ, where a grid would need too many evaluations.

1. Student's t distributions at the posterior's peaks make a first proposal q.
2. Sobol points are drawn from q, and weighted by p(y, θ)/q(θ). Then q is fitted to the weighted
   points, and the step is repeated. Each point's weight uses the mixture of every q so far. This is
   adaptive multiple importance sampling (Cornuet, Marin, Mira and Robert, 2012).
3. The points are thinned to a few nodes with the same moments, since each node costs a
   factorisation whenever a prediction is made.

Nothing is random: the same data always give the same nodes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from scipy import linalg, optimize, special, stats

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.integrated import SHARES, Hierarchy, Integrated, heaviest

# Tails as heavy as these keep the weights bounded, since every prior's are lighter.
DEGREES_OF_FREEDOM = 6
# Rounds go on past ROUNDS, up to MOST_ROUNDS, while the points are worth less than this share of
# their number. A late round may have found mass that the proposal has yet to cover.
ROUNDS, MOST_ROUNDS, LEAST_WORTH = 4, 10, 0.1
# A part of the proposal keeps at least about this share, so that a minor peak is still explored.
LEAST_SHARE = 0.05
# Points that together hold less of the mass than this are not made nodes.
TOO_LIGHT = 1e-4
# Moments of a higher degree than this would be decided by a few outlying points.
MOST_DEGREE = 8


@dataclass(frozen=True)
class Bump:
    """Student's t about `centre`, with the scale matrix LLᵀ: a `share` of a mixture."""

    centre: Array
    lower: Array
    share: float = 1.0

    def distance(self, points: Array) -> Array:
        """From the centre, in units of the scale."""
        white = linalg.solve_triangular(self.lower, (points - self.centre).T, lower=True)
        return np.linalg.norm(white, axis=0)

    def logpdf(self, points: Array) -> Array:
        """With the `share` as a factor."""
        nu, size = DEGREES_OF_FREEDOM, len(self.centre)
        constant = special.gammaln((nu + size) / 2) - special.gammaln(nu / 2)
        constant -= size / 2 * np.log(nu * np.pi) + np.log(np.diag(self.lower)).sum()
        fall = (nu + size) / 2 * np.log1p(self.distance(points) ** 2 / nu)
        return np.log(self.share) + constant - fall

    def at(self, uniform: Array) -> Array:
        """Draws, from uniform numbers with one more column than there are dimensions."""
        spread = np.sqrt(DEGREES_OF_FREEDOM / special.chdtri(DEGREES_OF_FREEDOM, uniform[:, -1:]))
        return self.centre + spread * special.ndtri(uniform[:, :-1]) @ self.lower.T


@dataclass(frozen=True)
class Sampled(Integrated):
    """The nodes stand for so many `points`, which are worth so many `effective` ones of equal
    weight. At the share `singular` of them, the model could not be evaluated."""

    points: int
    effective: float
    singular: float
    proposal: Sequence[Bump]


def by_importance(
    hierarchy: Hierarchy, peaks: Sequence[Bump], evaluations: int, most_nodes: int
) -> Sampled:
    """Evaluate the model about so many times, or more if that proves too few, starting about the
    `peaks`."""
    size = len(hierarchy.priors)
    most = MOST_ROUNDS * (evaluations / ROUNDS + len(peaks))  # Each bump's count is rounded.
    sobol = stats.qmc.Sobol(size + 1, seed=0).random_base2(int(np.ceil(np.log2(most))))
    points, log_joints = np.zeros((0, size)), np.zeros(0)
    proposal, used = _with_least_shares(peaks), []
    for rounds in range(1, MOST_ROUNDS + 1):
        for bump in proposal:
            count = max(round(bump.share * evaluations / ROUNDS), 1)
            drawn = bump.at(sobol[len(points) : len(points) + count])
            points = np.vstack([points, drawn])
            log_joints = np.append(log_joints, hierarchy.log_joint(drawn))
            used.append(replace(bump, share=count))
        log_weights = log_joints - log_density(used, points)
        weights = special.softmax(log_weights)
        proposal = _refitted(proposal, points, weights)
        effective = float(1 / (weights @ weights))
        if rounds >= ROUNDS and effective >= LEAST_WORTH * len(points):
            break
    return Sampled(
        hierarchy,
        *thinned(points, weights, most_nodes),
        log_evidence=float(np.logaddexp.reduce(log_weights)),
        # The standard error that independent points would have. Sobol points do better.
        error=max(1 / effective - 1 / len(points), 0.0) ** 0.5,
        quantiles=np.column_stack([_quantiles(column, weights) for column in points.T]),
        points=len(points),
        effective=effective,
        singular=float(np.isinf(log_joints).mean()),
        proposal=proposal,
    )


def log_density(mixture: Sequence[Bump], points: Array) -> Array:
    return np.logaddexp.reduce([bump.logpdf(points) for bump in mixture], axis=0)


def moments(points: Array, weights: Array) -> tuple[Array, Array]:
    """The mean and covariance, for weights that sum to 1."""
    mean = weights @ points
    return mean, ((points - mean).T * weights) @ (points - mean)


def thinned(points: Array, weights: Array, most: int) -> tuple[Array, Array]:
    """Some of the points, with new weights that keep their moments up to as high a degree as `most`
    nodes allow, and at least the second. For m moments, m nodes are enough (Carathéodory's
    theorem), and non-negative least squares finds them."""
    kept = heaviest(weights, TOO_LIGHT)
    points, weights, size = points[kept], weights[kept] / weights[kept].sum(), points.shape[1]
    degree = max(d for d in range(2, MOST_DEGREE + 1) if d == 2 or comb(size + d, d) <= most)
    if len(points) <= max(most, comb(size + degree, degree)):
        return points, weights
    mean, covariance = moments(points, weights)
    # Drawing the far points in spends the moments on the bulk of the mass.
    spread = np.sqrt(np.diag(covariance))
    z = np.column_stack([np.ones(len(points)), np.arcsinh((points - mean) / spread)])
    powers = combinations_with_replacement(range(size + 1), degree)
    monomials = np.column_stack([z[:, each].prod(axis=1) for each in powers])
    root = np.sqrt(weights)
    orthogonal = np.linalg.qr(root[:, None] * monomials).Q.T
    new = root * optimize.nnls(orthogonal, orthogonal @ root, maxiter=50 * len(points))[0]
    return points[new > 0], new[new > 0] / new.sum()


def _refitted(mixture: Sequence[Bump], points: Array, weights: Array) -> list[Bump]:
    """Each bump moves to the mean and covariance of its own part of the mass. Where few points
    carry that part, it stays close to what it was."""
    parts = special.softmax([bump.logpdf(points) for bump in mixture], axis=0) * weights
    moved = []
    for bump, part in zip(mixture, parts, strict=True):
        if (share := float(part.sum())) < TOO_LIGHT:
            continue
        mean, covariance = moments(points, part / share)
        effective = share**2 / (part @ part)
        trust = effective / (effective + 4 * len(mean))
        scale = trust * covariance + (1 - trust) * bump.lower @ bump.lower.T
        centre = trust * mean + (1 - trust) * bump.centre
        moved.append(Bump(centre, linalg.cholesky(scale, lower=True), share))
    return _with_least_shares(moved)


def _with_least_shares(mixture: Sequence[Bump]) -> list[Bump]:
    shares = np.maximum([bump.share for bump in mixture], LEAST_SHARE)
    return [replace(b, share=s) for b, s in zip(mixture, shares / shares.sum(), strict=True)]


def _quantiles(values: Array, weights: Array) -> Array:
    order = np.argsort(values)[weights[np.argsort(values)] > 0]
    return np.interp(SHARES, weights[order].cumsum() - weights[order] / 2, values[order])
