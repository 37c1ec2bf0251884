"""Settings unlike the example in kind, where slips hide: other signs, zeros, ties, orders and
sizes.

Each corner changes one thing in a setting. The model decides whether that is allowed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import permutations, takewhile

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.studies.formulas.arguments import is_square, like
from bayestwin.comparisons.studies.formulas.variation import Group, Setting, Variation

# The kinds of corner, as a result names them.
KINDS = {
    "signs": "other signs",
    "zeros": "zeros",
    "ties": "ties",
    "orders": "other orders",
    "extremes": "values at their upper limit",
    "sizes": "values that are orders of magnitude larger or smaller",
    "many rows": "far more rows",
    "one row": "a single row",
    "columns": "other numbers of columns",
    "wide": "more columns than rows",
}
# An argument is taken this many times past every other number, so that each comparison between them
# goes both ways. It is moved by at least the second factor.
PAST, LEAST_FACTOR = 30, 1000
# Counts are taken to about this size, where a small integer type overflows but a cube fits 64 bits.
LARGE_COUNT = 5e5
# An upper limit is found to within this factor.
CLOSE = 1.05
# Numbers of rows, which are prime so that any batches leave some over. The largest is tried at
# which the model has at most this cost and these unknowns.
LENGTHS, MOST_COST, MOST_UNKNOWNS = (41, 151, 601, 2503), 3e5, 200
Change = Callable[[Array, np.random.Generator], Array]


@dataclass(frozen=True)
class Corner:
    """`impose` takes a setting into this corner. It is `about` one argument. If the model or
    the formula cannot take it, there may be a `milder` one."""

    kind: str
    about: str
    impose: Callable[[Setting, np.random.Generator], Setting]
    milder: Corner | None = None

    @property
    def is_extreme(self) -> bool:
        """Whether a right formula may overflow or lose its digits there."""
        return self.kind in ("sizes", "many rows")


def corners(variation: Variation) -> Iterator[Corner]:
    for name, domain in variation.domains.items():
        values = variation.arrays[name]
        # A negative index would only count from the other end.
        may_be_negative = values.dtype.kind not in "bu" and not (
            domain.whole and domain.most != np.inf
        )
        for kind, change in _changes(values, domain.whole, may_be_negative):
            yield Corner(kind, name, partial(_changed, variation, name, change))
        if domain.most != np.inf or not (domain.whole or is_square(values)):
            yield Corner("extremes", name, partial(_near_limit, variation, name))
    rows, columns = variation.rows, variation.columns
    for group in (group for group in rows if variation.is_resizable(group)):
        yield Corner("one row", group[0][0], partial(_resized, variation, group, 1))
        yield Corner("orders", group[0][0], partial(_shuffled, variation, group))
    for group in (group for group in columns if variation.is_resizable(group)):
        length = variation.length(variation.example, group)
        for width in sorted({1, length - 1, length + 1, length + 3} - {0, length}):
            yield Corner("columns", group[0][0], partial(_resized, variation, group, width))
        for row_group in (each for each in rows if variation.is_resizable(each)):
            yield Corner("wide", group[0][0], partial(_wide, variation, row_group, group))
    scalars = [name for name in variation.domains if not variation.arrays[name].ndim]
    # Of two numbers, either may be the larger, as successes and failures may.
    for name, other in permutations(scalars, 2):
        small, large = variation.arrays[name], variation.arrays[other]
        if 0 < 2 * small < large < 50 * small and variation.domains[name].whole and large % 1 == 0:
            yield Corner("orders", name, partial(_exchanged, variation, name, other))
    yield from _other_sizes(variation)
    for group in (group for group in rows if variation.is_resizable(group)):
        corner = None
        for length in takewhile(partial(_is_affordable, variation, group), LENGTHS):
            corner = Corner(
                "many rows", group[0][0], partial(_resized, variation, group, length), corner
            )
        yield from filter(None, [corner])


def _other_sizes(variation: Variation) -> Iterator[Corner]:
    sizes = {name: _sizes(values) for name, values in variation.arrays.items()}
    every = np.concatenate([[1.0], *sizes.values(), *map(_sizes, variation.constants)])
    for name in (name for name in variation.domains if len(sizes[name])):
        if variation.sets_shapes(name):
            continue
        up = max(PAST * every.max() / sizes[name].min(), LEAST_FACTOR)
        down = max(PAST * sizes[name].max() / every.min(), LEAST_FACTOR)
        ups = [PAST, up]
        if variation.domains[name].whole and up * sizes[name].max() < LARGE_COUNT / 10:
            ups.append(LARGE_COUNT / sizes[name].max())
        for factors in (ups, [1 / PAST, 1 / down]):
            corner = None
            for factor in factors:
                corner = Corner("sizes", name, partial(_scaled, variation, name, factor), corner)
            yield from filter(None, [corner])


def _sizes(values: np.ndarray) -> Array:
    sizes = np.abs(values[np.isfinite(values)].astype(float))
    return sizes[sizes > 0]


def _scaled(
    variation: Variation, name: str, factor: float, setting: Setting, rng: np.random.Generator
) -> Setting:
    """By a power of ten if it is large, so that the numbers stay short."""
    factor = factor if 1 / PAST <= factor <= PAST else 10.0 ** round(np.log10(factor))
    whole = np.round if variation.domains[name].whole else np.asarray
    return _changed(variation, name, lambda x, _: whole(factor * x), setting, rng)


def _is_affordable(variation: Variation, group: Group, length: int) -> bool:
    rows = np.arange(length) % variation.length(variation.example, group)
    density = variation.build(variation.with_rows(variation.example, group, rows))
    return bool(density and density.cost < MOST_COST and len(density.start) <= MOST_UNKNOWNS)


def _changes(
    values: np.ndarray, is_whole: bool, may_be_negative: bool
) -> Iterator[tuple[str, Change]]:
    if is_square(values):
        return
    if may_be_negative:
        yield "signs", lambda x, _: -np.abs(x) if (values >= 0).any() else np.abs(x)
    if values.size == 1:
        if is_whole:  # A scale of 0 is rarely allowed, and a mean of 0 hides slips.
            yield "zeros", lambda x, _: 0 * x
        return
    if may_be_negative:
        yield "signs", lambda x, _: np.abs(x) * (-1.0) ** np.arange(x.size).reshape(x.shape)
    yield "zeros", lambda x, rng: np.where(_some_rows(x, rng), 0, x)
    if is_whole:
        yield "zeros", lambda x, _: 0 * x
    yield "ties", lambda x, rng: np.where(_some_rows(x, rng), x[-1], x)
    yield "orders", lambda x, _: np.sort(x, axis=0)[::-1] if x.ndim == 1 else x[::-1]


def _some_rows(values: Array, rng: np.random.Generator) -> np.ndarray:
    """About a third of them, and always the first."""
    chosen = (rng.random(len(values)) < 1 / 3) | (np.arange(len(values)) == 0)
    return chosen.reshape(-1, *(1,) * (values.ndim - 1))


def _changed(
    variation: Variation, name: str, change: Change, setting: Setting, rng: np.random.Generator
) -> Setting:
    values = np.asarray(setting[name], float)
    changed = np.where(np.isfinite(values), change(values, rng), values) + 0.0
    return {**setting, name: like(variation.example[name], changed)}


def _near_limit(
    variation: Variation, name: str, setting: Setting, rng: np.random.Generator
) -> Setting:
    """As when nearly every trial is a success."""
    domain = variation.domains[name]
    most = np.asarray(setting[domain.most] if isinstance(domain.most, str) else domain.most, float)
    if np.isinf(most).all():
        most = _upper_limit(variation, name, setting, rng)
    high = most if domain.whole else 0.97 * most
    return _changed(variation, name, lambda x, _: high + 0 * x, setting, rng)


def _upper_limit(
    variation: Variation, name: str, setting: Setting, rng: np.random.Generator
) -> Array:
    """About the largest value that the model accepts, as π is for an angle. Raises ValueError if
    there seems to be none."""

    def accepts(value: float) -> bool:
        at_value = _changed(variation, name, lambda x, _: value + 0 * x, setting, rng)
        return variation.build(at_value) is not None

    low = float(np.nanmax(np.asarray(setting[name], float)))
    high = LEAST_FACTOR * low
    if not 0 < low < np.inf or accepts(high) or not accepts(low):
        raise ValueError(f"{name} has no upper limit")
    while high > CLOSE * low:
        middle = (low * high) ** 0.5
        low, high = (middle, high) if accepts(middle) else (low, middle)
    return np.array(low)


def _resized(
    variation: Variation, group: Group, length: int, setting: Setting, rng: np.random.Generator
) -> Setting:
    rows = np.arange(length) % variation.length(setting, group)
    return variation.redrawn(variation.with_rows(setting, group, rows), rng)


def _shuffled(
    variation: Variation, group: Group, setting: Setting, rng: np.random.Generator
) -> Setting:
    return variation.with_rows(setting, group, rng.permutation(variation.length(setting, group)))


def _wide(
    variation: Variation, rows: Group, columns: Group, setting: Setting, rng: np.random.Generator
) -> Setting:
    count = max(variation.length(variation.example, columns), 3) + 1
    return _resized(
        variation, rows, count - 2, _resized(variation, columns, count, setting, rng), rng
    )


def _exchanged(
    variation: Variation, name: str, other: str, setting: Setting, _: np.random.Generator
) -> Setting:
    example = variation.example
    return {
        **setting,
        name: like(example[name], example[other]),
        other: like(example[other], example[name]),
    }
