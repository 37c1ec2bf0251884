"""A search for a posterior's mass by tempered sequential Monte Carlo (Del Moral, Doucet and Jasra,
2006). Particles start from the prior, and feel the likelihood a little more at each stage.

It uses no gradients, modes or grids, so it can find what a search by those has missed. It is only a
search: the particles say where mass is, and nothing is concluded from their weights.
"""

import numpy as np
from scipy.special import softmax

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import simulate
from bayestwin.comparisons.backends.coordinates import affordable_points, discrete_mask, jittered
from bayestwin.comparisons.backends.protocol import Density, finite_or_impossible
from bayestwin.comparisons.backends.starts import starts_of

FEWEST_PARTICLES = 32
# Each stage keeps this share of the particles' effective number, and is followed by a few moves.
KEPT_SHARE, MOST_STAGES, MOVES = 0.5, 25, 3
# What a particle costs at each move besides its density, in numbers computed for each coordinate.
MOVE_COST = 20
# A variable that cannot be drawn is spread up to this far from its initial position.
WIDEST_SPREAD = 1000.0
# A move is this power of ten times the gap between two other particles. Short ones explore a mode,
# and those near 1 jump between modes.
SHORTEST_MOVE, LONGEST_MOVE = -3.0, 0.5


def prior_positions(density: Density, count: int, rng: np.random.Generator) -> Array:
    """Draws from the prior. A variable that cannot be drawn, or whose draw has no position (because
    it is out of order, say, or has rounded onto a bound), is spread about its initial position."""
    reach = WIDEST_SPREAD ** (rng.random((count, 1)) ** 2)
    spread = density.start + reach * (jittered(density, count, rng) - density.start)
    near = jittered(density, count, rng)
    spread = np.where(np.isfinite(density.positions(density.values(spread))), spread, near)
    drawn = density.positions(simulate(density, density.values(spread), density.free, rng))
    return np.where(np.isfinite(drawn), drawn, spread)


@np.errstate(all="ignore")
def tempered(
    density: Density, included: Array, work: float, most: int, rng: np.random.Generator
) -> Array:
    """Up to `most` particles after the last stage, for about this much work. The `included`
    positions join the prior's draws at the start."""
    each = density.cost + MOVE_COST * len(density.start)
    usual_moves = MOVES * MOST_STAGES / 2
    count = affordable_points(
        density, work / usual_moves * density.cost / each, FEWEST_PARTICLES, most
    )
    included = included[rng.permutation(len(included))[: count // 4]]
    x = np.vstack([prior_positions(density, count, rng), included, starts_of(density)])
    prior, likelihood = log_prior_and_rest(density, x)
    possible = np.isfinite(prior + likelihood)
    x, prior, likelihood = x[possible], prior[possible], likelihood[possible]
    power = 0.0
    for stages_left in range(MOST_STAGES, 0, -1):
        step = _next_step(likelihood, 1 - power)
        # However sharp the likelihood, the power must reach 1 in the stages that are left.
        step = max(step, (power or step) ** (1 - 1 / stages_left) - power)
        power = min(power + step, 1.0)
        rows = rng.choice(len(x), count, p=softmax(step * likelihood))
        x, prior, likelihood = x[rows], prior[rows], likelihood[rows]
        for _ in range(MOVES * (2 if power == 1 else 1)):
            proposed = x + steps(density, x, count, rng)
            new_prior, new_likelihood = log_prior_and_rest(density, proposed)
            gain = new_prior - prior + power * (new_likelihood - likelihood)
            taken = np.isfinite(gain) & (gain > -rng.exponential(size=count))
            x[taken], prior[taken] = proposed[taken], new_prior[taken]
            likelihood[taken] = new_likelihood[taken]
        if power == 1:
            break
    return x


def log_prior_and_rest(density: Density, positions: Array) -> tuple[Array, Array]:
    """The log density of each position, as the prior's part and the rest."""
    terms, is_prior = density.terms(density.values(positions)), _prior_terms(density)
    prior = terms[:, is_prior].sum(axis=1) + density.jacobians(positions).sum(axis=1)
    return finite_or_impossible(prior), finite_or_impossible(terms[:, ~is_prior].sum(axis=1))


def _prior_terms(density: Density) -> np.ndarray:
    return np.array([name in density.spans for name in density.term_names])


def _next_step(likelihood: Array, longest: float) -> float:
    """The largest rise in the likelihood's power that keeps enough effective particles."""
    low, high = -300.0, np.log10(longest)
    for power_of_ten in (high, *[None] * 16):
        middle = (low + high) / 2 if power_of_ten is None else power_of_ten
        weights = softmax(10**middle * likelihood)
        if 1 / (weights @ weights) >= KEPT_SHARE * len(weights):
            low = middle
        else:
            high = middle
        if low == high:
            return longest
    return float(10**low)


def steps(density: Density, population: Array, count: int, rng: np.random.Generator) -> Array:
    """Random steps, as likely one way as the other, by differential evolution (ter Braak, 2006): a
    multiple of the gap between two members of a population, in all coordinates or a random few."""
    size = population.shape[1]
    first, second = population[rng.integers(len(population), size=(2, count))]
    kind = rng.random((count, 1))
    any_length = 10 ** rng.uniform(SHORTEST_MOVE, LONGEST_MOVE, (count, 1))
    lengths = np.select([kind < 0.35, kind < 0.5], [any_length, 1.0], 1.5 / np.sqrt(size))
    # Copies of one particle have no gaps between them, so a little noise sets them apart.
    noise = 10 ** rng.uniform(-8, 0, (count, 1)) * rng.standard_normal((count, size))
    moves = lengths * (first - second) + noise * (rng.random((count, 1)) < 0.2)
    if discrete_mask(density).any():
        nudges = rng.standard_normal((count, size)) * (rng.random((count, 1)) < 0.5)
        moves = np.where(discrete_mask(density), np.round(moves + nudges), moves)
    return moves * ((rng.random((count, size)) < 1.5 / size) | (rng.random((count, 1)) < 0.5))
