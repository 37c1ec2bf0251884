"""emcee's ensemble."""

from typing import Any

import emcee
import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.sampling import WARM_UP


def stretch(target: Any, draws: int, rng: np.random.Generator) -> Array:
    walkers = max(4 * target.dimension, 16)
    sampler = emcee.EnsembleSampler(walkers, target.dimension, target.logp, vectorize=True)
    start = target.start + rng.uniform(-1, 1, (walkers, target.dimension))
    state = np.random.RandomState(rng.integers(2**31)).get_state()
    sampler.run_mcmc(emcee.State(start, random_state=state), WARM_UP + draws)
    return sampler.get_chain(discard=WARM_UP).swapaxes(0, 1)
