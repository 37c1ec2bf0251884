"""The density far out along straight lines, where a plateau can hide beyond a deep valley."""

from itertools import product
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.derivation.collapsed import Collapsed

# Distances along a ray. A logarithm overflows before 750, and any other number goes on far longer.
DISTANCES = np.append(np.geomspace(0.25, 1024, 25), np.geomspace(1e4, 1e40, 37))
# To show anything, a ray must be computable this far: on a log scale, and on a plain one.
FAR_TRANSFORMED, FAR_PLAIN = 15, 1e5
# Its last few log densities must have a misfit below SOUND, and fall by less than LEVEL.
LAST, SOUND, LEVEL = 3, 1e-4, 1e-3
# Rays start from this many different points. If all stay level, so does the tube between them.
STARTS = 3
# Past this many dimensions there are too many diagonals to follow.
MOST_WITH_DIAGONALS = 3


def directions(collapsed: Collapsed, particles: Array) -> Array:
    """Along each continuous coordinate outside the block, the diagonals, and towards the furthest
    of these particles, which run away along a direction in which the posterior is improper."""
    size = int(collapsed.moving.sum())
    steps: Any = np.vstack([np.eye(size), -np.eye(size)])
    if size <= MOST_WITH_DIAGONALS:
        every = product((0, 1, -1), repeat=size)
        steps = sorted((s for s in every if any(s)), key=np.count_nonzero)
    each = np.zeros((len(steps), len(collapsed.moving)))
    each[:, collapsed.moving] = np.reshape(steps, (len(steps), size))
    towards = (particles - collapsed.density.start) * collapsed.moving
    towards = towards[np.argsort(-np.abs(towards).max(axis=1))[: 2 * (size > 1)]]
    sizes = np.abs(towards).max(axis=1, keepdims=True)
    return np.vstack([each, (towards / sizes)[sizes[:, 0] > 0]])


def along(start: Array, ways: Array) -> Array:
    """Positions far out from `start`, each way in turn."""
    return (start + ways[:, None] * DISTANCES[:, None]).reshape(-1, len(start))


def improper_along(collapsed: Collapsed, ways: Array) -> list[str]:
    """The variables of a direction in which the integral is shown to be infinite, if there is
    one."""
    density, structure = collapsed.density, collapsed.density.structure
    if not structure.potentials and all(
        structure.prior_kind(n) == "normalised" for n in density.free
    ):
        return []
    starts = collapsed.base_points[:STARTS]
    for way in ways:
        if all(_stays_level(collapsed, start, way) for start in starts):
            return [name for name, span in density.spans.items() if way[span].any()]
    return []


def _stays_level(collapsed: Collapsed, start: Array, way: Array) -> bool:
    nodes = list(collapsed.nodes(along(start, way[None])))
    log_densities, misfit, forbids = (
        np.concatenate([getattr(part, name) for part in nodes])
        for name in ("log_density", "misfit", "forbids")
    )
    known = np.flatnonzero(np.isfinite(log_densities) & (misfit < SOUND))[-LAST:]
    if len(known) < LAST or forbids[known[-1] : known[-1] + 2].any():
        return False
    is_plain = not collapsed.transformed[way != 0].any()
    # On a plain scale, a density that falls as 1/x still has no integral.
    masses = log_densities[known] + is_plain * np.log(DISTANCES[known])
    is_far = DISTANCES[known[-1]] >= (FAR_PLAIN if is_plain else FAR_TRANSFORMED)
    return bool(is_far and (np.diff(masses) > -LEVEL).all())
