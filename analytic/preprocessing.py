"""Remove a trend and a season, subtract the mean and normalise; then undo every step.

    z = (y − trend(x) − season(x) − mean) / scale

The four are fitted by least squares and then taken as known, so their own uncertainty is not in
any prediction.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayestwin.analytic.arguments import positive, rows, targets, whole
from bayestwin.analytic.bases import Basis, FourierBasis, PolynomialBasis
from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.analytic.predictions import Marginals

# A whole wave has a root mean square of 0.71. One that the inputs see less than half of, apart
# from the other terms, would get a weight that is mostly noise.
VISIBLE = 0.35


class Term(NamedTuple):
    basis: Basis
    weights: Array

    def __call__(self, x: ArrayLike) -> Array:
        return self.basis(x) @ self.weights

    def describe(self) -> dict[str, Any]:
        return {"basis": self.basis.describe(), "weights": self.weights.tolist()}


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """The fitted steps, from `fit_preprocessing`. The season follows the first input, and
    has weights on the columns `waves` of its basis."""

    trend: Term
    season: Term | None
    mean: float
    scale: float
    waves: tuple[int, ...] = ()

    def design(self, x: Array) -> Array:
        """The columns that were fitted: 1, the trend's powers, and the season's waves."""
        season = [self.season.basis(x[:, 0])[:, self.waves]] if self.season else []
        return np.hstack([self.trend.basis(x), *season])

    def baseline(self, x: ArrayLike) -> Array:
        """trend(x) + season(x) + mean."""
        inputs = rows("x", x)
        season = self.season(inputs[:, 0]) if self.season else 0.0
        return self.trend(inputs) + season + self.mean

    def apply(self, x: ArrayLike, y: ArrayLike) -> Array:
        """z, from y."""
        return (targets(y, "x", rows("x", x)) - self.baseline(x)) / self.scale

    def undo(self, x: ArrayLike, z: ArrayLike) -> Array:
        """y, from z, whose last axis follows x."""
        return self.baseline(x) + self.scale * np.asarray(z)

    def undo_gaussian(self, x: ArrayLike, z: Gaussian) -> Gaussian:
        """A joint prediction in the units of y: the covariance grows by scale²."""
        y = z.like(self.undo(x, z.mean), self.scale * z.factor)
        y.error += float(np.linalg.norm(y.whiten(np.diag(4 * EPSILON * y.mean))))
        return y

    def undo_marginals(self, x: ArrayLike, z: Marginals) -> Marginals:
        return Marginals(self.undo(x, z.mean), self.scale * z.sd)

    def undo_log_density(self, log_density: float, count: int) -> float:
        """The log density of `count` values of y, from that of their z: an evidence, say."""
        return log_density - count * float(np.log(self.scale))

    def describe(self) -> dict[str, Any]:
        """The steps as plain data, from which a twin can build its mean and scale."""
        trend, season = self.trend.describe(), self.season.describe() if self.season else None
        return {"trend": trend, "season": season, "mean": self.mean, "scale": self.scale}


def fit_preprocessing(
    x: ArrayLike,
    y: ArrayLike,
    *,
    trend_degree: int = 0,
    period: float | None = None,
    harmonics: int = 6,
) -> Preprocessing:
    """Fit a polynomial trend and a season by least squares, to `apply` and later `undo`.

    Args:
        x: The inputs, spaced in any way.
        y: The observations.
        trend_degree: The polynomial's.
        period: The season's, or None for no season.
        harmonics: The most waves. Those that the spacing of x cannot tell apart are left out.
    """
    inputs = rows("x", x)
    observed = targets(y, "x", inputs)
    low, high = inputs.min(axis=0), inputs.max(axis=0)
    high = np.where(high > low, high, low + 1 + np.abs(low))
    powers = PolynomialBasis(whole("trend_degree", trend_degree), low.tolist(), high.tolist())
    size, visible = 1 + trend_degree * inputs.shape[1], []
    if size > len(inputs) or np.linalg.matrix_rank(design := powers(inputs)) < size:
        raise ValueError(
            f"trend_degree is {trend_degree}, which x has too few distinct values to determine: "
            "give a lower degree."
        )
    if period is not None:
        waves = FourierBasis(whole("harmonics", harmonics, 1), positive("period", period))
        visible = _visible_waves(waves(inputs[:, 0]), design)
        design = np.hstack([design, waves(inputs[:, 0])[:, visible]])

    weights = np.linalg.lstsq(design, observed - observed.mean())[0]
    residual = observed - observed.mean() - design @ weights
    trend, season = Term(powers, np.append(0.0, weights[1:size])), None
    if period is not None:
        season = Term(waves, np.zeros(1 + 2 * harmonics))
        season.weights[visible] = weights[size:]
    mean, scale = observed.mean() + weights[0], float(residual.std()) or 1.0
    return Preprocessing(trend, season, mean, scale, tuple(visible))


def _visible_waves(waves: Array, trend: Array) -> list[int]:
    """The columns, slowest first, that add something to the trend and to those before them."""
    known, visible = np.linalg.qr(trend).Q, []
    for j in range(1, waves.shape[1]):
        new = waves[:, j] - known @ (known.T @ waves[:, j])
        # At least a third of the rows are left over, for whatever models the residual.
        if np.sqrt(np.mean(new**2)) > VISIBLE and known.shape[1] < 2 * len(new) / 3:
            known = np.column_stack([known, new / np.linalg.norm(new)])
            visible.append(j)
    if not visible:
        raise ValueError(
            "period cannot be seen in these data: x covers too little of one cycle, or meets "
            "every cycle at the same point. Give the period in the units of x, or leave it out."
        )
    return visible
