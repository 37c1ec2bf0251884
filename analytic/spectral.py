"""Regression at thousands of settings of its two variances.

In the right axes, every covariance is diagonal. One factorisation finds those axes, and a setting
then costs only a sum along them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.integrated import Values


class Spectrum(NamedTuple):
    """Φ = U diag(values) axesᵀ. `along` is Uᵀy, and `outside` the square of the rest of y."""

    values: Array
    axes: Array
    along: Array
    outside: float

    @classmethod
    def of(cls, triangle: Array) -> "Spectrum":
        """From the triangle of [Φ y]."""
        size = triangle.shape[1] - 1
        square = np.vstack([triangle, np.zeros((size + 1 - len(triangle), size + 1))])
        # Jacobi's method keeps the small singular values of columns that differ in scale.
        values, left, right, scale, *_ = linalg.lapack.dgejsv(square[:size, :size], joba=0, jobp=0)
        along = left.T @ square[:size, size]
        return cls(values * scale[0] / scale[1], right, along, float(square[size, size] ** 2))


@dataclass(frozen=True)
class SpectralRegression:
    """y ~ N(m + Φw, σ²I) and w ~ N(0, αI). A flat prior, α = inf, counts as having density 1."""

    basis: Callable[[Array], Array]
    mean: float
    count: int
    spectrum: Spectrum

    def log_evidence(self, values: Values) -> Array:
        noise, prior = values["noise_variance"], values["prior_variance"]
        s, _, along, outside = self.spectrum
        mean, variance = self._along_axes(values)
        misfit = (outside + ((along - s * mean) ** 2).sum(axis=1)) / noise
        misfit += (mean**2).sum(axis=1) / prior
        width = np.where(prior < np.inf, prior, 1 / (2 * np.pi))
        volume = self.count * np.log(2 * np.pi * noise) + np.log(width[:, None] / variance).sum(1)
        return -0.5 * (misfit + volume)

    def marginals(self, values: Values, x: Array) -> tuple[Array, Array]:
        mean, variance = self._along_axes(values)
        turned = (self.basis(x) @ self.spectrum.axes).T
        return self.mean + mean @ turned, variance @ turned**2

    def linear(self, values: Values, matrix: Array) -> tuple[Array, Array]:
        mean, variance = self._along_axes(values)
        turned = (matrix @ self.spectrum.axes).T
        return mean @ turned, np.sqrt(variance @ turned**2)

    def _along_axes(self, values: Values) -> tuple[Array, Array]:
        """Along the axis with singular value s, w has the precision s²/σ² + 1/α."""
        noise, prior = values["noise_variance"][:, None], values["prior_variance"][:, None]
        variance = 1 / (self.spectrum.values**2 / noise + 1 / prior)
        return variance * self.spectrum.values * self.spectrum.along / noise, variance
