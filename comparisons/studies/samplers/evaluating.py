"""A sampler's draws, put through the same tests as any user's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayestwin.comparisons.checks import Check, findings_in
from bayestwin.comparisons.density.one_entry import undecided
from bayestwin.comparisons.density.whole_claim import DensityResult
from bayestwin.comparisons.draws import obtain
from bayestwin.comparisons.draws.chains import join
from bayestwin.comparisons.draws.health import is_trusted
from bayestwin.comparisons.draws.judge import judge
from bayestwin.comparisons.draws.obtain import SamplerRun
from bayestwin.comparisons.findings.draws import Runaway
from bayestwin.comparisons.findings.health import Divergences, EffectiveSize, Mixing, Weights
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.samplers.calls import Call, Misbehaved
from bayestwin.comparisons.studies.samplers.targets import Problem

# Draws of each chain in which to look for a fall.
WATCHED = 200
# The share of transitions that may diverge in a run that shows no error.
RARE = 0.01
# The most numbers that one call is asked for, or that are held at once.
MOST_NUMBERS = 16_000_000


def tallied(
    problem: Problem,
    made: Call,
    settings: Settings,
    earlier: SamplerRun | None = None,
    hidden: float = 1,
) -> SamplerRun:
    """The draws are added to an `earlier` run, if there is one."""
    entries, density = () if earlier else problem.entries, problem.density
    try:
        run = obtain.from_user(
            made.draws, made.log_weights, density, entries, settings, made.surplus == 0
        )
    except ValueError as error:
        raise Misbehaved(str(error)) from error
    test, draws = earlier.test if earlier else run.test, run.draws
    assert test and draws
    if earlier and (before := earlier.draws):
        test.add(draws)
        size = sum(x.size for each in (before, draws) for x in each.posterior.values())
        if before.shape[0] == draws.shape[0] and size <= MOST_NUMBERS:
            draws = join([before, draws])
    test.tally.hidden = hidden
    # Not as `given`: a chain that is stuck where it began may lie far out, and is not wrong for it.
    return SamplerRun(draws, test, run.checks, draws.stats)


def evaluate_run(problem: Problem, run: SamplerRun, settings: Settings) -> list[Check]:
    """The model is consulted if there are modes to miss, or the answer was derived."""
    unchecked = DensityResult([undecided(entry) for entry in problem.entries])
    exploration = (
        None if problem.is_named and "split" not in problem.traits else problem.exploration
    )
    checks = judge(
        run, exploration, unchecked, settings, None if problem.is_named else problem.exact
    )
    if all(check.status != "fail" for check in checks):
        checks = list(map(_past_rare_divergences, checks))
    return checks if has_mixed(checks) else [*checks, *_runaway(problem, run)]


def has_mixed(checks: Sequence[Check]) -> bool:
    """Whether the run was long enough for its τ to be believed."""
    value = {check.topic: check.value for check in checks}
    return is_trusted(value[Mixing], value[EffectiveSize])


def _past_rare_divergences(check: Check) -> Check:
    """They warn that draws may be off, which here has been tested against the exact answer."""
    if check.topic is not Divergences or check.status != "doubt" or (check.value or 0) > RARE:
        return check
    return replace(check, limit=RARE).with_status("pass")


def _runaway(problem: Problem, run: SamplerRun) -> list[Check]:
    """Chains that have not mixed may wander or stick, but right ones never fall far."""
    assert run.draws
    density, few = problem.density, run.draws.thinned(WATCHED)
    log_densities = density.log_density(density.positions(few.rows(density.free))).reshape(
        few.shape
    )
    if findings_in(run.checks, Weights):
        return []
    log_densities = log_densities.clip(min=-1e300)
    fall = float((np.maximum.accumulate(log_densities, axis=1) - log_densities).max())
    if fall < 50 or fall < (limit := 50 + 4 * np.ptp(density.log_density(problem.examples))):
        return []
    return [Check.of("draws", "fail", Runaway(), fall, float(limit), "sampler")]
