"""Each family adds its variables to the model in context, and returns what is known of it. The
answers are worked out here, with SciPy and none of the product's closed forms."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import linalg, special, stats

GAMMA = stats.make_distribution(stats.gamma)


@dataclass(frozen=True)
class Style:
    seed: int
    rng: np.random.Generator
    n: int
    scale: float
    integers: bool
    offset: float
    labelled: bool
    missing: bool
    floatX: str

    def number(self, low, high, scale=1.0):
        """As a person would type it: 7, or 7.31."""
        value = self.rng.uniform(low, high) * scale
        return round(value) if self.integers and 1 <= abs(value) < 1e9 else float(f"{value:.3g}")

    def dims(self, name, size):
        if not self.labelled:
            return {"shape": size}
        labels = (
            pd.date_range("2020-01-01", periods=size)
            if self.seed % 2
            else [f"g, {i}" for i in range(size)]
        )
        pm.modelcontext(None).add_coord(name, labels)
        return {"dims": name}

    def observe(self, family, *parameters, data):
        """Returns which of the data are there."""
        data, there = np.array(data), np.ones(len(data), bool)
        if self.missing and data.dtype.kind == "f":
            data[1], there[1] = np.nan, False
        family("y", *parameters, observed=data, **self.dims("row", len(data)))
        return there


@dataclass(frozen=True)
class Known:
    """`claims` are right, in several forms. `draw` gives exact draws of every free variable. Each
    of `slips` is a wrong claim, with a right and a wrong distribution by which to size it.
    `gaussian` counts the observations if the evidence is a Gaussian density. `named` is the family
    that a derivation should find, and `moments` are the means and sds that it should give."""

    claims: dict
    log_evidence: float | None
    draw: object
    slips: dict = field(default_factory=dict)
    gaussian: int = 0
    named: str = ""
    moments: dict = field(default_factory=dict)


def _scalar(style, name, right, log_joint, slips, named, claims=(), **known):
    """The evidence is the joint density over the posterior's, at any point."""
    at = right.median()
    low, high = right.ppf([0.16, 0.84])
    if right.dist.name == "norm":
        slips = slips | {
            "shifted": stats.norm(at + 0.37 * (high - low), right.std()),
            "widened": stats.norm(at, 1.713 * right.std()),
        }
    imputed = any(rv.name == "y_unobserved" for rv in pm.modelcontext(None).free_RVs)
    extra = known.pop("extra", lambda x, rng: {})

    def draw(count, rng):
        x = right.rvs(count, random_state=rng)
        return {name: x} | extra(x, rng)

    return Known(
        {"marginal": {name: right}, **dict(claims)},
        log_joint(at) - right.logpdf(at),
        None if imputed and style.seed % 2 else draw,
        {slip: ({name: wrong}, right, wrong) for slip, wrong in slips.items()},
        named=named,
        moments={name: (right.mean(), right.std())},
        **known,
    )


def normal_mean(s):
    m, tau, sd = (
        s.number(1 + s.offset, 4 + s.offset, s.scale),
        s.number(2, 6, s.scale),
        s.number(2, 9, s.scale),
    )
    y = s.rng.normal(m + tau, sd, s.n)
    mu = pm.Normal("mu", m, tau)
    pm.Deterministic("twice", 2 * mu + m)
    y = y[s.observe(pm.Normal, mu, sd, data=y)]

    def posterior(v=sd**2, m=m, prior=tau**-2, times=1):
        precision = prior + len(y) / v
        return stats.norm((m * prior + times * y.sum() / v) / precision, precision**-0.5)

    right = posterior()
    slips = {
        "sd for variance": posterior(v=sd),
        "precision for variance": posterior(v=sd**-2),
        "variance for sd": stats.norm(right.mean(), right.var()),
        "prior mean dropped": posterior(m=0),
        "prior dropped": posterior(prior=0),
        "data twice": posterior(v=sd**2 / 2),
        "mean for sum": posterior(times=1 / len(y)),
        "sign": posterior(times=-1),
    }
    claims = {
        "Deterministic": {"twice": stats.norm(2 * right.mean() + m, 2 * right.std())},
        "stats.Normal": {"mu": stats.Normal(mu=right.mean(), sigma=right.std())},
    }

    def log_joint(x):
        return stats.norm.logpdf(x, m, tau) + stats.norm.logpdf(y, x, sd).sum()

    def extra(x, rng):
        return {"y_unobserved": rng.normal(x, sd)[:, None]} if s.missing else {}

    return _scalar(s, "mu", right, log_joint, slips, "Normal", claims, gaussian=len(y), extra=extra)


def _gaussian(prior_mean, prior_root, design, y, sd):
    """By least squares, with the prior as further rows. Returns the mean, a factor of the
    covariance, and the log evidence."""
    above = linalg.solve_triangular(prior_root, np.eye(len(prior_mean)), lower=True)
    q, r = np.linalg.qr(np.vstack([above, design / sd]))
    target = np.append(above @ prior_mean, y / sd)
    mean = linalg.solve_triangular(r, q.T @ target)
    misfit = ((target - q @ (q.T @ target)) ** 2).sum()
    logs = np.log(np.abs(np.diag(r))).sum() + np.log(np.diag(prior_root)).sum()
    evidence = -misfit / 2 - logs - len(y) * np.log(2 * np.pi * sd**2) / 2
    return mean, linalg.solve_triangular(r, np.eye(len(r))), evidence


def _mvn(mean, factor):
    lower = np.linalg.qr(factor.T, "r").T
    return stats.multivariate_normal(
        mean, stats.Covariance.from_cholesky(lower * np.sign(np.diag(lower)))
    )


def _joint(name, mean, factor, evidence, count, slips, claims):
    right, sd = _mvn(mean, factor), np.linalg.norm(factor, axis=1)
    slips = slips | {"diagonal": _mvn(mean, np.diag(sd)), "widened": _mvn(mean, 1.713 * factor)}
    return Known(
        {
            "joint": {name: right},
            "marginal": {name: stats.norm(mean, sd)},
            "part": {f"{name}[1]": stats.norm(mean[1], sd[1])},
            **claims,
        },
        evidence,
        lambda n, rng: {name: mean + rng.standard_normal((n, len(mean))) @ factor.T},
        {slip: ({name: wrong}, right, wrong) for slip, wrong in slips.items()},
        count,
        "Normal",
        {name: (mean, sd)},
    )


def regression(s):
    x = np.round(s.offset + s.rng.normal(0, 3, s.n), 0 if s.integers else 2)
    design, tau, sd = np.vander(x, 2, True), s.number(5, 30, s.scale), s.number(2, 4, s.scale)
    m = s.number(2, 9, s.scale)
    y = design @ s.rng.normal(m, tau, 2) + s.rng.normal(0, sd, s.n)
    w, new = pm.Normal("w", m, tau, **s.dims("weight", 2)), np.array([1, x.max() + 2])
    pm.Normal("y", w[0] + w[1] * (x.astype(int) if s.integers else x), sd, observed=y)
    pm.Deterministic("f", new @ w)

    def fit(m=m, tau=tau, sd=sd):
        return _gaussian(np.full(2, m), tau * np.eye(2), design, y, sd)

    mean, factor, evidence = fit()
    slips = {
        "sd for variance": fit(sd=sd**0.5),
        "prior mean dropped": fit(m=0),
        "data twice": fit(sd=sd / 2**0.5),
    }
    claims = {"Deterministic": {"f": stats.norm(new @ mean, np.linalg.norm(new @ factor))}}
    return _joint(
        "w", mean, factor, evidence, s.n, {k: _mvn(*v[:2]) for k, v in slips.items()}, claims
    )


def gaussian_process(s):
    x, height, sd = s.offset + np.arange(5) * 0.9, s.number(3, 6, s.scale), s.number(2, 3, s.scale)
    root = height * np.linalg.cholesky(np.exp(-np.abs(x[:, None] - x) / 3))
    m, design = s.number(8, 20, s.scale), np.eye(5)[:3]
    y = m + root[:3] @ s.rng.standard_normal(5)
    f = pm.MvNormal("f", np.full(5, m), chol=root, **s.dims("place", 5))
    pm.Normal("y", f[:3], sd, observed=y)
    pm.Deterministic("rise", f[4] - f[3])
    mean, factor, evidence = _gaussian(np.full(5, m), root, design, y, sd)
    slips = {"prior mean dropped": _mvn(*_gaussian(np.zeros(5), root, design, y, sd)[:2])}
    claims = {
        "Deterministic": {
            "rise": stats.norm(mean[4] - mean[3], np.linalg.norm(factor[4] - factor[3]))
        }
    }
    return _joint("f", mean, factor, evidence, 3, slips, claims)


def _gamma_slips(a, b, count, total):
    return {
        "rate for scale": stats.gamma(a + count, scale=b + total),
        "loc for scale": stats.gamma(a + count, 1 / (b + total)),
        "prior dropped": stats.gamma(count + 1e-300, scale=1 / (b + total))
        if count
        else stats.gamma(a, scale=1 / total),
        "data twice": stats.gamma(a + 2 * count, scale=1 / (b + 2 * total)),
        "off by one": stats.gamma(a + count - 1, scale=1 / (b + total)),
    }


def gamma_poisson(s):
    a, b = s.number(3, 60), s.number(2, 9)
    y = s.rng.poisson(s.rng.gamma(a, 1 / b), s.n)
    rate = pm.Gamma("rate", a, b)
    s.observe(pm.Poisson, rate, data=y)
    pm.Poisson("next", rate)
    shape, total = a + y.sum(), b + s.n
    slips = _gamma_slips(a, b, y.sum(), s.n) | {
        "mean for sum": stats.gamma(a + y.mean(), scale=1 / total)
    }
    claims = {
        "discrete": {"next": stats.nbinom(shape, total / (total + 1))},
        "make_distribution": {"rate": GAMMA(a=shape) / total},
    }

    def log_joint(x):
        return stats.gamma.logpdf(x, a, scale=1 / b) + stats.poisson.logpmf(y, x).sum()

    right = stats.gamma(shape, scale=1 / total)
    return _scalar(
        s,
        "rate",
        right,
        log_joint,
        slips,
        "Gamma",
        claims,
        extra=lambda x, rng: {"next": rng.poisson(x)},
    )


def gamma_exponential(s):
    a, b = s.number(3, 9), s.number(2, 9, s.scale)
    y = s.rng.exponential(b / a, s.n)
    rate = pm.Gamma("rate", a, b)
    pm.Deterministic("wait", 1 / rate)
    y = y[s.observe(pm.Exponential, rate, data=y)]
    shape, total = a + len(y), b + y.sum()
    slips = _gamma_slips(a, b, len(y), y.sum()) | {
        "mean for sum": stats.gamma(shape, scale=1 / (b + y.mean()))
    }
    claims = {
        "Deterministic": {"wait": stats.invgamma(shape, scale=total)},
        "log density": {"rate": lambda rate: (shape - 1) * np.log(rate) - total * rate},
    }

    def log_joint(x):
        return stats.gamma.logpdf(x, a, scale=1 / b) + stats.expon.logpdf(y, scale=1 / x).sum()

    def extra(x, rng):
        return {"y_unobserved": rng.exponential(1 / x)[:, None]} if s.missing else {}

    return _scalar(
        s,
        "rate",
        stats.gamma(shape, scale=1 / total),
        log_joint,
        slips,
        "Gamma",
        claims,
        extra=extra,
    )


def beta_binomial(s):
    a, b, trials = s.number(2, 9), s.number(2, 9), int(s.rng.integers(3, 40))
    y = s.rng.binomial(trials, s.rng.beta(a, b), s.n)
    p = pm.Beta("p", a, b)
    s.observe(pm.Binomial, trials, p, data=y)
    pm.Deterministic("odds", p / (1 - p))
    pm.Binomial("next", 7, p)
    k, rest = y.sum(), trials * s.n - y.sum()
    slips = {
        "exchanged": stats.beta(b + rest, a + k),
        "off by one": stats.beta(a + k - 1, b + rest - 1),
        "data twice": stats.beta(a + 2 * k, b + 2 * rest),
    }
    claims = {
        "Deterministic": {"odds": stats.betaprime(a + k, b + rest)},
        "discrete": {"next": stats.betabinom(7, a + k, b + rest)},
    }

    def log_joint(x):
        return stats.beta.logpdf(x, a, b) + stats.binom.logpmf(y, trials, x).sum()

    right = stats.beta(a + k, b + rest)
    return _scalar(
        s,
        "p",
        right,
        log_joint,
        slips,
        "Beta",
        claims,
        extra=lambda x, rng: {"next": rng.binomial(7, x)},
    )


def beta_geometric(s):
    a, b = s.number(3, 9), s.number(2, 9)
    y = s.rng.geometric(s.rng.beta(a, b), s.n)
    s.observe(pm.Geometric, pm.Beta("p", a, b), data=y)
    slips = {
        "exchanged": stats.beta(b + y.sum() - s.n, a + s.n),
        "prior dropped": stats.beta(s.n, b + y.sum() - s.n),
    }

    def log_joint(x):
        return stats.beta.logpdf(x, a, b) + stats.geom.logpmf(y, x).sum()

    return _scalar(s, "p", stats.beta(a + s.n, b + y.sum() - s.n), log_joint, slips, "Beta")


def normal_variance(s):
    a, b, m = s.number(3, 6), s.number(2, 9, s.scale**2), s.number(s.offset, 3 + s.offset, s.scale)
    y = s.rng.normal(m, (b / a) ** 0.5, s.n)
    v = pm.InverseGamma("v", a, b)
    pm.Deterministic("precision", 1 / v)
    pm.Normal("y", m, v**0.5, observed=y, **s.dims("row", s.n))
    half = ((y - m) ** 2).sum() / 2
    slips = {
        "n for n/2": stats.invgamma(a + s.n, scale=b + half),
        "n - 1 for n": stats.invgamma(a + (s.n - 1) / 2, scale=b + half),
        "rate for scale": stats.invgamma(a + s.n / 2, scale=1 / (b + half)),
        "mean for sum": stats.invgamma(a + s.n / 2, scale=b + half / s.n),
        "prior dropped": stats.invgamma(s.n / 2, scale=b + half),
    }
    claims = {"Deterministic": {"precision": stats.gamma(a + s.n / 2, scale=1 / (b + half))}}

    def log_joint(x):
        return stats.invgamma.logpdf(x, a, scale=b) + stats.norm.logpdf(y, m, x**0.5).sum()

    return _scalar(
        s,
        "v",
        stats.invgamma(a + s.n / 2, scale=b + half),
        log_joint,
        slips,
        "InverseGamma",
        claims,
    )


def log_normal(s):
    m, tau, sd = round(np.log(s.scale)) + 1, s.number(1, 2), s.number(1, 2)
    y = s.rng.lognormal(m, sd, s.n)
    median = pm.LogNormal("median", m, tau)
    pm.LogNormal("y", pm.math.log(median), sd, observed=y)

    def posterior(m=m):
        precision = tau**-2 + s.n / sd**2
        return stats.lognorm(
            precision**-0.5, scale=np.exp((m / tau**2 + np.log(y).sum() / sd**2) / precision)
        )

    def log_joint(x):
        return (
            stats.lognorm.logpdf(x, tau, scale=np.exp(m))
            + stats.lognorm.logpdf(y, sd, scale=x).sum()
        )

    return _scalar(
        s, "median", posterior(), log_joint, {"prior mean dropped": posterior(0)}, "LogNormal"
    )


def pareto_uniform(s):
    a, m = s.number(3, 6), s.number(2, 9, s.scale)
    y = s.rng.uniform(0, 0.9 * m, s.n)
    pm.Uniform("y", 0, pm.Pareto("top", a, m), observed=y)

    def log_joint(x):
        return stats.pareto.logpdf(x, a, scale=m) - s.n * np.log(x)

    slips = {"data twice": stats.pareto(a + 2 * s.n, scale=m)}
    return _scalar(s, "top", stats.pareto(a + s.n, scale=m), log_joint, slips, "")


def direction(s):
    m, weight, kappa = s.number(-3, 3), s.number(1, 3), s.number(1, 5)
    y = s.rng.vonmises(m + 1, kappa, s.n)
    pm.VonMises("y", pm.VonMises("angle", m, weight), kappa, observed=y)
    total = weight * np.exp(1j * m) + kappa * np.exp(1j * y).sum()
    right, at = stats.vonmises(abs(total), loc=np.angle(total)), np.angle(total)
    joint = stats.vonmises.logpdf(at, weight, m) + stats.vonmises.logpdf(y, kappa, at).sum()
    wrong = stats.vonmises(abs(total), loc=at + 0.713)
    return Known(
        {"marginal": {"angle": right}},
        joint - right.logpdf(at),
        lambda n, rng: {"angle": rng.vonmises(at, abs(total), n)},
        {"shifted": ({"angle": wrong}, right, wrong)},
    )


def dirichlet_multinomial(s):
    alpha = np.array([s.number(1, 6) for _ in range(3)])
    y = s.rng.multinomial(4 * s.n, s.rng.dirichlet(alpha))
    pm.Multinomial("y", 4 * s.n, pm.Dirichlet("p", alpha, **s.dims("kind", 3)), observed=y)
    right, total = stats.dirichlet(alpha + y), (alpha + y).sum()
    slips = {
        "data twice": stats.dirichlet(alpha + 2 * y),
        "prior dropped": stats.dirichlet(np.where(y.all(), y, alpha + y)),
    }
    return Known(
        {"joint": {"p": right}, "marginal": {"p": stats.beta(alpha + y, total - alpha - y)}},
        stats.dirichlet_multinomial.logpmf(y, alpha, 4 * s.n),
        lambda n, rng: {"p": rng.dirichlet(alpha + y, n)},
        {slip: ({"p": wrong}, right, wrong) for slip, wrong in slips.items()},
        named="Dirichlet",
        moments={"p": (right.mean(), right.var() ** 0.5)},
    )


def normal_inverse_gamma(s):
    a, b, weight = s.number(3, 6), s.number(2, 9, s.scale**2), s.number(1, 4)
    m = s.number(1 + s.offset, 4 + s.offset, s.scale)
    y = s.rng.normal(m, (b / a) ** 0.5, s.n)
    v = pm.InverseGamma("v", a, b)
    pm.Normal("y", pm.Normal("mu", m, (v / weight) ** 0.5), v**0.5, observed=y)
    count, shape = weight + s.n, a + s.n / 2
    mean = (weight * m + y.sum()) / count
    scale = b + (((y - mean) ** 2).sum() + weight * (mean - m) ** 2) / 2
    variance, t = (
        stats.invgamma(shape, scale=scale),
        stats.t(2 * shape, mean, (scale / shape / count) ** 0.5),
    )
    evidence = special.gammaln(shape) - special.gammaln(a) + a * np.log(b) - shape * np.log(scale)
    evidence += (np.log(weight / count) - s.n * np.log(2 * np.pi)) / 2

    def given(v):
        return stats.norm(mean, (v / count) ** 0.5)

    def draw(n, rng):
        v = variance.rvs(n, random_state=rng)
        return {"v": v, "mu": given(v).rvs(random_state=rng)}

    wrong, wide = stats.invgamma(a + s.n, scale=scale), stats.t(2 * shape, mean, 1.713 * t.args[2])
    return Known(
        {
            "joint": {("mu", "v"): stats.normal_inverse_gamma(mean, count, shape, scale)},
            "marginal": {"mu": t, "v": variance},
            "chain rule": {"v": variance, "mu": given},
        },
        evidence,
        draw,
        {
            "n for n/2": ({"v": wrong, "mu": given}, variance, wrong),
            "widened": ({"mu": wide}, t, wide),
        },
        named="NormalInverseGamma",
        moments={"mu": (t.mean(), t.std()), "v": (variance.mean(), variance.std())},
    )


def gibbs_normal(s):
    a, b, tau = s.number(3, 6), s.number(2, 9, s.scale**2), s.number(2, 6, s.scale)
    m = s.number(1 + s.offset, 4 + s.offset, s.scale)
    y = s.rng.normal(m + tau, (b / a) ** 0.5, s.n)
    pm.Normal("y", pm.Normal("mu", m, tau), pm.InverseGamma("v", a, b) ** 0.5, observed=y)

    def mu(v, m=m):
        precision = tau**-2 + s.n / v
        return stats.norm((m / tau**2 + y.sum() / v) / precision, precision**-0.5)

    def v(mu, count=s.n / 2):
        return stats.invgamma(a + count, scale=b + ((y - mu) ** 2).sum() / 2)

    slips = {
        "n for n/2": ({"mu": mu, "v": lambda mu: v(mu, s.n)}, v(y.mean()), v(y.mean(), s.n)),
        "prior mean dropped": ({"mu": lambda v: mu(v, 0), "v": v}, mu(b / a), mu(b / a, 0)),
    }
    return Known({"conditional": {"mu": mu, "v": v}}, None, None, slips)


def wishart_precision(s):
    nu, scale = round(s.number(4, 9)), np.array([[2.0, 0.6], [0.6, 1.0]]) / s.scale**2
    y = s.rng.normal(0, s.scale / 3, (s.n, 2))
    pm.MvNormal("y", np.zeros(2), tau=pm.Wishart("precision", nu, scale), observed=y)

    def posterior(times=1):
        return stats.wishart(
            nu + times * s.n, np.linalg.solve(np.eye(2) + times * scale @ y.T @ y, scale)
        )

    right, at = posterior(), posterior().mean()
    joint = (
        stats.wishart.logpdf(at, nu, scale)
        + stats.multivariate_normal(np.zeros(2), stats.Covariance.from_precision(at))
        .logpdf(y)
        .sum()
    )

    def draw(n, rng):
        found = right.rvs(n, random_state=rng)
        return {"precision": (found + found.mT) / 2}

    slips = {"data twice": ({"precision": posterior(2)}, right, posterior(2))}
    return Known(
        {"Wishart": {"precision": right}},
        joint - right.logpdf(at),
        draw,
        slips,
        moments={"precision": (at.ravel(), right.var().ravel() ** 0.5)},
    )


def inverse_wishart(name, df, scale):
    """PyMC has none, so this is a Wishart whose density a potential exchanges for the other."""
    size, unit = len(scale), np.trace(scale) / df
    matrix = pm.Wishart(name, size + 1, unit * np.eye(size))
    log_det = pt.log(pt.linalg.det(matrix))
    own = -(df + size + 1) * log_det - pt.trace(pt.linalg.solve(matrix, scale))
    pm.Potential("exchange", (own + pt.trace(matrix) / unit) / 2)
    return matrix


def normal_inverse_wishart(s):
    df, weight, scale = (
        s.number(5, 9),
        s.number(1, 4),
        np.array([[2.0, 0.6], [0.6, 1]]) * s.scale**2,
    )
    y = s.rng.normal(s.scale, s.scale / 2, (s.n, 2))
    cov = inverse_wishart("cov", df, scale)
    pm.MvNormal("y", pm.MvNormal("mu", np.zeros(2), cov / weight), cov, observed=y)
    count = weight + s.n
    mean = y.sum(axis=0) / count
    scale = scale + (y - mean).T @ (y - mean) + weight * np.outer(mean, mean)
    right, wrong = (stats.invwishart(df + s.n, factor * scale) for factor in (1, 1.713))

    def given(cov):
        return _mvn(mean, np.linalg.cholesky(cov / count))

    slips = {"widened": ({"cov": wrong, "mu": given}, right, wrong)}
    return Known({"inverse Wishart": {"cov": right, "mu": given}}, None, None, slips)


def truncated_mean(s):
    tau, sd = s.number(2, 6, s.scale), s.number(2, 9, s.scale)
    y = s.rng.normal(tau / 2, sd, s.n)
    pm.Normal("y", pm.HalfNormal("mu", tau), sd, observed=y)

    def posterior(v=sd**2):
        spread = (tau**-2.0 + s.n / v) ** -0.5
        mean = y.sum() / v * spread**2
        return stats.truncnorm(-mean / spread, np.inf, mean, spread)

    def log_joint(x):
        return stats.halfnorm.logpdf(x, 0, tau) + stats.norm.logpdf(y, x, sd).sum()

    right = posterior()
    claims = {
        "truncate": {
            "mu": stats.truncate(stats.Normal(mu=right.args[2], sigma=right.args[3]), lb=0)
        }
    }
    return _scalar(s, "mu", right, log_joint, {"data twice": posterior(sd**2 / 2)}, "", claims)


def mixture_prior(s):
    means = np.array([s.number(1, 3, s.scale), s.number(4, 6, s.scale)]) + s.offset * s.scale
    tau, sd = s.number(2, 4, s.scale), s.number(5, 9, s.scale)
    y = s.rng.normal(means[0], sd, s.n)
    pm.Normal("y", pm.NormalMixture("mu", [0.25, 0.75], means, tau), sd, observed=y)
    spread = (tau**-2.0 + s.n / sd**2) ** -0.5
    centres = (means / tau**2 + y.sum() / sd**2) * spread**2
    logs = np.log([0.25, 0.75]) + stats.norm.logpdf(y[:, None], centres, sd).sum(axis=0)
    logs += stats.norm.logpdf(centres, means, tau) - stats.norm.logpdf(0, 0, spread)
    weights = special.softmax(logs)

    def posterior(shift=0.0):
        parts = [stats.Normal(mu=centre + shift, sigma=spread) for centre in centres]
        return {"mu": stats.Mixture(parts, weights=weights)}

    return Known(
        {"Mixture": posterior()},
        special.logsumexp(logs),
        lambda n, rng: {"mu": rng.normal(rng.choice(centres, n, p=weights), spread)},
        {"shifted": (posterior(0.713 * spread), stats.norm(), stats.norm(0.4))},
    )


def change_point(s):
    before, after = s.number(2, 4), s.number(5, 8)
    y = s.rng.poisson(np.where(np.arange(s.n) < s.n // 2, before, after))
    rates = pm.math.where(np.arange(s.n) < pm.DiscreteUniform("change", 0, s.n), before, after)
    s.observe(pm.Poisson, rates, data=y)
    places = np.arange(s.n + 1)
    logs = stats.poisson.logpmf(y, np.where(np.arange(s.n) < places[:, None], before, after)).sum(
        axis=1
    )
    right, wrong = (stats.rv_discrete(values=(places, special.softmax(k * logs))) for k in (1, 2))
    return Known(
        {"discrete": {"change": right}},
        special.logsumexp(logs) - np.log(s.n + 1),
        lambda n, rng: {"change": right.rvs(size=n, random_state=rng)},
        {"data twice": ({"change": wrong}, right, wrong)},
        moments={"change": (right.mean(), right.std())},
    )


FAMILIES = {
    family.__name__: family
    for family in (
        normal_mean,
        regression,
        gaussian_process,
        gamma_poisson,
        gamma_exponential,
        beta_binomial,
        beta_geometric,
        normal_variance,
        log_normal,
        pareto_uniform,
        direction,
        dirichlet_multinomial,
        normal_inverse_gamma,
        gibbs_normal,
        wishart_precision,
        change_point,
        truncated_mean,
        mixture_prior,
        normal_inverse_wishart,
    )
}
