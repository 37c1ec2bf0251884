"""Settings like an example. The model is asked what it accepts; the formula has no say in that."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, islice
from typing import Any

import numpy as np

from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.starts import starts_of
from bayestwin.comparisons.studies.formulas.arguments import (
    Domain,
    drawn,
    is_square,
    is_whole,
    like,
    numbers,
    resized,
)

Setting = Mapping[str, Any]
Vary = Mapping[str, Callable[[np.random.Generator], Any] | None]
# An argument and one of its axes. With no axis, the argument is the length itself.
Slot = tuple[str, int | None]
Group = Sequence[Slot]
MOST_SUBSETS, LARGEST = 64, 200


class Variation:
    """`build` gives a setting's density, or None if the model refuses it. Each of `groups` is the
    slots that must change length together: a number of observations, which is one of `rows`, or
    of the model's unknowns, which is one of `columns`."""

    def __init__(
        self, example: Setting, vary: Vary, build: Callable[[Setting], Density | None]
    ) -> None:
        self.example, self.vary, self.build = example, vary, build
        arrays = {name: numbers(value) for name, value in example.items()}
        self.arrays = {name: values for name, values in arrays.items() if values is not None}
        self._density = build(example)
        self.rows, self.columns = self._find_groups()
        self.groups = [*self.rows, *self.columns]
        lengths = {name for group in self.groups for name, axis in group if axis is None}
        self.domains = {
            name: self._find_domain(name)
            for name in self.arrays
            if name not in lengths and name not in vary
        }

    def length(self, setting: Setting, group: Group) -> int:
        name, axis = group[0]
        return int(setting[name] if axis is None else np.shape(setting[name])[axis])

    def with_rows(self, setting: Setting, group: Group, rows: np.ndarray) -> Setting:
        """With these of a group's observations, which may repeat."""
        changed = dict(setting)
        for name, axis in group:
            values = len(rows) if axis is None else resized(np.asarray(changed[name]), axis, rows)
            changed[name] = like(self.example[name], values)
        return changed

    def draw(self, rng: np.random.Generator, share: float = 1.0, sized: bool = True) -> Setting:
        """The example, with each argument changed with probability `share`. Unless it is `sized`,
        the numbers of observations stay."""
        own = {name: _called(name, how, rng) for name, how in self.vary.items() if how}
        setting = self.example
        for group in self.rows:
            before = self.length(setting, group)
            given = [slot for slot in group if slot[0] in self.vary]
            with suppress(
                IndexError, TypeError
            ):  # If `vary` gave another shape, the model objects.
                after = self.length({**setting, **own}, given) if given else before
                after = self._other_length(before, rng) if sized and not given else after
                setting = self.with_rows(setting, group, np.sort(np.arange(after) % before))
        return self.redrawn({**setting, **own}, rng, share)

    @property
    def constants(self) -> list[np.ndarray]:
        """The fixed parameters of the example's distributions, which may be written into it."""
        assert self._density
        structure = self._density.structure
        names = [
            name for name in (*self._density.free, *structure.observed) if structure.family(name)
        ]
        return [x for name in names for x in structure.parameters(name) if x is not None]

    def sets_shapes(self, name: str) -> bool:
        """Whether it is a whole number on which the model's size depends, as a degree is."""
        assert self._density
        if self.arrays[name].ndim or not self.domains[name].whole:
            return False
        other = self.build({**self.example, name: like(self.example[name], self.arrays[name] + 1)})
        return not other or (other.shapes, other.cost) != (self._density.shapes, self._density.cost)

    def is_resizable(self, group: Group) -> bool:
        return not any(name in self.vary for name, _ in group)

    def redrawn(self, setting: Setting, rng: np.random.Generator, share: float = 1.0) -> Setting:
        """With other values of the same shapes, for each argument with probability `share`."""
        changed = dict(setting)
        for name in sorted(self.domains, key=lambda name: isinstance(self.domains[name].most, str)):
            domain = self.domains[name]
            if isinstance(domain.most, str) or rng.random() < share:
                most = changed[domain.most] if isinstance(domain.most, str) else domain.most
                with suppress(ValueError):
                    values = drawn(name, np.asarray(changed[name]), domain, most, rng)
                    changed[name] = like(self.example[name], values)
        return changed

    def _other_length(self, before: int, rng: np.random.Generator) -> int:
        """Never so few that a formula which needs more rows than columns would break."""
        widths = [n for values in self.arrays.values() for n in values.shape[1:] if n != before]
        least = min(before, 2 * max(widths, default=2) + 2)
        return int(np.exp(rng.uniform(*np.log([least, max(least + 10, min(2 * before, LARGEST))]))))

    def _find_groups(self) -> tuple[list[list[Slot]], list[list[Slot]]]:
        """The smallest sets of slots that can grow by one: those that add an observation as they
        do, and those that add only to the unknowns."""
        assert self._density
        observed, shapes = _lengths(self._density), self._density.shapes
        groups: list[list[Slot]] = []
        gapped = [len(x) for x in self.arrays.values() if x.ndim and np.isnan(x).any()]
        widths = {size for name in self._density.free for size in shapes[name]}
        # A design matrix may have one column fewer than there are weights, for the intercept.
        widths |= {size for values in self.arrays.values() for size in values.shape[1:]}
        # A plain function does not show its data, so any change in its density may be a new row.
        if is_opaque := not self._density.structure.family(self._density.free[0]):
            widths |= {len(values) for values in self.arrays.values() if values.ndim}
        adds_rows: dict[Slot, bool] = {}
        for length in sorted({*observed, *gapped, *widths}):
            slots: list[Slot] = [
                (name, axis)
                for name, values in self.arrays.items()
                for axis, size in enumerate(values.shape[: 1 if is_square(values) else None])
                if size == length
            ]
            slots += [
                (name, None)
                for name, values in self.arrays.items()
                if not values.ndim and values.dtype.kind in "iu" and values == length
            ]
            rows = np.arange(length + 1) % length
            own: list[list[Slot]] = []
            unused: list[Slot] = []
            subsets = (c for size in range(len(slots)) for c in combinations(slots, size + 1))
            for subset in islice(subsets, MOST_SUBSETS):
                if not any(slot in group for slot in subset for group in [*own, unused]):
                    density = self.build(self.with_rows(self.example, subset, rows))
                    if density is None:
                        continue
                    is_same, is_wider = _same(density, self._density), density.shapes != shapes
                    is_longer = _lengths(density) != observed or (
                        is_opaque and not is_wider and not is_same
                    )
                    if is_longer or is_wider:
                        own.append(list(subset))
                        adds_rows[subset[0]] = is_longer
                    elif len(subset) == 1 and is_same:
                        unused += subset  # Only the formula takes it, as it might n.
            if own and not adds_rows[own[0][0]]:  # Short arrays often match a width by chance.
                unused = [slot for slot in unused if slot[1] is None]
            groups += [own[0] + unused, *own[1:]] if own else []
        return (
            [group for group in groups if adds_rows[group[0]]],
            [group for group in groups if not adds_rows[group[0]]],
        )

    def _find_domain(self, name: str) -> Domain:
        assert self._density
        values = self.arrays[name]
        domain = Domain(values.dtype.kind != "f")
        if is_square(values):
            return domain
        size, last = np.nanmax(np.abs(values)), np.isfinite(values)
        sign = -1 if np.nanmax(values) <= 0 < size else 1

        def tried(changed: Any, others: Setting | None = None) -> Density | None:
            changed = like(self.example[name], np.where(last, changed, values))
            return self.build({**self.example, **(others or {}), name: changed})

        if not domain.whole and is_whole(values):  # PyMC cuts a fraction off a count, silently.
            density = tried(values + 0.25 * sign)
            domain = Domain(not density or _same(density, self._density))
        if not size:
            domain = replace(domain, signed=bool(tried(-1) if domain.whole else tried(-0.5)))
        is_data = any(np.array_equal(values, x) for x in self._density.structure.observed.values())
        if values.dtype.kind == "b" or (
            domain.whole and size == 1 and values.std() and not is_data
        ):
            return replace(domain, most=1)
        if domain.whole:
            # The successes are bounded by the trials, and an index by what it indexes.
            for other, bound in self.arrays.items():
                fits = other != name and bound.shape in ((), values.shape) and is_whole(bound)
                if not (fits and (values <= bound).all()) or tried(bound + 1) or not tried(bound):
                    continue
                # It is no coincidence only if raising the bound makes room.
                if tried(bound + 1, {other: like(self.example[other], bound + 1)}):
                    return replace(domain, most=other)
        if (domain.whole or size <= 1) and not tried(sign * (np.ceil(size or 1) + 1)):
            return replace(domain, most=max(size, 1))
        return domain


def _called(name: str, how: Callable[[np.random.Generator], Any], rng: np.random.Generator) -> Any:
    try:
        return how(rng)
    except Exception as error:
        raise ValueError(
            f"vary[{name!r}] raised {type(error).__name__} ({error}). Give a function that takes "
            "a NumPy Generator and returns one value."
        ) from error


def _lengths(density: Density) -> list[int]:
    return [len(data) for data in density.structure.observed.values() if np.ndim(data)]


def _same(first: Density, second: Density) -> bool:
    one, other = (d.terms(d.values(starts_of(d)[:1])) for d in (first, second))
    return first.shapes == second.shapes and np.array_equal(one, other)
