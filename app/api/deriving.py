"""Find a model's posterior from its log density."""

from __future__ import annotations

from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from bayestwin.api.progress import shown
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.derivation import exact as derivation
from bayestwin.comparisons.derivation.numerical.integral import ReferenceRequest
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import CHECK, PRECISION, Progress, Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Exact(derivation.Exact):
    """A posterior that was derived from a model. Print it for a summary."""

    _settings = Settings()

    def plot(self) -> Figure:
        """The marginal posteriors."""
        from bayestwin.reports import notebook

        return notebook.plot(self._outcome)

    def _repr_html_(self) -> str:
        from bayestwin.reports import notebook

        return notebook.html(self._outcome)

    @cached_property
    def _rows(self) -> dict[str, tuple[list[float], float]]:
        """The quantiles are worked out when they are first asked for, with a limit of their own."""
        with self._in_time():
            return super()._rows

    @property
    def _outcome(self) -> Outcome:
        from bayestwin.reports.derived import as_outcome

        return as_outcome("derive", Case(self.density.model, None), self, self._settings)


def derive(
    model: Any,
    progress: Progress | None = None,
    *,
    seed: int = Settings.seed,
    max_seconds: float = CHECK.max_seconds,
    precision: float = PRECISION,
) -> Exact:
    """The exact posterior of a model, found from its log density with no Markov chains. A second,
    independent search must find nothing that it has missed. Past three numbers that are not
    Gaussian, it is a numerical reference with a bound on its error.

    Args:
        model: A PyMC model, or one from `from_function`.
        progress: As for `check`.
        seed: For the searches and any Monte Carlo integral. The same seed gives the same numbers.
        max_seconds: When to give up. The quantiles get as long again, once they are asked for.
        precision: The error that a numerical reference aims for, in sd: at once for the moments,
            and for the quantiles and the evidence when they are first asked for.

    Raises:
        ValueError: If there is no exact route, naming the variables that are in the way, or if
            time runs out.
    """
    settings = Settings(seed, max_seconds=max_seconds)
    if not (isinstance(precision, Real) and 0 < precision < 1):
        raise ValueError(f"precision is {precision!r}: give a number of sd between 0 and 1.")
    with isolated(), shown(progress) as show:
        exploration = Exploration(density_of(model), np.random.default_rng(settings.seed))
        exact = Exact(
            exploration, request=ReferenceRequest(precision, show), seconds=settings.max_seconds
        )
        exact._settings = settings
        _ = exact.prior  # It reads the model, which may change later.
        return exact
