"""A hand-written Metropolis sampler under pytest, on targets whose answers are known."""

from functools import partial

import numpy as np

import bayestwin as bt


def metropolis(target, draws, rng, chains=16, warm_up=500, drift=0.0):
    """With a `drift`, the proposal is not symmetric, and needs a ratio that is missing."""
    x = target.start + rng.normal(size=(chains, target.dimension))
    log_p, found = target.logp(x), []
    for _ in range(warm_up + draws):
        new = x + drift + rng.normal(size=x.shape)
        new_log_p = target.logp(new)
        accepted = np.log(rng.random(chains)) < new_log_p - log_p
        x, log_p = np.where(accepted[:, None], new, x), np.where(accepted, new_log_p, log_p)
        found.append(x)
    return np.stack(found[warm_up:], axis=1)  # (chain, draw, dimension)


def test_metropolis_samples_its_targets():
    result = bt.check_sampler(metropolis, ["normal", "bounded"], mean_resolution=0.1)
    assert result, result


def test_the_check_would_catch_a_missing_proposal_ratio():
    result = bt.check_sampler(partial(metropolis, drift=0.1), ["normal"], mean_resolution=0.1)
    assert result.verdict == "disagree"
    assert "too high" in result.hints[-1]
