"""A model's density with some variables integrated out, where that is exact: a mixture's labels,
or random effects that are Gaussian given the rest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Density, LogDensity
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.summation import Summation, summation
from bayestwin.comparisons.derivation.collapsed import Collapsed


@dataclass(frozen=True)
class IntegratedOut:
    """A `LogDensity` of the model's positions, in which those variables' coordinates play no part.
    With neither a `summation` nor a Gaussian block that is `collapsed`, it is the model's own."""

    density: Density
    summation: Summation | None = None
    collapsed: Collapsed | None = None

    @property
    def cost(self) -> float:
        if self.collapsed:
            return self.collapsed.work
        return self.density.cost * (self.summation.evaluations if self.summation else 1)

    def log_density(self, positions: Array) -> Array:
        density, inside = self.density, np.isfinite(positions).all(axis=1)
        log_densities, positions = np.full(len(positions), -np.inf), positions[inside]
        if not len(positions):
            return log_densities
        if self.collapsed:
            log_densities[inside] = np.concatenate(
                [
                    np.where(
                        np.isfinite(nodes.log_density) | nodes.forbids, nodes.log_density, np.nan
                    )
                    for nodes in self.collapsed.nodes(positions)
                ]
            )
        elif self.summation:
            summed = self.summation.log_sum(density, density.values(positions), density.term_names)
            kept = [name not in self.summation.names for name in density.free]
            log_densities[inside] = summed + density.jacobians(positions)[:, kept].sum(axis=1)
        else:
            log_densities[inside] = density.log_density(positions)
        return log_densities

    @property
    def perturbed(self) -> LogDensity:
        return _Perturbed(self)


def integrated_out(
    exploration: Exploration, names: Sequence[str], tested: Array
) -> IntegratedOut | None:
    """None unless they are all discrete, or all Gaussian at the positions `tested`."""
    density, discrete = exploration.density, set(names) & set(exploration.density.integers)
    if not names:
        return IntegratedOut(density)
    if discrete:
        summed = summation(exploration, names) if discrete == set(names) else None
        return IntegratedOut(density, summed) if summed else None
    collapsed = Collapsed(exploration, tested[:0], among=names)
    if set(collapsed.block) != set(names):
        return None
    collapsed.recentre(collapsed.base_points[0], collapsed.base_points[: collapsed.trials])
    return None if len(collapsed.unfit(tested)) else IntegratedOut(density, collapsed=collapsed)


@dataclass(frozen=True)
class _Perturbed:
    """Moved by as much as perturbing the model moves its whole density. A Gaussian block is held at
    its peak for that, and its misfit counts as round-off too."""

    whole: IntegratedOut

    @property
    def perturbed(self) -> _Perturbed:
        return self

    def log_density(self, positions: Array) -> Array:
        density, collapsed = self.whole.density, self.whole.collapsed
        values = self.whole.log_density(positions)
        known = np.isfinite(values)
        positions = positions[known]
        if collapsed and known.any():
            parts = list(collapsed.nodes(positions))
            positions = np.concatenate([nodes.centre for nodes in parts])
            values[known] += collapsed.size * np.concatenate([nodes.misfit for nodes in parts])
        moved = density.perturbed.log_density(positions) - density.log_density(positions)
        values[known] += np.nan_to_num(moved)
        return values
