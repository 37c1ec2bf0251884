"""Positions at the values that a model singles out, and on every step of what it rounds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.branches import Branch
from bayestwin.comparisons.backends.coordinates import discrete_mask, in_batches, is_tied
from bayestwin.comparisons.backends.protocol import Density

# Each step is a branch. With more than this many in the prior's range, it is not reached.
MOST_STEPS = 300
# Steps are sought along a line of so many points, this many times as long as the prior's range.
LINE, STRETCH = 4000, 1.6
# So many of a variable's marked values are tried, in each of so many of its elements.
MOST_MARKED, ELEMENTS = 2000, 8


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
    return Marked(_at_marked_values(density, base, rng), np.vstack(steps), unreached)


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
