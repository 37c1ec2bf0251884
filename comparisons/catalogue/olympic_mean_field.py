"""The Olympic regression, with the weights' prior precision learned from the data."""

from typing import Annotated

from bayestwin.analytic import fit_regression_mean_field
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.data import PACE, YEAR, olympic_basis, olympic_design
from bayestwin.comparisons.catalogue.parameters import Range
from bayestwin.models.regression import unknown_precision_model

SHAPE, RATE = 1.5, 2.0


def build(
    degree: Annotated[int, Range("the polynomial's degree", 0, 26)] = 4,
    noise_variance: Annotated[float, Range("σ², the noise variance", 1e-3, 10)] = 0.04,
) -> Case:
    given = {"noise_variance": noise_variance, "shape": SHAPE, "rate": RATE}
    fit = fit_regression_mean_field(olympic_design(degree), PACE, **given)
    return Case(
        model=unknown_precision_model(YEAR, PACE, olympic_basis(degree), **given),
        claim={"w": fit.weights, "precision": fit.precision},
        log_evidence=fit.bound,
        method="variational",
        statement=(
            f"The pace is a polynomial of degree {degree} in the year, and the precision λ of the "
            "weights' prior is unknown. Mean field replaces the posterior by the nearest "
            "distribution in which the weights and λ are independent. Each factor is checked "
            "against that definition, and then set beside the posterior."
        ),
        model_math=[
            r"\mathbf{y} \sim \mathcal{N}(\Phi \mathbf{w}, \sigma^2 I), \quad \mathbf{w} \sim "
            r"\mathcal{N}(0, I / \lambda), \quad \lambda \sim \text{Gamma}(a, b)",
            rf"\sigma^2 = {noise_variance:g}, \quad a = {SHAPE:g}, \quad b = {RATE:g}",
        ],
        claim_math=[
            r"q(\mathbf{w}) = \mathcal{N}(\mathbf{m}, S), \quad S^{-1} = \Phi^\top \Phi / \sigma^2 "
            r"+ \text{E}[\lambda] I, \quad \mathbf{m} = S \Phi^\top \mathbf{y} / \sigma^2",
            r"q(\lambda) = \text{Gamma}\left(a + \frac{d}{2}, b + \frac{\mathbf{m}^\top \mathbf{m} "
            r"+ \text{tr} \, S}{2}\right)",
        ],
        analytic_source=[fit_regression_mean_field],
        model_source=[unknown_precision_model],
    )
