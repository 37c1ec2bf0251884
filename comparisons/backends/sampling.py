"""What a sampler is asked for, and what it gives back.

It sees only a vector of unconstrained numbers: no names, dims or coords, and nothing of the claim.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array

CHAINS = 4
# The length of the warm-up and the depth of NUTS's tree, as PyMC, Stan and NumPyro all have them.
WARM_UP, MOST_DEPTH = 1000, 10
# Past this many dimensions, learning correlations costs more than sampling does.
MANY = 100
TARGET_ACCEPT, CAREFUL_ACCEPT = 0.9, 0.99


@dataclass(frozen=True)
class RunRequest:
    """So many `draws` a chain. After `seconds`, a sampler returns what it has, or raises
    TimeoutError if that is too little to use. If `careful`, it takes smaller steps."""

    draws: int
    seed: int
    seconds: float = np.inf
    careful: bool = False


@dataclass(frozen=True)
class Chains:
    """`positions` are (chain, draw, dimension), and each of `stats` is (chain, draw)."""

    positions: Array
    stats: Mapping[str, Array]


@dataclass(frozen=True)
class Method:
    """`run` raises RuntimeError if it cannot sample the model. Unless it is `interruptible`,
    nothing can be saved from a run that is cut short."""

    title: str
    run: Callable[[RunRequest], Chains]
    interruptible: bool = True


def tuning_for(size: int, request: RunRequest) -> tuple[bool, float]:
    """Whether NUTS should learn correlations in so many dimensions, and its acceptance rate."""
    return size <= MANY, CAREFUL_ACCEPT if request.careful else TARGET_ACCEPT
