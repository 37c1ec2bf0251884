"""`check_formula`: right formulas pass, and slips that hide at the example are found and named."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import linalg, stats
from tiers import slow, slow_if

import bayestwin as bt

MEAN = {"y": [1.2, 0.7, 1.5], "prior_mean": 0.0, "prior_sd": 1.0, "noise_sd": 0.5}


def mean_model(y, prior_mean, prior_sd, noise_sd):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", prior_mean, prior_sd), noise_sd, observed=y)
    return model


def mean_claim(y, prior_mean, prior_sd, noise_sd, n=None):
    precision = prior_sd**-2.0 + (n or len(y)) / noise_sd**2
    mean = (prior_mean / prior_sd**2 + np.sum(y) / noise_sd**2) / precision
    return {"mu": stats.norm(mean, precision**-0.5)}


LINE = {"x": np.array([-1.0, 0, 1]), "y": np.array([0.2, 1.1, 2.3]), "cov": np.eye(2), "sd": 0.3}


def line_model(x, y, cov, sd):
    with pm.Model() as model:
        w = pm.MvNormal("w", np.zeros(2), cov)
        pm.Normal("y", w[0] + w[1] * x, sd, observed=y)
    return model


def line_claim(x, y, cov, sd, gram=lambda g: g):
    design = np.vander(x, 2, True)
    factor = linalg.cho_factor(gram(design.T @ design) / sd**2 + linalg.solve(cov, np.eye(2)))
    mean, covariance = (linalg.cho_solve(factor, b) for b in (design.T @ y / sd**2, np.eye(2)))
    evidence = stats.multivariate_normal(cov=design @ cov @ design.T + sd**2 * np.eye(len(x)))
    return {"w": stats.multivariate_normal(mean, covariance)}, evidence.logpdf(y)


def diagonal(matrix):
    return np.diag(np.diag(matrix))


def test_a_right_formula_passes_with_every_argument_varied(tmp_path):
    seen = []

    def watched(**setting):
        seen.append(setting)
        return line_claim(**setting)

    result = bt.check_formula(line_model, watched, LINE, trials=6)
    assert (result.verdict, result.counterexample) == ("agree", None), result
    assert "settings of x, y, cov, sd passed" in str(result)
    assert len({len(setting["y"]) for setting in seen}) > 3
    assert all(s["cov"][0, 1] and np.linalg.eigvalsh(s["cov"])[0] > 0 < s["sd"] for s in seen[1:])
    result.save(tmp_path)
    assert json.loads((tmp_path / "results.json").read_text("utf-8"))["verdict"] == "agree"


SLIPS = {
    "`prior_sd` is 1": (
        mean_model,
        lambda **s: mean_claim(**s | {"prior_sd": s["prior_sd"] ** 0.5}),
        MEAN | {"prior_sd": 1},
    ),
    "`y` has 3 observations": (mean_model, lambda **s: mean_claim(**s, n=3), MEAN),
    "`cov` is diagonal": (
        line_model,
        lambda **s: line_claim(**s | {"cov": diagonal(s["cov"])}),
        LINE,
    ),
    "`x` has mean 0": (line_model, lambda **s: line_claim(**s, gram=diagonal), LINE),
    "`prior_mean` is 0 and `prior_sd` is 1": (
        mean_model,
        lambda y, noise_sd: mean_claim(y, 0, 1, noise_sd),
        MEAN,
    ),
}


@pytest.mark.parametrize("condition", slow_if(lambda c: c != "`prior_sd` is 1", SLIPS))
def test_a_slip_that_hides_at_the_example(condition):
    model_of, claim_of, example = SLIPS[condition]
    result = bt.check_formula(model_of, claim_of, example)
    assert (result.verdict, result.cause) == ("disagree", "mismatch")
    assert f"right only when {condition}:" in result.hints[0], result
    assert "right at the example" in str(result)
    small = result.counterexample
    assert [type(small[name]) for name in example] == [type(value) for value in example.values()]
    assert len(small["y"]) <= 3


@pytest.mark.slow
def test_no_condition_is_named_for_a_formula_that_is_always_wrong(tmp_path):
    def claim_of(**setting):
        right = mean_claim(**setting)["mu"]
        return {"mu": stats.norm(right.mean() + 0.3, right.std())}

    result = bt.check_formula(mean_model, claim_of, MEAN)
    assert (result.verdict, "only when" in str(result)) == ("disagree", False)
    assert bt.check(
        mean_model(**result.counterexample), claim_of(**result.counterexample), sample=False
    ).cause
    assert "counterexample" in result.save(tmp_path).read_text("utf-8")


def binomial(k, trials, a, b):
    with pm.Model() as model:
        pm.Binomial("k", trials, pm.Beta("p", a, b), observed=k)
    return model


@pytest.mark.parametrize(
    "example",
    [
        {"k": 6, "trials": 9, "a": 1, "b": 1},
        slow({"k": 6.0, "trials": 9.0, "a": 0.5, "b": 1.0}),
        slow({"k": pd.Series([6, 0, 3]), "trials": (9, 2, 3), "a": 3, "b": np.float32(2)}),
    ],
)
def test_counts_stay_valid(example):
    def claim_of(k, trials, a, b):
        return {"p": stats.beta(a + np.sum(k), float(b) + np.sum(np.subtract(trials, k)))}

    result = bt.check_formula(binomial, claim_of, example, trials=5)
    assert result.verdict == "agree", result
    assert "settings of k, trials, a, b" in str(result)
    assert result.to_frame().value["settings"] <= 3


@pytest.mark.slow
def test_exchanged_arguments_are_named_with_no_coincidence():
    def claim_of(k, trials, a, b):
        return {"p": stats.beta(b + sum(k), a + len(k) * trials - sum(k))}

    result = bt.check_formula(binomial, claim_of, {"k": [1, 0, 1], "trials": 1, "a": 2, "b": 2})
    assert "right only when `a` equals `b`:" in result.hints[0]
    assert "n/2" not in str(result)


@pytest.mark.slow
def test_a_bound_is_not_guessed_from_a_coincidence():
    def coin(y, a, b):
        with pm.Model() as model:
            pm.Bernoulli("y", pm.Beta("p", a, b), observed=y)
        return model

    def claim_of(y, a, b):
        return {"p": stats.beta(b + sum(y), a + len(y) - sum(y))}

    result = bt.check_formula(coin, claim_of, {"y": pd.Series([1, 0, 1]), "a": 1, "b": 1})
    assert "right only when `a` equals `b`:" in result.hints[0]
    assert result.hints[1].startswith("It fails at y = [")


@pytest.mark.slow
@pytest.mark.parametrize("power", [1, 0.5])
def test_the_items_of_a_dict_are_varied(power):
    def model_of(y, prior):
        return mean_model(y, prior["mean"], prior["sd"], 0.5)

    def claim_of(y, prior):
        return mean_claim(y, prior["mean"], prior["sd"] ** power, 0.5)

    example = {"y": MEAN["y"], "prior": {"mean": 0.0, "sd": 1.0}}
    result = bt.check_formula(model_of, claim_of, example, trials=3)
    if power == 1:
        assert "settings of y, prior['mean'], prior['sd'] passed" in str(result)
    else:
        assert "right only when `prior['sd']` is 1" in result.hints[0]
        assert result.counterexample["prior"]["sd"] != 1
        assert bt.check_formula(model_of, claim_of, example, {"prior['sd']": None}, trials=3)


@pytest.mark.slow
def test_a_length_given_as_an_argument_follows_the_data():
    assert bt.check_formula(mean_model, mean_claim, MEAN | {"n": 3}, trials=3)


def test_settings_that_the_model_refuses_are_counted():
    def narrow(**setting):
        assert setting["noise_sd"] < 1
        return mean_model(**setting)

    vary = {"noise_sd": lambda rng: rng.uniform(0.1, 2), "y": lambda rng: rng.normal(size=7)}
    result = bt.check_formula(narrow, mean_claim, MEAN, vary, trials=8)
    assert (result.verdict, result.to_frame().value["settings"] > 0) == ("agree", True)
    result = bt.check_formula(narrow, mean_claim, MEAN, {"noise_sd": lambda rng: 5}, trials=8)
    assert (result.verdict, "vary=" in result.hints[0]) == ("inconclusive", True)


@pytest.mark.slow
@pytest.mark.parametrize(("power", "verdict"), [(1, "agree"), (2, "disagree")])
def test_a_marginal_is_judged_by_exact_draws(power, verdict):
    def model_of(y, a, b):
        with pm.Model() as model:
            v = pm.InverseGamma("v", a, b)
            pm.Normal("y", pm.Normal("mu", 0, v**0.5), v**0.5, observed=y)
        return model

    def claim_of(y, a, b):
        count, shape = len(y) + 1, a + len(y) / 2
        scale = b**power + (y @ y - y.sum() ** 2 / count) / 2
        return {"mu": stats.t(2 * shape, y.sum() / count, (scale / shape / count) ** 0.5)}

    result = bt.check_formula(
        model_of, claim_of, {"y": np.array([0.3, -0.2]), "a": 3, "b": 1}, trials=2
    )
    assert (result.verdict, result.resolution is not None) == (verdict, True), result


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"claim_of": lambda y, **s: mean_claim(np.reshape(y, 3), **s)},
            "raised ValueError.* at y = ",
        ),
        ({"claim_of": lambda y: {"mu": stats.norm(y)}}, r"At y = .*shape \(3,\)"),
        ({"claim_of": lambda y: None}, "returned None"),
        ({"model_of": lambda **s: None}, "return model"),
        ({"example": MEAN | {"noise_sd": -1}}, "cannot start"),
        ({"example": MEAN | {"typo": 1}}, "Neither function takes 'typo'"),
        ({"vary": {"sd": abs}}, "vary names 'sd': choose from y"),
        ({"vary": {"y": 3}}, "give a function"),
        ({"vary": {"y": lambda: 3}}, r"vary\['y'\] raised"),
        ({"trials": 0}, "trials is 0"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        bt.check_formula(
            **{"model_of": mean_model, "claim_of": mean_claim, "example": MEAN} | change
        )


def test_a_slip_in_a_formula_is_named_by_its_repair():
    def with_a_variance(y, prior_mean, prior_sd, noise_sd):
        return mean_claim(y, prior_mean, prior_sd**0.5, noise_sd)

    result = bt.check_formula(mean_model, with_a_variance, MEAN, trials=3)
    assert result.to_frame().status["density of mu"] == "fail"
    causes = [hint for hint in result.hints if hint.endswith("?")]
    assert len(causes) == 1, result
    assert "variance" in causes[0]
