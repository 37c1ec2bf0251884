"""Laplace's approximation for a logistic regression: y ~ Bernoulli(σ(Φw)) and w ~ N(0, αI).

The posterior has no closed form. It is replaced by the Gaussian that has the same mode, and the
same curvature there.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, special

from bayestwin.analytic.arguments import positive, rows, targets
from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gaussian import Gaussian

# Newton's method stops at a step of this many sd, or after so many steps.
ARRIVED, MOST_STEPS = 1e-10, 200


class Laplace(NamedTuple):
    """Both are approximations."""

    posterior: Gaussian
    log_evidence: float


def fit_logistic_laplace(design: ArrayLike, y: ArrayLike, *, prior_variance: float) -> Laplace:
    """Laplace's `posterior` and `log_evidence` for a logistic regression.

    The mode solves Φᵀ(y − p) = w/α, and the precision there is ΦᵀRΦ + I/α, with R = p(1 − p).

    Args:
        design: Φ, with one row for each y.
        y: The observations, each 0 or 1.
        prior_variance: α, for w ~ N(0, αI).
    """
    phi = rows("design", design)
    observed, alpha = targets(y, "design", phi), positive("prior_variance", prior_variance)
    if not np.isin(observed, (0, 1)).all():
        raise ValueError("y has a value that is neither 0 nor 1: code the two classes as those.")
    signs, identity = 2 * observed - 1, np.eye(phi.shape[1])

    def log_joint(w: Array) -> float:
        return float(special.log_expit(signs * (phi @ w)).sum() - w @ w / (2 * alpha))

    w = np.zeros(phi.shape[1])
    for _ in range(MOST_STEPS):
        p = special.expit(phi @ w)
        weighted = np.vstack([phi * np.sqrt(p * (1 - p))[:, None], identity / np.sqrt(alpha)])
        root = np.asarray(np.linalg.qr(weighted, "r"))  # The precision is rootᵀ root.
        step = linalg.cho_solve((root, False), phi.T @ (observed - p) - w / alpha)
        if (length := np.linalg.norm(root @ step)) < ARRIVED:
            break
        while length > 0.1 and log_joint(w + step) < log_joint(w):  # It overshot.
            step, length = step / 2, length / 2
        w = w + step
    log_volume = -np.log(np.abs(np.diag(root)) * np.sqrt(alpha)).sum()
    posterior = Gaussian(w, factor=linalg.solve_triangular(root, identity))
    return Laplace(posterior, log_joint(w) + float(log_volume))
