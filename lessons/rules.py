"""What an exercise asks for besides "agree", which a student could get by changing the question.

A rule takes the outcome of a check that agrees. It says why that does not count, if it does not.
"""

from collections.abc import Callable

import numpy as np
import pymc as pm
from arviz_stats.base import array_stats

from bayestwin.api.equivalence import check_equivalent
from bayestwin.comparisons.checks import findings_in
from bayestwin.comparisons.findings.draws import OfLength
from bayestwin.comparisons.findings.steps import KeepsPosterior
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.words import listed

Rule = Callable[[Outcome], str | None]

# "run length" plans for an error of 6% in a variance to be ten standard errors, and allows a run
# this many times as long as that plan.
PLANNED_ESS, LONGEST = 2 * (10 / 0.06) ** 2, 1.4
# "narrow ridge" allows four chains of length 3,000.
MOST_DRAWS = 4 * 3000


def same_model(build: Callable[[], None]) -> Rule:
    """It may be written in another way, but must give the set model's variables their posterior."""

    def rule(outcome: Outcome) -> str | None:
        with pm.Model(model=None) as original:
            build()
        names = [variable.name for variable in original.free_RVs]
        assert outcome.case
        try:
            if check_equivalent(original, outcome.case.model, names, sample=False):
                return None
        except ValueError:  # A variable is missing, or has another shape.
            pass
        return f"the model must give {listed(names)} the same shape and distribution as it was set"

    return rule


def claims(*names: str) -> Rule:
    def rule(outcome: Outcome) -> str | None:
        assert outcome.case
        claim = outcome.case.claim
        keys = list(claim) if isinstance(claim, dict) else []
        if set(names) <= {name for key in keys for name in np.atleast_1d(key)}:
            return None
        return f"the exercise asks for your own formula for {listed(names)}"

    return rule


def rules_out(mean: float, variance: float) -> Rule:
    def rule(outcome: Outcome) -> str | None:
        reached = [each.resolution for each in findings_in(outcome.checks, OfLength)]
        if reached and all(each.mean <= mean and each.variance <= variance for each in reached):
            return None
        return f"draws must rule out {mean} sd in a mean and {variance:.0%} in a variance"

    return rule


def updates(*names: str) -> Rule:
    def rule(outcome: Outcome) -> str | None:
        passed = findings_in(outcome.checks, KeepsPosterior)
        if still := [name for name in names if not any(name in each.changed for each in passed)]:
            return f"no step updates {listed(still)}"
        return None

    return rule


def has_evidence(outcome: Outcome) -> str | None:
    if outcome.case and outcome.case.log_evidence is not None:
        return None
    return "it was given no `log_evidence`"


def not_too_long(outcome: Outcome) -> str | None:
    assert outcome.draws
    squares = outcome.draws.posterior["x"] ** 2
    ess = array_stats.ess(squares, chain_axis=0, draw_axis=1, method="mean").mean()
    if ess <= LONGEST * PLANNED_ESS:
        return None
    return f"this run is {ess / PLANNED_ESS:.1f} times as long as ten standard errors call for"


def few_draws(outcome: Outcome) -> str | None:
    if outcome.sampling and outcome.sampling.tally.count > MOST_DRAWS:
        return "the exercise allows only four chains of length 3,000"
    return None
