"""A posterior on a grid, and finding the mass that one has missed."""

import numpy as np

from bayestwin.analytic.distribution import Array, Marginal
from bayestwin.comparisons.backends.branches import Branch
from bayestwin.comparisons.backends.coordinates import discrete_mask
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.backends.round_off import keeps_digits
from bayestwin.comparisons.density.exploration import FEWEST_OF_MANY
from bayestwin.comparisons.density.modes import Surface, climb
from bayestwin.comparisons.derivation import marginals, rays, refusals
from bayestwin.comparisons.derivation.collapsed import Collapsed
from bayestwin.comparisons.derivation.configurations import (
    MOST_CONFIGURATIONS,
    Configurations,
    configurations,
)
from bayestwin.comparisons.derivation.grid import DEPTH, TooLarge
from bayestwin.comparisons.derivation.independent_search import SearchPoints
from bayestwin.comparisons.derivation.marginals import QUANTILES, Quantiles
from bayestwin.comparisons.derivation.mixture import OVER_LOST, WORST, GridMixture
from bayestwin.comparisons.derivation.numerical.integral import ReferenceRequest
from bayestwin.comparisons.derivation.quadrature import (
    TOLERANCES,
    USUAL_NODES,
    Plan,
    best_mixture,
    integrand_of,
    modes_of,
)
from bayestwin.comparisons.derivation.routes import Posterior
from bayestwin.comparisons.settings import PRECISION

# The most continuous numbers outside the Gaussian block.
MOST_ON_GRID = 3
# With more edges of narrow regions than this along a line, there may be others that were not found.
MOST_SLIVERS = 16
# So many modes are carried from one attempt to the next.
MOST_PEAKS = 300
# Nodes that one grid may hold: each keeps a mean and an sd for every number, up to this many in
# all.
MOST_NODES, MOST_KEPT = 2_000_000, 40_000_000
# In three dimensions, a numerical reference takes less time than more nodes than these.
BEFORE_REFERENCE = 400_000
# Discrete values that are not listed one by one may hold this share of the mass.
UNLISTED = 1e-8
# So many configurations cost too little to be worth narrowing down.
FEW = 1000
# The highest of the search's points that lie off the grid are climbed from, this many of them.
# A climb takes about CLIMB nodes.
CLIMBED, CLIMB = 24, 300


class GridRoute:
    """It computes about `work` numbers at most in each attempt. If there is a `request` for a
    numerical reference, a grid that would take longer than that gives way to it."""

    def __init__(self, collapsed: Collapsed, work: float, request: ReferenceRequest | None) -> None:
        if collapsed.dimension > MOST_ON_GRID:
            raise refusals.too_many_dimensions(collapsed.rest, collapsed.dimension, MOST_ON_GRID)
        if branch := too_sharp(collapsed):
            raise refusals.narrow_region(branch)
        if 2 * collapsed.trials * collapsed.work < work:
            collapsed.recentre(collapsed.base_points[0], collapsed.base_points[: collapsed.trials])
        if USUAL_NODES[collapsed.dimension] * collapsed.work > work:
            raise refusals.too_many_nodes(collapsed.rest, collapsed.size)
        numbers = sum(np.prod(shape, dtype=int) for shape in collapsed.density.shapes.values())
        self._most = min(
            work / collapsed.work, MOST_NODES, max(MOST_KEPT / numbers, MOST_NODES / 5)
        )
        if (
            request
            and collapsed.dimension == MOST_ON_GRID
            and not discrete_mask(collapsed.density).any()
        ):
            self._most = min(self._most, BEFORE_REFERENCE)
        self._collapsed, self._precision = collapsed, request.precision if request else PRECISION
        self._peaks, self._has_restarted = collapsed.exploration.starts, False
        if len(self._peaks) > 2 * MOST_PEAKS:
            if len(self._peaks) * collapsed.work > work:
                raise refusals.too_many_nodes(collapsed.rest, collapsed.size)
            highest = np.argsort(-collapsed.log_density(self._peaks))
            self._peaks = self._peaks[highest[: 2 * MOST_PEAKS]]
        abrupt = collapsed.exploration.edges.abrupt if collapsed.dimension == 1 else []
        self._seen = np.vstack([self._peaks[:0], *(edge.sides for edge in abrupt)])
        self._needs_panels = bool(collapsed.exploration.edges.abrupt)

    def attempt(self, search: SearchPoints) -> Array:
        collapsed, seen = self._collapsed, self._seen
        listed = _configurations(collapsed, seen, search)
        # Most configurations have so little mass that they need few nodes.
        if USUAL_NODES[collapsed.dimension] * (~listed.outlying).sum() > 10 * self._most:
            raise refusals.too_many_nodes(collapsed.rest, collapsed.size)
        plan = Plan(collapsed, listed, seen, self._peaks, self._most, self._precision)
        modes = modes_of(plan)
        self._peaks = np.vstack([seen[:0], *(mode.position for mode in modes[:MOST_PEAKS])])
        try:
            mixture = best_mixture(plan, modes, self._needs_panels)
        except TooLarge:
            raise refusals.too_many_nodes(collapsed.rest, collapsed.size) from None
        if mixture is None or not np.isfinite(mixture.grid.log_mass):
            if self._has_restarted:
                raise refusals.unsettled(collapsed.rest, 1)
            missed, self._has_restarted = search.particles[:FEWEST_OF_MANY], True
        else:
            self._mixture, missed = mixture, _missed(plan, mixture, search)
            # A second miss of the same mass means that it is too narrow or sharp for a lattice.
            if len(missed) and len(seen) and collapsed.dimension in TOLERANCES:
                self._needs_panels |= bool(len(_unexplained(plan, mixture, seen)))
        self._seen = np.vstack([missed, seen])
        return missed

    def result(self) -> Posterior:
        mixture = self._mixture
        names = mixture.collapsed.rest or mixture.collapsed.block
        if mixture.error < WORST:
            return OnGrid(mixture)
        if OVER_LOST * (mixture.lost + mixture.misfit) > mixture.error / 2:
            raise refusals.beyond_doubles(names, mixture.lost + mixture.misfit)
        raise refusals.unsettled(names, mixture.error)


class OnGrid(Posterior):
    def __init__(self, mixture: GridMixture) -> None:
        self._mixture, self._collapsed = mixture, mixture.collapsed
        self.density, self.names = mixture.collapsed.density, mixture.names

    @property
    def description(self) -> str:
        rest, integers = self._collapsed.rest, self.density.integers
        ways = {
            "closed form for": self._collapsed.block,
            "quadrature over": [name for name in rest if name not in integers],
            "enumeration of": [name for name in rest if name in integers],
        }
        return " and ".join(f"{way} {', '.join(names)}" for way, names in ways.items() if names)

    @property
    def log_normaliser(self) -> float:
        return self._mixture.grid.log_mass

    @property
    def error(self) -> float:
        return self._mixture.error

    @property
    def cost_of_a_draw(self) -> float:
        """About three are proposed for each that is kept."""
        return self.density.cost + 3 * self._collapsed.work

    def sample(self, count: int, rng: np.random.Generator) -> Values:
        return self.density.values(self._mixture.sample(count, rng))

    def moments(self, name: str) -> tuple[Array, Array]:
        (mean, sd), columns = self._mixture.moments, self._mixture.columns[name]
        return mean[columns], sd[columns]

    def quantiles(self, name: str, index: int) -> Quantiles:
        return marginals.quantiles(self._mixture, self._mixture.columns[name][index], QUANTILES)

    def marginal(self, name: str, index: int) -> Marginal | None:
        return marginals.marginal(self._mixture, name, index)


def too_sharp(collapsed: Collapsed) -> Branch | None:
    """A branch whose edges a grid of this dimension could pass over without a sign. On a line,
    panels can end at a few narrow regions. In a plane they can follow a jump."""
    edges = collapsed.exploration.edges
    if collapsed.dimension == 1:
        places = np.sort([edge.sides[:, collapsed.moving].ravel() for edge in edges.narrow], None)
        gaps = np.diff(places) > 1e-5 * np.ptp(places) if len(places) else places
        return edges.narrow[0].branch if gaps.sum() > MOST_SLIVERS else None
    sharp = {0: [], 2: edges.narrow}.get(collapsed.dimension, edges.abrupt)
    return sharp[0].branch if sharp else None


def _configurations(collapsed: Collapsed, seen: Array, search: SearchPoints) -> Configurations:
    """About the prior's values if those are few, and otherwise about the posterior's. The list
    grows in later attempts, if that proves too short."""
    density, exploration = collapsed.density, collapsed.exploration
    by_prior = configurations(density, np.vstack([exploration.prior, collapsed.base_points, seen]))
    if by_prior and len(by_prior.values) <= FEW:
        return by_prior
    if listed := configurations(density, np.vstack([search.particles, seen])):
        return listed
    whole = [name for name in density.free if name in density.integers]
    raise refusals.too_many_combinations(whole, MOST_CONFIGURATIONS)


def _missed(plan: Plan, mixture: GridMixture, search: SearchPoints) -> Array:
    """Positions with mass that the mixture does not account for, the heaviest first."""
    collapsed, grid = plan.collapsed, mixture.grid
    heaviest = grid.frame.positions(grid.indices[[grid.log_weights.argmax()]])[0]
    points, ways = search.affordable(collapsed.work), rays.directions(collapsed, search.particles)
    far = rays.along(
        heaviest, ways[: max(len(points) // len(rays.DISTANCES), 2 * collapsed.dimension)]
    )
    points = np.vstack([points, far])
    missed = np.vstack([_unexplained(plan, mixture, points), _unlisted(plan, mixture)])
    if len(missed) or not collapsed.dimension or search.work < CLIMBED * CLIMB * collapsed.work:
        return missed
    # A point on the flank of a narrow mode is too low to count, but the mode may not be.
    numbers, indices = _located(plan, mixture, points)
    log_densities = collapsed.log_density(points)
    outside = (numbers >= 0) & (
        log_densities + grid.frame.log_volume(indices) < grid.log_mass - DEPTH
    )
    outside &= grid.misses(indices, log_densities + grid.frame.log_volume(indices))
    starts = points[outside][np.argsort(-log_densities[outside])[:CLIMBED]] * ~collapsed.mask
    modes = climb(Surface(collapsed.log_density), starts, collapsed.moving) if len(starts) else []
    return _unexplained(plan, mixture, np.array([m.position for m in modes])) if modes else missed


def _located(plan: Plan, mixture: GridMixture, points: Array) -> tuple[np.ndarray, Array]:
    """Each point's configuration, or −1, and its place on the grid."""
    numbers = plan.configurations.numbers_of(points[:, discrete_mask(plan.collapsed.density)])
    return numbers, np.nan_to_num(mixture.grid.frame.indices(numbers.clip(min=0), points))


def _unexplained(plan: Plan, mixture: GridMixture, points: Array) -> Array:
    grid, own = mixture.grid, mixture.grid.moments
    numbers, indices = _located(plan, mixture, points)
    at = integrand_of(plan.collapsed, mixture.names)(points)
    volume = grid.frame.log_volume(indices) - (numbers < 0) * grid.frame.log_counts[0]
    weights = np.where(grid.frame.is_past_end(indices), -np.inf, at.log_density + volume)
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


def _unlisted(plan: Plan, mixture: GridMixture) -> Array:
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
