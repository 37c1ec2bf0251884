"""The settings at which a conditional is tested: values of all that it is given.

A formula can be right at most settings and wrong at a few, so many are screened with a handful of
points each. The screen accuses nobody. It only picks the settings that get a full comparison.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.edges import Edge
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.density.choosing import SAFE_MASS
from bayestwin.comparisons.density.conditional import Conditional
from bayestwin.comparisons.density.difference import PLAUSIBLE, gaps_by_row
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.marginalised import Marginalised

# This many settings always get a full comparison, and so do this many of the screen's suspects.
USUAL, SUSPECTS = 5, 6
# A claim's conditionals share this many screened settings, and each gets at least the second
# number. A SciPy distribution takes about a millisecond to build.
SCREENED, FEWEST_SCREENED = 1000, 200
# Draws from the claim at each screened setting. Three values that the model likes go with them.
DRAWN = 5


@dataclass(frozen=True)
class Screened:
    """`count` settings were tried. Each suspect is a setting with the values that showed a gap."""

    count: int
    suspects: Sequence[tuple[Values, Array]]


def usual_settings(exploration: Exploration) -> list[Values]:
    """Base points: plausible ones, and some from across the prior."""
    rows = np.unique(np.linspace(0, 0.7 * (len(exploration.base_terms) - 1), USUAL).astype(int))
    return [{name: x[row, None] for name, x in exploration.base_points.items()} for row in rows]


def at_edges(exploration: Exploration, entry: Entry) -> Iterator[tuple[Values, Array]]:
    """For each comparison that the entry takes part in: a setting at its edge, and values of the
    entry on both sides."""
    density = exploration.density
    by_branch: dict[int, Edge] = {}
    for edge in exploration.edges.with_mass:
        if not set(entry.names).isdisjoint(density.structure.variables_in(edge.branch.term)):
            by_branch.setdefault(id(edge.branch), edge)
    for edge in list(by_branch.values())[: 2 * SUSPECTS]:
        points, best = density.values(edge.ladder), density.log_density(edge.sides).argmax()
        yield (
            {name: x[best, None] for name, x in points.items()},
            entry.pack(density.computed(points, entry.names)),
        )


def screen(
    exploration: Exploration, target: Marginalised, entry: Entry, allowed: float, share: float
) -> Screened:
    """Raises ValueError if the user's function fails at a plausible setting."""
    density, rng = exploration.density, exploration.rng
    wanted = max(share * SCREENED, FEWEST_SCREENED) * exploration.effort
    wanted = min(wanted, exploration.affordable((DRAWN + 3) * target.relative_cost))
    settings = _settings(exploration, entry, max(int(wanted), USUAL))
    given, own = density.computed(settings, entry.given), entry.pack(settings)
    log_densities = density.log_density(density.positions(settings))
    usual = np.median(density.log_density(exploration.particles))
    rows, values, claims = [], [], []
    for row in range(len(own)):
        try:
            claimed = entry.at(given, row).distribution
            liked = own[[row, *rng.integers(len(own), size=2)]]
            tried = claimed.snapped(np.vstack([claimed.sample(DRAWN, rng), liked]))
        except ValueError:
            if log_densities[row] > usual - PLAUSIBLE and _is_ordinary(given, row):
                raise
            continue  # Far out in a vague prior, a right formula can overflow.
        if claimed.has_density:
            rows.append(row)
            values.append(_with_neighbours(tried) if claimed.discrete else tried)
            claims.append(claimed.log_density(values[-1]))
    if not rows:
        return Screened(0, [])
    bases = {name: x[rows].repeat(len(values[0]), axis=0) for name, x in settings.items()}
    log_q = np.array(claims)
    log_p = (
        Conditional(target, entry, bases).log_density(np.concatenate(values)).reshape(log_q.shape)
    )
    if not entry.distribution.normalised:  # It says nothing of where the model is zero.
        log_q[~np.isfinite(log_p)] = -np.inf
    reach = SAFE_MASS if entry.distribution.discrete else PLAUSIBLE
    gaps = np.minimum(gaps_by_row(log_p, log_q, reach), 1.0)
    suspect = np.flatnonzero(gaps > allowed)
    # The most plausible make the best examples, and the largest gaps are least often round-off.
    orders = np.argsort(-log_densities[rows][suspect]), np.argsort(-gaps[suspect])
    chosen = dict.fromkeys(i for order in orders for i in suspect[order[: SUSPECTS // 2]].tolist())
    suspects = [({k: x[rows[i], None] for k, x in settings.items()}, values[i]) for i in chosen]
    return Screened(len(rows), suspects)


def _settings(exploration: Exploration, entry: Entry, count: int) -> Values:
    """Different settings, in turn from the posterior, the prior, the discrete values, any draws and
    the model's branches. Discrete ones are often all used up before `count` is reached."""
    density, rng = exploration.density, exploration.rng
    sources = [exploration.particles, exploration.prior, exploration.listed, exploration.drawn]
    sources.append(exploration.at_branches)
    turns = np.concatenate([rng.permutation(len(source)) for source in sources])
    points = exploration.possible(np.vstack(sources)[np.argsort(turns, kind="stable")])
    given = density.computed(points, entry.given)
    flat = np.hstack([x.reshape(len(x), -1) for x in given.values()])
    rows = np.sort(np.unique(flat, axis=0, return_index=True)[1])[:count]
    return {name: x[rows] for name, x in points.items()}


def _is_ordinary(given: Values, row: int) -> bool:
    """Whether a formula could square and invert these numbers without overflow."""
    sizes = np.abs(np.concatenate([x[row].ravel() for x in given.values()]))
    return bool(((sizes == 0) | ((sizes > 1e-50) & (sizes < 1e50))).all())


def _with_neighbours(values: Array) -> Array:
    """Discrete draws are often all the same, which would compare nothing."""
    step = np.arange(values.shape[1]) == int(values.sum()) % values.shape[1]
    return np.vstack([values, values[0] + step, values[0] - step])
