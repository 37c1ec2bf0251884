"""Skewed variables, added up draw by draw."""

from collections.abc import Sequence

import pymc as pm


def sums_model(terms: Sequence[int], rate: float) -> pm.Model:
    """Each of "sums" is the total of as many of the x as `terms` says."""
    with pm.Model() as model:
        x = pm.Exponential("x", rate, shape=max(terms))
        pm.Deterministic("sums", pm.math.stack([x[:count].sum() for count in terms]))
    return model
