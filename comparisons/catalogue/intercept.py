"""The lecture's first posterior: an intercept, from one observation."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import stats

from bayestwin.analytic import Gaussian
from bayestwin.analytic.intercept import fit_intercept
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.drawing import density
from bayestwin.comparisons.catalogue.summaries import worst_of
from bayestwin.comparisons.checks import Check, identity
from bayestwin.comparisons.density import density_checks
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Line, Panel, Picture
from bayestwin.models.intercept import intercept_model

X, Y = np.array([2.0]), np.array([1.4])
SLOPE, PRIOR_VARIANCE, NOISE_VARIANCE = 0.5, 0.1, 0.05
SETTINGS = {"slope": SLOPE, "prior_variance": PRIOR_VARIANCE, "noise_variance": NOISE_VARIANCE}


def build() -> Case:
    posterior, log_evidence = fit_intercept(X, Y, **SETTINGS)
    return Case(
        model=intercept_model(X, Y, **SETTINGS),
        claim={"c": posterior},
        log_evidence=log_evidence,
        statement=(
            "A Gaussian prior times a Gaussian likelihood is Gaussian again, and completing the "
            "square finds its mean and variance. The slope is known; one point is observed."
        ),
        model_math=[
            r"y_i = m x_i + c + \epsilon_i, \quad \epsilon_i \sim \mathcal{N}(0, \sigma^2)",
            r"c \sim \mathcal{N}(0, \alpha)",
            rf"m = {SLOPE}, \quad \alpha = {PRIOR_VARIANCE}, \quad \sigma^2 = {NOISE_VARIANCE}",
            rf"x_1 = {X[0]:g}, \quad y_1 = {Y[0]:g}",
        ],
        claim_math=[
            r"c \mid \mathbf{y} \sim \mathcal{N}(\mu, \tau^2)",
            r"\tau^2 = \left(\frac{n}{\sigma^2} + \frac{1}{\alpha}\right)^{-1}",
            r"\mu = \frac{\tau^2}{\sigma^2} \sum_i (y_i - m x_i)",
        ],
        analytic_source=[fit_intercept],
        model_source=[intercept_model],
        extras=partial(extras, posterior, log_evidence),
    )


def extras(posterior: Gaussian, log_evidence: float, session: Session) -> Iterator[Check | Exhibit]:
    x, y = np.array([2.0, -0.7, 3.1, 4.5, 1.2]), np.array([1.4, 0.3, 1.7, 2.9, 0.8])
    several, evidence = fit_intercept(x, y, **SETTINGS)
    checks = density_checks(intercept_model(x, y, **SETTINGS), {"c": several}, evidence)
    yield worst_of(f"The same formulas with n = {len(y)}", checks)

    c = np.linspace(-1.0, 1.2, 221)
    prior = stats.norm.pdf(c, 0.0, np.sqrt(PRIOR_VARIANCE))
    likelihood = stats.norm.pdf(Y, SLOPE * X + c[:, None], np.sqrt(NOISE_VARIANCE)).prod(axis=1)
    exact = posterior.marginal(0)
    yield identity(
        "Posterior = likelihood × prior / evidence",
        exact.pdf(c),
        likelihood * prior / np.exp(log_evidence),
    )
    layers = [
        *density(session.pooled("c"), exact),
        Line(c, prior, "other", "prior", dashed=True),
        Line(c, likelihood, "accent", "likelihood", dashed=True),
    ]
    yield Picture(
        f"The Bayes update. The observation alone points to c = {(Y - SLOPE * X).mean():.2f} and "
        f"the prior to 0. The posterior lies between them, at {exact.mean():.3f}, and its sd of "
        f"{exact.std():.3f} is less than that of either.",
        [Panel("intercept c", "density", layers)],
    )
