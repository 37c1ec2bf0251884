"""Positions at which a model's density is not zero."""

from collections.abc import Iterator

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import simulate
from bayestwin.comparisons.backends.coordinates import (
    affordable_points,
    discrete_mask,
    jittered,
    remembered,
)
from bayestwin.comparisons.backends.edges import find_edges
from bayestwin.comparisons.backends.protocol import Density

# Starts are sought at this many points about the initial one, and then at so many prior draws.
JITTERED_STARTS, PRIOR_STARTS = 16, 500
# Last of all they are sought across the model's edges, one after another up to this many times.
CROSSINGS = 3


@remembered
def starts_of(density: Density) -> Array:
    """Positions where chains can start. Raises ValueError if there are none."""
    for tried in _candidates(density, np.random.default_rng(0)):
        if (finite := np.isfinite(density.log_density(tried))).any():
            return tried[finite]
    terms = density.terms(density.values(density.start[None]))[0]
    bad = (repr(density.term_names[i]) for i in np.flatnonzero(np.isinf(terms)).tolist())
    raise ValueError(
        f"The model cannot start: the log density of {', '.join(bad)} is not finite at or "
        "near the initial point. Look for data or parameters outside a distribution's "
        "support (in PyMC, model.debug() helps), or set an initial value."
    )


def _candidates(density: Density, rng: np.random.Generator) -> Iterator[Array]:
    """The data may rule out the middle of the prior, or all but a sliver of it."""
    near = jittered(density, affordable_points(density, np.inf, 4, JITTERED_STARTS), rng)
    yield (near := np.vstack([near, density.start]))
    copies = near[np.arange(affordable_points(density, 1e9, len(near), PRIOR_STARTS)) % len(near)]
    yield density.positions(simulate(density, density.values(copies), density.free, rng))
    axes = np.eye(len(density.start))[:, ~discrete_mask(density)]
    for _ in range(CROSSINGS if density.structure.branches.comparisons else 0):
        if not len(across := find_edges(density, near, near[:0], axes, rng).positions):
            return
        yield across
        possible_terms = np.isfinite(density.terms(density.values(across))).sum(axis=1)
        near = across[np.argsort(-possible_terms, kind="stable")[: len(near)]]
