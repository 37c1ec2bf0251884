"""How many draws are needed. Every check that samples plans its runs here.

A plan depends on how well the draws mix, and never on how well they agree with a claim. So the
draws can be tested once, at the end, with no correction for having looked.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.resolution import Resolution, Scale
from bayestwin.comparisons.settings import Settings

# An error of the stated resolution is caught with at least this probability.
POWER = 0.998
# τ is an estimate, so a run is planned this much longer than it seems to need.
MARGIN = 1.2
# Draws that will be tested against a claim that is not yet known, with no chance to lengthen them,
# need this many times as many. The claim's coordinates may mix more slowly.
AHEAD = 1.5
# Once a run is this many times as long as it should need, something else is in the way.
GIVE_UP = 3
# A statistic is allowed this many times the claim's own numerical error. Where twice that
# allowance is more than the resolution asked for, no number of draws would reach it.
OVER_ERROR = 2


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


def with_allowance(
    mean: float, variance: float, pooled: float, error: float, scale: Scale
) -> Resolution:
    """The resolution, if what the draws are compared with may itself be off by `error`."""
    mean, variance, pooled = (float(size + OVER_ERROR * error) for size in (mean, variance, pooled))
    return Resolution(mean, variance, min(pooled, variance), scale)


def draws_for(settings: Settings, taus: Array, limit: float, error: float) -> float:
    """How many draws reach the resolution asked for. `taus` are the autocorrelation times of the
    means and of the squares, whose variances in one draw are 1 and 2."""
    asked = np.array([settings.mean_resolution, settings.variance_resolution])
    asked -= np.minimum(OVER_ERROR * error, asked / 2)
    asked[1] /= 1 + asked[1]
    return draws_to_show(asked, taus * [1, 2], limit)


def draws_to_show(errors: ArrayLike, variances: ArrayLike, limit: float) -> float:
    """How many draws make an error of each size sure to pass the limit, if an average of n draws
    has each variance over n."""
    return float(np.max(np.multiply(variances, (sure_to_show(limit) / np.array(errors)) ** 2)))


def further_draws(count: int, needed: float, is_reached: bool = True) -> int:
    """How many more to make after `count`, or 0 to stop. A run that has not reached its resolution
    at the planned length goes on for a while. Each round pays for a warm-up, so none is small."""
    planned = MARGIN * needed
    if count > 0.95 * planned and (is_reached or count > GIVE_UP * needed):
        return 0
    return int(max(planned - count, count / 5))
