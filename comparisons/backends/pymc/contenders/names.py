"""The samplers that `bayestwin compare` knows by name, and what they have in common."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

# Each name's file and function here, and the library that it needs.
CONTENDERS = {
    "nutpie": ("of_pymc", "nutpie_nuts", "nutpie"),
    "pymc-nuts": ("of_pymc", "nuts", "pymc"),
    "pymc-metropolis": ("of_pymc", "metropolis", "pymc"),
    "pymc-slice": ("of_pymc", "slicing", "pymc"),
    "pymc-smc": ("of_pymc", "smc", "pymc"),
    "pymc-advi": ("of_pymc", "advi", "pymc"),
    "emcee": ("of_emcee", "stretch", "emcee"),
    "numpyro": ("of_jax", "numpyro_nuts", "numpyro"),
    "blackjax": ("of_jax", "blackjax_nuts", "blackjax"),
}
# PyMC's may go without their prefix.
ALIASES = {name.removeprefix("pymc-"): name for name in CONTENDERS} | {"pymc": "pymc-nuts"}


def full_name(name: str) -> str:
    """Raises ValueError unless it is a built-in sampler whose library is installed."""
    full = ALIASES.get(name.lower(), name.lower())
    if full not in CONTENDERS:
        raise ValueError(
            f"There is no sampler named {name!r}. Choose from {', '.join(CONTENDERS)}, or give "
            "your own as file.py:function."
        )
    if not find_spec(library := CONTENDERS[full][2]):
        raise ValueError(f'{library} is not installed: pip install "bayestwin[{library}]".')
    return full


def contender(name: str) -> Any:
    module, function, _ = CONTENDERS[full_name(name)]
    return getattr(import_module(f"{__package__}.{module}"), function)
