"""The 1904 marathon was far slower than the trend. Heavy-tailed noise lets a fit discount it."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np

from bayestwin.analytic import Gaussian, fit_regression
from bayestwin.analytic.predictions import Marginals
from bayestwin.analytic.quadrature import Quadrature
from bayestwin.analytic.student_t_noise import fit_student_t_noise
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.data import (
    OTHER_PRIOR,
    PACE,
    PRIOR_VARIANCE,
    YEAR,
    YEAR_GRID,
    olympic_basis,
    olympic_design,
)
from bayestwin.comparisons.catalogue.drawing import band, error_bars, pace_panel
from bayestwin.comparisons.catalogue.parameters import (
    Range,
)
from bayestwin.comparisons.catalogue.summaries import worst_of
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.density import density_checks
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Line, Picture
from bayestwin.comparisons.words import as_bound
from bayestwin.models.student_t_noise import student_t_model

DEGREE = 2


def build(
    degrees_of_freedom: Annotated[
        float, Range("ν; the fewer, the heavier the tails", 2, 100)
    ] = 4.0,
    noise_scale: Annotated[float, Range("s, the scale of the noise", 0.05, 1)] = 0.1,
) -> Case:
    given = {
        "degrees_of_freedom": degrees_of_freedom,
        "noise_scale": noise_scale,
        "prior_variance": PRIOR_VARIANCE,
    }
    posterior = fit_student_t_noise(olympic_design(DEGREE), PACE, **given)
    return Case(
        model=student_t_model(YEAR, PACE, olympic_basis(DEGREE), **given),
        claim={"w": posterior},
        log_evidence=posterior.log_normaliser,
        statement=(
            "With Student t noise the square cannot be completed, and there is no closed form. "
            f"The exact side is a sum over a grid of {len(posterior.nodes):,} sets of weights. Its "
            f"error is at most about {as_bound(posterior.error)} sd, and the checks allow for that."
        ),
        model_math=[
            r"y_i = \phi_i^\top \mathbf{w} + s \epsilon_i, \quad \epsilon_i \sim t_\nu, \quad "
            r"\mathbf{w} \sim \mathcal{N}(0, \alpha I)",
            rf"\nu = {degrees_of_freedom:g}, \quad s = {noise_scale:g}, \quad "
            rf"\alpha = {PRIOR_VARIANCE:g}",
        ],
        claim_math=[
            r"p(\mathbf{w} \mid \mathbf{y}) \propto p(\mathbf{w}) \prod_i \left(1 + "
            r"\frac{(y_i - \phi_i^\top \mathbf{w})^2}{\nu s^2}\right)^{-(\nu + 1)/2}",
            r"p(\mathbf{y}) \approx \sum_g p(\mathbf{y}, \mathbf{w}_g) \, \Delta \mathbf{w}",
        ],
        analytic_source=[fit_student_t_noise],
        model_source=[student_t_model],
        extras=partial(extras, posterior, noise_scale),
    )


def extras(
    posterior: Quadrature, noise_scale: float, session: Session
) -> Iterator[Check | Exhibit]:
    other = {"degrees_of_freedom": 6.5, "noise_scale": 0.23, "prior_variance": OTHER_PRIOR}
    line = fit_student_t_noise(olympic_design(1), PACE, **other)
    model = student_t_model(YEAR, PACE, olympic_basis(1), **other)
    checks = density_checks(model, {"w": line}, line.log_normaliser)
    yield worst_of(f"The same sum for a line, at α = {OTHER_PRIOR}", checks)

    grid, design = olympic_design(DEGREE, YEAR_GRID), olympic_design(DEGREE)
    moments = Gaussian(posterior.mean, posterior.covariance).linear(grid)
    gaussian = fit_regression(
        design, PACE, noise_variance=noise_scale**2, prior_variance=PRIOR_VARIANCE
    )
    residuals = PACE - design @ posterior.mean
    worst = np.abs(residuals).argmax()
    pull = design[worst] @ (gaussian.posterior.mean - posterior.mean)
    yield Picture(
        f"The {YEAR[worst]:.0f} race is {residuals[worst] / noise_scale:.1f} noise scales from "
        f"the Student t fit. Gaussian noise of the same scale moves the curve there by "
        f"{pull:.2f} min/km, and has a log evidence of {gaussian.log_evidence:.1f} against "
        f"{posterior.log_normaliser:.1f}.",
        [
            pace_panel(
                "",
                *band(YEAR_GRID, Marginals(moments.mean, moments.sd), "Student t noise"),
                Line(
                    YEAR_GRID,
                    grid @ gaussian.posterior.mean,
                    "accent",
                    "Gaussian noise: mean",
                    dashed=True,
                ),
                error_bars(YEAR_GRID[10::12], session.pooled("w") @ grid[10::12].T),
            )
        ],
    )
