"""Why so much is Gaussian: sums of variables tend to be, whatever the variables are."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np

from bayestwin.analytic.sums import exponential_sum, gaussian_limit
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.drawing import curve, density, inputs
from bayestwin.comparisons.catalogue.parameters import Range
from bayestwin.comparisons.checks import Check, identity
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Panel, Picture, Table
from bayestwin.models.sums import sums_model

RATE = 2.5


def build(terms: Annotated[int, Range("n, the terms in the longest sum", 5, 100)] = 16) -> Case:
    counts = [2, 4, terms]
    return Case(
        model=sums_model(counts, RATE),
        claim={"x": exponential_sum(1, RATE), "sums": exponential_sum(counts, RATE)},
        statement=(
            "A sum of many independent variables is close to Gaussian, which is one reason to "
            "model noise as Gaussian. An exponential variable is far from it. The twin adds up to "
            f"{terms} of them, and the closed form gives each sum's exact distribution."
        ),
        model_math=[
            rf"x_i \sim \text{{Exponential}}(\lambda), \quad \lambda = {RATE}",
            r"s_n = x_1 + \cdots + x_n",
        ],
        claim_math=[
            r"s_n \sim \text{Gamma}(n, \lambda)",
            r"\frac{s_n - n / \lambda}{\sqrt{n} / \lambda} \to \mathcal{N}(0, 1)",
        ],
        analytic_source=[exponential_sum, gaussian_limit],
        model_source=[sums_model],
        extras=partial(extras, [1, *counts]),
        inputs=inputs("n", counts, "sums"),
    )


def extras(counts: list[int], session: Session) -> Iterator[Check | Exhibit]:
    yield identity(
        "Each sum has the mean and variance of its Gaussian",
        exponential_sum(counts, RATE).stats(),
        gaussian_limit(counts, RATE).stats(),
    )
    draws = [session.pooled("x")[:, 0], *session.pooled("sums").T]
    panels, rows = [], []
    for n, values in zip(counts, draws, strict=True):
        exact, limit = exponential_sum(n, RATE), gaussian_limit(n, RATE)
        layers = [*density(values, exact), curve(limit, "other", "Gaussian")]
        panels.append(Panel("sum", "density", layers, f"n = {n}"))
        x = np.append(0, exact.ppf(np.linspace(0.001, 0.999, 999)))
        rows.append((n, float(exact.stats("s")), np.abs(exact.cdf(x) - limit.cdf(x)).max()))
    yield Picture(
        "Sums of exponentials, beside the Gaussian of the same mean and variance. The skewness "
        f"falls from {rows[0][1]:.2g} to {rows[-1][1]:.2g}.",
        panels,
    )
    yield Table(
        "Distance from the Gaussian. Both measures fall about as 1/√n.",
        ["n", "skewness", "largest gap in the CDF"],
        rows,
    )
