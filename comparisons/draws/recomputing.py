"""Numbers that came with a user's draws, against what the model makes of the same draws."""

from collections.abc import Callable

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import MOST_HELD, Values
from bayestwin.comparisons.checks import Check, Status
from bayestwin.comparisons.claims.protocol import rounding
from bayestwin.comparisons.draws.identities import within_rounding
from bayestwin.comparisons.findings.trace import Recomputed

# A number may be off by this many times what the rounding of the draws does to it.
OVER_ROUNDING = 20
# It may also be off by this fraction of its size and spread, or by the second if the sampler worked
# in single precision.
IN_DOUBLE, IN_SINGLE = 1e-5, 1e-3
# In double precision it is never off by more than this many of its sd, unless it is constant.
OF_SPREAD = 0.01
# Where a draw still differs, its rounding is tried in so many other directions. A step function can
# jump within the rounding of a draw.
DIRECTIONS = 12


@np.errstate(all="ignore")
def recomputed(
    title: str,
    given: Array,
    points: Values,
    function: Callable[[Values], Array],
    shift: float = 0.0,
) -> Check:
    """`given` has a row for each of the `points`, and every row is compared. A number may be off by
    the same amount in all of them, if that is under `shift`."""
    given, wrong = given.reshape(len(given), -1), []
    is_single = all((x == x.astype(np.float32)).all() for x in points.values())
    step = max(MOST_HELD // max(given.shape[1], 1), 100)
    for first in range(0, len(given), step):
        some = {name: x[first : first + step] for name, x in points.items()}
        own = given[first : first + step].astype(float)
        wrong.append(_differs(own, some, function, IN_SINGLE if is_single else IN_DOUBLE, shift))
    rows = np.concatenate(wrong)
    status: Status = "fail" if rows.any() else "pass"
    finding = Recomputed(title, int(rows.sum()), len(rows))
    return Check.of("draws", status, finding, float(rows.mean()), 0.0, "sampler")


def _differs(
    given: Array, points: Values, function: Callable[[Values], Array], fraction: float, shift: float
) -> np.ndarray:
    """For each row. Where the model gives no number, nothing is known."""
    exact = function(points).reshape(given.shape)
    gaps = np.where((given == exact) | np.isnan(exact), 0, given - exact)
    gaps = np.nan_to_num(gaps, nan=np.inf, posinf=np.inf, neginf=-np.inf)
    gaps = np.abs(gaps - np.median(gaps, axis=0).clip(-shift, shift) if shift else gaps)
    sizes = np.abs(np.nan_to_num(exact, posinf=0, neginf=0))
    allowed = fraction * (sizes + np.median(sizes, axis=0))
    if fraction == IN_DOUBLE and not (given == given.astype(np.float32)).all():
        # A large offset must not hide a difference that is large beside the spread.
        spread = np.nan_to_num(exact, posinf=0, neginf=0).std(axis=0)
        allowed = np.where(spread > 1e-11 * sizes, np.minimum(allowed, OF_SPREAD * spread), allowed)
    if (np.nan_to_num(given) % 1).any():
        allowed += 2 * np.nan_to_num(rounding(np.nan_to_num(given)))
    for seed in range(DIRECTIONS):
        if not (~(gaps <= allowed)).any():
            break
        moved = function(within_rounding(points, seed)).reshape(given.shape)
        noise = np.nan_to_num(np.abs(moved - exact), posinf=0)
        allowed = np.maximum(allowed, OVER_ROUNDING * np.maximum(noise, np.median(noise, axis=0)))
    return np.asarray((~(gaps <= allowed)).any(axis=1))
