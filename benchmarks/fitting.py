"""How honest `fit` is on simulated tables, and what integrating costs.

python benchmarks/fitting.py [line] [cubic] [any-degree] [gp] [season] [two-inputs]
    [approximation] [degree] [misfit] [cost] [--tables 1000] [--rows 8 25 100] [--default-only]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import BayesianRidge
from threadpoolctl import threadpool_limits

import bayestwin as bt
from bayestwin import analytic as an
from bayestwin.analytic.integrated import on_grid
from bayestwin.fitting import assessment, gp, regression
from bayestwin.fitting.fitted import TAILS, Observations
from bayestwin.fitting.gp_integrated import hierarchy_of
from bayestwin.fitting.gp_request import GPRequest, preprocessing
from bayestwin.fitting.regression_request import RegressionRequest

ROWS, INSIDE = (8, 25, 100), 5
# The degree of each truth's polynomial. The fit is told it, except for "any-degree".
DEGREES = {"line": 1, "cubic": 3, "any-degree": 3}
PROCESSES = {
    "gp": GPRequest("matern32", {}, 1, None),
    "season": GPRequest("matern32", {}, 1, 2.0),
    "two-inputs": GPRequest("matern32", {}, 1, None),  # Two length scales, so four unknown values.
}
# The studies in which scikit-learn has the same model.
WITH_SCIKIT_LEARN = ("line", "cubic", "gp")


def simulate(kind, rows, rng):
    """A table, new inputs (first inside it, then just past each end), f there, and the noise sd."""
    x = rng.uniform(2000, 2020, rows)
    past = np.array([x.min(), x.max()]) + np.ptp(x) * np.array([-0.1, 0.1])
    every = np.hstack([x, rng.uniform(x.min(), x.max(), INSIDE), past])[:, None]
    z = (every[:, 0] - 2010) / 10
    f = 50 + np.polynomial.polynomial.polyval(z, rng.normal(0, 2, DEGREES.get(kind, 1) + 1))
    if kind == "two-inputs":
        second = rng.uniform(-1, 1, len(z))
        every, z = np.column_stack([every, second]), np.column_stack([z, second])
        kernel = an.Matern32(1.0, (log_uniform(0.2, 1, rng), log_uniform(0.2, 1, rng)))
        f += rng.normal(0, 2) * second + an.gp_prior(z, kernel).sample(1, rng)[0]
    elif kind in PROCESSES:
        f += an.gp_prior(z, an.Matern32(1.0, log_uniform(0.2, 1, rng))).sample(1, rng)[0]
    if kind == "season":
        f += an.FourierBasis(2, 2.0)(every) @ rng.normal(0, [0, 1, 1, 0.5, 0.5])
    noise = log_uniform(0.1, 1, rng)
    return observed(every[:rows], rng.normal(f[:rows], noise)), every[rows:], f[rows:], noise


def observed(x, y):
    x = np.reshape(x, (len(y), -1))
    return Observations(x, y, ["x", "second"][: x.shape[1]], "y", np.arange(len(x)))


def log_uniform(low, high, rng):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def fitted(kind, data, integrate=True):
    if kind in PROCESSES:
        return gp.fit_process(data, PROCESSES[kind], integrate)
    degree = None if kind == "any-degree" else DEGREES[kind]
    return regression.fit_polynomial(data, RegressionRequest(degree, None, {}), integrate)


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


def coverage(kind, tables, sizes, default_only):
    """The truth is known, so each interval's chance of holding a new observation is exact."""
    methods = {"default": True} | ({} if default_only else {"plug-in": False})
    for rows in sizes:
        rng, found = np.random.default_rng([0, rows]), []
        for _ in range(tables):
            data, new, f, noise = simulate(kind, rows, rng)
            ours = {name: fitted(kind, data, how).predict(new)[1] for name, how in methods.items()}
            ends = {name: [each.ppf(share) for share in TAILS] for name, each in ours.items()}
            if kind in WITH_SCIKIT_LEARN and not default_only:
                mean, sd = scikit_learn(kind, data, new)
                ends["sklearn"] = [mean + ndtri(share) * sd for share in TAILS]
            chances = np.diff(ndtr((np.array([*ends.values()]) - f) / noise), axis=1)[:, 0]
            means = [part.mean(axis=1) for part in np.hsplit(chances, [INSIDE])]
            found.append(np.ravel(means, order="F"))
        table = 100 * pd.DataFrame(
            found, columns=[f"{a}, {b}" for a in ends for b in ("in", "past")]
        )
        errors = dict(zip(("se, in", "se, past"), table.sem().iloc[:2], strict=True))
        yield {"rows": rows, "tables": tables, **table.mean(), **errors}


def approximation(tables):
    """Importance sampling against a grid over the same three values: the probability, in percent,
    by which the ends of a 95% interval for a new observation are off."""
    for rows in ROWS:
        rng, found, asked = np.random.default_rng([1, rows]), [], PROCESSES["gp"]
        for _ in range(tables):
            data, new, *_ = simulate("gp", rows, rng)
            grid = on_grid(hierarchy_of(data, asked, preprocessing(data, asked)))
            ours, exact = fitted("gp", data).predict(new)[1], grid.predict(new)[1]
            found.append(max(np.abs(exact.cdf(ours.ppf(share)) - share).max() for share in TAILS))
        yield {"rows": rows, "median": 100 * np.median(found), "worst": 100 * max(found)}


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
            fit = regression.fit_polynomial(data, RegressionRequest(None, None, {}), False)
            peak = int(np.argmax(fit.exhibits[0].panels[0].layers[0].y))
            rival = regression.fit_polynomial(data, RegressionRequest(peak, None, {}), False)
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


def signs(kind, data):
    options = {"model": "gp" if kind in PROCESSES else "polynomial"}
    return {
        sign.code for sign in assessment.assess(data, fitted(kind, data), options, data.x).signs
    }


def misfit(tables):
    """Tables that the model suits, and a line whose noise sd triples from one end to the other."""
    for rows in ROWS:
        rng, x, found = np.random.default_rng(0), np.linspace(1, 3, rows), {}
        for kind in WITH_SCIKIT_LEARN:
            cases = (simulate(kind, rows, rng)[0] for _ in range(tables))
            found[kind] = 100 * np.mean([bool(signs(kind, data)) for data in cases])
        cases = (observed(x, rng.normal(10 * x, x / 2)) for _ in range(tables))
        named = [bool({"grows", "spread"} & signs("line", data)) for data in cases]
        yield {"rows": rows, **found, "tripling spread named": 100 * np.mean(named)}


def cost(_):
    """Processor seconds for `bt.fit(..., exact_only=True)`, for regression the best of three."""
    tasks = [(100_000, {}), (100_000, {"model": "polynomial", "degree": 10})]
    tasks += [(rows, {"model": "gp", "trend": 1}) for rows in (25, 100, 300, 1000)]
    for rows, options in tasks:
        rng = np.random.default_rng(0)
        x = rng.uniform(0, 10, rows)
        table, seconds = pd.DataFrame({"x": x, "y": rng.normal(np.sin(x), 0.1)}), {}
        for integrate in (False, True) * (1 if options.get("trend") else 3):
            began = time.process_time()
            bt.fit(table, "x", "y", integrate=integrate, exact_only=True, **options)
            seconds[integrate] = min(time.process_time() - began, seconds.get(integrate, np.inf))
        times = {"plug-in": seconds[False], "default": seconds[True]}
        yield {"rows": rows, "options": options, **times, "ratio": seconds[True] / seconds[False]}


if __name__ == "__main__":
    studies = {part.__name__: part for part in (approximation, degree, misfit, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*DEGREES, *PROCESSES, *studies])
    parser.add_argument("--tables", type=int, default=1000)
    parser.add_argument("--rows", type=int, nargs="+", default=ROWS, help="For coverage.")
    parser.add_argument("--default-only", action="store_true", help="Leave out the rivals.")
    given = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")  # It warns of each value at a bound.
    threadpool_limits(1)  # As `fit` does for tables of these sizes.
    for name in given.parts:
        if name in studies:
            found = studies[name](given.tables)
        else:
            found = coverage(name, given.tables, given.rows, given.default_only)
        print(f"\n{name}\n{pd.DataFrame(found).round(2).to_string(index=False)}", flush=True)
