"""Past the lectures: integrate over a Gaussian process's hyperparameters instead of fixing them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from bayestwin.analytic import Matern32, tune_gp
from bayestwin.analytic.gp import GaussianProcess
from bayestwin.analytic.gp_hyperparameters import Mixture, fit_gp_hyperparameters
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue import audit
from bayestwin.comparisons.catalogue.data import PACE, PACE_LABEL, YEAR
from bayestwin.comparisons.catalogue.drawing import curve, density, inputs
from bayestwin.comparisons.catalogue.summaries import worst_of
from bayestwin.comparisons.checks import Check, within_error
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Panel, Picture
from bayestwin.comparisons.words import as_bound
from bayestwin.models.gp_hyperparameters import gp_hyperparameters_model

X, Y, X_NEW = YEAR[3::3], PACE[3::3], np.array([1942.0, 2032.0])
MEAN, MEDIANS, LOG_SD = 3.5, (35.0, 0.7, 0.15), 0.4
NAMES = {"log_lengthscale": "log ℓ", "log_amplitude": "log s", "log_noise_sd": "log σ"}
SETTINGS: dict[str, Any] = {"mean": MEAN, "medians": MEDIANS, "log_sd": LOG_SD}


def build() -> Case:
    posterior = fit_gp_hyperparameters(X, Y, X_NEW, **SETTINGS)
    tuned = tune_gp(X, Y, Matern32(MEDIANS[1] ** 2, MEDIANS[0]), mean=MEAN).fit
    peak = audit.matern_peak(X, Y, tuned, {"mean": MEAN, "scale": 1.0})
    return Case(
        model=gp_hyperparameters_model(X, Y, X_NEW, **SETTINGS),
        claim={(*NAMES, "f"): posterior},
        log_evidence=posterior.log_evidence,
        statement=(
            f"{len(X)} Olympic races leave the length scale, amplitude and noise uncertain. Given "
            "them the prediction is Gaussian; over their posterior it is a mixture of Gaussians. "
            f"The exact side sums over a grid of {len(posterior.grid.nodes):,} settings, with an "
            f"error of at most about {as_bound(posterior.error)} sd."
        ),
        model_math=[
            r"f \sim \mathcal{GP}(m, k_\theta), \quad y_i \sim \mathcal{N}(f(x_i), \sigma^2)",
            r"k_\theta = s^2 (1 + \sqrt{3} r) e^{-\sqrt{3} r}, \quad r = |x - x'| / \ell",
            rf"\theta = \log (\ell, s, \sigma) \sim \mathcal{{N}}(\log {MEDIANS}, {LOG_SD}^2 I)",
        ],
        claim_math=[
            r"p(\theta \mid \mathbf{y}) \propto "
            r"\mathcal{N}(\mathbf{y}; m, C_\theta + \sigma^2 I) \, p(\theta)",
            r"p(\mathbf{f}_* \mid \mathbf{y}) = \int p(\mathbf{f}_* \mid \mathbf{y}, \theta) \, "
            r"p(\theta \mid \mathbf{y}) \, d\theta",
        ],
        analytic_source=[fit_gp_hyperparameters],
        model_source=[gp_hyperparameters_model],
        extras=partial(extras, posterior, tuned, peak),
        inputs=inputs("year", X_NEW, "f"),
    )


def extras(
    posterior: Mixture, tuned: GaussianProcess, peak: Check, session: Session
) -> Iterator[Check | Exhibit]:
    panels = []
    for i, (name, label) in enumerate(NAMES.items()):
        prior = curve(stats.norm(np.log(MEDIANS[i]), LOG_SD), "other", "prior")
        panels.append(
            Panel(label, "density", [*density(session.pooled(name), posterior.marginal(i)), prior])
        )
    yield Picture("The hyperparameters, before and after the data.", panels)

    mixed = [posterior.marginal(len(NAMES) + j) for j in range(len(X_NEW))]
    levels, f = (0.025, 0.25, 0.5, 0.75, 0.975), session.draws.posterior["f"]
    rate = session.false_alarm_rate / (len(levels) * len(X_NEW))
    checks = (
        within_error(
            f"the share of f({year:.0f}) below its {level:.1%} point",
            level,
            session.mean_of((f[..., j] < mixed[j].ppf(level)).astype(float)),
            rate,
            exact_error=posterior.error,
        )
        for j, year in enumerate(X_NEW)
        for level in levels
    )
    yield worst_of("Quantiles of the mixed predictive", checks)

    yield peak
    fixed = tuned.predict(X_NEW)
    panels = []
    for j, year in enumerate(X_NEW):
        single = curve(fixed.marginal(j), "accent", "one θ")
        panels.append(
            Panel(
                PACE_LABEL,
                "density",
                [*density(f[..., j].ravel(), mixed[j]), single],
                f"f({year:.0f})",
            )
        )
    yield Picture(
        f"The mixed predictive has an sd of {mixed[-1].std():.3f} in {X_NEW[-1]:.0f}. Fixing the "
        f"hyperparameters at the one θ of highest evidence gives {fixed.sd[-1]:.3f}.",
        panels,
    )
