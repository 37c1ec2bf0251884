"""The distribution that points are drawn from: a mixture of normals, with heavy tails added.

Each point is weighted by the ratio of the posterior's density to this one. Any proposal gives the
right answer in the end, and one that is close to the posterior gives it sooner.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import linalg, special

from bayestwin.analytic.distribution import Array

# A posterior's tails are usually heavier than a normal's, which would leave the weights unbounded.
# So each normal has a twin that is a multivariate Student t with 2 degrees of freedom. For a
# posterior that is heavy along one coordinate only, there is also one product of such t's.
TWINS_SHARE, PRODUCT_SHARE = 0.02, 0.005
# Weights that grow towards the edges spoil the evenness of Sobol points. So each is widened, until
# that would divide the effective sample size by this factor.
WIDENING_COST = 1.15


@dataclass(frozen=True)
class Component:
    """Its points are `centre + axes @ u`, where u has the standard distribution of its `kind`."""

    share: float
    centre: Array
    axes: Array
    kind: Literal["normal", "twin", "product"] = "normal"

    @cached_property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.axes)[1])

    @cached_property
    def whitening(self) -> Array:
        """The solution for each unit step, so that a million points take one matrix product."""
        scales = np.linalg.norm(self.axes, axis=1)
        return np.asarray(linalg.solve(self.axes / scales[:, None], np.diag(1 / scales)))

    def whitened(self, points: Array) -> Array:
        return (points - self.centre) @ self.whitening.T

    def standard(self, uniform: Array) -> Array:
        """u, from rows of numbers between 0 and 1. Only a twin uses the last column."""
        p = uniform[:, :-1]
        if self.kind == "product":
            return (2 * p - 1) / np.sqrt(2 * p * (1 - p))
        normal = special.ndtri(p)
        return normal if self.kind == "normal" else normal / np.sqrt(-np.log(uniform[:, -1:]))

    def placed(self, u: Array) -> Array:
        return self.centre + u @ self.axes.T


@dataclass(frozen=True)
class Proposal:
    """`normals` are the fitted components, whose shares add up to 1."""

    normals: Sequence[Component]

    @cached_property
    def groups(self) -> list[list[Component]]:
        """For each normal, itself widened and its twin. The product goes with the heaviest. The
        shares of all these add up to 1."""
        kept = 1 - TWINS_SHARE - PRODUCT_SHARE
        groups = [
            [replace(c, share=kept * c.share), replace(c, share=TWINS_SHARE * c.share, kind="twin")]
            for c in self._widened
        ]
        groups[self._heaviest].append(self._product)
        return groups

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean of the normals, and a triangular factor of their covariance."""
        mean = sum(c.share * c.centre for c in self.normals)
        rows = [c.share**0.5 * np.vstack([c.axes.T, c.centre - mean]) for c in self.normals]
        return np.asarray(mean), triangular(np.vstack(rows))

    @property
    def work(self) -> float:
        """Numbers computed for each point."""
        d = len(self.normals[0].centre)
        return (1 + len(self.normals)) * (20 + 4 * d)

    def log_density(self, points: Array) -> Array:
        return _evaluate(self._widened, self._product, points, False)[0]

    def log_fitted(self, points: Array) -> Array:
        """The log density of the normals as they were fitted: not widened, and with no tails."""
        logs = [_pair(c, c.whitened(points))[0] for c in self.normals]
        return np.logaddexp.reduce(logs) - np.log(1 - TWINS_SHARE - PRODUCT_SHARE)

    def with_membership_slope(self, points: Array, group: int) -> tuple[Array, Array]:
        """The log density, and the gradient of the log of one group's share in it."""
        if len(self.normals) == 1:
            return self.log_density(points), np.zeros(points.shape)
        log_density, slope = _evaluate(self._widened, self._product, points, True)
        product = self._product if group == self._heaviest else None
        return log_density, _evaluate([self._widened[group]], product, points, True)[1] - slope

    def memberships(self, points: Array) -> Array:
        """How much each normal, with its twin, accounts for each point, as (point, normal)."""
        logs = [np.logaddexp(*_pair(c, c.whitened(points))[:2]) for c in self.normals]
        return special.softmax(np.column_stack(logs), axis=1)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Independent points, in random order."""
        components = [c for group in self.groups for c in group]
        counts = rng.multinomial(count, [c.share for c in components])
        parts = [
            c.placed(c.standard(rng.uniform(1e-16, 1, (n, len(c.centre) + 1))))
            for c, n in zip(components, counts, strict=True)
        ]
        return rng.permutation(np.concatenate(parts))

    @cached_property
    def _product(self) -> Component:
        """Its axes are the symmetric root of the correlation matrix, which keeps a coordinate that
        is independent of the others on an axis of its own."""
        mean, factor = self.moments
        sd = np.linalg.norm(factor, axis=1)[:, None]
        vectors, sizes, _ = np.linalg.svd(factor / sd)
        return Component(PRODUCT_SHARE, mean, sd * (vectors * sizes) @ vectors.T, "product")

    @cached_property
    def _heaviest(self) -> int:
        return int(np.argmax([c.share for c in self.normals]))

    @cached_property
    def _widened(self) -> list[Component]:
        # In d dimensions, a variance v times the posterior's costs a factor (v / √(2v − 1))^d.
        cost = WIDENING_COST ** (2 / len(self.normals[0].centre))
        variance = cost + np.sqrt(cost**2 - cost)
        return [replace(c, axes=variance**0.5 * c.axes) for c in self.normals]


def _evaluate(
    normals: Sequence[Component], product: Component | None, points: Array, with_slope: bool
) -> tuple[Array, Array]:
    """The log density of these normals, their twins and the product, and perhaps its gradient. The
    sums are kept relative to the largest term so far, so that none overflows."""
    top, total, slope = np.full(len(points), -np.inf), np.ones(len(points)), np.zeros(points.shape)
    if product:
        u = product.whitened(points)
        top = np.log(PRODUCT_SHARE) - product.log_volume - 1.5 * np.log(2 + u**2).sum(axis=1)
        slope = -(3 * u / (2 + u**2)) @ product.whitening
    for component in normals:
        u = component.whitened(points)
        normal, twin, pull = _pair(component, u)
        higher = np.maximum(top, np.maximum(normal, twin))
        shrink, normal, twin = (np.exp(x - higher) for x in (top, normal, twin))
        top, total = higher, shrink * total + normal + twin
        if with_slope:
            slope *= shrink[:, None]
            slope -= (normal + pull * twin)[:, None] * (u @ component.whitening)
    return top + np.log(total), slope / total[:, None]


def triangular(rows: Array) -> Array:
    """L, lower triangular, such that L Lᵀ = rowsᵀ rows."""
    upper = np.asarray(np.linalg.qr(rows, "r"))
    return upper.T * np.where(np.diag(upper) < 0, -1, 1)


def _pair(component: Component, u: Array) -> tuple[Array, Array, Array]:
    """The log densities of a normal and of its twin, each times its share, and the ratio of the
    twin's gradient to the normal's."""
    d, square = u.shape[1], np.einsum("ij,ij->i", u, u)
    common = np.log(component.share) - component.log_volume - d / 2 * np.log(2 * np.pi)
    normal = common + np.log(1 - TWINS_SHARE - PRODUCT_SHARE) - square / 2
    twin = common + np.log(TWINS_SHARE) + special.gammaln(1 + d / 2)
    return normal, twin - (1 + d / 2) * np.log1p(square / 2), (2 + d) / (2 + square)
