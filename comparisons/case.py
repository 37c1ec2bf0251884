"""A case: one model written twice, with what a report says about it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.exhibits import Exhibit

if TYPE_CHECKING:
    from bayestwin.comparisons.draws.session import Session

Claim = Mapping[Any, Any]


@dataclass(frozen=True)
class Case:
    """The PyMC `model`, and the `claim` and `log_evidence` that the closed form makes for it.
    With no claim, the posterior derived from the model stands in.

    The mathematics is LaTeX, one displayed line each. The sources are the functions, classes or
    modules that the report prints side by side. `extras` runs after sampling, and yields the
    case's further checks and its exhibits in the order to show them. `facts` joins the case's
    entry in results.json. `tolerance` is the smallest density difference to call a mismatch.
    `inputs` says where each element of a variable lies, such as "year 1940", for the tables.
    If `log_evidence` is a Monte Carlo estimate, `log_evidence_error` is its standard error.
    With a `method`, the claim is that approximation, and `given` is as for `check_approximation`.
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
