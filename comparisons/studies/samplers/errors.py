"""One run's true error, beside the error that its effective sample size claims."""

import numpy as np
from arviz_stats.base import array_stats

from bayestwin.comparisons.draws.dependence import resampled
from bayestwin.comparisons.studies.samplers.calls import Call, Misbehaved
from bayestwin.comparisons.studies.samplers.targets import Problem


def errors_of(problem: Problem, made: Call) -> tuple[float, float]:
    """Mean squared errors of the averages of z and (z² − 1)/√2, for each whitened coordinate z.
    Both have mean 0 and variance 1, so n independent exact draws give 1/n."""
    draws = made.draws
    if made.log_weights is not None:
        try:
            draws = resampled(draws, made.log_weights)[0]
        except ValueError as error:
            raise Misbehaved(str(error)) from error
    z = problem.scores(draws.rows(problem.density.free)).reshape(*draws.shape, -1).clip(-1e50, 1e50)
    statistics = np.concatenate([z, (z**2 - 1) / 2**0.5], axis=2)
    sizes = array_stats.ess(statistics, chain_axis=0, draw_axis=1, method="mean")
    true = np.mean(statistics.mean(axis=(0, 1)) ** 2)
    return float(true), float(np.mean(1 / np.nan_to_num(sizes, nan=1.0)))
