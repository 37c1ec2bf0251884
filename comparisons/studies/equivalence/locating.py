"""Where a difference between two log densities lies: in which variables, and in which terms."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import mask_of
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.findings.equivalence import DependsOn, DifferingTerms
from bayestwin.comparisons.studies.equivalence.densities import Discrepancy
from bayestwin.comparisons.studies.equivalence.sides import Side

# A variable is swapped between so many pairs of points. Arrays up to this size are also tried
# element by element.
PAIRS, MOST_ELEMENTS = 4, 30
# At a new point the round-off has not been measured, so a change must be this many times what is
# allowed at the two that it was made from.
OVER_ALLOWED = 10


def variables(discrepancy: Discrepancy) -> DependsOn:
    """Those that change the difference when they alone take their values from another point."""
    source, target = discrepancy.pair.sides
    side = target if target.is_direct else source
    density, count = side.density, len(discrepancy.ratio)
    own = np.unique(np.linspace(0, count - 2, PAIRS).astype(int))
    own, others = np.append(own, count - 1), np.append(np.roll(own, -1), 0)
    base, donors = discrepancy.positions[side][own], discrepancy.positions[side][others]
    allowed = OVER_ALLOWED * (discrepancy.allows[own] + discrepancy.allows[others])

    def changes(masks: np.ndarray) -> np.ndarray:
        moved = np.where(masks[:, None], donors, base).reshape(-1, base.shape[1])
        after = discrepancy.ratio_at(side, moved).reshape(len(masks), -1)
        return np.asarray((np.abs(after - discrepancy.ratio[own]) > allowed).any(axis=1))

    def elements(name: str) -> list[str]:
        masks, titles = np.eye(base.shape[1], dtype=bool)[mask_of(density, [name])], []
        if not 1 < len(masks) <= MOST_ELEMENTS or (matter := changes(masks)).all():
            return [name]
        before = density.values(base)[name].reshape(len(base), -1)
        for mask in masks[matter]:
            after = density.values(np.where(mask, donors, base))[name].reshape(len(base), -1)
            if len(moved := np.flatnonzero((after != before).any(axis=0))) != 1:
                return [name]
            titles.append(labels(name, density.shapes[name])[moved[0]])
        return titles or [name]

    matter = changes(np.array([mask_of(density, [name]) for name in side.kept]))
    names = [name for name, matters in zip(side.kept, matter, strict=True) if matters]
    return DependsOn(
        names,
        labels=[label for name in names for label in elements(name)],
        others=[name for name in side.kept if name not in names],
    )


def terms_of(discrepancy: Discrepancy, side: Side) -> dict[str, Array]:
    """Each term as it is in the difference."""
    density = side.density
    terms = density.terms(density.values(discrepancy.positions[side]))
    return dict(zip(density.term_names, discrepancy.sign(side) * terms.T, strict=True))


def terms(discrepancy: Discrepancy) -> Iterator[DifferingTerms]:
    """The fewest groups of terms that account for the whole difference. Terms with one name are a
    group. So are the other priors, with the Jacobian, and the other terms of the likelihood."""
    sides = sorted(discrepancy.pair.sides, key=lambda side: side.title)
    if not all(set(side.density.free) <= set(side.density.term_names) for side in sides):
        return
    own = [terms_of(discrepancy, side) for side in sides]
    hidden = {
        term
        for side in sides
        for term in side.density.term_names
        if set(side.extra) & set(side.density.structure.variables_in(term))
    }
    priors = {name for side in sides for name in side.density.free}
    paired = [name for name in own[0] if name in own[1] and name not in hidden]
    groups: dict[tuple[Sequence[str], Sequence[str]], Array] = {
        ((name,), (name,)): own[0][name] + own[1][name] for name in paired
    }
    alone = [[name for name in each if name not in paired] for each in own]
    data = [tuple(n for n in each if n not in priors and n not in hidden) for each in alone]
    if all(data):
        groups[data[0], data[1]] = np.sum([own[i][k] for i in (0, 1) for k in data[i]], axis=0)
        alone = [[name for name in alone[i] if name not in data[i]] for i in (0, 1)]
    total = discrepancy.ratio
    groups[tuple(alone[0]), tuple(alone[1])] = total - sum(groups.values())
    is_constant = discrepancy.difference.is_removed
    single = [key for key, part in groups.items() if is_constant(total - part)]
    differing = single[:1] or [k for k, part in groups.items() if not is_constant(part)]
    if differing and all(first or second for first, second in differing):
        yield DifferingTerms(differing, priors, is_all=len(differing) == len(groups))
