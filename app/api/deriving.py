"""Find a model's posterior from its log density."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayestwin.api.progress import shown
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.derivation.numerical.route import ReferenceRequest
from bayestwin.comparisons.settings import CHECK, Progress, Settings


def derive(
    model: Any,
    progress: Progress | None = None,
    *,
    seed: int = Settings.seed,
    max_seconds: float = CHECK.max_seconds,
) -> Exact:
    """The exact posterior of a model, found from its log density with no Markov chains. A second,
    independent search must find nothing that it has missed. Past three numbers that are not
    Gaussian, it is a numerical reference with a bound on its error.

    Args:
        model: A PyMC model, or one from `from_function`.
        progress: As for `check`.
        seed: For the searches and any Monte Carlo integral. The same seed gives the same numbers.
        max_seconds: When to give up.

    Raises:
        ValueError: If there is no exact route, naming the variables that are in the way, or if
            time runs out.
    """
    settings = Settings(seed, max_seconds=max_seconds)
    with isolated(), shown(progress) as show:
        exploration = Exploration(density_of(model), np.random.default_rng(settings.seed))
        exact = Exact(
            exploration, request=ReferenceRequest(progress=show), seconds=settings.max_seconds
        )
        _ = exact.prior  # It reads the model, which may change later.
        return exact
