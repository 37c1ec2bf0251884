"""SciPy's `dirichlet`."""

from typing import Any

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array, Marginal
from bayestwin.comparisons.claims.protocol import Claimed, probit, rounding


class Dirichlet(Claimed):
    def __init__(self, concentration: Array) -> None:
        self.concentration, self.dimension = concentration, len(concentration)

    @property
    def whitened_coordinates(self) -> range:
        return range(self.dimension - 1)

    def logpdf(self, points: Array) -> Array:
        inside = ((points > 0) & (points <= 1)).all(axis=1) & (
            np.abs(points.sum(axis=1) - 1) < 1e-10
        )
        log_densities = np.full(len(points), -np.inf)
        if inside.any():
            log_densities[inside] = stats.dirichlet.logpdf(points[inside].T, self.concentration)
        return log_densities

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return rng.dirichlet(self.concentration, count)

    def whitened(self, points: Array) -> Array:
        """Each share of what the earlier ones left is an independent beta."""
        points = np.maximum(points, np.finfo(float).tiny)  # A share may have underflowed to 0.
        left = np.cumsum(points[:, ::-1], axis=1)[:, ::-1]
        rest = self.concentration.sum() - np.cumsum(self.concentration)
        whole, own = left[:, :-1], self.concentration[:-1]
        # 1 − share is taken from the later shares, which keep their digits when they are small.
        below = stats.beta.cdf(points[:, :-1] / whole, own, rest[:-1])
        above = stats.beta.cdf(left[:, 1:] / whole, rest[:-1], own)
        return np.where(below < above, probit(below), -probit(above))

    def outside_support(self, points: Array) -> np.ndarray:
        allowed = 1e-5 + rounding(points).sum(axis=1)
        return (points < 0).any(axis=1) | (np.abs(points.sum(axis=1) - 1) > allowed)

    def marginal(self, index: int) -> Marginal:
        own = self.concentration[index]
        return stats.beta(own, self.concentration.sum() - own)


def shape_of(given: Any) -> tuple[int, ...] | None:
    return given.alpha.shape if type(given).__name__ == "dirichlet_frozen" else None


def adapt(given: Any, shape: tuple[int, ...]) -> Dirichlet:
    return Dirichlet(np.asarray(given.alpha, dtype=float))
