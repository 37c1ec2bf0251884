"""The true error of `derive` beside the one that it states, against independent quadrature."""

import numpy as np
import pandas as pd
from measure import amiss, counted, each

import bayestwin as bt
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.derivation.exact import PATIENT, Exact
from bayestwin.comparisons.derivation.numerical.route import ReferenceRequest
from generator import stars
from generator.references import REFERENCES, true_error

NUMERICAL, PRECISION = 42, 0.002


def on_a_grid(name):
    model, reference = REFERENCES[name]()
    exact = bt.derive(model)
    return float(true_error(exact, reference)), float(exact.moment_error)


def numerical(seed):
    family = list(stars.FAMILIES)[seed % len(stars.FAMILIES)]
    star = stars.star(family, seed)
    try:
        with isolated():
            exploration = Exploration(density_of(star.model), np.random.default_rng(seed))
            exact = Exact(exploration, PATIENT, ReferenceRequest(PRECISION))
    except ValueError as error:
        amiss(seed, family, error)
        return family, "Refused"
    true, stated = stars.true_errors(exact, star), (exact.moment_error, exact.error)
    if np.greater(true, stated).any():
        amiss(seed, family, true, stated)
        return family, "Beyond it"
    return family, "Within its stated error"


def tables():
    columns = ["True error", "`moment_error`"]
    table = pd.DataFrame(each(on_a_grid, REFERENCES), list(REFERENCES), columns)
    yield "grids", table.rename_axis("Model")
    table = counted(
        each(numerical, range(NUMERICAL)), ["Within its stated error", "Beyond it", "Refused"]
    )
    yield "numerical references", table.rename_axis("Model")
