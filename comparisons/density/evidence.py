"""A claimed log evidence against the integral of the model's density."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bayestwin.comparisons.backends.round_off import allowance
from bayestwin.comparisons.checks import Check, Status
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.prior_mass import PriorMass
from bayestwin.comparisons.findings.density import EvidenceNotFixed, ExactEvidence
from bayestwin.comparisons.settings import EVIDENCE_SHARE, Settings

# Round-off is measured at this many plausible points.
TYPICAL = 5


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
            return Check.of("evidence", "skipped", EvidenceNotFixed())
        true = integral.value - self.prior.log_mass
        limit = integral.tolerance + self.prior.error
        limit += self.error * float(stats.norm.isf(self.false_alarm_rate / 2))
        gap = abs(self.value - true)
        status: Status = "pass" if gap <= limit else "fail"
        finding = ExactEvidence(self.value, true, self.error)
        return Check.of("evidence", status, finding, gap, limit)


def integral_round_off(exploration: Exploration) -> float:
    """What a right formula for the integral may lose, which is what the density itself loses."""
    positions = exploration.density.positions(exploration.base_points)[:TYPICAL]
    return float(np.median(allowance(exploration.density, positions)))
