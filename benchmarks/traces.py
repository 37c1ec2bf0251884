"""False alarms on right traces that have all their groups.

    python benchmarks/traces.py [COUNT [FALSE_ALARM_RATE]]

The draws are exact, and the groups are computed in SciPy. Every other trace is in single precision.
"""

import sys
from collections import Counter

import numpy as np
import pymc as pm
import xarray as xr
from scipy import stats

import bayestwin as bt

SHAPE = (4, 1000)


def counts(rng):
    y = rng.poisson(10 ** rng.uniform(-1, 3), rng.integers(1, 30))
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 0.1)
        pm.Deterministic("busy", rate > y.mean())
        pm.Poisson("y", rate, observed=y)
    posterior = stats.gamma(2 + y.sum(), scale=1 / (0.1 + len(y)))
    rate = posterior.rvs(SHAPE, rng)
    each = stats.poisson(rate[..., None] + 0 * y)
    draws = {"rate": rate, "busy": rate > y.mean()}
    return model, {"rate": posterior}, draws, y, each.logpmf(y), each.rvs(random_state=rng)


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
    each, draws = stats.norm(w @ design.T), {"w": w, "mean": w @ design.T}
    return model, {"w": posterior}, draws, y, each.logpdf(y), each.rvs(random_state=rng)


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


def main(count=500, rate=0.05):
    verdicts, failed = Counter(), Counter()
    for seed in range(int(count)):
        model, claim, draws, y, likelihood, predicted = (counts, line, shares)[seed % 3](
            np.random.default_rng(seed)
        )
        parts = {
            "posterior": draws,
            "log_likelihood": {"y": likelihood},
            "posterior_predictive": {"y": predicted},
        }
        trace = {name: group(own, ["chain", "draw"], seed % 2) for name, own in parts.items()}
        trace["observed_data"] = group({"y": y}, [], seed % 2)
        result = bt.check(
            model,
            claim,
            draws=xr.DataTree.from_dict(trace),
            seed=seed,
            false_alarm_rate=float(rate),
        )
        verdicts[result.verdict] += 1
        failed.update(check.name for check in result.checks if check.status == "fail")
    print(f"At a rate of {rate}: {dict(verdicts)}. Checks that failed: {dict(failed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
