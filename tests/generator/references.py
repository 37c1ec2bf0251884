"""Posteriors with no named family, each beside an independent calculation of its moments.

Each calculation is a Gauss–Legendre product rule over a fixed box, with the Gaussian part solved by
hand. It shares no code with the product.
"""

from functools import partial

import numpy as np
import pymc as pm
from scipy import special, stats

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def integrate(at, box, nodes):
    """`at(*coordinates)` gives the log density, and the means and variances of some numbers."""
    x, w = np.polynomial.legendre.leggauss(nodes)
    axes = [(low + high) / 2 + (high - low) / 2 * x for low, high in box]
    weights = np.prod(np.meshgrid(*[(high - low) / 2 * w for low, high in box]), axis=0).ravel()
    points = np.array([axis.ravel() for axis in np.meshgrid(*axes)])
    parts = [at(*part) for part in np.array_split(points, 1 + len(weights) // 5000, axis=1)]
    logs, means, variances = map(np.concatenate, zip(*parts, strict=True))
    weights = special.softmax(logs + np.log(weights))
    mean = weights @ means
    return mean, np.sqrt(weights @ ((means - mean) ** 2 + variances))


def linear(design, y, prior_sd, noise_sd):
    """For each row of `prior_sd` and `noise_sd`: log p(y) up to a constant, and the weights' means
    and a factor of their covariance. Infinite prior sds are flat."""
    prior_sd, size = np.atleast_2d(prior_sd), design.shape[1]
    data = np.linalg.qr(np.c_[design, y], "r") / np.atleast_2d(noise_sd.T).T.reshape(-1, 1, 1)
    prior = np.eye(size, size + 1) / prior_sd[..., None] + 0 * data[:, :1, :1]
    r = np.linalg.qr(np.concatenate([data, prior], axis=1), "r")
    factor = np.linalg.solve(r[:, :-1, :-1], np.eye(size))
    volume = np.log(np.abs(np.diagonal(factor, axis1=1, axis2=2))).sum(axis=1)
    volume -= np.log(np.where(np.isinf(prior_sd), 1, prior_sd)).sum(axis=1)
    logs = volume - r[:, -1, -1] ** 2 / 2 - len(y) * np.log(noise_sd)
    return logs, (factor @ r[:, :-1, -1:])[..., 0], factor


def _with_noise(design, y, prior_sd, log_prior, box):
    def at(u):
        logs, mean, factor = linear(design, y, np.full(design.shape[1], prior_sd), np.exp(u))
        return (
            logs + log_prior(np.exp(u)) + u,
            np.c_[mean, np.exp(u)],
            np.c_[(factor**2).sum(2), 0 * u],
        )

    return partial(integrate, at, [box], 400)


def regression(prior):
    years = 1896 + 4 * np.arange(27)
    y = 28.9 - 0.013 * years + np.random.default_rng(0).normal(0, 0.2, 27)
    noise, log_prior = {
        "half-normal": (partial(pm.HalfNormal, sigma=2), stats.halfnorm(scale=2).logpdf),
        "half-Cauchy": (partial(pm.HalfCauchy, beta=2.5), stats.halfcauchy(scale=2.5).logpdf),
        "flat": (pm.HalfFlat, np.zeros_like),
    }[prior]
    with pm.Model() as model:
        w = pm.Flat("w", shape=2) if prior == "flat" else pm.Normal("w", 0, 100, shape=2)
        pm.Normal("y", w[0] + w[1] * years, noise("sd"), observed=y)
    sd = np.inf if prior == "flat" else 100
    return model, _with_noise(np.vander(years, 2, True), y, sd, log_prior, (-4, 2))


def autoregression():
    y, rng = [5.0, 5.3], np.random.default_rng(0)
    for _ in range(98):
        y.append(1 + 0.5 * y[-1] + 0.3 * y[-2] + rng.normal(0, 0.4))
    y = np.array(y)
    with pm.Model() as model:
        rho, sd = pm.Normal("rho", 0, 10, shape=3), pm.HalfCauchy("sd", 2.5)
        pm.AR("y", rho, sd, constant=True, init_dist=pm.Normal.dist(0, 10, shape=2), observed=y)
    design = np.c_[np.ones(98), y[1:-1], y[:-2]]
    return model, _with_noise(design, y[2:], 10, stats.halfcauchy(scale=2.5).logpdf, (-3, 1))


def eight_schools(centred):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if centred:
            theta = pm.Normal("theta", mu, tau, shape=8)
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
        pm.Normal("y", theta, ERRORS, observed=EFFECTS)
    effects = np.c_[np.ones(8), np.eye(8)]

    def at(u):
        tau, shown = np.exp(u), np.r_[np.eye(1, 9), effects]
        sds = np.c_[np.full(len(u), 5), np.outer(tau, np.ones(8))]
        logs, mean, factor = linear(
            effects / ERRORS[:, None], EFFECTS / ERRORS, sds, np.ones(len(u))
        )
        mean, variance = mean @ shown.T, ((shown @ factor) ** 2).sum(2)
        logs += stats.halfcauchy.logpdf(tau, scale=5) + u
        return logs, np.insert(mean, 1, tau, 1), np.insert(variance, 1, 0, 1)

    return model, partial(integrate, at, [(-32, 10)], 1500)


def varying_intercepts():
    rng, group = np.random.default_rng(0), np.arange(36) % 6
    y = 20 + rng.normal(0, 2, 6)[group] + rng.normal(0, 1, 36)
    with pm.Model() as model:
        mu, between, within = (
            pm.Normal("mu", 0, 50),
            pm.HalfNormal("between", 5),
            pm.HalfNormal("within", 5),
        )
        pm.Normal("y", pm.Normal("a", mu, between, shape=6)[group], within, observed=y)
    design = np.c_[np.ones(36), np.eye(6)[group]]

    def at(u, v):
        shown = np.r_[np.eye(1, 7), np.c_[np.ones(6), np.eye(6)]]
        sds = np.c_[np.full(len(u), 50), np.outer(np.exp(u), np.ones(6))]
        logs, mean, factor = linear(design, y, sds, np.exp(v))
        mean, variance = mean @ shown.T, ((shown @ factor) ** 2).sum(2)
        logs += u + v - (np.exp(2 * u) + np.exp(2 * v)) / 50
        return (
            logs,
            np.c_[mean[:, 0], np.exp(u), np.exp(v), mean[:, 1:]],
            np.insert(variance, [1, 1], 0, 1),
        )

    return model, partial(integrate, at, [(-26, 4), (-1.5, 2)], 260)


def gaussian_process():
    x = np.linspace(0, 10, 11)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.3, 11)
    priors = {"length": (0.5, 0.4), "height": (0, 0.5), "noise": (-1, 0.4)}
    with pm.Model() as model:
        length, height, noise = (pm.LogNormal(name, *prior) for name, prior in priors.items())
        process = pm.gp.Marginal(cov_func=height**2 * pm.gp.cov.ExpQuad(1, length))
        process.marginal_likelihood("y", x[:, None], y, noise, jitter=0)

    def at(*u):
        length, height, noise = np.exp(u)[..., None, None]
        K = height**2 * np.exp(-((x[:, None] - x) ** 2) / (2 * length**2)) + noise**2 * np.eye(11)
        logs = -(np.linalg.slogdet(K)[1] + np.linalg.solve(K, y) @ y) / 2
        logs += sum(stats.norm.logpdf(v, *p) for v, p in zip(u, priors.values(), strict=True))
        return logs, np.exp(u).T, np.zeros((len(logs), 3))

    return model, partial(integrate, at, [(m - 7 * s, m + 7 * s) for m, s in priors.values()], 72)


def logistic():
    dose, deaths = np.array([10.1, 10.7, 10.95, 11.7]), np.array([0, 1, 3, 5])
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 40), pm.Normal("b", 0, 10)
        pm.Binomial("y", 5, logit_p=a + b * dose, observed=deaths)

    def at(middle, b):
        a, z = middle - 10.8 * b, middle[:, None] + b[:, None] * (dose - 10.8)
        logs = (deaths * z - 5 * np.logaddexp(0, z)).sum(1) - a**2 / 3200 - b**2 / 200
        return logs, np.c_[a, b], np.zeros((len(a), 2))

    return model, partial(integrate, at, [(-10, 10), (-10, 34)], 240)


REFERENCES = {
    **{f"regression, {p}": partial(regression, p) for p in ("half-normal", "half-Cauchy", "flat")},
    "autoregression": autoregression,
    "eight schools, centred": partial(eight_schools, True),
    "eight schools, not centred": partial(eight_schools, False),
    "varying intercepts": varying_intercepts,
    "Gaussian process": gaussian_process,
    "logistic regression": logistic,
}


def true_error(exact, reference):
    """The largest error of any mean or sd, in sd."""
    mean, sd = reference()
    names = [name for name in exact.density.shapes if name != "z"]
    found = np.hstack([exact.moments(name) for name in names])
    return float(np.abs((found - [mean, sd]) / sd).max())


def near_a_family(seed):
    """A model that is nearly conjugate, and the same model made exactly so."""
    rng = np.random.default_rng(seed)
    scale, n, flaw = 10.0 ** rng.integers(-3, 4), rng.integers(2, 30), seed % 3
    family, m = ("normal", "gamma", "variance")[seed // 3 % 3], rng.uniform(-20, 20) * scale
    y, a = rng.normal(m, scale, n), rng.uniform(2, 9)
    counts = rng.poisson(a, n)
    posterior = {
        "normal": stats.norm((m / 9 + y.sum()) / (n + 1 / 9), scale / (n + 1 / 9) ** 0.5),
        "gamma": stats.gamma(a + counts.sum(), scale=1 / (1 + n)),
        "variance": stats.invgamma(a + n / 2, scale=scale**2 + ((y - m) ** 2).sum() / 2),
    }[family]

    def build(flaw):
        prior, parameters = {
            "normal": (pm.Normal, (m, 3 * scale)),
            "gamma": (pm.Gamma, (a, 1)),
            "variance": (pm.InverseGamma, (a, scale**2)),
        }[family]
        with pm.Model() as model:
            x = prior("x", *parameters, initval=posterior.median())
            z = (x - posterior.mean()) / posterior.std()
            if flaw == 1:
                pm.Potential("wall", pm.math.switch(z < 5, 0, -np.inf))
            if flaw == 2:
                pm.Potential("cubic", -1e-5 * abs(z) ** 3)
            centre, sd = (x, scale) if family == "normal" else (m, x**0.5)
            if family == "gamma" and flaw == 0:
                pm.NegativeBinomial("y", mu=x, alpha=2000, observed=counts)
            elif family == "gamma":
                pm.Poisson("y", x, observed=counts)
            elif flaw == 0:
                pm.StudentT("y", 200, mu=centre, sigma=sd, observed=y)
            else:
                pm.Normal("y", centre, sd, observed=y)
        return model

    return build(flaw), build(None)
