"""Error bars with no prior and no model of the noise: fit again to rows drawn with replacement."""

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.least_squares import least_squares


def bootstrap_weights(design: Array, y: Array, resamples: np.ndarray) -> Array:
    """Least squares on each resample, which is a row of row numbers. Their spread, carried
    through Φw, is the bootstrap's predictive for the function."""
    return np.array([least_squares(design[rows], y[rows]) for rows in resamples])
