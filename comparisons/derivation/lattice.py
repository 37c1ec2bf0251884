"""Quadrature by the trapezoid rule, on a lattice that grows to wherever the mass is.

For a smooth density that dies away, the rule's error falls faster than any power of the spacing.
Each axis is stretched by sinh, so that a long tail costs few nodes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from bayestwin.analytic.distribution import Array

# A node counts if its weight, or its share of a variance, is within e^DEPTH of the largest.
DEPTH = 25.0
# The lattice ends where sinh reaches about 10²⁶.
END = 60.0
# For positions: the log density, its misfit, and the means and sds of the numbers of interest.
Integrand = Callable[[Array], tuple[Array, Array, Array, Array]]


class TooLarge(Exception):
    """The lattice needs more nodes than were allowed."""


@dataclass(frozen=True)
class Frame:
    """An index (c, i₁, i₂, …) is the position `origins[c] + axes @ z`, where c counts the
    configurations of the discrete variables, and z = bend · sinh(i · spacing / bend)."""

    origins: Array
    axes: Array
    bend: float
    spacing: float

    def positions(self, indices: Array) -> Array:
        z = self.bend * np.sinh(indices[:, 1:] * self.spacing / self.bend)
        return self.origins[indices[:, 0].astype(int)] + z @ self.axes.T

    def log_volume(self, indices: Array) -> Array:
        cell = np.linalg.slogdet(self.axes[self.axes.any(axis=1)] * self.spacing)[1]
        return cell + np.log(np.cosh(indices[:, 1:] * self.spacing / self.bend)).sum(axis=1)

    def nearest(self, configurations: np.ndarray, positions: Array) -> np.ndarray:
        moving = self.axes.any(axis=1)
        z = np.linalg.solve(
            self.axes[moving], (positions - self.origins[configurations])[:, moving].T
        )
        steps = (self.bend * np.arcsinh(z.T / self.bend) / self.spacing).round()
        return np.column_stack([configurations, steps]).astype(int)


@dataclass(frozen=True)
class Lattice:
    """The nodes that were evaluated. Those on the `edge` count, but lie next to one where the
    density is zero or unknown, so that mass may be lost there."""

    frame: Frame
    indices: np.ndarray
    log_weights: Array
    misfit: Array
    means: Array
    sds: Array
    counted: np.ndarray
    edge: np.ndarray

    @cached_property
    def log_mass(self) -> float:
        return float(np.logaddexp.reduce(self.log_weights))

    @cached_property
    def weights(self) -> Array:
        return np.exp(self.log_weights - self.log_mass)

    @cached_property
    def moments(self) -> tuple[Array, Array, Array, Array]:
        """Each number's mean and sd, and the shares of the two that come from the edge."""
        used = self.weights > 0
        weights, means, sds = (x[used] for x in (self.weights, self.means, self.sds))
        edge = self.edge[used]
        mean = weights @ means
        first, second = np.abs(means - mean) + sds, (means - mean) ** 2 + sds**2
        lost = [weights[edge] @ x[edge] / (weights @ x + 1e-300) for x in (first, second)]
        return mean, np.sqrt(weights @ second), lost[0], lost[1]

    def envelope(self) -> Array:
        """For each node, a bound on the log weight anywhere in its cell."""
        order = np.argsort(keys := _keys(self.indices))
        found = self.log_weights
        for step in _steps(self.indices.shape[1] - 1):
            wanted = _keys(self.indices + step)
            at = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
            found = np.maximum(found, np.where(keys[at] == wanted, self.log_weights[at], -np.inf))
        return found + self.frame.spacing**2 * (self.indices.shape[1] - 1) / 4


def fill(integrand: Integrand, frame: Frame, seeds: np.ndarray, most: float) -> Lattice:
    """Evaluate the seeds, then the neighbours of every node that counts, until none is left."""
    dimension = seeds.shape[1] - 1
    layers: list[tuple[np.ndarray, ...]] = []
    seen, new, peak = np.empty(0, int), seeds, -np.inf
    while True:
        new = _unseen(new, seen)
        if dimension == 1 and len(new):  # Along a line, each layer can reach twice as far.
            reach = min(2 ** len(layers), 1 + 4096 // len(new))
            new = _unseen((new[:, None] + _steps(1, reach)).reshape(-1, 2), seen)
        seen = np.append(seen, _keys(new))
        if not len(new):
            break
        if len(seen) > most:
            raise TooLarge
        height, misfit, means, sds = integrand(frame.positions(new))
        ended = (np.abs(new[:, 1:]) * frame.spacing > END * frame.bend).any(axis=1)
        weight = np.where(np.isfinite(height) & ~ended, height + frame.log_volume(new), -np.inf)
        if not layers:
            near = weight > weight.max() - 3
            middle = means[weight.argmax()]
            spread = np.hypot(np.ptp(means[near], axis=0), sds[weight.argmax()]) + 1e-6 * np.abs(
                middle
            )
            spread = np.where(near.sum() > 2, spread, np.abs(middle) + spread) + 1e-300
        squares = np.nan_to_num(((means - middle) ** 2 + sds**2) / spread**2, posinf=1e300)
        peak = max(peak, weight.max())
        counted = weight + np.log1p(squares.max(axis=1)) > peak - DEPTH
        layers.append((new, weight, misfit, means, sds, counted))
        new = (new[counted, None] + _steps(dimension)).reshape(-1, dimension + 1)
    indices, weight, misfit, means, sds, counted = map(np.concatenate, zip(*layers, strict=True))
    walls = (indices[np.isneginf(weight), None] + _steps(dimension)).reshape(-1, dimension + 1)
    edge = counted & np.isin(_keys(indices), _keys(walls))
    return Lattice(
        frame, indices, weight, np.where(np.isfinite(weight), misfit, 0), means, sds, counted, edge
    )


def _unseen(indices: np.ndarray, seen: np.ndarray) -> np.ndarray:
    keys, first = np.unique(_keys(indices), return_index=True)
    return indices[first[~np.isin(keys, seen, assume_unique=True)]]


def _steps(dimension: int, reach: int = 1) -> np.ndarray:
    return np.array([(0, *step) for step in product(range(-reach, reach + 1), repeat=dimension)])


def _keys(indices: np.ndarray) -> np.ndarray:
    """One integer for each index."""
    bits = 45 // max(indices.shape[1] - 1, 1)
    return indices @ 2 ** (bits * np.arange(indices.shape[1])[::-1])
