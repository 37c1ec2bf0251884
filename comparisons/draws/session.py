"""What a case's further checks may use once its model is compiled and sampled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import with_data
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.checks import Check, Estimate
from bayestwin.comparisons.density.exploration import REPEATED_EFFORT, Exploration
from bayestwin.comparisons.density.whole_claim import checks_of
from bayestwin.comparisons.draws import moments
from bayestwin.comparisons.draws.bridge import bridge
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.sampler import Sampler

Data = Mapping[str, Any] | None


@dataclass(frozen=True)
class Session:
    """What a case's `extras` get, once the model has been sampled.

    Attributes:
        draws: Those of the run.
        rng: A NumPy Generator, from the run's seed.
        false_alarm_rate: For all the case's further Monte Carlo checks together.
    """

    draws: Draws
    rng: np.random.Generator
    false_alarm_rate: float
    density: Density
    sampler: str

    def pooled(self, name: str) -> Array:
        """A variable's draws, with the chains joined. A Deterministic of more than 256 numbers
        that no claim covers is not recorded, and is computed here for 4,000 draws.

        Args:
            name: The variable.
        """
        if name in self.draws.posterior:
            return self.draws.pooled(name)
        return self.density.computed(self.draws.thinned(1000).rows(self.density.free), [name])[name]

    def mean_of(self, values: Array) -> Estimate:
        """A mean, with its Monte Carlo error.

        Args:
            values: A (chain, draw) array.
        """
        return moments.mean_of(values)

    def refit(self, data: Data, draws: int) -> Draws:
        """New draws, without compiling again.

        Args:
            data: Values that stand in for the model's `pm.Data` variables of the same names.
            draws: How many a chain.
        """
        density, names = with_data(self.density, data), list(self.draws.posterior)
        return Sampler(density, names, self.sampler, self.rng, count=draws).pilot

    def density_checks(
        self, claim: object, log_evidence: float | None, data: Data = None
    ) -> list[Check]:
        """Test a claim against the model's log density.

        Args:
            claim: As for `check`.
            log_evidence: As for `check`.
            data: As for `refit`.
        """
        exploration = Exploration(with_data(self.density, data), self.rng, effort=REPEATED_EFFORT)
        return checks_of(exploration, claim, log_evidence)

    def bridge(self, draws: Draws, data: Data = None) -> Estimate:
        """The log evidence, estimated from draws.

        Args:
            draws: From the posterior.
            data: As for `refit`.
        """
        return bridge(with_data(self.density, data), draws, self.rng)

    def log_likelihood(self, draws: Draws, name: str, data: Data = None) -> Array:
        """Each observation's log likelihood, as (chain, draw, observation).

        Args:
            draws: From the posterior.
            name: The observed variable.
            data: As for `refit`.
        """
        terms = with_data(self.density, data).structure.pointwise(
            draws.rows(self.density.free), name
        )
        return terms.reshape(*draws.shape, -1)
