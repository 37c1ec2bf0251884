"""A model that is Gaussian given a few positive values, with those values integrated out.

With θ for their logs, on a grid:

    p(θ | y) ∝ p(y | θ) p(θ),    p(anything | y) = Σ p(anything | y, θ) p(θ | y).
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from bayestwin.analytic.distribution import Array, normal_logpdf
from bayestwin.analytic.normals import Normals
from bayestwin.analytic.quadrature import Quadrature
from bayestwin.analytic.stretched import close_in

# Each name has an array, with one value for each setting of θ.
Values = Mapping[str, Array]
MOST_UNKNOWN = 3
# Predictions use the first grid whose log evidence changes by less than this on halving it.
HALVING = 0.02
# The error of a grid that is a claim: far below what NUTS, or the density check, must rule out.
FINE = 3e-4
# Nodes are left out of a mixture if together they hold less of the mass than this.
NEGLIGIBLE = 1e-6
SIDES = (17, 25, 33, 49, 65, 97)


class Conditional(Protocol):
    """The model given θ. Every result has a first axis that follows the settings."""

    def log_evidence(self, values: Values) -> Array:
        """log p(y | θ), or NaN where round-off leaves nothing of it."""

    def marginals(self, values: Values, x: Array) -> tuple[Array, Array]:
        """The function's mean and variance at each x."""

    def joint(self, values: Values, x: Array) -> tuple[Array, Array]:
        """The mean, and a square factor of the covariance, of the weights and then of whatever
        else is unknown at x."""


class Integrated:
    """`priors` has a frozen SciPy distribution for the log of each unknown; the rest are `known`.

    Those that are costly to change should come first, since the grid changes them least often.
    """

    def __init__(
        self, model: Conditional, known: Mapping[str, float], priors: Mapping[str, Any]
    ) -> None:
        self.model, self.known, self.priors = model, known, priors
        self.nodes, self.weights = np.zeros((1, 0)), np.ones(1)
        self.grid: Quadrature | None = None
        self.error = 0.0
        if not priors:
            self.log_evidence = float(self._log_joint(self.nodes)[0])
            return
        box = np.transpose([(prior.ppf(1e-16), prior.isf(1e-16)) for prior in priors.values()])
        self._support = close_in(self._log_joint, box, 13)
        for side in SIDES:
            grid = self._support.grid(self._log_joint, side)
            self.error = grid.log_normaliser_error
            if self.error < HALVING:
                break
        self.grid, self.log_evidence, weights = grid, grid.log_normaliser, grid.weights
        ordered = np.sort(weights)
        kept = weights >= ordered[np.searchsorted(ordered.cumsum(), NEGLIGIBLE)]
        self.nodes, self.weights = grid.nodes[kept], weights[kept] / weights[kept].sum()

    def values(self, theta: Array) -> Values:
        known = {name: np.full(len(theta), value) for name, value in self.known.items()}
        return known | dict(zip(self.priors, np.exp(theta.T), strict=True))

    def predict(self, x: Array) -> tuple[Normals, Normals]:
        """The function at each x, and a new observation of it."""
        values = self.values(self.nodes)
        mean, variance = (each.T for each in self.model.marginals(values, x))
        noisy = variance + values["noise_variance"]
        return Normals(self.weights, mean, variance**0.5), Normals(self.weights, mean, noisy**0.5)

    def linear(self, matrix: Array, x: Array, offset: Array | float = 0.0) -> Normals:
        """Each row of `matrix` times the first so many of the model's `joint` unknowns."""
        size, means, sds = matrix.shape[1], [], []
        for _, mean, factor in self.conditionals(self.nodes, x):
            means.append(mean[:, :size] @ matrix.T + offset)
            sds.append(np.linalg.norm(matrix @ factor[:, :size], axis=2))
        return Normals(self.weights, np.vstack(means).T, np.vstack(sds).T)

    def conditionals(self, theta: Array, x: Array) -> Iterator[tuple[slice, Array, Array]]:
        """The model's `joint`, for as many rows of θ at a time as fit easily in memory."""
        start, step = 0, 16
        while start < len(theta):
            rows = slice(start, start + step)
            mean, factor = self.model.joint(self.values(theta[rows]), x)
            yield rows, mean, factor
            start, step = rows.stop, 2**21 // factor[0].size + 1

    def refined(self) -> tuple[Quadrature, float]:
        """A grid that is fine enough to judge draws by, and its error: the change from the last
        one in the log evidence, or the root mean square change in the score of a draw."""
        for coarse, grid in pairwise(self._support.grid(self._log_joint, n) for n in SIDES[2:]):
            heavy = grid.weights > 1e-12
            change = grid.scores(grid.nodes[heavy]) - coarse.scores(grid.nodes[heavy])
            error = max(
                np.sqrt(grid.weights[heavy] @ change**2).max(),
                abs(grid.log_normaliser - coarse.log_normaliser) + grid.beyond,
            )
            if error < FINE:
                break
        return grid, float(error)

    def _log_joint(self, theta: Array) -> Array:
        terms = (prior.logpdf(t) for prior, t in zip(self.priors.values(), theta.T, strict=True))
        total = self.model.log_evidence(self.values(theta)) + sum(terms)
        return np.where(np.isnan(total), -np.inf, total)


class JointPosterior:
    """θ and then the unknowns at `x`, as a claim. Their scores are whitened given θ."""

    def __init__(self, fit: Integrated, x: Array, round_off: float) -> None:
        self.fit, self.x, (self.grid, error) = fit, x, fit.refined()
        self.log_evidence, self.error = self.grid.log_normaliser, error + round_off
        self._size = next(fit.conditionals(fit.nodes[:1], x))[1].shape[1]
        self.dimension = self.grid.dimension + self._size

    @property
    def score_correlation(self) -> Array:
        correlation, size = np.eye(self.dimension), self.grid.dimension
        correlation[:size, :size] = self.grid.score_correlation
        return correlation

    def logpdf(self, points: Array) -> Array:
        points = np.reshape(points, (-1, self.dimension))
        log_density = self.grid.logpdf(points[:, : self.grid.dimension])
        z, log_determinant = self._whiten(points[log_density > -np.inf])
        log_density[log_density > -np.inf] += (
            normal_logpdf(z, 0.0, 1.0).sum(axis=1) - log_determinant
        )
        return log_density

    def scores(self, points: Array) -> Array:
        theta = points[:, : self.grid.dimension]
        return np.hstack([self.grid.scores(theta), self._whiten(points)[0]])

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """θ is drawn from the grid's nodes, which have its moments and share their factorising."""
        theta = rng.choice(self.grid.nodes, count, p=self.grid.weights)
        rest = rng.standard_normal((count, self._size))
        for rows, mean, factor in self.fit.conditionals(theta, self.x):
            rest[rows] = mean + np.einsum("nij,nj->ni", factor, rest[rows])
        return np.hstack([theta, rest])

    def marginal(self, index: int) -> Any:
        place = index - self.grid.dimension
        return self.grid.marginal(index) if place < 0 else self._marginals[place]

    @cached_property
    def _marginals(self) -> Normals:
        return self.fit.linear(np.eye(self._size), self.x)

    def _whiten(self, points: Array) -> tuple[Array, Array]:
        theta, rest = np.hsplit(points, [self.grid.dimension])
        z, log_determinant = np.empty_like(rest), np.empty(len(rest))
        for rows, mean, factor in self.fit.conditionals(theta, self.x):
            z[rows] = np.linalg.solve(factor, (rest[rows] - mean)[:, :, None])[:, :, 0]
            log_determinant[rows] = np.linalg.slogdet(factor).logabsdet
        return z, log_determinant
