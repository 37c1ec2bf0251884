"""Retesting an alarm on independent draws. Every check that does so, does it here.

A first run tests many statistics, and only picks suspects. A second tests just those, in the same
direction. A fault is reported only if it shows in both, so a retest can only lower the rate of
false alarms. How each check gets its new draws is its own affair.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.checks import Check


@dataclass(frozen=True)
class Retest:
    """The `suspects` in the order of their `sizes` in the second run, the largest first. A size is
    in standard errors, and is positive if it has the same direction as in the first run."""

    suspects: np.ndarray
    sizes: Array
    limit: float

    @property
    def recurring(self) -> np.ndarray:
        return self.suspects[self.sizes > self.limit]

    @property
    def recurs(self) -> bool:
        return bool(len(self.recurring))


def retest(
    first: ArrayLike, second: ArrayLike, suspects: ArrayLike, rate: float, freedom: float = np.inf
) -> Retest:
    """`first` and `second` have each statistic's error in the two runs, in standard errors, and
    `suspects` are indices into both. Chance makes one recur with probability `rate`."""
    suspects = np.asarray(suspects)
    sizes = (np.sign(first) * np.asarray(second))[suspects]
    order = np.argsort(-sizes)
    return Retest(suspects[order], sizes[order], retest_limit(rate, len(suspects), freedom))


def retest_limit(rate: float, suspects: int, freedom: float = np.inf) -> float:
    """Only one direction is tested."""
    return float(stats.t.isf(rate / suspects, freedom))


def made_again(failed: Sequence[Check], second: Sequence[Check]) -> list[Check]:
    """For an alarm that is not one statistic: the same checks in the second run, any that failed
    again coming first."""
    again = [check for check in second if check.topic in {each.topic for each in failed}]
    return sorted(again, key=lambda check: check.status != "fail")
