"""Attempts at a posterior on a grid, until the second witness finds nothing that one has missed."""

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import angle_mask, discrete_mask
from bayestwin.comparisons.claims.functions import setting
from bayestwin.comparisons.density.modes import Surface, climb
from bayestwin.comparisons.density.survey import FEWEST_OF_MANY, Survey
from bayestwin.comparisons.derivation import rays, refusals
from bayestwin.comparisons.derivation.collapsed import Collapsed
from bayestwin.comparisons.derivation.configurations import (
    MOST_CONFIGURATIONS,
    Configurations,
    configurations,
)
from bayestwin.comparisons.derivation.grid import DEPTH, TooLarge
from bayestwin.comparisons.derivation.mixture import OVER_LOST, WORST, GridPosterior
from bayestwin.comparisons.derivation.quadrature import (
    TOLERANCES,
    USUAL_NODES,
    Plan,
    attempt,
    integrand_of,
    modes_of,
)
from bayestwin.comparisons.derivation.witness import Witness, call_witness, keeps_digits

MOST_DIMENSIONS, MOST_ATTEMPTS = 3, 10
# So many modes are carried from one attempt to the next.
MOST_PEAKS = 300
# Nodes that one grid may hold: each keeps a mean and an sd for every number, up to this many in
# all.
MOST_NODES, MOST_KEPT = 2_000_000, 40_000_000
# Discrete values that are not listed one by one may hold this share of the mass.
UNLISTED = 1e-8
# So many configurations cost too little to be worth narrowing down.
FEW = 1000
# The highest of the witness's points that lie off the grid are climbed from, this many of them.
# A climb takes about CLIMB nodes.
CLIMBED, CLIMB = 24, 300


def find_mixture(survey: Survey, work: float) -> GridPosterior:
    """Computes about `work` numbers at most in each attempt. Raises NoExactRoute."""
    density = survey.density
    seen = held = peaks = survey.scattered[:0]
    collapsed = _collapsed(survey, held, work)
    needs_panels = has_restarted = has_looked = False
    for _ in range(MOST_ATTEMPTS):
        witness = call_witness(survey, work)
        if len(unfit := collapsed.unfit(_affordable(collapsed, witness))):
            held = np.vstack([held, unfit[:2]])
            collapsed, missed = _collapsed(survey, held, work), unfit
            continue
        ways = rays.directions(collapsed, _furthest(collapsed, witness))
        if not has_looked and (names := rays.improper_along(collapsed, ways)):
            raise refusals.improper(names)
        has_looked = True
        plan = _plan(collapsed, seen, peaks, witness, work)
        modes = modes_of(plan)
        peaks = np.vstack([peaks[:0], *(mode.position for mode in modes[:MOST_PEAKS])])
        try:
            mixture = attempt(plan, modes, needs_panels)
        except TooLarge:
            raise refusals.too_many_nodes(collapsed.rest, collapsed.size) from None
        if mixture is None or not np.isfinite(mixture.grid.log_mass):
            if has_restarted:
                raise refusals.unsettled(collapsed.rest, 1)
            missed, has_restarted = witness.particles[:FEWEST_OF_MANY], True
        else:
            missed = _missed(plan, mixture, witness, ways)
            if not len(missed):
                return _accepted(mixture)
            # A second miss of the same mass means that it is too narrow or sharp for a lattice.
            again = len(_unexplained(plan, mixture, seen)) if len(seen) else 0
            needs_panels |= bool(again) and collapsed.dimension in TOLERANCES
        seen = np.vstack([missed, seen])
    point = {name: x[0] for name, x in density.values(missed[:1]).items()}
    raise refusals.unconfirmed(setting({name: point[name] for name in collapsed.rest or point}))


def _collapsed(survey: Survey, held: Array, work: float) -> Collapsed:
    density, collapsed = survey.density, Collapsed(survey, held)
    if collapsed.dimension > MOST_DIMENSIONS:
        raise refusals.BeyondGrid(collapsed, MOST_DIMENSIONS)
    if angle_mask(density).any():
        raise refusals.angles([n for n in density.free if density.transform(n) == "circular"])
    if 2 * collapsed.trials * collapsed.work < work:
        collapsed.recentre(collapsed.anchors[0], collapsed.anchors[: collapsed.trials])
    if USUAL_NODES[collapsed.dimension] * collapsed.work > work:
        raise refusals.too_many_nodes(collapsed.rest, collapsed.size)
    return collapsed


def _plan(collapsed: Collapsed, seen: Array, peaks: Array, witness: Witness, work: float) -> Plan:
    listed = _configurations(collapsed, seen, witness)
    numbers = sum(np.prod(shape, dtype=int) for shape in collapsed.density.shapes.values())
    most = min(work / collapsed.work, MOST_NODES, max(MOST_KEPT / numbers, MOST_NODES / 5))
    # Most configurations have so little mass that they need few nodes.
    if USUAL_NODES[collapsed.dimension] * (~listed.outlying).sum() > 10 * most:
        raise refusals.too_many_nodes(collapsed.rest, collapsed.size)
    return Plan(collapsed, listed, seen, peaks, most)


def _configurations(collapsed: Collapsed, seen: Array, witness: Witness) -> Configurations:
    """About the prior's values if those are few, and otherwise about the posterior's. The list
    grows in later attempts, if that proves too short."""
    density, survey = collapsed.density, collapsed.survey
    by_prior = configurations(density, np.vstack([survey.prior, collapsed.anchors, seen]))
    if by_prior and len(by_prior.values) <= FEW:
        return by_prior
    if listed := configurations(density, np.vstack([witness.particles, seen])):
        return listed
    whole = [name for name in density.free if name in density.integers]
    raise refusals.too_many_combinations(whole, MOST_CONFIGURATIONS)


def _affordable(collapsed: Collapsed, witness: Witness) -> Array:
    return witness.points[: max(int(witness.work / 2 / collapsed.work), FEWEST_OF_MANY)]


def _furthest(collapsed: Collapsed, witness: Witness) -> Array:
    """Particles run away along a direction in which the posterior is improper."""
    steps = (witness.particles - collapsed.density.start) * collapsed.moving
    return steps[np.argsort(-np.abs(steps).max(axis=1))[: 2 * (collapsed.dimension > 1)]]


def _missed(plan: Plan, mixture: GridPosterior, witness: Witness, ways: Array) -> Array:
    """Positions with mass that the mixture does not account for, the heaviest first."""
    collapsed, grid = plan.collapsed, mixture.grid
    heaviest = grid.frame.positions(grid.indices[[grid.log_weights.argmax()]])[0]
    points = _affordable(collapsed, witness)
    far = rays.along(
        heaviest, ways[: max(len(points) // len(rays.DISTANCES), 2 * collapsed.dimension)]
    )
    points = np.vstack([points, far])
    missed = np.vstack([_unexplained(plan, mixture, points), _unlisted(plan, mixture)])
    if len(missed) or not collapsed.dimension or witness.work < CLIMBED * CLIMB * collapsed.work:
        return missed
    # A point on the flank of a narrow mode is too low to count, but the mode may not be.
    numbers, indices = _located(plan, mixture, points)
    heights = collapsed.height(points)
    outside = (numbers >= 0) & (heights + grid.frame.log_volume(indices) < grid.log_mass - DEPTH)
    outside &= grid.misses(indices, heights + grid.frame.log_volume(indices))
    starts = points[outside][np.argsort(-heights[outside])[:CLIMBED]] * ~collapsed.mask
    modes = climb(Surface(collapsed.height), starts, collapsed.moving) if len(starts) else []
    return _unexplained(plan, mixture, np.array([m.position for m in modes])) if modes else missed


def _located(plan: Plan, mixture: GridPosterior, points: Array) -> tuple[np.ndarray, Array]:
    """Each point's configuration, or −1, and its place on the grid."""
    numbers = plan.configurations.numbers_of(points[:, discrete_mask(plan.collapsed.density)])
    return numbers, np.nan_to_num(mixture.grid.frame.indices(numbers.clip(min=0), points))


def _unexplained(plan: Plan, mixture: GridPosterior, points: Array) -> Array:
    grid, own = mixture.grid, mixture.grid.moments
    numbers, indices = _located(plan, mixture, points)
    at = integrand_of(plan.collapsed, mixture.names)(points)
    volume = grid.frame.log_volume(indices) - (numbers < 0) * grid.frame.log_counts[0]
    weights = np.where(grid.frame.is_past_end(indices), -np.inf, at.height + volume)
    varies = np.isfinite(mixture.moments[1]) & (own.sd > 0)
    squares = (((at.means - own.mean) ** 2 + at.sds**2) / own.sd**2)[:, varies]
    shares = weights - grid.log_mass + np.log1p(np.nan_to_num(squares).max(axis=1, initial=0))
    # What is too little to change the stated error need not be explained.
    matters = shares > np.log(mixture.floor / OVER_LOST**2)
    missed = (numbers < 0) & (weights - grid.log_mass > np.log(UNLISTED))
    if (rows := matters & (numbers >= 0)).any():
        missed[rows] = grid.misses(indices[rows], weights[rows])
    if missed.any():
        peaks = np.concatenate([nodes.centre for nodes in plan.collapsed.nodes(points[missed])])
        missed[missed] = keeps_digits(plan.collapsed.density, peaks)
    return points[missed][np.argsort(-shares[missed])]


def _unlisted(plan: Plan, mixture: GridPosterior) -> Array:
    """A position as far out as the discrete values have mass, if those listed do not reach it."""
    grid, listed = mixture.grid, plan.configurations
    numbers = grid.indices[:, 0].astype(int)
    masses = np.bincount(numbers, grid.weights, len(listed.values)) * listed.outlying
    masses *= np.maximum(1, np.exp(listed.log_beyond))
    if not masses.sum() > UNLISTED:
        return plan.seen[:0]
    order = np.argsort(masses)
    heavy = order[masses[order].cumsum() > UNLISTED / 2]
    ends = np.unique([f(listed.values[heavy], axis=0) for f in (np.argmin, np.argmax)])
    best = [np.where(numbers == n, grid.log_weights, -np.inf).argmax() for n in heavy[ends]]
    return grid.frame.positions(grid.indices[best])


def _accepted(mixture: GridPosterior) -> GridPosterior:
    names = mixture.collapsed.rest or mixture.collapsed.block
    if mixture.error < WORST:
        return mixture
    if OVER_LOST * (mixture.lost + mixture.misfit) > mixture.error / 2:
        raise refusals.beyond_doubles(names, mixture.lost + mixture.misfit)
    raise refusals.unsettled(names, mixture.error)
