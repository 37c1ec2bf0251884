"""One model seen two ways: a prior on weights, or a prior on functions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bayestwin.analytic import BasisKernel, RadialBasis, fit_gp, fit_regression
from bayestwin.analytic.gp import GaussianProcess
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.data import NOISE_VARIANCES, PACE, PACE_LABEL, YEAR, YEAR_GRID
from bayestwin.comparisons.catalogue.drawing import band, error_bars, inputs, pace_panel
from bayestwin.comparisons.checks import Check, identity
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Line, Panel, Picture
from bayestwin.models.regression import regression_model

CENTRES, WIDTH = np.linspace(1890, 2020, 6), 26.0
BASIS = RadialBasis(CENTRES, WIDTH)
TWIN_BASIS = {"kind": "radial", "centres": CENTRES, "width": WIDTH}
NEW_YEARS = np.linspace(1894, 2018, 9)
ALPHA, NOISE_VARIANCE = 4.0, NOISE_VARIANCES[1]
SETTINGS: dict[str, Any] = {"prior_variance": ALPHA, "noise_variance": NOISE_VARIANCE}


def build() -> Case:
    gp = fit_gp(YEAR, PACE, BasisKernel(BASIS, ALPHA), noise_variance=NOISE_VARIANCE)
    return Case(
        model=regression_model(YEAR, PACE, TWIN_BASIS, x_new=NEW_YEARS, **SETTINGS),
        claim={"f": gp.predict(NEW_YEARS), "y_new": gp.predict(NEW_YEARS, noisy=True)},
        log_evidence=gp.log_evidence,
        statement=(
            "Regression on a basis is a Gaussian process whose kernel is the basis's inner "
            "product. The closed form here is the process, which has no weights. The twin has "
            f"{len(CENTRES)} weights on radial basis functions, and no kernel."
        ),
        model_math=[
            r"f(x) = \phi(x)^\top \mathbf{w}, \quad \mathbf{w} \sim \mathcal{N}(0, \alpha I), "
            r"\quad y_i \sim \mathcal{N}(f(x_i), \sigma^2)",
            r"\phi_j(x) = \exp\left(-\frac{(x - c_j)^2}{2 \ell^2}\right)",
            rf"\alpha = {ALPHA:g}, \quad \sigma^2 = {NOISE_VARIANCE}, \quad \ell = {WIDTH:g}",
        ],
        claim_math=[
            r"k(x, x') = \alpha \, \phi(x)^\top \phi(x')",
            r"\mathbf{k}^\top (C + \sigma^2 I)^{-1} \mathbf{y} = \Phi_* \mu_w",
            r"K_{**} - \mathbf{k}^\top (C + \sigma^2 I)^{-1} \mathbf{k} = \Phi_* C_w \Phi_*^\top",
        ],
        analytic_source=[BasisKernel.between, GaussianProcess.predict, GaussianProcess._condition],
        model_source=[regression_model],
        extras=partial(extras, gp),
        inputs=inputs("year", NEW_YEARS, "f", "y_new"),
    )


def extras(gp: GaussianProcess, session: Session) -> Iterator[Check | Exhibit]:
    regression = fit_regression(BASIS(YEAR), PACE, **SETTINGS)
    functions, weights = gp.predict(NEW_YEARS), regression.predict(BASIS(NEW_YEARS))
    condition = float(np.linalg.cond(gp.lower)) ** 2
    for name, left, right in (
        ("predictive mean", functions.mean, weights.mean),
        ("predictive covariance", functions.covariance, weights.covariance),
        ("evidence", gp.log_evidence, regression.log_evidence),
    ):
        yield identity(
            f"Weight space and function space give the same {name}",
            left,
            right,
            condition=condition,
        )

    parts = Line(
        YEAR_GRID,
        (BASIS(YEAR_GRID) * regression.posterior.mean).T,
        "other",
        "each weighted basis function",
    )
    total = Line(YEAR_GRID, BASIS(YEAR_GRID) @ regression.posterior.mean, label="their sum")
    exact, bars = (
        band(YEAR_GRID, gp.predict_marginals(YEAR_GRID)),
        error_bars(NEW_YEARS, session.pooled("f")),
    )
    yield Picture(
        "On the left the mean is built from weighted basis functions. On the right the band comes "
        "from the kernel alone, and the error bars from NUTS's draws of the weights.",
        [
            Panel("year", PACE_LABEL, [parts, total], "Weight space"),
            pace_panel("Function space", *exact, bars),
        ],
    )
