"""All that a user's trace holds besides the free variables: each part is checked against the model,
or listed as not checked."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import Predicts
from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.claims.protocol import rounding
from bayestwin.comparisons.draws import reading
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.obtain import points_in
from bayestwin.comparisons.draws.predictive import against_parameters
from bayestwin.comparisons.draws.recomputing import recomputed
from bayestwin.comparisons.findings.trace import NotChecked, OtherObservations, SameObservations

# Data may differ by how they were stored, up to this fraction, which is single precision's.
SAME_DATA = 2e-7
# PyMC 5 takes the factorial of a whole number that is typed into a model in single precision. That
# moves a log likelihood by up to about this, equally at every draw.
CONSTANTS_ERROR = 0.05
Groups = Mapping[str, Mapping[str, xr.DataArray]]


@dataclass(frozen=True)
class Trace:
    """`groups` are all of a DataTree's or an InferenceData's, as they were given."""

    draws: Draws
    groups: Groups


def trace_checks(
    trace: Trace,
    density: Density | None,
    claimed: Collection[str],
    rate: float,
    rng: np.random.Generator,
) -> list[Check]:
    """Raises ValueError for a part that does not have the model's shape."""
    checked = dict(_checked(trace, density, rate, rng)) if density else {}
    used = {*claimed, *(density.free if density else ()), *trace.draws.stats, *reading.STATISTICS}
    left = [k for k in trace.draws.posterior if k not in used and ("posterior", k) not in checked]
    for group, variables in trace.groups.items():
        names = [name for name in variables if (group, name) not in checked]
        if names and group not in ("posterior", "sample_stats") and not group.startswith("warmup"):
            left += [group] if len(names) == len(variables) else [f"{group} of {k}" for k in names]
    return [*checked.values(), *([Check.of("draws", "skipped", NotChecked(left))] if left else [])]


def _checked(
    trace: Trace, density: Density, rate: float, rng: np.random.Generator
) -> Iterator[tuple[tuple[str, str], Check]]:
    observed = density.structure.observed
    for name, data in trace.groups.get("observed_data", {}).items():
        if name in observed:
            yield ("observed_data", name), _observations(density, name, data)
    if (points := points_in(trace.draws, density)) is None:
        return
    for name, values in trace.draws.posterior.items():
        if name in density.shapes and name not in density.spans:
            _require_shape(
                "posterior", name, values.shape, (*trace.draws.shape, *density.shapes[name])
            )
            function = partial(_deterministic, density, name)
            yield ("posterior", name), recomputed(name, trace.draws.pooled(name), points, function)
    for name in (name for name in trace.groups.get("log_likelihood", {}) if name in observed):
        function = partial(density.structure.pointwise, name=name)
        shape = function({k: x[:1] for k, x in points.items()}).shape[1:]
        own, rows = _paired(trace, "log_likelihood", name, density, shape)
        some, title = {k: x[rows] for k, x in points.items()}, f"log_likelihood of {name}"
        yield ("log_likelihood", name), recomputed(title, own, some, function, CONSTANTS_ERROR)
    yield from _predictions(trace, density, points, rate, rng)


def _predictions(
    trace: Trace, density: Density, points: Values, rate: float, rng: np.random.Generator
) -> Iterator[tuple[tuple[str, str], Check]]:
    group, observed, predicted = "posterior_predictive", density.structure.observed, {}
    for name in (name for name in trace.groups.get(group, {}) if name in observed):
        values, rows = _paired(trace, group, name, density, np.shape(observed[name]))
        predicted[name] = values.astype(float)
    if not predicted or not isinstance(density, Predicts):
        return
    # Where a free variable was drawn again too, the predictions were made given that.
    points = {k: x[rows] for k, x in points.items()}
    for name in trace.groups[group].keys() & points.keys():
        points[name] = _paired(trace, group, name, density, density.shapes[name])[0].astype(float)
    for name in predicted:
        try:
            check = against_parameters(density, name, predicted, points, rate / len(predicted), rng)
        except NotImplementedError:  # The model cannot draw it.
            continue
        yield (group, name), check


def _deterministic(density: Density, name: str, points: Values) -> Array:
    return density.computed(points, [name])[name]


def _observations(density: Density, name: str, values: xr.DataArray) -> Check:
    wanted = np.asarray(density.structure.observed[name], float)
    coordinates = density.structure.coordinates(name)
    given = reading.as_array(name, values.expand_dims(["chain", "draw"]), coordinates)[0, 0]
    _require_shape("observed_data", name, given.shape, wanted.shape)
    given = given.reshape(wanted.shape).astype(float)
    stored = sum(
        rounding(np.nan_to_num(x).reshape(-1, 1)).reshape(x.shape) for x in (given, wanted)
    )
    allowed = np.minimum(2 * stored, SAME_DATA * np.abs(np.nan_to_num(wanted)))
    differs = np.flatnonzero(~np.isclose(given, wanted, 1e-13, allowed, equal_nan=True))
    title = f"observed_data of {name}"
    if not len(differs):
        return Check.of("draws", "pass", SameObservations(title))
    first = differs[0]
    label = labels(name, wanted.shape)[first]
    finding = OtherObservations(title, len(differs), label, given.flat[first], wanted.flat[first])
    return Check.of("draws", "fail", finding, cause="sampler")


def _paired(
    trace: Trace, group: str, name: str, density: Density, shape: tuple[int, ...]
) -> tuple[Array, np.ndarray]:
    """A variable's draws in a group, and the row of the pooled posterior that each belongs to. The
    group may have been made from only some of the posterior's draws."""
    posterior = next(iter(trace.groups["posterior"].values()))
    sample_dims = [dim for dim in ("chain", "draw", "sample") if dim in posterior.dims]
    places = posterior.isel({dim: 0 for dim in posterior.dims if dim not in sample_dims}, drop=True)
    places = places.copy(data=np.arange(places.size).reshape(places.shape))
    try:
        values, own = xr.align(trace.groups[group][name], places, copy=False)
        array = reading.as_array(name, values, density.structure.coordinates(name))
    except ValueError:
        array, own = np.empty(0), places
    pooled, wanted = (
        reading.as_array(name, x, ()) if x.size else np.empty(0) for x in (places, own)
    )
    if not array.size or array.shape[:2] != wanted.shape:
        raise ValueError(
            f"The draws of {name!r} in {group} are not labelled as the posterior's chains and "
            "draws, or the model's dims, are. Make that group again, or leave it out."
        )
    _require_shape(group, name, array.shape[2:], shape)
    return array.reshape(-1, *shape), np.argsort(pooled.ravel())[wanted.ravel().astype(int)]


def _require_shape(group: str, name: str, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    """ArviZ gives a single number the shape (1,), so axes of length 1 are not counted."""
    if [n for n in found if n != 1] != [n for n in wanted if n != 1]:
        raise ValueError(
            f"In {group}, {name!r} has shape {found}, but the model gives it {wanted}. Give the "
            "model the data that the trace was made with, or leave that group out."
        )
