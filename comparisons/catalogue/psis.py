"""ArviZ's leave-one-out estimate from draws (Vehtari, Gelman and Gabry, 2017), with its error."""

from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.checks import Estimate
from bayestwin.comparisons.draws.moments import mean_of


class LeftOut(NamedTuple):
    """log p(yᵢ | the rest). `efficiency` is the weights' effective size over their number."""

    estimate: Estimate
    pareto_k: float
    efficiency: float

    @property
    def reliable(self) -> bool:
        # Past k = ½ the weights have no variance, so there is no standard error to test with.
        # k is itself estimated, and looks low in just the runs that missed the largest weights.
        return self.pareto_k < 0.5 and self.efficiency > 0.1

    @property
    def objection(self) -> str:
        return (
            f"the weights are too uneven for an error bar: Pareto k is {self.pareto_k:.2f}, and "
            f"they keep {self.efficiency:.1%} of the draws' worth"
        )


def importance_sampled(log_likelihood: Array) -> list[LeftOut]:
    """One estimate for each observation of a (chain, draw, observation) array."""
    estimates = []
    for values in np.moveaxis(log_likelihood, -1, 0):
        smoothed, pareto_k = array_stats.psislw(values.ravel())
        log_weights = (smoothed - logsumexp(smoothed)).reshape(values.shape)
        score = float(logsumexp(log_weights + values))
        # To first order the estimate errs as the mean of the weights does, relative to itself.
        weights = np.exp(log_weights) * values.size
        spread = mean_of(weights)
        estimate = Estimate(score, spread.error, spread.degrees_of_freedom)
        estimates.append(LeftOut(estimate, float(pareto_k), float(1 / np.mean(weights**2))))
    return estimates
