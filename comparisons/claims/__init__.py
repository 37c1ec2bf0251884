"""A user's claim, matched to the variables that it is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.claims.kinds import kind_of
from bayestwin.comparisons.claims.protocol import Claimed

MAX_DIMENSION = 1000
Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Entry:
    """One entry of a claim: a distribution over its variables, flattened and laid end to end."""

    shapes: Shapes
    distribution: Claimed

    @property
    def names(self) -> list[str]:
        return list(self.shapes)

    @property
    def title(self) -> str:
        return self.names[0] if len(self.names) == 1 else f"({', '.join(self.names)})"

    @cached_property
    def labels(self) -> list[str]:
        return [label for name, shape in self.shapes.items() for label in labels(name, shape)]

    @cached_property
    def whitened_labels(self) -> list[str]:
        return [self.labels[i] for i in self.distribution.whitened_coordinates]

    def pack(self, points: Mapping[str, Array]) -> Array:
        """Named arrays with any leading axes, as (..., coordinate)."""
        parts = [
            points[name].reshape(*points[name].shape[: points[name].ndim - len(shape)], -1)
            for name, shape in self.shapes.items()
        ]
        return np.concatenate(parts, axis=-1)

    def unpack(self, rows: Array) -> dict[str, Array]:
        edges = np.cumsum([prod(shape) for shape in self.shapes.values()])
        parts = zip(self.shapes.items(), np.split(rows, edges[:-1], axis=1), strict=True)
        return {name: part.reshape(len(rows), *shape) for (name, shape), part in parts}


def labels(name: str, shape: tuple[int, ...]) -> list[str]:
    return [f"{name}{list(index)}" if shape else name for index in np.ndindex(shape)]


def parse(claim: Any, shapes: Shapes, owner: str = "model") -> list[Entry]:
    """Raises ValueError unless every entry is a distribution that fits variables in `shapes`."""
    if not isinstance(claim, Mapping) or not claim:
        raise ValueError(
            "claim must be a dict from variable names to distributions, "
            'such as {"w": stats.multivariate_normal(mean, covariance)}.'
        )
    covered = [_covered(key, shapes, owner) for key in claim]
    if (size := sum(prod(shape) for own in covered for shape in own.values())) > MAX_DIMENSION:
        raise ValueError(
            f"The claim covers {size:,} numbers, and the limit is {MAX_DIMENSION:,}. "
            "Claim a part of them through a Deterministic."
        )
    entries = []
    for own, (key, given) in zip(covered, claim.items(), strict=True):
        try:
            kind = kind_of(given)
            shape = _fitted_shape(kind.shape_of(given), own, owner)
            entries.append(Entry(own, kind.adapt(given, shape)))
        except ValueError as error:
            raise type(error)(f"The claim for {key!r} cannot be used: {error}") from error
    if not any(entry.whitened_labels for entry in entries):
        raise ValueError("The claim has no variance at all, so sampling cannot test it.")
    return entries


def whitened(entries: Sequence[Entry], posterior: Mapping[str, Array]) -> Array:
    """Draws as (chain, draw, coordinate), where each is N(0, 1) if the claim is right."""
    parts = []
    for entry in entries:
        values = entry.pack(posterior)
        flat = entry.distribution.whitened(values.reshape(-1, values.shape[-1]))
        parts.append(flat.reshape(*values.shape[:2], -1))
    # The bound keeps fourth powers finite, however wrong the claim is.
    return np.concatenate(parts, axis=-1).clip(-1e50, 1e50)


def whitened_correlation(entries: Sequence[Entry]) -> Array:
    """What the claim says of their correlations: NaN between separate entries."""
    blocks = [entry.distribution.whitened_correlation for entry in entries]
    return np.where(block_diag(*map(np.ones_like, blocks)), block_diag(*blocks), np.nan)


def _covered(key: Any, shapes: Shapes, owner: str) -> Shapes:
    names = key if isinstance(key, tuple) else (key,)
    for name in names:
        if name not in shapes:
            raise ValueError(
                f"The claim names {name!r}, which is not an unobserved variable of the {owner}. "
                f"Choose from: {', '.join(shapes)}."
            )
    if not names or len(set(names)) < len(names):
        raise ValueError(f"The claim's key {key!r} must name each of its variables once.")
    return {name: shapes[name] for name in names}


def _fitted_shape(shape: tuple[int, ...], own: Shapes, owner: str) -> tuple[int, ...]:
    size = sum(map(prod, own.values()))
    wanted = next(iter(own.values())) if len(own) == 1 else (size,)
    # One scalar distribution may stand for every element of one variable.
    if (shape == () and len(own) == 1) or shape == wanted:
        return wanted
    if shape == (size,) or prod(shape) == size == 1:
        return shape
    advice = " Draws are read as (chain, draw, ...)." if owner == "draws" else ""
    raise ValueError(
        f"it has shape {shape}, but in the {owner} {' and '.join(own)} "
        f"{'has' if len(own) == 1 else 'together have'} shape {wanted}.{advice}"
    )
