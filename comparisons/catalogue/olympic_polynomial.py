"""The lecture's main example: a polynomial through the Olympic marathon's winning paces."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import numpy as np
from scipy import stats

from bayestwin.analytic import fit_regression
from bayestwin.analytic.bootstrap import bootstrap_weights
from bayestwin.analytic.least_squares import least_squares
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
from bayestwin.comparisons.catalogue.drawing import (
    band,
    inputs,
    latent_and_noisy,
    pace_panel,
    thinned,
)
from bayestwin.comparisons.catalogue.parameters import (
    NoiseVariance,
    PriorVariance,
    Range,
)
from bayestwin.comparisons.catalogue.summaries import worst_of
from bayestwin.comparisons.checks import Check, identity
from bayestwin.comparisons.density import density_checks
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Band, Exhibit, Layer, Line, Panel, Picture, Points
from bayestwin.models.regression import regression_model
from bayestwin.models.validation import Peaks

NEW_YEARS = np.linspace(1895, 2016, 12)
RESAMPLES = 1000


def build(
    degree: Annotated[int, Range("the highest power", 0, len(YEAR) - 1)] = 4,
    prior_variance: PriorVariance = PRIOR_VARIANCE,
    noise_variance: NoiseVariance = NOISE_VARIANCES[0],
) -> Case:
    variances: dict[str, Any] = {"prior_variance": prior_variance, "noise_variance": noise_variance}
    fit = fit_regression(olympic_design(degree), PACE, **variances)
    new = olympic_design(degree, NEW_YEARS)
    return Case(
        model=regression_model(YEAR, PACE, olympic_basis(degree), x_new=NEW_YEARS, **variances),
        claim={"w": fit.posterior, "f": fit.predict(new), "y_new": fit.predict(new, noisy=True)},
        log_evidence=fit.log_evidence,
        statement=(
            f"A polynomial of degree {degree} through the winning paces of {len(YEAR)} Olympic "
            "marathons, as Neil Lawrence compiled them. The weights w, the function f and a new "
            f"observation y_new at {len(NEW_YEARS)} years are each jointly Gaussian."
        ),
        model_math=[
            r"\mathbf{y} \sim \mathcal{N}(\Phi \mathbf{w}, \sigma^2 I), \quad "
            r"\mathbf{w} \sim \mathcal{N}(0, \alpha I)",
            r"\Phi_{ij} = z_i^j, \quad z = \frac{\text{year} - 1956}{64}",
            rf"\alpha = {prior_variance:g}, \quad \sigma^2 = {noise_variance:g}",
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
        extras=partial(extras, degree, fit),
        inputs=inputs("year", NEW_YEARS, "f", "y_new"),
    )


def extras(degree: int, fit: Regression, session: Session) -> Iterator[Check | Exhibit]:
    other = build(degree, OTHER_PRIOR, OTHER_NOISE)
    checks = density_checks(other.model, other.claim, other.log_evidence)
    yield worst_of(f"The same formulas at {OTHER}", checks)

    grid = olympic_design(degree, YEAR_GRID)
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
    yield from bootstrap(degree, fit, session.rng)


def bootstrap(degree: int, fit: Regression, rng: np.random.Generator) -> Iterator[Check | Exhibit]:
    design, grid = olympic_design(degree), olympic_design(degree, YEAR_GRID)
    resamples = rng.integers(len(YEAR), size=(RESAMPLES, len(YEAR)))
    weights = bootstrap_weights(design, PACE, resamples)

    name = "A bootstrap fit is the peak of the twin's likelihood, with rows counted as drawn"
    counts = np.bincount(resamples[0], minlength=len(YEAR))
    likelihood = Peaks(YEAR, PACE, olympic_basis(degree))
    peaks, conditions = likelihood.fits(counts, noise_variance=1.0, prior_variance=np.inf)
    if np.isfinite(peaks[-1]).all():
        yield identity(name, design @ weights[0], peaks[-1], condition=conditions[-1])
    else:
        yield Check(name, "identity", "skipped", "at this degree, a resample fixes no one peak")

    curves, latent = weights @ grid.T, fit.predict_marginals(grid)
    low, high = np.quantile(curves, stats.norm.cdf([-2, 2]), axis=0)
    ratio = np.median((high - low) / (4 * latent.sd))
    residuals = PACE - design @ least_squares(design, PACE)
    layers: list[Layer] = [
        Band(YEAR_GRID, low, high, "accent", "middle 95%"),
        Line(YEAR_GRID, curves[:20], "accent", "20 of the fits"),
    ]
    yield Picture(
        f"The bootstrap beside the posterior. It fits {RESAMPLES:,} resamples of the races by "
        f"least squares, and its band is typically {ratio:.2g} times as wide. It has no prior, and "
        f"takes the noise from the residuals, whose mean square is {np.mean(residuals**2):.2g}; "
        f"the posterior is told that σ² = {fit.noise_variance:g}.",
        [pace_panel("Posterior", *band(YEAR_GRID, latent)), pace_panel("Bootstrap", *layers)],
    )
