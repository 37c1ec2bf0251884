"""A whole `bt.check` of Olympic degree 4, against `pm.sample` to the same ESS on squares.

    python benchmarks/speed.py

Each contender runs in a fresh process with empty compile caches, and then in another with those
caches warm. There it runs a second time on a new copy of the model, as in a notebook or test suite.
"""

import sys
import tempfile
import time

from measure import empty_caches, measure, tell, timed

RIVALS = ("nutpie", "pymc")


def problem():
    from bayestwin.analytic import fit_regression
    from bayestwin.comparisons.catalogue.data import PACE, YEAR, olympic_basis, olympic_design
    from bayestwin.models.regression import regression_model

    given = {"noise_variance": 0.01, "prior_variance": 1.0}
    claim = {"w": fit_regression(olympic_design(4), PACE, **given).posterior}
    return regression_model(YEAR, PACE, olympic_basis(4), **given), claim


def ess_of_squares(draws):
    """The lowest of any whitened coordinate, by ArviZ, so that all are measured alike."""
    from arviz_stats.base import array_stats

    w = draws.posterior["w"].to_numpy()
    squares = problem()[1]["w"].scores(w.reshape(-1, 5)).reshape(w.shape) ** 2
    return float(array_stats.ess(squares, chain_axis=0, draw_axis=1, method="mean").min())


def ours(report):
    """`bt.check` is this call of the engine, which announces each stage as it begins."""
    from bayestwin.comparisons.case import Case
    from bayestwin.comparisons.engine import run_case
    from bayestwin.comparisons.settings import Settings
    from bayestwin.result import Result

    case, began = Case(*problem()), {}

    def mark(text):
        began.setdefault(text, time.perf_counter())

    seconds, outcome = timed(lambda: run_case("check", case, Settings(), progress=mark))
    assert outcome.verdict == "agree"
    sampling, result = (
        began["checking"] - began["sampling"],
        Result(outcome, "bt.check(model, claim)"),
    )
    compiling = began["sampling"] - began["compiling"]
    found = {"compile": compiling, "sample": sampling, "check": seconds - compiling - sampling}
    if report:
        with tempfile.TemporaryDirectory() as out:
            found["report"] = timed(lambda: result.save(out))[0]
    return found | {"call": seconds, "ESS": ess_of_squares(result.draws)}


def rival(name, draws):
    import pymc as pm

    options = {"chains": 4, "cores": 2, "random_seed": 0, "progressbar": False}
    options |= {"nuts_sampler": name, "compute_convergence_checks": False}
    model = problem()[0]
    seconds, trace = timed(lambda: pm.sample(draws, model=model, **options))
    sampling = trace.posterior.attrs["sampling_time"]
    found = {"compile": seconds - sampling, "sample": sampling, "call": seconds}
    return found | {"ESS": ess_of_squares(trace)}


def contend(name, draws, calls):
    imports = (
        ["bayestwin.checking"] if name == "bayestwin" else ["pymc", "pymc.sampling.mcmc", name]
    )
    seconds, _ = timed(lambda: [__import__(module) for module in imports])
    runs = [
        ours(report=call == 0) if name == "bayestwin" else rival(name, draws)
        for call in range(calls)
    ]
    tell({"import": seconds, **runs[0]} | ({"second call": runs[1]["call"]} if calls > 1 else {}))


def main():
    import pandas as pd

    rows = {}
    for name in ("bayestwin", *RIVALS):
        draws = 0
        if name in RIVALS:
            pilot = measure(__file__, name, 5000, 1)
            draws = round(5000 * rows["bayestwin", "warm"]["ESS"] / pilot["ESS"])
        with empty_caches() as env:
            rows[name, "cold"] = measure(__file__, name, draws, 1, env=env)
            rows[name, "warm"] = measure(__file__, name, draws, 2, env=env)
    table = pd.DataFrame(rows).T
    print(table.drop(columns="process").round(2).to_string(na_rep=""))
    per_ess = table[["call", "second call"]].div(table["ESS"], axis=0)
    print("\nTimes as long as bayestwin, at equal ESS")
    print(per_ess.div(per_ess.loc["bayestwin"], level=1).loc[list(RIVALS)].round(1))


if __name__ == "__main__":
    contend(sys.argv[1], *map(int, sys.argv[2:])) if sys.argv[1:] else main()
