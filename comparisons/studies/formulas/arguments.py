"""One argument of a formula: which values are like its example, and drawing one of them."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayestwin.analytic.distribution import Array

# A number is multiplied or divided by up to REACH, and kept CLEAR of 0 and 1, where slips hide.
REACH, CLEAR = 4.0, 0.15
DIGITS = 3


@dataclass(frozen=True)
class Domain:
    """Values keep their sign, and are `whole` or not. Zeros may become negative if `signed`.
    `most` bounds their size; it is a number, or the name of another argument."""

    whole: bool
    signed: bool = True
    most: float | str = np.inf


def numbers(value: Any) -> np.ndarray | None:
    """None for what is not varied: text, a switch, a function, a masked or labelled array."""
    plain = int | float | np.number | list | tuple | range | pd.Series | pd.DataFrame
    if isinstance(value, bool) or not (isinstance(value, plain) or type(value) is np.ndarray):
        return None
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" and np.isfinite(array).any() else None


def flattened(arguments: Mapping[str, Any], whole: Container[str]) -> dict[str, Any]:
    """Each item of a dict becomes an argument, as `prior['sd']`, unless that dict is to stay
    `whole`."""
    flat: dict[str, Any] = {}
    for name, value in arguments.items():
        if isinstance(value, dict) and name not in whole:
            flat |= flattened({f"{name}[{key!r}]": x for key, x in value.items()}, whole)
        else:
            flat[name] = value
    return flat


def nested(name: str, example: Any, flat: Mapping[str, Any]) -> Any:
    """One argument, put together again from its `flattened` items."""
    if name in flat:
        return flat[name]
    return {key: nested(f"{name}[{key!r}]", x, flat) for key, x in example.items()}


def like(example: Any, values: Any) -> Any:
    """These values, typed as the example is wherever they can be."""
    values, dtype = np.asarray(values), np.asarray(example).dtype
    with np.errstate(invalid="ignore"):
        if dtype.kind == "f" or (values.astype(dtype) == values).all():
            values = values.astype(dtype)
    if isinstance(example, pd.Series | pd.DataFrame):
        index = example.index if len(values) == len(example) else None
        if isinstance(example, pd.Series):
            return pd.Series(values, index, name=example.name)
        frame = pd.DataFrame(values, index, example.columns)
        return frame.astype({c: t for c, t in example.dtypes.items() if is_whole(frame[c])})
    if isinstance(example, np.ndarray | np.number):
        return values[()]
    return tuple(values.tolist()) if isinstance(example, tuple) else values.tolist()


def is_whole(values: Any) -> bool:
    return not (np.nan_to_num(np.asarray(values, float), posinf=0, neginf=0) % 1).any()


def is_square(values: np.ndarray) -> bool:
    """Whether it is a covariance, a precision or a Cholesky factor of one."""
    if values.ndim != 2 or not 1 < len(values) == values.shape[1] or np.isnan(values).any():
        return False
    if np.allclose(values, values.T, atol=0):
        return bool(np.linalg.eigvalsh(values.astype(float))[0] > 0)
    return bool((np.diag(values) > 0).all() and not np.triu(values, 1).any())


def resized(values: np.ndarray, axis: int, rows: np.ndarray) -> np.ndarray:
    """With these rows, which may repeat. A square matrix becomes diagonal, to stay valid."""
    return np.diag(np.diag(values)[rows]) if is_square(values) else values.take(rows, axis)


def drawn(
    name: str, near: np.ndarray, domain: Domain, most: Any, rng: np.random.Generator
) -> Array:
    """Other values, of the shape and about the size of those `near`."""
    if is_square(near):
        return _matrix(name, near.astype(float), domain.whole, rng)
    near = near.astype(float)
    if near.ndim and near.shape[-1] > 1 and _is_simplex(near):
        values = rng.integers(1, 10, near.shape)
        return values / values.sum(axis=-1, keepdims=True)
    most = np.broadcast_to(most, near.shape)
    if near.ndim != 2 or domain.most != np.inf:
        return _column(near, domain, most, rng)
    # The columns of a table have their own kinds, and an intercept's stays as it is.
    return np.column_stack(
        [x if (x == 1).all() and np.ptp(near) else _column(x, domain, np.inf, rng) for x in near.T]
    )


def special(values: np.ndarray) -> Iterator[tuple[str, Any]]:
    """Special cases in which slips hide, the mildest first: in words, and as a change of values."""
    if is_square(values):
        yield "is diagonal", lambda x: np.diag(np.diag(x))
        yield "is the identity", lambda x: np.eye(len(x))
        return
    every = "all " * bool(values.ndim)
    if values.size > 1:
        yield "has mean 0", lambda x: x - np.nanmean(x, axis=0) * (np.ptp(x, axis=0) != 0)
        yield "has equal elements", lambda x: np.full_like(x, x.flat[0])
    yield f"is {every}0", np.zeros_like
    yield f"is {every}1", np.ones_like


def rounded(values: Any, digits: int = DIGITS) -> Array:
    """To so many digits of their spread, or of their size if they have none."""
    size = np.nanmax(values) - np.nanmin(values) or np.nanmax(np.abs(values))
    return np.round(values, digits - 1 - int(np.floor(np.log10(size or 1))))


def _column(near: Array, domain: Domain, most: Any, rng: np.random.Generator) -> Array:
    known = near[np.isfinite(near)]
    if not known.size:
        return near
    size, spread, factor = np.abs(known).max(), np.ptp(known), REACH ** rng.uniform(-1, 1)
    sign = 1 if known.min() >= 0 else -1 if known.max() <= 0 else 0
    if not size:  # Zeros say nothing of a scale, nor of a sign.
        values = rng.uniform(0.3, REACH, near.shape)
        values *= rng.choice([-1, 1], near.shape) if domain.signed else 1
    elif spread and (not sign or np.abs(known).min() > REACH * spread):
        centre = known.mean() + spread * rng.choice([-1, 1]) * rng.uniform(0.3, 1.5)
        values = centre + factor * spread * rng.uniform(-0.5, 0.5, near.shape)
    else:
        within = rng.uniform(0.1, 1.2, near.shape) if near.size > 1 else 1
        values = sign * size * factor * within
    if domain.whole:
        # Counts may be 0 or 1 again, but a lone number or a constant must get away from those.
        least = np.abs(known).min().clip(max=1) if spread else 2
        values = np.sign(values) * (least + np.floor(np.abs(values) + rng.random(near.shape) * 2))
        inside = np.floor(rng.random(near.shape) * (np.minimum(most, 1e15) + 1))
    else:
        values = np.where(np.abs(np.abs(values) - 1) < CLEAR, values * (1 + 3 * CLEAR), values)
        inside = rng.uniform(CLEAR / 2, 1 - CLEAR / 2, near.shape) * np.minimum(most, 1e15)
    if sign:
        values = np.where(size > 0, sign * np.abs(values), values)
    values = np.where(np.abs(values) < np.add(most, domain.whole), values, np.sign(values) * inside)
    values = values if domain.whole else _typed(values)
    if near.ndim == 1 and len(near) > 2 and spread and (np.diff(known) >= 0).all():
        values = np.sort(values) if np.ptp(most) == 0 or np.isinf(most).all() else values
    return np.where(np.isfinite(near), values, near)


def _typed(values: Array) -> Array:
    """Short numbers, for a counterexample that can be read. Different ones stay different."""
    for digits in range(DIGITS, 16):
        short = np.vectorize(lambda x, digits=digits: float(f"{x:.{digits}g}"))(values)
        if len(np.unique(short)) == len(np.unique(values)):
            return short
    return values


def _is_simplex(values: Array) -> bool:
    return bool((values > 0).all() and np.allclose(values.sum(axis=-1), 1, 0, 1e-9))


def _matrix(name: str, near: Array, whole: bool, rng: np.random.Generator) -> Array:
    """Correlated, with unequal variances. An identity can only be told for a factor or for a
    correlation matrix by its name."""
    size = len(near)
    factor = not np.allclose(near, near.T, atol=0) or re.search(r"(?i)chol|tril|^L$", name)
    lower = np.tril(rng.choice([-2, -1, 1, 2], (size, size)), -1) + np.diag(
        rng.integers(2, 5, size) + size // 3
    )
    matrix = (lower if factor else lower @ lower.T).astype(float)
    if whole:
        return matrix
    if re.search(r"(?i)corr", name) and not factor:
        return matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
    scale = np.diag(near) / np.diag(matrix).mean() * REACH ** rng.uniform(-1, 1)
    return matrix * (scale[:, None] if factor else np.sqrt(np.outer(scale, scale)))
