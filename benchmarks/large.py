"""Time and peak memory on large inputs."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import in_new_process, measure, timed

from bayestwin import analytic as an

FITS = [("polynomial", 1000), ("polynomial", 1_000_000), ("gp", 1000)]
CLOSED_FORMS = {"tune_regression": 1_000_000, "fit_gp": 5000, "tune_gp": 5000}


def noisy_sine(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, rows)
    return x, np.sin(3 * x) + rng.normal(0, 0.1, rows)


def closed_form(name):
    """With its evidence and its leave-one-out predictions."""
    (x, y), kernel = noisy_sine(CLOSED_FORMS[name]), an.Matern52(1.0, 0.5)
    make = {
        "tune_regression": lambda: an.tune_regression(an.PolynomialBasis(10)(x), y).fit,
        "fit_gp": lambda: an.fit_gp(x, y, kernel, noise_variance=0.01),
        "tune_gp": lambda: an.tune_gp(x, y, kernel).fit,
    }[name]
    return {"seconds": timed(lambda: ((fit := make()).log_evidence, fit.leave_one_out()))[0]}


def whole_fit(model, rows):
    with tempfile.TemporaryDirectory() as folder:
        x, y = noisy_sine(rows)
        pd.DataFrame({"x": x, "y": y}).to_csv(data := Path(folder, "data.csv"), index=False)
        line = ["fit", data, "--x", "x", "--y", "y", "--model", model, "--out", folder]
        run = measure("-m", "bayestwin", *line, statuses=(0, 3))
        verdict = json.loads(Path(folder, "results.json").read_text())["verdict"]
    return (
        f"`bayestwin fit --model {model}`, which said `{verdict}`",
        rows,
        run["process"],
        run["peak GB"],
    )


def tables():
    from timed_calls import many_rows

    rows = []
    for count in (100_000, 1_000_000):
        run = in_new_process(many_rows, count)
        rows.append(("`check` of a conjugate regression", count, run["seconds"], run["peak GB"]))
    rows += [whole_fit(*task) for task in FITS]
    for name, count in CLOSED_FORMS.items():
        run = in_new_process(closed_form, name)
        rows.append((f"`analytic.{name}`", count, run["seconds"], run["peak GB"]))
    yield (
        "large",
        pd.DataFrame(rows, columns=["Task", "Rows", "Seconds", "Peak GB"]).set_index("Task"),
    )
