"""A change of variables that is known only by its values: its Jacobian, and its inverse.

Derivatives are central differences. They need nothing of the library that a model is written in,
and each comes with an estimate of its own error.
"""

from collections.abc import Callable

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backends.protocol import MOST_HELD

# Steps are tried at these fractions of each coordinate's spread, and the most accurate is kept. A
# straight line does best with a long step, and a sharp curve with a short one.
STEPS = np.array([1e-4, 1e-2, 1.0, 1e-6])
# A step whose relative error is below this cannot be bettered usefully.
GOOD_STEP = 1e-9
# Newton's method first takes a few whole steps, each of which settles one level of a hierarchy.
WHOLE_STEPS = 7
# Failing that, it starts from a typical point, with steps cut to one of these fractions.
MOST_STEPS, LENGTHS = 40, np.array([1, 1 / 2, 1 / 8, 1 / 64, 1e-3, 1e-5])
# It has arrived when a step is this small, relative to the coordinate's spread and size. The step
# is still taken, and that leaves only round-off.
ARRIVED = 1e-7
# A determinant whose logarithm is less sure than this is not known at all.
UNSURE = 1e-3
# Two solutions that are further apart than this, in spreads, are different points.
DISTINCT = 1e-3
# Positive results that span this factor are handled by their logarithms, which straightens powers.
WIDE = 10.0
# So few coordinates are not worth sorting into groups.
FEW = 8
Function = Callable[[Array], Array]


class ChangeOfVariables:
    """`function` takes rows of positions, and gives one number for each `moving` coordinate.
    `known` are positions where it is finite, of which the first `typical` show its scale."""

    @np.errstate(all="ignore")
    def __init__(self, function: Function, moving: np.ndarray, known: Array, typical: int) -> None:
        self._function, self._moving = function, np.flatnonzero(moving)
        results = function(known)
        finite = np.asarray(np.isfinite(results).all(axis=1))
        usual = max(int(finite[:typical].sum()), 2)
        self._known, results = known[finite], results[finite]
        lowest, highest = results.min(axis=0, initial=np.inf), results.max(axis=0, initial=0)
        self._logged = (lowest > 0) & (highest > WIDE * lowest)
        self._results = self._straightened(results)
        self._centre = np.median(self._known[:usual, self._moving], axis=0)
        self._spread = spread_of(self._known[:usual, self._moving])
        self._units = spread_of(self._results[:usual])
        self._apart = np.arange(len(self._moving)), np.ones((len(self._moving),) * 2, bool)
        self._grouped = self._groups(self._known[:: max(len(self._known) // 2, 1)])
        self._steps = self._best_steps(self._known[: usual : max(usual // 2, 1)])

    @property
    def evaluations(self) -> int:
        """Of the function, for one determinant."""
        return 4 * (1 + int(self._grouped[0].max()))

    @np.errstate(all="ignore")
    def log_determinant(self, positions: Array, stretch: float = 1.0) -> tuple[Array, Array, Array]:
        """log |det J| at each row, its error, and the determinant's sign. The first is NaN where
        it is not known. Steps that are longer by `stretch` give a second opinion, for which the
        coordinates are moved one at a time."""
        parts, rows = [np.empty((3, 0))], max(MOST_HELD // (4 * positions.shape[1] ** 2), 1)
        for first in range(0, len(positions), rows):
            some = positions[first : first + rows]
            coarse, fine = (
                self._slopes(some, stretch * self._steps / k, stretch != 1) for k in (1, 2)
            )
            # Richardson's extrapolation removes the error that goes as the step squared.
            (sign, value), rough = _slogdet((4 * fine - coarse) / 3), _slogdet(fine)[1]
            results = self._function(some)
            error = np.abs(value - rough) + self._rounding(
                some, results, fine, stretch * self._steps
            )
            parts.append(
                np.array([value + np.log(results[:, self._logged]).sum(axis=1), error, sign])
            )
        value, error, sign = np.hstack(parts)
        return np.where(error < UNSURE, value, np.nan), error, sign

    @np.errstate(all="ignore")
    def inverse(self, results: Array, starts: Array) -> Array:
        """Positions that give these results, by Newton's method, or NaN where none was found. The
        coordinates that do not move are as in `starts`."""
        parts, rows = [starts[:0]], max(MOST_HELD // (2 * starts.shape[1] ** 2), 1)
        for first in range(0, len(starts), rows):
            some = slice(first, first + rows)
            wanted = self._straightened(results[some])
            found = self._newton(wanted, starts[some].copy(), WHOLE_STEPS, LENGTHS[:1])
            lost = np.isnan(found).any(axis=1)
            typical = starts[some][lost]
            typical[:, self._moving] = self._known[0, self._moving]
            found[lost] = self._newton(wanted[lost], typical, MOST_STEPS, LENGTHS)
            parts.append(found)
        return np.vstack(parts)

    @np.errstate(all="ignore")
    def nearest(self, results: Array) -> Array:
        """The known position whose results are most like each of these, as a place to start."""
        own, wanted = (
            np.nan_to_num(np.arcsinh((x - self._results[0]) / self._units), posinf=0, neginf=0)
            for x in (self._results, self._straightened(results))
        )
        return self._known[((own**2).sum(axis=1) - 2 * wanted @ own.T).argmin(axis=1)]

    @np.errstate(all="ignore")
    def is_one_to_one(self, positions: Array, signs: Array, rng: np.random.Generator) -> bool:
        """A fold changes the determinant's sign. A jump need not, so these positions are also
        sought again from other starts, which must lead to no others."""
        if not len(positions) or np.ptp(signs):
            return False
        starts = positions.copy()
        others = self._known[rng.integers(len(self._known), size=len(starts))]
        starts[:, self._moving] = others[:, self._moving]
        found = self.inverse(self._function(positions), starts)
        gaps = np.abs(found - positions)[:, self._moving]
        rows = (gaps > DISTINCT * self._scale(positions)).any(axis=1)
        if not rows.any():
            return True
        # Far out, where the function has lost its digits, Newton's method can stall.
        misses = np.abs(self._at(found[rows]) - self._at(positions[rows])) / self._units
        return not (misses < ARRIVED).all(axis=1).any()

    def _straightened(self, results: Array) -> Array:
        return np.where(self._logged, np.log(results), results) if self._logged.any() else results

    def _at(self, positions: Array) -> Array:
        """For positions with any leading axes."""
        results = self._function(positions.reshape(-1, positions.shape[-1]))
        return self._straightened(results).reshape(*positions.shape[:-1], -1)

    def _scale(self, positions: Array) -> Array:
        """Far from the typical points, a longer step is needed to show above the round-off."""
        return np.maximum(self._spread, np.abs(positions[:, self._moving] - self._centre) / 100)

    def _slopes(self, positions: Array, steps: Array | float, one_at_a_time: bool = False) -> Array:
        """The Jacobian at each row, as (row, result, coordinate)."""
        groups, pattern = self._apart if one_at_a_time else self._grouped
        shifts = steps * self._scale(positions)
        moved = np.tile(positions[None, :, None], (2, 1, int(groups.max()) + 1, 1))
        moved[:, :, groups, self._moving] += np.array([shifts, -shifts])
        changes = np.subtract(*self._at(moved))[:, groups]
        # The step as it was rounded is the one to divide by.
        widths = np.subtract(*moved[:, :, groups, self._moving])
        return np.where(pattern, (changes / widths[..., None]).mT, 0)

    def _rounding(self, positions: Array, results: Array, slopes: Array, steps: Array) -> Array:
        """Two steps may round alike by luck, so the last bit of the results is counted too. Each
        coordinate is judged by the result that shows its step most clearly."""
        last_bits = EPSILON * np.where(self._logged, 1, np.abs(results))[..., None] + 1e-300
        clearest = (np.abs(slopes) / last_bits).max(axis=1) * steps * self._scale(positions)
        return (1 / clearest).sum(axis=1)

    def _groups(self, positions: Array) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates that change no result in common can be moved together (Curtis, Powell and
        Reid, 1974). Gives each one's group, and which results it changes at these positions."""
        if len(self._moving) <= FEW or not len(positions):
            return self._apart
        pattern = (self._slopes(positions, STEPS[1], one_at_a_time=True) != 0).any(axis=0)
        groups, used = np.zeros(len(pattern), int), np.zeros(pattern.shape, bool)
        for column, changed in enumerate(pattern.T):
            groups[column] = (~used[:, changed].any(axis=1)).argmax()
            used[groups[column]] |= changed
        return groups, pattern

    def _best_steps(self, positions: Array) -> Array:
        best, least = np.full(len(self._moving), STEPS[0]), np.full(len(self._moving), np.inf)
        for step in STEPS if len(positions) else ():
            coarse, fine = (
                self._slopes(positions, step / k) / self._units[:, None] for k in (1, 2.3)
            )
            errors = (np.abs(coarse - fine).max(axis=1) / np.abs(fine).max(axis=1)).max(axis=0)
            # Two steps may round alike by luck, so what rounding could do is counted too.
            rounding = EPSILON * np.abs(self._at(positions) / self._units)[..., None] * (fine != 0)
            change = step * self._scale(positions) * np.abs(fine).max(axis=1)
            errors += (rounding.max(axis=1) / change).max(axis=0)
            best, least = np.where(errors < least, step, best), np.fmin(errors, least)
            if (least < GOOD_STEP).all():
                break
        return best

    def _newton(self, wanted: Array, x: Array, most: int, lengths: Array) -> Array:
        solved, rows = np.full(x.shape, np.nan), np.flatnonzero(np.isfinite(wanted).all(axis=1))
        for _ in range(most):
            if not len(rows):
                break
            slopes, gaps = self._slopes(x[rows], self._steps), wanted[rows] - self._at(x[rows])
            steps = _solve(slopes, gaps)
            tried = np.repeat(x[rows, None], len(lengths), axis=1)
            tried[..., self._moving] += lengths[:, None] * steps[:, None]
            size = self._scale(x[rows]) + 1e-6 * np.abs(x[rows][:, self._moving])
            done = (np.abs(steps) <= ARRIVED * size).all(axis=1)
            solved[rows[done]] = tried[done, 0]
            going = ~done & np.isfinite(steps).all(axis=1)
            rows, tried, slopes, size = rows[going], tried[going], slopes[going], size[going]
            if len(lengths) == 1:
                x[rows] = tried[:, 0]
            elif len(rows):
                # A step is good if the next would be shorter, which holds in any units of the
                # results (Deuflhard, 2004). The longest good one is taken.
                left = np.linalg.solve(slopes, (wanted[rows, None] - self._at(tried)).mT)
                before = np.linalg.norm(steps[going] / size, axis=1, keepdims=True)
                is_good = np.linalg.norm(left / size[..., None], axis=1) < before
                x[rows] = tried[np.arange(len(rows)), is_good.argmax(axis=1)]
                rows = rows[is_good.any(axis=1)]
        return solved


def spread_of(rows: Array) -> Array:
    """Each column's median distance from its median, but never 0."""
    centre = np.median(rows, axis=0)
    spread = np.median(np.abs(rows - centre), axis=0)
    return np.where(spread > 0, np.maximum(spread, 1e-10 * np.abs(centre)), 1 + np.abs(centre))


@np.errstate(all="ignore")
def log_volume(function: Function, positions: Array, moving: np.ndarray) -> Array:
    """By how much a function that may have more results than arguments stretches volume, as a
    logarithm. It is not finite where the results have stopped changing, as 1/(1 + e⁻ˣ) does."""
    size, columns = positions.shape[1], []
    for step in STEPS[0] * np.eye(size)[moving]:
        shifts = step * (1 + np.abs(positions) / 1000)
        changes = function(positions + shifts) - function(positions - shifts)
        columns.append(changes / (2 * shifts.sum(axis=1, keepdims=True)))
    slopes = np.nan_to_num(np.stack(columns, axis=2), posinf=0, neginf=0)
    upper = np.asarray(np.linalg.qr(slopes, "r"))
    return np.log(np.abs(np.diagonal(upper, axis1=1, axis2=2))).sum(axis=1)


def _slogdet(matrices: Array) -> tuple[Array, Array]:
    finite = np.asarray(np.isfinite(matrices).all(axis=(1, 2)))
    sign, value = np.linalg.slogdet(np.where(finite[:, None, None], matrices, 0))
    return sign, value


def _solve(matrices: Array, right: Array) -> Array:
    """NaN for a singular matrix, for which LAPACK would refuse the whole stack."""
    sound, solved = np.isfinite(_slogdet(matrices)[1]), np.full(right.shape, np.nan)
    solved[sound] = np.linalg.solve(matrices[sound], right[sound, :, None])[..., 0]
    return solved
