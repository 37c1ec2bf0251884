"""A list with one distribution for each element or row, and tables such as `rv_discrete`'s."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array, Marginal
from bayestwin.comparisons.claims.kinds.scipy_frozen import takes_vectors
from bayestwin.comparisons.claims.marginals import Listed, TabulatedMarginal
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.claims.recognising import is_function, kind_of


class Rows(Claimed):
    """Distributions laid end to end, with nothing claimed of how they vary together."""

    joint = False

    def __init__(self, parts: Sequence[Claimed]) -> None:
        self.parts, self._size = parts, parts[0].dimension
        self.dimension, self.discrete = len(parts) * self._size, parts[0].discrete
        self.error = max(part.error for part in parts)
        self.has_density = all(part.has_density for part in parts)
        self.circular = all(part.circular for part in parts)

    @property
    def groups(self) -> np.ndarray:
        each = [part.groups + i * self._size for i, part in enumerate(self.parts)]
        return np.unique(each, return_inverse=True)[1].ravel()

    @property
    def whitened_coordinates(self) -> list[int]:
        return [
            i * self._size + j
            for i, part in enumerate(self.parts)
            for j in part.whitened_coordinates
        ]

    @property
    def whitened_correlation(self) -> Array:
        return along_diagonal([part.whitened_correlation for part in self.parts])

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        means, covariances = zip(*(part.moments for part in self.parts), strict=True)
        return np.concatenate(means), along_diagonal(covariances)

    @property
    def mass_at_bounds(self) -> float:
        return max(part.mass_at_bounds for part in self.parts)

    def logpdf(self, points: Array) -> Array:
        return np.sum(self._each("logpdf", points), axis=0)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return np.hstack([part.sample(count, rng) for part in self.parts])

    def whitened(self, points: Array) -> Array:
        return np.hstack(self._each("whitened", points))

    def outside_support(self, points: Array) -> np.ndarray:
        return np.asarray(np.any(self._each("outside_support", points), axis=0))

    def snapped(self, points: Array) -> Array:
        return np.hstack(self._each("snapped", points))

    def marginal(self, index: int) -> Marginal:
        return self.parts[index // self._size].marginal(index % self._size)

    def _each(self, method: str, points: Array) -> list[Array]:
        columns = np.split(points, len(self.parts), axis=1)
        return [getattr(part, method)(x) for part, x in zip(self.parts, columns, strict=True)]


def shape_of(given: Any) -> tuple[int, ...] | None:
    if not isinstance(given, list | tuple):
        return () if _is_single(given) else None
    if not given or any(
        isinstance(one, int | float | np.number) or is_function(one) for one in given
    ):
        return None
    shapes = {kind_of(one).shape_of(one) for one in given}
    if len(shapes) > 1:
        raise ValueError("its distributions differ in shape. Give each its own entry.")
    return len(given), *shapes.pop()


def adapt(given: Any, shape: tuple[int, ...]) -> Claimed:
    each = list(given) if isinstance(given, list | tuple) else [given] * prod(shape)
    if all(map(_needs_no_adapter, each)):
        discrete = {isinstance(getattr(one, "dist", one), stats.rv_discrete) for one in each}
        claimed: Claimed = Listed(each, any(discrete))
    else:
        claimed = Rows([kind_of(one).adapt(one, kind_of(one).shape_of(one)) for one in each])
        discrete = {part.discrete for part in claimed.parts}  # type: ignore[attr-defined]
    if len(discrete) > 1:
        raise ValueError("it mixes discrete and continuous distributions. Give separate entries.")
    return claimed


def along_diagonal(matrices: Sequence[Array]) -> Array:
    """With NaN between them. SciPy's `block_diag` would import JAX, where that is installed."""
    ends = np.cumsum([0, *map(len, matrices)])
    whole = np.full((ends[-1], ends[-1]), np.nan)
    for first, last, matrix in zip(ends, ends[1:], matrices, strict=False):
        whole[first:last, first:last] = matrix
    return whole


def _is_frozen(given: Any) -> bool:
    return isinstance(getattr(given, "dist", None), stats.rv_continuous | stats.rv_discrete)


def _is_single(given: Any) -> bool:
    """A distribution of one number that has no array form."""
    if _is_frozen(given):
        return takes_vectors(given) and not np.shape(given.support()[1])
    return isinstance(given, TabulatedMarginal) or (
        isinstance(given, stats.rv_discrete) and hasattr(given, "pk")
    )


def _needs_no_adapter(given: Any) -> bool:
    """SciPy's von Mises repeats itself along the whole line, so its own methods will not do."""
    if _is_frozen(given):
        return given.dist.name != "vonmises" and not np.shape(given.support()[0])
    return _is_single(given)
