"""Check one step of a sampler against a model."""

import inspect
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bayestwin.api.progress import shown
from bayestwin.api.result import Result, call_of
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import findings_in
from bayestwin.comparisons.findings.steps import Drifts
from bayestwin.comparisons.resolution import Resolution
from bayestwin.comparisons.settings import STEP, Progress, Settings, settings_for
from bayestwin.comparisons.studies.steps.check import (
    SWEEPS,
    IntegratedOut,
    Steps,
    StepsToCheck,
    run_steps,
)


@dataclass(frozen=True, repr=False)
class StepResult(Result):
    """A result with one check for each step."""

    _resolution: Resolution | None = None

    @property
    def resolution(self) -> Resolution | None:
        """For "agree", the smallest errors that would have shown in every step. The variance is
        infinite if the check makes no promise about it, as for a discrete or collapsed step."""
        return self._resolution

    @property
    def wrong_steps(self) -> list[str]:
        """The names of the steps that failed. A step that was given alone is called "step"."""
        return [finding.step or "step" for finding in findings_in(self.checks, Drifts)]


def check_step(
    model: Any,
    step: Steps,
    integrated_out: IntegratedOut = (),
    *,
    sweeps: int = SWEEPS,
    seed: int = Settings.seed,
    false_alarm_rate: float = Settings.false_alarm_rate,
    mean_resolution: float | None = None,
    variance_resolution: float | None = None,
    max_seconds: float = STEP.max_seconds,
    progress: Progress | None = None,
) -> StepResult:
    """Test whether `step` leaves the posterior of `model` unchanged. It does not test mixing.

    Parameters and data are simulated from the prior, so no exact posterior is needed, and the
    model's own data give only their shapes.

    Args:
        model: A PyMC model with a proper prior.
        step: A function `step(state, data, rng)` that returns a dict of new values for some or all
            of the variables in `state`. `state` and `data` are dicts of arrays, by the names of
            the free and the observed variables, and `rng` is a NumPy Generator. Give a dict of
            such functions by name to test each one alone.
        integrated_out: The variables that a collapsed step has integrated out. They are not in
            `state`. For named steps, it may be a dict with such a list for some of them.
        sweeps: How many times the step is called in each replicate.
        seed: The same seed gives the same numbers, unless time runs out.
        false_alarm_rate: The chance of "disagree" when all is right, for the whole result.
        mean_resolution: "agree" rules out a mean off by this many posterior sd. If it is None, the
            check aims for 0.05, and settles for 0.25 if time runs out.
        variance_resolution: The same for a variance, as a fraction: 0.1 and 0.5 if it is None.
        max_seconds: When to stop, and report the resolution reached. Half is kept for confirming
            a failure.
        progress: As for `check`.

    Raises:
        ValueError: If the prior cannot be simulated, or if the step raises, returns a wrong name
            or shape, or leaves the support. The message gives the state that shows it.
    """
    call = call_of(check_step, locals())
    settings = settings_for(
        STEP, seed, false_alarm_rate, mean_resolution, variance_resolution, max_seconds
    )
    case = Case(model, None, analytic_source=_sources(step))
    request = StepsToCheck(step, integrated_out, sweeps)
    with shown(progress) as show:
        outcome, resolution = run_steps("check_step", case, request, settings, show)
    return StepResult(outcome, call, resolution)


def _sources(steps: Steps) -> list[str]:
    """The source of each step, where Python still has it."""
    sources = []
    for function in steps.values() if isinstance(steps, Mapping) else [steps]:
        with suppress(OSError, TypeError):
            sources.append(textwrap.dedent(inspect.getsource(function)))
    return list(dict.fromkeys(sources))
