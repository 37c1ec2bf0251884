"""`derive`: its true error, and its cost beside a check and beside NUTS. Also `check_formula`'s.

    python benchmarks/derive.py [errors] [times] [growth] [formula]

Times are of a first call in a fresh process, with warm caches on disk, and leave out the imports.
"""

import runpy
import sys
from pathlib import Path

from measure import measure, tell, timed

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
# NUTS runs this long a chain, and is scaled to the ESS at which a mean is good to 0.01 sd.
DRAWS, ESS = 2500, 10_000


def problem(name):
    import numpy as np
    import pymc as pm

    with pm.Model() as model:
        if name == "gamma":
            pm.Poisson("y", pm.Gamma("rate", 2, 0.5), observed=[3, 5, 4])
        else:
            rng, (rows, size) = np.random.default_rng(0), map(int, name.split(" x "))
            design = rng.normal(3, 1, (rows, size))
            y = design @ rng.normal(size=size) + rng.normal(size=rows)
            mean = design @ pm.Normal("w", 0, 10, shape=size)
            pm.Normal("y", mean, pm.HalfNormal("sd", 5), observed=y)
    return model


def contend(task, name):
    import arviz_stats
    import pymc as pm

    import bayestwin as bt

    derive, check, check_formula = bt.derive, bt.check, bt.check_formula
    if name == "formula":
        given = runpy.run_path(ROOT / "examples" / "regression_in_general.py")
        model_of, claim_of, example = (given[key] for key in ("model_of", "claim_of", "example"))
        work = {
            "formula": lambda: check_formula(model_of, claim_of, example),
            "check": lambda: check(model_of(**example), claim_of(**example)[0]),
        }
        return tell({"seconds": timed(work[task])[0]})
    model = problem(name)
    if task == "NUTS":
        options = {"chains": 4, "cores": 2, "random_seed": 0, "progressbar": False}
        seconds, trace = timed(
            lambda: pm.sample(DRAWS, model=model, nuts_sampler="nutpie", **options)
        )
        least = min(float(x.min()) for x in arviz_stats.ess(trace.posterior.to_dataset()).values())
        seconds += trace.posterior.attrs["sampling_time"] * (ESS / least - 1)
    else:
        seconds, exact = timed(lambda: derive(model))
    if task == "check":
        other = problem(name)
        seconds = timed(lambda: check(other, exact))[0]
    tell({"seconds": seconds})


def row(name, tasks):
    found = []
    for task in tasks:
        for _ in range(1 if task in ("derive", "formula") else 2):  # The first warms the cache.
            run = measure(__file__, "contend", task, name)
        found.append(f"{task} {run['seconds']:.2f} s, {run['peak GB']:.2f} GB")
    print(name, *found, sep=" | ", flush=True)


def errors():
    import bayestwin as bt
    from generator.references import REFERENCES, true_error

    for name, build in REFERENCES.items():
        model, reference = build()
        seconds, exact = timed(lambda model=model: bt.derive(model))
        stated = f"{exact.moment_error:.0e} | {exact.error:.0e}"
        print(f"{name} | {true_error(exact, reference):.0e} | {stated} | {seconds:.1f} s")


STUDIES = {
    "errors": errors,
    "times": lambda: [row(name, ["derive", "check", "NUTS"]) for name in ("gamma", "1000 x 10")],
    "growth": lambda: [row(name, ["derive"]) for name in ("10000 x 10", "1000 x 100")],
    "formula": lambda: row("formula", ["formula", "check"]),
}

if __name__ == "__main__":
    if sys.argv[1:2] == ["contend"]:
        contend(*sys.argv[2:])
    else:
        for study in sys.argv[1:] or STUDIES:
            STUDIES[study]()
