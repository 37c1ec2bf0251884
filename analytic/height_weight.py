"""Height h and weight w as one Gaussian: first independent, then rotated."""

import numpy as np
from numpy.typing import ArrayLike

from bayestwin.analytic.arguments import finite
from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.analytic.quadrature import Quadrature, integrate_density


def independent(means: ArrayLike, variances: ArrayLike) -> Gaussian:
    """p(h, w) = p(h) p(w), which is Gaussian with the diagonal covariance D."""
    return Gaussian(means, np.diag(finite("variances", variances)))


def rotation(angle: float) -> Array:
    """R, which turns the plane anticlockwise by `angle` radians."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def rotated(means: ArrayLike, variances: ArrayLike, angle: float) -> Gaussian:
    """Turning the independent Gaussian about its mean gives the covariance C = R D Rᵀ."""
    r, d = rotation(angle), independent(means, variances).covariance
    return Gaussian(means, r @ d @ r.T)


def body_mass_index(joint: Gaussian) -> Quadrature:
    """(h, b) with b = w/h². It is not Gaussian: p(h, b) = p(h, w = bh²) h², on a grid."""

    def log_density(points: Array) -> Array:
        h, b = points.T
        return joint.logpdf(np.column_stack([h, b * h**2])) + 2 * np.log(np.abs(h))

    low, high = joint.mean - 7 * joint.sd, joint.mean + 7 * joint.sd
    if low.min() <= 0:
        raise ValueError(f"joint is {joint}: keep both means more than 7 sd above 0.")
    corners = [low[0], low[1] / high[0] ** 2], [high[0], high[1] / low[0] ** 2]
    return integrate_density(log_density, *corners, nodes=193)
