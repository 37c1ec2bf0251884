"""Exact against sampled means and standard deviations, on the user's own scale. For angles they
are the mean direction and the circular sd."""

from dataclasses import dataclass

import numpy as np

from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.draws.chains import Draws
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

    @property
    def deviation(self) -> float:
        """The further of the mean and the sd from its exact value, in standard errors."""
        gaps = np.abs([self.sampled_mean - self.exact_mean, self.sampled_sd - self.exact_sd])
        with np.errstate(all="ignore"):
            sizes = gaps / [self.mean_error, self.sd_error]
        return float(np.where(np.isfinite(gaps) & ~np.isnan(sizes), sizes, 0).max())


def estimates(entry: Entry, draws: Draws) -> list[Row]:
    values, circular = entry.pack(draws.posterior), entry.distribution.circular
    mean = values.mean(axis=(0, 1))
    if circular:
        mean = np.angle(np.exp(1j * values).mean(axis=(0, 1)))
    offsets = values - mean
    means = batch_means(np.sin(offsets) / np.cos(offsets).mean(axis=(0, 1)) if circular else values)
    variances = batch_means(squares := 2 - 2 * np.cos(offsets) if circular else offsets**2)
    mean_error, variance_error = (b.std(axis=0, ddof=1) / len(b) ** 0.5 for b in (means, variances))
    variance = squares.mean(axis=(0, 1))
    if circular:  # −2 log R, where R is the mean cosine.
        variance, variance_error = -2 * np.log1p(-variance / 2), variance_error / (1 - variance / 2)
    sd = np.sqrt(variance)
    sd_error = variance_error / (2 * np.where(sd > 0, sd, np.inf))
    exact_mean, covariance = entry.distribution.moments
    columns = np.array([exact_mean, mean, mean_error, np.sqrt(np.diag(covariance)), sd, sd_error])
    return [Row(name, *row) for name, row in zip(entry.labels, columns.T.tolist(), strict=True)]
