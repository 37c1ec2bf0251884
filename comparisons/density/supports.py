"""Points just outside a support, where the other density may still have mass."""

from collections.abc import Mapping

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.change_of_variables import spread_of
from bayestwin.comparisons.backends.edges import bracketed
from bayestwin.comparisons.backends.protocol import LogDensity, Values
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.density.difference import PLAUSIBLE

# How far past the edge the points lie, in spreads, and how far away an edge is sought.
PAST, SOUGHT = np.array([1e-5, 1e-2]), np.append(0, 4.0 ** np.arange(14))
# Edges are sought along so many coordinates.
COORDINATES = 16


def beside_bounds(points: Values, bounds: Mapping[str, tuple[float, float]]) -> Values:
    """The first point, with one number at a time moved just past a bound of its variable."""
    moved = []
    for name in (name for name in points if name in bounds):
        flat = points[name].reshape(len(points[name]), -1)
        for bound, way in zip(bounds[name], (-1, 1), strict=True):
            for index in range(min(flat.shape[1], COORDINATES) if np.isfinite(bound) else 0):
                distance = np.abs(np.median(flat[:, index]) - bound)
                moved += [(name, index, bound + way * past * distance) for past in PAST]
    result = {name: x[:1].repeat(len(moved), axis=0) for name, x in points.items()}
    for row, (name, index, value) in enumerate(moved):
        result[name][row : row + 1].flat[index] = value
    return result


def past_support(
    claimed: Claimed, model: LogDensity, own: Array, rng: np.random.Generator
) -> Array:
    """The first of a claim's `own` draws, with one number at a time moved just past each end of the
    claim's support. No end is sought beyond where the model's mass stops."""
    units = np.eye(own.shape[1])[rng.permutation(own.shape[1])[:COORDINATES]]
    steps = np.vstack([units, -units]) * (1 if claimed.discrete else spread_of(own))

    def is_outside(points: Array) -> np.ndarray:
        rows = claimed.snapped(points.reshape(-1, own.shape[1]))
        return np.isneginf(claimed.log_density(rows)).reshape(points.shape[:2])

    rays = own[0] + SOUGHT[:, None] * steps[:, None]
    of_model = model.log_density(np.concatenate(rays)).reshape(rays.shape[:2])
    has_mass = np.logical_and.accumulate(of_model > of_model[0, 0] - 2 * PLAUSIBLE, axis=1)
    rays[:, 1:][~has_mass[:, :-1]] = own[0]
    outside = is_outside(rays)
    has_edge = outside.any(axis=1)
    if not has_edge.any():
        return own[:0]
    steps, reaches = steps[has_edge], SOUGHT[outside[has_edge].argmax(axis=1)]
    far = own[0] + reaches[:, None] * steps
    factors = 10 * reaches / (1 if claimed.discrete else PAST[0])
    edges = bracketed(own[0] + 0 * far, far, is_outside, factors)[1]
    return np.vstack([edges + past * steps for past in ([0] if claimed.discrete else PAST)])
