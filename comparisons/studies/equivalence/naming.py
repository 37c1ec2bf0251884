"""Which variables two models share, and the user's `mapping` from the first's to the second's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.words import setting

EXAMPLE = 'mapping=lambda v: {"sd": v["variance"] ** 0.5}'


@dataclass(frozen=True)
class Translation:
    """`function` takes one point of the first model, with the variables in `integers` as such. It
    gives the second's variables in `shapes`. Those that it `passed` on untouched, where it was
    tried, are listed with their old names. If it `only_renames`, no number ever changes."""

    function: Callable[[Mapping[str, Any]], Any]
    shapes: Mapping[str, tuple[int, ...]]
    integers: Sequence[str]
    passed: Mapping[str, str]
    only_renames: bool

    def old_name(self, name: str) -> str | None:
        """What the first model calls one of the second's variables. None if it is computed."""
        if name not in self.shapes:
            return name
        return self.passed[name] if self.only_renames else None

    @np.errstate(all="ignore")
    def __call__(self, points: Values) -> dict[str, Array]:
        """NaN at a point so far out that the function's arithmetic refuses it."""
        if self.only_renames:
            return self.function(points)
        count = len(next(iter(points.values())))
        mapped = {name: np.full((count, *shape), np.nan) for name, shape in self.shapes.items()}
        for row in range(count):
            point = _point(points, row, self.integers)
            try:
                values = self.function(point)
                for name, column in mapped.items():
                    column[row] = values[name]
            except (ArithmeticError, ValueError):
                continue
            except Exception as error:
                raise _raised(error, point) from error
        return mapped


def translation_of(mapping: Any, first: Density, second: Density, typical: Array) -> Translation:
    """Raises ValueError unless the mapping works at these `typical` positions of the first."""
    function = mapping
    if isinstance(mapping, Mapping) and all(isinstance(x, str) for x in mapping.values()):
        function = lambda values: {new: values[old] for old, new in mapping.items()}  # noqa: E731
    elif not callable(mapping):
        raise ValueError(
            f"mapping is a {type(mapping).__name__}: give a function from a dict of the first "
            f"model's values to a dict of the second's, as in {EXAMPLE}, or a dict of new names."
        )
    points = first.values(typical, list(first.shapes))
    passed = []
    for row in range(len(typical)):
        point = _point(points, row, first.integers)
        try:
            with np.errstate(all="ignore"):
                values = function(point)
        except Exception as error:
            raise _raised(error, point) from error
        if not isinstance(values, Mapping) or not values.keys() & second.shapes.keys():
            raise ValueError(
                "mapping must return a dict with some of the second model's variables "
                f"({', '.join(second.shapes)}), as in {EXAMPLE}."
            )
        if unknown := values.keys() - {*first.shapes, *second.shapes}:
            raise ValueError(
                f"mapping returned {min(map(repr, unknown))}, which the second model does not "
                f"have. Choose from: {', '.join(second.shapes)}."
            )
        shapes = {name: np.shape(values[name]) for name in second.shapes if name in values}
        for name, shape in shapes.items():
            if shape != second.shapes[name]:
                raise ValueError(
                    f"mapping gives {name} the shape {shape}, but in the second model it has the "
                    f"shape {second.shapes[name]}. Return it in that shape."
                )
            if np.isnan(np.asarray(values[name], float)).any():
                raise ValueError(
                    f"mapping gives NaN for {name} at {setting(point)}. It must give a number "
                    "wherever the first model has mass."
                )
        given = _point(points, row, first.integers)
        passed.append(
            {
                (new, old)
                for new in shapes
                for old, x in point.items()
                if values[new] is x and np.array_equal(x, given[old])
            }
        )
    always = dict(set.intersection(*passed))
    return Translation(function, shapes, first.integers, always, function is not mapping)


def shared_names(
    first: Density, second: Density, names: Any, translation: Translation | None
) -> tuple[list[str], list[str]]:
    """The names to compare, and all that the two have in common with the same shape. Raises
    ValueError unless each of the former is in both, with one shape."""
    shapes = dict(first.shapes)
    if translation:
        renamed = translation.passed.values() if translation.only_renames else ()
        shapes = {k: x for k, x in shapes.items() if k not in renamed} | dict(translation.shapes)
    common = [name for name in second.shapes if name in shapes]
    if names is None and not common:
        raise ValueError(
            f"The models have no variable in common: the first has {', '.join(first.shapes)}, and "
            f"the second {', '.join(second.shapes)}. Give them the same names, or say how they "
            f"correspond, as in {EXAMPLE}."
        )
    wanted = common if names is None else [names] if isinstance(names, str) else names
    if not (
        isinstance(wanted, Sequence | set) and wanted and all(isinstance(n, str) for n in wanted)
    ):
        raise ValueError(f"names is {names!r}: give a list of variables, such as {common[:2]}.")
    for name in wanted:
        for title, own in (("first", shapes), ("second", second.shapes)):
            if name not in own:
                close = get_close_matches(name, own, 1)
                raise ValueError(
                    f"The {title} model has no variable {name!r}. "
                    + (f"Did you mean {close[0]!r}?" if close else f"It has: {', '.join(own)}.")
                    + " Record it as a deterministic variable, or give it in a mapping."
                )
        if shapes[name] != second.shapes[name]:
            raise ValueError(
                f"{name} has the shape {shapes[name]} in the first model and {second.shapes[name]} "
                "in the second. Give a mapping that transposes or reshapes it, or leave it out of "
                "names."
            )
    alike = [name for name in common if shapes[name] == second.shapes[name]]
    return [name for name in alike if name in wanted], alike


def label_orders(
    first: Density, second: Density, translation: Translation | None
) -> dict[str, np.ndarray]:
    """For each variable whose labels or dimensions the two models have in different orders: which
    of the first's numbers is at each place in the second's. Otherwise, places are matched."""
    orders = {}
    for name, shape in second.shapes.items():
        is_mapped = translation and name in translation.shapes
        own = translation.passed.get(name) if translation and is_mapped else name
        if own is None or first.shapes.get(own) != shape:
            continue
        places = order = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        own_axes, other_axes = first.structure.coordinates(own), second.structure.coordinates(name)
        dims, other_dims = ([dim for dim, _ in axes] for axes in (own_axes, other_axes))
        if len(set(dims)) == len(shape) and set(dims) == set(other_dims):
            turned = [dims.index(dim) for dim in other_dims]
            if order.transpose(turned).shape == shape:
                order, own_axes = order.transpose(turned), [own_axes[i] for i in turned]
        for axis, ((_, ours), (_, theirs)) in enumerate(zip(own_axes, other_axes, strict=False)):
            if (
                ours is not None
                and theirs is not None
                and len(set(ours) & set(theirs)) == shape[axis]
            ):
                order = order.take(list(map(list(ours).index, theirs)), axis)
        if (order != places).any():
            orders[name] = order.ravel()
    return orders


def not_one_to_one() -> ValueError:
    return ValueError(
        "mapping is not one to one: it takes different values of the first model to the same "
        "values of the second, or cannot reach all of the second's. Give one that can be inverted. "
        "To compare a summary such as a square, record it in both models and give it in names."
    )


def _point(points: Values, row: int, integers: Sequence[str]) -> dict[str, Any]:
    return {k: np.array(x[row], int if k in integers else float)[()] for k, x in points.items()}


def _raised(error: Exception, point: Mapping[str, Any]) -> ValueError:
    return ValueError(
        f"mapping raised {type(error).__name__} ({error}) at {setting(point)}. It gets a dict of "
        f"the first model's values ({', '.join(point)}), and must return a dict of the second's."
    )
