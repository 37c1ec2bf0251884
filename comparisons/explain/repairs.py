"""Naming the cause of a difference: it is named only if making its repair removes the difference.

`check` takes its repairs from the files in `causes/`, and `check_equivalent` from its own.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

MOST_NAMED = 3
Named = TypeVar("Named")


@dataclass(frozen=True)
class Repair(Generic[Named]):
    """A hypothesis. `works` undoes the suspected `cause`, and says whether the difference is gone.
    Repairs with the same `slip` are ways of undoing one mistake."""

    cause: Named
    slip: Hashable
    works: Callable[[], bool]


def tested_causes(*tiers: Iterable[Repair[Named]]) -> list[Named]:
    """The causes whose repairs work, from the first tier that has any. Those cannot be told apart
    by these numbers, so each is given. A later tier would often fit too, but explains less."""
    for tier in tiers:
        by_slip: dict[Hashable, Named] = {}
        for repair in tier:
            if repair.slip not in by_slip and repair.works():
                by_slip[repair.slip] = repair.cause
        if by_slip:
            return list(by_slip.values())[:MOST_NAMED]
    return []
