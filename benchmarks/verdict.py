"""False alarms and power on five posteriors, and false alarms on AR(1) chains.

    python benchmarks/verdict.py [DIR]

It takes about a quarter of an hour of processor time. Fits are kept in DIR, so it can be resumed.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from scipy import signal, stats

from bayestwin.analytic import fit_regression
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.cases import load
from bayestwin.comparisons.catalogue.data import PACE, YEAR, olympic_basis, olympic_design
from bayestwin.comparisons.claims.parsing import Variables, parse
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.calibration.study import NOMINAL, TESTS, Study
from bayestwin.jobs.resuming import executor_for, run_jobs
from bayestwin.models.regression import regression_model


def olympic(degree):
    given = {"noise_variance": 0.01, "prior_variance": 1.0}
    posterior = fit_regression(olympic_design(degree), PACE, **given).posterior
    return Case(regression_model(YEAR, PACE, olympic_basis(degree), **given), {"w": posterior})


def skewed():
    with pm.Model() as model:
        pm.Poisson("count", pm.Gamma("rate", 1, 2), observed=1)
    return Case(model, {"rate": stats.gamma(2, scale=1 / 3)})


STUDIES = [
    Study("intercept (1)", partial(load, "intercept"), Settings(), 500, 50, 0, curves=False),
    Study("Gamma(2, 3) (1)", skewed, Settings(), 200, 6, 0, curves=False),
    Study("Olympic degree 4 (5)", partial(olympic, 4), Settings(), 300, 14, 0),
    Study("Olympic degree 26 (27)", partial(olympic, 26), Settings(), 20, 2, 0, curves=False),
    Study("noise-free GP (40)", partial(load, "gp-noise-free"), Settings(), 20, 2, 0, False),
]


def autoregressive(correlation, runs=2000, shape=(4, 1000, 5)):
    rng = np.random.default_rng([0, int(10 + 10 * correlation)])
    claim = {"x": stats.multivariate_normal(np.zeros(shape[2]))}
    entries = parse(claim, Variables({"x": shape[2:]}))
    found = []
    for _ in range(runs):
        shocks = rng.standard_normal(shape)
        shocks[:, 1:] *= np.sqrt(1 - correlation**2)
        check = MomentTest(entries, 0.001)
        check.add(Draws({"x": signal.lfilter([1], [1, -correlation], shocks, axis=1)}))
        found.append(check.p_value)
    return [runs, *(int((np.array(found) < nominal).sum()) for nominal in NOMINAL)]


def main(out):
    alarms, power = {}, {}
    with executor_for(None, 2) as executor:
        for study in STUDIES:
            results = run_jobs(study.jobs(), executor, out, partial(print, file=sys.stderr))
            facts = study.conclude(results).case.facts["calibration"]
            counts, found = facts["false_alarms"], facts["power"]
            alarms[study.name] = [counts[0]["runs"], *(count["alarms"] for count in counts)]
            title = f"{study.name}: {found['runs']} full runs, {found['agreed']} agreed"
            rows = {(e["kind"], str(e["size"] or "stated")): e["counts"] for e in found["caught"]}
            power[title] = {("none", ""): found["false_alarms"], **dict(sorted(rows.items()))}
        alarms["all NUTS runs"] = np.sum(list(alarms.values()), axis=0)
        correlations = (-0.5, 0.0, 0.9)
        names = [f"AR(1), {correlation}" for correlation in correlations]
        alarms |= dict(zip(names, executor.map(autoregressive, correlations), strict=True))
    print(pd.DataFrame(alarms, ["runs", *(f"alarms at {rate}" for rate in NOMINAL)]).T)
    for title, rows in power.items():
        print(f"\n{title}\n{pd.DataFrame(rows, TESTS).T.to_string()}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "calibration"))
