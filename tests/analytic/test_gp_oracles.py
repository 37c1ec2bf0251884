"""Gaussian processes against scikit-learn, mpmath and their own defining properties."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

from bayestwin import analytic as an

PAIRS = {
    "squared exponential": (an.SquaredExponential(2.3, (0.7, 1.9)), 2.3 * sk.RBF([0.7, 1.9]), 2),
    "Matérn 1/2": (an.Matern12(0.4, 1.7), 0.4 * sk.Matern(1.7, nu=0.5), 1),
    "Matérn 3/2": (an.Matern32(1.6, 0.6), 1.6 * sk.Matern(0.6, nu=1.5), 3),
    "Matérn 5/2": (an.Matern52(3.1, (2.2, 0.8)), 3.1 * sk.Matern([2.2, 0.8], nu=2.5), 2),
    "periodic": (an.Periodic(0.8, 1.4, 2.6), 0.8 * sk.ExpSineSquared(1.4, 2.6), 1),
    "rational": (an.RationalQuadratic(1.9, 0.7, 2.5), 1.9 * sk.RationalQuadratic(0.7, 2.5), 2),
    "sum and product": (
        an.Linear(0.3) + an.Matern32(1.6, 0.6) * an.SquaredExponential(0.5, 4.0),
        0.3 * sk.DotProduct(0, "fixed") + 0.8 * sk.Matern(0.6, nu=1.5) * sk.RBF(4.0),
        2,
    ),
}


def data(inputs=1, rows=15, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(1, 6, (rows, inputs)), rng.normal(4, 1, rows), rng.uniform(0, 8, (7, inputs))


@pytest.mark.parametrize(("ours", "theirs", "inputs"), PAIRS.values(), ids=PAIRS)
def test_matches_scikit_learn(ours, theirs, inputs):
    x, y, new = data(inputs)
    fit = an.fit_gp(x, y, ours, noise_variance=0.07, mean=lambda x: 3 + 0.2 * x[:, 0])
    oracle = GaussianProcessRegressor(theirs, alpha=0.07, optimizer=None).fit(
        x, y - 3 - 0.2 * x[:, 0]
    )
    mean, covariance = oracle.predict(new, return_cov=True)
    for noisy in (False, True):
        joint = fit.predict(new, noisy)
        assert_allclose(joint.mean, mean + 3 + 0.2 * new[:, 0], rtol=0, atol=1e-9)
        assert_allclose(joint.covariance, covariance + noisy * 0.07 * np.eye(7), rtol=0, atol=1e-9)
        assert_allclose(fit.predict_marginals(new, noisy), (joint.mean, joint.sd))
    assert fit.log_evidence == pytest.approx(oracle.log_marginal_likelihood_value_, abs=1e-9)


def test_many_rows_are_factorised_in_blocks_to_the_same_answer():
    x, y, _ = data(rows=1200)
    fit = an.fit_gp(x, y, an.Matern32(1.6, 0.6), noise_variance=0.5)
    oracle = GaussianProcessRegressor(1.6 * sk.Matern(0.6), alpha=0.5, optimizer=None).fit(x, y)
    assert_allclose(fit.predict_marginals(x), oracle.predict(x, return_std=True), rtol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_row_order_rescaling_and_leave_one_out(seed):
    x, y, new = data(2, seed=seed)

    def fit(rows, scale=1.0):
        kernel = an.Matern52(1.7 * scale**2, 1.2)
        return an.fit_gp(
            x[rows], scale * y[rows], kernel, noise_variance=0.2 * scale**2, mean=3 * scale
        )

    plain = fit(slice(None))
    for scale in (1e-6, 1e6):
        other = fit(np.random.default_rng(seed).permutation(len(y)), scale)
        assert_allclose(other.predict(new).mean / scale, plain.predict(new).mean)
        assert_allclose(
            other.predict(new).covariance / scale**2, plain.predict(new).covariance, atol=1e-12
        )
        assert other.log_evidence + len(y) * np.log(scale) == pytest.approx(plain.log_evidence)
    for i, (mean, sd, log_density) in enumerate(zip(*plain.leave_one_out(), strict=True)):
        rest = fit(np.arange(len(y)) != i)
        assert_allclose([mean, sd], np.ravel(rest.predict_marginals(x[[i]], noisy=True)))
        assert log_density == pytest.approx(plain.log_evidence - rest.log_evidence)


def test_a_noise_free_prediction_at_the_data_has_no_variance():
    x, y, _ = data(rows=6)
    at_data = an.fit_gp(x, y, an.Matern32(2.0, 0.8), noise_variance=0).predict(x)
    assert_allclose(at_data.mean, y)
    assert at_data.rank == 0
    assert not at_data.covariance.any()


@pytest.mark.parametrize("jitter", [1e-6, 1e-10])
def test_a_smooth_kernel_stays_positive_and_within_its_stated_error(jitter):
    x, new = np.linspace(0, 5, 20), np.array([0.1, 2.0, 2.6, 5.5])
    fit = an.fit_gp(x, np.sin(x), an.SquaredExponential(), noise_variance=0, jitter=jitter)
    assert np.linalg.eigvalsh(fit.predict(np.linspace(0, 5, 200)).covariance).min() > 0
    with mpmath.workdps(50):
        points = [mpmath.mpf(value) for value in (*x, *new)]
        joint = mpmath.matrix([[mpmath.exp(-((a - b) ** 2) / 2) for a in points] for b in points])
        joint += jitter * mpmath.eye(24)
        gain = joint[20:, :20] * joint[:20, :20] ** -1
        mean = np.array(gain * mpmath.matrix(np.sin(x)), dtype=float)
        covariance = np.array((joint[20:, 20:] - gain * joint[:20, 20:]).tolist(), dtype=float)
    found = fit.predict(new)
    whitened = found.whiten(found.whiten(covariance).T)
    error = max(np.abs(found.scores(mean.reshape(1, 4))).max(), np.abs(whitened - np.eye(4)).max())
    assert error <= found.error < 0.01


def test_a_basis_kernel_is_regression_with_more_weights_than_rows():
    x, y, new = data(rows=4)
    basis = an.FourierBasis(5, 7.3)
    gp = an.fit_gp(x, y, an.BasisKernel(basis, 2.5), noise_variance=0.1)
    regression = an.fit_regression(basis(x), y, noise_variance=0.1, prior_variance=2.5)
    assert_allclose(gp.predict(new).covariance, regression.predict(basis(new)).covariance)
    assert_allclose(gp.predict_marginals(new), regression.predict_marginals(basis(new)))
    assert gp.log_evidence == pytest.approx(regression.log_evidence)


def test_the_prior_is_the_kernel():
    prior = an.gp_prior([0.0, 0.5], an.Periodic(), mean=5.0)
    assert_allclose(prior.mean, 5)
    assert_allclose(prior.covariance, [[1, np.exp(-2)], [np.exp(-2), 1]])
