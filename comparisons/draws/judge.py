"""What a run of draws shows: of the claim, of the model, of the evidence, and of itself."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayestwin.comparisons.checks import (
    Cause,
    Check,
    Estimate,
    doubted,
    findings_in,
    within_error,
)
from bayestwin.comparisons.density.evidence import ClaimedEvidence
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.whole_claim import DensityResult
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.draws import identities
from bayestwin.comparisons.draws.bridge import bridge
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.health import examine
from bayestwin.comparisons.draws.joint import against_derived
from bayestwin.comparisons.draws.moments import mixing_times
from bayestwin.comparisons.draws.obtain import SamplerRun
from bayestwin.comparisons.findings.density import BridgeEstimate, BridgeIncomplete
from bayestwin.comparisons.findings.draws import MissingVariables, NoIdentities
from bayestwin.comparisons.findings.health import DigitsAtBound, MissedMode, Weights
from bayestwin.comparisons.settings import IDENTITIES_SHARE, Settings

# With more of a claim's mass than this lost at a bound, a sampler's error there could show.
LOST = 1e-4
# A mode that the draws never visit is a doubt if it has this share of the mass, or less if a finer
# resolution was asked for.
MISSED_MODE = 0.01


def judge(
    run: SamplerRun,
    exploration: Exploration | None,
    by_density: DensityResult,
    settings: Settings,
    derived: Exact | None = None,
) -> list[Check]:
    """`derived` is the claim, if that is a derived posterior."""
    if run.draws is None:
        return list(run.checks)
    draws, test = run.draws, run.test
    free = [
        name
        for name in (exploration.density.free if exploration else ())
        if name in draws.posterior
    ]
    tested = test.tested if test else ()
    watched = list(dict.fromkeys([name for entry in tested for name in entry.names] + free))
    if not watched:
        return list(run.checks)
    # Scores from a claim that is far off are stuck at their limit, however well the draws mix.
    sizes = test.effective_size if test and not test.is_far_off else _effective_size(draws, watched)
    health = examine(
        replace(draws, stats=run.stats), watched, sizes, bool(test) and settings.is_coarsest
    )
    trusted = health.trusted and not findings_in(run.checks, Weights, "doubt")
    confirmed = {id(c.entry): c.confirmed for c in by_density.comparisons}
    checks = []
    if test:
        checks = test.checks(settings, [confirmed[id(e)] for e in tested], trusted, run.given)
    deciding = not by_density.comparisons or any(
        c.check.status == "skipped" for c in by_density.comparisons
    )
    # Two tests of the draws' joint distribution share one part of the false-alarm rate.
    rate = IDENTITIES_SHARE * settings.false_alarm_rate / (2 if derived else 1)
    if derived:
        cause: Cause = "sampler" if all(confirmed.values()) else "unknown"
        rng = exploration.rng if exploration else np.random.default_rng(settings.seed)
        checks += filter(None, [against_derived(derived, draws, rate, trusted, cause, rng)])
    if exploration:
        checks.append(_against_model(run, draws, exploration, deciding, rate, trusted))
    checks += health.checks
    if not run.given:
        lost = max([entry.distribution.mass_at_bounds for entry in tested], default=0)
        checks = _excused_at_bounds(checks, lost)
    if by_density.claimed and by_density.needs_integral:
        checks.append(_bridged(by_density.claimed, exploration, draws, trusted))
        deciding = True
    complete = exploration and deciding and len(free) == len(exploration.density.free)
    least = min(settings.mean_resolution, MISSED_MODE)
    if exploration and complete and (missed := missed_mode(exploration, draws, least)):
        checks = [*(doubted(c) if c.cause == "unknown" else c for c in checks), missed]
    return [*checks, *run.checks]


def _against_model(
    run: SamplerRun,
    draws: Draws,
    exploration: Exploration,
    deciding: bool,
    rate: float,
    trusted: bool,
) -> Check:
    structure = exploration.density.structure
    missing = [name for name in exploration.density.free if name not in draws.posterior]
    if not set(missing) <= set(structure.integrable(list(draws.posterior))):
        return Check.of("draws", "doubt" if deciding else "skipped", MissingVariables(missing))
    # A point mass has no density to hold the draws to.
    density = structure.without(
        {*missing, *(structure.simulable if structure.point_masses else ())}
    )
    if density is None or density.structure.point_masses:
        finding = NoIdentities(structure.point_masses)
        return Check.of("draws", "doubt" if deciding and run.given else "skipped", finding)
    most = np.inf if run.given and deciding else identities.SOME
    return identities.against_model(density, draws, rate, trusted, most, run.given)


def _effective_size(draws: Draws, names: Sequence[str]) -> tuple[float, float]:
    of_means, of_squares = mixing_times(draws.flat(names))
    return np.prod(draws.shape) / of_means, np.prod(draws.shape) / of_squares


def _excused_at_bounds(checks: list[Check], mass: float) -> list[Check]:
    if mass < LOST or all(check.status in ("pass", "skipped") for check in checks):
        return checks
    return [Check.of("health", "doubt", DigitsAtBound(mass)), *map(doubted, checks)]


def missed_mode(exploration: Exploration, draws: Draws, least: float = MISSED_MODE) -> Check | None:
    """A doubt if the draws never visit a mode that has at least this share of the mass."""
    density = exploration.density
    positions = density.positions(draws.thinned(1000).rows(density.free))
    if not (missed := exploration.unvisited(positions, least)):
        return None
    point = {name: x[0] for name, x in density.values(missed[0].position[None]).items()}
    return Check.of("health", "doubt", MissedMode(point, missed[1]))


def _bridged(
    claimed: ClaimedEvidence, exploration: Exploration | None, draws: Draws, trusted: bool
) -> Check:
    if exploration is None or not set(exploration.density.free) <= set(draws.posterior):
        return Check.of("evidence", "doubt", BridgeIncomplete())
    integral = bridge(exploration.density, draws, exploration.rng, 1000)
    error = float(np.hypot(integral.error, claimed.error))
    estimate = Estimate(integral.value - claimed.prior.log_mass, error, integral.degrees_of_freedom)
    check = within_error("", claimed.value, estimate, claimed.false_alarm_rate, kind="evidence")
    check = check.with_finding(BridgeEstimate(claimed.value, estimate.value, integral.error))
    return check if trusted else check.with_status("doubt")
