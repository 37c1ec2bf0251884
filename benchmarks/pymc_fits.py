"""Verdicts on nutpie's default draws of ordinary regressions, with and without a shifted mean."""

from collections import Counter

import nutpie
import pandas as pd
from measure import amiss, each

import bayestwin as bt
from generator import numerical

MODELS = {
    "Varying slopes": numerical.varying_slopes,
    "Logistic": numerical.logistic,
    "Negative binomial": numerical.negative_binomial,
    "Robust": numerical.robust,
}
SEEDS, SHAPE = 8, (4, 1000)
SHIFTED = "disagree, with a mean shifted by 0.25 sd"


def verdicts(title):
    """The first check derives the posterior, and the others use that."""
    model, counts, exact = MODELS[title](), Counter(), None
    # This is what pm.sample() runs where nutpie is installed, without compiling for each seed.
    compiled = nutpie.compile_pymc_model(model)
    names = [variable.name for variable in model.free_RVs]
    # It is a positive number's logarithm that would shift, so those are left alone.
    plain = [name for name in names if model.rvs_to_transforms[model[name]] is None]
    for seed in range(SEEDS):
        trace = nutpie.sample(
            compiled, chains=SHAPE[0], draws=SHAPE[1], seed=seed, progress_bar=False
        )
        result = bt.check(model, exact, draws=trace, seed=seed)
        exact = result._outcome.case.claim
        counts[result.verdict] += 1
        if not result:
            amiss(title, seed, result)
        shifted = {name: trace.posterior[name].values.copy() for name in names}
        own = shifted[plain[seed % len(plain)]].reshape(*SHAPE, -1)
        own = own[..., seed % own.shape[2]]
        own += (-1) ** seed * 0.25 * own.std()
        counts[SHIFTED] += bt.check(model, exact, draws=shifted, seed=seed).verdict == "disagree"
    return counts


def tables():
    columns = ["agree", "inconclusive", "disagree", SHIFTED]
    rows = [[counts[column] for column in columns] for counts in each(verdicts, MODELS)]
    yield "fits", pd.DataFrame(rows, pd.Index(MODELS, name=f"Regression, {SEEDS} runs"), columns)
