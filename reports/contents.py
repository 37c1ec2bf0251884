"""The figures and tables that an outcome has, for a page or for a notebook."""

from collections.abc import Sequence

from bayestwin.comparisons.case import Case
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.draws.estimates import Row, estimates
from bayestwin.comparisons.exhibits import Exhibit
from bayestwin.comparisons.outcome import Outcome
from bayestwin.reports import comparison, conditionals
from bayestwin.reports.places import places_of, with_places


def rows_of(outcome: Outcome) -> list[list[Row]]:
    """For each entry that was compared with draws, its moments beside theirs."""
    sampling, draws = outcome.sampling, outcome.draws
    return [estimates(entry, draws) for entry in sampling.entries] if sampling and draws else []


def exhibits_of(outcome: Outcome, rows: Sequence[Sequence[Row]]) -> list[Exhibit]:
    """In the order of a page: the case's own come first, and then the comparison."""
    case, word = outcome.case or Case(None, {}), whose(outcome)
    compared: list[Exhibit] = [*conditionals.beside_the_model(outcome, word)]
    if outcome.sampling and outcome.draws:
        compared += comparison.against_draws(
            outcome.sampling, rows, outcome.draws, outcome.derived, word
        )
    else:
        compared += comparison.without_draws(outcome.entries, outcome.derived, word)
    # An approximation is shown before its quality is.
    rest = [*compared, *outcome.exhibits] if case.method else [*outcome.exhibits, *compared]
    every = [*case.exhibits, *rest]
    places = places_of(outcome)
    return [with_places(item, places) for item in every]


def whose(outcome: Outcome) -> str:
    """Only our own closed forms are called exact, and not even those after a mismatch."""
    case = outcome.case or Case(None, {})
    if isinstance(case.claim, Exact):
        return "reference" if case.claim.is_numerical else "derived"
    if case.method:
        return "approximate"
    if case.claim is None:  # A sampler's target, which may have been integrated numerically.
        return "target"
    if case.claim and not case.claim_math:
        return "your"
    return "claimed" if outcome.cause == "mismatch" else "exact"
