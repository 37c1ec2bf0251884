"""A model and its claimed posterior as two functions of the same arguments."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayestwin.comparisons.backend.model import ModelDensity
from bayestwin.comparisons.backend.samplers import CHAINS
from bayestwin.comparisons.backend.state import interpreted
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import decide
from bayestwin.comparisons.claims.functions import setting as as_text
from bayestwin.comparisons.claims.protocol import NotADistribution
from bayestwin.comparisons.draws import Draws
from bayestwin.comparisons.draws.obtain import tested
from bayestwin.comparisons.draws.whitened import MARGIN
from bayestwin.comparisons.engine import run_case
from bayestwin.comparisons.formulas.arguments import nested
from bayestwin.comparisons.formulas.variation import Setting
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.stages import Subject, check_density, read_claim

PILOT = 1000


@dataclass(frozen=True)
class Formula:
    model_of: Callable[..., Any]
    claim_of: Callable[..., Any]
    example: Setting
    tolerance: float

    def arguments(self, setting: Setting) -> dict[str, Any]:
        """A setting as the two functions take it."""
        return {name: nested(name, value, setting) for name, value in self.example.items()}

    def require(self) -> None:
        """Raises ValueError unless the two functions take the example, and its model can start."""
        example = self.example
        if not isinstance(example, Mapping) or not example:
            raise ValueError('example must be a dict of the arguments, such as {"y": [1.2, 0.7]}.')
        functions = {"model_of": self.model_of, "claim_of": self.claim_of}
        for title, function in functions.items():
            if not callable(function):
                raise ValueError(f"{title} is a {type(function).__name__}: give a function.")
        for name in example:
            if all(name not in _taken(function, example) for function in functions.values()):
                raise ValueError(f"Neither function takes {name!r}: add it, or leave it out.")
        model = _call("model_of", self.model_of, example)
        if model is None:
            raise ValueError("model_of returned None: end it with `return model`.")
        ModelDensity(model).starts()

    def density(self, setting: Setting) -> ModelDensity | None:
        """None if the model refuses the setting."""
        with suppress(ValueError, IndexError):
            density = ModelDensity(_call("model_of", self.model_of, self.arguments(setting)))
            density.starts()
            return density
        return None

    def check(
        self, setting: Setting, settings: Settings, explained: bool = False
    ) -> Outcome | None:
        """By the density if that settles it. Otherwise against exact draws where the posterior can
        be derived, and else against NUTS. None if the model refuses the setting."""
        if (density := self.density(setting)) is None:
            return None
        found = _call("claim_of", self.claim_of, self.arguments(setting))
        claim, evidence = found if isinstance(found, tuple) and len(found) == 2 else (found, None)
        if claim is None and evidence is None:
            raise ValueError("claim_of returned None: end it with `return claim`.")
        case = Case(density.model, claim, evidence, tolerance=self.tolerance)
        try:
            rng = np.random.default_rng(settings.seed)
            subject = read_claim(case, None, None, False, rng, density)
            checks = check_density(subject).checks
            if decide(checks)[0] == "disagree" or all(c.status == "pass" for c in checks):
                if not explained:
                    return Outcome("formula", settings, case, checks)
                return run_case("formula", case, settings, sample=False)
            return run_case("formula", case, settings, _exact_draws(subject, settings))
        except NotADistribution:
            return run_case("formula", case, settings, sample=False)
        except ValueError as error:
            raise ValueError(f"At {as_text(setting)}: {error}") from error

    def shown(self, case: Case) -> Case:
        """With the two functions' code, if it can be found."""
        with suppress(OSError, TypeError):
            functions = (self.model_of, self.claim_of)
            return replace(
                case, analytic_source=[textwrap.dedent(inspect.getsource(f)) for f in functions]
            )
        return case


def _exact_draws(subject: Subject, settings: Settings) -> dict[str, Any] | None:
    """As many as independent draws need to reach the resolution."""
    if not (exact := subject.exact()):
        return None

    def chains(length: int, seed: int) -> dict[str, Any]:
        found = exact.sample(CHAINS * length, [settings.seed, seed])
        return {name: x.reshape(CHAINS, length, *x.shape[1:]) for name, x in found.items()}

    entries = [entry for entry in subject.entries if entry.whitened_labels]
    test = tested(entries, settings, Draws(chains(PILOT, 0)))
    needed = test.draws_needed(settings, taus=np.full(2, MARGIN**2)) if test else 0
    return chains(max(PILOT, needed // CHAINS), 1)


def _taken(function: Callable[..., Any], setting: Setting) -> list[str]:
    parameters = inspect.signature(function).parameters
    every = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return [name for name in setting if every or name in parameters]


def _call(title: str, function: Callable[..., Any], setting: Setting) -> Any:
    """It gets copies, so that it cannot change what the other function sees."""
    arguments = {name: deepcopy(setting[name]) for name in _taken(function, setting)}
    try:
        with interpreted(), np.errstate(all="ignore"):
            return function(**arguments)
    except Exception as error:
        raise ValueError(
            f"{title} raised {type(error).__name__} ({str(error).strip().partition(chr(10))[0]}) "
            f"at {as_text(setting)}. Make it work for every setting that the model allows, or "
            "narrow the settings with vary=."
        ) from error
