"""NUTS from NumPyro and from BlackJAX, on the model's density in JAX."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator
from pymc.sampling.jax import get_jaxified_graph

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.pymc.density import PyMCDensity
from bayestwin.comparisons.backends.pymc.native import symbolic_density
from bayestwin.comparisons.backends.sampling import CHAINS, WARM_UP

# Steps are compiled so many at a time, so that a run of a new length compiles nothing.
BLOCK = 200
# warm(key, position) gives a state and its cost; step(state, key) a state, position and cost.
Kernel = tuple[Callable[..., Any], Callable[..., Any]]


def numpyro_nuts(target: Any, draws: int, rng: Generator) -> Array:
    return _chains(_numpyro, target, draws, rng)


def blackjax_nuts(target: Any, draws: int, rng: Generator) -> Array:
    return _chains(_blackjax, target, draws, rng)


def _numpyro(logp: Callable[[Any], Any]) -> Kernel:
    from numpyro.infer.hmc import hmc

    begin, move = hmc(lambda x: -logp(x), algo="NUTS")

    def step(state: Any, _: Any) -> Any:
        state = move(state)
        return state, (state.z, state.num_steps)

    def warm(key: Any, position: Any) -> Any:
        state = begin(position, WARM_UP, trajectory_length=None, rng_key=key)
        state, (_, costs) = jax.lax.scan(step, state, length=WARM_UP)
        return state, costs.sum()

    return warm, step


def _blackjax(logp: Callable[[Any], Any]) -> Kernel:
    import blackjax

    def warm(key: Any, position: Any) -> Any:
        tuned, record = blackjax.window_adaptation(blackjax.nuts, logp).run(key, position, WARM_UP)
        return (tuned.state, tuned.parameters), record.info.num_integration_steps.sum()

    def step(both: Any, key: Any) -> Any:
        state, record = blackjax.nuts(logp, **both[1]).step(key, both[0])
        return (state, both[1]), (state.position, record.num_integration_steps)

    return warm, step


@cache
def _compiled(kernel_of: Callable[..., Kernel], model: Any) -> Kernel:
    jax.config.update("jax_enable_x64", True)
    density = PyMCDensity(model)
    position = pt.tensor(dtype="float64", shape=density.start.shape)
    function = get_jaxified_graph([position], [symbolic_density(density.programs.total, position)])
    warm, step = kernel_of(lambda x: function(x)[0])

    def block(state: Any, key: Any) -> Any:
        return jax.lax.scan(step, state, jax.random.split(key, BLOCK))

    return jax.jit(warm), jax.jit(block)


def _chains(kernel_of: Callable[..., Kernel], target: Any, draws: int, rng: Generator) -> Array:
    warm, block = _compiled(kernel_of, target.model)
    all_chains = np.empty((CHAINS, draws, target.dimension))
    for chain in all_chains:
        start = target.start + rng.uniform(-1, 1, target.dimension)
        state, cost = warm(jax.random.PRNGKey(rng.integers(2**31)), start)
        target.count(cost)
        for part in np.split(chain, range(BLOCK, draws, BLOCK)):
            state, (positions, costs) = block(state, jax.random.PRNGKey(rng.integers(2**31)))
            part[:] = np.asarray(positions)[: len(part)]
            target.count(np.asarray(costs)[: len(part)].sum())
    return all_chains
