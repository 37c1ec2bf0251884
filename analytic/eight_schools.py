"""Groups that share a prior: yⱼ ~ N(θⱼ, sⱼ²), θⱼ ~ N(μ, τ²), μ ~ N(0, α), τ ~ HalfCauchy(b).

Given τ everything is Gaussian, so the posterior is p(τ | y) p(μ | τ, y) Πⱼ p(θⱼ | μ, τ, y), and
only its first factor needs a grid.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array, normal_logpdf
from bayestwin.analytic.quadrature import Quadrature, integrate_density


@dataclass(frozen=True)
class Schools:
    """`errors` are the known sds s, `prior_variance` is α, and `scale` is b."""

    y: Array
    errors: Array
    prior_variance: float
    scale: float

    def tau(self) -> Quadrature:
        """p(τ | y). Its normaliser is the evidence."""

        def log_joint(tau: Array) -> Array:
            # p(y | τ) = p(y | μ, τ) p(μ) / p(μ | τ, y) at any μ, and so at 0.
            likelihood = normal_logpdf(self.y, 0.0, self.errors**2 + tau**2).sum(axis=1)
            ratio = stats.norm.logpdf(0, 0, self.prior_variance**0.5) - self.mu(tau[:, 0]).logpdf(0)
            return likelihood + ratio + stats.halfcauchy.logpdf(tau[:, 0], scale=self.scale)

        # Past the data's own spread, each group adds a power to the density's fall.
        return integrate_density(log_joint, 0, 1000 * (np.ptp(self.y) + self.errors.max()))

    def mu(self, tau: Array) -> Any:
        """p(μ | τ, y). With θ integrated out, each yⱼ measures μ with variance sⱼ² + τ²."""
        weights = 1 / np.add.outer(tau**2, self.errors**2)
        precision = weights.sum(axis=-1) + 1 / self.prior_variance
        return stats.norm(weights @ self.y / precision, precision**-0.5)

    def theta(self, mu: Array, tau: Array) -> Any:
        """p(θ | μ, τ, y): each yⱼ is shrunk towards μ."""
        precision = 1 / self.errors**2 + 1 / tau**2
        return stats.norm((self.y / self.errors**2 + mu / tau**2) / precision, precision**-0.5)

    def z(self, mu: Array, tau: Array) -> Any:
        """The same for zⱼ = (θⱼ − μ)/τ. As τ shrinks this tends to N(0, 1), and not to a point."""
        precision = 1 + (tau / self.errors) ** 2
        return stats.norm(tau * (self.y - mu) / self.errors**2 / precision, precision**-0.5)
