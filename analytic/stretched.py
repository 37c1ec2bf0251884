"""Grids for a density with a narrow core and long tails, as that of a log variance often has."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.quadrature import DEPTH, LineOfNodes, LogDensity, Quadrature, grid_on

# The core is the shortest of these stretches of a marginal, each 1.5 normal scores long.
CORES = ndtr(np.linspace(-2, 0.5, 6)[:, None] + [0, 1.5])


@dataclass(frozen=True)
class Stretched(LineOfNodes):
    """x = centre + width sinh u, so that steps grow with their distance from the centre. The
    density is 0 outside the `box`, and the grid covers the `span`. Each is a pair of corners."""

    centre: Array
    width: Array
    span: Array
    box: Array

    def __getitem__(self, index: int) -> Stretched:
        return Stretched(*(each[..., index] for each in vars(self).values()))

    def holds(self, x: Array) -> np.ndarray:
        return (self.box[0] <= x) & (x <= self.box[1])

    def x(self, u: Array) -> Array:
        return self.centre + self.width * np.sinh(u)

    def u(self, x: Array) -> Array:
        return np.arcsinh((x - self.centre) / self.width)

    def log_slope(self, x: Array) -> Array:
        return np.log(np.hypot(self.width, x - self.centre))

    def grid(self, log_density: LogDensity, side: int) -> Quadrature:
        return grid_on(log_density, self, self.u(self.span), side)


def close_in(log_density: LogDensity, box: Array, side: int) -> Stretched:
    """Move and narrow a grid of `side` nodes a side, until it has found each marginal's core."""
    stretched = Stretched(box.mean(axis=0), (box[1] - box[0]) / 8, box, box)
    for _ in range(30):
        old, weights = (
            stretched,
            stretched.grid(log_density, side).weights.reshape([side] * box.shape[1]),
        )
        first, last = old.u(old.span)
        u, step = np.linspace(first, last, side), (last - first) / (side - 1)
        cores, spans = [], []
        for i in range(weights.ndim):
            slices = np.moveaxis(weights, i, 0).reshape(side, -1)
            heavy = u[slices.max(axis=1) > np.exp(-DEPTH) * weights.max(), i]
            spans.append(old[i].x(heavy[[0, -1]] + [-1.2 * step[i], 1.2 * step[i]]))
            edges = old[i].x(np.append(u[:, i], u[-1, i] + step[i]) - step[i] / 2)
            ends = np.interp(CORES, np.append(0, slices.sum(axis=1).cumsum()), edges)
            cores.append(ends[np.diff(ends).argmin()])
        low, high = np.transpose(cores)
        stretched = Stretched((low + high) / 2, high - low, np.clip(np.transpose(spans), *box), box)
        moved = (
            np.abs(old.u(stretched.centre)).max(),
            np.abs(np.log(stretched.width / old.width)).max(),
        )
        if max(moved) < 1 and (np.abs(old.u(stretched.span) - u[[0, -1]]) < step).all():
            break
    return stretched
