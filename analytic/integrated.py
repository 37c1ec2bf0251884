"""A model that is Gaussian given a few positive values, with those values integrated out.

With θ for their logs, the integral is a sum over weighted nodes:

    p(θ | y) ∝ p(y | θ) p(θ),    p(anything | y) = Σ p(anything | y, θ) p(θ | y).

The nodes come from a grid (`on_grid`), or from importance sampling (`importance.by_importance`).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.normals import Normals
from bayestwin.analytic.stretched import close_in

NOISE = "noise_variance"
# Each name has an array, with one value for each setting of θ.
Values = Mapping[str, Array]
# Predictions use the first grid whose log evidence changes by less than this on halving it.
HALVING = 0.02
# Nodes are left out of a mixture if together they hold less of the mass than this.
NEGLIGIBLE = 1e-6
SIDES = (17, 25, 33, 49, 65, 97)
# The posterior quantiles that are reported for each value.
SHARES = (0.025, 0.5, 0.975)


class Conditional(Protocol):
    """The model given θ. Every result has a first axis that follows the settings."""

    def log_evidence(self, values: Values) -> Array:
        """log p(y | θ), or NaN where round-off leaves nothing of it."""

    def marginals(self, values: Values, x: Array) -> tuple[Array, Array]:
        """The function's mean and variance at each x."""

    def linear(self, values: Values, matrix: Array) -> tuple[Array, Array]:
        """The mean and sd of each row of `matrix` times the first so many weights."""


@dataclass(frozen=True)
class Hierarchy:
    """A `model` with `priors`: a frozen SciPy distribution for the log of each unknown value.
    The model's other values are `known`."""

    model: Conditional
    known: Mapping[str, float]
    priors: Mapping[str, Any]

    def values(self, theta: Array) -> Values:
        known = {name: np.full(len(theta), value) for name, value in self.known.items()}
        return known | dict(zip(self.priors, np.exp(theta.T), strict=True))

    def setting(self, theta: Array) -> dict[str, float]:
        """Every value, at a single θ."""
        return {name: float(value[0]) for name, value in self.values(theta[None]).items()}

    def log_joint(self, theta: Array) -> Array:
        """log p(y | θ) + log p(θ), for each row."""
        terms = (prior.logpdf(t) for prior, t in zip(self.priors.values(), theta.T, strict=True))
        total = self.model.log_evidence(self.values(theta)) + sum(terms)
        return np.where(np.isnan(total), -np.inf, total)


@dataclass(frozen=True)
class Integrated:
    """The posterior of θ as `nodes` with `weights`. `error` estimates that of the `log_evidence`.
    `quantiles` has a row for each of SHARES, and a column for each element of θ."""

    hierarchy: Hierarchy
    nodes: Array
    weights: Array
    log_evidence: float
    error: float
    quantiles: Array

    @property
    def median(self) -> Array:
        return self.quantiles[SHARES.index(0.5)]

    def predict(self, x: Array) -> tuple[Normals, Normals]:
        """The function at each x, and a new observation of it."""
        values = self.hierarchy.values(self.nodes)
        mean, variance = (each.T for each in self.hierarchy.model.marginals(values, x))
        noisy = variance + values[NOISE]
        return Normals(self.weights, mean, variance**0.5), Normals(self.weights, mean, noisy**0.5)

    def linear(self, matrix: Array, offset: Array | float = 0.0) -> Normals:
        """`offset`, plus each row of `matrix` times the first so many weights."""
        means, sds = self.hierarchy.model.linear(self.hierarchy.values(self.nodes), matrix)
        return Normals(self.weights, (means + offset).T, sds.T)


def all_known(hierarchy: Hierarchy) -> Integrated:
    """With no unknown value, the sum has a single term."""
    nodes = np.zeros((1, 0))
    log_evidence = float(hierarchy.log_joint(nodes)[0])
    return Integrated(hierarchy, nodes, np.ones(1), log_evidence, 0.0, np.zeros((len(SHARES), 0)))


def on_grid(hierarchy: Hierarchy) -> Integrated:
    """For one to three unknown values, in a model that is cheap to evaluate."""
    box = np.transpose([(each.ppf(1e-16), each.isf(1e-16)) for each in hierarchy.priors.values()])
    support = close_in(hierarchy.log_joint, box, 13)
    for side in SIDES:
        grid = support.grid(hierarchy.log_joint, side)
        if grid.log_normaliser_error < HALVING:
            break
    kept = heaviest(grid.weights, NEGLIGIBLE)
    return Integrated(
        hierarchy,
        grid.nodes[kept],
        grid.weights[kept] / grid.weights[kept].sum(),
        grid.log_normaliser,
        grid.log_normaliser_error,
        np.column_stack([grid.marginal(i).ppf(SHARES) for i in range(grid.dimension)]),
    )


def heaviest(weights: Array, negligible: float) -> np.ndarray:
    """A mask that leaves out the lightest weights, as long as their sum is `negligible`."""
    ordered = np.sort(weights)
    return weights >= ordered[np.searchsorted(ordered.cumsum(), negligible)]
