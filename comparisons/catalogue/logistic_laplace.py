"""Has it become rarer for an Olympic marathon to be the fastest so far?"""

from typing import Annotated

import numpy as np

from bayestwin.analytic import fit_logistic_laplace
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.data import PACE, YEAR, olympic_basis, olympic_design
from bayestwin.comparisons.catalogue.parameters import Range
from bayestwin.models.logistic import logistic_model


def build(
    prior_variance: Annotated[float, Range("α, the prior variance of a weight", 1e-4, 1e4)] = 4.0,
) -> Case:
    is_fastest = (np.minimum.accumulate(PACE) == PACE).astype(int)
    fit = fit_logistic_laplace(olympic_design(1), is_fastest, prior_variance=prior_variance)
    return Case(
        model=logistic_model(YEAR, is_fastest, olympic_basis(1), prior_variance=prior_variance),
        claim={"w": fit.posterior},
        log_evidence=fit.log_evidence,
        method="laplace",
        statement=(
            f"Of the {len(YEAR)} Olympic marathons, {is_fastest.sum()} were the fastest so far. "
            "The log odds of that are a line in the year. The posterior has no closed form, so the "
            "claim is the Gaussian with the same mode and the same curvature there. It is checked "
            "against that definition, and then set beside the posterior."
        ),
        model_math=[
            r"y_i \sim \text{Bernoulli}(p_i), \quad "
            r"p_i = \frac{1}{1 + \exp(-\phi_i^\top \mathbf{w})}",
            rf"\mathbf{{w}} \sim \mathcal{{N}}(0, \alpha I), \quad \alpha = {prior_variance:g}",
        ],
        claim_math=[
            r"\Phi^\top (\mathbf{y} - \mathbf{p}) = \mathbf{m} / \alpha, \quad "
            r"A = \sum_i p_i (1 - p_i) \phi_i \phi_i^\top + I / \alpha",
            r"q(\mathbf{w}) = \mathcal{N}(\mathbf{m}, A^{-1}), \quad p(\mathbf{y}) \approx "
            r"p(\mathbf{y}, \mathbf{m}) \, |A / 2\pi|^{-1/2}",
        ],
        analytic_source=[fit_logistic_laplace],
        model_source=[logistic_model],
    )
