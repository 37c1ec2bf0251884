"""A Gaussian process on a user's data."""

import re
from collections.abc import Mapping
from functools import reduce
from itertools import compress
from operator import add, mul
from typing import Any

import numpy as np

from bayestwin import analytic
from bayestwin.analytic.arguments import fits_in_square, positive
from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gaussian import pivoted_cholesky
from bayestwin.analytic.gp import GaussianProcess
from bayestwin.analytic.kernels import Kernel
from bayestwin.analytic.predictions import LeaveOneOut, Marginals
from bayestwin.analytic.preprocessing import Preprocessing
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import identity
from bayestwin.comparisons.fits import Fitted, Observations, choice, delivered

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
HARMONICS = 6


def fit_process(
    data: Observations,
    formula: str,
    given: Mapping[str, float],
    noise_variance: float | None,
    trend: int,
    season: float | None,
) -> Fitted:
    """`given` holds kernel values in the data's units. The rest are chosen by the evidence."""
    fits_in_square("A Gaussian process", len(data.y), "fit a sample of the rows, or a polynomial")
    steps = analytic.fit_preprocessing(
        data.x, data.y, trend_degree=trend, period=season, harmonics=HARMONICS
    )
    unit = steps.scale**2
    kernel, fixed, scaled = _start(formula, data.x, given, unit)
    if noise_variance is not None:
        positive("noise_variance", noise_variance, zero=True)
    noise = None if noise_variance is None else noise_variance / unit
    tuned = analytic.tune_gp(
        data.x, steps.apply(data.x, data.y), kernel, noise_variance=noise, fixed=fixed
    )
    gp = tuned.fit
    values = {
        name: value * (unit if name in scaled else 1)
        for name, value in gp.kernel.parameters.items()
    }
    values["noise_variance"] = gp.noise_variance * unit
    removed = ["the mean"] + [f"a trend of degree {trend}"] * (trend > 0)
    removed += [f"a season of period {season:.6g}"] if season else []
    held = {*fixed, *(["noise_variance"] if noise is not None else [])}
    # In a product, the later factors' variances are 1 by convention, and not a choice.
    shown = [name for name in values if _kind(name) != "variance" or name in scaled]
    choices = [f"Removed by least squares, and added back as if known: {', '.join(removed)}."]
    choices += [choice(n, f"{values[n]:.6g}", n in held, n in tuned.at_limit) for n in shown]
    if not tuned.converged:
        choices.append("The search for these values stopped before it converged.")
    ends = {**gp.kernel.parameters, "noise_variance": gp.noise_variance}
    edges = {n: np.sign(ends[n] - kernel.parameters.get(n, 1.0)) for n in tuned.at_limit}
    log_evidence = steps.undo_log_density(gp.log_evidence, len(data.y))

    def predict(x: Array, noisy: bool) -> Marginals:
        return steps.undo_marginals(x, gp.predict_marginals(x, noisy))

    def case(x_new: Array) -> Case:
        from bayestwin.comparisons.fits import audit
        from bayestwin.models.evidence import Evidence, gp_evidence
        from bayestwin.models.gp import gp_model, joint_log_density
        from bayestwin.models.kernels import from_formula

        # The twin works in the data's units: from what was typed, and what is reported as chosen.
        typed = {**given, **({} if noise_variance is None else {"noise_variance": noise_variance})}
        chosen = {name: values[name] for name in shown if _kind(name) not in typed}
        baseline = {**steps.describe(), "scale": 1.0}

        def settings(chosen: Mapping[str, float]) -> dict[str, Any]:
            return {
                "kernel": from_formula(formula, data.x.shape[1], given, chosen),
                "noise_variance": float({**chosen, **typed}["noise_variance"]),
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
        best = evidence(chosen)
        checks = [
            delivered(predict, x_new, claim["f"], values["noise_variance"]),
            audit.removed_terms(baseline, data.x, data.y, x_new, trend, season, HARMONICS),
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
            model_math=[r"f \sim \mathcal{GP}(m, k), \quad y_i \sim \mathcal{N}(f(x_i), \sigma^2)"],
            claim_math=[
                (
                    r"\mathrm{E}[\mathbf{f}_*] = \mathbf{m}_* + \mathbf{k}^\top (K + \sigma^2"
                    r" I)^{-1} (\mathbf{y} - \mathbf{m})"
                ),
                (
                    r"\mathrm{cov}[\mathbf{f}_*] = K_{**} - \mathbf{k}^\top (K + \sigma^2 I)^{-1}"
                    r" \mathbf{k}"
                ),
            ],
            analytic_source=[GaussianProcess.predict, Preprocessing.undo_gaussian],
            model_source=[gp_model, joint_log_density],
            extras=lambda _: checks,
        )

    mean, sd = steps.undo_marginals(data.x, Marginals(*gp.leave_one_out()[:2]))
    facts = {"kernel": formula, "trend": trend, "season": season, **values}
    title = f"A Gaussian process with the {formula} kernel"
    left_out, noiseless = (
        LeaveOneOut.scored(data.y, mean, sd**2),
        "noise_variance" in tuned.at_limit,
    )
    return Fitted(title, predict, left_out, log_evidence, choices, facts, case, noiseless)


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
