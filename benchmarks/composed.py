"""`derive`, exact draws and claims, on models composed at random from mixtures, walls, holes, heavy
tails, centred hierarchies and truncations, in 1 to 8 dimensions."""

import numpy as np
from measure import amiss, counted, each

import bayestwin as bt
from generator.composed import problem

SEEDS = range(1000, 1060)
# The answers are themselves by quadrature, and are good to this.
KNOWN_TO = 1e-7
RIGHT, DOUBT, WRONG = "Right", "Refused or `inconclusive`", "Wrong"


def judged(made, exact):
    if not exact:
        return DOUBT
    return RIGHT if made.error_of(exact) <= exact.moment_error + KNOWN_TO else WRONG


def marked(result, expected):
    return {expected: RIGHT, "inconclusive": DOUBT}.get(result.verdict, WRONG)


def derived(model, seed):
    try:
        return bt.derive(model, seed=seed)
    except ValueError:
        return None


def one(seed):
    made, rng = problem(seed), np.random.default_rng(seed)
    result = bt.check(made.model, draws=made.draws(rng), seed=seed)
    found = {
        "The posterior that `check` derives": judged(made, result._outcome.case.claim),
        "Exact draws": marked(result, "agree"),
    }
    if seed % 5 == 0:
        found["`derive` itself, on every fifth model"] = judged(made, derived(made.model, seed))
    roles = [("Right claims", "agree"), ("Wrong claims", "disagree")]
    for (role, expected), claim in zip(roles, made.claims(rng), strict=True):
        if claim:
            found[role] = marked(bt.check(made.model, claim, sample=False, seed=seed), expected)
    if WRONG in found.values():
        amiss(seed, made.kinds, found)
    return list(found.items())


def tables():
    pairs = [pair for found in each(one, SEEDS) for pair in found]
    yield "composed", counted(pairs, [RIGHT, DOUBT, WRONG]).rename_axis("What was tested")
