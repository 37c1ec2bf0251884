"""How often check_sampler accuses a right sampler or misses a bug, and how long it takes.

python benchmarks/samplers.py [speed] [calls] [bugs] [alarms] [league]
"""

import subprocess
import sys
import time
import timeit
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from compiled_samplers import BUGS, RIGHT
from measure import empty_caches, measure, tell
from scipy import special

import bayestwin as bt
from bayestwin.comparisons.backends.pymc.contenders.names import CONTENDERS, contender
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.claims.parsing import parse
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.calibration.baselines import RULES, alarms
from bayestwin.comparisons.studies.samplers.about import DEFAULT
from bayestwin.comparisons.studies.samplers.calls import call
from bayestwin.comparisons.studies.samplers.suite import run_trials
from bayestwin.comparisons.studies.samplers.targets import Meter, problem_named, problems_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from specimens import ensemble, importance, plain_metropolis

# Runs on one target each, taking the default targets in turn, and runs on all of them.
ALARM_RUNS = {
    "Metropolis": (200, 10),
    "Langevin": (160, 10),
    "HMC": (200, 10),
    "slice": (160, 10),
    "importance": (200, 10),
    "emcee": (32, 0),
    "nutpie": (40, 0),
}
BUG_RUNS = 20
# A coarse resolution makes for short runs, whose error bars are the least reliable.
COARSE = {"mean_resolution": 0.3, "false_alarm_rate": 0.01}


def alarms_study():
    print("sampler | runs | agree | inconclusive | disagree")
    for name, (singly, together) in ALARM_RUNS.items():
        sampler = (RIGHT | {"emcee": ensemble, "importance": importance}).get(name)
        sampler = sampler or contender(name)
        plans = [DEFAULT[i % len(DEFAULT)] for i in range(singly)] + [DEFAULT] * together
        began, found = time.process_time(), Counter()
        for seed, targets in enumerate(plans):
            result = bt.check_sampler(sampler, targets, seed, **COARSE)
            found[result.verdict] += 1
            if not result:
                print("   ", seed, *result.hints, file=sys.stderr)
        counts = (found[verdict] for verdict in ("agree", "inconclusive", "disagree"))
        print(name, len(plans), *counts, f"{time.process_time() - began:.0f} s", sep=" | ")


@isolated()
def bugs_study():
    """Ours is at its defaults, and stops at the first target that fails, since that settles the
    verdict. The other rules get 4 × 2,500 draws of each target."""
    print("sampler | runs | bayestwin", *RULES, sep=" | ")
    problems = problems_of(DEFAULT)
    marginals = [parse(problem.exact, problem.exploration.variables) for problem in problems]
    for name, sampler in (BUGS | {"none: right HMC": RIGHT["HMC"]}).items():
        began, caught = time.process_time(), np.zeros(1 + len(RULES), dtype=int)
        for seed in range(BUG_RUNS):
            trials = run_trials(sampler, problems, Settings(seed, 0.001, 0.05, 0.1), every=False)
            caught[0] += any(trial.finding == "biased" for trial in trials)
            rng, found = np.random.default_rng(seed), []
            for problem, entries in zip(problems, marginals, strict=True):
                values = call(sampler, problem, 2500, rng).draws.posterior
                found += [alarms(entry, entry.pack(values)) for entry in entries]
            caught[1:] += np.any(found, axis=0)
        print(name, BUG_RUNS, *caught, f"{time.process_time() - began:.0f} s", sep=" | ")


def verdict_time():
    result = bt.check_sampler(plain_metropolis, mean_resolution=0.1)
    tell({"verdict": result.verdict, "CPU seconds": time.process_time()})


def speed_study():
    with empty_caches() as env:
        for state in ("cold", "warm"):
            print(state, measure(__file__, "verdict-time", env=env))


def by_hand():
    """Each default target's log density and gradient, less constants, as one would write them."""
    mean, variance = np.array([0.7, -0.4, 1.2, -0.9]), np.array([0.8, 0.9, 1.1, 1.2]) ** 2
    centre, precision = np.array([0.6, -0.3]), np.array([[1.44, -1.08], [-1.08, 1.0]]) / 0.2736
    tail, place = np.array([1.0, 0.8]), np.array([0.4, -0.7])
    edge, a = np.array([-0.8, 0.3]) + 0.36 / tail, np.array([2.2, 4.0])
    both, shares = a + np.array([5.0, 1.8]), np.array([1.3, 1.6, 2.1])

    def skewed_grad(x):
        z = (x - edge) / 0.6
        return np.exp(-z * z / 2) / special.ndtr(z) / (0.6 * (2 * np.pi) ** 0.5) - 1 / tail

    def simplex(x):
        whole = np.append(x, -x.sum())
        return shares @ whole - 5.0 * np.log(np.exp(whole).sum())

    def simplex_grad(x):
        p = np.exp(np.append(x, -x.sum()))
        slope = shares - 5.0 * p / p.sum()
        return slope[:-1] - slope[-1]

    def banana_grad(x):
        pull = (x[1] - 0.4 * x[0] ** 2) / 0.81
        return np.array([0.8 * x[0] * pull - x[0], -pull])

    peaks, sds = np.array([[-1.0, 0.5], [1.6, -0.8]]), np.outer([1, 1.6], [0.3, 0.4])
    heights = [0.3, 0.7] / sds

    def lumpy(x):
        return np.log((heights * np.exp(-0.5 * ((x[:, None] - peaks) / sds) ** 2)).sum(1)).sum()

    def lumpy_grad(x):
        z = (x[:, None] - peaks) / sds
        parts = heights * np.exp(-0.5 * z**2)
        return -(parts * z / sds).sum(1) / parts.sum(1)

    return {
        "normal": (
            lambda x: -0.5 * ((x - mean) ** 2 / variance).sum(),
            lambda x: (mean - x) / variance,
        ),
        "correlated": (
            lambda x: -0.5 * (x - centre) @ precision @ (x - centre),
            lambda x: precision @ (centre - x),
        ),
        "skewed": (lambda x: (special.log_ndtr((x - edge) / 0.6) - x / tail).sum(), skewed_grad),
        "heavy-tailed": (
            lambda x: -3 * np.log1p((x - place) ** 2 / 3.2).sum(),
            lambda x: -6 * (x - place) / (3.2 + (x - place) ** 2),
        ),
        "bounded": (
            lambda x: a @ x - both @ np.logaddexp(0, x),
            lambda x: a - both * special.expit(x),
        ),
        "simplex": (simplex, simplex_grad),
        "banana": (lambda x: -0.5 * x[0] ** 2 - (x[1] - 0.4 * x[0] ** 2) ** 2 / 1.62, banana_grad),
        "lumpy": (lumpy, lumpy_grad),
    }


def calls_study():
    print("target | logp µs | by hand | ratio | grad µs | by hand | ratio")
    for name, (logp, grad) in by_hand().items():
        with isolated():
            target = problem_named(name).target(Meter())
        x, row = target.start + 0.3, []
        assert np.isclose(target.logp(x) - target.logp(-x), logp(x) - logp(-x))
        assert np.allclose(target.grad(x), grad(x))
        for pair in ((target.logp, logp), (target.grad, grad)):
            times = [[timeit.timeit(partial(f, x), number=500) for f in pair] for _ in range(40)]
            ours, theirs = np.min(times, axis=0) * 1e6 / 500
            row += [ours, theirs, ours / theirs]
        print(name, *(f"{number:.1f}" for number in row), sep=" | ")


def league_study():
    """It needs the extras numpyro and blackjax."""
    options = ["--target=banana", "--target=correlated", "--draws=800", "--seeds=3", "--workers=1"]
    subprocess.run(
        [sys.executable, "-m", "bayestwin", "compare", *CONTENDERS, *options], check=True
    )


STUDIES = {"speed": speed_study, "calls": calls_study, "bugs": bugs_study, "alarms": alarms_study}
STUDIES["league"] = league_study

if __name__ == "__main__":
    for study in sys.argv[1:] or STUDIES:
        (STUDIES | {"verdict-time": verdict_time})[study]()
