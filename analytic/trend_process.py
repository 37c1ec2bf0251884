"""A Gaussian process about a trend whose weights are unknown too.

    y ~ N(m + Hw, C),    C = K + σ²I,    w ~ N(0, αI).

H is a basis at x, such as powers and waves. Given the kernel's values and σ², the weights are
integrated out in closed form (Rasmussen and Williams, 2006, section 2.7).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.analytic.gp import GaussianProcess, SingularKernelError, factorise
from bayestwin.analytic.integrated import NOISE, Values
from bayestwin.analytic.kernels import Kernel
from bayestwin.analytic.predictions import LeaveOneOut, blocks


@dataclass(frozen=True, eq=False)
class TrendProcess:
    """The model, for any values of σ² and of the kernel's `parameters`. α is `prior_variance`."""

    x: Array
    y: Array
    kernel: Kernel
    basis: Callable[[Array], Array]
    mean: float
    prior_variance: float

    def given(self, setting: Mapping[str, float]) -> Conditioned:
        """Raises SingularKernelError if C cannot be factorised."""
        kernel = self.kernel.with_parameters({n: v for n, v in setting.items() if n != NOISE})
        lower = factorise(kernel, self.x, setting[NOISE])
        whitened = lapack.dtrtrs(lower, self._columns, lower=1)[0]
        # −2 log p(y, w) is a sum of squares, with a row for each observation and each weight.
        packed = lapack.dgeqrf(np.vstack([whitened, self._prior_rows]))[0]
        return Conditioned(self, kernel, setting[NOISE], lower, whitened, packed[: packed.shape[1]])

    def log_evidence(self, values: Values) -> Array:
        evidences = []
        for setting in _settings(values):
            try:
                evidences.append(self.given(setting).log_evidence)
            except SingularKernelError:
                evidences.append(np.nan)
        return np.array(evidences)

    def marginals(self, values: Values, x: Array) -> tuple[Array, Array]:
        design = self.basis(x)
        found = np.array([self.given(each).marginals(x, design) for each in _settings(values)])
        return found[:, 0], found[:, 1]

    def linear(self, values: Values, matrix: Array) -> tuple[Array, Array]:
        padded = np.pad(matrix, [(0, 0), (0, len(self.start) - matrix.shape[1])])
        found = [self.given(each).weights.linear(padded) for each in _settings(values)]
        return np.array([each.mean for each in found]), np.array([each.sd for each in found])

    @cached_property
    def design(self) -> Array:
        return self.basis(self.x)

    @cached_property
    def start(self) -> Array:
        """Weights are found as a step from least squares, so that a large trend costs no digits."""
        return np.asarray(np.linalg.lstsq(self.design, self.y - self.mean)[0])

    @cached_property
    def _columns(self) -> Array:
        left = self.y - self.mean - self.design @ self.start
        return np.asfortranarray(np.column_stack([self.design, left]))

    @cached_property
    def _prior_rows(self) -> Array:
        return np.column_stack([np.eye(len(self.start)), -self.start]) / self.prior_variance**0.5


@dataclass(frozen=True, eq=False)
class Conditioned:
    """The posterior at one setting. C = LLᵀ, and `whitened` is L⁻¹[H, y − m − Hw₀] for the least
    squares weights w₀. The upper triangle of `root` is [[R, b], [0, c]]: the weights are
    N(w₀ + R⁻¹b, (RᵀR)⁻¹), and c² is the sum of squares that is left."""

    model: TrendProcess
    kernel: Kernel
    noise_variance: float
    lower: Array = field(repr=False)
    whitened: Array = field(repr=False)
    root: Array = field(repr=False)

    @property
    def log_evidence(self) -> float:
        """log N(y; m, V), with V = C + αHHᵀ, for which |V| = |C| |αRᵀR|."""
        diagonal, count = np.abs(self.root.diagonal()), len(self.lower)
        half_volume = np.log(self.lower.diagonal()).sum()
        half_volume += np.log(diagonal[:-1] * self.model.prior_variance**0.5).sum()
        return float(-half_volume - 0.5 * (diagonal[-1] ** 2 + count * np.log(2 * np.pi)))

    @cached_property
    def weights(self) -> Gaussian:
        return Gaussian(self.w, factor=self._over_root(np.eye(len(self.w))).T)

    @cached_property
    def w(self) -> Array:
        """The weights' posterior mean."""
        return self.model.start + self._step

    @cached_property
    def coefficients(self) -> Array:
        """V⁻¹(y − m), which is C⁻¹(y − m − Hw)."""
        return lapack.dtrtrs(self.lower, self._residual, lower=1, trans=1)[0]

    @cached_property
    def about_trend(self) -> GaussianProcess:
        """The process that is left if the weights are at their posterior mean."""
        x, left = self.model.x, self.model.y - self.model.mean - self.model.design @ self.w
        return GaussianProcess(
            x, left, self.kernel, self.noise_variance, 0.0, 0.0, left, self.lower
        )

    def marginals(self, x: Array, design: Array) -> tuple[Array, Array]:
        """The function's mean and variance at each x, where the basis has the values `design`."""
        mean, variance = np.empty(len(x)), self.kernel.diagonal(x)
        for block in blocks(len(x), len(self.lower)):
            mean[block], explained, from_weights = self._condition(x[block], design[block])
            left = np.maximum(variance[block] - (explained**2).sum(axis=0), 0.0)
            variance[block] = left + (from_weights**2).sum(axis=0)
        return mean, variance

    def joint(self, x: Array) -> Gaussian:
        """The weights, and then the function at each x. Given the weights, the function is an
        ordinary Gaussian process."""
        mean, _, from_weights = self._condition(x, self.model.basis(x))
        process, size = self.about_trend.predict(x), len(self.w)
        factor = linalg.block_diag(self.weights.factor, process.factor)
        factor[size:, :size] = from_weights.T
        # A mean is known only to its last digit, which is many sd if y is far from 0.
        offset = np.linalg.norm(process.whiten(np.diag(4 * EPSILON * mean)))
        # Round-off in C reaches the whitened weights through C⁻¹HR⁻¹.
        data_sd = np.sqrt(self.kernel.diagonal(self.model.x) + self.noise_variance)
        reach = np.linalg.norm(self._taken * data_sd, 2)
        pull = np.linalg.norm(self.coefficients * data_sd)
        error = process.error + float(offset) + EPSILON * np.linalg.cond(self.weights.factor)
        error += 2 * EPSILON * len(data_sd) ** 0.5 * reach * (reach + pull)
        return Gaussian(np.append(self.w, mean), factor=factor, error=error)

    def leave_one_out(self) -> LeaveOneOut:
        """yᵢ | the rest ~ N(yᵢ − [V⁻¹(y − m)]ᵢ/Pᵢ, 1/Pᵢ), where Pᵢ = [V⁻¹]ᵢᵢ. That is [C⁻¹]ᵢᵢ, less
        the part ‖R⁻ᵀHᵀC⁻¹eᵢ‖² that the weights take."""
        y, known_trend = self.model.y, self.about_trend.leave_one_out().sd ** -2
        taken = (self._taken**2).sum(axis=0)
        precision = np.maximum(known_trend - taken, EPSILON * known_trend)
        return LeaveOneOut.scored(y, y - self.coefficients / precision, 1 / precision)

    def _condition(self, x: Array, design: Array) -> tuple[Array, Array, Array]:
        """The mean m + h*w + kᵀC⁻¹(y − m − Hw); L⁻¹k; and the factor R⁻ᵀ(h* − HᵀC⁻¹k) of the
        covariance that the weights add."""
        k = self.kernel.between(x, self.model.x).T
        explained = lapack.dtrtrs(self.lower, k, lower=1, overwrite_b=1)[0]
        mean = self.model.mean + design @ self.w + self._residual @ explained
        return mean, explained, self._over_root(design.T - self.whitened[:, :-1].T @ explained)

    def _over_root(self, columns: Array) -> Array:
        """R⁻ᵀ times each column."""
        return lapack.dtrtrs(self.root[:-1, :-1], columns, trans=1)[0]

    @cached_property
    def _taken(self) -> Array:
        """R⁻ᵀHᵀC⁻¹."""
        solved = lapack.dtrtrs(self.lower, self.whitened[:, :-1], lower=1, trans=1)[0]
        return self._over_root(solved.T)

    @cached_property
    def _step(self) -> Array:
        return lapack.dtrtrs(self.root[:-1, :-1], self.root[:-1, -1])[0]

    @cached_property
    def _residual(self) -> Array:
        """L⁻¹(y − m − Hw)."""
        return self.whitened[:, -1] - self.whitened[:, :-1] @ self._step


def _settings(values: Values) -> Iterator[dict[str, float]]:
    for row in zip(*(column.tolist() for column in values.values()), strict=True):
        yield dict(zip(values, row, strict=True))
