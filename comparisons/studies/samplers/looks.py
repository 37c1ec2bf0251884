"""A sampler's draws, put through the same tests as any user's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayestwin.comparisons.checks import Check, Finding
from bayestwin.comparisons.density.one_entry import undecided
from bayestwin.comparisons.density.whole_claim import DensityResult
from bayestwin.comparisons.draws import obtain
from bayestwin.comparisons.draws.chains import join
from bayestwin.comparisons.draws.health import TRUSTED_ESS, TRUSTED_RHAT
from bayestwin.comparisons.draws.judge import judge
from bayestwin.comparisons.draws.obtain import SamplerRun
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.explain.sentences import worded
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.samplers.calls import Call, Misbehaved
from bayestwin.comparisons.studies.samplers.targets import Problem

# With fewer batches, the stated resolution says more about their number than about the chains.
ENOUGH_BATCHES = 40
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


def judged(problem: Problem, run: SamplerRun, settings: Settings) -> list[Check]:
    """The model is consulted if there are modes to miss, or the answer was derived."""
    unchecked = DensityResult([undecided(entry) for entry in problem.entries])
    survey = None if problem.is_named and "split" not in problem.traits else problem.survey
    checks = judge(run, survey, unchecked, settings, None if problem.is_named else problem.exact)
    if all(check.status != "fail" for check in checks):
        checks = list(map(_past_rare_divergences, checks))
    return list(map(worded, checks if timed(checks) else [*checks, *_runaway(problem, run)]))


def timed(checks: Sequence[Check]) -> bool:
    """Whether the run was long enough for its τ to be believed."""
    value = {check.topic: check.value for check in checks}
    return (value["rhat"] or TRUSTED_RHAT) < TRUSTED_RHAT and (value["ess"] or 0) >= TRUSTED_ESS


def draws_needed(test: MomentTest, settings: Settings) -> float:
    """The usual plan, lengthened for any dependence that no single run shows."""
    needed = test.draws_needed(settings)
    if test.tally.batches < ENOUGH_BATCHES:
        return needed * test.tally.hidden
    by_resolution = test.tally.count * test.resolution.shortfall(settings) ** 2
    return max(needed, min(by_resolution, 2 * needed * test.tally.hidden))


def _past_rare_divergences(check: Check) -> Check:
    """They warn that draws may be off, which here has been tested against the exact answer."""
    if check.topic != "divergences" or check.status != "doubt" or (check.value or 0) > RARE:
        return check
    return replace(check, status="pass", limit=RARE)


def _runaway(problem: Problem, run: SamplerRun) -> list[Check]:
    """Chains that have not mixed may wander or stick, but right ones never fall far."""
    assert run.draws
    density, few = problem.density, run.draws.thinned(WATCHED)
    heights = density.log_density(density.positions(few.rows(density.free))).reshape(few.shape)
    if any(check.topic == "weights" for check in run.checks):
        return []
    heights = heights.clip(min=-1e300)
    fall = float((np.maximum.accumulate(heights, axis=1) - heights).max())
    if fall < 50 or fall < (limit := 50 + 4 * np.ptp(density.log_density(problem.examples))):
        return []
    return [Check.of("draws", "fail", Finding("runaway.fall"), fall, float(limit), "sampler")]
