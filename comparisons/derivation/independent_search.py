"""The search that confirms a derivation. It shares no search with any route.

A route climbs to modes by Newton's method, and builds grids or proposals from them. This climbs
nothing. It runs sequential Monte Carlo from its own prior draws, lists the discrete values, and
takes any draws that the user brought. The points at the model's branches are added to those. A
derivation stands only if it can explain the model's density at them all.
"""

from dataclasses import dataclass

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import affordable_points, interleaved
from bayestwin.comparisons.density.exploration import FEWEST_OF_MANY, Exploration
from bayestwin.comparisons.density.particles import prior_positions

# It may do this share of a derivation's work, which is about a second's for `derive`.
SHARE_OF_WORK, LEAST_WORK = 0.02, 3e7
# A narrow mode that takes up 1/2,000 of the prior is hit by so many draws, all but certainly.
MOST_PRIOR_DRAWS = 20_000


@dataclass(frozen=True)
class SearchPoints:
    """`particles` are roughly from the posterior, and others are from the `prior`. `positions`
    include both, in an order such that any first few are a fair share of each kind. `work` is what
    may be spent on testing them."""

    particles: Array
    prior: Array
    positions: Array
    work: float

    def affordable(self, cost: float, fewest: int = FEWEST_OF_MANY) -> Array:
        """The positions that can be tested, if each costs this much."""
        return self.positions[: max(int(self.work / 2 / cost), fewest)]


def independent_search(exploration: Exploration, work: float) -> SearchPoints:
    """Each call has new random numbers, so that a new attempt does not meet the same points."""
    density, rng = exploration.density, exploration.rng
    work = max(SHARE_OF_WORK * work, LEAST_WORK) * exploration.effort
    particles = exploration.tempered(work)
    most = FEWEST_OF_MANY if exploration.is_concave else int(MOST_PRIOR_DRAWS * exploration.effort)
    prior = prior_positions(
        density, affordable_points(density, work / 4, FEWEST_OF_MANY, most), rng
    )
    kinds = [exploration.at_branches, particles, exploration.listed, exploration.drawn, prior]
    return SearchPoints(particles, prior, interleaved(kinds), work)
