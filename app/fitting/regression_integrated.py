"""A regression whose variances, and whose degree if it was left out, are integrated out."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
from scipy import stats

from bayestwin.analytic import PolynomialBasis
from bayestwin.analytic.distribution import Array
from bayestwin.analytic.integrated import NOISE, Hierarchy, Integrated, on_grid
from bayestwin.analytic.normals import Normals
from bayestwin.analytic.regression import Regression, complete_the_square, isotropic_prior
from bayestwin.analytic.spectral import SpectralRegression
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check
from bayestwin.fitting import degree as degrees
from bayestwin.fitting import integrated
from bayestwin.fitting.fitted import Fitted, Observations, choice, places
from bayestwin.fitting.regression_request import MODEL, POSTERIOR, RegressionRequest, as_typed

PRIOR = r"\theta = (\log \sigma^2, \log \alpha) \sim p(\theta)"
# The settings at which the twins are compared, and those from which the twin integrates again.
COMPARED, INTEGRATED_AGAIN = 32, 1000


def integrated_regression(
    data: Observations,
    asked: RegressionRequest,
    models: Mapping[int, SpectralRegression],
    regression_of: Callable[[int], Regression],
) -> Fitted:
    """`models` has one for each degree to try. `regression_of` a degree may have any variances."""
    given, log_variance = asked.variances, np.log(np.var(data.y))
    # Wide in the noise, which the data settle. Given α, a weight is N(0, α), and so in all Cauchy.
    priors = {NOISE: stats.norm(log_variance, 10), "prior_variance": stats.moyal(log_variance)}
    priors = {name: prior for name, prior in priors.items() if name not in given}
    fits = {d: on_grid(Hierarchy(model, given, priors)) for d, model in models.items()}
    evidence = np.array([each.log_evidence for each in fits.values()])
    shares = degrees.shares(evidence) if asked.degree is None else {asked.degree: 1.0}
    degree = next(iter(shares))
    fit, model, size = fits[degree], models[degree], 1 + degree * data.x.shape[1]
    setting = fit.hierarchy.setting(fit.median)
    prior = isotropic_prior(size, setting["prior_variance"])
    typical = replace(regression_of(degree), noise_variance=setting[NOISE], prior=prior)
    left_out = typical.leave_one_out()

    def to_coefficients(degree: int) -> tuple[Array, Array]:
        basis = models[degree].basis
        assert isinstance(basis, PolynomialBasis)
        powers = basis.raw_powers(data.x.shape[1])
        return powers, model.mean * np.eye(len(powers))[0]

    with np.errstate(all="ignore"):
        weights, coefficients = fit.linear(np.eye(size)), fit.linear(*to_coefficients(degree))

    def predict(x: Array) -> tuple[Normals, Normals]:
        latent, noisy = zip(*(fits[d].predict(x) for d in shares), strict=True)
        return Normals.mixed(latent, [*shares.values()]), Normals.mixed(noisy, [*shares.values()])

    def case(x_new: Array) -> Case:
        from bayestwin.comparisons.catalogue import audit
        from bayestwin.fitting.integrated_checks import Part, at_settings, integrated_again
        from bayestwin.models.evidence import RegressionEvidence
        from bayestwin.models.integrated import RegressionTwin
        from bayestwin.models.regression import regression_model

        def part(degree: int, share: float) -> Part:
            """The twin starts again from what was typed."""
            typed, basis = as_typed(data, asked, degree)
            twin = RegressionTwin(data.x, data.y, x_new, basis, typed)
            odds = float(degrees.log_prior(degree, degrees.AVERAGING_ODDS))
            return Part(fits[degree], twin, *to_coefficients(degree), share, odds)

        parts = [part(*each) for each in shares.items()]
        twin = parts[0].twin
        assert isinstance(twin, RegressionTwin)
        unknown = {name: setting[name] for name in twin.priors}

        def checks(rng: np.random.Generator, rate: float) -> Iterator[Check]:
            rest = RegressionEvidence(data.x[1:], data.y[1:], twin.basis, twin.mean)
            without_first = rest(size, **unknown, **twin.given)
            yield audit.left_out(left_out.log_density[0], twin.at(unknown).evidence, without_first)
            left_aside = [part(d, 0.0) for d in fits if d not in shares]
            yield from at_settings([*parts, *left_aside], x_new, COMPARED)
            latent, noisy = predict(x_new)
            said = {"function": latent, "new observation": noisy, "coefficients": coefficients}
            yield from integrated_again(parts, said, INTEGRATED_AGAIN, rng, rate)

        return Case(
            twin.model(unknown),
            {"w": typical.posterior, "f": typical.posterior.linear(model.basis(x_new), model.mean)},
            None if prior is None else typical.log_evidence,
            model_math=[MODEL, PRIOR],
            claim_math=[POSTERIOR, integrated.MIXTURE],
            analytic_source=[complete_the_square, SpectralRegression, Integrated.predict],
            model_source=[regression_model, RegressionTwin],
            checks=checks,
            inputs=places(data, x_new),
        )

    values, sentences = integrated.summaries(fit)
    sentences += [choice(name, f"{value:.6g}", True) for name, value in given.items()]
    values |= {"weight_means": weights.mean(), "weight_sds": weights.std()}
    averaged = asked.degree is None
    if averaged:
        values["degree_probabilities"] = [shares.get(d, 0.0) for d in fits]
    allowed_for = ["the coefficients", *(f"the {name.replace('_', ' ')}" for name in priors)]
    return Fitted(
        asked.title(degree)
        if len(shares) == 1
        else f"An average of polynomials of degrees {min(shares)} to {max(shares)}",
        predict,
        coefficients,
        left_out._replace(mean=left_out.mean + model.mean),
        -np.inf if prior is None else fit.log_evidence,
        [degrees.averaged(evidence), *sentences] if averaged else sentences,
        {"degree": degree, **given, **values},
        case,
        noiseless=False,
        coverage=None,
        exhibits=[degrees.picture(evidence)] if averaged else [],
        integrated=[*allowed_for, *["the degree"] * averaged],
        components=sum(len(fits[d].nodes) for d in shares),
    )
