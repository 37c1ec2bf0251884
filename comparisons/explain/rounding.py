"""Whether a claim that failed is the model's posterior with its numbers rounded.

Each number of the claim must equal the posterior's own, or be what that rounds to. Putting the
digits back therefore gives the posterior itself. Being close is not enough.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import isclose

import numpy as np

from bayestwin.comparisons.checks import Check, findings_in
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.kinds import scipy_frozen
from bayestwin.comparisons.claims.parsing import Variables, parse
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.findings.density import ExactEvidence, OfEntry
from bayestwin.comparisons.words import listed

# Significant digits or decimals. With only one, too many wrong answers would pass for rounded.
DIGITS = range(2, 9)
# A scale may have been rounded as itself, as a variance, as a rate or as a precision.
SCALE_POWERS = (1, 2, -1, -2)
# Numbers this close are the same: the derivation is good to about this, and arithmetic to the
# other.
DERIVED, ARITHMETIC = 1e-8, 1e-12
# A joint claim has a covariance for each pair of numbers. Nobody types more than this many by hand.
MOST_NUMBERS = 30


@dataclass(frozen=True)
class Number:
    """A `parameter` of the numbers in `labels`, in this `family`, or else the log evidence."""

    parameter: str
    labels: tuple[str, ...] = ()
    family: str = ""

    def __str__(self) -> str:
        whose = f" of {listed(self.labels)}" if self.labels else ""
        return f"the {self.parameter}{whose}" + (f" (`{self.family}`)" if self.family else "")


@dataclass(frozen=True)
class Rounded:
    number: Number
    given: float
    true: float

    def __str__(self) -> str:
        return f"{self.number} is {self.true:.9g}, given as {self.given:.9g}"


def rounded_numbers(
    entries: Sequence[Entry], checks: Sequence[Check], exact: Exact | None
) -> list[Rounded]:
    """The numbers that were rounded, or none if anything else is wrong as well."""
    failed = [check for check in checks if check.status == "fail" and check.cause == "mismatch"]
    titles = {finding.entry for finding in findings_in(failed, OfEntry)}
    wrong = [entry for entry in entries if entry.title in titles]
    if any(not isinstance(check.finding, OfEntry | ExactEvidence) for check in failed):
        return []
    pairs: list[tuple[Number, float, float | None]] = [
        (Number("log evidence"), each.claimed, each.true)
        for each in findings_in(failed, ExactEvidence)
    ]
    if wrong:
        if not (exact and exact.formulas) or any(entry.given for entry in wrong):
            return []
        posterior = parse(exact, Variables(exact.density.shapes))
        true = {number: value for entry in posterior for number, value in _numbers(entry)}
        pairs += [(number, x, true.get(number)) for entry in wrong for number, x in _numbers(entry)]
    rounded = []
    for number, given, right in pairs:
        if right is None or not np.isfinite(given):
            return []
        if not isclose(given, right, rel_tol=DERIVED, abs_tol=ARITHMETIC):
            if not _rounds_to(right, given, SCALE_POWERS if number.parameter == "scale" else (1,)):
                return []
            rounded.append(Rounded(number, given, right))
    return rounded


def _numbers(entry: Entry) -> Iterator[tuple[Number, float]]:
    """Its parameters. One that cannot be read is NaN."""
    claimed = entry.distribution
    if not claimed.normalised or claimed.dimension > MOST_NUMBERS:
        yield Number("density", (entry.title,)), np.nan
        return
    for i, label in enumerate(entry.labels):
        if scipy_frozen.shape_of(marginal := claimed.marginal(i)) is None:
            yield Number("density", (label,)), np.nan
            continue
        frozen = scipy_frozen.adapt(marginal, ())
        for parameter, (value,) in frozen.parameters.items():
            yield Number(parameter, (label,), frozen.family.name), float(value)
    if claimed.joint:
        for (i, first), (j, second) in combinations(enumerate(entry.labels), 2):
            pair = tuple(sorted([first, second]))
            yield Number("covariance", pair), float(claimed.moments[1][i, j])


def _rounds_to(true: float, given: float, powers: Sequence[int]) -> bool:
    return any(
        isclose(float(f"{true**power:.{digits}{style}}"), given**power, rel_tol=ARITHMETIC)
        for power in powers
        if power > 0 or (true and given)
        for digits in DIGITS
        for style in "gf"
    )
