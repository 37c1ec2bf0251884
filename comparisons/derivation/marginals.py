"""The distribution of one number under a mixture."""

from typing import Any

import numpy as np
from scipy import special, stats
from scipy.integrate import cumulative_simpson
from scipy.interpolate import CubicSpline

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.claims.marginals import Tabulated
from bayestwin.comparisons.derivation.mixture import Mixture


def marginal(mixture: Mixture, name: str, index: int) -> Any:
    """None if it is a constant, or a function of several of the lattice's variables at once."""
    column, lattice = mixture.columns[name][index], mixture.lattice
    moments = [x[column] for x in mixture.moments]
    used = lattice.weights > 1e-14
    weights, means, sds = (
        lattice.weights[used],
        lattice.means[used, column],
        lattice.sds[used, column],
    )
    if name in mixture.collapsed.density.integers:
        values, which = np.unique(means.astype(int), return_inverse=True)
        return stats.rv_discrete(values=(values, np.bincount(which, weights) / weights.sum()))
    if sds.all():
        return _of_normals(weights / weights.sum(), means, sds, moments)
    for coordinate in np.flatnonzero(lattice.frame.axes.any(axis=1)).tolist():
        if np.ptp(means) and (found := _along(mixture, coordinate, name, index, moments)):
            return found
    return None


def _of_normals(weights: Array, means: Array, sds: Array, moments: Any) -> Any:
    if len(weights) == 1:
        return stats.norm(means[0], sds[0])
    centre, scale = weights @ means, np.exp(weights @ np.log(sds))
    ends = np.arcsinh(
        (np.array([(means - 9 * sds).min(), (means + 9 * sds).max()]) - centre) / scale
    )
    x = centre + scale * np.sinh(np.linspace(ends[0], ends[1], 600))
    below, density = np.zeros((2, len(x)))
    for part in np.array_split(np.arange(len(weights)), 1 + len(weights) // 2000):
        z = (x[:, None] - means[part]) / sds[part]
        below += special.ndtr(z) @ weights[part]
        density += np.exp(-(z**2) / 2) @ (weights / sds)[part] / np.sqrt(2 * np.pi)
    return Tabulated(x, density, moments, below)


def _along(mixture: Mixture, coordinate: int, name: str, index: int, moments: Any) -> Any:
    """If the number is a monotonic function of this one coordinate of a position."""
    density, frame = mixture.collapsed.density, mixture.lattice.frame

    def number(positions: Array) -> Array:
        return density.values(positions, [name])[name].reshape(len(positions), -1)[:, index]

    heavy = frame.positions(mixture.lattice.indices[mixture.lattice.weights > 1e-7])
    alone = np.where(np.arange(heavy.shape[1]) == coordinate, heavy, heavy[0])
    if not np.allclose(number(heavy), number(alone), rtol=1e-12, atol=0):
        return None
    lattice, axis = mixture.along(coordinate)
    levels, which = np.unique(lattice.indices[:, 1 + axis], return_inverse=True)
    mass = np.bincount(which, lattice.weights)
    levels, mass = levels[mass > 1e-18], mass[mass > 1e-18]
    fine = np.linspace(levels[0], levels[-1], 4001)
    # Between modes there may be no nodes, and no mass.
    covered = np.isin(np.floor(fine), levels) & np.isin(np.ceil(fine), levels)
    height = np.exp(np.where(covered, CubicSpline(levels, np.log(mass))(fine), -np.inf))
    below = cumulative_simpson(height, x=fine, initial=0)
    indices = np.zeros((len(fine), lattice.indices.shape[1]))
    indices[:, 1 + axis], alone = fine, np.tile(heavy[0], (len(fine), 1))
    alone[:, coordinate] = lattice.frame.positions(indices)[:, coordinate]
    x = number(alone)
    if x[0] > x[-1]:
        x, height, below = x[::-1], height[::-1], below[-1] - below[::-1]
    kept = np.isfinite(x) & np.append(True, np.diff(x) > 0)
    if (np.diff(x) < 0).any():
        return None
    slope = np.abs(np.gradient(x, fine[1] - fine[0]))
    return Tabulated(x[kept], (height / slope)[kept], moments, below[kept])
