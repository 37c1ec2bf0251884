"""The density check: if q is the posterior, log p(θ, y) − log q(θ) is log p(y) at every θ."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.comparisons.checks import Check, Status
from bayestwin.comparisons.claims import Piece, is_marginal, parse
from bayestwin.comparisons.draws import Draws
from bayestwin.comparisons.logdensity import LogDensity, Points
from bayestwin.comparisons.probes import Probes, anchors_for, is_separable, probe
from bayestwin.comparisons.quadratic import Quadratic, find_quadratic, implied

# No formula is asked for more than about half the digits of a double.
FLOOR = 10 * EPSILON**0.5
# A pass with a tolerance wider than this would say too little, and is shown as skipped.
WIDEST = 0.01
NO_DENSITY = (
    "the model gives no density for it alone (it is a marginal or a Deterministic, and not a "
    "linear function of a Gaussian posterior), so the draws decide"
)


@dataclass(frozen=True)
class Finding:
    """The check of one piece, with what it learned: `probes` of both densities, and the `exact`
    distribution under the model if that is Gaussian."""

    check: Check
    probes: Probes | None = None
    exact: Gaussian | None = None


@dataclass(frozen=True)
class Testimony:
    """One finding for each piece, and the model's log evidence if its density gave that away."""

    findings: Sequence[Finding]
    log_evidence: float | None = None
    evidence_tolerance: float = 0.0

    def checks(self, claimed_evidence: float | None) -> list[Check]:
        checks = [finding.check for finding in self.findings]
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
    density = LogDensity(model)
    pieces = parse(claim, density.shapes)
    return hear(density, pieces, None, np.random.default_rng(0)).checks(log_evidence)


@np.errstate(all="ignore")  # Probes outside a support give infinities, which are masked.
def hear(
    density: LogDensity,
    pieces: Sequence[Piece],
    draws: Draws | None,
    rng: np.random.Generator,
    tolerance: float = 0.0,
) -> Testimony:
    """Compare each piece with the model, and find the model's log evidence if that is possible."""
    anchors = anchors_for(density, draws, rng)
    if anchors is None:
        density.around_start()
        reason = "the model's density is zero at almost every point tried. Set an initval"
        return Testimony([_unheard(piece, "doubt", reason) for piece in pieces])
    quadratic = cache(lambda: find_quadratic(density, density.positions(anchors), rng))
    findings = [_compare(density, p, anchors, quadratic, rng, tolerance) for p in pieces]

    limit = max((finding.check.limit or FLOOR) for finding in findings)
    constant = _constant(density, pieces, findings, anchors, rng)
    if constant is None:
        posterior = quadratic()
        if posterior is None:
            return Testimony(findings)
        constant, limit = posterior.log_evidence, min(limit, WIDEST) + 100 * posterior.noise
    # Errors in the coordinates add up like a random walk, and a large constant has its own.
    return Testimony(findings, constant, limit * len(density.start) ** 0.5 + 1e-12 * abs(constant))


def _compare(
    density: LogDensity,
    piece: Piece,
    anchors: Points,
    quadratic: Callable[[], Quadratic | None],
    rng: np.random.Generator,
    tolerance: float,
) -> Finding:
    """By the piece's own density if the model has one for it, and otherwise by its moments."""
    # An error of so many sd moves the log density by that much times a point's distance in sd.
    allowed = max(FLOOR, tolerance, 3 * piece.distribution.dimension**0.5 * piece.error)
    own = density.about(piece.names)
    if piece.has_density and is_separable(own, piece, anchors, rng):
        finding = _by_density(own, piece, probe(own, piece, anchors, rng), allowed)
        if finding.check.status == "fail" and (posterior := quadratic()):
            return replace(finding, exact=implied(density, posterior, piece))  # For the hints.
        return finding
    posterior = quadratic()
    exact = implied(density, posterior, piece) if posterior else None
    by_moments = posterior and exact and _by_moments(density, piece, posterior, exact, allowed)
    return by_moments or _unheard(piece, "skipped", NO_DENSITY)


def _by_density(density: LogDensity, piece: Piece, probes: Probes, allowed: float) -> Finding:
    name = f"density of {piece.title}"
    if (unshared := probes.unshared_support) is not None:
        index, by_claim = unshared
        values = zip(piece.labels[:4], probes.values[index], strict=False)
        where = ", ".join(f"{label} = {value:.4g}" for label, value in values)
        allows, forbids = ("claim", "model") if by_claim else ("model", "claim")
        detail = f"the {allows} allows {where}, where the {forbids} has zero density"
        return Finding(Check(name, "density", "fail", detail), probes)
    gap = probes.spread(probes.model - probes.claim)
    allowed = max(allowed, 20 * probes.noise)
    if allowed < gap < 1:
        moved = density.nudged.terms(probes.positions)[0].sum(axis=1) - probes.model
        allowed = max(allowed, 30 * probes.spread(moved))
    how = f"log p(θ, y) − log q(θ) varies by {gap:.1e} over {probes.usable.sum()} points"
    return Finding(_judge(name, how, gap, allowed), probes)


def _by_moments(
    density: LogDensity, piece: Piece, posterior: Quadratic, exact: Gaussian, allowed: float
) -> Finding | None:
    claimed: Any = piece.distribution
    if isinstance(claimed, Gaussian):
        shift, axes = claimed.scores(exact.mean[None]), claimed.whiten(exact.factor.T)
        stretch = axes.T @ axes - np.eye(claimed.rank)
        outside = claimed.escape(exact.mean + exact.factor.T).max() > 1
        gap = 1.0 if outside else np.abs(np.vstack([shift, stretch])).max(initial=0)
    elif is_marginal(piece):
        z = np.linspace(-3, 3, 7)[:, None]
        gap = np.abs(claimed.scores(exact.mean + z * exact.sd) - z).max() / 3
    else:
        return None
    allowed = max(allowed, 100 * posterior.noise)
    if allowed < gap < 1:
        positions = posterior.positions(posterior.probes)
        moved = density.nudged.unconstrained(positions) - density.unconstrained(positions)
        depth = (posterior.probes**2).sum(axis=1) / 2
        allowed = max(allowed, 100 * np.abs((moved - moved[0]) / (1 + depth)).max())
    how = f"the model's log density is quadratic, and its whitened moments differ by {gap:.1e}"
    return Finding(_judge(f"density of {piece.title}", how, gap, allowed), exact=exact)


def _judge(name: str, how: str, gap: float, allowed: float) -> Check:
    detail = f"{how}; {allowed:.1e} is allowed"
    if gap <= allowed and allowed > WIDEST:
        reason = f"{detail}, which is too wide to confirm anything, so the draws decide"
        return Check(name, "density", "skipped", reason, float(gap), float(allowed))
    status: Status = "pass" if gap <= allowed else "fail"
    return Check(name, "density", status, detail, float(gap), float(allowed))


def _unheard(piece: Piece, status: Status, reason: str) -> Finding:
    return Finding(Check(f"density of {piece.title}", "density", status, reason))


def _constant(
    density: LogDensity,
    pieces: Sequence[Piece],
    findings: Sequence[Finding],
    anchors: Points,
    rng: np.random.Generator,
) -> float | None:
    """log p − log q, where confirmed pieces between them give q for every free variable."""
    points: dict[str, Array] = {}
    claimed = np.zeros(9)
    for piece, finding in zip(pieces, findings, strict=True):
        if finding.probes and finding.check.status == "pass" and not set(piece.names) & set(points):
            rows = piece.distribution.sample(len(claimed), rng)
            points |= piece.unpack(rows)
            claimed += piece.distribution.logpdf(rows)
    own = density.about(list(points))
    if not points or {*points, *own.ignored} != set(density.free):
        return None
    still = {name: np.repeat(anchors[name][:1], len(claimed), axis=0) for name in own.ignored}
    found = own.terms(own.positions(points | still))[0].sum(axis=1) - claimed
    return float(np.median(found[np.isfinite(found)])) if np.isfinite(found).any() else None
