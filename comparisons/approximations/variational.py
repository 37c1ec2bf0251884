"""Variational factors: the bound must be level in each, within that factor's family."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.approximations import hints, sobol
from bayestwin.comparisons.approximations.cubature import Estimate, by_rules
from bayestwin.comparisons.approximations.factors import Factor, Layout, Piece
from bayestwin.comparisons.approximations.families import Gaussians
from bayestwin.comparisons.approximations.judging import Judged, by_distance, in_doubt
from bayestwin.comparisons.approximations.rules import Key, TooLarge
from bayestwin.comparisons.checks import Check, decide
from bayestwin.comparisons.checks import Estimate as WithError
from bayestwin.comparisons.explain.repairs import Repair, tested_causes
from bayestwin.comparisons.findings.approximations import (
    FromOptimum,
    NoExpectation,
    TooMuchWork,
    UnknownFamily,
    UntestedConditional,
)
from bayestwin.comparisons.findings.slips import MOST_HINTS, Remark, Slip, Suspect
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.words import listed, setting

# The orders of the rules for single numbers. Each is compared with the one before.
ORDERS = (4, 9, 24, 48)
# Two rules' results stand if they differ by less than this share of the resolution, or of the
# distance found. Their error is taken as so many times that difference.
AGREED, MARGIN = 1e-2, 10
# So many factors are tried at their means, for a hint.
MOST_PLUGGED = 6
# A factor must lie within its variable's range out to these probabilities.
FAR = (1e-15, 1 - 1e-15)
# One of these parameters that is off by one of these numbers was miscounted.
COUNTED, COUNTS = ("shape", "a", "b", "concentration", "degrees of freedom"), (0.5, 1.0, 2.0)


@dataclass(frozen=True)
class _Measured:
    """A piece's step, as (term, block, statistic), and what that does to each block."""

    piece: Piece
    steps: Array
    means: Array
    variances: Array
    error: float

    @property
    def step(self) -> Array:
        return self.steps.sum(axis=0)

    @property
    def size(self) -> float:
        return float(max(self.means.max(), self.variances.max()))


@dataclass(frozen=True)
class _Found:
    measured: Mapping[Key, _Measured]
    bound: WithError
    is_estimated: bool


def judge(
    factors: Sequence[Factor],
    layout: Layout,
    base: Array,
    settings: Settings,
    rng: np.random.Generator,
) -> Judged:
    """`base` has the numbers that are held at given values."""
    claimed = [factor for factor in factors if factor.is_claimed]
    entries = [factor.entry for factor in claimed]
    try:
        _require_in_range(factors, layout, base)
        found = _by_rules(factors, layout, base, settings, rng)
        found = found or _by_draws(factors, layout, base, settings, rng)
    except (sobol.NoExpectation, TooLarge) as error:
        kind = TooMuchWork if isinstance(error, TooLarge) else NoExpectation
        return Judged([in_doubt(kind("variational factors"))], (), entries)
    checks = [_check(factor, found, settings) for factor in claimed]

    def at_means(held: Sequence[Factor]) -> _Found | None:
        """With these factors replaced by their means."""
        fixed = base.copy()
        for factor in held:
            fixed[factor.columns] = factor.entry.distribution.moments[0]
        return _by_rules([x for x in factors if x not in held], layout, fixed, settings, rng)

    failed = [x for x, check in zip(claimed, checks, strict=True) if check.status == "fail"]
    return Judged(
        checks, _remarks(failed, found, settings, _Plugged(factors, at_means)), entries, found.bound
    )


def _require_in_range(factors: Sequence[Factor], layout: Layout, base: Array) -> None:
    """A Gaussian factor for a positive number, for one, has a bound of −∞."""
    rows, density = np.tile(base, (len(FAR), 1)), layout.density
    gaussian = [
        piece
        for factor in factors
        for piece in factor.pieces
        if isinstance(piece.blocks, Gaussians) and not factor.entry.given
    ]
    for piece in gaussian:
        assert isinstance(piece.blocks, Gaussians)
        sds = np.linalg.norm(piece.blocks.factors, axis=2)
        rows[:, piece.columns] = piece.blocks.means + stats.norm.ppf(FAR)[:, None, None] * sds
    names = {name for piece in gaussian for name in piece.factor.entry.names}
    bounded = [name for name in names if density.transform(name) in ("log", "logodds")]
    if not density.structure.some_positions(layout.points(rows), bounded)[0].all():
        raise sobol.NoExpectation


def _by_rules(
    factors: Sequence[Factor],
    layout: Layout,
    base: Array,
    settings: Settings,
    rng: np.random.Generator,
) -> _Found | None:
    """None unless two rules with different nodes agree, as any two do in a conjugate model."""
    resolution, before = min(settings.mean_resolution, settings.variance_resolution), None
    with suppress(TooLarge, np.linalg.LinAlgError):
        for order in ORDERS:
            now = by_rules(factors, layout, base, order, rng)
            if not np.isfinite(now.bound):
                break
            if before:
                found = _combined([before, now], MARGIN, is_estimated=False)
                if all(
                    x.error <= MARGIN * AGREED * max(resolution, AGREED * x.size)
                    for x in found.measured.values()
                ):
                    return found
            before = now
    return None


def _by_draws(
    factors: Sequence[Factor],
    layout: Layout,
    base: Array,
    settings: Settings,
    rng: np.random.Generator,
) -> _Found:
    """With more points until the verdict is plain. The false-alarm rate is shared among every
    number that is tested, and every look."""
    claimed, found = [factor for factor in factors if factor.is_claimed], None
    for estimates in sobol.by_draws(factors, layout, base, rng):
        tests = 1 + sum(2 * step[0].size for step in estimates[0].steps.values())
        rate = settings.false_alarm_rate / (2 * tests * (1 + sobol.MOST_DOUBLINGS))
        found = _combined(estimates, stats.t.isf(rate, len(estimates) - 1), is_estimated=True)
        checks = [_check(x, found, settings) for x in claimed if not x.entry.given]
        if decide(checks)[0] != "inconclusive" or not checks:
            break
    assert found
    return found


def _combined(estimates: Sequence[Estimate], reach: float, is_estimated: bool) -> _Found:
    """Scrambles are averaged, and the error is `reach` standard errors. Of two rules the second is
    the better, and the error is `reach` times their difference."""

    def centre_and_error(each: Array) -> tuple[Array, Array]:
        if is_estimated:
            return each.mean(axis=0), reach * each.std(axis=0, ddof=1) / len(each) ** 0.5
        return each[-1], reach * np.abs(each[-1] - each[0])

    measured = {}
    for key, piece in estimates[-1].pieces.items():
        steps = np.array([estimate.steps[key] for estimate in estimates])
        changes = zip(*(piece.blocks.changes(own.sum(axis=0)) for own in steps), strict=True)
        sizes, errors = zip(*(centre_and_error(np.array(each)) for each in changes), strict=True)
        error = float(np.nan_to_num(max(x.max() for x in errors), nan=np.inf))
        means, variances = (np.abs(x).max(axis=1) for x in sizes)
        measured[key] = _Measured(piece, centre_and_error(steps)[0], means, variances, error)
    bound, error = map(float, centre_and_error(np.array([x.bound for x in estimates])))
    return _Found(measured, WithError(bound, error), is_estimated)


def _check(factor: Factor, found: _Found, settings: Settings) -> Check:
    own, part = _pieces_of(factor, found), f"factor for {factor.entry.title}"
    if not own:
        return in_doubt(UntestedConditional(part))
    mean, variance = (max(float(getattr(x, k).max()) for x in own) for k in ("means", "variances"))
    error = max(x.error for x in own) + factor.entry.distribution.error
    check = by_distance(FromOptimum(part, mean, variance, error, found.is_estimated), settings)
    is_unknown = any(x.piece.blocks.is_unknown for x in own)
    return in_doubt(UnknownFamily(part)) if is_unknown and check.status == "fail" else check


def _pieces_of(factor: Factor, found: _Found) -> list[_Measured]:
    return [x for key, x in found.measured.items() if key[0] is factor]


def _remarks(
    failed: Sequence[Factor], found: _Found, settings: Settings, plugged: "_Plugged"
) -> list[Remark]:
    """One wrong factor can make the others wrong too, so those with a known cause come first."""
    worst = [max(_pieces_of(factor, found), key=lambda x: x.size) for factor in failed]
    causes = [
        tested_causes(*_repairs(each, settings), plugged.repairs(each, settings)) for each in worst
    ]
    order = sorted(range(len(worst)), key=lambda i: (not causes[i], -worst[i].size))
    remarks: list[Remark] = []
    for i in order:
        remarks += [_described(worst[i], found.is_estimated), *causes[i]]
    if worst and not any(causes):
        sizes = (max(float(getattr(x, k).max()) for x in worst) for k in ("means", "variances"))
        remarks = [*remarks[: MOST_HINTS - 1], *hints.if_unconverged(*sizes)]
    return remarks


class _Plugged:
    """The commonest slip of all: a function of a mean, where the mean of the function belongs."""

    def __init__(
        self, factors: Sequence[Factor], at_means: Callable[[Sequence[Factor]], _Found | None]
    ) -> None:
        plain = (x for x in factors if not (x.entry.given or x.entry.distribution.discrete))
        self._factors, self._at_means = list(plain)[:MOST_PLUGGED], cache(at_means)

    def repairs(self, measured: _Measured, settings: Settings) -> Iterator[Repair[Suspect]]:
        factor, allowed = (
            measured.piece.factor,
            hints.allowed(measured.size, measured.error, settings),
        )
        others = tuple(x for x in self._factors if x is not factor)

        def works(held: Sequence[Factor]) -> bool:
            own = _pieces_of(factor, found) if (found := self._at_means(held)) else []
            return bool(own) and max(x.size for x in own) <= allowed

        for held in dict.fromkeys([*((x,) for x in others), *[others] * bool(others)]):
            titles = listed([x.entry.title for x in held])
            means = "its mean" if len(held) == 1 else "their means"
            observation = f"The factor for {factor.entry.title} fits with {titles} held at {means}"
            yield Repair(Suspect.of(observation, Slip.PLUGGED_IN), None, partial(works, held))


def _described(measured: _Measured, is_rough: bool) -> str:
    """The parameters of the worst block, and what they should be given the other factors."""
    piece, block = measured.piece, int(np.maximum(measured.means, measured.variances).argmax())
    entry, parts = piece.factor.entry, []
    for name, pair in piece.blocks.parameters(measured.step).items():
        claimed, right = (np.asarray(x[block]) for x in pair)
        scale = np.sqrt(np.abs(np.outer(*[np.diag(claimed)] * 2))) if claimed.ndim == 2 else 1
        index = np.unravel_index((np.abs(claimed - right) / scale).argmax(), claimed.shape)
        if _differs(measured, name, block, claimed[index], right[index]):
            title = f"{'the ' * (len(name) > 1)}{name}{list(map(int, index)) if index else ''}"
            parts.append(hints.differing(title, claimed[index], right[index], is_rough))
    labels = [piece.factor.layout.entry.labels[i] for i in piece.columns[block]]
    which = labels[0] if len(labels) == 1 else f"{labels[0]} to {labels[-1]}"
    which = entry.title if len(labels) == len(entry.labels) else which
    where = f", at {setting(piece.setting)}" if piece.setting else ""
    size = f"a mean is off by {measured.means[block]:.3g} sd"
    size += f" and a variance by {measured.variances[block]:.1%}"
    return f"In the factor for {which}{where}, {'; '.join(parts) or size}."


def _differs(measured: _Measured, name: str, block: int, claimed: float, right: float) -> bool:
    """Whether a parameter's own part in the failure is more than a trace."""
    if name == "mean":
        return bool(np.isfinite(right) and measured.means[block] > max(measured.error, 1e-4))
    return bool(abs(claimed - right) > max(measured.error, 1e-6) * abs(claimed))


def _repairs(measured: _Measured, settings: Settings) -> Iterator[Iterator[Repair[Suspect]]]:
    """In tiers: the formula's last steps, a term's weight, and then one parameter's."""
    piece, step = measured.piece, measured.step
    blocks, entry, density = piece.blocks, piece.factor.entry, piece.factor.layout.density
    allowed = hints.allowed(measured.size, measured.error, settings)

    def is_removed(change: Array) -> bool:
        return bool(max(np.abs(x).max() for x in blocks.changes(step + change)) <= allowed)

    if (
        piece.columns.size == len(entry.labels)
        and not entry.given
        and (right := blocks.after(step))
    ):
        yield hints.of_formula(entry, right, density, 10 * allowed)
    columns = dict(zip(density.term_names, measured.steps, strict=False))
    yield hints.of_terms(columns, density, is_removed, f" in the factor for {entry.title}")
    for name, part in blocks.parts.items():
        only = np.isin(np.arange(blocks.size), np.arange(blocks.size)[part])
        own = {term: column * only for term, column in columns.items()}
        each = hints.of_terms(own, density, is_removed, f" in the {name} of {entry.title}")
        yield (repair for repair in each if Slip.TWICE_IN_MODEL not in repair.cause.slips)
    yield _others(measured, allowed)


def _others(measured: _Measured, allowed: float) -> Iterator[Repair[Suspect]]:
    blocks, step, title = measured.piece.blocks, measured.step, measured.piece.factor.entry.title

    def is_small(left: Array) -> bool:
        return bool(max(np.abs(x).max() for x in blocks.changes(left)) <= allowed)

    for name, part in ((name, part) for name, part in blocks.parts.items() if name in COUNTED):
        names, own = (
            measured.piece.factor.layout.density.term_names,
            measured.piece.factor.entry.names,
        )
        for offset in (
            (1, -1) if own[0] in names else ()
        ):  # The density has the count less or plus 1.
            left = step.copy()
            left[:, part] -= measured.steps[names.index(own[0])][:, part] + offset
            suspect = Suspect.of(f"Only the {name} of {title} is off", Slip.PRIOR_COUNT_DROPPED)
            yield Repair(suspect, Slip.PRIOR_COUNT_DROPPED, partial(is_small, left))
        for count in (sign * count for count in COUNTS for sign in (1, -1)):
            left = step.copy()
            left[:, part] += count
            observation = f"Only the {name} of {title} is off, by exactly {count:+g}"
            yield Repair(Suspect.of(observation, Slip.MISCOUNTED), name, partial(is_small, left))
    if isinstance(blocks, Gaussians) and blocks.width > 1 and not np.tril(blocks.factors, -1).any():
        i, j = np.triu_indices(blocks.width)
        left = step * np.append(np.ones(blocks.width), i == j)
        observation = f"The factor for {title} is right but for its correlations, which are all 0"
        yield Repair(Suspect.of(observation, Slip.INDEPENDENT), "diagonal", partial(is_small, left))
