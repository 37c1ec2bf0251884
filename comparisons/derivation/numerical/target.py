"""What is integrated: the density of the numbers that are not Gaussian, with the rest integrated
out, and the numbers whose moments are wanted."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Protocol

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import compiled_of, evaluator_of
from bayestwin.comparisons.backends.coordinates import mask_of
from bayestwin.comparisons.backends.deadline import require_time
from bayestwin.comparisons.backends.protocol import finite_or_impossible
from bayestwin.comparisons.density.modes import Mode, Surface
from bayestwin.comparisons.derivation.collapsed import Collapsed

# Each number costs time at every point, so Deterministics are summarised up to this many in all.
MOST_DETERMINISTIC = 64
# The work of weighing a point and counting it, for each number, in numbers computed.
COUNTING = 120
# In sd, for differences.
SMALL_STEP = 1e-3
# Compiling a density takes about half as long as computing this many numbers.
COMPILING = 1.3e10


class Map(Protocol):
    """A change of variables. `forward` gives x and the log Jacobian at each row of v, for `work`
    numbers computed."""

    def forward(self, v: Array) -> tuple[Array, Array]: ...

    def backward(self, x: Array) -> Array: ...

    @property
    def work(self) -> float: ...


@dataclass(frozen=True)
class Evaluated:
    """The log density at each point, and its `slope` if that is known. Given the point, each
    number has these `means` and `sds`, and the block is Gaussian to within `misfit`."""

    log_density: Array
    slope: Array | None
    means: Array
    sds: Array
    misfit: Array


class _Evaluation:
    """The whole density. It is compiled once the work that this would have saved equals the work
    of compiling, which can never take over twice as long as the better choice would have."""

    def __init__(self, collapsed: Collapsed) -> None:
        self._collapsed, self._lost = collapsed, 0.0
        self.evaluator, self._is_compiled = evaluator_of(collapsed.density), False

    def log_density(self, positions: Array) -> Array:
        if self._is_compiled or self.evaluator.in_python:
            return self.with_slope(positions)[0]
        return self._collapsed.density.log_density(positions)

    def with_slope(self, positions: Array) -> tuple[Array, Array]:
        before, self._lost = self._lost, self._lost + len(positions) * self.evaluator.in_python
        if before < COMPILING <= self._lost and (
            code := compiled_of(self._collapsed.density, self._collapsed.base_points)
        ):
            self.evaluator, self._is_compiled = code, True
        return self.evaluator.evaluate(positions)


class Target:
    """Its `points` are rows of the coordinates outside the Gaussian block, or of a v that
    gives those when it is put through each of the `maps` in turn. The variables in `names` are
    laid end to end in `columns`."""

    def __init__(self, collapsed: Collapsed) -> None:
        self.collapsed, self.density = collapsed, collapsed.density
        self.dimension = collapsed.dimension
        sizes = {name: prod(shape) for name, shape in self.density.shapes.items()}
        self.names = collapsed.linear([*self.density.free, *_smallest(sizes, self.density.free)])
        edges = np.cumsum([0] + [sizes[name] for name in self.names])
        self.columns = {name: range(*edges[i : i + 2]) for i, name in enumerate(self.names)}
        self.is_free = np.repeat(
            [name in self.density.spans for name in self.names], np.diff(edges)
        )
        self.maps: Sequence[Map] = ()
        # A block needs many evaluations at each point, which are already made together.
        self._whole = None if collapsed.size else _Evaluation(collapsed)
        # Across a jump the gradient is no help.
        self._has_gradient = bool(
            self._whole
            and self._whole.evaluator.has_gradient
            and not any(edge.is_jump for edge in collapsed.exploration.edges.abrupt)
        )

    def through(self, *maps: Map) -> "Target":
        """The same posterior, with points that are the v of these maps."""
        other = copy.copy(self)
        other.maps = maps
        return other

    @property
    def order(self) -> list[int]:
        """The coordinates, starting with those most likely to set the scale of others: those of
        the smallest variables, and among them the transformed ones."""
        spans = self.density.spans
        keys = np.zeros(len(self.density.start))
        for span in spans.values():
            keys[span] = span.stop - span.start - 1.5 * self.collapsed.transformed[span]
        return list(np.argsort(keys[self.collapsed.moving], kind="stable"))

    @property
    def outer(self) -> np.ndarray:
        """The coordinates that may be a hierarchical model's scales: the transformed ones, or if
        there are none, those of variables that are single numbers."""
        spans, moving = self.density.spans, self.collapsed.moving
        single = mask_of(self.density, [name for name, s in spans.items() if s.stop - s.start == 1])
        transformed = self.collapsed.transformed[moving]
        return transformed if transformed.any() else single[moving]

    @property
    def work(self) -> float:
        """Numbers computed for each point."""
        each = self._whole.evaluator.cost if self._whole else self.collapsed.work
        each += sum(own.work for own in self.maps)
        return each + COUNTING * len(self.is_free)

    @property
    def has_slope(self) -> bool:
        return self._has_gradient and not self.maps

    @property
    def surface(self) -> Surface:
        """For climbing, on points that are `mapped`."""
        whole, log_density = self._whole, self.through().log_density
        if whole and self._has_gradient:
            return Surface(log_density, lambda points: whole.with_slope(points)[1])
        return Surface(log_density)

    def mapped(self, points: Array) -> tuple[Array, Array]:
        """The model's own coordinates, and the log Jacobian."""
        require_time()
        log_jacobian = np.zeros(len(points))
        for each in self.maps:
            points, own = each.forward(points)
            log_jacobian += own
        return points, log_jacobian

    def unmapped(self, x: Array) -> Array:
        for each in reversed(self.maps):
            x = each.backward(x)
        return x

    def positions(self, points: Array) -> Array:
        """With any values for the block."""
        return self._placed(self.mapped(points)[0])

    def points(self, positions: Array) -> Array:
        points = self.unmapped(positions[:, self.collapsed.moving])
        return points[np.isfinite(points).all(axis=1)]

    def moved(self, modes: Sequence[Mode]) -> list[Mode]:
        """Modes of the `surface`, as they lie among the points."""
        if not self.maps:
            return list(modes)
        moved = []
        for mode in modes:
            steps = np.vstack([0 * mode.position, SMALL_STEP * mode.axes.T])
            points = self.unmapped(mode.position + steps)
            axes = (points[1:] - points[0]).T / SMALL_STEP
            if np.isfinite(points).all() and np.linalg.cond(axes) < 1e8:
                moved.append(Mode(points[0], axes, float(self.log_density(points[:1])[0])))
        return moved

    def log_density(self, points: Array) -> Array:
        x, log_jacobian = self.mapped(points)
        if self._whole:
            return finite_or_impossible(self._whole.log_density(x) + log_jacobian)
        return finite_or_impossible(self.collapsed.log_density(self._placed(x)) + log_jacobian)

    def values(self, points: Array) -> Array:
        """The columns, of which only those that do not depend on the block mean anything."""
        return self._columns(self.positions(points))

    def __call__(self, points: Array, with_slope: bool = False) -> Evaluated:
        (x, log_jacobian), slope = self.mapped(points), None
        if not self._whole:
            parts = [
                (nodes.log_density, *self.collapsed.moments(nodes, self.names), nodes.misfit)
                for nodes in self.collapsed.nodes(self._placed(x))
            ]
            log_density, means, sds, misfit = map(np.concatenate, zip(*parts, strict=True))
        else:
            means, misfit = self._columns(x), np.zeros(len(x))
            sds = np.zeros(means.shape)
            if with_slope and self.has_slope:
                log_density, slope = self._whole.with_slope(x)
            else:
                log_density = self._whole.log_density(x)
        return Evaluated(
            finite_or_impossible(log_density + log_jacobian), slope, means, sds, misfit
        )

    def completed(self, points: Array, rng: np.random.Generator) -> Array:
        """Positions, with the block drawn given each point."""
        positions, size = self.positions(points), self.collapsed.size
        if not size:
            return positions
        return np.concatenate(
            [
                nodes.centre
                + (nodes.axes @ rng.standard_normal((len(nodes.axes), size, 1)))[..., 0]
                for nodes in self.collapsed.nodes(positions)
            ]
        )

    def _placed(self, x: Array) -> Array:
        positions = np.tile(self.collapsed.base_points[0], (len(x), 1))
        positions[:, self.collapsed.moving] = x
        return positions

    def _columns(self, positions: Array) -> Array:
        by_name = self.density.values(positions, self.names)
        return np.hstack([x.reshape(len(positions), -1) for x in by_name.values()])


def _smallest(sizes: dict[str, int], free: Sequence[str]) -> list[str]:
    others = sorted((name for name in sizes if name not in free), key=sizes.__getitem__)
    totals = np.cumsum([sizes[name] for name in others])
    return others[: np.searchsorted(totals, MOST_DETERMINISTIC, "right")]
