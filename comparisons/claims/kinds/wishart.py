"""SciPy's `wishart` and `invwishart`."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import EPSILON, Array, Marginal
from bayestwin.comparisons.claims.protocol import Claimed, probit


class Wishart(Claimed):
    cost = 300_000

    def __init__(self, given: Any) -> None:
        self.given, self.size, self.dimension = given, given.dim, given.dim**2
        self.inverse = type(given).__name__ == "invwishart_frozen"
        scale = np.atleast_2d(given.scale)
        self.root, sd = np.linalg.cholesky(scale), np.sqrt(np.diag(scale))
        self.error = 10 * EPSILON * np.linalg.cond(scale / np.outer(sd, sd))

    @property
    def whitened_coordinates(self) -> list[int]:
        return np.flatnonzero(np.tri(self.size)).tolist()

    def logpdf(self, points: Array) -> Array:
        log_densities = np.full(len(points), -np.inf)
        if (inside := ~self.outside_support(points)).any():
            # No matrix is transposed: only its lower triangle was tested for being definite.
            stacked = np.moveaxis(self._matrices(points[inside]), 0, -1)
            log_densities[inside] = self.given.logpdf(stacked)
        return log_densities

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.snapped(self.given.rvs(count, random_state=rng).reshape(count, -1))

    def whitened(self, points: Array) -> Array:
        """Bartlett's decomposition: at unit scale, the Cholesky factor of a Wishart matrix has
        independent entries, χ on the diagonal and N(0, 1) below it."""
        matrices = self._matrices(points).copy()
        matrices[self.outside_support(points)] = self.root @ self.root.T
        own = np.linalg.cholesky(matrices)
        half = (
            np.linalg.solve(own, self.root).mT if self.inverse else np.linalg.solve(self.root, own)
        )
        upper, steps = np.asarray(np.linalg.qr(half.mT, mode="r")), np.arange(self.size)
        diagonal = upper[:, steps, steps]
        lower = upper.mT * np.sign(diagonal)[:, None, :]
        lower[:, steps, steps] = probit(stats.chi2.cdf(diagonal**2, self.given.df - steps))
        return lower.reshape(len(points), -1)[:, self.whitened_coordinates]

    def outside_support(self, points: Array) -> np.ndarray:
        matrices = np.nan_to_num(self._matrices(points))
        values = np.linalg.eigvalsh(matrices)
        lopsided = np.abs(matrices - matrices.mT).max(axis=(1, 2)) > 1e-5 * values[:, -1]
        sd = np.sqrt(np.abs(np.diagonal(matrices, axis1=1, axis2=2))) + 1e-300
        least = np.linalg.eigvalsh(np.nan_to_num(matrices / sd[:, None] / sd[..., None]))[:, 0]
        return lopsided | (least <= 10 * self.size * EPSILON)

    def snapped(self, points: Array) -> Array:
        matrices = self._matrices(points)
        return ((matrices + matrices.mT) / 2).reshape(points.shape)

    def marginal(self, index: int) -> Marginal:
        """For drawing only: off the diagonal there is no simple formula, so it is a histogram."""
        values = self.sample(100_000, np.random.default_rng(0))[:, index]
        low, high = np.quantile(values, [5e-4, 1 - 5e-4])
        return stats.rv_histogram(np.histogram(values, 80, (low, high)))

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        mean, variance = (
            np.full(self.dimension, np.nan) if value is None else np.ravel(value)
            for value in (self.given.mean(), self.given.var())
        )
        return mean, np.where(np.eye(self.dimension), variance, np.nan)

    def _matrices(self, points: Array) -> Array:
        return points.reshape(-1, self.size, self.size)


def shape_of(given: Any) -> tuple[int, ...] | None:
    known = type(given).__name__ in ("wishart_frozen", "invwishart_frozen")
    return (given.dim, given.dim) if known else None


def adapt(given: Any, shape: tuple[int, ...]) -> Wishart:
    return Wishart(given)
