"""What a user gave as an approximation: numbers, or a Gaussian, for whole variables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayestwin.analytic.arguments import finite
from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.kinds.gaussian import Normal
from bayestwin.comparisons.claims.kinds.listed import Rows
from bayestwin.comparisons.claims.kinds.scipy_frozen import Frozen
from bayestwin.comparisons.claims.parsing import Variables, parts_of
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.words import listed


def is_numbers(value: object) -> bool:
    try:
        return np.asarray(value).dtype.kind in "biuf"
    except ValueError:
        return False


def numbers_in(title: str, given: Any, variables: Variables) -> tuple[Entry, Array]:
    """Which numbers of the model these are, and their values laid end to end."""
    if not isinstance(given, Mapping) or not given:
        raise ValueError(
            f'{title} must be a dict from names to numbers, such as {{"w": [0.3, 1.2]}}.'
        )
    parts, values = [], []
    for key, value in given.items():
        own = parts_of(key, variables)
        if not is_numbers(value):
            raise ValueError(
                f"{title}[{key!r}] is a {type(value).__name__}: for this method, give a number "
                "or an array."
            )
        values.append(finite(f"{title}[{key!r}]", value))
        shape = own[0].indices.shape if len(own) == 1 else (sum(x.indices.size for x in own),)
        if values[-1].shape not in (shape, (np.prod(shape),)):
            raise ValueError(
                f"{title}[{key!r}] has shape {values[-1].shape}, but the model needs {shape}. "
                "Give it that shape."
            )
        parts += own
    return Entry(parts, None), np.concatenate(values, axis=None)  # type: ignore[arg-type]


def as_whole_variables(entry: Entry, values: Array, density: Density) -> tuple[Entry, Array]:
    """In the model's order. Raises ValueError unless they are whole, continuous, free variables."""
    for name in entry.names:
        if name in density.integers:
            raise ValueError(
                f"{name} is discrete, so it has no mode that a slope could find. Leave it out, "
                "and it "
                "is summed over."
            )
        if name not in density.free:
            raise ValueError(
                f"{name} is computed from other variables. Claim free ones "
                f"({listed(density.free)}), "
                f"or write the model with a prior on {name} itself."
            )
    whole = Entry.of({name: density.shapes[name] for name in density.free if name in entry.names})
    if sorted(entry.labels) != sorted(whole.labels):
        odd = [label for label in whole.labels if entry.labels.count(label) != 1]
        raise ValueError(
            f"The claim must give {listed(odd, 4)} once. Give each variable as a whole."
        )
    return whole, values[[entry.labels.index(label) for label in whole.labels]]


def centre_of(entries: Sequence[Entry], density: Density) -> tuple[Entry, Array]:
    """Of a claim that must be Gaussian."""
    for entry in entries:
        if entry.given or not _is_gaussian(entry.distribution):
            raise ValueError(
                f"The claim for {entry.title} is not a Gaussian, as Laplace's approximation is. "
                "Give "
                "stats.norm or stats.multivariate_normal."
            )
    parts = [part for entry in entries for part in entry.parts]
    means = np.concatenate([entry.distribution.moments[0] for entry in entries])
    return as_whole_variables(Entry(parts, None), means, density)  # type: ignore[arg-type]


def _is_gaussian(claimed: Claimed) -> bool:
    if isinstance(claimed, Rows):
        return all(map(_is_gaussian, claimed.parts))
    each = getattr(claimed, "each", ())
    if isinstance(claimed, Frozen):
        return bool(claimed.family.name == "norm")
    return isinstance(claimed, Normal) or (
        bool(each) and all(getattr(getattr(x, "dist", x), "name", "") == "norm" for x in each)
    )
