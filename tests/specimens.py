"""Small samplers, right and with one bug each. Most move all their chains at once, for speed."""

from functools import partial

import emcee
import numpy as np
from scipy import stats

CHAINS, WARM_UP = 32, 200


def plain_metropolis(target, draws, rng):
    """As a student would write it: four chains, and one position at a time."""
    found = np.empty((4, draws, target.dimension))
    step = 2.4 / np.sqrt(target.dimension)
    for chain in found:
        x = target.start + rng.normal(size=target.dimension)
        log_p = target.logp(x)
        for i in range(-500, draws):
            new = x + step * rng.normal(size=target.dimension)
            new_log_p = target.logp(new)
            if np.log(rng.random()) < new_log_p - log_p:
                x, log_p = new, new_log_p
            if i >= 0:
                chain[i] = x
    return found


def chains_of(move):
    """A sampler, from a generator of (chain, dimension) states."""

    def sampler(target, draws, rng, chains=CHAINS, warm_up=WARM_UP, **options):
        x = target.start + rng.normal(size=(chains, target.dimension))
        states, found = move(target, x, rng, **options), np.empty((chains, draws, target.dimension))
        for i in range(-warm_up, draws):
            found[:, max(i, 0)] = next(states)
        return found

    return sampler


def accept(rng, log_ratio, new, old):
    taken = np.log(rng.random(len(log_ratio))) < log_ratio
    return [np.where(taken, a.T, b.T).T for a, b in zip(new, old, strict=True)]


@chains_of
def metropolis(target, x, rng, step=2.4, logp=None, adapt=0.0):
    """With `adapt`, each step size grows after a move and shrinks after a rejection, for ever."""
    logp = logp or target.logp
    log_p, size = logp(x), np.full((len(x), 1), step / target.dimension**0.5)
    while True:
        new, old = x + size * rng.normal(size=x.shape), x
        new_log_p = logp(new)
        x, log_p = accept(rng, new_log_p - log_p, (new, new_log_p), (x, log_p))
        if adapt:
            size *= np.exp(adapt * ((x != old)[:, :1] - 0.3))
        yield x


@chains_of
def langevin(target, x, rng, step=0.5, ratio=True):
    def at(x):
        return x, target.logp(x), x + step**2 / 2 * target.grad(x)

    now = at(x)
    while True:
        noise = rng.normal(size=x.shape)
        new = at(now[2] + step * noise)
        back = (noise**2 - ((now[0] - new[2]) / step) ** 2).sum(axis=1) / 2
        now = accept(rng, new[1] - now[1] + ratio * back, new, now)
        yield now[0]


@chains_of
def hmc(target, x, rng, step=0.3, steps=5, last=0.5, from_position=False, jitter=0.3):
    log_p = target.logp(x)
    while True:
        push, new = rng.normal(size=x.shape), x
        size = step * rng.uniform(1 - jitter, 1 + jitter, (len(x), 1))
        momentum = push + size / 2 * target.grad(x)
        for share in [1] * (steps - 1) + [last]:
            new = new + size * momentum
            momentum = momentum + share * size * target.grad(new)
        before, after = (x, new) if from_position else (push, momentum)
        new_log_p, kinetic = target.logp(new), (after**2 - before**2).sum(axis=1) / 2
        x, log_p = accept(rng, new_log_p - log_p - kinetic, (new, new_log_p), (x, log_p))
        yield x


@chains_of
def independence(target, x, rng, ratio=True):
    """Its proposal is centred on the start, so with no ratio its bias depends on the start."""

    def at(x):
        return x, target.logp(x) + ratio * ((x - target.start) ** 2).sum(axis=1) / 8

    now = at(x)
    while True:
        new = at(target.start + 2 * rng.normal(size=x.shape))
        now = accept(rng, new[1] - now[1], new, now)
        yield now[0]


def ensemble(target, draws, rng, walkers=16):
    sampler = emcee.EnsembleSampler(walkers, target.dimension, target.logp, vectorize=True)
    sampler.run_mcmc(target.start + rng.normal(size=(walkers, target.dimension)), 300 + draws)
    return sampler.get_chain(discard=300).swapaxes(0, 1)


def importance(target, draws, rng, scale=1.5, power=1.0):
    proposal = stats.multivariate_t(target.start, scale**2, df=3)
    x = proposal.rvs((4, draws), random_state=rng)
    return x, power * (target.logp(x) - proposal.logpdf(x))


def no_jacobian(target, draws, rng):
    """It leaves out that of PyMC's transform, for the two default targets that have one."""

    def logp(x):
        if target.name == "bounded":
            return target.logp(x) - (x - 2 * np.logaddexp(0, x)).sum(axis=1)
        if target.name == "simplex":
            whole = np.column_stack([x, -x.sum(axis=1)])
            return target.logp(x) + 3 * np.logaddexp.reduce(whole, axis=1)
        return target.logp(x)

    return metropolis(target, draws, rng, logp=logp)


def rejections_dropped(target, draws, rng):
    found = metropolis(target, 3 * draws, rng, step=1.0)
    moves = [chain[1:][np.diff(chain[:, 0]) != 0] for chain in found]
    return np.array([chain[:draws] for chain in moves])


RIGHT = {
    "Metropolis": metropolis,
    "Langevin": langevin,
    "HMC": hmc,
    "importance": importance,
}
BUGS = {
    "proposal ratio left out": partial(langevin, ratio=False),
    "kinetic energy from the position": partial(hmc, from_position=True),
    "rejected draw not repeated": rejections_dropped,
    "adaptation that never stops": partial(metropolis, adapt=0.5),
    "last half step missing": partial(hmc, last=0.0),
}
