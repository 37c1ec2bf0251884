"""The bound and its natural gradient, by a product of each unit's rule.

A product over all the units would be far too large. So each term of the model is taken alone, and
is first probed to see how it is put together. Units that it only adds up share one axis of the
product, and take turns. If each of its elements depends on just one of them, as each observation
depends on its own label, they move at once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import prod

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.approximations import rules
from bayestwin.comparisons.approximations.factors import Factor, Layout, Piece
from bayestwin.comparisons.approximations.rules import Key, TooLarge, Unit
from bayestwin.comparisons.backends.protocol import MOST_HELD

# A term is probed at so many random points. What is less than this fraction of it is round-off.
PROBES, ROUND_OFF = 4, 1e-10
# For one term: the most numbers computed, and the most that are kept.
MOST_WORK, MOST_KEPT = 3e9, 3e7
# From rows of the layout to a term's elements, as (row, element).
Term = Callable[[Array], Array]


@dataclass(frozen=True)
class Estimate:
    """`steps` are by key, as (term, block, statistic). The last term is −log q."""

    bound: float
    steps: Mapping[Key, Array]
    pieces: Mapping[Key, Piece]


@dataclass(frozen=True)
class _Group:
    """Units that are alike, with the `piece` that they are the blocks of."""

    units: Sequence[Unit]
    piece: Piece | None = None

    @property
    def columns(self) -> np.ndarray:
        return np.concatenate([unit.columns for unit in self.units])


@dataclass(frozen=True)
class _Axis:
    """Its units take turns, after a row in which none has moved. With `owners`, which has a unit's
    number or −1 for each of the term's elements, they all move at once."""

    units: Sequence[Unit]
    owners: np.ndarray | None = None

    def rows(self, anchor: Array) -> tuple[np.ndarray, Array]:
        columns = np.concatenate([unit.columns for unit in self.units])
        if self.owners is not None:
            return columns, np.hstack([unit.nodes for unit in self.units])
        rows = np.tile(anchor, (self._ends[-1], 1))
        for unit, first, last in zip(self.units, self._ends, self._ends[1:], strict=False):
            rows[first:last, unit.columns] = unit.nodes
        return columns, rows[:, columns]

    @property
    def weights(self) -> Array:
        """As (row, element)."""
        if self.owners is not None:
            return np.column_stack([unit.weights for unit in self.units])[:, self.owners]
        return np.concatenate([[1 - len(self.units)], *(x.weights for x in self.units)])[:, None]

    def by_unit(self, values: Array) -> list[Array]:
        """From (row, element), the term at each unit's nodes, up to a constant."""
        if self.owners is not None:
            return [values[:, self.owners == i].sum(axis=1) for i in range(len(self.units))]
        return np.split(values.sum(axis=1), self._ends[:-1])[1:]

    @property
    def _ends(self) -> np.ndarray:
        return np.cumsum([1, *(len(unit.nodes) for unit in self.units)])


def by_rules(
    factors: Sequence[Factor], layout: Layout, base: Array, order: int, rng: np.random.Generator
) -> Estimate:
    """`base` has the numbers that no factor covers. A rule for one number has about `order` nodes.
    Raises TooLarge."""
    density, groups = layout.density, _groups(factors, base, order, rng)
    steps: dict[Key, Array] = {}
    pieces: dict[Key, Piece] = {}

    def record(term: int, unit: Unit, values: Array) -> None:
        for own in unit.slopes:
            shape = len(density.term_names) + 1, own.piece.blocks.count, own.piece.blocks.size
            pieces[own.key] = own.piece
            steps.setdefault(own.key, np.zeros(shape))[term, own.block] += own.matrix @ (
                values - values[0]
            )

    bound = 0.0
    for unit in (unit for group in groups for unit in group.units):
        bound -= float(unit.weights @ unit.log_q)
        record(-1, unit, -unit.log_q)
    anchors = _anchors(groups, base, rng)
    for number, name in enumerate(density.term_names):
        used = layout.of(list(density.structure.variables_in(name)))
        term = partial(_elements, layout, name)
        axes = _axes(term, [x for x in groups if np.isin(x.columns, used).any()], anchors, rng)
        values = _on_grid(term, axes, anchors[0, 0], density.cost)
        bound += float(_averaged(values, axes, None).sum())
        for i, axis in enumerate(axes):
            for unit, own in zip(axis.units, axis.by_unit(_averaged(values, axes, i)), strict=True):
                record(number, unit, own)
    return Estimate(float(bound), steps, pieces)


def _groups(
    factors: Sequence[Factor], base: Array, order: int, rng: np.random.Generator
) -> list[_Group]:
    """A conditional and all that it is given make one unit."""
    families: list[list[Factor]] = []
    for factor in factors:
        related = [x for x in families if any(np.isin(f.columns, factor.parents).any() for f in x)]
        members = {factor, *(each for family in related for each in family)}
        families = [x for x in families if x not in related]
        families.append([each for each in factors if each in members])
    groups = []
    for family in families:
        if family[-1].entry.given:
            groups.append(_Group([rules.nested(family, base, rng)]))
        else:
            groups += [_Group(rules.separate(x, order, rng), x) for x in family[0].pieces]
    return groups


def _anchors(groups: Sequence[_Group], base: Array, rng: np.random.Generator) -> Array:
    """Pairs of rows, as (2, probe, column), which have each unit at two different nodes. In the
    very first, each is at its heaviest."""
    anchors = np.tile(base, (2, PROBES, 1))
    for unit in (unit for group in groups for unit in group.units):
        count = len(unit.nodes)
        first = np.append(unit.weights.argmax(), rng.integers(count, size=PROBES - 1))
        second = (first + rng.integers(1, max(count, 2), PROBES)) % count
        anchors[..., unit.columns] = unit.nodes[[first, second]]
    return anchors


def _elements(layout: Layout, name: str, rows: Array) -> Array:
    return layout.density.structure.pointwise(layout.points(rows), name).reshape(len(rows), -1)


def _axes(
    term: Term, groups: Sequence[_Group], anchors: Array, rng: np.random.Generator
) -> list[_Axis]:
    level = term(anchors[0])

    def changes(each: Sequence[np.ndarray]) -> Array:
        """When each set of columns moves to the other anchor, as (set, probe, element)."""
        if len(each) * PROBES * max(level.shape[1], anchors.shape[2]) > MOST_KEPT:
            raise TooLarge
        rows = np.tile(anchors[0], (len(each), 1, 1))
        for i, columns in enumerate(each):
            rows[i][:, columns] = anchors[1][:, columns]
        return term(np.concatenate(rows)).reshape(len(each), *level.shape) - level

    def adds_up(whole: Array, parts: Array) -> bool:
        size = np.abs(level) + np.abs(parts).sum(axis=0)
        return bool((np.abs(whole - parts.sum(axis=0)) <= ROUND_OFF * (1 + size)).all())

    axes, rest = [], []
    for group in groups:
        if len(group.units) > 1:
            *each, whole = changes([*(unit.columns for unit in group.units), group.columns])
            touches = np.any(each, axis=1)
            if touches.sum(axis=0).max() <= 1 and adds_up(whole, np.array(each)):
                axes.append(_Axis(group.units, np.where(touches.any(0), touches.argmax(0), -1)))
                continue
            if group.piece and not adds_up(whole, np.array(each)):
                group = _Group([rules.together([group.piece], rng)])
        rest.append(group)
    pairs = list(combinations(range(len(rest)), 2))
    sets = [x.columns for x in rest] + [
        np.append(rest[i].columns, rest[j].columns) for i, j in pairs
    ]
    found = changes(sets) if pairs else level
    apart = {x for k, x in enumerate(pairs) if adds_up(found[len(rest) + k], found[list(x)])}
    shared: list[list[int]] = []
    for j in range(len(rest)):
        if (own := next((x for x in shared if all((i, j) in apart for i in x)), None)) is None:
            shared.append(own := [])
        own.append(j)
    return axes + [_Axis([unit for j in own for unit in rest[j].units]) for own in shared]


def _on_grid(term: Term, axes: Sequence[_Axis], anchor: Array, cost: float) -> Array:
    """With an axis for each of `axes`, and a last one for the elements if they must stay apart."""
    placed = [axis.rows(anchor) for axis in axes]
    shape, elements = [len(rows) for _, rows in placed], term(anchor[None]).shape[1]
    are_apart = any(axis.owners is not None for axis in axes)
    if prod(shape) * cost > MOST_WORK or prod(shape) * elements**are_apart > MOST_KEPT:
        raise TooLarge
    parts, step = [], max(MOST_HELD // max(len(anchor), elements), 1)
    for first in range(0, prod(shape), step):
        numbers = np.arange(first, min(first + step, prod(shape)))
        rows = np.tile(anchor, (len(numbers), 1))
        for (columns, own), index in zip(
            placed, np.unravel_index(numbers, shape or 1), strict=False
        ):
            rows[:, columns] = own[index]
        parts.append(term(rows) if are_apart else term(rows).sum(axis=1, keepdims=True))
    return np.concatenate(parts).reshape(*shape, -1)


def _averaged(values: Array, axes: Sequence[_Axis], kept: int | None) -> Array:
    """The expectation along every axis but one."""
    for i in (i for i in reversed(range(len(axes))) if i != kept):
        values = (np.moveaxis(values, i, -2) * axes[i].weights).sum(axis=-2)
    return values
