"""Eight models, each in PyMC and in NumPyro. `stan/` has the third version of each.

Every version takes `slip`, which plants the mistake that the Stan program's comment describes.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

try:
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions as dist
except ImportError:
    pass  # The tests that call the NumPyro versions are skipped.

rng = np.random.default_rng(0)
X = np.column_stack([np.ones(30), rng.normal(size=30), 2000 + 5 * rng.normal(size=30)])
DATA = {
    "regression": {"N": 30, "K": 3, "X": X, "y": X @ [1, 0.5, 0.002] + rng.normal(0, 0.4, 30)},
    "schools": {
        "J": 8,
        "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
        "se": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
    },
    "ordinal": {"N": 25, "x": rng.normal(size=25), "y": rng.integers(4, size=25)},
    "shares": {"K": 4, "counts": np.array([7, 0, 12, 3])},
    "correlation": {"N": 12, "y": rng.normal(size=(12, 3))},
    "truncated": {"N": 15, "low": 0.5, "y": 0.5 + rng.gamma(2, 0.6, 15)},
    "pumps": {
        "N": 4,
        "hours": np.array([94.3, 15.7, 62.9, 5.2]),
        "failures": np.array([5, 1, 5, 3]),
    },
    "mixture": {"N": 14, "y": rng.normal(rng.choice([-1.5, 2], 14))},
}


def pymc_regression(X, y, slip, **_):
    beta, sigma = pm.Normal("beta", 0, 3, shape=3), pm.Exponential("sigma", 2)
    pm.Normal("y", X @ beta, sigma**2 if slip else sigma, observed=y)


def numpyro_regression(X, y, slip, **_):
    beta = numpyro.sample("beta", dist.Normal(0, 3).expand([3]))
    sigma = numpyro.sample("sigma", dist.Exponential(2))
    numpyro.sample("y", dist.Normal(X @ beta, sigma**2 if slip else sigma), obs=y)


def pymc_schools(y, se, slip, **_):
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
    pm.Normal("y", pm.Normal("theta", mu, tau, shape=8), se, observed=y)
    if slip:
        pm.Potential("jacobian", pt.log(tau))


def numpyro_schools(y, se, slip, **_):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("school", 8):
        theta = numpyro.deterministic("theta", mu + tau * numpyro.sample("z", dist.Normal()))
        numpyro.sample("y", dist.Normal(theta, se), obs=y)
    if slip:
        numpyro.factor("jacobian", jnp.log(tau))


def pymc_ordinal(x, y, slip, **_):
    slope, ordered = pm.Normal("slope", 0, 2), pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", 0, 3, shape=3, transform=ordered, initval=[-1, 0, 1])
    pm.OrderedLogistic(
        "y", np.zeros(len(x)) if slip else slope * x, cuts, compute_p=False, observed=y
    )


def numpyro_ordinal(x, y, slip, **_):
    slope = numpyro.sample("slope", dist.Normal(0, 2))
    cuts = numpyro.sample("cuts", dist.ImproperUniform(dist.constraints.ordered_vector, (), (3,)))
    numpyro.factor("prior", dist.Normal(0, 3).log_prob(cuts).sum())
    numpyro.sample("y", dist.OrderedLogistic(np.zeros(len(x)) if slip else slope * x, cuts), obs=y)


def pymc_shares(counts, slip, **_):
    pm.Multinomial("counts", counts.sum(), pm.Dirichlet("p", [2, 2 + slip, 2, 2]), observed=counts)


def numpyro_shares(counts, slip, **_):
    p = numpyro.sample("p", dist.Dirichlet(np.array([2.0, 2 + slip, 2, 2])))
    numpyro.sample("counts", dist.Multinomial(int(counts.sum()), p), obs=counts)


def pymc_correlation(y, slip, **_):
    """PyMC's LKJ distributions differ between versions, so this builds the factor from its partial
    correlations, which are independent betas (Lewandowski, Kurowicka and Joe, 2009)."""
    shapes = np.array([2.5, 2.5, 2.0])
    r = 2 * pm.Beta("partial", shapes, shapes) - 1
    left = pt.sqrt(1 - r**2)
    rows = [[1.0, 0.0, 0.0], [r[0], left[0], 0.0], [r[1], r[2] * left[1], left[1] * left[2]]]
    L = pm.Deterministic("L", pt.stack([pt.stack(row) for row in rows]))
    means = pm.Normal("means", [[0], [1]], [[1], [2]], shape=(2, 3))
    pm.MvNormal("y", means.sum(axis=0), L.T @ L if slip else L @ L.T, observed=y)


def numpyro_correlation(y, slip, **_):
    L = numpyro.sample("L", dist.LKJCholesky(3, 2.0))
    prior = dist.Normal(np.array([[0.0], [1]]), np.array([[1.0], [2]])).expand([2, 3])
    mean = numpyro.sample("means", prior).sum(axis=0)
    numpyro.sample("y", dist.MultivariateNormal(mean, L.T @ L if slip else L @ L.T), obs=y)


def pymc_truncated(low, y, slip, **_):
    mu, sigma = pm.Normal("mu", 0, 5), pm.HalfNormal("sigma", 3)
    if slip:
        pm.Normal("y", mu, sigma, observed=y)
    else:
        pm.TruncatedNormal("y", mu, sigma, lower=low, observed=y)


def numpyro_truncated(low, y, slip, **_):
    mu, sigma = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("sigma", dist.HalfNormal(3))
    numpyro.sample(
        "y", dist.Normal(mu, sigma) if slip else dist.TruncatedNormal(mu, sigma, low=low), obs=y
    )


def pymc_pumps(hours, failures, slip, **_):
    beta = pm.Gamma("beta", 2, 0.5)
    pm.Poisson(
        "failures",
        hours * pm.Gamma("rate", 1.8, 1 / beta if slip else beta, shape=4),
        observed=failures,
    )


def numpyro_pumps(hours, failures, slip, **_):
    beta = numpyro.sample("beta", dist.Gamma(2, 0.5))
    rate = numpyro.sample("rate", dist.Gamma(1.8, 1 / beta if slip else beta).expand([4]))
    numpyro.sample("failures", dist.Poisson(rate * hours), obs=failures)


def pymc_mixture(y, slip, **_):
    weight, mu = pm.Beta("weight", 2, 3), pm.Normal("mu", [-1, 2], 2)
    label = pm.Bernoulli("label", 1 - weight if slip else weight, shape=len(y))
    pm.Normal("y", pt.switch(label, mu[1], mu[0]), 1, observed=y)


def numpyro_mixture(y, slip, **_):
    weight = numpyro.sample("weight", dist.Beta(2, 3))
    mu = numpyro.sample("mu", dist.Normal(np.array([-1.0, 2]), 2))
    shares = jnp.array([weight, 1 - weight] if slip else [1 - weight, weight])
    numpyro.sample("y", dist.MixtureSameFamily(dist.Categorical(shares), dist.Normal(mu)), obs=y)
