"""Cross-check closed-form Bayesian results against PyMC's NUTS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayestwin.checking import assert_agrees, check, check_formula
    from bayestwin.comparisons.backends import from_numpyro
    from bayestwin.comparisons.backends.function import from_function
    from bayestwin.comparisons.backends.stan import from_stan
    from bayestwin.comparisons.derivation import Exact, derive
    from bayestwin.equivalence import check_equivalent
    from bayestwin.fitting import Fit, fit
    from bayestwin.reporting import report
    from bayestwin.result import Result
    from bayestwin.sampling import check_sampler
    from bayestwin.stepping import check_step

__all__ = [
    "Exact",
    "Fit",
    "Result",
    "assert_agrees",
    "check",
    "check_equivalent",
    "check_formula",
    "check_sampler",
    "check_step",
    "derive",
    "fit",
    "from_function",
    "from_numpyro",
    "from_stan",
    "report",
]
_HOMES = {
    "Exact": "comparisons.derivation",
    "Fit": "fitting",
    "Result": "result",
    "assert_agrees": "checking",
    "check": "checking",
    "check_equivalent": "equivalence",
    "check_formula": "checking",
    "check_sampler": "sampling",
    "check_step": "stepping",
    "derive": "comparisons.derivation",
    "fit": "fitting",
    "from_function": "comparisons.backends.function",
    "from_numpyro": "comparisons.backends",
    "from_stan": "comparisons.backends.stan",
    "report": "reporting",
}


def __getattr__(name: str) -> Any:
    """Import PyMC only when it is needed: `analytic` and `--help` do without it."""
    if name == "analytic":
        return import_module("bayestwin.analytic")
    if name in _HOMES:
        return getattr(import_module(f"bayestwin.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bayestwin' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "analytic"]
