"""A beta prior is conjugate to a binomial count. Run it with `bayestwin check`."""

import pymc as pm
from scipy import stats

a, b, trials, successes = 2.0, 3.0, 9, 6

with pm.Model() as model:
    p = pm.Beta("p", a, b)
    pm.Binomial("successes", trials, p, observed=successes)

a_after, b_after = a + successes, b + trials - successes
claim = {"p": stats.beta(a_after, b_after)}
log_evidence = stats.betabinom.logpmf(successes, trials, a, b)
