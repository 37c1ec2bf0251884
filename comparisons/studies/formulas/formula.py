"""A model and its claimed posterior as two functions of the same arguments."""

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons import stages
from bayestwin.comparisons.backends.coordinates import jittered
from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.backends.pymc.state import interpreted
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.backends.round_off import ROUND_OFF_MARGIN
from bayestwin.comparisons.backends.sampling import CHAINS
from bayestwin.comparisons.backends.starts import starts_of
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check, decide
from bayestwin.comparisons.claims.parsing import parse
from bayestwin.comparisons.claims.protocol import NotADistribution
from bayestwin.comparisons.density.difference import WIDEST
from bayestwin.comparisons.density.exploration import COUNT, REPEATED_EFFORT, Exploration
from bayestwin.comparisons.derivation.exact import quickly
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.obtain import SamplerRun, names_in, recorded, tested
from bayestwin.comparisons.draws.planning import AHEAD, further_draws
from bayestwin.comparisons.draws.sampler import PILOT
from bayestwin.comparisons.engine import run_case
from bayestwin.comparisons.findings.density import OfEvidence, UnstableFormula
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.stages import Subject, check_density, read_claim
from bayestwin.comparisons.studies.formulas.arguments import like, nested, numbers
from bayestwin.comparisons.studies.formulas.variation import Setting
from bayestwin.comparisons.words import setting as as_text

# Round-off is measured over steps of these fractions. A number such as 1 − k, with k near 1, does
# not move with the last bits. The longer step counts only if it changes the log density by little.
NUDGES, SMALL_MOVE = (3 * EPSILON, 1e-6), 10
# The multiples of a step that are taken. Over equal ones, rounding errors often lie on a line.
MULTIPLES = np.sqrt([1, 3, 7, 13, 19, 29, 37, 47])


@dataclass(frozen=True)
class Formula:
    """With a `method`, its claim is that approximation, and `given_of` gives what that is given."""

    model_of: Callable[..., Any]
    claim_of: Callable[..., Any]
    example: Setting
    tolerance: float
    method: str | None = None
    given_of: Callable[..., Any] | None = None

    def arguments(self, setting: Setting) -> dict[str, Any]:
        """A setting as the two functions take it."""
        return {name: nested(name, value, setting) for name, value in self.example.items()}

    def require(self) -> None:
        """Raises ValueError unless the two functions take the example, and its model can start."""
        example = self.example
        if not isinstance(example, Mapping) or not example:
            raise ValueError('example must be a dict of the arguments, such as {"y": [1.2, 0.7]}.')
        functions = {"model_of": self.model_of, "claim_of": self.claim_of}
        functions |= {"given_of": self.given_of} if self.given_of else {}
        for title, function in functions.items():
            if not callable(function):
                raise ValueError(f"{title} is a {type(function).__name__}: give a function.")
        for name in example:
            if all(name not in _taken(function, example) for function in functions.values()):
                raise ValueError(f"Neither function takes {name!r}: add it, or leave it out.")
        model = _call("model_of", self.model_of, example)
        if model is None:
            raise ValueError("model_of returned None: end it with `return model`.")
        _ = starts_of(density_of(model))

    def density(self, setting: Setting) -> Density | None:
        """None if the model refuses the setting."""
        with suppress(ValueError, IndexError):
            density = density_of(_call("model_of", self.model_of, self.arguments(setting)))
            _ = starts_of(density)
            return density
        return None

    def check(
        self, setting: Setting, settings: Settings, explained: bool = False, may_sample: bool = True
    ) -> Outcome | None:
        """By the density if that settles it. Otherwise against exact draws where the posterior can
        be derived, and else against NUTS. None if the model refuses the setting."""
        if (density := self.density(setting)) is None:
            return None
        claim, evidence = self._claimed(setting)
        case = Case(density, claim, evidence, tolerance=self.tolerance)
        try:
            if self.method:
                return self._approximation(setting, case, settings)
            outcome = _checked(case, settings, explained, may_sample)
            if outcome.cause == "mismatch" and (noise := self._round_off(setting, case, outcome)):
                if noise[0] > WIDEST:
                    checks = [Check.of("density", "doubt", UnstableFormula())]
                    return Outcome("formula", settings, replace(case, model=density.model), checks)
                # The limit for an evidence is about four times its error.
                case = replace(case, tolerance=noise[0], log_evidence_error=noise[1] / 4)
                outcome = _checked(case, settings, explained, may_sample)
        except ValueError as error:
            raise ValueError(f"At {as_text(setting)}: {error}") from error
        return replace(outcome, case=replace(case, model=density.model))

    def _approximation(self, setting: Setting, case: Case, settings: Settings) -> Outcome:
        given = self.given_of and _call("given_of", self.given_of, self.arguments(setting))
        case = replace(case, method=self.method, given=given)
        outcome = run_case("formula", case, settings)
        return replace(outcome, case=replace(case, model=case.model.model), completion=None)

    def _claimed(self, setting: Setting) -> tuple[Any, Any]:
        """The claim and the log evidence, one of which may be None."""
        returned = _call("claim_of", self.claim_of, self.arguments(setting))
        pair = returned if isinstance(returned, tuple) and len(returned) == 2 else (returned, None)
        if pair[0] is None and pair[1] is None:
            raise ValueError("claim_of returned None: end it with `return claim`.")
        return pair

    def _round_off(
        self, setting: Setting, case: Case, outcome: Outcome
    ) -> tuple[float, float] | None:
        """What the formula's own round-off allows in a log density and in the evidence, if that
        would explain its failures. It is the noise in its answers when the arguments change a
        little. A formula may jump at the setting itself."""
        failed = [check for check in outcome.checks if check.status == "fail"]
        if not all(check.value for check in failed):
            return None
        scatter, of_evidence = np.max([self._scatter(setting, step, case) for step in NUDGES], 0)
        of_claim = max(ROUND_OFF_MARGIN * scatter, case.tolerance)
        of_evidence *= ROUND_OFF_MARGIN
        limits = (of_evidence if check.topic is OfEvidence else of_claim for check in failed)
        is_explained = all((c.value or 0) <= limit for c, limit in zip(failed, limits, strict=True))
        return (of_claim, of_evidence) if is_explained else None

    def _scatter(self, setting: Setting, step: float, case: Case) -> tuple[float, float]:
        """Of the claim's log density and of the evidence, as the arguments take short steps."""
        for with_whole_numbers in (True, False):  # A formula may insist that a count is whole.
            with suppress(ValueError, TypeError):
                nudged = (_nudged(setting, k * step, with_whole_numbers) for k in MULTIPLES)
                claims, evidences = zip(*map(self._claimed, nudged), strict=True)
                values = _log_densities(claims, case.model)
                if step > min(NUDGES) and any(_spread(x) > SMALL_MOVE for x in values):
                    return 0.0, 0.0
                of_evidence = _noise(np.array([np.ravel(x or 0)[0] for x in evidences], float))
                return max(map(_noise, values), default=0.0), of_evidence
        return np.inf, 0.0

    def has_posterior(self, setting: Setting) -> bool:
        """Whether the posterior is sure to be proper. With a flat prior, a model accepts data that
        are too few to give it one."""
        if (density := self.density(setting)) is None:
            return False
        if all(density.structure.prior_kind(name) == "normalised" for name in density.free):
            return True
        return quickly(Exploration(density, np.random.default_rng(0))) is not None

    def ignores_data(self, setting: Setting) -> bool:
        """Whether the likelihood is the same whatever the variables are."""
        density = self.density(setting)
        if density is None or not density.structure.observed:
            return False
        points = density.values(jittered(density, COUNT, np.random.default_rng(0)))
        terms = density.structure.some_terms(points, list(density.structure.observed))
        return not np.ptp(terms, axis=0).any()

    def shown(self, case: Case) -> Case:
        """With the two functions' code, if it can be found."""
        with suppress(OSError, TypeError):
            functions = (self.model_of, self.claim_of)
            return replace(
                case, analytic_source=[textwrap.dedent(inspect.getsource(f)) for f in functions]
            )
        return case


def _nudged(setting: Setting, step: float, with_whole_numbers: bool) -> Setting:
    """With its real numbers moved by about this fraction. Equal numbers stay equal."""

    def moved(x: Array) -> Array:
        wave = np.nan_to_num(np.cos(1e3 * np.frexp(x)[0]))
        return x * (1 + step * (np.sign(wave) + wave) * (with_whole_numbers | (x != x.round())))

    with np.errstate(invalid="ignore"):
        return {
            name: like(value, moved(np.asarray(value)))
            if np.asarray(numbers(value)).dtype == np.float64
            else value
            for name, value in setting.items()
        }


@np.errstate(all="ignore")
def _log_densities(claims: Sequence[Any], density: Density) -> list[Array]:
    """For each entry, those of these claims at draws from the first, as (claim, draw)."""
    if claims[0] is None:
        return []
    rng, values = np.random.default_rng(0), []
    variables = Exploration(density, rng, effort=REPEATED_EFFORT).variables
    for entries in zip(*(parse(claim, variables) for claim in claims), strict=True):
        each = [entry.distribution for entry in entries]
        rows = each[0].sample(COUNT, rng)
        values.append(
            np.array([x.log_density(rows) if x.has_density else x.whitened(rows) for x in each])
        )
    return values


@np.errstate(all="ignore")
def _spread(values: Array) -> float:
    return float(np.nan_to_num(np.ptp(values, axis=0), posinf=0).max(initial=0))


@np.errstate(all="ignore")
def _noise(values: Array) -> float:
    """The most that is left when a cubic trend over the steps is taken out."""
    trend = np.linalg.qr(np.vander(MULTIPLES, 4))[0]
    changes = np.nan_to_num(values - values[0], posinf=0, neginf=0)
    return float(np.abs(changes - trend @ (trend.T @ changes)).max(initial=0))


def _checked(case: Case, settings: Settings, explained: bool, may_sample: bool) -> Outcome:
    try:
        rng = np.random.default_rng(settings.seed)
        subject = read_claim(case, settings, None, None, False, rng, REPEATED_EFFORT)
        by_density = check_density(subject)
    except NotADistribution:
        return run_case("formula", case, settings, sample=False)
    others = stages.check_model(subject)
    checks = [*by_density.checks, *others]
    is_settled = all(check.status != "skipped" for check in by_density.checks)
    if decide(checks)[0] == "disagree" or is_settled or not may_sample:
        if not explained:
            return Outcome(
                "formula", settings, case, [*checks, *stages.of_branches(subject, by_density)]
            )
        return stages.explained("formula", subject, by_density, SamplerRun(None), others, rng)
    draws = None if subject.derived_claim else _exact_draws(subject, settings)
    # These draws were made to reach the resolution, so they are held to it.
    return run_case("formula", case, replace(settings, unasked=()), draws, effort=REPEATED_EFFORT)


def _exact_draws(subject: Subject, settings: Settings) -> Values | None:
    """As many as independent draws need to reach the resolution."""
    if not (exact := subject.exact()):
        return None
    names = recorded(exact.density, names_in(subject.entries))

    def chains(length: int, seed: int) -> Values:
        sampled = exact.sample(CHAINS * length, [settings.seed, seed], names)
        return {name: x.reshape(CHAINS, length, *x.shape[1:]) for name, x in sampled.items()}

    entries = [entry for entry in subject.entries if entry.whitened_labels]
    test = tested(entries, settings, Draws(chains(PILOT, 0)))
    needed = further_draws(0, AHEAD * test.draws_needed(settings)) if test else 0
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
