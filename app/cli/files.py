"""Checking what a user's Python file defines."""

import inspect
import math
import tokenize
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayestwin.comparisons.approximations.check import METHODS
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.user_files import execute, require
from bayestwin.comparisons.engine import run_case
from bayestwin.comparisons.settings import FORMULA, STEP, Progress, Settings, silently
from bayestwin.comparisons.studies.formulas.check import TRIALS, run_formula
from bayestwin.comparisons.studies.formulas.formula import Formula
from bayestwin.comparisons.studies.steps.check import StepsToCheck, run_steps
from bayestwin.reports.sections import Section, section


def check_file(
    settings: Settings,
    save_draws: bool,
    figures: str | None,
    name: str,
    file: Path,
    progress: Progress = silently,
) -> Section:
    defined = execute(file)
    tolerance = defined.get("tolerance", 0.0)
    if "claim_of" in defined and "claim" not in defined:
        require(file, defined, "model_of", "example")
        formula = Formula(
            defined["model_of"],
            defined["claim_of"],
            defined["example"],
            tolerance,
            method_in(defined),
            defined.get("given_of"),
        )
        given = defined.get("vary"), defined.get("trials", TRIALS)
        outcome, _ = run_formula(formula, *given, settings.with_defaults(FORMULA), progress)
        assert outcome.case
        case = case_of(
            file, {**defined, "claim": outcome.case.claim}, outcome.case.model, tolerance
        )
        return section(replace(outcome, name=name, case=case), save_draws, figures)
    # Beside a claim, `step` is just another name that the file happens to use.
    if "step" in defined and not {"claim", "log_evidence"} & set(defined):
        return _check_steps(settings, figures, name, file, defined, progress)
    # A misspelt claim must not pass as none, so the derived posterior is asked for with None.
    if not {"claim", "log_evidence"} & set(defined):
        require(file, defined, "claim")
    require(file, defined, *([] if "draws" in defined else ["model"]))
    case, draws = case_of(file, defined, defined.get("model"), tolerance), defined.get("draws")
    outcome = run_case(name, case, settings, draws, progress, defined.get("log_weights"))
    return section(outcome, save_draws, figures)


def _check_steps(
    settings: Settings,
    figures: str | None,
    name: str,
    file: Path,
    defined: dict[str, Any],
    progress: Progress,
) -> Section:
    require(file, defined, "model", "step")
    request = StepsToCheck(defined["step"], defined.get("integrated_out", ()))
    case = case_of(file, defined, defined["model"], 0.0)
    outcome, resolution = run_steps(name, case, request, settings.with_defaults(STEP), progress)
    is_complete = resolution is not None and math.isfinite(resolution.variance)
    return replace(
        section(outcome, figures=figures), resolution=resolution if is_complete else None
    )


def case_of(file: Path, defined: dict[str, Any], model: object, tolerance: float) -> Case:
    with tokenize.open(file) as source:
        return Case(
            model,
            defined.get("claim"),
            defined.get("log_evidence"),
            statement=inspect.cleandoc(defined.get("__doc__") or ""),
            analytic_source=[source.read()],
            tolerance=tolerance,
            log_evidence_error=defined.get("log_evidence_error", 0.0),
            method=method_in(defined),
            given=defined.get("given") if method_in(defined) in ("variational", "em") else None,
        )


def method_in(defined: dict[str, Any]) -> str | None:
    """The approximation that a file claims. It may use the name for something else, such as an
    optimiser's method."""
    method = defined.get("method")
    return method.lower() if isinstance(method, str) and method.lower() in METHODS else None
