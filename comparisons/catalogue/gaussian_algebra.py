"""The few facts about Gaussians from which the rest of both lectures follows."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayestwin.analytic import Gaussian
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.drawing import curve, density, inputs
from bayestwin.comparisons.catalogue.summaries import worst_of
from bayestwin.comparisons.checks import Check, within_error
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Panel, Picture, Table
from bayestwin.models.gaussian_algebra import algebra_model

A, B = (1.5, 0.49), (-4.0, 2.25)
W = [0.5, -1.0, 2.0], [[2.0, 0.6, -0.3], [0.6, 0.5, 0.1], [-0.3, 0.1, 1.2]]
MULTIPLIER = -2.5
DESIGN = np.vander([-1.0, -0.3, 0.4, 0.9, 1.5], 3, increasing=True)


def build() -> Case:
    a, b, w = Gaussian(*A), Gaussian(*B), Gaussian(*W)
    claim = {"total": a + b, "scaled": a.linear(MULTIPLIER), "f": w.linear(DESIGN), "w": w}
    return Case(
        model=algebra_model(A, B, W, multiplier=MULTIPLIER, design=DESIGN),
        claim=claim,
        statement=(
            "A sum of independent Gaussians is Gaussian, and so is any linear map of one. The "
            "twin adds and multiplies draws; the closed form adds and multiplies distributions."
        ),
        model_math=[
            rf"a \sim \mathcal{{N}}{A}, \quad b \sim \mathcal{{N}}{B}, \quad \phi = {MULTIPLIER}",
            r"\mathbf{w} \sim \mathcal{N}(\mu, C), \quad \mathbf{f} = \Phi \mathbf{w}",
        ],
        claim_math=[
            r"a + b \sim \mathcal{N}(\mu_a + \mu_b, c_a + c_b)",
            r"\phi a \sim \mathcal{N}(\phi \mu_a, \phi^2 c_a)",
            r"\mathbf{f} \sim \mathcal{N}(\Phi \mu, \Phi C \Phi^\top)",
            r"\mathrm{E}[\mathbf{w} \mathbf{w}^\top] = C + \mu \mu^\top",
        ],
        analytic_source=[Gaussian.__add__, Gaussian.linear, vars(Gaussian)["second_moment"].fget],
        model_source=[algebra_model],
        extras=partial(extras, claim),
        inputs=inputs("x", DESIGN[:, 1], "f"),
    )


def extras(claim: dict[str, Gaussian], session: Session) -> Iterator[Check | Exhibit]:
    w, exact = session.draws.posterior["w"], claim["w"].second_moment
    entries = [
        (f"E w[{i}] w[{j}]", exact[i, j], session.mean_of(w[..., i] * w[..., j]))
        for i, j in zip(*np.triu_indices(len(exact)), strict=True)
    ]
    rate = session.false_alarm_rate / len(entries)
    yield worst_of("E wwᵀ = C + μμᵀ", (within_error(*entry, rate) for entry in entries))
    yield Table(
        "The second moment of w, entry by entry.",
        ["entry", "C + μμᵀ", "NUTS", "Monte Carlo error"],
        [(name, value, estimate.value, estimate.error) for name, value, estimate in entries],
    )
    a = curve(Gaussian(*A).marginal(0), "other", "a")
    b = curve(Gaussian(*B).marginal(0), "accent", "b")
    total, scaled = (density(session.pooled(n), claim[n].marginal(0)) for n in ("total", "scaled"))
    yield Picture(
        "Adding Gaussians adds their variances, not their sds. Scaling by φ multiplies the "
        "variance by φ².",
        [
            Panel("value", "density", [*total, a, b], "a + b"),
            Panel("value", "density", [*scaled, a], f"{MULTIPLIER} a"),
        ],
    )
