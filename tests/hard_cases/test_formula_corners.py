"""`check_formula` finds slips that show only for another sign, a zero, a tie, an order or a
size."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from tiers import slow, slow_if

import bayestwin as bt


def regression(X, y):
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("w", shape=X.shape[1]), 1, observed=y)
    return model


def weights(X, y, ridge=1.0):
    precision = X.T @ X + ridge * np.eye(X.shape[1])
    covariance = np.linalg.solve(precision, np.eye(len(precision)))
    return {"w": stats.multivariate_normal(covariance @ X.T @ y, covariance)}


def counts(y):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=y)
    return model


def rate(y, n=None):
    return {"rate": stats.gamma(2 + y.sum(), scale=1 / (1 + (len(y) if n is None else n)))}


def groups(group, y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=3)[group], 1, observed=y)
    return model


def means(group, y):
    precision = 1 + np.bincount(group, minlength=3)
    return {"mu": stats.norm(np.bincount(group, y, 3) / precision, precision**-0.5)}


def coin(k, n):
    with pm.Model() as model:
        pm.Binomial("k", n, pm.Beta("p", 2, 3), observed=k)
    return model


def chance(k, n):
    return {"p": stats.beta(2 + k, 3 + n - k)}


TABLE = {"X": np.random.default_rng(0).uniform(1, 2, (9, 2)), "y": np.linspace(1, 3, 9)}
COUNTS = {"y": np.array([30, 52, 41, 47])}
GROUPS = {"group": np.array([0, 0, 1, 1, 2]), "y": np.array([1.0, 2, 0.5, 3, 1.5])}
SLIPS = {
    "a negative value": (regression, lambda X, y: weights(X, np.abs(y)), TABLE),
    "one row": (regression, lambda X, y: weights(X, y, 1 + (len(y) == 1)), TABLE),
    "other columns": (regression, lambda X, y: weights(X, y, X.shape[1] / 2), TABLE),
    "wide": (regression, lambda X, y: weights(X, y, 1 + (1 < len(X) < X.shape[1])), TABLE),
    "a zero count": (counts, lambda y: rate(y, np.count_nonzero(y)), COUNTS),
    "a tie": (regression, lambda X, y: weights(X, y * len(set(y)) / len(y)), TABLE),
    "unsorted groups": (groups, lambda group, y: means(np.sort(group), y), GROUPS),
    "many successes": (coin, lambda k, n: chance(min(k, n - k), n), {"k": 3, "n": 400}),
}


@pytest.mark.parametrize("slip", slow_if(lambda s: s != "unsorted groups", SLIPS))
def test_a_slip_that_shows_only_in_a_corner(slip):
    model_of, claim_of, example = SLIPS[slip]
    result = bt.check_formula(model_of, claim_of, example, trials=3)
    assert (result.cause, "right at the example" in str(result)) == ("mismatch", True), result
    small = result.counterexample
    assert bt.check(model_of(**small), claim_of(**small), sample=False).cause == "mismatch"


@pytest.mark.parametrize(
    ("model_of", "claim_of", "example", "untried"),
    [
        slow(regression, weights, TABLE, "values at their upper limit:"),
        (counts, rate, COUNTS, "other signs, or other numbers of columns"),
        slow(groups, means, GROUPS, "other numbers of columns"),
    ],
)
def test_a_right_formula_passes_and_says_what_was_not_varied(model_of, claim_of, example, untried):
    result = bt.check_formula(model_of, claim_of, example, trials=3)
    result.assert_agrees()
    assert f"no setting had {untried}" in " ".join(str(result).split()).replace(
        "values at their upper limit, or other numbers", "other numbers"
    )


@pytest.mark.slow
def test_a_formula_need_not_hold_where_there_is_no_posterior():
    def flat(X, y):
        with pm.Model() as model:
            pm.Normal("y", X @ pm.Flat("w", shape=X.shape[1]), 1, observed=y)
        return model

    bt.check_formula(flat, lambda X, y: weights(X, y, 0), TABLE, trials=3).assert_agrees()
    result = bt.check_formula(counts, lambda y: rate(y, len(y) + 0 * int(y[1])), COUNTS, trials=3)
    assert (result.verdict, "had a single row" in result.hints[0]) == ("inconclusive", True)


@pytest.mark.slow
def test_a_correlation_stays_real():
    def model_of(rho, y):
        with pm.Model() as model:
            pm.Normal("y", rho * pm.Normal("x"), (1 - rho**2) ** 0.5, observed=y)
        return model

    def claim_of(rho, y):
        return {"x": stats.norm(rho * y, (1 - rho**2) ** 0.5)}

    bt.check_formula(model_of, claim_of, {"rho": 0.6, "y": 1.3}, trials=10).assert_agrees()
