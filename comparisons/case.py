"""A case: one model written twice, with what a report says about it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from numpy.random import Generator

from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.exhibits import Exhibit, require_exhibits

if TYPE_CHECKING:
    from bayestwin.comparisons.draws.session import Session

Claim = Mapping[Any, Any]


class PlainText(str):
    """A statement to show as it is typed, and not as Markdown."""


@dataclass(frozen=True)
class Case:
    """One model written twice, with what a report says about it.

    Args:
        model: A PyMC model, or one from `from_function`.
        claim: As for `check`. If it is None, the posterior derived from the model stands in.
        log_evidence: A claimed log p(y).
        statement: Prose in Markdown, with mathematics between dollar signs.
        model_math: The model in LaTeX, one displayed line each.
        claim_math: The claim, in the same way.
        analytic_source: The functions, classes or modules of the closed form, to print.
        model_source: Those of the model, to print beside them.
        extras: Takes a `Session` after sampling, and yields further checks, figures and tables.
        facts: Further keys for the case's record in results.json.
        tolerance: As for `check`.
        inputs: Where each element of a variable lies, such as "year 1940", for the tables.
        log_evidence_error: As for `check`.
        method: If the claim is an approximation, which one, as for `check_approximation`.
        given: As for `check_approximation`.
        exhibits: Figures and tables that need no draws.
        checks: Yields further checks that need no draws. It takes a NumPy Generator and a
            false-alarm rate, for any that simulate.
    """

    model: Any
    claim: Claim | None
    log_evidence: float | None = None
    statement: str = ""
    model_math: Sequence[str] = ()
    claim_math: Sequence[str] = ()
    analytic_source: Sequence[Any] = ()
    model_source: Sequence[Any] = ()
    extras: Callable[[Session], Iterable[Check | Exhibit]] | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    tolerance: float = 0.0
    inputs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    log_evidence_error: float = 0.0
    method: str | None = None
    given: Claim | None = None
    exhibits: Sequence[Exhibit] = ()
    checks: Callable[[Generator, float], Iterable[Check]] | None = None

    def __post_init__(self) -> None:
        """One line, function or figure may be given without a list round it."""
        for name in ("model_math", "claim_math", "analytic_source", "model_source", "exhibits"):
            if not isinstance(value := getattr(self, name), list | tuple):
                object.__setattr__(self, name, [value])
        if not all(
            isinstance(x, str) for x in (self.statement, *self.model_math, *self.claim_math)
        ):
            raise ValueError("A case's statement and mathematics are text: give strings.")
        require_exhibits(self.exhibits)
