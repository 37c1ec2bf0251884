"""A few problems from the study in benchmarks/awkward.py."""

import pytest

import bayestwin as bt
from generator.awkward import BUILDERS, problem, true_error, verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["ordered_pair", "uniform_likelihood", "cauchy_clusters", "rare_count", "vague_logit"]
)
def test_a_problem(kind):
    seed = [build.__name__ for _, build in BUILDERS].index(kind)
    *_, model, answer = problem(seed)
    exact = bt.derive(model)
    assert true_error(exact, answer) <= exact.error
    if answer.right:
        verdict(model, answer.right, seed).assert_agrees()
    assert not any(verdict(model, slip, seed) for slip in answer.slips)
