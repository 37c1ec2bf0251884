"""The evidence from draws, by bridge sampling (Meng and Wong, 1996)."""

import numpy as np
from scipy.special import expit

from bayestwin.analytic.gaussian import Gaussian
from bayestwin.comparisons.backends.coordinates import angle_mask, discrete_mask
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.checks import Estimate
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.moments import mean_of


def bridge(density: Density, draws: Draws, rng: np.random.Generator, most: int = 500) -> Estimate:
    """log p(y), from at most `most` draws a chain in each half of the run.

    The first halves shape a Gaussian g, which owes nothing to the claim. With r = p(θ, y) / g(θ),
    the evidence Z is the value at which the mean of r / (r + Z) over draws of g equals the mean of
    Z / (r + Z) over the second halves.
    """
    half = draws.shape[1] // 2
    early, late = draws.take(slice(half)).thinned(most), draws.take(slice(half, None)).thinned(most)
    shaping, posterior = (density.positions(part.rows(density.free)) for part in (early, late))
    if not np.isfinite(shaping).all() or not np.isfinite(posterior).all():
        return Estimate(np.nan, np.nan)
    # A discrete variable counts as spread evenly over the numbers that round to it.
    shaping, posterior = (
        x + discrete_mask(density) * rng.uniform(-0.5, 0.5, x.shape) for x in (shaping, posterior)
    )
    centre = shaping.mean(axis=0)
    g = Gaussian(centre, factor=(shaping - centre).T / np.sqrt(len(shaping)))
    if g.rank < g.dimension:
        return Estimate(np.nan, np.nan)
    proposed = centre + rng.standard_normal(posterior.shape) @ g.cholesky.T
    at_posterior, at_proposed = (
        density.log_density(np.where(discrete_mask(density), x.round(), x)) - g.logpdf(x)
        for x in (posterior, proposed)
    )
    # An angle's density repeats along the line, but its mass is that of one turn.
    at_proposed[(np.abs(proposed[:, angle_mask(density)]) > np.pi).any(axis=1)] = -np.inf
    log_z = np.median(at_posterior)
    with np.errstate(all="ignore"):
        for _ in range(100):
            above, below = expit(at_proposed - log_z), expit(log_z - at_posterior)
            log_z += np.log(above.mean() / below.mean())
        # To first order, the relative errors of the two means add in quadrature.
        chained = mean_of(below.reshape(late.shape) / below.mean())
        error = np.hypot(chained.error, above.std() / above.mean() / np.sqrt(len(above)))
    return Estimate(float(log_z), float(error), chained.degrees_of_freedom)
