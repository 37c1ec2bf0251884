"""Weighted sums over scrambled Sobol points, in memory that does not grow.

Each of the scrambles gives an unbiased estimate of every integral, independent of the others, so
their scatter gives the error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.stats import qmc

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.derivation.numerical.adaptation import Weighted
from bayestwin.comparisons.derivation.numerical.controls import Controls, Lines, binned
from bayestwin.comparisons.derivation.numerical.proposal import Component
from bayestwin.comparisons.derivation.numerical.target import Evaluated, Target

SCRAMBLES = 32
# The heavy tails have small shares, but their weights vary most, so they get this many times the
# points that their shares would give them.
OVER_SHARE = {"normal": 1, "twin": 4, "product": 6}
# Points evaluated at once, for each scramble.
BATCH = 512
# A number's distribution function is recorded at the quantiles that have these normal scores, and
# at EVEN evenly spaced values, which show the gaps between modes. One in the Gaussian block is
# smooth and costs more, so it gets fewer.
SCORES, BLOCK_SCORES, EVEN = np.linspace(-4.41, 4.41, 145), np.linspace(-4.41, 4.41, 37), 48
# Weights are counted in bins with these logarithms, relative to the mean weight.
LOG_WEIGHTS = np.arange(0, 12, 0.1)
# A number whose most common value has more than this probability is partly discrete.
ATOM = 1e-3


@dataclass(frozen=True)
class Layout:
    """What a pilot sample shows of each column: a `centre` and `scale` to measure it by, and the
    `edges` at which its distribution function is recorded. It has none if it is partly discrete.
    Those `in_block` depend on the Gaussian block."""

    centre: Array
    scale: Array
    edges: dict[int, Array]
    in_block: np.ndarray


def layout_of(target: Target, pilot: Weighted, rng: np.random.Generator) -> Layout:
    used = pilot.weights > 0
    at, weights = target(pilot.points[used]), pilot.weights[used]
    values = at.means + at.sds * rng.standard_normal(at.sds.shape)
    in_block, edges = at.sds[weights > 1e-12].max(axis=0) > 0, {}
    centre, scale = np.zeros((2, values.shape[1]))
    for column, own in enumerate(values.T):
        known = np.isfinite(own)
        distinct, which = np.unique(own[known], return_inverse=True)
        if not known.any():
            continue
        masses = np.bincount(which, weights[known])
        scores = BLOCK_SCORES if in_block[column] else SCORES
        points = np.interp(special.ndtr(scores), masses.cumsum() - masses / 2, distinct)
        centre[column], inner = np.median(points), points[np.abs(scores) < 3]
        scale[column] = np.ptp(inner) / 6
        if masses[np.bincount(which) > 1].max(initial=0) < ATOM and scale[column] > 0:
            even = np.linspace(inner[0], inner[-1], EVEN // (4 if in_block[column] else 1))
            gaps = np.abs(even[:, None] - points).min(axis=1)
            edges[column] = np.union1d(points, even[gaps > (even[1] - even[0]) / 2])
    return Layout(centre, np.where(scale > 0, scale, 1), edges, in_block)


class Tally:
    """`count` points have been used. A weight is relative to the pilot's mean weight."""

    def __init__(self, target: Target, pilot: Weighted, rng: np.random.Generator) -> None:
        self.target, self.proposal, self.log_unit = target, pilot.proposal, pilot.log_mass
        self.layout = layout = layout_of(target, pilot, rng)
        self.count = 0
        self._streams: list[_Stream] = []
        edges = {
            column: (own - layout.centre[column]) / layout.scale[column]
            for column, own in layout.edges.items()
            if not layout.in_block[column]
        }
        for group, normal in enumerate(self.proposal.normals):
            lines = Lines(
                lambda x: (target.values(x) - layout.centre) / layout.scale, normal, edges
            )
            self._streams += [
                _Stream(each, group, lines, layout, rng) for each in self.proposal.groups[group]
            ]

    def extend_to(self, count: float) -> None:
        """Go on to about this many points in all."""
        for stream in self._streams:
            for points in stream.batches(stream.length_for(count)):
                self._add(stream, points)
                self.count += len(points)

    @property
    def mass(self) -> Array:
        """Here and below, an integral has a row for each scramble."""
        return self._total(lambda stream: stream.sums[:, 0])

    @property
    def controlled_mass(self) -> Array:
        """The mass, less the error that the same points make in integrating the fitted normals,
        whose integral is 1 (Owen and Zhou, 2000). It is NaN if the density has no gradient."""
        return self.mass - (self._total(lambda stream: stream.of_fitted) - 1)

    @property
    def misfit(self) -> Array:
        return self._total(lambda stream: stream.sums[:, 1])

    @property
    def identities(self) -> Array:
        """Integrals that are 0 if the density is smooth. They are NaN if it has no gradient."""
        return self._total(lambda stream: stream.controls.identities)

    def moments(self) -> list[Array]:
        """The integrals of each standardised column and of its square, as (scramble, power,
        column): plain, and with Stein's control variates."""
        plain = self._total(lambda stream: stream.sums[:, 2:]).reshape(SCRAMBLES, 2, -1)
        controlled = plain.copy()
        for stream in self._streams:
            controls = stream.controls
            controlled[..., controls.lines.columns] -= stream.factor * controls.of_moments
        return [plain, controlled]

    def below(self, column: int) -> list[Array]:
        """The integral up to each of a column's edges, as (scramble, edge): plain, with the control
        variate that needs no gradient, and with Stein's."""
        plain = self._total(lambda stream: stream.below[column])
        controlled = np.stack([plain, plain])
        for stream in self._streams:
            if column in stream.controls.lines.columns:
                controlled -= stream.factor * stream.controls.of_steps(column)
        return [plain, *controlled]

    def log_weight_above(self, share: float) -> float:
        """The log of a weight such that heavier points hold no more than this share of the mass."""
        masses = self._total(lambda stream: stream.by_weight)
        above = 1 - masses.cumsum()[:-1] / masses.sum()
        return float(LOG_WEIGHTS[min(int((above > share).sum()), len(above) - 1)] + self.log_unit)

    def _total(self, part: Callable[[_Stream], Array]) -> Array:
        return np.sum([stream.factor * part(stream) for stream in self._streams], axis=0)

    def _add(self, stream: _Stream, points: Array) -> None:
        at, layout, slope = self.target(points, with_slope=True), self.layout, None
        if at.slope is None:
            log_density = self.proposal.log_density(points)
            stream.of_fitted += np.nan
        else:
            log_density, slope = self.proposal.with_membership_slope(points, stream.group)
            slope += at.slope
            ratios = np.exp(self.proposal.log_fitted(points) - log_density)
            stream.of_fitted += ratios.reshape(SCRAMBLES, -1).sum(axis=1)
        log_weights = at.log_density - log_density - self.log_unit
        weights = np.exp(log_weights)
        z, spread = (at.means - layout.centre) / layout.scale, at.sds / layout.scale
        terms = np.column_stack([np.ones(len(z)), at.misfit, z, z**2 + spread**2])
        terms[weights == 0] = 0
        stream.sums += _weighted_sums(weights, terms)
        bins = np.searchsorted(LOG_WEIGHTS, log_weights)
        stream.by_weight += np.bincount(bins, weights, len(LOG_WEIGHTS) + 1)
        for column, edges in layout.edges.items():
            stream.below[column] += _below(at, column, edges, weights, layout.in_block[column])
        stream.controls.add(points, weights, slope)


class _Stream:
    """One component's points, of which `length` have been drawn in each scramble, and its sums."""

    def __init__(
        self,
        component: Component,
        group: int,
        lines: Lines,
        layout: Layout,
        rng: np.random.Generator,
    ) -> None:
        self.component, self.group, self.length = component, group, 0
        self._engines = [qmc.Sobol(len(component.centre) + 1, rng=rng) for _ in range(SCRAMBLES)]
        self.controls = Controls(lines, component, SCRAMBLES)
        self.sums = np.zeros((SCRAMBLES, 2 + 2 * len(layout.centre)))
        self.of_fitted = np.zeros(SCRAMBLES)
        self.below = {c: np.zeros((SCRAMBLES, len(own))) for c, own in layout.edges.items()}
        self.by_weight = np.zeros(len(LOG_WEIGHTS) + 1)

    @property
    def factor(self) -> float:
        """What turns its sums into its part of an integral."""
        return self.component.share / self.length

    def length_for(self, count: float) -> int:
        """Sobol points are evenly spread only in runs whose length is a power of 2."""
        wanted = self.component.share * OVER_SHARE[self.component.kind] * count / SCRAMBLES
        return 2 ** max(round(float(np.log2(wanted))), 2)

    def batches(self, length: int) -> Iterator[Array]:
        """Points, with the same number from each scramble in turn."""
        while self.length < length:
            size = min(BATCH, length - self.length)
            uniform = np.concatenate([engine.random(size) for engine in self._engines])
            self.length += size
            # The points are multiples of 2⁻³⁰. Half a step keeps them off 0.
            yield self.component.placed(self.component.standard(uniform + 2.0**-31))


def _below(at: Evaluated, column: int, edges: Array, weights: Array, in_block: bool) -> Array:
    """The weight up to each edge, as (scramble, edge)."""
    means, sds = at.means[:, column], at.sds[:, column]
    if in_block:
        chances = special.ndtr((edges - means[:, None]) / sds[:, None])
        return _weighted_sums(weights, np.nan_to_num(chances))
    by_bin = binned(np.searchsorted(edges, means), weights, SCRAMBLES, len(edges))
    return by_bin.cumsum(axis=1)[:, :-1]


def _weighted_sums(weights: Array, terms: Array) -> Array:
    """From (point, column) to (scramble, column)."""
    return (weights.reshape(SCRAMBLES, 1, -1) @ terms.reshape(SCRAMBLES, -1, terms.shape[1]))[:, 0]
