"""Find a model's posterior from its log density."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from bayestwin.api.progress import shown_if_long
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.density.survey import Survey
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.derivation.numerical.route import ReferenceRequest


def derive(model: Any, progress: Callable[[str], None] | None = None) -> Exact:
    """The exact posterior of a model, found from its log density with no Markov chains. A second,
    independent search must find nothing that it has missed. Past three numbers that are not
    Gaussian, it is a numerical reference with a bound on its error.

    Args:
        model: A PyMC model, or one from `from_function`.
        progress: Called with a line of text at each stage of long work. By default a terminal
            shows those lines, once the work has taken a few seconds.

    Raises:
        ValueError: If there is no exact route, naming the variables that are in the way.
    """
    with isolated(), shown_if_long() as show:
        survey = Survey(density_of(model), np.random.default_rng(0))
        exact = Exact(survey, request=ReferenceRequest(progress=progress or show))
        _ = exact.prior  # It reads the model, which may change later.
        return exact
