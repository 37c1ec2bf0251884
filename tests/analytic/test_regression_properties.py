"""Regression on random problems, against the textbook's formulas and against itself."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from bayestwin import analytic as an
from bayestwin.analytic.least_squares import least_squares, polynomial_least_squares, ridge
from bayestwin.analytic.validation import leave_p_out_scores

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


@st.composite
def problems(draw, rows=(2, 12), weights=(1, 12)):
    """Uncentred inputs, variances away from 1, and a correlated prior with a mean."""
    n, p = draw(st.integers(*rows)), draw(st.integers(*weights))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    factor = rng.normal(size=(p, p + 2))
    return SimpleNamespace(
        design=rng.normal(1, 2, (n, p)),
        y=rng.normal(3, 2, n),
        noise=10 ** rng.uniform(-2, 1),
        prior=an.Gaussian(rng.normal(size=p), factor @ factor.T),
        new=rng.normal(1, 2, (5, p)),
        rng=rng,
    )


def fit(problem, rows=slice(None), prior=None):
    design, y = problem.design[rows], problem.y[rows]
    return an.fit_regression(design, y, noise_variance=problem.noise, prior=prior or problem.prior)


def assert_same(left, right):
    assert_allclose(left.mean, right.mean, rtol=1e-8, atol=1e-8)
    assert_allclose(left.covariance, right.covariance, rtol=1e-8, atol=1e-8)


@seeded
@given(problems() | problems(rows=(1, 4), weights=(5, 30)))
def test_matches_conditioning_the_joint_gaussian_even_with_more_weights_than_rows(problem):
    phi, prior = problem.design, problem.prior
    marginal = phi @ prior.covariance @ phi.T + problem.noise * np.eye(len(phi))
    gain = np.linalg.solve(marginal, phi @ prior.covariance).T
    mean = prior.mean + gain @ (problem.y - phi @ prior.mean)
    covariance = prior.covariance - gain @ phi @ prior.covariance
    found = fit(problem)
    assert_same(found.posterior, SimpleNamespace(mean=mean, covariance=covariance))
    evidence = stats.multivariate_normal.logpdf(problem.y, phi @ prior.mean, marginal)
    assert found.log_evidence == pytest.approx(evidence, rel=1e-8)


@seeded
@given(problems())
def test_batch_equals_sequential(problem):
    whole, running = fit(problem), fit(problem, slice(1))
    for row, value in zip(problem.design[1:], problem.y[1:], strict=True):
        running = running.update([row], [value])
    assert_same(running.posterior, whole.posterior)
    assert running.log_evidence == pytest.approx(whole.log_evidence)
    assert_allclose(running.leave_one_out(), whole.leave_one_out(), rtol=1e-6)

    first = fit(problem, slice(1))
    second = fit(problem, slice(1, None), prior=first.posterior)
    assert_same(second.posterior, whole.posterior)
    assert first.log_evidence + second.log_evidence == pytest.approx(whole.log_evidence)


@seeded
@given(problems())
def test_row_order_does_not_matter(problem):
    shuffled = fit(problem, problem.rng.permutation(len(problem.y)))
    assert_same(shuffled.posterior, fit(problem).posterior)
    assert shuffled.log_evidence == pytest.approx(fit(problem).log_evidence)


@seeded
@given(problems(), st.sampled_from([1e-9, 1e-3, 1e6]))
def test_rescaling_y_rescales_the_answer(problem, scale):
    eye, plain = np.eye(problem.prior.dimension), fit(problem)
    scaled = an.fit_regression(
        problem.design,
        scale * problem.y,
        noise_variance=scale**2 * problem.noise,
        prior=problem.prior.linear(scale * eye),
    )
    assert_same(scaled.posterior.linear(eye / scale), plain.posterior)
    assert scaled.log_evidence + len(problem.y) * np.log(scale) == pytest.approx(plain.log_evidence)


@seeded
@given(problems(), st.booleans())
def test_predictions_are_positive_semi_definite_and_match_their_marginals(problem, noisy):
    joint = fit(problem).predict(problem.new, noisy)
    eigenvalues = np.linalg.eigvalsh(joint.covariance)
    assert eigenvalues.min() >= noisy * problem.noise - 1e-13 * eigenvalues.max()
    assert joint.rank == (5 if noisy else min(5, problem.prior.dimension))
    assert_allclose(fit(problem).predict_marginals(problem.new, noisy), (joint.mean, joint.sd))


@seeded
@given(problems(), st.sampled_from([1.0, 1e-9]))
def test_leave_one_out_equals_refitting(problem, shrink):
    problem.noise *= shrink  # With little noise and many weights, 1 − h cancels.
    mean, sd, log_density = fit(problem).leave_one_out()
    for i, value in enumerate(problem.y):
        rest = fit(problem, np.arange(len(problem.y)) != i)
        expected = rest.predict(problem.design[[i]], noisy=True)
        assert_allclose([mean[i], sd[i]], [expected.mean[0], expected.sd[0]], rtol=1e-6)
        assert log_density[i] == pytest.approx(expected.marginal(0).logpdf(value), rel=1e-6)


@seeded
@given(problems(rows=(1, 5)))
def test_ridge_and_leave_p_out_identities(problem):
    variances = {"noise_variance": problem.noise, "prior_variance": 3.0}
    found = an.fit_regression(problem.design, problem.y, **variances)
    assert_allclose(ridge(problem.design, problem.y, problem.noise / 3), found.posterior.mean)
    scores = leave_p_out_scores(problem.design, problem.y, **variances)
    assert scores.sum() == pytest.approx(found.log_evidence)


def test_a_singular_prior_holds_a_weight_fixed():
    design, y = np.array([[1.0, 2.0], [1.0, 5.0]]), np.array([4.0, 9.0])
    pinned = an.fit_regression(
        design, y, noise_variance=0.3, prior=an.Gaussian([0, 1.5], np.diag([2.0, 0]))
    )
    alone = an.fit_regression(
        design[:, 0], y - 1.5 * design[:, 1], noise_variance=0.3, prior_variance=2
    )
    assert_same(pinned.posterior, alone.posterior.linear([[1], [0]], [0, 1.5]))
    assert pinned.log_evidence == pytest.approx(alone.log_evidence)


def test_a_flat_prior_gives_least_squares_and_no_evidence():
    x, y = np.array([1.0, 2, 4, 7, 8]), np.array([2.0, 1, 5, 4, 9])
    design = an.PolynomialBasis(2)(x)
    flat = an.fit_regression(design, y, noise_variance=0.3, prior_variance=np.inf)
    assert_allclose(flat.posterior.mean, least_squares(design, y))
    assert_allclose(flat.posterior.covariance @ design.T @ design, 0.3 * np.eye(3), atol=1e-10)
    assert_allclose(flat.predict(design).mean, polynomial_least_squares(x, y, x, degree=2))
    assert flat.log_evidence == -np.inf


def test_a_fit_keeps_its_own_copy_of_the_data():
    design, y = np.array([[1.0], [2.0], [3.0]]), np.array([1.0, 3.0, 2.0])
    found = an.fit_regression(design, y, noise_variance=0.3, prior_variance=2.0)
    before = found.leave_one_out()
    design[:], y[:] = 0, 0
    assert_allclose(found.leave_one_out(), before)


def test_a_million_rows_fit_in_linear_memory():
    rng = np.random.default_rng(0)
    design, truth = an.PolynomialBasis(10)(rng.uniform(-1, 1, 10**6)), rng.normal(size=11)
    y = design @ truth + rng.normal(0, 0.5, len(design))
    tracemalloc.start()
    found = an.tune_regression(design, y).fit
    held_out = found.leave_one_out()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * design.nbytes
    assert np.abs(found.posterior.scores(truth[None])).max() < 5
    assert np.std((y - held_out.mean) / held_out.sd) == pytest.approx(1, abs=0.005)
