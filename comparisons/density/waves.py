"""Positions in every period of a sine, cosine or tangent. An unknown frequency can have a mode
in any of them, and regular data give it many that are equally high."""

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import (
    affordable_points,
    angle_mask,
    discrete_mask,
    in_batches,
)
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.density.particles import log_prior_and_rest

# With more half periods than this in the prior's range, they are not reached.
MOST = 20_000
# With so many points of the line in a half period, the density's peaks along it can be seen.
FINE = 8
# The phase is followed along a line of up to so many points, within this much work.
LINE, WORK = 2000, 1e8
# The line is this many times as long as the range of the prior's draws, until the prior has fallen
# this far.
STRETCH, DEPTH = 3, 22


def in_each_period(density: Density, number: int, base: Array, seen: Array) -> Array | None:
    """Two for each period of the wave's fastest element, and any peaks between them, or None if
    there are too many. They are like `base` in all that the phase does not depend on. `seen` are
    positions across the prior."""

    def phases(positions: Array) -> Array:
        each = density.structure.branches.phases(density.values(positions))[number]
        return np.nan_to_num(each.reshape(len(positions), -1))

    count = affordable_points(density, WORK, 50, LINE)
    seen = np.where(discrete_mask(density) | angle_mask(density), base, seen[:count])
    values = in_batches(density, phases)(seen)
    element = np.ptp(values, axis=0).argmax()
    if STRETCH * np.ptp(values[:, element]) < np.pi:
        return seen[:0]
    phase = in_batches(density, lambda rows: phases(rows)[:, element])
    low, high = seen[values[:, element].argmin()], seen[values[:, element].argmax()]
    matters = phase(np.where(np.eye(len(base), dtype=bool), low, high)) != phase(high[None])
    middle, half = np.where(matters, (low + high) / 2, base), matters * (high - low) / 2
    places = np.linspace(-STRETCH, STRETCH, count)
    priors = log_prior_and_rest(density, middle + places[:, None] * half)[0]
    places = places[priors >= priors.max() - DEPTH]
    turned = np.abs(np.diff(phase(middle + places[:, None] * half))).cumsum() / np.pi
    if not len(turned) or not turned[-1] < MOST:
        return None
    chosen = np.interp(np.arange(turned[-1]), turned, places[1:])
    if FINE * len(chosen) <= len(places):
        heights = density.log_density(middle + places[:, None] * half)
        is_peak = heights[1:-1] > np.maximum(heights[:-2], heights[2:])
        chosen = np.append(places[1:-1][is_peak], chosen)
    return middle + chosen[:, None] * half
