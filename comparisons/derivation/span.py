"""A short cut to a Gaussian block's slope and precision.

In most models they are a weighted sum of a few fixed pairs, as XᵀX/σ² + I/τ² is, and only the
weights change from node to node. A few values of the density then give those weights.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.density.modes import is_sound

# A direction this much smaller than the largest is round-off.
NEGLIGIBLE = 1e-10


@dataclass(frozen=True)
class Span:
    """Each row of `pairs` is a slope and a flattened precision. `design` has their quadratics at
    the points `steps`, of which the first is 0."""

    pairs: Array
    steps: Array
    design: Array

    def expansion(self, log_densities: Array) -> tuple[Array, Array]:
        """The slope and precision at each node, from its row of log densities at the steps."""
        size = self.steps.shape[1]
        rises = np.nan_to_num(log_densities[:, 1:] - log_densities[:, :1], posinf=0, neginf=0)
        combined = np.linalg.lstsq(self.design, rises.T)[0].T @ self.pairs
        return combined[:, :size], combined[:, size:].reshape(-1, size, size)


def find_span(slopes: Array, precisions: Array, rng: np.random.Generator) -> Span | None:
    """None unless these expansions, from different nodes, span a space with two to spare."""
    size = slopes.shape[1]
    rows = np.hstack([slopes, precisions.reshape(len(slopes), -1)])[is_sound(slopes, precisions)]
    if len(rows) < 3:
        return None
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300
    _, sizes, pairs = np.linalg.svd(rows, full_matrices=False)
    pairs = pairs[sizes > NEGLIGIBLE * sizes[0]]
    if not 0 < len(pairs) <= len(rows) - 2:
        return None
    z = rng.standard_normal((len(pairs) + 3, size))
    squares = (z[:, None] * z[..., None]).reshape(len(z), -1)
    return Span(pairs, np.vstack([np.zeros(size), z]), np.hstack([z, -squares / 2]) @ pairs.T)
