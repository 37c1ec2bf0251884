"""Finding and building cases. A case's *source* is a built-in name, or a Python file's path."""

from __future__ import annotations

import inspect
import tokenize
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.parameters import Parameter, parameters_in
from bayestwin.comparisons.catalogue.user_files import blamed_on, execute

Values = Mapping[str, float | str]

# Kept apart from the cases themselves, so that listing them does not import PyMC.
CASES = {
    "intercept": "One unknown intercept: completing the square",
    "underdetermined-line": "One observation and two unknowns: a fan of lines",
    "overdetermined-line": "Three observations that no line fits",
    "height-weight-independent": "Two independent Gaussians: the joint is the product",
    "height-weight-correlated": "A rotation makes them correlated",
    "gaussian-algebra": "Sums, scalings and linear maps of Gaussians",
    "central-limit": "Sums of skewed variables tend to a Gaussian",
    "prior-functions": "A prior on weights is a prior on functions",
    "olympic-polynomial": "Olympic marathon: weights, function and new observations",
    "olympic-evidence": "Choosing the degree by the evidence",
    "olympic-validation": "Choosing the degree by hold-out, 5-fold and leave-one-out",
    "ridge-limit": "The posterior mean is ridge regression, and tends to least squares",
    "student-t-noise": "Heavy-tailed noise for the 1904 outlier, by quadrature",
    "gp-noise-free": "A Gaussian process pinned to exact observations",
    "gp-noisy": "A Gaussian process with noise, on the Olympic marathon",
    "gp-weight-space": "Regression on a basis is a Gaussian process",
    "gp-trend-season": "Mauna Loa CO₂: remove trend and season, fit, and undo it all",
    "logistic-laplace": "Laplace's approximation for a logistic regression",
    "olympic-mean-field": "Mean field for a regression with an unknown prior precision",
    "unknown-noise": "Unknown noise: the normal-inverse-gamma posterior",
    "gp-hyperparameters": "Unknown length scale, amplitude and noise, by quadrature",
    "eight-schools": "A hierarchical model, and NUTS's true error in its funnel",
}


def sources_in(given: Sequence[str]) -> list[str]:
    """A folder stands for its Python files, except those whose names start with _ or a dot."""
    sources: dict[str, str] = {}
    for text in given:
        if text in CASES or (text.endswith(".py") and Path(text).is_file()):
            found = [text]
        elif Path(text).is_dir():
            found = [str(file) for file in sorted(Path(text).glob("[!_.]*.py"))]
            if not found:
                raise ValueError(f"{text} has no Python file. Add one that defines build().")
        else:
            raise ValueError(
                f"There is no case named {text!r}. Choose from: {', '.join(CASES)}. Or give a .py "
                "file, or a folder of them."
            )
        for source in found:
            other = sources.setdefault(name_of(source), source)
            if Path(other).resolve() != Path(source).resolve():
                raise ValueError(f"{other} and {source} have the same name: rename one of them.")
    return list(sources.values())


def name_of(source: str) -> str:
    return Path(source).stem.replace("_", "-")


def about(source: str) -> str:
    """One line on the case."""
    return CASES.get(source) or _first_line(_defined(source))


def parameters_of(source: str) -> dict[str, Parameter]:
    return parameters_in(_defined(source)["build"])


def share_out(sources: Sequence[str], given: Mapping[str, str]) -> dict[str, Values]:
    """Each value goes to those of the cases that have a parameter of its name."""
    known: dict[str, dict[str, Parameter]] = {source: {} for source in sources}
    broken = []
    for source in sources if given else ():
        try:
            known[source] = parameters_of(source)
        except ValueError as error:  # It fails again when it is run, and the others still finish.
            broken.append(str(error))
    choices = sorted({key for own in known.values() for key in own})
    if unknown := [key for key in given if key not in choices]:
        offer = f"Choose from: {', '.join(choices)}." if choices else "There are none to change."
        problem = f"There is no setting {unknown[0]!r} in {', '.join(sources)}."
        raise ValueError(" ".join([problem, offer, *broken]))
    return {
        source: {key: own[key].read(text) for key, text in given.items() if key in own}
        for source, own in known.items()
    }


def load(source: str, /, **values: float | str) -> Case:
    """Build both twins of a case. The file's docstring and text stand in for what it leaves out."""
    defined = _defined(source)
    with nullcontext() if source in CASES else blamed_on(Path(source)):
        case = defined["build"](**values)
    if not isinstance(case, Case):
        raise ValueError(f"build() in {source} returned a {type(case).__name__}: return a bt.Case.")
    if not (case.analytic_source or case.model_source):
        with tokenize.open(defined["__file__"]) as file:
            case = replace(case, analytic_source=[file.read()])
    defaults = {key: each.default for key, each in parameters_in(defined["build"]).items()}
    facts = {"parameters": defaults | values, "about": CASES.get(source) or _first_line(defined)}
    statement = case.statement or inspect.cleandoc(defined.get("__doc__") or "")
    return replace(case, statement=statement, facts={**case.facts, **facts})


def _defined(source: str) -> Mapping[str, Any]:
    if source in CASES:
        return vars(import_module(f"{__package__}.{source.replace('-', '_')}"))
    defined = execute(Path(source))
    if not callable(defined.get("build")):
        raise ValueError(
            f"{source} has no function build(). Define one that returns a bt.Case. If the file "
            "only helps the others, start its name with _."
        )
    return defined


def _first_line(defined: Mapping[str, Any]) -> str:
    return (defined.get("__doc__") or "").strip().partition("\n")[0].lstrip("# ").removesuffix(".")
