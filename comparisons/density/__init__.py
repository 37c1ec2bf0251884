"""The density check: if q is the posterior, log p(θ, y) − log q(θ) is log p(y) at every θ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayestwin.comparisons.backend.model import ModelDensity
from bayestwin.comparisons.backend.state import isolated
from bayestwin.comparisons.checks import Check, Status
from bayestwin.comparisons.claims import Entry, parse
from bayestwin.comparisons.density.compare import (
    FLOOR,
    OVER_FIT,
    OVER_SHAKE,
    WIDEST,
    Comparison,
    by_density,
    by_moments,
    gaussian_of,
)
from bayestwin.comparisons.density.marginalised import Marginalised, labels_of
from bayestwin.comparisons.density.survey import Survey

__all__ = ["density_checks"]


@dataclass(frozen=True)
class Evidence:
    """The model's log evidence, and how far a right formula for it may be off."""

    value: float
    tolerance: float

    def check(self, claimed: float) -> Check:
        gap, limit = abs(claimed - self.value), self.tolerance
        detail = (
            f"claimed {claimed:.10g}; the model's density gives {self.value:.10g}, "
            f"a difference of {gap:.1e} where {limit:.1e} is allowed"
        )
        status: Status = "pass" if gap <= limit else "fail"
        return Check("log evidence", "evidence", status, detail, gap, limit)


@dataclass(frozen=True)
class DensityResult:
    """One comparison for each entry, and the evidence if one was `claimed` and could be found."""

    comparisons: Sequence[Comparison]
    claimed: float | None = None
    evidence: Evidence | None = None

    @property
    def checks(self) -> list[Check]:
        checks = [comparison.check for comparison in self.comparisons]
        if self.claimed is None:
            return checks
        if self.evidence is None:
            reason = "the claim does not fix the model's normalising constant"
            return [*checks, Check("log evidence", "evidence", "skipped", reason)]
        return [*checks, self.evidence.check(self.claimed)]

    @property
    def mismatched(self) -> bool:
        return any(comparison.check.status == "fail" for comparison in self.comparisons)


def density_checks(model: Any, claim: Any, log_evidence: float | None = None) -> list[Check]:
    """The density check alone, which needs no sampler."""
    with isolated():
        survey = Survey(ModelDensity(model), np.random.default_rng(0))
        return compare_density(survey, parse(claim, survey.variables), log_evidence).checks


@np.errstate(all="ignore")  # Probes outside a support give infinities, which are masked.
def compare_density(
    survey: Survey, entries: Sequence[Entry], log_evidence: float | None, tolerance: float = 0.0
) -> DensityResult:
    """Compare each entry with the model: as it is; with confirmed entries integrated out, by the
    chain rule; or failing that by its moments."""
    found = [by_density(survey, entry, (), tolerance) for entry in entries]
    confirmed, tried = [c for c in found if c.confirmed], [0] * len(found)
    for i in [*range(len(found))] * len(found):
        if found[i].check.status == "skipped":
            chain = _chain(survey.density, confirmed, entries[i])
            if any(entry.given for entry in chain) and len(chain) > tried[i]:
                found[i], tried[i] = by_density(survey, entries[i], chain, tolerance), len(chain)
                confirmed += [found[i]] * found[i].confirmed
    for i, comparison in enumerate(found):
        if comparison.check.status == "fail":
            found[i] = replace(comparison, exact=gaussian_of(survey, entries[i]))
        elif not comparison.probes:
            found[i] = by_moments(survey, entries[i], tolerance)
    if log_evidence is None:
        return DensityResult(found)
    limit = max([FLOOR, tolerance, *(c.check.limit or 0 for c in found if c.confirmed)])
    return DensityResult(found, log_evidence, _evidence(survey, confirmed, limit))


def _chain(
    density: ModelDensity, confirmed: Sequence[Comparison], kept: Entry | None
) -> list[Entry]:
    """Confirmed entries that can be integrated out one after another, leaving what `kept` needs."""
    chain: list[Entry] = []
    needed = {*kept.labels, *labels_of(density, kept.given)} if kept else set()
    gone: set[str] = set()
    for comparison in confirmed:
        entry, before = comparison.entry, comparison.target.divided if comparison.target else ()
        own = set(entry.labels)
        if (
            entry.distribution.normalised
            and needed.isdisjoint(own)
            and gone.isdisjoint(own | labels_of(density, entry.given))
            and {id(other) for other in before} <= {id(other) for other in chain}
        ):
            chain.append(entry)
            gone |= own
    return chain


def _evidence(survey: Survey, confirmed: Sequence[Comparison], limit: float) -> Evidence | None:
    """What is left of the density when every variable is integrated out."""
    density = survey.density
    points = {name: values[:9] for name, values in survey.anchors.items()}
    target = Marginalised(density, (), _chain(density, confirmed, None))
    found = np.array([]) if target.remaining else target.log_density(points)
    if np.isfinite(found).any():
        value = float(np.median(found[np.isfinite(found)]))
    elif survey.quadratic:
        value = survey.quadratic.mode.log_mass
        limit = min(limit, WIDEST) + OVER_FIT * survey.quadratic.noise
    else:
        return None
    return Evidence(value, limit * len(density.start) ** 0.5 + evidence_round_off(survey))


def evidence_round_off(survey: Survey) -> float:
    """Large terms carry round-off of their own, and so do the model's constants."""
    density, points = survey.density, {name: x[:3] for name, x in survey.anchors.items()}
    terms = density.terms(points)
    shaken = np.abs(density.perturbed.terms(points) - terms) + density.epsilon * np.abs(terms)
    return float(OVER_SHAKE * np.median(shaken.sum(axis=1)))
