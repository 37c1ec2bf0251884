"""Integrating out, in closed form, the variables that are Gaussian once the others are held."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.density.modes import is_sound, whitening
from bayestwin.comparisons.density.quadratic import Quadratic, find_quadratic, implied
from bayestwin.comparisons.density.survey import COUNT, Survey

# A block is Gaussian if it is quadratic to this. At a node where round-off leaves it further than
# UNSOUND from that, nothing is known.
QUADRATIC, UNSOUND = 1e-8, 1e-2
# A pass whose curvatures are within this factor of 1 has lost few digits.
CONDITIONED, MOST_PASSES = 1e3, 5
# Numbers held at once.
MEMORY = 2**22


@dataclass(frozen=True)
class Nodes:
    """At each node the block is `centre + axes @ z`, with z ~ N(0, I), to within `misfit`. With it
    integrated out, the log density is `height`."""

    height: Array
    centre: Array
    axes: Array
    misfit: Array


class Collapsed:
    """The `block` is the largest such set of variables that is found, and `rest` the others."""

    def __init__(self, survey: Survey) -> None:
        self.survey, self.density = survey, survey.density
        self.anchors = self.density.positions(survey.anchors)
        self.block: list[str] = []
        self._fits: list[Quadratic] = []
        spans = self.density.spans
        for name in sorted(spans, key=lambda name: spans[name].start - spans[name].stop):
            linear = self.density.transform(name) in ("", "zerosum")
            if (
                linear
                and name not in self.density.integers
                and (fits := self._fit([*self.block, name]))
            ):
                self.block.append(name)
                self._fits = fits
        self.rest = [name for name in spans if name not in self.block]
        self.mask = self.density.mask(self.block)
        self.size = int(self.mask.sum())
        self._centre, self._axes = np.zeros(0), np.zeros((len(self.mask), self.size))
        if self._fits:
            self._centre, self._axes[self.mask] = (
                self._fits[0].mode.position,
                self._fits[0].mode.axes,
            )

    @property
    def work(self) -> float:
        """Numbers computed for each node."""
        k, each = self.size, self.density.total.cost
        return (3 * k if self.survey.surface.gradient else k**2 + k) * each + 3 * each + k**3

    def recentre(self, position: Array) -> None:
        """Start every node from the block's distribution at this position."""
        nodes = next(self.nodes(position[None]))
        self._centre, self._axes = nodes.centre[0, self.mask], nodes.axes[0]

    def height(self, positions: Array) -> Array:
        return np.concatenate([nodes.height for nodes in self.nodes(positions)])

    def nodes(self, positions: Array) -> Iterator[Nodes]:
        step = max(
            1,
            MEMORY
            // (len(self.mask) * (self.size + 1) ** (1 if self.survey.surface.gradient else 2)),
        )
        for first in range(0, len(positions), step):
            yield self._solve(positions[first : first + step].copy())

    def linear(self, names: Sequence[str]) -> list[str]:
        """Those of these variables that are linear in the block, and so Gaussian too."""

        def holds(name: str, fit: Quadratic, anchor: Array) -> bool:
            def values(block: Array) -> Array:
                positions = np.tile(anchor, (len(block), 1))
                positions[:, self.mask] = block
                return self.density.values(positions, [name])[name].reshape(len(block), -1)

            return implied(fit, values) is not None

        return [
            name
            for name in names
            if name in self.density.free
            or all(holds(name, *pair) for pair in zip(self._fits, self._held, strict=False))
        ]

    def moments(self, nodes: Nodes, names: Sequence[str]) -> tuple[Array, Array]:
        """The mean and sd, at each node, of every number of some `linear` variables."""
        steps = np.concatenate([0 * nodes.centre[:, None], nodes.axes.mT], axis=1)
        found = self.density.values(
            (nodes.centre[:, None] + steps).reshape(-1, len(self.mask)), names
        )
        values = np.concatenate([x.reshape(*steps.shape[:2], -1) for x in found.values()], axis=2)
        return values[:, 0], np.linalg.norm(values[:, 1:] - values[:, :1], axis=1)

    @cached_property
    def _held(self) -> Array:
        return self.anchors[[0, min(len(self.anchors) - 1, 5)]]

    def _fit(self, names: Sequence[str]) -> list[Quadratic]:
        mask, fits = self.density.mask(names), []
        for anchor in self._held:
            surface = self.survey.surface.holding(anchor, mask)
            fit = find_quadratic(surface, self.anchors[: 2 * COUNT, mask], self.survey.rng)
            # Far from the origin, a position itself has few digits to spare.
            if not fit or fit.noise > QUADRATIC + 1e-13 * (
                abs(fit.mode.height) + fit.mode.distance(0 * anchor[None, mask])[0]
            ):
                return []
            fits.append(fit)
        return fits

    def _solve(self, x: Array) -> Nodes:
        surface, count = self.survey.surface, len(x)
        x[:, self.mask], axes = self._centre, np.repeat(self._axes[None], count, axis=0)
        if not self.size:
            return Nodes(surface.height(x), x, axes, np.zeros(count))
        todo = np.arange(count)
        for _ in range(MOST_PASSES):
            slope, precision = surface.expansion(x[todo], axes[todo], np.ones(len(todo)))
            sound = is_sound(slope, precision)
            todo, slope = todo[sound], slope[sound]
            change, curvatures = whitening(precision[sound], 1e-12)
            axes[todo] = axes[todo] @ change
            step = change.mT @ slope[..., None]
            x[todo] += (axes[todo] @ step)[..., 0]
            settled = (curvatures[:, 0] > 1 / CONDITIONED) & (curvatures[:, -1] < CONDITIONED)
            todo = todo[~settled | (np.abs(step).max(axis=(1, 2)) > 30)]
            if not len(todo):
                break
        z = 2 * self.survey.rng.standard_normal((count, self.size, 1))
        depth, peak = (z**2).sum(axis=(1, 2)) / 2, surface.height(x)
        misfit = np.abs(surface.height(x + (axes @ z)[..., 0]) + depth - peak) / (1 + depth)
        volume = np.linalg.slogdet(axes[:, self.mask])[1] + self.size / 2 * np.log(2 * np.pi)
        return Nodes(np.where(misfit < UNSOUND, peak + volume, -np.inf), x, axes, misfit)
