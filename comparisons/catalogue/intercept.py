"""The lecture's first posterior: an intercept, from one observation."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np
from scipy import stats

from bayestwin.analytic import Gaussian
from bayestwin.analytic.intercept import fit_intercept
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.drawing import density
from bayestwin.comparisons.catalogue.parameters import (
    Range,
)
from bayestwin.comparisons.catalogue.summaries import worst_of
from bayestwin.comparisons.checks import Check, identity
from bayestwin.comparisons.density import density_checks
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Line, Panel, Picture
from bayestwin.models.intercept import intercept_model

X, Y = np.array([2.0]), np.array([1.4])


def build(
    slope: Annotated[float, Range("m, the known slope", -10, 10)] = 0.5,
    prior_variance: Annotated[float, Range("α, the prior variance of c", 1e-3, 100)] = 0.1,
    noise_variance: Annotated[float, Range("σ², the variance of the noise", 1e-3, 100)] = 0.05,
) -> Case:
    given = {"slope": slope, "prior_variance": prior_variance, "noise_variance": noise_variance}
    posterior, log_evidence = fit_intercept(X, Y, **given)
    return Case(
        model=intercept_model(X, Y, **given),
        claim={"c": posterior},
        log_evidence=log_evidence,
        statement=(
            "A Gaussian prior times a Gaussian likelihood is Gaussian again, and completing the "
            "square finds its mean and variance. The slope is known; one point is observed."
        ),
        model_math=[
            r"y_i = m x_i + c + \epsilon_i, \quad \epsilon_i \sim \mathcal{N}(0, \sigma^2)",
            r"c \sim \mathcal{N}(0, \alpha)",
            rf"m = {slope:g}, \quad \alpha = {prior_variance:g}, \quad "
            rf"\sigma^2 = {noise_variance:g}",
            rf"x_1 = {X[0]:g}, \quad y_1 = {Y[0]:g}",
        ],
        claim_math=[
            r"c \mid \mathbf{y} \sim \mathcal{N}(\mu, \tau^2)",
            r"\tau^2 = \left(\frac{n}{\sigma^2} + \frac{1}{\alpha}\right)^{-1}",
            r"\mu = \frac{\tau^2}{\sigma^2} \sum_i (y_i - m x_i)",
        ],
        analytic_source=[fit_intercept],
        model_source=[intercept_model],
        extras=partial(extras, given, posterior, log_evidence),
    )


def extras(
    given: dict[str, float], posterior: Gaussian, log_evidence: float, session: Session
) -> Iterator[Check | Exhibit]:
    x, y = np.array([2.0, -0.7, 3.1, 4.5, 1.2]), np.array([1.4, 0.3, 1.7, 2.9, 0.8])
    several, evidence = fit_intercept(x, y, **given)
    checks = density_checks(intercept_model(x, y, **given), {"c": several}, evidence)
    yield worst_of(f"The same formulas with n = {len(y)}", checks)

    alone, exact = Y[0] - given["slope"] * X[0], posterior.marginal(0)
    prior_sd, noise_sd = np.sqrt([given["prior_variance"], given["noise_variance"]])
    reach = np.linspace(-3.3, 3.3, 101)
    c = np.union1d(prior_sd * reach, alone + noise_sd * reach)
    prior = stats.norm.pdf(c, 0.0, prior_sd)
    likelihood = stats.norm.pdf(Y[0], given["slope"] * X[0] + c, noise_sd)
    # In logs, since each factor underflows where the prior and the observation are far apart.
    near = exact.mean() + exact.std() * reach
    terms = stats.norm.logpdf(near, 0.0, prior_sd) + stats.norm.logpdf(near, alone, noise_sd)
    yield identity(
        "Posterior = likelihood × prior / evidence", exact.logpdf(near) + log_evidence, terms
    )
    layers = [
        *density(session.pooled("c"), exact),
        Line(c, prior, "other", "prior", dashed=True),
        Line(c, likelihood, "accent", "likelihood", dashed=True),
    ]
    yield Picture(
        f"The Bayes update. The observation alone points to c = {alone:.2f} and "
        f"the prior to 0. The posterior lies between them, at {exact.mean():.3f}, and its sd of "
        f"{exact.std():.3f} is less than that of either.",
        [Panel("intercept c", "density", layers)],
    )
