"""Check that an approximation is the one that it is said to be."""

from collections.abc import Mapping
from typing import Any

from bayestwin.api.progress import shown
from bayestwin.api.result import Result, call_of
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.engine import run_case
from bayestwin.comparisons.settings import APPROXIMATION, Progress, Settings, settings_for


def check_approximation(
    model: Any,
    claim: Mapping[Any, Any],
    method: str,
    given: Mapping[Any, Any] | None = None,
    log_evidence: float | None = None,
    *,
    seed: int = Settings.seed,
    false_alarm_rate: float = Settings.false_alarm_rate,
    mean_resolution: float | None = None,
    variance_resolution: float | None = None,
    max_seconds: float = APPROXIMATION.max_seconds,
    progress: Progress | None = None,
) -> Result:
    """Test whether `claim` is a mode, Laplace's approximation, a variational optimum or a step of
    EM. "agree" means that it is, however far that may be from the posterior. Printing or saving a
    result that agrees also says how far.

    Args:
        model: A PyMC model, or one from `from_function`.
        claim: For "mode" and "em", a number or an array for each name. For "laplace", a Gaussian.
            For "variational", independent factors, in any of the forms that `check` takes.
        method: "mode", "laplace", "variational" or "em".
        given: For "em", the numbers before the step. For "variational", factors or numbers that
            are held still.
        log_evidence: Laplace's estimate of it, or the variational bound.
        seed: The same seed gives the same numbers.
        false_alarm_rate: The chance of "disagree" when all is right, where expectations have to be
            estimated.
        mean_resolution: How many sd the claim may be from the optimum. The default is 0.001.
        variance_resolution: The fraction by which a variance may be off. The default is 0.001.
        max_seconds: When to give up.
        progress: As for `check`.

    Raises:
        ValueError: If the model or the claim cannot be used. The message says why.
    """
    call = call_of(check_approximation, locals())
    settings = settings_for(
        APPROXIMATION, seed, false_alarm_rate, mean_resolution, variance_resolution, max_seconds
    )
    case = Case(model, claim, log_evidence, method=str(method), given=given)
    with shown(progress) as show:
        show("checking")
        return Result(run_case("approximation", case, settings), call)
