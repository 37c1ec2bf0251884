"""The rules by which other projects' tests pass a sampler, for comparison on the same draws."""

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.draws.moments import RunningMoments

RULES = ("PyMC moments", "PyMC step methods", "Stan", "BlackJAX", "marginal KS")


def alarms(entry: Entry, values: Array) -> list[bool]:
    """Whether each of `RULES` fails these (chain, draw, coordinate) values."""
    mu, covariance = entry.distribution.moments
    sigma = np.sqrt(np.diag(covariance))
    mean, sd = values.mean(axis=(0, 1)), values.std(axis=(0, 1))
    off = np.abs(mean - mu)

    # BlackJAX: means, variances and correlations, each within 2.326 of its own MCSE.
    tally = RunningMoments(covariance / np.outer(sigma, sigma))
    tally.add((values - mu) / sigma)
    within = np.abs(tally.observed - tally.expected) <= 2.326 * tally.error

    fifths = values[:, ::5].reshape(-1, len(mu)).T
    ks = [
        stats.kstest(x, entry.distribution.marginal(i).cdf, method="asymp")  # type: ignore[attr-defined]
        for i, x in enumerate(fifths)
    ]
    passes = (
        (off <= 0.05 + 0.1 * np.abs(mean)) & (np.abs(sigma**2 - sd**2) <= 0.05 + 0.1 * sd**2),
        (off < sigma / 10) & (np.abs(sd - sigma) < sigma / 10),
        off <= 0.25 * sigma,
        within[: tally.part["product"].stop],
        np.array([test.pvalue for test in ks]) > 0.005 / len(mu),
    )
    return [not passed.all() for passed in passes]
