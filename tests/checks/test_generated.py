"""A small run of the study in benchmarks/generated.py."""

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from generator import names_cause, names_planted, trial
from generator.families import FAMILIES

FEW = settings(max_examples=len(FAMILIES), deadline=None, derandomize=True, database=None)
SEEDS, KINDS = st.integers(0, 10**6), st.sampled_from(list(FAMILIES))


@pytest.mark.slow
@FEW
@given(SEEDS, KINDS)
@example(1449, "pareto_uniform")  # These five are in single precision.
@example(337, "wishart_precision")
@example(1662, "pareto_uniform")
@example(1375, "change_point")
@example(101_022, "wishart_precision")
@example(299, "wishart_precision")  # Some probes are all but singular.
def test_a_right_claim_agrees(seed, family):
    form, result = trial(seed, family).right()
    assert result.verdict == "agree", f"{form}: {result}"


@pytest.mark.slow
@FEW
@given(SEEDS, KINDS)
@example(100_204, "normal_inverse_gamma")  # Draws cannot tell its wrong variance from the right sd.
def test_a_slip_is_caught_and_no_other_cause_is_named(seed, family):
    planted = trial(seed, family).slipped()
    assume(planted)  # Hypothesis fails the test if too few problems have a slip large enough.
    slip, result = planted
    assert result.verdict == "disagree", f"{slip}: {result}"
    assert names_planted(result, slip) or not names_cause(result), f"{slip}: {result}"
