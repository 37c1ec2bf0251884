"""Every kind of claim, each with a near miss that must fail.

Exact independent draws stand in for a sampler where the sampler is not what is being tested.
"""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayestwin as bt
from bayestwin import analytic
from bayestwin.comparisons.catalogue.data import PACE, olympic_design
from bayestwin.comparisons.checks import decide
from bayestwin.comparisons.density import density_checks

mvn = stats.multivariate_normal
COVARIANCE = np.array([[1.0, 1.2], [1.2, 4.0]])
SHAPE = (4, 12_000)


def density_verdict(model, claim, log_evidence=None):
    return decide(density_checks(model, claim, log_evidence))[0]


def prior(family, *parameters, **options):
    with pm.Model() as model:
        family("x", *parameters, **options)
    return model


FAMILIES = {
    "normal": (
        lambda: prior(pm.Normal, [1, 2], 3),
        stats.norm([1, 2], 3),
        stats.norm([1, 2], [3, 3.2]),
    ),
    "cauchy": (lambda: prior(pm.Cauchy, 1, 2), stats.cauchy(1, 2), stats.t(1.2, 1, 2)),
    "t": (lambda: prior(pm.StudentT, 3, mu=1, sigma=2), stats.t(3, 1, 2), stats.t(4, 1, 2)),
    "gamma": (
        lambda: prior(pm.Gamma, 0.3, 2),
        stats.gamma(0.3, scale=0.5),
        stats.gamma(0.33, scale=0.5),
    ),
    "inverse gamma": (
        lambda: prior(pm.InverseGamma, 1.5, 2),
        stats.invgamma(1.5, scale=2),
        stats.invgamma(1.5, scale=2.1),
    ),
    "beta": (lambda: prior(pm.Beta, 0.5, 0.5), stats.beta(0.5, 0.5), stats.uniform()),
    "uniform": (lambda: prior(pm.Uniform, 2, 5), stats.uniform(2, 3), stats.uniform(2, 2.9)),
    "truncated": (
        lambda: prior(pm.TruncatedNormal, 1, 2, lower=0, upper=4),
        stats.truncnorm(-0.5, 1.5, 1, 2),
        stats.truncnorm(-0.5, 1.7, 1, 2),
    ),
    "von Mises": (
        lambda: prior(pm.VonMises, 2.5, 2),
        stats.vonmises(2, loc=2.5),
        stats.vonmises(2, loc=2.4),
    ),
    "multivariate t": (
        lambda: prior(pm.MvStudentT, 3, mu=np.ones(2), scale=COVARIANCE),
        stats.multivariate_t(np.ones(2), COVARIANCE, 3),
        stats.multivariate_t(np.ones(2), COVARIANCE, 4),
    ),
    "dirichlet": (
        lambda: prior(pm.Dirichlet, [2, 3, 4.0]),
        stats.dirichlet([2, 3, 4]),
        stats.dirichlet([2, 3, 4.3]),
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_scipy_families_by_density_and_by_draws(family):
    build, right, wrong = FAMILIES[family]
    size = (*SHAPE, 2) if family == "normal" else SHAPE
    draws = {"x": right.rvs(size=size, random_state=np.random.default_rng(0))}
    result = bt.assert_agrees(build(), {"x": right}, draws=draws, log_evidence=0.0)
    assert result.to_frame().status[["density of x", "log evidence"]].eq("pass").all()
    assert density_verdict(build(), {"x": wrong}) == "disagree"
    missed = bt.check(None, {"x": wrong}, draws=draws)
    assert (missed.cause, bool(missed.hints)) == ("unknown", True)


def test_a_support_that_is_too_small_is_caught_without_draws():
    assert density_verdict(prior(pm.Normal), {"x": stats.truncnorm(-3.5, 3.5)}) == "disagree"
    assert density_verdict(prior(pm.Normal), {"x": stats.halfnorm()}) == "disagree"
    assert density_verdict(prior(pm.HalfNormal), {"x": stats.norm()}) == "disagree"


def test_marginals_of_a_correlated_posterior_claim_no_independence():
    with pm.Model() as model:
        a = pm.Normal("a")
        pm.Normal("b", a, 1)
    assert density_verdict(model, {"a": stats.norm(), "b": stats.norm(0, 2**0.5)}) == "agree"
    assert density_verdict(model, {"a": stats.norm(), "b": stats.norm(0, 1)}) == "disagree"
    assert density_verdict(model, {("b", "a"): mvn([0, 0], [[2, 1], [1, 1]])}) == "agree"
    assert density_verdict(model, {("b", "a"): mvn([0, 0], [[2, 0], [0, 1]])}) == "disagree"


def test_where_no_density_exists_the_draws_decide_and_the_result_says_so():
    model = prior(pm.Dirichlet, [2, 3, 4.0])
    draws = {"x": np.random.default_rng(0).dirichlet([2, 3, 4], SHAPE)}
    result = bt.assert_agrees(model, {"x": stats.beta([2, 3, 4], [7, 6, 5])}, draws=draws)
    assert result.to_frame().status["density of x"] == "skipped"
    assert "only the draws can test it" in " ".join(str(result).split())
    assert bt.check(model, {"x": stats.beta([2, 3, 4], [7, 6, 6])}, draws=draws).cause == "unknown"


def test_a_prediction_in_the_model_does_not_hide_the_slip():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 3, 2)
        pm.Poisson("count", rate, observed=5)
        pm.Exponential("wait", rate)
    evidence = stats.nbinom.logpmf(5, 3, 2 / 3)
    checks = density_checks(model, {"rate": stats.gamma(8, scale=1 / 3)}, evidence)
    assert [check.status for check in checks] == ["pass", "pass"]
    assert density_verdict(model, {"rate": stats.gamma(9, scale=1 / 3)}) == "disagree"


def test_a_singular_predictive_is_tested_in_its_range_and_must_stay_there():
    design = np.vander(np.linspace(-1, 1, 200), 3)
    with pm.Model() as model:
        pm.Deterministic("f", design @ pm.Normal("w", shape=3))
    claim = {"f": mvn(np.zeros(200), design @ design.T, allow_singular=True)}
    rng, coarse = np.random.default_rng(0), {"mean_resolution": 0.2, "variance_resolution": 0.3}
    w = rng.standard_normal((4, 1500, 3))
    result = bt.assert_agrees(model, claim, draws={"w": w}, **coarse)
    assert result.to_frame().status[["density of f", "range of f"]].eq("pass").all()
    leaked = w @ design.T + 0.003 * rng.standard_normal((4, 1500, 200))
    assert bt.check(None, claim, draws={"f": leaked}).to_frame().status["range of f"] == "fail"


@pytest.mark.parametrize(("shift", "factor"), [(1e-3, 1), (-1e-3, 1), (0, 1.001), (0, 0.999)])
def test_a_linear_deterministic_is_wrong_in_either_direction(shift, factor):
    with pm.Model() as model:
        pm.Deterministic("total", pm.Normal("w", shape=2).sum())
    assert density_verdict(model, {"total": analytic.Gaussian([0], [[2]])}) == "agree"
    wrong = analytic.Gaussian([shift], [[2 * factor]])
    assert density_verdict(model, {"total": wrong}) == "disagree"


def test_normal_inverse_gamma_on_the_users_scale():
    design, y = olympic_design(1)[:8], PACE[:8]
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 3, 0.5)
        w = pm.Normal("w", 0, (4 * variance) ** 0.5, shape=2)
        pm.Normal("y", design @ w, variance**0.5, observed=y)

    def fit(noise_shape):
        return analytic.fit_unknown_noise(
            design, y, prior_variance_ratio=4, noise_shape=noise_shape, noise_scale=0.5
        )

    right = {("w", "variance"): fit(3).posterior}
    drawn = fit(3).posterior.sample(12_000, np.random.default_rng(0)).reshape(4, -1, 3)
    draws = {"w": drawn[..., :2], "variance": drawn[..., 2]}
    bt.assert_agrees(model, right, draws=draws, log_evidence=fit(3).log_evidence)
    assert density_verdict(model, {("w", "variance"): fit(3.5).posterior}) == "disagree"

    # Marginals fix no normalising constant, so this evidence is checked by bridge sampling.
    marginals = {"w": fit(3).posterior.weights, "variance": fit(3).posterior.noise_variance}
    for error, status in ((0.0, "pass"), (0.1, "fail")):
        bridged = bt.check(model, marginals, draws=draws, log_evidence=fit(3).log_evidence + error)
        assert bridged.to_frame().status["log evidence by bridge sampling"] == status


def olympic(degree, shift=0.0):
    design = olympic_design(degree)
    with pm.Model() as model:
        pm.Normal("y", design @ pm.Normal("w", shape=degree + 1), 0.1, observed=PACE)
    # As users write it, with an explicit inverse.
    covariance = np.linalg.inv(design.T @ design / 0.01 + np.eye(degree + 1))
    mean = covariance @ design.T @ PACE / 0.01
    mean[0] += shift * covariance[0, 0] ** 0.5
    return model, {"w": mvn(mean, covariance)}


def test_a_mean_off_by_a_hundred_thousandth_of_an_sd_is_a_mismatch_with_its_size():
    model, claim = olympic(2, 1e-5)
    result = bt.check(model, claim, sample=False)
    assert result.cause == "mismatch"
    assert "the mean of w[0] is 1e-05 sd too high" in result.hints[0]
    advised = float(result.hints[-1].rpartition("=")[2].rstrip("."))
    bt.assert_agrees(model, claim, sample=False, tolerance=advised)


def test_a_tiny_mismatch_is_sized_in_other_families_too():
    right = stats.gamma(30)
    result = bt.check(
        prior(pm.Gamma, 30, 1), {"x": stats.gamma(30, 1e-5 * right.std())}, sample=False
    )
    assert result.cause == "mismatch"
    assert "is 1e-05 sd too high" in result.hints[0]


def test_round_off_at_degree_26_is_no_mismatch():
    assert density_verdict(*olympic(26), log_evidence=-25.6223256803) == "agree"


def test_round_off_in_a_large_likelihood_is_no_mismatch():
    with pm.Model() as model:
        pm.Binomial("k", 10**9, pm.Beta("p", 2, 2), observed=3 * 10**8)
    assert density_verdict(model, {"p": stats.beta(3e8 + 2, 7e8 + 2)}) == "agree"
    assert density_verdict(model, {"p": stats.beta(3e8 + 2000, 7e8 + 2)}) == "disagree"


def test_a_dropped_constant_in_the_evidence_is_named():
    model, claim = olympic(2)
    claimed = -36.0799772637 + 27 / 2 * np.log(2 * np.pi)
    result = bt.check(model, claim, sample=False, log_evidence=claimed)
    assert result.cause == "mismatch"
    assert "27 × ½ log 2π" in result.hints[0]


@pytest.mark.parametrize(
    ("right", "wrong", "precision"),
    [
        (stats.beta(10.5, 0.5), stats.beta(10.5, 0.53), np.float32),
        (stats.beta(5, 0.05), stats.beta(5, 0.053), float),
        (stats.gamma(0.001), stats.gamma(0.0011), float),
        (stats.dirichlet([7.1, 3.1, 0.1]), stats.dirichlet([7.1, 3.1, 0.11]), float),
    ],
)
def test_draws_that_round_onto_a_bound(right, wrong, precision):
    draws = {"x": right.rvs(SHAPE, random_state=0).astype(precision)}
    bt.assert_agrees(None, {"x": right}, draws=draws)
    assert bt.check(None, {"x": wrong}, draws=draws).verdict == "disagree"


@pytest.mark.parametrize("size", [1, 8])
def test_a_truncation_far_in_one_tail_is_found(size):
    lower = np.append(-4.5, np.full(size - 1, -50))
    model = prior(pm.TruncatedNormal, 0, 1, lower=lower)
    assert density_verdict(model, {"x": stats.truncnorm(lower, np.inf)}) == "agree"
    assert density_verdict(model, {"x": stats.norm()}) == "disagree"


def test_scipys_normal_inverse_gamma_and_matrix_normal():
    with pm.Model() as model:
        pm.Normal("mu", 1, (pm.InverseGamma("v", 3, 2) / 4) ** 0.5)
        pm.MatrixNormal("m", np.ones((2, 2)), rowcov=COVARIANCE, colcov=np.diag([1.0, 3.0]))
    for weight, columns, verdict in ((4, [1, 3], "agree"), (1 / 4, [3, 1], "disagree")):
        for claim in (
            {("mu", "v"): stats.normal_inverse_gamma(1, weight, 3, 2)},
            {"m": stats.matrix_normal(np.ones((2, 2)), COVARIANCE, np.diag(columns))},
        ):
            assert density_verdict(model, claim) == verdict


@pytest.mark.slow
def test_one_wrong_variance_among_five_hundred_is_named():
    sd = np.where(np.arange(500) == 77, 2.001, 2)
    wrong = bt.check(prior(pm.Normal, 1, 2, shape=500), {"x": stats.norm(1, sd)}, sample=False)
    assert "the variance of x[77] is 0.1% too high" in wrong.hints[0]


def test_single_precision_draws_on_a_simplex():
    claim = stats.dirichlet([2, 3, 4])
    draws = {"x": claim.rvs(SHAPE, random_state=0).astype(np.float32)}
    bt.assert_agrees(prior(pm.Dirichlet, np.array([2.0, 3, 4])), {"x": claim}, draws=draws)


def test_a_kink_far_out_is_not_taken_for_a_line():
    with pm.Model() as model:
        pm.Deterministic("size", abs(pm.Normal("x", 6, 1)))
    assert density_checks(model, {"size": stats.foldnorm(6)})[0].status == "skipped"
