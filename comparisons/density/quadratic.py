"""A Gaussian posterior, read off the model's log density.

If the log density is quadratic, its slope and curvature at one point fix it. Marginals and linear
functions of the variables can then be checked exactly, though their densities cannot be evaluated
from the model's.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.comparisons.backends.protocol import LogDensity
from bayestwin.comparisons.backends.round_off import ROUND_OFF_MARGIN, round_off
from bayestwin.comparisons.claims.parsing import MAX_DIMENSION
from bayestwin.comparisons.density.modes import Mode, Surface, is_sound, newton_step, whitening

# Past this departure from a quadratic or a line, the cause is taken not to be round-off.
CURVED = 1e-5
# Far from the origin, doubles are too sparse for that. Up to this much more is then put down to
# them.
COARSEST = 0.01
# It is confirmed at FIRST_POINTS points up to 4 times as far out as usual, and FAR sd along
# coordinates.
FIRST_POINTS, FAR = 24, 7
MOST_PASSES = 12
# At further points it must fit to the margin over its misfit at the first, or else to this.
LEAST_ALLOWED = 1e-9
# Differences span at least this many gaps between neighbouring doubles, to keep 8 digits.
SPANNED_GAPS = 1e8
# So many of the many points are kept, to show whether a function of the variables is linear.
MOST_KEPT = 500


@dataclass(frozen=True)
class Quadratic:
    """The posterior is Laplace's approximation at `mode`, to within `noise` at the points `tested`,
    and at so many of its own `draws`."""

    mode: Mode
    noise: float
    tested: Array
    draws: int = FIRST_POINTS

    def positions(self, z: Array) -> Array:
        return self.mode.position + z @ self.mode.axes.T

    @property
    def coarseness(self) -> float:
        """The gap between neighbouring doubles at the mode, in sd."""
        return _coarseness(self.mode.position, self.mode.axes)

    def round_off(self, density: LogDensity) -> float:
        """The most that it moves the density at the tested points, relative to their fall."""
        errors = round_off(density, self.positions(self.tested), self.mode.position)
        return float((errors / (1 + (self.tested**2).sum(axis=1) / 2)).max())

    def fits(self, positions: Array, log_densities: Array) -> bool:
        below = self.mode.distance(positions) ** 2 / 2
        relative = (log_densities + below - self.mode.log_density) / (1 + below)
        # Where the Gaussian has next to no mass, the model may have less, since it may have
        # underflowed, but it must not have more.
        is_remote = below > remote_depth(positions.shape[1])
        misfit = np.where(is_remote, np.nan_to_num(relative.clip(min=0)), np.abs(relative))
        return bool((misfit <= max(LEAST_ALLOWED, ROUND_OFF_MARGIN * self.noise)).all())


def remote_depth(dimension: int) -> float:
    """How far below its peak a family's log density is where it has next to no mass."""
    return 50 + 5 * dimension


@np.errstate(all="ignore")
def find_quadratic(
    surface: Surface, scattered: Array, rng: np.random.Generator
) -> Quadratic | None:
    """None if the posterior is not Gaussian. `scattered` are positions where the density is
    finite. They must fit too, so that a second mode among them is not overlooked."""
    d, log_densities = scattered.shape[1], surface.log_density(scattered)
    if d > MAX_DIMENSION or not _has_parabolas(surface, scattered):
        return None
    x, axes = scattered[[log_densities.argmax()]], np.diag(np.ptp(scattered, axis=0) + 1e-8)[None]
    # Each pass works in coordinates whitened by the last, so ill-conditioning does not compound.
    for _ in range(MOST_PASSES):
        step = np.maximum(1, 1e-3 * np.abs(surface.log_density(x)) ** 0.5)
        step = np.maximum(step, min(SPANNED_GAPS * _coarseness(x[0], axes[0]), 1e4))
        slope, precision = surface.expansion(x, axes, step)
        if not is_sound(slope, precision)[0] or not precision.any():
            return None
        change, curvatures = whitening(precision, 1e-12)
        move, axes = newton_step(axes, change, slope)
        x = x + move
        if curvatures.min() > 0.1 and curvatures.max() < 10 and np.abs(slope).max() < 10:
            break
    else:
        return None
    z = rng.standard_normal((FIRST_POINTS, d)) * np.linspace(0, 4, FIRST_POINTS)[:, None]
    z = np.vstack([z, _far_along(axes[0])])
    depth = (z**2).sum(axis=1) / 2
    peak = surface.log_density(x + z @ axes[0].T) + depth
    mode, noise = Mode(x[0], axes[0], peak[0]), np.abs((peak - peak[0]) / (1 + depth)).max()
    curved = CURVED + min(10 * _coarseness(x[0], axes[0]), COARSEST)
    if not noise < curved:
        return None
    below = mode.distance(scattered) ** 2 / 2
    fits = np.abs(log_densities + below - mode.log_density) <= 100 * curved * (1 + below)
    return Quadratic(mode, noise, z) if fits.all() else None


@np.errstate(all="ignore")
def confirmed(
    fit: Quadratic,
    log_density: Callable[[Array], Array],
    others: Array,
    count: int,
    rng: np.random.Generator,
) -> Quadratic | None:
    """None unless it also fits at `count` of its own draws, at some further out, and at
    `others`."""
    z = rng.standard_normal((count + count // 4, others.shape[1]))
    z[count:] *= rng.uniform(1, 4, (count // 4, 1))
    positions = np.vstack([fit.positions(z), others])
    if not fit.fits(positions, log_density(positions)):
        return None
    return replace(fit, tested=np.vstack([fit.tested, z[-MOST_KEPT:]]), draws=count)


def implied(posterior: Quadratic, values: Callable[[Array], Array]) -> Gaussian | None:
    """The distribution of some `values` of the positions, if they are linear."""
    d = len(posterior.mode.position)
    outputs = values(posterior.positions(np.vstack([np.zeros(d), np.eye(d)])))
    mean, factor = outputs[0], (outputs[1:] - outputs[0]).T
    z = np.vstack([posterior.tested, _far_along(factor)])
    bend = np.abs(values(posterior.positions(z)) - mean - z @ factor.T)
    sd = np.linalg.norm(factor, axis=1)
    if not (bend <= 1e-7 * (sd + 1e-6 * sd.max()) + 1e-12 * np.abs(mean)).all():
        return None
    return Gaussian(mean, factor=factor)


def _coarseness(position: Array, axes: Array) -> float:
    try:
        steps = np.linalg.solve(axes, np.diag(EPSILON * position))
    except np.linalg.LinAlgError:
        return 0.0
    return float(np.nan_to_num(np.linalg.norm(steps)))


def _far_along(factor: Array) -> Array:
    """The z that take coordinates of `factor @ z` far each way, past any kink that matters."""
    rows = factor[:: -(-len(factor) // FIRST_POINTS)]
    steps = FAR * rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    return np.nan_to_num(np.vstack([steps, -steps]))


def _has_parabolas(surface: Surface, scattered: Array) -> bool:
    """A cheap first look: third differences vanish along lines between the points."""
    first, second = scattered[:-1][:4, None], scattered[1:][:4, None]
    line = first + np.linspace(0, 1, 4)[:, None] * (second - first)
    log_densities = surface.log_density(line.reshape(-1, scattered.shape[1])).reshape(-1, 4)
    third = np.abs(np.diff(log_densities, 3)[:, 0])
    return bool(
        (third <= 1e-3 * np.ptp(log_densities, axis=1) + 1e-12 * np.abs(log_densities[:, 0])).all()
    )
