"""A Gibbs sampler for the failure rates of ten pumps (Gelfand and Smith, 1990).
The code of each update is tested against the model, with no exact posterior."""

import numpy as np
import pymc as pm

hours = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])  # In thousands.
failures = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])
alpha, prior_shape, prior_rate = 1.8, 2.0, 1.0

with pm.Model() as model:
    beta = pm.Gamma("beta", prior_shape, prior_rate)
    rate = pm.Gamma("rate", alpha, beta, shape=len(hours))
    pm.Poisson("failures", rate * hours, observed=failures)


def update_rates(state, data, rng):
    # The counts come from `data`, because each replicate has its own.
    return {"rate": rng.gamma(alpha + data["failures"], 1 / (state["beta"] + hours))}


def update_beta(state, data, rng):
    shape = prior_shape + len(hours) * alpha
    return {"beta": rng.gamma(shape, 1 / (prior_rate + state["rate"].sum()))}


step = {"rates": update_rates, "beta": update_beta}
