"""The sampling check: whitened by a correct claim, the draws are standard normal."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.checks import Cause, Check, Status
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.kinds.listed import along_diagonal
from bayestwin.comparisons.claims.protocol import rounding
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.moments import MANY_BATCHES, RunningMoments
from bayestwin.comparisons.draws.planning import (
    OVER_ERROR,
    bonferroni_limit,
    draws_for,
    further_draws,
    relative_variance,
    sure_to_show,
    with_allowance,
)
from bayestwin.comparisons.findings.draws import (
    ClaimTooRough,
    Covariance,
    LongEnough,
    Means,
    Moment,
    OfLength,
    OfRange,
    OutsideRange,
    PooledVariance,
    RoundedOutside,
    Tails,
    TooFew,
    TooRounded,
    TooVariable,
    WildDraws,
    WorstMoment,
)
from bayestwin.comparisons.resolution import Resolution, furthest
from bayestwin.comparisons.settings import Settings

# A right claim puts one number in 10¹⁵ this many whitened sd out.
WILD = 8.0
# Each check, and the parts of the tally that it reads.
FAMILIES: dict[type[WorstMoment], Sequence[str]] = {
    Means: ("mean",),
    Covariance: ("square", "product"),
    PooledVariance: ("pooled",),
    Tails: ("low", "high", "middle"),
}


class MomentTest:
    """Takes draws a run at a time, and tests them once, at `false_alarm_rate` overall."""

    def __init__(
        self, entries: Sequence[Entry], false_alarm_rate: float, is_short: bool = False
    ) -> None:
        self.tested, self._rate, self._is_short = entries, false_alarm_rate, is_short
        self.labels = [label for entry in entries for label in entry.whitened_labels]
        blocks = [entry.whitened_correlation for entry in entries]
        # Nothing is claimed of the correlations between separate entries.
        self.tally = RunningMoments(along_diagonal(blocks), is_short)
        self._owner = np.repeat(range(len(entries)), [len(p.whitened_labels) for p in entries])
        self._own_error = max(entry.distribution.error for entry in entries)
        self._outside, self._wild = np.zeros((2, len(entries)), dtype=int)
        self._blur = 0.0

    @property
    def entries(self) -> list[Entry]:
        """Those with marginals to show beside the draws."""
        return [entry for entry in self.tested if not entry.given]

    def add(self, draws: Draws) -> None:
        parts = []
        for i, entry in enumerate(self.tested):
            points = draws.rows([*entry.names, *entry.given])
            z, outside = entry.whitened(points)
            self._outside[i] += outside
            self._wild[i] += (np.abs(z) > WILD + 10 * self._own_error).any(axis=1).sum()
            parts.append(z.reshape(*draws.shape, -1))
            if not self.tally.count and not entry.given:
                self._blur = max(self._blur, _blur(entry, entry.pack(points)[:200]))
        # The bound keeps fourth powers finite, however wrong the claim is.
        z = np.concatenate(parts, axis=-1).clip(-1e50, 1e50)
        self.tally.add(z)

    @property
    def _error(self) -> float:
        """Rounding to within ±h adds h²/3 to a variance."""
        return self._own_error + self._blur**2 / 3

    @property
    def effective_size(self) -> tuple[float, float]:
        """The smallest ESS of any mean, and of any variance."""
        mean, square = self.tally.count / self.tally.longest_taus
        return mean, square

    @property
    def is_far_off(self) -> bool:
        """Whether some draws are all but impossible under the claim."""
        return bool(self._outside.any() or self._wild.any())

    @property
    def deviations(self) -> Array:
        """Every statistic's distance from the claim, in its own standard errors."""
        return self._deviations(self.tally.observed)

    @property
    def has_wrong_mean(self) -> bool:
        return bool((np.abs(self.deviations[self.tally.part["mean"]]) > self.limit).any())

    def _deviations(self, observed: Array) -> Array:
        tally = self.tally
        gap = observed - tally.expected
        size = np.maximum(np.abs(gap) - OVER_ERROR * self._error, 0)
        deviations = np.sign(gap) * size / tally.error
        if self._is_short:
            # A variance that is too large has a standard error that is too large as well, which
            # hides it in a short run. Its logarithm does not, and is still nearly normal.
            rows = np.r_[tally.part["square"], tally.part["pooled"]]
            rows = rows[gap[rows] > 0]
            deviations[rows] = np.log1p(size[rows]) / tally.relative_error(rows)
        return deviations

    @property
    def failing(self) -> list[Entry]:
        """The entries with a statistic past the limit, or with draws out of their range."""
        past = np.abs(self.deviations) > self.limit
        owners = set(np.flatnonzero(self._outside + self._wild).tolist())
        for kind, part in self.tally.part.items():
            for index in np.flatnonzero(past[part]).tolist():
                owners.update(self._owner[self._involved(kind, index)])
        return [self.tested[i] for i in sorted(owners)]

    @property
    def covariance_deviations(self) -> Array:
        """The deviations of the second moments as a matrix, with NaN where nothing is claimed. If a
        mean is off, they are taken about the draws' own means, so that it is not blamed on them."""
        part, (rows, columns) = self.tally.part, self.tally.pairs
        deviations, means = self.deviations, self.tally.observed[part["mean"]]
        if self.has_wrong_mean:
            shares = np.zeros(len(deviations))
            shares[part["square"]], shares[part["product"]] = means**2, means[rows] * means[columns]
            deviations = self._deviations(self.tally.observed - shares)
        matrix = np.where(np.eye(len(self.labels)), deviations[part["square"]], np.nan)
        matrix[rows, columns] = matrix[columns, rows] = deviations[part["product"]]
        return matrix

    @property
    def limit(self) -> float:
        return self._limit(self.tally.batches)

    @property
    def p_value(self) -> float:
        """The lowest false-alarm rate at which these draws would fail."""
        tail = stats.t.sf(np.abs(self.deviations).max(), self.tally.batches - 1)
        return 0.0 if self.is_far_off else min(1.0, float(2 * len(self.tally.expected) * tail))

    @property
    def resolution(self) -> Resolution:
        tally, reach = self.tally, sure_to_show(self.limit)

        def of_variances(rows: slice) -> float:
            if self._is_short:
                return np.expm1(reach * tally.relative_error(rows).max())
            return relative_variance(reach * tally.error[rows].max())

        mean = reach * tally.error[tally.part["mean"]].max()
        variance, pooled = (of_variances(tally.part[kind]) for kind in ("square", "pooled"))
        scale = furthest(entry.distribution.scale for entry in self.tested)
        return with_allowance(mean, variance, pooled, self._error, scale)

    def draws_needed(self, settings: Settings) -> float:
        """The total that reaches the asked resolution."""
        limit = self._limit(max(self.tally.batches, MANY_BATCHES))
        return draws_for(settings, self.tally.taus_for_planning, limit, self._error)

    def reached(self, settings: Settings, slack: float = 0.0) -> bool:
        return self.resolution.shortfall(settings) <= 1 - slack

    def checks(
        self, settings: Settings, confirmed: Sequence[bool], trusted: bool, given: bool = False
    ) -> list[Check]:
        """`confirmed` says which entries passed the density check, so that a failure of theirs is
        the sampler's. Unless the error bars are `trusted`, a failure is only a doubt. Draws that
        were `given` answer for wild values even then."""
        size, limit = np.abs(self.deviations), self.limit
        sound = np.asarray(confirmed)[self._owner]
        checks = []
        for family, kinds in FAMILIES.items():
            indices = np.concatenate([np.arange(len(size))[self.tally.part[k]] for k in kinds])
            index = int(indices[size[indices].argmax()])
            values = float(self.tally.observed[index]), float(self.tally.expected[index])
            finding = family(len(indices), self.moment(index), *values)
            status: Status = "pass" if size[index] <= limit else "fail" if trusted else "doubt"
            cause: Cause = "sampler" if sound[self.coordinates(index)].all() else "unknown"
            checks.append(Check.of("draws", status, finding, float(size[index]), limit, cause))
        return [*checks, *self._range(confirmed, trusted or given), self._length(settings)]

    def moment(self, index: int) -> Moment:
        """Which statistic of the tally this is."""
        return Moment(self._kind(index)[0], [self.labels[i] for i in self.coordinates(index)[:2]])

    def coordinates(self, index: int) -> list[int]:
        return self._involved(*self._kind(index))

    def _kind(self, index: int) -> tuple[str, int]:
        parts = self.tally.part.items()
        return next((kind, index - part.start) for kind, part in parts if index < part.stop)

    def _range(self, confirmed: Sequence[bool], answerable: bool) -> list[Check]:
        checks = []
        for entry, outside, wild, sound in zip(
            self.tested, self._outside, self._wild, confirmed, strict=True
        ):
            if outside or wild or not entry.distribution.has_density:
                is_wild = wild and not outside
                finding: OfRange = (
                    WildDraws(entry.title, WILD) if is_wild else OutsideRange(entry.title)
                )
                status: Status = "pass" if not (outside or wild) else "fail"
                if status == "fail" and not (outside or answerable):
                    status = "doubt"
                elif outside and self._blur and not entry.distribution.has_density:
                    status, finding = "doubt", RoundedOutside(entry.title)
                cause: Cause = "sampler" if sound else "unknown"
                checks.append(
                    Check.of("draws", status, finding, float(outside or wild), 0.0, cause)
                )
        return checks

    def _length(self, settings: Settings) -> Check:
        count, resolution = self.tally.count, self.resolution
        if self.reached(settings):
            return Check.of("draws", "pass", LongEnough(count, resolution, settings))
        finest = min(settings.mean_resolution, settings.variance_resolution) / (2 * OVER_ERROR)
        finding: OfLength
        if self._error - self._own_error > finest:
            finding = TooRounded(count, resolution, settings, self._blur)
        elif self._error > finest:
            finding = ClaimTooRough(count, resolution, settings, self._error)
        elif more := further_draws(count, self.draws_needed(settings), is_reached=False):
            finding = TooFew(count, resolution, settings, more)
        else:
            finding = TooVariable(count, resolution, settings)
        return Check.of("draws", "doubt", finding)

    def _involved(self, kind: str, index: int) -> list[int]:
        if kind == "product":
            return [int(side[index]) for side in self.tally.pairs]
        return list(range(len(self.labels))) if kind == "pooled" else [index]

    def _limit(self, batches: int) -> float:
        return bonferroni_limit(self._rate, len(self.tally.expected), batches - 1)


def _blur(entry: Entry, rows: Array) -> float:
    """How far, in whitened sd, the rounding of these rows may typically have moved them."""
    claimed, half = entry.distribution, rounding(rows)
    if claimed.discrete or not half.any():
        return 0.0
    half *= np.random.default_rng(0).choice([-1, 1], half.shape) * (1 - np.pi * 1e-4)
    moved = np.abs(claimed.whitened(rows + half) - claimed.whitened(rows - half)) / 2
    return float(np.median(moved, axis=0).max())
