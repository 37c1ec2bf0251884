"""Point-by-point predictions, as regression and Gaussian processes both return them."""

from typing import NamedTuple

import numpy as np

from bayestwin.analytic.distribution import Array, normal_logpdf


class Marginals(NamedTuple):
    mean: Array
    sd: Array


class LeaveOneOut(NamedTuple):
    """p(yᵢ | every other row): its mean and sd, noise included, and its log at the observed yᵢ."""

    mean: Array
    sd: Array
    log_density: Array

    @classmethod
    def scored(cls, y: Array, mean: Array, variance: Array) -> "LeaveOneOut":
        return cls(mean, np.sqrt(variance), normal_logpdf(y, mean, variance))


def blocks(count: int, width: int) -> list[slice]:
    """Slices of `count` rows, so that the work on each is on about 2 MB, or a square, at a time."""
    step = max(2**18 // width, min(width, 500))
    return [slice(start, start + step) for start in range(0, count, step)]
