"""Past the lectures: a hierarchical model, and how far NUTS is from the truth in its funnel."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import numpy as np

from bayestwin.analytic.eight_schools import Schools
from bayestwin.analytic.quadrature import Quadrature
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.data import SCHOOL_EFFECTS, SCHOOL_ERRORS
from bayestwin.comparisons.catalogue.drawing import thinned
from bayestwin.comparisons.catalogue.parameters import Range
from bayestwin.comparisons.catalogue.summaries import worst_of
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.density import density_checks
from bayestwin.comparisons.draws.sampler import first_run
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Histogram, Line, Panel, Picture, Points, Table
from bayestwin.comparisons.words import as_bound
from bayestwin.models.eight_schools import schools_model

LENGTH, NECK = 5000, 0.05


def build(
    prior_variance: Annotated[float, Range("α, the prior variance of μ", 1, 1e4)] = 25.0,
    scale: Annotated[float, Range("b, the scale of τ's prior", 1, 25)] = 5.0,
) -> Case:
    given: dict[str, Any] = {"prior_variance": prior_variance, "scale": scale}
    exact = Schools(SCHOOL_EFFECTS, SCHOOL_ERRORS, **given)
    twin, tau = partial(schools_model, SCHOOL_EFFECTS, SCHOOL_ERRORS, **given), exact.tau()
    return Case(
        model=twin(centred=False),
        claim={"tau": tau, "mu": exact.mu, "z": exact.z},
        log_evidence=tau.log_normaliser,
        statement=(
            "Eight schools each measured the effect of coaching on test scores (Rubin, 1981). "
            "Given the spread τ of their true effects, everything is Gaussian, so the exact side "
            f"needs a grid over τ alone; its error is at most about {as_bound(tau.error)} sd. The "
            "verdict is on the non-centred model. The centred one has the same posterior."
        ),
        model_math=[
            r"y_j \sim \mathcal{N}(\theta_j, s_j^2), \quad \theta_j = \mu + \tau z_j, \quad "
            r"z_j \sim \mathcal{N}(0, 1)",
            rf"\mu \sim \mathcal{{N}}(0, \alpha), \quad \tau \sim \text{{HalfCauchy}}({scale:g}),"
            rf" \quad \alpha = {prior_variance:g}",
        ],
        claim_math=[
            r"p(\tau \mid \mathbf{y}) \propto p(\tau) \, \mathcal{N}(\mathbf{y}; 0, "
            r"\text{diag}(v_j) + \alpha \mathbf{1} \mathbf{1}^\top), \quad v_j = s_j^2 + \tau^2",
            r"\mu \mid \tau, \mathbf{y} \sim \mathcal{N}(V \sum_j y_j / v_j, V), \quad "
            r"1 / V = 1 / \alpha + \sum_j 1 / v_j",
            r"z_j \mid \mu, \tau, \mathbf{y} \sim "
            r"\mathcal{N}(\tau (y_j - \mu) / v_j, s_j^2 / v_j)",
        ],
        analytic_source=[Schools],
        model_source=[schools_model],
        extras=partial(extras, exact, tau, twin(centred=True)),
        inputs={"z": [f"school {letter}" for letter in "ABCDEFGH"]},
    )


def extras(
    exact: Schools, tau: Quadrature, centred: object, session: Session
) -> Iterator[Check | Exhibit]:
    claim = {"tau": tau, "mu": exact.mu, "theta": exact.theta}
    yield worst_of(
        "The centred model's density", density_checks(centred, claim, tau.log_normaliser)
    )

    runs = {
        "centred": first_run(density_of(centred), LENGTH, session.rng),
        "non-centred": session.draws.take(slice(LENGTH)),
    }
    truth, neck = tau.weights @ np.log(tau.nodes[:, 0]), tau.marginal(0).ppf(NECK)
    low, high = np.log(tau.marginal(0).ppf([0.001, 0.9999]))
    grid = np.linspace(low, high, 200)
    curve = Line(grid, np.exp(grid) * tau.marginal(0).pdf(np.exp(grid)), label="exact")
    funnels, densities, rows = [], [], []
    for name, draws in runs.items():
        log_tau, limits = np.log(draws.posterior["tau"]), (low, high)
        gap = draws.pooled("theta")[:, 0] - draws.pooled("mu")
        points = Points(thinned(log_tau.ravel(), 2000), thinned(gap, 2000), "sampled", "NUTS")
        funnels.append(Panel("log τ", "θ₁ − μ", [points], name, limits, (-30, 45)))
        histogram = Histogram(log_tau, label="NUTS")
        densities.append(Panel("log τ", "density", [histogram, curve], name, limits))
        mean = session.mean_of(log_tau)
        errors = [f"{mean.value - truth:+.3f}", f"{mean.error:.3f}"]
        share = f"{np.mean(log_tau < np.log(neck)):.1%}"
        rows.append([name, log_tau.size, *errors, share, int(draws.stats["diverging"].sum())])
    yield Picture(
        "Where τ is small, each θ is squeezed against μ. In the centred coordinates, a step that "
        "suits the mouth of this funnel is too long for its neck.",
        funnels,
    )
    yield Picture("The draws of log τ, under its exact density.", densities)
    yield Table(
        f"True errors. The exact mean of log τ is {truth:.3f}, and the neck, τ < {neck:.2g}, holds "
        f"{NECK:.0%} of the posterior. The centred run is shown, and is no part of the verdict.",
        ["model", "draws", "error in log τ", "claimed MCSE", "in the neck", "divergences"],
        rows,
    )
