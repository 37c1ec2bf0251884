"""Regression with unknown noise: σ² ~ InverseGamma(a, b), and w | σ² ~ N(0, σ²vI)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from bayestwin.analytic.arguments import positive
from bayestwin.analytic.distribution import Array, normal_scores
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.analytic.regression import Regression, fit_regression


def fit_unknown_noise(
    design: ArrayLike,
    y: ArrayLike,
    *,
    prior_variance_ratio: float,
    noise_shape: float,
    noise_scale: float,
) -> UnknownNoise:
    """Condition (w, σ²) on y. The result has a `posterior`, a `log_evidence` and `predict`.

    Given σ², this is regression with known noise, whose covariance is σ² times that at σ² = 1.

    Args:
        design: Φ, with one row for each y.
        y: The observations.
        prior_variance_ratio: v = α/σ², for w ~ N(0, αI).
        noise_shape: a, for σ² ~ InverseGamma(a, b).
        noise_scale: b.
    """
    ratio = positive("prior_variance_ratio", prior_variance_ratio)
    a, b = positive("noise_shape", noise_shape), positive("noise_scale", noise_scale)
    unit = fit_regression(design, y, noise_variance=1.0, prior_variance=ratio)

    a_n = a + unit.rows / 2
    b_n = b + unit.square.misfit / 2  # ‖y − Φμ‖² + ‖μ‖²/v
    log_evidence = (
        (a * np.log(b) - special.gammaln(a))
        - (a_n * np.log(b_n) - special.gammaln(a_n))
        - np.log(np.abs(np.diag(unit.square.root))).sum()  # ½ log|I + vΦᵀΦ|
        - unit.rows / 2 * np.log(2 * np.pi)
    )
    return UnknownNoise(unit, NormalInverseGamma(unit.posterior, a_n, b_n), float(log_evidence))


@dataclass(frozen=True)
class UnknownNoise:
    """A fit from `fit_unknown_noise`. `unit` is the regression at σ² = 1."""

    unit: Regression
    posterior: NormalInverseGamma
    log_evidence: float

    def predict(self, design: ArrayLike, noisy: bool = False) -> StudentT:
        """The function, or if `noisy` a new observation, with σ² integrated out."""
        given_noise = self.unit.predict(design, noisy)
        return NormalInverseGamma(given_noise, self.posterior.shape, self.posterior.scale).weights


@dataclass(frozen=True)
class NormalInverseGamma:
    """The `Distribution` of (w, σ²), in that order, with an inverse gamma σ² and w | σ² ~ N(μ,
    σ²V).

    Args:
        unit: N(μ, V).
        shape: The inverse gamma's.
        scale: The inverse gamma's.
    """

    unit: Gaussian
    shape: float
    scale: float

    def __post_init__(self) -> None:
        positive("shape", self.shape)
        positive("scale", self.scale)

    @property
    def dimension(self) -> int:
        return self.unit.dimension + 1

    @property
    def error(self) -> float:
        # The unit fit's error is counted in sds at σ² = 1, and a typical σ² is scale/shape.
        return self.unit.error * float(max(1.0, np.sqrt(self.shape / self.scale)))

    @property
    def noise_variance(self) -> Any:
        """The marginal of σ², as a SciPy distribution."""
        return stats.invgamma(self.shape, scale=self.scale)

    @property
    def weights(self) -> StudentT:
        """w alone is Student t, with 2a degrees of freedom and the scale matrix (b/a)V."""
        factor = np.sqrt(self.scale / self.shape) * self.unit.factor
        return StudentT(Gaussian(self.unit.mean, factor=factor, error=self.error), 2 * self.shape)

    def logpdf(self, points: Array) -> Array:
        w, variance = self._split(points)
        possible = np.where(variance > 0, variance, 1.0)
        at_unit = self.unit.mean + (w - self.unit.mean) / np.sqrt(possible)[:, None]
        given_noise = self.unit.logpdf(at_unit) - self.unit.dimension / 2 * np.log(possible)
        return given_noise + self.noise_variance.logpdf(variance)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        variance = self.scale / rng.gamma(self.shape, size=(count, 1))
        steps = self.unit.sample(count, rng) - self.unit.mean
        return np.hstack([self.unit.mean + np.sqrt(variance) * steps, variance])

    def scores(self, points: Array) -> Array:
        w, variance = self._split(points)
        noise = normal_scores(self.noise_variance.cdf(variance), self.noise_variance.sf(variance))
        return np.column_stack([self.unit.scores(w) / np.sqrt(variance)[:, None], noise])

    def marginal(self, index: int) -> Any:
        is_noise = index in (-1, self.unit.dimension)
        return self.noise_variance if is_noise else self.weights.marginal(index % self.dimension)

    def _split(self, points: Array) -> tuple[Array, Array]:
        points = np.reshape(points, (-1, self.dimension))
        return points[:, :-1], points[:, -1]


@dataclass(frozen=True)
class StudentT:
    """The multivariate t, as a `Distribution`.

    Args:
        core: The Gaussian whose mean and covariance are the location and the scale matrix.
        degrees_of_freedom: ν.
    """

    core: Gaussian
    degrees_of_freedom: float

    def __post_init__(self) -> None:
        positive("degrees_of_freedom", self.degrees_of_freedom)

    @property
    def dimension(self) -> int:
        return self.core.dimension

    @property
    def error(self) -> float:
        return self.core.error

    def logpdf(self, points: Array) -> Array:
        nu, d = self.degrees_of_freedom, self.dimension
        squares = (self.core.scores(np.reshape(points, (-1, d))) ** 2).sum(axis=1)
        gammas = special.gammaln((nu + d) / 2) - special.gammaln(nu / 2) - d / 2 * np.log(nu / 2)
        return self.core.logpdf(self.core.mean) + gammas - (nu + d) / 2 * np.log1p(squares / nu)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        nu = self.degrees_of_freedom
        steps = self.core.sample(count, rng) - self.core.mean
        return self.core.mean + steps * np.sqrt(nu / rng.chisquare(nu, size=(count, 1)))

    def scores(self, points: Array) -> Array:
        """Each whitened coordinate, given those before it, is t with one more degree of freedom."""
        z = self.core.scores(points)
        freedom = self.degrees_of_freedom + np.arange(z.shape[1])
        earlier = np.cumsum(z**2, axis=1) - z**2
        t = z / np.sqrt((self.degrees_of_freedom + earlier) / freedom)
        return -np.sign(t) * special.ndtri(special.stdtr(freedom, -np.abs(t)))

    def marginal(self, index: int) -> Any:
        return stats.t(self.degrees_of_freedom, self.core.mean[index], self.core.sd[index])
