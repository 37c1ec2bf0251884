"""This version against another, side by side, and how the cost grows with the count of variables.

    pip install --no-deps --target OTHER path/to/another/checkout
    python benchmarks/releases.py OTHER [check] [derive] [scalars] [run] [posteriordb=FOLDER]

Each task runs in a fresh process. `run` and `posteriordb` start from empty caches, and the others
are timed after a first process has filled them.
"""

import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from measure import empty_caches, measure, tell, timed


def scalars(count):
    """`count` means, each a variable of its own with one observation, and their posteriors."""
    import pymc as pm
    from scipy import stats

    with pm.Model() as model:
        for index in range(count):
            pm.Normal(f"y{index}", pm.Normal(f"m{index}", 0, 1), 1, observed=index / count)
    return model, {f"m{i}": stats.norm(i / count / 2, 0.5**0.5) for i in range(count)}


def contend(task):
    from derive import problem as regression
    from speed import problem as olympic

    from bayestwin import check, derive

    if task == "derive":
        model = regression("1000 x 10")
        return tell({"seconds": timed(lambda: derive(model))[0]})
    model, claim = olympic() if task == "check" else scalars(int(task))
    seconds, result = timed(lambda: check(model, claim, sample=task == "check"))
    assert result.verdict == "agree", result
    tell({"seconds": seconds})


def of_posteriordb(folder, name):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from bayestwin import derive
    from generator.numerical import from_posteriordb

    model = from_posteriordb(Path(folder), name)[0]
    tell({"seconds": timed(lambda: derive(model))[0]})


def cold(env, *arguments):
    with empty_caches() as empty:
        return measure(*arguments, env=empty | {"PYTHONPATH": env.get("PYTHONPATH", "")})


def warm(task, env, repeats):
    """The least of `repeats` times, after one run that is not counted."""
    runs = [measure(__file__, "contend", task, env=env) for _ in range(1 + repeats)]
    return min(run["seconds"] for run in runs[1:])


def cold_run(env):
    """Seconds for the whole catalogue, and what its results.json holds."""
    with tempfile.TemporaryDirectory() as out:
        run = cold(env, "-m", "bayestwin", "run", "--seed", 0, "--out", out)
        return run["process"], json.loads((Path(out) / "results.json").read_text())["cases"]


def main(other, tasks):
    versions = {"this": dict(os.environ), "other": os.environ | {"PYTHONPATH": other}}
    for task in ("check", "derive"):
        if task in tasks:
            this, before = (warm(task, env, 2) for env in versions.values())
            print(f"{task}: {this:.2f} s against {before:.2f} s, a ratio of {this / before:.2f}")
    if "scalars" in tasks:
        for name, env in versions.items():
            few, many = (warm(count, env, 1) for count in (10, 100))
            print(f"{name}: 10 scalars {few:.2f} s, 100 {many:.2f} s, a ratio of {many / few:.1f}")
    if "run" in tasks:
        (this, ours), (before, theirs) = map(cold_run, versions.values())
        print(f"run: {this:.0f} s against {before:.0f} s, a ratio of {this / before:.2f}")
        print(*(Counter(case["verdict"] for case in cases) for cases in (ours, theirs)))
    for folder in (task.partition("=")[2] for task in tasks if task.startswith("posteriordb=")):
        for name in ("garch11", "hmm_example", "low_dim_gauss_mix"):
            this, before = (
                cold(env, __file__, "of_posteriordb", folder, name)["seconds"]
                for env in versions.values()
            )
            print(f"{name}: {this:.1f} s against {before:.1f} s, a ratio of {this / before:.2f}")


if __name__ == "__main__":
    if sys.argv[1] == "contend":
        contend(sys.argv[2])
    elif sys.argv[1] == "of_posteriordb":
        of_posteriordb(*sys.argv[2:])
    else:
        main(sys.argv[1], sys.argv[2:] or ["check", "derive", "scalars", "run"])
