"""A change of variables that makes a skewed, curved or funnel-shaped posterior nearly normal.

It is a triangular transport map (Parno and Marzouk, 2018). Taken in order, each coordinate is

    x = location + exp(log scale) · warp(v)

where the location and the log scale are polynomials in the earlier v's. Whatever those are, the map
is one to one and its Jacobian is known, so a poor fit costs precision and adds no bias.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import optimize, special

from bayestwin.analytic.distribution import Array

# A warp is a sum of exp(k · asinh(v / 2)), signed to increase. Each grows as a power k of v in one
# tail. The two with k = ±1 add up to v, and keep at least this weight, so that no tail ends.
POWERS, LEAST_LINEAR = np.array([1, -1, 2, -2, 4, -4]), 0.05
# In products, v levels off at this size, so that a polynomial does not run away beyond its data.
LEVEL = 6.0
# Terms of the third degree have two factors among this many first coordinates.
LEADING = 3
# A term is used if it stands out by this many standard errors, up to so many at a time.
STANDS_OUT, MOST_TERMS = 3.5, 16


@dataclass(frozen=True)
class Polynomial:
    """Each row of `terms` names three rows of a `_table`, whose product is one term."""

    terms: np.ndarray
    coefficients: Array

    def __call__(self, table: Array) -> Array:
        total = np.zeros(table.shape[1])
        for term, coefficient in zip(self.terms.tolist(), self.coefficients, strict=True):
            product = coefficient * table[term[0]]
            for row in filter(None, term[1:]):
                product *= table[row]
            total += product
        return total


@dataclass(frozen=True)
class Step:
    """One coordinate. `warp` has a constant, and then a weight for each of the POWERS."""

    location: Polynomial
    log_scale: Polynomial
    warp: Array

    def warped(self, v: Array) -> tuple[Array, Array]:
        """With its derivative."""
        root = np.sqrt(v**2 + 4)
        half = (np.abs(v) + root) / 2
        up = np.where(v > 0, half, 1 / half)
        value, slope = np.full(len(v), self.warp[0]), np.zeros(len(v))
        for power, weight in zip(POWERS.tolist(), self.warp[1:], strict=True):
            if weight:
                term = weight * _raised(up, power)
                value, slope = value + np.sign(power) * term, slope + abs(power) * term
        return value, slope / root

    def inverted(self, x: Array, table: Array) -> Array:
        """v, from a table of the warp and two steps of Newton's method."""
        wanted = (x - self.location(table)) * np.exp(-self.log_scale(table))
        grid = np.sinh(np.linspace(-30, 30, 3001))
        v = np.interp(wanted, self.warped(grid)[0], grid)
        for _ in range(2):
            value, slope = self.warped(v)
            v = v - (value - wanted) / slope
        return v


@dataclass(frozen=True)
class Straightening:
    """Step i gives coordinate `order[i]` of x from column i of v."""

    order: Sequence[int]
    steps: Sequence[Step]

    def forward(self, v: Array) -> tuple[Array, Array]:
        """x, and the log Jacobian."""
        table, x, log_jacobian = _table(v.T), np.empty(v.T.shape), np.zeros(len(v))
        for i, step in enumerate(self.steps):
            (value, slope), log_scale = step.warped(table[1 + 2 * i]), step.log_scale(table)
            x[self.order[i]] = step.location(table) + np.exp(log_scale) * value
            log_jacobian += log_scale + np.log(slope)
        return x.T, log_jacobian

    def backward(self, x: Array) -> Array:
        table = _table(np.zeros(x.T.shape))
        for i, step in enumerate(self.steps):
            _enter(table, i, step.inverted(x[:, self.order[i]], table))
        return table[1::2].T

    @cached_property
    def work(self) -> float:
        """Numbers computed for each point."""
        return sum(15 + (len(s.location.terms) + len(s.log_scale.terms)) / 2 for s in self.steps)


def fitted(points: Array, weights: Array, order: Sequence[int]) -> Straightening:
    """The map under which these weighted points are about N(0, I), a coordinate at a time."""
    table, steps, weights = _table(np.zeros(points.T.shape)), [], weights / weights.sum()
    for i, coordinate in enumerate(order):
        x = points[:, coordinate]
        linear = np.array([(0, 0, 0), *((1 + 2 * j, 0, 0) for j in range(i))])
        products = _products(i)
        of_scale = np.vstack(
            [linear[1:] + np.array([1, 0, 0]), products[products[:, 1] <= 2 * LEADING]]
        )
        location = _regressed(table, x, weights, linear, products)
        log_scale = _log_scale(table, x - location(table), weights, of_scale)
        # Where the spread is small, the location must be the more exact.
        precisions = weights * np.exp(-2 * log_scale(table))
        location = _regressed(table, x, precisions / precisions.sum(), location.terms, products)
        log_scale = _log_scale(table, x - location(table), weights, of_scale)
        residuals = (x - location(table)) * np.exp(-log_scale(table))
        steps.append(Step(location, log_scale, _warp(residuals, weights)))
        _enter(table, i, steps[-1].inverted(x, table))
    return Straightening(order, steps)


def _table(v: Array) -> Array:
    """A row of ones, and for each row of v: itself, and itself levelled off."""
    table = np.ones((1 + 2 * len(v), v.shape[1]))
    for i, row in enumerate(v):
        _enter(table, i, row)
    return table


def _enter(table: Array, i: int, v: Array) -> None:
    table[1 + 2 * i], table[2 + 2 * i] = v, v / np.sqrt(1 + (v / LEVEL) ** 2)


def _raised(x: Array, power: int) -> Array:
    x = x if power > 0 else 1 / x
    return x if abs(power) == 1 else _raised(x * x, abs(power) // 2)


def _products(count: int) -> np.ndarray:
    """The terms of the second and third degree in the first `count` coordinates."""
    rows = range(2, 2 * count + 1, 2)
    terms = [(*pair, 0) for pair in combinations_with_replacement(rows, 2)]
    terms += [t for t in combinations_with_replacement(rows, 3) if t[1] <= 2 * LEADING]
    return np.array(terms, int).reshape(-1, 3)


def _regressed(
    table: Array, y: Array, weights: Array, terms: np.ndarray, candidates: np.ndarray
) -> Polynomial:
    """Weighted least squares on these `terms`, and on the `candidates` that prove to matter."""
    root = np.sqrt(weights)
    others = root * _evaluated(table, candidates)
    sizes = np.linalg.norm(others, axis=1)
    for look in range(2):
        design = root * _evaluated(table, terms)
        gram = design @ design.T
        coefficients = np.linalg.lstsq(gram, design @ (root * y))[0]
        if look or not len(candidates):
            break
        residuals, overlaps = root * y - coefficients @ design, design @ others.T
        # What is left of each candidate once the terms in use are taken out of it.
        left = sizes**2 - (overlaps * np.linalg.lstsq(gram, overlaps)[0]).sum(axis=0)
        scores = np.abs(others @ residuals) / np.sqrt(np.maximum(left, 1e-6 * sizes**2))
        scores /= np.linalg.norm(residuals) * np.linalg.norm(weights)
        best = np.argsort(-scores)[:MOST_TERMS]
        terms = np.vstack([terms, candidates[best[scores[best] > STANDS_OUT]]])
    return Polynomial(terms, np.asarray(coefficients, float))


def _evaluated(table: Array, terms: np.ndarray) -> Array:
    return table[terms[:, 0]] * table[terms[:, 1]] * table[terms[:, 2]]


def _log_scale(
    table: Array, residuals: Array, weights: Array, candidates: np.ndarray
) -> Polynomial:
    """By regression of the log of the residuals' sizes, and then Fisher's scoring."""
    sizes = np.abs(residuals) + 1e-300
    fit = _regressed(table, np.log(sizes), weights, np.zeros((1, 3), int), candidates)
    for _ in range(3):
        logs = fit(table)
        working = logs + np.minimum(sizes * np.exp(-logs) * np.sqrt(np.pi / 2) - 1, 5)
        fit = _regressed(table, working, weights, fit.terms, candidates[:0])
    return fit


def _warp(residuals: Array, weights: Array) -> Array:
    """The one that takes a normal's quantiles nearest to the residuals'."""
    order, reach = np.argsort(residuals), -special.ndtri(min(5 * weights @ weights, 0.1))
    v = np.linspace(-reach, reach, 41)
    below = weights[order].cumsum() - weights[order] / 2
    quantiles = np.interp(special.ndtr(v), below, residuals[order]) - LEAST_LINEAR * v
    basis = np.sign(POWERS) * np.exp(np.outer(np.arcsinh(v / 2), POWERS))
    sure = np.exp(-(v**2) / 5)[:, None]  # A quantile far out is known less well.
    design = sure * np.column_stack([np.ones(len(v)), -np.ones(len(v)), basis])
    fit = optimize.nnls(design, sure[:, 0] * quantiles, maxiter=1000)[0]
    return np.append(fit[0] - fit[1], fit[2:] + LEAST_LINEAR * (np.abs(POWERS) == 1))
