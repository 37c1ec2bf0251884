"""Verdicts on generated approximations, and the time that they take.

    python benchmarks/approximations.py verdicts [COUNT [FIRST_SEED]]
    python benchmarks/approximations.py speed

Each problem is checked twice: right, and with one of its slips. Its data have a scale from 1e-3
to 1e3, and lie up to 1,000 of those from zero.
"""

import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
from measure import timed

import bayestwin as bt
from generator.approximations import BUILDERS, normal, problem


def verdicts(count=500, first=0):
    counts = Counter()
    for seed in range(int(first), int(first) + int(count)):
        rng, name = np.random.default_rng([seed, 1]), list(BUILDERS)[seed % len(BUILDERS)]
        scale, offset = 10 ** rng.uniform(-3, 3), rng.choice([-1, 1]) * 10 ** rng.uniform(0, 3)
        for slip in (None, rng.choice(BUILDERS[name][1])):
            try:
                arguments = problem(name, slip, seed, scale, offset)
            except (ValueError, np.linalg.LinAlgError):
                counts["slip" if slip else "right", "its own formula broke down"] += 1
                continue
            seconds, result = timed(lambda given=arguments: bt.check_approximation(**given))
            counts["slip" if slip else "right", result.verdict] += 1
            is_expected = result.verdict == ("disagree" if slip else "agree")
            said = [] if is_expected else [check.sentence for check in result.checks]
            print(
                seed, name, slip, result.verdict, f"{seconds:.1f} s", *said, sep=" | ", flush=True
            )
    print(dict(counts))


def speed():
    """Both checks are of the same model of 100 rows, on their second call."""

    def seconds(check):
        given = [normal(np.random.default_rng(0), None, 1.0, 0.0, rows=100) for _ in range(2)]
        return [timed(lambda each=each: check(each))[0] for each in given][-1]

    ours = seconds(lambda given: bt.check_approximation(**given))
    with_nuts = seconds(lambda given: bt.check(given["model"]))
    print(f"{ours:.2f} s against {with_nuts:.2f} s, a ratio of {ours / with_nuts:.2f}")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
