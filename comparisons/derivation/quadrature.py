"""One attempt at a posterior on a grid: find the modes, lay a frame, and refine until it
settles."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import discrete_mask
from bayestwin.comparisons.density.exploration import COUNT
from bayestwin.comparisons.density.modes import Mode, Surface, climb
from bayestwin.comparisons.derivation.collapsed import Collapsed
from bayestwin.comparisons.derivation.configurations import Configurations
from bayestwin.comparisons.derivation.grid import DEPTH, Evaluated, Frame, Integrand, TooLarge
from bayestwin.comparisons.derivation.lattice import Lattice, fill
from bayestwin.comparisons.derivation.marginals import OVER_MOMENTS
from bayestwin.comparisons.derivation.mixture import WORST, GridMixture
from bayestwin.comparisons.derivation.panels import subdivide

# By the number of dimensions: the nodes that a lattice typically needs, and how much finer each is.
USUAL_NODES, FINER = (1, 100, 3000, 60_000), (1, 2, 1.6, 1.35)
# The first lattice's spacing, in sd, and the distance beyond which it stretches.
FIRST_SPACING, LEAST_BEND = 0.8, 3.0
# One more start for the search for modes is allowed for each so many nodes.
CLIMB_NODES = 4000
# Places where mass was missed get this many times as many starts.
SEEN_STARTS = 8
# Refining stops at a change of AIM sd, or after so many lattices. A Deterministic that lags behind
# the free variables gets EXTRA more.
AIM, MOST_LATTICES, EXTRA = 1e-7, 14, 2
# On a smooth density each lattice gains far more than this factor. If not, panels are tried.
SLOW = 30
# So they are if a lattice needs this many times the usual nodes, or misses its aim by this factor.
OVER_USUAL, OVER_AIM = 100, 100
# By the number of dimensions, the tolerances of the two sets of panels that are compared. The error
# of the second, summed over its panels, is within OVER_TOLERANCE times its tolerance.
TOLERANCES, OVER_TOLERANCE = {1: (1e-8, 1e-10), 2: (1e-5, 1e-6)}, 20
# Panels end at these multiples of each of the first few modes' sds, and at a few other points.
AROUND_MODE, MOST_MARKED = np.array([-8, -4, -1.5, 0, 1.5, 4, 8]), {1: 200, 2: 6}
# Axes along the coordinates cost few more nodes, unless two are correlated by more than this.
LEANING = 0.6
# Deterministics up to this size get moments.
SMALL = 256
# A lattice that is made only for quantiles has at most so many nodes, and a second's work.
FINEST_NODES, FINEST_WORK = 100_000, 3e8


@dataclass(frozen=True)
class Plan:
    """What an attempt starts from. `seen` are positions where an earlier one missed mass, best
    first, and `peaks` are the modes that it found. It may evaluate `most` nodes in one grid. Once
    a finer one would be large, an error of `precision` in every quantile will do."""

    collapsed: Collapsed
    configurations: Configurations
    seen: Array
    peaks: Array
    most: float
    precision: float


def best_mixture(plan: Plan, modes: Sequence[Mode], needs_panels: bool) -> GridMixture | None:
    """The mixture with the least error, or None if no place to start was found. Raises TooLarge."""
    collapsed = plan.collapsed
    best = _best_point(plan, modes)
    if best is None:
        return None
    _recentre(plan, best)
    density = collapsed.density
    small = [k for k, shape in density.shapes.items() if prod(shape) <= SMALL or k in density.free]
    names = collapsed.linear(small)
    if collapsed.dimension not in TOLERANCES:
        return _by_lattice(plan, names, modes, patient=True) if modes else None
    # A lattice is the cheaper where it works. Where it is slow or large, panels do better.
    usual = (
        OVER_USUAL * USUAL_NODES[collapsed.dimension] * max(len(plan.configurations.values) / 10, 1)
    )
    tried: list[GridMixture] = []
    if modes and not needs_panels:
        with suppress(TooLarge):
            tried.append(
                _by_lattice(replace(plan, most=min(plan.most, usual)), names, modes, False)
            )
    is_enough = tried and (tried[0].error < OVER_AIM * AIM or _will_do(tried[0], plan))
    if is_enough and tried[0].settled.all():
        return tried[0]
    with suppress(TooLarge):
        return min([*tried, _panels(plan, names, modes, best)], key=_merit)
    if not modes:
        raise TooLarge
    return _by_lattice(plan, names, modes, patient=True)


def _by_lattice(
    plan: Plan, names: Sequence[str], modes: Sequence[Mode], patient: bool
) -> GridMixture:
    """Unless it is `patient`, it stops once the lattices are seen to gain slowly."""
    mixture = None
    for mixture in _lattices(plan, names, modes):
        if _is_finished(mixture) or _will_do(mixture, plan) or (not patient and _is_slow(mixture)):
            break
    if mixture is None:
        raise TooLarge
    return mixture


def integrand_of(collapsed: Collapsed, names: Sequence[str]) -> Integrand:
    def integrand(positions: Array) -> Evaluated:
        parts = [
            (n.log_density, n.misfit, n.forbids, *collapsed.moments(n, names))
            for n in collapsed.nodes(positions)
        ]
        return Evaluated(*map(np.concatenate, zip(*parts, strict=True)))

    return integrand


def _merit(mixture: GridMixture) -> tuple[bool, int, float]:
    """The less the better: being usable comes first, then having every moment, then the error."""
    return not mixture.error < WORST, int((~mixture.settled).sum()), mixture.error


def _origins(plan: Plan, position: Array) -> Array:
    origins = np.tile(position, (len(plan.configurations.values), 1))
    origins[:, discrete_mask(plan.collapsed.density)] = plan.configurations.values
    return origins


def modes_of(plan: Plan) -> list[Mode]:
    """Those of every listed configuration, heaviest first."""
    collapsed, exploration = plan.collapsed, plan.collapsed.exploration
    starts = _origins(plan, collapsed.base_points[0])
    if collapsed.dimension:
        some = int(np.clip(plan.most / CLIMB_NODES, 2, COUNT // 2))
        others = [collapsed.base_points[: some // 4], exploration.scattered[:some], plan.peaks]
        others.append(_spread_out(plan.seen, SEEN_STARTS * some))
        starts = np.vstack([starts, *others])
    starts[:, collapsed.mask] = 0  # They play no part, and must not tell two modes apart.
    modes = climb(Surface(collapsed.log_density), starts, collapsed.moving)
    numbers = _numbers(plan, np.reshape([mode.position for mode in modes], (-1, starts.shape[1])))
    return [mode for mode, number in zip(modes, numbers, strict=True) if number >= 0]


def _spread_out(positions: Array, count: int) -> Array:
    """The best of them crowd into one mode, so later ones are taken too, ever more sparsely."""
    if len(positions) <= count:
        return positions
    return positions[np.unique((np.linspace(0, 1, count) ** 2 * (len(positions) - 1)).astype(int))]


def _numbers(plan: Plan, positions: Array) -> np.ndarray:
    return plan.configurations.numbers_of(positions[:, discrete_mask(plan.collapsed.density)])


def _best_point(plan: Plan, modes: Sequence[Mode]) -> Array | None:
    """A density that is highest at a wall has no mode that a climb can find."""
    if modes:
        return modes[0].position
    log_densities = plan.collapsed.log_density(plan.seen) if len(plan.seen) else np.array([-np.inf])
    return plan.seen[log_densities.argmax()] if np.isfinite(log_densities.max()) else None


def _recentre(plan: Plan, best: Array) -> None:
    collapsed, rng = plan.collapsed, plan.collapsed.exploration.rng
    nearby = collapsed.base_points[np.arange(collapsed.trials) % len(collapsed.base_points)]
    nearby = best + 2 * (nearby - collapsed.base_points[0]) * collapsed.moving
    nearby[:, discrete_mask(collapsed.density)] = rng.choice(
        plan.configurations.values[~plan.configurations.outlying], len(nearby)
    )
    collapsed.recentre(best, nearby)


def _frame(plan: Plan, centre: Array, axes: Array, bend: float, spacing: float) -> Frame:
    own = plan.configurations
    return Frame(_origins(plan, centre), own.log_counts, own.log_beyond, axes, bend, spacing)


def _triangular(axes: Array, moving: np.ndarray) -> Array:
    """Axes of the same Gaussian, of which the last moves only the last coordinate, and so on."""
    upper, turned = np.asarray(np.linalg.qr(axes[moving].T, "r")), axes.copy()
    turned[moving] = upper.T * np.sign(np.diag(upper))
    return turned


def _lattice_frame(plan: Plan, modes: Sequence[Mode]) -> Frame:
    """Centred on the heaviest mode, unbent out to the furthest, fine enough for the narrowest."""
    main, moving = modes[0], plan.collapsed.moving
    axes, bend, narrowest = main.axes.copy(), LEAST_BEND, 1.0
    if moving.any():
        covariance = axes[moving] @ axes[moving].T
        sd = np.sqrt(np.diag(covariance))
        if np.abs(covariance / np.outer(sd, sd) - np.eye(len(sd))).max() > LEANING:
            axes = _triangular(axes, moving)
        else:
            axes[moving] = np.diag(sd)
        for mode in modes[1:]:
            if mode.log_mass < main.log_mass - 2 * DEPTH:
                break
            own = np.linalg.solve(
                axes[moving], np.c_[mode.axes, mode.position - main.position][moving]
            )
            distance = np.abs(own[:, -1]).max()
            # A far mode matters to a variance by its mass times its distance squared.
            share = mode.log_mass - main.log_mass + np.log1p(distance**2)
            if share > -DEPTH:
                bend = max(bend, distance)
            if share > -DEPTH / 2:
                narrowest = min(narrowest, np.linalg.svd(own[:, :-1], compute_uv=False).min())
    return _frame(plan, main.position, axes, bend, FIRST_SPACING * narrowest)


def _lattices(plan: Plan, names: Sequence[str], modes: Sequence[Mode]) -> Iterator[GridMixture]:
    """Mixtures on finer and finer lattices, for as long as those are affordable."""
    collapsed, frame = plan.collapsed, _lattice_frame(plan, modes)
    integrand, finer = integrand_of(collapsed, names), FINER[collapsed.dimension]
    known = np.vstack([frame.origins, plan.seen, *(mode.position for mode in modes)])
    numbers = _numbers(plan, known)
    known, numbers = known[numbers >= 0], numbers[numbers >= 0]
    grids: list[Lattice] = []

    def refine(grid: Any) -> Lattice | None:
        most = min(plan.most, FINEST_NODES, FINEST_WORK / collapsed.work)
        if not frame.dimension or len(grid.indices) * 2**frame.dimension > most:
            return None
        halved = replace(grid.frame, spacing=grid.frame.spacing / 2)
        with suppress(TooLarge):
            return fill(integrand, halved, _carried_over(grid, halved), 2 * most)
        return None

    while len(grids) < MOST_LATTICES:
        seeds = frame.indices(numbers, known)
        if grids:
            seeds = np.vstack([seeds, _carried_over(grids[-1], frame)])
        try:
            grids.append(fill(integrand, frame, seeds, plan.most))
        except TooLarge:
            return
        is_last = len(grids[-1].indices) * finer**frame.dimension > plan.most
        if len(grids) > 1 or not frame.dimension:
            is_last |= len(grids) == MOST_LATTICES
            yield GridMixture(
                collapsed,
                names,
                grids[-3:],
                is_finest=is_last,
                refinements=len(grids),
                refine=refine,
            )
        if is_last:
            return
        frame = replace(frame, spacing=frame.spacing / finer)


def _carried_over(lattice: Lattice, frame: Frame) -> Array:
    """The nodes that count, as places in another frame."""
    counted = lattice.indices[lattice.counted]
    return frame.indices(counted[:, 0], lattice.frame.positions(counted))


def _is_finished(mixture: GridMixture) -> bool:
    """Whether a finer lattice would be no use, or cannot be had."""
    if mixture.is_finest or not mixture.grid.frame.dimension:
        return True
    if mixture.change <= AIM:
        return bool(mixture.changes.max() <= 10 * AIM or mixture.refinements >= 2 + EXTRA)
    stalled = mixture.refinements > 4 and mixture.change > max(10 * WORST, mixture.earlier_change)
    return stalled or mixture.lost > 0.3


def _will_do(mixture: GridMixture, plan: Plan) -> bool:
    dimension = mixture.grid.frame.dimension
    is_large = len(mixture.grid.indices) * FINER[dimension] ** dimension > FINEST_NODES
    return is_large and OVER_MOMENTS * mixture.error <= plan.precision


def _is_slow(mixture: GridMixture) -> bool:
    return mixture.refinements > 3 and mixture.change * SLOW > mixture.earlier_change


def _panels(plan: Plan, names: Sequence[str], modes: Sequence[Mode], best: Array) -> GridMixture:
    collapsed, moving = plan.collapsed, plan.collapsed.moving
    if modes:
        axes = _triangular(modes[0].axes, moving)
    else:
        spread = np.median(np.abs(plan.seen - best), axis=0) + 1e-9 * (1 + np.abs(best))
        axes = np.diag(spread)[:, moving]
    frame, most = _frame(plan, best, axes, LEAST_BEND, 1.0), MOST_MARKED[collapsed.dimension]
    marks = [best[None], _spread_out(plan.seen, most)]
    for mode in [mode for mode in modes if mode.log_mass > modes[0].log_mass - 2 * DEPTH][1:most]:
        own = _triangular(mode.axes, moving).T
        marks.append((mode.position + AROUND_MODE[:, None, None] * own).reshape(-1, len(best)))
    breaks = frame.indices(np.zeros(sum(map(len, marks)), int), np.vstack(marks))
    breaks = breaks[np.isfinite(breaks).all(axis=1) & ~frame.is_past_end(breaks), 1:].T
    integrand = integrand_of(collapsed, names)
    around = integrand(best + np.vstack([0 * best, 2 * axes.T, -2 * axes.T]))
    sds = np.fmax.reduce(np.abs(around.means - around.means[0]), axis=0)
    sds = np.where(sds > 0, sds, np.fmax(np.abs(around.means[0]), 1))
    peak = replace(around, means=around.means[:1], sds=sds)
    tolerances = TOLERANCES[collapsed.dimension]
    grids = [
        subdivide(integrand, frame, list(breaks), peak, each, plan.most) for each in tolerances
    ]
    return GridMixture(collapsed, names, grids, OVER_TOLERANCE * tolerances[-1], is_finest=True)
