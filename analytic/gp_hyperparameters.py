"""A Gaussian process whose length scale, amplitude and noise are unknown too.

Given θ = (log ℓ, log s, log σ), everything is Gaussian. θ is integrated out on a grid:

    p(θ | y) ∝ N(y; m, C_θ + σ²I) p(θ),    p(f* | y) = ∫ p(f* | y, θ) p(θ | y) dθ.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from bayestwin.analytic.arguments import finite, positive, rows, targets
from bayestwin.analytic.distribution import Array, normal_logpdf
from bayestwin.analytic.quadrature import Quadrature, Tabulated, integrate_density

MAX_POINTS = 60


def fit_gp_hyperparameters(
    x: ArrayLike,
    y: ArrayLike,
    x_new: ArrayLike,
    *,
    mean: float,
    medians: ArrayLike,
    log_sd: float,
) -> Mixture:
    """The posterior of θ and of f at `x_new`, for the Matérn 3/2 kernel of variance s².

    ℓ, s and σ have log-normal priors, with these three `medians` and the sd `log_sd` in the log.
    """
    seen = rows("x", x)
    residual = targets(y, "x", seen) - finite("mean", mean)
    points = np.vstack([seen, rows("x_new", x_new, seen.shape[1])])
    if len(points) > MAX_POINTS:
        raise ValueError(
            f"x and x_new have {len(points)} points, and each node of the grid factorises their "
            f"covariance: give at most {MAX_POINTS}, or choose one θ with tune_gp."
        )
    centre = np.log(
        [positive("medians", each) for each in rows("medians", np.atleast_2d(medians), 3)[0]]
    )
    spread = positive("log_sd", log_sd)

    def log_joint(theta: Array) -> Array:
        log_prior = normal_logpdf(theta, centre, spread**2).sum(axis=1)
        return log_prior + _condition(theta, seen, residual)[0]

    def predictive(theta: Array) -> tuple[Array, Array]:
        _, shift, lower = _condition(theta, points, residual)
        return mean + shift, lower

    grid = integrate_density(log_joint, centre - 9 * spread, centre + 9 * spread, nodes=49)
    return Mixture(grid, predictive)


def _condition(theta: Array, points: Array, residual: Array) -> tuple[Array, Array, Array]:
    """For each θ: log p(y | θ), and the mean and Cholesky factor of f − m at the later points."""
    n = len(residual)
    lengthscale, amplitude, noise_sd = np.exp(theta.T)[:, :, None, None]
    t = np.sqrt(3) * cdist(points, points) / lengthscale
    noise = noise_sd**2 * np.diag(np.arange(len(points)) < n)
    lower = np.linalg.cholesky(amplitude**2 * (1 + t) * np.exp(-t) + noise)

    # Row i of the factor gives point i's distribution given the observations before it.
    predicted, log_likelihood = np.zeros(lower.shape[:2]), np.zeros(len(theta))
    for i in range(n):
        log_likelihood += normal_logpdf(residual[i], predicted[:, i], lower[:, i, i] ** 2)
        predicted += lower[:, :, i] * ((residual[i] - predicted[:, i]) / lower[:, i, i])[:, None]
    return log_likelihood, predicted[:, n:], lower[:, n:, n:].copy()


class Mixture:
    """(θ, f), in that order: θ follows `grid`, and `given(θ)` is f's mean and Cholesky factor.

    The scores of f are whitened given θ, so they are independent of θ's and of each other.
    `marginal` gives the mixed predictive.
    """

    def __init__(self, grid: Quadrature, given: Callable[[Array], tuple[Array, Array]]) -> None:
        self.grid, self._given = grid, given
        self.log_evidence = grid.log_normaliser
        self.dimension = grid.dimension + given(grid.nodes[:1])[0].shape[1]

    @cached_property
    def error(self) -> float:
        pairs = zip(self._predictives, self._mix(self.grid.halved), strict=True)
        return max(self.grid.error, *(fine.distance(coarse) for fine, coarse in pairs))

    @property
    def score_correlation(self) -> Array:
        correlation, size = np.eye(self.dimension), self.grid.dimension
        correlation[:size, :size] = self.grid.score_correlation
        return correlation

    def logpdf(self, points: Array) -> Array:
        theta, z, log_determinant = self._whiten(points)
        return self.grid.logpdf(theta) + normal_logpdf(z, 0.0, 1.0).sum(axis=1) - log_determinant

    def scores(self, points: Array) -> Array:
        theta, z, _ = self._whiten(points)
        return np.hstack([self.grid.scores(theta), z])

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        theta = self.grid.sample(count, rng)
        mean, lower = self._conditionals(theta)
        steps = np.einsum("nij,nj->ni", lower, rng.standard_normal(mean.shape))
        return np.hstack([theta, mean + steps])

    def marginal(self, index: int) -> Tabulated:
        return [*map(self.grid.marginal, range(self.grid.dimension)), *self._predictives][index]

    @cached_property
    def _predictives(self) -> list[Tabulated]:
        return self._mix(self.grid)

    def _mix(self, grid: Quadrature) -> list[Tabulated]:
        """Σ weight(θ) N(f; mean(θ), variance(θ)), for each predicted point."""
        heavy = grid.weights > 1e-13
        weights = grid.weights[heavy]
        means, lower = self._conditionals(grid.nodes[heavy])
        mixed = []
        for mean, variance in zip(means.T, (lower**2).sum(axis=2).T, strict=True):
            centre = weights @ mean
            sd = np.sqrt(weights @ (variance + (mean - centre) ** 2))
            nodes = centre + sd * np.linspace(-16, 16, 129)
            density = [weights @ np.exp(normal_logpdf(f, mean, variance)) for f in nodes]
            mixed.append(Tabulated(nodes, np.array(density)))
        return mixed

    def _conditionals(self, theta: Array) -> tuple[Array, Array]:
        parts = map(self._given, np.array_split(theta, 1 + len(theta) // 1024))
        mean, lower = (np.concatenate(part) for part in zip(*parts, strict=True))
        return mean, lower

    def _whiten(self, points: Array) -> tuple[Array, Array, Array]:
        theta, f = np.hsplit(np.reshape(points, (-1, self.dimension)), [self.grid.dimension])
        mean, lower = self._conditionals(theta)
        z = np.linalg.solve(lower, (f - mean)[:, :, None])[:, :, 0]
        return theta, z, np.log(np.einsum("nii->ni", lower)).sum(axis=1)
