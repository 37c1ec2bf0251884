"""The engine's steps, for whatever a user gave: a model, a claim, an evidence, draws, or some."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check, Finding, decide
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.parsing import parse
from bayestwin.comparisons.consistency.halves import against_itself
from bayestwin.comparisons.density.evidence import ClaimedEvidence
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.one_entry import holds_at, undecided
from bayestwin.comparisons.density.prior_mass import PriorMass
from bayestwin.comparisons.density.whole_claim import DensityResult, compare_density, not_searched
from bayestwin.comparisons.derivation import against
from bayestwin.comparisons.derivation.exact import Exact, derived_prior_mass, quickly
from bayestwin.comparisons.derivation.numerical.integral import ReferenceRequest
from bayestwin.comparisons.derivation.refusals import NoExactRoute
from bayestwin.comparisons.draws import obtain, reading
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.judge import LOST
from bayestwin.comparisons.draws.obtain import SamplerRun
from bayestwin.comparisons.draws.sampler import nuts_obstacle
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.draws.trace import Groups, Trace, trace_checks
from bayestwin.comparisons.exhibits import Exhibit, require_exhibits
from bayestwin.comparisons.explain.derived import right_answer
from bayestwin.comparisons.explain.hints import explain
from bayestwin.comparisons.findings.density import NoModel
from bayestwin.comparisons.findings.draws import (
    DrawsNeeded,
    NoReference,
    NotAskedFor,
    Settled,
    SettledAndLarge,
    SettledAtBound,
    SettledConditional,
    SettledUnnormalised,
    Untestable,
)
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import (
    CHECK,
    EVIDENCE_SHARE,
    EXTRAS_SHARE,
    PREDICTIVE_SHARE,
    Progress,
    Settings,
    silently,
)

# A numerical reference is refined until its error is this share of the resolution. Nor may it be
# over the first of these in sd, or for a user's few draws, over their own error up to the second.
REFERENCE_SHARE, COARSEST_REFERENCE, COARSEST_FOR_FEW = 0.1, 0.006, 0.015
# With more observations than this, NUTS would take minutes to confirm what the density has settled.
MOST_OBSERVED = 20_000


@dataclass(frozen=True)
class Subject:
    """What is being checked. `exact` derives the posterior, if that is quick. It is the claim
    itself if that `was_derived` here. `obstacle` says why there is none where one was wanted."""

    case: Case
    settings: Settings
    exploration: Exploration | None
    entries: Sequence[Entry] = ()
    exact: Callable[[], Exact | None] = lambda: None
    evidence: ClaimedEvidence | None = None
    given: Draws | None = None
    log_weights: Any = None
    sample: bool = True
    was_derived: bool = False
    obstacle: str = ""
    groups: Groups = field(default_factory=dict)

    @property
    def derived_claim(self) -> Exact | None:
        """The claim, if it is a derived posterior: ours, or one that the user passed in."""
        return self.case.claim if isinstance(self.case.claim, Exact) and self.entries else None


def read_claim(
    case: Case,
    settings: Settings,
    source: object,
    log_weights: object,
    sample: bool,
    rng: np.random.Generator,
    effort: float = 1.0,
    progress: Progress = silently,
) -> Subject:
    case = validated(case, source, log_weights, sample)
    groups = reading.groups_of(source := reading.opened(source))
    if case.model is None:
        draws = obtain.read(source, None)
        entries = parse(case.claim, obtain.variables_in(draws))
        evidence = _claimed_evidence(case, settings, None)
        return Subject(
            case, settings, None, entries, lambda: None, evidence, draws, log_weights, groups=groups
        )
    density = density_of(case.model)
    given = None if source is None else obtain.read(source, density)
    exploration = Exploration(
        density, rng, obtain.points_in(given, density) if given else None, effort
    )
    exact, evidence = (
        cache(lambda: quickly(exploration)),
        _claimed_evidence(case, settings, exploration),
    )
    subject = Subject(
        case, settings, exploration, (), exact, evidence, given, log_weights, sample, groups=groups
    )
    if case.claim is not None:
        return replace(subject, entries=parse(case.claim, exploration.variables))
    try:
        return _with_derived_claim(subject, _derived(exploration, subject, progress))
    except NoExactRoute as error:
        if not given and not evidence:
            raise
        return replace(subject, exact=lambda: None, obstacle=str(error) if given else "")


def derived_again(subject: Subject, run: SamplerRun) -> Subject | None:
    """The subject with a new derivation, if the sampler went where the first had missed mass."""
    exploration, before = subject.exploration, subject.exact() if subject.was_derived else None
    if not (exploration and before and run.draws):
        return None
    exploration = Exploration(
        exploration.density, exploration.rng, obtain.points_in(run.draws, exploration.density)
    )
    try:
        after = _derived(exploration, subject)
    except NoExactRoute as error:
        return replace(subject, entries=(), was_derived=False, obstacle=str(error))
    moved = abs(after.log_normaliser - before.log_normaliser)
    if moved <= against.evidence_error(after) + against.evidence_error(before):
        return None
    return _with_derived_claim(replace(subject, exploration=exploration), after)


def check_model(subject: Subject) -> list[Check]:
    return against_itself(subject.exploration, subject.settings) if subject.exploration else []


def check_trace(subject: Subject, rng: np.random.Generator) -> list[Check]:
    """Whatever came with the user's draws of the free variables."""
    if not subject.given:
        return []
    density = subject.exploration.density if subject.exploration else None
    claimed = {name for entry in subject.entries for name in (*entry.names, *entry.given)}
    rate = PREDICTIVE_SHARE * subject.settings.false_alarm_rate
    return trace_checks(Trace(subject.given, subject.groups), density, claimed, rate, rng)


def check_density(subject: Subject) -> DensityResult:
    """Each entry of the claim, and any evidence, against the model's log density."""
    exploration, case = subject.exploration, subject.case
    if exploration is None:
        comparisons = [undecided(entry, NoModel) for entry in subject.entries]
        return DensityResult(comparisons, subject.evidence)
    if subject.was_derived and (exact := subject.exact()):
        result = DensityResult(against.as_confirmed(subject.entries, exact), subject.evidence)
    else:
        result = compare_density(exploration, subject.entries, subject.evidence, case.tolerance)
    # Where there will be draws anyway, bridge sampling is a second method for the evidence.
    bridged = subject.sample and not subject.was_derived and _for_draws(subject, result)
    return against.settled(exploration, result, subject.exact, case.tolerance, not bridged)


def check_density_at_draws(
    subject: Subject, before: DensityResult, run: SamplerRun
) -> DensityResult:
    """Our sampler may have gone where nothing else did. A user's draws were used from the start."""
    exploration = subject.exploration
    if not (exploration and run.draws and run.sampler) or subject.was_derived:
        return before
    exploration_with_draws = exploration.with_draws(
        obtain.points_in(run.draws, exploration.density)
    )
    points = exploration.density.values(exploration_with_draws.drawn)
    with np.errstate(all="ignore"):
        if all(holds_at(comparison, exploration, points) for comparison in before.comparisons):
            return before
    exact = cache(lambda: quickly(exploration_with_draws))
    return check_density(replace(subject, exploration=exploration_with_draws, exact=exact))


def obtain_draws(
    subject: Subject,
    by_density: DensityResult,
    rng: np.random.Generator,
    progress: Progress = silently,
) -> SamplerRun:
    """The user's draws, or a sampler's, or else checks that say why there are none."""
    density, settings = (
        subject.exploration.density if subject.exploration else None,
        subject.settings,
    )
    unsettled = [c.entry for c in by_density.comparisons if c.check.status == "skipped"]
    untestable = [entry for entry in unsettled if not entry.whitened_labels]
    doubts = [
        _doubt(Untestable(entry.title, bool(entry.given)))
        for entry in untestable
        if not entry.distribution.normalised
    ]
    if subject.obstacle:
        doubts.append(_doubt(NoReference(subject.obstacle)))
    if subject.given:
        entries = [entry for entry in subject.entries if entry.whitened_labels]
        run = obtain.from_user(subject.given, subject.log_weights, density, entries, settings)
        if not (entries or doubts):
            doubts.append(_doubt(NoReference()))
        return replace(run, checks=[*run.checks, *doubts])
    entries = _for_draws(subject, by_density)
    testable = [entry for entry in unsettled if entry.whitened_labels]
    needs_draws = bool(testable) or by_density.needs_integral
    if not subject.sample and needs_draws:
        titles, is_conditional = [e.title for e in testable], any(e.given for e in testable)
        needed = DrawsNeeded(titles, by_density.needs_integral, is_conditional)
        return SamplerRun(None, checks=[*doubts, _doubt(needed)])
    if not (subject.sample and density and (entries or needs_draws or subject.case.extras)):
        reason = next(filter(None, (_needless(subject, entry) for entry in subject.entries)), None)
        reason = (reason or Settled()) if subject.sample else NotAskedFor()
        return SamplerRun(None, checks=doubts or [Check.of("draws", "skipped", reason)])
    may_derive = subject.derived_claim is None
    run = obtain.from_sampler(
        density,
        entries,
        settings,
        rng,
        for_repair=by_density.mismatched,
        progress=progress,
        may_derive=may_derive,
    )
    if run.draws is None and (needs_draws or subject.case.extras):
        run = replace(run, checks=[check.with_status("doubt") for check in run.checks])
    return replace(run, checks=[*run.checks, *doubts])


def explained(
    name: str,
    subject: Subject,
    by_density: DensityResult,
    run: SamplerRun,
    others: Sequence[Check],
    rng: np.random.Generator,
) -> Outcome:
    """With hints, the case's own extras, and after a mismatch the right answer."""
    exploration, settings, checks = (
        subject.exploration,
        subject.settings,
        [*by_density.checks, *of_branches(subject, by_density), *others],
    )
    is_derived = subject.derived_claim is not None
    hints = explain(
        exploration, by_density, run, checks, subject.exact, is_derived, _agrees_with(subject)
    )
    further: list[Check | Exhibit] = []
    plain = any(c.check.status == "fail" and not c.entry.given for c in by_density.comparisons)
    if derived := subject.exact() if plain else None:
        further.append(right_answer(derived))
    if subject.case.extras and exploration and run.draws:
        rate = further_rate(subject.case, settings)
        session = Session(run.draws, rng, rate, exploration.density, settings.sampler)
        further += subject.case.extras(session)
        require_exhibits(item for item in further if not isinstance(item, Check))
    return Outcome(
        name,
        settings,
        subject.case,
        [*checks, *(item for item in further if isinstance(item, Check))],
        hints,
        [item for item in further if not isinstance(item, Check)],
        run.draws,
        run.test,
        entries=subject.entries,
        density=exploration.density if exploration else None,
        derived=derived,
        given=run.given,
    )


def further_rate(case: Case, settings: Settings) -> float:
    """The false-alarm rate of a case's `extras`, and that of its `checks`."""
    return EXTRAS_SHARE * settings.false_alarm_rate / (2 if case.extras and case.checks else 1)


def of_branches(subject: Subject, by_density: DensityResult) -> list[Check]:
    """What a density check that passed could not look at."""
    exploration = subject.exploration
    if (
        not exploration
        or by_density.mismatched
        or not any(c.confirmed for c in by_density.comparisons)
    ):
        return []
    return list(filter(None, [not_searched(exploration)]))


def _agrees_with(subject: Subject) -> Callable[[Density], bool]:
    """A test of whether the claim would pass the density check against a changed model."""

    def agrees(density: Density) -> bool:
        assert subject.exploration
        exploration = Exploration(density, subject.exploration.rng)
        changed = replace(
            subject,
            exploration=exploration,
            exact=cache(lambda: quickly(exploration)),
            sample=False,
        )
        checks = check_density(changed).checks
        return decide(checks)[0] == "agree" and all(check.status == "pass" for check in checks)

    return agrees


def _derived(exploration: Exploration, subject: Subject, progress: Progress = silently) -> Exact:
    """Only as precisely as the draws need."""
    settings, count = subject.settings, np.prod(subject.given.shape) if subject.given else np.inf
    finest = min(settings.mean_resolution, settings.variance_resolution)
    coarsest = np.clip(count**-0.5, COARSEST_REFERENCE, COARSEST_FOR_FEW)
    request = ReferenceRequest(min(REFERENCE_SHARE * finest, coarsest), progress, for_draws=True)
    return Exact(exploration, request=request, seconds=max(settings.max_seconds, CHECK.max_seconds))


def _with_derived_claim(subject: Subject, exact: Exact) -> Subject:
    assert subject.exploration
    is_wanted = subject.given or not subject.evidence
    entries = parse(exact, subject.exploration.variables) if is_wanted and len(exact) else ()
    case = replace(subject.case, claim=exact)
    return replace(subject, case=case, entries=entries, exact=lambda: exact, was_derived=True)


def _claimed_evidence(
    case: Case, settings: Settings, exploration: Exploration | None
) -> ClaimedEvidence | None:
    if case.log_evidence is None:
        return None
    prior = derived_prior_mass(exploration) if exploration else PriorMass()
    rate = EVIDENCE_SHARE * settings.false_alarm_rate
    return ClaimedEvidence(case.log_evidence, prior, case.log_evidence_error, rate)


def _for_draws(subject: Subject, by_density: DensityResult) -> list[Entry]:
    """The entries that a sampler is run for."""
    return [
        comparison.entry
        for comparison in by_density.comparisons
        if comparison.entry.whitened_labels
        and (comparison.check.status == "skipped" or not _needless(subject, comparison.entry))
    ]


def _needless(subject: Subject, entry: Entry) -> Finding | None:
    """Why NUTS is no use as a second method for an entry that the density has settled."""
    density = subject.exploration.density if subject.exploration else None
    if entry.distribution.mass_at_bounds >= LOST:
        return SettledAtBound()
    if density and not subject.derived_claim and (obstacle := nuts_obstacle(density)):
        return obstacle
    if entry.given:
        return SettledConditional()
    observed = density.structure.observed.values() if density else ()
    has_resolution = len(subject.settings.unasked + subject.settings.hurried) < 2
    is_asked_for = has_resolution or subject.derived_claim or subject.case.extras
    if sum(map(np.size, observed)) > MOST_OBSERVED and not is_asked_for:
        return SettledAndLarge()
    return None if entry.distribution.normalised else SettledUnnormalised()


def _doubt(finding: Finding) -> Check:
    return Check.of("draws", "doubt", finding)


def validated(case: Case, source: object, log_weights: object, sample: bool) -> Case:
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
    error = case.log_evidence_error
    if not (isinstance(error, Real) and 0 <= error < np.inf):
        raise ValueError(f"log_evidence_error is {error!r}: give a standard error, 0 or more.")
    if case.log_evidence is None:
        if error:
            raise ValueError("log_evidence_error is that of an estimate: give log_evidence too.")
        return case
    evidence = np.ravel(case.log_evidence)
    if evidence.size != 1 or evidence.dtype.kind not in "fi" or not np.isfinite(evidence[0]):
        raise ValueError(f"log_evidence is {case.log_evidence!r}: give one finite number.")
    return replace(case, log_evidence=float(evidence[0]))
