"""False alarms, power and time of `check_step`, on five published samplers.

    python benchmarks/steps.py [RUNS_OF_EACH_RIGHT_SAMPLER] [RUNS_OF_EACH_SLIP]

Slips are checked as a user would, with every default. The many runs of the right samplers share one
pilot and use the coarsest resolution that earns "agree". That is the fewest replicates, at which
the normal approximation is at its worst.
"""

import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import gibbs

import bayestwin as bt
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.resolution import Resolution
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.steps.calls import Step
from bayestwin.comparisons.studies.steps.check import SWEEPS
from bayestwin.comparisons.studies.steps.functions import Functions
from bayestwin.comparisons.studies.steps.prior import Prior
from bayestwin.comparisons.studies.steps.trial import Plan, Trial


def false_alarms(sampler, runs):
    """How many runs failed, and how many called for a second stage."""
    model, updates, integrated_out = sampler()
    plan = Plan(SWEEPS, Settings.false_alarm_rate, Resolution(0.25, 0.5, 0.5), np.inf)
    alarms = second_stages = 0
    with isolated(), np.errstate(all="ignore"):
        prior = Prior(model, integrated_out, np.random.default_rng(0))
        step = Step("", gibbs.sweep(updates), integrated_out, prior)
        functions = Functions(prior, integrated_out)
        for seed in range(1, runs + 1):
            _, stages = Trial(step, functions, plan, np.random.default_rng(seed), str).run()
            second_stages += bool(stages)
            alarms += any(stage.z.max() > plan.limit for stage in stages)
    return f"{alarms} of {runs}", second_stages


def verdicts(sampler, slip, runs, wanted):
    """How many runs gave this verdict, and the processor time of the slowest."""
    model, updates, integrated_out = sampler(slip)
    count, slowest = 0, 0.0
    for seed in range(runs):
        began = time.process_time()
        result = bt.check_step(model, gibbs.sweep(updates), integrated_out, seed=seed)
        count += result.verdict == wanted
        slowest = max(slowest, time.process_time() - began)
    return f"{count} of {runs}", f"{slowest:.1f} s"


def main(right_runs=1000, slip_runs=100):
    print("| Sampler | False alarms | Second runs | Slip caught | Slowest | Agrees | Time |")
    print("|---|---|---|---|---|---|---|")
    for name, sampler in gibbs.SAMPLERS.items():
        cells = [
            *false_alarms(sampler, right_runs),
            *verdicts(sampler, True, slip_runs, "disagree"),
            *verdicts(sampler, False, 1, "agree"),
        ]
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
