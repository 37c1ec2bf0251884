"""A user's claim, matched to the variables that it is about."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.claims import functions
from bayestwin.comparisons.claims.entry import ConditionalEntry, Entry, Part, Values
from bayestwin.comparisons.claims.protocol import Claimed, NotADistribution
from bayestwin.comparisons.claims.recognising import is_function, kind_of
from bayestwin.comparisons.words import setting

MAX_DIMENSION = 1000
Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Variables:
    """What a claim may name, in a model or in draws. `integers` is None if that is not known.
    `examples` gives plausible values of some of them, and `bounds` the range of each."""

    shapes: Shapes
    owner: str = "model"
    integers: Collection[str] | None = None
    examples: Callable[[Sequence[str]], Values] = lambda names: {}
    bounds: Mapping[str, Sequence[float]] = field(default_factory=dict)


def parse(claim: Any, variables: Variables) -> list[Entry]:
    """Raises ValueError unless every entry is a distribution that fits its variables."""
    if not isinstance(claim, Mapping) or not claim:
        raise ValueError(
            "claim must be a dict from variable names to distributions, "
            'such as {"w": stats.multivariate_normal(mean, covariance)}.'
        )
    covered = [parts_of(key, variables) for key in claim]
    if (size := sum(part.indices.size for own in covered for part in own)) > MAX_DIMENSION:
        raise ValueError(
            f"The claim covers {size:,} numbers, and the limit is {MAX_DIMENSION:,}. "
            'Claim a part of them, with a key such as "x[:100]".'
        )
    entries = []
    for parts, (key, given) in zip(covered, claim.items(), strict=True):
        with _about(key):
            if is_function(given):
                entries.append(_from_function(key, given, parts, variables))
            else:
                entries.append(Entry(parts, _adapted(given, parts, variables)))
    if not any(
        e.distribution.whitened_coordinates or not e.distribution.normalised for e in entries
    ):
        raise ValueError("The claim has no variance at all, so sampling cannot test it.")
    return entries


@contextmanager
def _about(key: Any) -> Iterator[None]:
    """Says which entry an error is about."""
    start = f"The claim for {key!r} cannot be used: "
    try:
        yield
    except ValueError as error:
        kind = NotADistribution if isinstance(error, NotADistribution) else ValueError
        raise kind(start + str(error).removeprefix(start)) from error


def _adapted(given: Any, parts: Sequence[Part], variables: Variables) -> Claimed:
    kind = kind_of(given)
    _require_whole_numbers(given)
    claimed = kind.adapt(given, _fitted_shape(kind.shape_of(given), parts, variables.owner))
    for part in parts:
        if variables.integers is not None and claimed.discrete != (part.name in variables.integers):
            its, theirs = ("discrete", "continuous")[:: 1 if claimed.discrete else -1]
            raise ValueError(
                f"it is {its}, but {part.name} is {theirs} in the model. Give a {theirs} "
                "distribution, or claim another variable."
            )
    return claimed


def _require_whole_numbers(given: Any) -> None:
    for one in given if isinstance(given, list | tuple) else [given]:
        if isinstance(getattr(one, "dist", one), stats.rv_discrete):
            values = np.append(getattr(getattr(one, "dist", one), "xk", 0), one.support())
            if (values[np.isfinite(values)] % 1).any():
                raise ValueError(
                    "it is discrete, but its values are not all whole numbers. Claim the whole "
                    "number from which they are computed, such as k for k/4."
                )


def _from_function(key: Any, function: Any, parts: Sequence[Part], variables: Variables) -> Entry:
    own, known = list(dict.fromkeys(part.name for part in parts)), list(variables.shapes)
    formula = functions.formula_of(function, own, known)
    named = list(formula.variables.values())
    given = [name for name in named if name not in own]
    examples = variables.examples([*own, *given])
    blank, integers = Entry(parts, None), variables.integers or ()  # type: ignore[arg-type]

    def typed(point: Mapping[str, Any]) -> dict[str, Any]:
        return {k: np.asarray(v, int if k in integers else float)[()] for k, v in point.items()}

    first = typed({name: values[0] for name, values in examples.items()})
    whole = all(part.indices.size == prod(part.whole) for part in parts)
    if len(given) == len(named) or not whole:
        given = named  # A part may be conditional on the rest of its own variable.

        def at(point: Mapping[str, Any]) -> Claimed:
            with _about(key):
                returned = formula(typed(point))
                try:
                    return _adapted(returned, parts, variables)
                except ValueError as error:
                    where = setting(typed({name: point[name] for name in given}))
                    raise type(error)(f"at {where}, {error}") from error

        def stacked(points: Values) -> Claimed:
            count, shape = len(points[given[0]]), parts[0].indices.shape
            padded = {
                k: points[k].reshape(count, *(variables.shapes[k] or (1,) * len(shape)))
                for k in given
            }
            returned = formula(typed(padded))
            if kind_of(returned).shape_of(returned) not in (
                (count, *shape),
                (count, *(1,) * len(shape)),
            ):
                raise ValueError("it takes one point at a time")
            return kind_of(returned).adapt(returned, (count, *shape))

    else:
        guessed = [p for p, name in formula.variables.items() if p != name]
        try:
            value = formula(first)
        except ValueError:
            if guessed:
                raise functions.unknown_parameter(guessed[0], known) from None
            raise
        if np.size(value) != 1 or np.asarray(value).dtype.kind not in "fi":
            if guessed and np.asarray(value).dtype.kind == "O":
                raise functions.unknown_parameter(guessed[0], [k for k in known if k not in own])
            raise ValueError(
                f"it takes {own[0]} itself, so it must return one number, the log density up to a "
                f"constant, but it returned a {type(value).__name__} of shape {np.shape(value)}. "
                "Sum its terms, or for a conditional take only the other variables."
            )

        def at(point: Mapping[str, Any]) -> Claimed:
            def log_density(row: Array) -> Any:
                placed = blank.put({name: examples[name][:1] for name in own}, row[None])
                return formula(typed({**point, **{k: v[0] for k, v in placed.items()}}))

            bounds = variables.bounds.get(own[0], (-np.inf, np.inf))
            return functions.Unnormalised(
                log_density, blank.pack(examples), own[0] in integers, bounds
            )

        def stacked(points: Values) -> Claimed:
            raise ValueError("it takes one point at a time")

    if not given:
        return Entry(parts, at(first))
    return ConditionalEntry(parts, at(first), given, at, stacked, examples)


def parts_of(key: Any, variables: Variables) -> list[Part]:
    parts = [_part(text, variables) for text in (key if isinstance(key, tuple) else (key,))]
    numbers = [(part.name, index) for part in parts for index in part.indices.flat]
    if not numbers or len(set(numbers)) < len(numbers):
        raise ValueError(f"The claim's key {key!r} must name each of its variables once.")
    return parts


def _part(key: Any, variables: Variables) -> Part:
    shapes = variables.shapes
    indexed = isinstance(key, str) and key not in shapes and re.fullmatch(r"(.+)\[(.*)\]", key)
    name = indexed[1] if indexed else key
    if name not in shapes:
        raise ValueError(
            f"The claim names {name!r}, which is not an unobserved variable of the "
            f"{variables.owner}. Choose from: {', '.join(shapes)}."
        )
    indices = np.arange(prod(shapes[name])).reshape(shapes[name])
    try:
        chosen = indices[tuple(map(_index, indexed[2].split(",")))] if indexed else indices
    except (ValueError, IndexError, TypeError):
        raise ValueError(
            f"The claim's key {key!r} is not a part of {name}, which has shape {shapes[name]}. "
            "Index it from 0, with whole numbers or slices."
        ) from None
    return Part(key, name, shapes[name], np.asarray(chosen))


def _index(text: str) -> int | slice:
    if ":" not in text:
        return int(text)
    return slice(*(int(end) if end.strip() else None for end in text.split(":")))


def _fitted_shape(shape: tuple[int, ...], parts: Sequence[Part], owner: str) -> tuple[int, ...]:
    size, alone = sum(part.indices.size for part in parts), len(parts) == 1
    wanted = parts[0].indices.shape if alone else (size,)
    # One scalar distribution may stand for every element of one variable.
    if (shape == () and alone) or shape == wanted:
        return wanted
    if shape == (size,) or prod(shape) == size == 1:
        return shape
    advice = " Draws are read as (chain, draw, ...)." if owner == "draws" else ""
    raise ValueError(
        f"it has shape {shape}, but in the {owner} {' and '.join(part.key for part in parts)} "
        f"{'has' if alone else 'together have'} shape {wanted}. Give it that shape.{advice}"
    )
