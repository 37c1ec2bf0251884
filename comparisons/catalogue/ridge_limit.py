"""The posterior mean as a penalised fit, and what is left when the prior is taken away."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayestwin.analytic import Gaussian, fit_regression
from bayestwin.analytic.least_squares import least_squares, ridge
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.data import (
    NOISE_VARIANCES,
    PACE,
    YEAR,
    olympic_basis,
    olympic_design,
)
from bayestwin.comparisons.catalogue.summaries import worst_of
from bayestwin.comparisons.checks import Check, identity
from bayestwin.comparisons.density import density_checks
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Layer, Line, Panel, Picture, Points
from bayestwin.models.regression import regression_model

DEGREE, NOISE_VARIANCE = 4, NOISE_VARIANCES[1]


def posterior(prior_variance: float) -> Gaussian:
    design = olympic_design(DEGREE)
    return fit_regression(
        design, PACE, noise_variance=NOISE_VARIANCE, prior_variance=prior_variance
    ).posterior


def twin(prior_variance: float) -> Any:
    basis = olympic_basis(DEGREE)
    return regression_model(
        YEAR, PACE, basis, noise_variance=NOISE_VARIANCE, prior_variance=prior_variance
    )


def build() -> Case:
    return Case(
        model=twin(np.inf),
        claim={"w": posterior(np.inf)},
        statement=(
            "The posterior mean minimises the squared error plus a penalty on the weights, which "
            "is ridge regression. As the prior widens the penalty vanishes, and least squares is "
            "left. NUTS samples that limit, a flat prior, which has no evidence."
        ),
        model_math=[
            r"\mathbf{y} \sim \mathcal{N}(\Phi \mathbf{w}, \sigma^2 I), \quad "
            r"\mathbf{w} \sim \mathcal{N}(0, \alpha I)",
            rf"\sigma^2 = {NOISE_VARIANCE}, \quad \alpha \to \infty",
        ],
        claim_math=[
            r"\mu_w = \text{arg min} \; \|\mathbf{y} - \Phi \mathbf{w}\|^2 + "
            r"\frac{\sigma^2}{\alpha} \|\mathbf{w}\|^2",
            r"\mu_w \to (\Phi^\top \Phi)^{-1} \Phi^\top \mathbf{y}, \quad "
            r"C_w \to \sigma^2 (\Phi^\top \Phi)^{-1}",
        ],
        analytic_source=[ridge, least_squares],
        model_source=[regression_model],
        extras=extras,
    )


def extras(session: Session) -> Iterator[Check | Exhibit]:
    design = olympic_design(DEGREE)
    condition = float(np.linalg.cond(design))
    alphas = np.logspace(-4, 4, 41)
    means = np.array([posterior(alpha).mean for alpha in alphas])
    ridges = [ridge(design, PACE, NOISE_VARIANCE / alpha) for alpha in alphas]
    best = least_squares(design, PACE)
    yield identity(
        "The posterior mean is ridge regression with penalty σ²/α",
        means,
        ridges,
        condition=condition,
    )
    limits = [posterior(1e20).mean, posterior(np.inf).mean]
    yield identity(
        "As α grows, the posterior mean tends to least squares", limits, best, condition=condition
    )
    alpha = 0.05
    exact = posterior(alpha)
    peak = exact.like(ridge(design, PACE, NOISE_VARIANCE / alpha), exact.factor)
    yield worst_of(
        f"With α = {alpha}, the twin's density peaks at the ridge fit",
        density_checks(twin(alpha), {"w": peak}),
    )

    sampled = session.pooled("w").mean(axis=0)
    paths: list[Layer] = [
        Line(alphas, path, label="" if j else "posterior mean") for j, path in enumerate(means.T)
    ]
    paths.append(Points(np.full(len(best), alphas[-1]), sampled, "sampled", "NUTS, flat prior"))
    distance = np.linalg.norm(means - best, axis=1)
    slope = np.diff(np.log(distance[-2:]))[0] / np.diff(np.log(alphas[-2:]))[0]
    yield Picture(
        "A narrow prior holds every weight at 0, and a wide one lets it reach its least-squares "
        f"value. In the end the distance falls as α to the power {slope:.2f}.",
        [
            Panel("prior variance α", "weight", paths, f"The {len(best)} weights", log_x=True),
            Panel(
                "prior variance α",
                "distance",
                [Line(alphas, distance)],
                "From least squares",
                log_x=True,
                log_y=True,
            ),
        ],
    )
