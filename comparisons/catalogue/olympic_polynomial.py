"""The lecture's main example: a polynomial through the Olympic marathon's winning paces."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bayestwin.analytic import fit_regression
from bayestwin.analytic.regression import Regression, complete_the_square
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.data import (
    NOISE_VARIANCES,
    OTHER,
    OTHER_NOISE,
    OTHER_PRIOR,
    PACE,
    PRIOR_VARIANCE,
    YEAR,
    YEAR_GRID,
    olympic_basis,
    olympic_design,
)
from bayestwin.comparisons.catalogue.drawing import band, latent_and_noisy, pace_panel, thinned
from bayestwin.comparisons.catalogue.summaries import worst_of
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.density import density_checks
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Band, Exhibit, Layer, Line, Panel, Picture, Points
from bayestwin.models.regression import regression_model

DEGREE = 4
NEW_YEARS = np.linspace(1895, 2016, 12)
SETTINGS: dict[str, Any] = {"prior_variance": PRIOR_VARIANCE, "noise_variance": NOISE_VARIANCES[0]}


def build() -> Case:
    return at(**SETTINGS)


def at(**variances: Any) -> Case:
    fit = fit_regression(olympic_design(DEGREE), PACE, **variances)
    new = olympic_design(DEGREE, NEW_YEARS)
    return Case(
        model=regression_model(YEAR, PACE, olympic_basis(DEGREE), x_new=NEW_YEARS, **variances),
        claim={"w": fit.posterior, "f": fit.predict(new), "y_new": fit.predict(new, noisy=True)},
        log_evidence=fit.log_evidence,
        statement=(
            f"A polynomial of degree {DEGREE} through the winning paces of {len(YEAR)} Olympic "
            "marathons, as Neil Lawrence compiled them. The weights w, the function f and a new "
            f"observation y_new at {len(NEW_YEARS)} years are each jointly Gaussian."
        ),
        model_math=[
            r"\mathbf{y} \sim \mathcal{N}(\Phi \mathbf{w}, \sigma^2 I), \quad "
            r"\mathbf{w} \sim \mathcal{N}(0, \alpha I)",
            r"\Phi_{ij} = z_i^j, \quad z = \frac{\text{year} - 1956}{64}",
            rf"\alpha = {variances['prior_variance']:g}, \quad \sigma^2 = {fit.noise_variance}",
        ],
        claim_math=[
            r"C_w = \left(\frac{\Phi^\top \Phi}{\sigma^2} + \frac{I}{\alpha}\right)^{-1}, \quad "
            r"\mu_w = \frac{C_w \Phi^\top \mathbf{y}}{\sigma^2}",
            r"\mathbf{f}_* \sim \mathcal{N}(\Phi_* \mu_w, \Phi_* C_w \Phi_*^\top)",
            r"\mathbf{y}_* \sim \mathcal{N}(\Phi_* \mu_w, \Phi_* C_w \Phi_*^\top + \sigma^2 I)",
        ],
        analytic_source=[
            complete_the_square,
            vars(Regression)["posterior"].func,
            Regression.predict,
        ],
        model_source=[regression_model],
        extras=partial(extras, fit),
    )


def extras(fit: Regression, session: Session) -> Iterator[Check | Exhibit]:
    other = at(prior_variance=OTHER_PRIOR, noise_variance=OTHER_NOISE)
    checks = density_checks(other.model, other.claim, other.log_evidence)
    yield worst_of(f"The same formulas at {OTHER}", checks)

    grid = olympic_design(DEGREE, YEAR_GRID)
    exact = fit.posterior.sample(20, session.rng) @ grid.T
    sampled = thinned(session.pooled("w"), 20) @ grid.T
    yield Picture(
        "Functions from the posterior: each curve is one draw of the weights.",
        [
            pace_panel("Closed form", Line(YEAR_GRID, exact)),
            pace_panel("NUTS", Line(YEAR_GRID, sampled, "sampled")),
        ],
    )

    latent, noisy = fit.predict_marginals(grid), fit.predict_marginals(grid, noisy=True)
    yield latent_and_noisy(session, NEW_YEARS, latent, noisy)

    epistemic = latent.sd**2
    share = epistemic / noisy.sd**2
    bars = [
        *band(YEAR_GRID, noisy, "with aleatoric", "accent")[:1],
        *band(YEAR_GRID, latent, "epistemic"),
    ]
    layers: list[Layer] = [
        Band(YEAR_GRID, 0 * epistemic, noisy.sd**2 - epistemic, "accent", "aleatoric: σ²"),
        Band(YEAR_GRID, noisy.sd**2 - epistemic, noisy.sd**2, "exact", "epistemic: φᵀCφ"),
        Points(NEW_YEARS, session.pooled("y_new").var(axis=0), "sampled", "NUTS: total"),
    ]
    yield Picture(
        "The variance of a new observation has two parts. More data would shrink the epistemic "
        f"part, which is {share.min():.0%} of the total in {YEAR_GRID[share.argmin()]:.0f} and "
        f"{share.max():.0%} in {YEAR_GRID[share.argmax()]:.0f}. The aleatoric part would stay.",
        [pace_panel("Error bars", *bars), Panel("year", "variance (min²/km²)", layers, "Variance")],
    )
