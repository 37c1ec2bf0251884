"""Before any data: the functions that a prior on the weights believes in."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np

from bayestwin.analytic.predictions import Marginals
from bayestwin.analytic.prior_functions import prior_functions
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.data import YEAR_GRID, olympic_basis, olympic_design
from bayestwin.comparisons.catalogue.drawing import band, error_bars, inputs, thinned
from bayestwin.comparisons.catalogue.parameters import (
    NoiseVariance,
    PriorVariance,
    Range,
)
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Line, Panel, Picture
from bayestwin.models.prior_functions import prior_model

YEARS = np.linspace(1896, 2016, 9)


def build(
    degree: Annotated[int, Range("the highest power", 1, 12)] = 4,
    prior_variance: PriorVariance = 2.0,
    noise_variance: NoiseVariance = 0.25,
) -> Case:
    given = {"prior_variance": prior_variance, "noise_variance": noise_variance}
    f, y = prior_functions(olympic_design(degree, YEARS), **given)
    return Case(
        model=prior_model(YEARS, olympic_basis(degree), **given),
        claim={"f": f, "y": y},
        statement=(
            f"A Gaussian prior on the weights is a Gaussian prior on functions. {degree + 1} "
            f"weights fix f at all {len(YEARS)} inputs, and its covariance has rank {f.rank}. "
            f"With noise, that of y has full rank, {y.rank}."
        ),
        model_math=[
            r"\mathbf{w} \sim \mathcal{N}(0, \alpha I), \quad \mathbf{f} = \Phi \mathbf{w}, \quad "
            r"\mathbf{y} \sim \mathcal{N}(\mathbf{f}, \sigma^2 I)",
            rf"\alpha = {prior_variance:g}, \quad \sigma^2 = {noise_variance:g}",
        ],
        claim_math=[
            r"\mathbf{f} \sim \mathcal{N}(0, \alpha \Phi \Phi^\top)",
            r"\mathbf{y} \sim \mathcal{N}(0, \alpha \Phi \Phi^\top + \sigma^2 I)",
        ],
        analytic_source=[prior_functions],
        model_source=[prior_model],
        extras=partial(extras, degree, given),
        inputs=inputs("year", YEARS, "f", "y"),
    )


def extras(degree: int, given: dict[str, float], session: Session) -> Iterator[Exhibit]:
    grid = olympic_design(degree, YEAR_GRID)
    f, _ = prior_functions(grid, **given)
    exact = band(YEAR_GRID, Marginals(f.mean, f.sd))
    direct = Line(YEAR_GRID, f.sample(15, session.rng), "other")
    through_weights = Line(YEAR_GRID, thinned(session.pooled("w"), 15) @ grid.T, "sampled")
    bars = error_bars(YEARS, session.pooled("f"))
    limits = -2.6 * f.sd.max(), 2.6 * f.sd.max()
    yield Picture(
        f"Polynomials of degree {degree} from the prior. They vary least in the middle of the "
        "range, where every power of z but the constant is 0.",
        [
            Panel("year", "f", [*exact, direct], "From N(0, αΦΦᵀ)", y_limits=limits),
            Panel(
                "year", "f", [*exact, through_weights, bars], "From NUTS's weights", y_limits=limits
            ),
        ],
    )
