"""Attempts at a proposal that covers the posterior, for a numerical reference."""

from collections.abc import Iterator

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import non_centred
from bayestwin.comparisons.backends.coordinates import interleaved
from bayestwin.comparisons.density.exploration import FEWEST_OF_MANY
from bayestwin.comparisons.density.modes import Mode
from bayestwin.comparisons.derivation import refusals
from bayestwin.comparisons.derivation.collapsed import Collapsed
from bayestwin.comparisons.derivation.independent_search import SearchPoints
from bayestwin.comparisons.derivation.numerical import adaptation, coverage
from bayestwin.comparisons.derivation.numerical.coverage import PoorlyCovered
from bayestwin.comparisons.derivation.numerical.integral import Integral, ReferenceRequest
from bayestwin.comparisons.derivation.numerical.proposal import Component
from bayestwin.comparisons.derivation.numerical.target import Target
from bayestwin.comparisons.derivation.routes import Posterior

MOST_DIMENSIONS = 32
# Mass that is still missed after this many attempts is left in the tails, and goes into the error.
TAIL_ATTEMPTS = 3
# No integral is attempted if the work allows fewer points than this.
FEWEST_POINTS = 2**14
# A round of adaptation has this many points for each dimension or pair of modes, and all rounds
# this share of the work. So has each set of climbs.
ROUND_POINTS, ADAPTING, CLIMBING = 1500, 0.15, 0.01
# Mass is missed if more than this share lies where a point has over HEAVY times the mean weight.
MISSED, HEAVY = 3e-4, 1000


class NumericalRoute:
    """It computes about `work` numbers at most for the integral itself.

    Its own search is by Newton's method from prior draws. The independent search's points are then
    weighed against its proposal, which takes no climbing, so a fault in that cannot hide a mode.
    """

    _target: Target
    _modes: list[Mode]
    _normals: list[Component]

    def __init__(self, collapsed: Collapsed, work: float, request: ReferenceRequest) -> None:
        density = collapsed.density
        if collapsed.dimension > MOST_DIMENSIONS:
            raise refusals.too_many_dimensions(collapsed.rest, collapsed.dimension, MOST_DIMENSIONS)
        if whole := [name for name in density.free if name in density.integers]:
            raise refusals.discrete_beside_many(whole)
        if collapsed.size and 100 * collapsed.trials * collapsed.work < work:
            collapsed.recentre(collapsed.base_points[0], collapsed.base_points[: collapsed.trials])
        if FEWEST_POINTS * collapsed.work > work:
            raise refusals.too_many_nodes(collapsed.rest, collapsed.size, "an integral")
        self._collapsed, self._work, self._request = collapsed, work, request
        self._attempts = 0

    def attempt(self, search: SearchPoints) -> Array:
        if not self._attempts:
            self._start()
        self._attempts += 1
        target, work, rng = self._target, self._work, self._collapsed.exploration.rng
        total = int(ADAPTING * work / target.work)
        count = min(ROUND_POINTS * max(target.dimension, len(self._modes) // 2, 6), total // 4)
        counts = count, total // self._attempts
        pilot = adaptation.adapted(
            target, adaptation.mixed(self._normals), self._modes, counts, rng
        )
        if pilot.efficiency < adaptation.LOST and not self._modes and self._attempts == 1:
            # With no mode to start from, it never found the mass that the search did.
            self._normals = [adaptation.around(target.points(search.particles))]
            return search.particles
        if not pilot.efficiency:
            raise refusals.imprecise(self._collapsed.rest, np.inf)
        self._pilot, self._target = pilot, pilot.target
        added = self._uncovered(search, len(pilot.points) // 2)
        self._normals = [*pilot.proposal.normals, *added]
        if not added:
            return search.particles[:0]
        return pilot.target.completed(np.array([normal.centre for normal in added]), rng)

    def result(self) -> Posterior:
        unseen = coverage.Unseen(self._measures, self._sliver_weight())
        return Integral(self._pilot, unseen, self._work, self._request)

    def _start(self) -> None:
        exploration, self._target = self._collapsed.exploration, Target(self._collapsed)
        self._request.progress("deriving: looking for the posterior's mass")
        prior = exploration.prior[np.argsort(-exploration.density.log_density(exploration.prior))]
        best = self._target.points(prior[:FEWEST_OF_MANY])
        starts = interleaved(
            [
                self._target.points(exploration.starts),
                best,
                self._target.points(np.vstack([exploration.scattered, exploration.prior])),
            ]
        )
        self._modes = coverage.modes_from(self._target, starts, [], CLIMBING * self._work)
        self._normals = (
            adaptation.at_modes(self._modes) if self._modes else [adaptation.around(best)]
        )

    def _uncovered(self, search: SearchPoints, count: int) -> list[Component]:
        """A normal for each place where the search shows mass that the proposal all but misses."""
        pilot, target = self._pilot, self._target
        points = target.points(search.affordable(target.work, 4 * FEWEST_OF_MANY))
        heaviest, starts = coverage.suspects(pilot, points)
        poor = coverage.poorly_covered(pilot, heaviest, count, self._collapsed.exploration.rng)
        # A point on the flank of a narrow mode is too low to count, but the mode may not be.
        self._modes = coverage.modes_from(target, starts, self._modes, CLIMBING * self._work)
        added, self._measures = coverage.uncovered(pilot, self._modes), [poor]
        self._measures += self._independent_measures(search, count)
        poor = max(self._measures, key=lambda measure: measure.heavier_than(HEAVY))
        is_missed = poor.heavier_than(HEAVY) > MISSED
        if is_missed and not added and (other := non_centred(target.density, self._collapsed.rest)):
            raise refusals.Funnel(other)
        if is_missed and self._attempts <= TAIL_ATTEMPTS:
            added += adaptation.beside(pilot.proposal, poor.worst(HEAVY, 4), 0.2)
        return added

    def _independent_measures(self, search: SearchPoints, count: int) -> Iterator[PoorlyCovered]:
        """Of the mass that the proposal covers poorly, by points that owe nothing to it. A user's
        draws may be wrong, but the reference must be shown to hold wherever they went."""
        pilot, exploration = self._pilot, self._collapsed.exploration
        density, rng = exploration.density, exploration.rng
        for positions in (search.particles, exploration.drawn):
            yield coverage.as_posterior_draws(pilot, positions[-count:], rng)
        branches = density.structure.branches
        if branches.mixtures or branches.roundings or branches.waves or branches.marked:
            # No climb reaches a narrow mode beside a wall, or a spike with no curvature.
            peaks = np.vstack(
                [exploration.starts, exploration.peaks.crossed, exploration.marked.values]
            )
            yield coverage.as_posterior_draws(pilot, peaks, rng)
        if all(density.structure.prior_kind(name) == "normalised" for name in density.free):
            yield coverage.as_prior_draws(pilot, search.prior[: 4 * count], rng)

    def _sliver_weight(self) -> float:
        """The most by which a point beside a narrow region outweighs the mean, or 0."""
        exploration, heaviest = self._collapsed.exploration, 0.0
        for branch in dict.fromkeys(edge.branch for edge in exploration.edges.narrow):
            positions = np.vstack([x.sides for x in exploration.edges.narrow if x.branch == branch])
            sides = coverage.as_posterior_draws(self._pilot, positions, exploration.rng)
            if sides.weights.max(initial=0) > HEAVY:
                raise refusals.narrow_region(branch)
            heaviest = max(heaviest, (sides.weights * sides.reaches).max(initial=0))
        return heaviest
