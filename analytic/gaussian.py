"""The multivariate Gaussian, held as a mean and a square root of its covariance."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, stats

from bayestwin.analytic.arguments import fits_in_square
from bayestwin.analytic.distribution import Array

# A coordinate counts as fixed by the others when this fraction of its sd is all they leave free.
# A covariance matrix holds squares, so it resolves half as many digits as a factor does.
FIXED_IN_COVARIANCE = 1e-5
FIXED_IN_FACTOR = 1e-9


class Gaussian:
    """N(mean, covariance), where the covariance may be singular. It is a `Distribution`.

    Args:
        mean: A vector.
        covariance: A matrix. Give either this or `factor`.
        factor: A matrix F of any width, with covariance = F Fᵀ.
        error: A bound on the numerical error already in them, in standard deviations, or a function
            that works that out when it is needed.
        fixed: The fraction of a coordinate's sd below which a factor resolves nothing.
    """

    def __init__(
        self,
        mean: ArrayLike,
        covariance: ArrayLike | None = None,
        *,
        factor: ArrayLike | None = None,
        error: float | Callable[[Gaussian], float] = 0.0,
        fixed: float = FIXED_IN_FACTOR,
    ) -> None:
        if (covariance is None) == (factor is None):
            raise ValueError("Give a Gaussian either a covariance or a factor.")
        name, given = ("covariance", covariance) if factor is None else ("factor", factor)
        self.mean = np.atleast_1d(np.array(mean, dtype=float))
        self._error = error
        matrix = np.atleast_2d(np.array(given, dtype=float))
        wanted = (self.dimension, self.dimension if factor is None else matrix.shape[1])
        if self.mean.ndim != 1 or matrix.shape != wanted:
            raise ValueError(
                f"mean has shape {self.mean.shape} and {name} has shape {matrix.shape}: "
                f"give a vector and a matrix of shape {wanted}."
            )
        for label, values in (("mean", self.mean), (name, matrix)):
            if not np.isfinite(values).all():
                raise ValueError(f"{label} contains NaN or infinity: give finite numbers.")
        if factor is None:
            self.factor, self._scale = _square_root(matrix)
            self._fixed = FIXED_IN_COVARIANCE
        else:
            self.factor, self._fixed = matrix, fixed
            self._scale = np.where(self.sd > 0, self.sd, self.sd.max() or 1.0)

    def __repr__(self) -> str:
        return f"Gaussian(mean={self.mean}, sd={self.sd})"

    @property
    def dimension(self) -> int:
        return len(self.mean)

    @cached_property
    def error(self) -> float:
        return self._error(self) if callable(self._error) else self._error

    @property
    def covariance(self) -> Array:
        """The covariance matrix."""
        return outer_square(self.factor)

    @cached_property
    def variance(self) -> Array:
        """Each coordinate's variance."""
        return np.einsum("ij,ij->i", self.factor, self.factor)

    @cached_property
    def sd(self) -> Array:
        """Each coordinate's standard deviation."""
        return np.sqrt(self.variance)

    @property
    def second_moment(self) -> Array:
        """E xxᵀ = C + μμᵀ."""
        return self.covariance + np.outer(self.mean, self.mean)

    def linear(self, matrix: ArrayLike, offset: ArrayLike = 0.0) -> Gaussian:
        """The distribution of Ax + b.

        Args:
            matrix: A.
            offset: b.
        """
        a = np.atleast_2d(np.asarray(matrix, dtype=float))
        if a.shape[1] != self.dimension:
            raise ValueError(f"matrix has shape {a.shape}: give it {self.dimension} column(s).")
        mean = a @ self.mean + np.asarray(offset)
        return self.like(mean, a @ self.factor)

    def like(self, mean: Array, factor: Array) -> Gaussian:
        """A Gaussian computed from this one, and so known no more finely."""
        return Gaussian(mean, factor=factor, error=self.error, fixed=self._fixed)

    def __add__(self, other: Gaussian) -> Gaussian:
        """The sum of two independent Gaussians: means add, and so do covariances."""
        if other.dimension != self.dimension:
            raise ValueError(
                f"The Gaussians have {self.dimension} and {other.dimension} dimensions: "
                "add two of the same size."
            )
        factor = np.hstack([self.factor, other.factor])
        return Gaussian(self.mean + other.mean, factor=factor, error=self.error + other.error)

    def with_noise(self, variance: float) -> Gaussian:
        """Add independent noise to every coordinate: N(μ, C + σ²I).

        Args:
            variance: The noise's.
        """
        fits_in_square("A joint noisy prediction", self.dimension, "use predict_marginals")
        size = self.dimension
        return self + Gaussian(np.zeros(size), factor=np.sqrt(variance) * np.eye(size))

    def marginal(self, index: int) -> Any:
        return stats.norm(self.mean[index], self.sd[index])

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.mean + rng.standard_normal((count, self.factor.shape[1])) @ self.factor.T

    @property
    def free(self) -> NDArray[np.intp]:
        """Coordinates that between them fix all the rest. There is one score for each."""
        return self._whitening[0]

    @property
    def rank(self) -> int:
        """The number of directions in which it varies."""
        return len(self.free)

    @property
    def cholesky(self) -> Array:
        """L, of full column rank, with C = L Lᵀ. Its rows `free` are lower triangular."""
        return self._whitening[1]

    def scores(self, points: Array) -> Array:
        """z = L⁻¹(x − μ), which is N(0, I)."""
        return self.whiten(points - self.mean)

    def whiten(self, steps: Array) -> Array:
        """L⁻¹ times each row."""
        lower = self.cholesky[self.free]
        return linalg.solve_triangular(lower, steps[:, self.free].T, lower=True).T

    def escape(self, points: Array) -> Array:
        """How far each point is from the covariance's range. Round-off explains values up to 1."""
        outside = points - self.mean - self.scores(points) @ self.cholesky.T
        rounding = 1e3 * np.finfo(float).eps * np.abs(self.mean)
        return np.abs(outside / (20 * self._fixed * self._scale + rounding)).max(axis=1)

    def logpdf(self, points: Array) -> Array:
        if self.rank < self.dimension:
            raise ValueError(f"A Gaussian of rank {self.rank} in {self.dimension} has no density.")
        z = self.scores(np.reshape(points, (-1, self.dimension)))
        log_normaliser = np.log(np.sqrt(2 * np.pi) * np.diag(self.cholesky)).sum()
        return -0.5 * (z**2).sum(axis=1) - log_normaliser

    @cached_property
    def _whitening(self) -> tuple[NDArray[np.intp], Array]:
        # Fᵀ = QR gives C = RᵀR without forming C. Pivoting reveals the rank; at full rank the
        # coordinates keep their order, so that score i is "coordinate i, given those before it".
        scaled = (self.factor / self._scale[:, None]).T
        upper, order = linalg.qr(scaled, mode="r", pivoting=True)
        rank = int((np.abs(np.diag(upper)) > self._fixed).sum())
        if rank == self.dimension:
            upper, order = np.linalg.qr(scaled, mode="r"), np.arange(rank)
        lower = np.empty((self.dimension, rank))
        lower[order] = upper[:rank].T * np.sign(np.diag(upper)[:rank])
        return order[:rank], lower * self._scale[:, None]


def outer_square(factor: Array) -> Array:
    """F Fᵀ, by SciPy's BLAS. NumPy has a copy of its own, and the threads of the two slow each
    other down when small products and factorisations alternate."""
    upper = linalg.blas.dsyrk(1.0, factor) if factor.size else np.zeros((len(factor),) * 2)
    whole = upper + upper.T  # Below its diagonal, `upper` is 0.
    np.fill_diagonal(whole, upper.diagonal())
    return np.asarray(whole)


def pivoted_cholesky(covariance: Array, negligible: float) -> Array:
    """F with covariance = F Fᵀ, stopping once no variance above `negligible` is left."""
    if np.diag(covariance).max() <= negligible:
        return np.zeros((len(covariance), 1))
    packed, order, rank, _ = linalg.lapack.dpstrf(covariance, lower=1, tol=negligible)
    return np.tril(packed[:, :rank])[np.argsort(order)]


def _square_root(covariance: Array) -> tuple[Array, Array]:
    """A pivoted Cholesky factor, and the scale of each coordinate at which it is accurate."""
    sd = np.sqrt(np.abs(np.diag(covariance)))
    largest = np.full_like(sd, sd.max() or 1.0)
    # A variance that cancelled to nothing is all round-off, and is no scale for its own row.
    for scale in (np.where(sd > 0, sd, largest), largest):
        scaled = covariance / np.outer(scale, scale)
        root = pivoted_cholesky(scaled, FIXED_IN_COVARIANCE**2)
        if np.abs(root @ root.T - scaled).max() < FIXED_IN_COVARIANCE:
            return root * scale[:, None], scale
    raise ValueError(
        "covariance is not symmetric and positive semi-definite (its smallest eigenvalue is "
        f"{np.linalg.eigvalsh(covariance).min():.3g}). If round-off from an explicit inverse did "
        "this, use a Cholesky factor and triangular solves."
    )
