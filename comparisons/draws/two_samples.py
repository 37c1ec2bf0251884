"""Whether two sets of draws come from one distribution, where neither is known to be right.

Each number becomes a normal score by its rank among some earlier draws of both. The two sets must
then agree on the mean of each score, of its square, of the products of pairs, and on the tails.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.sampling import CHAINS
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.draws.moments import RunningMoments, mixing_times
from bayestwin.comparisons.draws.planning import (
    OVER_ERROR,
    bonferroni_limit,
    draws_for,
    further_draws,
    relative_variance,
    sure_to_show,
    with_allowance,
)
from bayestwin.comparisons.findings.draws import Moment
from bayestwin.comparisons.findings.equivalence import TwoLengths, TwoSetsOfDraws
from bayestwin.comparisons.resolution import Resolution
from bayestwin.comparisons.settings import Settings

# Numbers that agree to this fraction of their size are tied, as 0.1 × 3 and 0.3 are.
TIED = 1e-12


class TwoSamples:
    """`pilots` are (chain, draw, number), and are not tested. The distributions that the draws
    come from may be off by `error` sd between them."""

    def __init__(
        self,
        pilots: Sequence[Array],
        labels: Sequence[str],
        false_alarm_rate: float,
        error: float,
        rng: np.random.Generator,
    ) -> None:
        self.labels, self._rate, self._error, self._rng = labels, false_alarm_rate, error, rng
        self._ranked = np.sort(np.vstack([np.concatenate(each) for each in pilots]), axis=0).T
        self._taus = [np.array(mixing_times(self._scores(each))) for each in pilots]
        self.tallies = [RunningMoments(np.eye(len(labels))) for _ in pilots]

    @property
    def has_both(self) -> bool:
        return all(tally.count for tally in self.tallies)

    def add(self, which: int, numbers: Array) -> None:
        self.tallies[which].add(self._scores(numbers))

    def rounds(
        self, settings: Settings, is_hopeful: bool, longest: int, shortest: int
    ) -> Iterator[tuple[int, int]]:
        """Which set needs how many more draws in each chain. Each set may have half of
        the variance that the resolution allows. Unless more draws are hopeful, each gets few."""
        while any(wanted := [self._further_draws(which, settings) for which in (0, 1)]):
            for which in np.flatnonzero(wanted).tolist():
                length = wanted[which] / CHAINS * is_hopeful
                yield which, int(np.clip(length, shortest, max(longest, shortest)))
            if not is_hopeful:
                return

    def _further_draws(self, which: int, settings: Settings) -> int:
        tally = self.tallies[which]
        taus = tally.taus_for_planning if tally.count else self._taus[which]
        needed = draws_for(settings, 2 * taus, self._limit(np.inf), self._error)
        is_reached = self.has_both and self.resolution.shortfall(settings) <= 1
        return further_draws(tally.count, needed, is_reached)

    @property
    def resolution(self) -> Resolution:
        reach, part = sure_to_show(self.limit), self.tallies[0].part
        mean, square, pooled = (
            reach * self._errors[part[kind]].max() for kind in ("mean", "square", "pooled")
        )
        return with_allowance(
            mean, relative_variance(square), relative_variance(pooled), self._error, "scores"
        )

    @property
    def limit(self) -> float:
        return self._limit(min(tally.batches for tally in self.tallies) - 1)

    def checks(self, settings: Settings, methods: Sequence[str]) -> list[Check]:
        """The worst statistic, and whether the resolution was reached. `methods` made the draws."""
        first, second = self.tallies
        gaps = second.observed - first.observed
        sizes = np.maximum(np.abs(gaps) - OVER_ERROR * self._error, 0) / self._errors
        # A difference in means moves the other statistics too, and is the easiest to understand.
        means = sizes[first.part["mean"]]
        index = int(means.argmax() if means.max() > self.limit else sizes.argmax())
        kind, place = next((k, index - p.start) for k, p in first.part.items() if index < p.stop)
        columns = [side[place] for side in first.pairs] if kind == "product" else [place]
        moment = Moment(kind, [self.labels[i] for i in columns])
        worst = TwoSetsOfDraws(
            moment, "second" if gaps[index] > 0 else "first", len(sizes), methods
        )
        size, is_fine = float(sizes[index]), self.resolution.shortfall(settings) <= 1
        length = TwoLengths(first.count, self.resolution, settings, second.count)
        return [
            Check.of(
                "draws",
                "pass" if size <= self.limit else "fail",
                worst,
                size,
                self.limit,
                "unknown",
            ),
            Check.of("draws", "pass" if is_fine else "doubt", length),
        ]

    @property
    def _errors(self) -> Array:
        return np.hypot(*(tally.error for tally in self.tallies))

    def _limit(self, freedom: float) -> float:
        return bonferroni_limit(self._rate, len(self.tallies[0].expected), freedom)

    def _scores(self, numbers: Array) -> Array:
        """Tied values are spread evenly over their ranks, so that every score is near N(0, 1)."""
        shares = self._rng.random(numbers.shape)
        for i, known in enumerate(self._ranked):
            x = numbers[..., i]
            blur = TIED * (np.abs(x) + np.abs(known[len(known) // 2]))
            low, high = np.searchsorted(known, x - blur), np.searchsorted(known, x + blur, "right")
            shares[..., i] = (low + shares[..., i] * (high - low + 1)) / (len(known) + 1)
        return special.ndtri(shares)
