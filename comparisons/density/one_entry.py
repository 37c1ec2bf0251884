"""One entry of a claim against the model's density."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.comparisons.backends.capabilities import confirm_with_library
from bayestwin.comparisons.backends.coordinates import is_tied
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.backends.round_off import ROUND_OFF_MARGIN
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.kinds.gaussian import Normal
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.density import screening
from bayestwin.comparisons.density.choosing import coarseness, evaluated, first_look
from bayestwin.comparisons.density.conditional import Conditional
from bayestwin.comparisons.density.difference import (
    FLOOR,
    WIDEST,
    Difference,
    TestPoints,
    compare,
    first_and_worst,
    judged,
)
from bayestwin.comparisons.density.exploration import COUNT, Exploration
from bayestwin.comparisons.density.marginalised import Marginalised
from bayestwin.comparisons.density.quadratic import implied
from bayestwin.comparisons.density.separability import is_separable
from bayestwin.comparisons.density.summation import Summation
from bayestwin.comparisons.density.supports import past_support
from bayestwin.comparisons.findings.density import (
    AtPoints,
    ByMoments,
    HasPointMass,
    NoDensity,
    NoDigits,
    OfEntry,
    OtherSupport,
)

# An error of so many sd moves a log density by that times the distance in sd, up to about this
# many for each root of the dimension.
REACH = 3
# If n independent draws all pass, the share of the mass that would fail is below this over n, with
# 99.9% confidence: (1 − 7/n)ⁿ < 0.001.
CONFIDENT = 7
# For each draw from the claim, there are so many points from the prior, the modes and any sampler.
OTHERS = 3


@dataclass(frozen=True)
class Comparison:
    """The check of one entry, with what it learned: the `difference` between the claim and the
    `model`'s density of the entry, or the `exact` distribution if that is Gaussian. A conditional's
    are for one `setting`, and `elsewhere` is its comparison at another. It has its own
    `exploration` if the model was put in terms of the entry's Deterministics."""

    entry: Entry
    check: Check
    model: Conditional | None = None
    difference: Difference | None = None
    exact: Gaussian | None = None
    setting: Values | None = None
    exploration: Exploration | None = None
    elsewhere: "Comparison | None" = None

    @property
    def confirmed(self) -> bool:
        return self.check.status == "pass"


def undecided(entry: Entry, reason: type[OfEntry] = NoDensity) -> Comparison:
    return Comparison(entry, Check.of("density", "skipped", reason(entry.title)))


def by_density(
    exploration: Exploration,
    entry: Entry,
    tolerance: float,
    divided: Sequence[Entry] = (),
    summed: Summation | None = None,
    share: float = 1.0,
) -> Comparison:
    """If q is the posterior, log p − log q is the same everywhere. A conditional gets this `share`
    of the settings that a claim's conditionals may be called at."""
    density = exploration.density
    target = Marginalised(density, [*entry.names, *entry.given], divided, summed)
    if not set(density.structure.point_masses) <= target.ignored:
        return undecided(entry, HasPointMass)
    if not (entry.distribution.has_density and is_separable(exploration, target, entry)):
        return undecided(entry)
    own = entry.pack(exploration.base_points)
    if not entry.given:
        base = {name: values[:1] for name, values in exploration.base_points.items()}
        return _at_setting(exploration, target, entry, base, own, tolerance, exploration.effort)

    def at(base: Values, others: Array, effort: float) -> Comparison:
        return _at_setting(
            exploration, target, entry, base, np.vstack([own, others]), tolerance, effort
        )

    bases = screening.usual_settings(exploration)
    results = [at(base, own[:0], exploration.effort / len(bases)) for base in bases]
    tried = sum(result.confirmed for result in results)
    if tried and all(result.check.status != "fail" for result in results):
        allowed = min(result.check.limit or FLOOR for result in results if result.confirmed)
        screened = screening.screen(exploration, target, entry, allowed, share)
        suspects = [*screened.suspects, *screening.at_edges(exploration, entry)]
        results += [at(base, values, 0) for base, values in suspects]
        tried += screened.count
    order = ("fail", "pass", "skipped")
    worst = min(results, key=lambda result: order.index(result.check.status))
    if worst.check.status == "fail" and not set(entry.given) <= set(density.free):
        return undecided(entry)  # A Deterministic may tell less than its parents, held here, do.
    assert isinstance(worst.check.finding, OfEntry)
    finding = replace(worst.check.finding, given=worst.setting, settings=tried)
    others = (x for x in results if x.difference and _has_other_setting(x, worst))
    return replace(worst, check=worst.check.with_finding(finding), elsewhere=next(others, None))


def _has_other_setting(one: Comparison, other: Comparison) -> bool:
    own, others = one.setting or {}, other.setting or {}
    return any(not np.array_equal(x, others.get(name, x)) for name, x in own.items())


def holds_at(comparison: Comparison, exploration: Exploration, points: Values) -> bool:
    """Whether a comparison that passed does so at these further points too."""
    model, difference, entry = comparison.model, comparison.difference, comparison.entry
    if not comparison.confirmed or entry.given:
        return True
    if comparison.exploration:
        points = exploration.density.computed(points, comparison.exploration.density.free)
        exploration = comparison.exploration
    if model and difference:
        rows = entry.pack(points)
        rows = rows[:: -(-len(rows) // _affordable(exploration, model, OTHERS)) or 1]
        more = difference.points.joined(evaluated(model, entry.distribution, rows[:0], rows))
        return compare(model, entry.distribution, more, difference.tolerance).is_constant
    if comparison.exact and exploration.quadratic:
        positions = exploration.density.positions(points)
        return exploration.quadratic.fits(positions, exploration.density.log_density(positions))
    return True


def by_moments(exploration: Exploration, entry: Entry, tolerance: float) -> Comparison | None:
    """For a linear function of a Gaussian posterior."""
    posterior, exact, claimed = (
        exploration.quadratic,
        gaussian_of(exploration, entry),
        entry.distribution,
    )
    if not (posterior and exact and entry.whitened_labels):
        return None
    if (gap := moment_gap(claimed, exact)) is None:
        return None
    allowed = max(_floor(claimed, tolerance), ROUND_OFF_MARGIN * posterior.noise)
    if allowed < gap < 1:
        allowed = max(allowed, ROUND_OFF_MARGIN * posterior.round_off(exploration.density))
    finding = ByMoments(entry.title, mass=CONFIDENT / posterior.draws)
    return Comparison(entry, judged(finding, gap, allowed), exact=exact)


def gaussian_of(exploration: Exploration, entry: Entry) -> Gaussian | None:
    if entry.given or not exploration.quadratic:
        return None
    return implied(
        exploration.quadratic, lambda x: entry.pack(exploration.density.values(x, entry.names))
    )


def moment_gap(claimed: Claimed, exact: Gaussian) -> float | None:
    """The largest difference in a whitened mean or covariance, if the claim's kind has them."""
    if isinstance(claimed, Normal):
        shift, axes = claimed.whitened(exact.mean[None]), claimed.core.whiten(exact.factor.T)
        stretch = axes.T @ axes - np.eye(claimed.core.rank)
        outside = claimed.outside_support(exact.mean + exact.factor.T).any()
        return max(float(outside), np.abs(np.vstack([shift, stretch])).max(initial=0))
    if claimed.groups.max() + 1 < claimed.dimension or claimed.joint:
        return None
    z = np.linspace(-REACH, REACH, 7)[:, None] + np.pi / 100  # Not to be taken for rounded draws.
    return np.abs(claimed.whitened(exact.mean + z * exact.sd) - z).max() / REACH


def _at_setting(
    exploration: Exploration,
    target: Marginalised,
    entry: Entry,
    base: Values,
    others: Array,
    tolerance: float,
    effort: float,
) -> Comparison:
    """With every other variable as in `base`: a first look, and if that passes, many points."""
    density, given = exploration.density, exploration.density.computed(base, entry.given)
    single, setting = entry.at(given, 0), {name: x[0] for name, x in given.items()} or None
    if not single.distribution.has_density:
        return undecided(entry)
    model, claimed = Conditional(target, single, base), single.distribution
    points = first_look(model, claimed, others, exploration.rng)
    floor = max(_floor(each.distribution, tolerance) for each in (single, *target.divided))
    if not claimed.discrete:
        floor = max(floor, REACH * coarseness(points.rows[points.required]))
    difference = compare(model, claimed, points, floor)
    if effort and difference.is_constant and difference.tolerance <= WIDEST:
        own = points.rows[points.required]
        points = difference.points.joined(_many_points(exploration, model, own, effort, tolerance))
        difference = compare(model, claimed, points, difference.tolerance)
    check, points = _judged(entry, difference), first_and_worst(difference.points)
    # A verdict rests on these points, so the density must be the library's own there.
    deciding = points.rows[[*np.flatnonzero(points.required)[:1], points.worst_first[0]]]
    if exploration.should_confirm(check.status == "fail") and not confirm_with_library(
        density, density.positions(model.points(deciding))
    ):
        return _at_setting(exploration, target, entry, base, others, tolerance, effort)
    return Comparison(entry, check, model, replace(difference, points=points), setting=setting)


def _many_points(
    exploration: Exploration, model: Conditional, own: Array, effort: float, tolerance: float
) -> TestPoints:
    """More draws from the claim than its `own` first ones, the edges of its support, and the
    exploration's points: the model's branches, the prior, any draws and each whole number."""
    claimed, rng = model.entry.distribution, exploration.rng
    count = _affordable(exploration, model, effort / exploration.effort)
    others = model.entry.pack(exploration.widely)
    others = np.unique(others, axis=0) if claimed.discrete else others
    others = others[rng.permutation(len(others))[: OTHERS * count]]
    landmarks = model.entry.pack(exploration.landmarks)[: max(OTHERS * count, 2 * COUNT)]
    drawn = claimed.sample(count, rng)
    has_ends = len(own) and not any(is_tied(exploration.density, k) for k in model.entry.names)
    outside = past_support(claimed, model, own, rng) if has_ends else drawn[:0]
    return evaluated(model, claimed, drawn, np.vstack([outside, landmarks, others]), tolerance)


def _affordable(exploration: Exploration, model: Conditional, share: float) -> int:
    """This share of the points at which the work allows both densities to be evaluated."""
    calls = model.entry.distribution.cost / exploration.density.cost
    return int(exploration.affordable(model.target.relative_cost + calls) * share) + 1


def _floor(claimed: Claimed, tolerance: float) -> float:
    """The least tolerance: the user's own, or what the claim's own numerical error needs."""
    return max(FLOOR, tolerance, REACH * claimed.dimension**0.5 * claimed.error)


def _judged(entry: Entry, difference: Difference) -> Check:
    """The check that a comparison amounts to. A difference in support comes before any gap."""
    points = difference.points
    if points.unshared.any():
        worst = points.worst_first[0]
        where = dict(zip(entry.labels[:4], points.rows[worst], strict=False))
        by_claim = bool(np.isfinite(points.log_q[worst]))
        return Check.of("density", "fail", OtherSupport(entry.title, where, by_claim))
    if np.isinf(points.gap):
        return undecided(entry, NoDigits).check
    drawn, passed = int(points.required.sum()), int((points.required & points.usable).sum())
    finding = AtPoints(
        entry.title,
        difference.count,
        mass=min(CONFIDENT / passed, 1.0) if passed else None,
        untested=1 - passed / drawn if drawn else 0.0,
    )
    return judged(finding, points.gap, difference.tolerance)
