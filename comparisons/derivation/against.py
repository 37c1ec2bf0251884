"""What a derived posterior settles that the density check could not."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayestwin.comparisons.backend.model import ModelDensity
from bayestwin.comparisons.backend.samplers import CHAINS, Chains, Method, Request
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims import Entry
from bayestwin.comparisons.density import DensityResult, Evidence, evidence_round_off
from bayestwin.comparisons.density.compare import FLOOR, Comparison, judged
from bayestwin.comparisons.density.survey import Survey
from bayestwin.comparisons.derivation import Exact, NoExactRoute

# A margin over the derivation's own estimate of its error.
OVER_ERROR = 30


def settled(
    survey: Survey,
    found: DensityResult,
    exact: Callable[[], Exact | None],
    tolerance: float,
    with_evidence: bool,
) -> DensityResult:
    """With discrete marginals compared by enumeration, and the evidence too if that is asked."""
    comparisons = [
        _by_mass(c, exact(), tolerance)
        if c.check.status == "skipped" and _are_discrete_marginals(c.entry)
        else c
        for c in found.comparisons
    ]
    evidence = found.evidence
    if with_evidence and found.claimed is not None and not evidence and (derived := exact()):
        limit = max(FLOOR, tolerance, OVER_ERROR * derived.error) + evidence_round_off(survey)
        evidence = Evidence(derived.log_normaliser, limit)
    return DensityResult(comparisons, found.claimed, evidence)


def as_confirmed(entries: Sequence[Entry], exact: Exact) -> list[Comparison]:
    """For a claim that is the derived posterior itself."""
    return [
        Comparison(entry, Check(f"density of {entry.title}", "density", "pass", exact.account))
        for entry in entries
    ]


def exact_draws(density: ModelDensity, rng: np.random.Generator) -> Iterator[Method]:
    """Independent draws, for a model that does not suit NUTS."""
    try:
        exact = Exact(Survey(density, rng))
    except NoExactRoute:
        return

    def run(request: Request) -> Chains:
        positions = density.positions(exact.sample(CHAINS * request.draws, request.seed))
        return Chains(positions.reshape(CHAINS, request.draws, -1), {})

    yield Method(f"exact draws, by {exact.route}", run, False)


def _are_discrete_marginals(entry: Entry) -> bool:
    return entry.distribution.discrete and not (entry.given or entry.distribution.joint)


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
        gaps += [abs(1 - claimed.sum()), *np.abs(claimed - true.pk) / np.sqrt(true.pk + 1e-6)]
    how = f"by {exact.route}, its probabilities differ by {max(gaps):.1e} of their roots"
    allowed = max(FLOOR, tolerance, OVER_ERROR * exact.error, entry.distribution.error)
    return replace(comparison, check=judged(entry, how, max(gaps), allowed))
