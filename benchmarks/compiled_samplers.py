"""Right and buggy samplers in Numba, so that a thousand verdicts take minutes.

Each has four chains. They call the same compiled density as `target.logp` does, by its address.
"""

from functools import partial

import numpy as np
from numba import njit

from bayestwin.comparisons.studies.samplers.targets import problem_named

CHAINS, WARM_UP = 4, 500


def run(chain, target, draws, rng, **options):
    native = problem_named(target.name).functions.logp.native
    starts = target.start + rng.normal(size=(CHAINS, target.dimension))
    found = np.empty((CHAINS, WARM_UP + draws, target.dimension))
    for x, out in zip(starts, found, strict=True):
        chain(native.function.ctypes, native.numbers, x, out, rng, **options)
    return found[:, WARM_UP:]


@njit
def at(f, p, x, slope):
    """The log density. `slope` gets the gradient, and has one more place to work in."""
    f(len(x), x.ctypes, slope.ctypes, slope[len(x) :].ctypes, p.ctypes)
    return slope[len(x)]


@njit
def metropolis(f, p, x, out, rng, step, adapt, repeat):
    """With `adapt`, the step grows after a move and shrinks after a rejection, for ever."""
    slope, new, size, count = np.empty(len(x) + 1), x.copy(), step / len(x) ** 0.5, 0
    log_p = at(f, p, x, slope)
    while count < len(out):
        for i in range(len(x)):
            new[i] = x[i] + size * rng.normal()
        new_log_p = at(f, p, new, slope)
        moved = np.log(rng.random()) < new_log_p - log_p
        if moved:
            x, new, log_p = new, x, new_log_p
        size *= np.exp(adapt * (moved - 0.3))
        if moved or repeat:
            for i in range(len(x)):
                out[count, i] = x[i]
            count += 1


@njit
def hmc(f, p, x, out, rng, step, steps, last, kinetic):
    """`kinetic` is 1 for the momentum's energy, 2 for the position's and 0 for none. With one step
    this is Langevin's sampler, and the kinetic energy is its proposal ratio."""
    size, slope, new, momentum = len(x), np.empty(len(x) + 1), x.copy(), x.copy()
    for row in out:
        length, gain = step * rng.uniform(0.7, 1.3), -at(f, p, x, slope)
        for i in range(size):
            push = rng.normal()
            gain += ((kinetic == 1) * push**2 + (kinetic == 2) * x[i] ** 2) / 2
            new[i], momentum[i] = x[i], push + length / 2 * slope[i]
        for k in range(steps):
            for i in range(size):
                new[i] += length * momentum[i]
            log_p = at(f, p, new, slope)
            for i in range(size):
                momentum[i] += (last if k == steps - 1 else 1.0) * length * slope[i]
        for i in range(size):
            gain -= ((kinetic == 1) * momentum[i] ** 2 + (kinetic == 2) * new[i] ** 2) / 2
        if np.log(rng.random()) < gain + log_p:
            x, new = new, x
        for i in range(size):
            row[i] = x[i]


@njit
def slicing(f, p, x, out, rng, width, placed, step_out):
    """The bracket has the share `placed` below the point, or a random one if that is negative."""
    slope = np.empty(len(x) + 1)
    for row in out:
        for i in range(len(x)):
            level, own = at(f, p, x, slope) - rng.exponential(), x[i]
            low = own - width * (rng.random() if placed < 0 else placed)
            high, x[i] = low + width, low
            while step_out and at(f, p, x, slope) > level:
                x[i] = low = low - width
            x[i] = high
            while step_out and at(f, p, x, slope) > level:
                x[i] = high = high + width
            while True:
                x[i] = low + (high - low) * rng.random()
                if at(f, p, x, slope) >= level:
                    break
                low, high = (x[i], high) if x[i] < own else (low, x[i])
            row[i] = x[i]


def no_jacobian(target, draws, rng):
    """Without PyMC's Jacobian, a beta or a Dirichlet has each of its parameters less by 1."""
    native = problem_named(target.name).functions.logp.native
    lost = target.name in ("bounded", "simplex")
    return run(
        lambda f, _, *rest, **options: metropolis(f, native.numbers - lost, *rest, **options),
        target,
        draws,
        rng,
        **WALK,
    )


WALK = {"step": 2.4, "adapt": 0.0, "repeat": True}
RIGHT = {
    "Metropolis": partial(run, metropolis, **WALK),
    "Langevin": partial(run, hmc, step=0.5, steps=1, last=0.5, kinetic=1),
    "HMC": partial(run, hmc, step=0.2, steps=8, last=0.5, kinetic=1),
    "slice": partial(run, slicing, width=2.0, placed=-1.0, step_out=True),
}
BUGS = {
    "proposal ratio left out": partial(RIGHT["Langevin"], kinetic=0),
    "Jacobian left out": no_jacobian,
    "kinetic energy from the position": partial(RIGHT["HMC"], kinetic=2),
    "slice bracket off centre": partial(RIGHT["slice"], placed=0.25, step_out=False),
    "the same, with stepping out": partial(RIGHT["slice"], placed=0.25),
    "rejected draw not repeated": partial(RIGHT["Metropolis"], repeat=False),
    "adaptation that never stops": partial(RIGHT["Metropolis"], adapt=0.5),
    "last half step missing": partial(RIGHT["HMC"], last=0.0),
}
