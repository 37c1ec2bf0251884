"""One check of a sampler's steps, from the call to its outcome."""

import time
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check, Finding, Status, decide, findings_in
from bayestwin.comparisons.exhibits import Exhibit
from bayestwin.comparisons.explain import steps as words
from bayestwin.comparisons.findings.steps import (
    BarelyMoves,
    Drifts,
    IgnoresData,
    KeepsPosterior,
    MayDrift,
    Misuse,
    NeverMoves,
    NotReturned,
    PassesIfCollapsed,
    StepCleared,
    TooFewReplicates,
    Tried,
)
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.resolution import Resolution, coarsest
from bayestwin.comparisons.settings import OWN_DRAWS, Progress, Settings, silently
from bayestwin.comparisons.studies.steps import showing
from bayestwin.comparisons.studies.steps.calls import Step, StepFunction
from bayestwin.comparisons.studies.steps.fidelity import require_faithful_draws
from bayestwin.comparisons.studies.steps.functions import Functions
from bayestwin.comparisons.studies.steps.habits import Habits
from bayestwin.comparisons.studies.steps.paired import Changes
from bayestwin.comparisons.studies.steps.prior import Prior, quoted
from bayestwin.comparisons.studies.steps.trial import UNSETTLED, Plan, SecondStage, Trial

Steps = StepFunction | Mapping[str, StepFunction]
IntegratedOut = Collection[str] | Mapping[str, Collection[str]]

# Two calls show a slip that needs a call to spread, and make any reversible step's start and end
# positively correlated, which the stated resolution assumes.
SWEEPS = 2
# The share of `max_seconds` that may go on confirming the prior's draws.
PRIOR_SHARE = 0.15


@dataclass(frozen=True)
class StepsToCheck:
    """The steps to check, as the user gave them."""

    steps: Steps
    integrated_out: IntegratedOut = ()
    sweeps: int = SWEEPS


def run_steps(
    name: str,
    case: Case,
    request: StepsToCheck,
    settings: Settings,
    progress: Progress = silently,
) -> tuple[Outcome, Resolution | None]:
    """The outcome, and the resolution that holds for every step if they all passed."""
    functions = _named(request.steps)
    integrated_out = _for_each(request.integrated_out, functions)
    if not isinstance(request.sweeps, Integral) or request.sweeps < 1:
        raise ValueError(f"sweeps is {request.sweeps!r}: give a whole number, 1 or more.")
    aim = Resolution(settings.mean_resolution, *[settings.variance_resolution] * 2)

    deadline = time.monotonic() + settings.max_seconds
    checks: list[Check] = []
    causes: list[Misuse] = []
    exhibits: list[Exhibit] = []
    with isolated(), np.errstate(all="ignore"):
        progress("drawing from the prior")
        rng = np.random.default_rng(settings.seed)
        prior = Prior(case.model, set.intersection(*map(set, integrated_out.values())), rng)
        steps = [Step(own, f, integrated_out[own], prior) for own, f in functions.items()]
        for step in steps:
            _require_variables(step)
        habits = [Habits(step, rng) for step in steps]
        require_faithful_draws(prior, rng, PRIOR_SHARE * settings.max_seconds)
        rate = settings.false_alarm_rate / len(steps)
        for place, (step, own_habits) in enumerate(zip(steps, habits, strict=True)):
            if misuse := own_habits.misuse_of_rng():
                checks.append(_check("doubt", misuse))
                continue
            # Half of a step's share of the time is kept for the second stage.
            seconds = (deadline - time.monotonic()) / (len(steps) - place) / 2
            plan = Plan(request.sweeps, rate, aim, seconds)
            own_rng = np.random.default_rng([settings.seed, 1, zlib.crc32(step.name.encode())])
            trial = Trial(step, Functions(prior, step.integrated_out), plan, own_rng, progress)
            first, stages = trial.run()
            own = list(_judged(trial, first, stages, settings.with_defaults(OWN_DRAWS)))
            if decide(own)[0] == "disagree":
                causes += _causes(trial, own_habits)
            checks += own
            exhibits += showing.exhibits(trial, first, stages)

    passes = findings_in(checks, KeepsPosterior)
    reached = coarsest(each.resolution for each in passes) if decide(checks)[0] == "agree" else None
    facts = {
        "draws": sum(each.replicates for each in findings_in(checks, Tried)),
        "sweeps": int(request.sweeps),
        **({"resolution": asdict(reached)} if reached else {}),
    }
    outcome = Outcome(
        name,
        settings,
        replace(case, facts={**case.facts, **facts}),
        checks,
        words.hints(checks, causes),
        exhibits,
        meaning=words.meaning(checks, prior.parameters),
    )
    return outcome, reached


def _judged(
    trial: Trial, first: Changes, stages: list[SecondStage], enough: Settings
) -> Iterator[Check]:
    step, plan, functions = trial.step, trial.plan, trial.functions
    changed = [name for name in step.variables if name in trial.changed]
    tried = step.name, first.count, plan.sweeps, changed
    cleared = []
    for stage in stages:
        result = plan.retested(stage)
        size = float(result.sizes[0]), result.limit
        if result.recurs:
            drifts = [showing.drift(functions, stage, index) for index in result.recurring]
            yield _check("fail", Drifts(*tried, drifts), *size)
            return
        if stage.first is first and result.sizes[0] > UNSETTLED:
            drift = showing.drift(functions, stage, result.suspects[0])
            yield _check("doubt", MayDrift(*tried, drift), *size)
            return
        cleared.append(_check("pass", StepCleared(step.name, stage.second.count), *size))
    yield from cleared  # Only if no later stage has failed.

    reached = trial.resolution(first)
    if not changed:
        yield _check("doubt", NeverMoves(*tried))
    elif reached.shortfall(enough) > 1:
        yield _check("doubt", TooFewReplicates(*tried, reached, enough))
    elif sluggish := trial.sluggish(first):
        yield _check("doubt", BarelyMoves(*tried, sluggish))
    else:
        # Only the slopes are sure to show a wrong variance, however vague the prior is.
        if not trial.changed <= set(functions.sloped):
            reached = Resolution(reached.mean, np.inf, np.inf, reached.scale)
        finding = KeepsPosterior(*tried, int(first.varied.sum()), reached)
        yield _check("pass", finding, float(np.abs(first.z).max()))


def _causes(trial: Trial, habits: Habits) -> Iterator[Misuse]:
    """Ways in which a step may have been set up wrongly for this check."""
    step = trial.step
    if ignored := habits.ignored_data():
        yield IgnoresData(step.name, ignored)
    if unreturned := habits.changed_in_place_only():
        yield NotReturned(step.name, unreturned)
    involved = step.prior.density.structure.variables_in
    terms = [set(involved(term)) for term in step.prior.density.term_names]
    neighbours = {name for term in terms if term & trial.changed for name in term}
    unread = habits.unread([n for n in step.variables if n in neighbours - trial.changed])
    if unread and not ignored and not unreturned:
        collapsed = replace(step, integrated_out=[*step.integrated_out, *unread])
        again = replace(trial, step=collapsed)
        again.functions = Functions(step.prior, collapsed.integrated_out)
        try:
            _, stages = again.run()
        except ValueError:  # It cannot be run as a collapsed step, so it is not one.
            return
        if not any(trial.plan.retested(stage).recurs for stage in stages):
            yield PassesIfCollapsed(step.name, unread, list(collapsed.integrated_out))


def _check(
    status: Status, finding: Finding, value: float | None = None, limit: float | None = None
) -> Check:
    return Check.of("draws", status, finding, value, limit, "sampler")


def _named(steps: Any) -> dict[str, StepFunction]:
    if callable(steps):
        return {"": steps}
    if not isinstance(steps, Mapping) or not steps:
        raise ValueError(
            f"step is {steps!r:.60}: give a function step(state, data, rng), or a dict of one or "
            "more such functions by name."
        )
    for name, function in steps.items():
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"A step is named {name!r}: give each some text as its name.")
        if not callable(function):
            raise ValueError(
                f"The step {name!r} is a {type(function).__name__}: give a function "
                "step(state, data, rng)."
            )
    return dict(steps)


def _for_each(integrated_out: Any, steps: Collection[str]) -> dict[str, list[str]]:
    if not isinstance(integrated_out, Mapping):
        integrated_out = dict.fromkeys(steps, integrated_out)
    if unknown := [name for name in integrated_out if name not in steps]:
        raise ValueError(
            f"integrated_out has the key {quoted(unknown)}, which is not the name of a step. Give "
            "a list of variables, or a dict with such a list for some of the named steps."
        )
    each = {step: integrated_out.get(step, ()) for step in steps}
    each = {step: [names] if isinstance(names, str) else names for step, names in each.items()}
    for names in each.values():
        if not isinstance(names, Collection) or not all(isinstance(n, str) for n in names):
            raise ValueError(
                f'integrated_out is {names!r:.60}: give the names of variables, such as ["theta"].'
            )
    return {step: sorted(set(names)) for step, names in each.items()}


def _require_variables(step: Step) -> None:
    free = step.prior.parameters
    if unknown := [name for name in step.integrated_out if name not in free]:
        raise ValueError(
            f"integrated_out names {quoted(unknown)}, which is not a free variable of the model. "
            f"Choose from {quoted(free)}."
        )
    if not step.variables:
        raise ValueError(
            "integrated_out names every free variable. Leave out those that the step updates."
        )
