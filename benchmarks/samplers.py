"""How often `check_sampler` accuses a right sampler, or misses a bug."""

import numpy as np
import pandas as pd
from compiled_samplers import BUGS, RIGHT
from measure import amiss, counted, each
from specimens import ensemble, importance

import bayestwin as bt
from bayestwin.comparisons.backends.pymc.contenders.names import contender
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.claims.parsing import parse
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.calibration.baselines import RULES, alarms
from bayestwin.comparisons.studies.samplers.about import DEFAULT
from bayestwin.comparisons.studies.samplers.calls import call
from bayestwin.comparisons.studies.samplers.suite import run_trials
from bayestwin.comparisons.studies.samplers.targets import problems_of

# Each run is on one of the default targets, in turn.
RIGHT_RUNS = {**dict.fromkeys([*RIGHT, "importance"], 48), "emcee": 8, "nutpie": 16}
BUG_RUNS = 5
# A coarse resolution makes for short runs, whose error bars are the least reliable.
COARSE = {"mean_resolution": 0.3, "false_alarm_rate": 0.01}
TESTED = BUGS | {"none, in right HMC": RIGHT["HMC"]}


def right(job):
    name, seed = job
    sampler = (RIGHT | {"emcee": ensemble, "importance": importance}).get(name) or contender(name)
    result = bt.check_sampler(sampler, DEFAULT[seed % len(DEFAULT)], seed, **COARSE)
    if not result:
        amiss(name, seed, *result.hints)
    return name, result.verdict


def caught(name):
    """Ours is at its defaults, and stops at the first target that fails, since that settles the
    verdict. The other rules get 4 × 2,500 draws of each target."""
    sampler, counts = TESTED[name], np.zeros(1 + len(RULES), dtype=int)
    with isolated():
        problems = problems_of(DEFAULT)
        marginals = [parse(problem.exact, problem.exploration.variables) for problem in problems]
        for seed in range(BUG_RUNS):
            trials = run_trials(sampler, problems, Settings(seed, 0.001, 0.05, 0.1), every=False)
            counts[0] += any(trial.finding == "biased" for trial in trials)
            rng, found = np.random.default_rng(seed), []
            for problem, entries in zip(problems, marginals, strict=True):
                values = call(sampler, problem, 2500, rng).draws.posterior
                found += [alarms(entry, entry.pack(values)) for entry in entries]
            counts[1:] += np.any(found, axis=0)
    return counts


def tables():
    jobs = [(name, seed) for name, runs in RIGHT_RUNS.items() for seed in range(runs)]
    table = counted(each(right, jobs), ["agree", "inconclusive", "disagree"])
    yield "right samplers", table.rename_axis("Right sampler")
    table = pd.DataFrame(each(caught, TESTED), list(TESTED), ["bayestwin", *RULES])
    yield "sampler bugs", table.rename_axis(f"Bug, and the runs that failed, of {BUG_RUNS}")
