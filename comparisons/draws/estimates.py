"""Exact against sampled means and standard deviations, on the user's own scale."""

from dataclasses import dataclass

import numpy as np

from bayestwin.comparisons.claims import Entry
from bayestwin.comparisons.draws import Draws
from bayestwin.comparisons.draws.moments import batch_means


@dataclass(frozen=True)
class Row:
    name: str
    exact_mean: float
    sampled_mean: float
    mean_error: float
    exact_sd: float
    sampled_sd: float
    sd_error: float


def estimates(entry: Entry, draws: Draws) -> list[Row]:
    values = entry.pack(draws.posterior)
    mean = values.mean(axis=(0, 1))
    means, variances = batch_means(values), batch_means((values - mean) ** 2)
    mean_error, variance_error = (b.std(axis=0, ddof=1) / len(b) ** 0.5 for b in (means, variances))
    sd = np.sqrt(variances.mean(axis=0))
    sd_error = variance_error / (2 * np.where(sd > 0, sd, np.inf))
    exact_mean, covariance = entry.distribution.moments
    columns = np.array([exact_mean, mean, mean_error, np.sqrt(np.diag(covariance)), sd, sd_error])
    return [Row(name, *row) for name, row in zip(entry.labels, columns.T.tolist(), strict=True)]
