"""An unnormalised log density from SymPy: a Weibull shape, which has no conjugate prior."""

import pymc as pm
import sympy

lifetimes = [0.6, 1.3, 0.9, 1.7]

with pm.Model() as model:
    pm.Weibull("lifetimes", pm.Exponential("k", 0.5), 1, observed=lifetimes)

k = sympy.Symbol("k", positive=True)
log_density = -k / 2 + sum(sympy.log(k) + (k - 1) * sympy.log(t) - t**k for t in lifetimes)
claim = {"k": sympy.lambdify(k, log_density)}
