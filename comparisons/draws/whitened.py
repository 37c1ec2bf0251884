"""The sampling check: whitened by a correct claim, the draws are standard normal."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from decimal import ROUND_UP, Context

import numpy as np
from scipy import stats
from scipy.linalg import block_diag

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.checks import Cause, Check, Status
from bayestwin.comparisons.claims import Entry
from bayestwin.comparisons.claims.protocol import rounding
from bayestwin.comparisons.draws import Draws
from bayestwin.comparisons.draws.moments import MIDDLE, TAIL, RunningMoments, mixing_times
from bayestwin.comparisons.settings import Settings

# An error of the stated resolution is caught with at least this probability.
POWER = 0.998
# A right claim puts one number in 10¹⁵ this many whitened sd out.
WILD = 8.0
# From this many batches, the running τ is better than that of the first run alone.
MANY_BATCHES = 200
# τ is an estimate, so a run is planned this much longer than it seems to need.
MARGIN = 1.2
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

    def __init__(self, entries: Sequence[Entry], false_alarm_rate: float) -> None:
        self.tested, self._rate = entries, false_alarm_rate
        self.labels = [label for entry in entries for label in entry.whitened_labels]
        blocks = [entry.whitened_correlation for entry in entries]
        # Nothing is claimed of the correlations between separate entries.
        within = block_diag(*map(np.ones_like, blocks))
        self.tally = RunningMoments(np.where(within, block_diag(*blocks), np.nan))
        self._owner = np.repeat(range(len(entries)), [len(p.whitened_labels) for p in entries])
        self._own_error = max(entry.distribution.error for entry in entries)
        self._outside, self._wild = np.zeros((2, len(entries)), dtype=int)
        self._blur = 0.0
        self._first_taus = np.ones(2)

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
        if not self.tally.count:
            self._first_taus = np.array(mixing_times(z))
        self.tally.add(z)

    @property
    def _error(self) -> float:
        """Rounding to within ±h adds h²/3 to a variance."""
        return self._own_error + self._blur**2 / 3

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
        return (
            0.0
            if self._outside.any() or self._wild.any()
            else min(1.0, float(2 * len(self.tally.expected) * tail))
        )

    @property
    def resolution(self) -> Resolution:
        tally, reach = self.tally, self.limit + stats.norm.ppf(POWER)
        mean, square, pooled = (
            reach * tally.error[tally.part[kind]].max() for kind in ("mean", "square", "pooled")
        )
        # A variance too large by r also has a standard error too large by r.
        variance, pooled = (r / (1 - r) if r < 1 else np.inf for r in (square, min(pooled, square)))
        return Resolution(*(float(r + 2 * self._error) for r in (mean, variance, pooled)))

    def draws_needed(self, settings: Settings, taus: Array | None = None) -> int:
        """The total that reaches the asked resolution. It depends on how well the draws mix, and
        not on how well they agree with the claim. `taus` are for means and squares, if known."""
        if taus is None:
            many = self.tally.batches >= MANY_BATCHES
            taus = self.tally.count / np.array(self.effective_size) if many else self._first_taus
        asked = np.array([settings.mean_resolution, settings.variance_resolution])
        asked -= np.minimum(2 * self._error, asked / 2)
        asked[1] /= 1 + asked[1]
        reach = self._limit(max(self.tally.batches, MANY_BATCHES)) + stats.norm.ppf(POWER)
        return int((taus * [1, 2] * (reach / asked) ** 2).max())

    def reached(self, settings: Settings, slack: float = 0.0) -> bool:
        found = self.resolution
        shares = (
            found.mean / settings.mean_resolution,
            found.variance / settings.variance_resolution,
        )
        return max(shares) <= 1 - slack

    def checks(
        self, settings: Settings, confirmed: Sequence[bool], trusted: bool, given: bool = False
    ) -> list[Check]:
        """`confirmed` says which entries passed the density check, so that a failure of theirs is
        the sampler's. Unless the error bars are `trusted`, a failure is only a doubt. Draws that
        were `given` answer for wild values even then."""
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
        return [*checks, *self._range(confirmed, trusted or given), self._length(settings)]

    def _range(self, confirmed: Sequence[bool], answerable: bool) -> list[Check]:
        checks = []
        for entry, outside, wild, sound in zip(
            self.tested, self._outside, self._wild, confirmed, strict=True
        ):
            if outside or wild or not entry.distribution.has_density:
                detail = f"{outside:,} draws lie outside the range that the claim allows"
                if wild and not outside:
                    detail = (
                        f"{wild:,} of the draws lie more than {WILD:g} sd out in the claim's tails"
                    )
                status: Status = "pass" if not (outside or wild) else "fail"
                if status == "fail" and not (outside or answerable):
                    status = "doubt"
                elif outside and self._blur and not entry.distribution.has_density:
                    status, detail = "doubt", f"{detail}, but they were rounded. Keep every digit"
                name, count = f"range of {entry.title}", float(outside or wild)
                cause: Cause = "sampler" if sound else "unknown"
                checks.append(Check(name, "draws", status, detail, count, 0.0, cause))
        return checks

    def _length(self, settings: Settings) -> Check:
        count = self.tally.count
        detail = f"{count:,} draws would show {self.resolution}"
        if self.reached(settings):
            return Check("resolution", "draws", "pass", detail)
        asked = f"{settings.mean_resolution:g} sd and {_percent(settings.variance_resolution)}"
        finest = min(settings.mean_resolution, settings.variance_resolution)
        if 4 * (self._error - self._own_error) > finest:
            remedy = (
                f"They were rounded, by up to {self._blur:.2g} sd, which is too coarse for "
                f"{asked}: save them with more digits"
            )
        elif 4 * self._error > finest:
            remedy = (
                f"The claim's own numerical error, up to {self._error:.2g} sd, is too large for "
                f"{asked}: centre and scale the problem, or ask for a coarser resolution"
            )
        elif count > 2 * (needed := self.draws_needed(settings)):
            remedy = "They vary more than the claim allows for, which widens their errors"
        else:
            more = max(MARGIN * needed - count, count / 5)
            remedy = f"{asked} needs about {int(float(f'{more:.2g}')):,} more draws"
        return Check("resolution", "draws", "doubt", f"{detail}. {remedy}")

    def _involved(self, kind: str, index: int) -> list[int]:
        if kind == "product":
            return [int(side[index]) for side in self.tally.pairs]
        return list(range(len(self.labels))) if kind == "pooled" else [index]

    def _limit(self, batches: int) -> float:
        """Bonferroni's bound over all the statistics, for errors estimated from so many batches."""
        return float(stats.t.isf(self._rate / (2 * len(self.tally.expected)), batches - 1))


def _blur(entry: Entry, rows: Array) -> float:
    """How far, in whitened sd, the rounding of these rows may typically have moved them."""
    claimed, half = entry.distribution, rounding(rows)
    if claimed.discrete or not half.any():
        return 0.0
    half *= np.random.default_rng(0).choice([-1, 1], half.shape) * (1 - np.pi * 1e-4)
    moved = np.abs(claimed.whitened(rows + half) - claimed.whitened(rows - half)) / 2
    return float(np.median(moved, axis=0).max())


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.2g}%" if fraction < 0.995 else "100% or more"
