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
from bayestwin.comparisons.claims.parsing import MAX_DIMENSION
from bayestwin.comparisons.density.modes import Mode, Surface, is_sound, newton_step, whitening

# Past this departure from a quadratic or a line, the cause is taken not to be round-off.
CURVED = 1e-5
# Far from the origin, doubles are too sparse for that. Up to this much more is then put down to
# them.
COARSEST = 0.01
# It is confirmed at PROBES points up to 4 times as far out as usual, and FAR sd along coordinates.
PROBES, FAR = 24, 7
MOST_PASSES = 12
# At further points it must fit to this many times its misfit at the probes, or to LEAST_ALLOWED.
OVER_NOISE, LEAST_ALLOWED = 30, 1e-9
# A point is remote if its log density is this far below the peak, plus so much for each dimension.
REMOTE, REMOTE_EACH = 50, 5
# Differences span at least this many gaps between neighbouring doubles, to keep 8 digits.
SPANNED_GAPS = 1e8
# So many of the many points are kept, to show whether a function of the variables is linear.
MOST_KEPT = 500


@dataclass(frozen=True)
class Quadratic:
    """The posterior is Laplace's approximation at `mode`, to within `noise` at `probes`, and
    at so many of its own `draws`."""

    mode: Mode
    noise: float
    probes: Array
    draws: int = PROBES

    def positions(self, z: Array) -> Array:
        return self.mode.position + z @ self.mode.axes.T

    @property
    def coarseness(self) -> float:
        """The gap between neighbouring doubles at the mode, in sd."""
        return _coarseness(self.mode.position, self.mode.axes)

    def misfit(self, positions: Array, heights: Array) -> Array:
        """How far each height is from the quadratic's, for each unit that it lies below the
        peak."""
        below = self.mode.distance(positions) ** 2 / 2
        return family_misfit(heights + below - self.mode.height, below, positions.shape[1])

    def fits(self, positions: Array, heights: Array) -> bool:
        allowed = max(LEAST_ALLOWED, OVER_NOISE * self.noise)
        return bool((self.misfit(positions, heights) <= allowed).all())


def family_misfit(excess: Array, fall: Array, dimension: float) -> Array:
    """The `excess` of a model's log density over a family's, for each unit of the family's `fall`
    from a typical point. Where the family has next to no mass, the model may have less, since it
    may have underflowed, but it must not have more."""
    relative = np.where(np.isposinf(excess), np.inf, excess / (1 + np.abs(fall)))
    is_remote = fall > REMOTE + REMOTE_EACH * dimension
    return np.where(is_remote, np.nan_to_num(relative.clip(min=0)), np.abs(relative))


@np.errstate(all="ignore")
def find_quadratic(
    surface: Surface, scattered: Array, rng: np.random.Generator
) -> Quadratic | None:
    """None if the posterior is not Gaussian. `scattered` are positions where the density is
    finite. They must fit too, so that a second mode among them is not overlooked."""
    d, heights = scattered.shape[1], surface.height(scattered)
    if d > MAX_DIMENSION or not _has_parabolas(surface, scattered):
        return None
    x, axes = scattered[[heights.argmax()]], np.diag(np.ptp(scattered, axis=0) + 1e-8)[None]
    # Each pass works in coordinates whitened by the last, so ill-conditioning does not compound.
    for _ in range(MOST_PASSES):
        step = np.maximum(1, 1e-3 * np.abs(surface.height(x)) ** 0.5)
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
    z = rng.standard_normal((PROBES, d)) * np.linspace(0, 4, PROBES)[:, None]
    z = np.vstack([z, _far_along(axes[0])])
    depth = (z**2).sum(axis=1) / 2
    peak = surface.height(x + z @ axes[0].T) + depth
    mode, noise = Mode(x[0], axes[0], peak[0]), np.abs((peak - peak[0]) / (1 + depth)).max()
    curved = CURVED + min(10 * _coarseness(x[0], axes[0]), COARSEST)
    if not noise < curved:
        return None
    below = mode.distance(scattered) ** 2 / 2
    fits = np.abs(heights + below - mode.height) <= 100 * curved * (1 + below)
    return Quadratic(mode, noise, z) if fits.all() else None


@np.errstate(all="ignore")
def confirmed(
    fit: Quadratic,
    height: Callable[[Array], Array],
    others: Array,
    count: int,
    rng: np.random.Generator,
) -> Quadratic | None:
    """None unless it also fits at `count` of its own draws, at some further out, and at
    `others`."""
    z = rng.standard_normal((count + count // 4, others.shape[1]))
    z[count:] *= rng.uniform(1, 4, (count // 4, 1))
    positions = np.vstack([fit.positions(z), others])
    if not fit.fits(positions, height(positions)):
        return None
    return replace(fit, probes=np.vstack([fit.probes, z[-MOST_KEPT:]]), draws=count)


def implied(posterior: Quadratic, values: Callable[[Array], Array]) -> Gaussian | None:
    """The distribution of some `values` of the positions, if they are linear."""
    d = len(posterior.mode.position)
    outputs = values(posterior.positions(np.vstack([np.zeros(d), np.eye(d)])))
    mean, factor = outputs[0], (outputs[1:] - outputs[0]).T
    probes = np.vstack([posterior.probes, _far_along(factor)])
    bend = np.abs(values(posterior.positions(probes)) - mean - probes @ factor.T)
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
    rows = factor[:: -(-len(factor) // PROBES)]
    steps = FAR * rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    return np.nan_to_num(np.vstack([steps, -steps]))


def _has_parabolas(surface: Surface, scattered: Array) -> bool:
    """A cheap first look: third differences vanish along lines between the points."""
    first, second = scattered[:-1][:4, None], scattered[1:][:4, None]
    line = first + np.linspace(0, 1, 4)[:, None] * (second - first)
    heights = surface.height(line.reshape(-1, scattered.shape[1])).reshape(-1, 4)
    third = np.abs(np.diff(heights, 3)[:, 0])
    return bool((third <= 1e-3 * np.ptp(heights, axis=1) + 1e-12 * np.abs(heights[:, 0])).all())
