"""Carbon dioxide at Mauna Loa: preprocess, fit a Gaussian process, and undo the preprocessing."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bayestwin.analytic import Matern32, fit_preprocessing, tune_gp
from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gp import GaussianProcess
from bayestwin.analytic.predictions import Marginals
from bayestwin.analytic.preprocessing import Preprocessing
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue import audit
from bayestwin.comparisons.catalogue.data import mauna_loa
from bayestwin.comparisons.catalogue.drawing import band, error_bars, inputs
from bayestwin.comparisons.checks import Check, identity
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Line, Panel, Picture, Points
from bayestwin.models.gp import gp_model, joint_log_density
from bayestwin.models.preprocessing import baseline

TIME, PPM = mauna_loa()
SEEN, LATER = (TIME > 1994) & (TIME < 2000), TIME > 2000
X, Y, X_NEW = TIME[SEEN], PPM[SEEN], TIME[LATER][2::3]
DEGREE, PERIOD, HARMONICS = 1, 1.0, 3


def build() -> Case:
    steps = fit_preprocessing(X, Y, trend_degree=DEGREE, period=PERIOD, harmonics=HARMONICS)
    gp = tune_gp(X, steps.apply(X, Y), Matern32()).fit
    chosen = gp.kernel.parameters
    return Case(
        model=gp_model(
            X,
            Y,
            X_NEW,
            {"kind": "matern32", **chosen},
            noise_variance=gp.noise_variance,
            preprocessing=steps.describe(),
        ),
        claim={
            "f": steps.undo_gaussian(X_NEW, gp.predict(X_NEW)),
            "y_new": steps.undo_gaussian(X_NEW, gp.predict(X_NEW, noisy=True)),
        },
        log_evidence=steps.undo_log_density(gp.log_evidence, len(Y)),
        statement=(
            "A stationary process with mean zero suits neither a trend nor a season. The closed "
            "form removes both, normalises, fits, and then undoes each step. The twin never "
            "transforms the data: the same steps are in its mean and kernel, in ppm. The data are "
            f"{len(Y)} monthly means of Keeling and Whorf's record, and the Matérn 3/2 kernel's "
            "values maximise the evidence."
        ),
        model_math=[
            r"f \sim \mathcal{GP}(b, \, a^2 k), \quad y_i \sim \mathcal{N}(f(x_i), a^2 \sigma^2)",
            r"b(x) = \text{trend}(x) + \text{season}(x) + \text{mean}",
            rf"a = {steps.scale:.3f}, \quad s^2 = {chosen['variance']:.3f}, \quad "
            rf"\ell = {chosen['lengthscale']:.3f}, \quad \sigma^2 = {gp.noise_variance:.3f}",
        ],
        claim_math=[
            r"z_i = \frac{y_i - b(x_i)}{a}, \quad \mathbf{z}_* \mid \mathbf{z} \sim "
            r"\mathcal{N}(\mu_z, C_z)",
            r"\mathbf{f}_* \sim \mathcal{N}(b(\mathbf{x}_*) + a \mu_z, \; a^2 C_z)",
            r"\log\, p(\mathbf{y}) = \log\, p(\mathbf{z}) - n \, \log\, a",
        ],
        analytic_source=[
            Preprocessing.baseline,
            Preprocessing.apply,
            Preprocessing.undo,
            Preprocessing.undo_gaussian,
            Preprocessing.undo_log_density,
        ],
        model_source=[gp_model, joint_log_density, baseline],
        extras=partial(extras, steps, gp, list(handed_numbers(steps, gp))),
        inputs=inputs("year", X_NEW, "f", "y_new"),
    )


def handed_numbers(steps: Preprocessing, gp: GaussianProcess) -> Iterator[Check]:
    """The twin is given the fitted steps and the tuned values, so it cannot vouch for them."""
    yield audit.removed_terms(steps.describe(), X, Y, X_NEW, DEGREE, PERIOD, HARMONICS)
    yield audit.matern_peak(X, Y, gp, steps.describe())
    # A period of 1 is also its own frequency.
    months = fit_preprocessing(12 * X, Y, trend_degree=2, period=12.0, harmonics=HARMONICS)
    check = audit.removed_terms(months.describe(), 12 * X, Y, 12 * X_NEW, 2, 12.0, HARMONICS)
    yield replace(check, name=f"{check.name}, in months and with a quadratic trend")


def extras(
    steps: Preprocessing, gp: GaussianProcess, handed: list[Check], session: Session
) -> Iterator[Check | Exhibit]:
    yield from handed
    z = steps.apply(X, Y)
    yield identity("Undoing the preprocessing returns the data", steps.undo(X, z), Y)
    yield identity(
        "The preprocessed data have mean 0 and variance 1",
        [z.mean(), z.var()],
        [0, 1],
        condition=Y.max() / steps.scale,
    )

    grid = np.linspace(X[0], TIME[-1], 400)
    trend = Line(X, steps.trend(X) + steps.mean, "other", "trend + mean", dashed=True)
    detrended = Y - steps.trend(X) - steps.mean
    season = Line(X, detrended - steps.scale * z, "other", "season")
    yield Picture(
        f"Before and after preprocessing. The sd falls from {Y.std():.2f} ppm to "
        f"{detrended.std():.2f} without the trend, and to {steps.scale:.2f} without the season. "
        "The process models what is left.",
        [
            Panel("year", "CO₂ (ppm)", [trend, Points(X, Y)], "As measured"),
            Panel("year", "CO₂ (ppm)", [season, Points(X, detrended)], "Trend and mean removed"),
            Panel(
                "year",
                "z",
                [*band(grid, gp.predict_marginals(grid)), Points(X, z)],
                "Season removed, normalised",
            ),
        ],
    )

    def forecast(x: Array) -> Marginals:
        return steps.undo_marginals(x, gp.predict_marginals(x, noisy=True))

    mean, sd = forecast(TIME[LATER])
    recent, shown = X > 1998, grid[grid > 1998]
    layers = [
        *band(shown, forecast(shown)),
        Points(X[recent], Y[recent], label="fitted data"),
        Points(TIME[LATER], PPM[LATER], "accent", "later data"),
        error_bars(X_NEW, session.pooled("y_new")),
    ]
    yield Picture(
        f"The forecast in ppm, with every step undone. Of the {LATER.sum()} later months, which "
        f"the fit did not see, {(np.abs(PPM[LATER] - mean) < 2 * sd).sum()} are within 2 sd. The "
        "band takes the trend and season as known.",
        [Panel("year", "CO₂ (ppm)", layers)],
    )
