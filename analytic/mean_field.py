"""Mean field for a regression whose prior precision is unknown (Bishop, 2006, section 10.3):
y ~ N(Φw, σ²I), w ~ N(0, I/λ) and λ ~ Gamma(a, b).

The posterior is replaced by the nearest product q(w) q(λ). Each factor is the conjugate update,
with the other's expectations in place of its values.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from bayestwin.analytic.arguments import positive
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.analytic.regression import fit_regression

# The updates stop when E[λ] changes by this fraction, or after so many.
SETTLED, MOST_UPDATES = 1e-12, 10_000


class MeanField(NamedTuple):
    """`precision` is a frozen SciPy gamma, and `bound` is a lower bound on the log evidence."""

    weights: Gaussian
    precision: Any
    bound: float


def fit_regression_mean_field(
    design: ArrayLike, y: ArrayLike, *, noise_variance: float, shape: float, rate: float
) -> MeanField:
    """The mean-field factors `weights` and `precision` of a regression, and their `bound`.

    q(w) is the usual posterior at λ = E[λ], and q(λ) = Gamma(a + d/2, b + E[wᵀw]/2).

    Args:
        design: Φ, with one row for each y.
        y: The observations.
        noise_variance: σ².
        shape: a, for the weights' prior precision λ ~ Gamma(a, b).
        rate: b.
    """
    a, b = positive("shape", shape), positive("rate", rate)
    expected = a / b
    for _ in range(MOST_UPDATES):
        fit = fit_regression(design, y, noise_variance=noise_variance, prior_variance=1 / expected)
        w, before = fit.posterior, expected
        new_shape, new_rate = a + w.dimension / 2, b + (w.mean @ w.mean + w.variance.sum()) / 2
        expected = new_shape / new_rate
        if abs(expected - before) < SETTLED * before:
            break
    # The evidence at λ = E[λ] has log E[λ] where the bound has E[log λ]. The rest is KL(q ‖ prior).
    jensen = w.dimension / 2 * (special.digamma(new_shape) - np.log(new_shape))
    divergence = (new_shape - a) * special.digamma(new_shape) + a * np.log(new_rate / b)
    divergence += special.gammaln(a) - special.gammaln(new_shape) + expected * b - new_shape
    bound = fit.log_evidence + jensen - divergence
    return MeanField(w, stats.gamma(new_shape, scale=1 / new_rate), float(bound))
