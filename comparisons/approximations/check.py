"""From a case that has a `method` to its outcome."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.approximations import objectives, points, quality, reading, variational
from bayestwin.comparisons.approximations.factors import Layout, factors_of
from bayestwin.comparisons.approximations.judging import Judged, in_doubt
from bayestwin.comparisons.backends.capabilities import confirm_with_library
from bayestwin.comparisons.backends.coordinates import is_tied
from bayestwin.comparisons.backends.deadline import OutOfTime, require_time, within
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check, Estimate, Status, decide
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.parsing import Variables, parse, parts_of
from bayestwin.comparisons.explain.evidence import by_size
from bayestwin.comparisons.findings.approximations import NotIntegrated, OwnEvidence, TooMuchWork
from bayestwin.comparisons.findings.slips import Slip, Suspect
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.words import as_bound, listed, percent

# What each method's claim is called, and what it means by a log evidence.
METHODS = {
    "mode": ("a mode", None),
    "laplace": ("Laplace's approximation", "Laplace's estimate"),
    "variational": ("a variational optimum", "the bound"),
    "em": ("the step that EM takes", None),
}
# The most numbers in a mode, and the most work for one set of its second differences.
MOST_NUMBERS, MOST_WORK = 200, 1e10
# A log evidence that is known less well than this is not judged.
WIDEST_EVIDENCE = 0.02


@np.errstate(all="ignore")
def run_approximation(name: str, case: Case, settings: Settings) -> Outcome:
    _require_valid(case)
    settings, rng = settings.for_approximation(), np.random.default_rng(settings.seed)
    with isolated():
        density = _without_predictions(density_of(case.model), case)
        try:
            with within(settings.max_seconds):
                judged, moments = _judged(case, density, settings, rng)
        except OutOfTime:
            require_time()
            judged, moments = Judged([in_doubt(TooMuchWork("approximation"))]), {}
    checks, remarks = list(judged.checks), list(judged.remarks)
    if case.log_evidence is not None:
        checks.append(_of_evidence(case, judged.evidence, settings))
        if checks[-1].status == "fail" and judged.evidence and not remarks:
            remarks.append(by_size(case.log_evidence, judged.evidence.value, checks[-1].limit or 0))
    meaning = _meaning(case, checks, settings)
    outcome = Outcome(
        name,
        settings,
        case,
        checks,
        remarks,
        (),
        entries=judged.entries,
        meaning=meaning,
        density=density,
    )
    if outcome.verdict != "agree":
        return outcome
    return replace(outcome, completion=partial(_with_quality, moments, judged.evidence))


def _judged(
    case: Case, density: Density, settings: Settings, rng: np.random.Generator
) -> tuple[Judged, quality.Moments]:
    if case.method == "variational":
        judged = _variational(case, density, settings, rng)
        if judged.remarks and not case.given and _is_laplace(case, density, settings, rng):
            suspect = Suspect.of("The claim is Laplace's approximation", Slip.LAPLACE)
            judged = replace(judged, remarks=[judged.remarks[0], suspect])
        return judged, {}
    variables, entries = Variables(density.shapes, "model", density.integers), []
    if case.method == "laplace":
        entries = parse(case.claim, objectives.Near(density, rng, {}).variables)
        _require_definite(entries, density)
        entry, origin = reading.centre_of(entries, density)
    else:
        entry, origin = reading.as_whole_variables(
            *reading.numbers_in("claim", case.claim, variables), density
        )
    moments = {} if entries else {k: (x, np.nan) for k, x in zip(entry.labels, origin, strict=True)}
    part = f"{'EM step' if case.method == 'em' else 'mode'} of {listed(entry.names, 4)}"
    others = [name for name in density.free if name not in entry.names]
    near = _earlier(case, entry, variables, density) if case.method == "em" else origin
    point = entry.put(density.values(density.start[None], entry.names), near[None])
    exploration, chart = (
        objectives.Near(density, rng, point),
        objectives.Chart.of(density, entry, origin),
    )
    build = objectives.of_em_step if case.method == "em" else objectives.marginal
    if (objective := build(exploration, chart)) is None:
        return Judged([in_doubt(NotIntegrated(part, others))], (), entries), moments
    if len(chart.free) > MOST_NUMBERS or len(chart.free) ** 2 * objective.cost > MOST_WORK:
        return Judged([in_doubt(TooMuchWork(part))], (), entries), moments
    claim = points.Claim(objective, density, part, settings, is_iterated=case.method != "em")
    return points.of_laplace(claim, entries) if entries else points.of_point(claim), moments


def _variational(
    case: Case, density: Density, settings: Settings, rng: np.random.Generator
) -> Judged:
    variables, layout = objectives.Near(density, rng, {}).variables, Layout(density)
    given, base, fixed = case.given or {}, layout.start.copy(), np.zeros(0, int)
    if numbers := {key: value for key, value in given.items() if reading.is_numbers(value)}:
        entry, values = reading.numbers_in(
            "given", numbers, Variables({k: density.shapes[k] for k in density.free})
        )
        fixed = layout.columns(entry)
        base[fixed] = values
    held = {key: value for key, value in given.items() if key not in numbers}
    factors = factors_of(
        parse(case.claim, variables), parse(held, variables) if held else (), fixed, layout
    )
    judged = variational.judge(factors, layout, base, settings, rng)
    centre = base.copy()
    for piece in (piece for x in factors if not x.entry.given for piece in x.pieces):
        centre[piece.columns] = piece.blocks.draw(
            np.full((1, piece.blocks.count, piece.blocks.uniforms), 0.6)
        )[0]
    if confirm_with_library(density, density.positions(layout.points(centre[None]))):
        return judged
    return variational.judge(factors, layout, base, settings, rng)


def _is_laplace(case: Case, density: Density, settings: Settings, rng: np.random.Generator) -> bool:
    """Where the posterior is Gaussian, mean field's slips give Laplace's marginals by chance."""
    with suppress(ValueError):
        judged = _judged(replace(case, method="laplace"), density, settings, rng)[0]
        is_joint = len(judged.entries) == 1 and judged.entries[0].distribution.joint
        return decide(judged.checks)[0] == "agree" and (is_joint or len(density.start) == 1)
    return False


def _earlier(case: Case, entry: Entry, variables: Variables, density: Density) -> Array:
    """The numbers from which a step of EM starts."""
    if set(entry.names) == set(density.free):
        raise ValueError(
            "The claim names every variable, so EM has no others to take an expectation over. "
            'Write the latent variables into the model, or use method="mode".'
        )
    earlier, values = reading.as_whole_variables(
        *reading.numbers_in("given", case.given, variables), density
    )
    if earlier.names != entry.names:
        raise ValueError(
            f"given has {listed(earlier.names)}, and the claim has {listed(entry.names)}. Give the "
            "same variables in both: before the step, and after it."
        )
    point = earlier.put(density.values(density.start[None]), values[None])
    if not np.isfinite(density.positions(point)).all():
        raise ValueError(
            "given lies on a bound of the model or beyond it. Start the step from inside."
        )
    return values


def _without_predictions(density: Density, case: Case) -> Density:
    """Variables that nothing depends on, and that the user has not named, integrate to 1.
    In EM they are missing data, and so change the step."""
    if case.method == "em":
        return density
    keys = [key for each in (case.claim, case.given) if isinstance(each, Mapping) for key in each]
    named = [part.name for key in keys for part in parts_of(key, Variables(density.shapes))]
    spare = density.structure.integrable(named) if named else []
    return density.structure.without(spare) or density


def _of_evidence(case: Case, true: Estimate | None, settings: Settings) -> Check:
    """A claim that is within the resolution of the optimum may move it by about as much."""
    assert case.log_evidence is not None and case.method
    title = METHODS[case.method][1] or ""
    if true is None:
        return Check.of("evidence", "doubt", OwnEvidence(title, case.log_evidence, np.nan))
    gap = abs(case.log_evidence - true.value)
    limit = true.error + settings.mean_resolution + 4 * case.log_evidence_error
    status: Status = "fail" if gap > limit else "pass" if true.error < WIDEST_EVIDENCE else "doubt"
    return Check.of(
        "evidence", status, OwnEvidence(title, case.log_evidence, true.value), gap, limit
    )


def _meaning(case: Case, checks: list[Check], settings: Settings) -> str:
    assert case.method
    (what, evidence), verdict = METHODS[case.method], decide(checks)[0]
    own = {check.status for check in checks if check.kind != "evidence"}
    if verdict == "inconclusive":
        return (
            f"The claim is {what}, but its log evidence could not be checked."
            if own == {"pass"}
            else f"The checks could not tell whether the claim is {what}."
        )
    if verdict == "disagree":
        return (
            f"The claim is {what}, but its log evidence is not {evidence}."
            if own == {"pass"}
            else f"The claim is not {what}."
        )
    text = f"The claim is {what}, to within {settings.mean_resolution:g} sd"
    text += f" and {percent(settings.variance_resolution)} in a variance." if evidence else "."
    if case.log_evidence is not None:
        text += f" Its log evidence is {evidence}, to within {as_bound(checks[-1].limit or 0)}."
    return text


@np.errstate(all="ignore")
def _with_quality(moments: quality.Moments, evidence: Estimate | None, outcome: Outcome) -> Outcome:
    assert outcome.density and outcome.case and outcome.case.method
    with isolated():
        exact = quality.posterior_of(outcome.density, outcome.settings.seed)
        if exact is None:
            return replace(outcome, meaning=f"{outcome.meaning} {quality.NO_POSTERIOR}")
        # With some numbers held still, the bound is of another posterior.
        is_whole = not any(map(reading.is_numbers, (outcome.case.given or {}).values()))
        if outcome.case.method == "variational" and not is_whole:
            return outcome
        value = evidence.value if evidence else None
        said = quality.sentences(
            moments or quality.moments_of(outcome.entries), exact, value, outcome.case.method
        )
        exhibits = [*filter(None, [quality.picture(moments, exact)]), *outcome.exhibits]
        return replace(
            outcome, meaning=" ".join([outcome.meaning, *said]), derived=exact, exhibits=exhibits
        )


def _require_definite(entries: list[Entry], density: Density) -> None:
    for entry in entries:
        if not (entry.distribution.has_density or any(is_tied(density, k) for k in entry.names)):
            raise ValueError(
                f"The covariance of {entry.title} is singular. Give one that is positive definite."
            )


def _require_valid(case: Case) -> None:
    if case.method not in METHODS:
        raise ValueError(f"method is {case.method!r}: choose from {', '.join(METHODS)}.")
    if case.given is not None and not isinstance(case.given, Mapping):
        raise ValueError(f"given is a {type(case.given).__name__}: give a dict, as for the claim.")
    if case.method == "em" and not case.given:
        raise ValueError("A step of EM starts from some numbers: give those as given=.")
    if case.given and case.method in ("mode", "laplace"):
        raise ValueError(
            f'method="{case.method}" takes no given=: it integrates the other variables out. To '
            "hold one still, write its value into the model."
        )
    if case.log_evidence is not None and not METHODS[case.method][1]:
        raise ValueError(f'method="{case.method}" estimates no evidence: leave out log_evidence.')
