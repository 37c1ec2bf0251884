"""Height and weight made to vary together, by rotating the independent Gaussian."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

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
from bayestwin.comparisons.catalogue.parameters import (
    Range,
)
from bayestwin.comparisons.checks import Check, identity
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Panel, Picture
from bayestwin.models.height_weight import rotated_model


# The plane is in metres and kilograms, where the cloud is 40 times as long as it is wide.
def build(angle: Annotated[float, Range("θ, in degrees anticlockwise", -1.2, 1.2)] = -0.8) -> Case:
    joint = rotated(MEANS, VARIANCES, np.radians(angle))
    bmi = body_mass_index(joint)
    return Case(
        model=rotated_model(MEANS, VARIANCES, angle, degrees=True),
        claim={("h", "w"): joint, ("h", "bmi"): bmi},
        statement=(
            "Rotating independent Gaussians makes correlated ones. The lecture gives no angle. In "
            f"metres and kilograms the cloud is long and thin, so a turn of {angle:g}° "
            f"gives a correlation of {joint.covariance[0, 1] / joint.sd.prod():.2f}."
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
        extras=partial(extras, np.radians(angle), joint, bmi.marginal(1)),
    )


def extras(
    angle: float, joint: Gaussian, bmi: Tabulated, session: Session
) -> Iterator[Check | Exhibit]:
    r = rotation(angle)
    product = joint.covariance @ (r / VARIANCES @ r.T)
    condition = max(VARIANCES) / min(VARIANCES)
    yield identity("R D⁻¹ Rᵀ is the inverse of C", product, np.eye(2), condition=condition)

    before = independent(MEANS, VARIANCES)
    draws = np.column_stack([session.pooled("h"), session.pooled("w")])
    unrotated = np.column_stack([session.pooled("u"), session.pooled("v")]) + MEANS
    yield Picture(
        "The same draws before and after the rotation. After it, each 10 cm of height goes with "
        f"{0.1 * joint.covariance[0, 1] / joint.covariance[0, 0]:+.1f} kg on average.",
        [
            Panel(HEIGHT, WEIGHT, cloud(points, exact), title, (1.05, 2.35), (52, 98))
            for points, exact, title in (
                (unrotated, before, "Independent"),
                (draws, joint, "Rotated"),
            )
        ],
    )
    # The rotation also changes the sds. Pairing each height with a distant draw's weight keeps
    # those, and removes only the correlation.
    unpaired = draws[:, 0], np.roll(draws[:, 1], len(draws) // 2)
    bmi_before, bmi_unpaired = (
        body_mass_index(each).marginal(1) for each in (before, independent(MEANS, joint.sd**2))
    )
    yield Picture(
        f"The correlation alone takes the sd of body mass index from {bmi_unpaired.std():.2f} to "
        f"{bmi.std():.2f}: the last two panels have the same marginals. The first has an sd of "
        f"{bmi_before.std():.2f}, but is not a fair comparison, since a rotation also changes the "
        f"sd of height, here from {before.sd[0]:.3f} to {joint.sd[0]:.3f} m.",
        [
            Panel(BMI, "density", density(w / h**2, exact), title, (10, 55), (0, 0.11))
            for (h, w), exact, title in (
                (unrotated.T, bmi_before, "Before the rotation"),
                (unpaired, bmi_unpaired, "Rotated, then made independent"),
                (draws.T, bmi, "Rotated"),
            )
        ],
    )
