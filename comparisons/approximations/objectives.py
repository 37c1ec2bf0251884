"""What a mode or a step of EM maximises, as a density of the claimed numbers on their own scale."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import simulate
from bayestwin.comparisons.backends.coordinates import is_tied, jittered, mask_of
from bayestwin.comparisons.backends.protocol import MOST_HELD, Density, Values, impossible_if_nan
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.density.exploration import COUNT, Exploration
from bayestwin.comparisons.density.modes import Mode, Surface, climb
from bayestwin.comparisons.density.summation import Summation, is_additive
from bayestwin.comparisons.derivation.integrating_out import IntegratedOut, integrated_out

# A number that is neither discrete nor Gaussian is integrated over these many sd from its mode, if
# there are no more than so many such numbers. Half of the nodes must give the same to within this.
NODES, MOST_BY_NODES, SETTLED = np.linspace(-3.6, 3.6, 73), 300, 1e-5
# The claimed numbers vary by this much, in their positions, among the points that a search uses.
JITTER = 0.01
# The name under which the terms that an integral joins are kept.
JOINED = "the other terms"


@dataclass(frozen=True)
class Chart:
    """Coordinates for the claimed numbers, which are rows of `entry`: those numbers that are
    `free`. The others follow by the `basis`, as the last of some probabilities does."""

    entry: Entry
    origin: Array
    free: np.ndarray
    basis: Array

    @staticmethod
    def of(density: Density, entry: Entry, origin: Array) -> Chart:
        """A constraint is taken up by the largest number, which is furthest from a bound of 0."""
        size = len(origin)
        if not any(is_tied(density, name) for name in entry.names):
            return Chart(entry, origin, np.arange(size), np.eye(size))
        some = jittered(density, 2 * size, np.random.default_rng(0))
        rows = entry.pack(density.values(some, entry.names))
        ways = linalg.orth((rows[1:] - rows[0]).T, 1e-9)
        weights = 10.0 ** (-3 * np.argsort(np.argsort(np.abs(origin))) / size)
        free = np.sort(linalg.qr(ways.T * weights, pivoting=True)[-1][: ways.shape[1]])
        basis = np.linalg.solve(ways[free].T, ways.T).T
        return Chart(entry, origin, free, basis.round(10))

    @property
    def labels(self) -> list[str]:
        return [self.entry.labels[i] for i in self.free]

    def rows(self, x: Array) -> Array:
        rows = self.origin + (x - self.origin[self.free]) @ self.basis.T
        rows[:, self.free] = x
        return rows


@dataclass(frozen=True)
class Objective:
    """A `LogDensity` of a chart's coordinates. `terms` gives it at rows of the claimed numbers,
    split among the `names`. It may be off by `error`, besides round-off."""

    chart: Chart
    names: Sequence[str]
    terms: Callable[[Array], Array]
    cost: float
    width: int
    error: float = 0.0

    @property
    def perturbed(self) -> Objective:
        return self

    def by_term(self, x: Array) -> Array:
        step = max(MOST_HELD // self.width, 1)
        parts = [self.terms(self.chart.rows(x[i : i + step])) for i in range(0, len(x), step)]
        return np.concatenate(parts)

    def log_density(self, x: Array) -> Array:
        return impossible_if_nan(self.by_term(x).sum(axis=1))


class Near(Exploration):
    """With the claimed variables near a `point`, and the others drawn given those. The model as a
    whole may have no mode, as when its parameters have flat priors."""

    def __init__(self, density: Density, rng: np.random.Generator, point: Values) -> None:
        self._point = point
        super().__init__(density, rng, effort=0.25)

    @cached_property
    def modes(self) -> list[Mode]:
        return []

    @cached_property
    def scattered(self) -> Array:
        density, rng = self.density, self.rng
        others = [name for name in density.free if name not in self._point]
        points = density.values(jittered(density, 2 * COUNT, rng))
        points |= {k: np.repeat(x, 2 * COUNT, axis=0) for k, x in self._point.items()}
        positions = density.positions(simulate(density, points, others, rng))
        spare = jittered(density, len(positions), rng)
        positions = np.where(np.isfinite(positions), positions, spare)
        positions[1:] += JITTER * (spare[1:] - density.start) * mask_of(density, self._point)
        possible = np.isfinite(density.log_density(positions))
        return positions[possible] if possible.sum() > COUNT // 4 else super().scattered

    @cached_property
    def base_points(self) -> Values:
        return self.density.values(self.scattered)

    @cached_property
    def widely(self) -> Values:
        return self.base_points


def marginal(exploration: Near, chart: Chart) -> Objective | None:
    """The density of the claimed variables, with the others integrated out. None if they cannot
    be."""
    density, entry = exploration.density, chart.entry
    held = {name: x[:1] for name, x in exploration.base_points.items()}
    others = [name for name in density.free if name not in entry.names]
    if not others:
        return expected(density, chart, Entry.of({}), np.zeros((1, 0)), np.ones(1))
    if (whole := _without(exploration, others)) is None:
        return None
    own = [
        k for k in density.term_names if set(others).isdisjoint(density.structure.variables_in(k))
    ]
    is_claimed = np.isin(density.free, entry.names)

    def terms(rows: Array) -> Array:
        points = entry.put(held, rows)
        positions = density.positions(points)
        total = whole.log_density(positions) - density.jacobians(positions)[:, is_claimed].sum(
            axis=1
        )
        apart = density.structure.some_terms(points, own) if own else rows[:, :0]
        return np.column_stack([apart, total - apart.sum(axis=1)])

    error = SETTLED**2 * bool(whole.summation and np.ndim(whole.summation.log_weights))
    return Objective(chart, [*own, JOINED], terms, whole.cost, len(density.start), error)


def of_em_step(exploration: Near, chart: Chart) -> Objective | None:
    """The expected log density, with the other variables drawn given the exploration's point."""
    density, position = exploration.density, exploration.scattered[:1]
    others = [name for name in density.free if name not in chart.entry.names]
    if (whole := _without(exploration, others)) is None:
        return None
    layout = Entry.of({name: density.shapes[name] for name in others})
    if summed := whole.summation:
        shares = summed.shares(density, density.values(position))
        return expected(density, chart, layout, summed.rows[shares != 0], shares[shares != 0])
    assert whole.collapsed
    # The log density is quadratic in them, so the corners of a simplex give its expectation.
    nodes, size = next(whole.collapsed.nodes(position)), whole.collapsed.size
    corners = np.sqrt(size + 1) * linalg.null_space(np.ones((1, size + 1)))
    rows = layout.pack(density.values(nodes.centre + corners @ nodes.axes[0].T))
    return expected(density, chart, layout, rows, np.full(size + 1, 1 / (size + 1)))


def expected(
    density: Density, chart: Chart, layout: Entry, nodes: Array, weights: Array
) -> Objective:
    """The weighted sum of the density's terms, with the variables of `layout` at each node."""
    entry = Entry.of({name: density.shapes[name] for name in (*chart.entry.names, *layout.names)})
    held = density.values(density.start[None])

    def terms(rows: Array) -> Array:
        both = np.hstack([rows.repeat(len(nodes), axis=0), np.tile(nodes, (len(rows), 1))])
        each = density.terms(entry.put(held, both)).reshape(len(rows), len(nodes), -1)
        # The weights add up to 1, so taking differences keeps the digits.
        found = each[:, 0] + weights @ np.where(each == each[:, :1], 0, each - each[:, :1])
        return np.where(
            _is_outside(density, entry.put(held, both[:: len(nodes)]))[:, None], -np.inf, found
        )

    cost, width = len(nodes) * density.cost, len(nodes) * len(entry.labels)
    return Objective(chart, density.term_names, terms, cost, width)


def _is_outside(density: Density, points: Values) -> np.ndarray:
    """Some constraints, such as an order, are in a variable's transform and not in its density."""
    return ~density.structure.some_positions(points, density.free)[0]


def _without(exploration: Near, names: Sequence[str]) -> IntegratedOut | None:
    density = exploration.density
    if whole := integrated_out(exploration, names, exploration.scattered[:COUNT]):
        return whole
    if set(names) & set(density.integers) or any(is_tied(density, name) for name in names):
        return None
    summed = _by_nodes(exploration, names)
    return IntegratedOut(density, summed) if summed else None


def _by_nodes(exploration: Near, names: Sequence[str]) -> Summation | None:
    """For numbers that are independent given the claimed ones: the trapezoid rule for each, on a
    line that is stretched by sinh about its mode."""
    density, moving = exploration.density, mask_of(exploration.density, names)
    count, starts = int(moving.sum()), exploration.scattered[:1]
    surface = Surface(density.log_density, exploration.surface.gradient)
    if count > MOST_BY_NODES or not (modes := climb(surface, starts, moving)):
        return None
    position, sds = modes[0].position, np.linalg.norm(modes[0].axes[moving], axis=1)
    owners = np.arange(count).repeat(len(NODES))
    positions = np.tile(position, (1 + len(owners), 1))
    positions[1 + np.arange(len(owners)), np.flatnonzero(moving)[owners]] += np.outer(
        sds, 2 * np.sinh(NODES)
    ).ravel()
    jacobians = density.jacobians(positions)[:, np.isin(density.free, names)].sum(axis=1)
    widths = np.outer(sds, 2 * np.cosh(NODES) * (NODES[1] - NODES[0])).ravel()
    log_weights = np.log(widths) + jacobians[1:] - jacobians[0] * (1 - 1 / count)
    layout = Entry.of({name: density.shapes[name] for name in names})
    summed = Summation(layout, layout.pack(density.values(positions)), owners, log_weights)
    shares = summed.shares(density, density.values(position[None]))[1:].reshape(count, -1)
    errors = np.abs(2 * shares[:, ::2].sum(axis=1) - 1) + shares[:, [0, -1]].sum(axis=1)
    if not (errors.max() < SETTLED and is_additive(exploration, summed)):
        return None
    return summed
