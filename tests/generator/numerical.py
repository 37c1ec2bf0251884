"""Models with more than three numbers that are not Gaussian."""

import json

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.special import expit


def logistic(rows=500, weights=8, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, weights))
    y = rng.random(rows) < expit(x @ rng.normal(0, 1.5 / weights**0.5, weights))
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=x @ pm.Normal("w", 0, 2.5, shape=weights), observed=y)
    return model


def regression(family, seed=0):
    """A "logistic", "poisson" or "robust" one, with 500 rows and 8 weights."""
    if family == "logistic":
        return logistic(seed=seed)
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(500, 8))
    true = x @ rng.normal(0, 0.4, 8)
    with pm.Model() as model:
        mean = x @ pm.Normal("w", 0, 2.5, shape=8)
        if family == "poisson":
            pm.Poisson("y", pm.math.exp(mean), observed=rng.poisson(np.exp(true)))
        else:
            y = true + rng.standard_t(4, 500)
            pm.StudentT("y", nu=4, mu=mean, sigma=pm.HalfNormal("scale", 2), observed=y)
    return model


def negative_binomial(seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(150, 3))
    y = rng.negative_binomial(3, 3 / (3 + np.exp(1 + x @ [0.5, -0.3, 0.1])))
    with pm.Model() as model:
        mean = pm.math.exp(pm.Normal("a", 0, 5) + x @ pm.Normal("w", 0, 2, shape=3))
        pm.NegativeBinomial("y", mu=mean, alpha=pm.Exponential("alpha", 0.5), observed=y)
    return model


def robust(seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(100, 3))
    y = 1 + x @ [0.5, -1, 2] + 0.7 * rng.standard_t(3, 100)
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 10) + x @ pm.Normal("w", 0, 10, shape=3)
        nu, sigma = pm.Gamma("nu", 2, 0.1), pm.HalfNormal("sigma", 5)
        pm.StudentT("y", nu=nu, mu=mean, sigma=sigma, observed=y)
    return model


def varying_slopes(seed=0, groups=8):
    """Correlated intercepts and slopes: two scales, a correlation and the noise are not
    Gaussian."""
    rng = np.random.default_rng(seed)
    group, x = np.repeat(np.arange(groups), 15), rng.normal(size=15 * groups)
    y = rng.normal(1, 1, groups)[group] + rng.normal(-0.5, 0.8, groups)[group] * x
    y += 0.5 * rng.normal(size=len(x))
    with pm.Model() as model:
        centre, tau = pm.Normal("centre", 0, 5, shape=2), pm.HalfNormal("tau", 2, shape=2)
        rho = pm.Uniform("rho", -1, 1)
        a = pm.Normal("a", centre[0], tau[0], shape=groups)
        given_a = centre[1] + rho * tau[1] / tau[0] * (a - centre[0])
        b = pm.Normal("b", given_a, tau[1] * pt.sqrt(1 - rho**2), shape=groups)
        pm.Normal("y", a[group] + b[group] * x, pm.HalfNormal("sigma", 2), observed=y)
    return model


def garch11(data):
    y, first = np.array(data["y"]), np.float64(data["sigma1"]) ** 2
    with pm.Model() as model:
        mu, alpha0, alpha1 = pm.Flat("mu"), pm.HalfFlat("alpha0"), pm.Uniform("alpha1", 0, 1)
        beta1 = pm.Uniform("beta1", 0, 1 - alpha1)
        pm.Potential("flat", pt.log(1 - alpha1))
        variances, _ = pytensor.scan(
            lambda shock, before, beta: shock + beta * before,
            sequences=[alpha0 + alpha1 * (y[:-1] - mu) ** 2],
            outputs_info=[pt.as_tensor(first)],
            non_sequences=[beta1],
        )
        pm.Normal("y", mu, pt.sqrt(pt.concatenate([[first], variances])), observed=y)
    return model


def hmm_example(data):
    y = np.array(data["y"])
    with pm.Model() as model:
        rows = [pm.Dirichlet(name, np.ones(2)) for name in ("theta1", "theta2")]
        transforms = pm.distributions.transforms
        positive_ordered = transforms.Chain([transforms.log, transforms.ordered])
        mu = pm.Normal("mu", [3, 10], 1, transform=positive_ordered, initval=[3, 10])
        emitted = pm.logp(pm.Normal.dist(mu, 1), y[:, None])
        forward, _ = pytensor.scan(
            lambda now, before, moves: now + pt.logsumexp(before[:, None] + moves, axis=0),
            sequences=[emitted[1:]],
            outputs_info=[emitted[0]],
            non_sequences=[pt.log(pt.stack(rows))],
        )
        pm.Potential("y", pt.logsumexp(forward[-1]))
    return model


def low_dim_gauss_mix(data):
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", 0, 2, shape=2, transform=ordered, initval=[-1, 1])
        sigma, theta = pm.HalfNormal("sigma", 2, shape=2), pm.Beta("theta", 5, 5)
        pm.NormalMixture("y", pt.stack([theta, 1 - theta]), mu, sigma, observed=data["y"])
    return model


def gp_pois_regr(data):
    x = np.array(data["x"], float)
    with pm.Model() as model:
        rho, alpha = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2)
        kernel = alpha**2 * pt.exp(-((x[:, None] - x) ** 2) / (2 * rho**2))
        factor = pt.linalg.cholesky(kernel + 1e-10 * np.eye(len(x)))
        f = pm.Deterministic("f", factor @ pm.Normal("f_tilde", shape=len(x)))
        pm.Poisson("k", pt.exp(f), observed=data["k"])
    return model


POSTERIORDB = {f.__name__: f for f in (garch11, hmm_example, low_dim_gauss_mix, gp_pois_regr)}


def from_posteriordb(folder, name):
    """A model of posteriordb, by the Stan developers, and the means and sds of Stan's draws."""
    record = json.loads((folder / f"{name}.json").read_text())
    return POSTERIORDB[name](record["data"]), record["mean"], record["sd"]


def hierarchical_logistic(centred, groups=10, seed=0):
    rng = np.random.default_rng(seed)
    successes = rng.binomial(20, expit(rng.normal(-0.5, 0.7, groups)))
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 2), pm.HalfNormal("tau", 1)
        if centred:
            logits = pm.Normal("a", mu, tau, shape=groups)
        else:
            logits = mu + tau * pm.Normal("z", shape=groups)
        pm.Binomial("y", 20, logit_p=logits, observed=successes)
    return model
