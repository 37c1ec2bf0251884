"""The causes of a failed approximation. Each is named only if undoing it removes the failure."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.density.difference import Difference, TestPoints
from bayestwin.comparisons.density.exploration import COUNT
from bayestwin.comparisons.density.one_entry import Comparison
from bayestwin.comparisons.explain.causes import arguments, covariance
from bayestwin.comparisons.explain.causes.weights import weighted_terms
from bayestwin.comparisons.explain.constants import read_constants
from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.repairs import Repair
from bayestwin.comparisons.findings.slips import Slip, Suspect
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.words import rounded_up

# A repair must leave less than this fraction of a failure, and may leave this of the resolution.
LEFT, OF_RESOLUTION = 0.01, 0.1
# Further than the first of these from an optimum, in sd, an iteration is not thought to have
# stopped short. Within the second, a user may well accept that.
NEARLY, ACCEPTABLE = 1.0, 0.1


def allowed(size: float, error: float, settings: Settings) -> float:
    """What a repair may leave of a failure of this size."""
    return min(LEFT * size, error + OF_RESOLUTION * min(settings.mean_resolution, 0.01))


def of_terms(
    columns: Mapping[str, Array],
    density: Density,
    is_removed: Callable[[Array], bool],
    where: str = "",
) -> Iterator[Repair[Suspect]]:
    """A term with the wrong weight. `columns` has what each term adds to some equations, and
    `is_removed` says whether they hold with a change added. That may be only `where` it says."""
    moving = {name: column for name, column in columns.items() if np.any(column)}
    singles, groups = weighted_terms(moving, density, read_constants(density))
    for term in (*singles, *groups):
        weights = {weight: term.suspect(weight) for weight in term.slips}
        weights[-1] = Suspect.of(f"Your formula weights {term.title} by −1", Slip.SIGN)
        for weight, suspect in weights.items():
            named = Suspect(suspect.observation + where, suspect.slips, suspect.details)
            yield Repair(named, suspect.slips, partial(is_removed, (weight - 1) * term.column))


def of_formula(
    entry: Entry, right: Claimed, density: Density, tolerance: float
) -> Iterator[Repair[Suspect]]:
    """The slips in a distribution's last steps that `check` knows, such as a rate for a scale."""
    claimed, rng = entry.distribution, np.random.default_rng(0)
    rows = np.vstack([each.sample(COUNT, rng) for each in (right, claimed)])
    every = np.ones(len(rows), bool)
    log_p, log_q = (each.log_density(rows) for each in (right, claimed))
    points = TestPoints(rows, log_p, log_q, 0 * log_p, ~every, every, COUNT, 100)
    check = Check("", "density", "fail", "", points.gap, tolerance)
    comparison = Comparison(entry, check, difference=Difference(points, tolerance, len(rows)))
    mismatch = Mismatch(comparison, None, read_constants(density), None)
    yield from arguments.repairs(mismatch)
    yield from covariance.repairs(mismatch)


def if_unconverged(mean: float, variance: float = 0.0) -> Iterator[str]:
    """For a failure that no slip explains."""
    text = (
        "No known slip explains this. If the claim comes from an iteration, that may not have "
        "converged: run it for longer"
    )
    if max(mean, variance) < ACCEPTABLE:
        sizes = {"mean_resolution": mean, "variance_resolution": variance}
        options = [f"{k}={rounded_up(2 * x, 1):g}" for k, x in sizes.items() if 2 * x > 1e-3]
        yield (
            f"{text}, or accept this much with {' and '.join(options)}." if options else f"{text}."
        )
    elif max(mean, variance) < NEARLY:
        yield f"{text}."


def differing(title: str, claimed: float, right: float, is_rough: bool = False) -> str:
    """With enough digits to tell them apart."""
    digits = np.log10(max(abs(claimed), abs(right)) / (abs(claimed - right) + 1e-300))
    digits = int(np.clip(np.nan_to_num(digits) + 3, 4, 12))
    return f"{title} is {claimed:.{digits}g}, and should be {'about ' * is_rough}{right:.{digits}g}"
