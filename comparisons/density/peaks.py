"""The maximum of each part of a model alone: of the likelihood, and of each mixture's components.

Any of them may hold a mode that no climb from the prior would reach. All are climbed at once. Each
start has one more coordinate, which does not move and says which part it is climbing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.branches import Branch
from bayestwin.comparisons.backends.coordinates import discrete_mask, in_batches
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.density.modes import Surface, climb

# A part alone may have no maximum, so the whole log density is added to it with this weight.
REST = 1e-3
# A mixture's components are also climbed for single rows of its data, up to so many.
ROWS = 24
# So many points are made by mixing the coordinates of two peaks.
CROSSED = 64


@dataclass(frozen=True)
class Peaks:
    """`crossed` mix their coordinates, for a mixture whose rows have variables of their own."""

    positions: Array
    crossed: Array
    unreached: Sequence[Branch] = ()


@dataclass(frozen=True)
class _Part:
    """Some of the terms, or if there is a `mixture`, one of its components in some of its rows."""

    columns: Sequence[int]
    mixture: int | None = None
    row: int | None = None

    def value(self, terms: Array, components: Sequence[Array]) -> Array:
        if self.mixture is None:
            return terms[:, self.columns].sum(axis=1)
        own = components[self.mixture][..., self.columns[0]]
        # A component may be impossible for some rows, as a point mass at zero is for other counts.
        return np.where(np.isneginf(own), 0, own).sum(1) if self.row is None else own[:, self.row]


@np.errstate(all="ignore")
def find_peaks(
    density: Density, seen: Array, count: int, with_terms: bool, rng: np.random.Generator
) -> Peaks:
    """By at most `count` climbs, each from the best of the positions `seen` for its part."""
    mixtures = density.structure.branches.mixtures
    parts = _parts(density, seen, with_terms, rng)[:count]
    climbed, positions = set(), seen[:0]
    if parts:
        objective = _objective(density, parts)
        tried = np.column_stack(
            [np.tile(seen, (len(parts), 1)), np.arange(len(parts)).repeat(len(seen))]
        )
        best = np.nan_to_num(objective(tried), nan=-np.inf).reshape(len(parts), -1).argmax(axis=1)
        starts = tried[len(seen) * np.arange(len(parts)) + best]
        ends = climb(Surface(objective), starts, np.append(~discrete_mask(density), False))
        ends.sort(key=lambda end: end.position[-1])
        positions = np.reshape([end.position[:-1] for end in ends], (-1, seen.shape[1]))
        done = [parts[int(end.position[-1])] for end in ends]
        climbed = {(part.mixture, part.columns[0]) for part in done}
    if not mixtures:
        return Peaks(positions, positions[:0])
    both = np.vstack([positions, seen])
    unreached = [
        Branch(mixtures[i].term, f"component {k} of the mixture")
        for i, own in enumerate(_components(density, both))
        for k in range(own.shape[-1])
        if (i, k) not in climbed and not _shows(own, k)
    ]
    return Peaks(positions, _crossed(positions, rng), unreached)


def _parts(
    density: Density, seen: Array, with_terms: bool, rng: np.random.Generator
) -> list[_Part]:
    """The most important first."""
    shapes = [x.shape[1:] for x in _components(density, seen[:1])]
    parts = [_Part([k], i) for i, (_, count) in enumerate(shapes) for k in range(count)]
    data = [i for i, name in enumerate(density.term_names) if name not in density.spans]
    if with_terms and 0 < len(data) < len(density.term_names):
        parts += [_Part(data), *(_Part([i]) for i in data if len(data) > 1)]
    for i, (rows, count) in enumerate(shapes):
        chosen = rng.permutation(rows)[: ROWS * (rows > 1)].tolist()
        parts += [_Part([k], i, row) for row in chosen for k in range(count)]
    return parts


def _objective(density: Density, parts: Sequence[_Part]) -> Callable[[Array], Array]:
    def objective(rows: Array) -> Array:
        positions, numbers = rows[:, :-1], np.nan_to_num(rows[:, -1]).astype(int)
        terms, components = (
            density.terms(density.values(positions)),
            _components(density, positions),
        )
        values = REST * (terms.sum(axis=1) + density.jacobians(positions).sum(axis=1))
        for number in np.unique(numbers):
            own = numbers == number
            values[own] += parts[number].value(terms[own], [x[own] for x in components])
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


def _crossed(positions: Array, rng: np.random.Generator) -> Array:
    if len(positions) < 2 or positions.shape[1] < 2:
        return positions[:0]
    first, second = positions[rng.integers(len(positions), size=(2, CROSSED))]
    return np.where(rng.random(first.shape) < 0.5, first, second)
