"""Exponential families: log p(x) is linear in a few statistics of x, and the slopes fix it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array


@dataclass(frozen=True)
class Family:
    """Each of `parameters` is its statistic's slope plus its offset, so that a likelihood adds to
    it. `frozen` takes them, and `shown` turns them into those that a person would write."""

    name: str
    parameters: Sequence[str]
    statistics: Callable[[Array], Sequence[Array]]
    offsets: Sequence[float]
    frozen: Callable[..., Any]
    shown: Callable[..., dict[str, Array]] | None = None

    def text(self, *parameters: Array) -> str:
        named = dict(zip(self.parameters, parameters, strict=True))
        return written(self.name, self.shown(*parameters) if self.shown else named)


NORMAL = ("precision-weighted mean", "precision")
FAMILIES = (
    Family(
        "Normal",
        NORMAL,
        lambda x: (x, -(x**2) / 2),
        (0, 0),
        lambda h, p: stats.norm(h / p, p**-0.5),
        lambda h, p: {"mean": h / p, "sd": p**-0.5},
    ),
    Family(
        "Gamma",
        ("shape", "rate"),
        lambda x: (np.log(x), -x),
        (1, 0),
        lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    ),
    Family(
        "InverseGamma",
        ("shape", "scale"),
        lambda x: (-np.log(x), -1 / x),
        (-1, 0),
        lambda shape, scale: stats.invgamma(shape, scale=scale),
    ),
    Family("Beta", ("a", "b"), lambda x: (np.log(x), np.log1p(-x)), (1, 1), stats.beta),
    Family(
        "LogNormal",
        NORMAL,
        lambda x: (np.log(x), -(np.log(x) ** 2) / 2),
        (1, 0),
        lambda h, p: stats.lognorm(p**-0.5, scale=np.exp(h / p)),
        lambda h, p: {"mu": h / p, "sigma": p**-0.5},
    ),
    Family(
        "VonMises",
        ("cosine part", "sine part"),
        lambda x: (np.cos(x), np.sin(x)),
        (0, 0),
        lambda c, s: stats.vonmises(np.hypot(c, s), loc=np.arctan2(s, c)),
        lambda c, s: {"mu": np.arctan2(s, c), "kappa": np.hypot(c, s)},
    ),
)
DIRICHLET = Family("Dirichlet", ("alpha",), lambda x: (np.log(x),), (1,), stats.dirichlet)


def regress(statistics: Array, values: Array) -> tuple[Array, float]:
    """The slopes of each column of `values` on the statistics, with the intercepts in a last row,
    and the largest misfit of the first column for each unit that it lies below its peak."""
    if len(values) < statistics.shape[1] + 3 or not np.isfinite(np.c_[statistics, values]).all():
        return np.full((statistics.shape[1] + 1, values.shape[1]), np.nan), np.inf
    peak = values[:, 0].argmax()
    weights = 1 / (1 + values[peak, 0] - values[:, :1])
    design = np.column_stack([statistics - statistics[peak], np.ones(len(values))]) * weights
    scale = np.abs(design).max(axis=0) + 1e-300
    target = (values - values[peak]) * weights
    if not np.isfinite(np.c_[design, target]).all():
        return np.full((statistics.shape[1] + 1, values.shape[1]), np.nan), np.inf
    slopes = np.linalg.lstsq(design / scale, target, rcond=1e-14)[0] / scale[:, None]
    misfit = np.abs(design @ slopes - target)[:, 0].max()
    slopes[-1] += values[peak] - statistics[peak] @ slopes[:-1]
    return slopes, float(misfit)


def written(name: str, parameters: dict[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={_numbers(value)}' for key, value in parameters.items())})"


def _numbers(values: Any) -> str:
    values = np.squeeze(values)
    if not values.ndim:
        return f"{values:.6g}"
    values = np.where(np.abs(values) > 1e-11 * np.abs(values).max(), values, 0)
    parts = [_numbers(x) for x in values] if len(values) <= 6 else [*map(_numbers, values[:3]), "…"]
    return f"[{', '.join(parts)}]"
