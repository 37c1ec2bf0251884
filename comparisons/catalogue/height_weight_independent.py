"""Height and weight as if they had nothing to do with each other."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import stats

from bayestwin.analytic import Gaussian
from bayestwin.analytic.height_weight import body_mass_index, independent
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.drawing import cloud, density, thinned
from bayestwin.comparisons.checks import Check, identity
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Panel, Picture
from bayestwin.models.height_weight import independent_model

MEANS, VARIANCES = (1.7, 75.0), (0.0225, 36.0)
HEIGHT, WEIGHT, BMI = "height h (m)", "weight w (kg)", "body mass index w/h² (kg/m²)"


def build() -> Case:
    joint = independent(MEANS, VARIANCES)
    return Case(
        model=independent_model(MEANS, VARIANCES),
        claim={("h", "w"): joint, ("h", "bmi"): body_mass_index(joint)},
        statement=(
            "The joint density of independent variables is the product of their densities. For "
            "Gaussians, that is a Gaussian whose covariance is diagonal. The body mass index is "
            "not Gaussian, and its exact density comes from quadrature."
        ),
        model_math=[
            rf"h \sim \mathcal{{N}}({MEANS[0]}, {VARIANCES[0]}), \quad "
            rf"w \sim \mathcal{{N}}({MEANS[1]:g}, {VARIANCES[1]:g})",
            r"b = w / h^2",
        ],
        claim_math=[
            r"p(h, w) = p(h) \, p(w) = \mathcal{N}(\mu, D), \quad "
            r"D = \begin{pmatrix} \sigma_h^2 & 0 \\ 0 & \sigma_w^2 \end{pmatrix}",
            r"p(h, b) = h^2 \, p(h, w = b h^2)",
        ],
        analytic_source=[independent, body_mass_index],
        model_source=[independent_model],
        extras=partial(extras, joint),
    )


def extras(joint: Gaussian, session: Session) -> Iterator[Check | Exhibit]:
    draws = np.column_stack([session.pooled("h"), session.pooled("w")])
    points = thinned(draws, 100)
    product = stats.norm.pdf(points, MEANS, np.sqrt(VARIANCES)).prod(axis=1)
    yield identity("The joint density is the product", np.exp(joint.logpdf(points)), product)
    yield Picture(
        "Independent Gaussians. The contours line up with the axes: the tall are no heavier.",
        [
            Panel(HEIGHT, "density", density(draws[:, 0], joint.marginal(0)), "Height"),
            Panel(WEIGHT, "density", density(draws[:, 1], joint.marginal(1)), "Weight"),
            Panel(HEIGHT, WEIGHT, cloud(draws, joint), "Together"),
        ],
    )
