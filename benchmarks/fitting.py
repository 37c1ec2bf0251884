"""How honest `fit` is on simulated tables, and what `--integrate` costs.

python benchmarks/fitting.py [line] [cubic] [gp] [degree] [misfit] [cost] [--tables 1000]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import BayesianRidge

import bayestwin as bt
from bayestwin import analytic as an
from bayestwin.fitting import assessment, gp, regression
from bayestwin.fitting.fitted import TAILS, Observations

ROWS, DEGREES, INSIDE = (8, 25, 100), {"line": 1, "cubic": 3}, 5
PROCESS = gp.GPRequest("matern32", {}, 1, None)


def simulate(kind, rows, rng):
    """A table, new inputs (first inside it, then just past each end), f there, and the noise sd."""
    x = rng.uniform(2000, 2020, rows)
    past = np.array([x.min(), x.max()]) + np.ptp(x) * np.array([-0.1, 0.1])
    new = np.append(rng.uniform(x.min(), x.max(), INSIDE), past)
    z = (np.append(x, new) - 2010) / 10
    f = 50 + np.polynomial.polynomial.polyval(z, rng.normal(0, 2, DEGREES.get(kind, 1) + 1))
    if kind == "gp":
        f += an.gp_prior(z, an.Matern32(1.0, log_uniform(0.2, 1, rng))).sample(1, rng)[0]
    noise = log_uniform(0.1, 1, rng)
    return observed(x, rng.normal(f[:rows], noise)), new[:, None], f[rows:], noise


def observed(x, y):
    return Observations(x[:, None], y, ["x"], "y", np.arange(len(x)))


def log_uniform(low, high, rng):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def fitted(kind, data, integrate=False):
    if kind == "gp":
        return (gp.integrate_process if integrate else gp.fit_process)(data, PROCESS)
    return regression.fit_polynomial(
        data, regression.RegressionRequest(DEGREES[kind], None, {}), integrate
    )


def scikit_learn(kind, data, new):
    """`BayesianRidge` on our basis, or a GP tuned on what a least-squares line leaves."""
    basis = an.PolynomialBasis(DEGREES.get(kind, 1), data.x.min(), data.x.max())
    inputs, wanted = basis(data.x)[:, 1:], basis(new)[:, 1:]
    if kind != "gp":
        return BayesianRidge().fit(inputs, data.y).predict(wanted, return_std=True)
    line = np.polynomial.Polynomial.fit(inputs[:, 0], data.y, 1)
    kernel = kernels.ConstantKernel() * kernels.Matern(0.5, nu=1.5) + kernels.WhiteKernel(0.1)
    process = GaussianProcessRegressor(kernel, normalize_y=True)
    mean, sd = process.fit(inputs, data.y - line(inputs[:, 0])).predict(wanted, return_std=True)
    return mean + line(wanted[:, 0]), sd


def coverage(kind, tables):
    """The truth is known, so each interval's chance of holding a new observation is exact."""
    for rows in ROWS:
        rng, found = np.random.default_rng([0, rows]), []
        for _ in range(tables):
            data, new, f, noise = simulate(kind, rows, rng)
            mean, sd = scikit_learn(kind, data, new)
            ours = (fitted(kind, data, integrate).predict(new)[1] for integrate in (True, False))
            ends = [[each.ppf(share) for share in TAILS] for each in ours]
            ends.append([mean + ndtri(share) * sd for share in TAILS])
            chances = np.diff(ndtr((np.array(ends) - f) / noise), axis=1)[:, 0]
            means = [part.mean(axis=1) for part in np.hsplit(chances, [INSIDE])]
            found.append(np.ravel(means, order="F"))
        names = [f"{a}, {b}" for a in ("integrate", "plug-in", "sklearn") for b in ("in", "past")]
        table = 100 * pd.DataFrame(found, columns=names)
        yield {"rows": rows, **table.mean(), "se": table.sem().iloc[:2].max()}


def degree(tables):
    curves = {
        "line, 12 rows": (12, lambda z: 1 + 2 * z, 0.5),
        "cubic, 40 rows": (40, lambda z: 2 * z**3 - z, 0.2),
    }
    for name, (rows, curve, noise) in curves.items():
        rng, found = np.random.default_rng(0), []
        for i in range(tables):
            x = rng.uniform(-1, 1, rows) if i % 2 else np.linspace(-1, 1, rows)
            data = observed(x, rng.normal(curve(x), noise))
            fit = regression.fit_polynomial(data, regression.RegressionRequest(None, None, {}))
            peak = int(np.argmax(fit.exhibits[0].panels[0].layers[0].y))
            rival = regression.fit_polynomial(data, regression.RegressionRequest(peak, None, {}))
            past = np.array([x.min(), x.max()]) + np.ptp(x) * np.array([-0.1, 0.1])
            errors = (each.predict(past[:, None])[0].mean() - curve(past) for each in (fit, rival))
            found.append(
                [
                    [d, np.mean(e**2)]
                    for d, e in zip((fit.values["degree"], peak), errors, strict=True)
                ]
            )
        rules = zip(("auto", "evidence alone"), np.transpose(found, (1, 2, 0)), strict=True)
        for rule, (chosen, squares) in rules:
            yield {
                "table": name,
                "rule": rule,
                "above 3": 100 * np.mean(chosen > 3),
                "3 or 4": 100 * np.isin(chosen, (3, 4)).mean(),
                "RMSE just past, in noise sd": np.sqrt(squares.mean()) / noise,
            }


def misfit(tables):
    """Tables that the model suits, and a line whose noise sd triples from one end to the other."""
    for rows in ROWS:
        rng, x, found = np.random.default_rng(0), np.linspace(1, 3, rows), {}
        for kind in (*DEGREES, "gp"):
            cases = (simulate(kind, rows, rng)[0] for _ in range(tables))
            said = (assessment.assess(data, fitted(kind, data)).summary for data in cases)
            found[kind] = 100 * np.mean(["Signs of misfit" in summary for summary in said])
        cases = (observed(x, rng.normal(10 * x, x / 2)) for _ in range(tables))
        named = [bool(assessment.assess(data, fitted("line", data)).spread) for data in cases]
        yield {"rows": rows, **found, "tripling spread named": 100 * np.mean(named)}


def cost(_):
    """Processor seconds for `bt.fit(..., exact_only=True)`, for regression the best of three."""
    tasks = [(100_000, {}), (100_000, {"model": "polynomial", "degree": 10})]
    tasks += [(rows, {"model": "gp", "trend": 1}) for rows in (25, 100, 300)]
    for rows, options in tasks:
        rng = np.random.default_rng(0)
        x = rng.uniform(0, 10, rows)
        table, seconds = pd.DataFrame({"x": x, "y": rng.normal(np.sin(x), 0.1)}), {}
        for integrate in (False, True) * (1 if options.get("trend") else 3):
            began = time.process_time()
            bt.fit(table, "x", "y", integrate=integrate, exact_only=True, **options)
            seconds[integrate] = min(time.process_time() - began, seconds.get(integrate, np.inf))
        times = {"plug-in": seconds[False], "integrate": seconds[True]}
        yield {"rows": rows, "options": options, **times, "ratio": seconds[True] / seconds[False]}


if __name__ == "__main__":
    parts = {kind: lambda tables, kind=kind: coverage(kind, tables) for kind in (*DEGREES, "gp")}
    parts |= {part.__name__: part for part in (degree, misfit, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--tables", type=int, default=1000)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")  # It warns of each value at a bound.
    for name in arguments.parts:
        table = pd.DataFrame(parts[name](arguments.tables))
        print(f"\n{name}\n{table.round(2).to_string(index=False)}", flush=True)
