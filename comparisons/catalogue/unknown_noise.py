"""Past the lectures: let the Olympic data say how noisy they are."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import stats

from bayestwin.analytic import Gaussian, fit_unknown_noise
from bayestwin.analytic.predictions import Marginals
from bayestwin.analytic.unknown_noise import UnknownNoise
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.data import (
    NOISE_VARIANCES,
    PACE,
    YEAR,
    YEAR_GRID,
    olympic_basis,
    olympic_design,
)
from bayestwin.comparisons.catalogue.drawing import band, density, error_bars, inputs, pace_panel
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Line, Panel, Picture
from bayestwin.models.unknown_noise import unknown_noise_model

DEGREE = 2
NEW_YEARS = np.array([1916.0, 1944.0, 2016.0])
RATIO, SHAPE, SCALE = 100.0, 3.0, 0.08
SETTINGS = {"prior_variance_ratio": RATIO, "noise_shape": SHAPE, "noise_scale": SCALE}


def build() -> Case:
    fit = fit_unknown_noise(olympic_design(DEGREE), PACE, **SETTINGS)
    return Case(
        model=unknown_noise_model(YEAR, PACE, NEW_YEARS, olympic_basis(DEGREE), **SETTINGS),
        claim={
            ("w", "noise_variance"): fit.posterior,
            "error": Gaussian(np.zeros(len(NEW_YEARS)), np.eye(len(NEW_YEARS))),
            "w": fit.posterior.weights,
            "y_new": fit.predict(olympic_design(DEGREE, NEW_YEARS), noisy=True),
        },
        log_evidence=fit.log_evidence,
        statement=(
            "If the noise variance has an inverse-gamma prior, and the weights' prior scales with "
            "it, the posterior has the same form. Integrating the noise out leaves Student t "
            "distributions for the weights and for new observations."
        ),
        model_math=[
            r"\sigma^2 \sim \text{InverseGamma}(a, b), \quad "
            r"\mathbf{w} \sim \mathcal{N}(0, v \sigma^2 I)",
            r"\mathbf{y} \sim \mathcal{N}(\Phi \mathbf{w}, \sigma^2 I)",
            rf"a = {SHAPE:g}, \quad b = {SCALE}, \quad v = {RATIO:g}",
        ],
        claim_math=[
            r"V = (\Phi^\top \Phi + I / v)^{-1}, \quad \mu = V \Phi^\top \mathbf{y}",
            r"a_n = a + \frac{n}{2}, \quad "
            r"b_n = b + \frac{\|\mathbf{y} - \Phi \mu\|^2 + \|\mu\|^2 / v}{2}",
            r"\sigma^2 \sim \text{InverseGamma}(a_n, b_n), \quad "
            r"\mathbf{w} \mid \sigma^2 \sim \mathcal{N}(\mu, \sigma^2 V)",
            r"\mathbf{y}_* \sim t_{2 a_n}\left(\Phi_* \mu, "
            r"\frac{b_n}{a_n} (\Phi_* V \Phi_*^\top + I)\right)",
            r"p(\mathbf{y}) = \frac{b^a \, \Gamma(a_n)}{b_n^{a_n} \, \Gamma(a)} "
            r"\frac{(2\pi)^{-n/2}}{|I + v \Phi^\top \Phi|^{1/2}}",
        ],
        analytic_source=[fit_unknown_noise, UnknownNoise.predict],
        model_source=[unknown_noise_model],
        extras=partial(extras, fit),
        inputs=inputs("year", NEW_YEARS, "error", "y_new"),
    )


def extras(fit: UnknownNoise, session: Session) -> Iterator[Exhibit]:
    noise = fit.posterior.noise_variance
    variance = np.linspace(0.002, 0.16, 200)
    prior = Line(
        variance, stats.invgamma.pdf(variance, SHAPE, scale=SCALE), "other", "prior", dashed=True
    )
    t = fit.predict(olympic_design(DEGREE, YEAR_GRID), noisy=True)
    freedom = t.degrees_of_freedom
    exact = band(YEAR_GRID, Marginals(t.core.mean, t.core.sd * stats.t.std(freedom)))
    low, high = noise.interval(0.95)
    yield Picture(
        f"With probability 0.95 the noise variance is between {low:.3f} and {high:.3f}; the "
        f"lecture's values are {NOISE_VARIANCES[0]} and {NOISE_VARIANCES[1]}. A new observation is "
        f"Student t with {freedom:g} degrees of freedom.",
        [
            Panel(
                "σ²",
                "density",
                [*density(session.pooled("noise_variance"), noise), prior],
                "Noise variance",
            ),
            pace_panel("A new observation", *exact, error_bars(NEW_YEARS, session.pooled("y_new"))),
        ],
    )
