"""Positions at the values that a model singles out, on every step of what it rounds, and on both
sides of its conditions on many discrete numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.branches import Branch
from bayestwin.comparisons.backends.coordinates import discrete_mask, in_batches, is_tied
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.density.waves import in_each_period

# Each step is a branch. With more than this many in the prior's range, it is not reached.
MOST_STEPS = 300
# Steps are sought along a line of so many points, this many times as long as the prior's range.
LINE, STRETCH = 4000, 1.6
# So many of a variable's marked values are tried, in each of so many of its elements.
MOST_MARKED, ELEMENTS = 2000, 8
# A condition is approached from so many starts, by so many moves, each the best of so many.
STARTS, MOST_MOVES, MOST_TRIED = 8, 200, 128


@dataclass(frozen=True)
class Marked:
    """Any of the `steps` may have a mode of its own."""

    values: Array
    steps: Array
    unreached: Sequence[Branch]


@np.errstate(all="ignore")
def find_marked(density: Density, base: Array, seen: Array, rng: np.random.Generator) -> Marked:
    """They are like the position `base`. `seen` are positions across the prior."""
    branches, steps, unreached = density.structure.branches, [seen[:0]], []
    for number, branch in enumerate(branches.roundings):
        if (found := _on_each_step(density, number, seen)) is None:
            unreached.append(branch)
        else:
            steps.append(found)
    for number, branch in enumerate(branches.waves):
        if (found := in_each_period(density, number, base, seen)) is None:
            unreached.append(branch)
        elif not any(np.array_equal(found, other) for other in steps):
            steps.append(found)
    values = [_at_marked_values(density, base, rng)]
    for number, branch in enumerate(branches.joint):
        if (found := _across_condition(density, number, seen, rng)) is None:
            unreached.append(branch)
        else:
            values.insert(0, found)
    return Marked(np.vstack(values), np.vstack(steps), unreached)


def _across_condition(
    density: Density, number: int, seen: Array, rng: np.random.Generator
) -> Array | None:
    """Positions on its rarer side, found by moving one discrete number at a time. If every search
    stops equally far short, there is no other side. If they stop unevenly there may be: None."""

    def margins(positions: Array) -> Array:
        each = density.structure.branches.joint_margins(density.values(positions))[number]
        return each.reshape(len(positions), -1)

    at_seen = in_batches(density, margins)(seen)
    sides = at_seen > 0
    if (changes := sides != (sides.mean(axis=0) > 0.5)).any():
        return seen[changes.any(axis=1)][:STARTS]
    x, left = seen[:STARTS].copy(), np.abs(at_seen[:STARTS]).min(axis=1)
    columns, rows = np.flatnonzero(discrete_mask(density)), np.arange(len(x))
    discrete = [name for name in density.free if name in density.integers]
    for _ in range(MOST_MOVES):
        moves = np.zeros((min(len(columns), MOST_TRIED), x.shape[1]))
        moves[np.arange(len(moves)), rng.permutation(columns)[: len(moves)]] = 1
        tried = (x[:, None] + np.vstack([moves, -moves])).reshape(-1, x.shape[1])
        priors = density.structure.some_terms(density.values(tried), discrete)
        own, possible = in_batches(density, margins)(tried), np.isfinite(priors).all(axis=1)
        if (across := possible & ((own > 0) != sides[0]).any(axis=1)).any():
            return tried[across][:STARTS]
        distances = np.where(possible, np.abs(own).min(axis=1), np.inf).reshape(len(x), -1)
        best = distances.argmin(axis=1)
        if not (gains := distances[rows, best] < left).any():
            return None if np.ptp(left) else seen[:0]
        x[gains] = tried.reshape(len(x), -1, x.shape[1])[rows, best][gains]
        left[gains] = distances[rows, best][gains]
    return None


def _at_marked_values(density: Density, base: Array, rng: np.random.Generator) -> Array:
    positions = [np.empty((0, len(base)))]
    for name, values in density.structure.branches.marked.items():
        values = rng.permutation(values[np.isfinite(values)])[:MOST_MARKED]
        size = density.spans[name].stop - density.spans[name].start
        for element in rng.permutation(size)[
            : ELEMENTS * (len(values) > 0 and not is_tied(density, name))
        ]:
            points = density.values(np.tile(base, (len(values), 1)))
            points[name] = points[name].copy()
            points[name].reshape(len(values), -1)[:, element] = values
            own = density.positions(points)
            positions.append(own[np.isfinite(density.log_density(own))])
    return np.vstack(positions)


def _on_each_step(density: Density, number: int, seen: Array) -> Array | None:
    """For the element that has the most steps. None if there are too many."""

    def arguments(positions: Array) -> Array:
        each = density.structure.branches.arguments(density.values(positions))[number]
        return each.reshape(len(positions), -1)

    values = np.nan_to_num(in_batches(density, arguments)(seen))
    element = np.ptp(values, axis=0).argmax()
    low, high = seen[values[:, element].argmin()], seen[values[:, element].argmax()]
    line = (low + high) / 2 + np.linspace(-STRETCH, STRETCH, LINE)[:, None] * (high - low) / 2
    line = np.where(discrete_mask(density), line.round(), line)
    along = np.floor(in_batches(density, lambda rows: arguments(rows)[:, element])(line))
    if not np.ptp(values[:, element]) <= MOST_STEPS:
        return None
    _, firsts, counts = np.unique(along, return_index=True, return_counts=True)
    middles = firsts + counts // 2
    return line[
        middles[np.argsort(np.abs(middles - LINE // 2))[: 2 * MOST_STEPS]].clip(max=LINE - 1)
    ]
