"""A Gaussian posterior, read off the model's log density.

If the log density is quadratic, its gradient is linear, and d + 1 gradients fix it. Marginals and
linear functions of the variables can then be checked exactly, though their densities cannot be
evaluated from the model's.
"""

from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.comparisons.backend.model import ModelDensity
from bayestwin.comparisons.claims import MAX_DIMENSION, Entry

# Past this departure from a quadratic or a line, the cause is taken not to be round-off.
CURVED = 1e-5
PROBES = 24


@dataclass(frozen=True)
class Quadratic:
    """The posterior is `mode + axes @ z` with z ~ N(0, I), to within `noise` at `probes`."""

    mode: Array
    axes: Array
    log_evidence: float
    noise: float
    probes: Array

    def positions(self, z: Array) -> Array:
        return self.mode + z @ self.axes.T


def find_quadratic(
    density: ModelDensity, near: Array, rng: np.random.Generator
) -> Quadratic | None:
    """None if the posterior is not Gaussian. `near` holds positions where the density is finite."""
    d = near.shape[1]
    if d > MAX_DIMENSION or not _straight_gradient(density, near):
        return None
    mode, axes = near[0], np.diag(np.ptp(near, axis=0) + 1e-8)
    # Each pass works in coordinates whitened by the last, so ill-conditioning does not compound.
    for _ in range(4):
        slopes = density.gradient(np.vstack([mode, mode + axes.T])) @ axes
        precision = slopes[0] - slopes[1:]
        if not np.isfinite(precision).all() or not precision.any():
            return None
        values, vectors = np.linalg.eigh((precision + precision.T) / 2)
        step = vectors / np.sqrt(np.maximum(np.abs(values), 1e-14 * np.abs(values).max()))
        mode, axes = mode + axes @ step @ (step.T @ slopes[0]), axes @ step
        if values.min() > 0.1 and values.max() < 10 and np.abs(slopes[0]).max() < 1e3:
            break
    z = rng.standard_normal((PROBES, d)) * np.linspace(0, 4, PROBES)[:, None]
    z = np.vstack([z, _far_along(axes)])
    depth = (z**2).sum(axis=1) / 2
    peak = density.unconstrained(mode + z @ axes.T) + depth
    with np.errstate(invalid="ignore"):
        noise = np.abs((peak - peak[0]) / (1 + depth)).max()
    if not noise < CURVED:
        return None
    log_volume = np.linalg.slogdet(axes)[1] + d / 2 * np.log(2 * np.pi)
    return Quadratic(mode, axes, peak[0] + log_volume, noise, z)


def implied(density: ModelDensity, posterior: Quadratic, entry: Entry) -> Gaussian | None:
    """The distribution of an entry's variables, if they are linear in the sampler's."""
    d = len(posterior.mode)

    def at(z: Array) -> Array:
        return entry.pack(density.values(posterior.positions(z), entry.names))

    values = at(np.vstack([np.zeros(d), np.eye(d)]))
    mean, factor = values[0], (values[1:] - values[0]).T
    probes = np.vstack([posterior.probes, _far_along(factor)])
    bend = np.abs(at(probes) - mean - probes @ factor.T)
    sd = np.linalg.norm(factor, axis=1)
    if not (bend <= 1e-7 * (sd + 1e-6 * sd.max()) + 1e-12 * np.abs(mean)).all():
        return None
    return Gaussian(mean, factor=factor)


def _far_along(factor: Array) -> Array:
    """The z that take coordinates of `factor @ z` 7 sd each way, past any kink that matters."""
    rows = factor[:: -(-len(factor) // PROBES)]
    steps = 7 * rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    return np.nan_to_num(np.vstack([steps, -steps]))


def _straight_gradient(density: ModelDensity, near: Array) -> bool:
    """A cheap first look, which also turns away a model that has no gradient."""
    try:
        a, b, middle = density.gradient(np.array([near[0], near[-1], (near[0] + near[-1]) / 2]))
    except (NotImplementedError, TypeError):
        return False
    return bool(np.abs(a + b - 2 * middle).max() <= 1e-3 * np.abs(a - b).max())
