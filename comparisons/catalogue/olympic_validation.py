"""Which degree predicts best? Hold-out, 5-fold and leave-one-out on the Olympic data."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bayestwin.analytic import fit_regression
from bayestwin.analytic.distribution import Array
from bayestwin.analytic.least_squares import polynomial_least_squares
from bayestwin.analytic.regression import Regression
from bayestwin.analytic.validation import held_out_rmse, leave_p_out_scores
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.data import (
    DEGREES,
    NOISE_VARIANCES,
    OTHER,
    OTHER_NOISE,
    OTHER_PRIOR,
    PACE,
    PRIOR_VARIANCE,
    YEAR,
    olympic_basis,
    olympic_design,
)
from bayestwin.comparisons.catalogue.olympic_evidence import HIGHEST, fit, setting, twin
from bayestwin.comparisons.catalogue.psis import importance_sampled
from bayestwin.comparisons.catalogue.summaries import by_degree, if_healthy, worst_of
from bayestwin.comparisons.checks import Check, identity, within_error
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Layer, Line, Panel, Picture, Points, Table
from bayestwin.models.regression import sweep_model
from bayestwin.models.validation import Peaks

DEGREE = 2
ROWS = np.arange(len(YEAR))
TRAINING_ROWS = 20
SCHEMES = {
    "Hold-out": [ROWS[TRAINING_ROWS:]],
    "5-fold": [ROWS[first::5] for first in range(5)],
    "Leave-one-out": list(ROWS[:, None]),
}
# The twin's own statement of the schemes: a row for each fold, which marks the races in it.
MARKED = {
    "Hold-out": np.array([ROWS >= TRAINING_ROWS]),
    "5-fold": np.arange(5)[:, None] == ROWS % 5,
    "Leave-one-out": np.eye(len(ROWS), dtype=bool),
}
# Each way to fit, as σ² and α. Maximum likelihood is the peak under a flat prior, at any σ².
FITS = {
    **{f"posterior mean, σ² = {v}": (v, PRIOR_VARIANCE) for v in NOISE_VARIANCES},
    "maximum likelihood": (1.0, np.inf),
}


def build() -> Case:
    noise_variance = NOISE_VARIANCES[0]
    quadratic = fit(olympic_design(DEGREE), noise_variance)
    return Case(
        model=twin(DEGREE, noise_variance),
        claim={"w": quadratic.posterior},
        log_evidence=quadratic.log_evidence,
        statement=(
            "Validation scores a model on rows that it has not seen. Here leave-one-out has a "
            f"closed form, so at degree {DEGREE} it can test ArviZ's estimate from the draws "
            "(PSIS-LOO). Summed over every size of held-out set, validation is the evidence."
        ),
        model_math=[
            r"\mathbf{y} \sim \mathcal{N}(\Phi \mathbf{w}, \sigma^2 I), \quad "
            r"\mathbf{w} \sim \mathcal{N}(0, \alpha I)",
            r"\frac{1}{p(y_i \mid \mathbf{y}_{-i})} = "
            r"\mathrm{E}\left[\frac{1}{p(y_i \mid \mathbf{w})} \mid \mathbf{y}\right]",
        ],
        claim_math=[
            r"y_i \mid \mathbf{y}_{-i} \sim \mathcal{N}\left(y_i - "
            r"\frac{y_i - \phi_i^\top \mu_w}{1 - h_i}, \frac{\sigma^2}{1 - h_i}\right)",
            r"h_i = \phi_i^\top C_w \phi_i / \sigma^2",
            r"\log\, p(\mathbf{y}) = \sum_{p=1}^n \underset{|S| = p, \; i \in S}{\text{mean}} "
            r"\log\, p(y_i \mid \mathbf{y}_{-S})",
        ],
        analytic_source=[Regression.leave_one_out, held_out_rmse],
        model_source=[sweep_model],
        extras=extras,
    )


def extras(session: Session) -> Iterator[Check | Exhibit]:
    yield from validation_curves()
    yield from against_psis(session)
    yield from fong_and_holmes()


def posterior_mean(
    x: Array,
    y: Array,
    x_new: Array,
    *,
    degree: int,
    noise_variance: float,
    prior_variance: float = PRIOR_VARIANCE,
) -> Array:
    trained = fit_regression(
        olympic_design(degree, x), y, noise_variance=noise_variance, prior_variance=prior_variance
    )
    return olympic_design(degree, x_new) @ trained.posterior.mean


def error_curve(scheme: str, noise_variance: float, prior_variance: float) -> Array:
    """RMSE by degree."""
    method: Any = polynomial_least_squares
    if prior_variance < np.inf:
        method = partial(
            posterior_mean, noise_variance=noise_variance, prior_variance=prior_variance
        )
    folds = SCHEMES[scheme]
    return np.array([held_out_rmse(partial(method, degree=d), YEAR, PACE, folds) for d in DEGREES])


def error_curves(scheme: str) -> list[Array]:
    """RMSE by degree: for the posterior mean at each noise variance, then maximum likelihood."""
    return [error_curve(scheme, *variances) for variances in FITS.values()]


def against_the_twin(curves: dict[str, list[Array]]) -> Iterator[Check]:
    peaks = Peaks(YEAR, PACE, olympic_basis(HIGHEST))

    def compare(scheme: str, label: str, curve: Array, noise: float, prior: float) -> Check:
        twins_rmse = peaks.held_out_rmse(MARKED[scheme], noise_variance=noise, prior_variance=prior)
        return by_degree(f"{scheme} error at the twin's peak: {label}", curve, *twins_rmse)

    for scheme, shown in curves.items():
        for (label, variances), curve in zip(FITS.items(), shown, strict=True):
            yield compare(scheme, label, curve, *variances)
    other = OTHER_NOISE, OTHER_PRIOR
    yield compare("5-fold", f"posterior mean, {OTHER}", error_curve("5-fold", *other), *other)


def validation_curves() -> Iterator[Check | Exhibit]:
    curves = {scheme: error_curves(scheme) for scheme in SCHEMES}
    yield from against_the_twin(curves)
    fits = [[fit(olympic_design(d), v) for d in DEGREES] for v in NOISE_VARIANCES]
    yield identity(
        "Leave-one-out by formula equals refitting without each row, at every degree",
        [
            [np.sqrt(np.mean((PACE - each.leave_one_out().mean) ** 2)) for each in row]
            for row in fits
        ],
        curves["Leave-one-out"][:-1],
        condition=fits[0][-1].condition ** 2,
    )
    labels = list(FITS)
    panels = []
    for scheme, (first, second, likelihood) in curves.items():
        layers = [
            Line(DEGREES, first, "exact", labels[0]),
            Line(DEGREES, second, "exact", labels[1], dashed=True),
            Line(DEGREES, likelihood, "accent", labels[2]),
        ]
        panels.append(
            Panel("degree", "RMSE (min/km)", layers, scheme, y_limits=(0.1, 10), log_y=True)
        )
    yield Picture(
        f"Error on unseen rows. Hold-out trains on the first {TRAINING_ROWS} races and predicts "
        f"the last {len(ROWS) - TRAINING_ROWS}; each of the five folds takes every fifth race. "
        "Maximum likelihood runs off the top of the axes.",
        panels,
    )
    yield Table(
        "The degree with the least error.",
        ["scheme", "fit", "degree", "RMSE (min/km)"],
        [
            (scheme, label, int(np.nanargmin(curve)), np.nanmin(curve))
            for scheme in curves
            for label, curve in zip(labels, curves[scheme], strict=True)
        ],
    )


def against_psis(session: Session) -> Iterator[Check | Exhibit]:
    panels, unreliable = [], []
    for noise_variance in NOISE_VARIANCES:
        data = setting(DEGREE, noise_variance)
        draws = session.refit(data, 2000)
        exact = fit(olympic_design(DEGREE), noise_variance).leave_one_out().log_density
        estimate = importance_sampled(session.log_likelihood(draws, "y", data))
        rate = session.false_alarm_rate / (len(NOISE_VARIANCES) * len(ROWS))
        checks = [
            within_error(f"{year:.0f}", value, each.estimate, rate)
            for year, value, each in zip(YEAR, exact, estimate, strict=True)
            if each.reliable
        ]
        yield if_healthy(
            worst_of(f"PSIS-LOO where it is reliable, σ² = {noise_variance}", checks), draws
        )
        for year, value, each in zip(YEAR, exact, estimate, strict=True):
            if not each.reliable:
                unreliable.append(
                    (noise_variance, f"{year:.0f}", each.pareto_k, value, each.estimate.value)
                )
                name = f"PSIS-LOO for {year:.0f}, σ² = {noise_variance}"
                yield Check(name, "draws", "skipped", each.objection)
        layers: list[Layer] = [
            Points(YEAR, [each.pareto_k for each in estimate], "sampled", "each race"),
            Line(YEAR[[0, -1]], [0.7, 0.7], "other", "ArviZ warns above 0.7", dashed=True),
        ]
        panels.append(Panel("year", "Pareto k", layers, f"σ² = {noise_variance}"))
    yield Picture(
        "PSIS-LOO reweights the draws to stand in for a fit without one race. Pareto k is high "
        "where that fit is too different for reweighting to reach.",
        panels,
    )
    yield Table(
        "Leave-one-out log densities that were not compared. The closed form shows how far off "
        "the estimate is.",
        ["σ²", "race", "Pareto k", "exact", "PSIS-LOO"],
        unreliable,
    )


def fong_and_holmes() -> Iterator[Check | Exhibit]:
    design, pace = olympic_design(DEGREE)[::4], PACE[::4]
    for noise, prior in ((OTHER_NOISE, OTHER_PRIOR), (NOISE_VARIANCES[1], PRIOR_VARIANCE)):
        scores = leave_p_out_scores(design, pace, noise_variance=noise, prior_variance=prior)
        whole = fit_regression(design, pace, noise_variance=noise, prior_variance=prior)
        yield identity(
            "The leave-p-out scores sum to the log evidence"
            + f", at {OTHER}" * (prior != PRIOR_VARIANCE),
            scores.sum(),
            whole.log_evidence,
            condition=len(pace) * whole.condition,
        )
    p = np.arange(1, len(pace) + 1)
    layers: list[Layer] = [
        Points(p, scores, "exact", "mean leave-p-out score"),
        Line(p, scores.cumsum(), "exact", "running sum"),
        Line(p[[0, -1]], [whole.log_evidence] * 2, "other", "log evidence", dashed=True),
    ]
    yield Picture(
        f"Fong and Holmes (2020), on {len(pace)} races and all {2 ** len(pace) - 1} ways to leave "
        f"some out. The scores sum to {scores.sum():.4f}, and the log evidence is "
        f"{whole.log_evidence:.4f}. The last terms predict from little but the prior.",
        [Panel("rows left out, p", "log density", layers)],
    )
