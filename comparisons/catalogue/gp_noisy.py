"""A Gaussian process through noisy observations: the Olympic marathon again."""

from typing import Annotated

import numpy as np

from bayestwin.analytic import Matern32, fit_gp
from bayestwin.analytic.gp import GaussianProcess
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.data import NOISE_VARIANCES, PACE, YEAR, YEAR_GRID
from bayestwin.comparisons.catalogue.drawing import inputs, latent_and_noisy
from bayestwin.comparisons.catalogue.parameters import (
    KernelVariance,
    NoiseVariance,
    Range,
)
from bayestwin.models.gp import gp_model, joint_log_density

NEW_YEARS = np.linspace(1894, 2020, 15)
MEAN = 3.5


def build(
    variance: KernelVariance = 0.4,
    lengthscale: Annotated[float, Range("ℓ, the length scale in years", 1, 500)] = 45.0,
    noise_variance: NoiseVariance = NOISE_VARIANCES[1],
) -> Case:
    twin_kernel = {"kind": "matern32", "variance": variance, "lengthscale": lengthscale}
    kernel = Matern32(variance, lengthscale)
    fit = fit_gp(YEAR, PACE, kernel, noise_variance=noise_variance, mean=MEAN)
    bands = fit.predict_marginals(YEAR_GRID), fit.predict_marginals(YEAR_GRID, noisy=True)
    return Case(
        model=gp_model(
            YEAR, PACE, NEW_YEARS, twin_kernel, noise_variance=noise_variance, mean=MEAN
        ),
        claim={"f": fit.predict(NEW_YEARS), "y_new": fit.predict(NEW_YEARS, noisy=True)},
        log_evidence=fit.log_evidence,
        statement=(
            "With noise, the same formulas hold with C + σ²I in place of C, and the function no "
            "longer passes through the data. A new observation adds σ² once more."
        ),
        model_math=[
            r"f \sim \mathcal{GP}(m, k), \quad y_i \sim \mathcal{N}(f(x_i), \sigma^2)",
            r"k(x, x') = s^2 (1 + \sqrt{3} r) e^{-\sqrt{3} r}, \quad r = |x - x'| / \ell",
            rf"m = {MEAN}, \quad s^2 = {variance:g}, \quad \ell = {lengthscale:g}, \quad "
            rf"\sigma^2 = {noise_variance:g}",
        ],
        claim_math=[
            r"\mathrm{E}[\mathbf{f}_*] = "
            r"m + \mathbf{k}^\top (C + \sigma^2 I)^{-1} (\mathbf{y} - m)",
            r"\mathrm{cov}[\mathbf{f}_*] = "
            r"K_{**} - \mathbf{k}^\top (C + \sigma^2 I)^{-1} \mathbf{k}",
            r"\mathrm{cov}[\mathbf{y}_*] = \mathrm{cov}[\mathbf{f}_*] + \sigma^2 I",
            r"p(\mathbf{y}) = \mathcal{N}(\mathbf{y}; m, C + \sigma^2 I)",
        ],
        analytic_source=[GaussianProcess.predict, GaussianProcess._condition],
        model_source=[gp_model, joint_log_density],
        extras=lambda session: [latent_and_noisy(session, NEW_YEARS, *bands)],
        inputs=inputs("year", NEW_YEARS, "f", "y_new"),
    )
