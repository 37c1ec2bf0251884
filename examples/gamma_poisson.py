"""Three Poisson rates under one gamma prior, claimed together by a vectorised distribution."""

import numpy as np
import pymc as pm
from scipy import stats

shape, rate = 2.0, 0.5
counts, hours = np.array([3, 11, 40]), np.array([2.0, 5.0, 8.0])

with pm.Model() as model:
    per_hour = pm.Gamma("per_hour", alpha=shape, beta=rate, shape=3)
    pm.Poisson("counts", per_hour * hours, observed=counts)

# PyMC's gamma takes a rate, and SciPy's takes a scale.
claim = {"per_hour": stats.gamma(shape + counts, scale=1 / (rate + hours))}
