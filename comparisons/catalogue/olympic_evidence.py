"""Which degree do the Olympic data support? The evidence, at every degree."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from bayestwin.analytic import fit_regression
from bayestwin.analytic.distribution import Array
from bayestwin.analytic.least_squares import polynomial_least_squares
from bayestwin.analytic.regression import Regression, complete_the_square
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.data import (
    DEGREES,
    NOISE_SOURCE,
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
from bayestwin.comparisons.catalogue.drawing import band, pace_panel
from bayestwin.comparisons.catalogue.summaries import by_degree, if_healthy, worst_of
from bayestwin.comparisons.checks import Check, identity, within_error
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Layer, Line, Panel, Picture, Points, Table
from bayestwin.models.regression import sweep_model
from bayestwin.models.validation import Peaks

HIGHEST = DEGREES[-1]


def fit(design: Array, noise_variance: float, prior_variance: float = PRIOR_VARIANCE) -> Regression:
    return fit_regression(
        design, PACE, noise_variance=noise_variance, prior_variance=prior_variance
    )


def twin(degree: int, noise_variance: float) -> Any:
    basis = olympic_basis(degree)
    return sweep_model(
        YEAR, PACE, basis, noise_variance=noise_variance, prior_variance=PRIOR_VARIANCE
    )


def build() -> Case:
    noise_variance = NOISE_VARIANCES[0]
    largest = fit(olympic_design(HIGHEST), noise_variance)
    return Case(
        model=twin(HIGHEST, noise_variance),
        claim={"w": largest.posterior},
        log_evidence=largest.log_evidence,
        statement=(
            "The evidence is the probability of the data with the weights integrated out. Unlike "
            "the maximum likelihood, it can fall as the model grows. NUTS samples degree "
            f"{HIGHEST}, which has a weight for every observation, and the twin's density checks "
            "the evidence at every degree and both noise variances."
        ),
        model_math=[
            r"\mathbf{y} \sim \mathcal{N}(\Phi \mathbf{w}, \sigma^2 I), \quad "
            r"\mathbf{w} \sim \mathcal{N}(0, \alpha I)",
            rf"\alpha = {PRIOR_VARIANCE:g}, \quad \sigma^2 = {noise_variance} "
            rf"\text{{ or }} {NOISE_VARIANCES[1]}",
        ],
        claim_math=[
            r"p(\mathbf{y}) = \int p(\mathbf{y} \mid \mathbf{w}) \, p(\mathbf{w}) \, d\mathbf{w} = "
            r"\mathcal{N}(\mathbf{y}; 0, K)",
            r"K = \alpha \Phi \Phi^\top + \sigma^2 I",
            r"\log\, p(\mathbf{y}) = -\frac{n}{2} \log\, 2\pi - \frac{1}{2} \log\, |K| - "
            r"\frac{1}{2} \mathbf{y}^\top K^{-1} \mathbf{y}",
        ],
        analytic_source=[complete_the_square, vars(Regression)["log_evidence"].fget],
        model_source=[sweep_model],
        extras=extras,
    )


def setting(degree: int, noise_variance: float) -> dict[str, Array]:
    """The twin's data for one model of the sweep."""
    return {"columns": np.array(degree + 1.0), "noise_sd": np.array(np.sqrt(noise_variance))}


def by_density(
    session: Session, evidence: Mapping[int, float], noise_variance: float, prior_variance: float
) -> Iterator[Check]:
    for degree, claimed in evidence.items():
        design = olympic_design(HIGHEST) * np.less_equal(DEGREES, degree)
        padded = fit(design, noise_variance, prior_variance)
        data = {**setting(degree, noise_variance), "prior_variance": np.array(prior_variance)}
        for check in session.density_checks({"w": padded.posterior}, claimed, data):
            yield replace(check, name=f"the {check.name} at degree {degree}")


def extras(session: Session) -> Iterator[Check | Exhibit]:
    other = {d: fit(olympic_design(d), OTHER_NOISE, OTHER_PRIOR).log_evidence for d in (2, HIGHEST)}
    yield worst_of(f"Evidence at {OTHER}", by_density(session, other, OTHER_NOISE, OTHER_PRIOR))

    panels, findings = [], []
    for noise_variance in NOISE_VARIANCES:
        evidence = np.array([fit(olympic_design(d), noise_variance).log_evidence for d in DEGREES])
        name = f"Evidence at degrees 0 to {HIGHEST}, σ² = {noise_variance}"
        claimed = dict(enumerate(evidence))
        yield worst_of(name, by_density(session, claimed, noise_variance, PRIOR_VARIANCE))

        best = int(evidence.argmax())
        data = setting(best, noise_variance)
        draws = session.refit(data, 1000)
        bridged = session.bridge(draws, data)
        name = f"Evidence by bridge sampling at degree {best}, σ² = {noise_variance}"
        rate = session.false_alarm_rate / len(NOISE_VARIANCES)
        yield if_healthy(within_error(name, evidence[best], bridged, rate, kind="evidence"), draws)

        layers: list[Layer] = [
            Line(DEGREES, evidence, label="exact"),
            Points([best], [bridged.value], "sampled", "bridge sampling, at the best degree"),
        ]
        limits = evidence[2:].min() - 2, evidence.max() + 1
        panels.append(
            Panel("degree", "log evidence", layers, f"σ² = {noise_variance}", y_limits=limits)
        )
        findings.append(
            (
                noise_variance,
                best,
                *evidence[[best, 0, 1, 2, HIGHEST]],
                int((np.diff(evidence) < 0).sum()),
            )
        )

    choices = " and ".join(f"degree {best} with σ² = {noise}" for noise, best, *_ in findings)
    yield Picture(
        f"The evidence prefers {choices}. {NOISE_SOURCE} Degrees 0 and 1 are below the axes, and "
        "in the table.",
        panels,
    )
    yield Table(
        "Log evidence, and how often it falls from one degree to the next.",
        [
            "σ²",
            "best degree",
            "at the best",
            "degree 0",
            "degree 1",
            "degree 2",
            f"degree {HIGHEST}",
            "falls",
        ],
        findings,
    )
    yield from overfitting()


def overfitting() -> Iterator[Check | Exhibit]:
    fits = np.array([polynomial_least_squares(YEAR, PACE, YEAR, degree=d) for d in DEGREES])
    rmse = np.sqrt(np.mean((fits - PACE) ** 2, axis=1))
    likelihood = Peaks(YEAR, PACE, olympic_basis(HIGHEST))
    peaks, conditions = likelihood.fits(
        np.ones(len(YEAR)), noise_variance=1.0, prior_variance=np.inf
    )
    yield by_degree("Least squares is the peak of the twin's likelihood", fits, peaks, conditions)
    yield identity(
        f"At degree {HIGHEST}, least squares passes through every point",
        fits[-1],
        PACE,
        condition=np.linalg.cond(chebvander((YEAR - YEAR[0]) / np.ptp(YEAR) * 2 - 1, HIGHEST)),
    )
    yield identity(
        "The maximum-likelihood fit never worsens with degree", rmse, np.minimum.accumulate(rmse)
    )

    degree, noise_variance = 16, NOISE_VARIANCES[1]
    bayes = fit(olympic_design(degree), noise_variance)
    curve = polynomial_least_squares(YEAR, PACE, YEAR_GRID, degree=degree)
    training = Line(DEGREES, rmse, "accent", "maximum likelihood")
    yield Picture(
        f"Maximum likelihood's error on its own data falls from {rmse[0]:.2f} to {rmse[-1]:.2f} "
        f"min/km, by bending to fit the noise. The posterior (σ² = {noise_variance}) has the same "
        "weights to use, and the prior restrains them.",
        [
            Panel("degree", "training RMSE (min/km)", [training], "Error on the training data"),
            pace_panel(
                f"Degree {degree}",
                *band(
                    YEAR_GRID,
                    bayes.predict_marginals(olympic_design(degree, YEAR_GRID)),
                    "posterior",
                ),
                Line(YEAR_GRID, curve, "accent", "maximum likelihood"),
            ),
        ],
    )
