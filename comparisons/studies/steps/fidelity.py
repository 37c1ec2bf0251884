"""Whether PyMC's draws follow PyMC's density. If they did not, a right step would be blamed.

A Metropolis update that uses only the density must leave the draws' distribution as it is. So the
test that is meant for the user's step is first put to one that is known to be right.
"""

import time

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.findings.steps import described
from bayestwin.comparisons.studies.steps.functions import Functions
from bayestwin.comparisons.studies.steps.prior import PILOT, TINY, Prior, count_of, quoted

# The chance of refusing a sound model.
FALSE_REFUSAL_RATE = 1e-6
# PyMC's standard families get one batch. Any other gets as many as a step does by default.
BATCHES_FOR_OTHERS = 16
# Each variable is updated this many times in a batch. A costly model gets fewer batches, and then
# fewer updates, to keep the work to about three seconds.
UPDATES, MOST_WORK = 8, 1e9
# Proposals are between these multiples of the prior's spread, since the right size is not known.
SMALLEST, LARGEST = 0.03, 2.0
# The continuous families whose elements are tied together by a constraint.
TIED = ("Dirichlet", "StickBreakingWeights", "ZeroSumNormal", "LKJCorr", "Wishart")


def require_faithful_draws(prior: Prior, rng: np.random.Generator, seconds: float) -> None:
    """No new batch is begun after this many `seconds`."""
    deadline = time.monotonic() + seconds
    density, structure = prior.density, prior.density.structure
    unusual = [name for name in density.free if structure.prior_kind(name) != "normalised"]
    # A density may leave out a factor that depends on its parents, so those are moved too.
    suspects = {name for term in unusual for name in structure.variables_in(term)}
    # A continuous proposal can leave a point mass, but never return to it.
    still = set(structure.point_masses)
    # Nor can it keep to a constraint, such as a sum of 1, unless a transform sees to that.
    still |= {n for n in density.free if structure.family(n) in TIED and not density.transform(n)}
    # Underflow makes a point mass too, in a sparse Dirichlet that is integrated out.
    for name in (name for name in prior.parameters if (prior.pilot[name] == TINY).any()):
        still |= set(structure.variables_in(name))
    moved = [name for name in density.free if name not in still]
    functions = Functions(prior, (), slopes=False)
    quartiles = np.nanpercentile(density.positions(prior.pilot), [25, 75], axis=0)
    spreads = np.nan_to_num(quartiles[1] - quartiles[0], nan=1.0)

    affordable = MOST_WORK / (density.cost * PILOT * max(len(moved), 1))
    updates = int(np.clip(affordable, 1, UPDATES))
    batches = int(np.clip(affordable / UPDATES, 1, BATCHES_FOR_OTHERS)) if unusual else 1

    changes = None
    for batch in range(batches):
        names = [name for name in moved if name in suspects or not batch] * updates
        before = prior.draw(PILOT, rng) if batch else prior.pilot
        own = functions.changes(before, _updated(prior, before, names, spreads, rng))
        changes = changes + own if changes else own
        limit = stats.norm.isf(FALSE_REFUSAL_RATE / (2 * batches * len(changes.z)))
        worst = int(np.abs(changes.z).argmax())
        if abs(changes.z[worst]) > limit:
            raise ValueError(
                "PyMC's prior draws do not follow the model's log density: they differ in "
                f"{described(functions.statistic(worst))}, by {abs(changes.z[worst]):.0f} standard "
                f"errors. Look at {quoted(unusual or density.free)}. A CustomDist's `random` must "
                "match its `logp`, which must include every factor that depends on a parameter. "
                "Otherwise, write the variable with other distributions."
            )
        if time.monotonic() > deadline:
            return


def _updated(
    prior: Prior, points: Values, names: list[str], spreads: Array, rng: np.random.Generator
) -> dict[str, Array]:
    """After random-walk Metropolis updates of these variables in turn, data included."""
    density, count = prior.density, count_of(points)
    positions = density.positions(points)
    current = density.log_density(positions)
    has_moved = np.zeros(count, bool)
    for name in names:
        span, proposed = density.spans[name], positions.copy()
        proposed[:, span] += _jumps(count, spreads[span], name in density.integers, rng)
        new = density.log_density(proposed)
        is_accepted = np.isfinite(current) & (np.log(rng.random(count)) < new - current)
        positions[is_accepted], current[is_accepted] = proposed[is_accepted], new[is_accepted]
        has_moved |= is_accepted
    after = {name: values.copy() for name, values in points.items()}
    for name, values in density.values(positions).items():
        # A variable that was not updated changes only if its bounds did. Round-off is not a change.
        is_new = has_moved & (name in names or density.transform(name) == "interval")
        after[name][is_new] = values[is_new]
    return after


def _jumps(count: int, spreads: Array, is_whole: bool, rng: np.random.Generator) -> Array:
    """Symmetric proposals, each of which changes about two elements."""
    sizes = np.exp(rng.uniform(np.log(SMALLEST), np.log(LARGEST), (count, 1)))
    jumps = sizes * spreads * rng.standard_normal((count, len(spreads)))
    if is_whole:
        jumps = rng.choice([-1, 1], jumps.shape) * (1 + np.floor(np.abs(jumps)))
    return jumps * (rng.random(jumps.shape) < 2 / len(spreads))
