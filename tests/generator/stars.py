"""Models with 4 to 6 numbers that are not Gaussian, whose posteriors are known by plain quadrature.

Each has one shared number `s`, and numbers `b` that are independent given it. The integral is then
one over a plane for each `b`, which `derive` is not told. The densities here are written again in
SciPy, and share no code with it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy import integrate, interpolate, special, stats

LEVELS = np.array([0.025, 0.5, 0.975])


@dataclass(frozen=True)
class Star:
    """`shared` is the log prior of s, and `own` the log density of one b and its data given s. They
    take s on the scale that `to_s` maps from. With a `mixing`, the model's variable is mixing @
    b."""

    model: pm.Model
    shared: Callable
    own: Callable
    to_s: Callable = lambda t: t
    mixing: np.ndarray | None = None


def logistic(rng, groups, separated=False, mixed=False):
    x, trials = rng.normal(size=(groups, 3)), int(rng.choice([3, 5, 20]))
    y = rng.binomial(trials, special.expit(rng.normal() + rng.normal(size=(groups, 1)) * x))
    y, sd = (trials * (x > 0), 5.0) if separated else (y, 2.5)
    mixing = np.eye(groups) + rng.normal(0, 0.3, (groups, groups)) if mixed else None
    with pm.Model() as model:
        s = pm.Normal("s", 0, sd)
        if mixed:
            b = np.linalg.inv(mixing) @ pm.MvNormal("b", 0, sd**2 * mixing @ mixing.T)
        else:
            b = pm.Normal("b", 0, sd, shape=groups)
        pm.Binomial("y", trials, logit_p=s + b[:, None] * x, observed=y)

    def own(g, s, b):
        logits = [s + b * each for each in x[g]]
        terms = (k * z - trials * np.logaddexp(0, z) for k, z in zip(y[g], logits, strict=True))
        return stats.norm.logpdf(b, 0, sd) + sum(terms) + np.log(special.comb(trials, y[g])).sum()

    return Star(model, stats.norm(0, sd).logpdf, own, mixing=mixing)


def counts(rng, groups):
    """A hierarchical model with few counts, whose scale may be near 0."""
    y = rng.poisson(3 * np.exp(rng.uniform(0.1, 1) * rng.normal(size=groups)))
    with pm.Model() as model:
        effects = pm.HalfNormal("s", 1) * pm.Normal("b", shape=groups)
        pm.Poisson("y", 3 * pm.math.exp(effects), observed=y)

    def own(g, s, b):
        log_rate = np.log(3) + np.minimum(s * b, 300)
        return stats.norm.logpdf(b) + y[g] * log_rate - np.exp(log_rate) - special.gammaln(y[g] + 1)

    return Star(model, lambda t: stats.halfnorm.logpdf(np.exp(t)) + t, own, np.exp)


def robust(rng, groups):
    """The first group's four points lie in two clusters, so its location has two modes."""
    y = rng.normal(size=(groups, 1)) + 0.7 * rng.standard_t(3, (groups, 4))
    y[0, :2] += rng.uniform(2, 8)
    with pm.Model() as model:
        s, b = pm.LogNormal("s", -0.3, 0.4), pm.Normal("b", 0, 5, shape=groups)
        pm.StudentT("y", nu=3, mu=b[:, None], sigma=s, observed=y)

    def own(g, s, b):
        terms = (-2 * np.log1p(((each - b) / s) ** 2 / 3) for each in y[g])
        return stats.norm.logpdf(b, 0, 5) + sum(terms) + 4 * (stats.t.logpdf(0, 3) - np.log(s))

    return Star(model, stats.norm(-0.3, 0.4).logpdf, own, np.exp)


def squares(rng, groups):
    """Only each b's square is seen, so there are up to 8 modes, of unequal mass."""
    centres, y = rng.normal(0, 0.7, groups), rng.uniform(0, 5, groups)
    y[3:] = rng.uniform(-1, 0, groups - 3)  # These have one mode each, with a flat top.
    with pm.Model() as model:
        s, b = pm.LogNormal("s", -0.5, 0.3), pm.Normal("b", centres, 1.5)
        pm.Normal("y", b**2, s, observed=y)

    def own(g, s, b):
        return stats.norm.logpdf(b, centres[g], 1.5) + stats.norm.logpdf(y[g], b**2, s)

    return Star(model, stats.norm(-0.5, 0.3).logpdf, own, np.exp)


def mixture(rng, groups):
    """Each point is from its group's normal, or is noise."""
    y = rng.normal(0, 2, (groups, 1)) + rng.normal(size=(groups, 5))
    y = np.where(rng.random(y.shape) < 0.3, rng.normal(0, 4, y.shape), y)
    with pm.Model() as model:
        s, b = pm.Beta("s", 4, 2), pm.Normal("b", 0, 3, shape=groups)
        signal = pm.math.log(s) + pm.logp(pm.Normal.dist(b[:, None], 1), y)
        noise = pm.math.log(1 - s) + stats.norm.logpdf(y, 0, 4)
        pm.Potential("y", pm.math.logaddexp(signal, noise).sum())

    def own(g, s, b):
        terms = (s * stats.norm.pdf(x, b) + (1 - s) * stats.norm.pdf(x, 0, 4) for x in y[g])
        return stats.norm.logpdf(b, 0, 3) + sum(np.log(term + 1e-300) for term in terms)

    def shared(t):
        return 4 * special.log_expit(t) + 2 * special.log_expit(-t) - special.betaln(4, 2)

    return Star(model, shared, own, special.expit)


FAMILIES = {
    "logistic": logistic,
    "separated": lambda rng, groups: logistic(rng, groups, separated=True),
    "correlated": lambda rng, groups: logistic(rng, groups, mixed=True),
    "counts": counts,
    "robust": robust,
    "squares": squares,
    "mixture": mixture,
}


def star(family, seed):
    return FAMILIES[family](np.random.default_rng(seed), 3 + seed % 3)


def truth(star, nodes=601):
    """The log integral, and a row for s and each b: its mean, sd and quantiles."""
    groups = int(star.model["b"].shape.eval()[0])
    ranges = [(-40.0, 40.0)] * (1 + groups)
    for count in (201, 201, nodes):  # Each pass narrows the grids to where the mass is.
        t, *grids = (np.linspace(*ends, count) for ends in ranges)
        s = star.to_s(t)
        logs = [star.own(g, s[:, None], b) + np.log(b[1] - b[0]) for g, b in enumerate(grids)]
        joint = star.shared(t) + sum(special.logsumexp(own, axis=1) for own in logs)
        weights, given = special.softmax(joint), [special.softmax(own, axis=1) for own in logs]
        masses = [weights, *(weights @ np.nan_to_num(own) for own in given)]
        ranges = [_extent(x, own) for x, own in zip([t, *grids], masses, strict=True)]
    rows = np.array([_row(t, weights, star.to_s), *map(_row, grids, masses[1:])])
    if star.mixing is not None:
        means = np.array([own @ b for own, b in zip(given, grids, strict=True)])
        covariance = np.cov(means, aweights=weights, ddof=0)
        np.fill_diagonal(covariance, rows[1:, 1] ** 2)
        rows[1:, 0], rows[1:, 2:] = star.mixing @ rows[1:, 0], np.nan
        rows[1:, 1] = np.sqrt(np.diag(star.mixing @ covariance @ star.mixing.T))
    return special.logsumexp(joint) + np.log(t[1] - t[0]), rows


def true_errors(exact, star, nodes=601):
    """The largest error of a mean, an sd or the log integral, and the largest of any number."""
    log_integral, rows = truth(star, nodes)
    gaps = np.abs(exact.summary().to_numpy() - rows) / rows[:, 1:2]
    of_moments = max(gaps[:, :2].max(), abs(exact.log_normaliser - log_integral))
    return of_moments, max(of_moments, np.nanmax(gaps))


def _extent(x, masses):
    inside = x[masses > 1e-15 * masses.max()]
    return inside[0] - (x[1] - x[0]), inside[-1] + (x[1] - x[0])


def _row(x, masses, to_value=lambda x: x):
    mean = masses @ to_value(x)
    below = integrate.cumulative_simpson(masses, initial=0)
    curve = interpolate.CubicSpline(x, below / below[-1])
    points = np.array([curve.solve(level, extrapolate=False)[0] for level in LEVELS])
    return [mean, np.sqrt(masses @ (to_value(x) - mean) ** 2), *to_value(points)]
