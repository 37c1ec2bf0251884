"""The model that each exercise sets. An answer counts only if it is about that model."""

import numpy as np
import pymc as pm

from bayestwin.comparisons.catalogue.data import PACE, YEAR


def shifted_prior() -> None:
    line = 0.5 * np.arange(4) + pm.Normal("c", 1, 0.1**0.5)
    pm.Normal("y", line, 0.05**0.5, observed=[0.6, 0.9, 1.5, 2.1])


def run_length() -> None:
    pm.Normal("x", shape=20)


def evidence() -> None:
    design = np.vander((YEAR - 1956) / 64, 4, increasing=True)
    pm.Normal("y", design @ pm.Normal("w", 0, 2, shape=4), 0.2, observed=PACE)


def units() -> None:
    inputs = np.append([-0.72, -0.33, 0.1, 0.5], np.linspace(-1, 1, 11))
    prior = pm.gp.cov.Matern32(1, ls=0.3)(inputs[:, None]).eval(mode="FAST_COMPILE")
    f = pm.MvNormal("f", np.zeros(len(inputs)), prior)
    pm.Normal("y", f[:4], 0.1, observed=[1.6, -1.9, 0.2, 2.3])
    pm.Deterministic("f_new", f[4:])


def coin() -> None:
    pm.Binomial("heads", 9, pm.Uniform("p", 0, 1), observed=6)


def counts() -> None:
    pm.Poisson("counts", pm.Gamma("intensity", alpha=2, beta=0.5), observed=[3, 7, 4])


def line() -> None:
    w = pm.Normal("w", 0, 3, shape=2)
    pm.Normal("y", w[0] + w[1] * np.arange(4), 0.5, observed=[1.2, 2.9, 5.3, 6.8])


def next_point() -> None:
    w = pm.Normal("w", 0, 2, shape=2)
    pm.Normal("y", w[0] + w[1] * np.arange(4), 0.4, observed=[3.1, 2.2, 1.9, 0.7])
    pm.Normal("y_next", w[0] + 4 * w[1], 0.4)


def unequal_errors() -> None:
    """At the example."""
    pm.Normal("y", pm.Normal("mu", 0, 2), 0.2, observed=[0.9, 1.3, 1.1])


def funnel() -> None:
    pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 3) / 2), shape=5)


def machines() -> None:
    rates = pm.Gamma("rates", alpha=3, beta=pm.Gamma("beta", alpha=4, beta=2), shape=5)
    pm.Poisson("failures", rates * np.array([2, 1.5, 4, 0.5, 3]), observed=[3, 1, 9, 0, 4])


def mean_field() -> None:
    mu, precision = pm.Normal("mu", 0, 2), pm.Gamma("lam", alpha=1, beta=1)
    pm.Normal("y", mu, tau=precision, observed=[1.2, -0.9, 2.7, 0.4, 1.8])
