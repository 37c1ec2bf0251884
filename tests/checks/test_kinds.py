"""What the checks ask of each kind of claim, against SciPy's own draws and densities."""

import numpy as np
import pytest
from scipy import stats

from bayestwin.comparisons.claims.kinds.wishart import Wishart
from bayestwin.comparisons.claims.parsing import Variables, parse

COUNT, STANDARD_ERRORS = 4000, 5
SCALE = np.array([[2.0, 0.6], [0.6, 0.5]])
KINDS = {
    "normal": stats.multivariate_normal([1, -2], SCALE),
    "t": stats.multivariate_t([1, -2], SCALE, 14),
    "matrix normal": stats.matrix_normal(np.arange(6).reshape(2, 3), SCALE, np.eye(3) + 0.5),
    "dirichlet": stats.dirichlet([2, 3, 6]),
    "wishart": stats.wishart(5, SCALE),
    "inverse wishart": stats.invwishart(20, SCALE),
    "multinomial": stats.multinomial(9, [0.2, 0.3, 0.5]),
    "gamma": stats.gamma(3, scale=2),
    "poisson": stats.poisson(4),
}


def assert_averages(values, expected):
    """Wherever something is claimed."""
    gaps = np.abs(values.mean(axis=0) - expected)
    allowed = STANDARD_ERRORS * stats.sem(values) + 1e-12
    assert (gaps <= allowed)[~np.isnan(expected + np.zeros_like(gaps))].all(), (
        values.mean(axis=0),
        expected,
    )


def products(rows):
    return rows[:, :, None] * rows[:, None]


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_has_scipys_density_moments_and_draws(kind):
    given, rng = KINDS[kind], np.random.default_rng(0)
    drawn = given.rvs(COUNT, random_state=rng)
    (entry,) = parse({"x": given}, Variables({"x": drawn.shape[1:]}))
    claimed, rows = entry.distribution, drawn.reshape(COUNT, -1).astype(float)

    log_density = given.logpmf if claimed.discrete else given.logpdf
    assert claimed.logpdf(rows[:5]) == pytest.approx([float(log_density(x)) for x in drawn[:5]])
    mean, covariance = claimed.moments
    assert np.isfinite([mean, np.diag(covariance)]).all()
    for points in (rows, claimed.sample(COUNT, rng)):
        assert_averages(points, mean)
        assert_averages(products(points - mean), covariance)
        scores = claimed.whitened(points)
        assert_averages(scores, 0)
        assert_averages(products(scores), claimed.whitened_correlation)
    if "wishart" not in kind:  # Its marginals are only histograms, for drawing.
        last = claimed.marginal(rows.shape[1] - 1)
        assert [last.mean(), last.std() ** 2] == pytest.approx([mean[-1], covariance[-1, -1]])


def test_a_list_has_the_marginals_of_its_rows_in_turn():
    rows = [stats.dirichlet([2, 3, 6]), stats.dirichlet([5, 1, 1.5])]
    (entry,) = parse({"x": rows}, Variables({"x": (2, 3)}))
    means = [entry.distribution.marginal(i).mean() for i in range(6)]
    assert means == pytest.approx(np.hstack([row.mean() for row in rows]))


@pytest.mark.parametrize("family", [stats.wishart, stats.invwishart])
def test_a_matrix_on_the_edge_is_read_by_one_triangle(family):
    claimed = Wishart(family(4, np.eye(2)))
    definite_below = np.array([[1, 1 + 1e-7], [1 - 1e-7, 1]])
    below, above = claimed.logpdf(np.array([definite_below.ravel(), definite_below.T.ravel()]))
    assert np.isfinite(below)
    assert above == -np.inf
