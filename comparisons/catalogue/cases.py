"""The list of the built-in cases, and building one with other settings."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, get_args

from bayestwin.comparisons.catalogue.parameters import Parameter

if TYPE_CHECKING:
    from bayestwin.comparisons.case import Case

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


def require_known(name: str) -> None:
    if name not in CASES:
        raise ValueError(f"There is no case named {name!r}. Choose from: {', '.join(CASES)}.")


def parameters_of(name: str) -> dict[str, Parameter]:
    parameters = {}
    for argument in inspect.signature(_builder(name)).parameters.values():
        kind, allowed = get_args(argument.annotation)
        parameters[argument.name] = Parameter(argument.name, argument.default, kind is int, allowed)
    return parameters


def share_out(names: Sequence[str], given: Mapping[str, str]) -> dict[str, dict[str, float]]:
    """Each value goes to those of the cases that have a parameter of its name."""
    known = {name: parameters_of(name) if given else {} for name in names}
    choices = sorted({key for own in known.values() for key in own})
    if unknown := [key for key in given if key not in choices]:
        offer = f"Choose from: {', '.join(choices)}." if choices else "There are none to change."
        raise ValueError(f"There is no setting {unknown[0]!r} in {', '.join(names)}. {offer}")
    return {
        name: {key: own[key].read(text) for key, text in given.items() if key in own}
        for name, own in known.items()
    }


def load(name: str, **values: float) -> Case:
    """Build both twins of a case."""
    case = _builder(name)(**values)
    defaults = {key: parameter.default for key, parameter in parameters_of(name).items()}
    return replace(case, facts={**case.facts, "parameters": defaults | values})


def _builder(name: str) -> Callable[..., Case]:
    require_known(name)
    return import_module(f"{__package__}.{name.replace('-', '_')}").build
