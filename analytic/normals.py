"""A mixture of normals at each of many points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from bayestwin.analytic.distribution import Array, normal_logpdf


@dataclass(frozen=True)
class Normals:
    """Σᵢ weightsᵢ N(meansᵢ, sdsᵢ²), with the methods of a frozen SciPy distribution.

    The last axis of `means` and `sds` follows the components, and any before it the points.
    """

    weights: Array
    means: Array
    sds: Array

    @classmethod
    def single(cls, mean: Array, sd: Array) -> "Normals":
        return cls(np.ones(1), mean[:, None], sd[:, None])

    @classmethod
    def mixed(cls, parts: Sequence["Normals"], shares: Sequence[float]) -> "Normals":
        """A mixture of mixtures at the same points."""
        weights = [share * part.weights for part, share in zip(parts, shares, strict=True)]
        means, sds = [part.means for part in parts], [part.sds for part in parts]
        return cls(np.hstack(weights), np.hstack(means), np.hstack(sds))

    def __getitem__(self, point: int) -> "Normals":
        return Normals(self.weights, self.means[point], self.sds[point])

    def mean(self) -> Array:
        return self.means @ self.weights

    def std(self) -> Array:
        return np.sqrt((self.sds**2 + (self.means - self.mean()[..., None]) ** 2) @ self.weights)

    def pdf(self, x: ArrayLike) -> Array:
        z = (np.expand_dims(x, -1) - self.means) / self.sds
        return (np.exp(-0.5 * z * z) / self.sds) @ self.weights / np.sqrt(2 * np.pi)

    def cdf(self, x: ArrayLike) -> Array:
        return ndtr((np.expand_dims(x, -1) - self.means) / self.sds) @ self.weights

    @np.errstate(all="ignore")  # A step that is not finite is replaced by a bisection.
    def ppf(self, probability: ArrayLike) -> Array:
        """Newton's method on the normal score, kept between the components' own quantiles."""
        z = ndtri(probability)
        own = self.means + np.expand_dims(z, -1) * self.sds
        x, low, high = own @ self.weights, own.min(axis=-1), own.max(axis=-1)
        for count in range(100 if len(self.weights) > 1 else 0):
            score = ndtri(self.cdf(x))
            low, high = np.where(score < z, x, low), np.where(score < z, high, x)
            step = x + (z - score) * np.exp(normal_logpdf(score, 0.0, 1.0)) / self.pdf(x)
            unsettled = np.abs(score - z) > 1e-3
            # Newton's steps can jump to and fro across a narrow component, so later ones alternate.
            trusted = (low <= step) & (step <= high) & ~(unsettled & (count > 5) & (count % 2 == 0))
            x = np.where(trusted, step, np.where(unsettled, (low + high) / 2, x))
            if not unsettled.any():
                break
        return x
