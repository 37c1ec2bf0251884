"""One entry of a claim against the model's density."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.comparisons.backends.capabilities import confirm_with_library
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.checks import Check, Finding, Status
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.kinds.gaussian import Normal
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.density import conditionals
from bayestwin.comparisons.density.marginalised import Marginalised
from bayestwin.comparisons.density.probes import Probes, first_look, nudged, probe
from bayestwin.comparisons.density.quadratic import Quadratic, implied
from bayestwin.comparisons.density.separability import is_separable
from bayestwin.comparisons.density.summation import Summation
from bayestwin.comparisons.density.survey import Survey

# No formula is asked for more than about half the digits of a double.
FLOOR = 10 * EPSILON**0.5
# A pass with a tolerance wider than this would say too little, and is shown as skipped.
WIDEST = 0.01
# An error of so many sd moves a log density by that times the distance in sd, up to about this
# many for each root of the dimension.
REACH = 3
# Margins over measured round-off, each wider as fewer numbers stand behind the measurement: the
# largest of 8 short steps; one shake of the model's constants; a fitted curvature's misfit, which
# every coordinate of the moments inherits.
OVER_STEPS, OVER_SHAKE, OVER_FIT = 20, 30, 100
# If n independent draws all pass, the share of the mass that would fail is below this over n, with
# 99.9% confidence: (1 − 7/n)ⁿ < 0.001.
CONFIDENT = 7
# The worst points of a large set that are kept, for the tests of a suspected cause.
WORST_KEPT = 16
# For each draw from the claim, there are so many points from the prior, the modes and any sampler.
OTHERS = 3


@dataclass(frozen=True)
class Comparison:
    """The check of one entry, with what it learned: `probes` of the claim and of the `target`,
    and the `exact` distribution if that is Gaussian. A conditional's are for one `setting`.
    It has its own `survey` if the model was put in terms of the entry's Deterministics."""

    entry: Entry
    check: Check
    target: Marginalised | None = None
    probes: Probes | None = None
    exact: Gaussian | None = None
    setting: Values | None = None
    survey: Survey | None = None

    @property
    def confirmed(self) -> bool:
        return self.check.status == "pass"


def undecided(entry: Entry, code: str = "density.none", status: Status = "skipped") -> Comparison:
    return Comparison(entry, Check.of("density", status, Finding(code, entry=entry.title)))


def by_density(
    survey: Survey,
    entry: Entry,
    tolerance: float,
    divided: Sequence[Entry] = (),
    summed: Summation | None = None,
    share: float = 1.0,
) -> Comparison:
    """If q is the posterior, log p − log q is the same everywhere. A conditional gets this `share`
    of the settings that a claim's conditionals may be called at."""
    density = survey.density
    target = Marginalised(density, [*entry.names, *entry.given], divided, summed)
    if not set(density.structure.point_masses) <= target.ignored:
        return undecided(entry, "density.point_mass")
    if not (entry.distribution.has_density and is_separable(survey, target, entry)):
        return undecided(entry)
    own = entry.pack(survey.anchors)
    if not entry.given:
        base = {name: values[:1] for name, values in survey.anchors.items()}
        return _at_setting(survey, target, entry, base, own, tolerance, survey.effort)

    def at(base: Values, others: Array, effort: float) -> Comparison:
        return _at_setting(survey, target, entry, base, np.vstack([own, others]), tolerance, effort)

    bases = conditionals.usual_settings(survey)
    results = [at(base, own[:0], survey.effort / len(bases)) for base in bases]
    tried = sum(result.confirmed for result in results)
    if tried and all(result.check.status != "fail" for result in results):
        allowed = min(result.check.limit or FLOOR for result in results if result.confirmed)
        screened = conditionals.screen(survey, target, entry, allowed, share)
        results += [at(base, values, 0) for base, values in screened.suspects]
        tried += screened.count
    order = ("fail", "pass", "skipped")
    worst = min(results, key=lambda result: order.index(result.check.status))
    if worst.check.status == "fail" and not set(entry.given) <= set(density.free):
        return undecided(entry)  # A Deterministic may tell less than its parents, held here, do.
    return replace(worst, check=worst.check.with_facts(setting=worst.setting, settings=tried))


def holds_at(comparison: Comparison, survey: Survey, points: Values) -> bool:
    """Whether a comparison that passed does so at these further points too."""
    probes, target, entry = comparison.probes, comparison.target, comparison.entry
    if not comparison.confirmed or entry.given:
        return True
    if comparison.survey:
        points = survey.density.computed(points, comparison.survey.density.free)
        survey = comparison.survey
    if probes and target:
        values = entry.pack(points)
        values = values[:: -(-len(values) // _affordable(survey, target, entry, OTHERS)) or 1]
        more = probe(target, entry, probes.base, values[:0], values)
        more = _with_still_terms(survey, target, entry, more)
        return probes.joined(more).gap <= (comparison.check.limit or 0)
    if comparison.exact and survey.quadratic:
        positions = survey.density.positions(points)
        return survey.quadratic.fits(positions, survey.density.log_density(positions))
    return True


def by_moments(survey: Survey, entry: Entry, tolerance: float) -> Comparison | None:
    """For a linear function of a Gaussian posterior."""
    posterior, exact, claimed = survey.quadratic, gaussian_of(survey, entry), entry.distribution
    if not (posterior and exact and entry.whitened_labels):
        return None
    if (gap := moment_gap(claimed, exact)) is None:
        return None
    allowed = max(_allowed(claimed, tolerance), OVER_FIT * posterior.noise)
    if allowed < gap < 1:
        allowed = max(allowed, OVER_FIT * _shaken(survey, posterior))
    finding = Finding("density.moments", entry=entry.title, mass=CONFIDENT / posterior.draws)
    return Comparison(entry, judged(finding, gap, allowed), exact=exact)


def gaussian_of(survey: Survey, entry: Entry) -> Gaussian | None:
    if entry.given or not survey.quadratic:
        return None
    return implied(survey.quadratic, lambda x: entry.pack(survey.density.values(x, entry.names)))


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


def judged(finding: Finding, gap: float, allowed: float) -> Check:
    status: Status = "fail" if gap > allowed else "skipped" if allowed > WIDEST else "pass"
    return Check.of("density", status, finding, float(gap), float(allowed))


def _at_setting(
    survey: Survey,
    target: Marginalised,
    entry: Entry,
    base: Values,
    others: Array,
    tolerance: float,
    effort: float,
) -> Comparison:
    """With every other variable as in `base`: a first look, and if that passes, many points."""
    density, given = survey.density, survey.density.computed(base, entry.given)
    single, setting = entry.at(given, 0), {name: x[0] for name, x in given.items()} or None
    if not single.distribution.has_density:
        return undecided(entry)
    errors = [single.distribution, *(other.distribution for other in target.divided)]
    allowed = max(_allowed(claimed, tolerance) for claimed in errors)
    probes = first_look(target, single, base, others, survey.rng)
    allowed = max(allowed, OVER_STEPS * probes.noise, REACH * _coarseness(probes))
    probes, allowed = _with_round_off(target, probes, allowed)
    if effort and probes.gap <= allowed <= WIDEST:
        probes = probes.joined(_many_points(survey, target, single, base, effort))
        probes, allowed = _with_round_off(target, probes, allowed)
    check, probes = _judge_probes(entry, probes, allowed), probes.keeping_worst(WORST_KEPT)
    # A verdict rests on these points, so the density must be the library's own there.
    rows = [*np.flatnonzero(probes.drawn)[:1], probes.differences.argmax()]
    if survey.should_confirm(check.status == "fail") and not confirm_with_library(
        density, density.positions(single.put(base, probes.values[rows]))
    ):
        return _at_setting(survey, target, entry, base, others, tolerance, effort)
    probes = _with_still_terms(survey, target, entry, probes)
    return Comparison(entry, check, target, probes, setting=setting)


def _many_points(
    survey: Survey, target: Marginalised, entry: Entry, base: Values, effort: float
) -> Probes:
    """Draws from the claim, and the survey's points: the prior, any draws and each whole number."""
    claimed, rng = entry.distribution, survey.rng
    count = _affordable(survey, target, entry, effort / survey.effort)
    others = entry.pack(survey.widely)
    others = np.unique(others, axis=0) if claimed.discrete else others
    others = others[rng.permutation(len(others))[: OTHERS * count]]
    return probe(target, entry, base, claimed.sample(count, rng), others)


def _affordable(survey: Survey, target: Marginalised, entry: Entry, share: float) -> int:
    """This share of the points at which the work allows both densities to be evaluated."""
    calls = entry.distribution.cost / survey.density.cost
    return int(survey.affordable(target.relative_cost + calls) * share) + 1


def _with_still_terms(survey: Survey, target: Marginalised, entry: Entry, probes: Probes) -> Probes:
    """With a column for every term of the model, those that the entry does not change included."""
    names = survey.density.term_names
    at_base = survey.density.terms(probes.base)[0] if entry.given else survey.anchor_terms[0]
    still = np.where([name in target.ignored for name in names], 0, at_base)
    terms = np.tile(np.append(still, 0), (len(probes.terms), 1))
    terms[:, [*map(names.index, target.terms_with(entry.names)), -1]] = probes.terms
    return replace(probes, terms=terms)


def _allowed(claimed: Claimed, tolerance: float) -> float:
    return max(FLOOR, tolerance, REACH * claimed.dimension**0.5 * claimed.error)


def _coarseness(probes: Probes) -> float:
    """The gap between neighbouring doubles where the claim lies, as a fraction of its spread."""
    if probes.claimed.discrete or not probes.drawn.any():
        return 0.0
    own = probes.values[probes.drawn]
    size, spread = np.abs(np.median(own, axis=0)), np.ptp(own, axis=0) / 4
    return float((EPSILON * size / np.fmax(spread, EPSILON * size + 1e-300)).max())


def _with_round_off(target: Marginalised, probes: Probes, allowed: float) -> tuple[Probes, float]:
    """What round-off allows. The two are shaken only if the rest does not explain the gap."""
    if not allowed < probes.gap < np.inf:
        return probes, allowed
    if not probes.claimed.discrete:
        moved = nudged(probes.claimed, probes.values, EPSILON) - probes.claim
        probes = probes.without_noisy(moved, allowed / REACH)
    if probes.gap <= allowed:
        return probes, allowed
    shaken = target.perturbed.along(probes.entry, probes.base, probes.values)[0]
    moved = shaken.sum(axis=1) - probes.model
    probes = probes.without_noisy(moved, allowed / OVER_SHAKE)
    is_gross = probes.gap >= 1
    return probes, allowed if is_gross else max(allowed, OVER_SHAKE * probes.spread(moved))


def _judge_probes(entry: Entry, probes: Probes, allowed: float) -> Check:
    if (unshared := probes.unshared_support) is not None:
        index, by_claim = unshared
        point = dict(zip(entry.labels[:4], probes.values[index], strict=False))
        finding = Finding("density.support", entry=entry.title, point=point, by_claim=by_claim)
        return Check.of("density", "fail", finding)
    if np.isinf(gap := probes.gap):
        return undecided(entry, "density.no_digits").check
    drawn, passed = int(probes.drawn.sum()), int((probes.drawn & probes.usable).sum())
    finding = Finding(
        "density.points",
        entry=entry.title,
        points=int(probes.usable.sum()),
        mass=min(CONFIDENT / passed, 1.0) if passed else None,
        untested=1 - passed / drawn if drawn else 0.0,
    )
    return judged(finding, gap, allowed)


def _shaken(survey: Survey, posterior: Quadratic) -> float:
    positions, density = posterior.positions(posterior.probes), survey.density
    moved = density.perturbed.log_density(positions) - density.log_density(positions)
    return np.abs((moved - moved[0]) / (1 + (posterior.probes**2).sum(axis=1) / 2)).max()
