"""A Gaussian process on a user's data."""

import re
from collections.abc import Mapping
from functools import reduce
from operator import add, mul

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
from bayestwin.comparisons.fits import Fitted, Observations, choice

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
    steps = analytic.fit_preprocessing(data.x, data.y, trend_degree=trend, period=season)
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
    choices = [
        f"Removed by least squares, and added back as if known: {', '.join(removed)}.",
        *(
            choice(
                name.capitalize().replace("_", " "),
                f"{value:.6g}",
                name in held,
                name in tuned.at_limit,
            )
            for name, value in values.items()
            if name not in fixed
            or (
                name.rpartition(".")[2].partition("[")[0] in given
                and (name in scaled or "variance" not in name)
            )
        ),
        *([] if tuned.converged else ["The search for these values stopped before it converged."]),
    ]
    log_evidence = steps.undo_log_density(gp.log_evidence, len(data.y))

    def predict(x: Array, noisy: bool) -> Marginals:
        return steps.undo_marginals(x, gp.predict_marginals(x, noisy))

    def case(x_new: Array) -> Case:
        from bayestwin.models.gp import gp_model, joint_log_density

        x_new = _distinct(gp, x_new)
        kinds = {"f": False} | ({"y_new": True} if gp.noise_variance else {})
        return Case(
            gp_model(
                data.x,
                data.y,
                x_new,
                gp.kernel.describe(),
                noise_variance=gp.noise_variance,
                preprocessing=steps.describe(),
            ),
            {
                name: steps.undo_gaussian(x_new, gp.predict(x_new, noisy))
                for name, noisy in kinds.items()
            },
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
        )

    mean, sd = steps.undo_marginals(data.x, Marginals(*gp.leave_one_out()[:2]))
    facts = {"kernel": formula, "trend": trend, "season": season, **values}
    title = f"A Gaussian process with the {formula} kernel"
    return Fitted(
        title, predict, LeaveOneOut.scored(data.y, mean, sd**2), log_evidence, choices, facts, case
    )


def _start(
    formula: str, x: Array, given: Mapping[str, float], unit: float
) -> tuple[Kernel, list[str], list[str]]:
    """The kernel at its starting values, the names of those to hold fixed, and of the variances
    that carry the units of y. In a product, the first factor carries them and the rest are 1."""
    spans = np.ptp(x, axis=0) / 4
    lengthscale = tuple(spans) if len(spans) > 1 else float(spans[0])
    terms, later_factors = [], []
    for term in formula.split("+"):
        factors = []
        for position, name in enumerate(
            re.sub(r"[\s_]+", "-", part.strip().lower()) for part in term.split("*")
        ):
            if name not in KERNELS:
                raise ValueError(
                    f"There is no kernel {name!r}. Choose from: {', '.join(KERNELS)}; or join them"
                    " with + and *."
                )
            if name == "periodic" and "period" not in given:
                raise ValueError("The periodic kernel needs its period: give --period.")
            usual = (
                {"variance": 1 / np.mean(x**2)}
                if name == "linear"
                else {"lengthscale": 1.0 if name == "periodic" else lengthscale}
            )
            own = {
                k: v / (unit if k == "variance" else 1)
                for k, v in given.items()
                if hasattr(KERNELS[name], k) and not (position and k == "variance")
            }
            factors.append(KERNELS[name](**(usual | own)))
            later_factors.append(position > 0)
        terms.append(reduce(mul, factors))
    kernel = reduce(add, terms)
    kinds = {name: name.rpartition(".")[2].partition("[")[0] for name in kernel.parameters}
    if unused := set(given) - set(kinds.values()):
        raise ValueError(f"The {formula} kernel has no {min(unused)}: leave it out.")
    variances = dict(
        zip((name for name in kinds if kinds[name] == "variance"), later_factors, strict=True)
    )
    fixed = [name for name in kinds if kinds[name] in given or variances.get(name)]
    return kernel, fixed, [name for name, later in variances.items() if not later]


def _distinct(gp: GaussianProcess, x: Array) -> Array:
    """Those points at which the function is not all but fixed by the others, or by exact data."""
    spread = gp.predict_marginals(x).sd ** 2 / gp.kernel.diagonal(x)
    x = x[spread >= min(1e-6, spread.max())]
    kept = [0]
    for i in range(1, len(x)):
        prior = gp.kernel(x[[*kept, i]])
        if pivoted_cholesky(prior / prior.max(), 1e-4).shape[1] > len(kept):
            kept.append(i)
    return x[kept]
