"""The density check of all of a claim's entries, and of its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayestwin.comparisons.backends.coordinates import discrete_mask
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.backends.round_off import ROUND_OFF_MARGIN
from bayestwin.comparisons.checks import Check, findings_in
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.parsing import parse
from bayestwin.comparisons.density.difference import FLOOR, WIDEST
from bayestwin.comparisons.density.evidence import ClaimedEvidence, Integral, integral_round_off
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.marginalised import (
    Marginalised,
    by_variable,
    numbers_in,
    numbers_of,
)
from bayestwin.comparisons.density.one_entry import Comparison, by_density, by_moments, gaussian_of
from bayestwin.comparisons.density.prior_mass import known_prior_mass
from bayestwin.comparisons.density.reparametrised import in_terms_of
from bayestwin.comparisons.density.summation import Summation, summation
from bayestwin.comparisons.findings.density import (
    NoDensity,
    OfEntry,
    UnreachedBranch,
    UnreadBranches,
)


@dataclass(frozen=True)
class DensityResult:
    """One comparison for each entry. If an evidence was `claimed`, `integral` is that of the
    model's density, where it could be found."""

    comparisons: Sequence[Comparison]
    claimed: ClaimedEvidence | None = None
    integral: Integral | None = None

    @property
    def checks(self) -> list[Check]:
        checks = [comparison.check for comparison in self.comparisons]
        return [*checks, self.claimed.check(self.integral)] if self.claimed else checks

    @property
    def mismatched(self) -> bool:
        return any(comparison.check.status == "fail" for comparison in self.comparisons)

    @property
    def needs_integral(self) -> bool:
        """Whether a claimed evidence could be checked, if only the integral were known."""
        return bool(self.claimed and self.claimed.prior.is_known and not self.integral)


def density_checks(model: object, claim: object, log_evidence: float | None = None) -> list[Check]:
    """The density check alone, which needs no sampler."""
    with isolated():
        exploration = Exploration(density_of(model), np.random.default_rng(0))
        return checks_of(exploration, claim, log_evidence)


def checks_of(exploration: Exploration, claim: object, log_evidence: float | None) -> list[Check]:
    claimed = None
    if log_evidence is not None:
        claimed = ClaimedEvidence(log_evidence, known_prior_mass(exploration))
    return compare_density(exploration, parse(claim, exploration.variables), claimed).checks


def not_searched(exploration: Exploration) -> Check | None:
    """A doubt if one of the model's branches was not reached, and a note if some may be unread."""
    if exploration.unreached:
        return Check.of("model", "doubt", UnreachedBranch(str(exploration.unreached[0])))
    if not exploration.density.structure.branches.is_complete:
        return Check.of("model", "skipped", UnreadBranches())
    return None


@np.errstate(all="ignore")  # Points outside a support give infinities, which are masked.
def compare_density(
    exploration: Exploration,
    entries: Sequence[Entry],
    claimed: ClaimedEvidence | None = None,
    tolerance: float = 0.0,
) -> DensityResult:
    """Compare each entry with the model: as it is; with confirmed entries integrated out, by the
    chain rule; with discrete variables summed out; by its moments; or failing those, with the
    model put in terms of its Deterministics."""
    results, confirmed = _compare_entries(exploration, entries, tolerance)
    results = _with_deterministics(exploration, results, tolerance)
    if not claimed:
        return DensityResult(results)
    limit = max([FLOOR, tolerance, *(c.check.limit or 0 for c in results if c.confirmed)])
    return DensityResult(results, claimed, _integral(exploration, confirmed, limit))


def _compare_entries(
    exploration: Exploration, entries: Sequence[Entry], tolerance: float
) -> tuple[list[Comparison], list[Comparison]]:
    """A comparison for each entry, and those that were confirmed in the order that they were."""
    share = 1 / max(sum(bool(entry.given) for entry in entries), 1)
    results = [by_density(exploration, entry, tolerance, share=share) for entry in entries]
    confirmed, longest = [c for c in results if c.confirmed], [0] * len(results)
    # A chain can grow only if the pass before it confirmed something.
    for _ in results:
        before = len(confirmed)
        for i in [i for i, result in enumerate(results) if result.check.status == "skipped"]:
            chain = _chain(exploration.density, confirmed, entries[i])
            if any(entry.given for entry in chain) and len(chain) > longest[i]:
                results[i] = by_density(exploration, entries[i], tolerance, chain, share=share)
                longest[i] = len(chain)
                confirmed += [results[i]] * results[i].confirmed
        if len(confirmed) == before:
            break
    for i, entry in enumerate(entries):
        if not results[i].difference and (summed := _labels_summed_out(exploration, entry)):
            results[i] = by_density(exploration, entry, tolerance, summed=summed, share=share)
        if results[i].check.status == "fail":
            results[i] = replace(results[i], exact=gaussian_of(exploration, entry))
        elif not results[i].difference:
            results[i] = by_moments(exploration, entry, tolerance) or results[i]
    return results, confirmed


def _with_deterministics(
    exploration: Exploration, results: Sequence[Comparison], tolerance: float
) -> list[Comparison]:
    """Entries that are still unsettled are tried together, for the chain rule, and then alone."""
    results = list(results)
    groups = [list(range(len(results))), *([i] for i in range(len(results)) if len(results) > 1)]
    for group in groups:
        entries = [results[i].entry for i in group]
        names = {name for entry in entries for name in (*entry.names, *entry.given)}
        wanted = [
            i
            for i in group
            if isinstance(results[i].check.finding, NoDensity)
            and results[i].entry.distribution.has_density
        ]
        if not wanted or not (changed := in_terms_of(exploration, names)):
            continue
        for i, new in zip(group, _compare_entries(changed, entries, tolerance)[0], strict=True):
            # Where Newton's method finds nothing, the claim may have mass that the model lacks.
            is_whole = not any(each.untested for each in findings_in([new.check], OfEntry, "pass"))
            if i in wanted and new.difference and new.check.status != "skipped" and is_whole:
                results[i] = replace(new, exploration=changed)
    return results


def _labels_summed_out(exploration: Exploration, entry: Entry) -> Summation | None:
    """A sum over the discrete variables that the entry leaves out, if nothing else is left out."""
    density = exploration.density
    if not discrete_mask(density).any() or not set(entry.names) <= set(density.free):
        return None
    named = [*entry.names, *entry.given]
    others = Marginalised(density, named).remaining & ~numbers_of(density, named)
    names = [name for name, left in by_variable(density, others).items() if left.any()]
    return summation(exploration, names) if names and set(names) <= set(density.integers) else None


def _chain(density: Density, confirmed: Sequence[Comparison], kept: Entry | None) -> list[Entry]:
    """Confirmed entries that can be integrated out one after another, leaving what `kept` needs."""
    chain: list[Entry] = []
    gone = numbers_of(density, ())
    needed = numbers_in(density, kept) | numbers_of(density, kept.given) if kept else gone.copy()
    for comparison in confirmed:
        entry, before = (
            comparison.entry,
            comparison.model.target.divided if comparison.model else (),
        )
        own = numbers_in(density, entry)
        if (
            entry.distribution.normalised
            and not (needed & own).any()
            and not (gone & (own | numbers_of(density, entry.given))).any()
            and {id(other) for other in before} <= {id(other) for other in chain}
        ):
            chain.append(entry)
            gone |= own
    return chain


def _integral(
    exploration: Exploration, confirmed: Sequence[Comparison], limit: float
) -> Integral | None:
    """What is left of the density when every variable is integrated out."""
    density = exploration.density
    points = {name: values[:9] for name, values in exploration.base_points.items()}
    target = Marginalised(density, (), _chain(density, confirmed, None))
    left = np.array([]) if target.remaining.any() else target.log_density(points)
    if np.isfinite(left).any():
        value = float(np.median(left[np.isfinite(left)]))
    elif exploration.quadratic:
        value = exploration.quadratic.mode.log_mass
        limit = min(limit, WIDEST) + ROUND_OFF_MARGIN * exploration.quadratic.noise
    else:
        return None
    return Integral(value, limit * len(density.start) ** 0.5 + integral_round_off(exploration))
