"""SciPy's `dirichlet`."""

import zlib
from typing import Any

import numpy as np
from scipy import special, stats

from bayestwin.analytic.distribution import EPSILON, Array, Marginal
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
        logs = self._logarithms(points)
        left = np.logaddexp.accumulate(logs[:, ::-1], axis=1)[:, ::-1]
        rest = self.concentration.sum() - np.cumsum(self.concentration)
        whole, own = left[:, :-1], self.concentration[:-1]
        # 1 − share is taken from the later shares, which keep their digits when they are small.
        below = _beta_cdf(logs[:, :-1] - whole, own, rest[:-1])
        above = _beta_cdf(left[:, 1:] - whole, rest[:-1], own)
        return np.where(below < above, probit(below), -probit(above))

    def _logarithms(self, points: Array) -> Array:
        """A share that has underflowed is spread over the values that it may have had. So near 0,
        its density is a power of it."""
        is_single = (points[:100] == points[:100].astype(np.float32)).all()
        least = float(np.finfo(np.float32 if is_single else float).tiny)
        rng = np.random.default_rng(zlib.crc32(points[:100].tobytes()))
        lower = rng.exponential(size=points.shape) / self.concentration
        return np.log(np.maximum(points, least)) - lower * (points < least)

    def outside_support(self, points: Array) -> np.ndarray:
        allowed = 1e-5 + rounding(points).sum(axis=1)
        return (points < 0).any(axis=1) | (np.abs(points.sum(axis=1) - 1) > allowed)

    def marginal(self, index: int) -> Marginal:
        own = self.concentration[index]
        return stats.beta(own, self.concentration.sum() - own)


def _beta_cdf(log_x: Array, a: Array, b: Array) -> Array:
    """At an x that may be too small for a double."""
    near_zero = np.exp(np.minimum(a * log_x - np.log(a) - special.betaln(a, b), 0))
    return np.where(log_x < np.log(EPSILON**2), near_zero, special.betainc(a, b, np.exp(log_x)))


def shape_of(given: Any) -> tuple[int, ...] | None:
    return given.alpha.shape if type(given).__name__ == "dirichlet_frozen" else None


def adapt(given: Any, shape: tuple[int, ...]) -> Dirichlet:
    return Dirichlet(np.asarray(given.alpha, dtype=float))
