"""One entry of a claim: which numbers of the model it is about, and what it says of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy.special import erf

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.claims.protocol import Claimed, probit

Values = Mapping[str, Array]
# A conditional's dependence is tested on at most this many of the numbers that it is given.
MOST_GIVEN = 4


@dataclass(frozen=True)
class Part:
    """A `key` such as "x" or "x[19]": these flat `indices` of a variable of shape `whole`."""

    key: str
    name: str
    whole: tuple[int, ...]
    indices: np.ndarray


@dataclass(frozen=True)
class Entry:
    """A distribution over its parts, flattened and laid end to end."""

    parts: Sequence[Part]
    distribution: Claimed

    @staticmethod
    def of(shapes: Mapping[str, tuple[int, ...]]) -> Entry:
        """Whole variables laid end to end, with nothing claimed of them."""
        parts = [Part(k, k, v, np.arange(prod(v)).reshape(v)) for k, v in shapes.items()]
        return Entry(parts, None)  # type: ignore[arg-type]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(part.name for part in self.parts))

    @property
    def given(self) -> Sequence[str]:
        """The variables on which it is conditional."""
        return ()

    @property
    def title(self) -> str:
        keys = ", ".join(part.key for part in self.parts)
        keys = keys if len(self.parts) == 1 else f"({keys})"
        given = [f"the rest of {name}" if name in self.names else name for name in self.given]
        return f"{keys} | {', '.join(given)}" if given else keys

    @cached_property
    def labels(self) -> list[str]:
        return [
            _label(part.name, np.unravel_index(index, part.whole) if part.whole else ())
            for part in self.parts
            for index in part.indices.flat
        ]

    @cached_property
    def whitened_labels(self) -> list[str]:
        return [self.labels[i] for i in self.distribution.whitened_coordinates]

    @property
    def whitened_correlation(self) -> Array:
        return self.distribution.whitened_correlation

    def at(self, points: Values, row: int) -> Entry:
        """What it says when the variables that it is given are as in this row."""
        return self

    def pack(self, points: Values) -> Array:
        """Named arrays with any leading axes, as (..., coordinate)."""
        columns = []
        for part in self.parts:
            values = points[part.name]
            flat = values.reshape(*values.shape[: values.ndim - len(part.whole)], prod(part.whole))
            columns.append(flat if part.key == part.name else flat[..., part.indices.ravel()])
        return np.concatenate(columns, axis=-1)

    def put(self, points: Values, rows: Array) -> dict[str, Array]:
        """`points` with the entry's numbers replaced. A single point is repeated for each row."""
        placed = {k: _repeated(v, len(rows), k in self.names) for k, v in points.items()}
        edges = np.cumsum([part.indices.size for part in self.parts])
        for part, columns in zip(self.parts, np.split(rows, edges[:-1], axis=1), strict=True):
            placed[part.name].reshape(len(rows), -1)[:, part.indices.ravel()] = columns
        return placed

    def whitened(self, points: Values) -> tuple[Array, int]:
        """Coordinates that are N(0, 1) if it is right, and how many points it rules out."""
        rows = self.pack(points)
        return self.distribution.whitened(rows), int(self.distribution.outside_support(rows).sum())


@dataclass(frozen=True)
class ConditionalEntry(Entry):
    """`formula` takes one point and gives a distribution, of which `distribution` is an example.
    `stacked` takes many, and gives marginals for them all if the user's function can do that."""

    variables: Sequence[str]
    formula: Callable[[Mapping[str, Any]], Claimed]
    stacked: Callable[[Values], Claimed]
    examples: Values
    _medians: list[Array] = field(default_factory=list)

    @property
    def given(self) -> Sequence[str]:
        return self.variables

    def at(self, points: Values, row: int) -> Entry:
        return Entry(self.parts, self.formula({name: points[name][row] for name in self.given}))

    @cached_property
    def whitened_labels(self) -> list[str]:
        own = [self.labels[i] for i in self.distribution.whitened_coordinates]
        given = [label for label, _ in self._others]
        return own + [
            f"{what}{label} at high and low {other}"
            for other in given
            for what in ("", "the size of ")
            for label in own
        ]

    @property
    def whitened_correlation(self) -> Array:
        correlation = np.where(np.eye(len(self.whitened_labels)), 1.0, np.nan)
        own = self.distribution.whitened_correlation
        correlation[: len(own), : len(own)] = own
        return correlation

    def whitened(self, points: Values) -> tuple[Array, int]:
        """If it is right, z is independent of what is given. So z and its size stay N(0, 1) when
        their sign is flipped wherever a given number is below its median."""
        rows = self.pack(points)
        given = np.hstack([points[name].reshape(len(rows), -1) for name in self.given])
        z, outside = self._together(points, rows) or self._in_turn(points, rows, given)
        given = given[:, [column for _, column in self._others]]
        if not self._medians:
            self._medians.append(np.median(given, axis=0))
        size = probit(erf(np.abs(z) / 2**0.5))
        signs = np.where(given > self._medians[0], 1, -1).T[:, :, None]
        return np.hstack([z, *(sign * x for sign in signs for x in (z, size))]), outside

    @cached_property
    def _others(self) -> list[tuple[str, int]]:
        """The first numbers that it is given, other than its own, with their columns."""
        given = [x for name in self.given for x in labels(name, self.examples[name].shape[1:])]
        return [(x, i) for i, x in enumerate(given) if x not in self.labels][:MOST_GIVEN]

    def _together(self, points: Values, rows: Array) -> tuple[Array, int] | None:
        """One call for all the points, if that gives what calls for a few single ones do."""
        with suppress(ValueError):
            claimed, flat = self.stacked(points), rows.reshape(1, -1)
            if not claimed.joint and claimed.dimension == rows.size:
                for row in (0, len(rows) // 2, len(rows) - 1):
                    one = self.at(points, row).distribution.marginal(0).ppf([0.3, 0.9])
                    if not np.allclose(
                        one, claimed.marginal(row * rows.shape[1]).ppf([0.3, 0.9]), 1e-10, 0
                    ):
                        return None
                z = claimed.whitened(flat).reshape(rows.shape)
                return z, int(claimed.outside_support(flat).sum())
        return None

    def _in_turn(self, points: Values, rows: Array, given: Array) -> tuple[Array, int]:
        z, outside = np.empty((len(rows), len(self.distribution.whitened_coordinates))), 0
        _, which, counts = np.unique(given, axis=0, return_inverse=True, return_counts=True)
        for group in np.split(np.argsort(which.ravel(), kind="stable"), np.cumsum(counts)[:-1]):
            claimed = self.at(points, group[0]).distribution
            z[group] = claimed.whitened(rows[group])
            outside += int(claimed.outside_support(rows[group]).sum())
        return z, outside


def labels(name: str, shape: tuple[int, ...]) -> list[str]:
    return [_label(name, index) for index in np.ndindex(shape)]


def _label(name: str, index: Sequence[Any]) -> str:
    return f"{name}{list(map(int, index))}" if index else name


def _repeated(values: Array, count: int, is_changed: bool) -> Array:
    """Values that stay as they are need no copy."""
    if is_changed or len(values) not in (1, count):
        return np.repeat(values, count // len(values), axis=0)
    return np.broadcast_to(values, (count, *values.shape[1:]))
