"""Verdicts on generated models: right claims, planted slips, and models that are near a family.

    python benchmarks/generated.py [right] [slips] [near] [--workers N] [--keep DIR]

All three take about half an hour of processor time. Each finished problem is kept in DIR, so a run
can be resumed. Empty it after changing the source.
"""

import argparse
import json
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import bayestwin as bt
from generator import CAUSES, names_cause, names_planted, trial
from generator.references import near_a_family

# These first problems bring no draws. Over 200 of them then get NUTS.
NUTS = 285


def right(seed):
    problem = trial(seed, plain=seed < NUTS)
    form, result = problem.right(nuts=seed < NUTS)
    sampled = any(c.name == "divergences" and c.status != "skipped" for c in result.checks)
    found = {"verdict": result.cause or result.verdict, "form": form, "NUTS": sampled}
    return found | ({} if result else {"said": f"{problem.family}: {result}"})


def slips(seed):
    problem = trial(100_000 + seed)
    if not (planted := problem.slipped()):
        return {}
    slip, result = planted
    named = "planted" if names_planted(result, slip) else "other" if names_cause(result) else "none"
    found = {"verdict": result.verdict, "cause named": named, "has a hint": bool(CAUSES[slip])}
    odd = named == "other" or result.verdict != "disagree"
    return found | {"slip": slip} | ({"said": f"{problem.family}: {result}"} if odd else {})


def near(seed):
    try:
        return {"found": "a family" if bt.derive(near_a_family(seed)[0]).formulas else "a grid"}
    except ValueError:
        return {"found": "refused"}


STUDIES = {"right": (right, 2000), "slips": (slips, 1100), "near": (near, 200)}


def one(name, seed):
    try:
        return {"seed": seed} | STUDIES[name][0](seed)
    except Exception as error:
        return {"seed": seed, "verdict": "crash", "said": repr(error)}


def run(name, workers, keep):
    path = keep / f"{name}-{sys.version_info.minor}.jsonl"
    path.touch()
    done = {json.loads(line)["seed"] for line in path.read_text().splitlines()}
    todo = [seed for seed in range(STUDIES[name][1]) if seed not in done]
    with ProcessPoolExecutor(workers) as pool, path.open("a") as file:
        for found in pool.map(one, [name] * len(todo), todo):
            print(json.dumps(found), file=file, flush=True)
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    print(
        *(f"{row['seed']} {row.get('slip', '')} {row['said']}" for row in rows if "said" in row),
        sep="\n",
    )
    for keys in (
        ["verdict"],
        ["NUTS", "verdict"],
        ["form"],
        ["has a hint", "cause named"],
        ["found"],
    ):
        if counts := Counter(tuple(row[k] for k in keys) for row in rows if set(keys) <= set(row)):
            print(name, keys, sorted(counts.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--keep", type=Path, default=Path("calibration"))
    given = parser.parse_args()
    given.keep.mkdir(exist_ok=True)
    for study in given.studies:
        run(study, given.workers, given.keep)
