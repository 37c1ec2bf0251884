"""Layers that several cases draw in the same way."""

import numpy as np
from numpy.typing import ArrayLike

from bayestwin.analytic import Gaussian
from bayestwin.analytic.distribution import Array, Marginal
from bayestwin.analytic.predictions import Marginals
from bayestwin.comparisons.catalogue.data import PACE, PACE_LABEL, YEAR, YEAR_GRID
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import (
    Band,
    Ellipses,
    Histogram,
    Layer,
    Line,
    Panel,
    Picture,
    Points,
    Role,
)

RACES = Points(YEAR, PACE, label="data")


def thinned(draws: Array, count: int) -> Array:
    """At most `count` draws, spread over the whole run."""
    return draws[:: -(-len(draws) // count)]


def inputs(label: str, values: ArrayLike, *names: str) -> dict[str, list[str]]:
    """For `Case.inputs`: the elements of these variables lie at these values."""
    return {name: [f"{label} = {x:g}" for x in np.ravel(values).round(2)] for name in names}


def band(x: Array, exact: Marginals, label: str = "exact", role: Role = "exact") -> list[Layer]:
    """The mean, and two sds either side."""
    mean, sd = exact
    return [
        Band(x, mean - 2 * sd, mean + 2 * sd, role, f"{label}: mean ± 2 sd"),
        Line(x, mean, role),
    ]


def error_bars(x: Array, draws: Array) -> Points:
    """The draws' mean, and two of their sds either side, to lay over a `band`."""
    return Points(x, draws.mean(axis=0), "sampled", "NUTS: mean ± 2 sd", 2 * draws.std(axis=0))


def cloud(draws: Array, exact: Gaussian) -> list[Layer]:
    """Draws in a plane, under the exact contours."""
    first, second = thinned(draws, 1000).T
    return [
        Points(first, second, "sampled", "NUTS"),
        Ellipses(exact.mean, exact.covariance, label="exact: 1, 2 and 3 sd"),
    ]


def density(draws: Array, exact: Marginal) -> list[Layer]:
    """A histogram of one coordinate, under its exact density."""
    return [Histogram(draws, label="NUTS"), curve(exact, "exact", "exact")]


def curve(distribution: Marginal, role: Role, label: str) -> Line:
    """A density over the middle 99.9% of its mass, dashed unless it is the exact answer."""
    x = np.linspace(distribution.ppf(0.0005), distribution.ppf(0.9995), 200)
    return Line(x, distribution.pdf(x), role, label, dashed=role != "exact")


def pace_panel(title: str, *layers: Layer) -> Panel:
    """Layers under the Olympic data, on shared axes that widen if the posterior leaves them."""
    low, high = 2.4, 5.5
    for layer in layers:
        if isinstance(layer, Band | Line) and layer.role in ("exact", "sampled"):
            y = np.array([layer.low, layer.high] if isinstance(layer, Band) else layer.y)
            among = y[..., np.clip(layer.x, YEAR[0], YEAR[-1]) == layer.x]
            low, high = min(low, among.min()), max(high, among.max())
    return Panel("year", PACE_LABEL, [*layers, RACES], title, y_limits=(low, high))


def latent_and_noisy(
    session: Session, years: Array, latent: Marginals, noisy: Marginals
) -> Picture:
    """Exact bands on the grid of years, under the draws of "f" and "y_new" at `years`."""
    parts = (("The function f", latent, "f"), ("A new observation", noisy, "y_new"))
    return Picture(
        "Error bars for the function, and the wider ones for a new race, which add the noise.",
        [
            pace_panel(title, *band(YEAR_GRID, exact), error_bars(years, session.pooled(name)))
            for title, exact, name in parts
        ],
    )
