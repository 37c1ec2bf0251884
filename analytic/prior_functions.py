"""What a prior on the weights says about functions and observations, before any data."""

import numpy as np
from numpy.typing import ArrayLike

from bayestwin.analytic.arguments import positive, rows
from bayestwin.analytic.gaussian import Gaussian


def prior_functions(
    design: ArrayLike, *, prior_variance: float, noise_variance: float
) -> tuple[Gaussian, Gaussian]:
    """w ~ N(0, αI) gives f = Φw ~ N(0, αΦΦᵀ), and y = f + ε ~ N(0, αΦΦᵀ + σ²I)."""
    phi = rows("design", design)
    alpha = positive("prior_variance", prior_variance)
    f = Gaussian(np.zeros(len(phi)), factor=np.sqrt(alpha) * phi)
    return f, f.with_noise(positive("noise_variance", noise_variance))
