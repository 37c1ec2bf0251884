"""The verdict on a case's formula, with no sampling."""

from bayestwin.comparisons.checks import decide
from bayestwin.comparisons.density import density_checks
from bayestwin.comparisons.engine import run_case
from bayestwin.comparisons.settings import Settings


def of_formula(case):
    if case.method:
        return decide(run_case("formula", case, Settings()).checks)
    return decide(density_checks(case.model, case.claim, case.log_evidence))
