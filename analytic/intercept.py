"""One unknown: y = mx + c + ε, with the slope m known, c ~ N(0, α) and ε ~ N(0, σ²)."""

import numpy as np
from numpy.typing import ArrayLike

from bayestwin.analytic.arguments import finite, positive, rows, targets
from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.gaussian import Gaussian


def fit_intercept(
    x: ArrayLike, y: ArrayLike, *, slope: float, prior_variance: float, noise_variance: float
) -> tuple[Gaussian, float]:
    """The posterior N(μ, τ²) of c, and the log evidence, by completing the square.

    `slope` is m, `prior_variance` is α and `noise_variance` is σ².
    """
    prior_variance = positive("prior_variance", prior_variance)
    noise_variance = positive("noise_variance", noise_variance)
    offsets = _offsets(x, y, slope)  # yᵢ − mxᵢ
    n = len(offsets)

    variance = 1 / (n / noise_variance + 1 / prior_variance)
    mean = variance / noise_variance * offsets.sum()

    # What the square leaves over does not depend on c: it is the evidence.
    left_over = ((offsets - mean) ** 2).sum() / noise_variance + mean**2 / prior_variance
    constants = n * np.log(2 * np.pi * noise_variance) + np.log(prior_variance / variance)
    round_off = float(EPSILON * n * (1 + np.abs(y).max() / np.sqrt(variance)))
    return Gaussian(mean, variance, error=round_off), float(-0.5 * (left_over + constants))


def _offsets(x: ArrayLike, y: ArrayLike, slope: float) -> Array:
    inputs = rows("x", x, 1)
    return targets(y, "x", inputs) - finite("slope", slope) * inputs[:, 0]
