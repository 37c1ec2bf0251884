"""A whole `bt.check` of Olympic degree 4, against `pm.sample` to the same ESS on squares.

    python benchmarks/speed.py

Each contender runs in a fresh process with empty compile caches, and then in another with those
caches warm. There it runs a second time, on the same structure with other data. A rival's cold
call, and the second of PyMC's slow NUTS, are its warm call's sampling plus a short run's compiling.
"""

import sys
import tempfile
import time

from measure import empty_caches, measure, tell, timed

RIVALS, STATES, PILOT = ("nutpie", "pymc"), ("cold", "warm", "second"), 3000


def problem(other=False):
    from bayestwin.analytic import fit_regression
    from bayestwin.comparisons.catalogue.data import PACE, YEAR, olympic_basis, olympic_design
    from bayestwin.models.regression import regression_model

    given = {"noise_variance": 0.01, "prior_variance": 1.0}
    pace = 1.1 * PACE[::-1] if other else PACE
    claim = {"w": fit_regression(olympic_design(4), pace, **given).posterior}
    return regression_model(YEAR, pace, olympic_basis(4), **given), claim


def ess_of_squares(draws, other):
    """The lowest of any whitened coordinate, by ArviZ, so that all are measured alike."""
    from arviz_stats.base import array_stats

    w = draws.posterior["w"].to_numpy()
    squares = problem(other)[1]["w"].scores(w.reshape(-1, 5)).reshape(w.shape) ** 2
    return float(array_stats.ess(squares, chain_axis=0, draw_axis=1, method="mean").min())


def ours(other):
    """`bt.check` is this call of the engine, which announces each stage as it begins."""
    from bayestwin.api.result import Result
    from bayestwin.comparisons.case import Case
    from bayestwin.comparisons.engine import run_case
    from bayestwin.comparisons.settings import Settings

    case, began = Case(*problem(other)), {}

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
    if not other:
        with tempfile.TemporaryDirectory() as out:
            found["report"] = timed(lambda: result.save(out))[0]
    return found | {"call": seconds, "ESS": ess_of_squares(result.draws, other)}


def rival(name, draws, other):
    import pymc as pm

    options = {"chains": 4, "cores": 2, "random_seed": 0, "progressbar": False}
    options |= {"nuts_sampler": name, "compute_convergence_checks": False}
    model = problem(other)[0]
    seconds, trace = timed(lambda: pm.sample(draws, model=model, **options))
    sampling = trace.posterior.attrs["sampling_time"]
    found = {"compile": seconds - sampling, "sample": sampling, "call": seconds}
    return found | {"ESS": ess_of_squares(trace, other)}


def contend(name, draws, calls):
    imports = (
        ["bayestwin.api.checking"] if name == "bayestwin" else ["pymc", "pymc.sampling.mcmc", name]
    )
    seconds, _ = timed(lambda: [__import__(module) for module in imports])
    runs = [
        ours(other) if name == "bayestwin" else rival(name, draws, other)
        for other in (False, True)[:calls]
    ]
    tell({"import": seconds, "calls": runs})


def main():
    import pandas as pd

    rows = {}
    for name in ("bayestwin", *RIVALS):
        with empty_caches() as env:
            cold = measure(__file__, name, PILOT, 2 if name == "pymc" else 1, env=env)
            target = rows["bayestwin", "warm"]["ESS"] if rows else 0
            draws = round(PILOT * target / cold["calls"][0]["ESS"])
            warm = measure(__file__, name, draws, 1 if name == "pymc" else 2, env=env)
        calls = [
            cold["calls"][0],
            warm["calls"][0],
            (cold["calls"] + warm["calls"])[1 + (name != "pymc")],
        ]
        for state, call, process in zip(STATES, calls, (cold, warm, warm), strict=True):
            if name in RIVALS and not any(call is other for other in warm["calls"]):
                call = calls[1] | {
                    "compile": call["compile"],
                    "call": call["compile"] + calls[1]["sample"],
                }
            rows[name, state] = {"import": process["import"], **call, "peak GB": process["peak GB"]}
    table = pd.DataFrame(rows).T
    print(table.round(2).to_string(na_rep=""))
    per_ess = (table["call"] / table["ESS"]).unstack()[list(STATES)]
    print("\nTimes as long as bayestwin, at equal ESS")
    print((per_ess / per_ess.loc["bayestwin"]).loc[list(RIVALS)].round(1))


if __name__ == "__main__":
    contend(sys.argv[1], *map(int, sys.argv[2:])) if sys.argv[1:] else main()
