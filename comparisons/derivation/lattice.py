"""Quadrature by the trapezoid rule, on a lattice that grows to wherever the mass is.

For a smooth density that dies away, the rule's error falls faster than any power of the spacing.
Each axis is stretched by sinh, so that a long tail costs few nodes.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.derivation.grid import (
    DEPTH,
    NODES,
    WEIGHTS,
    Boxes,
    Frame,
    Grid,
    Integrand,
    TooLarge,
)

# Between nodes, log weights are interpolated from the first of these numbers of nodes that exist.
STENCILS = (12, 8, 4, 2)
# A point is explained if its log weight is within this of the interpolated one, plus a multiple of
# how much two orders of interpolation differ there. They can agree by luck, so a share of the
# difference from a straight line is allowed too.
EXPLAINED, OVER_INTERPOLATION, OF_CURVATURE = 1e-3, 10, 0.05
# An index has this many bits in all, in the one integer by which it is looked up.
INDEX_BITS = 46


@dataclass(frozen=True)
class Lattice(Grid):
    """The nodes that were evaluated. The neighbours of each that is `counted` are among them."""

    counted: np.ndarray

    def boxes(self) -> Boxes:
        return self._boxes

    @cached_property
    def _boxes(self) -> Boxes:
        bounds = self.log_weights
        for step in _steps(self.frame.dimension):
            bounds = np.maximum(bounds, self._at(self.indices + step, self.log_weights, -np.inf))
        half = np.append(0, np.full(self.frame.dimension, 0.5))
        bend = self.frame.spacing**2 * self.frame.dimension / 4
        return Boxes(self.indices - half, self.indices + half, bounds + bend)

    def pieces(self, column: int, choice: int = 0) -> tuple[Array, Array]:
        own, heavy = self.means[:, column], self.weights > 1e-16
        starts, units = self.indices[heavy], np.eye(1 + self.frame.dimension, dtype=int)[1:]
        rises = [np.abs(self._at(starts + unit, own, np.nan) - own[heavy]) for unit in units]
        # A pole would rule an average of the rises, so each is compared with the others' sum.
        shares = np.nan_to_num(rises / (np.nansum(rises, axis=0) + 1e-300))
        unit = units[np.argsort(-shares @ self.weights[heavy])[choice]]
        starts = _unseen(np.vstack([starts, starts - unit]))
        offsets = np.arange(STENCILS[0]) - STENCILS[0] // 2 + 1
        around = (starts[:, None] + offsets[:, None] * unit).reshape(-1, len(unit))
        both = self._at(around, np.stack([self.log_weights, own]), np.nan)
        logs, values = both.reshape(2, len(starts), -1)
        result = np.full((2, len(starts), len(NODES)), np.nan)
        for size in reversed(STENCILS):
            used = slice((STENCILS[0] - size) // 2, (STENCILS[0] + size) // 2)
            rows = np.isfinite(logs[:, used] + values[:, used]).all(axis=1)
            basis = _lagrange(offsets[used], (NODES + 1) / 2).T
            for layer, known in zip(result, (logs, values), strict=True):
                first = known[rows, STENCILS[0] // 2 - 1, None]
                layer[rows] = first + (known[rows, used] - first) @ basis
        result = result[:, np.isfinite(result).all(axis=(0, 2))]
        ceiling = result[0][:, [0, -1]].max(axis=1, keepdims=True) + 1  # A polynomial can swing.
        return np.exp(np.minimum(result[0], ceiling) - self.log_mass) * WEIGHTS / 2, result[1]

    def misses(self, indices: Array, log_weights: Array) -> np.ndarray:
        fine, coarse, linear = (self._interpolated(indices, size) for size in (6, 4, 2))
        allowed = EXPLAINED + OVER_INTERPOLATION * np.abs(fine - coarse)
        allowed += OF_CURVATURE * np.abs(fine - linear)
        smooth = np.abs(log_weights - fine) <= allowed
        # At the fringe there are too few nodes to interpolate, and the nearest must bound it.
        nearest = indices.round().astype(int)
        bound = self._at(nearest, self._boxes.log_bounds, -np.inf)
        return ~np.where(np.isfinite(fine), smooth, log_weights <= bound + 1)

    def _interpolated(self, indices: Array, size: int) -> Array:
        offsets, corner = np.arange(size) - size // 2 + 1, np.floor(indices).astype(int)
        bases = [_lagrange(offsets, x) for x in (indices - corner).T[1:]]
        total = np.zeros(len(indices))
        for which in product(range(size), repeat=len(bases)):
            node = corner + np.append(0, offsets[list(which)])
            share = np.prod([basis[:, i] for basis, i in zip(bases, which, strict=True)], axis=0)
            total += share * self._at(node, self.log_weights, np.nan)
        return total

    def _at(self, indices: np.ndarray, values: Array, missing: float) -> Array:
        """The values of the nodes with these indices, along the last axis."""
        keys, order = self._sorted_keys
        wanted = _keys(indices)
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return np.where(
            (keys[places] == wanted) & _fits(indices), values[..., order[places]], missing
        )

    @cached_property
    def _sorted_keys(self) -> tuple[np.ndarray, np.ndarray]:
        keys = _keys(self.indices)
        order = np.argsort(keys)
        return keys[order], order


def fill(integrand: Integrand, frame: Frame, seeds: Array, most: float) -> Lattice:
    """Evaluate the nodes nearest to the seeds, then the neighbours of every node that counts, until
    none is left. Raises TooLarge past `most` nodes."""
    dimension = frame.dimension
    layers: list[tuple[np.ndarray, ...]] = []
    seen, new, peak = set[int](), seeds[np.isfinite(seeds).all(axis=1)].round(), -np.inf
    new = new[_fits(new)].astype(int)
    while True:
        new = _unseen(new, seen)
        if dimension == 1 and len(new):  # Along a line, each layer can reach twice as far.
            reach = min(2 ** len(layers), 1 + 4096 // len(new))
            new = _unseen((new[:, None] + _steps(1, reach)).reshape(-1, 2), seen)
        seen.update(_keys(new).tolist())
        if not len(new):
            break
        if len(seen) > most or not _fits(new).all():
            raise TooLarge
        at = integrand(frame.positions(new))
        known = np.isfinite(at.log_density) & ~frame.is_past_end(new)
        weight = np.where(known, at.log_density + frame.log_volume(new), -np.inf)
        if not layers:
            middle, spread = _first_spread(weight, at.means, at.sds)
        squares = np.nan_to_num(((at.means - middle) ** 2 + at.sds**2) / spread**2, posinf=1e300)
        peak = max(peak, weight.max())
        counted = weight + np.log1p(squares.max(axis=1)) > peak - DEPTH
        layers.append((new, weight, at.misfit, at.means, at.sds, counted))
        new = (new[counted, None] + _steps(dimension)).reshape(-1, dimension + 1)
    indices, weight, misfit, means, sds, counted = map(np.concatenate, zip(*layers, strict=True))
    # The rule is not accurate at a wall, so mass beside one is as uncertain as mass beside a gap.
    walls = (indices[np.isneginf(weight), None] + _steps(dimension)).reshape(-1, dimension + 1)
    lost = np.where(counted & np.isin(_keys(indices), _keys(walls)), weight, -np.inf)
    misfit = np.where(np.isfinite(weight), misfit, 0)
    return Lattice(frame, indices, weight, lost, misfit, means, sds, counted)


def _first_spread(weight: Array, means: Array, sds: Array) -> tuple[Array, Array]:
    """A rough centre and sd for each number, by which a node's share of its variance is judged."""
    best, near = weight.argmax(), weight > weight.max() - 3
    middle = means[best]
    spread = np.hypot(np.ptp(means[near], axis=0) if near.any() else 0, sds[best])
    spread = spread + np.abs(middle) * (1e-6 if near.sum() > 2 else 1)
    return middle, spread + 1e-300


def _lagrange(nodes: np.ndarray, x: Array) -> Array:
    """Each basis polynomial at each x, as (x, node)."""
    others = ~np.eye(len(nodes), dtype=bool)
    tops = np.where(others, x[:, None, None] - nodes, 1).prod(axis=2)
    return tops / np.where(others, nodes[:, None] - nodes, 1).prod(axis=1)


def _unseen(indices: np.ndarray, seen: Container[int] = ()) -> np.ndarray:
    """Once each, those whose keys have not been seen."""
    keys, first = np.unique(_keys(indices), return_index=True)
    return indices[first[np.array([key not in seen for key in keys.tolist()], bool)]]


def _steps(dimension: int, reach: int = 1) -> np.ndarray:
    return np.array([(0, *step) for step in product(range(-reach, reach + 1), repeat=dimension)])


def _bits(indices: np.ndarray) -> int:
    return INDEX_BITS // max(indices.shape[1] - 1, 1)


def _fits(indices: np.ndarray) -> np.ndarray:
    return np.asarray((np.abs(indices[:, 1:]) < 2 ** (_bits(indices) - 1)).all(axis=1))


def _keys(indices: np.ndarray) -> np.ndarray:
    """One integer for each index."""
    return indices @ 2 ** (_bits(indices) * np.arange(indices.shape[1])[::-1])
