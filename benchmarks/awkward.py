"""`derive`, right claims and planted slips, on generated models of the kinds that are hard to
search.

    python benchmarks/awkward.py [--first SEED] [--count N] [--workers N]

It prints every problem on which something went amiss, and then the counts for each kind.
"""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import bayestwin as bt
from generator.awkward import problem, true_error, verdict


def derived(model, answer):
    try:
        exact = bt.derive(model)
    except ValueError as error:
        if answer.rows is None:
            return "improper: refused", ""
        return "proper: refused", str(error)
    if answer.rows is None:
        return "improper: ACCEPTED", str(exact)
    if (error := true_error(exact, answer)) > exact.error:
        return "proper: BEYOND ITS ERROR", f"{error:.1e} against {exact.error:.1e}"
    return "proper: within its error", ""


def one(seed):
    began, (kind, name, model, answer) = time.monotonic(), problem(seed)
    findings = [] if answer.rows == {} else [derived(model, answer)]
    for role, arguments in [("right", answer.right), *(("slip", each) for each in answer.slips)]:
        if arguments:
            result = verdict(model, arguments, seed)
            is_expected = result.verdict == ("agree" if role == "right" else "disagree")
            findings.append((f"{role}: {result.verdict}", "" if is_expected else str(result)))
    return seed, kind, name, findings, time.monotonic() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--first", type=int, default=100_000)
    parser.add_argument("--count", type=int, default=629)
    parser.add_argument("--workers", type=int, default=2)
    given, counts, seconds = parser.parse_args(), Counter(), Counter()
    with ProcessPoolExecutor(given.workers) as pool:
        for seed, kind, name, findings, took in pool.map(
            one, range(given.first, given.first + given.count)
        ):
            seconds[name] += took
            for finding, said in findings:
                counts.update([(finding, kind), (finding, "all")])
                if said:
                    print(seed, name, finding, " ".join(said.split())[:300], flush=True)
    print(
        *(f"{finding} | {kind} | {count}" for (finding, kind), count in sorted(counts.items())),
        sep="\n",
    )
    print("Seconds:", ", ".join(f"{name} {took:.0f}" for name, took in seconds.most_common()))
