"""Textbook approximations, each derived by hand, and the slips that people make in them.

Each builder takes a generator, the name of a slip or None, and a scale and an offset for its data.
It returns the arguments of `check_approximation`.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import optimize, special, stats

BUILDERS = {}


def with_slips(*slips):
    def register(build):
        BUILDERS[build.__name__] = build, slips
        return build

    return register


def problem(name, slip=None, seed=0, scale=1.0, offset=0.0):
    return BUILDERS[name][0](np.random.default_rng(seed), slip, scale, offset * scale)


def settled(update, *state, most=20_000):
    """Iterates until nothing changes."""
    for _ in range(most):
        before, state = state, update(*state)
        if all(np.allclose(a, b, 1e-12, 0) for a, b in zip(before, state, strict=True)):
            break
    return state


def gaussian(mean, covariance):
    lower = np.linalg.cholesky((covariance + covariance.T) / 2)
    return stats.multivariate_normal(mean, stats.Covariance.from_cholesky(lower))


def labels(probabilities):
    values = np.arange(probabilities.shape[1])
    return [stats.rv_discrete(values=(values, row)) for row in probabilities]


def kernel(a, b, length=1.0):
    return np.exp(-(np.subtract.outer(a, b) ** 2) / (2 * length**2))


@with_slips("shape", "variance left out", "rate as scale", "prior dropped")
def normal(rng, slip, scale, offset, rows=20):
    """Bishop (2006), section 10.1.3."""
    y, m0, k0, a0, b0 = offset + scale * rng.normal(1, 1, rows), offset, 0.7, 2.0, 1.5 * scale**2
    with pm.Model() as model:
        tau = pm.Gamma("tau", a0, b0)
        pm.Normal("y", pm.Normal("mu", m0, tau=k0 * tau), tau=tau, observed=y)
    k = rows + k0 * (slip != "prior dropped")
    mean = m0 + (y - m0).sum() / k
    shape = a0 + (rows + (slip != "shape")) / 2
    misfit = ((y - mean) ** 2).sum() + k0 * (mean - m0) ** 2

    def update(rate):
        return (b0 + (misfit + (slip != "variance left out") * (rows + k0) * rate / shape / k) / 2,)

    (rate,) = settled(update, b0)
    q_mu, q_tau = stats.norm(mean, (rate / shape / k) ** 0.5), stats.gamma(shape, scale=1 / rate)
    log_tau = special.digamma(shape) - np.log(rate)
    bound = (a0 - 1 + (rows + 1) / 2) * log_tau - (rows + 1) / 2 * np.log(2 * np.pi) - shape
    bound += (
        a0 * np.log(b0) - special.gammaln(a0) + np.log(k0) / 2 + q_mu.entropy() + q_tau.entropy()
    )
    claim = {
        "mu": q_mu,
        "tau": stats.gamma(shape, scale=rate) if slip == "rate as scale" else q_tau,
    }
    return {
        "model": model,
        "claim": claim,
        "method": "variational",
        "log_evidence": None if slip else bound,
    }


def _groups(rows):
    return np.resize([0, 0, 0, 1, 2, 2], rows)


def _clusters(rng, scale, offset, rows):
    return offset + scale * rng.normal(np.array([-2.5, 0.3, 3])[_groups(rows)], 0.9)


@with_slips("a degree of freedom", "weights not averaged", "variance left out", "prior count")
def mixture_by_mean_field(rng, slip, scale, offset, rows=30):
    y, s0, b0 = _clusters(rng, scale, offset, rows), 5 * scale, scale**2
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("w", np.full(3, 1.5)), shape=rows)
        mu, tau = pm.Normal("mu", offset, s0, shape=3), pm.Gamma("tau", 2, b0, shape=3)
        pm.Normal("y", mu[z], tau=tau[z], observed=y)
    x = (y - offset)[:, None]

    def update(r, shape, rate, *_):
        counts, precision = r.sum(axis=0), shape / rate
        variance = 1 / (s0**-2 + counts * precision)
        mean = variance * precision * (r * x).sum(axis=0)
        squares = (x - mean) ** 2 + variance * (slip != "variance left out")
        shape = 2 + (counts + (slip == "a degree of freedom")) / 2
        rate, alpha = b0 + (r * squares).sum(axis=0) / 2, counts + 1.5 - (slip == "prior count")
        log_w = np.log(alpha) if slip == "weights not averaged" else special.digamma(alpha)
        logs = log_w + (special.digamma(shape) - np.log(rate) - shape / rate * squares) / 2
        return special.softmax(logs, axis=1), shape, rate, mean, variance, alpha

    start = np.eye(3)[_groups(rows)], 2, b0, 0, 0, 0
    r, shape, rate, mean, variance, alpha = settled(update, *start, most=3000)
    claim = {
        "z": labels(r),
        "w": stats.dirichlet(alpha),
        "mu": stats.norm(offset + mean, variance**0.5),
        "tau": stats.gamma(shape, scale=1 / rate),
    }
    return {"model": model, "claim": claim, "method": "variational"}


@with_slips("old means", "weights left out", "n for the count", "variance for sd")
def mixture_by_em(rng, slip, scale, offset, rows=30):
    y = _clusters(rng, scale, offset, rows)
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("w", np.ones(3)), shape=rows)
        pm.Normal("y", pm.Flat("mu", shape=3)[z], pm.HalfFlat("sd", shape=3)[z], observed=y)
    old = {"w": [0.2, 0.5, 0.3], "mu": offset + scale * np.array([-2, 0, 2]), "sd": [scale] * 3}
    r = stats.norm.pdf(y[:, None], old["mu"], scale) * (
        1 if slip == "weights left out" else old["w"]
    )
    r /= r.sum(axis=1, keepdims=True)
    counts = r.sum(axis=0)
    mean = y @ r / counts
    squares = (r * (y[:, None] - (old["mu"] if slip == "old means" else mean)) ** 2).sum(axis=0)
    variance = squares / (rows if slip == "n for the count" else counts)
    claim = {
        "w": counts / rows,
        "mu": mean,
        "sd": variance ** (1 if slip == "variance for sd" else 0.5),
    }
    return {"model": model, "claim": claim, "method": "em", "given": old}


@with_slips("variance left out", "half dropped", "trace left out")
def relevance(rng, slip, scale, offset, rows=40, size=4):
    """Automatic relevance determination (Bishop and Tipping, 2000)."""
    x = rng.normal(size=(rows, size)) + min(offset / scale, 30)
    y, b0 = scale * (x[:, :2] @ [1.5, -1] + rng.normal(size=rows)), 0.1 * scale**2
    with pm.Model() as model:
        w = pm.Normal("w", 0, tau=pm.Gamma("alpha", 0.1, b0, shape=size))
        pm.Normal("y", x @ w, tau=pm.Gamma("tau", 1, b0), observed=y)
    shape, noise_shape = 0.1 + (1 if slip == "half dropped" else 0.5), 1 + rows / 2

    def update(rates, rate, *_):
        covariance = np.linalg.inv(np.diag(shape / rates) + noise_shape / rate * x.T @ x)
        mean = noise_shape / rate * covariance @ x.T @ y
        rates = b0 + (mean**2 + np.diag(covariance) * (slip != "variance left out")) / 2
        trace = (covariance * (x.T @ x)).sum() * (slip != "trace left out")
        return rates, b0 + (((y - x @ mean) ** 2).sum() + trace) / 2, mean, covariance

    rates, rate, mean, covariance = settled(update, np.full(size, b0), b0, 0, 0, most=1000)
    claim = {
        "w": gaussian(mean, covariance),
        "alpha": stats.gamma(shape, scale=1 / rates),
        "tau": stats.gamma(noise_shape, scale=1 / rate),
    }
    return {"model": model, "claim": claim, "method": "variational"}


@with_slips("means for logs", "prior dropped", "topics not normalised")
def topics(rng, slip, scale, offset, documents=4, length=10, vocabulary=6):
    """Latent Dirichlet allocation (Blei, Ng and Jordan, 2003)."""
    document = np.arange(documents).repeat(length)
    words = (rng.integers(4, size=len(document)) + 2 * (document % 2)) % vocabulary
    with pm.Model() as model:
        theta = pm.Dirichlet("theta", np.full((documents, 2), 0.5))
        phi = pm.Dirichlet("phi", np.full((2, vocabulary), 0.3))
        pm.Categorical("words", phi[pm.Categorical("z", theta[document])], observed=words)

    def logs(a, is_normalised=True):
        log = np.log if slip == "means for logs" else special.digamma
        return log(a) - is_normalised * log(a.sum(axis=1, keepdims=True))

    def update(r, *_):
        gamma = 0.5 + np.eye(documents)[document].T @ r - 0.4 * (slip == "prior dropped")
        lam = 0.3 + r.T @ np.eye(vocabulary)[words]
        both = logs(gamma)[document] + logs(lam, slip != "topics not normalised").T[words]
        return special.softmax(both, axis=1), gamma, lam

    r, gamma, lam = settled(update, rng.dirichlet([1, 1], len(words)), 0, 0, most=5000)
    claim = {
        "z": labels(r),
        "theta": [*map(stats.dirichlet, gamma)],
        "phi": [*map(stats.dirichlet, lam)],
    }
    return {"model": model, "claim": claim, "method": "variational"}


def _classified(rng, scale, offset, rows, size):
    x = np.column_stack([np.ones(rows), rng.normal(size=(rows, size - 1))])
    y = rng.random(rows) < special.expit(x @ rng.normal(0, 0.7, size))
    x[:, 1:] = scale * x[:, 1:] + np.sign(offset) * min(abs(offset), 30 * scale)
    sds = np.append(3.0, np.full(size - 1, 2 / scale))
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=x @ pm.Normal("w", 0, sds), observed=y)
    return model, x, y, np.diag(sds**-2)


def _newton(x, y, prior, slip):
    """The mode of a logistic regression, and the precision there."""

    def update(w, _):
        p = special.expit(x @ w)
        precision = x.T * (p * (1 - p)) @ x + prior
        slope = x.T @ (y - p) - prior @ w * (slip != "maximum likelihood")
        return w + np.linalg.solve(precision, slope), precision

    w, precision = settled(update, np.zeros(len(prior)), 0, most=60)
    p = special.expit(x @ w)
    wrong = {"prior left out": precision - prior, "p for p(1 − p)": x.T * p @ x + prior}
    return w, wrong.get(slip, precision)


def _laplace(model, name, x, y, prior, slip):
    w, precision = _newton(x, y, prior, slip)
    fit = special.log_expit((2 * y - 1) * (x @ w)).sum() - w @ prior @ w / 2
    evidence = fit + (np.linalg.slogdet(prior)[1] - np.linalg.slogdet(precision)[1]) / 2
    covariance = precision if slip == "precision for covariance" else np.linalg.inv(precision)
    return {
        "model": model,
        "claim": {name: gaussian(w, covariance)},
        "method": "laplace",
        "log_evidence": None if slip else evidence,
    }


@with_slips("prior left out", "p for p(1 − p)", "maximum likelihood", "precision for covariance")
def logistic_by_laplace(rng, slip, scale, offset, rows=60, size=4):
    model, x, y, prior = _classified(rng, scale, offset, rows, size)
    return _laplace(model, "w", x, y, prior, slip)


@with_slips("prior left out", "p for p(1 − p)", "precision for covariance")
def gp_classification(rng, slip, scale, offset, rows=15):
    """Rasmussen and Williams (2006), section 3.4."""
    x = np.sort(rng.uniform(-3, 3, rows))
    y, covariance = (
        rng.random(rows) < special.expit(2 * np.sin(x)),
        2 * kernel(x, x) + 0.01 * np.eye(rows),
    )
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.MvNormal("f", np.zeros(rows), covariance), observed=y)
    return _laplace(model, "f", np.eye(rows), y, np.linalg.inv(covariance), slip)


@with_slips("Laplace's", "variance left out", "prior left out")
def best_gaussian(rng, slip, scale, offset, rows=80, size=3):
    """For a logistic regression (Opper and Archambeau, 2009)."""
    model, x, y, prior = _classified(rng, scale, offset, rows, size)
    z, weights = np.polynomial.hermite_e.hermegauss(60)
    weights /= weights.sum()

    def update(mean, precision):
        sds = np.sqrt((x * np.linalg.solve(precision, x.T).T).sum(axis=1))
        p = special.expit((x @ mean)[:, None] + sds[:, None] * z)
        at_mean = special.expit(x @ mean) if slip == "variance left out" else p @ weights
        new = x.T * ((p * (1 - p)) @ weights) @ x + prior * (slip != "prior left out")
        return mean + np.linalg.solve(new + prior, x.T @ (y - at_mean) - prior @ mean) / 2, new

    mean, precision = _newton(x, y, prior, None)
    if slip != "Laplace's":
        mean, precision = settled(update, mean, precision, most=400)
    return {
        "model": model,
        "claim": {"w": gaussian(mean, np.linalg.inv(precision))},
        "method": "variational",
    }


@with_slips("covariance left out", "a sign", "old loadings")
def factor_analysis(rng, slip, scale, offset, rows=15, size=4):
    """A step of EM (Ghahramani and Hinton, 1996)."""
    y = scale * (
        rng.normal(size=(rows, 2)) @ rng.normal(size=(2, size)) + rng.normal(size=(rows, size))
    )
    with pm.Model() as model:
        mean = pm.Normal("z", shape=(rows, 2)) @ pm.Flat("W", shape=(2, size))
        pm.Normal("y", offset + mean, pt.sqrt(pm.HalfFlat("psi", shape=size)), observed=offset + y)
    old, psi = scale * rng.normal(size=(2, size)), scale**2 * rng.uniform(0.5, 2, size)
    covariance = np.linalg.inv(np.eye(2) + old / psi @ old.T)
    z = y @ (old / psi).T @ covariance
    new = np.linalg.solve(z.T @ z + rows * covariance * (slip != "covariance left out"), z.T @ y)
    explained = ((old if slip == "old loadings" else new) * (z.T @ y)).sum(axis=0)
    noise = ((y**2).sum(axis=0) + (explained if slip == "a sign" else -explained)) / rows
    return {
        "model": model,
        "claim": {"W": new, "psi": np.abs(noise)},
        "method": "em",
        "given": {"W": old, "psi": psi},
    }


@with_slips("sd for variance", "trace left out", "prior left out", "sd in the bound")
def sparse_gp(rng, slip, scale, offset, rows=20, inducing=4):
    """Titsias (2009)."""
    x, z, sd = np.sort(rng.uniform(-3, 3, rows)), np.linspace(-2.5, 2.5, inducing), 0.3 * scale
    y = scale * np.sin(x) + sd * rng.normal(size=rows)
    uu, uf = scale**2 * kernel(z, z), scale**2 * kernel(z, x)
    carry = np.linalg.solve(uu, uf).T
    left = scale**2 * (kernel(x, x) + 1e-4 * np.eye(rows)) - carry @ uf
    with pm.Model() as model:
        u = pm.MvNormal("u", np.zeros(inducing), uu)
        pm.Normal("y", offset + pm.MvNormal("f", carry @ u, left), sd, observed=offset + y)
    noise = sd if slip == "sd for variance" else sd**2
    covariance = np.linalg.inv(
        carry.T @ carry / noise + np.linalg.inv(uu) * (slip != "prior left out")
    )
    bound = stats.multivariate_normal(0 * y, carry @ uf + sd**2 * np.eye(rows)).logpdf(y)
    bound -= (
        (slip != "trace left out")
        * np.trace(left)
        / (2 * (sd if slip == "sd in the bound" else sd**2))
    )
    return {
        "model": model,
        "claim": {"u": gaussian(covariance @ carry.T @ y / noise, covariance)},
        "method": "variational",
        "given": {"f": lambda u: gaussian(carry @ u, left)},
        "log_evidence": bound,
    }


@with_slips("on the log scale", "joint mode", "prior dropped")
def variance_components(rng, slip, scale, offset, groups=12):
    """The mode of a scale, with the effects and their mean integrated out."""
    y = offset + scale * rng.normal(0, 3, groups)
    with pm.Model() as model:
        effects = pm.Normal("a", pm.Flat("mu"), pm.HalfNormal("tau", 4 * scale), shape=groups)
        pm.Normal("y", effects, scale, observed=y)
    squares, count = (((y - y.mean()) / scale) ** 2).sum(), groups - (slip != "joint mode")

    def slope(t):
        prior = -t / 16 * (slip != "prior dropped") + (slip == "on the log scale") / t
        return t * (squares / (1 + t**2) - count) / (1 + t**2) + prior

    tau = optimize.brentq(slope, 1e-9, 100, xtol=1e-14) if slope(1e-9) > 0 else 0.0
    return {"model": model, "claim": {"tau": scale * tau}, "method": "mode"}
