"""What was asked of a Gaussian process: its kernel, its trend and season, and any given values."""

import re
from collections.abc import Mapping
from functools import reduce
from itertools import compress
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np

from bayestwin import analytic
from bayestwin.analytic.arguments import fits_in_square, positive
from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gaussian import pivoted_cholesky
from bayestwin.analytic.gp import GaussianProcess
from bayestwin.analytic.integrated import NOISE
from bayestwin.analytic.kernels import Kernel
from bayestwin.analytic.preprocessing import Preprocessing
from bayestwin.fitting.fitted import Observations

KERNELS = {
    kernel.kind: kernel
    for kernel in (
        analytic.SquaredExponential,
        analytic.Matern12,
        analytic.Matern32,
        analytic.Matern52,
        analytic.RationalQuadratic,
        analytic.Periodic,
        analytic.Linear,
    )
} | {"rbf": analytic.SquaredExponential}
HARMONICS = 6
PREDICTIVE = [
    r"\mathrm{E}[\mathbf{f}_*] = \mathbf{m}_* + \mathbf{k}^\top (K + \sigma^2 I)^{-1}"
    r" (\mathbf{y} - \mathbf{m})",
    r"\mathrm{cov}[\mathbf{f}_*] = K_{**} - \mathbf{k}^\top (K + \sigma^2 I)^{-1} \mathbf{k}",
]
MODEL = r"f \sim \mathcal{GP}(m, k), \quad y_i \sim \mathcal{N}(f(x_i), \sigma^2)"


class GPRequest(NamedTuple):
    """The options as they were typed, in the data's units. `values` may hold the noise variance."""

    formula: str
    values: Mapping[str, float]
    trend: int
    season: float | None

    @property
    def of_kernel(self) -> dict[str, float]:
        return {name: value for name, value in self.values.items() if name != NOISE}

    @property
    def terms(self) -> str:
        """What the prior mean is made of."""
        described = ["the mean"] + [f"a trend of degree {self.trend}"] * (self.trend > 0)
        return ", ".join(
            described + ([f"a season of period {self.season:.6g}"] if self.season else [])
        )

    @property
    def title(self) -> str:
        return f"A Gaussian process with the {self.formula} kernel"


def preprocessing(data: Observations, asked: GPRequest) -> Preprocessing:
    """The trend and season by least squares, once the size and the noise are known to be valid."""
    fits_in_square("A Gaussian process", len(data.y), "fit a sample of the rows, or a polynomial")
    if NOISE in asked.values:
        positive(NOISE, asked.values[NOISE], zero=True)
    return analytic.fit_preprocessing(
        data.x, data.y, trend_degree=asked.trend, period=asked.season, harmonics=HARMONICS
    )


def raw_powers(data: Observations, steps: Preprocessing) -> Array:
    assert isinstance(steps.trend.basis, analytic.PolynomialBasis)
    return steps.trend.basis.raw_powers(data.x.shape[1])


def unit_of(data: Observations, values: Mapping[str, object], name: str) -> str:
    """The unit of a length along x. A periodic kernel's length scale has none."""
    periodic = name.replace("lengthscale", "period") in values
    if kind_of(name) != "period" and (kind_of(name) != "lengthscale" or periodic):
        return ""
    column = data.x_names[int(name.partition("[")[2][:-1] or 0)]
    return " years" if column in data.dated else f" in the units of {column}"


def starting_kernel(
    formula: str, x: Array, given: Mapping[str, float], unit: float
) -> tuple[Kernel, list[str], list[str]]:
    """The kernel at its starting values, the names of those to hold fixed, and of the variances
    that carry the units of y. In a product, the first factor carries them and the rest are 1."""
    terms = [term.split("*") for term in formula.split("+")]
    products = [
        reduce(mul, (_factor(name, x, given, unit, i == 0) for i, name in enumerate(term)))
        for term in terms
    ]
    kernel = reduce(add, products)
    names = list(kernel.parameters)
    if unused := set(given) - set(map(kind_of, names)):
        raise ValueError(f"The {formula} kernel has no {min(unused)}: leave it out.")
    variances = [name for name in names if kind_of(name) == "variance"]
    leads = [i == 0 for term in terms for i in range(len(term))]
    scaled = list(compress(variances, leads))
    fixed = [n for n in names if kind_of(n) in given or (n in variances and n not in scaled)]
    return kernel, fixed, scaled


def _factor(text: str, x: Array, given: Mapping[str, float], unit: float, leads: bool) -> Kernel:
    name = re.sub(r"[\s_]+", "-", text.strip().lower())
    if name not in KERNELS:
        raise ValueError(
            f"There is no kernel {name!r}. Choose from: {', '.join(KERNELS)}; or join them with "
            "+ and *."
        )
    if name == "periodic" and "period" not in given:
        raise ValueError("The periodic kernel needs its period: give --period.")
    values: dict[str, Any] = {}
    if name == "linear":
        values["variance"] = 1 / np.mean(x**2)
    elif name != "periodic":
        spans = np.ptp(x, axis=0) / 4
        values["lengthscale"] = tuple(spans) if len(spans) > 1 else float(spans[0])
    values |= {k: v for k, v in given.items() if k != "variance" and hasattr(KERNELS[name], k)}
    if leads and "variance" in given:
        values["variance"] = given["variance"] / unit
    return KERNELS[name](**values)


def kind_of(parameter: str) -> str:
    """The name without its place in a sum or its input: "1.lengthscale[0]" is a lengthscale."""
    return parameter.rpartition(".")[2].partition("[")[0]


def free_points(gp: GaussianProcess, x: Array) -> Array:
    """Those points at which the function is not all but fixed by the others, or by exact data.
    If there are none, a point beyond the data stands in for them."""
    beyond = gp.x.max(axis=0) + np.ptp(gp.x, axis=0) * np.array([[0.25], [1], [10]])
    for points in (x, *beyond[:, None]):
        free = gp.predict_marginals(points).sd ** 2 > 1e-6 * gp.kernel.diagonal(points)
        # Far from exact data, round-off can swamp a variance that is not small.
        free &= [gp.predict(point[None]).rank > 0 for point in points]
        if free.any():
            break
    x = points[free] if free.any() else points
    kept = [0]
    for i in range(1, len(x)):
        prior = gp.kernel(x[[*kept, i]])
        in_prior = pivoted_cholesky(prior / prior.max(), 1e-4).shape[1]
        if min(in_prior, gp.predict(x[[*kept, i]]).rank) > len(kept):
            kept.append(i)
    return x[kept]
