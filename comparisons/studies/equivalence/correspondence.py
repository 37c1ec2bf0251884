"""Which point of one model is which point of the other, where they correspond one to one.

If u ↦ v is that map, the posteriors are the same exactly when

    log p(u) − log q(v) − log |det ∂v/∂u|

is a constant. Here u and v are unconstrained positions, so that a simplex or a Cholesky factor has
as many coordinates as it has degrees of freedom. The map itself goes through the users' values.

Take eight schools, with mu, tau and theta shared. The centred model is *direct*: the shared values
give its position at once. So it is the *target*, and the non-centred model is the *source*,
whichever came first. Neither has extra variables, so each *keeps* all of its own, and as all are
continuous, every coordinate is *moving*.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np
from scipy import linalg

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.change_of_variables import spread_of
from bayestwin.comparisons.backends.coordinates import interleaved, mask_of
from bayestwin.comparisons.density.reparametrised import KNOWN, Reparametrised
from bayestwin.comparisons.studies.equivalence.sides import Side

# A shared number adds nothing to those before it if what it adds is less than this fraction.
DEPENDENT = 1e-7
# Its gradient is followed over this many points.
TURNS = 8
# The transforms whose Jacobians are the library's own. A user's may have a slip in it.
STANDARD = {"", "log", "logodds", "interval", "ordered", "log_exp_m1", "circular", "constrained"}
# The name of the one new variable of a side that is reparametrised: the shared coordinates.
SHARED = "the shared coordinates"


@dataclass(frozen=True)
class Correspondence:
    """The target's density as a `LogDensity` of the source's positions.

    `changes` has each side that had to be put in terms of shared coordinates. If the target is
    direct, its own positions are those. If the two have the same variables, neither is changed, and
    their own transforms give the Jacobian.
    """

    source: Side
    target: Side
    changes: Mapping[str, Reparametrised] = field(default_factory=dict)
    is_perturbed: bool = False

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.source, self.target

    def other(self, side: Side) -> Side:
        return self.target if side is self.source else self.source

    @property
    def perturbed(self) -> Correspondence:
        changes = {title: change.perturbed for title, change in self.changes.items()}
        return replace(self, changes=changes, is_perturbed=True)

    @property
    def cost(self) -> float:
        """The work of one point, in numbers computed."""
        showing, size = sum(side.cost_of_showing for side in self.sides), self.source.moving.sum()
        differences = sum(
            change.numerical.evaluations * showing + 20 * size**2 + size**3 / 20
            for change in self.changes.values()
        )
        return sum(side.cost for side in self.sides) + showing + differences

    def log_density(self, positions: Array) -> Array:
        return self.at(positions, self.across(self.source, positions))[0]

    def at(self, source: Array, target: Array) -> tuple[Array, Array]:
        """The same where both sides' positions are known, and the log Jacobian that is in it."""
        own = (self.target.perturbed if self.is_perturbed else self.target).log_density(target)
        if not self.target.is_direct:
            own[~np.isfinite(target).all(axis=1)] = np.nan
        rows, jacobian = np.isfinite(own) & np.isfinite(source).all(axis=1), np.zeros(len(own))
        jacobian[rows] = self.log_jacobian(source[rows], target[rows])
        return own + jacobian, jacobian

    def across(self, side: Side, positions: Array) -> Array:
        """The other side's positions for these. NaN is outside its domain if it is direct, and
        otherwise means only that none was found."""
        other = self.other(side)
        if other.is_direct:
            return other.positions(side.shown(positions))
        points = {name: x.repeat(len(positions), axis=0) for name, x in other.placeholders.items()}
        for name in set(other.kept) & set(other.density.integers):
            points[name] = other.aligned(name, side.shown(positions)[name], back=True)
        if change := self.changes.get(side.title):
            points |= change.values(positions, [SHARED])
        else:
            points[SHARED] = positions[:, side.moving]
        return self.changes[other.title].positions(points)

    def log_jacobian(self, source: Array, target: Array) -> Array:
        """log |det ∂target/∂source|, or NaN where it is not known."""

        def own(side: Side, positions: Array) -> Array:
            if not self.changes:
                return side.density.jacobians(positions).sum(axis=1)
            change = self.changes.get(side.title)
            return change.log_jacobian(positions) if change else np.zeros(len(positions))

        return own(self.source, source) - own(self.target, target)

    def with_side(self, old: Side, new: Side) -> Correspondence:
        """With another density on the same variables."""
        return replace(self, source=new) if old is self.source else replace(self, target=new)


def correspond(first: Side, second: Side) -> Correspondence | None:
    """None unless the shared variables fix as many numbers in each as it keeps."""
    source, target = (
        (second, first) if first.is_direct and not second.is_direct else (first, second)
    )
    if source.moving.sum() != target.moving.sum() or not _same_whole_numbers(source, target):
        return None
    if target.is_direct:
        is_same = source.is_direct and set(source.kept) == set(target.kept)
        if not source.moving.any() or (is_same and _is_plain(source) and _is_plain(target)):
            return Correspondence(source, target)
        change = _changed(source, lambda side, x: target.positions(side.shown(x))[:, target.moving])
        return Correspondence(source, target, {source.title: change})
    if (columns := _independent(target)) is None:
        return None
    changes = {
        s.title: _changed(s, lambda side, x: side.flat(x)[:, columns]) for s in (source, target)
    }
    return Correspondence(source, target, changes)


def _changed(side: Side, coordinates: Callable[[Side, Array], Array]) -> Reparametrised:
    continuous = [name for name in side.kept if name not in side.density.integers]
    return Reparametrised(
        side.density,
        lambda positions: {SHARED: coordinates(side, positions)},
        continuous,
        side.posterior[:KNOWN],
        side.prior,
    )


def _is_plain(side: Side) -> bool:
    """Whether its density is in the usual sense, with a coordinate for each number."""
    density = side.density
    return all(
        density.transform(name) in STANDARD
        and mask_of(density, [name]).sum() == prod(density.shapes[name])
        for name in side.kept
    )


def _same_whole_numbers(source: Side, target: Side) -> bool:
    """Discrete variables have no Jacobian, so each must be the same variable in both."""
    own, others = (set(side.kept) & set(side.density.integers) for side in (source, target))
    if own != others or not own <= set(source.names):
        return False
    return all(
        np.array_equal(
            side.shown(side.prior)[name], side.aligned(name, side.density.values(side.prior)[name])
        )
        for side in (source, target)
        for name in own
        if side.translation
    )


def _independent(side: Side) -> np.ndarray | None:
    """As many of the shared numbers as it has coordinates, which together fix those."""
    typical, size = side.posterior[:KNOWN], int(side.moving.sum())
    steps = 1e-5 * np.diag(spread_of(typical))[side.moving]

    def directions(position: Array) -> Array:
        slopes = side.flat(position + steps) - side.flat(position - steps)
        lengths = np.linalg.norm(slopes, axis=0)
        return slopes / np.where(lengths > 0, lengths, 1)

    if not size or not np.isfinite(first := directions(typical[0])).all():
        return None
    if first.any(axis=0).sum() < size:
        return None
    # A number whose gradient turns round may fold, as a Cholesky factor's diagonal does.
    others = interleaved([typical[1:], side.prior])[:TURNS]
    cosines = np.nan_to_num([(first * directions(x)).sum(axis=0) for x in others], nan=1)
    # Free variables are preferred, since they are simple functions of the position.
    shapes = {name: x.shape[1:] for name, x in side.shown(typical[:1]).items()}
    weights = np.repeat(
        [1 + 9 * (k in side.kept) for k in shapes], list(map(prod, shapes.values()))
    )
    steadiness = (2 + cosines.min(axis=0, initial=1)) / 3
    upper, order = linalg.qr(weights * steadiness * first, mode="r", pivoting=True)
    return np.sort(order[:size]) if abs(upper[size - 1, size - 1]) > DEPENDENT else None
