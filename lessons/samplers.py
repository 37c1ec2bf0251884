"""Four samplers, short enough to read. Each takes one step, and `run` makes chains of them.

A target is a function that gives the log density and its gradient at a point.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gaussian import Gaussian

Target = Callable[[Array], tuple[float, Array]]


class State(NamedTuple):
    """Where a chain is.

    Attributes:
        x: The point.
        log_density: The target's, there.
        gradient: That of the log density.
    """

    x: Array
    log_density: float
    gradient: Array


class Run(NamedTuple):
    """Finished chains.

    Attributes:
        draws: A (chain, draw, coordinate) array.
        evaluations: How often the target was called.
    """

    draws: Array
    evaluations: int

    @property
    def moved(self) -> float:
        """The share of steps that were accepted."""
        return float(np.diff(self.draws, axis=1).any(axis=2).mean())


def gaussian_target(gaussian: Gaussian) -> Target:
    """The target that has a Gaussian's density.

    Args:
        gaussian: One from `bayestwin.analytic`.
    """
    whiten = gaussian.whiten(np.eye(gaussian.dimension))

    def target(x: Array) -> tuple[float, Array]:
        z = (x - gaussian.mean) @ whiten
        return -0.5 * float(z @ z), -whiten @ z

    return target


def run(
    step: Callable[..., State],
    target: Target,
    start: Any,
    draws: int,
    *,
    chains: int = 4,
    seed: int = 0,
    **tuning: Any,
) -> Run:
    """Make chains. Nothing is dropped as warm-up.

    Args:
        step: One of the samplers.
        target: Gives the log density and its gradient at a point.
        start: One point, or one for each chain.
        draws: The length of each chain.
        chains: How many, if they share a start.
        seed: The same seed gives the same draws.
        **tuning: The sampler's own keywords, such as `size`.
    """
    rng, calls = np.random.default_rng(seed), 0

    def at(x: Array) -> State:
        nonlocal calls
        calls += 1
        return State(x, *target(x))

    starts = (
        np.array(start, dtype=float) if np.ndim(start) > 1 else np.tile(start, (chains, 1)) * 1.0
    )
    visited = np.empty((len(starts), draws, starts.shape[1]))
    with np.errstate(all="ignore"):  # A trajectory that blows up is rejected.
        for chain, first in zip(visited, starts, strict=True):
            state = at(first)
            for i in range(draws):
                state = step(at, state, rng, **tuning)
                chain[i] = state.x
    return Run(visited, calls)


Evaluate = Callable[[Array], State]


def metropolis(at: Evaluate, now: State, rng: Generator, size: float) -> State:
    """Propose a random jump, and accept it with the ratio of the densities.

    Args:
        at: Gives the `State` at a point.
        now: The chain's state.
        rng: A NumPy Generator.
        size: The sd of a jump.
    """
    new = at(now.x + size * rng.standard_normal(len(now.x)))
    return new if np.log(rng.random()) < new.log_density - now.log_density else now


def langevin(at: Evaluate, now: State, rng: Generator, size: float) -> State:
    """Drift uphill and add noise. With no accept step, this is biased at any size above 0.

    Args:
        at: Gives the `State` at a point.
        now: The chain's state.
        rng: A NumPy Generator.
        size: The sd of the noise.
    """
    return at(now.x + size**2 / 2 * now.gradient + size * rng.standard_normal(len(now.x)))


def hmc(
    at: Evaluate, now: State, rng: Generator, size: float, steps: int, scale: Array | None = None
) -> State:
    """Give the point a random momentum, follow it for some steps, and accept by its energy.

    Args:
        at: Gives the `State` at a point.
        now: The chain's state.
        rng: A NumPy Generator.
        size: The length of one step.
        steps: How many to take.
        scale: A square root of the inverse mass matrix.
    """
    scale = np.eye(len(now.x)) if scale is None else scale
    push = rng.standard_normal(len(now.x))
    new, momentum = now, push
    for _ in range(steps):
        new, momentum = _leapfrog(at, new, momentum, size, scale)
    return new if np.log(rng.random()) < _energy(now, push) - _energy(new, momentum) else now


def nuts(
    at: Evaluate, now: State, rng: Generator, size: float, scale: Array | None = None
) -> State:
    """HMC that doubles its path until the ends turn towards each other (Hoffman and Gelman, 2014),
    and then picks a point of the path in proportion to exp(−energy).

    Args:
        at: Gives the `State` at a point.
        now: The chain's state.
        rng: A NumPy Generator.
        size: The length of one step.
        scale: A square root of the inverse mass matrix.
    """
    scale = np.eye(len(now.x)) if scale is None else scale
    path = [(now, rng.standard_normal(len(now.x)))]
    while len(path) < 1024 and not _turned(path):
        direction = rng.choice([-1, 1])
        end, more = path[-1 if direction > 0 else 0], []
        for _ in path:
            end = _leapfrog(at, *end, direction * size, scale)
            more.append(end)
        # Had the path begun in the new half, a turn inside that half would have stopped it early.
        if _turned_within(more):
            break
        path = path + more if direction > 0 else more[::-1] + path
    energies = np.array([_energy(*point) for point in path])
    return path[int(np.argmax(rng.gumbel(size=len(path)) - energies))][0]


def _leapfrog(
    at: Evaluate, now: State, momentum: Array, size: float, scale: Array
) -> tuple[State, Array]:
    half = momentum + size / 2 * now.gradient @ scale
    new = at(now.x + size * scale @ half)
    return new, half + size / 2 * new.gradient @ scale


def _energy(state: State, momentum: Array) -> float:
    return float(momentum @ momentum) / 2 - state.log_density


def _turned(path: list[tuple[State, Array]]) -> bool:
    heading = sum(momentum for _, momentum in path)
    return not (heading @ path[0][1] > 0 and heading @ path[-1][1] > 0)


def _turned_within(path: list[tuple[State, Array]]) -> bool:
    half = len(path) // 2
    return _turned(path) or (
        half > 1 and (_turned_within(path[:half]) or _turned_within(path[half:]))
    )
