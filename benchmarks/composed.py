"""`derive`, exact draws and claims, on models composed at random from mixtures, walls, holes, heavy
tails, centred hierarchies and truncations, in 1 to 8 dimensions.

    python benchmarks/composed.py [--first SEED] [--count N] [--workers N]

It prints every problem on which something went amiss, and then the counts.
"""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import bayestwin as bt
from generator.composed import problem

# The answers are themselves by quadrature, and are good to this.
KNOWN_TO = 1e-7


def derived(made, seed):
    try:
        exact = bt.derive(made.model, seed=seed)
    except ValueError as error:
        return "derive: refused", str(error)
    if not (error := made.error_of(exact)) <= exact.moment_error + KNOWN_TO:
        return "derive: BEYOND ITS ERROR", f"{error:.1e} against {exact.moment_error:.1e}, by {exact.route}"
    return "derive: within its error", ""


def one(seed):
    began, made, rng = time.monotonic(), problem(seed), np.random.default_rng(seed)
    findings = [derived(made, seed)]
    right, wrong = made.claims(rng)
    calls = [
        ("exact draws", "agree", {"draws": made.draws(rng)}),
        *[("right claim", "agree", {"claim": right, "sample": False})] * bool(right),
        *[("wrong claim", "disagree", {"claim": wrong, "sample": False})] * bool(wrong),
    ]
    for role, expected, arguments in calls:
        result = bt.check(made.model, seed=seed, **arguments)
        is_explained = result.verdict == "inconclusive" and findings[0][1] and "draws" in arguments
        findings.append((f"{role}: {result.verdict}", "" if result.verdict == expected or is_explained else str(result)))
    return seed, made.dimension, made.kinds, findings, time.monotonic() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--workers", type=int, default=2)
    given, counts, seconds = parser.parse_args(), Counter(), Counter()
    with ProcessPoolExecutor(given.workers) as pool:
        seeds = range(given.first, given.first + given.count)
        for seed, dimension, kinds, findings, took in pool.map(one, seeds):
            seconds[dimension] += took
            for finding, said in findings:
                counts[finding, dimension] += 1
                if said:
                    print(seed, f"{dimension}-D, {took:.0f} s,", ", ".join(kinds), "|", finding, "|", " ".join(said.split())[:260], flush=True)
    for finding in sorted({finding for finding, _ in counts}):
        each = [counts[finding, dimension] for dimension in range(1, 9)]
        print(f"{finding}: {sum(each)}, by dimension {each}")
    print("Seconds by dimension:", [round(seconds[dimension]) for dimension in range(1, 9)])
