"""A posterior as a mixture of Gaussians, or of points, over a grid of the few variables that are
not Gaussian."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.derivation import refusals
from bayestwin.comparisons.derivation.collapsed import Collapsed
from bayestwin.comparisons.derivation.grid import Grid

# In sd: no error is stated to be below LEAST, and one past WORST is no exact answer.
LEAST, WORST = 1e-9, 1e-3
# Margins: over the change from the grid before, and over the mass at the edge and the misfit.
OVER_CHANGE, OVER_LOST = 2, 10
# A Deterministic's moments stand if they changed by no more than this many times what the free
# variables' did, or than this in sd. Across a step, two grids are rarely so close by luck.
LAGGING, SMOOTH = 10, 1e-5
# One draw by rejection may take this many proposals on average.
MOST_PROPOSALS = 10_000


@dataclass(frozen=True)
class GridMixture:
    """`names` are the variables whose moments it has, laid end to end in the grids' columns.
    `grids` are in order of refinement, and the last is the answer. The rule itself is not trusted
    beyond `floor`. There were so many `refinements` in all, and no more are to be had if this
    `is_finest`. `refine` gives a much finer grid, if one is affordable."""

    collapsed: Collapsed
    names: Sequence[str]
    grids: Sequence[Grid]
    floor: float = LEAST
    is_finest: bool = False
    refinements: int = 1
    refine: Callable[[Grid], Grid | None] = lambda grid: None
    _finer: list[GridMixture | None] = field(default_factory=list)

    @property
    def grid(self) -> Grid:
        return self.grids[-1]

    @cached_property
    def columns(self) -> dict[str, range]:
        edges = np.cumsum([0] + [prod(self.collapsed.density.shapes[n]) for n in self.names])
        return {name: range(*edges[i : i + 2]) for i, name in enumerate(self.names)}

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """A mean that does not exist is NaN, and such an sd is infinite. Both are NaN where a
        Deterministic's did not settle."""
        own = self.grid.moments
        mean = np.where(np.isfinite(own.mean_lost), own.mean, np.nan)
        sd = np.where(np.isfinite(own.sd_lost), own.sd, np.inf)
        return np.where(self.settled, mean, np.nan), np.where(self.settled, sd, np.nan)

    @cached_property
    def changes(self) -> Array:
        """How much each number's mean or sd moved at the last refinement, in sd, and in the last
        place how much the log evidence did."""
        return self._changes(-1)

    @cached_property
    def change(self) -> float:
        """The most that the free variables or the log evidence moved."""
        return float(self.changes[np.append(self.is_free, True)].max())

    @cached_property
    def earlier_change(self) -> float:
        """The same for the refinement before, if there was one."""
        if len(self.grids) < 3:
            return 0.0
        return float(self._changes(-2)[np.append(self.is_free, True)].max())

    @cached_property
    def mass_error(self) -> float:
        """The part of the error in any probability that comparing grids cannot show."""
        return float(self.floor + OVER_LOST * (self.grid.lost.sum() + self.misfit))

    @property
    def misfit(self) -> float:
        return float(self.grid.weights @ self.grid.misfit)

    @cached_property
    def settled(self) -> np.ndarray:
        limit = min(max(LAGGING * self.change, LAGGING * self.floor, SMOOTH), WORST)
        return self.is_free | (self.changes[:-1] <= limit)

    @cached_property
    def lost(self) -> float:
        """The share of the mass, or of a moment that exists, that may lie past the grid's edge."""
        own = self.grid.moments
        shares = np.hstack([own.mean_lost[self.settled], own.sd_lost[self.settled]])
        return float(self.grid.lost.sum() + shares[np.isfinite(shares)].max(initial=0))

    @cached_property
    def error(self) -> float:
        """In sd for a mean or an sd, and as it is for the log evidence."""
        own, counted = self.grid.moments, np.append(self.settled, True)
        change = self.changes[counted].max()
        if self.change > 100 * self.floor:
            # Where the density has a kink, two grids can agree by luck, so the one before counts.
            change = max(change, self.earlier_change)
        varies = self.settled & (own.sd > 1e3 * EPSILON * np.abs(own.mean))
        digits = (EPSILON * np.abs(own.mean[varies]) / own.sd[varies]).max(initial=0)
        digits = max(digits, self.grid.blur)
        error = self.floor + OVER_CHANGE * (change + digits) + OVER_LOST * (self.lost + self.misfit)
        # Each step or period of the model may hold a mode that is too slight to be kept.
        error += LEAST * len(self.collapsed.exploration.marked.steps) / OVER_LOST
        return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))

    def with_finer_grids(self) -> Iterator[GridMixture]:
        """Itself, and then the same on ever finer grids, which are made only if they are asked
        for."""
        yield self
        if not self._finer:
            grid = self.refine(self.grid)
            self._finer.append(replace(self, grids=[self.grid, grid], _finer=[]) if grid else None)
        if finer := self._finer[0]:
            yield from finer.with_finer_grids()

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Positions: of the rest by rejection, box by box, and then of the block given those."""
        grid, frame, parts, total = self.grid, self.grid.frame, [], 0
        boxes = grid.boxes()
        widths = boxes.highs - boxes.lows
        chances = np.exp(boxes.log_bounds - grid.log_mass) * widths[:, 1:].prod(axis=1)
        if not chances.sum() < MOST_PROPOSALS:
            raise refusals.cannot_be_drawn(self.collapsed.rest)
        while total < count:
            size = min(int(1.1 * (count - total) * chances.sum()) + 16, 200_000)
            chosen = rng.choice(len(chances), size, p=chances / chances.sum())
            where = boxes.lows[chosen] + widths[chosen] * rng.random((size, widths.shape[1]))
            needed = boxes.log_bounds[chosen] - frame.log_volume(where)
            needed, done = needed - rng.exponential(size=size), 0
            for nodes in self.collapsed.nodes(frame.positions(where)):
                kept = nodes.log_density > needed[done : done + len(nodes.log_density)]
                z = rng.standard_normal((kept.sum(), self.collapsed.size, 1))
                parts.append(nodes.centre[kept] + (nodes.axes[kept] @ z)[..., 0])
                done, total = done + len(kept), total + int(kept.sum())
        return np.concatenate(parts)[:count]

    @cached_property
    def is_free(self) -> np.ndarray:
        free = self.collapsed.density.spans
        return np.concatenate([np.full(len(own), k in free) for k, own in self.columns.items()])

    def _changes(self, index: int) -> Array:
        if len(self.grids) < 2:
            unknown = np.inf if self.grid.frame.dimension else 0.0
            return np.full(len(self.is_free) + 1, unknown)
        coarse, fine = self.grids[index - 1], self.grids[index]
        before, after = coarse.moments, fine.moments
        has_mean, has_sd = np.isfinite(after.mean_lost), np.isfinite(after.sd_lost)
        size = np.abs(after.mean)
        unit = np.where(has_sd, after.sd, after.distance) + 1e-300
        unit = np.where(after.sd <= 1e3 * EPSILON * size, size + 1e-300, unit)  # It is a constant.
        moved = np.maximum(
            np.where(has_mean, np.abs(after.mean - before.mean), 0),
            np.where(has_sd, np.abs(after.sd - before.sd), 0),
        )
        changes = np.append(
            np.where(moved == 0, 0, moved / unit), abs(fine.log_mass - coarse.log_mass)
        )
        return np.nan_to_num(changes, nan=np.inf, posinf=np.inf)
