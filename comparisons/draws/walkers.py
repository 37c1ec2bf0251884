"""Draws without a gradient: many Metropolis chains that take their steps together.

This serves where NUTS cannot: for discrete variables, and for a density given as a plain function.
Each chain is a walker. Their steps are shaped by a population that is frozen after the warm-up, so
that each is an ordinary Metropolis chain, independent of the others.
"""

import time

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import affordable_points, within_one_turn
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.sampling import CHAINS, Chains, Method, RunRequest
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.particles import steps

# A random walk needs more steps in proportion to the dimension, and is hopeless past this.
MOST_DIMENSIONS = 30
# One step of all the walkers may take this much work.
FEWEST_WALKERS, MOST_WALKERS, WORK_OF_A_STEP = 200, 1000, 3e6
# The walkers have forgotten where they were once no correlation with that is above this many
# standard errors. They get runs of these lengths in which to do so.
FORGOTTEN, LENGTHS = 3.0, (8, 16, 32, 64, 128, 256, 512, 1024)
# The warm-up goes on for so many times that long, so that what is left of the start is negligible.
WARM_UP = 4


class Walkers:
    def __init__(self, density: Density, rng: np.random.Generator) -> None:
        self._density, self._rng = density, rng
        self._count = affordable_points(density, WORK_OF_A_STEP, FEWEST_WALKERS, MOST_WALKERS)
        self._count -= self._count % CHAINS
        self._memory, self._deadline = 0, np.inf

    @property
    def method(self) -> Method:
        return Method("many Metropolis chains", self._run, interruptible=False)

    def _run(self, request: RunRequest) -> Chains:
        """Each chain returned is a quarter of the walkers' runs, end to end. Raises RuntimeError if
        the walkers do not mix."""
        self._deadline = time.monotonic() + request.seconds
        if not self._memory:
            self._warm_up()
        self._walk(self._memory)
        each = -(-request.draws * CHAINS // self._count)
        runs = np.stack([self._walk(self._memory // 2) for _ in range(each)], axis=1)
        return Chains(runs.reshape(CHAINS, -1, runs.shape[2])[:, : request.draws], {})

    def _warm_up(self) -> None:
        particles = Exploration(self._density, self._rng).particles
        self._x = particles[self._rng.integers(len(particles), size=self._count)]
        self._log_densities = self._density.log_density(self._x)
        for length in LENGTHS:
            self._population = self._x.copy()
            before = self._scores()
            self._walk(length)
            if np.abs((before * self._scores()).mean(axis=0)).max() * self._count**0.5 < FORGOTTEN:
                self._population, self._memory = self._x.copy(), length
                self._walk(WARM_UP * length)
                return
        raise RuntimeError("they did not mix")

    def _scores(self) -> Array:
        """The standardised ranks of each coordinate, of its distance out, and of the density."""
        distances = np.abs(self._x - np.median(self._x, axis=0))
        ranks = stats.rankdata(np.column_stack([self._x, distances, self._log_densities]), axis=0)
        return (ranks - ranks.mean(axis=0)) / (ranks.std(axis=0) + 1e-300)

    @np.errstate(all="ignore")
    def _walk(self, length: int) -> Array:
        density, rng = self._density, self._rng
        for _ in range(length):
            if time.monotonic() > self._deadline:
                raise TimeoutError
            proposed = self._x + steps(density, self._population, self._count, rng)
            proposed = within_one_turn(density, proposed)
            log_densities = density.log_density(proposed)
            taken = np.isfinite(log_densities) & (
                log_densities - self._log_densities > -rng.exponential(size=len(log_densities))
            )
            self._x[taken], self._log_densities[taken] = proposed[taken], log_densities[taken]
        return self._x.copy()
