"""A list with one scalar distribution for each element, and `stats.rv_discrete(values=...)`."""

from math import prod
from typing import Any

from scipy import stats

from bayestwin.comparisons.claims.marginals import Listed, Tabulated


def shape_of(given: Any) -> tuple[int, ...] | None:
    if isinstance(given, list | tuple):
        return (len(given),) if given and all(map(_is_scalar, given)) else None
    return () if _is_table(given) else None


def adapt(given: Any, shape: tuple[int, ...]) -> Listed:
    each = list(given) if isinstance(given, list | tuple) else [given] * prod(shape)
    discrete = {isinstance(getattr(one, "dist", one), stats.rv_discrete) for one in each}
    if len(discrete) > 1:
        raise ValueError("it mixes discrete and continuous distributions. Give separate entries.")
    return Listed(each, discrete.pop())


def _is_table(given: Any) -> bool:
    return isinstance(given, Tabulated) or (
        isinstance(given, stats.rv_discrete) and hasattr(given, "pk")
    )


def _is_scalar(given: Any) -> bool:
    if isinstance(getattr(given, "dist", None), stats.rv_continuous | stats.rv_discrete):
        return not getattr(given.support()[0], "shape", ())
    return _is_table(given)
