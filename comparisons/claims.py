"""A user's claim, matched to the variables that it is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from bayestwin.analytic.distribution import Array, Distribution
from bayestwin.comparisons.families import Marginals, convert, round_off, shape_of

MAX_DIMENSION = 1000
Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Piece:
    """One entry of a claim: a distribution over its variables, flattened and laid end to end."""

    shapes: Shapes
    distribution: Distribution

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
    def error(self) -> float:
        return round_off(self.distribution)

    @cached_property
    def score_labels(self) -> list[str]:
        """Score i belongs to this coordinate, given the coordinates of the scores before it."""
        gaussian = getattr(self.distribution, "core", self.distribution)
        if hasattr(gaussian, "free"):
            return [self.labels[i] for i in gaussian.free]
        point = self.distribution.sample(2, np.random.default_rng(0))
        return self.labels[: self.distribution.scores(point).shape[1]]

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The claimed mean and covariance, with NaN for what is not claimed or does not exist."""
        given: Any = self.distribution
        if hasattr(given, "covariance"):
            return given.mean, given.covariance
        marginals = [given.marginal(i) for i in range(given.dimension)]
        mean, sd = np.array([(marginal.mean(), marginal.std()) for marginal in marginals]).T
        if hasattr(given, "core"):
            return mean, given.core.covariance * np.outer(sd / given.core.sd, sd / given.core.sd)
        return mean, np.where(np.eye(len(mean)), sd**2, np.nan)

    @property
    def has_density(self) -> bool:
        gaussian = getattr(self.distribution, "core", self.distribution)
        return getattr(gaussian, "rank", None) in (None, getattr(gaussian, "dimension", None))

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


def parse(claim: Any, shapes: Shapes, owner: str = "model") -> list[Piece]:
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
    pieces = []
    for own, (key, given) in zip(covered, claim.items(), strict=True):
        try:
            pieces.append(Piece(own, convert(given, _fitted_shape(given, own, owner))))
        except ValueError as error:
            raise type(error)(f"The claim for {key!r} cannot be used: {error}") from error
    if not any(piece.score_labels for piece in pieces):
        raise ValueError("The claim has no variance at all, so sampling cannot test it.")
    return pieces


def scores(pieces: Sequence[Piece], posterior: Mapping[str, Array]) -> Array:
    """Draws as (chain, draw, score), where every score is N(0, 1) if the claim is right."""
    parts = []
    for piece in pieces:
        values = piece.pack(posterior)
        flat = piece.distribution.scores(values.reshape(-1, values.shape[-1]))
        parts.append(flat.reshape(*values.shape[:2], -1))
    # The bound keeps fourth powers finite, however wrong the claim is.
    return np.concatenate(parts, axis=-1).clip(-1e50, 1e50)


def score_correlation(pieces: Sequence[Piece]) -> Array:
    """What the claim says of the scores' correlations: NaN between separate entries."""
    blocks = [
        getattr(piece.distribution, "score_correlation", np.eye(len(piece.score_labels)))
        for piece in pieces
    ]
    return np.where(block_diag(*map(np.ones_like, blocks)), block_diag(*blocks), np.nan)


def is_marginal(piece: Piece) -> bool:
    return isinstance(piece.distribution, Marginals)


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


def _fitted_shape(given: Any, own: Shapes, owner: str) -> tuple[int, ...]:
    shape, size = shape_of(given), sum(map(prod, own.values()))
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
