"""How far an approximation is from the posterior, whether it is a claim or a set of draws."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.backends.sampling import CHAINS
from bayestwin.comparisons.checks import Estimate
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.marginalised import Marginalised, numbers_in
from bayestwin.comparisons.derivation.exact import Exact, quickly
from bayestwin.comparisons.draws.bridge import bridge
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.estimates import estimates
from bayestwin.comparisons.draws.moments import batch_means, mean_of
from bayestwin.comparisons.draws.obtain import names_in, recorded
from bayestwin.comparisons.outcome import Outcome

# Draws a chain at which densities are evaluated, and the most numbers whose covariance is used.
LENGTH, MOST_JOINT = 5000, 50
FORWARD, REVERSE = "KL(posterior ‖ claim)", "KL(claim ‖ posterior)"
Row = tuple[str, float, float, str]


def distance(outcome: Outcome, of_draws: bool = False) -> pd.DataFrame:
    entries = [entry for entry in outcome.entries if entry.whitened_labels and not entry.given]
    if not entries:
        raise ValueError(
            "There is no distribution here to measure: check a claim, not conditional."
        )
    density, rng = outcome.density, np.random.default_rng(outcome.settings.seed)
    by_density = {check.status for check in outcome.checks if check.kind == "density"}
    with isolated(), np.errstate(all="ignore"):
        if outcome.draws and (of_draws or by_density == {"pass"} or outcome.cause == "sampler"):
            rows = [*_moments(entries, outcome.draws, True), _bound(entries, outcome.draws)]
        else:
            exploration = Exploration(density, rng) if density else None
            exact = quickly(exploration) if exploration else None
            draws = _reference(outcome, exact, rng)
            rows = list(_moments(entries, draws, False))
            divergences = (
                list(_divergences(entries, draws, exploration, exact)) if exploration else []
            )
            rows += divergences or [_bound(entries, draws)]
    return pd.DataFrame(rows, columns=["name", "value", "error", "unit"]).set_index("name")


def _reference(outcome: Outcome, exact: Exact | None, rng: np.random.Generator) -> Draws:
    """Draws of the posterior: the check's own, unless they are missing or in doubt."""
    doubts = [
        check
        for check in outcome.checks
        if (check.kind == "health" and check.status == "doubt" and check.topic != "time")
        or (check.status == "fail" and check.cause == "sampler")
    ]
    if outcome.draws and not doubts:
        return outcome.draws
    if not exact:
        reason = doubts[0].sentence if doubts else "Call check again without sample=False."
        raise ValueError(f"A distance needs sound draws of the posterior. {reason}")
    sampled = exact.sample(
        CHAINS * 5 * LENGTH, rng, recorded(exact.density, names_in(outcome.entries))
    )
    return Draws({name: x.reshape(CHAINS, -1, *x.shape[1:]) for name, x in sampled.items()})


def _moments(entries: Sequence[Entry], draws: Draws, of_draws: bool) -> Iterator[Row]:
    """The errors of the draws against the claim, or else of the claim against the draws."""
    for entry in entries:
        for row in estimates(entry, draws):
            shift, ratio = (
                row.sampled_mean - row.exact_mean,
                row.sampled_sd / np.float64(row.exact_sd),
            )
            if entry.distribution.circular:
                shift = float(np.angle(np.exp(1j * shift)))
            if of_draws:
                mean = np.divide([shift, row.mean_error], row.exact_sd)
                sd = ratio - 1, np.divide(row.sd_error, row.exact_sd)
            else:
                spread = np.hypot(row.mean_error, np.divide(shift * row.sd_error, row.sampled_sd))
                mean = np.divide([-shift, spread], row.sampled_sd)
                sd = 1 / ratio - 1, row.sd_error / (ratio * row.sampled_sd)
            yield f"mean of {row.name}", mean[0], mean[1], "posterior sd"
            yield f"sd of {row.name}", sd[0], sd[1], "fraction"


def _divergences(
    entries: Sequence[Entry], draws: Draws, exploration: Exploration, exact: Exact | None
) -> Iterator[Row]:
    """Separate entries count as independent, as in a mean-field approximation."""
    density, rng, few = exploration.density, exploration.rng, draws.thinned(LENGTH)
    names, claimed = [n for e in entries for n in e.names], [x for e in entries for x in e.labels]
    covered = np.sum([numbers_in(density, entry) for entry in entries], axis=0)
    is_whole = set(names) <= set(density.free)
    if not all(e.distribution.has_density and e.distribution.normalised for e in entries):
        return
    target, count = Marginalised(density, names), int(np.prod(few.shape))
    is_whole &= np.array_equal(covered, target.remaining)
    if is_whole and set(density.free) <= set(few.posterior):
        log_z = (
            Estimate(exact.log_normaliser, exact.moment_error)
            if exact
            else bridge(density, draws, rng)
        )
        log_p, points = target.log_density, few.rows(density.free)
    elif exact and len(claimed) == 1:
        (part,), log_z, points = (
            entries[0].parts,
            Estimate(0.0, exact.moment_error),
            few.rows(names),
        )
        try:
            (marginal,) = exact.marginals(part.name, part.indices)
        except ValueError:
            return

        def log_p(points: Values) -> Array:  # type: ignore[misc]
            own = marginal.logpmf if entries[0].distribution.discrete else marginal.logpdf
            return own(entries[0].pack(points)[:, 0])
    else:
        return
    own = points
    for entry in entries:
        own = entry.put(own, entry.distribution.sample(count, rng))
    for name, at, sign in ((FORWARD, points, 1), (REVERSE, own, -1)):
        ratio = log_p(at) - sum(e.distribution.logpdf(e.pack(at)) for e in entries)
        if np.isfinite(ratio).all():
            estimate = mean_of(sign * (ratio - log_z.value).reshape(few.shape))
            yield name, estimate.value, float(np.hypot(estimate.error, log_z.error)), "nats"
        else:
            yield name, np.inf, 0.0, "nats"  # One side has mass where the other has none.


def _bound(entries: Sequence[Entry], draws: Draws) -> Row:
    """Draws have no density. But whitened, the claim is N(0, I), and of all distributions with the
    draws' mean and covariance the Gaussian is nearest to that. It is jackknifed."""
    best, few = (0.0, 0.0), draws.thinned(4 * LENGTH)
    for entry in entries:
        z = entry.whitened(few.rows(entry.names))[0].reshape(*few.shape, -1)
        size = z.shape[2]
        together = size <= MOST_JOINT and np.array_equal(entry.whitened_correlation, np.eye(size))
        for block in [z] if together else np.split(z, size, axis=2):
            with suppress(np.linalg.LinAlgError):
                best = max(best, _gaussian_divergence(block))
    return "KL(draws ‖ claim)", *best, "nats, at least"


def _gaussian_divergence(z: Array) -> tuple[float, float]:
    size, (i, j) = z.shape[2], np.triu_indices(z.shape[2])
    batches = batch_means(np.concatenate([z, z[..., i] * z[..., j]], axis=2))
    count = len(batches)
    means = np.vstack([batches.mean(axis=0), (batches.sum(axis=0) - batches) / (count - 1)])
    second, first = np.zeros((count + 1, size, size)), means[:, :size]
    second[:, i, j] = second[:, j, i] = means[:, size:]
    volume = np.linalg.slogdet(second - first[:, None] * first[..., None])[1]
    whole, *left = (np.trace(second, axis1=1, axis2=2) - size - volume) / 2
    return count * whole - (count - 1) * np.mean(left), np.std(left) * (count - 1) ** 0.5
