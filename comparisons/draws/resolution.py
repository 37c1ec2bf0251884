"""The smallest error that a run of draws would show, and how long a run that takes."""

from dataclasses import astuple, dataclass
from decimal import ROUND_UP, Context

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.settings import Settings

# An error of the stated resolution is caught with at least this probability.
POWER = 0.998
# τ is an estimate, so a run is planned this much longer than it seems to need.
MARGIN = 1.2
# A statistic is allowed this many times the claim's own numerical error. Where twice that
# allowance is more than the resolution asked for, no number of draws would reach it.
OVER_ERROR = 2
TWO_DIGITS_UP = Context(prec=2, rounding=ROUND_UP)


@dataclass(frozen=True)
class Resolution:
    """The smallest errors that the draws were sure to show: of a mean, in standard deviations; of
    one variance, and of all together, as fractions. In a joint claim they are of each number given
    those before it."""

    mean: float
    variance: float
    pooled_variance: float

    @property
    def shown(self) -> tuple[str, str, str]:
        """The three as text. They are rounded up, so as never to claim too much."""
        mean, *variances = (float(TWO_DIGITS_UP.create_decimal(r)) for r in astuple(self))
        return f"{mean:g} sd", percent(variances[0]), percent(variances[1])

    def shortfall(self, settings: Settings) -> float:
        """How many times coarser it is than was asked for."""
        return max(
            self.mean / settings.mean_resolution, self.variance / settings.variance_resolution
        )

    def __str__(self) -> str:
        mean, variance, pooled = self.shown
        if pooled == variance:
            return f"a mean off by {mean} or a variance off by {variance}"
        return f"a mean off by {mean}, one variance off by {variance}, or all off by {pooled}"


def bonferroni_limit(false_alarm_rate: float, statistics: int, freedom: float) -> float:
    """In standard errors, for errors that were estimated with so many degrees of `freedom`."""
    return float(stats.t.isf(false_alarm_rate / (2 * statistics), freedom))


def sure_to_show(limit: float) -> float:
    """The true error, in standard errors, that passes this limit with probability POWER."""
    return float(limit + stats.norm.ppf(POWER))


def relative_variance(size: float) -> float:
    """The r at which a variance of 1 + r is off by `size` times itself. A variance that is too
    large by r also has a standard error that is too large by r."""
    return size / (1 - size) if size < 1 else np.inf


def with_allowance(mean: float, variance: float, pooled: float, error: float) -> Resolution:
    """The resolution, if what the draws are compared with may itself be off by `error`."""
    sizes = mean, variance, min(pooled, variance)
    return Resolution(*(float(size + OVER_ERROR * error) for size in sizes))


def draws_for(settings: Settings, taus: Array, limit: float, error: float) -> float:
    """How many draws reach the resolution asked for. `taus` are the autocorrelation times of the
    means and of the squares, whose variances in one draw are 1 and 2."""
    asked = np.array([settings.mean_resolution, settings.variance_resolution])
    asked -= np.minimum(OVER_ERROR * error, asked / 2)
    asked[1] /= 1 + asked[1]
    return float((taus * [1, 2] * (sure_to_show(limit) / asked) ** 2).max())


def percent(fraction: float) -> str:
    return f"{100 * fraction:.2g}%" if fraction < 0.995 else "100% or more"
