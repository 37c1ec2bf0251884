"""Verdicts on generated approximations. Each is checked twice: right, and with one of its slips."""

import numpy as np
from measure import amiss, counted, each

import bayestwin as bt
from generator.approximations import BUILDERS, problem

COUNT = 110


def one(seed):
    rng, name = np.random.default_rng([seed, 1]), list(BUILDERS)[seed % len(BUILDERS)]
    scale, offset = 10 ** rng.uniform(-3, 3), rng.choice([-1, 1]) * 10 ** rng.uniform(0, 3)
    found = []
    for slip in (None, rng.choice(BUILDERS[name][1])):
        result = bt.check_approximation(**problem(name, slip, seed, scale, offset))
        found.append(("With a slip" if slip else "Right", result.verdict))
        if result.verdict != ("disagree" if slip else "agree"):
            amiss(seed, name, slip, *(check.sentence for check in result.checks))
    return found


def tables():
    pairs = [pair for found in each(one, range(COUNT)) for pair in found]
    yield (
        "approximations",
        counted(pairs, ["agree", "inconclusive", "disagree"]).rename_axis("Claim"),
    )
