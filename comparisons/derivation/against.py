"""What a derived posterior settles that the density check could not."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.density.difference import FLOOR, judged
from bayestwin.comparisons.density.evidence import Integral, integral_round_off
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.one_entry import Comparison
from bayestwin.comparisons.density.whole_claim import DensityResult
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.findings.density import ByEnumeration, WasDerived

# A margin over the derivation's own estimate of its error.
OVER_ERROR = 30
# A numerical reference's error is already a bound, which fails once in 1,000. At twice that bound,
# it adds nothing to the false-alarm rate.
OVER_BOUND = 2
# A probability's error is judged against its root, which is taken to be at least this.
LEAST_ROOT = 1e-3


def settled(
    exploration: Exploration,
    result: DensityResult,
    exact: Callable[[], Exact | None],
    tolerance: float,
    with_evidence: bool,
) -> DensityResult:
    """With discrete marginals compared by enumeration, and the evidence too if that is asked."""
    comparisons = [
        _by_mass(c, exact(), tolerance)
        if c.check.status == "skipped" and _are_discrete_marginals(c.entry)
        else c
        for c in result.comparisons
    ]
    integral = result.integral
    if with_evidence and result.needs_integral and (derived := exact()):
        limit = max(FLOOR, tolerance, evidence_error(derived)) + integral_round_off(exploration)
        integral = Integral(derived.log_normaliser, limit)
    return DensityResult(comparisons, result.claimed, integral)


def evidence_error(exact: Exact) -> float:
    """How far the true log evidence may be from the derived one."""
    return (OVER_BOUND if exact.is_numerical else OVER_ERROR) * exact.moment_error


def as_confirmed(entries: Sequence[Entry], exact: Exact) -> list[Comparison]:
    """For a claim that is the derived posterior itself."""
    findings = (WasDerived(entry.title, exact.route, exact.mean_and_sd_error) for entry in entries)
    return [
        Comparison(entry, Check.of("density", "pass", finding))
        for entry, finding in zip(entries, findings, strict=True)
    ]


def _are_discrete_marginals(entry: Entry) -> bool:
    claimed = entry.distribution
    return (
        claimed.discrete
        and not entry.given
        and claimed.groups.max() + 1 == claimed.dimension
        and claimed.normalised
    )


def _by_mass(comparison: Comparison, exact: Exact | None, tolerance: float) -> Comparison:
    entry, gaps = comparison.entry, []
    if not exact:
        return comparison
    try:
        each = [one for part in entry.parts for one in exact.marginals(part.name, part.indices)]
    except ValueError:
        return comparison
    for i, true in enumerate(each):
        claimed = entry.distribution.marginal(i).pdf(true.xk)
        gaps += [
            abs(1 - claimed.sum()),
            *np.abs(claimed - true.pk) / np.hypot(true.pk**0.5, LEAST_ROOT),
        ]
    allowed = max(FLOOR, tolerance, OVER_ERROR * exact.moment_error, entry.distribution.error)
    finding = ByEnumeration(entry.title, exact.route)
    return replace(comparison, check=judged(finding, max(gaps), allowed))
