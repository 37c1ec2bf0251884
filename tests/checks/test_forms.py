"""Each form of claim has a right one that agrees, and a near miss that does not."""

import json

import numpy as np
import pymc as pm
import pytest
import sympy
from scipy import special, stats
from tiers import slow_if

import bayestwin as bt
from generator import families

QUICK = {"mean_resolution": 0.1, "variance_resolution": 0.2}
Y = np.array([11.2, 9.1, 12.7, 10.4, 13.0])
COUNTS = np.array([3, 5, 4])
POINTS = np.array([[1.2, 0.3], [0.4, -0.8], [2.1, 1.5], [1.7, 0.2]])
SCALE = np.array([[2.0, 0.6], [0.6, 1.0]])


def poisson():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 0.5)
        pm.Poisson("y", rate, observed=COUNTS)
        pm.Poisson("next", rate)
    return model


def independent_priors():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 8, 3), pm.InverseGamma("v", 3, 4) ** 0.5, observed=Y)
    return model


def mean_given(v, prior_mean=8):
    precision = 1 / 9 + len(Y) / v
    return stats.norm((prior_mean / 9 + Y.sum() / v) / precision, precision**-0.5)


def variance_given(mu, count=len(Y) / 2):  # noqa: B008
    return stats.invgamma(3 + count, scale=4 + ((Y - mu) ** 2).sum() / 2)


def conjugate():
    with pm.Model() as model:
        v = pm.InverseGamma("v", 3, 4)
        pm.Normal("y", pm.Normal("mu", 8, (v / 2) ** 0.5), v**0.5, observed=Y)
    return model


MEAN = (2 * 8 + Y.sum()) / 7
SQUARES = 4 + (((Y - MEAN) ** 2).sum() + 2 * (MEAN - 8) ** 2) / 2


def chain_rule(slip):
    return conjugate(), {
        "v": stats.invgamma(5.5, scale=SQUARES + slip),
        "mu": lambda v: stats.norm(MEAN, (v / 7) ** 0.5),
    }


def conditionals(slip):
    return independent_priors(), {"mu": lambda v: mean_given(v, 8 + slip), "v": variance_given}


def negative_binomial(slip):
    return poisson(), {"next": stats.nbinom(14 + slip, 3.5 / 4.5)}


def beta_binomial(slip):
    with pm.Model() as model:
        p = pm.Beta("p", 2, 3)
        pm.Binomial("y", 9, p, observed=6)
        pm.Binomial("next", 5, p)
    return model, {"next": stats.betabinom(5, 8 + slip, 6)}


def change_point(slip):
    y, places = np.array([1, 0, 2, 1, 5, 4, 6]), np.arange(8)
    with pm.Model() as model:
        pm.Poisson(
            "y", pm.math.where(np.arange(7) < pm.DiscreteUniform("k", 0, 7), 1, 5), observed=y
        )
    logs = stats.poisson.logpmf(y, np.where(np.arange(7) < places[:, None], 1, 5 + slip)).sum(
        axis=1
    )
    return model, {"k": stats.rv_discrete(values=(places, special.softmax(logs)))}


def mixture_labels(slip):
    with pm.Model() as model:
        mu = pm.Normal("mu", [9, 12], 2)
        pm.Normal("y", mu[pm.Bernoulli("z", 0.4, shape=len(Y))], 1.5, observed=Y)

    def z(mu):
        gain = stats.norm.logpdf(Y, mu[1], 1.5) - stats.norm.logpdf(Y, mu[0], 1.5)
        return stats.bernoulli(special.expit(gain + special.logit(0.4 + slip)))

    return model, {"z": z}


def wishart(slip):
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(2), tau=pm.Wishart("T", 4, SCALE), observed=POINTS)
    scale = np.linalg.solve(np.eye(2) + SCALE @ POINTS.T @ POINTS, SCALE)
    return model, {"T": stats.wishart(8 + slip, scale)}


def inverse_wishart(slip):
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(2), families.inverse_wishart("S", 5, SCALE), observed=POINTS)
    return model, {"S": stats.invwishart(9 + slip, SCALE + POINTS.T @ POINTS)}


def normal_inverse_wishart(slip):
    with pm.Model() as model:
        S = families.inverse_wishart("S", 5, SCALE)
        pm.MvNormal("y", pm.MvNormal("mu", np.zeros(2), S / 2), S, observed=POINTS)
    mean = POINTS.sum(axis=0) / 6
    scatter = POINTS.T @ POINTS - 6 * np.outer(mean, mean)
    return model, {
        "S": stats.invwishart(9, SCALE + scatter),
        "mu": lambda S: stats.multivariate_normal(mean, S / (6 + slip)),
    }


def new_normal(slip):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 8, 3), 2, observed=Y)
    old = mean_given(4)
    return model, {"mu": stats.Normal(mu=old.mean() + slip, sigma=old.std())}


def made_distribution(slip):
    return poisson(), {"rate": stats.make_distribution(stats.gamma)(a=14 + slip) / 3.5}


def truncated(slip):
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("mu", 2), 1, observed=[0.3])
    return model, {"mu": stats.truncate(stats.Normal(mu=0.24 + slip, sigma=0.8**0.5), lb=0)}


def mixture(slip):
    with pm.Model() as model:
        pm.Normal("y", pm.NormalMixture("mu", [0.3, 0.7], [-1, 2], 1), 1, observed=[0.5])
    parts = [stats.Normal(mu=(m + 0.5) / 2, sigma=0.5**0.5) for m in (-1, 2)]
    return model, {"mu": stats.Mixture(parts, weights=[0.3 + slip, 0.7 - slip])}


def from_sympy(slip):
    rate = sympy.Symbol("rate", positive=True)
    joint = rate * sympy.exp(-rate / 2) * sympy.prod(rate**k * sympy.exp(-rate) for k in COUNTS)
    return poisson(), {"rate": sympy.lambdify(rate, sympy.log(joint * rate**slip))}


def part(slip):
    with pm.Model() as model:
        x = pm.MvNormal("x", np.zeros(3), np.minimum.outer(*[np.arange(1.0, 4)] * 2))
        pm.Normal("y", x[1], 1, observed=3)
    return model, {"x[2]": stats.norm(2, (1 + 2 / 3 + slip) ** 0.5)}


def single_site(slip):
    with pm.Model() as model:
        pm.MvNormal("x", [0, 0], [[1, 0.8], [0.8, 1]])
    return model, {
        "x[0]": lambda x: stats.norm(0.8 * x[1], 0.6),
        "x[1]": lambda x: stats.norm((0.8 + slip) * x[0], 0.6),
    }


FORMS = [
    *(chain_rule, conditionals, negative_binomial, beta_binomial, change_point, mixture_labels),
    *(wishart, inverse_wishart, normal_inverse_wishart, new_normal, made_distribution, truncated),
    *(mixture, from_sympy, part, single_site),
]


# These take seconds, and go through much the same code as a quicker form.
LONGER = (
    chain_rule,
    single_site,
    beta_binomial,
    mixture_labels,
    inverse_wishart,
    normal_inverse_wishart,
)
# Discrete, enumerated, matrix, new-style and partial claims. The density checks the other forms.
SAMPLED = (negative_binomial, change_point, normal_inverse_wishart, truncated, part)


@pytest.mark.parametrize("form", slow_if(lambda form: form in LONGER, FORMS))
def test_the_density_alone_settles_it(form):
    right, wrong = (bt.check(*form(slip), sample=False) for slip in (0, 0.01))
    assert (right.verdict, right.draws) == ("agree", None), right
    assert (wrong.verdict, wrong.cause) == ("disagree", "mismatch"), wrong
    assert wrong.hints


@pytest.mark.slow
@pytest.mark.parametrize("form", SAMPLED)
def test_a_whole_check_agrees_and_can_be_saved(form, tmp_path):
    result = bt.assert_agrees(*form(0), **QUICK)
    result.save(tmp_path, save_draws=True)
    assert json.loads((tmp_path / "results.json").read_bytes())["verdict"] == "agree"
    assert 'class="finding agree"' in (tmp_path / "index.html").read_text("utf-8")


@pytest.mark.slow
def test_a_predictive_of_counts_is_judged_by_draws():
    with pm.Model() as model:
        p = pm.Dirichlet("p", [1, 2, 3])
        pm.Multinomial("y", 12, p, observed=COUNTS)
        pm.Multinomial("next", 6, p)
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([4, 7, 7], (4, 1500))
    draws = {"p": shares, "next": rng.multinomial(6, shares)}
    for prior, verdict in (([1, 2, 3], "agree"), ([1, 2, 5], "disagree")):
        claim = {"next": stats.dirichlet_multinomial(prior + COUNTS, 6)}
        assert bt.check(model, claim, draws=draws).verdict == verdict
    assert bt.check(model, {"next": lambda p: stats.multinomial(6, p)})


def test_the_wrong_step_of_a_gibbs_sampler_is_named():
    claim = {"mu": mean_given, "v": lambda mu: variance_given(mu, len(Y))}
    result = bt.check(independent_priors(), claim)
    assert [c.name for c in result.checks if c.status == "fail"] == ["density of v | mu"]
    assert "n used for n/2" in result.hints[0]


@pytest.mark.parametrize(
    ("function", "question"),
    [
        (lambda rate: rate**13 * np.exp(-3.5 * rate), "was the logarithm left out?"),
        (lambda rate: 3.5 * rate - 13 * np.log(rate), "log density: is a sign wrong?"),
        (lambda rate: rate**12.3 * np.exp(-3.1 * rate), None),
    ],
)
def test_a_function_that_is_not_a_log_density(function, question):
    hints = " ".join(bt.check(poisson(), {"rate": function}, sample=False).hints)
    assert question in hints if question else "?" not in hints
    assert ("does not die away" in hints) == ("sign" in hints)


@pytest.mark.slow
@pytest.mark.parametrize(("sd", "verdict"), [(0.5**0.5, "agree"), (0.85, "disagree")])
def test_a_part_given_its_neighbour_alone_is_judged_by_draws(sd, verdict):
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("mu"), 3**-0.5, shape=2)
    draws = {k: v.reshape(4, 600, *v.shape[1:]) for k, v in bt.derive(model).sample(2400).items()}
    claim = {"x[0]": lambda x: stats.norm(0.75 * x[1], sd * (7 / 6) ** 0.5)}
    assert bt.check(model, claim, draws=draws).verdict == verdict


def test_without_draws_a_marginal_is_inconclusive():
    result = bt.check(conjugate(), {"mu": stats.t(11, MEAN, 99)}, sample=False)
    assert result.verdict == "inconclusive"
    assert "again without sample=False" in result.hints[0]


@pytest.mark.parametrize(("factor", "verdict"), [(1, "agree"), (1.3, "disagree")])
def test_a_conditional_that_leaves_a_variable_out_is_judged_by_draws(factor, verdict):
    with pm.Model() as model:
        b = pm.Normal("b", pm.Normal("a"), pm.InverseGamma("v", 4, 4) ** 0.5)
        pm.Deterministic("twice", 2 * b)
    draws = {k: v.reshape(4, -1) for k, v in bt.derive(model).sample(4000).items()}
    result = bt.check(model, {"b": lambda a: stats.t(8, a, factor)}, draws=draws)
    assert (result.verdict, result.checks[0].status) == (verdict, "skipped")


@pytest.mark.parametrize("sample", [True, False])
def test_the_evidence_alone(sample):
    prior, posterior = stats.gamma(2, scale=2), stats.gamma(14, scale=1 / 3.5)
    evidence = prior.logpdf(4) + stats.poisson.logpmf(COUNTS, 4).sum() - posterior.logpdf(4)
    assert bt.check(poisson(), log_evidence=evidence, sample=sample)
    assert bt.check(poisson(), log_evidence=evidence + 1e-4, sample=sample).cause == "mismatch"


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ({"mu": lambda variance: stats.norm()}, "'variance' is not .* variable.* v"),
        ({"mu": lambda v: 1 / 0}, "ZeroDivisionError.* at v = "),
        ({"mu": lambda v: stats.norm([0, 1], v)}, r"at v = .*shape \(2,\)"),
        ({"mu": stats.poisson(3)}, "discrete, but mu is continuous"),
        ({"mu[3]": stats.norm()}, "not a part of mu"),
    ],
)
def test_bad_input(claim, message):
    with pytest.raises(ValueError, match=message):
        bt.check(independent_priors(), claim, sample=False)


def within(row, exact):
    return abs(row.value - exact) < 4.5 * row.error < 0.5 * abs(exact)


def test_the_distance_of_an_approximate_claim():
    true, approximate = stats.gamma(14, scale=1 / 3.5), stats.lognorm(0.3, scale=3.7)
    found = bt.check(poisson(), {"rate": approximate}, sample=False).distance()
    assert within(found.loc["mean of rate"], (approximate.mean() - true.mean()) / true.std())
    assert within(found.loc["sd of rate"], approximate.std() / true.std() - 1)
    for name, p, q in (
        ("posterior ‖ claim", true, approximate),
        ("claim ‖ posterior", approximate, true),
    ):
        exact = p.expect(lambda x, p=p, q=q: p.logpdf(x) - q.logpdf(x))
        assert within(found.loc[f"KL({name})"], exact)


def test_the_distance_of_a_marginal():
    true = stats.t(11, MEAN, (SQUARES / 5.5 / 7) ** 0.5)
    approximate = stats.norm(MEAN, 0.7 * true.std())
    draws = {k: v.reshape(4, -1) for k, v in bt.derive(conjugate()).sample(20_000).items()}
    found = bt.check(conjugate(), {"mu": approximate}, draws=draws).distance()
    exact = true.expect(lambda x: true.logpdf(x) - approximate.logpdf(x))
    assert within(found.loc["KL(posterior ‖ claim)"], exact)


def test_the_distance_of_approximate_draws():
    with pm.Model() as model:
        pm.MvNormal("x", [1, 2], [[1, 0.8], [0.8, 1]])
    mean_field = np.random.default_rng(0).normal([1, 2], 0.6, (4, 5000, 2))
    found = bt.check(model, draws={"x": mean_field}).distance()
    assert within(found.loc["sd of x[0]"], -0.4)
    assert within(found.loc["KL(draws ‖ claim)"], -np.log(0.36) / 2)
    assert abs(found.value["mean of x[1]"]) < 4.5 * found.error["mean of x[1]"]
