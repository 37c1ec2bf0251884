"""Whether two sets of draws come from one distribution, where neither is known to be right.

Each number becomes a normal score by its rank among some earlier draws of both. The two sets must
then agree on the mean of each score, of its square, of the products of pairs, and on the tails.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.checks import Check, Finding
from bayestwin.comparisons.draws.moments import RunningMoments, mixing_times
from bayestwin.comparisons.draws.resolution import (
    MARGIN,
    OVER_ERROR,
    Resolution,
    bonferroni_limit,
    draws_for,
    relative_variance,
    sure_to_show,
    with_allowance,
)
from bayestwin.comparisons.settings import Settings

# Numbers that agree to this fraction of their size are tied, as 0.1 × 3 and 0.3 are.
TIED = 1e-12
# The plan is revised at most so many times after the length that it first asked for.
MOST_REVISIONS = 3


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
        """Which set needs how many more draws in each of four chains. Each set may have half of
        the variance that the resolution allows. Unless more draws are hopeful, each gets few."""
        limit = self._limit(np.inf)
        planned = [
            MARGIN * draws_for(settings, 2 * taus, limit, self._error) for taus in self._taus
        ]
        for _ in range(1 + MOST_REVISIONS):
            while behind := [i for i in (0, 1) if self.tallies[i].count < 0.95 * planned[i]]:
                for i in behind:
                    wanted = (planned[i] - self.tallies[i].count) / 4 * is_hopeful
                    yield i, int(np.clip(wanted, shortest, max(longest, shortest)))
                if not is_hopeful:
                    return
            if (shortfall := self.resolution.shortfall(settings)) <= 1:
                return
            planned = [MARGIN * min(shortfall, 2) ** 2 * tally.count for tally in self.tallies]

    @property
    def resolution(self) -> Resolution:
        reach, part = sure_to_show(self.limit), self.tallies[0].part
        mean, square, pooled = (
            reach * self._errors[part[kind]].max() for kind in ("mean", "square", "pooled")
        )
        return with_allowance(
            mean, relative_variance(square), relative_variance(pooled), self._error
        )

    @property
    def limit(self) -> float:
        return self._limit(min(tally.batches for tally in self.tallies) - 1)

    def checks(self, settings: Settings) -> list[Check]:
        """The worst statistic, and whether the resolution was reached."""
        first, second = self.tallies
        gaps = second.observed - first.observed
        sizes = np.maximum(np.abs(gaps) - OVER_ERROR * self._error, 0) / self._errors
        # A difference in means moves the other statistics too, and is the easiest to understand.
        means = sizes[first.part["mean"]]
        index = int(means.argmax() if means.max() > self.limit else sizes.argmax())
        kind, place = next((k, index - p.start) for k, p in first.part.items() if index < p.stop)
        columns = [side[place] for side in first.pairs] if kind == "product" else [place]
        worst = Finding(
            "posteriors.worst",
            statistic=kind,
            labels=[self.labels[i] for i in columns],
            higher="second" if gaps[index] > 0 else "first",
            tests=len(sizes),
        )
        size, is_fine = float(sizes[index]), self.resolution.shortfall(settings) <= 1
        length = Finding(
            "resolution.two_samples",
            counts=[tally.count for tally in self.tallies],
            resolution=self.resolution,
            asked=settings,
        )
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
