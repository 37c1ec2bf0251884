"""False alarms on right traces that have all their groups.

The draws are exact, and the groups are computed in SciPy. Every other trace is in single precision.
"""

import numpy as np
import pymc as pm
import xarray as xr
from measure import each
from scipy import stats

import bayestwin as bt

SHAPE, COUNT, RATE = (4, 1000), 500, 0.05


def counts(rng):
    y = rng.poisson(10 ** rng.uniform(-1, 3), rng.integers(1, 30))
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 0.1)
        pm.Deterministic("busy", rate > y.mean())
        pm.Poisson("y", rate, observed=y)
    posterior = stats.gamma(2 + y.sum(), scale=1 / (0.1 + len(y)))
    rate = posterior.rvs(SHAPE, rng)
    given = stats.poisson(rate[..., None] + 0 * y)
    draws = {"rate": rate, "busy": rate > y.mean()}
    return model, {"rate": posterior}, draws, y, given.logpmf(y), given.rvs(random_state=rng)


def line(rng):
    design = np.column_stack([np.ones(20), rng.normal(rng.uniform(0, 100), 3, 20)])
    y = design @ rng.normal(size=2) + rng.normal(size=20)
    with pm.Model() as model:
        mean = pm.Deterministic("mean", design @ pm.Normal("w", 0, 10, shape=2))
        pm.Normal("y", mean, 1, observed=y)
    precision = design.T @ design + np.eye(2) / 100
    solved = np.linalg.solve(precision, np.column_stack([design.T @ y, np.eye(2)]))
    posterior = stats.multivariate_normal(solved[:, 0], solved[:, 1:])
    w = posterior.rvs(SHAPE, rng)
    given, draws = stats.norm(w @ design.T), {"w": w, "mean": w @ design.T}
    return model, {"w": posterior}, draws, y, given.logpdf(y), given.rvs(random_state=rng)


def shares(rng):
    y = rng.multinomial(12, [0.6, 0.3, 0.1], 4)
    with pm.Model() as model:
        pm.Multinomial("y", 12, pm.Dirichlet("p", np.ones(3)), observed=y)
    posterior = stats.dirichlet(1 + y.sum(axis=0))
    p = posterior.rvs(SHAPE, rng)[..., None, :]
    likelihood, predicted = stats.multinomial.logpmf(y, 12, p), rng.multinomial(12, p, (*SHAPE, 4))
    return model, {"p": posterior}, {"p": p[..., 0, :]}, y, likelihood, predicted


def group(variables, leading, is_single):
    def labelled(name, x):
        dims = [*leading, *(f"{name}_{axis}" for axis in range(x.ndim - len(leading)))]
        return dims, x.astype("float32") if is_single and x.dtype.kind == "f" else x

    return xr.Dataset({name: labelled(name, x) for name, x in variables.items()})


def one(seed):
    build = (counts, line, shares)[seed % 3]
    model, claim, draws, y, likelihood, predicted = build(np.random.default_rng(seed))
    parts = {
        "posterior": draws,
        "log_likelihood": {"y": likelihood},
        "posterior_predictive": {"y": predicted},
    }
    trace = {name: group(own, ["chain", "draw"], seed % 2) for name, own in parts.items()}
    trace["observed_data"] = group({"y": y}, [], seed % 2)
    trace = xr.DataTree.from_dict(trace)
    return bt.check(model, claim, draws=trace, seed=seed, false_alarm_rate=RATE).verdict


def tables():
    verdicts = each(one, range(COUNT))
    yield (
        "traces",
        f"Of {COUNT} traces, {verdicts.count('disagree')} got `disagree` and"
        f" {verdicts.count('inconclusive')} `inconclusive`. The false-alarm rate was set to {RATE},"
        f" which allows {COUNT * RATE:.0f} alarms.",
    )
