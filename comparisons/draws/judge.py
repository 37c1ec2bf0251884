"""What a run of draws shows: of the claim, of the model, of the evidence, and of itself."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayestwin.comparisons.checks import Check, within_error
from bayestwin.comparisons.claims.functions import setting
from bayestwin.comparisons.density import DensityResult
from bayestwin.comparisons.density.survey import Survey
from bayestwin.comparisons.draws import Draws, identities
from bayestwin.comparisons.draws.bridge import bridge
from bayestwin.comparisons.draws.health import examine
from bayestwin.comparisons.draws.moments import mixing_times
from bayestwin.comparisons.draws.obtain import Run
from bayestwin.comparisons.settings import EVIDENCE_SHARE, IDENTITIES_SHARE, Settings

# With more of a claim's mass than this lost at a bound, a sampler's error there could show.
LOST = 1e-4


def judge(
    run: Run, survey: Survey | None, by_density: DensityResult, settings: Settings
) -> list[Check]:
    if run.draws is None:
        return list(run.checks)
    draws, test = run.draws, run.test
    free = [name for name in (survey.density.free if survey else ()) if name in draws.posterior]
    tested = test.tested if test else ()
    watched = list(dict.fromkeys([name for entry in tested for name in entry.names] + free))
    sizes = test.effective_size if test else _effective_size(draws, free)
    health = examine(replace(draws, stats=run.stats), watched, sizes)
    trusted = health.trusted and all(c.name != "weights" or c.status == "pass" for c in run.checks)
    confirmed = {id(c.entry): c.confirmed for c in by_density.comparisons}
    checks = []
    if test:
        checks = test.checks(settings, [confirmed[id(e)] for e in tested], trusted, run.given)
    deciding = not by_density.comparisons or any(
        c.check.status == "skipped" for c in by_density.comparisons
    )
    if survey:
        checks += _against_model(run, draws, survey, deciding, settings, trusted)
    checks += health.checks
    if not run.given:
        lost = max([entry.distribution.mass_at_bounds for entry in tested], default=0)
        checks = _excused_at_bounds(checks, lost)
    if by_density.claimed is not None and by_density.evidence is None:
        checks.append(_bridged(by_density.claimed, survey, draws, settings, trusted))
        deciding = True
    complete = survey and deciding and len(free) == len(survey.density.free)
    if survey and complete and (missed := _missed_mode(survey, draws, settings)):
        checks = [*(_doubted(c) if c.cause == "unknown" else c for c in checks), missed]
    return [*checks, *run.checks]


def _against_model(
    run: Run, draws: Draws, survey: Survey, deciding: bool, settings: Settings, trusted: bool
) -> list[Check]:
    density = survey.density
    missing = [name for name in density.free if name not in draws.posterior]
    if set(missing) <= set(density.integrable(list(draws.posterior))):
        density = density.without(missing)  # type: ignore[assignment]
    elif missing:
        detail = f"they lack {', '.join(missing)}"
        if deciding:
            detail += ", so nothing shows that they are the model's. Give every free variable"
        return [Check(identities.NAME, "draws", "doubt" if deciding else "skipped", detail)]
    rate, most = (
        IDENTITIES_SHARE * settings.false_alarm_rate,
        np.inf if run.given and deciding else identities.SOME,
    )
    return [identities.against_model(density, draws, rate, trusted, most)]


def _effective_size(draws: Draws, names: Sequence[str]) -> tuple[float, float]:
    of_means, of_squares = mixing_times(draws.flat(names))
    return np.prod(draws.shape) / of_means, np.prod(draws.shape) / of_squares


def _excused_at_bounds(checks: list[Check], mass: float) -> list[Check]:
    if mass < LOST or all(check.status in ("pass", "skipped") for check in checks):
        return checks
    detail = (
        f"the claim puts {mass:.2%} of its mass so near a bound that a double cannot tell the "
        "values apart, and NUTS cannot follow it there. Make a claim that the density can settle"
    )
    return [Check("digits at a bound", "health", "doubt", detail), *map(_doubted, checks)]


def _missed_mode(survey: Survey, draws: Draws, settings: Settings) -> Check | None:
    density = survey.density
    positions = density.positions(draws.thinned(1000).rows(density.free))
    if not (found := survey.unvisited(positions, min(settings.mean_resolution, 0.01))):
        return None
    where = setting({k: v[0] for k, v in density.values(found[0].position[None]).items()})
    detail = (
        f"the model has a mode at {where}, with about {found[1]:.0%} of its mass, that the draws "
        "never visit. Use a sampler that crosses between modes, or break the symmetry"
    )
    return Check("modes", "health", "doubt", detail)


def _bridged(
    claimed: float, survey: Survey | None, draws: Draws, settings: Settings, trusted: bool
) -> Check:
    name = "log evidence by bridge sampling"
    if survey is None or not set(survey.density.free) <= set(draws.posterior):
        reason = "it needs the model, and draws of all its free variables. Give those"
        return Check(name, "evidence", "doubt", reason)
    estimate = bridge(survey.density, draws, survey.rng, 1000)
    rate = EVIDENCE_SHARE * settings.false_alarm_rate
    check = within_error(name, claimed, estimate, rate, kind="evidence")
    return check if trusted else replace(check, status="doubt")


def _doubted(check: Check) -> Check:
    return replace(check, status="doubt") if check.status == "fail" else check
