"""One entry of a claim against the model's density."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayestwin.analytic.distribution import EPSILON
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.comparisons.checks import Check, Status
from bayestwin.comparisons.claims import Entry
from bayestwin.comparisons.claims.functions import setting
from bayestwin.comparisons.claims.kinds.gaussian import Normal
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.density.marginalised import Marginalised
from bayestwin.comparisons.density.probes import Probes, is_separable, probe
from bayestwin.comparisons.density.quadratic import Quadratic, implied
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
# A conditional is tested at this many values of what it is given.
SETTINGS = 5
NO_DENSITY = (
    "the model gives no density for it alone (it is a marginal or a Deterministic, and not a "
    "linear function of a Gaussian posterior), so the draws decide"
)


@dataclass(frozen=True)
class Comparison:
    """The check of one entry, with what it learned: `probes` of the claim and of the `target`,
    and the `exact` distribution if that is Gaussian. A conditional's are for one `setting`."""

    entry: Entry
    check: Check
    target: Marginalised | None = None
    probes: Probes | None = None
    exact: Gaussian | None = None
    setting: str = ""

    @property
    def confirmed(self) -> bool:
        return self.check.status == "pass"


def undecided(entry: Entry, reason: str = NO_DENSITY, status: Status = "skipped") -> Comparison:
    return Comparison(entry, Check(f"density of {entry.title}", "density", status, reason))


def by_density(
    survey: Survey, entry: Entry, divided: Sequence[Entry], tolerance: float
) -> Comparison:
    """If q is the posterior, log p − log q is the same everywhere."""
    density, anchors = survey.density, survey.anchors
    target = Marginalised(density, [*entry.names, *entry.given], divided)
    if not (entry.distribution.has_density and is_separable(target, entry, anchors, survey.rng)):
        return undecided(entry)
    given, found = density.computed(anchors, entry.given), []
    for row in _settings(survey, entry):
        single = entry.at(given, row)
        if single.distribution.has_density:
            probes = probe(target, single, anchors, row, survey.rng)
            errors = [single.distribution, *(other.distribution for other in divided)]
            allowed = max(_allowed(claimed, tolerance) for claimed in errors)
            probes, allowed = _with_round_off(target, probes, allowed)
            check = _judge_probes(entry, probes, allowed)
            where = setting({name: given[name][row] for name in entry.given})
            found.append(Comparison(entry, check, target, probes, setting=where))
    order = ("fail", "pass", "skipped")
    worst = min(found, key=lambda c: order.index(c.check.status), default=undecided(entry))
    if worst.check.status == "fail" and not set(entry.given) <= set(density.free):
        return undecided(entry)  # A Deterministic may tell less than its parents, held here, do.
    if worst.setting:
        detail = f"at {worst.setting}, one of {len(found)} settings tried, {worst.check.detail}"
        return replace(worst, check=replace(worst.check, detail=detail))
    return worst


def by_moments(survey: Survey, entry: Entry, tolerance: float) -> Comparison:
    """For a linear function of a Gaussian posterior."""
    posterior, exact, claimed = survey.quadratic, gaussian_of(survey, entry), entry.distribution
    if not (posterior and exact and entry.whitened_labels):
        return undecided(entry)
    if (gap := moment_gap(claimed, exact)) is None:
        return undecided(entry)
    allowed = max(_allowed(claimed, tolerance), OVER_FIT * posterior.noise)
    if allowed < gap < 1:
        allowed = max(allowed, OVER_FIT * _shaken(survey, posterior))
    how = f"the model's log density is quadratic, and its whitened moments differ by {gap:.1e}"
    return Comparison(entry, judged(entry, how, gap, allowed), exact=exact)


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
    if claimed.joint:
        return None
    z = np.linspace(-REACH, REACH, 7)[:, None] + np.pi / 100  # Not to be taken for rounded draws.
    return np.abs(claimed.whitened(exact.mean + z * exact.sd) - z).max() / REACH


def _settings(survey: Survey, entry: Entry) -> list[int]:
    """Rows of the anchors: plausible ones, and some from across the prior."""
    count = len(survey.anchors[survey.density.free[0]])
    rows = np.linspace(0, 0.7 * (count - 1), SETTINGS if entry.given else 1)
    return sorted(set(rows.astype(int).tolist()))


def _allowed(claimed: Claimed, tolerance: float) -> float:
    return max(FLOOR, tolerance, REACH * claimed.dimension**0.5 * claimed.error)


def _with_round_off(target: Marginalised, probes: Probes, allowed: float) -> tuple[Probes, float]:
    """What round-off allows. The model is shaken only if the rest does not explain the gap."""
    allowed = max(allowed, OVER_STEPS * probes.noise)
    if not allowed < probes.gap < 1:
        return probes, allowed
    moved = target.perturbed.log_density(probes.points) - probes.model
    probes = probes.without_noisy(moved, allowed / OVER_SHAKE)
    return probes, max(allowed, OVER_SHAKE * probes.spread(moved))


def _judge_probes(entry: Entry, probes: Probes, allowed: float) -> Check:
    if (unshared := probes.unshared_support) is not None:
        index, by_claim = unshared
        values = zip(entry.labels[:4], probes.values[index], strict=False)
        where = ", ".join(f"{label} = {value:.4g}" for label, value in values)
        allows, forbids = ("claim", "model") if by_claim else ("model", "claim")
        detail = f"the {allows} allows {where}, where the {forbids} has zero density"
        return Check(f"density of {entry.title}", "density", "fail", detail)
    if np.isinf(gap := probes.gap):
        return undecided(entry, "too few points keep their digits, so the draws decide").check
    how = (
        f"over {probes.usable.sum()} points, log p(θ, y) − log q(θ) varies by {gap:.1e} for each "
        "unit by which log q changes"
    )
    return judged(entry, how, gap, allowed)


def _shaken(survey: Survey, posterior: Quadratic) -> float:
    positions, density = posterior.positions(posterior.probes), survey.density
    moved = density.perturbed.unconstrained(positions) - density.unconstrained(positions)
    return np.abs((moved - moved[0]) / (1 + (posterior.probes**2).sum(axis=1) / 2)).max()


def judged(entry: Entry, how: str, gap: float, allowed: float) -> Check:
    detail = f"{how}; {allowed:.1e} is allowed"
    status: Status = "pass" if gap <= allowed else "fail"
    if gap <= allowed and allowed > WIDEST:
        detail += ", which is too wide to confirm anything, so the draws decide"
        status = "skipped"
    return Check(f"density of {entry.title}", "density", status, detail, float(gap), float(allowed))
