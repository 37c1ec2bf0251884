"""Each distribution against SciPy, and against what the checks assume of all of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayestwin import analytic as an
from bayestwin.analytic.gp_hyperparameters import fit_gp_hyperparameters
from bayestwin.analytic.height_weight import body_mass_index, rotated
from bayestwin.analytic.normals import Normals
from bayestwin.analytic.student_t_noise import fit_student_t_noise

MEAN, COVARIANCE = np.array([1.0, -2.0]), np.array([[2.0, -0.9], [-0.9, 0.6]])
CORE = an.Gaussian(MEAN, COVARIANCE)
X, Y = np.array([0.0, 1.0, 2.5, 4.0]), np.array([2.2, 2.9, 2.4, 1.1])


def mixture():
    return fit_gp_hyperparameters(X, Y, [1.7, 6.0], mean=2.0, medians=(2.0, 0.8, 0.3), log_sd=0.4)


def skewed(points):
    """The log of a gamma variable, and a Gaussian whose mean follows it; times e³."""
    u, v = points.T
    return 3 + stats.loggamma.logpdf(u, 3.0) + stats.norm.logpdf(v, 2 * u, 0.7)


BUILDERS = {
    "Gaussian": lambda: CORE,
    "singular Gaussian": lambda: CORE.linear([[1, 0], [2, 1], [3, -1]], 5.0),
    "Student t": lambda: an.StudentT(CORE, 3.5),
    "normal-inverse-gamma": lambda: an.NormalInverseGamma(CORE, 2.5, 0.7),
    "quadrature": lambda: an.integrate_density(skewed, [-30, -60], [10, 30], nodes=129),
    "body mass index": lambda: body_mass_index(rotated((1.7, 75), (0.0225, 36), -0.014)),
    "mixture": mixture,
}


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
def test_its_own_draws_have_normal_scores_and_its_marginals(build):
    distribution, count = build(), 20_000
    assert isinstance(distribution, an.Distribution)
    assert distribution.error < 1e-3
    points = distribution.sample(count, np.random.default_rng(0))
    z = distribution.scores(points)
    expected = getattr(distribution, "score_correlation", np.eye(z.shape[1]))
    assert_allclose(z.T @ z / count, expected, atol=5 * np.sqrt(2 / count))
    assert stats.kstest(z, "norm").pvalue.min() > 1e-5
    for i, column in enumerate(points.T):
        assert stats.kstest(column, distribution.marginal(i).cdf).pvalue > 1e-5
    assert stats.kstest(distribution.scores(1.1 * points), "norm").pvalue.min() < 1e-5


def test_densities_match_scipy():
    points = CORE.sample(5, np.random.default_rng(0))
    assert_allclose(CORE.logpdf(points), stats.multivariate_normal.logpdf(points, MEAN, COVARIANCE))
    assert_allclose(
        an.StudentT(CORE, 3.5).logpdf(points),
        stats.multivariate_t.logpdf(points, MEAN, COVARIANCE, 3.5),
    )
    joint = an.NormalInverseGamma(CORE, 2.5, 0.7)
    expected = stats.multivariate_normal.logpdf(points, MEAN, 0.4 * COVARIANCE)
    assert_allclose(
        joint.logpdf(np.c_[points, [0.4] * 5]),
        expected + stats.invgamma.logpdf(0.4, 2.5, scale=0.7),
    )
    assert joint.logpdf(np.array([0.0, 0.0, -1.0])) == -np.inf


def test_a_singular_gaussian_notices_a_point_outside_its_range():
    line = an.Gaussian([1.0, 2.0], [[1.0, 2.0], [2.0, 4.0]])
    inside, outside = line.escape(np.array([[2.0, 4.0], [2.0, 4.01]]))
    assert line.rank == 1
    assert inside < 1 < outside


@pytest.mark.parametrize("nodes", [17, 33, 129])
def test_quadrature_is_as_accurate_as_it_says(nodes):
    grid = an.integrate_density(skewed, [-30, -60], [10, 30], nodes=nodes)
    z = np.linspace(-3.5, 3.5, 15)
    found = grid.marginal(0).score(stats.loggamma.ppf(special.ndtr(z), 3.0))
    assert np.abs(found - z).max() <= grid.error
    assert abs(grid.log_normaliser - 3) <= grid.log_normaliser_error


@pytest.mark.parametrize(
    ("exact", "low", "high"),
    [
        (stats.gamma(14, scale=1 / 3.5), 0, 30),
        (stats.gamma(0.7), 0, 1e4),
        (stats.beta(10.5, 0.8), 0, 1),
        (stats.truncnorm(-2, 9), -2, 9),
        (stats.norm(2000, 0.01), 0, 1e4),
    ],
    ids=["skewed", "a pole", "a pole above", "cut off", "narrow"],
)
def test_a_grid_refines_itself_and_stays_in_its_box(exact, low, high):
    def log_density(points):
        assert ((low <= points) & (points <= high)).all()
        return exact.logpdf(points[:, 0]) + 3

    grid = an.integrate_density(log_density, [low], [high])
    z = np.linspace(-3.5, 3.5, 15)
    assert np.abs(grid.marginal(0).score(exact.ppf(special.ndtr(z))) - z).max() <= grid.error < 1e-3
    assert abs(grid.log_normaliser - 3) <= grid.log_normaliser_error
    assert list(grid.logpdf(np.array([low - 1.0, high + 1.0]))) == [-np.inf] * 2
    assert stats.kstest(grid.sample(2000, np.random.default_rng(0))[:, 0], exact.cdf).pvalue > 1e-5


def test_student_t_noise_tends_to_the_gaussian_posterior():
    design = an.PolynomialBasis(1)(X)
    exact = an.fit_regression(design, Y, noise_variance=0.09, prior_variance=2.5)
    grid = fit_student_t_noise(
        design, Y, degrees_of_freedom=1e8, noise_scale=0.3, prior_variance=2.5
    )
    assert_allclose(grid.mean, exact.posterior.mean, rtol=1e-6)
    assert_allclose(grid.covariance, exact.posterior.covariance, rtol=1e-6)
    assert grid.log_normaliser == pytest.approx(exact.log_evidence, abs=1e-5)


def test_unknown_noise_evidence_and_predictive_are_multivariate_t():
    design = an.PolynomialBasis(5, 0, 4)(X)  # More weights than rows.
    prior = {"prior_variance_ratio": 7.0, "noise_shape": 2.5, "noise_scale": 0.4}
    whole, early = (
        an.fit_unknown_noise(design, Y, **prior),
        an.fit_unknown_noise(design[:2], Y[:2], **prior),
    )
    shape = 0.4 / 2.5 * (7 * design @ design.T + np.eye(4))
    assert whole.log_evidence == pytest.approx(stats.multivariate_t.logpdf(Y, 0 * Y, shape, 5))
    later = early.predict(design[2:], noisy=True).logpdf(Y[2:])
    assert_allclose(later, whole.log_evidence - early.log_evidence)


def test_the_mixture_is_an_ordinary_gp_at_each_setting():
    posterior, setting, f = mixture(), np.array([1.4, 1.1, 0.2]), np.array([2.5, 1.5])
    gp = an.fit_gp(X, Y, an.Matern32(1.1**2, 1.4), noise_variance=0.2**2, mean=2.0)
    log_prior = stats.norm.logpdf(np.log(setting), np.log([2.0, 0.8, 0.3]), 0.4).sum()
    expected = log_prior + gp.log_evidence + gp.predict([1.7, 6.0]).logpdf(f)
    assert_allclose(posterior.logpdf(np.r_[np.log(setting), f]) + posterior.log_evidence, expected)


def test_a_mixture_of_normals_at_each_point_is_scipys():
    weights, means, sds = [0.3, 0.7], np.array([[-2, 5], [1, 1.5]]), np.array([[0.5, 2], [3, 0.2]])
    ours = Normals.mixed([Normals.single(means[:, i], sds[:, i]) for i in (0, 1)], weights)
    for point in (0, 1):
        parts = [stats.Normal(mu=m, sigma=s) for m, s in zip(means[point], sds[point], strict=True)]
        theirs = stats.Mixture(parts, weights=weights)
        found = [ours.mean(), ours.std(), ours.pdf(0.8), ours.cdf(0.8), ours.ppf(0.9)]
        wanted = [theirs.mean(), theirs.standard_deviation(), theirs.pdf(0.8), theirs.cdf(0.8)]
        assert np.array(found)[:, point] == pytest.approx([*wanted, theirs.icdf(0.9)], rel=1e-5)
