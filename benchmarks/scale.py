"""Time and peak memory of whole commands, and of the closed forms at their limits.

python benchmarks/scale.py [run] [teach] [fit] [limits] [bias]
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import empty_caches, measure

DATA = """
import numpy as np
from measure import tell, timed
from bayestwin import analytic as an
rng = np.random.default_rng(0)
x = rng.uniform(-1, 1, {rows})
y = np.sin(3 * x) + rng.normal(0, 0.1, len(x))
basis, kernel = an.PolynomialBasis(10, -1, 1), an.Matern52(1.0, 0.5)
whole = lambda fit: (fit.log_evidence, fit.leave_one_out())
tell({{"work": timed(lambda: {work})[0]}})
"""
BIAS = """
import pymc as pm, bayestwin as bt
from measure import tell
from scipy import stats
with pm.Model() as model:
    pm.Normal("x", shape=10)
# With the density check made blind, the draws alone must show that they are 0.4% too wide.
claim = {"x": stats.multivariate_normal([0] * 10, 1 / 1.004)}
found = bt.check(model, claim, variance_resolution=0.012, tolerance=0.5)
pooled = found.to_frame().loc["pooled variance"]
tell({"pooled check": pooled.status, "standard errors": pooled.value, "limit": pooled.limit,
      "rules out": found.resolution.pooled_variance})
"""


def script(code):
    return measure("-c", f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n{code}")


def run(folder):
    line = ["-m", "bayestwin", "run", "--out", folder]
    with empty_caches() as env:
        return {state: measure(*line, env=env) for state in ("cold", "warm")}


def teach(folder):
    with empty_caches() as env:
        return {"cold": measure("-m", "bayestwin", "teach", "--out", folder, env=env)}


def fit(folder):
    rng, found = np.random.default_rng(0), {}
    tasks = [("polynomial", rows) for rows in (1000, 10_000, 100_000)] + [("gp", 1000)]
    for model, rows in tasks:
        x = rng.uniform(0, 10, rows)
        table = pd.DataFrame({"x": x, "y": np.sin(x) + rng.normal(0, 0.1, rows)})
        table.to_csv(folder / "data.csv", index=False)
        line = ["fit", folder / "data.csv", "--x", "x", "--y", "y", "--model", model]
        line += ["--out", folder, *(["--degree", 10] if model == "polynomial" else [])]
        for name, extra in (("exact only", ["--exact-only"]), ("with NUTS", [])):
            cost = measure("-m", "bayestwin", *line, *extra, statuses=(0, 3))
            (case,) = json.loads((folder / "results.json").read_text())["cases"]
            reached = {"verdict": case["verdict"], **case.get("resolution", {})}
            found[f"{model}, {rows:,} rows, {name}"] = cost | reached
    return found


def limits(_):
    regression = "an.fit_regression(basis(x), y, noise_variance=0.01, prior_variance=1.0)"
    tasks = {
        "fit_regression": (1_000_000, f"whole({regression})"),
        "tune_regression": (1_000_000, "an.tune_regression(basis(x), y)"),
        "fit_gp": (5000, "whole(an.fit_gp(x, y, kernel, noise_variance=0.01))"),
        "tune_gp": (5000, "an.tune_gp(x, y, kernel)"),
    }
    return {
        f"{name}, {rows:,} rows": script(DATA.format(rows=rows, work=work))
        for name, (rows, work) in tasks.items()
    }


def bias(_):
    return {"ten normals": script(BIAS)}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (run, teach, fit, limits, bias)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            table = pd.DataFrame.from_dict(parts[name](Path(folder)), orient="index")
        print(f"\n{name}\n{table.to_string(na_rep='', float_format='{:.3g}'.format)}", flush=True)
