"""One check, from a case to its verdict. It goes through these layers, each of which is a folder
and uses only those above it.

    backends/    A model's log density. A new kind of model, such as one from another library, is a
                 subclass of `protocol.Density` in a new file there. A new sampler for the checks
                 to use is a new file in `pymc/samplers/`. Those in `pymc/contenders/` are only
                 ranked, by `bayestwin compare`.
    claims/      What the user asserts. A new kind of claim is a new file in `kinds/`.
    density/     The claim against the log density.
    derivation/  The posterior from the model alone.
    draws/       Making and reading draws, their diagnostics, and the claim against them.
    consistency/ The model against itself: its gradient, and distributions of the user's own.
    explain/     The opening sentence and the hints. A hint that names the cause of a mismatch is
                 a new file in `causes/`.
    approximations/  A claim that is not meant to be the posterior, against its own definition.

The layers pass each other `Check`s. Each has a status and a finding, which is a dataclass in
`findings/`. The verdict follows from the statuses alone, by `checks.decide`. `stages.py` has the
functions that are called below.

A new statistical model for the lectures changes none of this: see docs/contributing.md.
"""

import zlib
from dataclasses import replace

import numpy as np

from bayestwin.comparisons import stages
from bayestwin.comparisons.approximations.check import run_approximation
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check, decide
from bayestwin.comparisons.claims.protocol import NotADistribution
from bayestwin.comparisons.density.whole_claim import DensityResult
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.confirmation import blames_sampler, second_stage
from bayestwin.comparisons.draws.judge import judge
from bayestwin.comparisons.draws.obtain import SamplerRun
from bayestwin.comparisons.findings.density import InvalidClaim
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import OWN_DRAWS, Progress, Settings, silently
from bayestwin.comparisons.stages import Subject


def run_case(
    name: str,
    case: Case,
    settings: Settings,
    draws: object = None,
    progress: Progress = silently,
    log_weights: object = None,
    sample: bool = True,
    effort: float = 1.0,
) -> Outcome:
    """Check a case against `draws`, or if there are none and it may `sample`, against a sampler.
    One of many checks of the same formula can make do with less `effort`: fewer points."""
    if case.method is None:
        outcome = _run(name, case, settings, draws, progress, log_weights, sample, effort)
    elif draws is None:
        outcome = run_approximation(name, stages.validated(case, None, None, True), settings)
    else:
        raise ValueError("An approximation is checked without draws: leave out draws=.")
    return _with_own_checks(outcome, case, settings)


def _with_own_checks(outcome: Outcome, case: Case, settings: Settings) -> Outcome:
    """Adds the case's `checks`, and lists its `extras` if they could not be run."""
    own: list[Check] = []
    if case.checks:
        with isolated():
            rng = np.random.default_rng(settings.seed)
            own += case.checks(rng, stages.further_rate(case, settings))
        if not all(isinstance(check, Check) for check in own):
            raise ValueError("A case's `checks` yield only checks: give figures as `exhibits`.")
    if case.extras and not outcome.draws:
        why = "they need draws, and none were made"
        own.append(Check("the case's extras", "draws", "skipped", why))
    whole = replace(outcome, checks=[*outcome.checks, *own])
    # What was said of the earlier verdict does not hold for another.
    return whole if whole.verdict == outcome.verdict else replace(whole, meaning="")


def _run(
    name: str,
    case: Case,
    settings: Settings,
    draws: object,
    progress: Progress,
    log_weights: object,
    sample: bool,
    effort: float,
) -> Outcome:
    # A `Draws` comes from our own sampler, which was run to reach the resolution in `settings`.
    if draws is not None and not isinstance(draws, Draws):
        settings = settings.with_defaults(OWN_DRAWS)
    for_sampler, rng = np.random.default_rng([settings.seed, zlib.crc32(name.encode())]).spawn(2)
    with isolated():
        try:
            subject = stages.read_claim(
                case, settings, draws, log_weights, sample, rng, effort, progress
            )
            of_model = stages.check_model(subject)
            if decide(of_model)[0] == "disagree" and not subject.given:
                # No sampler could be trusted on such a model.
                by_density, run, by_draws = (
                    stages.check_density(subject),
                    SamplerRun(None),
                    list[Check](),
                )
            else:
                subject, by_density, run, by_draws = _compare(subject, for_sampler, progress)
        except NotADistribution as error:
            check = Check.of("density", "fail", InvalidClaim())
            return Outcome(name, settings, case, [check], [str(error)])
        others = [*of_model, *by_draws, *stages.check_trace(subject, rng)]
        return stages.explained(name, subject, by_density, run, others, rng)


def _compare(
    subject: Subject, rng: np.random.Generator, progress: Progress, may_restart: bool = True
) -> tuple[Subject, DensityResult, SamplerRun, list[Check]]:
    def judged(run: SamplerRun) -> list[Check]:
        return judge(run, subject.exploration, by_density, subject.settings, subject.derived_claim)

    by_density = stages.check_density(subject)
    # Draws are made even after a mismatch: the report shows them, and the next claim can use them.
    run = stages.obtain_draws(subject, by_density, rng, progress)
    progress("checking")
    by_density = stages.check_density_at_draws(subject, by_density, run)
    by_draws = judged(run)
    if not run.sampler or not blames_sampler(by_draws):
        return subject, by_density, run, by_draws

    # Our own sampler has failed. It is blamed only if the derivation explains where it went, and
    # an independent run has the same fault.
    if may_restart and (corrected := stages.derived_again(subject, run)):
        return _compare(corrected, rng, progress, may_restart=False)
    if not by_density.mismatched:
        progress("confirming")
        second = stages.obtain_draws(subject, by_density, rng, progress)
        run, by_draws = second_stage(run, by_draws, second, judged(second))
    return subject, by_density, run, by_draws
