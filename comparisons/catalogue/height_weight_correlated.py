"""Height and weight made to vary together, by rotating the independent Gaussian."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayestwin.analytic import Gaussian
from bayestwin.analytic.height_weight import body_mass_index, independent, rotated, rotation
from bayestwin.analytic.quadrature import Tabulated
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.drawing import cloud, density
from bayestwin.comparisons.catalogue.height_weight_independent import (
    BMI,
    HEIGHT,
    MEANS,
    VARIANCES,
    WEIGHT,
)
from bayestwin.comparisons.checks import Check, identity
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Panel, Picture
from bayestwin.models.height_weight import rotated_model

# The plane is in metres and kilograms, where the cloud is 40 times as long as it is wide.
ANGLE_IN_DEGREES = -0.8
ANGLE = np.radians(ANGLE_IN_DEGREES)


def build() -> Case:
    joint = rotated(MEANS, VARIANCES, ANGLE)
    bmi = body_mass_index(joint)
    return Case(
        model=rotated_model(MEANS, VARIANCES, ANGLE_IN_DEGREES, degrees=True),
        claim={("h", "w"): joint, ("h", "bmi"): bmi},
        statement=(
            "Rotating independent Gaussians makes correlated ones. The lecture gives no angle. In "
            f"metres and kilograms the cloud is long and thin, so {-ANGLE_IN_DEGREES}° clockwise "
            f"is enough for a correlation of {joint.covariance[0, 1] / joint.sd.prod():.2f}."
        ),
        model_math=[
            r"\begin{pmatrix} u \\ v \end{pmatrix} \sim \mathcal{N}(0, D), \quad "
            r"\begin{pmatrix} h \\ w \end{pmatrix} = \mu + R \begin{pmatrix} u \\ v \end{pmatrix}",
            r"R = \begin{pmatrix} \cos\theta & -\sin\theta \\ "
            r"\sin\theta & \cos\theta \end{pmatrix}",
        ],
        claim_math=[
            r"(h, w) \sim \mathcal{N}(\mu, C), \quad C = R D R^\top",
            r"C^{-1} = R D^{-1} R^\top",
        ],
        analytic_source=[rotated, rotation],
        model_source=[rotated_model],
        extras=partial(extras, joint, bmi.marginal(1)),
    )


def extras(joint: Gaussian, bmi: Tabulated, session: Session) -> Iterator[Check | Exhibit]:
    r = rotation(ANGLE)
    product = joint.covariance @ (r / VARIANCES @ r.T)
    condition = max(VARIANCES) / min(VARIANCES)
    yield identity("R D⁻¹ Rᵀ is the inverse of C", product, np.eye(2), condition=condition)

    before = independent(MEANS, VARIANCES)
    draws = np.column_stack([session.pooled("h"), session.pooled("w")])
    unrotated = np.column_stack([session.pooled("u"), session.pooled("v")]) + MEANS
    yield Picture(
        "The same draws before and after the rotation. After it, the tall tend to be heavier.",
        [
            Panel(HEIGHT, WEIGHT, cloud(points, exact), title, (1.05, 2.35), (52, 98))
            for points, exact, title in (
                (unrotated, before, "Independent"),
                (draws, joint, "Rotated"),
            )
        ],
    )
    bmi_before = body_mass_index(before).marginal(1)
    yield Picture(
        f"Body mass index has an sd of {bmi_before.std():.2f} when height and weight are "
        f"independent, and {bmi.std():.2f} after the rotation. The correlation narrows it, but "
        f"the rotation also raises the sd of height from {before.sd[0]:.3f} to "
        f"{joint.sd[0]:.3f} m, which widens it.",
        [
            Panel(BMI, "density", density(w / h**2, exact), title, (10, 55), (0, 0.1))
            for (h, w), exact, title in (
                (unrotated.T, bmi_before, "Independent"),
                (draws.T, bmi, "Rotated"),
            )
        ],
    )
