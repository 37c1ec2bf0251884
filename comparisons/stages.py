"""The engine's stages, for whatever a user gave: a model, a claim, an evidence, draws, or some."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from bayestwin.comparisons.backend.model import ModelDensity
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims import Entry, parse
from bayestwin.comparisons.density import DensityResult, compare_density
from bayestwin.comparisons.density.compare import undecided
from bayestwin.comparisons.density.survey import Survey
from bayestwin.comparisons.derivation import Exact, NoExactRoute, against, quickly
from bayestwin.comparisons.derivation.shown import right_answer
from bayestwin.comparisons.draws import Draws, obtain
from bayestwin.comparisons.draws.judge import LOST
from bayestwin.comparisons.draws.obtain import Run
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import EXTRAS_SHARE, Settings


@dataclass(frozen=True)
class Subject:
    """What is being checked. `exact` derives the posterior, if that is quick. It is the claim
    itself if that was `derived`. `obstacle` says why there is no claim where one was wanted."""

    case: Case
    survey: Survey | None
    entries: Sequence[Entry]
    exact: Callable[[], Exact | None]
    given: Draws | None = None
    log_weights: Any = None
    sample: bool = True
    derived: bool = False
    obstacle: str = ""


def read_claim(
    case: Case,
    source: Any,
    log_weights: Any,
    sample: bool,
    rng: np.random.Generator,
    density: ModelDensity | None = None,
) -> Subject:
    """`density` is that of the case's model, if it has been read already."""
    case = _validated(case, source, log_weights, sample)
    if case.model is None:
        draws = obtain.read(source, None)
        entries: Sequence[Entry] = parse(case.claim, obtain.variables_in(draws))
        return Subject(case, None, entries, lambda: None, draws, log_weights)
    survey = Survey(density or ModelDensity(case.model), rng)
    given = None if source is None else obtain.read(source, survey.density)
    subject = Subject(case, survey, (), cache(lambda: quickly(survey)), given, log_weights, sample)
    if case.claim is not None:
        return replace(subject, entries=parse(case.claim, survey.variables))
    try:
        exact = Exact(survey)
    except NoExactRoute as error:
        if not given and case.log_evidence is None:
            raise
        return replace(subject, exact=lambda: None, obstacle=str(error) if given else "")
    entries = parse(exact, survey.variables) if given or case.log_evidence is None else ()
    return replace(
        subject, case=replace(case, claim=exact), entries=entries, exact=lambda: exact, derived=True
    )


def check_density(subject: Subject, draws: Draws | None = None) -> DensityResult:
    """`draws` add to the places where the model's density is probed."""
    survey, case = subject.survey, subject.case
    if survey is None:
        reason = "there is no model, so the draws decide"
        return DensityResult(
            [undecided(entry, reason) for entry in subject.entries], case.log_evidence
        )
    if subject.derived and (exact := subject.exact()):
        found = DensityResult(against.as_confirmed(subject.entries, exact), case.log_evidence)
    else:
        survey = Survey(survey.density, survey.rng, draws) if draws else survey
        found = compare_density(survey, subject.entries, case.log_evidence, case.tolerance)
    # Where there will be draws anyway, bridge sampling gives the evidence a second witness.
    bridged = subject.sample and not subject.derived and _for_draws(subject, found)
    return against.settled(survey, found, subject.exact, case.tolerance, not bridged)


def obtain_draws(
    subject: Subject,
    by_density: DensityResult,
    settings: Settings,
    rng: np.random.Generator,
    progress: Callable[[str], None] = lambda _: None,
) -> Run:
    density = subject.survey.density if subject.survey else None
    open_ = [c.entry for c in by_density.comparisons if c.check.status == "skipped"]
    doubts = [
        Check(
            f"draws of {entry.title}",
            "draws",
            "doubt",
            "draws can test an unnormalised density only "
            "for one continuous number. Claim all that it depends on together, or normalise it",
        )
        for entry in open_
        if not entry.whitened_labels and not entry.distribution.normalised
    ]
    if subject.given:
        entries = [entry for entry in subject.entries if entry.whitened_labels]
        run = obtain.from_user(subject.given, subject.log_weights, density, entries, settings)
        if subject.obstacle or not (entries or doubts):
            remedy = subject.obstacle or "Give a distribution."
            detail = f"there is nothing to compare them with. {remedy}"
            doubts.append(Check("moments", "draws", "doubt", detail))
        return replace(run, checks=[*run.checks, *doubts])
    entries = _for_draws(subject, by_density)
    no_evidence = by_density.claimed is not None and by_density.evidence is None
    if not subject.sample and (open_ or no_evidence):
        what = ", ".join([entry.title for entry in open_] + ["the evidence"] * no_evidence)
        detail = f"the density alone cannot settle {what}. Draws would: leave out sample=False"
        return Run(None, checks=[Check("draws", "draws", "doubt", detail)])
    if not (subject.sample and density and (entries or no_evidence or subject.case.extras)):
        reason = next((_needless(subject, entry) for entry in subject.entries), "")
        detail = f"the density settles the claim{reason}" if subject.sample else "sample=False"
        return Run(
            None, checks=doubts or [Check("draws", "draws", "skipped", f"none were made: {detail}")]
        )
    run = obtain.from_sampler(density, entries, settings, rng, by_density.mismatched, progress)
    return replace(run, checks=[*run.checks, *doubts])


def further_checks(
    outcome: Outcome, subject: Subject, by_density: DensityResult, rng: np.random.Generator
) -> Outcome:
    """With the case's own extras, and after a mismatch the right answer."""
    found: list[Check | Exhibit] = []
    survey, settings = subject.survey, outcome.settings
    plain = any(c.check.status == "fail" and not c.entry.given for c in by_density.comparisons)
    if plain and (exact := subject.exact()):
        found.append(right_answer(exact))
    if subject.case.extras and survey and outcome.draws:
        rate = EXTRAS_SHARE * settings.false_alarm_rate
        found += subject.case.extras(
            Session(outcome.draws, rng, rate, survey.density, settings.sampler)
        )
    checks = [item for item in found if isinstance(item, Check)]
    exhibits = [item for item in found if not isinstance(item, Check)]
    return replace(outcome, checks=[*outcome.checks, *checks], exhibits=exhibits)


def _for_draws(subject: Subject, by_density: DensityResult) -> list[Entry]:
    """The entries that a sampler is run for."""
    return [
        comparison.entry
        for comparison in by_density.comparisons
        if comparison.entry.whitened_labels
        and (comparison.check.status == "skipped" or not _needless(subject, comparison.entry))
    ]


def _needless(subject: Subject, entry: Entry) -> str:
    """Why NUTS is no use as a second witness to an entry that the density has settled."""
    density = subject.survey.density if subject.survey else None
    if entry.distribution.mass_at_bounds >= LOST:
        return ", and NUTS would lose its digits at a bound"
    if density and density.awkward and not subject.derived:
        return f", and {density.awkward}"
    if entry.given:
        return ", at several values of what is given"
    return "" if entry.distribution.normalised else ", which is itself a density"


def _validated(case: Case, source: Any, log_weights: Any, sample: bool) -> Case:
    if case.model is None and source is None:
        raise ValueError("There is nothing to check the claim against: give a model, or draws.")
    if source is not None and not sample:
        raise ValueError(
            "sample=False checks the density alone: leave out draws=, or sample=False."
        )
    if source is None and log_weights is not None:
        raise ValueError("log_weights are the weights of your own draws: give draws= too.")
    if not sample and case.claim is None and case.log_evidence is None:
        raise ValueError("There is nothing to check: give a claim, or leave out sample=False.")
    if not (isinstance(case.tolerance, int | float) and 0 <= case.tolerance < 1):
        raise ValueError(f"tolerance is {case.tolerance!r}: give a number from 0 up to 1.")
    if case.log_evidence is None:
        return case
    evidence = np.ravel(case.log_evidence)
    if evidence.size != 1 or evidence.dtype.kind not in "fi" or not np.isfinite(evidence[0]):
        raise ValueError(f"log_evidence is {case.log_evidence!r}: give one finite number.")
    return replace(case, log_evidence=float(evidence[0]))
