"""Bayesian linear regression: y = Φw + ε, with ε ~ N(0, σ²I) and a Gaussian or flat prior on w.

The work is linear in the number of rows. Neither ΦᵀΦ nor any n × n matrix is formed.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from bayestwin.analytic.arguments import fits_in_square, positive, rows, targets
from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.analytic.predictions import LeaveOneOut, Marginals, blocks

WARN_PAST_DIGITS = 9


def fit_regression(
    design: ArrayLike,
    y: ArrayLike,
    *,
    noise_variance: float,
    prior_variance: float | None = None,
    prior: Gaussian | None = None,
) -> Regression:
    """Condition w on y. The result has a `posterior`, a `log_evidence`, `predict`,
    `predict_marginals`, `leave_one_out` and `update`.

    Args:
        design: Φ, with one row for each y.
        y: The observations.
        noise_variance: σ².
        prior_variance: α, for w ~ N(0, αI). With infinity the prior is flat, and the posterior mean
            is the least-squares fit.
        prior: Any Gaussian, in place of `prior_variance`.
    """
    phi = rows("design", design)
    observed = targets(y, "design", phi)
    noise_variance = positive("noise_variance", noise_variance)
    fits_in_square("design", phi.shape[1], "use fewer columns, or a Gaussian process")
    if (prior_variance is None) == (prior is None):
        raise ValueError("Give either prior_variance (inf for a flat prior) or a Gaussian prior.")
    if prior is None:
        prior_variance = positive("prior_variance", prior_variance, infinity=True)
        prior = isotropic_prior(phi.shape[1], prior_variance)
    elif not isinstance(prior, Gaussian) or prior.dimension != phi.shape[1]:
        raise ValueError(
            f"prior is {prior!r} and design has {phi.shape[1]} column(s): "
            "give a Gaussian with one dimension for each column."
        )
    fit = Regression(((phi, observed),), compress(phi, observed), noise_variance, prior)
    return fit.checked()


def isotropic_prior(size: int, variance: float) -> Gaussian | None:
    """N(0, αI), or None for the flat prior α = inf."""
    if variance == np.inf:
        return None
    return Gaussian(np.zeros(size), factor=np.sqrt(variance) * np.eye(size))


def compress(design: Array, y: Array) -> Array:
    """The triangle T of [Φ y] = QT. Its few rows have the same sums of squares as all the data."""
    width = design.shape[1] + 1
    triangles = [
        _triangle(np.column_stack([design[block], y[block]])) for block in blocks(len(y), width)
    ]
    return _triangle(np.vstack(triangles))


def _triangle(matrix: Array) -> Array:
    """R of the QR factorisation. On a tall matrix, this is several times faster than NumPy's."""
    packed, *_ = linalg.lapack.dgeqrf(matrix, lwork=32 * matrix.shape[1])
    return np.triu(packed[: min(matrix.shape)])


class Square(NamedTuple):
    """−2 log(likelihood × prior) = ‖Ru − b‖² + misfit + constant, where w = origin + axes u."""

    root: Array  # R
    target: Array  # b
    misfit: float
    origin: Array
    axes: Array


def complete_the_square(data: Array, noise_variance: float, prior: Gaussian | None) -> Square:
    """Reach C_w = (ΦᵀΦ/σ² + I/α)⁻¹ and μ_w = C_w Φᵀy/σ² as one least-squares problem.

    `data` is [Φ y]. Write w = μ₀ + Lu, so that the prior is u ~ N(0, I): for w ~ N(0, αI),
    L = √α I. The prior then acts as extra rows that observe u = 0, and QR does the rest.
    """
    design, y = np.split(data / np.sqrt(noise_variance), [-1], axis=1)
    size = design.shape[1]
    origin, axes = (np.zeros(size), np.eye(size)) if prior is None else (prior.mean, prior.factor)
    free = axes.shape[1]
    likelihood_rows = np.hstack([design @ axes, y - design @ origin[:, None]])
    prior_rows = np.diag([float(prior is not None)] * free + [0.0])
    upper = _triangle(np.vstack([likelihood_rows, prior_rows]))
    misfit = float(upper[free, free] ** 2)
    return Square(upper[:free, :free], upper[:free, free], misfit, origin, axes)


@dataclass(frozen=True, eq=False, repr=False)
class Regression:
    """A fitted regression, from `fit_regression`. A flat `prior` is None."""

    batches: tuple[tuple[Array, Array], ...]
    compressed: Array
    noise_variance: float
    prior: Gaussian | None

    def __repr__(self) -> str:
        return (
            f"Regression(rows={self.rows}, posterior={self.posterior}, "
            f"log_evidence={self.log_evidence:.6g}, digits_lost={self.digits_lost:.1f})"
        )

    @property
    def rows(self) -> int:
        return sum(len(y) for _, y in self.batches)

    @cached_property
    def square(self) -> Square:
        return complete_the_square(self.compressed, self.noise_variance, self.prior)

    @cached_property
    def posterior(self) -> Gaussian:
        """w | y ~ N(μ_w, C_w), with μ_w = μ₀ + L R⁻¹b and C_w = (L R⁻¹)(L R⁻¹)ᵀ."""
        root, target, _, origin, axes = self.square
        mean = origin + axes @ self._refined(linalg.solve_triangular(root, target))
        factor = linalg.solve_triangular(root, axes.T, trans="T").T
        return Gaussian(mean, factor=factor, error=self._round_off(mean))

    @property
    def log_evidence(self) -> float:
        """log N(y; Φμ₀, ΦC₀Φᵀ + σ²I). It falls to −inf as the prior becomes flat."""
        if self.prior is None:
            return -np.inf
        log_determinant = 2 * np.log(np.abs(np.diag(self.square.root))).sum()
        constant = self.rows * np.log(2 * np.pi * self.noise_variance)
        return float(-0.5 * (constant + log_determinant + self.square.misfit))

    def predict(self, design: ArrayLike, noisy: bool = False) -> Gaussian:
        """f = Φw ~ N(Φμ_w, ΦC_wΦᵀ). If `noisy`, a new observation, which adds σ²I."""
        latent = self.posterior.linear(self._new(design))
        return latent.with_noise(self.noise_variance) if noisy else latent

    def predict_marginals(self, design: ArrayLike, noisy: bool = False) -> Marginals:
        """The means and sds of `predict`, for any number of points."""
        phi = self._new(design)
        variance = self._latent_variance(phi) + (self.noise_variance if noisy else 0.0)
        return Marginals(phi @ self.posterior.mean, np.sqrt(variance))

    def update(self, design: ArrayLike, y: ArrayLike) -> Regression:
        """The fit to all rows so far, at the cost of the new batch alone."""
        phi = self._new(design)
        observed = targets(y, "design", phi)
        merged = _triangle(np.vstack([self.compressed, compress(phi, observed)]))
        return replace(self, batches=(*self.batches, (phi, observed)), compressed=merged).checked()

    def leave_one_out(self) -> LeaveOneOut:
        """yᵢ | the rest ~ N(yᵢ − rᵢ/(1 − hᵢ), σ²/(1 − hᵢ)): rᵢ is the residual, hᵢ = var fᵢ/σ²."""
        phi, y = (np.concatenate(part) for part in zip(*self.batches, strict=True))
        spare = 1 - self._latent_variance(phi) / self.noise_variance
        # Where a row all but fixes its own fit, 1 − h cancels: refit without it. Σh is at most
        # the number of weights, so there are no more such rows than that.
        cancelled = np.flatnonzero(spare < 1e-4)
        spare[cancelled] = 1.0
        mean, variance = y - (y - phi @ self.posterior.mean) / spare, self.noise_variance / spare
        for i in cancelled:
            others = np.arange(len(y)) != i
            blanked = phi * others[:, None], y * others
            rest = replace(self, batches=(blanked,), compressed=compress(*blanked))
            rest._require_determined(f"design without row {i}")
            mean[i], sd = np.ravel(rest.predict_marginals(phi[[i]], noisy=True))
            variance[i] = sd**2
        return LeaveOneOut.scored(y, mean, variance)

    @cached_property
    def condition(self) -> float:
        """The condition number of the least-squares problem, with its columns scaled alike."""
        lengths = np.linalg.norm(self.square.root, axis=0)
        return float(np.linalg.cond(self.square.root / np.where(lengths > 0, lengths, 1.0)))

    @property
    def digits_lost(self) -> float:
        """Of 16 digits, how many round-off may have taken, counted from a posterior sd."""
        return float(np.log10(self.posterior.error / EPSILON))

    def checked(self) -> Regression:
        """Refuse a fit that the data do not determine, and warn of one that lost many digits."""
        self._require_determined("design")
        if self.digits_lost > WARN_PAST_DIGITS:
            warnings.warn(
                f"Round-off may have cost this fit {min(self.digits_lost, 16):.0f} of its 16 "
                f"digits: it is good to {self.posterior.error:.0e} posterior sd. Map the inputs "
                "to [-1, 1], and subtract any large constant from y.",
                linalg.LinAlgWarning,
                stacklevel=3,
            )
        return self

    def _require_determined(self, name: str) -> None:
        if self.prior is None and self.condition * len(self.square.root) * EPSILON > 1:
            raise ValueError(
                f"{name} has columns that are linearly dependent, so under a flat prior the "
                "weights are not determined: drop columns, or give a finite prior_variance."
            )

    def _refined(self, u: Array) -> Array:
        """One Newton step on the rows themselves, in extended precision where there is any."""
        if len(self.batches) > 1:  # An update does not go back to earlier rows.
            return u
        (phi, y), (root, _, _, origin, axes) = self.batches[0], self.square
        w = origin + axes @ u.astype(np.longdouble)
        pull = np.zeros_like(w)
        for block in blocks(*phi.shape):
            part = phi[block].astype(np.longdouble)
            pull += np.dot(y[block] - np.dot(part, w), part)  # In this precision, @ is slower.
        gradient = axes.T @ pull / self.noise_variance - (0.0 if self.prior is None else u)
        return u + linalg.cho_solve((root, False), gradient.astype(float))

    def _round_off(self, mean: Array) -> float:
        # QR is exact for data whose columns are each off by about ε. That moves the residual by
        # ε Σ‖φⱼ‖|wⱼ|, and turns the column space by ε × condition.
        lengths = np.linalg.norm(self.compressed, axis=0) / np.sqrt(self.noise_variance)
        moved = lengths @ np.append(np.abs(mean), 1.0)
        turned = self.condition * (1 + np.sqrt(self.square.misfit))
        inherited = 0.0 if self.prior is None else self.prior.error
        return float(2 * EPSILON * np.sqrt(len(lengths)) * (moved + turned) + inherited)

    def _new(self, design: ArrayLike) -> Array:
        return rows("design", design, self.compressed.shape[1] - 1)

    def _latent_variance(self, phi: Array) -> Array:
        factor = self.posterior.factor
        parts = [((phi[block] @ factor) ** 2).sum(axis=1) for block in blocks(*phi.shape)]
        return np.concatenate(parts)
