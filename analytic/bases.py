"""Basis functions. Calling a basis on inputs gives the design matrix Φ, with Φᵢⱼ = φⱼ(xᵢ)."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.spatial.distance import cdist

from bayestwin.analytic.arguments import finite, positive, rows, whole
from bayestwin.analytic.distribution import Array


@dataclass(frozen=True)
class Basis:
    kind: ClassVar[str]

    def __call__(self, x: ArrayLike) -> Array:
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """The basis as plain data, from which a twin can build its own."""
        return {"kind": self.kind, **asdict(self)}


@dataclass(frozen=True)
class PolynomialBasis(Basis):
    """The columns 1, z, z² and so on, where z is x mapped to [−1, 1]. By default z = x.

    With several inputs, they are 1, z₁, z₂, …, z₁², z₂², … with no cross terms.

    Args:
        degree: The highest power.
        low: The x that maps to −1, or one for each input.
        high: The x that maps to 1, or one for each input.
    """

    kind = "polynomial"
    degree: int
    low: ArrayLike = -1.0
    high: ArrayLike = 1.0

    def __post_init__(self) -> None:
        whole("degree", self.degree)
        low, high = finite("low", self.low), finite("high", self.high)
        if low.shape != high.shape or (low >= high).any():
            raise ValueError(f"low is {low} and high is {high}: give each low a larger high.")

    def __call__(self, x: ArrayLike) -> Array:
        low, high = np.asarray(self.low), np.asarray(self.high)
        z = (rows("x", x, low.size if low.ndim else None) - (high + low) / 2) / ((high - low) / 2)
        inputs = z.shape[1]
        design = np.ones((len(z), 1 + self.degree * inputs), order="F")
        power = np.ones_like(z)
        for start in range(1, design.shape[1], inputs):
            power *= z
            design[:, start : start + inputs] = power
        return design

    @np.errstate(all="ignore")  # High powers of large inputs are past the range of a double.
    def raw_powers(self, inputs: int = 1) -> Array:
        """T, such that weights w on this basis are the weights Tw on 1, x, …, x^degree.

        Args:
            inputs: How many inputs there are.
        """
        low, high = np.broadcast_to(self.low, inputs), np.broadcast_to(self.high, inputs)
        i, j = np.triu_indices(self.degree + 1)
        matrix = np.zeros((1 + self.degree * inputs,) * 2)
        for k, (centre, half) in enumerate(zip((high + low) / 2, (high - low) / 2, strict=True)):
            place = np.append(0, np.arange(1 + k, len(matrix), inputs))
            matrix[place[i], place[j]] = special.comb(j, i) * (-centre / half) ** (j - i) / half**i
        return matrix


@dataclass(frozen=True)
class RadialBasis(Basis):
    """The columns φⱼ(x) = exp(−‖x − cⱼ‖² / 2ℓ²).

    Args:
        centres: The cⱼ.
        width: ℓ.
    """

    kind = "radial"
    centres: ArrayLike
    width: float

    def __post_init__(self) -> None:
        rows("centres", self.centres)
        positive("width", self.width)

    def __call__(self, x: ArrayLike) -> Array:
        centres = rows("centres", self.centres)
        return np.exp(-0.5 * (cdist(rows("x", x, centres.shape[1]), centres) / self.width) ** 2)


@dataclass(frozen=True)
class FourierBasis(Basis):
    """The columns 1, then sin(2πkx/p) and cos(2πkx/p) for k = 1, 2 and so on.

    Args:
        harmonics: The highest k.
        period: p.
    """

    kind = "fourier"
    harmonics: int
    period: float

    def __post_init__(self) -> None:
        whole("harmonics", self.harmonics)
        positive("period", self.period)

    def __call__(self, x: ArrayLike) -> Array:
        phase = rows("x", x, 1) % self.period / self.period
        angles = 2 * np.pi * phase * np.arange(1, self.harmonics + 1)
        design = np.ones((len(phase), 1 + 2 * self.harmonics))
        design[:, 1::2], design[:, 2::2] = np.sin(angles), np.cos(angles)
        return design
