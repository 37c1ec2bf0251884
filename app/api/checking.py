"""Check a derivation against a model, or a sampler against a known answer."""

from collections.abc import Callable, Mapping
from typing import Any

from bayestwin.api.progress import shown
from bayestwin.api.result import CheckResult, FormulaResult, call_of
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.engine import run_case
from bayestwin.comparisons.settings import CHECK, FORMULA, Progress, Settings, settings_for
from bayestwin.comparisons.studies.formulas.check import TRIALS, run_formula
from bayestwin.comparisons.studies.formulas.formula import Formula


def check(
    model: Any,
    claim: Mapping[Any, Any] | None = None,
    *,
    draws: Any = None,
    log_evidence: float | None = None,
    log_evidence_error: float = 0.0,
    log_weights: Any = None,
    sample: bool = True,
    seed: int = Settings.seed,
    false_alarm_rate: float = Settings.false_alarm_rate,
    mean_resolution: float | None = None,
    variance_resolution: float | None = None,
    sampler: str = Settings.sampler,
    max_seconds: float = CHECK.max_seconds,
    progress: Progress | None = None,
    tolerance: float = 0.0,
) -> CheckResult:
    """Test whether `claim` is the posterior of `model`, by its log density and by draws.

    Args:
        model: A PyMC model, or one from `from_function`. It may be None if `draws` is given. A
            `Case` is checked with all that it holds.
        claim: Maps a variable's name, a part such as "x[19]", or a tuple of those, to a SciPy
            distribution, one from `bayestwin.analytic`, a function of other variables that gives
            one, or a log density. Separate entries claim marginals only. If it is None, the
            posterior derived from the model is the claim.
        draws: Your own, in place of NUTS: a DataTree, an InferenceData, a NetCDF file, or a dict
            of (chain, draw, ...) arrays. Pass an earlier `result.draws` to avoid sampling again.
        log_evidence: A claimed log p(y), to check as well or alone.
        log_evidence_error: Its standard error, if it is a Monte Carlo estimate.
        log_weights: Importance weights of `draws`, as a (chain, draw) array.
        sample: If False, check by the density alone, with no compiler and no draws.
        seed: The same seed gives the same numbers.
        false_alarm_rate: The chance of "disagree" when all is right, for the whole result.
        mean_resolution: "agree" rules out a mean off by this many posterior sd. The default is
            0.02. Your own `draws` are judged at the resolution that they allow, which must be
            0.25 or finer.
        variance_resolution: "agree" rules out a variance off by this fraction. The default is
            0.05, and your own `draws` must allow 0.5 or finer.
        sampler: "nutpie", or "pymc" for PyMC's own NUTS.
        max_seconds: When to stop sampling, and report the resolution reached.
        progress: Called with a line of text at each stage of the work. By default a terminal or a
            notebook shows those lines, once the work has taken a few seconds.
        tolerance: A difference in log density to accept, for rounded numbers or jitter.

    Raises:
        ValueError: If the model, claim or draws cannot be used. The message says why.
    """
    call = call_of(check, locals())
    settings = settings_for(
        CHECK, seed, false_alarm_rate, mean_resolution, variance_resolution, max_seconds, sampler
    )
    case = Case(
        model, claim, log_evidence, tolerance=tolerance, log_evidence_error=log_evidence_error
    )
    if isinstance(model, Case):
        if claim is not None or log_evidence is not None or log_evidence_error or tolerance:
            raise ValueError("A Case holds its own claim, evidence and tolerance: give them there.")
        case = model
    with shown(progress) as show:
        return CheckResult(
            run_case("check", case, settings, draws, show, log_weights, sample), call
        )


def check_formula(
    model_of: Callable[..., Any],
    claim_of: Callable[..., Any],
    example: Mapping[str, Any],
    vary: Mapping[str, Callable[..., Any] | None] | None = None,
    trials: int = TRIALS,
    seed: int = Settings.seed,
    *,
    false_alarm_rate: float = Settings.false_alarm_rate,
    mean_resolution: float | None = None,
    variance_resolution: float | None = None,
    sampler: str = Settings.sampler,
    max_seconds: float = FORMULA.max_seconds,
    progress: Progress | None = None,
    tolerance: float = 0.0,
    method: str | None = None,
    given_of: Callable[..., Any] | None = None,
) -> FormulaResult:
    """Test a derivation in general: at `example`, and at other values of all its arguments.

    The options are those of `check`. They hold for all the settings together, and the resolutions
    matter only for a claim that the density cannot settle. Their defaults are 0.1 and 0.2.

    Args:
        model_of: Takes the example's keys as keywords, and returns a PyMC model.
        claim_of: Takes the same, and returns a claim, or a pair of a claim and a log evidence.
        example: One valid setting of the arguments.
        vary: Maps a key to a function that draws its value from a NumPy Generator, or to None to
            hold it still. Other numbers and arrays are varied as the model allows.
        trials: How many settings to check, the example included.
        method: If the claim is an approximation, which one, as for `check_approximation`. The
            resolutions then have its defaults.
        given_of: Takes the example's keys, and returns that check's `given`.
        seed: As for `check`.
        false_alarm_rate: As for `check`.
        mean_resolution: As for `check`.
        variance_resolution: As for `check`.
        sampler: As for `check`.
        max_seconds: As for `check`.
        progress: As for `check`.
        tolerance: As for `check`.

    Raises:
        ValueError: If the formula raises or cannot be used, with the setting and the remedy.
    """
    call = call_of(check_formula, locals())
    settings = settings_for(
        FORMULA, seed, false_alarm_rate, mean_resolution, variance_resolution, max_seconds, sampler
    )
    formula = Formula(model_of, claim_of, example, tolerance, method, given_of)
    with shown(progress) as show:
        outcome, failing = run_formula(formula, vary, trials, settings, show)
    return FormulaResult(outcome, call, None if failing is None else dict(failing))


def assert_agrees(
    model: Any, claim: Mapping[Any, Any] | None = None, **options: Any
) -> CheckResult:
    """Run `check`, and raise AssertionError unless it says "agree".

    Args:
        model: As for `check`.
        claim: As for `check`.
        **options: Any of the keywords of `check`.
    """
    __tracebackhide__ = True
    result = check(model, claim, **options)
    result.assert_agrees()
    return result
