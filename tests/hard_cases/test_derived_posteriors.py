"""Posteriors that one search gets wrong: each is derived to within its stated error, or refused."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions.transforms import ordered
from scipy import special, stats
from tiers import slow

import bayestwin as bt
from generator.awkward import on_a_grid

QUICK = {"mean_resolution": 0.1, "variance_resolution": 0.2}


def assert_row(exact, label, expected):
    """The first numbers of a row of the summary are within the stated error."""
    row = exact.summary().loc[label].to_numpy()[: len(expected)]
    assert np.abs(row - expected).max() <= exact.error * expected[1], (row, expected, exact.error)
    assert exact.error < 2e-3


def order_statistics():
    """mu₁ − mu₀ is a truncated normal, and independent of their sum."""
    gap = stats.truncnorm(-2 / 1.6**0.5, np.inf, 2, 1.6**0.5)
    return [-gap.mean() / 2, (gap.var() + 1.6) ** 0.5 / 2]


@pytest.mark.parametrize("how", [slow("transform"), "potential"])
def test_an_order_is_kept(how):
    with pm.Model() as model:
        options = {"transform": ordered} if how == "transform" else {}
        mu = pm.Normal("mu", 0, 2, shape=2, initval=[-1, 1], **options)
        if how == "potential":
            pm.Potential("order", pt.switch(mu[0] < mu[1], 0, -np.inf))
        pm.Normal("y", mu, 1, observed=[-1.25, 1.25])
    exact = bt.derive(model)
    assert order_statistics() == pytest.approx([-1.0767, 0.847], abs=1e-3)
    assert_row(exact, "mu[0]", order_statistics())
    summary = exact.summary()
    assert summary.loc["mu[1]", "2.5%"] == pytest.approx(
        -summary.loc["mu[0]", "97.5%"], abs=2 * exact.error
    )
    unordered = stats.norm.logpdf([-1.25, 1.25], 0, 5**0.5).sum() + stats.norm.logcdf(2 / 1.6**0.5)
    if how == "transform":
        assert exact.log_evidence == pytest.approx(unordered + np.log(2), abs=exact.error)
        assert bt.check(model, log_evidence=unordered + np.log(2), sample=False)
        assert bt.check(model, log_evidence=unordered, sample=False).cause == "mismatch"
    else:
        assert (exact.log_evidence, "forbids part of the prior" in str(exact)) == (None, True)
        assert bt.check(model, log_evidence=unordered, sample=False).verdict == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_an_unknown_frequency_or_period(seed):
    rng, is_period = np.random.default_rng(seed), seed % 2
    x = rng.uniform(0, 100, 25)
    y = np.sin(rng.uniform(1, 6) * x) + rng.normal(0, 0.3, 25)
    with pm.Model() as model:
        w = pm.Uniform("w", 0.7 * is_period, 10)
        pm.Normal("y", pt.sin((2 * np.pi / w if is_period else w) * x), 0.3, observed=y)
    grid = np.linspace(0.7 * is_period, 10, 400_001)[1:-1]
    means = np.sin(np.outer(2 * np.pi / grid if is_period else grid, x))
    logs = stats.norm.logpdf(y, means, 0.3).sum(axis=1) - np.log(10 - 0.7 * is_period)
    row, evidence = on_a_grid(grid, logs)
    exact = bt.derive(model)
    assert_row(exact, "w", row[:2])
    assert exact.log_evidence == pytest.approx(evidence, abs=exact.error)


@pytest.mark.slow
def test_every_labelling_of_a_mixture():
    y = np.repeat([-6, 0, 7], 8) + np.random.default_rng(0).normal(size=24)
    with pm.Model() as model:
        pm.NormalMixture("y", np.ones(3) / 3, pm.Normal("mu", 0, 10, shape=3), 1, observed=y)
    mean, sd = (exact := bt.derive(model)).moments("mu")
    assert np.ptp(mean) <= 2 * exact.moment_error * sd[0] < 1e-3


def test_a_rare_state_that_moves_a_count_far():
    with pm.Model() as model:
        n = pm.Poisson("n", pt.switch(pm.Bernoulli("z", 1e-4), 200, 3))
        pm.NegativeBinomial("y", mu=n + 0.1, alpha=2, observed=60)
    counts = np.arange(1000)
    each = stats.poisson.pmf(counts, [[3], [200]]) @ stats.nbinom.pmf(60, 2, 2 / (2.1 + counts))
    chance = 1e-4 * each[1] / (each @ [1 - 1e-4, 1e-4])
    assert chance == pytest.approx(0.684, abs=1e-3)
    assert_row(bt.derive(model), "z", [chance, (chance * (1 - chance)) ** 0.5, 0, 1, 1])


@pytest.mark.parametrize(
    ("prior", "family", "rate", "seen"),
    [(0.02, "Geometric", 0.002, 10), (5, "Poisson", 1, 80), (5, "Poisson", 0.1, 400)],
)
def test_counts_far_from_their_prior(prior, family, rate, seen):
    with pm.Model() as model:
        pm.Poisson("y", rate * getattr(pm, family)("n", prior), observed=seen)
    n, own = np.arange(1, 5000), stats.geom if family == "Geometric" else stats.poisson
    weights = special.softmax(own.logpmf(n, prior) + stats.poisson.logpmf(seen, rate * n))
    mean = weights @ n
    quantiles = n[np.searchsorted(weights.cumsum(), [0.025, 0.5, 0.975])]
    assert_row(bt.derive(model), "n", [mean, (weights @ (n - mean) ** 2) ** 0.5, *quantiles])


@pytest.mark.parametrize("chance", [0.03, 1e-6])
def test_a_block_that_is_gaussian_in_only_one_state(chance):
    y, b = np.array([0.2, -0.1, 0.4]), np.linspace(-12, 12, 4001)
    with pm.Model() as model:
        own = pm.Normal("b")
        pm.Normal("y", pt.switch(pm.Bernoulli("z", chance), pt.tanh(own), own), 1, observed=y)
    each = [stats.norm.pdf(y[:, None], m).prod(axis=0) @ stats.norm.pdf(b) for m in (b, np.tanh(b))]
    rare = chance * each[1] / np.dot(each, [1 - chance, chance])
    assert_row(bt.derive(model), "z", [rare, (rare * (1 - rare)) ** 0.5])


X = np.linspace(0, 4, 9)
DECAY = 5 * np.exp(-X) + np.random.default_rng(0).normal(0, 0.2, 9)
EFFECTS, ERRORS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), [15.0, 10, 16, 11, 9, 11, 10, 18]


def decay():
    pm.Normal("y", 5 * pt.exp(-pm.HalfFlat("k") * X), 0.2, observed=DECAY)


def schools(is_centred):
    mu, tau = pm.Flat("mu"), pm.HalfFlat("tau")
    pm.Potential("prior", -pt.log(tau))
    theta = (
        pm.Normal("theta", mu, tau, shape=8) if is_centred else mu + tau * pm.Normal("z", shape=8)
    )
    pm.Normal("y", theta, ERRORS, observed=4 * EFFECTS)


@pytest.mark.parametrize(
    "build",
    [
        slow(decay),
        lambda: schools(True),
        slow(lambda: schools(False)),
    ],
)
def test_a_far_plateau_with_no_end_is_improper(build):
    with pm.Model() as model:
        build()
    with pytest.raises(ValueError, match=r"is improper: along (k|tau),"):
        bt.derive(model)


def test_a_far_plateau_under_a_proper_prior_sets_the_sd():
    with pm.Model() as model:
        pm.Normal("y", 5 * pt.exp(-pm.LogNormal("k", 0, 5) * X), 0.5, observed=DECAY)
    u = np.linspace(-60, 130, 200_001)
    logs = stats.norm.logpdf(DECAY, 5 * np.exp(-np.outer(np.exp(u), X)), 0.5).sum(axis=1)
    row, _ = on_a_grid(u, logs + stats.norm.logpdf(u, 0, 5), np.exp(u))
    assert row[1] > 100
    assert_row(bt.derive(model), "k", row)


def test_a_narrow_spike():
    with pm.Model() as model:
        pm.Normal(
            "y", pm.NormalMixture("x", [0.002, 0.998], [3.7, 0], [1e-5, 1]), 0.3, observed=3.9
        )
    means, variances = np.array([3.7, 0]), np.array([1e-10, 1])
    weights = np.array([0.002, 0.998]) * stats.norm.pdf(3.9, means, (variances + 0.09) ** 0.5)
    gain, weights = variances / (variances + 0.09), weights / weights.sum()
    means, variances = means + gain * (3.9 - means), 0.09 * gain
    mean = weights @ means
    assert_row(bt.derive(model), "x", [mean, (weights @ ((means - mean) ** 2 + variances)) ** 0.5])


def test_timestamps():
    offsets = np.array([-1.1e-3, 0.4e-3, 0.9e-3])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("t", 1.7e9, 1), 1e-3, observed=1.7e9 + offsets)
    exact, precision = bt.derive(model), 3e6 + 1
    row = exact.summary().loc["t"]
    shift = ((1.7e9 + offsets) - 1.7e9).sum() * 1e6 / precision
    assert abs(row["mean"] - 1.7e9 - shift) * precision**0.5 <= exact.error < 0.05
    assert abs(row["sd"] * precision**0.5 - 1) <= exact.error


@pytest.mark.parametrize("knows_noise", [True, slow(False)])
def test_julian_dates(knows_noise):
    rng = np.random.default_rng(0)
    days = np.sort(rng.uniform(0, 30, 2000))
    y = 3 + 0.2 * days + rng.normal(0, 0.5, 2000)
    with pm.Model() as model:
        mean = pm.Flat("a") + pm.Flat("b") * (2_460_000 + days)
        pm.Normal("y", mean, 0.5 if knows_noise else pm.HalfFlat("sd"), observed=y)
    days = (2_460_000 + days) - 2_460_000
    (slope, _), (squares,), *_ = np.polyfit(days, y, 1, full=True)
    variance = 0.25 if knows_noise else squares / (2000 - 5)
    assert_row(bt.derive(model), "b", [slope, (variance / 2000 / days.var()) ** 0.5])


def test_an_interval_is_not_a_circle():
    y, m = np.array([3, -3, 2.9, 3.1]), np.linspace(-np.pi, np.pi, 2_000_001)
    with pm.Model() as model:
        pm.VonMises("y", pm.Uniform("m", -np.pi, np.pi), 40, observed=y)
    row, _ = on_a_grid(m, 40 * np.cos(y[:, None] - m).sum(axis=0))
    assert row[:2] == pytest.approx([1.901, 2.391], abs=1e-3)
    assert_row(bt.derive(model), "m", row)


def test_quantiles_across_a_gap():
    with pm.Model() as model:
        pm.Normal("b", 100 * pm.Bernoulli("z", 0.7), 0.1)
    exact = bt.derive(model)
    points = [stats.norm.ppf(0.025 / 0.3, 0, 0.1), *stats.norm.ppf([2 / 7, 6.75 / 7], 100, 0.1)]
    assert_row(exact, "b", [70, (2100 + 0.01) ** 0.5, *points])
    assert exact.distribution("b").ppf(0.025) == pytest.approx(points[0], abs=1e-4)


def test_quantiles_of_a_share_that_depends_on_two_coordinates():
    with pm.Model() as model:
        shares = pm.Dirichlet("p", [2, 3, 4])
        pm.Potential("tilt", pt.log(1 + shares[0]))
    exact = bt.derive(model)
    # The posterior is a mixture of two Dirichlets, in the ratio of 1 to the first's mean.
    for i, (a, b) in enumerate([(2, 3), (3, 3), (4, 4)]):
        row = exact.summary().loc[f"p[{i}]"]
        below = 9 / 11 * stats.beta.cdf(row[2:], a, 9 - a) + 2 / 11 * stats.beta.cdf(
            row[2:], b, 10 - b
        )
        assert below == pytest.approx([0.025, 0.5, 0.975], abs=0.5 * exact.error)


@pytest.mark.slow
def test_the_error_covers_a_prediction_with_a_long_tail():
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1)
        pm.Geometric("y", p, observed=[2, 1])
        pm.Geometric("next", p)
    assert_row(bt.derive(model), "next", [2, 6**0.5, 1, 1, 7])


def test_the_data_are_those_at_the_call():
    y = np.array([1.0, 2.0])
    with pm.Model() as model:
        mu = pm.StudentT("mu", 5)
        pm.Deterministic("fit", mu * pm.Data("x", 2.0))
        pm.Normal("y", mu, 1, observed=pm.Data("data", y))
    before, exact = bt.derive(model), bt.derive(model)
    summary, draws = before.summary(), before.sample(5)
    pm.set_data({"data": [50.0, 60.0], "x": 7.0}, model)
    assert exact.summary().equals(summary)
    assert all((x == draws[name]).all() for name, x in exact.sample(5).items())


RING = np.roll(np.eye(4), 1, axis=0) + np.roll(np.eye(4), -1, axis=0)


def test_the_evidence_under_a_car_prior():
    with pm.Model() as model:
        pm.Normal("y", pm.CAR("x", np.zeros(4), RING, 0.5, 2.0), 1, observed=[1, 0, -1, 2])
    covariance = np.linalg.solve(2 * (2 * np.eye(4) - 0.5 * RING), np.eye(4)) + np.eye(4)
    right = stats.multivariate_normal.logpdf([1, 0, -1, 2], cov=covariance)
    assert bt.derive(model).log_evidence == pytest.approx(right, abs=1e-8)
    assert bt.check(model, log_evidence=right, sample=False)


def test_a_random_walk_with_a_flat_start_has_no_evidence():
    with pm.Model() as model:
        walk = pm.GaussianRandomWalk("x", init_dist=pm.Flat.dist(), shape=3)
        pm.Normal("y", walk, 1, observed=[1, 0, 2])
    exact = bt.derive(model)
    assert (exact.log_evidence, "prior of x is improper" in str(exact)) == (None, True)
    result = bt.check(model, log_evidence=exact.log_normaliser, sample=False)
    assert (result.verdict, "improper" in result.hints[0]) == ("inconclusive", True)


@pytest.mark.slow
@pytest.mark.both_pymcs
def test_an_lkj_prior_is_proper_and_its_evidence_is_right():
    y, rho = np.array([[0.3, 0.5], [-1, -0.2], [0.8, 1.1]]), np.linspace(-1, 1, 200_001)[1:-1]
    with pm.Model() as model:
        own = pm.LKJCorr("C", n=2, eta=2)
        r = pm.Deterministic("r", own[1, 0] if own.ndim == 2 else own[0])
        pm.Normal("y", r * y[:, 0], pt.sqrt(1 - r**2), observed=y[:, 1])
    logs = stats.norm.logpdf(y[:, 1:], rho * y[:, :1], np.sqrt(1 - rho**2)).sum(axis=0)
    row, evidence = on_a_grid(rho, logs + stats.beta.logpdf(rho, 2, 2, -1, 2))
    exact = bt.derive(model)
    assert_row(exact, "r", row)
    assert exact.log_evidence == pytest.approx(evidence, abs=exact.error)


@pytest.mark.slow
def test_a_change_point_with_two_unknown_rates():
    y, places = np.array([4, 5, 4, 0, 1, 4, 3, 1, 0, 1, 0, 0]), np.arange(13)
    with pm.Model() as model:
        rates = pm.Exponential("rates", 1, shape=2)
        early = np.arange(12) < pm.DiscreteUniform("k", 0, 12)
        pm.Poisson("y", pt.switch(early, rates[0], rates[1]), observed=y)
    sums = np.append(0, y.cumsum())
    parts = ((sums, places), (y.sum() - sums, 12 - places))
    weights = special.softmax(
        sum(special.gammaln(1 + s) - (1 + s) * np.log(1 + n) for s, n in parts)
    )
    mean = weights @ places
    assert_row(bt.derive(model), "k", [mean, (weights @ (places - mean) ** 2) ** 0.5])


@pytest.mark.slow
def test_a_ratio_with_no_mean_spoils_nothing_else():
    def summary(with_ratio):
        with pm.Model() as model:
            a, b = pm.Normal("a", 0, 10), pm.Normal("b", 0, 10)
            dose = np.array([-0.86, -0.3, -0.05, 0.73])
            pm.Binomial("y", 5, logit_p=a + b * dose, observed=[0, 1, 3, 5])
            if with_ratio:
                pm.Deterministic("ld50", -a / b)
        return bt.derive(model)

    exact, plain = summary(True), summary(False)
    assert_row(exact, "b", plain.summary().loc["b"].to_numpy())
    row = exact.summary().loc["ld50"]
    assert np.isnan(row["mean"])
    assert (exact.sample(20_000)["ld50"] < row["50%"]).mean() == pytest.approx(0.5, abs=0.015)


def test_a_step_function_in_the_summary():
    with pm.Model() as model:
        p = pm.Beta("p", 2, 2)
        pm.Deterministic("gt", (p > 0.5) * 1.0)
        pm.Binomial("y", 9, p, observed=6)
    chance = stats.beta.sf(0.5, 8, 5)
    assert_row(bt.derive(model), "gt", [chance, (chance * (1 - chance)) ** 0.5, 0, 1, 1])


def test_a_draw_that_the_derivation_cannot_explain_starts_it_again():
    """No search could find so narrow a spike outside the prior's bulk, but the user's draws
    have."""
    with pm.Model() as model:
        x = pm.Normal("x")
        spike = pm.logp(pm.Normal.dist(2.3, 1e-7), x) - pm.logp(pm.Normal.dist(), x)
        pm.Potential("spike", pt.logaddexp(0, spike))
    rng = np.random.default_rng(0)
    draws = np.where(rng.random((4, 4000)) < 0.5, 2.3 + 1e-7 * (z := rng.normal(size=(4, 4000))), z)
    result = bt.check(model, draws={"x": draws}, **QUICK)
    assert result.estimates().exact_mean["x"] == pytest.approx(1.15, abs=1e-4)
    assert result.verdict == "agree", result
