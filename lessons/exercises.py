"""Each exercise's hints, from a nudge to nearly the answer, and any rule that its wording sets.

They are kept out of the lessons, so that a notebook does not show a hint before it is asked for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# A run's resolution falls as the square root of its length, so one that reaches this is twice as
# long as the 6% that "run length" asks for would need.
TWICE_AS_LONG = 0.06 / np.sqrt(2)
# "narrow ridge" allows four chains of length 3,000.
MOST_DRAWS = 4 * 3000
# In "funnel", x / exp(v / 2) has sd 1. This is over ten standard errors of its estimate.
SD_TOLERANCE = 0.05


@dataclass(frozen=True)
class Exercise:
    """`broken_rule` takes a result that agrees, and says why it does not count, if it does not."""

    hints: tuple[str, ...]
    broken_rule: Callable[[Any], str | None] = lambda result: None


def _too_long(result: Any) -> str | None:
    if result.resolution.variance >= TWICE_AS_LONG:
        return None
    return "The check agrees, but this run is more than twice as long as it needs to be."


def _too_many_draws(result: Any) -> str | None:
    sizes = result.draws.posterior.sizes
    if sizes["chain"] * sizes["draw"] <= MOST_DRAWS:
        return None
    return "The check agrees, but the exercise allows only four chains of length 3,000."


def _funnel_changed(result: Any) -> str | None:
    draws = result.draws.posterior
    if "x" in draws and abs((draws["x"] / np.exp(draws["v"] / 2)).std() - 1) < SD_TOLERANCE:
        return None
    return "The draws of v agree, but the model must still have an x whose sd is exp(v / 2)."


EXERCISES = {
    "shifted prior": Exercise(
        (
            "Expand the prior's term, −(c − 1)² / 2α. Which power of c has a new coefficient?",
            "The term in c² is as before, so the variance is right. The term in c gains 1/α.",
            "Add the prior's mean, divided by its variance, inside the brackets of `mean`.",
        )
    ),
    "run length": Exercise(
        (
            "Solve 10 / √ESS = 0.03 for the means, and 10 √(2 / ESS) = 0.06 for the variances.",
            "The caption of the autocorrelation plot gives each ESS per draw. Divide by it to get "
            "N, using the ESS of the squares for the variances.",
            "Take the larger of the two values of N, and divide it among the four chains.",
        ),
        _too_long,
    ),
    "narrow ridge": Exercise(
        (
            "A step must be no longer than the ridge is wide, and the path, size × steps, about as "
            "long as the ridge. The square roots of the eigenvalues of `far.covariance` give both.",
            "A mass matrix makes the ridge round, but `scale` was learned for the old ridge. Learn "
            "a new one from a short run of NUTS on `far_target`, with a size of 0.01.",
            "Pass the Cholesky factor of that run's covariance as `scale`, and choose size × steps "
            "near π/2, which is a quarter of an orbit.",
        ),
        _too_many_draws,
    ),
    "accept step": Exercise(
        (
            "Read `drift_and_jump`: the proposal is Gaussian. What are its mean and its sd?",
            "log q(b | a) is −|b − a − SIZE² / 2 × grad(a)|² / (2 SIZE²), plus a constant. The "
            "jump back uses the gradient at the new point, so the two q terms do not cancel.",
            "The log ratio is logp(new) − logp(x) + log q(x | new) − log q(new | x). Sum the "
            "squares with axis=1, to get one number for each chain.",
        )
    ),
    "evidence": Exercise(
        (
            "The evidence uses no fitted weights. Before seeing any data, what is the "
            "distribution of Φw plus noise?",
            "Its mean is zero. Its covariance has a row for each race: α Φ Φᵀ + σ² I.",
            "Call `stats.multivariate_normal.logpdf(PACE, cov=...)`, with α = 4 and σ² = 0.04.",
        )
    ),
    "units": Exercise(
        (
            "List what was divided by `scale` on the way in, and what is multiplied on the "
            "way out.",
            "If f = a z, what is the covariance of f in terms of that of z?",
        )
    ),
    "coin": Exercise(
        (
            "Write the likelihood as powers of p and of 1 − p.",
            "The density of Beta(a, b) has the powers a − 1 and b − 1.",
        )
    ),
    "counts": Exercise(
        (
            "The algebra is right. Compare `claim.mean()` with the mean of the counts.",
            "PyMC's `beta` is a rate. How is SciPy's `scale` related to a rate?",
        )
    ),
    "line": Exercise(
        (
            "A wider prior should matter less. Does it, in this formula?",
            "It is precisions that add. What is the precision of a prior whose sd is 3?",
        )
    ),
    "next point": Exercise(
        (
            "With endless data, this variance would fall to zero. Could you then predict exactly?",
            "`y_next` is the line plus independent noise, and their variances add.",
        )
    ),
    "unequal errors": Exercise(
        (
            "Suppose that one measurement has a huge error. How much should it move the mean?",
            "`y.mean()` counts all measurements alike. Weight each by its precision, 1 / error².",
        )
    ),
    "funnel": Exercise(
        (
            "See how `schools` makes θ from z when it is not centred.",
            "Let the sampler see a standard normal z of shape 5, whose scale does not depend on v.",
            'Make "x" a `pm.Deterministic`: z times the sd that x has now.',
        ),
        _funnel_changed,
    ),
    "conditional": Exercise(
        (
            "β appears in its own prior, and in the prior of each of the five rates.",
            "Write out the Gamma(3, β) density of one rate in full. Its factor in front is a "
            "constant for that rate, but is it a constant for β?",
            "Each rate multiplies the density of β by β³ exp(−β r). Collect the powers of β.",
        )
    ),
    "steps": Exercise(
        (
            "The step for β draws from your answer to the last exercise. For a rate, multiply its "
            "Gamma(3, β) prior by its Poisson likelihood, and collect the terms in r.",
            'Read the counts from `data["failures"]`, and not from `failures`: the check simulates '
            "new ones each time. `times` is fixed.",
            "A rate's shape gains its count, and β gains its time. The second argument of "
            "`rng.gamma` is a scale, so pass one over that sum.",
        )
    ),
    "mean field": Exercise(
        (
            "log q(λ) is the log joint density averaged over q(μ). Which of its terms contain μ?",
            "The average of (y − μ)² is not (y − E[μ])². What is the difference?",
            "Add `q_mu.var()` to each of the five squares.",
        )
    ),
}
