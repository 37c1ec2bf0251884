"""Slips in a conjugate update, where each parameter is the prior's plus the data's."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.derivation.families import regress
from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.sufficient import FamilyParameter
from bayestwin.comparisons.explain.suspect import Suspect

RANK = 3
# Observations add the same if their parts differ by less than this fraction.
EVEN = 1e-3


def causes(mismatch: Mismatch) -> Iterator[Suspect]:
    fit = mismatch.family
    if not (fit and fit.claim_fits and mismatch.points):
        return
    density = mismatch.density
    shapes = {**density.shapes, **{k: np.shape(v) for k, v in mismatch.constants.observed.items()}}
    children = [shapes[n] for n in mismatch.terms if n in shapes and n not in mismatch.entry.names]
    counts = sorted({int(n) for shape in children for n in (*shape[:1], np.prod(shape))} - {0, 1})
    slips = [dict(_slips(p, counts, _is_even(mismatch, p))) for p in fit.parameters]
    numbered = range(len(slips))
    for question in dict.fromkeys(question for each in slips for question in each):
        for chosen in (c for size in (1, 2) for c in combinations(numbered, size)):
            if not all(question in slips[i] for i in chosen):
                continue
            changes = {i: slips[i][question] for i in chosen}
            tried = [changes]
            if fit.family and fit.family.name == "Beta" and chosen == (0,):
                tried.append({0: changes[0], 1: -changes[0]})  # Failures are n less the successes.
            if any(
                mismatch.reproduced_by(
                    np.sum([fit.parameters[i].statistics @ c for i, c in each.items()], axis=0)
                )
                for each in tried
            ):
                yield Suspect(_finding([fit.parameters[i] for i in chosen]), question)
                break


def _is_even(mismatch: Mismatch, parameter: FamilyParameter) -> bool:
    """Whether every observation adds the same to the parameter. If half of them are censored and
    add nothing, the sum is n/2 only by coincidence."""
    probes, fit, structure = mismatch.comparison.probes, mismatch.family, mismatch.density.structure
    assert probes and fit
    if parameter.model.size > 1:
        return True
    design = np.hstack([each.statistics for each in fit.parameters])
    rows = probes.usable & np.isfinite(design).all(axis=1)
    column = np.cumsum([p.statistics.shape[1] for p in fit.parameters])[
        [p is parameter for p in fit.parameters].index(True)
    ]
    slopes = []
    for name in mismatch.terms.keys() - set(mismatch.entry.names):
        each = structure.pointwise(probes.points, name).reshape(len(design), -1)[rows]
        slopes += list(
            regress(design[rows], np.column_stack([probes.model[rows], each]))[0][column - 1, 1:]
        )
    return bool(slopes and np.ptp(slopes) <= EVEN * np.abs(slopes).max())


def _slips(
    parameter: FamilyParameter, counts: list[int], is_even: bool
) -> Iterator[tuple[str, Array]]:
    """Each question, and what that slip would add to the parameter."""
    data, prior = parameter.model - parameter.prior, parameter.prior + parameter.offset
    for n in counts:
        if np.allclose(data, n / 2):
            if not is_even:
                continue
            yield "was n used for n/2?", data
            yield "was n − 1 used for n?", -data / n
        elif parameter.name == "precision" or np.allclose(data, n):
            yield "was n/2 used for n?", -data / 2
            yield "was n − 1 used for n?", -data / n
            yield "was n used for n − 1?", data / (n - 1)
            yield "was n left out?", data / n - data
        else:
            yield "was a mean used for a sum?", data / n - data
            yield "was a sum used for a mean?", data * (n - 1)
    if parameter.name in ("scale", "rate"):
        yield "was a factor of ½ dropped?", data
    if "mean" in parameter.name:
        yield "was the prior mean dropped?", -prior
    else:
        yield (
            f"was the prior's {'precision' if parameter.name == 'precision' else 'count'} dropped?",
            -prior,
        )
    yield "is a sign wrong?", -2 * data


def _finding(parameters: list[FamilyParameter]) -> str:
    if all(parameter.model.size == 1 for parameter in parameters):
        return "In your formula, " + " and ".join(
            f"{'' if len(p.name) == 1 else 'the '}{p.name} is {p.claim[0] + p.offset:.6g} where "
            f"the model's is {p.model[0] + p.offset:.6g}"
            for p in parameters
        )
    return f"Your formula differs only in the {' and '.join(p.name for p in parameters)}"
