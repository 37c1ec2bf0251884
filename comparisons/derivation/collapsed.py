"""Integrating out, in closed form, the variables that are Gaussian once the others are held."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backends.coordinates import discrete_mask, mask_of
from bayestwin.comparisons.backends.deadline import require_time
from bayestwin.comparisons.backends.protocol import MOST_HELD, NON_CENTRED
from bayestwin.comparisons.backends.round_off import NO_DIGITS, round_off
from bayestwin.comparisons.density.exploration import COUNT, Exploration
from bayestwin.comparisons.density.modes import is_sound, newton_step, whitening
from bayestwin.comparisons.density.quadratic import Quadratic, confirmed, find_quadratic, implied
from bayestwin.comparisons.derivation.grid import DEPTH
from bayestwin.comparisons.derivation.span import Span, find_span

# A block is Gaussian if it is quadratic to this. At a node where round-off leaves it further than
# UNSOUND from that, nothing is known.
QUADRATIC, UNSOUND = 1e-8, 1e-2
# A pass whose curvatures are within this factor of 1 has lost few digits.
CONDITIONED, MOST_PASSES = 1e3, 5
# So has one whose step, in sd, is no longer than this.
LONG_STEP = 30
# The short cut stands at a node where it fits to this.
SHORT_CUT = 1e-9
# The work of placing a node in a grid and keeping its moments, in numbers computed.
BOOKKEEPING = 1000
# At a point of the independent search, the block must give the log density to this, for each unit
# below its peak.
SAME = 1e-4
# Differences of the density may leave a misfit of this many times its own round-off.
OVER_ROUND_OFF = 1e4
# Positions are ordinary within these sizes: for a logarithm or log odds, and for a plain number.
ORDINARY_TRANSFORMED, ORDINARY = 23, 1e100


@dataclass(frozen=True)
class Nodes:
    """At each node the block is `centre + axes @ z`, with z ~ N(0, I), to within `misfit`. With it
    integrated out, the log density is `log_density`. If that is −∞, either the model `forbids` the
    node or it could not be computed."""

    log_density: Array
    centre: Array
    axes: Array
    misfit: Array
    forbids: np.ndarray


class Collapsed:
    """The `block` is the largest such set of variables that is found, and `rest` the others. It
    must be Gaussian at a few base points and at the positions `held`, and be `among` any named."""

    def __init__(self, exploration: Exploration, held: Array, among: Sequence[str] = ()) -> None:
        self.exploration, self.density = exploration, exploration.density
        self.base_points = self.density.positions(exploration.base_points)
        self._held = np.vstack([self.base_points[[0, min(len(self.base_points) - 1, 5)]], held])
        bounded = [
            k for k in self.density.free if self.density.transform(k) not in ("", NON_CENTRED)
        ]
        self.transformed = mask_of(self.density, bounded)
        self.block: list[str] = []
        self._fits: list[Quadratic] = []
        spans = self.density.spans
        for name in sorted(among or spans, key=lambda name: spans[name].start - spans[name].stop):
            linear = self.density.transform(name) in ("", "zerosum")
            names = [*self.block, name]
            fits = self._fit(names) if linear and name not in self.density.integers else []
            # A variable's transform may depend on the block, as a bound or a scale can.
            moved = (
                [
                    other
                    for other in filter(self.density.transform, self.density.free)
                    if other in self.density.term_names
                    and not set(names).isdisjoint(self.density.structure.variables_in(other))
                ]
                if fits
                else []
            )
            if fits and all(self._is_linear(other, names, fits) for other in moved):
                self.block, self._fits = names, fits
        self.rest = [name for name in spans if name not in self.block]
        self.mask = mask_of(self.density, self.block)
        self.moving = ~self.mask & ~discrete_mask(self.density)
        self.size, self.dimension = int(self.mask.sum()), int(self.moving.sum())
        self.trials = 6 + 4 * self.dimension  # Enough nodes to show a short cut, with two to spare.
        self._centre, self._axes = np.zeros(0), np.zeros((len(self.mask), self.size))
        self._span: Span | None = None
        if self._fits:
            mode = self._fits[0].mode
            self._centre, self._axes[self.mask] = mode.position, mode.axes

    @property
    def work(self) -> float:
        """Numbers computed for each node."""
        points = len(self._span.steps) if self._span else self._points
        return BOOKKEEPING + (points + 3) * self.density.cost + self.size**3 / 4 + 20 * self.size**2

    def recentre(self, position: Array, nearby: Array) -> None:
        """Start every node from the block's distribution at this position, and look for a short
        cut that holds at the `nearby` ones."""
        nodes, self._span = self._solve(position[None].copy()), None
        if np.isfinite(nodes.log_density[0]):
            self._centre, self._axes = nodes.centre[0, self.mask], nodes.axes[0]
        if self._points > len(nearby):
            x, axes = self._start(nearby.copy())
            expansion = self.exploration.surface.expansion(x, axes, np.ones(len(x)))
            self._span = find_span(*expansion, self.exploration.rng)

    def log_density(self, positions: Array) -> Array:
        return np.concatenate([nodes.log_density for nodes in self.nodes(positions)])

    def nodes(self, positions: Array) -> Iterator[Nodes]:
        step = max(1, MOST_HELD // (len(self.mask) * (self._points + 1)))
        for first in range(0, len(positions), step):
            require_time()
            yield self._solve(positions[first : first + step].copy())

    def linear(self, names: Sequence[str]) -> list[str]:
        """Those of these variables that are linear in the block, and so Gaussian too."""
        free = self.density.free
        return [k for k in names if k in free or self._is_linear(k, self.block, self._fits)]

    def moments(self, nodes: Nodes, names: Sequence[str]) -> tuple[Array, Array]:
        """The mean and sd, at each node, of every number of some `linear` variables."""
        steps = np.concatenate([0 * nodes.centre[:, None], nodes.axes.mT], axis=1)
        by_name = self.density.values(
            (nodes.centre[:, None] + steps).reshape(-1, len(self.mask)), names
        )
        values = np.concatenate([x.reshape(*steps.shape[:2], -1) for x in by_name.values()], axis=2)
        return values[:, 0], np.linalg.norm(values[:, 1:] - values[:, :1], axis=1)

    def unfit(self, positions: Array) -> Array:
        """Those of these positions that matter, and at which the block is not the Gaussian that it
        was taken for. The highest come first."""
        if not self.size:
            return positions[:0]
        true, parts = self.density.log_density(positions), list(self.nodes(positions))
        log_density, misfit = (
            np.concatenate([getattr(n, k) for n in parts]) for k in ("log_density", "misfit")
        )
        centre, axes = (
            np.concatenate([getattr(n, k)[:, self.mask] for n in parts]) for k in ("centre", "axes")
        )
        sound = np.isfinite(log_density)
        axes[~sound] = np.eye(self.size)
        steps = np.stack([positions[:, self.mask] - centre, EPSILON * centre], axis=2)
        depth, coarseness = (np.linalg.solve(axes, steps) ** 2).sum(axis=1).T / 2
        predicted = log_density - _log_volume(axes) - depth
        gaps = np.abs(true - predicted) / (1 + depth) - SAME - 100 * np.sqrt(coarseness)
        usual = np.quantile(true[np.isfinite(true)], 0.9) if np.isfinite(true).any() else np.inf
        # A far point adds to a variance its mass times its distance squared.
        matters = np.fmax(true + np.log1p(2 * depth), predicted) > usual - DEPTH - self.size
        wrong = matters & self._is_ordinary(positions) & ~(gaps <= 0)
        if wrong.any():  # A node's misfit excuses a gap only as far as it may be round-off.
            noise = round_off(self.density, positions[wrong])
            excused = 100 * np.minimum(misfit[wrong], OVER_ROUND_OFF * noise)
            wrong[wrong] = (noise < NO_DIGITS) & ~(gaps[wrong] <= excused)
        return positions[wrong][np.argsort(-true[wrong])]

    def _is_ordinary(self, positions: Array) -> np.ndarray:
        """Whether each is too near to be where a double overflows or runs out of digits."""
        limits = np.where(self.transformed, ORDINARY_TRANSFORMED, ORDINARY)[~self.mask]
        return np.asarray((np.abs(positions[:, ~self.mask]) < limits).all(axis=1))

    def _is_linear(self, name: str, block: Sequence[str], fits: Sequence[Quadratic]) -> bool:
        def values(base_point: Array, rows: Array) -> Array:
            positions = np.tile(base_point, (len(rows), 1))
            positions[:, mask_of(self.density, block)] = rows
            return self.density.values(positions, [name])[name].reshape(len(rows), -1)

        pairs = zip(fits, self._held, strict=False)
        return all(implied(fit, partial(values, held)) is not None for fit, held in pairs)

    def _fit(self, names: Sequence[str]) -> list[Quadratic]:
        mask, fits = mask_of(self.density, names), []
        for base_point in self._held:
            surface = self.exploration.surface.holding(base_point, mask)
            others = np.vstack([base_point, self.base_points[: 2 * COUNT]])[:, mask]
            fit = find_quadratic(surface, others, self.exploration.rng)
            count = self.exploration.many // 4
            fit = fit and confirmed(fit, surface.log_density, others, count, self.exploration.rng)
            # Far from the origin, a position itself has few digits to spare.
            if not fit or fit.noise > QUADRATIC + 500 * (
                EPSILON * abs(fit.mode.log_density) + fit.coarseness
            ):
                return []
            fits.append(fit)
        return fits

    @property
    def _points(self) -> int:
        """What one expansion costs, in evaluations of the density."""
        return 3 * self.size if self.exploration.surface.gradient else self.size**2 + self.size

    def _start(self, x: Array) -> tuple[Array, Array]:
        x[:, self.mask] = self._centre
        return x, np.repeat(self._axes[None], len(x), axis=0)

    def _solve(self, x: Array) -> Nodes:
        surface, (x, axes) = self.exploration.surface, self._start(x)
        if not self.size:
            log_density = surface.log_density(x)
            return Nodes(
                log_density,
                x,
                axes,
                np.zeros(len(x)),
                np.isneginf(log_density) & self._is_ordinary(x),
            )
        todo, (peak, misfit) = np.arange(len(x)), np.zeros((2, len(x)))
        if span := self._span:
            around = x[:, None] + span.steps @ self._axes.T
            log_densities = surface.log_density(np.concatenate(around)).reshape(len(x), -1)
            self._step(x, axes, todo, *span.expansion(log_densities))
            peak, misfit = self._measure(x, axes)
            todo = todo[~(misfit < SHORT_CUT + 1e-14 * np.abs(peak))]
            lost = todo[~(misfit[todo] < 1)]
            x[lost], axes[lost] = self._start(x[lost])
        moving = todo
        for _ in range(MOST_PASSES):
            if len(moving):
                expansion = surface.expansion(x[moving], axes[moving], np.ones(len(moving)))
                moving = self._step(x, axes, moving, *expansion)
        if len(todo):
            peak[todo], misfit[todo] = self._measure(x[todo], axes[todo])
        log_density = np.where(misfit < UNSOUND, peak + _log_volume(axes[:, self.mask]), -np.inf)
        return Nodes(log_density, x, axes, misfit, np.isneginf(peak) & self._is_ordinary(x))

    def _step(
        self, x: Array, axes: Array, rows: np.ndarray, slope: Array, precision: Array
    ) -> np.ndarray:
        """Move these rows to their peaks, and whiten them. Returns those that lost digits."""
        sound = is_sound(slope, precision)
        rows, slope, precision = rows[sound], slope[sound], precision[sound]
        try:
            factor = np.linalg.cholesky(precision)
            change = np.asarray(np.linalg.solve(factor, np.eye(self.size)), float).mT
        except np.linalg.LinAlgError:
            change = whitening(precision, 1e-12)[0]
        move, axes[rows] = newton_step(axes[rows], change, slope)
        x[rows] += move
        step = change.mT @ slope[..., None]
        largest = np.maximum(np.abs(precision), change**2).max(axis=(1, 2), initial=0)
        return rows[
            (largest > CONDITIONED) | (np.abs(step).max(axis=(1, 2), initial=0) > LONG_STEP)
        ]

    def _measure(self, x: Array, axes: Array) -> tuple[Array, Array]:
        """The log density at each peak, and how far from Gaussian the density is at a fresh
        point."""
        log_density = self.exploration.surface.log_density
        z = 2 * self.exploration.rng.standard_normal((len(x), self.size, 1))
        depth, peak = (z**2).sum(axis=(1, 2)) / 2, log_density(x)
        misfit = np.abs(log_density(x + (axes @ z)[..., 0]) + depth - peak) + EPSILON * np.abs(peak)
        return peak, misfit / (1 + depth)


def _log_volume(axes: Array) -> Array:
    """The log integral of each Gaussian, if its peak is 1."""
    return np.linalg.slogdet(axes)[1] + axes.shape[-1] / 2 * np.log(2 * np.pi)
