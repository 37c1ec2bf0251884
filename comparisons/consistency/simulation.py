"""A distribution of the user's own: its draws against its log density.

At a typical point of the model, one number's draws must fall into intervals as the integral of the
density says. Several numbers must pass the identities that any posterior's draws must. Neither can
see a normalising constant that should change with the parameters. So draws at two points are also
offered each other's parameters, and by Barker's rule both sets must be as likely to accept
(Bennett, 1976). A density often has no test of its support, so only the draws' own range is used.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import stats
from scipy.special import expit

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backends.capabilities import TwoHalves
from bayestwin.comparisons.backends.protocol import MOST_HELD, Density, Values, impossible_if_nan
from bayestwin.comparisons.backends.structure import Structure
from bayestwin.comparisons.checks import Check, Finding, Status
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.identities import balance
from bayestwin.comparisons.draws.planning import bonferroni_limit
from bayestwin.comparisons.findings.draws import Fault
from bayestwin.comparisons.findings.model import (
    ImpossibleRandom,
    OtherNormaliser,
    RandomAndLogp,
    RandomInRange,
    RandomUntested,
)

MOST_DRAWS, FEWEST_DRAWS, CHAINS = 8000, 400, 4
MOST_NUMBERS = 12
# Intervals end at these quantiles. Each is integrated at so many nodes, to within this fraction.
SHARES = np.array(
    [0.005, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995]
)
NODES, INTEGRAL_ERROR = 300, 0.005
# A density may be zero at this share of its draws, which have rounded onto a bound.
ROUNDED = 0.01


@np.errstate(all="ignore")
def simulation_check(exploration: Exploration, halves: TwoHalves, rate: float) -> Check | None:
    """None if it has no way to draw."""
    name, rng, base = halves.name, exploration.rng, exploration.base_points
    points = [{k: x[i % len(x), None] for k, x in base.items()} for i in (0, 1)]
    try:
        size = halves.draw(points[0], 2, 0)[0].size
        count = int(np.clip(MOST_HELD / 8 / size, FEWEST_DRAWS, MOST_DRAWS)) // CHAINS * CHAINS
        draws = [halves.draw(point, count, int(rng.integers(2**30))) for point in points]
        # As (parameters, set of draws, draw, term).
        terms = np.array(
            [[halves.log_density(p, x).reshape(count, -1) for x in draws] for p in points]
        )
    except NotImplementedError:
        return None
    except Exception as error:  # A user's `random` may raise anything.
        return Check.of(
            "model", "skipped", RandomUntested(name, f"it raised {type(error).__name__}")
        )
    if (share := float((impossible := ~(terms[0, 0] > -np.inf)).mean())) > ROUNDED:
        nearby = (np.nextafter(draws[0], way) for way in (-np.inf, np.inf))
        best = np.fmax(*(halves.log_density(points[0], x).reshape(count, -1) for x in nearby))
        if (impossible & ~(best > -np.inf)).mean() > ROUNDED or not (draws[0] % 1).any():
            return Check.of("model", "fail", ImpossibleRandom(name), share, ROUNDED, "model")
        return Check.of("model", "skipped", RandomUntested(name, "its draws round onto a bound"))
    rows, log_density = _one_term(
        partial(halves.log_density, points[0]), draws[0], terms[0, 0], rng
    )
    if reason := _obstacle(rows):
        return Check.of("model", "skipped", RandomUntested(name, reason))
    # Numbers that span many powers of ten, or very many whole ones, are too hard to sum over.
    span = np.log10(np.abs(rows).max() / np.quantile(np.abs(rows), 0.005))
    is_narrow = rows.shape[1] == 1 and (span < 20 if (rows % 1).any() else np.ptp(rows) < NODES**2)
    shape = (_of_shares if is_narrow else _of_shape)(name, log_density, rows, rate / 2)
    normaliser = _of_normaliser(name, terms, rate / 2)
    return normaliser if normaliser.status == "fail" and shape.status != "fail" else shape


def _one_term(
    log_density: Callable[[Array], Array], draws: Array, terms: Array, rng: np.random.Generator
) -> tuple[Array, Callable[[Array], Array]]:
    """The draws of the numbers that have one of the terms, chosen at random, and that term as a
    function of them. An array of independent numbers has a term for each."""
    by_term, chosen = draws.reshape(*terms.shape, -1), rng.integers(terms.shape[1])

    def term(rows: Array) -> Array:
        whole = by_term[:1].repeat(len(rows), axis=0)
        whole[:, chosen] = rows
        return log_density(whole.reshape(-1, *draws.shape[1:])).reshape(len(rows), -1)[:, chosen]

    return by_term[np.isfinite(terms[:, chosen]), chosen], term


def _obstacle(rows: Array) -> str:
    """Why small moves would not test these draws."""
    if (rows % 1).any() and any(len(np.unique(x)) < 0.99 * len(x) for x in rows.T):
        return "some single values have a probability of their own"
    if rows.shape[1] > MOST_NUMBERS:
        return f"it has over {MOST_NUMBERS} numbers that depend on each other"
    is_ordered = rows.shape[1] > 1 and (np.diff(rows) >= 0).all()
    if is_ordered or np.linalg.matrix_rank(rows - rows.mean(axis=0), rtol=1e-6) < rows.shape[1]:
        return "its numbers are tied to each other"
    return ""


def _of_shares(
    name: str, log_density: Callable[[Array], Array], draws: Array, rate: float
) -> Check:
    """The first few draws fix the intervals, and the rest are counted in every run of those."""
    first, rest = np.split(draws[:, 0], [len(draws) // 10])
    edges = np.unique(np.quantile(first, SHARES, method="lower"))
    if (first % 1).any():
        # The nodes crowd towards both ends of each interval, since a pole may lie just past one.
        cuts = edges[:-1, None] + np.diff(edges)[:, None] * expit(np.linspace(-30, 30, 2 * NODES))
        nodes = (cuts[:, 1:] + cuts[:, :-1]) / 2
        logs = log_density(nodes.reshape(-1, 1)).reshape(nodes.shape) + np.log(np.diff(cuts))
        masses = np.exp(impossible_if_nan(logs) - np.nanmax(logs)).sum(axis=1)
    else:
        values, edges = np.arange(edges[0], edges[-1] + 1), np.append(edges[0] - 0.5, edges + 0.5)
        logs = impossible_if_nan(log_density(values[:, None]))
        masses = np.histogram(values, edges, weights=np.exp(logs - logs.max()))[0]
    counts = np.append(0, np.histogram(rest, edges)[0].cumsum())
    below, (low, high) = (
        np.append(0, masses.cumsum()) / masses.sum(),
        np.triu_indices(len(edges), 1),
    )
    seen, chances = counts[high] - counts[low], below[high] - below[low]
    # The tails are exact, with room for the error of the integral.
    too_many = stats.binom.sf(seen - 1, counts[-1], (chances * (1 + INTEGRAL_ERROR)).clip(max=1))
    too_few = stats.binom.cdf(seen, counts[-1], chances * (1 - INTEGRAL_ERROR))
    i = np.minimum(too_many, too_few).argmin()
    size = stats.norm.isf(np.clip(min(too_many[i], too_few[i]), 1e-300, 0.5))
    finding = RandomInRange(name, edges[low[i]], edges[high[i]], seen[i] / counts[-1], chances[i])
    return _judged(finding, size, bonferroni_limit(rate, len(seen), np.inf))


def _of_shape(name: str, log_density: Callable[[Array], Array], draws: Array, rate: float) -> Check:
    """The first few draws fix a box, and the rest are tested within it."""
    first, draws = np.split(draws, [len(draws) // 10])
    low, high = first.min(axis=0), first.max(axis=0)
    draws = draws[((draws >= low) & (draws <= high)).all(axis=1)]
    draws = draws[: len(draws) // CHAINS * CHAINS].reshape(CHAINS, -1, draws.shape[1])
    density = _InBox(name, log_density, low, high, not (first % 1).any())
    chains = Draws({name: draws})
    result = balance(density, chains, np.inf)
    if result.move is None or np.isnan(result.size):
        return Check.of("model", "skipped", RandomUntested(name, "its draws lie on a bound"))
    limit = bonferroni_limit(rate, result.moves, result.degrees_of_freedom)
    fault = Fault(result.move.statistic, [name], result.size < 0)
    return _judged(RandomAndLogp(name, fault, result.count), result.size, limit)


def _of_normaliser(name: str, terms: Array, rate: float) -> Check:
    """Each term is of numbers that are independent of the rest, so each is offered alone."""
    accepted = [np.nan_to_num(expit(terms[1 - i, i] - terms[i, i])).mean(axis=1) for i in (0, 1)]
    error = np.sqrt(sum(x.var(ddof=1) / len(x) for x in accepted))
    gap = accepted[0].mean() - accepted[1].mean()
    # A rare acceptance that never happened to occur leaves no trace in the error.
    size = gap / np.hypot(error, 2 / len(accepted[0]))
    return _judged(OtherNormaliser(name), size, bonferroni_limit(rate, 1, len(accepted[0]) - 1))


def _judged(finding: Finding, size: float, limit: float) -> Check:
    status: Status = "pass" if abs(size) <= limit else "fail"
    return Check.of("model", status, finding, float(abs(size)), limit, "model")


class _InBox(Density):
    """One variable with no transform, and with a density of 0 outside a box."""

    def __init__(
        self,
        name: str,
        log_density: Callable[[Array], Array],
        low: Array,
        high: Array,
        is_whole: bool,
    ) -> None:
        self._name, self._log_density, self._low, self._high = name, log_density, low, high
        self.model, self.start, self.epsilon, self.term_names = self, low, EPSILON, [name]
        self.shapes, self.spans = {name: low.shape}, {name: slice(0, len(low))}
        self.integers, self.structure = [name] * is_whole, Structure(self)

    def values(self, positions: Array, names: Sequence[str] | None = None) -> dict[str, Array]:
        return {self._name: positions}

    def positions(self, points: Values, slack: float = 0.0) -> Array:
        return points[self._name]

    def jacobians(self, positions: Array) -> Array:
        return np.zeros((len(positions), 1))

    def transform(self, name: str) -> str:
        return ""

    def terms(self, points: Values) -> Array:
        rows = points[self._name]
        inside = ((rows >= self._low) & (rows <= self._high)).all(axis=1)
        values = self._log_density(rows.clip(self._low, self._high))
        return impossible_if_nan(np.where(inside, values, np.nan))[:, None]

    @property
    def perturbed(self) -> _InBox:
        return self

    @property
    def cost(self) -> float:
        return len(self.start)
