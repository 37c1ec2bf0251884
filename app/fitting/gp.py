"""A Gaussian process on a user's data."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from itertools import compress
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, stats
from scipy.spatial.distance import cdist

from bayestwin import analytic
from bayestwin.analytic.arguments import fits_in_square, positive
from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.gaussian import Gaussian, pivoted_cholesky
from bayestwin.analytic.gp import GaussianProcess
from bayestwin.analytic.integrated import MOST_UNKNOWN, Integrated
from bayestwin.analytic.kernels import Kernel
from bayestwin.analytic.normals import Normals
from bayestwin.analytic.predictions import LeaveOneOut, Marginals
from bayestwin.analytic.preprocessing import Preprocessing
from bayestwin.analytic.spectral import SpectralProcess
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import identity
from bayestwin.fitting import integrated
from bayestwin.fitting.fitted import (
    Fitted,
    Observations,
    choice,
    delivered,
    places,
    plug_in_coverage,
)

KERNELS = {
    kernel.kind: kernel
    for kernel in (
        analytic.SquaredExponential,
        analytic.Matern12,
        analytic.Matern32,
        analytic.Matern52,
        analytic.RationalQuadratic,
        analytic.Periodic,
        analytic.Linear,
    )
} | {"rbf": analytic.SquaredExponential}
HARMONICS, NOISE = 6, "noise_variance"
# The sd of each kind of value's log, under its prior. The others have 1.
PRIOR_SPREAD = {"variance": 2.0, NOISE: 3.0}
# Every setting of the unknowns that change the kernel's shape needs a factorisation. These are the
# most rows that can be integrated over with none of them, one, two and three.
MOST_ROWS = (1000, 1000, 200, 50)
PREDICTIVE = [
    r"\mathrm{E}[\mathbf{f}_*] = \mathbf{m}_* + \mathbf{k}^\top (K + \sigma^2 I)^{-1}"
    r" (\mathbf{y} - \mathbf{m})",
    r"\mathrm{cov}[\mathbf{f}_*] = K_{**} - \mathbf{k}^\top (K + \sigma^2 I)^{-1} \mathbf{k}",
]
MODEL = r"f \sim \mathcal{GP}(m, k), \quad y_i \sim \mathcal{N}(f(x_i), \sigma^2)"


class GPRequest(NamedTuple):
    """The options as they were typed, in the data's units. `values` may hold the noise variance."""

    formula: str
    values: Mapping[str, float]
    trend: int
    season: float | None

    @property
    def of_kernel(self) -> dict[str, float]:
        return {name: value for name, value in self.values.items() if name != NOISE}

    @property
    def terms(self) -> str:
        """What the prior mean is made of."""
        described = ["the mean"] + [f"a trend of degree {self.trend}"] * (self.trend > 0)
        return ", ".join(
            described + ([f"a season of period {self.season:.6g}"] if self.season else [])
        )


def fit_process(data: Observations, asked: GPRequest, integrate: bool = False) -> Fitted:
    """Values that were not given are chosen by the evidence, or integrated out."""
    fit, steps = integrate_process(data, asked) if integrate else None, _steps(data, asked)
    fitted = _plug_in(data, asked, steps)
    fitted = _integrated(fitted, data, asked, steps, fit) if fit else fitted
    facts = {"kernel": asked.formula, "trend": asked.trend, "season": asked.season}
    return replace(fitted, values={**facts, **fitted.values})


def _steps(data: Observations, asked: GPRequest) -> Preprocessing:
    fits_in_square("A Gaussian process", len(data.y), "fit a sample of the rows, or a polynomial")
    if NOISE in asked.values:
        positive(NOISE, asked.values[NOISE], zero=True)
    return analytic.fit_preprocessing(
        data.x, data.y, trend_degree=asked.trend, period=asked.season, harmonics=HARMONICS
    )


def _plug_in(data: Observations, asked: GPRequest, steps: Preprocessing) -> Fitted:
    unit, typed = steps.scale**2, asked.values
    kernel, fixed, scaled = _start(asked.formula, data.x, asked.of_kernel, unit)
    noise = typed[NOISE] / unit if NOISE in typed else None
    tuned = analytic.tune_gp(
        data.x, steps.apply(data.x, data.y), kernel, noise_variance=noise, fixed=fixed
    )
    gp = tuned.fit
    ends = {**gp.kernel.parameters, NOISE: gp.noise_variance}
    values = {n: value * (unit if n in (*scaled, NOISE) else 1) for n, value in ends.items()}
    # In a product, the later factors' variances are 1 by convention, and not a choice.
    shown = [name for name in values if _kind(name) != "variance" or name in scaled]
    chosen = {name: values[name] for name in shown if _kind(name) not in typed}
    choices = [f"Removed by least squares, and added back as if known: {asked.terms}."]
    choices += [
        choice(n, f"{values[n]:.6g}{_unit(data, values, n)}", n not in chosen, n in tuned.at_limit)
        for n in shown
    ]
    if not tuned.converged:
        choices.append("The search for these values stopped before it converged.")
    edges = {n: np.sign(ends[n] - kernel.parameters.get(n, 1.0)) for n in tuned.at_limit}
    log_evidence = steps.undo_log_density(gp.log_evidence, len(data.y))
    mean, sd = steps.undo_marginals(data.x, Marginals(*gp.leave_one_out()[:2]))
    left_out = LeaveOneOut.scored(data.y, mean, sd**2)

    # Least squares is H⁺y. If y has the tuned covariance LLᵀ, its error has the factor H⁺L.
    design, matrix = steps.design(data.x), _raw_powers(data, steps)
    spread = steps.scale * np.linalg.lstsq(design, gp.lower)[0]
    powers = Gaussian(steps.trend.weights, factor=spread[: len(matrix)])
    raw = powers.linear(matrix, steps.mean * np.eye(len(matrix))[0])
    coefficients = Normals.single(raw.mean, raw.sd)

    def predict(x: Array) -> tuple[Normals, Normals]:
        both = (steps.undo_marginals(x, gp.predict_marginals(x, noisy)) for noisy in (False, True))
        latent, noisy = (Normals.single(*each) for each in both)
        return latent, noisy

    def coverage(x: Array) -> float:
        """An error in the removed terms reaches a prediction through h* − kᵀC⁻¹H."""
        reach = steps.design(x) - gp.kernel(x, gp.x) @ linalg.cho_solve((gp.lower, True), design)
        variance = predict(x)[1].std() ** 2 + 1e-12 * unit
        ratio = 1 + (((reach @ spread) ** 2).sum(axis=1) / variance).max()
        spare = max(len(data.y) - design.shape[1] - len(chosen), 1)
        return plug_in_coverage(*((spare, ratio * len(data.y) / spare) if chosen else (1e9, ratio)))

    def case(x_new: Array) -> Case:
        from bayestwin.comparisons.catalogue import audit
        from bayestwin.models.bases import polynomial_over
        from bayestwin.models.evidence import Evidence, gp_evidence
        from bayestwin.models.gp import gp_model, joint_log_density
        from bayestwin.models.kernels import from_formula

        # The twin works in the data's units: from what was typed, and what is reported as chosen.
        baseline = {**steps.describe(), "scale": 1.0}

        def settings(chosen: Mapping[str, float]) -> dict[str, Any]:
            return {
                "kernel": from_formula(asked.formula, data.x.shape[1], typed, chosen),
                NOISE: float({**chosen, **typed}[NOISE]),
                "preprocessing": baseline,
            }

        def evidence(chosen: Mapping[str, float], first_row: int = 0) -> Evidence:
            return gp_evidence(data.x[first_row:], data.y[first_row:], **settings(chosen))

        x_new = _distinct(gp, x_new)
        # With next to no noise, a new observation is the function over again.
        noisy = bool(gp.noise_variance > 1e-3 * gp.predict_marginals(x_new).sd.max() ** 2)
        claim = {"f": steps.undo_gaussian(x_new, gp.predict(x_new))}
        if noisy:
            claim["y_new"] = steps.undo_gaussian(x_new, gp.predict(x_new, noisy=True))
        best, terms = evidence(chosen), (asked.trend, asked.season, HARMONICS)
        checks = [
            delivered(predict, x_new, claim["f"], values[NOISE]),
            audit.removed_terms(baseline, data.x, data.y, x_new, *terms),
            audit.coefficients(
                coefficients, polynomial_over(data.x, asked.trend), powers, steps.mean
            ),
            audit.left_out(left_out.log_density[0], best, evidence(chosen, 1)),
        ]
        for name, value in typed.items():
            reported = [values[n] for n in shown if _kind(n) == name]
            checks.append(identity(f"{name} as given", reported, np.resize(value, len(reported))))
        if chosen:
            slack = audit.CLIMB_SLACK * len(data.y)
            checks.append(
                audit.peak(audit.rivals(evidence, chosen, best, slack, edges), tuned.converged)
            )
        return Case(
            gp_model(data.x, data.y, x_new, noisy=noisy, **settings(chosen)),
            claim,
            log_evidence,
            model_math=[MODEL],
            claim_math=PREDICTIVE,
            analytic_source=[GaussianProcess.predict, Preprocessing.undo_gaussian],
            model_source=[gp_model, joint_log_density],
            extras=lambda _: checks,
            inputs=places(data, x_new),
        )

    return Fitted(
        f"A Gaussian process with the {asked.formula} kernel",
        predict,
        coefficients,
        left_out,
        log_evidence,
        choices,
        values,
        case,
        NOISE in tuned.at_limit,
        coverage,
    )


def integrate_process(data: Observations, asked: GPRequest) -> Integrated:
    """Each prior is log-normal about the value from which a search would start."""
    steps = _steps(data, asked)
    kernel, fixed, scaled = _start(asked.formula, data.x, asked.of_kernel, 1.0)
    start = {**kernel.parameters, NOISE: asked.values.get(NOISE, 1 / 4)}
    known = {name: start[name] for name in (*fixed, *{NOISE} & set(asked.values))}
    multiple = scaled[0] if len(scaled) == 1 else None
    unknown = sorted((n for n in start if n not in known), key=(multiple, NOISE).count)
    if len(unknown) > MOST_UNKNOWN:
        raise ValueError(
            f"--integrate takes at most {MOST_UNKNOWN} unknown values, and this kernel has"
            f" {len(unknown)}: {', '.join(unknown)}. Give some, as with --lengthscale or"
            " --noise-variance, or use a simpler kernel."
        )
    if len(data.y) > (most := MOST_ROWS[len({*unknown} - {multiple, NOISE})]):
        raise ValueError(
            f"With {', '.join(unknown) or 'no value'} unknown, --integrate takes at most {most:,}"
            f" rows, and there are {len(data.y):,}: fit a sample, or leave out --integrate."
        )
    left = np.abs(steps.apply(data.x, data.y)).max() * steps.scale
    if known.get(NOISE) == 0 or not left > 1e-10 * np.std(data.y):
        raise ValueError(
            f"--integrate needs some noise, and here it is 0 or {asked.terms} fit the data exactly:"
            " leave out --integrate, or --noise-variance 0."
        )
    priors = {
        name: stats.norm(
            np.log(start[name] * (steps.scale**2 if name in (*scaled, NOISE) else 1)),
            PRIOR_SPREAD.get(_kind(name), 1.0),
        )
        for name in unknown
    }
    mean, wide = float(data.y.mean()), 100 * float(data.y.var())
    model = SpectralProcess(data.x, data.y, kernel, multiple, steps.design, mean, wide)
    return Integrated(model, known, priors)


def _integrated(
    plug_in: Fitted, data: Observations, asked: GPRequest, steps: Preprocessing, fit: Integrated
) -> Fitted:
    values, sentences = integrated.summaries(fit, lambda name: _unit(data, plug_in.values, name))
    matrix = _raw_powers(data, steps)
    coefficients = fit.linear(matrix, data.x[:0], data.y.mean() * np.eye(len(matrix))[0])
    choices = [
        f"Integrated out: {asked.terms}. Each weight's prior is normal, with 10 times the sd of"
        f" {data.y_label}.",
        *sentences,
        *(
            choice(name, f"{value:.6g}{_unit(data, plug_in.values, name)}", True)
            for name, value in fit.known.items()
            if _kind(name) in asked.values and value == asked.values[_kind(name)]
        ),
    ]

    def case(x_new: Array) -> Case:
        from bayestwin.models.bases import polynomial_over, raw_powers
        from bayestwin.models.integrated import integrated_gp_model

        x_new = _off_the_data(data.x, x_new)

        def tables(session: Any) -> Mapping[str, tuple[Normals, Array]]:
            draws, own = session.draws.posterior, raw_powers(polynomial_over(data.x, asked.trend))
            raw = draws["w"][..., : len(own)] @ own.T + np.mean(data.y) * np.eye(len(own))[0]
            return {
                "table of predictions": (fit.predict(x_new)[1], draws["y_new"]),
                "table of coefficients": (coefficients, raw),
            }

        # The covariance's condition number is about n s²/σ², and y is rounded too.
        noise = fit.values(fit.nodes)[NOISE]
        sizes = len(data.y) * plug_in.predict(x_new)[1].std().max() ** 2 + np.var(data.y)
        round_off = EPSILON * fit.weights @ (sizes / noise + np.linalg.norm(data.y) / noise**0.5)
        terms = asked.trend, asked.season, HARMONICS
        integrated_case = Case(
            integrated_gp_model(data.x, data.y, x_new, asked.formula, asked.values, terms),
            *integrated.claim_of(fit, x_new, ("w", "y_new"), float(round_off)),
            model_math=[
                MODEL,
                r"\mathbf{m} = \bar y + H \mathbf{w}, \quad \theta \sim p(\theta)",
            ],
            claim_math=[*PREDICTIVE, integrated.MIXTURE],
            analytic_source=[SpectralProcess._stacks, SpectralProcess._predict, Integrated.predict],
            model_source=[integrated_gp_model],
            inputs=places(data, x_new),
        )
        return integrated.with_tables(integrated_case, fit, tables)

    return replace(
        plug_in,
        predict=fit.predict,
        coefficients=coefficients,
        log_evidence=fit.log_evidence,
        choices=choices,
        values={**fit.known, **values},
        case=case,
        noiseless=False,
        coverage=None,
    )


def _raw_powers(data: Observations, steps: Preprocessing) -> Array:
    assert isinstance(steps.trend.basis, analytic.PolynomialBasis)
    return steps.trend.basis.raw_powers(data.x.shape[1])


def _unit(data: Observations, values: Mapping[str, Any], name: str) -> str:
    """The unit of a length along x. A periodic kernel's length scale has none."""
    periodic = name.replace("lengthscale", "period") in values
    if _kind(name) != "period" and (_kind(name) != "lengthscale" or periodic):
        return ""
    column = data.x_names[int(name.partition("[")[2][:-1] or 0)]
    return " years" if column in data.dated else f" in the units of {column}"


def _start(
    formula: str, x: Array, given: Mapping[str, float], unit: float
) -> tuple[Kernel, list[str], list[str]]:
    """The kernel at its starting values, the names of those to hold fixed, and of the variances
    that carry the units of y. In a product, the first factor carries them and the rest are 1."""
    terms = [term.split("*") for term in formula.split("+")]
    products = [
        reduce(mul, (_factor(name, x, given, unit, i == 0) for i, name in enumerate(term)))
        for term in terms
    ]
    kernel = reduce(add, products)
    names = list(kernel.parameters)
    if unused := set(given) - set(map(_kind, names)):
        raise ValueError(f"The {formula} kernel has no {min(unused)}: leave it out.")
    variances = [name for name in names if _kind(name) == "variance"]
    leads = [i == 0 for term in terms for i in range(len(term))]
    scaled = list(compress(variances, leads))
    fixed = [n for n in names if _kind(n) in given or (n in variances and n not in scaled)]
    return kernel, fixed, scaled


def _factor(text: str, x: Array, given: Mapping[str, float], unit: float, leads: bool) -> Kernel:
    name = re.sub(r"[\s_]+", "-", text.strip().lower())
    if name not in KERNELS:
        raise ValueError(
            f"There is no kernel {name!r}. Choose from: {', '.join(KERNELS)}; or join them with "
            "+ and *."
        )
    if name == "periodic" and "period" not in given:
        raise ValueError("The periodic kernel needs its period: give --period.")
    values: dict[str, Any] = {}
    if name == "linear":
        values["variance"] = 1 / np.mean(x**2)
    elif name != "periodic":
        spans = np.ptp(x, axis=0) / 4
        values["lengthscale"] = tuple(spans) if len(spans) > 1 else float(spans[0])
    values |= {k: v for k, v in given.items() if k != "variance" and hasattr(KERNELS[name], k)}
    if leads and "variance" in given:
        values["variance"] = given["variance"] / unit
    return KERNELS[name](**values)


def _kind(parameter: str) -> str:
    """The name without its place in a sum or its input: "1.lengthscale[0]" is a lengthscale."""
    return parameter.rpartition(".")[2].partition("[")[0]


def _distinct(gp: GaussianProcess, x: Array) -> Array:
    """Those points at which the function is not all but fixed by the others, or by exact data.
    If there are none, a point beyond the data stands in for them."""
    beyond = gp.x.max(axis=0) + np.ptp(gp.x, axis=0) * np.array([[0.25], [1], [10]])
    for points in (x, *beyond[:, None]):
        if (
            free := gp.predict_marginals(points).sd ** 2 >= 1e-6 * gp.kernel.diagonal(points)
        ).any():
            break
    x = points[free] if free.any() else points
    kept = [0]
    for i in range(1, len(x)):
        prior = gp.kernel(x[[*kept, i]])
        if pivoted_cholesky(prior / prior.max(), 1e-4).shape[1] > len(kept):
            kept.append(i)
    return x[kept]


def _off_the_data(seen: Array, x: Array) -> Array:
    """Those points that are not all but on a row, or else one beyond the data. At a row, a new
    observation closes in on the old one as the noise shrinks: a funnel that NUTS cannot enter."""
    spans = np.ptp(seen, axis=0)
    apart = cdist(x / spans, seen / spans).min(axis=1) > 0.25 / len(seen) ** (1 / seen.shape[1])
    return x[apart] if apart.any() else (seen.max(axis=0) + spans / 10)[None]
