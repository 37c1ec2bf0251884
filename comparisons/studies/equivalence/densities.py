"""The two log densities, compared at points from both posteriors and both priors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import confirm_with_library
from bayestwin.comparisons.backends.change_of_variables import log_volume
from bayestwin.comparisons.backends.coordinates import affordable_points, interleaved
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.backends.round_off import ROUND_OFF_MARGIN, round_off, sensitivity
from bayestwin.comparisons.checks import Check, Finding
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.density.choosing import NEAR_ZERO
from bayestwin.comparisons.density.difference import (
    CHUNK,
    FLOOR,
    HIGHEST,
    PLAUSIBLE,
    Difference,
    TestPoints,
    compare,
    judged,
)
from bayestwin.comparisons.density.exploration import MANY
from bayestwin.comparisons.density.reparametrised import NEWTON
from bayestwin.comparisons.findings.equivalence import (
    ComputedDifferently,
    DensitiesAtPoints,
    NotIntegrable,
    NotOneToOne,
    OnlyOneHasMass,
    TooFewDigits,
    Unreached,
)
from bayestwin.comparisons.studies.equivalence.correspondence import Correspondence, correspond
from bayestwin.comparisons.studies.equivalence.naming import not_one_to_one
from bayestwin.comparisons.studies.equivalence.sides import Side

# Each model's points may take this much work, but there are at least so many.
WORK, FEWEST = 6e7, 16
# So many of the worst points are looked into.
FEW = 8
# The densities confirm nothing if more than this share of the posteriors' points lost their digits.
MOST_LOST = 0.1
# The bulk of a posterior reaches this far below a typical log density, besides what its dimension
# adds. Past that, a difference counts in proportion to the density. It moves no probability there,
# and libraries do differ there: each has its own way of losing digits in 1 − Φ(x) or log(1 − p).
BULK = 5
# A point that could not be found counts only if its log density is good to this fraction, or is
# about as good as is usual.
SOUND = 1e-11
# Shared variables must have the same values to this fraction of their spread, besides round-off.
SAME_VALUE = 1e-5


@dataclass(frozen=True)
class Discrepancy:
    """A few sound points that show how the densities differ, starting with the worst. `positions`
    has them for each side. A gap up to `noise` may be round-off."""

    pair: Correspondence
    difference: Difference
    positions: Mapping[Side, Array]
    noise: float

    @property
    def ratio(self) -> Array:
        """The source's log density less the target's."""
        return self.difference.points.ratio

    @property
    def allows(self) -> Array:
        """How much of that may be round-off at each point."""
        return self.noise / self.difference.points.weights

    def sign(self, side: Side) -> int:
        """With which this side's log density is in the ratio."""
        return 1 if side is self.pair.source else -1

    def ratio_at(self, side: Side, positions: Array) -> Array:
        """At other positions of one side."""
        source, target = (positions, self.pair.across(side, positions))[:: self.sign(side)]
        return ratio_of(self.pair, source, target)


@dataclass(frozen=True)
class ByDensity:
    """`offset` is the first model's log density less the second's, if that is a constant."""

    check: Check
    offset: float | None = None
    discrepancy: Discrepancy | None = field(default=None, repr=False)


@dataclass(frozen=True)
class _Matched:
    """The same points as positions of both sides, with both log densities in the source's. A point
    is `plausible` under the model that it came from, and may be `from_posterior`."""

    source: Array
    target: Array
    log_p: Array
    log_q: Array
    jacobian: Array
    plausible: np.ndarray
    from_posterior: np.ndarray


@dataclass(frozen=True)
class _Shared:
    """A shared variable, in the form of a `LogDensity` so that its round-off can be measured."""

    side: Side
    name: str

    def log_density(self, positions: Array) -> Array:
        return self.side.flat(positions, [self.name])

    @property
    def perturbed(self) -> _Shared:
        return self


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
        return _skipped(NotIntegrable(lacking[0].title, lacking[0].extra))
    if (pair := correspond(first, second)) is None:
        return _skipped(NotOneToOne())
    for _ in range(2):  # If our density proves not to be the library's, start again with that.
        result = _compare(pair, tolerance)
        deciding = result.discrepancy.positions if result.discrepancy else {}
        if all(
            confirm_with_library(s.density, deciding.get(s, s.posterior)[:2]) for s in pair.sides
        ):
            break
    if is_mapped and isinstance(result.check.finding, NotOneToOne):
        raise not_one_to_one()
    return result


def ratio_of(pair: Correspondence, source: Array, target: Array) -> Array:
    """NaN unless both log densities are finite."""
    ratio = pair.source.log_density(source) - pair.at(source, target)[0]
    return np.where(np.isfinite(ratio), ratio, np.nan)


def _compare(pair: Correspondence, tolerance: float) -> ByDensity:
    parts, strays = zip(*(_from_side(pair, side) for side in pair.sides), strict=True)
    if failure := next((stray for stray in strays if stray and stray.status == "fail"), None):
        return ByDensity(failure)
    matched = _Matched(
        **{k: interleaved([vars(part)[k] for part in parts]) for k in vars(parts[0])}
    )
    approximation = sum(side.density.structure.approximation for side in pair.sides)
    floor = max(FLOOR, approximation)
    points = _test_points(pair, matched)
    if not _is_one_to_one(pair, matched, points):
        return _skipped(NotOneToOne())
    if (points.sound & matched.plausible).sum() < FEWEST / 2 or np.isinf(points.gap):
        return _skipped(TooFewDigits())

    difference = compare(pair.source, pair, points, max(floor, tolerance))
    points = difference.points
    if not difference.is_constant:
        check = judged(DensitiesAtPoints(difference.count), points.gap, difference.tolerance)
        return ByDensity(check, None, _discrepancy(pair, matched, difference, floor))
    kept = points.sound & matched.plausible
    if other := next(_other_values(pair, matched.source[kept], matched.target[kept]), None):
        return ByDensity(other)
    if doubt := next(filter(None, strays), None):
        return ByDensity(doubt)
    drawn = matched.plausible & matched.from_posterior
    if (lost := float((drawn & ~kept).sum() / max(drawn.sum(), 1))) > MOST_LOST:
        return _skipped(TooFewDigits())
    integrated = {side.title: side.extra for side in pair.sides if side.extra}
    finding = DensitiesAtPoints(difference.count, lost, integrated, bool(pair.changes))
    check = judged(finding, points.gap, difference.tolerance)
    offset = points.constant * (1 if pair.source.title == "first" else -1)
    return ByDensity(check, offset if check.status == "pass" else None)


def _test_points(pair: Correspondence, matched: _Matched) -> TestPoints:
    """Where only one density is finite has been looked into already, so those are left out."""
    points = TestPoints(
        matched.source,
        matched.log_p,
        matched.log_q,
        -matched.jacobian,  # It is in log_q already. Taking it out gives the target's own scale.
        required=np.zeros(len(matched.source), bool),
        sound=np.isfinite(matched.log_p - matched.log_q),
        first=min(HIGHEST, len(matched.source)),
        reach=np.inf,
    )
    # The bulk may be a wide and low plateau.
    depths = points.depth[matched.from_posterior & points.sound]
    bulk = max(BULK + _variation(pair.source), np.quantile(depths, 0.95) if len(depths) else 0)
    return replace(points, bulk=bulk, reach=bulk + 2 * PLAUSIBLE)


def _from_side(pair: Correspondence, side: Side) -> tuple[_Matched, Check | None]:
    """Its points, and a check if the other model rules out or cannot reach a plausible one."""
    other, is_source = pair.other(side), side is pair.source
    count = int(np.clip(WORK / pair.cost / (1 if other.is_direct else NEWTON), FEWEST, 2 * MANY))
    kinds = side.posterior, side.prior, side.at_landmarks_of(other)
    own = interleaved(kinds)[:count]
    from_posterior = interleaved([np.full(len(x), x is side.posterior) for x in kinds])[:count]
    across = pair.across(side, own)
    found = np.isfinite(across).all(axis=1)
    if side.is_direct and not other.is_direct and found.any():
        own[found] = pair.across(other, across[found])  # So that Newton's error plays no part.
    source, target = (own, across) if is_source else (across, own)
    log_p, (log_q, jacobian) = pair.source.log_density(source), pair.at(source, target)
    log_densities, others = (log_p, log_q) if is_source else (side.log_density(own), log_p)
    plausible = _is_plausible(side, log_densities)
    matched = _Matched(source, target, log_p, log_q, jacobian, plausible, from_posterior)

    is_unknown = ~found & (not other.is_direct)
    ruled_out = plausible & np.isneginf(others) & ~is_unknown
    if point := _stray(side, other, own[ruled_out], log_densities[ruled_out]):
        return matched, Check.of("density", "fail", OnlyOneHasMass(side.title, point))
    if (unreached := plausible & is_unknown).any():
        usual = ROUND_OFF_MARGIN * np.median(sensitivity(side.density, side.posterior[:CHUNK]))
        sound = np.maximum(SOUND * (1 + np.abs(log_densities[unreached])), usual)
        unreached[unreached] = sensitivity(side.density, own[unreached]) < sound
    if point := _stray(side, other, own[unreached], log_densities[unreached]):
        return matched, Check.of("density", "skipped", Unreached(side.title, point))
    return matched, None


def _outside(own: Side, other: Side) -> Check | None:
    """A failure if one has mass outside the other's domain, whatever else they have."""
    positions = own.posterior[: affordable_points(own.density, WORK, FEWEST, MANY // 4)]
    log_densities = own.density.log_density(positions)
    inside = np.isfinite(other.positions(own.shown(positions))).all(axis=1)
    rows = _is_plausible(own, log_densities) & ~inside
    point = _stray(own, other, positions[rows], log_densities[rows])
    return Check.of("density", "fail", OnlyOneHasMass(own.title, point)) if point else None


def _is_plausible(side: Side, log_densities: Array) -> np.ndarray:
    """At least half of the points are roughly from the posterior. A wide plateau may hold much of
    the mass, though it is far lower than a narrow peak."""
    finite = np.isfinite(log_densities)
    typical = np.quantile(log_densities[finite], 0.8) if finite.any() else np.inf
    typical = min(typical, side.plateau)
    return finite & (log_densities > typical - PLAUSIBLE - _variation(side))


def _variation(side: Side) -> float:
    """The log density of a draw in d dimensions varies by about √d."""
    return float(3 * side.moving.sum() ** 0.5)


def _stray(side: Side, other: Side, positions: Array, log_densities: Array) -> Values:
    """The likeliest of these points whose values have not been rounded onto a bound. A computed
    variable may have no value there, as the square root of a negative number has none."""
    for position in positions[np.argsort(-log_densities)[:FEW], None]:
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
            return {name: shown[name][0] for name in names}
    return {}


def _is_one_to_one(pair: Correspondence, matched: _Matched, points: TestPoints) -> bool:
    """A fold would show as a large gap, so it is sought at the worst points as well as the
    first."""
    usable = np.flatnonzero(points.usable)
    worst = points.worst_first[points.usable[points.worst_first]][:FEW]
    chosen = np.append(usable[: max(len(usable) // 4, FEWEST)], worst)
    retraced = int(np.clip(WORK / pair.cost / NEWTON / 4, 2, 8 * FEW))
    return all(
        pair.changes[side.title].is_one_to_one(positions[chosen], retraced, side.exploration.rng)
        for side, positions in zip(pair.sides, (matched.source, matched.target), strict=True)
        if side.title in pair.changes
    )


def _discrepancy(
    pair: Correspondence, matched: _Matched, difference: Difference, floor: float
) -> Discrepancy:
    points = difference.points
    worst = points.worst_first[: min(FEW, (points.gaps > difference.tolerance).sum())]
    typical = points.typical[~np.isin(points.typical, worst)][:CHUNK]
    points = points.only(np.append(worst, typical))
    numbers = {row.tobytes(): number for number, row in enumerate(matched.source)}
    target = matched.target[[numbers[row.tobytes()] for row in points.rows]]
    positions = {pair.source: points.rows, pair.target: target}
    noise = max(floor, difference.round_off)
    return Discrepancy(pair, replace(difference, points=points), positions, noise)


def _other_values(pair: Correspondence, source: Array, target: Array) -> Iterator[Check]:
    """A shared variable that is computed from the others may be computed differently."""
    own, others = pair.source.shown(source), pair.target.shown(target)
    epsilon = max(side.density.epsilon for side in pair.sides)
    for name in own:
        x, y = (each[name].reshape(len(source), -1) for each in (own, others))
        centre = np.nanmedian(x, axis=0)
        distances = np.abs(x - centre)
        allowed = SAME_VALUE * (distances + np.nanmedian(distances, axis=0))
        allowed += ROUND_OFF_MARGIN * epsilon * (np.abs(x) + np.abs(centre))
        if (np.abs(x - y) > allowed).any():
            for side, positions in zip(pair.sides, (source, target), strict=True):
                errors = np.nan_to_num(round_off(_Shared(side, name), positions), posinf=0)
                allowed += ROUND_OFF_MARGIN * (errors + np.quantile(errors, 0.9, axis=0))
        differs = np.abs(x - y) > allowed
        if not any(side.density.structure.may_lose_outputs for side in pair.sides):
            differs |= np.isnan(x) != np.isnan(y)
        # A step function may jump between two roundings of a point, but hardly at two.
        if differs.any(axis=1).sum() > 1:
            row, column = np.argwhere(differs)[0]
            values = {
                pair.source.title: x[row, column],
                pair.target.title: y[row, column],
            }
            label = labels(name, own[name].shape[1:])[column]
            yield Check.of("density", "fail", ComputedDifferently(name, label, **values))


def _skipped(finding: Finding) -> ByDensity:
    return ByDensity(Check.of("density", "skipped", finding))
