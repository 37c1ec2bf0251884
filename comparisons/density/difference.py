"""Whether two log densities differ only by a constant. Every check that asks that, asks it here.

Two densities p and q are the same distribution exactly when log p − log q is constant. The *gap* is
how far from constant it is at the worst of some test points. Round-off grows with the size of a log
density, so each point's departure is divided by 1 plus the fall of log q from a typical point.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backends.protocol import LogDensity, impossible_if_nan
from bayestwin.comparisons.backends.round_off import ROUND_OFF_MARGIN, keeps_digits, round_off
from bayestwin.comparisons.checks import Check, Finding, Status

# No formula is asked for more than about half the digits of a double.
FLOOR = 10 * EPSILON**0.5
# A pass with a tolerance wider than this would say too little, and is shown as skipped.
WIDEST = 0.01
# A point is plausible if its log density is no further than this below a typical one.
PLAUSIBLE = 20
# With fewer usable points than this, a constant difference shows nothing.
FEWEST_USABLE = 4
# What is typical is judged from this many of the highest of the first points.
HIGHEST = 96
# Round-off is measured at so many points at a time, and this many of the worst points are kept.
CHUNK, WORST_KEPT = 48, 16
# The fraction of a gap that a repair may leave.
LEFT_BY_REPAIR = 1e-5
# Round-off is measured again at points that are this fraction nearer a typical one, and further.
BESIDE = 1e-3


@dataclass(frozen=True)
class TestPoints:
    """Two log densities at the same `rows`. A point's *depth* is how far below typical it lies.

    Attributes:
        jacobian: What moves both to another natural scale, such as the one a sampler works on.
        required: Points that count however deep they are, such as draws from q.
        sound: Points at which the densities can be trusted. No others count.
        first: How many rows, from the first, say what is typical.
        reach: The depth past which no point counts, since a density may have underflowed there.
        bulk: The depth past which a point counts only in proportion to its density.
    """

    rows: Array
    log_p: Array
    log_q: Array
    jacobian: Array
    required: np.ndarray
    sound: np.ndarray
    first: int
    reach: float
    bulk: float = np.inf
    _centre: int | None = None

    def joined(self, other: TestPoints) -> TestPoints:
        both = {k: np.concatenate([getattr(self, k), getattr(other, k)]) for k in _BY_POINT}
        return replace(self, **both)  # type: ignore[arg-type]

    def taking(self, indices: np.ndarray) -> TestPoints:
        return replace(self, **{name: getattr(self, name)[indices] for name in _BY_POINT})

    def only(self, indices: np.ndarray) -> TestPoints:
        """These points by themselves, all of which count."""
        every = np.ones(len(indices), bool)
        return replace(self.taking(indices), required=every, first=len(indices), _centre=None)

    def without(self, indices: np.ndarray) -> TestPoints:
        """With these points marked as unsound. Gaps are still measured from the same centre."""
        sound = self.sound.copy()
        sound[indices] = False
        return replace(self, sound=sound, _centre=self.centre)

    def against(self, log_q: Array) -> TestPoints:
        """The same points, for another q."""
        return replace(self, log_q=impossible_if_nan(log_q), required=np.zeros(len(log_q), bool))

    @cached_property
    def ratio(self) -> Array:
        return self.log_p - self.log_q

    @cached_property
    def depth(self) -> Array:
        """Under whichever density favours the point more. Beside a pole every ordinary point is
        deep, so the other scale is tried as well."""
        scales = [x + shift for x in (self.log_p, self.log_q) for shift in (0, self.jacobian)]
        depths = [_depth(np.where(self.sound, x, np.nan), self.first) for x in scales]
        return np.asarray(np.min(depths, axis=0), float)

    @cached_property
    def usable(self) -> np.ndarray:
        """The points that count, and at which both densities are finite."""
        return np.isfinite(self.ratio) & ((self.depth < self.reach) | self.required) & self.sound

    @cached_property
    def unshared(self) -> np.ndarray:
        """The plausible points that only one of the densities allows."""
        only_p = np.isfinite(self.log_p) & np.isneginf(self.log_q)
        only_q = np.isfinite(self.log_q) & np.isneginf(self.log_p)
        return (only_p | only_q) & ((self.depth < PLAUSIBLE) | self.required) & self.sound

    @cached_property
    def typical(self) -> np.ndarray:
        """The indices of the usable ones among the first points, the highest first."""
        indices = np.flatnonzero(self.usable)
        indices = indices[indices < self.first] if (indices < self.first).any() else indices
        return indices[np.argsort(-self.log_q[indices], kind="stable")]

    @cached_property
    def centre(self) -> int:
        """The index of the typical point from which differences are measured."""
        if self._centre is not None and self._centre < self.first and self.usable[self._centre]:
            return self._centre
        return int(self.typical[(len(self.typical) - 1) // 4]) if len(self.typical) else 0

    @cached_property
    def constant(self) -> float:
        """The usual log p − log q."""
        highest = self.typical[: len(self.typical) // 2 + 1]
        return float(np.median(self.ratio[highest])) if len(highest) else np.nan

    @cached_property
    def weights(self) -> Array:
        """What a difference of 1 at each point adds to the gap."""
        scales = (self.log_q, self.log_q + self.jacobian)
        fall = np.abs([each - each[self.centre] for each in scales]).min(axis=0)
        beyond_bulk = np.nan_to_num(self.depth - self.bulk).clip(min=0)
        return np.where(self.usable, np.exp(-beyond_bulk) / (1 + fall), 0)

    def departures(self, values: Array) -> Array:
        """How far these values, one for each point, are from constant."""
        weighted = np.abs(values - values[self.centre]) * self.weights
        return np.where(self.usable, np.nan_to_num(weighted, nan=np.inf, posinf=np.inf), 0)

    @cached_property
    def gaps(self) -> Array:
        return np.where(self.unshared, np.inf, self.departures(self.ratio))

    @property
    def gap(self) -> float:
        """It is infinite if the supports differ, or if there are too few points to tell."""
        return float(self.gaps.max()) if self.usable.sum() >= FEWEST_USABLE else np.inf

    @cached_property
    def worst_first(self) -> np.ndarray:
        """Every index, by its gap. Of the unshared points, the most plausible comes first."""
        return np.lexsort((self.depth, -self.gaps))


_BY_POINT = ("rows", "log_p", "log_q", "jacobian", "required", "sound")


@dataclass(frozen=True)
class Difference:
    """What comparing two densities at so many usable points found. The `points` have the constant,
    the gap and where it is. If the gap is too large, only the first and the worst are kept.
    `round_off` is the part of the `tolerance` that was measured, if any had to be."""

    points: TestPoints
    tolerance: float
    count: int
    round_off: float = 0.0

    @property
    def is_constant(self) -> bool:
        return self.points.gap <= self.tolerance

    def is_removed(self, left: Array, share: float = LEFT_BY_REPAIR) -> bool:
        """Whether a repair has worked, if it `left` this of log p − log q at each point. That may
        be NaN at a few points where it is not known, but not at the worst."""
        points = self.points
        known = points.usable & ~np.isnan(left)
        if not known[points.worst_first[0]] or known.sum() < 0.75 * points.usable.sum():
            return False
        allowed = allowed_after_repair(points.gap, self.tolerance, share)
        return bool(points.departures(left)[known].max() <= allowed)


@np.errstate(all="ignore")
def compare(p: LogDensity, q: LogDensity, points: TestPoints, floor: float = FLOOR) -> Difference:
    """The tolerance is `floor`, unless the gap is larger. Round-off is then measured: what is usual
    widens the tolerance, and a point whose own round-off explains its gap is left out."""
    while points.unshared.any():
        suspects = points.worst_first[: min(CHUNK, points.unshared.sum())]
        is_real = keeps_digits(p, points.rows[suspects]) & keeps_digits(q, points.rows[suspects])
        points = points.without(suspects[~is_real])
        if is_real.any():
            return Difference(first_and_worst(points), floor, int(points.usable.sum()))
    if not floor < points.gap < np.inf:
        return Difference(points, floor, int(points.usable.sum()))

    usual = float(np.quantile(_allowances(p, q, points, _spread_over(points.typical)), 0.75))
    tolerance = max(floor, usual) if np.isfinite(usual) else np.inf
    suspects = points.worst_first[: (points.gaps > tolerance).sum()]
    for done in range(0, len(suspects), CHUNK):
        chunk = suspects[done : done + CHUNK]
        own = _allowances(p, q, points, chunk)
        # Of many measurements, some are small by luck. So each is made again just beside its point.
        outward = np.where(points.rows % 1 == 0, 0, points.rows - points.rows[points.centre])
        for rows in (points.rows - BESIDE * outward, points.rows + BESIDE * outward):
            beside = _allowances(p, q, replace(points, rows=rows), chunk)
            own = np.maximum(own, np.nan_to_num(beside, posinf=0))
        # Where few digits are left, the measurement of round-off is itself unreliable.
        own = np.where(own < WIDEST, own, ROUND_OFF_MARGIN * own)
        if (is_real := points.gaps[chunk] > tolerance + own).any():
            points = points.without(np.append(suspects[:done], chunk[~is_real]))
            kept = _without_noisy(p, q, first_and_worst(points), tolerance)
            return Difference(kept, tolerance, int(points.usable.sum()), usual)
    points = points.without(suspects)
    return Difference(points, tolerance, int(points.usable.sum()), usual)


@np.errstate(all="ignore")
def gaps_by_row(log_p: Array, log_q: Array, reach: float = PLAUSIBLE) -> Array:
    """For a screen of many pairs of densities, each at the few points of one row. It allows nothing
    for round-off. Each row is moved to a common level, so that all can be measured together."""
    best = np.where(np.isfinite(log_p - log_q), log_q, -np.inf).argmax(axis=1, keepdims=True)
    levelled = []
    for values in (log_p, log_q):
        level = np.take_along_axis(values, best, axis=1)
        level = np.where(np.isfinite(level), level, values.max(axis=1, keepdims=True))
        levelled.append(np.append(0.0, values - np.nan_to_num(level, neginf=0)))
    zeros = np.zeros(1 + log_p.size)
    none, every = np.zeros(len(zeros), bool), np.ones(len(zeros), bool)
    points = TestPoints(zeros, levelled[0], levelled[1], zeros, none, every, first=1, reach=reach)
    return points.gaps[1:].reshape(log_p.shape).max(axis=1)


def first_and_worst(points: TestPoints) -> TestPoints:
    """Few enough points to keep, and to test many suspected causes at."""
    worst = points.worst_first[points.worst_first >= points.first][:WORST_KEPT]
    return points.taking(np.append(np.arange(points.first), worst))


def allowed_after_repair(gap: float, tolerance: float, share: float = LEFT_BY_REPAIR) -> float:
    """A repair must remove most of a gap, however wide the tolerance is."""
    return min(max(tolerance, share * min(gap, 1)), min(gap, 1) / 10)


def judged(finding: Finding, gap: float, tolerance: float) -> Check:
    status: Status = "fail" if gap > tolerance else "skipped" if tolerance > WIDEST else "pass"
    return Check.of("density", status, finding, float(gap), float(tolerance))


def _allowances(p: LogDensity, q: LogDensity, points: TestPoints, indices: np.ndarray) -> Array:
    """How much of a gap at these points round-off could explain."""
    rows, centre = points.rows[indices], points.rows[points.centre]
    errors = round_off(p, rows, centre) + round_off(q, rows, centre)
    return np.nan_to_num(ROUND_OFF_MARGIN * errors * points.weights[indices], posinf=np.inf)


def _without_noisy(
    p: LogDensity, q: LogDensity, points: TestPoints, tolerance: float
) -> TestPoints:
    """No repair could be told from round-off at those, so they go unless the gap needs them."""
    usable = np.flatnonzero(points.usable)
    is_noisy = _allowances(p, q, points, usable) > ROUND_OFF_MARGIN * tolerance
    clean = points.without(usable[is_noisy])
    return clean if tolerance < clean.gap < np.inf else points


def _spread_over(indices: np.ndarray) -> np.ndarray:
    """A few of the first half, which is the higher."""
    half = indices[: len(indices) // 2 + 1]
    return half[:: -(-len(half) // WORST_KEPT)]


def _depth(values: Array, first: int) -> Array:
    finite = np.isfinite(values)
    known = values[:first][finite[:first]] if finite[:first].any() else values[finite]
    if not len(known):
        return np.full(len(finite), np.inf)
    # The best points would be a pole's, and most of the rest are far out on purpose.
    typical = np.quantile(np.sort(known)[-HIGHEST:], 0.8)
    return np.where(finite, typical - values, np.inf)
