"""Where each number of a variable lies, such as "school Choate" for theta[0], on every exhibit."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.claims.parsing import MAX_DIMENSION
from bayestwin.comparisons.exhibits import Exhibit, Picture, Table
from bayestwin.comparisons.outcome import Outcome

Places = Mapping[str, str]


def places_of(outcome: Outcome) -> dict[str, str]:
    """As the case says, or by the model's coords."""
    density, draws = outcome.density, outcome.draws
    shapes = {name: x.shape[2:] for name, x in draws.posterior.items()} if draws else {}
    inputs = dict(outcome.case.inputs) if outcome.case else {}
    for name, shape in density.shapes.items() if density else ():
        shapes[name], axes = shape, density.structure.coordinates(name)  # type: ignore[union-attr]
        lengths = tuple(0 if values is None else len(values) for _, values in axes)
        if axes and lengths == shape and max(shape) <= MAX_DIMENSION:
            named = ([f"{dim} {value}" for value in values or ()] for dim, values in axes)
            inputs.setdefault(name, [", ".join(place) for place in product(*named)])
    return {
        label: place
        for name in inputs.keys() & shapes.keys()
        for label, place in zip(labels(name, shapes[name]), inputs[name], strict=False)
    }


def placed(label: object, places: Places) -> Any:
    return f"{label}, {places[label]}" if isinstance(label, str) and label in places else label


def with_places(item: Exhibit, places: Places) -> Exhibit:
    """The place follows each row name, axis label and title that is a variable's label."""
    if isinstance(item, Table):
        return replace(item, rows=[[placed(first, places), *rest] for first, *rest in item.rows])
    if isinstance(item, Picture):
        texts = ("x_label", "y_label", "title")
        panels = [
            replace(panel, **{text: placed(getattr(panel, text), places) for text in texts})
            for panel in item.panels
        ]
        return replace(item, panels=panels)
    return item
