"""Attempts at a numerical reference, and its integral."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import angle_mask, discrete_mask, interleaved
from bayestwin.comparisons.claims.functions import setting
from bayestwin.comparisons.density.particles import tempered
from bayestwin.comparisons.density.survey import FEWEST_OF_MANY
from bayestwin.comparisons.derivation import rays, refusals
from bayestwin.comparisons.derivation.collapsed import Collapsed
from bayestwin.comparisons.derivation.numerical import adaptation, search
from bayestwin.comparisons.derivation.numerical.adaptation import Weighted
from bayestwin.comparisons.derivation.numerical.posterior import WORST, NumericalPosterior
from bayestwin.comparisons.derivation.numerical.search import Probe
from bayestwin.comparisons.derivation.numerical.tally import Tally
from bayestwin.comparisons.derivation.numerical.target import Target
from bayestwin.comparisons.derivation.witness import Witness, call_witness

MOST_DIMENSIONS, MOST_ATTEMPTS = 32, 6
# No integral is attempted if the work allows fewer points than this, and none uses more than MOST.
FEWEST_POINTS, FIRST_POINTS, MOST_POINTS = 2**14, 2**16, 2**22
# Points come in powers of 2, and the last doubling may overrun the work by this factor.
OVERRUN = 1.1
# A round of adaptation has this many points for each dimension or pair of modes, and all rounds
# this share of the work. So has each set of climbs, and the search for somewhere to start.
ROUND_POINTS, ADAPTING, CLIMBING, STARTING = 1500, 0.15, 0.01, 0.005
# In sd. The points are doubled until the moments and the quantiles reach their AIMS. Once PATIENT
# of the work is done, FAIR will do for both.
AIMS, PATIENT, FAIR = (1e-4, 1e-3), 0.15, 0.0025
# Mass is missed if more than this share lies where a point has over HEAVY times the mean weight.
MISSED, HEAVY = 3e-4, 1000
# With more than this many times too large an error at the rate of plain Monte Carlo, it is no use
# to go on. Sobol points can do better than that rate, but not where the weights are so uneven.
HOPELESS = 4


@dataclass(frozen=True)
class ReferenceRequest:
    """If the reference is only to be compared with draws, an error of `enough` sd in its moments
    and tables will do. `progress` is told of each stage."""

    enough: float = 0.0
    progress: Callable[[str], None] = lambda _: None


def find_reference(
    collapsed: Collapsed, work: float, request: ReferenceRequest
) -> NumericalPosterior:
    """Computes about `work` numbers at most for the integral itself. Raises NoExactRoute."""
    survey, rng, progress = collapsed.survey, collapsed.survey.rng, request.progress
    collapsed, witness = _with_confirmed_block(collapsed, work)
    if names := rays.improper_along(
        collapsed, rays.directions(collapsed, _far(collapsed, witness))
    ):
        raise refusals.improper(names)
    target = Target(collapsed)
    progress("deriving: compiling the density")
    target.compile()
    progress("deriving: looking for the posterior's mass")
    particles = target.points(tempered(survey.density, survey.listed, STARTING * work, rng))
    starts = interleaved([particles, target.points(survey.scattered)])
    modes = search.modes_from(target, starts, [], CLIMBING * work)
    normals = adaptation.at_modes(modes) if modes else [adaptation.around(particles)]
    total = int(ADAPTING * work / target.work)
    for attempt in range(MOST_ATTEMPTS):
        count = min(ROUND_POINTS * max(target.dimension, len(modes) // 2, 6), total // 4)
        counts = count, total // (1 + attempt)
        pilot = adaptation.adapted(target, adaptation.mixed(normals), modes, counts, rng)
        if not pilot.efficiency:
            raise refusals.imprecise(collapsed.rest, np.inf)
        target = pilot.target
        points = target.points(_affordable(target.work, witness))
        heaviest, starts = search.suspects(pilot, points)
        modes = search.modes_from(target, starts, modes, CLIMBING * work)
        probe = search.probed(pilot, heaviest, count // 2, rng)
        added = search.uncovered(pilot, modes)
        # What the last attempt leaves in the tails goes into the error.
        if probe.heavier_than(HEAVY) > MISSED and attempt < MOST_ATTEMPTS // 2:
            added += adaptation.beside(pilot.proposal, probe.worst(HEAVY, 4), 0.2)
        if not added:
            return _integrated(pilot, probe, work, request)
        normals, witness = [*pilot.proposal.normals, *added], call_witness(survey, work)
    point = survey.density.values(target.positions(added[0].centre[None]), collapsed.rest)
    raise refusals.unconfirmed(setting({name: x[0] for name, x in point.items()}))


def _with_confirmed_block(collapsed: Collapsed, work: float) -> tuple[Collapsed, Witness]:
    """With a smaller block, if the witness finds places where this one is not Gaussian."""
    survey, held = collapsed.survey, collapsed.anchors[:0]
    for _ in range(MOST_ATTEMPTS):
        _require_within_limits(collapsed, work)
        witness = call_witness(survey, work)
        if not len(unfit := collapsed.unfit(_affordable(collapsed.work, witness))):
            return collapsed, witness
        held = np.vstack([held, unfit[:2]])
        collapsed = Collapsed(survey, held)
    point = survey.density.values(held[-1:])
    raise refusals.unconfirmed(setting({name: x[0] for name, x in point.items()}))


def _require_within_limits(collapsed: Collapsed, work: float) -> None:
    density = collapsed.density
    if collapsed.dimension > MOST_DIMENSIONS:
        raise refusals.too_many_dimensions(collapsed.rest, collapsed.dimension, MOST_DIMENSIONS)
    if discrete_mask(density).any():
        raise refusals.discrete_beside_many([n for n in density.free if n in density.integers])
    if angle_mask(density).any():
        raise refusals.angles([n for n in density.free if density.transform(n) == "circular"])
    if collapsed.size and 100 * collapsed.trials * collapsed.work < work:
        collapsed.recentre(collapsed.anchors[0], collapsed.anchors[: collapsed.trials])
    if FEWEST_POINTS * collapsed.work > work:
        raise refusals.too_many_nodes(collapsed.rest, collapsed.size, "an integral")


def _integrated(
    pilot: Weighted, probe: Probe, work: float, request: ReferenceRequest
) -> NumericalPosterior:
    target = pilot.target
    tally = Tally(target, pilot, target.collapsed.survey.rng)
    most = min(work / (target.work + pilot.proposal.work), MOST_POINTS)
    most = 2 ** int(np.log2(OVERRUN * most))
    count = min(FIRST_POINTS, most)
    while True:
        tally.extend_to(count)
        posterior = NumericalPosterior(tally, probe)
        moments, quantiles = posterior.error, posterior.quantile_error
        request.progress(
            f"deriving: {tally.count:,} points give an error of {max(moments, quantiles):.1g} sd"
        )
        is_fair = max(moments, quantiles) <= FAIR and count >= PATIENT * most
        is_hopeless = not moments * (count / most) ** 0.5 < HOPELESS * WORST
        is_fine = (
            moments <= AIMS[0] and quantiles <= AIMS[1]
        ) or posterior.table_error <= request.enough
        if is_fine or is_fair or is_hopeless or count >= most:
            break
        count *= 2
    if not posterior.error <= WORST:
        raise refusals.imprecise(target.collapsed.rest, posterior.error)
    return posterior


def _affordable(each: float, witness: Witness) -> Array:
    return witness.points[: max(int(witness.work / 2 / each), 4 * FEWEST_OF_MANY)]


def _far(collapsed: Collapsed, witness: Witness) -> Array:
    """Particles run away along a direction in which the posterior is improper."""
    steps = (witness.particles - collapsed.density.start) * collapsed.moving
    return steps[np.argsort(-np.abs(steps).max(axis=1))[:2]]
