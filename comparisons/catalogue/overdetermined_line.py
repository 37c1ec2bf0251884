"""No line passes through three points, but a model of the noise gives each a likelihood."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayestwin.analytic.least_squares import least_squares
from bayestwin.analytic.line import fit_line
from bayestwin.analytic.regression import Regression
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.drawing import band, cloud, thinned
from bayestwin.comparisons.catalogue.parameters import (
    NoiseVariance,
    PriorVariance,
)
from bayestwin.comparisons.catalogue.summaries import worst_of
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.density import density_checks
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Layer, Line, Panel, Picture, Points
from bayestwin.models.line import line_model

X, Y = np.array([1.0, 2.0, 3.0]), np.array([3.0, 2.5, 1.0])


def build(prior_variance: PriorVariance = 9.0, noise_variance: NoiseVariance = 0.09) -> Case:
    fit = fit_line(X, Y, prior_variance=prior_variance, noise_variance=noise_variance)
    return Case(
        model=line_model(X, Y, prior_variance=prior_variance, noise_variance=noise_variance),
        claim={("m", "c"): fit.posterior},
        log_evidence=fit.log_evidence,
        statement=(
            "Each pair of the three observations gives a different line. Allowing for Gaussian "
            "noise resolves the conflict, and the line of highest likelihood is then the "
            "least-squares line."
        ),
        model_math=[
            r"y_i \sim \mathcal{N}(m x_i + c, \sigma^2), \quad m, c \sim \mathcal{N}(0, \alpha)",
            rf"\alpha = {prior_variance:g}, \quad \sigma^2 = {noise_variance:g}",
        ],
        claim_math=[
            r"(m, c) \sim \mathcal{N}\left(\frac{C \Phi^\top \mathbf{y}}{\sigma^2}, C\right), "
            r"\quad \Phi = (\mathbf{x}, \mathbf{1})",
            r"C = \left(\frac{\Phi^\top \Phi}{\sigma^2} + \frac{I}{\alpha}\right)^{-1}",
            r"\text{arg max} \, p(\mathbf{y} \mid m, c) = "
            r"\text{arg min} \sum_i (y_i - m x_i - c)^2",
        ],
        analytic_source=[fit_line, least_squares],
        model_source=[line_model],
        extras=partial(extras, fit),
    )


def extras(fit: Regression, session: Session) -> Iterator[Check | Exhibit]:
    # Under a flat prior the twin's density is its likelihood, and a Gaussian peaks at its mean.
    flat = {"prior_variance": np.inf, "noise_variance": fit.noise_variance}
    best = least_squares(np.vander(X, 2), Y)
    peak = fit_line(X, Y, **flat).posterior
    checks = density_checks(line_model(X, Y, **flat), {("m", "c"): peak.like(best, peak.factor)})
    yield worst_of("Maximum likelihood is least squares", checks)

    x = np.linspace(0, 4, 41)
    design, data = np.vander(x, 2), Points(X, Y, label="data")
    draws = np.column_stack([session.pooled("m"), session.pooled("c")])
    pairs = [
        Line(x, design @ least_squares(np.vander(X[pair], 2), Y[pair]), "other", dashed=True)
        for pair in ([0, 1], [0, 2], [1, 2])
    ]
    posterior: list[Layer] = [
        Line(x, thinned(draws, 20) @ design.T, "sampled", "NUTS"),
        *band(x, fit.predict_marginals(design)),
        Line(x, design @ best, "accent", "least squares", dashed=True),
    ]
    yield Picture(
        "Any two observations fix a line that misses the third. The posterior weighs all three.",
        [
            Panel("x", "y", [*pairs, data], "A line for each pair", y_limits=(-1, 6)),
            Panel("x", "y", [*posterior, data], "With noise", y_limits=(-1, 6)),
        ],
    )
    least = Points(best[:1], best[1:], "accent", "least squares")
    yield Picture(
        f"The joint posterior of slope and intercept. Least squares gives ({best[0]:.2f}, "
        f"{best[1]:.2f}), and the prior moves the mean to ({fit.posterior.mean[0]:.2f}, "
        f"{fit.posterior.mean[1]:.2f}).",
        [Panel("slope m", "intercept c", [*cloud(draws, fit.posterior), least])],
    )
