"""The second witness to a derivation: points found by a search that shares nothing with it.

A derivation climbs to modes and grows grids from them. The witness runs sequential Monte Carlo,
draws from the prior, lists the discrete values, and takes any draws that the user brought. A
derivation stands only if it can explain the model's density at every one of these points.
"""

from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import affordable_points, interleaved
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.density.particles import prior_positions, tempered
from bayestwin.comparisons.density.survey import FEWEST_OF_MANY, Survey

# The witness may do this share of a derivation's work, which is about a second's for `derive`.
SHARE_OF_WORK, LEAST_WORK = 0.02, 3e7
# A narrow mode that takes up 1/2,000 of the prior is hit by so many draws, all but certainly.
MOST_PRIOR_DRAWS = 20_000
# A log density that round-off moves by more than this is not known at all.
ROUND_OFF = 0.05


@dataclass(frozen=True)
class Witness:
    """`particles` are roughly from the posterior. `points` include them, in an order such that any
    first few are a fair share of each kind. `work` is what may be spent on testing them."""

    particles: Array
    points: Array
    work: float


def call_witness(survey: Survey, work: float) -> Witness:
    """Each call has new random numbers, so that a new attempt does not meet the same points."""
    density, rng = survey.density, survey.rng
    work = max(SHARE_OF_WORK * work, LEAST_WORK) * survey.effort
    particles = tempered(density, survey.listed, work, rng)
    count = affordable_points(
        density, work / 4, FEWEST_OF_MANY, int(MOST_PRIOR_DRAWS * survey.effort)
    )
    kinds = [particles, survey.listed, survey.drawn, prior_positions(density, count, rng)]
    return Witness(particles, interleaved(kinds), work)


def keeps_digits(density: Density, positions: Array) -> np.ndarray:
    """Where the density is a number and not round-off. Far out in a prior, terms can cancel to a
    height that would pass for a new mode."""
    if not len(positions):
        return np.zeros(0, bool)
    heights = density.log_density(positions)
    shaken = density.perturbed.log_density(positions)
    return np.asarray((shaken == heights) | (np.abs(shaken - heights) < ROUND_OFF))
