"""A small run of the study in benchmarks/generated.py."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from generator import names_cause, names_planted, trial
from generator.families import FAMILIES

FEW = settings(max_examples=len(FAMILIES), deadline=None, derandomize=True, database=None)
SEEDS = st.integers(0, 10**6)


@FEW
@given(SEEDS)
@example(1449)  # A bounded prior in single precision.
@example(1375)  # Only its constants are in single precision.
@example(101_022)  # A Wishart in single precision.
def test_a_right_claim_agrees(seed):
    form, result = trial(seed).right()
    assert result.verdict == "agree", f"{form}: {result}"


@FEW
@given(SEEDS)
@example(100_204)  # Its wrong variance is within Monte Carlo error of the right sd.
def test_a_slip_is_caught_and_no_other_cause_is_named(seed):
    if planted := trial(seed).slipped():
        slip, result = planted
        assert result.verdict == "disagree", f"{slip}: {result}"
        assert names_planted(result, slip) or not names_cause(result), f"{slip}: {result}"
