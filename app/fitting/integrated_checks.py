"""Checking a fit that integrates over its hyperparameters θ.

NUTS over θ would factorise a matrix for every gradient, and would meet a funnel wherever the noise
is uncertain. So the engine checks the fit at the posterior median of θ, and these checks cover θ:

1. At settings across the posterior, the twin has the same density p(y, θ) and the same predictions.
2. The twin takes the integral again by itself, from independent random settings, and must find the
   same evidence and the same intervals.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special, stats

from bayestwin.analytic import importance
from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.importance import Bump, Sampled
from bayestwin.analytic.integrated import SHARES, Integrated
from bayestwin.analytic.normals import Normals
from bayestwin.comparisons.catalogue import audit
from bayestwin.comparisons.catalogue.summaries import worst_of
from bayestwin.comparisons.checks import Check, Status
from bayestwin.models.evidence import Evidence
from bayestwin.models.integrated import Given, ProcessTwin, RegressionTwin, log_prior

# Thinning the nodes, and leaving out improbable degrees, may move a tail's probability this much.
THINNING = 0.003
# A quantile is right if it is within this share of the 95% interval's width.
SLIVER = 1e-3
# An estimate from fewer effective settings than this has no usable standard error.
FEWEST_EFFECTIVE = 5
ADVICE = "Give some of the values, or use a simpler kernel"


@dataclass(frozen=True)
class Part:
    """A fit and its twin: one of several, if they are averaged over degrees. It has this `share`
    of the posterior, and the prior `log_odds`. Its coefficients are `offset` + `powers` w."""

    fit: Integrated
    twin: RegressionTwin | ProcessTwin
    powers: Array
    offset: Array
    share: float = 1.0
    log_odds: float = 0.0

    def twin_at(self, theta: Array) -> tuple[Array, list[Given | None]]:
        """The twin's log p(y, θ) at each row, and all else that it finds there."""
        names = list(self.fit.hierarchy.priors)
        found = [self.twin.at(dict(zip(names, row, strict=True))) for row in np.exp(theta).tolist()]
        evidences = np.array([each.evidence.value if each else -np.inf for each in found])
        return evidences + log_prior(
            self.twin.priors, dict(zip(names, theta.T, strict=True))
        ), found


def at_settings(parts: Sequence[Part], x: Array, count: int) -> Iterator[Check]:
    """Compare the twins at about so many nodes in all, from the heaviest to the lightest."""
    densities, tables = [], []
    for part in parts:
        hierarchy, order = part.fit.hierarchy, np.argsort(-part.fit.weights)
        places = np.linspace(0, len(order) - 1, max(round(count * part.share), 2)).astype(int)
        theta = part.fit.nodes[order[np.unique(places)]]
        values, claimed = hierarchy.values(theta), hierarchy.log_joint(theta)
        mean, variance = hierarchy.model.marginals(values, x)
        with np.errstate(all="ignore"):
            raw_mean, raw_sd = hierarchy.model.linear(values, part.powers)
        for i, (log_joint, given) in enumerate(zip(*part.twin_at(theta), strict=True)):
            name = ", ".join(f"{n} {values[n][i]:.3g}" for n in hierarchy.priors) or "as given"
            error = given.evidence.error if given else np.inf
            densities.append(audit.same_density(name, claimed[i], Evidence(log_joint, error)))
            if given:
                said = [[*mean[i], *raw_mean[i] + part.offset], [*variance[i] ** 0.5, *raw_sd[i]]]
                own = np.hstack([given.function, given.coefficients])
                tables.append(_same_normals(name, np.array(said), own, error))
    yield audit.all_of("density of the hyperparameters", densities)
    yield audit.all_of("predictions and coefficients given the hyperparameters", tables)


@np.errstate(all="ignore")
def _same_normals(name: str, said: Array, own: Array, round_off: float) -> Check:
    """Each has a row of means and a row of sds."""
    usable = np.isfinite(own).all(axis=0) & (own[1] > 1e-150)
    gap = float((np.abs(said - own) / own[1])[:, usable].max(initial=0))
    last_digit = EPSILON * np.abs(own[0] / own[1])[usable].max(initial=0)
    detail = f"the means and sds differ from the twin's by up to {gap:.1e} sd"
    return audit.judged(name, detail, gap, 10 * EPSILON**0.5, 10 * (round_off + last_digit))


def integrated_again(
    parts: Sequence[Part],
    tables: Mapping[str, Normals],
    count: int,
    rng: np.random.Generator,
    false_alarm_rate: float,
) -> Iterator[Check]:
    """Importance sampling by the twin, at about so many settings. `tables` has what was delivered
    for the "function", a "new observation", and the "coefficients" of the first part.

    The fit says only where to look: the weights are the twin's, and correct any proposal. The
    formulas have been compared already, so a difference here is a doubt about the approximation.
    """
    draws = [_weighted(part, max(round(count * part.share), count // 20), rng) for part in parts]
    (first, first_found), main = draws[0], parts[0].fit
    every = np.hstack([w + part.log_odds for part, (w, _) in zip(parts, draws, strict=True)])
    found = [each for _, own in draws for each in own]
    function = np.array([each.function for each in found])
    noisy = function.copy()
    noisy[:, 1] = np.hypot(function[:, 1], [[each.noise_variance**0.5] for each in found])
    own = {
        "function": (every, function),
        "new observation": (every, noisy),
        "coefficients": (first, np.array([each.coefficients for each in first_found])),
    }
    rate = false_alarm_rate / (1 + len(SHARES) * sum(len(each.means) for each in tables.values()))
    ours = main.effective if isinstance(main, Sampled) else np.inf
    compared = {
        name: list(_quantiles(name, said, *own[name], ours, rate)) for name, said in tables.items()
    }
    yield worst_of("table of predictions", compared["function"] + compared["new observation"])
    yield worst_of("table of coefficients", compared["coefficients"])

    effective = _effective(first)
    error = np.hypot(max(1 / effective - 1 / len(first), 0.0) ** 0.5, main.error)
    estimate = float(np.logaddexp.reduce(first))
    detail = f"claimed {main.log_evidence:.6g}, and the twin estimates {estimate:.6g} ± {error:.2g}"
    gap = abs(estimate - main.log_evidence) / error
    yield _judged("integral over the hyperparameters", detail, gap, effective, rate)


def _weighted(part: Part, count: int, rng: np.random.Generator) -> tuple[Array, list[Given]]:
    """Log weights whose sum estimates the evidence, and what the twin found at those settings."""
    proposal = _proposal(part.fit)
    counts = rng.multinomial(count, [bump.share for bump in proposal])
    size = 1 + part.fit.nodes.shape[1]
    theta = np.vstack([b.at(rng.random((n, size))) for b, n in zip(proposal, counts, strict=True)])
    # Student's t can stray to where the values overflow. No prior has any mass there.
    theta = np.clip(theta, part.fit.median - 100, part.fit.median + 100)
    log_joints, found = part.twin_at(theta)
    log_weights = log_joints - importance.log_density(proposal, theta) - np.log(count)
    return log_weights[[each is not None for each in found]], [each for each in found if each]


def _proposal(fit: Integrated) -> Sequence[Bump]:
    if isinstance(fit, Sampled):
        return fit.proposal
    mean, covariance = importance.moments(fit.nodes, fit.weights)
    lower = linalg.cholesky(covariance, lower=True)
    # The wide part reaches the long tail that the log of a variance often has.
    return [Bump(mean, lower, 0.8), Bump(mean, 3 * lower, 0.2)]


def _quantiles(
    name: str, said: Normals, log_weights: Array, normals: Array, ours: float, rate: float
) -> Iterator[Check]:
    """The twin's probability below each claimed quantile. The claim has a Monte Carlo error too,
    as from `ours` effective settings."""
    weights, effective = special.softmax(log_weights), _effective(log_weights)
    with np.errstate(all="ignore"):
        usable = np.flatnonzero(np.isfinite(said.std()) & (said.std() > 1e-150)).tolist()
    for row in usable:
        points, (means, sds) = said[row].ppf(SHARES), normals[:, :, row].T
        # Where there may be no noise, much of the mass lies in a spike. A quantile within it is
        # right though its probability is not, so each may move by a sliver of the interval.
        sliver = SLIVER * (points[-1] - points[0]) * np.array([[-1], [0], [1]])
        for share, point in zip(SHARES, points, strict=True):
            lower, below, upper = np.nan_to_num(stats.norm.cdf(point + sliver, means, sds))
            estimate = weights @ below
            error = np.linalg.norm(weights * (below - estimate)) * (1 + effective / ours) ** 0.5
            off = max(weights @ lower - share, share - weights @ upper)
            gap = max(off - THINNING, 0.0) / max(float(error), EPSILON)
            detail = f"the twin puts {estimate:.2%} ± {error:.2%} below the {share:.1%} point"
            yield _judged(f"{name}, row {row}", detail, gap, effective, rate)


def _judged(name: str, detail: str, gap: Array | float, effective: float, rate: float) -> Check:
    """`gap` is in standard errors."""
    if effective < FEWEST_EFFECTIVE:
        detail += f", from only {effective:.1f} effective settings. {ADVICE}"
        return Check(name, "identity", "doubt", detail)
    limit = float(stats.t.isf(rate / 2, effective - 1))
    status: Status = "pass" if gap <= limit else "doubt"
    detail += f", so the integral is not accurate. {ADVICE}" * (status == "doubt")
    return Check(name, "identity", status, detail, float(gap), limit)


def _effective(log_weights: Array) -> float:
    return float(1 / (special.softmax(log_weights) ** 2).sum())
