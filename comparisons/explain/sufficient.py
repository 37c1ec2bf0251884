"""A formula and its model as members of one exponential family, with parameters to compare."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.density.difference import Difference
from bayestwin.comparisons.derivation.families import DIRICHLET, FAMILIES, NORMAL, Family, regress

# Past this misfit, a log density is not of the family.
MISFIT = 1e-7


@dataclass(frozen=True)
class FamilyParameter:
    """`slopes` on its `statistics` at the test points: of the model, the claim, and the prior
    alone. Adding `offset` gives the parameter."""

    name: str
    statistics: Array
    offset: float
    model: Array
    claim: Array
    prior: Array


@dataclass(frozen=True)
class FamilyFit:
    """`claim_fits` says whether the claim is of the model's family too. `constants` are what the
    prior and the whole model add to their statistics' terms."""

    parameters: Sequence[FamilyParameter]
    family: Family | None
    claim_fits: bool
    constants: tuple[float, float]

    @property
    def values(self) -> list[Array]:
        return [parameter.model + parameter.offset for parameter in self.parameters]

    @property
    def frozen(self) -> Any:
        return self.family.frozen(*self.values) if self.family else None


def fit_family(difference: Difference, prior: Array) -> FamilyFit | None:
    """`prior` is the part of the model's log density at the test points that is the entry's
    prior."""
    points, allowed = difference.points, MISFIT + difference.round_off
    rows = np.isfinite(points.log_p) & np.isfinite(prior) & (points.depth < 1e3)
    both = rows & np.isfinite(points.log_q)
    for family, names, offsets, statistics in _candidates(points.rows.shape[1]):
        blocks = statistics(points.rows)
        design = np.hstack(blocks)
        used = np.isfinite(design).all(axis=1)
        slopes, misfit = regress(design[rows & used], np.c_[points.log_p, prior][rows & used])
        if misfit < allowed and used.sum() > rows.sum() / 2:
            own, misfit = regress(design[both & used], points.log_q[both & used, None])
            edges = np.cumsum([block.shape[1] for block in blocks])
            parts = np.split(np.c_[slopes[:, 0], own, slopes[:, 1]], edges)
            parameters = [
                FamilyParameter(name, block, offset, *part.T)
                for name, block, offset, part in zip(names, blocks, offsets, parts, strict=False)
            ]
            return FamilyFit(
                parameters,
                family,
                misfit < allowed,
                (slopes[-1, 1], slopes[-1, 0]),
            )
    return None


def _candidates(
    size: int,
) -> Iterator[tuple[Family | None, Sequence[str], Sequence[float], Callable[[Array], Any]]]:
    if size <= 40:
        for family in (DIRICHLET, *FAMILIES)[size == 1 :]:
            yield family, family.parameters, family.offsets, family.statistics
    if 1 < size <= 12:
        yield None, NORMAL, (0, 0), _quadratic
        # A Gaussian in all but the last number, which is its inverse-gamma variance.
        yield (
            None,
            (*NORMAL, "shape", "scale"),
            (0, 0, -(size + 1) / 2, 0),
            lambda x: (
                *(s / x[:, -1:] for s in _quadratic(x[:, :-1])),
                -np.log(x[:, -1:]),
                -1 / x[:, -1:],
            ),
        )


def _quadratic(x: Array) -> tuple[Array, Array]:
    i, j = np.triu_indices(x.shape[1])
    return x, -x[:, i] * x[:, j] / np.where(i == j, 2, 1)
