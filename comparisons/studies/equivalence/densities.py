"""The two log densities, compared at points from both posteriors and both priors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import confirm_with_library
from bayestwin.comparisons.backends.charts import log_volume, spread_of
from bayestwin.comparisons.backends.coordinates import affordable_points, interleaved
from bayestwin.comparisons.checks import Check, Finding
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.density.one_entry import FLOOR, OVER_FIT, OVER_SHAKE, WIDEST, judged
from bayestwin.comparisons.density.probes import NEAR_ZERO, PLAUSIBLE
from bayestwin.comparisons.density.survey import MANY
from bayestwin.comparisons.studies.equivalence.correspondence import Correspondence, correspond
from bayestwin.comparisons.studies.equivalence.naming import not_one_to_one
from bayestwin.comparisons.studies.equivalence.sides import Side

# Each model's points may take this much work, but there are at least so many.
WORK, FEWEST = 6e7, 16
# A point that Newton's method has to find costs this many times as much.
NEWTON = 4
# Round-off is measured at so many points at a time, and at so many to see what is usual.
CHUNK, USUAL = 48, 8
# Points this near one another, relative to their size, differ only in how they are rounded.
NUDGES = (1e-11, -3e-9)
# The densities confirm nothing if more than this share of the plausible points lost their digits.
MOST_LOST = 0.5
# The bulk of a posterior reaches this far below a typical log density, besides what its dimension
# adds. Past that, a difference counts in proportion to the density. It moves no probability there,
# and libraries do differ there: each has its own way of losing digits in 1 − Φ(x) or log(1 − p).
BULK = 5
# So many points are sought again from elsewhere, to see that the map is one to one.
RETRACED = 8
# A point that could not be found counts only if its log density is good to this fraction, or is
# about as good as is usual.
SOUND = 1e-11
# Shared variables must have the same values to this fraction of their size and spread, which a
# model in single precision can meet.
SAME_VALUE = 1e-5


@dataclass(frozen=True)
class Points:
    """The same points as positions of the source and of the target. `difference` is the source's
    log density less the target's, in common coordinates. Each has its `heights` there, and a
    point is `plausible` under the model that it came from. `signs` are those of the Jacobians."""

    source: Array
    target: Array
    heights: Array
    difference: Array
    error: Array
    signs: Array
    plausible: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Points:
        return Points(**{name: x[rows] for name, x in vars(self).items()})

    def __len__(self) -> int:
        return len(self.difference)


@dataclass(frozen=True)
class Difference:
    """A few sound `points` that show how the densities differ, with what round-off `allows` at
    each. They start with the one where they differ most, and end with the most precise."""

    pair: Correspondence
    points: Points
    allows: Array

    def is_constant(self, values: Array) -> bool:
        """Whether what is left of the difference, after a repair, is round-off."""
        known = np.isfinite(values)
        if not (known[0] and known[-1]) or known.mean() < 0.75:
            return False
        return bool((np.abs(values - values[-1]) <= self.allows + self.allows[-1])[known].all())

    @cached_property
    def positions(self) -> dict[Side, Array]:
        return dict(zip(self.pair.sides, (self.points.source, self.points.target), strict=True))

    def sign(self, side: Side) -> int:
        """With which this side's log density is in the difference."""
        return 1 if side is self.pair.source.side else -1


@dataclass(frozen=True)
class ByDensity:
    """`offset` is the first model's log density less the second's, if that is a constant."""

    check: Check
    offset: float | None = None
    difference: Difference | None = field(default=None, repr=False)


@np.errstate(all="ignore")
def compare_densities(first: Side, second: Side, tolerance: float) -> ByDensity:
    """Raises ValueError if the user's mapping is not one to one."""
    is_mapped = bool(first.translation and not first.translation.only_renames)
    if (
        is_mapped
        and second.is_direct
        and first.moving.sum() < second.moving.sum() <= len(first.density.start)
    ):
        raise not_one_to_one()
    for own, other in ((first, second), (second, first)):
        if other.is_direct and (stray := _outside(own, other)):
            return ByDensity(stray)
    if lacking := [side for side in (first, second) if not side.has_density]:
        return _skipped("extra", model=lacking[0].title, names=lacking[0].extra)
    if (pair := correspond(first, second)) is None:
        return _skipped("not_one_to_one")
    for _ in range(2):  # If our density proves not to be the library's, start again with that.
        result, positions = _compare(pair, tolerance)
        if all(
            confirm_with_library(s.density, x) for s, x in zip(pair.sides, positions, strict=False)
        ):
            break
    if is_mapped and result.check.code == "equivalence.not_one_to_one":
        raise not_one_to_one()
    return result


def evaluated(pair: Correspondence, source: Array, target: Array, stretch: float = 1.0) -> Points:
    heights = np.column_stack(
        [s.heights(x) for s, x in zip(pair.sides, (source, target), strict=True)]
    )
    rows = np.asarray(np.isfinite(heights).all(axis=1))
    jacobian, error, own_signs = pair.log_jacobian(source[rows], target[rows], stretch)
    difference, errors = np.full((2, len(rows)), np.nan)
    signs = np.zeros((len(rows), own_signs.shape[1]))
    difference[rows] = heights[rows, 0] - heights[rows, 1] - jacobian
    errors[rows], signs[rows] = error, own_signs
    return Points(source, target, heights, difference, errors, signs, np.zeros(len(rows), bool))


def _compare(pair: Correspondence, tolerance: float) -> tuple[ByDensity, list[Array]]:
    """With the positions on each side that the result rests on most."""
    parts, edges, doubt = [], [], None
    for side in pair.sides:
        points, edge, stray = _from_side(pair, side)
        edges.append(edge)
        if stray and stray.status == "fail":
            return ByDensity(stray), [side.posterior[:2] for side in pair.sides]
        parts.append(points)
        doubt = doubt or stray
    points = Points(**{k: interleaved([vars(p)[k] for p in parts]) for k in vars(parts[0])})
    plausible = int(points.plausible.sum())
    points = points[np.isfinite(points.difference)]
    points = points[np.argsort(~points.plausible, kind="stable")]
    if not _is_one_to_one(pair, points):
        return _skipped("not_one_to_one"), []
    if points.plausible.sum() < FEWEST / 2:
        return _skipped("no_digits"), []

    # Differences count relative to how far the log density has fallen, since round-off does.
    typical = points[np.arange(min(USUAL, int(points.plausible.sum())))]
    centre = np.median(typical.difference)
    scale = 1 + np.abs(points.heights - np.median(typical.heights, axis=0)).min(axis=1)
    scale = scale * np.exp((np.array(edges) - points.heights).min(axis=1).clip(0, 600))
    excess = np.abs(points.difference - centre) / scale
    usual = np.median(_round_off(pair, typical) / scale[: len(typical)])
    approximation = sum(side.density.structure.approximation for side in pair.sides)
    round_off = max(FLOOR, OVER_FIT * usual, approximation)
    limit = max(round_off, tolerance)
    suspects = np.argsort(-excess)
    suspects, is_sound = suspects[excess[suspects] > limit], np.ones(len(points), bool)
    for first in range(0, len(suspects), CHUNK):
        rows = suspects[first : first + CHUNK]
        noise = OVER_SHAKE * _round_off(pair, points[rows]) / scale[rows]
        if len(real := rows[(excess[rows] > limit + noise) & (noise < WIDEST)]):
            shown = _difference(pair, points, real, round_off * scale)
            if not shown.is_constant(shown.points.difference):
                finding = Finding("equivalence.points", points=len(points), lost=0.0)
                result = ByDensity(judged(finding, excess[real].max(), limit), None, shown)
                return result, [shown.points.source[:2], shown.points.target[:2]]
        is_sound[rows] = False

    sound, positions = points[is_sound], [typical.source[:2], typical.target[:2]]
    if other := next(_other_values(pair, sound[sound.plausible]), None):
        return ByDensity(other), positions
    lost = 1 - sound.plausible.sum() / plausible
    if doubt or lost > MOST_LOST:
        return ByDensity(doubt) if doubt else _skipped("no_digits"), []
    offset = float(centre) * (1 if pair.source.side.title == "first" else -1)
    finding = Finding(
        "equivalence.points",
        points=len(sound),
        lost=float(lost),
        integrated={side.title: side.extra for side in pair.sides if side.extra},
        has_jacobian=not pair.same_variables,
    )
    check = judged(finding, excess[is_sound].max(), limit)
    return ByDensity(check, offset if check.status == "pass" else None), positions


def _from_side(pair: Correspondence, side: Side) -> tuple[Points, float, Check | None]:
    """Its points, the log density at the edge of its bulk, and a check if the other model rules out
    or cannot reach a plausible point."""
    other = next(each for each in pair.sides if each is not side)
    count = int(np.clip(WORK / pair.cost / (1 if other.is_direct else NEWTON), FEWEST, 2 * MANY))
    own = interleaved([side.posterior, side.prior])[:count]
    across = pair.across(side, own)
    is_source = side is pair.source.side
    if not is_source and not other.is_direct:  # Go back, so that Newton's error plays no part.
        found = np.isfinite(across).all(axis=1)
        if side.is_direct and found.any():
            own[found] = pair.across(other, across[found])
    points = evaluated(pair, *((own, across) if is_source else (across, own)))
    heights, others = points.heights.T[:: 1 if is_source else -1]
    points = replace(points, plausible=_is_plausible(side, heights))
    # Every other point is from the posterior, whose bulk may be a wide and low plateau.
    drawn = heights[: 2 * min(len(side.posterior), len(side.prior)) : 2]
    lowest, typical = np.nanquantile(np.where(np.isfinite(drawn), drawn, np.nan), [0.05, 0.8])
    edge = float(np.nan_to_num(min(lowest, typical - BULK - _variation(side)), nan=-np.inf))
    is_unknown = ~np.isfinite(across).all(axis=1) & (not other.is_direct)
    ruled_out = points.plausible & np.isneginf(others) & ~is_unknown
    if stray := _stray(side, other, own[ruled_out], heights[ruled_out]):
        return points, edge, Check.of("density", "fail", Finding("equivalence.support", **stray))
    unreached = points.plausible & is_unknown
    if unreached.any():
        usual = np.median(side.sensitivity(side.posterior[:CHUNK]))
        sound = np.maximum(SOUND * (1 + np.abs(heights[unreached])), OVER_FIT * usual)
        unreached[unreached] = side.sensitivity(own[unreached]) < sound
    if stray := _stray(side, other, own[unreached], heights[unreached]):
        return points, edge, _skipped("unreached", **stray).check
    return points, edge, None


def _outside(own: Side, other: Side) -> Check | None:
    """A failure if one has mass outside the other's domain, whatever else they have."""
    positions = own.posterior[: affordable_points(own.density, WORK, FEWEST, MANY // 4)]
    heights = own.density.log_density(positions)
    inside = np.isfinite(other.positions(own.shown(positions))).all(axis=1)
    rows = _is_plausible(own, heights) & ~inside
    stray = _stray(own, other, positions[rows], heights[rows])
    return Check.of("density", "fail", Finding("equivalence.support", **stray)) if stray else None


def _is_plausible(side: Side, heights: Array) -> np.ndarray:
    """At least half of the points are roughly from the posterior. A wide plateau may hold much of
    the mass, though it is far lower than a narrow peak."""
    finite = np.isfinite(heights)
    typical = np.quantile(heights[finite], 0.8) if finite.any() else np.inf
    typical = min(typical, side.plateau)
    return finite & (heights > typical - PLAUSIBLE - _variation(side))


def _variation(side: Side) -> float:
    """The log density of a draw in d dimensions varies by about √d."""
    return float(3 * side.moving.sum() ** 0.5)


def _stray(side: Side, other: Side, positions: Array, heights: Array) -> dict[str, object]:
    """The likeliest of these points whose values have not been rounded onto a bound. A computed
    variable may have no value there, as the square root of a negative number has none."""
    for position in positions[np.argsort(-heights)[:USUAL], None]:
        shown = side.shown(position)
        names = [name for name, x in shown.items() if name in other.kept or not np.isnan(x).any()]
        if not names:
            continue
        flat = partial(side.flat, names=names)
        numbers = flat(position)
        is_ordinary = (
            np.isfinite(numbers).all() and not (np.abs(numbers[numbers != 0]) < NEAR_ZERO).any()
        )
        is_fixed = side.moving.any() and (
            side.moving.sum() <= numbers.size
            and not np.isfinite(log_volume(flat, position, side.moving)[0])
        )
        if is_ordinary and not is_fixed:
            return {"model": side.title, "point": {name: shown[name][0] for name in names}}
    return {}


def _is_one_to_one(pair: Correspondence, points: Points) -> bool:
    charted = [
        (own.chart, x)
        for own, x in ((pair.source, points.source), (pair.target, points.target))
        if own.chart
    ]
    # Where the determinant is sure, the point is sharp enough to be found again.
    sharp = np.flatnonzero(points.error < FLOOR)
    count = int(np.clip(WORK / pair.cost / NEWTON / 4, RETRACED / 4, 8 * RETRACED))
    sharp = sharp if len(sharp) else np.arange(len(points))
    rng = pair.source.side.survey.rng
    return all(
        chart.is_one_to_one(positions[sharp[:count]], points.signs[sharp, 1 + i], rng)
        for i, (chart, positions) in enumerate(charted)
    )


def _round_off(pair: Correspondence, points: Points) -> Array:
    """The largest of several measures, since any one may be small by luck."""
    source, target = pair.sides
    measures = [points.error, source.round_off(points.source) + target.round_off(points.target)]
    for stretch, nudge in zip((1.7, 0.6), NUDGES, strict=True):
        sizes = np.minimum(np.abs(points.source), 1e3 * spread_of(source.posterior))
        moved = points.source + nudge * sizes * source.moving
        again = evaluated(pair, moved, pair.across(source, moved), stretch).difference
        measures.append(np.abs(again - points.difference))
    return np.nan_to_num(measures, nan=np.inf).max(axis=0)


def _difference(
    pair: Correspondence, points: Points, worst: np.ndarray, allowed: Array
) -> Difference:
    """The other points are those at which least is allowed, which lie in either bulk."""
    others = np.setdiff1d(np.flatnonzero(points.plausible), worst[:USUAL])[: 10 * CHUNK]
    others = (
        others[allowed[others] <= np.quantile(allowed[others], 0.5)][:CHUNK]
        if len(others)
        else others
    )
    rows = np.append(worst[:USUAL], others)
    allows = allowed[rows] + OVER_SHAKE * _round_off(pair, points[rows])
    order = np.append(0, 1 + np.argsort(-allows[1:]))
    order = order[(allows[order] < 100 * allowed[rows[order]]) | (order == 0)]
    return Difference(pair, points[rows[order]], allows[order])


def _other_values(pair: Correspondence, points: Points) -> Iterator[Check]:
    """A shared variable that is computed from the others may be computed differently."""
    own, others = pair.source.side.shown(points.source), pair.target.side.shown(points.target)
    for name in own:
        x, y = (each[name].reshape(len(points), -1) for each in (own, others))
        size = np.abs(x) + np.nanmedian(np.abs(x), axis=0) + np.nanmedian(np.abs(x))
        filled = np.where(np.isnan(x), np.nanmedian(x, axis=0), x)
        spread = np.minimum(size, 1e3 * spread_of(filled) + 1e-6 * size)
        differs = (np.abs(x - y) > SAME_VALUE * spread + 1e-12) | (np.isnan(x) != np.isnan(y))
        # A step function may jump between two roundings of a point, but hardly at two.
        if differs.any(axis=1).sum() > 1:
            row, column = np.argwhere(differs)[0]
            values = {
                pair.source.side.title: x[row, column],
                pair.target.side.title: y[row, column],
            }
            label = labels(name, own[name].shape[1:])[column]
            yield Check.of(
                "density", "fail", Finding("equivalence.values", label=label, name=name, **values)
            )


def _skipped(reason: str, **facts: object) -> ByDensity:
    return ByDensity(Check.of("density", "skipped", Finding(f"equivalence.{reason}", **facts)))
