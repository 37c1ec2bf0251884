"""`check_equivalent` on generated pairs of models, and its speed against sampling both.

python benchmarks/equivalence.py [pairs] [speed] [--count 500] [--first 0]
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from measure import measure, tell, timed

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))


def pairs(first, count):
    """The verdicts and causes of `check_equivalent`, without the distances that it also gives."""
    from bayestwin.comparisons.checks import decide
    from bayestwin.comparisons.explain.equivalence import hints
    from bayestwin.comparisons.settings import Settings
    from bayestwin.comparisons.studies.equivalence.check import run_equivalence
    from generator.pairs import generate, named_causes

    tally = Counter()
    for seed in range(first, first + count):
        pair = generate(seed)
        found = run_equivalence([pair.first, pair.second], None, None, Settings(), sample=False)
        verdict, cause = decide(found.checks)
        named = named_causes(map(str, hints(found.checks, found.diagnoses)))
        causes = "no cause" if not named else "its cause" if named == {pair.cause} else "another"
        tally[pair.slip or "equal", cause or verdict, causes] += 1
        is_right = (cause or verdict) == ("mismatch" if pair.slip else "agree")
        if not is_right or named != {pair.cause} - {None}:
            print(seed, pair.description, found.checks[0].finding, named, flush=True)
        if (seed + 1 - first) % 20 == 0:
            print(f"{seed + 1 - first} done", dict(tally), file=sys.stderr, flush=True)
    for key, number in sorted(tally.items()):
        print(*key, number, sep=", ")


def varying_intercepts(is_centred):
    """96 intercepts, their mean and sd, a slope and the noise: 100 parameters."""
    import pymc as pm

    rng = np.random.default_rng(0)
    group, x = np.arange(960) % 96, rng.normal(size=960)
    y = rng.normal(rng.normal(1, 0.7, 96)[group] + 0.5 * x)
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2)
        if is_centred:
            a = pm.Normal("a", mu, tau, shape=96)
        else:
            a = pm.Deterministic("a", mu + tau * pm.Normal("z", shape=96))
        pm.Normal("y", a[group] + pm.Normal("b", 0, 5) * x, pm.HalfNormal("sd", 2), observed=y)
    return model


def contend(task):
    import nutpie

    from bayestwin import check_equivalent

    models = [varying_intercepts(is_centred) for is_centred in (True, False)]
    if task == "check":
        seconds, result = timed(lambda: check_equivalent(*models))
        assert result.offset is not None, result
    else:
        compiled = map(nutpie.compile_pymc_model, models)
        seconds, _ = timed(lambda: [nutpie.sample(each, progress_bar=False) for each in compiled])
    tell({"seconds": seconds})


def speed():
    """Each in a fresh process, after one that has filled the caches. Imports are not counted."""
    ours, theirs = (
        [measure(__file__, "contend", task) for _ in range(2)][1] for task in ("check", "nutpie")
    )
    print(ours, theirs, f"ratio {theirs['seconds'] / ours['seconds']:.1f}", sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["pairs", "speed"])
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.parts[0] == "contend":
        contend(arguments.parts[1])
    if "pairs" in arguments.parts:
        pairs(arguments.first, arguments.count)
    if "speed" in arguments.parts:
        speed()
