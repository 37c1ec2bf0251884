"""Formulas that are right near their example, and wrong at other sizes."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayestwin as bt


def uniforms(y, x0):
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("top", 2, x0), observed=y)
    return model


def normals(y, sd):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), sd, observed=y)
    return model


def posterior(total, count, sd):
    precision = 1 + count / sd**2
    return {"mu": stats.norm(total / sd**2 / precision, precision**-0.5)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scale", "verdict"),
    [(lambda y, x0: max(x0, y.max()), "agree"), (lambda y, x0: y.max(), "disagree")],
)
def test_each_side_of_a_maximum_decides_the_answer_once(scale, verdict):
    def claim(y, x0):
        return {"top": stats.pareto(2 + len(y), scale=scale(y, x0))}

    example = {"y": np.array([30.0, 70.0, 50.0]), "x0": 1.0}
    assert bt.check_formula(uniforms, claim, example, trials=3).verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        (lambda y, sd: posterior(y.sum(), len(y), sd), "agree"),
        (lambda y, sd: posterior(y.sum(), len(y) - (len(y) >= 30), sd), "disagree"),
        (lambda y, sd: posterior(y[:100].sum(), len(y), sd), "disagree"),
        (lambda y, sd: posterior(y[: len(y) // 100 * 100 or None].sum(), len(y), sd), "disagree"),
        (lambda y, sd: posterior(y.sum(), len(y), max(sd, 0.1)), "disagree"),
    ],
    ids=["right", "changes from 30 rows", "sums 100 rows", "sums whole hundreds", "floors an sd"],
)
def test_many_rows_and_small_scales(claim, verdict):
    example = {"y": np.array([0.3, 1.2, 2.0]), "sd": 2.0}
    assert bt.check_formula(normals, claim, example, trials=3).verdict == verdict


@pytest.mark.slow
def test_the_dirichlet_categorical_formula():
    def model_of(y, alpha):
        with pm.Model() as model:
            pm.Categorical("y", pm.Dirichlet("p", alpha), observed=y)
        return model

    def claim_of(y, alpha):
        return {"p": stats.dirichlet(alpha + np.bincount(y, minlength=len(alpha)))}

    example = {"y": np.array([0, 2, 1, 2, 2]), "alpha": np.array([1.0, 2.0, 0.5])}
    assert bt.check_formula(model_of, claim_of, example, trials=3).verdict == "agree"
    with pytest.raises(ValueError, match="only one value"):
        bt.derive(model_of(np.array([0]), np.ones(1)))


@pytest.mark.slow
def test_round_off_in_a_right_formula_is_no_slip():
    def model_of(x, y, t, s):
        with pm.Model() as model:
            pm.Normal("y", x @ pm.Normal("w", 0, t, shape=x.shape[1]), s, observed=y)
        return model

    def claim_of(x, y, t, s):
        gain = t**2 * x.T @ np.linalg.inv(t**2 * x @ x.T + s**2 * np.eye(len(y)))
        covariance = t**2 * (np.eye(x.shape[1]) - gain @ x)
        return {"w": stats.multivariate_normal(gain @ y, (covariance + covariance.T) / 2)}

    x = np.array([[1, 0.3], [0.4, 2.0], [-1, 0.5], [2, 1.1]])
    example = {"x": x, "y": np.array([0.3, 1.2, -0.4, 2.0]), "t": 1.5, "s": 0.5}
    assert bt.check_formula(model_of, claim_of, example, trials=3).verdict == "agree"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_round_off_that_the_last_bits_do_not_move(seed):
    """In a Kalman filter with little noise, 1 − gain has few digits."""

    def model_of(y, sd, prior_sd):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu", 0, prior_sd), sd, observed=y)
        return model

    def filtered(y, sd, prior_sd):
        mean, variance, evidence = 0, prior_sd**2, 0
        for value in y:
            total = variance + sd**2
            evidence -= (np.log(2 * np.pi * total) + (value - mean) ** 2 / total) / 2
            gain = variance / total
            mean, variance = mean + gain * (value - mean), variance * (1 - gain)
        return {"mu": stats.norm(mean, variance**0.5)}, evidence

    example = {"y": np.array([1.2, -0.4, 2.2, 0.7]), "sd": 0.8, "prior_sd": 2.0}
    assert bt.check_formula(model_of, filtered, example, trials=3, seed=seed).verdict == "agree"


@pytest.mark.slow
def test_angles_are_taken_round_to_the_far_side():
    def model_of(y, k):
        with pm.Model() as model:
            pm.VonMises("y", pm.VonMises("mu", 0, 0.5), k, observed=y)
        return model

    def claim_of(y, k):
        z = 0.5 + k * np.exp(1j * y).sum()
        return {"mu": stats.vonmises(abs(z), np.arctan(z.imag / z.real))}

    result = bt.check_formula(model_of, claim_of, {"y": np.array([0.2, 0.1]), "k": 2.0}, trials=3)
    assert result.verdict == "disagree"


@pytest.mark.slow
def test_counts_are_taken_past_a_small_integer_type():
    def model_of(y):
        with pm.Model() as model:
            pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=y)
        return model

    def claim_of(y):
        return {"rate": stats.gamma(2 + int(y.sum()) % 2**16, scale=1 / (1 + len(y)))}

    result = bt.check_formula(model_of, claim_of, {"y": np.array([3, 0, 7, 2])}, trials=3)
    assert result.verdict == "disagree"


@pytest.mark.slow
def test_censoring_at_a_negative_time_is_not_held_against_a_formula():
    def model_of(t, c):
        with pm.Model() as model:
            lifetime = pm.Exponential.dist(pm.Gamma("rate", 2, 1.5))
            pm.Censored("y", lifetime, None, c, observed=np.minimum(t, c))
        return model

    def claim_of(t, c):
        return {"rate": stats.gamma(2 + (t < c).sum(), scale=1 / (1.5 + np.minimum(t, c).sum()))}

    example = {"t": np.array([1.2, 3.4, 0.5, 2.2]), "c": 3.0}
    assert bt.check_formula(model_of, claim_of, example, trials=3).verdict == "agree"
