"""Gaussian-process regression: f ~ GP(m, k), observed as y = f(x) + ε with ε ~ N(0, σ²I)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from bayestwin.analytic.arguments import finite, fits_in_square, positive, rows, targets
from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.gaussian import (
    FIXED_IN_COVARIANCE,
    Gaussian,
    outer_square,
    pivoted_cholesky,
)
from bayestwin.analytic.kernels import Kernel
from bayestwin.analytic.predictions import LeaveOneOut, Marginals, blocks

SOLVED_TOGETHER = 256
Mean = float | Callable[[Array], ArrayLike]


class SingularKernelError(ValueError):
    """Some observations fix others, to working precision."""


def fit_gp(
    x: ArrayLike,
    y: ArrayLike,
    kernel: Kernel,
    *,
    noise_variance: float,
    mean: Mean = 0.0,
    jitter: float = 0.0,
) -> GaussianProcess:
    """Condition f on y at up to 5,000 inputs. The result has a `log_evidence`, `predict`,
    `predict_marginals` and `leave_one_out`.

    Args:
        x: The inputs: a vector, or a matrix with a row for each point.
        y: The observations.
        kernel: The prior covariance k.
        noise_variance: σ², which may be 0.
        mean: The prior mean m: a number, or a function from a matrix of inputs to one value a row.
        jitter: A white-noise variance in f itself, at the data and at every predicted point. None
            is ever added unless it is asked for.
    """
    if not isinstance(kernel, Kernel):
        raise ValueError(f"kernel is {kernel!r}: give a kernel, such as Matern32(1.0, 2.0).")
    return fitter(x, y, mean, jitter)(kernel, noise_variance)


def fitter(
    x: ArrayLike, y: ArrayLike, mean: Mean, jitter: float
) -> Callable[[Kernel, float], GaussianProcess]:
    """Reads the data once, for fits with many kernels and noise variances."""
    inputs = rows("x", x)
    observed = targets(y, "x", inputs)
    fits_in_square("x", len(inputs), "use fewer rows, or regression on a basis")
    jitter = positive("jitter", jitter, zero=True)
    residual = observed - _mean_at(mean, inputs)

    def fit(kernel: Kernel, noise_variance: float) -> GaussianProcess:
        noise = positive("noise_variance", noise_variance, zero=True)
        if noise == 0:
            require_one_value_each(inputs, observed)
        lower = factorise(kernel, inputs, noise + jitter)
        return GaussianProcess(inputs, observed, kernel, noise, mean, jitter, residual, lower)

    return fit


def gp_prior(x: ArrayLike, kernel: Kernel, *, mean: Mean = 0.0) -> Gaussian:
    """The Gaussian f(x) ~ N(m(x), k(x, x)), before any data.

    Args:
        x: The inputs: a vector, or a matrix with a row for each point.
        kernel: k.
        mean: m, as for `fit_gp`.
    """
    inputs = rows("x", x)
    fits_in_square("x", len(inputs), "use fewer points")
    return Gaussian(_mean_at(mean, inputs), kernel(inputs))


@dataclass(frozen=True, eq=False, repr=False)
class GaussianProcess:
    """A fitted process, from `fit_gp`. C = k(x, x) + σ²I is held as its Cholesky factor L."""

    x: Array
    y: Array
    kernel: Kernel
    noise_variance: float
    mean: Mean
    jitter: float
    residual: Array  # y − m(x)
    lower: Array  # L

    def __repr__(self) -> str:
        return (
            f"GaussianProcess(rows={len(self.y)}, kernel={self.kernel}, "
            f"noise_variance={self.noise_variance:.6g}, log_evidence={self.log_evidence:.6g})"
        )

    @cached_property
    def coefficients(self) -> Array:
        """C⁻¹(y − m)."""
        return np.asarray(linalg.lapack.dpotrs(self.lower, self.residual, lower=1)[0])

    @property
    def log_evidence(self) -> float:
        """log N(y; m, C) = −½ (y − m)ᵀC⁻¹(y − m) − ½ log|2πC|."""
        half_log_determinant = np.log(np.sqrt(2 * np.pi) * np.diag(self.lower)).sum()
        return float(-0.5 * self.residual @ self.coefficients - half_log_determinant)

    def predict(self, x: ArrayLike, noisy: bool = False) -> Gaussian:
        """f* | y ~ N(m* + kᵀC⁻¹(y − m), k** − kᵀC⁻¹k). If `noisy`, y*, which adds σ²I."""
        new = rows("x", x, self.x.shape[1])
        fits_in_square("x", len(new), "use predict_marginals")
        mean, explained = self._condition(new)
        prior = self.kernel(new)
        prior[np.diag_indices(len(new))] += self._white(noisy)
        return self._gaussian(mean, prior - outer_square(explained.T), prior, explained)

    def predict_marginals(self, x: ArrayLike, noisy: bool = False) -> Marginals:
        """The means and sds of `predict`, for any number of points."""
        new = rows("x", x, self.x.shape[1])
        mean, variance = np.empty(len(new)), self.kernel.diagonal(new)
        for block in blocks(len(new), len(self.x)):
            mean[block], explained = self._condition(new[block])
            variance[block] -= (explained**2).sum(axis=0)
        # At a noise-free observation the difference is 0, give or take round-off.
        return Marginals(mean, np.sqrt(np.maximum(variance, 0.0) + self._white(noisy)))

    @cached_property
    def precisions(self) -> Array:
        """Pᵢ = [C⁻¹]ᵢᵢ = ‖L⁻¹eᵢ‖². The solution for eᵢ is 0 before place i, so that is left out."""
        count, parts = len(self.y), []
        for first in range(0, count, SOLVED_TOGETHER):
            units = np.eye(count - first, min(SOLVED_TOGETHER, count - first), order="F")
            columns = linalg.blas.dtrsm(1.0, self.lower[first:, first:], units, lower=1)
            parts.append(np.einsum("ij,ij->j", columns, columns))
        return np.concatenate(parts)

    def leave_one_out(self) -> LeaveOneOut:
        """yᵢ | the rest ~ N(yᵢ − [C⁻¹(y − m)]ᵢ/Pᵢ, 1/Pᵢ), with the `precisions` P."""
        mean = self.y - self.coefficients / self.precisions
        return LeaveOneOut.scored(self.y, mean, 1 / self.precisions)

    def _condition(self, new: Array) -> tuple[Array, Array]:
        """m* + kᵀC⁻¹(y − m), and V = L⁻¹k, for which VᵀV = kᵀC⁻¹k."""
        k = self.kernel.between(self.x, new)
        mean = _mean_at(self.mean, new) + k.T @ self.coefficients
        return mean, linalg.solve_triangular(self.lower, k, lower=True, check_finite=False)

    def _white(self, noisy: bool) -> float:
        return self.jitter + (self.noise_variance if noisy else 0.0)

    def _gaussian(self, mean: Array, covariance: Array, prior: Array, explained: Array) -> Gaussian:
        """Drop the variance that is only round-off, and bound the error in what is left."""
        # The result is exact for a joint covariance whose entries are each off by about ε of
        # their size. That error reaches f* − Aᵀy, with A = C⁻¹k, through [−Aᵀ I].
        count = len(self.x) + len(mean)
        prior_sd = np.sqrt(np.where(np.diag(prior) > 0, np.diag(prior), 1.0))
        data_sd = np.sqrt(self.kernel.diagonal(self.x) + self._white(True))
        gain = linalg.solve_triangular(self.lower, explained, lower=True, trans="T")
        reach = np.vstack([gain * data_sd[:, None], np.diag(prior_sd)])
        blur = np.linalg.norm(reach, axis=0)
        root = pivoted_cholesky(covariance / np.outer(blur, blur), 4 * count * EPSILON)
        pull = np.linalg.norm(self.coefficients * data_sd)
        offset = max(np.abs(self.y / data_sd).max(), np.abs(mean / prior_sd).max())
        error = partial(_round_off, reach, pull + offset)
        return Gaussian(mean, factor=root * blur[:, None], error=error, fixed=FIXED_IN_COVARIANCE)


def _round_off(reach: Array, size: float, predictive: Gaussian) -> float:
    """`reach` carries errors in the joint covariance to the predictive; `size` is the data's."""
    amplification = np.linalg.norm(predictive.whiten(reach), 2) if predictive.rank else 0.0
    return float(2 * EPSILON * np.sqrt(len(reach)) * amplification * (amplification + size))


def _mean_at(mean: Mean, x: Array) -> Array:
    values = finite("mean", mean(x) if callable(mean) else mean).ravel()
    if len(values) != 1 and not (callable(mean) and len(values) == len(x)):
        raise ValueError(
            f"mean gave {len(values)} values for {len(x)} input(s): "
            "give one number, or a function that returns one value for each row of x."
        )
    return np.broadcast_to(values, len(x))


def require_one_value_each(x: Array, y: Array) -> None:
    _, first, group = np.unique(x, axis=0, return_index=True, return_inverse=True)
    earlier = first[group.ravel()]
    for i in np.flatnonzero(y != y[earlier])[:1]:
        raise ValueError(
            f"y has two values, {y[earlier[i]]:g} and {y[i]:g}, at the same x (rows {earlier[i]} "
            f"and {i}), and no noise-free function passes through both: "
            "give a noise_variance above 0."
        )


def factorise(kernel: Kernel, x: Array, white: float) -> Array:
    """L, with L Lᵀ = k(x, x) + white I."""
    covariance = np.zeros((len(x), len(x)), order="F")
    for block in blocks(len(x), len(x)):
        covariance[block.start :, block] = kernel.between(x[block], x[block.start :]).T
    variance = covariance.diagonal() + white
    np.fill_diagonal(covariance, variance)
    lower, failed = linalg.lapack.dpotrf(covariance, lower=1, overwrite_a=1)
    # A pivot at the level of round-off is as singular as a negative one.
    if failed or not (np.diag(lower) ** 2 > len(x) * EPSILON * variance).all():
        raise SingularKernelError(
            "The kernel's matrix at x is singular to working precision, because some inputs "
            "repeat or are too close for so smooth a kernel: drop them, or give a "
            f"noise_variance or jitter of about {1e-10 * variance.max() or 1e-10:.0e} or more."
        )
    return lower
