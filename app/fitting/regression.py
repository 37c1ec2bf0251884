"""Polynomial regression on a user's data."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayestwin.analytic import PolynomialBasis, tune_regression
from bayestwin.analytic.distribution import Array
from bayestwin.analytic.normals import Normals
from bayestwin.analytic.predictions import LeaveOneOut
from bayestwin.analytic.regression import Regression, complete_the_square
from bayestwin.analytic.spectral import SpectralRegression, Spectrum
from bayestwin.analytic.tuning import TunedRegression
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check, identity
from bayestwin.fitting import degree as degrees
from bayestwin.fitting.fitted import (
    Fitted,
    Observations,
    choice,
    delivered,
    places,
    plug_in_coverage,
)
from bayestwin.fitting.regression_integrated import integrated_regression
from bayestwin.fitting.regression_request import MODEL, POSTERIOR, RegressionRequest, as_typed

MOST_ROWS, MOST_WEIGHTS, MOST_CELLS = 1_000_000, 200, 20_000_000


class Tried(NamedTuple):
    """What the search found at one degree."""

    log_evidence: float
    values: Mapping[str, float]
    at_limit: tuple[str, ...]
    spectrum: Spectrum
    digits_lost: float

    @classmethod
    def of(cls, tuned: TunedRegression) -> "Tried":
        values = {"noise_variance": tuned.noise_variance, "prior_variance": tuned.prior_variance}
        fit, spectrum = tuned.fit, Spectrum.of(tuned.fit.compressed)
        return cls(fit.log_evidence, values, tuned.at_limit, spectrum, fit.digits_lost)


def fit_polynomial(data: Observations, asked: RegressionRequest, integrate: bool = True) -> Fitted:
    """Unless its variance is given, the prior is centred on y's mean. With both variances given,
    nothing is integrated out, and a degree that was left out is chosen as in the lectures."""
    count, inputs = data.x.shape
    low, high = asked.x_range or (data.x.min(axis=0).tolist(), data.x.max(axis=0).tolist())
    most = min(MOST_WEIGHTS, MOST_CELLS // count)
    if count > MOST_ROWS or 1 + (asked.degree or 0) * inputs > most:
        raise ValueError(
            f"{count:,} rows with {1 + (asked.degree or 0) * inputs} weights is past the limit of "
            f"{MOST_ROWS:,} rows, {MOST_WEIGHTS} weights and {MOST_CELLS:,} rows × weights: "
            "fit a sample of the rows, or a lower degree."
        )
    given = asked.variances
    mean = 0.0 if "prior_variance" in given else float(data.y.mean())

    def tune(degree: int) -> TunedRegression:
        design = PolynomialBasis(degree, low, high)(data.x)
        with warnings.catch_warnings(action="ignore"):  # The choices mention lost digits.
            return tune_regression(design, data.y - mean, **given)

    if asked.degree is not None:
        candidates = [asked.degree]
    elif given.get("prior_variance") == np.inf:
        raise ValueError("A flat prior has no evidence to choose a degree by: give the degree.")
    else:
        distinct = max(len(np.unique(column)) for column in data.x.T)
        top = min(26 if count <= 10_000 else 12, distinct - 1, (min(count, most) - 1) // inputs)
        candidates = list(range(top + 1))
    tried = {d: Tried.of(tune(d)) for d in candidates}
    evidence = np.array([each.log_evidence for each in tried.values()])
    degree = degrees.most_probable(evidence) if asked.degree is None else asked.degree

    # With no residual and rows to spare, the noise's posterior would sink into round-off.
    no_residual = "noise_variance" in tried[degree].at_limit and count > 1 + degree * inputs
    exact_fit = no_residual or np.ptp(data.y) == 0
    if integrate and len(given) < 2 and not exact_fit:
        models = {
            d: SpectralRegression(PolynomialBasis(d, low, high), mean, count, each.spectrum)
            for d, each in tried.items()
        }
        fitted = integrated_regression(data, asked, models, lambda d: tune(d).fit)
    else:
        fitted = _plug_in(
            data, asked, PolynomialBasis(degree, low, high), mean, tune(degree), tried
        )
        fitted = replace(fitted, exact_fit=bool(exact_fit and "noise_variance" not in given))
        if asked.degree is None:
            choices = [degrees.reason(evidence), *fitted.choices]
            fitted = replace(fitted, choices=choices, exhibits=[degrees.picture(evidence)])

    choices = [choice("degree", str(degree), True)] * (
        asked.degree is not None and not asked.linear
    )
    ends = zip(data.x_names, *np.broadcast_arrays(low, high, np.ones(inputs))[:2], strict=True)
    ranges = "; ".join(f"{name} from {a:.8g} to {b:.8g}" for name, a, b in ends)
    centre = "" if "prior_variance" in given else f", the mean of {data.y_label}"
    source = "as given" if asked.x_range else "from the ends of the data"
    choices += [
        *fitted.choices,
        f"Prior mean of the function: {mean:.6g}{centre}.",
        f"Mapped to [−1, 1], {source}: {ranges}.",
    ]
    if (lost := tried[fitted.values["degree"]].digits_lost) > 9:
        choices.append(f"Round-off may have cost {min(lost, 16):.0f} of 16 digits.")
    values = {**fitted.values, "prior_mean": mean, "x_low": low, "x_high": high}
    return replace(fitted, choices=choices, values=values)


def _plug_in(
    data: Observations,
    asked: RegressionRequest,
    basis: PolynomialBasis,
    mean: float,
    tuned: TunedRegression,
    tried: Mapping[int, Tried],
) -> Fitted:
    fit, given, values = tuned.fit, asked.variances, Tried.of(tuned).values
    weights, left_out = fit.posterior, fit.leave_one_out()
    choices = [choice(n, f"{values[n]:.6g}", n in given, n in tuned.at_limit) for n in values]
    spare = max(len(data.y) - weights.dimension, 1)
    if fit.prior is None and "noise_variance" not in given:
        choices[0] = (
            f"Noise variance: {tuned.noise_variance:.6g}, the residual sum of squares over its"
            f" {spare:,} degrees of freedom."
        )
    matrix = basis.raw_powers(data.x.shape[1])
    with np.errstate(all="ignore"):
        coefficients = Normals.single(
            matrix @ weights.mean + mean * np.eye(len(matrix))[0],
            np.linalg.norm(matrix @ weights.factor, axis=1),
        )

    def predict(x: Array) -> tuple[Normals, Normals]:
        (f, latent), (y, noisy) = (fit.predict_marginals(basis(x), each) for each in (False, True))
        return Normals.single(f + mean, latent), Normals.single(y + mean, noisy)

    def case(x_new: Array) -> Case:
        from bayestwin.comparisons.catalogue import audit
        from bayestwin.models.regression import regression_model

        # The twin starts again from what was typed, and takes only the values reported as chosen.
        typed, own_basis = as_typed(data, asked, basis.degree)
        own_mean = 0.0 if "prior_variance" in typed else float(np.mean(data.y))
        fits = {**tried, own_basis["degree"]: Tried.of(tuned)}
        latent = weights.linear(basis(x_new), mean)
        checks = [
            delivered(predict, x_new, latent, values["noise_variance"]),
            audit.coefficients(coefficients, own_basis, weights, own_mean),
            *_audit(data, own_basis, own_mean, typed, fits, left_out),
        ]
        variances = {**values, **typed}
        return Case(
            regression_model(
                data.x, data.y, own_basis, mean=own_mean, x_new=x_new, noisy=False, **variances
            ),
            {"w": weights, "f": latent},
            fit.log_evidence if np.isfinite(fit.log_evidence) else None,
            model_math=[MODEL],
            claim_math=[POSTERIOR],
            analytic_source=[complete_the_square, Regression.predict_marginals],
            model_source=[regression_model],
            checks=lambda *_: checks,
            inputs=places(data, x_new),
        )

    return Fitted(
        asked.title(basis.degree),
        predict,
        coefficients,
        left_out._replace(mean=left_out.mean + mean),
        fit.log_evidence,
        choices,
        {"degree": basis.degree, **values, "weight_means": weights.mean, "weight_sds": weights.sd},
        case,
        "noise_variance" in tuned.at_limit,
        None if "noise_variance" in given else lambda _: plug_in_coverage(spare),
    )


def _audit(
    data: Observations,
    basis: Mapping[str, Any],
    mean: float,
    typed: Mapping[str, float],
    fits: Mapping[int, Tried],
    left_out: LeaveOneOut,
) -> Iterator[Check]:
    """Judge the variances at every degree tried, and the degree of `basis`, by the twin."""
    from bayestwin.comparisons.catalogue import audit
    from bayestwin.models.evidence import Evidence, RegressionEvidence

    degree = basis["degree"]
    every_row = RegressionEvidence(data.x, data.y, {**basis, "degree": max(fits)}, mean)
    the_rest = RegressionEvidence(data.x[1:], data.y[1:], basis, mean)

    def evidence(degree: int, chosen: Mapping[str, float], rows: Any = every_row) -> Evidence:
        return rows(1 + degree * data.x.shape[1], **{**chosen, **typed})

    evidences = {d: evidence(d, each.values) for d, each in fits.items()}
    best, values = evidences[degree], fits[degree].values
    yield audit.left_out(left_out.log_density[0], best, evidence(degree, values, the_rest))
    for name, value in typed.items():
        yield identity(f"{name} as given", 1 / values[name], 1 / value)

    rivals, curve = [], []
    for d, (log_evidence, values, at_limit, *_) in fits.items():
        chosen = {name: value for name, value in values.items() if name not in typed}
        edges = {name: 1 if values[name] > values["noise_variance"] else -1 for name in at_limit}
        # The search scans its whole range, so far values are rivals too. Its scan is coarse, and
        # of two peaks that are nearly level it may take either.
        for factor, slack in ((audit.STEP, 1e-6), (1e3, 1), (1e6, 1), (1e9, 1), (1e12, 1)):
            for check in audit.rivals(
                partial(evidence, d), chosen, evidences[d], slack, edges, factor
            ):
                rivals.append(replace(check, name=f"{check.name} at degree {d}"))
        if len(fits) > 1:
            curve.append(audit.same_density(f"degree {d}", log_evidence, evidences[d]))
            gain = (
                evidences[d].value - best.value + degrees.log_prior(d) - degrees.log_prior(degree)
            )
            detail = f"the twin's log posterior differs from degree {degree}'s by {gain:+.1e}"
            rivals.append(
                audit.judged(
                    f"degree {d}", detail, gain, 1e-6, 2 * (best.error + evidences[d].error)
                )
            )
    if rivals:
        yield audit.peak(rivals)
    if curve:
        yield audit.all_of("evidence at every degree", curve)
