"""The `Density` of whatever a user gave as a model."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayestwin.comparisons.backends.protocol import Density


def density_of(model: object) -> Density:
    """The density of whatever a user gave as a model. Raises ValueError if it is not one."""
    from bayestwin.comparisons.backends.protocol import Density
    from bayestwin.comparisons.backends.pymc.density import PyMCDensity

    return model if isinstance(model, Density) else PyMCDensity(model)


def from_numpyro(model: Callable[..., Any], /, *args: object, **kwargs: object) -> Density:
    """A model from a NumPyro function, which can go wherever a PyMC model can.

    It needs the `numpyro` extra. It is evaluated in double precision, and JAX's own setting is left
    as it was. Give the data as NumPy arrays: `jnp.array` rounds them to single precision.

    Args:
        model: The function that calls `numpyro.sample`.
        *args: Its arguments, as you would give them to `MCMC.run`.
        **kwargs: Its keyword arguments.

    Raises:
        ValueError: If NumPyro is missing, or the model cannot run with these arguments.
    """
    try:
        from bayestwin.comparisons.backends.numpyro import NumPyroDensity
    except ImportError:
        raise ValueError(
            "A NumPyro model needs NumPyro, which is not installed: pip install "
            "'bayestwin[numpyro]'."
        ) from None
    try:
        arguments = inspect.signature(model).bind(*args, **kwargs)
    except TypeError as error:
        raise ValueError(
            f"The NumPyro model cannot be called: {error}. Give the function and then its "
            "arguments, as in bt.from_numpyro(model, x, y=y)."
        ) from None
    return NumPyroDensity(model, arguments)
