"""Suspected causes of a difference between two models. Each is named only if making that one
repair, in either model, leaves the log densities a constant apart."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, product

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import (
    DataKey,
    Variant,
    data_of,
    variants_of,
    with_data,
)
from bayestwin.comparisons.backends.coordinates import bounds_of, mask_of
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.explain.causes.wishart import lost_fractions
from bayestwin.comparisons.explain.repairs import Repair, tested_causes
from bayestwin.comparisons.findings.equivalence import (
    OTHER,
    ChangedArray,
    Diagnosis,
    ExtraJacobian,
    MissingTruncation,
    Named,
    OtherData,
    OtherLengths,
    OtherScale,
    RepeatedTerm,
    UnusedVariable,
)
from bayestwin.comparisons.studies.equivalence.densities import Discrepancy, ratio_of
from bayestwin.comparisons.studies.equivalence.locating import terms_of
from bayestwin.comparisons.studies.equivalence.sides import Side

# At most so many terms are rewritten, arrays swapped, and limits of truncation tried.
MOST_TERMS, MOST_SWAPS, MOST_LIMITS = 40, 12, 6
# Arrays that are the same to this fraction have only been rounded, as single precision does.
SAME_DATA = 2e-7
# A variable that is left out of a sum or a product acts as if it had one of these values.
NEUTRAL = (0.0, 1.0)


def causes(discrepancy: Discrepancy, names: Sequence[str]) -> list[Diagnosis]:
    """The difference depends on the variables in `names`. Causes that need more of a coincidence
    come first, and hide those that would follow from them."""
    return tested_causes(
        _data(discrepancy),
        _unused(discrepancy, names),
        chain(_rewritten(discrepancy), _wishart(discrepancy)),
        _jacobians(discrepancy),
        _repeated(discrepancy),
    )


def _repair(
    discrepancy: Discrepancy, cause: Diagnosis, slip: Hashable, left: Callable[[], Array]
) -> Repair[Diagnosis]:
    """`left` gives the ratio of the log densities once the repair is made."""

    def works() -> bool:
        try:
            repaired = left()
        except Exception:  # A library has many ways of refusing a changed model.
            return False
        return discrepancy.difference.is_removed(repaired)

    return Repair(cause, slip, works)


def unequal_lengths(first: Side, second: Side) -> Iterator[OtherLengths]:
    """Observations of which one model has more. This is a fact about them, and not a repair."""
    own, others = ({**data_of(s.density), **s.density.structure.observed} for s in (first, second))
    for name, x in own.items():
        y = others.get(name) if isinstance(name, str) else None
        if (
            y is not None
            and np.ndim(x) == np.ndim(y) > 0
            and len(x) != len(y)
            and x.shape[1:] == y.shape[1:]
        ):
            count = min(len(x), len(y))
            rows = np.flatnonzero(_differs(x[:count], y[:count]).reshape(count, -1).any(axis=1))
            yield OtherLengths(name, len(x), len(y), int([*rows, count][0]))
            return


def _differs(x: Array, y: Array) -> np.ndarray:
    return ~np.isclose(x, y, SAME_DATA, 0, equal_nan=True)


def _data(discrepancy: Discrepancy) -> Iterator[Repair[Diagnosis]]:
    """One model is given an array of the other's, or all that have the same names."""
    for side, other in (discrepancy.pair.sides, discrepancy.pair.sides[::-1]):
        own, others = (
            data_of(side.density),
            {**other.density.structure.observed, **data_of(other.density)},
        )
        swaps = _swaps(own, others)
        named = [swap for swap in swaps if swap[0] == swap[1]]
        for chosen in [*([swap] for swap in swaps), *[named] * (len(named) > 1)]:
            data = {key: np.reshape(others[theirs], np.shape(own[key])) for key, theirs in chosen}
            arrays = [
                _changed_data([key, theirs], {side.title: own[key], other.title: data[key]})
                for key, theirs in chosen
            ]
            left = partial(_with_data, discrepancy, side, data)
            yield _repair(discrepancy, OtherData(arrays), OtherData, left)


def _with_data(discrepancy: Discrepancy, side: Side, data: Mapping[DataKey, Array]) -> Array:
    pair = discrepancy.pair.with_side(side, side.with_density(with_data(side.density, data)))
    return ratio_of(pair, *discrepancy.positions.values())


def _swaps(
    own: Mapping[DataKey, Array], others: Mapping[DataKey, Array]
) -> list[tuple[DataKey, DataKey]]:
    """Pairs of arrays of one shape that neither model has in common with the other. Those of one
    name come first, and then those that differ least."""

    def alike(x: Array, y: Array) -> bool:
        return np.squeeze(x).shape == np.squeeze(y).shape

    def is_shared(x: Array, among: Mapping[DataKey, Array]) -> bool:
        return any(alike(x, y) and not _differs(x.ravel(), y.ravel()).any() for y in among.values())

    def may_be_same_data(x: Array, y: Array) -> bool:
        """An array of one repeated number, such as zeros, is part of the model and not its data."""
        varies = x.size > 1 and (x != x.flat[0]).any() and (y != y.flat[0]).any()
        return bool(varies and not is_shared(x, others) and not is_shared(y, own))

    shares = {
        (key, theirs): (key != theirs, _differs(x.ravel(), y.ravel()).mean())
        for (key, x), (theirs, y) in product(own.items(), others.items())
        if alike(x, y) and (key == theirs or may_be_same_data(x, y))
    }
    return sorted((pair for pair in shares if shares[pair][1]), key=shares.__getitem__)[:MOST_SWAPS]


def _changed_data(keys: Sequence[DataKey], arrays: dict[str, Array]) -> ChangedArray:
    first, second = (np.asarray(arrays[title]) for title in ("first", "second"))
    places = np.argwhere(np.atleast_1d(_differs(first, second)))
    index = tuple(map(int, places[0]))[: first.ndim]
    return ChangedArray(
        name=next((key for key in keys if isinstance(key, str)), ""),
        index=index,
        rows=len(np.unique(places[:, 0])),
        first=float(first[index]),
        second=float(second[index]),
    )


def _unused(discrepancy: Discrepancy, names: Sequence[str]) -> Iterator[Repair[Diagnosis]]:
    """One model's likelihood ignores a variable. The repair takes it out of the other's too."""
    for (side, other), name in product(
        (discrepancy.pair.sides, discrepancy.pair.sides[::-1]), names
    ):
        if not all(name in each.kept and not each.translation for each in (side, other)):
            continue
        priors = [
            own for own in side.density.free if own in side.density.term_names and own != name
        ]
        if _terms_use(discrepancy, side, priors, name):
            continue  # It is a hyperparameter, which no likelihood would use.
        if _likelihood_uses(discrepancy, side, name) or not _likelihood_uses(
            discrepancy, other, name
        ):
            continue
        for value in NEUTRAL:
            left = partial(_with_value, discrepancy, other, name, value)
            yield _repair(
                discrepancy, UnusedVariable(side.title, name, value), UnusedVariable, left
            )


def _with_value(discrepancy: Discrepancy, side: Side, name: str, value: float) -> Array:
    """With the variable held at this value in one model's likelihood."""
    density = side.density
    points = density.values(discrepancy.positions[side])
    held = points | {name: np.full_like(points[name], value)}
    if not set(density.free) <= set(density.term_names):
        # Without its terms, the variable is held in both, and its priors then cancel.
        return discrepancy.ratio_at(side, density.positions(held))
    own = [term for term in density.term_names if term not in density.free]
    after, before = (density.structure.some_terms(each, own) for each in (held, points))
    return discrepancy.ratio + discrepancy.sign(side) * (after - before).sum(axis=1)


def _likelihood_uses(discrepancy: Discrepancy, side: Side, name: str) -> bool:
    """Without separate terms, a variable is unused if the density is a factor in it times one in
    all the rest."""
    density, positions = side.density, discrepancy.positions[side]
    if set(density.free) <= set(density.term_names):
        own = [term for term in density.term_names if term not in density.free]
        return _terms_use(discrepancy, side, own, name)
    others, mask = np.roll(positions, 1, axis=0), mask_of(density, [name])
    swapped = np.where(mask, others, positions), np.where(mask, positions, others)
    four = map(side.log_density, (positions, others, *swapped))
    interaction = np.array([1, 1, -1, -1]) @ np.array(list(four))
    return bool((np.abs(interaction) > discrepancy.allows + np.roll(discrepancy.allows, 1)).any())


def _terms_use(discrepancy: Discrepancy, side: Side, terms: Sequence[str], name: str) -> bool:
    """Whether any of these terms changes when the variable takes its value from another point."""
    if not terms:
        return False
    density, positions = side.density, discrepancy.positions[side]
    swapped = np.where(mask_of(density, [name]), np.roll(positions, 1, axis=0), positions)
    before, after = (
        density.structure.some_terms(density.values(x), terms) for x in (positions, swapped)
    )
    return bool((np.abs(before - after).sum(axis=1) > discrepancy.allows).any())


def _rewritten(discrepancy: Discrepancy) -> Iterator[Repair[Diagnosis]]:
    """One term has its scale in another convention, or gains or loses its truncation."""
    for side, other in (discrepancy.pair.sides, discrepancy.pair.sides[::-1]):
        density, terms = side.density, terms_of(discrepancy, side)
        points = density.values(discrepancy.positions[side])
        for name in density.term_names[:MOST_TERMS]:
            for variant in variants_of(density, name, _limits(side, other, name)):
                cause: Diagnosis
                if variant.power != 1:
                    is_prior = name in density.free
                    cause = OtherScale(side.title, name, is_prior, variant.kind, variant.power)
                else:
                    lacking = side if variant.kind == "truncated" else other
                    cause = MissingTruncation(lacking.title, name)
                # The other model's repair, with the reciprocal power, is the same slip.
                slip = frozenset([variant.power, 1 / variant.power]), type(cause)
                left = partial(_with_variant, discrepancy, side, terms[name], variant, points)
                yield _repair(discrepancy, cause, slip, left)


def _repeated(discrepancy: Discrepancy) -> Iterator[Repair[Diagnosis]]:
    """One model counts a term a whole number of times as often as the other."""
    ratio = discrepancy.ratio - discrepancy.ratio.mean()
    for side in discrepancy.pair.sides:
        for name, term in terms_of(discrepancy, side).items():
            excess = np.float64((centred := term - term.mean()) @ ratio / (centred @ centred))
            # This model has the term k times as often if `excess` is 1 − 1/k, and 1/k if 1 − k.
            for times, more in ((1 / (1 - excess), side.title), (1 - excess, OTHER[side.title])):
                if np.isfinite(times) and (count := round(times)) > 1:
                    share = 1 - 1 / count if more == side.title else 1 - count
                    works = partial(
                        discrepancy.difference.is_removed, discrepancy.ratio - share * term
                    )
                    cause = RepeatedTerm(more, name, name in side.density.free, count)
                    yield Repair(cause, RepeatedTerm, works)


def _wishart(discrepancy: Discrepancy) -> Iterator[Repair[Diagnosis]]:
    for side in discrepancy.pair.sides:
        points, sign = side.density.values(discrepancy.positions[side]), discrepancy.sign(side)
        for suspect, added in lost_fractions(side.density, points, -sign * discrepancy.ratio):
            works = partial(discrepancy.difference.is_removed, discrepancy.ratio + sign * added)
            yield Repair(Named(suspect), Named, works)


def _with_variant(
    discrepancy: Discrepancy, side: Side, term: Array, variant: Variant, points: Values
) -> Array:
    return discrepancy.ratio - term + discrepancy.sign(side) * variant.term(points)


def _limits(side: Side, other: Side, name: str) -> list[tuple[float, float]]:
    """Where the other model may truncate this term, if that model's terms cannot be seen: at the
    variable's own bounds, or for observations at numbers in the other's data, or at 0."""
    if set(other.density.free) <= set(other.density.term_names):
        return []
    if name in side.density.free:
        return [ends for ends in [bounds_of(side.density)[name]] if np.isfinite(ends).any()]
    if (observed := side.density.structure.observed.get(name)) is None:
        return []
    numbers = {0.0, *(float(x) for x in data_of(other.density).values() if not x.ndim)}
    lows = sorted((x for x in numbers if x <= observed.min()), reverse=True)[:2]
    highs = sorted(x for x in numbers if x >= observed.max())[:2]
    return list(product([-np.inf, *lows], [np.inf, *highs]))[1 : 1 + MOST_LIMITS]


def _jacobians(discrepancy: Discrepancy) -> Iterator[Repair[Diagnosis]]:
    """The difference is plus or minus the log Jacobians of some variables."""
    candidates = dict(_jacobian_candidates(discrepancy))
    total, keys = discrepancy.ratio, list(candidates)
    choices = [{key: sign} for key in keys for sign in (1, -1)]
    # Each variable's first candidate may be missing along with the others'.
    firsts = list({key[0]: key for key in reversed(keys) if key[0]}.values())
    if len(firsts) > 1:
        design = np.column_stack([np.ones(len(total)), *(candidates[key] for key in firsts)])
        rows = np.isfinite(design).all(axis=1)
        weights = np.linalg.lstsq(design[rows], total[rows])[0][1:].round()
        if set(weights) - {0} in ({1}, {-1}):
            choices.append({key: int(w) for key, w in zip(firsts, weights, strict=True) if w})
    for choice in choices:
        more = discrepancy.pair.sides[max(choice.values()) < 0]
        left = total - sum(sign * candidates[key] for key, sign in choice.items())
        works = partial(discrepancy.difference.is_removed, left)
        yield Repair(ExtraJacobian(more.title, list(choice)[::-1]), ExtraJacobian, works)


def _jacobian_candidates(discrepancy: Discrepancy) -> Iterator[tuple[tuple[str, str], Array]]:
    """Each with its variable and its transform. The last is that of the whole change of variables.
    Where a variable has a plain prior in both models, neither can have a Jacobian to forget."""
    pair, (source, target) = discrepancy.pair, discrepancy.positions.values()

    def is_plain(side: Side, name: str) -> bool:
        structure = side.density.structure
        touched = any(name in structure.variables_in(term) for term in structure.potentials)
        is_own = side.density.transform(name) == "custom" if name in side.kept else True
        return not (touched or is_own or (side.translation and name in side.translation.shapes))

    for name, values in pair.source.shown(source).items():
        if all(is_plain(side, name) for side in pair.sides):
            continue
        x = values.reshape(len(values), -1)
        ends = [bounds_of(side.density)[name] for side in pair.sides if name in side.kept]
        low, high = (
            np.max([(-np.inf, 0), *ends], axis=0)[0],
            np.min([(0, np.inf), *ends], axis=0)[1],
        )
        if not ends and ((x > 0) & (x < 1)).all():
            yield (name, "logit"), np.log(x * (1 - x)).sum(axis=1)
        if np.isfinite([low, high]).all():
            yield (name, "logit"), np.log((x - low) * (high - x)).sum(axis=1)
        if np.isfinite(low) or (x > 0).all():
            yield (name, "log"), np.log(x - (low if np.isfinite(low) else 0)).sum(axis=1)
        for side in (
            s for s in pair.sides if name in s.kept and s.density.structure.has_separate_jacobians
        ):
            jacobians = side.density.jacobians(discrepancy.positions[side])
            yield (name, f"{side.title}"), jacobians[:, side.density.free.index(name)]
    if pair.changes:
        own = [s.density.jacobians(discrepancy.positions[s]).sum(axis=1) for s in pair.sides]
        yield ("", ""), pair.log_jacobian(source, target) - own[0] + own[1]
