"""Points on both sides of each of a model's comparisons.

From a few starts, Newton's method follows each margin to its nearest zero, as in the search for the
likeliest way for a structure to fail (Hasofer and Lind, 1974). Distances are in the posterior's sd.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.branches import Branch
from bayestwin.comparisons.backends.coordinates import in_batches
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.round_off import SHORT_STEP, keeps_digits

# Points are put this many sd from an edge, on each side. A region that ends again within the last
# of these is narrow.
RUNGS = np.array([1e-7, 1e-5, 1e-3, 0.01, 0.03, 0.1, 0.3, 1.0])
# Multiples of Newton's step. The first that reaches the other side is taken, or else the best.
LENGTHS, MOST_STEPS = np.array([1 + 1e-9, 1 + 1e-4, 1.02, 1.3, 2, 8, 64, 1, 0.5, 0.1, 0.01]), 30
# A step is as good as the best if it falls short of that gain by this fraction.
AS_GOOD = 0.01
# A margin is steep if it changes by this much across the middle half of the starts.
STEEP = 20
# Of a comparison of arrays, so many single elements are followed, besides "all" and "any".
ELEMENTS = 12
# Slopes are taken along at most so many directions.
MOST_DIRECTIONS = 32
# Numbers that one step of all the searches may compute, and the least and most searches.
WORK, FEWEST_SEARCHES, MOST_SEARCHES = 4e6, 4, 128
# This far below a typical log density, an edge moves no probability that could be measured.
REMOTE = 25
# A change in log density across an edge is a jump if it is over this.
JUMP = 1e-4
# A margin that varies by less than this fraction of itself is a constant.
CONSTANT = 1e-6
# An element this small beside the largest is round-off, as a point's distance from itself may be.
ROUND_OFF = 1e-14
# An interval is cut into so many parts at a time, up to so many times.
SECTIONS, MOST_CUTS = 16, 14


@dataclass(frozen=True)
class Edge:
    """One that has mass beside it. The `ladder` has positions ever further from it, on each side in
    turn. It `is_narrow` if one side is a sliver in the midst of that mass."""

    branch: Branch
    ladder: Array
    is_jump: bool
    is_narrow: bool

    @property
    def sides(self) -> Array:
        return self.ladder[:2]


@dataclass(frozen=True)
class Edges:
    """`positions` are near every edge that was found, the nearest first. Some are impossible."""

    positions: Array
    with_mass: Sequence[Edge] = ()
    unreached: Sequence[Branch] = ()

    @property
    def narrow(self) -> list[Edge]:
        return [edge for edge in self.with_mass if edge.is_narrow]

    @property
    def abrupt(self) -> list[Edge]:
        """Those that a rule for smooth densities could get wrong without a sign."""
        return [edge for edge in self.with_mass if edge.is_jump or edge.is_narrow]


@np.errstate(all="ignore")
def find_edges(
    density: Density, starts: Array, others: Array, axes: Array, rng: np.random.Generator
) -> Edges:
    """`starts` are many possible positions, typical ones first, and the `others` need not be
    possible. A step along one of the `axes` is about one sd of the posterior."""
    axes = axes[:, rng.permutation(axes.shape[1])[:MOST_DIRECTIONS]]
    margins = _Margins(density, starts, others, rng)
    each = (axes.shape[1] + len(LENGTHS)) * density.cost
    count = int(np.clip(WORK / each, max(FEWEST_SEARCHES, 2 * margins.branches), MOST_SEARCHES))
    if not len(margins.varying):
        return Edges(starts[:0])
    search = _Search(density, margins, axes, float(np.quantile(density.log_density(starts), 0.9)))
    search.run(starts[: max(min(count // len(margins.varying), 6), 1)], margins.varying, count)
    impossible = others[np.isneginf(density.log_density(others))] if len(others) else others
    if len(impossible):  # The way out of a forbidden region leads to its edge too.
        search.run(impossible[:2], margins.varying, count)
    if narrow := [edge for edge in search.edges if edge.is_narrow]:
        # There may be other slivers, and another comparison may matter only inside this one.
        search.run(rng.permutation(starts), np.unique(search.narrow_columns), count)
        search.run(np.vstack([edge.sides for edge in narrow]), margins.varying, count)
    unreached = dict.fromkeys(
        margins.owners[column]
        for column in search.undecided
        if margins.numbers[column] not in search.crossed and not margins.owners[column].is_check
    )
    ladders = np.concatenate([np.empty((0, 2 * len(RUNGS), starts.shape[1])), *search.ladders])
    positions = ladders.swapaxes(0, 1).reshape(-1, starts.shape[1])
    return Edges(positions[np.isfinite(positions).all(axis=1)], search.edges, list(unreached))


class _Margins:
    """The margins that are followed, as columns. Each belongs to one of the `owners`, which has
    that one of the `numbers` among the model's comparisons. `varying` are the columns that are not
    constants, those for all or any of an array's elements first."""

    def __init__(
        self, density: Density, starts: Array, others: Array, rng: np.random.Generator
    ) -> None:
        self._density, self._branches = density, density.structure.branches
        seen = np.vstack([starts, others])
        sizes = [x.size for x in self._branches.margins(density.values(seen[:1]))]
        self._elements = [rng.permutation(size)[:ELEMENTS] for size in sizes]
        counts = [len(own) + 2 * (len(own) > 1) for own in self._elements]
        self.numbers = np.repeat(range(len(sizes)), counts)
        self.owners = [self._branches.comparisons[number] for number in self.numbers]
        self.at: Callable[[Array], Array] = in_batches(density, self._columns)
        values = self.at(seen)
        values = np.where(np.isfinite(values), values, np.nan)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        is_gentle = np.ptp(np.quantile(values[: len(starts)], [0.25, 0.75], axis=0), axis=0) < STEEP
        is_gentle &= np.array([owner.only_if_steep for owner in self.owners], bool)
        varying = np.flatnonzero((high - low > CONSTANT * np.abs(high)) & ~is_gentle)
        turns = np.concatenate([np.arange(count) for count in counts])
        self.varying = varying[np.argsort(turns[varying], kind="stable")]
        self.two_sided = set(self.numbers[(low < 0) & (high > 0)].tolist())
        self.branches = len(set(self.numbers[varying]))

    def of(self, positions: Array, columns: np.ndarray) -> Array:
        """For (search, point, coordinate), each search's own column, as (search, point)."""
        values = self.at(positions.reshape(-1, positions.shape[2]))
        return values.reshape(*positions.shape[:2], -1)[np.arange(len(columns)), :, columns]

    def _columns(self, positions: Array) -> Array:
        columns = []
        each = self._branches.margins(self._density.values(positions))
        for margin, elements in zip(each, self._elements, strict=True):
            flat = margin.reshape(len(margin), -1)
            largest = np.abs(np.nan_to_num(flat, posinf=0, neginf=0)).max(axis=1, initial=0)
            flat = np.where(np.abs(flat) < ROUND_OFF * largest[:, None], 0, flat)
            columns += [_of_all(flat), -_of_all(-flat)] if len(elements) > 1 else []
            columns.append(flat[:, elements])
        return np.where(np.isfinite(positions).all(axis=1)[:, None], np.hstack(columns), np.nan)


def _of_all(margins: Array) -> Array:
    """The margin of every element's condition at once."""
    shortfall = np.linalg.norm(margins.clip(max=0), axis=1, keepdims=True)
    return margins.min(axis=1, keepdims=True).clip(min=0) - shortfall


class _Search:
    """What the searches have found so far. The other side of an `undecided` column may exist."""

    def __init__(self, density: Density, margins: _Margins, axes: Array, typical: float) -> None:
        self._density, self._margins, self._axes = density, margins, axes
        self._least = typical - REMOTE - axes.shape[1]
        self.crossed = set(margins.two_sided)
        self.ladders: list[Array] = []
        self.edges: list[Edge] = []
        self.narrow_columns: list[int] = []
        self.undecided: list[int] = []

    def run(self, starts: Array, columns: np.ndarray, count: int) -> None:
        """From each start in turn for each of these columns, up to `count` searches in all."""
        x = starts.repeat(len(columns), axis=0)[:count]
        columns = np.tile(columns, len(starts))[:count]
        signs = np.where(self._margins.of(x[:, None], columns)[:, 0] > 0, 1, -1)
        x, steps, is_flat = self._approached(x, columns, signs)
        found = np.isfinite(steps).all(axis=1)
        if found.any():
            self._record(x[found], steps[found], columns[found], signs[found])
        if not found.all():
            self._judge_failures(x[~found], columns[~found], is_flat[~found])

    def _approached(
        self, x: Array, columns: np.ndarray, signs: np.ndarray
    ) -> tuple[Array, Array, np.ndarray]:
        """Where each search ended; a step from there that crosses the edge, or NaN; and whether the
        margin had no slope there."""
        axes, count = self._axes, len(x)
        crossing, spans = np.full((count, axes.shape[1]), np.nan), np.full(count, 1e-3)
        active, is_flat = np.arange(count), np.zeros(count, bool)
        for _ in range(MOST_STEPS):
            here, own, sign = x[active, None], columns[active], signs[active, None]
            around = here + spans[active, None, None] * np.vstack([0 * axes[:, 0], axes.T])
            values = sign * self._margins.of(around, own)
            slopes = np.nan_to_num(values[:, 1:] - values[:, :1], posinf=0, neginf=0)
            slopes /= spans[active, None]
            is_flat[active] = ~slopes.any(axis=1)
            size = np.linalg.norm(slopes, axis=1, keepdims=True)
            newton = -np.maximum(values[:, :1] / size, RUNGS[0] / 100) * slopes / size
            steps = LENGTHS[:, None] * newton[:, None]
            tried = sign * self._margins.of(here + steps @ axes.T, own)
            tried = np.nan_to_num(tried, nan=np.inf, posinf=np.inf)
            is_across = (tried < 0).any(axis=1)
            # A longer step that gains no more would only lead away from the mass.
            least = tried.min(axis=1, keepdims=True)
            is_best = tried <= least + AS_GOOD * np.abs(values[:, :1] - least)
            best = np.where(is_across[:, None], tried < 0, is_best).argmax(axis=1)
            step = steps[np.arange(len(active)), best]
            crossing[active[is_across]] = step[is_across]
            gains = ~is_across & (tried.min(axis=1) < (1 - CONSTANT) * values[:, 0])
            active = active[gains]
            x[active] += step[gains] @ axes.T
            spans[active] = np.clip(np.linalg.norm(step[gains], axis=1) / 1e4, 1e-9, None)
            if not len(active):
                break
        return x, crossing, is_flat

    def _record(self, x: Array, steps: Array, columns: np.ndarray, signs: np.ndarray) -> None:
        lengths = np.linalg.norm(steps, axis=1)
        ways = steps / lengths[:, None] @ self._axes.T

        def is_across(points: Array) -> np.ndarray:
            return signs[:, None] * self._margins.of(points, columns) < 0

        near, far = bracketed(x, x + lengths[:, None] * ways, is_across, lengths / RUNGS[0] * 10)
        # No rung may be so near that rounding decides which side it is on.
        coarse = np.where(ways != 0, np.abs(near / ways), np.inf).min(axis=1, keepdims=True)
        distances = np.maximum(RUNGS, SHORT_STEP * self._density.epsilon * coarse)
        outward = distances[..., None] * ways[:, None]
        ladders = np.stack([near[:, None] - outward, far[:, None] + outward], axis=2)
        flat = ladders.reshape(len(x), -1, x.shape[1])
        log_densities = self._density.log_density(np.concatenate(flat)).reshape(len(x), -1, 2)
        stays = is_across(flat).reshape(len(x), -1, 2) == [False, True]
        has_mass = ((log_densities > self._least) & stays).any(axis=1)
        matters = (log_densities > self._least).any(axis=(1, 2))
        matters[matters] = keeps_digits(self._density, ladders[matters, 2, 0])
        # A slope changes the log density over the two nearest rungs in proportion, and a jump not.
        first, second = np.diff(log_densities[:, :2], axis=2)[..., 0].T
        is_jump = ~(np.abs(first) <= JUMP + np.nan_to_num(np.abs(second), posinf=0) / 10)
        is_narrow = (~stays.all(axis=1) & has_mass[:, ::-1]).any(axis=1)
        self.ladders.append(flat)
        self.crossed.update(self._margins.numbers[columns].tolist())
        self.narrow_columns += columns[matters & is_narrow].tolist()
        self.edges += [
            Edge(self._margins.owners[columns[i]], flat[i], is_jump[i], is_narrow[i])
            for i in np.flatnonzero(matters)
        ]

    def _judge_failures(self, x: Array, columns: np.ndarray, is_flat: np.ndarray) -> None:
        """The other side cannot matter if the margin was followed out to where there is no mass, or
        if every search ended at the same least margin."""
        values = self._margins.of(x[:, None], columns)[:, 0]
        has_mass = (self._density.log_density(x) > self._least) & (values != 0)
        for column in np.unique(columns[has_mass]):
            own = has_mass & (columns == column)
            if is_flat[own].all() or np.ptp(values[own]) > 0.01 * np.abs(values[own]).min():
                self.undecided.append(column)


def bracketed(
    near: Array, far: Array, is_across: Callable[[Array], np.ndarray], factors: Array
) -> tuple[Array, Array]:
    """Pairs of points either side of an edge, moved closer together by at least these `factors`.
    `is_across` takes (pair, point, coordinate), and is true on the side of the `far` ones."""
    shares, rows = np.linspace(0, 1, SECTIONS + 1)[:, None], np.arange(len(near))
    cuts = np.log(np.nanmax([1, *factors])) / np.log(SECTIONS)
    for _ in range(int(min(np.ceil(cuts), MOST_CUTS))):
        points = near[:, None] + shares * (far - near)[:, None]
        points[:, -1] = far
        first = 1 + np.column_stack([is_across(points[:, 1:-1]), np.ones(len(rows))]).argmax(axis=1)
        near, far = points[rows, first - 1], points[rows, first]
    return near, far
