"""Models of the kinds on which a search from a few points goes wrong, with independent answers.

A seed fixes one problem. Each answer is a closed form, a sum, or Simpson's rule on a fine grid, and
shares no code with the product.
"""

import warnings
from dataclasses import dataclass, field

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import ordered
from scipy import integrate, interpolate, optimize, special, stats

import bayestwin as bt
from bayestwin.comparisons.backends.pymc.state import interpreted

LEVELS = (0.025, 0.5, 0.975)
COARSE = {"mean_resolution": 0.1, "variance_resolution": 0.2}
SHAPE = (4, 3000)


@dataclass(frozen=True)
class Answer:
    """`rows` are the first numbers of some rows of the summary, or None if it is improper. `right`
    and each of `slips` are arguments for `bt.check`. The answer is itself good to `precision`."""

    rows: dict | None
    log_evidence: float | None = None
    right: dict | None = None
    slips: list = field(default_factory=list)
    precision: float = 2e-10


def on_a_grid(x, logs, values=None):
    """From a log density on a fine, even grid: the mean, sd and quantiles of `values`, which rise
    with x, and the log integral."""
    values = x if values is None else values
    density = np.exp(logs - logs.max())
    below = integrate.cumulative_simpson(density, x=x, initial=0)
    centre = values[density.argmax()]
    mean = centre + integrate.simpson(density * (values - centre), x=x) / below[-1]
    sd = (integrate.simpson(density * (values - mean) ** 2, x=x) / below[-1]) ** 0.5
    quantiles = []
    for level in below[-1] * np.array(LEVELS):
        i = np.searchsorted(below, level)
        near = slice(max(i - 3, 0), i + 3)
        curve = interpolate.CubicHermiteSpline(x[near], below[near] - level, density[near])
        root = optimize.brentq(curve, x[near][0], x[near][-1], xtol=1e-15)
        quantiles.append(float(interpolate.CubicSpline(x[near], values[near])(root)))
    return [mean, sd, *quantiles], float(np.log(below[-1]) + logs.max())


def row_of(distribution):
    return [distribution.mean(), distribution.std(), *distribution.ppf(LEVELS)]


def normal_mixture(weights, means, sds):
    mean = weights @ means
    sd = (weights @ ((means - mean) ** 2 + sds**2)) ** 0.5
    ends = (means - 10 * sds).min(), (means + 10 * sds).max()
    quantiles = [
        optimize.brentq(
            lambda x, p=p: weights @ stats.norm.cdf(x, means, sds) - p,
            *ends,
            xtol=1e-15,
            maxiter=999,
        )
        for p in LEVELS
    ]
    parts = [stats.Normal(mu=m, sigma=s) for m, s in zip(means, sds, strict=True)]
    return [mean, sd, *quantiles], stats.Mixture(parts, weights=weights)


def by_density(claim):
    return {"claim": claim, "sample": False}


def by_draws(**draws):
    return {"draws": {k: x.reshape(*SHAPE, *x.shape[1:]) for k, x in draws.items()}} | COARSE


def scalar(name, log_density, grid, slips=(), to_value=None, has_evidence=True):
    """One unknown, whose right claim is its log density. With `to_value`, the grid is of its
    log."""
    values = grid if to_value is None else to_value(grid)
    logs = np.concatenate([log_density(part) for part in np.array_split(values, 20)])
    row, evidence = on_a_grid(grid, logs + (0 if to_value is None else grid), values)
    right = by_density({name: lambda value: log_density(np.array([value]))[0]})
    normal = stats.norm(values[logs.argmax()], 1.3 * row[1])
    wrong = [by_density({name: claim}) for claim in (normal, *slips)]
    return Answer({name: row}, evidence if has_evidence else None, right, wrong)


def ordered_pair(rng):
    scale, prior = 10.0 ** rng.integers(-2, 3), rng.uniform(1, 4)
    y, is_transform = (
        scale * rng.uniform(-1, 1) + scale * rng.uniform(-0.5, 1.3) * np.array([-1, 1]),
        rng.random() < 0.6,
    )
    options = {"transform": ordered} if is_transform else {}
    mu = pm.Normal("mu", 0, prior * scale, shape=2, initval=[-scale, scale], **options)
    if not is_transform:
        pm.Potential("order", pt.switch(mu[0] < mu[1], 0, -np.inf))
    pm.Normal("y", mu, scale, observed=y)
    gain = prior**2 / (1 + prior**2)
    m, sd = gain * y, (2 * gain) ** 0.5 * scale
    gap = stats.truncnorm((m[0] - m[1]) / sd, np.inf, m[1] - m[0], sd)
    rows = {
        f"mu[{i}]": [(m.sum() + s * gap.mean()) / 2, np.hypot(sd, gap.std()) / 2]
        for i, s in enumerate((-1, 1))
    }
    evidence = stats.norm.logpdf(y, 0, scale * np.hypot(1, prior)).sum() + np.log(
        2 * stats.norm.cdf((m[1] - m[0]) / sd)
    )
    right = by_density({"mu": lambda mu: -((mu - m) ** 2).sum() / sd**2})
    slips = [
        by_density({"mu": stats.multivariate_normal(m, sd**2 / 2)}),
        by_density({"mu": stats.norm(m, sd / 2**0.5)}),
    ]
    return Answer(rows, evidence if is_transform else None, right, slips)


def wall(rng):
    size, m, sd = int(rng.choice([1, 1, 2, 40])), rng.uniform(-9, 9), 10 ** rng.uniform(-2, 2)
    edge, x = (
        rng.uniform(-2.4, 0.3),
        pm.Normal("x", m, sd, shape=size, initval=np.full(size, m + sd)),
    )
    pm.Potential("wall", pt.switch(x[-1] > m + edge * sd, 0, -np.inf))
    each = [*[stats.norm(m, sd)] * (size - 1), stats.truncnorm(edge, np.inf, m, sd)]
    rows = {f"x[{i}]": row_of(one) for i, one in enumerate(each)} if size < 3 else {}
    slips = [stats.norm(m, sd), stats.multivariate_normal(np.full(size, m), sd**2)]
    return Answer(rows, None, by_density({"x": each}), [by_density({"x": s}) for s in slips])


def uniform_likelihood(rng):
    y, top = rng.uniform(0, 5, rng.integers(3, 30)), rng.uniform(8, 40)
    pm.Uniform("y", 0, pm.Uniform("b", 0, top, initval=0.9 * top), observed=y)
    own = stats.truncpareto(len(y) - 1, top / y.max(), scale=y.max())
    evidence = -np.log(top) - len(y) * np.log(own.median()) - own.logpdf(own.median())
    slips = [stats.truncpareto(len(y), top / y.max(), scale=y.max()), stats.uniform(y.max(), 1)]
    return Answer(
        {"b": row_of(own)}, evidence, by_density({"b": own}), [by_density({"b": s}) for s in slips]
    )


def frequency(rng):
    x, sd = rng.uniform(0, rng.choice([20, 100]), rng.integers(12, 30)), rng.uniform(0.2, 0.5)
    y = np.sin(rng.uniform(1, 9) * x) + rng.normal(0, sd, len(x))
    has_amplitude = rng.random() < 0.4
    amplitude = pm.Normal("a", 0, 2) if has_amplitude else 1
    pm.Normal("y", amplitude * pt.sin(pm.Uniform("w", 0, 10) * x), sd, observed=y)

    def log_density(w):
        waves = np.sin(np.outer(w, x))
        if not has_amplitude:
            return stats.norm.logpdf(y, waves, sd).sum(axis=1) - np.log(10)
        precision = 1 / 4 + (waves**2).sum(axis=1) / sd**2
        fit = (waves @ y / sd**2) ** 2 / precision / 2 - np.log(4 * precision) / 2
        return fit + stats.norm.logpdf(y, 0, sd).sum() - np.log(10)

    answer = scalar("w", log_density, np.linspace(0, 10, 800_001))
    return Answer(answer.rows, answer.log_evidence) if has_amplitude else answer


def squared(rng):
    m, sd, y = rng.uniform(-1, 1), rng.uniform(0.05, 0.6), rng.uniform(2, 9)
    pm.Normal("y", pm.Normal("x", m, 2) ** 2, sd, observed=y)

    def log_density(x):
        return stats.norm.logpdf(x, m, 2) + stats.norm.logpdf(y, x**2, sd)

    one_mode = stats.norm(np.sign(m) * y**0.5, sd / 2 / y**0.5)
    return scalar("x", log_density, np.linspace(-5, 5, 100_001), [one_mode])


def cauchy_clusters(rng):
    y = rng.uniform(-40, 40, rng.integers(2, 5))
    pm.Cauchy("y", pm.Normal("x", 0, 30), 0.3, observed=y)

    def log_density(x):
        return stats.norm.logpdf(x, 0, 30) + stats.cauchy.logpdf(y, x[:, None], 0.3).sum(axis=1)

    return scalar("x", log_density, np.linspace(-300, 300, 400_001))


def _updated(weights, means, sds, y, noise):
    logs = np.log(weights) + stats.norm.logpdf(y, means, np.hypot(sds, noise))
    gain = sds**2 / (sds**2 + noise**2)
    return (
        special.softmax(logs),
        means + gain * (y - means),
        noise * gain**0.5,
        special.logsumexp(logs),
    )


def spike(rng):
    share, width = 10 ** rng.uniform(-2.6, -1), 10 ** rng.uniform(-5, -1)
    prior = np.array([share, 1 - share]), np.array([rng.uniform(-3, 3), 0]), np.array([width, 20])
    y = prior[1][0] + rng.normal(0, 0.3)
    pm.Normal("y", pm.NormalMixture("x", *prior), 0.3, observed=y)
    weights, means, sds, evidence = _updated(*prior, y, 0.3)
    row, right = normal_mixture(weights, means, sds)
    slips = [stats.norm(m, s) for m, s in zip(means, sds, strict=True)]
    return Answer(
        {"x": row}, evidence, by_density({"x": right}), [by_density({"x": s}) for s in slips]
    )


def rare_shift(rng):
    chance, far, noise = 10 ** rng.uniform(-7, -2), rng.uniform(15, 60), rng.uniform(2, 4)
    y = far / 2 - np.log(chance) * (1 + noise**2) / far + rng.uniform(-1, 1)
    pm.Normal("y", pm.Normal("t", far * pm.Bernoulli("z", chance), 1), noise, observed=y)
    weights, means, sds, evidence = _updated(
        np.array([1 - chance, chance]), np.array([0, far]), np.ones(2), y, noise
    )
    row, right = normal_mixture(weights, means, sds)
    slips = [{"t": stats.norm(means[0], sds[0])}, {"t": lambda z: stats.norm(means[0], sds[0])}]
    rows = {"t": row, "z": [weights[1], weights.prod() ** 0.5]}
    return Answer(rows, evidence, by_density({"t": right}), list(map(by_density, slips)))


def rare_count(rng):
    chance, rates = 10 ** rng.uniform(-6, -2), [rng.uniform(1, 6), rng.uniform(60, 400)]
    y, n = rng.integers(30, 90), np.arange(2000)
    count = pm.Poisson("n", pt.switch(pm.Bernoulli("z", chance), rates[1], rates[0]))
    pm.NegativeBinomial("y", mu=count + 0.1, alpha=2, observed=y)
    table = stats.poisson.pmf(n, np.c_[rates]) * stats.nbinom.pmf(y, 2, 2 / (2.1 + n))
    table *= np.c_[[1 - chance, chance]]
    each, rare = table.sum(axis=0) / table.sum(), table[1].sum() / table.sum()
    mean, quantiles = each @ n, n[np.searchsorted(each.cumsum(), LEVELS)]
    rows = {
        "n": [mean, (each @ (n - mean) ** 2) ** 0.5, *quantiles],
        "z": [rare, (table.sum(axis=1).prod()) ** 0.5 / table.sum()],
    }
    usual = stats.rv_discrete(values=(n, table[0] / table[0].sum()))
    slips = [{"z": stats.bernoulli(chance / 10)}, {"n": lambda z: usual}]
    return Answer(
        rows,
        np.log(table.sum()),
        by_density({"z": stats.bernoulli(rare)}),
        list(map(by_density, slips)),
    )


def vague_gamma(rng):
    a, y = 10.0 ** rng.integers(-4, -1), rng.poisson(rng.choice([0, 0.3, 40]), rng.integers(1, 6))
    pm.Poisson("y", pm.Gamma("x", a, a), observed=y)
    shape, rate = a + y.sum(), a + len(y)
    evidence = (
        a * np.log(a)
        - shape * np.log(rate)
        + special.gammaln([shape, a, *y + 1]) @ [1, *[-1] * (1 + len(y))]
    )
    own, slips = (
        stats.gamma(shape, scale=1 / rate),
        [stats.gamma(shape, scale=1 / r) for r in (a, 100 * rate, rate + 1)],
    )
    return Answer(
        {"x": row_of(own)}, evidence, by_density({"x": own}), [by_density({"x": s}) for s in slips]
    )


def vague_decay(rng):
    x, noise, spread = np.linspace(0, 4, 9), rng.uniform(0.3, 0.8), rng.uniform(2, 6)
    y, is_flat = 5 * np.exp(-rng.uniform(0.5, 2) * x) + rng.normal(0, noise, 9), rng.random() < 0.25
    k = pm.HalfFlat("k") if is_flat else pm.LogNormal("k", 0, spread)
    pm.Normal("y", 5 * pt.exp(-k * x), noise, observed=y)

    def log_density(k):
        fit = stats.norm.logpdf(y, 5 * np.exp(-np.outer(k, x)), noise).sum(axis=1)
        return fit + stats.lognorm.logpdf(k, spread)

    if is_flat:
        return Answer(None)
    return scalar("k", log_density, np.linspace(-60, 140, 400_001), to_value=np.exp)


def vague_logit(rng):
    spread, trials = 10 ** rng.uniform(0.5, 2.5), rng.integers(3, 12)
    hits = rng.choice([0, 1, trials])
    pm.Binomial("y", trials, logit_p=pm.Normal("x", 0, spread), observed=hits)

    def log_density(x):
        fit = hits * special.log_expit(x) + (trials - hits) * special.log_expit(-x)
        return fit + np.log(special.comb(trials, hits)) + stats.norm.logpdf(x, 0, spread)

    return scalar("x", log_density, np.linspace(-9, 9, 600_001) * spread)


def vague_variance(rng):
    y, spread = rng.normal(rng.uniform(-50, 50), 10 ** rng.uniform(-1, 1), rng.integers(7, 30)), 1e3
    pm.Normal("y", pm.Normal("mu", 0, spread), pm.InverseGamma("v", 1e-3, 1e-3) ** 0.5, observed=y)

    def log_density(v):
        own = (
            -(len(y) - 1) / 2 * np.log(2 * np.pi * v)
            - len(y) * y.var() / 2 / v
            - np.log(len(y)) / 2
        )
        fit = own + stats.norm.logpdf(y.mean(), 0, np.sqrt(spread**2 + v / len(y)))
        return fit + stats.invgamma.logpdf(v, 1e-3, scale=1e-3)

    answer = scalar("v", log_density, np.linspace(-12, 60, 200_001), to_value=np.exp)

    def given(mu, power=1):
        return stats.invgamma(1e-3 + len(y) / 2, scale=1e-3 + ((y - mu) ** 2).sum() / 2 * power)

    slips = [by_density({"v": lambda mu: given(min(mu, y.mean() + 1.5 * stats.sem(y)))})]
    return Answer(answer.rows, answer.log_evidence, by_density({"v": given}), slips)


def far_mean(rng):
    origin, sd = 1.7 * 10.0 ** rng.integers(4, 10), 10.0 ** rng.integers(-2, 1)
    y, is_normal = origin + sd * rng.normal(size=rng.integers(3, 9)), rng.random() < 0.5
    t, near = pm.Normal("t", origin, 20 * sd), y - origin
    pm.Normal("y", t, sd, observed=y) if is_normal else pm.StudentT(
        "y", 4, mu=t, sigma=sd, observed=y
    )

    def log_density(t):
        z = (near - t[:, None]) / sd
        each = stats.norm.logpdf(z) if is_normal else stats.t.logpdf(z, 4)
        return (each - np.log(sd)).sum(axis=1) + stats.norm.logpdf(t, 0, 20 * sd)

    grid = np.linspace(-150, 150, 200_001) * sd
    row, evidence = on_a_grid(grid, log_density(grid))
    right = by_density({"t": lambda t: log_density(np.array([t - origin]))[0]})
    slips = [
        stats.norm(origin + row[0] + 0.13 * row[1], row[1]),
        stats.norm(origin + row[0], 1.1 * row[1]),
    ]
    row = np.array(row) + origin * np.array([1, 0, 1, 1, 1])
    return Answer(
        {"t": row},
        evidence,
        right,
        [by_density({"t": s}) for s in slips],
        np.spacing(origin) / row[1],
    )


def far_line(rng):
    origin, n = rng.choice([1990.0, 2_460_000.0]), rng.choice([20, 300])
    x = origin + rng.uniform(0, 30, n)
    y = 3 + 0.2 * (x - origin) + rng.normal(0, 0.5, n)
    pm.Normal("y", pm.Flat("a") + pm.Flat("b") * x, pm.HalfFlat("sd"), observed=y)
    (slope, _), (squares,), *_ = np.polyfit(x - origin, y, 1, full=True)
    own = stats.t(n - 3, slope, (squares / (n - 3) / n / (x - origin).var()) ** 0.5)

    def given(a, sd, times=1):
        return stats.norm(x @ (y - a) / (x @ x), times * sd / (x @ x) ** 0.5)

    return Answer(
        {"b": row_of(own)},
        None,
        by_density({"b": given}),
        [by_density({"b": lambda a, sd: given(a, sd, 1.1)})],
    )


def chain_of_coins(rng):
    size, stay, count = rng.integers(2, 6), rng.choice([0.1, 0.3, 0.7, 0.95]), np.prod(SHAPE)
    coins, draws = [pm.Bernoulli("c0", 0.5)], {"c0": rng.integers(2, size=count)}
    for i in range(1, size):
        coins.append(pm.Bernoulli(f"c{i}", pt.switch(coins[-1], stay, 1 - stay)))
        draws[f"c{i}"] = draws[f"c{i - 1}"] ^ (rng.random(count) > stay)
    slips = [
        by_draws(**draws | {name: rng.permutation(draws[name])}) for name in ("c0", f"c{size - 1}")
    ]
    return Answer({name: [0.5, 0.5] for name in draws}, 0.0, by_draws(**draws), slips)


def curved_pair(rng):
    bend, count = rng.uniform(0.4, 1.5), np.prod(SHAPE)
    link = [np.tanh, np.square, np.sin][rng.integers(3)]
    x = pm.Normal("x")
    pm.Normal("y", bend * (x**2 if link is np.square else link(x)), 0.5)
    grid, z = np.linspace(-12, 12, 20_001), rng.normal(size=(2, count))
    weights, means = special.softmax(-(grid**2) / 2), bend * link(grid)
    y, mean = bend * link(z[0]) + 0.5 * z[1], weights @ means
    rows = {"x": row_of(stats.norm()), "y": [mean, (weights @ (means - mean) ** 2 + 0.25) ** 0.5]}
    return Answer(rows, 0.0, by_draws(x=z[0], y=y), [by_draws(x=z[0], y=rng.permutation(y))])


KINDS = {
    "constraints": [ordered_pair, wall, uniform_likelihood],
    "several modes": [frequency, squared, cauchy_clusters, spike],
    "rare discrete states": [rare_shift, rare_count],
    "vague priors": [vague_gamma, vague_decay, vague_logit, vague_variance],
    "large offsets": [far_mean, far_line],
    "dependence": [chain_of_coins, curved_pair],
}
BUILDERS = [(kind, build) for kind, builders in KINDS.items() for build in builders]


def problem(seed):
    """Its kind, its builder's name, the model and the answer."""
    kind, build = BUILDERS[seed % len(BUILDERS)]
    with warnings.catch_warnings(action="ignore"), interpreted(), pm.Model() as model:
        answer = build(np.random.default_rng([seed, 7]))
    return kind, build.__name__, model, answer


def true_error(exact, answer):
    """The largest error of any number that the summary states, in sd, or of the log evidence."""
    summary, errors = exact.summary(), [0.0]
    for label, row in answer.rows.items():
        errors += list(np.abs(summary.loc[label].to_numpy()[: len(row)] - row) / row[1])
    if answer.log_evidence is not None and exact.log_evidence is not None:
        errors.append(abs(exact.log_evidence - answer.log_evidence))
    return max(float(np.nanmax(errors)) - answer.precision, 0.0)


def verdict(model, arguments, seed):
    return bt.check(model, seed=seed, **arguments)
