"""The sampling check: whitened by a correct claim, the draws are standard normal."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from decimal import ROUND_UP, Context

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons import claims
from bayestwin.comparisons.checks import Cause, Check, Status
from bayestwin.comparisons.draws import Draws
from bayestwin.comparisons.draws.moments import MIDDLE, TAIL, RunningMoments, mixing_times
from bayestwin.comparisons.settings import Settings

# An error of the stated resolution is caught with at least this probability.
POWER = 0.998
TWO_DIGITS_UP = Context(prec=2, rounding=ROUND_UP)
# Each check, the parts of the tally that it reads, and what one of those statistics is.
FAMILIES = {
    "means": {"mean": "the mean of {}"},
    "covariance": {"square": "the mean square of {}", "product": "the correlation of {}"},
    "pooled variance": {"pooled": "the average mean square"},
    "tails": {
        "low": f"the share of {{}} below its {TAIL:.0%} point",
        "high": f"the share of {{}} above its {1 - TAIL:.0%} point",
        "middle": f"the share of {{}} in its middle {MIDDLE:.0%}",
    },
}


@dataclass(frozen=True)
class Resolution:
    """The smallest errors that the draws were sure to show, in any whitened coordinate: of a
    mean, in standard deviations; of one variance, and of all together, as fractions."""

    mean: float
    variance: float
    pooled_variance: float

    @property
    def shown(self) -> tuple[str, str, str]:
        """The three as text. They are rounded up, so as never to claim too much."""
        mean, *variances = (float(TWO_DIGITS_UP.create_decimal(r)) for r in astuple(self))
        return f"{mean:g} sd", _percent(variances[0]), _percent(variances[1])

    def __str__(self) -> str:
        return (
            "a mean off by {} or a variance off by {} in any whitened coordinate, or all variances "
            "off by {}"
        ).format(*self.shown)


class MomentTest:
    """Takes draws a run at a time, and tests them once, at `false_alarm_rate` overall."""

    def __init__(self, entries: Sequence[claims.Entry], false_alarm_rate: float) -> None:
        self.entries, self._rate = entries, false_alarm_rate
        self.labels = [label for entry in entries for label in entry.whitened_labels]
        self.tally = RunningMoments(claims.whitened_correlation(entries))
        self._owner = np.repeat(range(len(entries)), [len(p.whitened_labels) for p in entries])
        self._error = max(entry.distribution.error for entry in entries)
        self._outside = np.zeros(len(entries), dtype=int)

    def add(self, draws: Draws) -> None:
        self.tally.add(claims.whitened(self.entries, draws.posterior))
        for i, entry in enumerate(self.entries):
            rows = entry.pack(draws.posterior).reshape(-1, entry.distribution.dimension)
            self._outside[i] += entry.distribution.outside_support(rows).sum()

    @property
    def effective_size(self) -> tuple[float, float]:
        """The smallest ESS of any mean, and of any variance."""
        tau, part = self.tally.tau, self.tally.part
        mean, square = (self.tally.count / tau[part[kind]].max() for kind in ("mean", "square"))
        return mean, square

    @property
    def deviations(self) -> Array:
        """Every statistic's distance from the claim, in its own standard errors."""
        gap = self.tally.observed - self.tally.expected
        return np.sign(gap) * np.maximum(np.abs(gap) - 2 * self._error, 0) / self.tally.error

    @property
    def covariance_deviations(self) -> Array:
        """The deviations of the second moments as a matrix, with NaN where nothing is claimed."""
        found, (rows, columns) = self.deviations, self.tally.pairs
        matrix = np.where(np.eye(len(self.labels)), found[self.tally.part["square"]], np.nan)
        matrix[rows, columns] = matrix[columns, rows] = found[self.tally.part["product"]]
        return matrix

    @property
    def limit(self) -> float:
        return self._limit(self.tally.batches)

    @property
    def p_value(self) -> float:
        """The lowest false-alarm rate at which these draws would fail."""
        tail = stats.t.sf(np.abs(self.deviations).max(), self.tally.batches - 1)
        return 0.0 if self._outside.any() else min(1.0, float(2 * len(self.tally.expected) * tail))

    @property
    def resolution(self) -> Resolution:
        tally, reach = self.tally, self.limit + stats.norm.ppf(POWER)
        error = np.sqrt(tally.tau * tally.null_variance / tally.count)
        mean, square = (reach * error[tally.part[kind]].max() for kind in ("mean", "square"))
        # Separate entries may be correlated, so only the draws know how their average varies.
        pooled = reach * tally.error[tally.part["pooled"]][0]
        # A variance too large by r also has a standard error too large by r.
        variance, pooled = (r / (1 - r) if r < 1 else np.inf for r in (square, min(pooled, square)))
        return Resolution(*(float(r + 2 * self._error) for r in (mean, variance, pooled)))

    def draws_needed(self, settings: Settings, pilot: Draws | None = None) -> int:
        """The total that reaches the asked resolution. It depends on how well the draws mix, and
        not on how well they agree with the claim."""
        if pilot is None:
            taus = self.tally.count / np.array(self.effective_size)
        else:
            taus = np.array(mixing_times(claims.whitened(self.entries, pilot.posterior)))
        asked = np.array([settings.mean_resolution, settings.variance_resolution])
        asked -= np.minimum(2 * self._error, asked / 2)
        asked[1] /= 1 + asked[1]
        reach = self._limit(max(self.tally.batches, 250)) + stats.norm.ppf(POWER)
        return int((taus * [1, 2] * (reach / asked) ** 2).max())

    def reached(self, settings: Settings) -> bool:
        found = self.resolution
        return (
            found.mean <= settings.mean_resolution
            and found.variance <= settings.variance_resolution
        )

    def checks(self, settings: Settings, confirmed: Sequence[bool], trusted: bool) -> list[Check]:
        """`confirmed` says which entries passed the density check, so that a failure of theirs is
        the sampler's. Unless the error bars are `trusted`, a failure is only a doubt."""
        size, limit = np.abs(self.deviations), self.limit
        sound = np.asarray(confirmed)[self._owner]
        checks = []
        for name, parts in FAMILIES.items():
            sizes = {kind: size[self.tally.part[kind]] for kind in parts}
            kind = max(sizes, key=lambda k: sizes[k].max(initial=-1))
            worst = int(sizes[kind].argmax())
            index = self.tally.part[kind].start + worst
            involved = self._involved(kind, worst)
            subject = parts[kind].format(" and ".join(self.labels[i] for i in involved[:2]))
            count = sum(map(len, sizes.values()))
            detail = (
                f"{f'the furthest of {count:,} is ' if count > 1 else ''}{subject}, whitened: "
                f"{self.tally.observed[index]:.4g} against "
                f"{self.tally.expected[index]:.4g}, or {size[index]:.3g} standard errors; "
                f"the limit is {limit:.3g}"
            )
            status: Status = "pass" if size[index] <= limit else "fail" if trusted else "doubt"
            cause: Cause = "sampler" if sound[involved].all() else "unknown"
            checks.append(Check(name, "draws", status, detail, float(size[index]), limit, cause))
        return [*checks, *self._range(confirmed), self._length(settings)]

    def _range(self, confirmed: Sequence[bool]) -> list[Check]:
        return [
            Check(
                f"range of {entry.title}",
                "draws",
                "fail" if count else "pass",
                f"{count:,} draws lie outside the range that the claim allows",
                float(count),
                0.0,
                "sampler" if sound else "unknown",
            )
            for entry, count, sound in zip(self.entries, self._outside, confirmed, strict=True)
            if count or not entry.distribution.has_density
        ]

    def _length(self, settings: Settings) -> Check:
        count = self.tally.count
        detail = f"{count:,} draws would show {self.resolution}"
        if self.reached(settings):
            return Check("resolution", "draws", "pass", detail)
        asked = f"{settings.mean_resolution:g} sd and {_percent(settings.variance_resolution)}"
        if 4 * self._error > min(settings.mean_resolution, settings.variance_resolution):
            remedy = (
                f"The claim's own numerical error, up to {self._error:.2g} sd, is too large for "
                f"{asked}: centre and scale the problem, or ask for a coarser resolution"
            )
        else:
            more = max(1.1 * self.draws_needed(settings) - count, count / 10)
            remedy = f"{asked} needs about {int(float(f'{more:.2g}')):,} more draws"
        return Check("resolution", "draws", "doubt", f"{detail}. {remedy}")

    def _involved(self, kind: str, index: int) -> list[int]:
        if kind == "product":
            return [int(side[index]) for side in self.tally.pairs]
        return list(range(len(self.labels))) if kind == "pooled" else [index]

    def _limit(self, batches: int) -> float:
        """Bonferroni's bound over all the statistics, for errors estimated from so many batches."""
        return float(stats.t.isf(self._rate / (2 * len(self.tally.expected)), batches - 1))


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.2g}%" if fraction < 0.995 else "100% or more"
