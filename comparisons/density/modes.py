"""Climbing a log density from many starts at once, by Newton's method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array

# Differences span this many sd. The lengths tried are multiples of Newton's step.
STEP, LENGTHS = 0.2, np.array([0, 1, 64, 8, 2, 1 / 2, 1 / 8, 1 / 64, 1e-3, 1e-5])
# A climb ends when it gains less than GAIN, with curvatures within a factor SETTLED of the last.
GAIN, SETTLED, MOST_STEPS = 1e-3, 4.0, 40
# A mode narrower than this, for its position, is a climb that ran down a funnel.
NARROWEST, THINNEST = 1e-13, 1e12

# A mode with this share of the mass, and of every variance, is left out.
NEGLIGIBLE = 1e-8


@dataclass(frozen=True)
class Mode:
    """Laplace's approximation there is `position + axes @ z`, with z ~ N(0, I)."""

    position: Array
    axes: Array
    log_density: float

    @property
    def log_mass(self) -> float:
        moving = self.axes.any(axis=1)
        return (
            self.log_density
            + np.linalg.slogdet(self.axes[moving])[1]
            + moving.sum() / 2 * np.log(2 * np.pi)
        )

    def distance(self, positions: Array) -> Array:
        """In its own sd."""
        moving = self.axes.any(axis=1)
        steps = (positions - self.position).T
        lengths = np.linalg.norm(np.linalg.solve(self.axes[moving], steps[moving]), axis=0)
        return np.where(steps[~moving].any(axis=0), np.inf, lengths)


@dataclass(frozen=True)
class Surface:
    """A log density on rows of positions. Without a `gradient`, its values are differenced."""

    log_density: Callable[[Array], Array]
    gradient: Callable[[Array], Array] | None = None

    def holding(self, position: Array, moving: np.ndarray) -> "Surface":
        """As a function of the `moving` coordinates, with the others as in `position`."""

        def whole(x: Array) -> Array:
            positions = np.tile(position, (len(x), 1))
            positions[:, moving] = x
            return positions

        slope = self.gradient
        return Surface(
            lambda x: self.log_density(whole(x)), slope and (lambda x: slope(whole(x))[:, moving])
        )

    def expansion(self, x: Array, axes: Array, step: Array) -> tuple[Array, Array]:
        """The slope and the precision at each row of x, along its `axes` (row, x, direction)."""
        count, size, d = axes.shape
        eye, h = np.eye(d), step[:, None, None]

        def at(function: Callable[[Array], Array], z: Array) -> Array:
            results = function((x[:, None] + h * z @ axes.mT).reshape(-1, size))
            return results.reshape(count, len(z), *results.shape[1:])

        if self.gradient:
            slopes = at(self.gradient, np.vstack([np.zeros(d), eye])) @ axes
            precision = (slopes[:, :1] - slopes[:, 1:]) / h
            return slopes[:, 0], (precision + precision.mT) / 2
        i, j = np.triu_indices(d, 1)
        z = np.vstack([eye, eye[i] + eye[j]])
        results = at(self.log_density, np.vstack([z, -z, np.zeros(d)]))
        ahead, behind = np.split(results[:, :-1] - results[:, -1:], 2, axis=1)
        bend = -(ahead + behind)
        precision = bend[:, :d, None] * eye
        precision[:, i, j] = precision[:, j, i] = (bend[:, d:] - bend[:, i] - bend[:, j]) / 2
        return (ahead - behind)[:, :d] / (2 * h[:, 0]), precision / h**2


def is_sound(slope: Array, precision: Array) -> np.ndarray:
    """Which expansions are finite, with room to be squared."""
    return np.asarray((np.abs(precision) < 1e150).all((1, 2)) & (np.abs(slope) < 1e150).all(1))


def whitening(precision: Array, least: float) -> tuple[Array, Array]:
    """W with WᵀPW = I for each precision P, and P's eigenvalues. None counts as under `least`."""
    scale = np.sqrt(np.maximum(np.abs(np.diagonal(precision, axis1=1, axis2=2)), least))
    values, vectors = np.linalg.eigh(precision / scale[:, None] / scale[..., None])
    change = vectors / scale[..., None] / np.sqrt(np.maximum(np.abs(values), least))[:, None]
    return change, np.asarray(np.linalg.eigvalsh(precision), float)


def newton_step(axes: Array, change: Array, slope: Array) -> tuple[Array, Array]:
    """The step to the peak of each quadratic, and the axes along which it is N(0, I). `slope` is
    along the old `axes`, and `change` is the `whitening` of the precision along those."""
    whitened = axes @ change
    return (whitened @ (change.mT @ slope[..., None]))[..., 0], whitened


@np.errstate(all="ignore")
def climb(surface: Surface, starts: Array, moving: np.ndarray) -> list[Mode]:
    """The distinct modes reached by changing the `moving` coordinates, heaviest first."""
    log_density = surface.log_density(starts)
    x, log_density = starts[np.isfinite(log_density)], log_density[np.isfinite(log_density)]
    axes = np.repeat(0.01 * np.eye(len(moving))[None][..., moving], len(x), axis=0)
    ends: list[Mode] = []
    for _ in range(MOST_STEPS if moving.any() else 0):
        if not len(x):
            break
        # Far down, the differences must be wide enough to show above the round-off.
        slope, precision = surface.expansion(
            x, axes, np.maximum(STEP, 1e-5 * np.abs(log_density) ** 0.5)
        )
        sound = is_sound(slope, precision)
        slope[~sound], precision[~sound] = 0, 100 * np.eye(moving.sum())  # A wall: look closer.
        change, curvatures = whitening(precision, 1e-5)
        newton, axes = newton_step(axes, change, slope)
        tried = x[:, None] + LENGTHS[:, None] * newton[:, None]
        log_densities = surface.log_density(tried.reshape(-1, len(moving))).reshape(len(x), -1)
        best = (
            np.arange(len(x)),
            np.where(np.isfinite(log_densities), log_densities, -np.inf).argmax(axis=1),
        )
        level = log_densities[best] - log_density < GAIN + 1e-13 * np.abs(log_density)
        x, log_density = tried[best], log_densities[best]
        done = level & (curvatures[:, 0] > 1 / SETTLED) & (curvatures[:, -1] < SETTLED)
        widths = np.linalg.norm(axes, axis=2)[:, moving]
        lost = ~((widths > NARROWEST * np.abs(x[:, moving])) & (widths < 1e100)).all(axis=1)
        if (done & ~lost).any():  # Along a ridge that never ends, only round-off makes a peak.
            rows = done & ~lost
            lost[rows] = np.linalg.cond((axes[:, moving] / widths[..., None])[rows]) > THINNEST
        ends += map(Mode, x[done & ~lost], axes[done & ~lost], log_density[done & ~lost])
        x, log_density, axes = (part[~done & ~lost] for part in (x, log_density, axes))
    if not moving.any():
        ends = list(map(Mode, x, axes, log_density))
    by_state: dict[bytes, list[Mode]] = {}
    for mode in sorted(ends, key=lambda end: -end.log_density):
        alike = by_state.setdefault(mode.position[~moving].tobytes(), [])
        if all(other.distance(mode.position[None])[0] > 1 for other in alike):
            alike.append(mode)
    return sorted(
        (mode for alike in by_state.values() for mode in alike), key=lambda m: -m.log_mass
    )


def that_matter(modes: Sequence[Mode]) -> list[Mode]:
    """Of modes in order of mass. One adds to a variance its mass times its distance squared."""
    return [
        mode
        for mode in modes
        if mode.log_mass
        + np.log1p(np.nan_to_num(modes[0].distance(mode.position[None])[0] ** 2, posinf=0))
        > modes[0].log_mass + np.log(NEGLIGIBLE)
    ]
