"""What is integrated: the density of the numbers that are not Gaussian, with the rest integrated
out, and the numbers whose moments are wanted."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Protocol

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import Compiled, compiled_of
from bayestwin.comparisons.backends.coordinates import mask_of
from bayestwin.comparisons.backends.protocol import finite_or_impossible
from bayestwin.comparisons.density.modes import Mode, Surface
from bayestwin.comparisons.derivation.collapsed import Collapsed

# Each number costs time at every point, so Deterministics are summarised up to this many in all.
MOST_DETERMINISTIC = 64
# The work of weighing a point and counting it, for each number, in numbers computed.
COUNTING = 120
# In sd, for differences.
SMALL_STEP = 1e-3


class Map(Protocol):
    """A change of variables. `forward` gives x and the log Jacobian at each row of v, for `work`
    numbers computed."""

    def forward(self, v: Array) -> tuple[Array, Array]: ...

    def backward(self, x: Array) -> Array: ...

    @property
    def work(self) -> float: ...


@dataclass(frozen=True)
class Evaluated:
    """The log density at each point, and its `slope` if that came free. Given the point, each
    number has these `means` and `sds`, and the block is Gaussian to within `misfit`."""

    log_density: Array
    slope: Array | None
    means: Array
    sds: Array
    misfit: Array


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
        self._compiled: Compiled | None = None

    def compile(self) -> None:
        """A block needs many evaluations at each point, which are already made together."""
        if not self.collapsed.size:
            self._compiled = compiled_of(self.density, self.collapsed.base_points)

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
        each = self.collapsed.work if self.collapsed.size else (self._compiled or self.density).cost
        each += sum(own.work for own in self.maps)
        return each + COUNTING * len(self.is_free)

    @property
    def has_slope(self) -> bool:
        return bool(self._compiled and self._compiled.has_gradient and not self.maps)

    @property
    def surface(self) -> Surface:
        """For climbing, on points that are `mapped`."""
        compiled, log_density = self._compiled, self.through().log_density
        if compiled and compiled.has_gradient:
            return Surface(log_density, lambda points: compiled.evaluate(points)[1])
        return Surface(log_density)

    def mapped(self, points: Array) -> tuple[Array, Array]:
        """The model's own coordinates, and the log Jacobian."""
        self.collapsed.exploration.require_time()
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
        if self._compiled:
            return finite_or_impossible(self._compiled.evaluate(x)[0] + log_jacobian)
        return finite_or_impossible(self.collapsed.log_density(self._placed(x)) + log_jacobian)

    def values(self, points: Array) -> Array:
        """The columns, of which only those that do not depend on the block mean anything."""
        return self._columns(self.positions(points))

    def __call__(self, points: Array) -> Evaluated:
        (x, log_jacobian), slope = self.mapped(points), None
        if self.collapsed.size:
            parts = [
                (nodes.log_density, *self.collapsed.moments(nodes, self.names), nodes.misfit)
                for nodes in self.collapsed.nodes(self._placed(x))
            ]
            log_density, means, sds, misfit = map(np.concatenate, zip(*parts, strict=True))
        else:
            means, misfit = self._columns(x), np.zeros(len(x))
            sds, compiled = np.zeros(means.shape), self._compiled
            log_density, slope = (
                compiled.evaluate(x) if compiled else (self.density.log_density(x), None)
            )
            slope = slope if self.has_slope else None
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
