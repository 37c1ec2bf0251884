"""Each exercise's hints, from a nudge to nearly the answer, and the rules that its wording sets.

They are kept out of the lessons, so that a notebook does not show a hint before it is asked for.
"""

from dataclasses import dataclass

from bayestwin.comparisons.settings import QUICK
from bayestwin.lessons import rules, set_models
from bayestwin.lessons.rules import Rule, claims, rules_out, same_model

COARSELY = rules_out(QUICK.mean_resolution, QUICK.variance_resolution)


@dataclass(frozen=True)
class Exercise:
    hints: tuple[str, ...]
    rules: tuple[Rule, ...] = ()


EXERCISES = {
    "shifted prior": Exercise(
        (
            "Expand the prior's term, −(c − 1)² / 2α. Which power of c has a new coefficient?",
            "The term in c² is as before, so the variance is right. The term in c gains 1/α.",
            "Add the prior's mean, divided by its variance, inside the brackets of `mean`.",
        ),
        (claims("c"), same_model(set_models.shifted_prior)),
    ),
    "run length": Exercise(
        (
            "Solve 10 / √ESS = 0.03 for the means, and 10 √(2 / ESS) = 0.06 for the variances.",
            "The caption of the autocorrelation plot gives each ESS per draw. Divide by it to get "
            "N, using the ESS of the squares for the variances.",
            "Take the larger of the two values of N, and divide it among the four chains.",
        ),
        (same_model(set_models.run_length), rules_out(0.03, 0.06), rules.not_too_long),
    ),
    "narrow ridge": Exercise(
        (
            "Make the ridge round, as in the section on the mass matrix. The `scale` there was "
            "learned for the old ridge, so learn a new one from `far_target`. This ridge is "
            "narrower, and the warm-up needs a size of 0.01.",
            "Run `nuts` for 100 draws a chain. Pass the Cholesky factor of their covariance to "
            "`hmc` as `scale`.",
            "On a round target an orbit takes a time of 2π, and a quarter of one reaches an "
            "independent point. Choose size × steps near π/2, with a size below 1.",
        ),
        (rules.few_draws, COARSELY),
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
        ),
        (rules.has_evidence, same_model(set_models.evidence)),
    ),
    "units": Exercise(
        (
            "List what was divided by `scale` on the way in, and what is multiplied on the "
            "way out.",
            "If f = a z, what is the covariance of f in terms of that of z?",
        ),
        (claims("f_new"), same_model(set_models.units)),
    ),
    "coin": Exercise(
        (
            "Write the likelihood as powers of p and of 1 − p.",
            "The density of Beta(a, b) has the powers a − 1 and b − 1.",
        ),
        (claims("p"), same_model(set_models.coin)),
    ),
    "counts": Exercise(
        (
            "The algebra is right. Compare `claim.mean()` with the mean of the counts.",
            "PyMC's `beta` is a rate. How is SciPy's `scale` related to a rate?",
        ),
        (claims("intensity"), same_model(set_models.counts)),
    ),
    "line": Exercise(
        (
            "A wider prior should matter less. Does it, in this formula?",
            "It is precisions that add. What is the precision of a prior whose sd is 3?",
        ),
        (claims("w"), same_model(set_models.line)),
    ),
    "next point": Exercise(
        (
            "With endless data, this variance would fall to zero. Could you then predict exactly?",
            "`y_next` is the line plus independent noise, and their variances add.",
        ),
        (claims("y_next"), same_model(set_models.next_point)),
    ),
    "unequal errors": Exercise(
        (
            "Suppose that one measurement has a huge error. How much should it move the mean?",
            "`y.mean()` counts all measurements alike. Weight each by its precision, 1 / error².",
        ),
        (claims("mu"), same_model(set_models.unequal_errors)),
    ),
    "funnel": Exercise(
        (
            "See how `schools` makes θ from z when it is not centred.",
            "Let the sampler see a standard normal z of shape 5, whose scale does not depend on v.",
            'Make "x" a `pm.Deterministic`: z times the sd that x has now.',
        ),
        (same_model(set_models.funnel), COARSELY),
    ),
    "conditional": Exercise(
        (
            "β appears in its own prior, and in the prior of each of the five rates.",
            "Write out the Gamma(3, β) density of one rate in full. Its factor in front is a "
            "constant for that rate, but is it a constant for β?",
            "Each rate multiplies the density of β by β³ exp(−β r). Collect the powers of β.",
        ),
        (claims("beta"), same_model(set_models.machines)),
    ),
    "steps": Exercise(
        (
            "The step for β draws from your answer to the last exercise. For a rate, multiply its "
            "Gamma(3, β) prior by its Poisson likelihood, and collect the terms in r.",
            'Read the counts from `data["failures"]`, and not from `failures`: the check simulates '
            "new ones each time. `times` is fixed.",
            "A rate's shape gains its count, and β gains its time. The second argument of "
            "`rng.gamma` is a scale, so pass one over that sum.",
        ),
        (rules.updates("rates", "beta"), same_model(set_models.machines)),
    ),
    "mean field": Exercise(
        (
            "log q(λ) is the log joint density averaged over q(μ). Which of its terms contain μ?",
            "The average of (y − μ)² is not (y − E[μ])². What is the difference?",
            "Add `q_mu.var()` to each of the five squares.",
        ),
        (claims("mu", "lam"), same_model(set_models.mean_field)),
    ),
}
