"""A Gaussian process that must pass through its observations."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np

from bayestwin.analytic import Matern52, fit_gp, gp_prior
from bayestwin.analytic.gp import GaussianProcess
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.drawing import band, error_bars, inputs, thinned
from bayestwin.comparisons.catalogue.parameters import (
    KernelVariance,
    Range,
)
from bayestwin.comparisons.checks import Check, identity
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Layer, Line, Panel, Picture, Points
from bayestwin.models.gp import gp_model, joint_log_density

X = np.array([-3.6, -2.3, -0.9, 0.3, 0.8, 2.6])
F = np.array([-1.2, 0.6, 1.7, 0.4, -0.3, 1.1])
X_NEW = np.linspace(-5, 7, 40)


def build(
    variance: KernelVariance = 1.8,
    lengthscale: Annotated[float, Range("ℓ, the length scale", 0.1, 3)] = 1.3,
) -> Case:
    kernel = Matern52(variance, lengthscale)
    twin_kernel = {"kind": "matern52", "variance": variance, "lengthscale": lengthscale}
    fit = fit_gp(X, F, kernel, noise_variance=0.0)
    return Case(
        model=gp_model(X, F, X_NEW, twin_kernel, noise_variance=0.0),
        claim={"f": fit.predict(X_NEW)},
        log_evidence=fit.log_evidence,
        statement=(
            f"The function is known exactly at {len(X)} inputs, and predicted jointly at "
            f"{len(X_NEW)} others. The twin states only the joint density of all the values, so "
            "NUTS has to do the conditioning that the formula does by algebra."
        ),
        model_math=[
            r"\begin{pmatrix} \mathbf{f} \\ \mathbf{f}_* \end{pmatrix} \sim \mathcal{N}\left(0, "
            r"\begin{pmatrix} C & \mathbf{k} \\ \mathbf{k}^\top & K_{**} \end{pmatrix}\right)",
            r"k(x, x') = s^2 \left(1 + \sqrt{5} r + \frac{5 r^2}{3}\right) e^{-\sqrt{5} r}",
            rf"r = |x - x'| / \ell, \quad s^2 = {variance:g}, \quad \ell = {lengthscale:g}",
        ],
        claim_math=[
            r"p(\mathbf{f}_* \mid \mathbf{f}) = \frac{p(\mathbf{f}_*, \mathbf{f})}{p(\mathbf{f})}",
            r"\mathbf{f}_* \mid \mathbf{f} \sim \mathcal{N}(\mathbf{k}^\top C^{-1} \mathbf{f}, "
            r"K_{**} - \mathbf{k}^\top C^{-1} \mathbf{k})",
        ],
        analytic_source=[GaussianProcess.predict, GaussianProcess._condition],
        model_source=[gp_model, joint_log_density],
        extras=partial(extras, fit, variance, lengthscale),
        inputs=inputs("x", X_NEW, "f"),
    )


def limits(fit: GaussianProcess, variance: float, lengthscale: float) -> Iterator[Check]:
    condition = float(np.linalg.cond(fit.kernel(X)))
    mean, sd = fit.predict_marginals(X)
    yield identity("At the data, the mean is the observed value", mean, F, condition=condition)
    # A difference from 0 has no relative size, so these two are measured against the prior's.
    yield identity("At the data, the variance is 0", variance + sd**2, variance, condition=len(X))
    mean, sd = fit.predict_marginals([X.min() - 50 * lengthscale, X.max() + 50 * lengthscale])
    yield identity("Far from the data, the mean returns to 0", sd + mean, sd)
    yield identity("Far from the data, the variance returns to k(0)", sd**2, variance)


def extras(
    fit: GaussianProcess, variance: float, lengthscale: float, session: Session
) -> Iterator[Check | Exhibit]:
    yield from limits(fit, variance, lengthscale)
    grid = np.union1d(np.linspace(X_NEW[0], X_NEW[-1], 150), X)
    data, draws = Points(X, F, label="data"), session.pooled("f")
    exact = band(grid, fit.predict_marginals(grid))
    yield Picture(
        "The predictive is pinched to a point at each observation, and widens towards the "
        f"prior's ± {2 * np.sqrt(variance):.2f} away from them.",
        [Panel("x", "f(x)", [*exact, error_bars(X_NEW, draws), data])],
    )
    prior = gp_prior(grid, fit.kernel).sample(12, session.rng)
    posterior = fit.predict(grid).sample(12, session.rng)
    reach = max(3.2 * np.sqrt(variance), 1.5 * np.abs(F).max())
    samples: dict[str, list[Layer]] = {
        "Prior": [Line(grid, prior, "other")],
        "Posterior: closed form": [Line(grid, posterior), data],
        "Posterior: NUTS": [Line(X_NEW, thinned(draws, 12), "sampled"), data],
    }
    yield Picture(
        "Functions before and after seeing the data. NUTS draws the function only at the "
        f"{len(X_NEW)} predicted inputs, which are joined here by straight lines.",
        [
            Panel("x", "f(x)", layers, title, y_limits=(-reach, reach))
            for title, layers in samples.items()
        ],
    )
