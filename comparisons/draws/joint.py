"""Draws against a derived posterior as a whole, since right marginals can hide a wrong dependence.

They are compared with independent draws of that posterior. Each number, and the model's log
density, is turned into a normal score by its rank among those. The two sets must then agree on
the mean of each score, of its square, and of the products of pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import discrete_mask
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.checks import Cause, Check, Status
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.identities import is_coarsely_rounded
from bayestwin.comparisons.draws.moments import batch_means, between_chain_inflation, mixing_times
from bayestwin.comparisons.draws.planning import bonferroni_limit, sure_to_show
from bayestwin.comparisons.findings.draws import Fault, JointDistribution

# Each set has at most this many draws, and as many as this work allows and this memory holds.
FEWEST_DRAWS, MOST_DRAWS, WORK, MOST_HELD = 2000, 60_000, 6e8, 10_000_000
# Every pair is tested among this many numbers, and past that each number with the next.
ALL_PAIRS = 24
# Scores are cut off here, so that no single draw can decide a mean.
FURTHEST = 3.5


@dataclass(frozen=True)
class Statistic:
    """The mean of the product of two columns of scores. Column 0 is all ones. If `of_sizes`, the
    scores are replaced by their sizes, which shows a spread that changes with another number."""

    first: int
    second: int
    of_sizes: bool = False


def against_derived(
    exact: Exact, draws: Draws, rate: float, trusted: bool, cause: Cause, rng: np.random.Generator
) -> Check | None:
    """None if the draws have fewer than two of its numbers."""
    density = exact.density
    names = [name for name in density.free if name in draws.posterior]
    titles = [label for name in names for label in labels(name, density.shapes[name])]
    if len(titles) < 2:
        return None
    statistics = _statistics(len(titles))
    affordable = min(WORK / exact.cost_of_a_draw, MOST_HELD / len(statistics))
    count = int(np.clip(affordable, FEWEST_DRAWS, MOST_DRAWS))
    draws = draws.thinned(max(count // draws.shape[0], 8))
    reference = exact.sample(min(count, 4 * int(np.prod(draws.shape))), rng, density.free)
    theirs, ours = (_columns(density, names, each) for each in (draws.rows(names), reference))
    if not (np.isfinite(theirs[:, -1]).all() and np.isfinite(ours[:, -1]).all()):
        theirs[:, -1] = ours[:, -1] = 0  # Another check says what an impossible draw means.
    scores = _scores(theirs, ours), _scores(ours, ours)
    given, wanted = (_products(each, scores[1], statistics) for each in scores)
    errors, freedom = _errors(given.reshape(*draws.shape, -1), wanted, scores[0])
    gaps = given.mean(axis=0) - wanted.mean(axis=0)
    sizes = np.maximum(np.abs(gaps) - 4 * exact.mean_and_sd_error, 0) / errors
    index, limit = int(sizes.argmax()), bonferroni_limit(rate, len(sizes), freedom)
    status: Status = "pass" if sizes[index] <= limit else "fail" if trusted else "doubt"
    is_pair = np.array([0 < s.first < s.second and not s.of_sizes for s in statistics])
    is_alone = np.array([s.first in (0, s.second) and s.second <= len(titles) for s in statistics])
    # A wrong mean or spread moves the products too, and any fault moves the log density. So the
    # simplest kind that fails is the one to name.
    for kind in (is_pair, is_alone):
        if (sizes[kind] > limit).any():
            index = int(np.flatnonzero(kind)[sizes[kind].argmax()])
    rounded = (
        status == "fail"
        and names == density.free
        and is_coarsely_rounded(density, draws.rows(names))
    )
    worst, units = statistics[index], wanted.std(axis=0) + 1e-300
    fault = Fault(
        _kind(worst),
        [[None, *titles, None][i] for i in sorted({worst.first, worst.second} - {0})],
        is_too_high=bool(gaps[index] > 0),
        correlations=[_correlation(each, worst) for each in scores],
    )
    shown = float(sure_to_show(limit) * np.median((errors / units)[is_pair]))
    finding = JointDistribution(fault, len(statistics), shown, rounded)
    return Check.of(
        "draws", "doubt" if rounded else status, finding, float(sizes[index]), limit, cause
    )


def _statistics(size: int) -> list[Statistic]:
    """The numbers are columns 1 to `size`, and the log density is the next."""
    own = [Statistic(first, i) for i in range(1, size + 2) for first in (0, i)]
    pairs = [(i, j) for j in range(2, size + 1) for i in range(1 if j <= ALL_PAIRS else j - 1, j)]
    return own + [Statistic(i, j, of_sizes) for i, j in pairs for of_sizes in (False, True)]


def _kind(statistic: Statistic) -> Literal["mean", "spread", "correlation", "sizes"]:
    if statistic.first in (0, statistic.second):
        return "spread" if statistic.first else "mean"
    return "sizes" if statistic.of_sizes else "correlation"


def _correlation(scores: Array, statistic: Statistic) -> float:
    pair = scores[:, [statistic.first - 1, statistic.second - 1]]
    return float(np.asarray(np.corrcoef(pair.T))[0, 1]) if np.ptp(pair, axis=0).all() else 0.0


def _columns(density: Density, names: Sequence[str], points: dict[str, Array]) -> Array:
    count = len(points[names[0]])
    log_densities = density.terms(points).sum(axis=1) if names == density.free else np.zeros(count)
    # A discrete model's log density repeats, but not to the last bit.
    log_densities = log_densities.round(6) if discrete_mask(density).all() else log_densities
    return np.column_stack([*(points[name].reshape(count, -1) for name in names), log_densities])


def _scores(values: Array, reference: Array) -> Array:
    """Tied values share the middle of their ranks."""
    ranks = np.empty(values.shape, order="F")
    for known, own, rank in zip(reference.T, values.T, ranks.T, strict=True):
        # A search is several times as fast for values that are in order.
        known, order = np.sort(known), np.argsort(own)
        rank[order] = sum(np.searchsorted(known, own[order], side) for side in ("left", "right"))
    return special.ndtri(ranks / (2 * len(reference))).clip(-FURTHEST, FURTHEST)


def _products(scores: Array, reference: Array, statistics: Sequence[Statistic]) -> Array:
    centre = reference.mean(axis=0)
    sizes = np.abs(scores - centre) - np.abs(reference - centre).mean(axis=0)
    layers = [[1.0, *x.T] for x in (scores - centre, sizes)]
    products = np.empty((len(scores), len(statistics)), order="F")
    for s, column in zip(statistics, products.T, strict=True):
        np.multiply(layers[s.of_sizes][s.first], layers[s.of_sizes][s.second], out=column)
    return products


def _errors(given: Array, wanted: Array, scores: Array) -> tuple[Array, int]:
    """The standard error of each difference, and its degrees of freedom. A set that has missed a
    rare value understates its own variance, so neither is taken below that of both together."""
    rows, series = given.reshape(-1, given.shape[2]), scores.reshape(*given.shape[:2], -1)
    share, of_wanted = len(rows) / (len(rows) + len(wanted)), wanted.var(axis=0)
    between = share * (1 - share) * (rows.mean(axis=0) - wanted.mean(axis=0)) ** 2
    both = share * rows.var(axis=0) + (1 - share) * of_wanted + between
    tau, batches = max(*mixing_times(series), 1), batch_means(given)
    own = np.maximum(batches.var(axis=0, ddof=1) / len(batches), tau * both / len(rows))
    variance = own * between_chain_inflation(series, tau) + np.maximum(of_wanted, both) / len(
        wanted
    )
    # A value too rare to be in either set leaves no trace in the variances.
    return np.sqrt(variance + (FURTHEST / min(len(rows), len(wanted))) ** 2), len(batches) - 1
