"""The calls that are timed, each in a process of its own. Imports of the package are not counted.

Each gives a dict of figures. Where there is a second call, it is on the same model with other data.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pymc as pm
from measure import timed

from bayestwin import check, check_equivalent, derive
from bayestwin.analytic import fit_regression
from bayestwin.comparisons.catalogue.data import PACE, YEAR, olympic_basis, olympic_design
from bayestwin.models.regression import regression_model
from generator import numerical

QUIETLY = {"chains": 4, "cores": 2, "random_seed": 0, "progressbar": False}
QUIETLY["compute_convergence_checks"] = False


def olympic(sampler, draws=None):
    """A whole check, or `pm.sample` alone. The ESS is the lowest of any whitened weight's square,
    by ArviZ, so that all are measured alike."""
    given = {"noise_variance": 0.01, "prior_variance": 1.0}
    posterior = fit_regression(olympic_design(4), PACE, **given).posterior
    model = regression_model(YEAR, PACE, olympic_basis(4), **given)
    if sampler == "bayestwin":
        seconds, result = timed(partial(check, model, {"w": posterior}))
        result.assert_agrees()
        trace = result.draws
    else:
        seconds, trace = timed(
            partial(pm.sample, draws, model=model, nuts_sampler=sampler, **QUIETLY)
        )

    from arviz_stats.base import array_stats

    w = trace.posterior["w"].to_numpy()
    squares = posterior.scores(w.reshape(-1, 5)).reshape(w.shape) ** 2
    ess = array_stats.ess(squares, chain_axis=0, draw_axis=1, method="mean").min()
    return {"seconds": seconds, "ESS": float(ess)}


def derivations(family):
    return {"derive": [timed(partial(derive, numerical.regression(family, i)))[0] for i in (0, 1)]}


def fits_and_checks(family):
    found = {"nutpie": [], "check": []}
    for model in (numerical.regression(family, seed) for seed in (0, 1)):
        seconds, trace = timed(
            partial(pm.sample, 2500, model=model, nuts_sampler="nutpie", **QUIETLY)
        )
        found["nutpie"].append(seconds)
        seconds, result = timed(partial(check, model, draws=trace))
        result.assert_agrees()
        found["check"].append(seconds)
    return found


def varying_intercepts(is_centred):
    """96 intercepts, their mean and sd, a slope and the noise: 100 parameters."""
    rng = np.random.default_rng(0)
    group, x = np.arange(960) % 96, rng.normal(size=960)
    y = rng.normal(rng.normal(1, 0.7, 96)[group] + 0.5 * x)
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2)
        if is_centred:
            a = pm.Normal("a", mu, tau, shape=96)
        else:
            a = pm.Deterministic("a", mu + tau * pm.Normal("z", shape=96))
        pm.Normal("y", a[group] + pm.Normal("b", 0, 5) * x, pm.HalfNormal("sd", 2), observed=y)
    return model


def two_models(by_sampling):
    import nutpie

    models = [varying_intercepts(is_centred) for is_centred in (True, False)]
    if by_sampling:
        compiled = map(nutpie.compile_pymc_model, models)
        seconds, _ = timed(lambda: [nutpie.sample(each, progress_bar=False) for each in compiled])
    else:
        seconds, result = timed(lambda: check_equivalent(*models))
        result.assert_agrees()
    return {"seconds": seconds}


def approximation():
    """Both checks are of the same conjugate model of 100 rows, on their second call."""
    from bayestwin import check_approximation
    from generator.approximations import normal

    for _ in range(2):
        given = normal(np.random.default_rng(0), None, 1.0, 0.0, rows=100)
        ours, with_nuts = (
            timed(partial(check_approximation, **given)),
            timed(partial(check, given["model"])),
        )
    return {"ratio": ours[0] / with_nuts[0]}


def many_rows(count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 3))
    y = x @ [1, 2, 3] + rng.normal(size=count)
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("w", 0, 10, shape=3), 1, observed=y)
    claim = {"w": fit_regression(x, y, noise_variance=1, prior_variance=100).posterior}
    seconds, result = timed(partial(check, model, claim))
    result.assert_agrees()
    return {"seconds": seconds}


def unknown_noise():
    """`derive` of a regression with 1,000 rows and 10 weights."""
    rng = np.random.default_rng(0)
    design = rng.normal(3, 1, (1000, 10))
    y = design @ rng.normal(size=10) + rng.normal(size=1000)
    with pm.Model() as model:
        mean = design @ pm.Normal("w", 0, 10, shape=10)
        pm.Normal("y", mean, pm.HalfNormal("sd", 5), observed=y)
    return {"seconds": timed(partial(derive, model))[0]}


def of_posteriordb(folder, name):
    return {"seconds": timed(partial(derive, numerical.from_posteriordb(Path(folder), name)[0]))[0]}
