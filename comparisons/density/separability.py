"""Whether an entry of a claim has a density of its own in the model."""

import numpy as np

from bayestwin.comparisons.backends.coordinates import interleaved
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.density.conditional import Conditional
from bayestwin.comparisons.density.difference import FEWEST_USABLE
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.marginalised import (
    Marginalised,
    by_variable,
    numbers_in,
    numbers_of,
)

# The fewest pairs of points to try.
FEWEST_PAIRS = 24
# The sums must cancel to this fraction of their size. A divided entry is the user's arithmetic,
# which cancels less exactly than the model's own.
PRECISION, USERS_PRECISION = 1e-13, 1e-10


def is_separable(exploration: Exploration, target: Marginalised, entry: Entry) -> bool:
    """Whether, with what the entry is given held still, its density is a factor of the model's.

    It is if swapping the entry between two points leaves the sum of their log densities alone.
    A claim of marginals needs the same of each of them, so random subsets are swapped.
    """
    density, rng = target.density, exploration.rng
    if not set(entry.names) <= set(density.free):
        return False
    groups = entry.distribution.groups
    others = target.remaining & ~numbers_in(density, entry) & ~numbers_of(density, entry.given)
    if not (target.divided or target.summed):
        variables_in = density.structure.variables_in
        neighbours = {name for t in target.terms_with(entry.names) for name in variables_in(t)}
        others &= numbers_of(density, neighbours)
    if not others.any() and not groups.any():
        return True
    points, first, second = _pairs(exploration, target)
    is_other = by_variable(density, others)
    one = {name: x[first] for name, x in points.items()}
    two = {
        name: np.where(is_other[name], x[second], one[name]) if is_other[name].any() else one[name]
        for name, x in points.items()
    }
    own = entry.pack(points)
    swap = rng.random((len(first), groups.max() + 1))[:, groups] < (0.5 if groups.any() else 1)
    terms = np.array(
        [
            Conditional(target, entry, rest).terms(rows)
            for rest, a, b in ((one, first, second), (two, second, first))
            for rows in (own[a], np.where(swap, own[b], own[a]))
        ]
    )
    # An impossible point at a branch must stay impossible when it is shared out between two.
    is_possible = np.isfinite(terms).all(axis=2)
    if (np.isneginf(terms[0]).any(axis=1) & is_possible[1] & is_possible[3]).any():
        return False
    terms = terms[:, is_possible[0] & is_possible[2]]
    if terms.shape[1] < FEWEST_USABLE or not np.isfinite(terms).all():
        return False
    change = (terms[0] - terms[1] + terms[2] - terms[3]).sum(axis=1)
    precision = USERS_PRECISION if target.divided or target.summed else PRECISION
    return bool((np.abs(change) <= precision * (100 + np.abs(terms).sum(axis=(0, 2)))).all())


def _pairs(exploration: Exploration, target: Marginalised) -> tuple[Values, np.ndarray, np.ndarray]:
    """The exploration's many points, and rows of them, each paired with a base point. Those at the
    model's branches and discrete values come first, and so are all used unless the model is
    costly."""
    total, base_points = (
        len(exploration.widely[exploration.density.free[0]]),
        len(exploration.base_terms),
    )
    wanted = max(int(exploration.affordable(4 * target.relative_cost)), FEWEST_PAIRS)
    listed = min(base_points + len(exploration.listed), total)
    order = np.append(
        exploration.rng.permutation(listed)[: wanted // 2], exploration.rng.permutation(total)
    )
    first = np.resize(order, min(wanted, max(len(order), FEWEST_PAIRS)))
    ladders = [edge.ladder for edge in exploration.edges.with_mass]
    marked = interleaved(
        [exploration.peaks.positions, exploration.marked.values, exploration.marked.steps, *ladders]
    )[:wanted]
    extra = exploration.density.values(marked)
    points = {name: np.concatenate([x, extra[name]]) for name, x in exploration.widely.items()}
    first = np.append(first, total + np.arange(len(marked)))
    return points, first, exploration.rng.integers(base_points, size=len(first))
