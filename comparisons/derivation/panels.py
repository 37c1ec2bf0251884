"""Adaptive quadrature in one or two dimensions, for a density with walls, kinks or narrow spikes.

A line is cut into panels, and each panel is halved until a polynomial fits the density on it.
In two dimensions that is done along the second axis at each node of the same rule along the first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.derivation.grid import (
    NODES,
    ORDER,
    WEIGHTS,
    Boxes,
    Evaluated,
    Frame,
    Grid,
    Integrand,
    TooLarge,
)

# A panel's error is judged by the two highest Legendre coefficients of what is integrated.
TO_HIGHEST = np.linalg.solve(legendre.legvander(NODES, ORDER - 1), np.eye(ORDER))[-2:]
MOST_HALVINGS = 40
# The first panels end at these stretched distances from the centre, each way.
USUAL_ENDS = np.array(
    [0, 1, 2, 3, 4, 5, 6.5, 8, 12, 18, 27, 40, 60, 90, 135, 179, *range(230, 690, 50)]
)
# Between its nodes, a density that a polynomial fits is at most e^OVERSHOOT times the highest.
OVERSHOOT = 0.3
# For the lines and places of some nodes: the quantities to integrate, and a number for each node.
Along = Callable[[np.ndarray, Array], tuple[Array, np.ndarray]]


@dataclass(frozen=True)
class _Accepted:
    """Panels that need no more halving: their lines, their ends, and their nodes' numbers."""

    lines: np.ndarray
    lows: Array
    highs: Array
    nodes: np.ndarray

    @property
    def weights(self) -> Array:
        return np.outer((self.highs - self.lows) / 2, WEIGHTS)


@dataclass(frozen=True)
class Panels(Grid):
    """Each ORDER nodes in turn are one panel along the last axis. `log_densities` are log weights
    for a unit of each index. In two dimensions, `outer` is the node along the first axis that each
    node belongs to, and `outer_ends` has the configuration and the ends of each panel of those."""

    log_densities: Array
    inner_ends: Array
    outer: np.ndarray
    outer_ends: Array

    @cached_property
    def blur(self) -> float:
        """Panel by panel, since a spike may lie far from the frame's origin."""
        coordinate = np.flatnonzero(self.frame.axes[:, -1])[-1]
        x = self.frame.positions(self.indices)[:, coordinate].reshape(-1, ORDER)
        last_bit = EPSILON * np.abs(x).max(axis=1)
        changes = np.fmin(np.ptp(self.log_densities.reshape(-1, ORDER), axis=1), 1)
        shares = np.nan_to_num(changes * last_bit / np.maximum(np.ptp(x, axis=1), last_bit))
        return float(self.weights.reshape(-1, ORDER).sum(axis=1) @ shares)

    def boxes(self) -> Boxes:
        """One for each first panel along the last axis, within each panel along the other."""
        ends, middles = self.inner_ends, self.indices[ORDER // 2 :: ORDER, -1]
        cells = self.outer[::ORDER] // ORDER * (len(ends) - 1) + np.searchsorted(ends, middles) - 1
        bounds = np.full(len(self.outer_ends) * (len(ends) - 1), -np.inf)
        np.maximum.at(bounds, cells, self.log_densities.reshape(-1, ORDER).max(axis=1))
        outer, inner = np.divmod(np.flatnonzero(np.isfinite(bounds)), len(ends) - 1)
        kept = [0, 1, 2] if self.frame.dimension == 2 else [0, 2]
        lows = np.column_stack([self.outer_ends[outer][:, [0, 1]], ends[inner]])[:, kept]
        highs = np.column_stack([self.outer_ends[outer][:, [0, 2]], ends[inner + 1]])[:, kept]
        return Boxes(lows, highs, bounds[np.isfinite(bounds)] + OVERSHOOT)

    def pieces(self, column: int, choice: int = 0) -> tuple[Array, Array]:
        weights, values = self.weights, self.means[:, column]
        rows = weights.reshape(-1, ORDER), values.reshape(-1, ORDER)
        heavy = rows[0].sum(axis=1) > 1e-16
        if self.frame.dimension == 2 and not np.ptp(rows[1][heavy], axis=1).any():
            first = np.unique(self.outer, return_index=True)[1]  # It changes along the first axis.
            rows = (
                np.bincount(self.outer, weights).astype(float).reshape(-1, ORDER),
                values[first].reshape(-1, ORDER),
            )
            heavy = rows[0].sum(axis=1) > 1e-16
        return rows[0][heavy], rows[1][heavy]

    def misses(self, indices: Array, log_weights: Array) -> np.ndarray:
        boxes, covered = self.boxes(), np.zeros(len(indices), bool)
        for rows in np.array_split(np.arange(len(indices)), 1 + len(indices) // 200):
            own = indices[rows, None]
            inside = ((own >= boxes.lows) & (own <= boxes.highs)).all(axis=2)
            covered[rows] = (inside & (log_weights[rows, None] <= boxes.log_bounds)).any(axis=1)
        return ~covered


def subdivide(
    integrand: Integrand,
    frame: Frame,
    breaks: Sequence[Array],
    peak: Evaluated,
    tolerance: float,
    most: float,
) -> Panels:
    """Panels also end at `breaks` along each axis. `peak` is the integrand at a high point, and its
    `sds` are rough sds of the numbers. Raises TooLarge past `most` nodes."""
    nodes = _Nodes(integrand, frame, peak, most)
    # Rules of different tolerances start from different panels, so that their errors differ too.
    shift = np.log10(tolerance) * 0.137 % 0.5
    usual = USUAL_ENDS[frame.end > USUAL_ENDS]
    ends = [np.unique(np.hstack([shift - usual, shift + usual, own])) for own in breaks]
    origins = np.arange(len(frame.origins))[:, None]
    if frame.dimension == 1:
        inner = _halve(nodes.along(origins), len(origins), ends[0], tolerance, nodes.largest)[0]
        outer_ends = np.column_stack([origins, origins, origins])
        return nodes.grid(inner, np.ones(len(origins)), origins[:, 0] * ORDER, outer_ends, ends[0])
    lines: list[_Accepted] = []
    count = 0

    def across(configurations: np.ndarray, places: Array) -> tuple[Array, np.ndarray]:
        nonlocal count
        along = nodes.along(np.column_stack([configurations, places]))
        own, totals = _halve(along, len(places), ends[1], tolerance / 10, nodes.largest)
        lines.append(_Accepted(own.lines + count, own.lows, own.highs, own.nodes))
        count += len(places)
        return totals, np.arange(count - len(places), count)

    outer = _halve(across, len(origins), ends[0], tolerance, np.zeros(nodes.largest.shape))[0]
    line_weights, numbers = np.zeros(count), np.full(count, -1)
    line_weights[outer.nodes], numbers[outer.nodes.ravel()] = outer.weights, range(outer.nodes.size)
    inner = _joined(lines, lambda part: numbers[part.lines] >= 0)
    outer_ends = np.column_stack([outer.lines, outer.lows, outer.highs])
    return nodes.grid(inner, line_weights, numbers, outer_ends, ends[1])


class _Nodes:
    """Every node that has been evaluated."""

    def __init__(self, integrand: Integrand, frame: Frame, peak: Evaluated, most: float) -> None:
        self._integrand, self._frame, self._peak, self._most = integrand, frame, peak, most
        self._parts: list[tuple[np.ndarray, ...]] = []
        self._count = 0
        self._level = float(
            peak.log_density[0] + frame.log_volume(np.zeros((1, 1 + frame.dimension)))[0]
        )
        self._mixing = np.cos(np.arange(peak.means.shape[1]))
        self.largest = np.zeros(3)

    def along(self, lines: np.ndarray) -> Along:
        """Three things are integrated: the density; its product with the numbers' squares, for
        their variances; and with a bounded mixture of the numbers, to find any step in one."""

        def evaluate(which: np.ndarray, places: Array) -> tuple[Array, np.ndarray]:
            self._count += len(places)
            if self._count > self._most:
                raise TooLarge
            indices = np.column_stack([lines[which], places])
            at = self._integrand(self._frame.positions(indices))
            finite = np.isfinite(at.log_density)
            log_densities = np.where(
                finite, at.log_density + self._frame.log_volume(indices), -np.inf
            )
            self._parts.append(
                (indices, log_densities, ~finite & ~at.forbids, at.misfit, at.means, at.sds)
            )
            z = np.nan_to_num((at.means - self._peak.means) / self._peak.sds).clip(-1e60, 1e60)
            density = np.exp(np.minimum(log_densities - self._level, 300))
            factors = [
                np.ones(len(z)),
                1 + (z**2).mean(axis=1),
                1 + np.tanh(z / 3) @ self._mixing / z.shape[1],
            ]
            numbers = np.arange(self._count - len(places), self._count)
            return density[:, None] * np.column_stack(factors), numbers

        return evaluate

    def grid(
        self,
        inner: _Accepted,
        line_weights: Array,
        line_numbers: np.ndarray,
        outer_ends: np.ndarray,
        inner_ends: Array,
    ) -> Panels:
        columns = (np.concatenate(x)[inner.nodes.ravel()] for x in zip(*self._parts, strict=True))
        indices, log_densities, unknown, misfit, means, sds = columns
        lines = inner.lines.repeat(ORDER)
        log_weights = log_densities + np.log(inner.weights.ravel() * line_weights[lines])
        # Beside a node that could not be computed, about a unit of each index may have been lost.
        beside = unknown.reshape(-1, ORDER).any(axis=1).repeat(ORDER)
        lost = np.where(beside, log_densities + np.log(line_weights[lines] / ORDER), -np.inf)
        outer = line_numbers[lines]
        if self._frame.dimension == 2:
            gaps = (np.bincount(outer, ~unknown) == 0).reshape(-1, ORDER).any(axis=1)
            along = log_weights - np.log(line_weights[lines] * ORDER)
            lost = np.where(gaps[outer // ORDER], along, lost)
        misfit = np.where(np.isfinite(log_densities), misfit, 0)
        shared = self._frame, indices, log_weights, lost, misfit, means, sds
        return Panels(*shared, log_densities, inner_ends, outer, outer_ends)


def _halve(
    along: Along, count: int, ends: Array, tolerance: float, largest: Array
) -> tuple[_Accepted, Array]:
    """Integrate along `count` lines. A panel's error may be `tolerance` times the largest integral
    of any line, which is kept in `largest`. Returns the panels, and each line's integrals."""
    lines = np.arange(count).repeat(len(ends) - 1)
    lows, highs = np.tile(ends[:-1], count), np.tile(ends[1:], count)
    accepted, totals = [], np.zeros((count, len(largest)))
    for halvings in range(MOST_HALVINGS + 1):
        middles, halves = (lows + highs) / 2, (highs - lows)[:, None] / 2
        values, numbers = along(lines.repeat(ORDER), (middles[:, None] + halves * NODES).ravel())
        values = values.reshape(len(lines), ORDER, -1)
        errors, integrals = (
            halves * np.abs(TO_HIGHEST @ values).sum(axis=1),
            halves * (WEIGHTS @ values),
        )
        # A panel that is still too wide may overstate its integral, so only sure mass counts.
        sure = totals.copy()
        np.add.at(sure, lines, np.maximum(integrals - errors, 0))
        np.maximum(largest, sure.max(axis=0), out=largest)
        done = (errors <= tolerance * largest).all(axis=1) | (halvings == MOST_HALVINGS)
        np.add.at(totals, lines[done], integrals[done])
        accepted.append(
            _Accepted(lines[done], lows[done], highs[done], numbers.reshape(-1, ORDER)[done])
        )
        if done.all():
            break
        lines = np.tile(lines[~done], 2)
        lows, highs = (
            np.append(lows[~done], middles[~done]),
            np.append(middles[~done], highs[~done]),
        )
    return _joined(accepted, lambda part: slice(None)), totals


def _joined(
    parts: Sequence[_Accepted], kept: Callable[[_Accepted], np.ndarray | slice]
) -> _Accepted:
    fields = ("lines", "lows", "highs", "nodes")
    return _Accepted(*(np.concatenate([getattr(p, k)[kept(p)] for p in parts]) for k in fields))
