"""What a check costs, beside the sampling that it replaces."""

import pandas as pd
import timed_calls as calls
from measure import empty_caches, in_new_process

PILOT = 3000
RIVALS = {"pymc": "PyMC's NUTS", "nutpie": "nutpie"}


def warm(call, *arguments):
    """After a first process has filled the caches."""
    return [in_new_process(call, *arguments) for _ in range(2)][-1]


def against_sampling():
    """A pilot fills a rival's caches, and shows how many draws give the check's ESS."""
    with empty_caches() as env:
        cold, ours = (in_new_process(calls.olympic, "bayestwin", env=env) for _ in range(2))
    rows = {"`bt.check`": (1.0, ours["peak GB"])}
    rows["`bt.check`, with nothing compiled"] = (cold["seconds"] / ours["seconds"], cold["peak GB"])
    for name, title in RIVALS.items():
        draws = round(PILOT * ours["ESS"] / in_new_process(calls.olympic, name, PILOT)["ESS"])
        run = in_new_process(calls.olympic, name, draws)
        ratio = (run["seconds"] / run["ESS"]) / (ours["seconds"] / ours["ESS"])
        rows[f"`pm.sample` with {title}"] = (ratio, run["peak GB"])
    table = pd.DataFrame(rows, ["Time, over that of `bt.check`", "Peak GB"]).T
    yield "against sampling", table.rename_axis("Call")
    ratio = table.iloc[2, 0]
    yield (
        "speed headline",
        f"Once compiled, a whole check of a small regression is {ratio:.0f} times as fast as PyMC's"
        f" own NUTS is at making draws as good. It took {ours['seconds']:.1f} s on two cores.",
    )


def regressions():
    rows = {}
    for family in ("logistic", "poisson", "robust"):
        found = warm(calls.fits_and_checks, family) | in_new_process(calls.derivations, family)
        rows[family.capitalize()] = {
            f"`{task}`, {call} call": found[task][i] / found["nutpie"][i]
            for task in ("derive", "check")
            for i, call in enumerate(("first", "second"))
        }
    yield "regressions", pd.DataFrame(rows).T.rename_axis("Time, over nutpie's")


def other_checks():
    ours, sampled = (
        warm(calls.two_models, by_sampling)["seconds"] for by_sampling in (False, True)
    )
    rows = {
        "`check_equivalent`, on 100 parameters": ("nutpie on both models", ours / sampled),
        "`check_approximation`, on a conjugate model": (
            "`check` with NUTS",
            in_new_process(calls.approximation)["ratio"],
        ),
    }
    table = pd.DataFrame(rows, ["Compared with", "Time, over that"]).T
    yield "other checks", table.rename_axis("Check")


def tables():
    for part in (against_sampling, regressions, other_checks):
        yield from part()
