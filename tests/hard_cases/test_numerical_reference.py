"""`derive` past three numbers that are not Gaussian, against answers found in other ways."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayestwin as bt
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.modes import Surface
from bayestwin.comparisons.derivation.exact import PATIENT, Exact, quickly
from bayestwin.comparisons.derivation.numerical import conditioning, coverage, straightening
from bayestwin.comparisons.derivation.numerical.proposal import Component, Proposal
from bayestwin.comparisons.derivation.numerical.route import ReferenceRequest
from generator import stars


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def briefly(model, share=0.05):
    """As `check` derives it, with a share of the usual work."""
    with isolated():
        exploration = Exploration(density_of(model), np.random.default_rng(0))
        return Exact(exploration, share * PATIENT, ReferenceRequest(0.01, for_draws=True))


def assert_within_error(exact, distributions):
    true = np.array([[d.mean(), d.std(), *d.ppf(stars.LEVELS)] for d in distributions])
    gaps = np.abs(exact.summary().to_numpy() - true) / true[:, 1:2]
    assert gaps[:, :2].max() <= exact.moment_error <= exact.error <= 0.01
    assert np.nanmax(gaps) <= exact.error


def test_a_proposal_has_the_density_of_its_draws(rng):
    axes = np.array([[1, 0, 0], [2, 0.5, 0], [0, -1, 3]])
    proposal = Proposal([Component(0.7, np.zeros(3), axes), Component(0.3, np.ones(3), axes.T)])
    points = proposal.sample(100_000, rng)
    wide = stats.multivariate_normal(np.zeros(3), axes @ axes.T)
    ratios = np.exp(wide.logpdf(points) - proposal.log_density(points))
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < 0.02


@pytest.mark.parametrize("kind", ["straightening", "conditioning"])
def test_a_change_of_variables_undoes_a_funnel_and_has_its_jacobian(kind, rng):
    def log_density(x):
        return -(x[:, 0] ** 2) / 2 + stats.norm.logpdf(x[:, 1:], x[:, :1], np.exp(x[:, :1])).sum(1)

    x = rng.normal(size=(5000, 3))
    x[:, 1:] = x[:, :1] + np.exp(x[:, :1]) * x[:, 1:]
    if kind == "straightening":
        own = straightening.fitted(x, np.ones(len(x)), [0, 1, 2])
    else:
        own = conditioning.conditioned(
            Surface(log_density), np.arange(3) < 1, x[0] * 0, np.eye(3), rng
        )
    v = rng.normal(size=(500, 3))
    mapped, log_jacobian = own.forward(v)
    assert own.backward(mapped) == pytest.approx(v, abs=1e-8)
    columns = [own.forward(v + step)[0] - own.forward(v - step)[0] for step in 1e-6 * np.eye(3)]
    assert np.linalg.slogdet(np.stack(columns, 2) / 2e-6)[1] == pytest.approx(
        log_jacobian, abs=1e-5
    )
    residuals = log_density(mapped) + log_jacobian + (v**2).sum(axis=1) / 2
    assert residuals.std() < 0.5 < (log_density(v) + (v**2).sum(axis=1) / 2).std()


def test_past_the_limit_it_refuses_and_a_failed_check_does_not_wait():
    with pm.Model() as model:
        pm.Logistic("w", shape=33)
    with pytest.raises(ValueError, match="33 numbers where numerical integration can take 32"):
        bt.derive(model)
    with pm.Model() as model:
        pm.Logistic("w", shape=4)
    assert quickly(Exploration(density_of(model), np.random.default_rng(0))) is None


@pytest.mark.slow
def test_against_plain_quadrature():
    """benchmarks/derived.py has the other families."""
    star = stars.star("squares", 3000)
    exact = briefly(star.model)
    assert "numerical reference" in exact.route
    assert "99.9%" in str(exact)
    of_moments, of_all = stars.true_errors(exact, star)
    assert of_moments <= exact.moment_error
    assert of_all <= exact.error <= 0.01
    # The comparison would show a wrong answer.
    assert stars.true_errors(exact, stars.star("squares", 3003))[0] > 10 * exact.error


@pytest.mark.slow
def test_too_many_rows_for_a_grid_get_a_numerical_reference(rng):
    """Under uniform priors on the chances, each group's posterior is a beta."""
    group = np.arange(10_000) % 3
    y = rng.random(len(group)) < np.array([0.2, 0.5, 0.7])[group]
    with pm.Model() as model:
        w = pm.Logistic("w", shape=3)
        pm.Bernoulli("y", logit_p=np.eye(3)[group] @ w, observed=y)
    exact = bt.derive(model)
    assert "numerical reference" in exact.route
    heads, tails = 1 + np.bincount(group, y), 1 + np.bincount(group, ~y)
    sd = np.sqrt(special.polygamma(1, heads) + special.polygamma(1, tails))
    true = np.array([special.digamma(heads) - special.digamma(tails), sd]).T
    gaps = np.abs(exact.summary()[["mean", "sd"]].to_numpy() - true) / sd[:, None]
    assert gaps.max() <= exact.moment_error


@pytest.mark.slow
def test_a_wall_and_a_step_do_not_mislead_the_control_variates():
    with pm.Model() as model:
        w = pm.Logistic("w", shape=4)
        pm.Potential("wall", pm.math.switch(w[0] < 5, 0, -np.inf))
        pm.Potential("step", 0.1 * (w[1] > 0))
    exact = briefly(model)
    rows, odds = exact.summary(), np.exp(0.1)
    medians = special.logit([special.expit(5) / 2, 1 - (1 + odds) / 4 / odds])
    assert np.abs(rows["50%"][:2] - medians).max() <= exact.error * rows["sd"].max()
    mean = 2 * np.log(2) * (odds - 1) / (odds + 1)
    assert abs(rows["mean"].iloc[1] - mean) <= exact.moment_error * rows["sd"].iloc[1]


def test_a_plain_function_with_no_gradient():
    def logp(w):
        return -(w + np.exp(-w)).sum()

    exact = briefly(bt.from_function(logp, {"w": (4,)}), share=0.3)
    assert_within_error(exact, [stats.gumbel_r()] * 4)
    assert abs(exact.log_normaliser) <= exact.moment_error
    drawn = exact.sample(4000)["w"].ravel()
    assert stats.kstest(drawn, stats.gumbel_r.cdf).pvalue > 1e-3
    assert stats.kstest(1.1 * drawn, stats.gumbel_r.cdf).pvalue < 1e-3


@pytest.mark.slow
def test_after_a_gaussian_block():
    """A normal whose variance is inverse gamma is a Student t."""
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 12, 12, shape=4)
        pm.Normal("b", 1, variance**0.5)
        pm.Potential("keeps b in the model", 0 * model["b"].sum())
    exact = briefly(model, share=0.1)
    assert exact.route.startswith("closed form for b and quasi-Monte Carlo over variance")
    assert_within_error(exact, [stats.invgamma(12, scale=12)] * 4 + [stats.t(24, 1)] * 4)


@pytest.mark.slow
def test_the_second_search_finds_a_mode_that_the_first_search_missed(monkeypatch):
    modes_from = coverage.modes_from

    def short_sighted(target, starts, known, work):
        return modes_from(target, starts, known, work)[: None if known else 1]

    monkeypatch.setattr(coverage, "modes_from", short_sighted)
    with pm.Model() as model:
        pm.Normal("y", pm.math.abs(pm.Logistic("w", 0, 2, shape=4)[0]), 0.01, observed=3.0)
    rows = briefly(model).summary()
    assert rows.loc["w[0]", ["mean", "sd"]].tolist() == pytest.approx([0, 3], abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pm.Cauchy("w", 0, 1, shape=4), "tails too heavy"),
        (lambda: pm.Bernoulli("y", logit_p=pm.Flat("w", shape=4), observed=[1] * 4), "improper"),
        (lambda: pm.Logistic("w", pm.Bernoulli("z", 0.5), shape=4), "Sum them out"),
    ],
)
def test_refusals(build, message):
    with pm.Model() as model:
        build()
    with pytest.raises(ValueError, match=message):
        briefly(model)
