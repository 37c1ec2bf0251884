"""A hand-written Gibbs sampler under pytest, against a known answer and with no PyMC model."""

import numpy as np
import pytest
from scipy import stats

import bayestwin as bt

CORRELATION = 0.6
CLAIM = {"x": stats.multivariate_normal([0, 0], [[1, CORRELATION], [CORRELATION, 1]])}


def gibbs(stale=False, chains=40, draws=10_000):
    """With `stale`, the second update uses the first coordinate's old value: a classic bug."""
    rng, sd = np.random.default_rng(0), np.sqrt(1 - CORRELATION**2)
    found, a, b = [], np.zeros(chains), np.zeros(chains)
    for _ in range(100 + draws):
        old, a = a, rng.normal(CORRELATION * b, sd)
        b = rng.normal(CORRELATION * (old if stale else a), sd)
        found.append((a, b))
    return {"x": np.transpose(found[100:], (2, 0, 1))}  # (chain, draw, coordinate)


def test_gibbs_samples_its_target():
    bt.assert_agrees(None, CLAIM, draws=gibbs())


def test_the_check_would_catch_a_stale_update():
    """Both marginals are still exactly right. Only the correlation is lost."""
    with pytest.raises(AssertionError, match=r"correlation of x\[0\] and x\[1\]"):
        bt.assert_agrees(None, CLAIM, draws=gibbs(stale=True))
