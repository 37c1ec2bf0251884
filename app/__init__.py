"""Cross-check closed-form Bayesian results against PyMC's NUTS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayestwin.api.approximating import check_approximation
    from bayestwin.api.checking import assert_agrees, check, check_formula
    from bayestwin.api.deriving import Exact, derive
    from bayestwin.api.equivalence import check_equivalent
    from bayestwin.api.reporting import report
    from bayestwin.api.result import Result
    from bayestwin.api.sampling import check_sampler
    from bayestwin.api.stepping import check_step
    from bayestwin.comparisons.backends.function import from_function
    from bayestwin.comparisons.backends.reading import from_numpyro
    from bayestwin.comparisons.backends.stan.density import from_stan
    from bayestwin.comparisons.case import Case
    from bayestwin.fitting.fit import Fit, fit

__all__ = [
    "Case",
    "Exact",
    "Fit",
    "Result",
    "assert_agrees",
    "check",
    "check_approximation",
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
    "Case": "comparisons.case",
    "Exact": "api.deriving",
    "Fit": "fitting.fit",
    "Result": "api.result",
    "assert_agrees": "api.checking",
    "check": "api.checking",
    "check_approximation": "api.approximating",
    "check_equivalent": "api.equivalence",
    "check_formula": "api.checking",
    "check_sampler": "api.sampling",
    "check_step": "api.stepping",
    "derive": "api.deriving",
    "fit": "fitting.fit",
    "from_function": "comparisons.backends.function",
    "from_numpyro": "comparisons.backends.reading",
    "from_stan": "comparisons.backends.stan.density",
    "report": "api.reporting",
}


def __getattr__(name: str) -> Any:
    """Import PyMC only when it is needed: `analytic` and `--help` do without it."""
    if name in ("analytic", "cases"):
        return import_module(f"bayestwin.{name}")
    if name in _HOMES:
        return getattr(import_module(f"bayestwin.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bayestwin' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "analytic", "cases"]
