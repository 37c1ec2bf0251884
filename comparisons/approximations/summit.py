"""How far a point is from a maximum of a density, by differences of the density alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.approximations.objectives import Objective
from bayestwin.comparisons.backends.round_off import round_off
from bayestwin.comparisons.density.modes import Surface, is_sound, whitening

# Differences span so many sd at first, and are then shortened by this factor up to so many times.
STEP, SHORTER, MOST_SHORTENINGS = 0.2, 3, 6
# Each of up to so many passes may lengthen a direction by the root of 1 over this.
MOST_PASSES, LEAST_CURVATURE = 4, 1e-4
# A coordinate is at a kink if the density bends this many times as much as a smooth one would.
KINK = 20
# A bound or a kink counts as reached within so many sd, at the most.
NEAR = 0.01
# Multiples of a step that a climb tries, and the most steps that it takes.
LENGTHS, MOST_CLIMBS = np.array([1, 4, 16, 1 / 2, 1 / 4, 1 / 16, 1e-2, 1e-3]), 40
# An error is taken as this many times what two extrapolations differ by.
MARGIN = 4


@dataclass(frozen=True)
class Summit:
    """The density about `x`. It is `pinned` in the coordinates where it ends or has a kink, and
    falls on any side that it has. A unit along each of the `axes` is about one sd in the others.
    `slopes` are along those, as (term, axis), and `curvatures` say which way it bends on each."""

    x: Array
    pinned: np.ndarray
    axes: Array
    slopes: Array
    curvatures: Array
    error: float
    noise: float

    @property
    def slope(self) -> Array:
        return self.slopes.sum(axis=0)

    @property
    def distance(self) -> float:
        """The length of Newton's step, in sd."""
        return float(np.linalg.norm(self.slope))

    @property
    def peak(self) -> Array:
        return self.x + self.axes @ self.slope


def about(objective: Objective, x: Array, resolution: float) -> Summit:
    """It is measured to well within the `resolution`, in sd, if round-off allows."""
    units, level = _units(objective, x), objective.log_density(x[None])[0]
    nearby = x + 1e-3 * units * np.random.default_rng(0).uniform(-1, 1, (3, len(x)))
    noises = round_off(objective, np.vstack([x, nearby]))
    noise = objective.error + float(np.max(noises, where=np.isfinite(noises), initial=0))
    noise = min(noise, objective.error + 10 * float(np.median(noises)))
    near = min(resolution, NEAR)
    falls = level - _either_side(objective, x, near * np.diag(units))
    pinned = (falls >= -MARGIN * noise).all(axis=0) & (falls.sum(axis=0) > KINK * (near**2 + noise))
    # Beside a bound, only the way inward can be taken.
    walled = np.isposinf(falls).any(axis=0) & ~pinned
    if walled.any():
        way = np.where(walled, np.where(np.isposinf(falls[0]), -1, 1) * units, 0)
        lengths = near * 2.0 ** np.arange(12)
        gains = objective.log_density(x + lengths[:, None] * way) - level
        best = lengths[gains.argmax()]
        slope = np.sqrt(2 * gains.max(initial=0))
        slopes = np.zeros((len(objective.names), 1)) + slope / len(objective.names)
        axes = (best * way / max(slope, EPSILON))[:, None]
        return Summit(x, pinned, axes, slopes, np.ones(1), MARGIN * noise / near, noise)
    axes, curvatures = _whitened(objective, x, np.diag(units)[:, ~pinned])
    slopes, error = _extrapolated(
        lambda h: _slopes(objective, x, h * axes) / h, lambda h: noise / h, resolution
    )
    return Summit(x, pinned, axes, slopes, curvatures, error * max(len(axes.T), 1) ** 0.5, noise)


def climbed(objective: Objective, start: Summit, resolution: float) -> Summit | None:
    """The maximum that Newton's method reaches from there, if it reaches one."""
    summit = start
    for _ in range(MOST_CLIMBS):
        way = rising(objective, summit, resolution)
        if way is None and summit.distance <= max(resolution / 10, summit.error):
            return summit
        tried = summit.x + LENGTHS[:, None] * (summit.peak - summit.x if way is None else way)
        values = objective.log_density(np.vstack([summit.x, tried]))
        if not values[1:].max() > values[0]:
            return None
        summit = about(objective, tried[values[1:].argmax()], resolution)
    return None


def rising(objective: Objective, summit: Summit, resolution: float) -> Array | None:
    """A step along which the density bends upward, and is seen to rise both ways."""
    if not len(summit.curvatures) or summit.curvatures.min() > 0:
        return None
    ways = np.geomspace(0.01, 1, 5)[:, None] * summit.axes[:, summit.curvatures.argmin()]
    gains = _either_side(objective, summit.x, ways) - objective.log_density(summit.x[None])
    least = min(resolution, NEAR) ** 2 + MARGIN * summit.noise
    if not gains.min(axis=0).max() > least:
        return None
    side, length = np.unravel_index(gains.argmax(), gains.shape)
    return ways[length] * (1, -1)[side]


def precision(objective: Objective, summit: Summit, resolution: float) -> tuple[Array, float]:
    """Minus each term's second derivatives at the peak along its axes, and their error."""
    size = summit.axes.shape[1]
    (i, j), eye = np.triu_indices(size), np.eye(size)
    ways = np.where((i == j)[:, None], eye[i], eye[i] + eye[j]) @ summit.axes.T

    def bends(h: float) -> Array:
        level = objective.by_term(summit.peak[None])
        ahead, behind = (objective.by_term(summit.peak + side * h * ways) for side in (1, -1))
        each = (level - ahead + level - behind).T
        own, found = each[:, i == j], np.zeros((len(each), size, size))
        found[:, i, j] = found[:, j, i] = np.where(i == j, each, (each - own[:, i] - own[:, j]) / 2)
        return found / h**2

    found, error = _extrapolated(bends, lambda h: 4 * summit.noise / h**2, resolution)
    return found, error * size**0.5


def _either_side(objective: Objective, x: Array, steps: Array) -> Array:
    """As (side, step)."""
    return objective.log_density(np.vstack([x + steps, x - steps])).reshape(2, -1)


def _slopes(objective: Objective, x: Array, axes: Array) -> Array:
    if not axes.size:
        return np.zeros((len(objective.names), 0))
    ahead, behind = np.split(objective.by_term(np.vstack([x + axes.T, x - axes.T])), 2)
    return (ahead - behind).T / 2


def _units(objective: Objective, x: Array) -> Array:
    """For each coordinate, a step that changes the log density by about ½."""
    level, size = objective.log_density(x[None])[0], np.where(x != 0, np.abs(x), 1)
    units, active = size / 100, np.ones(len(x), bool)
    for _ in range(30):
        changes = np.abs(_either_side(objective, x, np.diag(units)[active]) - level)
        change = np.max(changes, axis=0, where=np.isfinite(changes), initial=-1)
        is_settled = (change > 0.2) & (change < 1)
        factors = np.where(change < 0, 0.1, np.sqrt(0.5 / change).clip(0.03, 100))
        units[active] *= np.where(is_settled, 1, factors)
        active[active] = ~is_settled
        if not (active := active & (units < 1e12 * np.maximum(size, 1))).any():
            break
    return units


def _whitened(objective: Objective, x: Array, axes: Array) -> tuple[Array, Array]:
    """Axes along which the density bends by 1 one way or the other, unless it is flat."""
    surface, step, curvatures = Surface(objective.log_density), STEP, np.zeros(axes.shape[1])
    passes = 0
    while axes.size and passes < MOST_PASSES and step > 1e-5:
        slope, bends = surface.expansion(x[None], axes[None], np.array([step]))
        if not is_sound(slope, bends)[0]:  # It crossed a bound.
            step /= SHORTER
            continue
        change, sizes = whitening(bends, LEAST_CURVATURE)
        axes, passes = axes @ change[0], passes + 1
        curvatures = np.diag(change[0].T @ bends[0] @ change[0])
        if np.abs(sizes).min() > 0.03 and np.abs(sizes).max() < 30:
            break
    return axes, curvatures


def _extrapolated(
    at: Callable[[float], Array], noise: Callable[[float], float], resolution: float
) -> tuple[Array, float]:
    """The limit of `at(h)`, which has a row for each term, by Richardson's extrapolation. Steps are
    shortened until two extrapolations agree, or the `noise(h)` takes over."""
    steps = STEP / SHORTER ** np.arange(MOST_SHORTENINGS + 3.0)
    before, limit = at(steps[0]), None
    best, least = before, np.inf
    for h in steps[1:]:
        now = at(h)
        earlier, limit, before = limit, now + (now - before) / (SHORTER**2 - 1), now
        if earlier is not None:
            error = MARGIN * (np.abs((limit - earlier).sum(axis=0)).max(initial=0) + noise(h))
            best, least = (limit, error) if error < least else (best, least)
            if least < resolution / 1000 or MARGIN * noise(h) > least / 2:
                break
    return best, float(least)
