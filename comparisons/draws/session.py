"""What a case's further checks may use once its model is compiled and sampled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backend.model import ModelDensity
from bayestwin.comparisons.backend.samplers import Request, Sampler
from bayestwin.comparisons.checks import Check, Estimate
from bayestwin.comparisons.claims import parse
from bayestwin.comparisons.density import compare_density
from bayestwin.comparisons.draws import Draws, moments
from bayestwin.comparisons.draws.bridge import bridge

Data = Mapping[str, Any] | None


@dataclass(frozen=True)
class Session:
    """`false_alarm_rate` is for all the case's further Monte Carlo checks together. Where a method
    takes `data`, those values stand in for the model's `pm.Data` variables of the same names."""

    draws: Draws
    rng: np.random.Generator
    false_alarm_rate: float
    density: ModelDensity
    sampler: Sampler

    def pooled(self, name: str) -> Array:
        """A variable's draws, with the chains joined. A Deterministic of more than 256 numbers
        that no claim covers is not recorded, and is computed here for 4,000 draws."""
        if name in self.draws.posterior:
            return self.draws.pooled(name)
        return self.density.values(self._positions(self.draws.thinned(1000)), [name])[name]

    def mean_of(self, values: Array) -> Estimate:
        """The mean of a (chain, draw) array, with its Monte Carlo error."""
        return moments.mean_of(values)

    def refit(self, data: Data, draws: int) -> Draws:
        """So many new draws a chain, without compiling again."""
        return self.sampler(Request(draws, int(self.rng.integers(2**31)), data))

    def density_checks(
        self, claim: Any, log_evidence: float | None, data: Data = None
    ) -> list[Check]:
        with self.density.using(data):
            entries = parse(claim, self.density.shapes)
            return compare_density(self.density, entries, None, self.rng).checks(log_evidence)

    def bridge(self, draws: Draws, data: Data = None) -> Estimate:
        """The log evidence, estimated from draws."""
        with self.density.using(data):
            return bridge(self.density, draws, self.rng)

    def log_likelihood(self, draws: Draws, name: str, data: Data = None) -> Array:
        """Each observation's log likelihood, as (chain, draw, observation)."""
        with self.density.using(data):
            return self.density.pointwise(self._positions(draws), name).reshape(*draws.shape, -1)

    def _positions(self, draws: Draws) -> Array:
        return self.density.positions({name: draws.pooled(name) for name in self.density.free})
