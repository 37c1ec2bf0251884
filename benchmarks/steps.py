"""False alarms and power of `check_step`, on five published samplers.

Slips are checked as a user would, with every default. The runs of a right sampler share one pilot
and use the coarsest resolution that earns "agree". That is the fewest replicates, at which the
normal approximation is at its worst.
"""

import gibbs
import numpy as np
import pandas as pd
from measure import each

import bayestwin as bt
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.resolution import Resolution
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.steps.calls import Step
from bayestwin.comparisons.studies.steps.check import SWEEPS
from bayestwin.comparisons.studies.steps.functions import Functions
from bayestwin.comparisons.studies.steps.prior import Prior
from bayestwin.comparisons.studies.steps.trial import Plan, Trial

RIGHT_RUNS, SLIP_RUNS = 40, 4
SLIPS = {
    "lasso": ("Bayesian lasso", "The weights left out of the variance's shape"),
    "probit": ("Probit regression", "The prior left out of the precision"),
    "pumps": ("Pump failures", "The prior's rate left out"),
    "spike_and_slab": ("Spike and slab", "The prior odds left out"),
    "lda": ("Collapsed LDA", "A count not decremented"),
}


def false_alarms(name):
    model, updates, integrated_out = gibbs.SAMPLERS[name]()
    plan, alarms = Plan(SWEEPS, Settings.false_alarm_rate, Resolution(0.25, 0.5, 0.5), np.inf), 0
    with isolated(), np.errstate(all="ignore"):
        prior = Prior(model, integrated_out, np.random.default_rng(0))
        step = Step("", gibbs.sweep(updates), integrated_out, prior)
        functions = Functions(prior, integrated_out)
        for seed in range(1, RIGHT_RUNS + 1):
            _, stages = Trial(step, functions, plan, np.random.default_rng(seed), str).run()
            alarms += any(plan.retested(stage).recurs for stage in stages)
    return alarms


def caught(name):
    model, updates, integrated_out = gibbs.SAMPLERS[name](True)
    return sum(
        bt.check_step(model, gibbs.sweep(updates), integrated_out, seed=seed).verdict == "disagree"
        for seed in range(SLIP_RUNS)
    )


def tables():
    titles, slips = zip(*SLIPS.values(), strict=True)
    alarms, catches = each(false_alarms, SLIPS), each(caught, SLIPS)
    columns = {f"False alarms in {RIGHT_RUNS}": alarms, "The slip": slips}
    columns[f"Caught in {SLIP_RUNS}"] = catches
    yield "steps", pd.DataFrame(columns, pd.Index(titles, name="Sampler"))
    yield (
        "steps headline",
        f"`check_step` raised {sum(alarms)} false alarms in {RIGHT_RUNS * len(SLIPS)} runs of five"
        f" right samplers, and caught a slip in {sum(catches)} of {SLIP_RUNS * len(SLIPS)}.",
    )
