"""`check_approximation`: textbook derivations with their slips, and claims that are awkward."""

import csv

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats
from tiers import slow, slow_if

import bayestwin as bt
from bayestwin import analytic as an
from bayestwin.comparisons.catalogue.data import PACE, YEAR, olympic_design
from generator.approximations import BUILDERS, gaussian, problem, settled

Y = np.array([1.9, -2.4, 0.7, 3.1, -1.2])
QUICK = ("normal", "logistic_by_laplace", "factor_analysis")
# What the hints must say of a slip. They must not say it of the problem's other slips.
HINTS = {
    ("normal", "shape"): "the shape is 12, and should be 12.5",
    ("normal", "variance left out"): "with mu held at its mean",
    ("normal", "rate as scale"): "was a rate used as a scale",
    ("mixture_by_mean_field", "a degree of freedom"): "by exactly +0.5",
    ("mixture_by_mean_field", "weights not averaged"): "with w held at its mean",
    ("relevance", "half dropped"): "the shape is 1.1, and should be 0.6",
    ("logistic_by_laplace", "precision for covariance"): "was a precision used as a covariance",
    ("logistic_by_laplace", "prior left out"): "by 0 in the curvature",
    ("best_gaussian", "Laplace's"): "The claim is Laplace's approximation",
    ("variance_components", "on the log scale"): "scale of log tau",
}


@pytest.mark.parametrize("name", slow_if(lambda name: name not in QUICK, BUILDERS))
def test_a_right_derivation_agrees_and_each_slip_does_not(name):
    bt.check_approximation(**problem(name)).assert_agrees()
    for slip in BUILDERS[name][1]:
        result = bt.check_approximation(**problem(name, slip))
        assert (result.verdict, result.cause) == ("disagree", "mismatch"), slip
        for (own, other), words in HINTS.items():
            assert own != name or (words in " ".join(result.hints)) == (other == slip), result


def test_the_evidence_maximum_of_a_loading():
    with pm.Model() as model:
        mean = pm.HalfFlat("c") * pm.Normal("f", shape=5) + pm.Normal("e", shape=5)
        pm.Normal("y", mean, 0.5, observed=Y)
    assert bt.check_approximation(model, {"c": 1.7123}, "mode").verdict == "agree"
    wrong = bt.check_approximation(model, {"c": 1.72}, "mode")
    assert (wrong.verdict, "should be 1.712" in wrong.hints[0]) == ("disagree", True)


@pytest.mark.slow
def test_tuning_finds_the_evidence_maximum():
    design = olympic_design(2)
    with pm.Model() as regression:
        w = pm.Normal("w", 0, pm.HalfFlat("prior") ** 0.5, shape=3)
        pm.Normal("y", design @ w, pm.HalfFlat("noise") ** 0.5, observed=PACE)
    tuned = an.tune_regression(design, PACE)
    of_regression = {"prior": tuned.prior_variance, "noise": tuned.noise_variance}

    with pm.Model() as gp:
        kernel = pm.HalfFlat("variance") * pm.gp.cov.ExpQuad(1, pm.HalfFlat("lengthscale"))
        covariance = kernel(YEAR[:, None]) + pm.HalfFlat("noise") * np.eye(len(YEAR))
        pm.MvNormal("y", np.full(len(YEAR), 3.5), covariance, observed=PACE)
    fit = an.tune_gp(YEAR, PACE, an.SquaredExponential(1.0, 30.0), mean=3.5).fit
    of_gp = {**fit.kernel.parameters, "noise": fit.noise_variance}

    for model, best in ((regression, of_regression), (gp, of_gp)):
        bt.check_approximation(model, best, "mode").assert_agrees()
        moved = best | {"noise": 1.01 * best["noise"]}
        assert bt.check_approximation(model, moved, "mode").verdict == "disagree"


def one_number(prior, likelihood):
    with pm.Model() as model:
        likelihood(prior())
    return model


def two_modes():
    return one_number(lambda: pm.Normal("x", 0, 3), lambda x: pm.Normal("y", x**2, 1, observed=4))


def no_successes():
    return one_number(lambda: pm.Beta("x", 1, 1), lambda x: pm.Binomial("y", 5, x, observed=0))


def lasso():
    return one_number(lambda: pm.Laplace("x", 0, 1), lambda x: pm.Normal("y", x, 1, observed=0.5))


def counts():
    return one_number(lambda: pm.Gamma("x", 2, 1), lambda x: pm.Poisson("y", x, observed=[3, 1]))


@pytest.mark.parametrize(
    ("build", "x", "verdict", "words"),
    [
        slow(two_modes, np.sqrt(4 - 1 / 18), "agree", "a mode"),
        (two_modes, 0.0, "disagree", "is a minimum"),
        (no_successes, 0.0, "agree", "a mode"),
        slow(no_successes, 0.1, "disagree", "rises towards lower x"),
        slow(lasso, 0.0, "agree", "a mode"),
        slow(lasso, 0.25, "disagree", "should be"),
        slow(counts, 5 / 3, "agree", "a mode"),
        (counts, 2.0, "disagree", "scale of log x"),
    ],
)
def test_modes_of_one_number(build, x, verdict, words):
    result = bt.check_approximation(build(), {"x": x}, "mode")
    assert (result.verdict, words in str(result)) == (verdict, True), result


def test_a_saddle_is_told_apart():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a") * pm.Normal("b"), observed=4.0)
    result = bt.check_approximation(model, {"a": 0.0, "b": 0.0}, "mode")
    assert (result.verdict, "saddle" in result.hints[0]) == ("disagree", True)


def correlated():
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 2), pm.Normal("b", 0, 2)
        pm.Normal("y", a + b, 0.5, observed=1.0)
    return model


def coordinate_ascent(sweeps):
    a = b = 0.0
    for _ in range(sweeps):
        a = 4 * (1 - b) / 4.25
        b = 4 * (1 - a) / 4.25
    return {"a": stats.norm(a, 4.25**-0.5), "b": stats.norm(b, 4.25**-0.5)}


@pytest.mark.slow
def test_an_iteration_that_stopped_early_is_told_so_and_a_pass_says_how_good_it_is():
    early = bt.check_approximation(correlated(), coordinate_ascent(10), "variational")
    assert (early.verdict, "converged" in str(early)) == ("disagree", True)
    right = bt.check_approximation(correlated(), coordinate_ascent(500), "variational")
    assert right.verdict == "agree"
    assert f"Its sds are {np.sqrt(1 - (4 / 4.25) ** 2):.2f} times the posterior's" in str(right)


@pytest.mark.slow
def test_an_expectation_that_does_not_exist_is_inconclusive():
    model = one_number(lambda: pm.Normal("x"), lambda x: pm.Normal("y", x, observed=1.0))
    claim = {"x": stats.cauchy(0.5, 0.7)}
    assert bt.check_approximation(model, claim, "variational").verdict == "inconclusive"


@pytest.mark.slow
def test_a_step_of_em_for_student_t_noise():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), tau=pm.Gamma("u", 2, 2, shape=5), observed=Y)
    weights = 5 / (4 + (Y - 1) ** 2)
    for new, verdict in ((weights @ Y / weights.sum(), "agree"), (Y.mean(), "disagree")):
        assert bt.check_approximation(model, {"mu": new}, "em", {"mu": 1.0}).verdict == verdict


NORMAL = stats.norm()
SINGULAR = stats.multivariate_normal([0, 0], np.ones((2, 2)), allow_singular=True)


@pytest.mark.parametrize(
    ("claim", "method", "words"),
    [
        (
            {"a": NORMAL, ("a", "b"): gaussian(np.zeros(2), np.eye(2))},
            "variational",
            "More than one factor",
        ),
        ({"a": NORMAL}, "variational", r"\bb\b"),
        ({("a", "b"): SINGULAR}, "laplace", "positive definite"),
        ({"a": 0.0}, "newton", "choose from mode, laplace"),
        ({"a": 0.0}, "em", "given="),
    ],
)
def test_a_claim_that_cannot_be_used(claim, method, words):
    with pytest.raises(ValueError, match=words):
        bt.check_approximation(correlated(), claim, method)


def test_a_discrete_variable_has_no_mode_to_check():
    model = one_number(lambda: pm.Poisson("x", 3), lambda x: pm.Normal("y", x, observed=2.0))
    with pytest.raises(ValueError, match="discrete"):
        bt.check_approximation(model, {"x": 2}, "mode")


@pytest.mark.slow
def test_a_formula_whose_slip_hides_at_a_prior_sd_of_one():
    def model_of(y, sd):
        return one_number(lambda: pm.Normal("x", 0, sd), lambda x: pm.Normal("y", x, observed=y))

    def verdict(power):
        def claim_of(y, sd):
            return {"x": y.sum() / (len(y) + sd**-power)}

        return bt.check_formula(model_of, claim_of, {"y": Y, "sd": 1.0}, method="mode").verdict

    assert (verdict(2), verdict(1)) == ("agree", "disagree")


@pytest.mark.slow
def test_a_mixtures_bound_counts_the_entropy_of_its_labels():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.3, shape=5)
        pm.Normal("y", z * pm.Normal("mu", 1, 1), observed=Y)

    def update(r, *_):
        variance = 1 / (1 + r.sum())
        mean = variance * (1 + r @ Y)
        return (
            special.expit(special.logit(0.3) + Y * mean - (mean**2 + variance) / 2),
            mean,
            variance,
        )

    r, mean, variance = settled(update, np.full(5, 0.5), 0, 0)
    claim = {"z": stats.bernoulli(r), "mu": stats.norm(mean, variance**0.5)}
    expected = r @ (stats.norm.logpdf(Y, mean) - variance / 2 + np.log(0.3))
    expected += (1 - r) @ (stats.norm.logpdf(Y) + np.log(0.7))
    expected += stats.norm.logpdf(mean, 1) - variance / 2 + claim["mu"].entropy()
    for bound, verdict in (
        (expected + claim["z"].entropy().sum(), "agree"),
        (expected, "disagree"),
    ):
        assert bt.check_approximation(model, claim, "variational", None, bound).verdict == verdict


KEY = """
import pymc as pm

with pm.Model() as model:
    pm.Poisson("y", pm.Gamma("x", 2, 1), observed=[3, 1])
method, claim = "mode", {"x": 5 / 3}
"""


@pytest.mark.slow
def test_a_file_is_checked_and_answers_are_marked_by_the_keys_method(cli, tmp_path):
    (tmp_path / "key.py").write_text(KEY)
    (tmp_path / "right.py").write_text('claim = {"x": 5 / 3}')
    (tmp_path / "wrong.py").write_text('claim = {"x": 2.0}')
    assert cli("check", "key.py").returncode == 0
    cli("check", "right.py", "wrong.py", "--model", "key.py", "--out", "marks")
    with (tmp_path / "marks" / "marks.csv").open(encoding="utf-8-sig") as file:
        assert [row["verdict"] for row in csv.DictReader(file)] == ["agree", "disagree"]


@pytest.mark.slow
def test_em_counts_missing_rows_as_latent():
    with pm.Model() as model:
        pm.Normal("missing", mu := pm.Flat("mu"), shape=2)
        pm.Normal("y", mu, observed=Y)
    for new, verdict in (((Y.sum() + 2 * 3) / 7, "agree"), (Y.mean(), "disagree")):
        assert bt.check_approximation(model, {"mu": new}, "em", {"mu": 3.0}).verdict == verdict


@pytest.mark.slow
def test_terms_that_are_level_together_are_not_said_to_be_dropped():
    with pm.Model() as model:
        p = pm.Uniform("p")
        pm.Normal("y", pt.stack([pm.Bernoulli(f"z{i}", p) for i in range(5)]), observed=Y)
    shares = special.expit(special.logit(0.7) + Y - 0.5)
    result = bt.check_approximation(model, {"p": shares.sum() / 6}, "em", {"p": 0.7})
    assert (result.verdict, "dropped" in str(result)) == ("disagree", False)
