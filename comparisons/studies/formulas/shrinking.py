"""From one setting at which a formula fails, to a small one and to what the slip depends on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from bayestwin.comparisons.studies.formulas.arguments import is_square, like, rounded, special
from bayestwin.comparisons.studies.formulas.variation import Group, Setting, Variation
from bayestwin.comparisons.words import short

# A setting's verdict, or None if the model or the formula cannot take it.
Judge = Callable[[Setting], str | None]
# A condition must make the formula right at this many fresh settings, of at most twice as many.
CONFIRMING = 4


@dataclass(frozen=True)
class Condition:
    """`impose` changes a setting so that `text` holds of it. It is `about` one argument."""

    about: str
    text: str
    impose: Callable[[Setting], Setting]


def shrink(failing: Setting, variation: Variation, judge: Judge) -> Setting:
    """Few observations, and each argument as in the example or else short, while it still fails."""
    example = variation.example
    for group in variation.groups:
        length = variation.length(failing, group)
        for fewer in (n for n in (2, 3, 5, 8, 20) if n < length):
            if judge(tried := variation.with_rows(failing, group, np.arange(fewer))) == "disagree":
                failing = tried
                break
    for name in example:
        for value in _simpler(name, failing, variation):
            if is_same(value, failing[name]):
                break
            if judge(tried := {**failing, name: value}) == "disagree":
                failing = tried
                break
    return failing


def right_only_when(
    failing: Setting,
    variation: Variation,
    judge: Judge,
    rng: np.random.Generator,
    example_passes: bool,
) -> str:
    """Conditions that repair this setting and fresh ones, in words; or nothing."""
    fresh = [variation.draw(rng) for _ in range(2 * CONFIRMING)]

    def repair(conditions: Sequence[Condition]) -> bool:
        passed = 0
        for setting in (failing, *fresh):
            for condition in conditions:
                setting = condition.impose(setting)
            verdict = judge(setting)
            passed += verdict == "agree"
            if verdict == "disagree" or not passed or passed > CONFIRMING:
                break
        return passed > CONFIRMING

    known = [c for c in _conditions(variation) if not example_passes or _holds(c, variation)]
    alone: dict[str, Condition] = {}
    for condition in known:
        if condition.about not in alone and repair([condition]):
            alone[condition.about] = condition
    if alone or not (example_passes and repair(known)):
        return ", or ".join(condition.text for condition in alone.values())
    for condition in known[::-1]:
        if repair(rest := [other for other in known if other is not condition]):
            known = rest
    return " and ".join(condition.text for condition in known)


def is_same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    try:
        return np.array_equal(first, second, equal_nan=True)
    except (TypeError, ValueError):
        return np.array_equal(first, second)


def differing(setting: Setting, variation: Variation) -> list[str]:
    """The arguments that are not as in the example, but for their length."""
    example = _example_as_long_as(setting, variation)
    return [name for name in example if not is_same(setting[name], example[name])]


def _example_as_long_as(setting: Setting, variation: Variation) -> Setting:
    example = variation.example
    for group in variation.groups:
        rows = np.arange(variation.length(setting, group)) % variation.length(example, group)
        example = variation.with_rows(example, group, rows)
    return example


def _simpler(name: str, failing: Setting, variation: Variation) -> Iterator[Any]:
    example = _example_as_long_as(failing, variation)
    yield example[name]
    if name in variation.domains:
        values = np.asarray(failing[name], float)
        if not values.ndim:
            yield like(example[name], 3 * np.sign(values))  # 2 is its own square's half.
        if not is_square(values) or np.allclose(values, values.T):
            yield from (like(example[name], rounded(values, digits)) for digits in (1, 2))


def _conditions(variation: Variation) -> Iterator[Condition]:
    example, groups = variation.example, variation.groups

    def with_length(setting: Setting, group: Group, length: int | Group) -> Setting:
        length = length if isinstance(length, int) else variation.length(setting, length)
        rows = np.arange(length) % variation.length(setting, group)
        return variation.with_rows(setting, group, rows)

    def changed(setting: Setting, name: str, change: Callable[[Any], Any]) -> Setting:
        return {**setting, name: like(example[name], change(np.asarray(setting[name], float)))}

    def copied(setting: Setting, name: str, other: str | None) -> Setting:
        return {**setting, name: setting[other] if other else example[name]}

    titles = [next((name for name, axis in g if axis is not None), g[0][0]) for g in groups]
    for i, (title, group) in enumerate(zip(titles, groups, strict=True)):
        about = f"len({title})"
        for other, before in zip(titles[:i], groups, strict=False):
            text = f"`{title}` is as long as `{other}`"
            yield Condition(about, text, partial(with_length, group=group, length=before))
        unit = "observation" if group in variation.rows else "column"
        for length in dict.fromkeys([variation.length(example, group), 1]):
            text = f"`{title}` has {length} {unit}{'s' * (length != 1)}"
            yield Condition(about, text, partial(with_length, group=group, length=length))
    varied = [name for name in example if name in variation.domains or variation.vary.get(name)]
    scalars = [name for name in varied if np.ndim(variation.arrays.get(name, [])) == 0]
    for name in varied:
        values = variation.arrays.get(name)
        for text, change in special(values) if values is not None else ():
            yield Condition(name, f"`{name}` {text}", partial(changed, name=name, change=change))
        if not any(slot[0] == name for group in groups for slot in group):
            text = f"`{name}` is {short(example[name])}"
            yield Condition(name, text, partial(copied, name=name, other=None))
    for other, name in combinations(scalars, 2):
        if example[name] == example[other]:
            text = f"`{other}` equals `{name}`"
            yield Condition(text, text, partial(copied, name=name, other=other))


def _holds(condition: Condition, variation: Variation) -> bool:
    """Whether the example meets it."""
    imposed = condition.impose(variation.example)
    return all(
        np.shape(imposed[name]) == values.shape
        and np.allclose(imposed[name], values, 0, 1e-9 * np.nanmax(np.abs(values)), equal_nan=True)
        for name, values in variation.arrays.items()
    )
