"""A model's log density, behind the small protocol in `protocol.py`.

A new kind of model is a subclass of `Density` in a new file here, and a function that returns one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayestwin.comparisons.backends.protocol import Density


def density_of(model: Any) -> Density:
    """The density of whatever a user gave as a model. Raises ValueError if it is not one."""
    from bayestwin.comparisons.backends.protocol import Density
    from bayestwin.comparisons.backends.pymc.density import PyMCDensity

    return model if isinstance(model, Density) else PyMCDensity(model)
