"""Polynomial regression on a user's data."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from bayestwin.analytic import PolynomialBasis, tune_regression
from bayestwin.analytic.distribution import Array
from bayestwin.analytic.integrated import Integrated
from bayestwin.analytic.normals import Normals
from bayestwin.analytic.predictions import LeaveOneOut
from bayestwin.analytic.regression import Regression, complete_the_square
from bayestwin.analytic.spectral import SpectralRegression, Spectrum
from bayestwin.analytic.tuning import TunedRegression
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check, identity
from bayestwin.fitting import degree as degrees
from bayestwin.fitting import integrated
from bayestwin.fitting.fitted import (
    Fitted,
    Observations,
    choice,
    delivered,
    places,
    plug_in_coverage,
)

MODEL = (
    r"\mathbf{y} \sim \mathcal{N}(m + \Phi \mathbf{w}, \sigma^2 I), \quad "
    r"\mathbf{w} \sim \mathcal{N}(0, \alpha I)"
)
POSTERIOR = (
    r"C_w = \left(\frac{\Phi^\top \Phi}{\sigma^2} + \frac{I}{\alpha}\right)^{-1}, \quad "
    r"\mu_w = \frac{C_w \Phi^\top (\mathbf{y} - m)}{\sigma^2}"
)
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


class RegressionRequest(NamedTuple):
    """The options as they were typed. What is None, or is not among the `variances`, is chosen."""

    degree: int | None
    x_range: tuple[float, float] | None
    variances: Mapping[str, float]


def fit_polynomial(data: Observations, asked: RegressionRequest, integrate: bool = False) -> Fitted:
    """Unless its variance is given, the prior is centred on y's mean."""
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

    tried: dict[int, Tried] = {}
    if asked.degree is not None:
        degree, choices, exhibits = asked.degree, [choice("degree", str(asked.degree), True)], []
    elif given.get("prior_variance") == np.inf:
        raise ValueError("A flat prior has no evidence to choose a degree by: give the degree.")
    else:
        distinct = max(len(np.unique(column)) for column in data.x.T)
        top = min(26 if count <= 10_000 else 12, distinct - 1, (min(count, most) - 1) // inputs)
        tried = {d: Tried.of(tune(d)) for d in range(top + 1)}
        evidence = np.array([each.log_evidence for each in tried.values()])
        degree = degrees.most_probable(evidence)
        choices, exhibits = [degrees.reason(evidence)], [degrees.picture(evidence)]

    basis, tuned = PolynomialBasis(degree, low, high), tune(degree)
    fitted = _plug_in(data, asked, basis, mean, tuned, tried)
    if integrate and len(given) < 2:
        fitted = _integrated(fitted, data, asked, basis, mean, tuned.fit)
    ends = zip(data.x_names, *np.broadcast_arrays(low, high, np.ones(inputs))[:2], strict=True)
    ranges = "; ".join(f"{name} from {a:.8g} to {b:.8g}" for name, a, b in ends)
    centre = "" if "prior_variance" in given else f", the mean of {data.y_label}"
    source = "as given" if asked.x_range else "from the ends of the data"
    choices += [
        *fitted.choices,
        f"Prior mean of the function: {mean:.6g}{centre}.",
        f"Mapped to [−1, 1], {source}: {ranges}.",
    ]
    if (lost := tuned.fit.digits_lost) > 9:
        choices.append(f"Round-off may have cost {min(lost, 16):.0f} of 16 digits.")
    values = {"degree": degree, **fitted.values, "prior_mean": mean, "x_low": low, "x_high": high}
    return replace(fitted, choices=choices, values=values, exhibits=exhibits)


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
        typed, own_basis = _typed(data, asked, basis.degree)
        own_mean = 0.0 if "prior_variance" in typed else float(np.mean(data.y))
        fits = {**tried, own_basis["degree"]: Tried.of(tuned)}
        latent = weights.linear(basis(x_new), mean)
        extras = [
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
            extras=lambda _: extras,
            inputs=places(data, x_new),
        )

    return Fitted(
        f"A polynomial of degree {basis.degree}",
        predict,
        coefficients,
        left_out._replace(mean=left_out.mean + mean),
        fit.log_evidence,
        choices,
        {**values, "weight_means": weights.mean, "weight_sds": weights.sd},
        case,
        "noise_variance" in tuned.at_limit,
        None if "noise_variance" in given else lambda _: plug_in_coverage(spare),
    )


def _integrated(
    plug_in: Fitted,
    data: Observations,
    asked: RegressionRequest,
    basis: PolynomialBasis,
    mean: float,
    tuned: Regression,
) -> Fitted:
    size, given = tuned.posterior.dimension, asked.variances
    if np.ptp(data.y) == 0 or (plug_in.noiseless and len(data.y) > size):
        raise ValueError(
            "The model fits the data exactly, so there is no uncertainty to integrate over: leave"
            " out --integrate, or give --noise-variance."
        )
    # Wide in the noise, which the data settle. Given α, a weight is N(0, α), and so in all Cauchy.
    priors = {
        "noise_variance": stats.norm(np.log(np.var(data.y)), 10),
        "prior_variance": stats.moyal(np.log(np.var(data.y))),
    }
    model = SpectralRegression(basis, mean, len(data.y), Spectrum.of(tuned.compressed))
    fit = Integrated(model, given, {n: prior for n, prior in priors.items() if n not in given})
    values, sentences = integrated.summaries(fit)
    weights, offset = fit.linear(np.eye(size), data.x[:0]), mean * np.eye(size)[0]
    with np.errstate(all="ignore"):
        coefficients = fit.linear(basis.raw_powers(data.x.shape[1]), data.x[:0], offset)
    flat = tuned.prior is None

    def case(x_new: Array) -> Case:
        from bayestwin.models.bases import raw_powers
        from bayestwin.models.integrated import integrated_regression_model

        typed, own_basis = _typed(data, asked, basis.degree)
        own_offset = np.eye(size)[0] * (0.0 if "prior_variance" in typed else np.mean(data.y))

        def tables(session: Any) -> Mapping[str, tuple[Normals, Array]]:
            draws, (latent, noisy) = session.draws.posterior, fit.predict(x_new)
            variance = typed.get("noise_variance") or np.exp(draws["log_noise_variance"][..., None])
            y_new = session.rng.normal(draws["f"], np.sqrt(variance))
            raw = draws["w"] @ raw_powers(own_basis).T + own_offset
            return {
                "table of predictions: the function": (latent, draws["f"]),
                "table of predictions: new observations": (noisy, y_new),
                "table of coefficients": (coefficients, raw),
            }

        claim, log_evidence = integrated.claim_of(fit, x_new, ("w",), tuned.posterior.error)
        integrated_case = Case(
            integrated_regression_model(data.x, data.y, x_new, own_basis, typed),
            claim,
            None if flat else log_evidence,
            model_math=[MODEL, r"\theta = (\log \sigma^2, \log \alpha) \sim p(\theta)"],
            claim_math=[POSTERIOR, integrated.MIXTURE],
            analytic_source=[SpectralRegression, Integrated.predict],
            model_source=[integrated_regression_model],
        )
        return integrated.with_tables(integrated_case, fit, tables)

    return replace(
        plug_in,
        predict=fit.predict,
        coefficients=coefficients,
        log_evidence=-np.inf if flat else fit.log_evidence,
        choices=[*sentences, *(choice(name, f"{v:.6g}", True) for name, v in given.items())],
        values={**given, **values, "weight_means": weights.mean(), "weight_sds": weights.std()},
        case=case,
        coverage=None,
    )


def _typed(
    data: Observations, asked: RegressionRequest, chosen_degree: int
) -> tuple[dict[str, float], Mapping[str, Any]]:
    """The variances and the basis, as the twin reads them from the options."""
    from bayestwin.models.bases import polynomial_over

    degree = chosen_degree if asked.degree is None else asked.degree
    typed = {name: float(value) for name, value in asked.variances.items()}
    return typed, polynomial_over(data.x, degree, asked.x_range)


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
    for d, (log_evidence, values, at_limit) in fits.items():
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
