"""A model is described in words that a reader can check against the model that they meant."""

import numpy as np
import pymc as pm

from bayestwin.reports.sections import described

X = np.arange(18.0).reshape(6, 3)


def test_a_regression_is_written_out_with_named_parameters():
    with pm.Model(coords={"term": ["a", "b", "c"]}) as model:
        w = pm.MvNormal("w", np.zeros(3), 4 * np.eye(3), dims="term")
        rate = pm.Gamma("rate", 2, 0.25)
        mean = pm.Deterministic("mean", pm.Data("X", X) @ w - (w[0] - rate) / (2 * rate))
        pm.Normal("y", mean + w[1:].sum(), rate, observed=X[:, 0])
        pm.Potential("penalty", -((rate - 1) ** 2))
    assert described(model).splitlines() == [
        "w ~ MvNormal(mu=0, cov=4 * I), for each term",
        "rate ~ Gamma(alpha=2, scale=4)",
        "X = ⟨6 × 3 numbers⟩",
        "mean = X @ w - (w[0] - rate) / (2 * rate)",
        "y ~ Normal(mu=mean + sum(w[1:]), sigma=rate), 6 values, observed",
        "penalty: adds -(rate - 1) ** 2 to the log density",
    ]


def test_a_tall_matrix_is_described_by_its_shape():
    with pm.Model() as model:
        pm.Deterministic("mean", np.arange(2e6).reshape(-1, 2) @ pm.Normal("w", shape=2))
    assert described(model).splitlines()[-1] == "mean = ⟨1000000 × 2 numbers⟩ @ w"


def test_distributions_that_are_built_from_others_show_those():
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=2, transform=pm.distributions.transforms.ordered)
        pm.Censored("c", pm.Normal.dist(mu[0], 2), 0, None)
        pm.Truncated("t", pm.Gamma.dist(3, 0.5), 1, 4)
        pm.NormalMixture("m", [0.3, 0.7], mu, 1)
    assert described(model).splitlines() == [
        "mu ~ Normal(mu=0, sigma=1), 2 values, ordered",
        "c ~ Censored(dist=Normal(mu=mu[0], sigma=2), lower=0, upper=inf)",
        "t ~ Truncated(Gamma(alpha=3, scale=2), lower=1, upper=4)",
        "m ~ Mixture([0.3, 0.7], Normal(mu=mu, sigma=1))",
    ]


def test_an_expression_too_long_to_read_names_what_it_depends_on():
    with pm.Model() as model:
        x = pm.Normal("a") + pm.Normal("b")
        for _ in range(60):
            x = x * x + x
        pm.Normal("y", x)
    assert described(model).splitlines()[-1] == "y ~ Normal(mu=⟨a function of a, b⟩, sigma=1)"
