"""A claimed log evidence against the integral of the model's density."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bayestwin.comparisons.checks import Check, Finding, Status
from bayestwin.comparisons.density.one_entry import OVER_SHAKE
from bayestwin.comparisons.density.prior_mass import PriorMass
from bayestwin.comparisons.density.survey import Survey
from bayestwin.comparisons.settings import EVIDENCE_SHARE, Settings


@dataclass(frozen=True)
class Integral:
    """The log integral of the model's density, and how far a right formula for it may be off."""

    value: float
    tolerance: float


@dataclass(frozen=True)
class ClaimedEvidence:
    """If it is a Monte Carlo estimate, `error` is its standard error, and `false_alarm_rate` is
    the chance that a right one fails."""

    value: float
    prior: PriorMass
    error: float = 0.0
    false_alarm_rate: float = EVIDENCE_SHARE * Settings.false_alarm_rate

    def check(self, integral: Integral | None) -> Check:
        if self.prior.obstacle:
            return Check.of("evidence", "doubt", self.prior.obstacle)
        if integral is None:
            return Check.of("evidence", "skipped", Finding("evidence.not_fixed"))
        true = integral.value - self.prior.log_mass
        limit = integral.tolerance + self.prior.error
        limit += self.error * float(stats.norm.isf(self.false_alarm_rate / 2))
        gap = abs(self.value - true)
        status: Status = "pass" if gap <= limit else "fail"
        finding = Finding("evidence.exact", claimed=self.value, true=true, error=self.error)
        return Check.of("evidence", status, finding, gap, limit)


def round_off(survey: Survey) -> float:
    """Large terms carry round-off of their own, and so do the model's constants."""
    density, points = survey.density, {name: x[:3] for name, x in survey.anchors.items()}
    terms = density.terms(points)
    shaken = np.abs(density.perturbed.terms(points) - terms) + density.epsilon * np.abs(terms)
    return float(OVER_SHAKE * np.median(shaken.sum(axis=1)))
