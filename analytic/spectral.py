"""Regression and Gaussian processes at thousands of settings of their variances.

In the right axes, every covariance is diagonal. One factorisation finds those axes, and a setting
then costs only a sum along them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.integrated import Values
from bayestwin.analytic.kernels import Kernel


class Spectrum(NamedTuple):
    """Φ = U diag(values) axesᵀ. `along` is Uᵀy, and `outside` the square of the rest of y."""

    values: Array
    axes: Array
    along: Array
    outside: float

    @classmethod
    def of(cls, triangle: Array) -> "Spectrum":
        """From the triangle of [Φ y]."""
        size = triangle.shape[1] - 1
        square = np.vstack([triangle, np.zeros((size + 1 - len(triangle), size + 1))])
        # Jacobi's method keeps the small singular values of columns that differ in scale.
        values, left, right, scale, *_ = linalg.lapack.dgejsv(square[:size, :size], joba=0, jobp=0)
        along = left.T @ square[:size, size]
        return cls(values * scale[0] / scale[1], right, along, float(square[size, size] ** 2))


@dataclass(frozen=True)
class SpectralRegression:
    """y ~ N(m + Φw, σ²I) and w ~ N(0, αI). A flat prior, α = inf, counts as having density 1."""

    basis: Callable[[Array], Array]
    mean: float
    count: int
    spectrum: Spectrum

    def log_evidence(self, values: Values) -> Array:
        noise, prior = values["noise_variance"], values["prior_variance"]
        s, _, along, outside = self.spectrum
        mean, variance = self._along_axes(values)
        misfit = (outside + ((along - s * mean) ** 2).sum(axis=1)) / noise
        misfit += (mean**2).sum(axis=1) / prior
        width = np.where(prior < np.inf, prior, 1 / (2 * np.pi))
        volume = self.count * np.log(2 * np.pi * noise) + np.log(width[:, None] / variance).sum(1)
        return -0.5 * (misfit + volume)

    def marginals(self, values: Values, x: Array) -> tuple[Array, Array]:
        mean, variance = self._along_axes(values)
        turned = (self.basis(x) @ self.spectrum.axes).T
        return self.mean + mean @ turned, variance @ turned**2

    def joint(self, values: Values, x: Array) -> tuple[Array, Array]:
        mean, variance = self._along_axes(values)
        return mean @ self.spectrum.axes.T, self.spectrum.axes * np.sqrt(variance)[:, None]

    def _along_axes(self, values: Values) -> tuple[Array, Array]:
        """Along the axis with singular value s, w has the precision s²/σ² + 1/α."""
        noise, prior = values["noise_variance"][:, None], values["prior_variance"][:, None]
        variance = 1 / (self.spectrum.values**2 / noise + 1 / prior)
        return variance * self.spectrum.values * self.spectrum.along / noise, variance


class Stack(NamedTuple):
    """Settings as a table of `rows`. Those in one line of it share a kernel k, but for a multiple
    s² of it, and so share the `axes` U in C = s²k + σ²I = U diag(1/precision) Uᵀ.

    `design` is UᵀH. The weights are N(w, (LLᵀ)⁻¹), and `residual` is Uᵀ(y − m − Hw).
    """

    rows: NDArray[np.intp]
    kernels: list[Kernel]
    multiple: Array
    axes: Array
    precision: Array
    design: Array
    lower: Array
    w: Array
    residual: Array


@dataclass(frozen=True)
class SpectralProcess:
    """y ~ N(m + Hw, K + σ²I) and w ~ N(0, αI), where H is the `basis` at x and α is known.

    The values are σ² and the kernel's `parameters`. If the whole kernel is proportional to one of
    them, naming it as the `multiple` saves a factorisation for each of its settings.
    """

    x: Array
    y: Array
    kernel: Kernel
    multiple: str | None
    basis: Callable[[Array], Array]
    mean: float
    prior_variance: float

    def log_evidence(self, values: Values) -> Array:
        evidences = np.empty(len(values["noise_variance"]))
        for each in self._stacks(values):
            misfit = (each.precision * each.residual**2).sum(axis=-1)
            misfit += (each.w**2).sum(axis=-1) / self.prior_variance
            volume = np.log(self.prior_variance * np.linalg.diagonal(each.lower) ** 2).sum(axis=-1)
            volume -= np.log(each.precision / (2 * np.pi)).sum(axis=-1)
            evidences[each.rows] = -0.5 * (misfit + volume)
        return evidences

    def marginals(self, values: Values, x: Array) -> tuple[Array, Array]:
        mean, variance = np.empty((2, len(values["noise_variance"]), len(x)))
        for each in self._stacks(values, len(x)):
            k, mean[each.rows], from_weights = self._predict(each, x)
            prior = np.array([kernel.diagonal(x) for kernel in each.kernels])[:, None]
            left = each.multiple * prior - each.multiple**2 * (each.precision @ k**2)
            variance[each.rows] = np.maximum(left, 0.0) + (from_weights**2).sum(axis=-2)
        return mean, variance

    def joint(self, values: Values, x: Array) -> tuple[Array, Array]:
        """The weights, and then a new observation at each x."""
        noise, size = values["noise_variance"], len(self._start)
        mean = np.empty((len(noise), size + len(x)))
        factor = np.zeros((len(noise), size + len(x), size + len(x)))
        for each in self._stacks(values, len(x)):
            rows, multiple = each.rows, each.multiple[..., None]
            mean[rows, :size] = each.w
            factor[rows, :size, :size] = _back(
                each.lower, np.tile(np.eye(size), (*rows.shape, 1, 1))
            )
            if len(x):
                k, mean[rows, size:], from_weights = self._predict(each, x)
                prior = np.array([kernel.between(x, x) for kernel in each.kernels])[:, None]
                left = multiple * prior - multiple**2 * _weighted_products(each.precision, k, k)
                factor[rows, size:, :size] = from_weights.mT
                factor[rows, size:, size:] = _cholesky(left, noise[rows, None, None])
        return mean, factor

    @cached_property
    def _design(self) -> Array:
        return self.basis(self.x)

    @cached_property
    def _start(self) -> Array:
        """Weights are found as a step from least squares, so that a large trend costs no digits."""
        return np.asarray(np.linalg.lstsq(self._design, self.y - self.mean)[0])

    def _stacks(self, values: Values, points: int = 0) -> Iterator[Stack]:
        noise, count = values["noise_variance"][:, None], len(self.y)
        multiple = values[self.multiple][:, None] if self.multiple else np.ones_like(noise)
        shapes = {name: values[name] for name in self.kernel.parameters}
        shapes |= {self.multiple: np.ones(len(noise))} if self.multiple else {}
        table = np.column_stack(list(shapes.values()))
        left = self.y - self.mean - self._design @ self._start
        for rows in _alike(table, count + len(self._start) * (len(self._start) + points), count):
            settings = (dict(zip(shapes, each, strict=True)) for each in table[rows[:, 0]].tolist())
            kernels = [self.kernel.with_parameters(each) for each in settings]
            spectrum, axes = np.linalg.eigh([k.between(self.x, self.x) for k in kernels])
            precision = 1 / (multiple[rows] * np.maximum(spectrum[:, None], 0.0) + noise[rows])
            design, y = axes.mT @ self._design, (left @ axes)[:, None]
            curvature = _weighted_products(precision, design, design)
            lower = _cholesky(curvature, 1 / self.prior_variance)
            pull = (precision * y) @ design - self._start / self.prior_variance
            step = _back(lower, _forward(lower, pull[..., None]))[..., 0]
            w, residual = self._start + step, y - step @ design.mT
            yield Stack(rows, kernels, multiple[rows], axes, precision, design, lower, w, residual)

    def _predict(self, each: Stack, x: Array) -> tuple[Array, Array, Array]:
        """Uᵀk; the mean m + h*w + kᵀC⁻¹(y − m − Hw); and the factor L⁻¹(h* − HᵀC⁻¹k) of the
        covariance that the weights add."""
        k = each.axes.mT @ np.array([kernel.between(self.x, x) for kernel in each.kernels])
        gain, new = each.multiple * each.precision, self.basis(x)
        mean = self.mean + each.w @ new.T + (gain * each.residual) @ k
        return k, mean, _forward(each.lower, new.T - _weighted_products(gain, each.design, k))


def _alike(table: Array, width: int, count: int) -> Iterator[NDArray[np.intp]]:
    """The table's row numbers, in blocks that have a line for each set of equal rows. A block is
    small enough to hold `width` numbers for each row, and `count` times that for each line."""
    order = np.lexsort(table.T)
    starts = np.append(0, 1 + np.flatnonzero(np.diff(table[order], axis=0).any(axis=1)))
    sizes = np.diff(starts, append=len(table))
    for size in np.unique(sizes):
        lines = order[starts[sizes == size, None] + np.arange(size)]
        step = 1 + 2**17 // ((size + count) * width)
        yield from (lines[first : first + step] for first in range(0, len(lines), step))


def _weighted_products(weights: Array, a: Array, b: Array) -> Array:
    """Aᵀ diag(w) B for each row w, as one matrix product."""
    pairs = (a[..., None] * b[..., None, :]).reshape(*a.shape[:-1], -1)
    return (weights @ pairs).reshape(*weights.shape[:-1], a.shape[-1], b.shape[-1])


@np.errstate(invalid="ignore", divide="ignore")
def _cholesky(matrices: Array, white: Array | float) -> Array:
    """L, with LLᵀ = M + white I. In a stack, LAPACK would refuse them all for one that fails."""
    lower = np.tril(matrices + white * np.eye(matrices.shape[-1]))
    for i in range(lower.shape[-1]):
        lower[..., i:, i] -= np.einsum("...jk,...k->...j", lower[..., i:, :i], lower[..., i, :i])
        lower[..., i:, i] /= np.sqrt(lower[..., i, i, None])
    return lower


def _forward(lower: Array, right: Array) -> Array:
    """L⁻¹B for a stack of small triangles, a row of all of them at a time."""
    solved = np.array(right)
    for i in range(lower.shape[-1]):
        solved[..., i, :] -= np.einsum("...k,...kj->...j", lower[..., i, :i], solved[..., :i, :])
        solved[..., i, :] /= lower[..., i, i, None]
    return solved


def _back(lower: Array, right: Array) -> Array:
    """L⁻ᵀB. In reverse order, Lᵀ is a lower triangle too."""
    return _forward(lower.mT[..., ::-1, ::-1], right[..., ::-1, :])[..., ::-1, :]
