"""Before any data: the functions that a prior on the weights believes in."""

from collections.abc import Iterator

import numpy as np

from bayestwin.analytic.predictions import Marginals
from bayestwin.analytic.prior_functions import prior_functions
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.data import YEAR_GRID, olympic_basis, olympic_design
from bayestwin.comparisons.catalogue.drawing import band, error_bars, thinned
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Line, Panel, Picture
from bayestwin.models.prior_functions import prior_model

DEGREE = 4
YEARS = np.linspace(1896, 2016, 9)
ALPHA, NOISE_VARIANCE = 2.0, 0.25
SETTINGS = {"prior_variance": ALPHA, "noise_variance": NOISE_VARIANCE}


def build() -> Case:
    f, y = prior_functions(olympic_design(DEGREE, YEARS), **SETTINGS)
    return Case(
        model=prior_model(YEARS, olympic_basis(DEGREE), **SETTINGS),
        claim={"f": f, "y": y},
        statement=(
            f"A Gaussian prior on the weights is a Gaussian prior on functions. {DEGREE + 1} "
            f"weights fix f at all {len(YEARS)} inputs, so its covariance has rank {f.rank}; noise "
            f"gives that of y its full rank, {y.rank}."
        ),
        model_math=[
            r"\mathbf{w} \sim \mathcal{N}(0, \alpha I), \quad \mathbf{f} = \Phi \mathbf{w}, \quad "
            r"\mathbf{y} \sim \mathcal{N}(\mathbf{f}, \sigma^2 I)",
            rf"\alpha = {ALPHA:g}, \quad \sigma^2 = {NOISE_VARIANCE}",
        ],
        claim_math=[
            r"\mathbf{f} \sim \mathcal{N}(0, \alpha \Phi \Phi^\top)",
            r"\mathbf{y} \sim \mathcal{N}(0, \alpha \Phi \Phi^\top + \sigma^2 I)",
        ],
        analytic_source=[prior_functions],
        model_source=[prior_model],
        extras=extras,
    )


def extras(session: Session) -> Iterator[Exhibit]:
    grid = olympic_design(DEGREE, YEAR_GRID)
    f, _ = prior_functions(grid, **SETTINGS)
    exact = band(YEAR_GRID, Marginals(f.mean, f.sd))
    direct = Line(YEAR_GRID, f.sample(15, session.rng), "other")
    through_weights = Line(YEAR_GRID, thinned(session.pooled("w"), 15) @ grid.T, "sampled")
    bars = error_bars(YEARS, session.pooled("f"))
    yield Picture(
        f"Polynomials of degree {DEGREE} from the prior. They vary least in the middle of the "
        "range, where every power of z but the constant is 0.",
        [
            Panel("year", "f", [*exact, direct], "From N(0, αΦΦᵀ)", y_limits=(-8, 8)),
            Panel(
                "year",
                "f",
                [*exact, through_weights, bars],
                "From NUTS's weights",
                y_limits=(-8, 8),
            ),
        ],
    )
