"""Where a model's posterior lies, found from its density alone."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backend.model import ModelDensity, Values
from bayestwin.comparisons.claims import Variables
from bayestwin.comparisons.density.modes import Mode, Surface, climb
from bayestwin.comparisons.density.quadratic import Quadratic, find_quadratic
from bayestwin.comparisons.draws import Draws

COUNT = 32
# Numbers that one step of all the climbs may compute, and the most dimensions to climb in.
WORK, MOST_CLIMBED = 3e6, 100
# A mode with less of the mass than this is ignored.
NEGLIGIBLE = 1e-8
# Further below the best point than this, round-off would hide how the variables interact.
DEEPEST = 1e6


class Survey:
    """Points and modes that owe nothing to a claim. `draws` add to the points."""

    def __init__(
        self, density: ModelDensity, rng: np.random.Generator, draws: Draws | None = None
    ) -> None:
        self.density, self.rng, self._draws = density, rng, draws
        self._starts = density.starts()

    @cached_property
    def variables(self) -> Variables:
        density = self.density
        return Variables(density.shapes, "model", density.integers, self.examples, density.bounds)

    def examples(self, names: Sequence[str]) -> Values:
        return self.density.computed({k: v[:COUNT] for k, v in self.anchors.items()}, names)

    @cached_property
    def scattered(self) -> Array:
        """Positions across the prior's bulk, or widely spread where it cannot be drawn from."""
        density, rng = self.density, self.rng
        reach = np.geomspace(1, 30, COUNT)[:, None]
        wide = density.start + reach * (density.jittered(COUNT, rng) - density.start)
        drawn = density.positions(density.simulate(density.values(wide), density.free, rng))
        found = np.vstack([drawn, self._starts, wide[::4]])
        return found[np.isfinite(density.unconstrained(found))]

    @cached_property
    def surface(self) -> Surface:
        """With few variables, differences cost less than building the gradient's graph."""
        density, d = self.density, (~self.density.discrete).sum()
        density.unconstrained(self._starts[:1])
        cheap = d**2 * density.total.cost < WORK / 16 or density.graphs.gradient is None
        return Surface(density.unconstrained, None if cheap else density.gradient)

    @cached_property
    def quadratic(self) -> Quadratic | None:
        if self.density.discrete.any():
            return None
        return find_quadratic(self.surface, self.scattered, self.rng)

    @cached_property
    def modes(self) -> list[Mode]:
        density, d = self.density, (~self.density.discrete).sum()
        if self.quadratic:
            return [self.quadratic.mode]
        if d > MOST_CLIMBED:
            return []
        each = (3 * d if self.surface.gradient else d**2 + d) * density.total.cost + d**3
        count = int(np.clip(WORK / max(each, 1), 4, len(self.scattered)))
        found = climb(self.surface, self.scattered[:count], ~density.discrete)
        return [m for m in found if m.log_mass > found[0].log_mass + np.log(NEGLIGIBLE)]

    @cached_property
    def anchors(self) -> Values:
        """Values that the model allows, the plausible ones first: around each mode, from the
        draws, and from the prior."""
        density, rng = self.density, self.rng
        near = [
            mode.position + mode.axes @ rng.standard_normal(mode.axes.shape[1])
            for mode in (self.modes * COUNT)[:COUNT]
        ]
        if (draws := self._draws) and set(density.free) <= set(draws.posterior):
            flat = np.hstack(
                [draws.pooled(n).reshape(np.prod(draws.shape), -1) for n in density.free]
            )
            extremes = rng.permutation(np.append(flat.argmin(axis=0), flat.argmax(axis=0)))
            rows = np.append(rng.choice(len(flat), COUNT), extremes[: COUNT // 2])
            near += list(density.positions({n: draws.pooled(n)[rows] for n in density.free}))
        far = self.scattered[np.argsort(-density.unconstrained(self.scattered))]
        positions = np.vstack([*near, far])
        points = density.values(positions)
        heights = density.terms(points).sum(axis=1) + 0 * positions.sum(axis=1)
        finite = np.isfinite(heights)
        kept = finite & (
            (heights > np.median(heights[finite][:8]) - DEEPEST) | (finite.cumsum() <= 8)
        )
        return {name: values[kept] for name, values in points.items()}

    def unvisited(self, positions: Array, least: float) -> tuple[Mode, float] | None:
        """A mode with at least this share of the mass that none of the positions is nearest to."""
        if len(self.modes) < 2 or self.density.discrete.any():
            return None
        masses = np.array([mode.log_mass for mode in self.modes])
        shares = np.exp(masses - np.logaddexp.reduce(masses))
        positions = positions[np.isfinite(positions).all(axis=1)]
        nearest = np.argmin([mode.distance(positions) for mode in self.modes], axis=0)
        missed = [i for i, share in enumerate(shares) if share >= least and i not in nearest]
        return (self.modes[missed[0]], float(shares[missed[0]])) if missed else None
