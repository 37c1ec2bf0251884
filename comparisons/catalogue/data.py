"""The data sets of the built-in cases, and the lecture's settings for them."""

from importlib.resources import files
from typing import Any

import numpy as np

from bayestwin.analytic import PolynomialBasis
from bayestwin.analytic.distribution import Array


def _read(name: str) -> Array:
    lines = files(__package__).joinpath(name).read_text(encoding="utf-8").splitlines()
    return np.loadtxt([line for line in lines if line[0].isdigit()], delimiter=",", unpack=True)


YEAR, PACE = _read("olympic_marathon.csv")
PACE_LABEL = "winning pace (min/km)"
FIRST_YEAR, LAST_YEAR = 1892.0, 2020.0
YEAR_GRID = np.linspace(FIRST_YEAR, LAST_YEAR, 129)
DEGREES = list(range(27))
PRIOR_VARIANCE = 1.0
NOISE_VARIANCES = (0.01, 0.04)
NOISE_SOURCE = (
    f"The lecture states σ² = {NOISE_VARIANCES[0]}, but the code that plots its figures sets "
    f"{NOISE_VARIANCES[1]}: see olympic-marathon-bayesian-polynomial.md in Neil Lawrence's "
    "snippets repository."
)
# At α = 1, it cannot be told from 1/α or √α. So the cases are checked at these values too.
OTHER_NOISE, OTHER_PRIOR = 0.07, 2.6
OTHER = f"α = {OTHER_PRIOR}, σ² = {OTHER_NOISE}"
# Rubin (1981): each school's estimated effect of coaching on test scores, and its standard error.
SCHOOL_EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
SCHOOL_ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def olympic_design(degree: int, years: Array = YEAR) -> Array:
    """The closed form's Φ: powers of the year, with 1892–2020 mapped to [−1, 1]."""
    return PolynomialBasis(degree, FIRST_YEAR, LAST_YEAR)(years)


def olympic_basis(degree: int) -> dict[str, Any]:
    """The same basis in words, for a twin to build by itself."""
    return {"kind": "polynomial", "degree": degree, "low": FIRST_YEAR, "high": LAST_YEAR}


def mauna_loa() -> tuple[Array, Array]:
    """The middle of each month as a decimal year, and that month's mean CO₂ in ppm."""
    year, month, ppm = _read("mauna_loa_co2.csv")
    return year + (month - 0.5) / 12, ppm
