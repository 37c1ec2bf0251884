"""Averages over correlated draws, each with its own Monte Carlo error, by batch means.

The mean of a long batch of draws is nearly independent of the next, so the scatter of the batch
means gives the error of the overall mean. τ, the autocorrelation time, is the number of draws
worth one independent draw.
"""

import numpy as np
from scipy.special import chdtri, ndtri

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.checks import Estimate
from bayestwin.comparisons.findings.draws import MIDDLE, TAIL

# Batches this many τ long understate a variance by about 1%.
BATCH_IN_TAU = 50
FEWEST_BATCHES, MOST_BATCHES = 8, 1000
# From this many batches, their scatter is known well.
MANY_BATCHES = 200
# A run of a few thousand draws makes so few batches that its errors are themselves vague. If it
# cannot be lengthened, it may be cut into many that are at least this many τ long.
SHORT_BATCH_IN_TAU = 12
# Antithetic draws can beat independent ones, but no run is credited with more than this.
SHORTEST_TAU = 0.1
# A mean square below this is that of a chain that never moved, and is not divided by.
TINY = 1e-100


def autocorrelation_times(series: Array, batch_in_tau: float = 10) -> Array:
    """τ for each column of (chain, draw, column), from batches doubled until they are long."""
    variance = _variance(series)
    means, length, tau = series, 1, np.ones_like(variance)
    while means.shape[1] >= 2 and len(means) * (means.shape[1] // 2) >= FEWEST_BATCHES:
        even = means.shape[1] // 2 * 2
        means, length = (means[:, 0:even:2] + means[:, 1:even:2]) / 2, 2 * length
        tau = _ratio(length * _variance(means, 1), variance)
        if length >= batch_in_tau * max(tau.max(), 1):
            break
    return tau


def mixing_times(scores: Array) -> tuple[float, float]:
    """The longest τ of any coordinate, and of any coordinate's squared deviation."""
    centred = _centred(scores)
    of_means = autocorrelation_times(centred).max()
    return of_means, autocorrelation_times(np.square(centred, out=centred)).max()


def between_chain_inflation(series: Array, tau: float) -> float:
    """How many times more the chains' average varies than it would if they were independent, as
    an ensemble's walkers are not. It is 1 unless the excess is beyond chance."""
    chains, draws, columns = series.shape
    each = int(np.clip(draws / (10 * max(tau, 1)), 4, MOST_BATCHES))
    if chains == 1 or draws < each:
        return 1.0
    means = _average(series[:, draws % each :].reshape(chains * each, -1, columns))
    means = means.reshape(chains, each, columns)
    ratio = _ratio(chains * means.mean(axis=0).var(axis=0), means.var(axis=1).mean(axis=0)).mean()
    freedom = (each - 1) * columns
    return float(ratio) if ratio * freedom > chdtri(freedom, 1e-3) else 1.0


def batch_means(series: Array) -> Array:
    """Nearly independent means of (chain, draw, column), as (batch, column)."""
    return _batch_means(series, autocorrelation_times(series).max())


def mean_of(values: Array) -> Estimate:
    """The mean of a (chain, draw) array."""
    series = np.asarray(values, dtype=float)[..., None]
    tau = autocorrelation_times(series).max()
    means = _batch_means(series, tau)
    error = means.std(ddof=1) * np.sqrt(between_chain_inflation(series, tau) / len(means))
    return Estimate(series.mean(), error, len(means) - 1)


class RunningMoments:
    """Running statistics of scores that should be N(0, 1), in memory that does not grow.

    `correlation` is what the scores should have, with NaN where nothing is claimed. `part` names
    the slices of every array here: means, squares, products, their pooled square, and the shares
    of draws in each tail and in the middle half. Every τ is multiplied by `hidden`, for a
    dependence that no single run shows. A run that `is_short` gets shorter batches.
    """

    def __init__(self, correlation: Array, is_short: bool = False) -> None:
        d, self._is_short = len(correlation), is_short
        self.pairs = np.nonzero(np.triu(np.isfinite(correlation), 1))
        rho = correlation[self.pairs]
        # Each statistic's mean and variance in one draw, if the claim is right.
        null = {
            "mean": (np.zeros(d), 1.0),
            "square": (np.ones(d), 2.0),
            "product": (rho, 1 + rho**2),
            "pooled": (np.ones(1), 2 / d),
            "low": (np.full(d, TAIL), TAIL * (1 - TAIL)),
            "high": (np.full(d, TAIL), TAIL * (1 - TAIL)),
            "middle": (np.full(d, MIDDLE), MIDDLE * (1 - MIDDLE)),
        }
        edges = np.cumsum([0] + [len(mean) for mean, _ in null.values()])
        self.part = {name: slice(edges[i], edges[i + 1]) for i, name in enumerate(null)}
        self.expected = np.concatenate([mean for mean, _ in null.values()])
        self.null_variance = np.concatenate([v * np.ones_like(m) for m, v in null.values()])
        self.count = self.batches = 0
        self._first_taus = np.ones(2)
        self.hidden, self._shared = 1.0, np.zeros(len(self.expected))
        self._sum, self._sum_of_squares, self._batch_squares = np.zeros((3, len(self.expected)))

    def add(self, scores: Array) -> None:
        """Take in a (chain, draw, coordinate) run. It need not continue the run before."""
        taus = np.array(mixing_times(scores))
        tau, self._first_taus = taus.max(), self._first_taus if self.count else taus
        for batches in _batches(scores, tau, self._is_short):
            length = batches.shape[1]
            step = max(1, 2**20 // max(batches[0].size, scores.shape[2] ** 2))
            for first in range(0, len(batches), step):
                means, squares = self._summarise(batches[first : first + step])
                self._sum += length * means.sum(axis=0)
                self._batch_squares += length * (means**2).sum(axis=0)
                self._sum_of_squares += length * squares.sum(axis=0)
            self.batches += len(batches)
        shared = np.full(len(self.expected), between_chain_inflation(scores**2, tau))
        shared[self.part["mean"]] = between_chain_inflation(scores, tau)
        if self._is_short:  # Batches understate a variance by about τ over twice their length.
            shared *= 1 + min(tau / length, 1 / SHORT_BATCH_IN_TAU) / 2
        self._shared += scores[..., 0].size * shared
        self.count += scores[..., 0].size

    @property
    def observed(self) -> Array:
        return self._sum / self.count

    @property
    def tau(self) -> Array:
        scatter = (self._batch_squares - self.count * self.observed**2) / (self.batches - 1)
        tau = np.maximum(_ratio(scatter, self._variance), SHORTEST_TAU)
        tau *= self.hidden * self._shared / self.count
        for side in ("low", "high"):
            # Visits to a tail are too rare to time well. They cluster less than the squares do.
            tau[self.part[side]] = np.maximum(tau[self.part[side]], tau[self.part["square"]])
        return tau

    @property
    def longest_taus(self) -> Array:
        """Of any mean, and of any square."""
        return np.array([self.tau[self.part[kind]].max() for kind in ("mean", "square")])

    @property
    def taus_for_planning(self) -> Array:
        """Until there are many batches, the first run's own estimates are the better."""
        is_long = self.batches >= MANY_BATCHES
        return self.longest_taus if is_long else self.hidden * self._first_taus

    @property
    def error(self) -> Array:
        """Standard errors. A run that happened to miss the tails has both a low variance and a
        low estimate of its error; never going below the claim's variance keeps it from alarming.
        """
        return np.sqrt(self.tau * np.maximum(self._variance, self.null_variance) / self.count)

    def relative_error(self, squares: slice | np.ndarray) -> Array:
        """For these mean squares, the standard errors of their logarithms. None is below what the
        claim implies."""
        variance = self._variance[squares] / np.maximum(self.observed[squares], TINY) ** 2
        variance = np.maximum(variance, self.null_variance[squares])
        return np.sqrt(self.tau[squares] * variance / self.count)

    @property
    def _variance(self) -> Array:
        return self._sum_of_squares / self.count - self.observed**2

    def _summarise(self, z: Array) -> tuple[Array, Array]:
        """In each batch, the mean of every statistic and of its square."""
        squares = z**2
        pooled = squares.mean(axis=2, keepdims=True)
        inside = (z < ndtri(TAIL), z > -ndtri(TAIL), squares < ndtri(0.5 + MIDDLE / 2) ** 2)
        shares = [_average(indicator) for indicator in inside]
        second = _average(squares)
        means = [_average(z), second, self._products(z), _average(pooled), *shares]
        squared = [second, _average(squares**2), self._products(squares), _average(pooled**2)]
        return np.hstack(means), np.hstack(squared + shares)

    def _products(self, z: Array) -> Array:
        rows, columns = self.pairs
        if not len(rows):
            return np.empty((len(z), 0))
        return (z.transpose(0, 2, 1) @ z)[:, rows, columns] / z.shape[1]


def _average(batches: Array) -> Array:
    """The mean over draws. With few columns, a matrix product is far faster than `mean`."""
    return np.full(batches.shape[1], 1 / batches.shape[1]) @ batches


def _centred(series: Array) -> Array:
    return series - _average(series).mean(axis=0)


def _variance(series: Array, ddof: int = 0) -> Array:
    rows = _centred(series).reshape(-1, series.shape[2])
    return np.einsum("ij,ij->j", rows, rows) / (len(rows) - ddof)


def _batches(series: Array, tau: float, is_short: bool = False) -> list[Array]:
    """Cut (chain, draw, column) into (batch, draw, column). No batch spans two chains, and no draw
    is left out, so there may be two sets of batches whose lengths differ by one."""
    chains, draws, columns = series.shape
    wanted = np.clip(chains * draws / (BATCH_IN_TAU * max(tau, 1)), FEWEST_BATCHES, MOST_BATCHES)
    if is_short:
        wanted = max(wanted, min(chains * draws / (SHORT_BATCH_IN_TAU * max(tau, 1)), MANY_BATCHES))
    length, longer = divmod(draws, min(int(np.ceil(wanted / chains)), draws))
    parts = np.split(series, [longer * (length + 1)], axis=1)
    sets = zip(parts, (length + 1, length), strict=True)
    return [part.reshape(-1, own, columns) for part, own in sets if part.size]


def _batch_means(series: Array, tau: float) -> Array:
    return np.vstack([_average(batches) for batches in _batches(series, tau)])


def _ratio(scatter: Array, variance: Array) -> Array:
    """scatter / variance, or 1 for a statistic that never varied."""
    varied = (variance > 0) & (scatter > 0)
    return np.divide(scatter, variance, out=np.ones_like(scatter), where=varied)
