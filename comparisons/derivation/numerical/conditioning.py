"""A change of variables for a hierarchical model, whose many `inner` numbers are nearly normal once
a few `outer` ones, such as scales, are held.

Laplace's approximation to the inner numbers is found at a few hundred values of the outer ones, as
in INLA (Rue, Martino and Chopin, 2009). Polynomials through those give it everywhere:

    inner = mode(outer) + factor(outer) @ v

The map is one to one whatever the polynomials are, so a poor fit costs precision and adds no bias.
"""

from dataclasses import dataclass
from itertools import product
from math import comb

import numpy as np
from numpy.polynomial import chebyshev
from scipy import linalg, special
from scipy.stats import qmc

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.density.modes import Surface, climb
from bayestwin.comparisons.derivation.numerical.proposal import triangular

# The polynomials have at most this degree and so many terms, and are fitted at NODES values.
DEGREE, MOST_TERMS, NODES = 8, 45, 256
# Those fill a box that reaches this many sd each way. Beyond it the map stays as at its edge.
REACH = 5.0
# The box is moved this many times, each time to where the approximations put the mass.
MOVES = 2


@dataclass(frozen=True)
class Conditioning:
    """The coordinates that are `outer` are `centre + axes @ v`. `coefficients` have a column for
    each number of the mode, for the log of the factor's diagonal, and for the entries below it."""

    outer: np.ndarray
    centre: Array
    axes: Array
    coefficients: Array

    def forward(self, v: Array) -> tuple[Array, Array]:
        """x, and the log Jacobian."""
        mode, logs, below = self._at(v[:, self.outer])
        own, x = np.ascontiguousarray(v[:, ~self.outer].T), np.empty(v.shape)
        inner = mode + np.exp(logs) * own
        for i in range(1, len(inner)):
            inner[i] += np.einsum("jn,jn->n", below[i], own[:i])
        x[:, self.outer], x[:, ~self.outer] = self.centre + v[:, self.outer] @ self.axes.T, inner.T
        return x, logs.sum(axis=0) + np.log(np.diag(self.axes)).sum()

    def backward(self, x: Array) -> Array:
        v, steps = np.empty(x.shape), (x[:, self.outer] - self.centre).T
        v[:, self.outer] = linalg.solve_triangular(
            self.axes, steps, lower=True, check_finite=False
        ).T
        mode, logs, below = self._at(v[:, self.outer])
        own = x[:, ~self.outer].T - mode
        for i in range(len(own)):
            own[i] = (own[i] - np.einsum("jn,jn->n", below[i], own[:i])) * np.exp(-logs[i])
        v[:, ~self.outer] = own.T
        return v

    @property
    def work(self) -> float:
        """Numbers computed for each point."""
        return 2 * sum(self.coefficients.shape)

    def _at(self, outer: Array) -> tuple[Array, Array, list[Array]]:
        """With a column for each point. The factor's entries come a row at a time."""
        size = int((~self.outer).sum())
        mode, logs, below = np.split(self.coefficients.T @ _terms(outer), [size, 2 * size])
        return mode, logs, np.split(below, np.arange(size - 1).cumsum())


def conditioned(
    surface: Surface, outer: np.ndarray, centre: Array, factor: Array, rng: np.random.Generator
) -> Conditioning | None:
    """`centre` and `factor` are of a normal that is roughly the posterior. None if the inner
    numbers do not have a mode at most values of the outer ones."""
    middle, axes, count = centre[outer], triangular(factor[outer].T), int(outer.sum())
    for move in range(MOVES + 1):
        uniform = qmc.Sobol(count, rng=rng).random(NODES if move == MOVES else NODES // 4)
        # In more than two dimensions, most of a box is corners that hold no mass.
        v = REACH * (2 * uniform - 1) if count <= 2 else REACH / 2.5 * special.ndtri(uniform)
        starts = np.tile(centre, (len(v), 1))
        starts[:, outer] = middle + v.clip(-REACH, REACH) @ axes.T
        modes = climb(surface, starts, ~outer)
        if len(modes) < len(starts) / 2:
            return None
        positions = np.array([mode.position for mode in modes])
        masses = np.array([mode.log_mass for mode in modes])
        if move < MOVES:
            # For a normal, the root of the density has twice the variance. It weighs tails more.
            weights = special.softmax(masses / 2)
            middle, centre = weights @ positions[:, outer], positions[0]
            steps = (positions[:, outer] - middle) * np.sqrt(weights / 1.5)[:, None]
            axes = triangular(np.vstack([steps, axes.T / 4]))
    factors = np.array([triangular(mode.axes[~outer].T) for mode in modes])
    rows, columns = np.tril_indices(factors.shape[1], -1)
    logs = np.log(np.diagonal(factors, axis1=1, axis2=2))
    wanted = np.hstack([positions[:, ~outer], logs, factors[:, rows, columns]])
    v = linalg.solve_triangular(axes, (positions[:, outer] - middle).T, lower=True).T
    care = np.exp(np.maximum(masses - masses[0], -30) / 6)[:, None]
    return Conditioning(outer, middle, axes, np.linalg.lstsq(care * _terms(v).T, care * wanted)[0])


def _terms(v: Array) -> Array:
    """Products of Chebyshev polynomials, as (term, point)."""
    count = v.shape[1]
    degree = max(n for n in range(DEGREE + 1) if comb(n + count, n) <= MOST_TERMS)
    powers = np.array([p for p in product(range(degree + 1), repeat=count) if sum(p) <= degree])
    terms = np.ones((len(powers), len(v)))
    for column, own in zip(v.T, powers.T, strict=True):
        terms *= chebyshev.chebvander((column / REACH).clip(-1, 1), degree).T[own]
    return terms
