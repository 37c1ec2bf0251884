"""`derive`, exact draws and claims, on models composed at random from mixtures, walls, holes, heavy
tails, centred hierarchies and truncations, in 1 to 8 dimensions.

    python benchmarks/composed.py [--first SEED] [--count N] [--workers N]

The posterior that is tested is the one that `check` derives for the draws, which has the fewest
points. Every fifth model also goes to `derive`, at its own precision. It prints every problem on
which something went amiss, and then the counts.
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


def judged(role, made, exact):
    if not (error := made.error_of(exact)) <= exact.moment_error + KNOWN_TO:
        return (
            f"{role}: BEYOND ITS ERROR",
            f"{error:.1e} against {exact.moment_error:.1e}, by {exact.route}",
        )
    return f"{role}: within its error", ""


def derived(made, seed):
    try:
        return judged("derive", made, bt.derive(made.model, seed=seed))
    except ValueError as error:
        return "derive: refused", str(error)


def by_draws(made, seed, rng):
    result = bt.check(made.model, draws=made.draws(rng), seed=seed)
    exact = result._outcome.case.claim
    yield (
        judged("reference", made, exact)
        if exact
        else ("reference: refused", result.hints[0].partition(". ")[2])
    )
    is_expected = result.verdict == ("agree" if exact else "inconclusive")
    yield f"exact draws: {result.verdict}", "" if is_expected else str(result)


def one(seed):
    began, made, rng = time.monotonic(), problem(seed), np.random.default_rng(seed)
    findings = [*by_draws(made, seed, rng), *([derived(made, seed)] if seed % 5 == 0 else [])]
    roles = [("right claim", "agree"), ("wrong claim", "disagree")]
    for (role, expected), claim in zip(roles, made.claims(rng), strict=True):
        if claim:
            result = bt.check(made.model, claim, sample=False, seed=seed)
            said = "" if result.verdict == expected else str(result)
            findings.append((f"{role}: {result.verdict}", said))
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
                    print(
                        seed,
                        f"{dimension}-D, {took:.0f} s,",
                        ", ".join(kinds),
                        "|",
                        finding,
                        "|",
                        " ".join(said.split())[:260],
                        flush=True,
                    )
    for finding in sorted({finding for finding, _ in counts}):
        each = [counts[finding, dimension] for dimension in range(1, 9)]
        print(f"{finding}: {sum(each)}, by dimension {each}")
    print("Seconds by dimension:", [round(seconds[dimension]) for dimension in range(1, 9)])
