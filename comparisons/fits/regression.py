"""Polynomial regression on a user's data."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayestwin.analytic import PolynomialBasis, tune_regression
from bayestwin.analytic.distribution import Array
from bayestwin.analytic.predictions import LeaveOneOut, Marginals
from bayestwin.analytic.regression import Regression, complete_the_square
from bayestwin.analytic.tuning import TunedRegression
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check, identity
from bayestwin.comparisons.exhibits import Line, Panel, Picture, Points
from bayestwin.comparisons.fits import Fitted, Observations, choice, delivered

MOST_ROWS, MOST_WEIGHTS, MOST_CELLS = 1_000_000, 200, 20_000_000


class Tried(NamedTuple):
    """What the search found at one degree."""

    log_evidence: float
    values: Mapping[str, float]
    at_limit: tuple[str, ...]

    @classmethod
    def of(cls, tuned: TunedRegression) -> "Tried":
        values = {"noise_variance": tuned.noise_variance, "prior_variance": tuned.prior_variance}
        return cls(tuned.fit.log_evidence, values, tuned.at_limit)


def fit_polynomial(
    data: Observations,
    degree: int | None,
    noise_variance: float | None,
    prior_variance: float | None,
    x_range: tuple[float, float] | None,
) -> Fitted:
    """What is None is chosen. Unless its variance is given, the prior is centred on y's mean."""
    count, inputs = data.x.shape
    low, high = x_range or (data.x.min(axis=0).tolist(), data.x.max(axis=0).tolist())
    most = min(MOST_WEIGHTS, MOST_CELLS // count)
    if count > MOST_ROWS or 1 + (degree or 0) * inputs > most:
        raise ValueError(
            f"{count:,} rows with {1 + (degree or 0) * inputs} weights is past the limit of "
            f"{MOST_ROWS:,} rows, {MOST_WEIGHTS} weights and {MOST_CELLS:,} rows × weights: "
            "fit a sample of the rows, or a lower degree."
        )
    mean = float(data.y.mean()) if prior_variance is None else 0.0

    def tune(degree: int) -> TunedRegression:
        design = PolynomialBasis(degree, low, high)(data.x)
        with warnings.catch_warnings(action="ignore"):  # The choices mention lost digits.
            return tune_regression(
                design, data.y - mean, noise_variance=noise_variance, prior_variance=prior_variance
            )

    asked, exhibits, degree_given = degree, [], degree is not None
    tried: dict[int, Tried] = {}
    if degree is None:
        if prior_variance == np.inf:
            raise ValueError("A flat prior has no evidence to choose a degree by: give the degree.")
        distinct = max(len(np.unique(column)) for column in data.x.T)
        top = min(26 if count <= 10_000 else 12, distinct - 1, (min(count, most) - 1) // inputs)
        tried = {d: Tried.of(tune(d)) for d in range(top + 1)}
        evidence = np.array([each.log_evidence for each in tried.values()])
        degree = int(evidence.argmax())
        exhibits = [_sweep(evidence)]
    basis, tuned = PolynomialBasis(degree, low, high), tune(degree)
    fit, given = tuned.fit, {"noise_variance": noise_variance, "prior_variance": prior_variance}
    values = {"noise_variance": tuned.noise_variance, "prior_variance": tuned.prior_variance}
    ends = zip(
        data.x_names, np.broadcast_to(low, inputs), np.broadcast_to(high, inputs), strict=True
    )
    centre = f", the mean of {data.y_name}" if prior_variance is None else ""
    ranges = "; ".join(f"{name} from {a:.8g} to {b:.8g}" for name, a, b in ends)
    choices = [
        choice("degree", str(degree), degree_given, not degree_given and degree == top > 0),
        *(choice(n, f"{values[n]:.6g}", given[n] is not None, n in tuned.at_limit) for n in values),
        f"Prior mean of the function: {mean:.6g}{centre}.",
        f"Mapped to [−1, 1], {'as given' if x_range else 'from the ends of the data'}: {ranges}.",
    ]
    if fit.digits_lost > 9:
        choices.append(f"Round-off may have cost {min(fit.digits_lost, 16):.0f} of 16 digits.")

    def predict(x: Array, noisy: bool) -> Marginals:
        centred, sd = fit.predict_marginals(basis(x), noisy)
        return Marginals(centred + mean, sd)

    def case(x_new: Array) -> Case:
        from bayestwin.models.bases import polynomial_over
        from bayestwin.models.regression import regression_model

        # The twin starts again from what was typed, and takes only the values reported as chosen.
        typed = {name: float(value) for name, value in given.items() if value is not None}
        own_degree = degree if asked is None else asked
        own_basis = polynomial_over(data.x, own_degree, x_range)
        own_mean = 0.0 if "prior_variance" in typed else float(np.mean(data.y))
        fits = {**tried, own_degree: Tried(fit.log_evidence, values, tuned.at_limit)}
        latent = fit.posterior.linear(basis(x_new), mean)
        checks = [
            delivered(predict, x_new, latent, values["noise_variance"]),
            *_audit(data, own_basis, own_mean, typed, fits, left_out),
        ]
        return Case(
            regression_model(
                data.x, data.y, own_basis, mean=own_mean, x_new=x_new, noisy=False, **values | typed
            ),
            {"w": fit.posterior, "f": latent},
            fit.log_evidence if np.isfinite(fit.log_evidence) else None,
            model_math=[
                r"\mathbf{y} \sim \mathcal{N}(m + \Phi \mathbf{w}, \sigma^2 I), \quad "
                r"\mathbf{w} \sim \mathcal{N}(0, \alpha I)"
            ],
            claim_math=[
                r"C_w = \left(\frac{\Phi^\top \Phi}{\sigma^2} + \frac{I}{\alpha}\right)^{-1},"
                r" \quad "
                r"\mu_w = \frac{C_w \Phi^\top (\mathbf{y} - m)}{\sigma^2}"
            ],
            analytic_source=[complete_the_square, Regression.predict_marginals],
            model_source=[regression_model],
            extras=lambda _: checks,
        )

    left_out = fit.leave_one_out()
    weights = {"weight_means": fit.posterior.mean, "weight_sds": fit.posterior.sd}
    return Fitted(
        f"A polynomial of degree {degree}",
        predict,
        left_out._replace(mean=left_out.mean + mean),
        fit.log_evidence,
        choices,
        {"degree": degree, **values, "prior_mean": mean, "x_low": low, "x_high": high, **weights},
        case,
        "noise_variance" in tuned.at_limit,
        exhibits,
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
    from bayestwin.comparisons.fits import audit
    from bayestwin.models.evidence import Evidence, RegressionEvidence

    degree = basis["degree"]
    every_row = RegressionEvidence(data.x, data.y, {**basis, "degree": max(fits)}, mean)
    the_rest = RegressionEvidence(data.x[1:], data.y[1:], basis, mean)

    def evidence(degree: int, chosen: Mapping[str, float], rows: Any = every_row) -> Evidence:
        return rows(1 + degree * data.x.shape[1], **{**chosen, **typed})

    found = {d: evidence(d, each.values) for d, each in fits.items()}
    best, values = found[degree], fits[degree].values
    yield audit.left_out(left_out.log_density[0], best, evidence(degree, values, the_rest))
    for name, value in typed.items():
        yield identity(f"{name} as given", 1 / values[name], 1 / value)

    rivals, curve = [], []
    for d, (log_evidence, values, at_limit) in fits.items():
        chosen = {name: value for name, value in values.items() if name not in typed}
        edges = {name: 1 if values[name] > values["noise_variance"] else -1 for name in at_limit}
        # The search scans its whole range, so far values are rivals too. Its scan is coarse, and
        # of two peaks that are nearly level it may take either.
        for factor, slack in ((audit.STEP, 1e-6), (1e3, 1), (1e6, 1), (1e9, 1), (1e12, 1)):
            for check in audit.rivals(partial(evidence, d), chosen, found[d], slack, edges, factor):
                rivals.append(replace(check, name=f"{check.name} at degree {d}"))
        if len(fits) > 1:
            curve.append(audit.same_density(f"degree {d}", log_evidence, found[d]))
            gain = found[d].value - best.value
            detail = f"the twin's log evidence differs from degree {degree}'s by {gain:+.1e}"
            rivals.append(
                audit.judged(f"degree {d}", detail, gain, 1e-6, 2 * (best.error + found[d].error))
            )
    if rivals:
        yield audit.peak(rivals)
    if curve:
        yield audit.all_of("evidence at every degree", curve)


def _sweep(evidence: Array) -> Picture:
    degrees, best = np.arange(len(evidence)), int(evidence.argmax())
    layers = [Line(degrees, evidence), Points([best], [evidence[best]], "accent", "chosen")]
    floor = evidence[best] - max(3 * (evidence[best] - np.median(evidence)), 10)
    limits = (
        (floor, evidence[best] + 0.1 * (evidence[best] - floor)) if evidence.min() < floor else None
    )
    caption = f"The log evidence of degrees 0 to {degrees[-1]}. It is highest at {best}."
    return Picture(caption, [Panel("degree", "log evidence", layers, y_limits=limits)])  # type: ignore[arg-type]
