"""Point estimates of the weights, to set beside the posterior."""

import numpy as np
from numpy.typing import ArrayLike

from bayestwin.analytic.arguments import positive, rows, targets
from bayestwin.analytic.distribution import Array


def least_squares(design: ArrayLike, y: ArrayLike) -> Array:
    """The maximum-likelihood weights (ΦᵀΦ)⁻¹Φᵀy; the shortest, if several fit equally well."""
    phi = rows("design", design)
    return np.asarray(np.linalg.lstsq(phi, targets(y, "design", phi))[0])


def ridge(design: ArrayLike, y: ArrayLike, penalty: float) -> Array:
    """The w that minimises ‖y − Φw‖² + λ‖w‖². Each singular value s of Φ acts as s + λ/s."""
    phi = rows("design", design)
    left, s, right = np.linalg.svd(phi, full_matrices=False)
    shrunk = s / (s**2 + positive("penalty", penalty))
    return right.T @ (shrunk * (left.T @ targets(y, "design", phi)))


def polynomial_least_squares(x: Array, y: Array, x_new: Array, *, degree: int) -> Array:
    """The maximum-likelihood polynomial at `x_new`, or NaN if too few rows determine it.

    The curve is the same in any basis, and Chebyshev's keeps its digits at high degree.
    """
    if degree >= len(np.unique(x)):
        return np.full(len(x_new), np.nan)
    return np.polynomial.Chebyshev.fit(x, y, degree)(x_new)
