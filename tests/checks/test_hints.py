"""A hint names a cause only if its repair removes the difference."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayestwin as bt

Y = np.array([1.21, 0.43, 2.92, 1.74, 2.25, 3.16])
N, HALF = len(Y), ((Y - 2) ** 2).sum() / 2


def hints(model, claim, **options):
    result = bt.check(model, claim, **{"sample": "draws" in options} | options)
    print(result)
    assert result.verdict == "disagree"
    return " ".join(result.hints)


def prior(family, *parameters):
    with pm.Model() as model:
        family("x", *parameters)
    return model


@pytest.fixture(scope="module")
def mean():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 1.5, 3), 0.7, observed=Y)
    return model


@pytest.fixture(scope="module")
def variance():
    with pm.Model() as model:
        pm.Normal("y", 2, pm.InverseGamma("v", 3, 2) ** 0.5, observed=Y)
    return model


def normal(total=Y.sum(), n=N, m=1.5):  # noqa: B008
    precision = n / 0.49 + 1 / 9
    return stats.norm((total / 0.49 + m / 9) / precision, precision**-0.5)


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        (normal(total=-Y.sum()), "is a sign wrong?"),
        (normal(total=Y.mean()), "was a mean used for a sum?"),
        (normal(total=N * Y.sum()), "was a sum used for a mean?"),
        (normal(n=N - 1), "was n − 1 used for n?"),
        (normal(m=0), "was the prior mean dropped?"),
        (normal(m=-1.5), "opposite prior mean"),
    ],
)
def test_slips_in_a_normal_mean_are_named_and_near_misses_are_not(mean, wrong, named):
    found = hints(mean, {"mu": wrong})
    assert named in found
    assert found.count("?") == 1
    assert "?" not in hints(mean, {"mu": stats.norm(wrong.mean() + 1e-3, wrong.std())})


@pytest.mark.parametrize(
    ("factor", "named"),
    [((N - 1) / N, "was n used for n − 1?"), (N / (N - 1), "was n − 1 used for n?")],
)
def test_a_variance_with_the_wrong_divisor(mean, factor, named):
    right = normal()
    wrong, near_miss = (
        stats.norm(right.mean(), (x * right.var()) ** 0.5) for x in (factor, factor + 0.01)
    )
    assert named in hints(mean, {"mu": wrong})
    assert named not in hints(mean, {"mu": near_miss})


@pytest.mark.parametrize(
    ("shape", "scale", "named"),
    [
        (3 + N, 2 + HALF, "the shape is 9 where the model's is 6: was n used for n/2?"),
        (3 + (N - 1) / 2, 2 + HALF, "was n − 1 used for n?"),
        (3 + N / 2, HALF, "was the prior's scale dropped?"),
        (3 + N / 2, 2 + 2 * HALF, "was a factor of ½ dropped?"),
        (3 + N / 2, 1 / (2 + HALF), "was a rate used as a scale?"),
    ],
)
def test_slips_in_a_variance_are_named_and_near_misses_are_not(variance, shape, scale, named):
    found = hints(variance, {"v": stats.invgamma(shape, scale=scale)})
    assert named in found
    assert "standard deviation" not in found
    assert f"The model's posterior is v | y ~ InverseGamma(shape=6, scale={2 + HALF:.6g})." in found
    assert "?" not in hints(variance, {"v": stats.invgamma(shape + 0.01, scale=scale)})


def test_a_wrong_variance_is_not_blamed_on_noise():
    x = np.random.default_rng(0).standard_t(8, (4, 20_000))
    for model, claim in ((None, stats.norm()), (prior(pm.Normal), stats.norm())):
        assert "?" not in hints(model, {"x": claim}, draws={"x": x})
    found = hints(prior(pm.StudentT, 8), {"x": stats.t(5)})
    assert "the variance of x is 25% too high" in found
    assert "noise" not in found


def test_a_distribution_with_no_variance_is_described_by_quantiles():
    found = hints(prior(pm.InverseGamma, 2, 4.5), {"x": stats.invgamma(2, scale=1 / 4.5)})
    assert "the median of x is 20.25 times too low" in found


def test_a_variances_distribution_put_on_the_sd():
    with pm.Model() as model:
        pm.Deterministic("sd", pm.InverseGamma("v", 3, 40) ** 0.5)
    claim = stats.invgamma(3, scale=40)
    found = hints(model, {"sd": claim}, draws={"v": claim.rvs((4, 5000), 0)})
    assert "was a variance's distribution put on a standard deviation?" in found
    assert "agrees" not in found


def test_a_slip_in_a_marginal_that_only_draws_can_show_is_named():
    with pm.Model() as model:
        pm.Normal("x", 0, pm.InverseGamma("v", 4, 36) ** 0.5)
    draws = {k: v.reshape(4, -1) for k, v in bt.derive(model).sample(12_000).items()}
    for scale, named in ((9, True), (9.2, False)):
        hints = bt.check(model, {"x": stats.t(8, 0, scale)}, draws=draws).hints
        assert ("variance used as a standard deviation?" in hints[0]) == named


def test_the_largest_difference_comes_first():
    result = bt.check(prior(pm.Beta, 7, 4), {"x": stats.norm(2 / 3, 0.64)}, sample=False)
    sizes = [hint for hint in result.hints if hint.startswith("In your formula")]
    assert "the variance of x is 21.24 times too high" in sizes[0]
    assert "the mean of x is 0.218 sd too high" in sizes[1]


def test_an_asymmetric_covariance():
    claim = {"x": stats.multivariate_normal([0, 0], [[1, 0], [0.8, 0.9]])}
    assert "not symmetric" in hints(prior(pm.MvNormal, np.zeros(2), np.eye(2)), claim)


def test_loc_for_scale():
    assert "did you mean scale=" in hints(prior(pm.Gamma, 14, 3.5), {"x": stats.gamma(14, 1 / 3.5)})
    assert "?" not in hints(prior(pm.Gamma, 14, 3.5), {"x": stats.gamma(14, 1 / 3.4)})


def test_a_gross_error_is_given_in_the_users_units():
    result = bt.check(prior(pm.Normal), {"x": stats.norm(50)}, sample=False)
    assert "the mean of x is 50 sd too high (50, against 0 in the model)" in result.hints[0]
    assert "after removing a constant" in result.checks[0].detail


def test_angles_have_circular_summaries():
    y = np.array([2.9, -3.0, 2.7])
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("mu", 0, 0.5), 2, observed=y)
    total = 0.5 + 2 * np.exp(1j * y).sum()
    kappa, centre = abs(total), np.angle(total)
    draws = {"mu": np.random.default_rng(0).vonmises(centre, kappa, (4, 5000))}
    result = bt.check(model, {"mu": stats.vonmises(kappa, loc=centre + 0.4)}, draws=draws)
    assert "the mean direction of mu is 0.4 radians too high" in result.hints[0]
    row = result.estimates().loc["mu"]
    assert row.sampled_mean == pytest.approx(centre, abs=5 * row.mean_error)
    assert row.sampled_sd == pytest.approx(row.exact_sd, abs=5 * row.sd_error)


def test_terms_of_a_gaussian_evidence(mean):
    covariance = 9 + 0.49 * np.eye(N)
    true = stats.multivariate_normal(np.full(N, 1.5), covariance).logpdf(Y)
    determinant = -np.linalg.slogdet(covariance)[1] / 2
    fit = true - determinant + N * np.log(2 * np.pi) / 2
    for claimed, named in (
        (-true, "It is the opposite of the model's"),
        (true - 2 * determinant, "twice the log determinant term"),
        (true - fit, "the data-fit term"),
    ):
        assert named in hints(mean, {"mu": normal()}, log_evidence=claimed)
        assert "?" not in hints(mean, {"mu": normal()}, log_evidence=claimed + 0.01)
    result = bt.check(mean, {"mu": normal()}, log_evidence=-true, sample=False)
    assert "posterior matches the model's density, but the log evidence" in str(result)


def test_terms_of_a_conjugate_evidence():
    with pm.Model() as model:
        pm.Binomial("k", 9, pm.Beta("p", 2, 3), observed=6)
    claimed = special.betaln(8, 6) - special.betaln(2, 3)
    assert "binomial coefficient" in hints(model, {"p": stats.beta(8, 6)}, log_evidence=claimed)
    assert "binomial coefficient" in hints(model, None, log_evidence=claimed)
    assert "?" not in hints(model, None, log_evidence=claimed + 0.01)
