"""What the two quadrature rules share: their coordinates, and the nodes that they end with."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from bayestwin.analytic.distribution import EPSILON, Array

# A node counts if its weight, or its share of a variance, is within e^DEPTH of the largest.
DEPTH = 25.0
# A grid ends where sinh reaches about 10²⁶. A line costs so little that it goes on to 10¹⁰⁰.
END, END_OF_LINE = 60.0, 230.0
# A tail is measured if it is followed for this many powers of e. A moment exists if the tail's
# exponent is over its order by more than this, which is about the error of that measurement.
LONG_TAIL, EXPONENT_ERROR = 30, 0.02
# Without such a tail, a moment is taken not to exist if this share of it lies at the grid's edge.
MOST_LOST = 1e-3
# A distance past this cannot be squared.
HUGE = 1e150
# Lobatto's rule on [−1, 1]. It has a node at each end, so no step can hide beside one.
ORDER = 9
_HIGHEST = legendre.Legendre.basis(ORDER - 1)
NODES = np.array([-1, *_HIGHEST.deriv().roots().real, 1])
WEIGHTS = 2 / (ORDER * (ORDER - 1) * _HIGHEST(NODES) ** 2)


class TooLarge(Exception):
    """The grid needs more nodes than were allowed."""


@dataclass(frozen=True)
class Evaluated:
    """At each of some positions: the log density with any Gaussian block integrated out, that
    block's `misfit`, and the `means` and `sds` of the numbers of interest. Where the log density is
    −∞, the model either `forbids` the position, or could not be computed there."""

    log_density: Array
    misfit: Array
    forbids: np.ndarray
    means: Array
    sds: Array


Integrand = Callable[[Array], Evaluated]


@dataclass(frozen=True)
class Frame:
    """An index (c, i₁, i₂, …) is the position `origins[c] + axes @ z`, where c counts the
    configurations of the discrete variables, and z = bend · sinh(i · spacing / bend).

    In a long tail, a configuration stands for exp(`log_counts`) neighbours. At the end of a range
    that goes on, exp(`log_beyond`) times its mass may have been left out.
    """

    origins: Array
    log_counts: Array
    log_beyond: Array
    axes: Array
    bend: float
    spacing: float

    @property
    def dimension(self) -> int:
        return self.axes.shape[1]

    @property
    def end(self) -> float:
        """The largest index."""
        return (END_OF_LINE if self.dimension == 1 else END) * self.bend / self.spacing

    def positions(self, indices: Array) -> Array:
        z = self.bend * np.sinh(indices[:, 1:] * self.spacing / self.bend)
        return self.origins[indices[:, 0].astype(int)] + z @ self.axes.T

    def log_volume(self, indices: Array) -> Array:
        cell = np.linalg.slogdet(self.axes[self.axes.any(axis=1)] * self.spacing)[1]
        stretch = np.log(np.cosh(indices[:, 1:] * self.spacing / self.bend)).sum(axis=1)
        return cell + stretch + self.log_counts[indices[:, 0].astype(int)]

    def indices(self, configurations: np.ndarray, positions: Array) -> Array:
        """The inverse of `positions`, not rounded."""
        moving = self.axes.any(axis=1)
        steps = (positions - self.origins[configurations])[:, moving]
        z = np.linalg.solve(self.axes[moving], steps.T).T
        return np.column_stack(
            [configurations, self.bend * np.arcsinh(z / self.bend) / self.spacing]
        )

    def is_past_end(self, indices: Array) -> np.ndarray:
        return np.asarray((np.abs(indices[:, 1:]) > self.end).any(axis=1))


@dataclass(frozen=True)
class Moments:
    """Each number's mean, sd and mean `distance` from its mean. The share of the mean and of the sd
    that may lie beyond the grid's edge is infinite if that moment does not exist."""

    mean: Array
    sd: Array
    distance: Array
    mean_lost: Array
    sd_lost: Array


@dataclass(frozen=True)
class Boxes:
    """Regions of a frame's indices, with a bound on the log density of the indices in each."""

    lows: Array
    highs: Array
    log_bounds: Array


@dataclass(frozen=True)
class Grid(ABC):
    """Nodes and their weights. `log_lost` is the mass that may lie beyond a node, because it is
    next to a place where the density could not be computed or was not followed."""

    frame: Frame
    indices: np.ndarray
    log_weights: Array
    log_lost: Array
    misfit: Array
    means: Array
    sds: Array

    @cached_property
    def log_mass(self) -> float:
        return float(np.logaddexp.reduce(self.log_weights))

    @cached_property
    def weights(self) -> Array:
        return np.exp(self.log_weights - self.log_mass)

    @cached_property
    def lost(self) -> Array:
        beyond = self.log_weights + self.frame.log_beyond[self.indices[:, 0].astype(int)]
        return np.exp(np.logaddexp(self.log_lost, beyond) - self.log_mass)

    @cached_property
    def blur(self) -> float:
        """The share of the mass that rounding the nodes' positions may move. It matters in a spike
        that is only some thousands of last bits wide."""
        frame, widths = self.frame, np.linalg.norm(self.frame.axes, axis=1)
        last_bits = EPSILON * np.abs(frame.origins[0, widths > 0]) / widths[widths > 0]
        reach = np.abs(self.indices[:, 1:]).min(axis=1, initial=frame.end)
        stretch = np.cosh(reach * frame.spacing / frame.bend)
        return float(last_bits.max(initial=0) * self.weights @ (1 / stretch))

    @cached_property
    def moments(self) -> Moments:
        used = self.weights > 0
        weights, lost, means, sds = (
            x[used] for x in (self.weights, self.lost, self.means, self.sds)
        )
        centre = means[weights.argmax()]  # Far from the origin, only differences keep their digits.
        mean = centre + weights @ (means - centre) / weights.sum()
        first, second = np.abs(means - mean) + sds, (means - mean) ** 2 + sds**2
        shares = [lost @ x / (weights @ x + 1e-300) for x in (first, second)]
        exponents, lengths = _tails(np.abs(means - centre) + sds, self.log_weights[used])
        for order, share in enumerate(shares, 1):
            # What lies beyond the last node of a long tail may be far more than that node's share.
            excess = exponents - order
            exists = np.where(np.isnan(excess), share < MOST_LOST, excess > EXPONENT_ERROR)
            share[:] = np.where(exists, np.fmax(share, np.exp(-excess * lengths)), np.inf)
        return Moments(mean, np.sqrt(weights @ second), weights @ first, *shares)

    @abstractmethod
    def boxes(self) -> Boxes:
        """They cover the grid, for drawing by rejection."""

    @abstractmethod
    def pieces(self, column: int, choice: int = 0) -> tuple[Array, Array]:
        """The grid as short pieces of lines along which one number changes. Gives the weights, and
        that number's values, at Lobatto's nodes on each, as (piece, node). If the lines can run
        several ways, the first `choice` is that along which the number changes most."""

    @abstractmethod
    def misses(self, indices: Array, log_weights: Array) -> np.ndarray:
        """Which of these points, between the nodes, have a density that the nodes do not show."""


def _tails(distances: Array, log_weights: Array) -> tuple[Array, Array]:
    """For each column, the α with which P(distance > t) falls as t^−α, and the number of powers of
    e over which the grid follows it. α is NaN unless the tail is long."""
    usual = distances[log_weights > log_weights.max() - 3].max(axis=0)
    lengths = np.log(np.where(distances < HUGE, distances, 0).max(axis=0) / usual)
    exponents = np.full(len(usual), np.nan)
    for column in np.flatnonzero((lengths > LONG_TAIL) & np.isfinite(lengths)):
        logs = np.log(distances[:, column] / usual[column])
        order = np.argsort(-logs)
        logs, beyond = logs[order], np.logaddexp.accumulate(log_weights[order])
        far = (logs > 0.3 * lengths[column]) & (logs < 0.9 * lengths[column])
        if far.any() and np.ptp(logs[far]) > 0.1 * lengths[column]:
            exponents[column] = -np.polyfit(logs[far], beyond[far], 1)[0]
    return exponents, lengths
