"""Slips in a conjugate update, where each parameter is the prior's plus the data's."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.derivation.families import regress
from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.repairs import Repair
from bayestwin.comparisons.explain.sufficient import FamilyParameter
from bayestwin.comparisons.findings.slips import Slip, Suspect

RANK = 3
# Observations add the same if their parts differ by less than this fraction.
EVEN = 1e-3


def repairs(mismatch: Mismatch) -> Iterator[Repair[Suspect]]:
    fit = mismatch.family
    if not (fit and fit.claim_fits and mismatch.points):
        return
    density = mismatch.density
    shapes = {**density.shapes, **{k: np.shape(v) for k, v in mismatch.constants.observed.items()}}
    children = [shapes[n] for n in mismatch.terms if n in shapes and n not in mismatch.entry.names]
    counts = sorted({int(n) for shape in children for n in (*shape[:1], np.prod(shape))} - {0, 1})
    slips = [dict(_slips(p, counts, _is_even(mismatch, p))) for p in fit.parameters]
    numbered = range(len(slips))
    for slip in dict.fromkeys(slip for each in slips for slip in each):
        for chosen in (c for size in (1, 2) for c in combinations(numbered, size)):
            if not all(slip in slips[i] for i in chosen):
                continue
            changes = {i: slips[i][slip] for i in chosen}
            tried = [changes]
            if fit.family and fit.family.name == "Beta" and chosen == (0,):
                tried.append({0: changes[0], 1: -changes[0]})  # Failures are n less the successes.
            suspect = Suspect.of(
                _finding([fit.parameters[i] for i in chosen]),
                slip,
                parameter=fit.parameters[chosen[0]].name,
            )
            for each in tried:
                added = [fit.parameters[i].statistics @ change for i, change in each.items()]
                yield mismatch.in_model(suspect, np.sum(added, axis=0))


def _is_even(mismatch: Mismatch, parameter: FamilyParameter) -> bool:
    """Whether every observation adds the same to the parameter. If half of them are censored and
    add nothing, the sum is n/2 only by coincidence."""
    tested, fit, structure = mismatch.tested, mismatch.family, mismatch.density.structure
    assert tested and fit and mismatch.points
    if parameter.model.size > 1:
        return True
    design = np.hstack([each.statistics for each in fit.parameters])
    rows = tested.usable & np.isfinite(design).all(axis=1)
    column = np.cumsum([p.statistics.shape[1] for p in fit.parameters])[
        [p is parameter for p in fit.parameters].index(True)
    ]
    slopes = []
    for name in mismatch.terms.keys() - set(mismatch.entry.names):
        each = structure.pointwise(mismatch.points, name).reshape(len(design), -1)[rows]
        slopes += list(
            regress(design[rows], np.column_stack([tested.log_p[rows], each]))[0][column - 1, 1:]
        )
    return bool(slopes and np.ptp(slopes) <= EVEN * np.abs(slopes).max())


def _slips(
    parameter: FamilyParameter, counts: list[int], is_even: bool
) -> Iterator[tuple[Slip, Array]]:
    """Each slip, and what it would add to the parameter."""
    data, prior = parameter.model - parameter.prior, parameter.prior + parameter.offset
    for n in counts:
        if np.allclose(data, n / 2):
            if not is_even:
                continue
            yield Slip.N_FOR_HALF_N, data
            yield Slip.N_LESS_1_FOR_N, -data / n
        elif parameter.name == "precision" or np.allclose(data, n):
            yield Slip.HALF_N_FOR_N, -data / 2
            yield Slip.N_LESS_1_FOR_N, -data / n
            yield Slip.N_FOR_N_LESS_1, data / (n - 1)
            yield Slip.N_LEFT_OUT, data / n - data
        else:
            yield Slip.MEAN_FOR_SUM, data / n - data
            yield Slip.SUM_FOR_MEAN, data * (n - 1)
    if parameter.name in ("scale", "rate"):
        yield Slip.HALF_DROPPED, data
    if "mean" in parameter.name:
        yield Slip.PRIOR_MEAN_DROPPED, -prior
    elif parameter.name == "precision":
        yield Slip.PRIOR_PRECISION_DROPPED, -prior
    elif parameter.name in ("scale", "rate"):
        yield Slip.PRIOR_PART_DROPPED, -prior
    else:
        yield Slip.PRIOR_COUNT_DROPPED, -prior
    yield Slip.SIGN, -2 * data


def _finding(parameters: list[FamilyParameter]) -> str:
    if all(parameter.model.size == 1 for parameter in parameters):
        return "In your formula, " + " and ".join(
            f"{'' if len(p.name) == 1 else 'the '}{p.name} is {p.claim[0] + p.offset:.6g} where "
            f"the model's is {p.model[0] + p.offset:.6g}"
            for p in parameters
        )
    return f"Your formula differs only in the {' and '.join(p.name for p in parameters)}"
