"""False alarms and power on four posteriors, and false alarms on AR(1) chains."""

import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from measure import WORKERS, each
from scipy import signal, stats

from bayestwin.analytic import fit_regression
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.cases import load
from bayestwin.comparisons.catalogue.data import PACE, YEAR, olympic_basis, olympic_design
from bayestwin.comparisons.claims.parsing import Variables, parse
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.settings import Settings, silently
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
    Study("NUTS: a normal", partial(load, "intercept"), Settings(), 400, 30, 0, curves=False),
    Study("NUTS: a skewed gamma", skewed, Settings(), 200, 6, 0, curves=False),
    Study("NUTS: 5 weights", partial(olympic, 4), Settings(), 300, 12, 0, curves=False),
    Study("NUTS: a GP at 40 points", partial(load, "gp-noise-free"), Settings(), 20, 2, 0, False),
]
CORRELATIONS = (-0.5, 0.0, 0.9)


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


def tables():
    alarms, failed, full = {}, Counter(), 0
    with executor_for(None, WORKERS) as executor, tempfile.TemporaryDirectory() as folder:
        for study in STUDIES:
            results = run_jobs(study.jobs(), executor, Path(folder), silently)
            facts = study.conclude(results).case.facts["calibration"]
            counts, power = facts["false_alarms"], facts["power"]
            alarms[study.name] = [counts[0]["runs"], *(count["alarms"] for count in counts)]
            full += power["runs"]
            failed["none", None] += power["false_alarms"]
            for error in power["caught"]:
                failed[error["kind"], error["size"]] += error["counts"]
    runs, _, at_default = np.sum(list(alarms.values()), axis=0)
    names = [f"AR(1), with a lag-one correlation of {lag:g}" for lag in CORRELATIONS]
    alarms |= dict(zip(names, each(autoregressive, CORRELATIONS), strict=True))
    columns = ["Runs", *(f"Alarms at a rate of {rate:.1%}" for rate in NOMINAL)]
    yield "false alarms", pd.DataFrame(alarms, columns).T.rename_axis("Draws")

    errors = {
        "No error": ("none", None),
        "A mean off by 0.02 sd": ("mean", 0.02),
        "A variance off by 5%": ("variance", 0.05),
    }
    table = pd.DataFrame({title: failed[key] for title, key in errors.items()}, TESTS)
    yield "power", table.rename_axis(f"Runs that failed, of {full}")
    _, mean, variance = table.loc["bayestwin"]
    yield (
        "alarms headline",
        f"Right draws raised {at_default} false alarms in {runs:,} runs of NUTS, at the default"
        f" rate of 1 in 1,000. Of {full} runs, a mean off by 0.02 standard deviations was caught in"
        f" {mean}, and a variance off by 5% in {variance}.",
    )
