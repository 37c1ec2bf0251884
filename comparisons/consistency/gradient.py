"""A model's gradient against differences of its log density.

A difference counts only where the density is smooth: steps of three lengths, forwards and
backwards, must all give nearly the same slope. So a kink or a wall accuses nobody.
"""

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import Gradient
from bayestwin.comparisons.backends.change_of_variables import spread_of
from bayestwin.comparisons.backends.coordinates import affordable_points, discrete_mask
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.density.difference import PLAUSIBLE
from bayestwin.comparisons.density.exploration import COUNT, Exploration
from bayestwin.comparisons.findings.model import GradientUntested, RightGradient, WrongGradient

# In units of each coordinate's spread.
STEPS = np.array([1e-2, 1e-3, 1e-4])
# A slope may be off by this fraction of its usual size. Libraries approximate some derivatives, and
# the solver of a differential equation has an error of its own.
ALLOWED = 1e-3
# It may also be off by this many times the disagreement between the differences.
OVER_DOUBT = 10
# Of each variable, so many numbers are moved alone, and then all together.
ALONE = 8
WORK = 3e7


@np.errstate(all="ignore")
def gradient_check(exploration: Exploration, gradient: Gradient) -> Check:
    density, positions = exploration.density, _plausible(exploration)
    titles, directions = _directions(density, exploration.rng)
    if not len(titles):
        return Check.of("model", "skipped", GradientUntested())
    directions = directions * spread_of(positions)
    each = 2 * len(STEPS) * len(titles)
    positions = positions[: affordable_points(density, WORK / each, 3, 2 * COUNT)]
    true, doubt = _differences(density, positions, directions)
    slopes = gradient(positions)
    # A number that a direction does not move has no say in it, even if its slope is NaN.
    given = np.column_stack([slopes[:, way != 0] @ way[way != 0] for way in directions])
    usual = np.nanmedian(np.abs(true), axis=0) + np.abs(true) + 1e-6
    is_smooth = doubt < 0.01 * usual
    gaps = np.nan_to_num(
        (np.abs(given - true) - OVER_DOUBT * doubt) / usual, nan=np.inf, posinf=np.inf
    )
    gaps = np.where(is_smooth, gaps.clip(min=0), 0)
    if gaps.max() <= ALLOWED:
        if not is_smooth.any(axis=0).all():
            return Check.of("model", "skipped", GradientUntested())
        return Check.of("model", "pass", RightGradient(len(positions)), float(gaps.max()), ALLOWED)
    # The first that is nearly the worst is the likeliest point, and a number that was moved alone.
    row, column = np.argwhere(gaps >= gaps.max() / 2)[0]
    unit = np.linalg.norm(directions[column])
    point = {name: x[0] for name, x in density.values(positions[row, None]).items()}
    finding = WrongGradient(
        titles[column], given[row, column] / unit, true[row, column] / unit, point
    )
    return Check.of("model", "fail", finding, float(min(gaps.max(), 1e9)), ALLOWED, "model")


def _plausible(exploration: Exploration) -> Array:
    """Positions that a sampler might visit: the base points, and those at the model's branches."""
    density = exploration.density
    positions = np.vstack(
        [density.positions(exploration.base_points), exploration.at_branches[::-1]]
    )
    log_densities = density.log_density(positions)
    least = np.median(log_densities[:8]) - PLAUSIBLE - len(density.start) ** 0.5
    return exploration.rng.permutation(positions[log_densities > least])


def _directions(density: Density, rng: np.random.Generator) -> tuple[list[str], Array]:
    titles, rows = [], []
    for name, span in density.spans.items():
        if discrete_mask(density)[span].any():
            continue
        size, own = span.stop - span.start, labels(name, density.shapes[name])
        moves = [
            (own[i] if len(own) == size else name, np.arange(size) == i)
            for i in rng.permutation(size)[:ALONE]
        ]
        for title, move in moves + [(name, rng.choice([-1, 1], size) / size**0.5)] * (size > ALONE):
            titles.append(title)
            rows.append(np.zeros(len(density.start)))
            rows[-1][span] = move
    return titles, np.array(rows)


def _differences(density: Density, positions: Array, directions: Array) -> tuple[Array, Array]:
    """The slope along each direction at each position, and how far it may be off."""
    steps = np.array([STEPS, -STEPS])[..., None, None]
    moved = positions[:, None] + steps[..., None] * directions
    values = density.log_density(moved.reshape(-1, positions.shape[1])).reshape(moved.shape[:-1])
    forward, backward = (values - density.log_density(positions)[:, None]) / steps
    central, bends = (forward + backward) / 2, forward - backward
    # Curvature parts the two sides in proportion to the step, and a kink by the same at any step.
    kink = np.abs(bends[2] - bends[1] * STEPS[2] / STEPS[1])
    doubt = np.abs(central[1] - central[2]) + np.abs(central[0] - central[1]) / 100 + kink
    return central[1], doubt
