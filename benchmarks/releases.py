"""The speed of this version beside another's, to see what a change has gained or lost.

    pip install --no-deps --target OTHER path/to/another/checkout
    PYTHONPATH=benchmarks:tests python benchmarks/releases.py OTHER [POSTERIORDB]

POSTERIORDB is a folder with a JSON file for each of posteriordb's models, with its `data`.
"""

import os
import sys
import tempfile
from functools import partial

import timed_calls as calls
from measure import empty_caches, in_new_process, measure


def warm(path, *call):
    """The better of two times, after one that fills the caches."""
    return min([in_new_process(*call, env=os.environ | path)["seconds"] for _ in range(3)][1:])


def cold(path, *call):
    with empty_caches() as env:
        return in_new_process(*call, env=env | path)["seconds"]


def cold_run(path):
    with tempfile.TemporaryDirectory() as out, empty_caches() as env:
        return measure("-m", "bayestwin", "run", "--out", out, env=env | path)["process"]


def main(other, posteriordb=None):
    tasks = {
        "check": lambda path: warm(path, calls.olympic, "bayestwin"),
        "derive": lambda path: warm(path, calls.unknown_noise),
        "a cold run": cold_run,
    }
    for name in ("garch11", "hmm_example", "low_dim_gauss_mix") * bool(posteriordb):
        tasks[name] = partial(
            lambda name, path: cold(path, calls.of_posteriordb, posteriordb, name), name
        )
    for name, task in tasks.items():
        this, before = task({}), task({"PYTHONPATH": f"{other}:{os.environ['PYTHONPATH']}"})
        print(
            f"{name}: {this:.2f} s against {before:.2f} s, a ratio of {this / before:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
