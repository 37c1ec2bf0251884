"""Keeps a release's programs with their outputs, so that later versions can be held to them.

`python tests/released.py CHECKOUT` makes `releases/VERSION` from a checkout of the version that is
installed. It holds the code on the manual's pages, the examples, `outputs.json` with what each
gave, `flags.json` with the command line's options, and the files that it saves for one result.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from importlib.metadata import version
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import typer
from manual import code_of, programs_in, run_program
from scipy import stats

import bayestwin as bt
from bayestwin.cli.main import app

RELEASES = Path(__file__).with_name("releases")
# Some numbers come from an optimiser, which stops sooner or later as round-off falls.
DIGITS = 1e-3
# In docs/analytic.md, the evidence is level in this lengthscale, which is far longer than the data.
UNDETERMINED = "1.1.lengthscale"
STANDARD_ERRORS = 5
COIN_CLAIM = {"p": stats.beta(8, 6)}
COIN_RESOLUTION = {"mean_resolution": 0.3, "variance_resolution": 0.5}


def coin():
    with pm.Model() as model:
        pm.Binomial("heads", 9, pm.Beta("p", 2, 3), observed=6)
    return model


def outputs_of(run):
    """Every value that a program printed, and every result that it kept in a variable."""
    results = {name: x for name, x in run.names.items() if isinstance(x, bt.Result)}
    return plain({"printed": dict(enumerate(run.printed)), "results": results})


def plain(value):
    """What a user's program could rely on in a value, in JSON's types. Wording may change."""
    if isinstance(value, bt.Result):
        return {"verdict": value.verdict, "cause": value.cause}
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("index"))
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, str) and value.endswith((".", "?")):
        return "a sentence"
    return value


def differences(then, now, place=""):
    """Where today's outputs are not the released ones. A table or a dict may have gained keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        if then.keys() & now.keys() >= {"value", "error"}:  # A Monte Carlo estimate.
            allowed = STANDARD_ERRORS * np.hypot(then["error"], now["error"])
            if abs(then["value"] - now["value"]) <= allowed:
                return []
        pairs = [(key, then[key], now.get(key, "missing")) for key in then if key != UNDETERMINED]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = zip(range(len(then)), then, now, strict=True)
    else:
        are_numbers = isinstance(then, Real) and isinstance(now, Real)
        is_same = np.isclose(now, then, rtol=DIGITS) if are_numbers else then == now
        return [] if is_same else [f"{place} was {then}, and is {now}"]
    return [found for key, old, new in pairs for found in differences(old, new, f"{place}/{key}")]


def flags():
    """Each command's options."""
    return {
        name: [flag for p in command.params for flag in p.opts + p.secondary_opts if "--" in flag]
        for name, command in typer.main.get_command(app).commands.items()
    }


def freeze(checkout):
    release, outputs = RELEASES / version("bayestwin"), {}
    if release.exists():
        sys.exit(f"{release} exists already. Raise the version, and install the project again.")
    for name, file in programs_in(checkout).items():
        # With another ending, an example is safe from formatters and from pytest.
        copy = release / (name if name.endswith(".md") else f"{name}.txt")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(code := code_of(file), "utf-8")
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            outputs[name] = outputs_of(run_program(name, code))
    options = {command: " ".join(each) for command, each in flags().items()}
    for name, record in (("outputs", outputs), ("flags", options)):
        (release / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n", "utf-8")
    with tempfile.TemporaryDirectory() as folder:
        bt.check(coin(), COIN_CLAIM, **COIN_RESOLUTION).save(folder, save_draws=True)
        for name in ("results.json", "check.nc"):
            shutil.copy(Path(folder, name), release)


if __name__ == "__main__":
    freeze(Path(sys.argv[1]).resolve())
