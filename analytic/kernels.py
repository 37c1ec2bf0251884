"""Covariance functions k(x, x′). They combine with `+` and `*`.

In every kernel, `variance` is s² and `lengthscale` is ℓ: one number, or a tuple with one for each
input. r = ‖(x − x′)/ℓ‖ is the distance in length scales.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from bayestwin.analytic.arguments import positive, rows
from bayestwin.analytic.bases import Basis
from bayestwin.analytic.distribution import Array


@dataclass(frozen=True)
class Kernel:
    """The base of the kernels, which can be added and multiplied. Call one on two sets of inputs,
    or on one, for the matrix of covariances."""

    kind: ClassVar[str]

    def __post_init__(self) -> None:
        for name, value in self._numbers().items():
            if name == "lengthscale" and np.ndim(value) == 1:
                object.__setattr__(self, name, tuple(positive(name, each) for each in value))
            else:
                object.__setattr__(self, name, positive(name, value))

    def __call__(self, x: ArrayLike, other: ArrayLike | None = None) -> Array:
        a = rows("x", x)
        return self.between(a, a if other is None else rows("other", other, a.shape[1]))

    def __add__(self, other: Kernel) -> Kernel:
        return Sum.of(self, other)

    def __mul__(self, other: Kernel) -> Kernel:
        return Product.of(self, other)

    def between(self, a: Array, b: Array) -> Array:
        """The matrix of k(aᵢ, bⱼ).

        Args:
            a: Inputs, one in each row.
            b: Other inputs.
        """
        raise NotImplementedError

    def diagonal(self, a: Array) -> Array:
        """k(aᵢ, aᵢ), without the rest of the matrix.

        Args:
            a: Inputs, one in each row.
        """
        parts = np.array_split(a, 1 + len(a) // 64)
        return np.concatenate([np.diag(self.between(part, part)) for part in parts])

    def describe(self) -> dict[str, Any]:
        """The kernel as plain data, from which a twin can build its own."""
        return {"kind": self.kind, **self._numbers()}

    @property
    def parameters(self) -> dict[str, float]:
        """Each hyperparameter, by a name like "variance", "lengthscale[1]" or "0.period"."""
        named: dict[str, float] = {}
        for name, value in self._numbers().items():
            if isinstance(value, tuple):
                named |= {f"{name}[{i}]": each for i, each in enumerate(value)}
            else:
                named[name] = value
        return named

    def with_parameters(self, values: Mapping[str, float]) -> Kernel:
        """A copy with some of its `parameters` changed.

        Args:
            values: The new values, by name.
        """
        own = self.parameters
        if unknown := values.keys() - own.keys():
            raise ValueError(
                f"The kernel has no parameter {min(unknown)!r}. Choose from: {', '.join(own)}."
            )
        return self._with({**own, **values})

    def derivative(self, a: Array, name: str) -> Array:
        """∂k(aᵢ, aⱼ)/∂log θ, by a central difference.

        Args:
            a: Inputs, one in each row.
            name: That of θ, among the `parameters`.
        """
        if name == "variance":  # k is proportional to it.
            return self.between(a, a)
        step = 1e-6
        up, down = (
            self.with_parameters({name: self.parameters[name] * np.exp(h)}).between(a, a)
            for h in (step, -step)
        )
        return (up - down) / (2 * step)

    def _numbers(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "basis"}

    def _with(self, values: Mapping[str, float]) -> Kernel:
        changes = self._numbers()
        for name, old in changes.items():
            if isinstance(old, tuple):
                changes[name] = tuple(values[f"{name}[{i}]"] for i in range(len(old)))
            else:
                changes[name] = values[name]
        return replace(self, **changes)


@dataclass(frozen=True)
class Stationary(Kernel):
    """A kernel that depends on x − x′ alone."""

    variance: float = 1.0
    lengthscale: float | tuple[float, ...] = 1.0

    def diagonal(self, a: Array) -> Array:
        return np.full(len(a), self.variance)

    def lengthscales(self, inputs: int) -> Array:
        if isinstance(self.lengthscale, tuple) and len(self.lengthscale) not in (1, inputs):
            raise ValueError(
                f"lengthscale has {np.size(self.lengthscale)} values and x has {inputs} "
                "column(s): give one value, or one for each column."
            )
        return np.full(inputs, self.lengthscale)

    def distance(self, a: Array, b: Array) -> Array:
        # Subtracting before scaling keeps the digits of inputs that are far from zero.
        if a.shape[1] == 1:
            return np.abs(a - b.T) / self.lengthscales(1)[0]
        return cdist(a, b, "seuclidean", V=self.lengthscales(a.shape[1]) ** 2)

    def derivative(self, a: Array, name: str) -> Array:
        stretch = self._stretch(a) if name == "lengthscale" else None
        return super().derivative(a, name) if stretch is None else self.variance * stretch

    def _stretch(self, a: Array) -> Array | None:
        """−r ∂k/∂r, which is ∂k/∂log ℓ, for s² = 1. None if it has not been worked out."""
        return None


@dataclass(frozen=True)
class SquaredExponential(Stationary):
    """The kernel s² exp(−r²/2), of very smooth functions. Here r = ‖(x − x′)/ℓ‖.

    Args:
        variance: s², the prior variance of the function.
        lengthscale: ℓ, as one number or one for each input.
    """

    kind = "squared-exponential"

    def between(self, a: Array, b: Array) -> Array:
        return self.variance * np.exp(-0.5 * self.distance(a, b) ** 2)

    def _stretch(self, a: Array) -> Array:
        square = self.distance(a, a) ** 2
        return square * np.exp(-0.5 * square)


@dataclass(frozen=True)
class Matern12(Stationary):
    """The kernel s² exp(−r), of rough functions. Here r = ‖(x − x′)/ℓ‖.

    Args:
        variance: s², the prior variance of the function.
        lengthscale: ℓ, as one number or one for each input.
    """

    kind = "matern12"

    def between(self, a: Array, b: Array) -> Array:
        return self.variance * np.exp(-self.distance(a, b))

    def _stretch(self, a: Array) -> Array:
        r = self.distance(a, a)
        return r * np.exp(-r)


@dataclass(frozen=True)
class Matern32(Stationary):
    """The kernel s² (1 + √3 r) exp(−√3 r), of functions with one derivative. Here r = ‖(x − x′)/ℓ‖.

    Args:
        variance: s², the prior variance of the function.
        lengthscale: ℓ, as one number or one for each input.
    """

    kind = "matern32"

    def between(self, a: Array, b: Array) -> Array:
        t = np.sqrt(3) * self.distance(a, b)
        return self.variance * (1 + t) * np.exp(-t)

    def _stretch(self, a: Array) -> Array:
        t = np.sqrt(3) * self.distance(a, a)
        return t**2 * np.exp(-t)


@dataclass(frozen=True)
class Matern52(Stationary):
    """The kernel s² (1 + √5 r + 5r²/3) exp(−√5 r), of functions with two derivatives. Here r = ‖(x
    − x′)/ℓ‖.

    Args:
        variance: s², the prior variance of the function.
        lengthscale: ℓ, as one number or one for each input.
    """

    kind = "matern52"

    def between(self, a: Array, b: Array) -> Array:
        t = np.sqrt(5) * self.distance(a, b)
        return self.variance * (1 + t + t**2 / 3) * np.exp(-t)

    def _stretch(self, a: Array) -> Array:
        t = np.sqrt(5) * self.distance(a, a)
        return t**2 * (1 + t) / 3 * np.exp(-t)


@dataclass(frozen=True)
class RationalQuadratic(Stationary):
    """The kernel s² (1 + r²/2a)^−a, a mixture of length scales. Here r = ‖(x − x′)/ℓ‖.

    Args:
        variance: s², the prior variance of the function.
        lengthscale: ℓ, as one number or one for each input.
        shape: a. A smaller one mixes a wider range of length scales.
    """

    kind = "rational-quadratic"
    shape: float = 1.0

    def between(self, a: Array, b: Array) -> Array:
        stretch = self.distance(a, b) ** 2 / (2 * self.shape)
        return self.variance * np.exp(-self.shape * np.log1p(stretch))


@dataclass(frozen=True)
class Periodic(Stationary):
    """The kernel s² exp(−2 sin²(π(x − x′)/p)/ℓ²). The exponent sums over inputs.

    Args:
        variance: s², the prior variance of the function.
        lengthscale: ℓ, which has no units.
        period: p, in the units of x.
    """

    kind = "periodic"
    period: float = 1.0

    def between(self, a: Array, b: Array) -> Array:
        exponent = sum(
            (np.sin(np.pi * np.subtract.outer(u, v) / self.period) / lengthscale) ** 2
            for u, v, lengthscale in zip(a.T, b.T, self.lengthscales(a.shape[1]), strict=True)
        )
        return self.variance * np.exp(-2 * exponent)


@dataclass(frozen=True)
class Linear(Kernel):
    """The kernel s² xᵀx′, of lines through the origin.

    Args:
        variance: s², the prior variance of the slope.
    """

    kind = "linear"
    variance: float = 1.0

    def between(self, a: Array, b: Array) -> Array:
        return self.variance * (a @ b.T)


@dataclass(frozen=True)
class BasisKernel(Kernel):
    """The kernel α φ(x)ᵀφ(x′), of a regression on a basis.

    Args:
        basis: φ.
        variance: α, the prior variance of each weight.
    """

    kind = "basis"
    basis: Basis
    variance: float = 1.0

    def between(self, a: Array, b: Array) -> Array:
        return self.variance * (self.basis(a) @ self.basis(b).T)

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "basis": self.basis.describe()}


@dataclass(frozen=True)
class Combination(Kernel):
    """Kernels joined by one operation. Their parameters are prefixed with their position."""

    operation: ClassVar[np.ufunc]
    parts: tuple[Kernel, ...]

    def __post_init__(self) -> None:
        if not self.parts or not all(isinstance(part, Kernel) for part in self.parts):
            raise ValueError(
                f"parts is {self.parts}: combine kernels only, and scale one by its variance."
            )

    @classmethod
    def of(cls, *kernels: Kernel) -> Kernel:
        return cls(tuple(p for k in kernels for p in (k.parts if isinstance(k, cls) else [k])))

    def between(self, a: Array, b: Array) -> Array:
        return reduce(self.operation, (part.between(a, b) for part in self.parts))

    def diagonal(self, a: Array) -> Array:
        return reduce(self.operation, (part.diagonal(a) for part in self.parts))

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "parts": [part.describe() for part in self.parts]}

    @property
    def parameters(self) -> dict[str, float]:
        return {
            f"{i}.{name}": value
            for i, part in enumerate(self.parts)
            for name, value in part.parameters.items()
        }

    def derivative(self, a: Array, name: str) -> Array:
        index, _, own = name.partition(".")
        return self.parts[int(index)].derivative(a, own)

    def _with(self, values: Mapping[str, float]) -> Kernel:
        parts = (
            part._with({name: values[f"{i}.{name}"] for name in part.parameters})
            for i, part in enumerate(self.parts)
        )
        return replace(self, parts=tuple(parts))


@dataclass(frozen=True)
class Sum(Combination):
    """k₁ + k₂ + …: the sum of independent functions."""

    kind = "sum"
    operation = np.add


@dataclass(frozen=True)
class Product(Combination):
    """k₁ k₂ …: points are alike only if every part finds them so."""

    kind = "product"
    operation = np.multiply

    def derivative(self, a: Array, name: str) -> Array:
        others = (p.between(a, a) for i, p in enumerate(self.parts) if not name.startswith(f"{i}."))
        return reduce(np.multiply, others, super().derivative(a, name))
