"""A small run of the study in benchmarks/awkward.py: one problem from each builder."""

import pytest

import bayestwin as bt
from generator.awkward import BUILDERS, problem, true_error, verdict


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(BUILDERS)), ids=[b.__name__ for _, b in BUILDERS])
def test_a_problem_of_each_kind(seed):
    *_, model, answer = problem(seed)
    if answer.rows is None:
        with pytest.raises(ValueError, match="is improper"):
            bt.derive(model)
    elif answer.rows:
        exact = bt.derive(model)
        assert true_error(exact, answer) <= exact.error
    if answer.right:
        verdict(model, answer.right, seed).assert_agrees()
    assert not any(verdict(model, slip, seed) for slip in answer.slips)
