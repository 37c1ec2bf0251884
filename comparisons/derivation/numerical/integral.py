"""A numerical reference, with only as many points as what has been asked of it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayestwin.analytic.distribution import Array, Marginal
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.derivation import refusals
from bayestwin.comparisons.derivation.marginals import Quantiles
from bayestwin.comparisons.derivation.numerical.adaptation import GOOD_WITH_SLOPE, Weighted
from bayestwin.comparisons.derivation.numerical.coverage import Unseen
from bayestwin.comparisons.derivation.numerical.posterior import WORST, NumericalPosterior
from bayestwin.comparisons.derivation.numerical.tally import Tally
from bayestwin.comparisons.derivation.routes import Posterior
from bayestwin.comparisons.settings import PRECISION, Progress, silently

# Uneven weights need the larger start, or the scrambles could all miss the heavy ones and agree.
FIRST_POINTS, FIRST_IF_EVEN, MOST_POINTS = 2**16, 2**13, 2**22
# Points come in powers of 2, and the last doubling may overrun the work by this factor.
OVERRUN = 1.1
# Once PATIENT of the work is done, an error of FAIR times the precision will do.
PATIENT, FAIR = 0.15, 2.5
# With more than this many times too large an error at the rate of plain Monte Carlo, it is no use
# to go on. Sobol points can do better than that rate, but not where the weights are so uneven.
HOPELESS = 4


@dataclass(frozen=True)
class ReferenceRequest:
    """`precision` is the error to aim for, in sd. If the reference is `for_draws` to be compared
    with, that is the error of its distribution functions. `progress` is told of each stage."""

    precision: float = PRECISION
    progress: Progress = silently
    for_draws: bool = False


class Integral(Posterior):
    """The points are doubled until the moments are precise enough, and again for the evidence and
    the quantiles when each is first wanted. A number that has been given out never changes."""

    is_numerical = True

    def __init__(
        self, pilot: Weighted, unseen: Unseen, work: float, request: ReferenceRequest
    ) -> None:
        target = pilot.target
        self.density, self.names, self._unseen, self._request = (
            target.density,
            target.names,
            unseen,
            request,
        )
        self._tally = Tally(target, pilot, target.collapsed.exploration.rng)
        most = min(work / (target.work + pilot.proposal.work), MOST_POINTS)
        self._most = 2 ** int(np.log2(OVERRUN * most))
        is_even = pilot.efficiency > GOOD_WITH_SLOPE and len(pilot.proposal.normals) == 1
        self._count = min(FIRST_IF_EVEN if is_even else FIRST_POINTS, self._most)
        self._first = self._refined(
            lambda each: each.error, min(request.precision, WORST), request.progress
        )
        if not self._first.error <= WORST:
            raise refusals.imprecise(target.collapsed.rest, self._first.error)

    @property
    def description(self) -> str:
        return self._first.description

    @property
    def log_normaliser(self) -> float:
        return self._for_evidence.log_normaliser

    @property
    def evidence_error(self) -> float:
        return self._for_evidence.evidence_error

    @property
    def error(self) -> float:
        return self._first.error

    @property
    def cost_of_a_draw(self) -> float:
        return self._first.cost_of_a_draw

    def sample(self, count: int, rng: np.random.Generator) -> Values:
        return self._first.sample(count, rng)

    def moments(self, name: str) -> tuple[Array, Array]:
        return self._first.moments(name)

    def quantiles(self, name: str, index: int) -> Quantiles:
        return self._finer.quantiles(name, index)

    def marginal(self, name: str, index: int) -> Marginal | None:
        return self._finer.marginal(name, index)

    @cached_property
    def _for_evidence(self) -> NumericalPosterior:
        with isolated(), np.errstate(all="ignore"):
            return self._refined(
                lambda each: each.evidence_error, self._request.precision, silently
            )

    @cached_property
    def _finer(self) -> NumericalPosterior:
        request = self._request
        if request.for_draws:
            return self._refined(lambda each: each.table_error, request.precision, request.progress)
        return self._refined(lambda each: each.quantile_error, request.precision, silently)

    def _refined(
        self, error_of: Callable[[NumericalPosterior], float], aim: float, progress: Progress
    ) -> NumericalPosterior:
        while True:
            self._tally.extend_to(self._count)
            posterior, done = (
                NumericalPosterior(self._tally, self._unseen),
                self._count / self._most,
            )
            error = error_of(posterior)
            progress(f"deriving: {self._tally.count:,} points give an error of {error:.1g} sd")
            is_fair = error <= min(FAIR * aim, max(aim, WORST)) and done >= PATIENT
            is_hopeless = not posterior.error * done**0.5 < HOPELESS * WORST
            if error <= aim or is_fair or is_hopeless or done >= 1:
                return posterior
            self._count *= 2
