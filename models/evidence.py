"""The twins' own log evidence, by which values that a search has chosen are judged."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg

from bayestwin.models.bases import Description, design_matrix
from bayestwin.models.kernels import covariance_matrix
from bayestwin.models.preprocessing import baseline

EPSILON = float(np.finfo(float).eps)


class Evidence(NamedTuple):
    """log p(y), and a bound on its round-off."""

    value: float
    error: float


def gp_evidence(
    x: ArrayLike,
    y: ArrayLike,
    kernel: Description,
    noise_variance: float,
    preprocessing: Mapping[str, Any],
) -> Evidence:
    """The density of y under `gp_model`, with the same arguments."""
    observed, mean = np.asarray(y, dtype=float), baseline(preprocessing, x)
    count, covariance = len(observed), covariance_matrix(kernel, x)
    covariance[np.diag_indices(count)] += noise_variance
    covariance *= preprocessing["scale"] ** 2
    norm = np.linalg.norm(covariance, 1)
    lower, failed = linalg.lapack.dpotrf(covariance.T, lower=1, overwrite_a=1)
    if failed:
        return Evidence(0.0, np.inf)
    white = linalg.solve_triangular(lower, observed - mean, lower=True)
    value = -0.5 * (white @ white + count * np.log(2 * np.pi)) - np.log(np.diag(lower)).sum()
    sizes = np.abs(observed) + np.abs(mean)
    error = gaussian_round_off(lower, norm, float(np.linalg.norm(white)), sizes)
    return Evidence(float(value), error)


def gaussian_round_off(
    lower: NDArray[np.float64], norm: Any, misfit: float, sizes: NDArray[np.float64]
) -> float:
    """In a log density whose covariance has this factor and 1-norm. The residuals are differences
    of numbers of these `sizes`, and have the length `misfit` once they are whitened."""
    condition = 1 / max(linalg.lapack.dpocon(lower, norm, uplo="L")[0], EPSILON**2)
    # The covariance is rounded, and so are the residuals, which moves the misfit by `blur`.
    blur = 4 * EPSILON * np.linalg.norm(sizes) * np.sqrt(condition / norm)
    return float(EPSILON * condition * (len(lower) + misfit**2) + blur * (misfit + blur))


class RegressionEvidence:
    """The density of y under `regression_model`, for any variances and any first few columns."""

    def __init__(self, x: ArrayLike, y: ArrayLike, basis: Description, mean: float) -> None:
        table = np.column_stack([design_matrix(basis, x), np.subtract(y, mean)])
        # Rotating the rows changes no sum of squares, and leaves only a few of them.
        self.count, self.table = len(table), np.asarray(np.linalg.qr(table, mode="r"))

    def __call__(self, columns: int, noise_variance: float, prior_variance: float) -> Evidence:
        """A flat prior, α = inf, counts as having density 1."""
        # The integral over w needs only R's diagonal.
        root = self.root(columns, noise_variance, prior_variance)
        *widths, misfit = np.abs(np.diag(root))
        constant = self.count * np.log(2 * np.pi * noise_variance)
        constant += columns * np.log(prior_variance if prior_variance < np.inf else 1 / (2 * np.pi))
        value = -0.5 * (constant + misfit**2) - np.log(widths).sum()
        return Evidence(float(value), _round_off(root) + 10 * EPSILON * abs(constant))

    def root(
        self, columns: int, noise_variance: float, prior_variance: float
    ) -> NDArray[np.float64]:
        """The triangle R, for which −2 log p(w, y) is ‖R (w, −1)‖² and a constant."""
        likelihood = self.table[:, [*range(columns), -1]] / np.sqrt(noise_variance)
        prior = np.diag([prior_variance**-0.5] * columns + [0.0])
        return np.asarray(np.linalg.qr(np.vstack([likelihood, prior]), mode="r"))


def _round_off(root: NDArray[np.float64]) -> float:
    """QR is exact for columns that are each off by about ε of their length."""
    lengths, misfit = np.linalg.norm(root, axis=0), abs(root[-1, -1])
    scaled, unit = root[:-1, :-1] / lengths[:-1], 10 * EPSILON * len(root)
    blur = unit * (np.abs(linalg.solve_triangular(scaled, root[:-1, -1])).sum() + lengths[-1])
    return float(blur * (misfit + blur) + unit * np.linalg.cond(scaled))
