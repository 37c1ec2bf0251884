"""Reading a user's draws: by label where they have labels, and as (chain, draw, ...) where not."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.draws.chains import FEWEST_DRAWS, NAME, Draws

# The sampler statistics that bear on health: their names in the wild, and here.
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "reached_max_treedepth": "reached_max_treedepth",
    "reached_max_tree_depth": "reached_max_treedepth",
    "maxdepth_reached": "reached_max_treedepth",
}
# A variable's dimensions in the model, each with its labels or None. With no model, None.
Dimensions = Sequence[tuple[str, Any]] | None
Coordinates = Callable[[str], Dimensions]


def opened(source: object) -> object:
    """The contents of a NetCDF file, or anything else as it is."""
    if not isinstance(source, str | os.PathLike):
        return source
    try:
        return xr.load_datatree(source, engine="h5netcdf")
    except OSError as error:
        raise ValueError(
            f"Cannot read draws from {source}: give a NetCDF file saved by ArviZ ({error})."
        ) from error


def read(source: object, coordinates: Coordinates = lambda name: None) -> Draws:
    """Take a DataTree, InferenceData, Dataset, mapping of arrays or NetCDF path, unchanged."""
    if isinstance(source := opened(source), Draws):
        return source
    variables = _variables(getattr(source, "posterior", source))
    if not variables:
        raise ValueError(
            "draws holds no posterior: give a DataTree, an InferenceData, a NetCDF file, or a "
            "dict from each variable's name to its (chain, draw, ...) array."
        )
    posterior = {name: as_array(name, x, coordinates(name)) for name, x in variables.items()}
    recorded = _variables(getattr(source, "sample_stats", None))
    stats = {}
    for name in STATISTICS.keys() & {*recorded, *variables}:
        if name in recorded or name != "energy":
            values = as_array(name, recorded.get(name, variables.get(name)), ())
            # Several steps of one sampler each keep their own, along a third axis.
            join = np.sum if name == "energy" else np.any
            stats[STATISTICS[name]] = join(values, axis=tuple(range(2, values.ndim)))
    return Draws(posterior, {name: np.asarray(stats[name]) for name in sorted(stats)})


def groups_of(source: object) -> dict[str, dict[str, xr.DataArray]]:
    """The variables in each group of a DataTree or an InferenceData. Other draws have no groups."""
    if not isinstance(getattr(source, "posterior", None), xr.Dataset | xr.DataTree):
        return {}
    names = source.children if isinstance(source, xr.DataTree) else source.groups()  # type: ignore[attr-defined]
    return {name: _variables(getattr(source, name)) for name in names}


def select(draws: Draws, names: Sequence[str], needed: Sequence[str]) -> Draws:
    """These variables alone, once the `needed` among them are known to be usable."""
    try:
        chosen = {name: np.asarray(draws.posterior[name], dtype=float) for name in names}
    except (TypeError, ValueError) as error:
        raise ValueError(f"The draws are not all numbers ({error}): give numeric arrays.") from None
    lengths = {name: values.shape[:2] for name, values in chosen.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The draws differ in their numbers of (chains, draws): {lengths}.")
    for name in needed:
        values = chosen[name]
        if values.shape[1] < FEWEST_DRAWS or not len(values):
            raise ValueError(
                f"The draws of {name!r} have shape {values.shape}, read as (chain, draw, ...): "
                f"give at least {FEWEST_DRAWS} draws a chain. For one chain, pass values[None]."
            )
        if not np.isfinite(values).all():
            chain, draw = np.argwhere(~np.isfinite(values))[0][:2]
            raise ValueError(
                f"The draws of {name!r} contain NaN or infinity, first at chain {chain}, draw "
                f"{draw}. Find what made the sampler fail; dropping them would bias the rest."
            )
    shape = lengths[needed[0]]
    return Draws(chosen, {name: x for name, x in draws.stats.items() if x.shape == shape})


def _variables(group: object) -> dict[str, Any]:
    if isinstance(group, xr.DataArray):
        group = {group.name: group} if group.name else {}
    if isinstance(group, xr.Dataset | xr.DataTree):
        group = group.data_vars
    if not isinstance(group, Mapping):
        return {}
    return {getattr(x, "attrs", {}).get(NAME, str(name)): x for name, x in group.items()}


def as_array(name: str, values: Any, coordinates: Dimensions) -> Array:
    if isinstance(values, xr.DataArray):
        return _by_label(name, values, coordinates)
    if (
        isinstance(values, list | tuple)
        and len({np.shape(chain)[:1] for chain in values[:100]}) > 1
    ):
        lengths = ", ".join(f"{np.size(chain):,}" for chain in values[:8])
        raise ValueError(
            f"The chains of {name!r} differ in length ({lengths}). Cut them all to the shortest."
        )
    return np.atleast_2d(values)


def _by_label(name: str, values: xr.DataArray, coordinates: Dimensions) -> Array:
    if len(set(values.dims)) < values.ndim:  # xarray can do nothing with a repeated dimension.
        dims = [f"{d}{'_' * values.dims[:i].count(d)}" for i, d in enumerate(values.dims)]
        known = {
            new: values[old].to_numpy()
            for new, old in zip(dims, values.dims, strict=True)
            if old in values.coords
        }
        values = xr.DataArray(values.to_numpy(), known, dims)
    has_model, coordinates = coordinates is not None, coordinates or ()
    dims = [dim for dim, _ in coordinates]
    wanted = {f"{d}{'_' * dims[:i].count(d)}": labels for i, (d, labels) in enumerate(coordinates)}
    leading = [
        dim for dim in ("chain", "draw", "sample") if dim in values.dims and dim not in wanted
    ]
    if not {"draw", "sample"} & set(leading):
        raise ValueError(
            f"The draws of {name!r} have dims {values.dims}, and none is named 'draw'. Rename them "
            "to ('chain', 'draw', ...), or give plain arrays in that order."
        )
    rest = [dim for dim in values.dims if dim not in leading]
    values = values.transpose(*leading, *(wanted if set(wanted) == set(rest) else rest))
    array = values.to_numpy()
    for axis, dim in enumerate(values.dims[len(leading) :], len(leading)):
        if has_model and dim in values.indexes:
            array = array.take(_order(name, dim, values.indexes[dim], wanted.get(str(dim))), axis)
    if leading == ["sample"] and {"chain", "draw"} <= set(values.coords):  # As arviz.extract gives.
        chain, draw = values["chain"].to_numpy(), values["draw"].to_numpy()
        counts = np.unique(chain, return_counts=True)[1]
        chains = len(counts) if np.ptp(counts) == 0 else 1
        return array[np.lexsort((draw, chain))].reshape(chains, -1, *array.shape[1:])
    return array if len(leading) == 2 else array[None]


def _order(name: str, dim: object, own: pd.Index, labels: Any) -> np.ndarray:
    """Where each of the model's labels is among the draws' `own`."""
    counted = pd.RangeIndex(len(own))
    wanted = counted if labels is None else pd.Index(list(labels))
    for ours, theirs in ((own, wanted), (own.map(str), wanted.map(str))):
        if list(ours) == list(theirs):
            return np.arange(len(own))
        if ours.is_unique and len(ours) == len(theirs) and set(ours) == set(theirs):
            if labels is None:
                raise ValueError(
                    f"Along {dim!r}, the draws of {name!r} are labelled {list(own[:5])}. The model "
                    "has no labels there, so these could be positions or only names. Sort the "
                    f"draws with .sortby({dim!r}), or drop the labels with .drop_vars({dim!r})."
                )
            return ours.get_indexer(theirs)
    if labels is None or own.equals(counted):
        return np.arange(len(own))
    raise ValueError(
        f"Along {dim!r}, the draws of {name!r} are labelled {list(own[:5])}, but the model has "
        f"{list(wanted[:5])}. Give them the model's labels."
    )
