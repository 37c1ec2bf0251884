"""The maximum of each part of a model alone: of the likelihood, and of each mixture's components.

Any of them may hold a mode that no climb from the prior would reach. Parts that depend on the same
variables are climbed at once. Each start then has one more coordinate, which does not move and says
which part it is climbing.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.branches import Branch
from bayestwin.comparisons.backends.coordinates import in_batches, mask_of
from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.density.modes import Surface, climb

# A part alone may have no maximum, so the log prior is added to it with this weight.
REST = 1e-3
# A mixture's components are also climbed for single rows of its data, up to so many.
ROWS = 24
# So many terms of the likelihood are climbed alone.
MOST_TERMS = 12
# So many parts are climbed whatever the work allowed, unless one would take this many times that.
FEWEST_PARTS, OVER_WORK = 4, 10
# So many points are made by mixing the coordinates of two peaks.
CROSSED = 64


@dataclass(frozen=True)
class Peaks:
    """Some may be impossible. The `crossed` ones mix their coordinates, since a mode may need the
    peaks of several parts together."""

    positions: Array
    crossed: Array
    unreached: Sequence[Branch] = ()


@dataclass(frozen=True)
class _Part:
    """The sum of some terms. Or, in the one term, a `component` of a `mixture`, in one `row` of its
    data or in all."""

    terms: Sequence[str]
    mixture: int | None = None
    component: int = 0
    row: int | None = None

    def value(self, terms: Values, components: Sequence[Array]) -> Array:
        if self.mixture is None:
            return np.sum([terms[name] for name in self.terms], axis=0)
        own = components[self.mixture][..., self.component]
        # A component may be impossible for some rows, as a point mass at zero is for other counts.
        return np.where(np.isneginf(own), 0, own).sum(1) if self.row is None else own[:, self.row]


@np.errstate(all="ignore")
def find_peaks(
    density: Density, seen: Array, work: float, with_terms: bool, rng: np.random.Generator
) -> Peaks:
    """Each climb is from the best of the positions `seen` for its part. One step of a group's
    climbs may take about this much `work`."""
    mixtures = density.structure.branches.mixtures
    groups: dict[frozenset[str], list[_Part]] = {}
    for part in _parts(density, seen, with_terms, rng):
        names = {name for term in part.terms for name in density.structure.variables_in(term)}
        groups.setdefault(frozenset(names - set(density.integers)), []).append(part)
    ends = [
        end
        for names, parts in groups.items()
        for end in _climbed(density, parts, names, seen, work)
    ]
    positions = np.reshape([position for _, position in ends], (-1, seen.shape[1]))
    climbed = {(part.mixture, part.component) for part, _ in ends}
    if not mixtures:
        return Peaks(positions, positions[:0])
    both = np.vstack([positions, seen])
    unreached = [
        Branch(mixtures[i].term, f"mixture's component {k}")
        for i, own in enumerate(_components(density, both))
        for k in range(own.shape[-1])
        if (i, k) not in climbed and not _shows(own, k)
    ]
    return Peaks(positions, _crossed(positions, seen[0], rng), unreached)


def _climbed(
    density: Density, parts: Sequence[_Part], moved: Collection[str], seen: Array, work: float
) -> list[tuple[_Part, Array]]:
    """The peak of each of the first few parts. Only the `moved` variables differ among them."""
    moving = mask_of(density, moved)
    size = int(moving.sum())
    each = (size**2 + size) * density.cost + size**3
    if not size or each > OVER_WORK * work:
        return []
    parts = parts[: max(int(work / each), FEWEST_PARTS)]
    objective, seen = _objective(density, parts, moved), np.where(moving, seen, seen[0])
    tried = np.column_stack(
        [np.tile(seen, (len(parts), 1)), np.arange(len(parts)).repeat(len(seen))]
    )
    best = np.nan_to_num(objective(tried), nan=-np.inf).reshape(len(parts), -1).argmax(axis=1)
    starts = tried[len(seen) * np.arange(len(parts)) + best]
    ends = climb(Surface(objective), starts, np.append(moving, False))
    ends.sort(key=lambda end: end.position[-1])
    return [(parts[int(end.position[-1])], end.position[:-1]) for end in ends]


def _parts(
    density: Density, seen: Array, with_terms: bool, rng: np.random.Generator
) -> list[_Part]:
    """The most important first."""
    owners = [branch.term for branch in density.structure.branches.mixtures]
    shapes = [x.shape[1:] for x in _components(density, seen[:1])]
    parts = [_Part([owners[i]], i, k) for i, (_, count) in enumerate(shapes) for k in range(count)]
    if with_terms and len(density.term_names) > 1:
        varies = np.ptp(density.terms(density.values(seen)), axis=0) > 0
        data = [
            k for k in compress(density.term_names, varies) if k not in (*density.spans, *owners)
        ]
        parts += [_Part(data)] * (len(data) > 1) + [_Part([name]) for name in data[:MOST_TERMS]]
    for i, (rows, count) in enumerate(shapes):
        chosen = rng.permutation(rows)[: ROWS * (rows > 1)].tolist()
        parts += [_Part([owners[i]], i, k, row) for row in chosen for k in range(count)]
    return parts


def _objective(
    density: Density, parts: Sequence[_Part], moved: Collection[str]
) -> Callable[[Array], Array]:
    priors = [name for name in density.term_names if name in moved]
    names = list(
        dict.fromkeys([*priors, *(k for x in parts if x.mixture is None for k in x.terms)])
    )
    has_components = any(part.mixture is not None for part in parts)

    def objective(rows: Array) -> Array:
        positions, numbers = rows[:, :-1], np.nan_to_num(rows[:, -1]).astype(int)
        terms = density.structure.some_terms(density.values(positions), names)
        components = _components(density, positions) if has_components else []
        values = REST * (terms[:, : len(priors)].sum(1) + density.jacobians(positions).sum(1))
        for number in np.unique(numbers):
            own = numbers == number
            by_name = dict(zip(names, terms[own].T, strict=True))
            values[own] += parts[number].value(by_name, [x[own] for x in components])
        return np.where(np.isfinite(positions).all(axis=1), values, -np.inf)

    return in_batches(density, objective)


def _components(density: Density, positions: Array) -> list[Array]:
    """For each mixture, as (point, row, component)."""
    branches = density.structure.branches
    each = branches.components(density.values(positions)) if branches.mixtures else []
    return [x.reshape(len(x), -1, x.shape[-1]) for x in each]


def _shows(components: Array, k: int) -> bool:
    """Whether one is large enough somewhere to change the sum, or else is always zero."""
    behind = components[..., k] - components.max(axis=-1)
    return bool((behind > np.log(REST)).any() or not np.isfinite(behind).any())


def _crossed(positions: Array, base: Array, rng: np.random.Generator) -> Array:
    """Each coordinate is taken from one of a few peaks that have moved it from the `base`."""
    if len(positions) < 2 or positions.shape[1] < 2:
        return positions[:0]
    crossed = np.tile(base, (CROSSED, 1))
    chances = rng.choice([0.5, 1], (CROSSED, 1))
    for _ in range(4):
        other = positions[rng.integers(len(positions), size=CROSSED)]
        is_taken = (other != base) & (rng.random(other.shape) < chances)
        crossed = np.where(is_taken, other, crossed)
    return crossed
