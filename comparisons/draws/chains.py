"""Draws from any sampler, as plain (chain, draw, ...) arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from bayestwin.analytic.distribution import Array

FEWEST_DRAWS = 8
# A variable whose name a NetCDF file cannot hold is stored under another, with its own in this.
NAME = "bayestwin_name"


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

    def rows(self, names: Sequence[str]) -> dict[str, Array]:
        return {name: self.pooled(name) for name in names}

    def flat(self, names: Sequence[str]) -> Array:
        """These variables side by side, as (chain, draw, number)."""
        return np.concatenate([self.posterior[n].reshape(*self.shape, -1) for n in names], axis=2)

    def reordered(self, rows: np.ndarray) -> Draws:
        """Chains of the same length, filled with these of the pooled draws."""
        chain, draw = np.divmod(rows.reshape(self.shape), self.shape[1])
        groups = (self.posterior, self.stats)
        return Draws(*({k: v[chain, draw] for k, v in group.items()} for group in groups))

    def take(self, part: slice | np.ndarray) -> Draws:
        """The same part of every chain."""
        return Draws(*({k: v[:, part] for k, v in g.items()} for g in (self.posterior, self.stats)))

    def thinned(self, most: int) -> Draws:
        """At most this many draws from each chain, one at random from each short stretch of it. A
        fixed stride would see only one side of draws that alternate, as antithetic ones do."""
        length, step = self.shape[1], -(-self.shape[1] // most)
        if step == 1:
            return self
        firsts = np.arange(0, length, step)
        return self.take(
            np.random.default_rng(0).integers(firsts, np.minimum(firsts + step, length))
        )

    def to_datatree(self) -> xr.DataTree:
        groups = {"posterior": self.posterior, "sample_stats": self.stats}
        return xr.DataTree.from_dict({name: _dataset(g) for name, g in groups.items() if g})


def join(rounds: Sequence[Draws]) -> Draws:
    """Continue each chain of the first round with the same chain of the others."""

    def extend(groups: list[Mapping[str, Array]]) -> dict[str, Array]:
        return {name: np.concatenate([g[name] for g in groups], axis=1) for name in groups[0]}

    return Draws(extend([r.posterior for r in rounds]), extend([r.stats for r in rounds]))


def _dataset(group: Mapping[str, Array]) -> xr.Dataset:
    variables = {}
    for name, values in group.items():
        stored = name.replace("/", "∕") + "_" * (name in ("chain", "draw"))
        dims = ("chain", "draw", *(f"{stored}_dim_{i}" for i in range(values.ndim - 2)))
        variables[stored] = (dims, values, {NAME: name} if stored != name else {})
    dataset = xr.Dataset(variables)
    return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})
