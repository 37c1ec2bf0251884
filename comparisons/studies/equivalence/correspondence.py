"""Which point of one model is which point of the other, where they correspond one to one.

If u ↦ v is that map, the posteriors are the same exactly when

    log p(u) − log q(v) − log |det ∂v/∂u|

is a constant. Here u and v are unconstrained positions, so that a simplex or a Cholesky factor has
as many coordinates as it has degrees of freedom. The map itself goes through the users' values.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from scipy import linalg

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.charts import Chart, spread_of
from bayestwin.comparisons.backends.coordinates import mask_of
from bayestwin.comparisons.studies.equivalence.sides import Side

# A chart starts Newton's method from this many points of the posterior, and as many of the prior.
KNOWN = 100
# A shared number adds nothing to those before it if what it adds is less than this fraction.
DEPENDENT = 1e-7
# The transforms whose Jacobians are the library's own. A user's may have a slip in it.
STANDARD = {"", "log", "logodds", "interval", "ordered", "log_exp_m1", "constrained"}


@dataclass(frozen=True)
class Placement:
    """A side's positions in terms of coordinates that both sides have. `place` gives those for a
    position. The `chart` differentiates and inverts it, and is None if it changes nothing."""

    side: Side
    place: Callable[[Array], Array]
    chart: Chart | None = None


@dataclass(frozen=True)
class Correspondence:
    """If the `target` is direct, its positions are the common coordinates. If the two have the
    `same_variables`, their own transforms give the Jacobian."""

    source: Placement
    target: Placement
    same_variables: bool = False

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.source.side, self.target.side

    @property
    def cost(self) -> float:
        """The work of one point, in numbers computed."""
        showing = sum(side.cost_of_showing for side in self.sides)
        charts = [each.chart for each in (self.source, self.target) if each.chart]
        size = self.source.side.moving.sum()
        differences = sum(
            each.evaluations * showing + 20 * size**2 + size**3 / 20 for each in charts
        )
        return sum(side.cost for side in self.sides) + showing + differences

    def across(self, side: Side, positions: Array) -> Array:
        """The other side's positions for these. NaN is outside its domain if it is direct, and
        otherwise means only that none was found."""
        own, other = self.source, self.target
        if side is not own.side:
            own, other = other, own
        if other.side.is_direct:
            return other.side.positions(side.shown(positions))
        assert other.chart
        wanted = own.place(positions)
        starts = other.chart.nearest(wanted)
        for name in set(other.side.kept) & set(other.side.density.integers):
            values = other.side.aligned(name, side.shown(positions)[name], back=True)
            starts[:, other.side.density.spans[name]] = values.reshape(len(starts), -1)
        return other.chart.inverse(wanted, starts)

    def log_jacobian(
        self, source: Array, target: Array, stretch: float = 1.0
    ) -> tuple[Array, Array, Array]:
        """log |det ∂target/∂source|, its error, and the sign of each chart's determinant."""
        value, error, signs = np.zeros(len(source)), np.zeros(len(source)), [np.ones(len(source))]
        for own, positions, sign in ((self.source, source, 1), (self.target, target, -1)):
            if own.chart:
                each = own.chart.log_determinant(positions, stretch)
                value, error, signs = value + sign * each[0], error + each[1], [*signs, each[2]]
            elif self.same_variables:
                value = value + sign * own.side.density.jacobians(positions).sum(axis=1)
        return value, error, np.column_stack(signs)

    def with_side(self, old: Side, new: Side) -> Correspondence:
        """With another density on the same variables."""
        own = "source" if old is self.source.side else "target"
        return replace(self, **{own: replace(getattr(self, own), side=new)})


def correspond(first: Side, second: Side) -> Correspondence | None:
    """None unless the shared variables fix as many numbers in each as it keeps."""
    source, target = (
        (second, first) if first.is_direct and not second.is_direct else (first, second)
    )
    if source.moving.sum() != target.moving.sum() or not _same_whole_numbers(source, target):
        return None
    if target.is_direct:
        end = Placement(target, lambda positions: positions[:, target.moving])

        def place(positions: Array) -> Array:
            return target.positions(source.shown(positions))[:, target.moving]

        is_same = source.is_direct and set(source.kept) == set(target.kept)
        if not source.moving.any() or (is_same and _is_plain(source) and _is_plain(target)):
            return Correspondence(Placement(source, place), end, same_variables=True)
        return Correspondence(_charted(source, place), end)
    if (columns := _independent(target)) is None:
        return None
    return Correspondence(
        _charted(source, lambda positions: source.flat(positions)[:, columns]),
        _charted(target, lambda positions: target.flat(positions)[:, columns]),
    )


def _charted(side: Side, place: Callable[[Array], Array]) -> Placement:
    typical = side.posterior[:KNOWN]
    known = np.vstack([typical, side.prior[:KNOWN]])
    return Placement(side, place, Chart(place, side.moving, known, len(typical)))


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
    slopes = side.flat(typical[0] + steps) - side.flat(typical[0] - steps)
    lengths = np.linalg.norm(slopes, axis=0)
    if not np.isfinite(lengths).all() or (lengths > 0).sum() < size or not size:
        return None
    # Free variables are preferred, since they are simple functions of the position.
    shapes = {name: x.shape[1:] for name, x in side.shown(typical[:1]).items()}
    weights = np.repeat(
        [1 + 9 * (k in side.kept) for k in shapes], list(map(prod, shapes.values()))
    )
    upper, order = linalg.qr(
        weights * slopes / np.where(lengths > 0, lengths, 1), mode="r", pivoting=True
    )
    return np.sort(order[:size]) if abs(upper[size - 1, size - 1]) > DEPENDENT else None
