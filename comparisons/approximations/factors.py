"""A variational claim as factors that cover each of the model's numbers once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from math import prod
from typing import Any

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.approximations.families import (
    Blocks,
    Dirichlets,
    Gaussians,
    Tables,
    Unknown,
    Wisharts,
)
from bayestwin.comparisons.approximations.scalars import FreeForm, scalars_of
from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.kinds import scipy_frozen
from bayestwin.comparisons.claims.kinds.dirichlet import Dirichlet
from bayestwin.comparisons.claims.kinds.gaussian import Normal
from bayestwin.comparisons.claims.kinds.listed import Rows
from bayestwin.comparisons.claims.kinds.multinomial import Counts
from bayestwin.comparisons.claims.kinds.scipy_frozen import Frozen
from bayestwin.comparisons.claims.kinds.wishart import Wishart
from bayestwin.comparisons.claims.marginals import Listed
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.words import listed


@dataclass(frozen=True)
class Layout:
    """All the free variables' numbers, laid end to end in a row."""

    density: Density

    @cached_property
    def entry(self) -> Entry:
        return Entry.of({name: self.density.shapes[name] for name in self.density.free})

    @cached_property
    def start(self) -> Array:
        return self.entry.pack(self.density.values(self.density.start[None]))[0]

    def points(self, rows: Array) -> dict[str, Array]:
        shapes = {name: self.density.shapes[name] for name in self.density.free}
        parts = np.split(rows, np.cumsum([prod(shape) for shape in shapes.values()])[:-1], axis=1)
        return {k: x.reshape(len(rows), *shapes[k]) for k, x in zip(shapes, parts, strict=True)}

    def columns(self, entry: Entry) -> np.ndarray:
        return entry.pack(self.points(np.arange(float(len(self.start)))[None]))[0].astype(int)

    def of(self, names: Sequence[str]) -> np.ndarray:
        shapes = {name: self.density.shapes[name] for name in names}
        return self.columns(Entry.of(shapes)) if shapes else np.zeros(0, int)


@dataclass(frozen=True, eq=False)
class Piece:
    """Some of a factor's numbers, whose `columns` are (block, number). A conditional's is for one
    `setting` of what it is given."""

    factor: "Factor"
    blocks: Blocks
    columns: np.ndarray
    setting: Values | None = None


@dataclass(frozen=True, eq=False)
class Factor:
    """One that is not `is_claimed` is held still."""

    entry: Entry
    layout: Layout
    is_claimed: bool

    @cached_property
    def columns(self) -> np.ndarray:
        return self.layout.columns(self.entry)

    @cached_property
    def parents(self) -> np.ndarray:
        """The columns that it is conditional on."""
        names = self.layout.density.structure.depends_on(self.entry.given)
        return np.setdiff1d(self.layout.of(names), self.columns)

    @cached_property
    def pieces(self) -> list[Piece]:
        return self._pieces(self.entry.distribution, None)

    def pieces_at(self, row: Array) -> list[Piece]:
        given = self.layout.density.computed(self.layout.points(row[None]), self.entry.given)
        setting = {name: values[0] for name, values in given.items()}
        return self._pieces(self.entry.at(given, 0).distribution, setting)

    def _pieces(self, claimed: Claimed, setting: Values | None) -> list[Piece]:
        try:
            each = list(blocks_of(claimed))
        except ValueError as error:
            raise ValueError(
                f"The factor for {self.entry.title} cannot be used: {error}"
            ) from error
        columns = np.split(self.columns, np.cumsum([x.count * x.width for x in each])[:-1])
        pairs = zip(each, columns, strict=True)
        return [Piece(self, x, own.reshape(x.count, x.width), setting) for x, own in pairs]


def factors_of(
    claimed: Sequence[Entry], held: Sequence[Entry], fixed: np.ndarray, layout: Layout
) -> list[Factor]:
    """In an order in which each follows those that it is conditional on. The columns in `fixed` are
    held at given numbers. Raises ValueError unless every number is covered once."""
    free, labels = layout.density.free, layout.entry.labels
    for name in (name for entry in (*claimed, *held) for name in entry.names):
        if name not in free:
            raise ValueError(
                f"{name} is computed from other variables, so it has no factor of its own. Give "
                f"factors for the free variables: {listed(free)}."
            )
    waiting = [Factor(x, layout, True) for x in claimed] + [Factor(x, layout, False) for x in held]
    counts = np.bincount(np.concatenate([fixed, *(x.columns for x in waiting)]), None, len(labels))
    if twice := [labels[i] for i in np.flatnonzero(counts > 1)]:
        raise ValueError(f"More than one factor covers {listed(twice, 4)}. Give each number once.")
    if missing := [labels[i] for i in np.flatnonzero(counts == 0)]:
        raise ValueError(
            f"No factor covers {listed(missing, 4)}. Claim one, or hold one still with given=."
        )
    ordered: list[Factor] = []
    while waiting:
        known = np.concatenate([fixed, *(x.columns for x in ordered)])
        if not (ready := [x for x in waiting if np.isin(x.parents, known).all()]):
            raise ValueError(
                f"The factors for {listed([x.entry.title for x in waiting], 4)} are conditional on "
                "each other, so they are no joint distribution. Make one of them a marginal."
            )
        ordered, waiting = [*ordered, *ready], [x for x in waiting if x not in ready]
    return ordered


def blocks_of(claimed: Claimed) -> Iterator[Blocks]:
    """In the order of its coordinates. Neighbours of one family are taken together."""
    if isinstance(claimed, Listed):
        for _, alike in groupby(claimed.each, _family_of):
            yield from _from_list(list(alike))
    elif isinstance(claimed, Rows):
        for _, parts in groupby(claimed.parts, lambda part: (type(part), _total(part))):
            yield from _stacked(list(parts))
    else:
        yield from _stacked([claimed])


def _stacked(parts: Sequence[Any]) -> Iterator[Blocks]:
    first = parts[0]
    if isinstance(first, Normal):
        if not all(part.has_density for part in parts):
            raise ValueError("its covariance is singular. Give one that is positive definite.")
        yield Gaussians(
            *(np.array([getattr(x.core, k) for x in parts]) for k in ("mean", "cholesky"))
        )
    elif isinstance(first, Dirichlet):
        yield Dirichlets(np.array([part.concentration for part in parts]))
    elif _total(first) == 1:
        yield Tables(np.eye(first.dimension), np.array([part.given.mean() for part in parts]))
    elif len(parts) > 1:
        yield from (blocks for part in parts for blocks in blocks_of(part))
    elif isinstance(first, Frozen):
        yield _from_frozen(first)
    elif isinstance(first, Wishart):
        yield Wisharts(first)
    elif first.dimension == 1 and not first.discrete:
        yield FreeForm(first.marginal(0), first.logpdf)
    elif first.normalised and first.has_density:
        yield Unknown(first)
    else:
        raise ValueError(
            "it cannot be drawn from. Give a SciPy distribution, or one for each number."
        )


def _total(claimed: Claimed) -> int | None:
    return claimed.total if isinstance(claimed, Counts) else None


def _from_frozen(claimed: Frozen) -> Blocks:
    given: Mapping[str, Array] = claimed.parameters
    if claimed.family.name == "norm":
        return Gaussians(given["loc"][:, None], given["scale"][:, None, None])
    if claimed.family.name == "bernoulli" and not np.ptp(given["loc"]):
        values = given["loc"][0] + np.array([[0.0], [1.0]])
        return Tables(values, np.column_stack([1 - given["p"], given["p"]]))
    return scalars_of(claimed)


def _family_of(one: Any) -> object:
    family = getattr(one, "dist", one)
    return tuple(family.xk) if hasattr(family, "pk") else getattr(family, "name", id(one))


def _from_list(each: Sequence[Any]) -> Iterator[Blocks]:
    family = getattr(each[0], "dist", each[0])
    if hasattr(family, "pk"):
        probabilities = np.array([getattr(one, "dist", one).pk for one in each], float)
        yield Tables(np.asarray(family.xk, float)[:, None], probabilities)
    elif isinstance(family, stats.rv_continuous | stats.rv_discrete):
        own = [scipy_frozen.adapt(one, (1,)).parameters for one in each]
        yield _from_frozen(Frozen(family, {k: np.concatenate([x[k] for x in own]) for k in own[0]}))
    else:
        yield FreeForm(each[0], lambda x: each[0].logpdf(x[:, 0]))
