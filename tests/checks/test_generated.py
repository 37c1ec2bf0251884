"""Problems from the study in benchmarks/generated.py that need particular care."""

import pytest

from generator import names_cause, names_planted, trial


@pytest.mark.parametrize(
    ("seed", "family"),
    [
        (1449, "pareto_uniform"),  # These five are in single precision.
        (337, "wishart_precision"),
        (1662, "pareto_uniform"),
        (1375, "change_point"),
        (101_022, "wishart_precision"),
        (299, "wishart_precision"),  # Some of its test points are all but singular.
    ],
)
@pytest.mark.slow
@pytest.mark.both_pymcs
def test_a_right_claim_agrees(seed, family):
    form, result = trial(seed, family).right()
    assert result.verdict == "agree", f"{form}: {result}"


@pytest.mark.slow
def test_no_cause_is_named_that_the_draws_cannot_tell_from_the_real_one():
    slip, result = trial(100_204, "normal_inverse_gamma").slipped()
    assert result.verdict == "disagree", f"{slip}: {result}"
    assert names_planted(result, slip) or not names_cause(result), f"{slip}: {result}"


@pytest.mark.slow
@pytest.mark.both_pymcs
def test_single_precision_is_allowed_for_where_perturbations_cancel():
    problem = trial(100_033, "mixture_prior")
    assert problem.style.floatX == "float32"
    slip, result = problem.slipped()
    assert result.verdict == "disagree", f"{slip}: {result}"
