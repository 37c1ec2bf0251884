"""Naming a slip by regressing log q on the model's own terms.

The right posterior takes every log prior and log likelihood once. If log q is fitted exactly with
some other weight on one of them, that weight is the slip.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backend.model import ModelDensity
from bayestwin.comparisons.density.probes import Probes
from bayestwin.comparisons.hints.constants import ModelConstants

# The fraction of the difference that a fit may leave. The second allows for numbers typed to two
# or three digits, and is accepted only if the weight is also one that a known slip produces.
EXACT, ROUNDED = 1e-5, 1e-2
# Writing v for the variance σ² weights a Gaussian term by σ²/v, a power of σ.
POWERS = {
    1: "was a standard deviation used as a variance?",
    -2: "was a variance used as a standard deviation?",
    4: "was a precision used as a variance, or a variance as a precision?",
    6: "was a precision used as a standard deviation?",
    3: "was a standard deviation used as a precision?",
    2: "was its variance, {variance:.4g}, left out?",
}


@dataclass(frozen=True)
class WeightedTerm:
    title: str
    column: Array
    sd: float | None
    is_prior: bool


def name_weights(density: ModelDensity, probes: Probes, constants: ModelConstants) -> list[str]:
    """The simplest exact account of the mismatch, or nothing."""
    with np.errstate(invalid="ignore"):
        excess = probes.claim - probes.model
        gap = probes.spread(excess)
        for column, sentence in _fixed_slips(density, probes, constants):
            if probes.spread(excess - column) <= ROUNDED * gap < np.inf:
                return [sentence]
    if not np.isfinite(gap):
        return []
    singles, groups = _terms(density, probes, constants)
    for candidates in (groups, singles):
        if alone := [s for term in candidates if (s := _account([term], probes, excess, gap))]:
            return [alone[0], *(f"Equally, {s[0].lower()}{s[1:]}" for s in alone[1:3])]
    for terms in (groups or singles, singles):
        # With as many weights as the family has parameters, anything would fit.
        free = len(terms) > probes.values.shape[1]
        if len(terms) > 1 and (joint := _account(terms, probes, excess, gap, must_name=free)):
            return [joint]
    return []


def _account(
    terms: Sequence[WeightedTerm],
    probes: Probes,
    excess: Array,
    gap: float,
    must_name: bool = False,
) -> str | None:
    columns, rows = np.column_stack([term.column for term in terms]), probes.usable
    if rows.sum() < 2 * len(terms) + 4:
        return None
    centred = columns[rows] - columns[rows].mean(axis=0)
    slopes = np.linalg.lstsq(centred, excess[rows] - excess[rows].mean())[0]
    with np.errstate(invalid="ignore"):
        left = probes.spread(excess - columns @ slopes) / gap
    blur = max(10 * left, 1e-6)
    changed = [(t, 1 + s) for t, s in zip(terms, slopes, strict=True) if abs(s) > blur]
    if left > ROUNDED or not changed or min(weight for _, weight in changed) < -blur:
        return None
    questions = [_question(term, weight, blur) for term, weight in changed]
    if (must_name or left > EXACT) and not all(questions):
        return None
    return " ".join(
        f"Your formula weights {term.title} by {weight if weight > 1e-7 else 0:.4g}"
        + (f": {question}" if question else _as_variance(term, weight))
        for (term, weight), question in zip(changed, questions, strict=True)
    )


def _question(term: WeightedTerm, weight: float, blur: float) -> str:
    def near(value: float) -> bool:
        return abs(weight - value) < min(blur * max(1, value), 0.03 * value)

    asked = []
    if abs(weight) < 1e-7:
        return "was it dropped from the formula, or is it in the model by mistake?"
    if term.sd:
        asked = [
            question.format(variance=term.sd**2)
            for power, question in POWERS.items()
            if near(term.sd**power)
        ]
    for twice, side in ((2, "your formula"), (0.5, "the model")):
        if near(twice):
            asked.append(f"does {side} count {'it' if term.is_prior else 'the data'} twice?")
    return " Or ".join(asked)


def _as_variance(term: WeightedTerm, weight: float) -> str:
    if not term.sd:
        return ", where the model weights it by 1."
    return f", as if its variance were {term.sd**2 / weight:.4g} and not {term.sd**2:.4g}."


def _terms(
    density: ModelDensity, probes: Probes, constants: ModelConstants
) -> tuple[list[WeightedTerm], list[WeightedTerm]]:
    """The terms that vary over the probes: one by one, and as one prior and one likelihood."""
    varying = {
        name: column
        for name, column in zip(density.term_names, probes.terms.T, strict=True)
        if np.ptp(column[probes.usable]) > 0
    }
    singles, groups = [], []
    for is_prior, kind, link in ((True, "prior", "on"), (False, "likelihood", "of")):
        names = [name for name in varying if (name in density.free) == is_prior]
        sds = {constants.sd.get(name) for name in names}
        for name in names:
            title = f"the {kind} {link} {name}" if len(names) > 1 or is_prior else f"the {kind}"
            singles.append(WeightedTerm(title, varying[name], constants.sd.get(name), is_prior))
        if names:
            total = np.sum([varying[name] for name in names], axis=0)
            groups.append(
                WeightedTerm(f"the {kind}", total, sds.pop() if len(sds) == 1 else None, is_prior)
            )
    return singles, [] if len(groups) == len(singles) else groups


def _fixed_slips(
    density: ModelDensity, probes: Probes, constants: ModelConstants
) -> Iterator[tuple[Array, str]]:
    """What certain slips would add to log q, each with its description."""
    names = [
        n
        for n, column in zip(density.free, probes.jacobians.T, strict=True)
        if np.ptp(column[probes.usable].tolist() or [0])
    ]
    if names:
        jacobian, listed = probes.jacobians.sum(axis=1), ", ".join(names)
        slip = (
            f"Jacobian of the transform that makes {listed} unconstrained: was the prior or the "
            "density written on the wrong scale (log or logit), or is an exponent off by one?"
        )
        yield -jacobian, f"Your formula lacks the {slip}"
        yield jacobian, f"Your formula has an extra {slip}"
    points = density.values(probes.positions, density.free)
    for name, mean in constants.mean.items():
        index = density.free.index(name)
        moved = density.terms(density.positions(points | {name: points[name] + mean}))[0]
        slip = (
            f"Your formula is the posterior for a prior mean of 0 on {name}, but the model's is "
            "not 0: was the prior mean dropped?"
        )
        yield moved[:, index] - probes.terms[:, index], slip
    for name, (scale, power) in constants.scale.items():
        change = power * (1 / scale - scale) * points[name] ** power
        slip = (
            f"Your formula is the posterior for a prior on {name} with its rate and scale "
            "exchanged: was a rate used as a scale?"
        )
        yield change.reshape(len(change), -1).sum(axis=1), slip
