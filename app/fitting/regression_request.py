"""What was asked of a regression."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bayestwin.fitting.fitted import Observations

MODEL = (
    r"\mathbf{y} \sim \mathcal{N}(m + \Phi \mathbf{w}, \sigma^2 I), \quad "
    r"\mathbf{w} \sim \mathcal{N}(0, \alpha I)"
)
POSTERIOR = (
    r"C_w = \left(\frac{\Phi^\top \Phi}{\sigma^2} + \frac{I}{\alpha}\right)^{-1}, \quad "
    r"\mu_w = \frac{C_w \Phi^\top (\mathbf{y} - m)}{\sigma^2}"
)


class RegressionRequest(NamedTuple):
    """The options as they were typed. What is None, or is not among the `variances`, is unknown.
    A `linear` model has degree 1 by its nature, and not because that was given."""

    degree: int | None
    x_range: tuple[float, float] | None
    variances: Mapping[str, float]
    linear: bool = False

    def title(self, degree: int) -> str:
        return "A linear model" if self.linear else f"A polynomial of degree {degree}"


def as_typed(
    data: Observations, asked: RegressionRequest, chosen_degree: int
) -> tuple[dict[str, float], Mapping[str, Any]]:
    """The variances and the basis, as the twin reads them from the options."""
    from bayestwin.models.bases import polynomial_over

    degree = chosen_degree if asked.degree is None else asked.degree
    typed = {name: float(value) for name, value in asked.variances.items()}
    return typed, polynomial_over(data.x, degree, asked.x_range)
