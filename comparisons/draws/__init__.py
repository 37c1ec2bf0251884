"""Draws from any sampler, as plain (chain, draw, ...) arrays."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from bayestwin.analytic.distribution import Array

# The sampler statistics that bear on health: their names in the wild, and here.
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "reached_max_treedepth": "reached_max_treedepth",
    "maxdepth_reached": "reached_max_treedepth",
}
FEWEST_DRAWS = 8


@dataclass(frozen=True)
class Draws:
    posterior: Mapping[str, Array]
    stats: Mapping[str, Array] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of chains, and of draws in each."""
        return next(iter(self.posterior.values())).shape[:2]

    def pooled(self, name: str) -> Array:
        """One variable with its chains joined end to end."""
        values = self.posterior[name]
        return values.reshape(-1, *values.shape[2:])

    def take(self, part: slice) -> Draws:
        """The same part of every chain."""
        return Draws(*({k: v[:, part] for k, v in g.items()} for g in (self.posterior, self.stats)))

    def thinned(self, most: int) -> Draws:
        """At most this many evenly spaced draws from each chain."""
        return self.take(slice(None, None, -(-self.shape[1] // most)))

    def to_datatree(self) -> xr.DataTree:
        groups = {"posterior": self.posterior, "sample_stats": self.stats}
        return xr.DataTree.from_dict({name: _dataset(g) for name, g in groups.items() if g})


def join(rounds: Sequence[Draws]) -> Draws:
    """Continue each chain of the first round with the same chain of the others."""

    def extend(groups: list[Mapping[str, Array]]) -> dict[str, Array]:
        return {name: np.concatenate([g[name] for g in groups], axis=1) for name in groups[0]}

    return Draws(extend([r.posterior for r in rounds]), extend([r.stats for r in rounds]))


def read(source: Any) -> Draws:
    """Take a DataTree, InferenceData, Dataset, mapping of arrays or NetCDF path, unchanged."""
    if isinstance(source, Draws):
        return source
    if isinstance(source, str | os.PathLike):
        try:
            source = xr.load_datatree(source, engine="h5netcdf")
        except OSError as error:
            raise ValueError(
                f"Cannot read draws from {source}: give a NetCDF file saved by ArviZ ({error})."
            ) from error
    posterior = _arrays(getattr(source, "posterior", source))
    found = _arrays(source.sample_stats, STATISTICS) if hasattr(source, "sample_stats") else {}
    return Draws(posterior, {STATISTICS[name]: values for name, values in found.items()})


def select(draws: Draws, names: Iterable[str]) -> Draws:
    """These variables alone, once they are known to be usable."""
    chosen = {name: np.asarray(draws.posterior[name], dtype=float) for name in names}
    lengths = {name: values.shape[:2] for name, values in chosen.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The draws differ in their numbers of (chains, draws): {lengths}.")
    for name, values in chosen.items():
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
    return Draws(chosen, draws.stats)


def _arrays(group: Any, wanted: Iterable[str] | None = None) -> dict[str, Array]:
    if isinstance(group, xr.Dataset | xr.DataTree):
        group = group.data_vars
    if not isinstance(group, Mapping) or not group:
        raise ValueError(
            "draws holds no posterior: give a DataTree, an InferenceData, a NetCDF file, or a "
            "dict from each variable's name to its (chain, draw, ...) array."
        )
    arrays = {}
    for name in group if wanted is None else (name for name in wanted if name in group):
        values = group[name]
        if {"chain", "draw"} <= set(getattr(values, "dims", ())):
            values = values.transpose("chain", "draw", ...)
        arrays[str(name)] = np.atleast_2d(values)
    return arrays


def _dataset(group: Mapping[str, Array]) -> xr.Dataset:
    variables = {
        name: (("chain", "draw", *(f"{name}_dim_{i}" for i in range(values.ndim - 2))), values)
        for name, values in group.items()
    }
    dataset = xr.Dataset(variables)
    return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})
