"""The density check: if q is the posterior, log p(θ, y) − log q(θ) is log p(y) at every θ."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.comparisons.backend.model import ModelDensity, Values
from bayestwin.comparisons.checks import Check, Status
from bayestwin.comparisons.claims import Entry, parse
from bayestwin.comparisons.claims.kinds.gaussian import Normal
from bayestwin.comparisons.density.probes import Probes, anchors_for, is_separable, probe
from bayestwin.comparisons.density.quadratic import Quadratic, find_quadratic, implied
from bayestwin.comparisons.draws import Draws

# No formula is asked for more than about half the digits of a double.
FLOOR = 10 * EPSILON**0.5
# A pass with a tolerance wider than this would say too little, and is shown as skipped.
WIDEST = 0.01
NO_DENSITY = (
    "the model gives no density for it alone (it is a marginal or a Deterministic, and not a "
    "linear function of a Gaussian posterior), so the draws decide"
)


@dataclass(frozen=True)
class Comparison:
    """The check of one entry, with what it learned: `probes` of both densities, and the `exact`
    distribution under the model if that is Gaussian."""

    check: Check
    probes: Probes | None = None
    exact: Gaussian | None = None


@dataclass(frozen=True)
class DensityResult:
    """One comparison for each entry, and the model's log evidence if its density gave that away."""

    comparisons: Sequence[Comparison]
    log_evidence: float | None = None
    evidence_tolerance: float = 0.0

    def checks(self, claimed_evidence: float | None) -> list[Check]:
        checks = [comparison.check for comparison in self.comparisons]
        if claimed_evidence is None:
            return checks
        if self.log_evidence is None:
            reason = "the claim does not fix the model's normalising constant"
            return [*checks, Check("log evidence", "evidence", "skipped", reason)]
        gap, limit = abs(claimed_evidence - self.log_evidence), self.evidence_tolerance
        detail = (
            f"claimed {claimed_evidence:.10g}; the model's density gives {self.log_evidence:.10g}, "
            f"a difference of {gap:.1e} where {limit:.1e} is allowed"
        )
        status: Status = "pass" if gap <= limit else "fail"
        return [*checks, Check("log evidence", "evidence", status, detail, gap, limit)]


def density_checks(model: Any, claim: Any, log_evidence: float | None = None) -> list[Check]:
    """The density check alone, which needs no sampler."""
    density = ModelDensity(model)
    entries = parse(claim, density.shapes)
    return compare_density(density, entries, None, np.random.default_rng(0)).checks(log_evidence)


@np.errstate(all="ignore")  # Probes outside a support give infinities, which are masked.
def compare_density(
    density: ModelDensity,
    entries: Sequence[Entry],
    draws: Draws | None,
    rng: np.random.Generator,
    tolerance: float = 0.0,
) -> DensityResult:
    """Compare each entry with the model, and find the model's log evidence if that is possible."""
    anchors = anchors_for(density, draws, rng)
    if anchors is None:
        density.around_start()
        reason = "the model's density is zero at almost every point tried. Set an initval"
        return DensityResult([_undecided(entry, "doubt", reason) for entry in entries])
    quadratic = cache(lambda: find_quadratic(density, density.positions(anchors), rng))
    comparisons = [_compare(density, p, anchors, quadratic, rng, tolerance) for p in entries]

    limit = max((comparison.check.limit or FLOOR) for comparison in comparisons)
    constant = _constant(density, entries, comparisons, anchors, rng)
    if constant is None:
        posterior = quadratic()
        if posterior is None:
            return DensityResult(comparisons)
        constant, limit = posterior.log_evidence, min(limit, WIDEST) + 100 * posterior.noise
    # Errors in the coordinates add up like a random walk, and a large constant has its own.
    return DensityResult(
        comparisons, constant, limit * len(density.start) ** 0.5 + 1e-12 * abs(constant)
    )


def _compare(
    density: ModelDensity,
    entry: Entry,
    anchors: Values,
    quadratic: Callable[[], Quadratic | None],
    rng: np.random.Generator,
    tolerance: float,
) -> Comparison:
    """By the entry's own density if the model has one for it, and otherwise by its moments."""
    # An error of so many sd moves the log density by that much times a point's distance in sd.
    allowed = max(
        FLOOR, tolerance, 3 * entry.distribution.dimension**0.5 * entry.distribution.error
    )
    own = density.about(entry.names)
    if entry.distribution.has_density and is_separable(own, entry, anchors, rng):
        comparison = _by_density(own, entry, probe(own, entry, anchors, rng), allowed)
        if comparison.check.status == "fail" and (posterior := quadratic()):
            return replace(comparison, exact=implied(density, posterior, entry))  # For the hints.
        return comparison
    posterior = quadratic()
    exact = implied(density, posterior, entry) if posterior else None
    by_moments = posterior and exact and _by_moments(density, entry, posterior, exact, allowed)
    return by_moments or _undecided(entry, "skipped", NO_DENSITY)


def _by_density(density: ModelDensity, entry: Entry, probes: Probes, allowed: float) -> Comparison:
    name = f"density of {entry.title}"
    if (unshared := probes.unshared_support) is not None:
        index, by_claim = unshared
        values = zip(entry.labels[:4], probes.values[index], strict=False)
        where = ", ".join(f"{label} = {value:.4g}" for label, value in values)
        allows, forbids = ("claim", "model") if by_claim else ("model", "claim")
        detail = f"the {allows} allows {where}, where the {forbids} has zero density"
        return Comparison(Check(name, "density", "fail", detail), probes)
    gap = probes.spread(probes.model - probes.claim)
    allowed = max(allowed, 20 * probes.noise)
    if allowed < gap < 1:
        moved = density.perturbed.terms(probes.positions)[0].sum(axis=1) - probes.model
        allowed = max(allowed, 30 * probes.spread(moved))
    how = f"log p(θ, y) − log q(θ) varies by {gap:.1e} over {probes.usable.sum()} points"
    return Comparison(_judge(name, how, gap, allowed), probes)


def _by_moments(
    density: ModelDensity, entry: Entry, posterior: Quadratic, exact: Gaussian, allowed: float
) -> Comparison | None:
    claimed = entry.distribution
    if isinstance(claimed, Normal):
        shift, axes = claimed.whitened(exact.mean[None]), claimed.core.whiten(exact.factor.T)
        stretch = axes.T @ axes - np.eye(claimed.core.rank)
        outside = claimed.outside_support(exact.mean + exact.factor.T).any()
        gap = 1.0 if outside else np.abs(np.vstack([shift, stretch])).max(initial=0)
    elif not claimed.joint:
        z = np.linspace(-3, 3, 7)[:, None]
        gap = np.abs(claimed.whitened(exact.mean + z * exact.sd) - z).max() / 3
    else:
        return None
    allowed = max(allowed, 100 * posterior.noise)
    if allowed < gap < 1:
        positions = posterior.positions(posterior.probes)
        moved = density.perturbed.unconstrained(positions) - density.unconstrained(positions)
        depth = (posterior.probes**2).sum(axis=1) / 2
        allowed = max(allowed, 100 * np.abs((moved - moved[0]) / (1 + depth)).max())
    how = f"the model's log density is quadratic, and its whitened moments differ by {gap:.1e}"
    return Comparison(_judge(f"density of {entry.title}", how, gap, allowed), exact=exact)


def _judge(name: str, how: str, gap: float, allowed: float) -> Check:
    detail = f"{how}; {allowed:.1e} is allowed"
    if gap <= allowed and allowed > WIDEST:
        reason = f"{detail}, which is too wide to confirm anything, so the draws decide"
        return Check(name, "density", "skipped", reason, float(gap), float(allowed))
    status: Status = "pass" if gap <= allowed else "fail"
    return Check(name, "density", status, detail, float(gap), float(allowed))


def _undecided(entry: Entry, status: Status, reason: str) -> Comparison:
    return Comparison(Check(f"density of {entry.title}", "density", status, reason))


def _constant(
    density: ModelDensity,
    entries: Sequence[Entry],
    comparisons: Sequence[Comparison],
    anchors: Values,
    rng: np.random.Generator,
) -> float | None:
    """log p − log q, where confirmed entries between them give q for every free variable."""
    points: dict[str, Array] = {}
    claimed = np.zeros(9)
    for entry, comparison in zip(entries, comparisons, strict=True):
        if (
            comparison.probes
            and comparison.check.status == "pass"
            and not set(entry.names) & set(points)
        ):
            rows = entry.distribution.sample(len(claimed), rng)
            points |= entry.unpack(rows)
            claimed += entry.distribution.logpdf(rows)
    own = density.about(list(points))
    if not points or {*points, *own.ignored} != set(density.free):
        return None
    still = {name: np.repeat(anchors[name][:1], len(claimed), axis=0) for name in own.ignored}
    found = own.terms(own.positions(points | still))[0].sum(axis=1) - claimed
    return float(np.median(found[np.isfinite(found)])) if np.isfinite(found).any() else None
