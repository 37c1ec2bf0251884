"""The opening sentence and the hints for a comparison of two models."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.checks import Check, decide, findings_in
from bayestwin.comparisons.density.difference import WIDEST
from bayestwin.comparisons.explain.hints import ROOM
from bayestwin.comparisons.findings.equivalence import (
    DensitiesAtPoints,
    DerivedMoments,
    Diagnosis,
    TwoLengths,
)
from bayestwin.comparisons.findings.slips import Remark, Suspect
from bayestwin.comparisons.words import as_bound, capitalised, listed

# A difference is shown if it is at least this many times its Monte Carlo error.
CLEAR = 3
# Nor is it shown if it is less than this fraction of the other kind.
MINOR = 0.01


def summary(
    checks: Sequence[Check], names: Sequence[str], offset: float | None, has_evidence: bool
) -> str:
    """Unless the models have an evidence, their densities may leave out constants."""
    verdict, cause = decide(checks)
    subject = f"posterior of {listed(names, 8)}"
    if verdict == "inconclusive":
        return f"The checks could not tell whether the two models have the same {subject}."
    if cause == "model":
        return "One of the models contradicts itself."
    if verdict == "disagree":
        by = "The draws show that the" if cause == "unknown" else "The"
        return f"{by} two models do not have the same {subject}."
    text = f"The two models have the same {subject}."
    if offset is not None:
        limit, compared = checks[0].limit or 0, findings_in(checks, DensitiesAtPoints)[0]
        whose = "Allowing for the change of variables, their" if compared.has_jacobian else "Their"
        text += (
            f" {whose} log densities match to within {as_bound(limit)} at all "
            f"{compared.points:,} points tested"
        )
        if abs(offset) <= 10 * limit:
            return f"{text}."
        size = (
            f"the first is {'higher' if offset > 0 else 'lower'} by a constant, {abs(offset):.6g}"
        )
        if has_evidence:
            return f"{text}, except that {size}. Their log evidences differ by that constant."
        return (
            f"{text}, except that {size}. Their log evidences as written differ by that, but a "
            "Stan program may leave constants out."
        )
    for check in checks:
        if check.topic is DerivedMoments and check.status == "pass":
            text += f" Their derived means and sds match to within {as_bound(check.limit or 0)} sd."
    return f"{text} Draws from both rule out {findings_in(checks, TwoLengths)[0].resolution}."


def hints(checks: Sequence[Check], diagnoses: Sequence[Diagnosis]) -> Iterator[Remark]:
    remarks = [diagnosis.remark() for diagnosis in diagnoses]
    yield from remarks
    has_cause = any(isinstance(remark, Suspect) for remark in remarks)
    for check in (check for check in checks if check.status == "fail"):
        if check.cause == "model":
            yield check.sentence
        elif not isinstance(check.finding, DensitiesAtPoints):
            yield f"{capitalised(check.detail)}."
        is_measured = isinstance(check.finding, DensitiesAtPoints | DerivedMoments)
        if is_measured and (room := ROOM * (check.value or 1)) < WIDEST and not has_cause:
            yield (
                "The difference is small. If it comes from rounded numbers, from jitter or from an "
                f"approximation, and you accept that, pass tolerance={room:.0e}."
            )


def distances(labels: Sequence[str], means: Array, sds: Array, unhealthy: Sequence[str]) -> str:
    """`means` has the shifts in sd and their errors as rows, and `sds` the same for the ratios of
    the sds less 1."""
    (i, clear_mean), (j, clear_sd) = map(_largest, (means, sds))
    sizes = np.nan_to_num(np.abs([means[0, i] * clear_mean, sds[0, j] * clear_sd]))
    clear_mean, clear_sd = sizes > MINOR * sizes.max()
    parts = []
    if clear_mean:
        way = "higher" if means[0, i] > 0 else "lower"
        parts.append(f"the mean of {labels[i]} is {abs(means[0, i]):.2g} sd {way}")
    if clear_sd:
        parts.append(
            f"the sd of {labels[j]} is {1 + sds[0, j]:.3g} times as large"
            if abs(sds[0, j]) > 0.05
            else (
                f"the sd of {labels[j]} is {100 * abs(sds[0, j]):.2g}% "
                f"{'larger' if sds[0, j] > 0 else 'smaller'}"
            )
        )
    if parts:
        text = f"The posteriors are this far apart: in the second model, {' and '.join(parts)}."
    else:
        bound = np.nanmax(np.abs(means[0]) + CLEAR * means[1], initial=0)
        text = f"The posteriors are close: no mean differs by more than about {bound:.1g} sd."
    if unhealthy:
        text += f" That is rough, since the chains of the {unhealthy[0]} model did not mix."
    return text


NO_DISTANCES = "To learn how far apart the posteriors are, call again without sample=False."


def _largest(rows: Array) -> tuple[int, bool]:
    sizes = np.nan_to_num(np.abs(rows[0]) - CLEAR * rows[1], nan=-np.inf)
    return int(sizes.argmax()), bool(sizes.max() > 0)
