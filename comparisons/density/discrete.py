"""The values that a model's discrete variables can take."""

from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import simulate
from bayestwin.comparisons.backends.coordinates import discrete_mask
from bayestwin.comparisons.backends.protocol import Density

# Values are tried at least this far past those seen. `every_value` goes at most FURTHEST from one.
MARGIN, FURTHEST = 30, 500
# The children of a listed value are drawn anew up to this many times.
REDRAWS = 8
# A range is found at this many settings of the other variables, besides the extreme ones.
SETTINGS = 6


@dataclass(frozen=True)
class DiscreteRange:
    """The possible `values` in a window, and whether more may lie below or above it."""

    values: Array
    open_below: bool = False
    open_above: bool = False

    @property
    def is_open(self) -> bool:
        return self.open_below or self.open_above


def every_value(
    density: Density, base: Array, seen: Array, count: int, rng: np.random.Generator
) -> Array:
    """Possible positions with one discrete number of `base` changed, about `count` being tried.
    Each also comes with the later variables drawn anew, since a rare value may move them far."""
    reach = int(np.clip(count / (2 * discrete_mask(density).sum()), 1, FURTHEST))
    parts = []
    for order, (name, span) in enumerate(density.spans.items()):
        if name not in density.integers:
            continue
        columns = rng.permutation(np.arange(span.start, span.stop))[:count]
        steps = np.arange(-reach, reach + 1)
        rows = np.repeat(base, len(columns) * len(steps), axis=0)
        middles = np.median(seen[:, columns], axis=0).round()
        rows[np.arange(len(rows)), columns.repeat(len(steps))] = np.add.outer(
            middles, steps
        ).ravel()
        rows = rows[np.isfinite(_own_term(density, rows, name))]
        parts.append(rows)
        if len(rows) and (later := density.free[order + 1 :]):
            copies = rows.repeat(int(np.clip(count / len(rows) / 4, 1, REDRAWS)), axis=0)
            parts.append(density.positions(simulate(density, density.values(copies), later, rng)))
    positions = np.vstack(parts)
    return positions[np.isfinite(density.log_density(positions))]


def ranges(density: Density, seen: Array, most: int) -> list[DiscreteRange] | None:
    """For each discrete coordinate, the values about those `seen` that its own prior allows for
    some setting of its parents. None if one would have more than `most`."""
    extremes = np.unique(np.append(seen.argmin(axis=0), seen.argmax(axis=0)))[: 4 * SETTINGS]
    settings = np.vstack([seen[extremes], seen[:: -(-len(seen) // SETTINGS)]])
    each: list[DiscreteRange] = []
    for name, span in density.spans.items():
        if name not in density.integers:
            continue
        low, high = seen[:, span].min(), seen[:, span].max()
        if high - low > most:
            return None
        if density.structure.family(name).endswith("Multinomial"):  # No count can move alone.
            total = seen[:, span].sum(axis=1).max()
            each += [DiscreteRange(np.arange(total + 1))] * (span.stop - span.start)
            continue
        # A model may allow only every so many values, and then a tail is that many times as long.
        spacing = max(np.gcd.reduce((seen[:, span] - low).astype(int), axis=None), 1)
        margin = min(MARGIN * spacing, most) + (high - low) // 2
        values = np.arange(low - margin, high + margin + 1)
        allowed = _allowed(density, name, settings, values)
        own = [DiscreteRange(values[row], bool(row[0]), bool(row[-1])) for row in allowed]
        each += own
        # A later variable's range may depend on this one, as a binomial's does on its trials.
        ends = np.repeat(settings[:1], 2, axis=0)
        ends[:, span] = np.array([r.values[[0, -1]] for r in own]).T
        settings = np.vstack([settings, ends])
    return each


def _allowed(density: Density, name: str, settings: Array, values: Array) -> np.ndarray:
    """Which values each element of a variable can take, as (element, value)."""
    span = density.spans[name]
    rows = np.repeat(settings, len(values), axis=0)
    rows[:, span] = np.tile(values, len(settings))[:, None]
    terms = density.structure.pointwise(density.values(rows), name)
    if terms[0].size != span.stop - span.start:  # Its elements have one density between them.
        columns = []
        for column in range(span.start, span.stop):
            rows = np.repeat(settings, len(values), axis=0)
            rows[:, column] = np.tile(values, len(settings))
            columns.append(_own_term(density, rows, name))
        terms = np.column_stack(columns)
    return np.asarray(np.isfinite(terms).reshape(len(settings), len(values), -1).any(axis=0)).T


def _own_term(density: Density, positions: Array, name: str) -> Array:
    return density.structure.some_terms(density.values(positions), [name])[:, 0]
