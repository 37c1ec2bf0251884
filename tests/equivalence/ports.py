"""The models of `stan/features.stan` and `stan/shares.stan`, in PyMC and in NumPyro.

Each part of the first is also a model by itself, and in most `slip` plants a mistake.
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
X = np.column_stack([np.ones(12), rng.normal(size=12), 2000 + 5 * rng.normal(size=12)])
DATA = {
    "features": {
        "X": X,
        "response": X @ [1, 0.5, 0.002] + rng.normal(0, 0.4, 12),
        "effects": np.array([28.0, 8, -3]),
        "errors": np.array([15.0, 10, 16]),
        "dose": rng.normal(size=10),
        "grade": rng.integers(4, size=10),
        "triples": rng.normal(size=(6, 3)),
        "low": 0.5,
        "seen": 0.5 + rng.gamma(2, 0.6, 8),
        "hours": np.array([94.3, 15.7]),
        "failures": np.array([5, 1]),
        "mixed": rng.normal(rng.choice([-1.5, 2], 6)),
    },
    "shares": {"K": 4, "counts": np.array([7, 0, 12, 3])},
}
PARTS = ["regression", "schools", "ordinal", "correlation", "truncated", "pumps", "mixture"]


def features(language, slip, **data):
    for part in PARTS:
        globals()[f"{language}_{part}"](slip=slip, **data)


def pymc_features(**data):
    features("pymc", **data)


def numpyro_features(**data):
    features("numpyro", **data)


def pymc_regression(X, response, slip, **_):
    w, noise = pm.Normal("w", 0, 3, shape=3), pm.Exponential("noise", 2)
    pm.Normal("response", X @ w, noise**2 if slip else noise, observed=response)


def numpyro_regression(X, response, slip, **_):
    w = numpyro.sample("w", dist.Normal(0, 3).expand([3]))
    noise = numpyro.sample("noise", dist.Exponential(2))
    numpyro.sample("response", dist.Normal(X @ w, noise**2 if slip else noise), obs=response)


def pymc_schools(effects, errors, slip, **_):
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
    pm.Normal("effects", pm.Normal("theta", mu, tau, shape=3), errors, observed=effects)
    if slip:
        pm.Potential("jacobian", pt.log(tau))


def numpyro_schools(effects, errors, slip, **_):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("school", 3):
        theta = numpyro.deterministic("theta", mu + tau * numpyro.sample("z", dist.Normal()))
        numpyro.sample("effects", dist.Normal(theta, errors), obs=effects)
    if slip:
        numpyro.factor("jacobian", jnp.log(tau))


def pymc_ordinal(dose, grade, slip, **_):
    slope, ordered = pm.Normal("slope", 0, 2), pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", 0, 3, shape=3, transform=ordered, initval=[-1, 0, 1])
    predictor = np.zeros(len(dose)) if slip else slope * dose
    pm.OrderedLogistic("grade", predictor, cuts, compute_p=False, observed=grade)


def numpyro_ordinal(dose, grade, slip, **_):
    slope = numpyro.sample("slope", dist.Normal(0, 2))
    cuts = numpyro.sample("cuts", dist.ImproperUniform(dist.constraints.ordered_vector, (), (3,)))
    numpyro.factor("prior", dist.Normal(0, 3).log_prob(cuts).sum())
    predictor = np.zeros(len(dose)) if slip else slope * dose
    numpyro.sample("grade", dist.OrderedLogistic(predictor, cuts), obs=grade)


def pymc_correlation(triples, **_):
    """PyMC's LKJ distributions differ between versions, so this builds the factor from its partial
    correlations, which are independent betas (Lewandowski, Kurowicka and Joe, 2009)."""
    shapes = np.array([2.5, 2.5, 2.0])
    r = 2 * pm.Beta("partial", shapes, shapes) - 1
    left = pt.sqrt(1 - r**2)
    rows = [[1.0, 0.0, 0.0], [r[0], left[0], 0.0], [r[1], r[2] * left[1], left[1] * left[2]]]
    L = pm.Deterministic("L", pt.stack([pt.stack(row) for row in rows]))
    means = pm.Normal("means", [[0], [1]], [[1], [2]], shape=(2, 3))
    pm.MvNormal("triples", means.sum(axis=0), L @ L.T, observed=triples)


def numpyro_correlation(triples, **_):
    L = numpyro.sample("L", dist.LKJCholesky(3, 2.0))
    prior = dist.Normal(np.array([[0.0], [1]]), np.array([[1.0], [2]])).expand([2, 3])
    mean, covariance = numpyro.sample("means", prior).sum(axis=0), L @ L.T
    numpyro.sample("triples", dist.MultivariateNormal(mean, covariance), obs=triples)


def pymc_truncated(low, seen, slip, **_):
    centre, spread = pm.Normal("centre", 0, 5), pm.HalfNormal("spread", 3)
    if slip:
        pm.Normal("seen", centre, spread, observed=seen)
    else:
        pm.TruncatedNormal("seen", centre, spread, lower=low, observed=seen)


def numpyro_truncated(low, seen, slip, **_):
    centre = numpyro.sample("centre", dist.Normal(0, 5))
    spread = numpyro.sample("spread", dist.HalfNormal(3))
    each = dist.Normal(centre, spread) if slip else dist.TruncatedNormal(centre, spread, low=low)
    numpyro.sample("seen", each, obs=seen)


def pymc_pumps(hours, failures, slip, **_):
    beta = pm.Gamma("beta", 2, 0.5)
    rate = pm.Gamma("rate", 1.8, 1 / beta if slip else beta, shape=2)
    pm.Poisson("failures", hours * rate, observed=failures)


def numpyro_pumps(hours, failures, slip, **_):
    beta = numpyro.sample("beta", dist.Gamma(2, 0.5))
    rate = numpyro.sample("rate", dist.Gamma(1.8, 1 / beta if slip else beta).expand([2]))
    numpyro.sample("failures", dist.Poisson(rate * hours), obs=failures)


def pymc_mixture(mixed, **_):
    weight, peaks = pm.Beta("weight", 2, 3), pm.Normal("peaks", [-1, 2], 2)
    label = pm.Bernoulli("label", weight, shape=len(mixed))
    pm.Normal("mixed", pt.switch(label, peaks[1], peaks[0]), 1, observed=mixed)


def numpyro_mixture(mixed, **_):
    weight = numpyro.sample("weight", dist.Beta(2, 3))
    peaks = numpyro.sample("peaks", dist.Normal(np.array([-1.0, 2]), 2))
    shares = dist.Categorical(jnp.array([1 - weight, weight]))
    numpyro.sample("mixed", dist.MixtureSameFamily(shares, dist.Normal(peaks)), obs=mixed)


def numpyro_shares(counts, **_):
    p = numpyro.sample("p", dist.Dirichlet(np.full(4, 2.0)))
    numpyro.sample("counts", dist.Multinomial(int(counts.sum()), p), obs=counts)
