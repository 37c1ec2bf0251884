"""The sampling check's error bars, on AR(1) chains whose autocorrelation time is known."""

import numpy as np
import pytest
from scipy import signal, stats

from bayestwin.comparisons.claims.parsing import Variables, parse
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.moments import mean_of
from bayestwin.comparisons.draws.two_samples import TwoSamples
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.calibration.planting import plant

PIECES = parse({"x": stats.multivariate_normal(np.zeros(3))}, Variables({"x": (3,)}))


def autoregressive(rng, correlation, length):
    shocks = rng.standard_normal((4, length, 3))
    shocks[:, 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], shocks, axis=1)


def checked(*runs):
    check = MomentTest(PIECES, 0.001)
    for run in runs:
        check.add(Draws({"x": run}))
    return check


def test_false_alarms_are_no_commoner_than_nominal():
    """benchmarks/verdict.py measures this at the smaller rates."""
    rng = np.random.default_rng(0)
    p = np.array([checked(autoregressive(rng, 0.9, 1000)).p_value for _ in range(200)])
    assert 0 < (p < 0.1).sum() <= stats.binom.isf(1e-4, len(p), 0.1)


@pytest.mark.parametrize("correlation", [-0.5, 0.0, 0.9])
def test_means_and_squares_each_get_their_own_error(correlation):
    rng = np.random.default_rng(0)
    runs = [autoregressive(rng, correlation, length) for length in (1000, 30_000, 69_000)]
    tally = checked(*runs).tally
    slack = 5 * np.sqrt(2 / tally.batches)
    for kind, rho in (("mean", correlation), ("square", correlation**2)):
        assert tally.tau[tally.part[kind]] == pytest.approx((1 + rho) / (1 - rho), rel=slack)
    estimate = mean_of(runs[2][..., 0])
    truth = np.sqrt((1 + correlation) / (1 - correlation) / runs[2][..., 0].size)
    assert estimate.error == pytest.approx(truth, rel=5 / np.sqrt(2 * estimate.degrees_of_freedom))


@pytest.mark.parametrize("kind", ["mean", "variance"])
def test_an_error_of_the_stated_resolution_is_caught(kind):
    rng, missed = np.random.default_rng(0), 0
    for run in range(40):
        values = autoregressive(rng, 0.3, 2000)
        size = getattr(checked(values).resolution, kind)
        missed += checked(plant(PIECES[0], values, kind, size, run % 3)).p_value > 0.001
    assert stats.binomtest(missed, 40, 0.01, "greater").pvalue > 1e-4


@pytest.mark.parametrize(
    ("kind", "size", "name"),
    [
        ("mean", 0.03, "means"),
        ("correlation", 0.03, "covariance"),
        ("tails", 0.1, "tails"),
        ("all", 0.013, "pooled"),
    ],
)
def test_each_check_fails_on_its_own_kind_of_error(kind, size, name):
    values = autoregressive(np.random.default_rng(0), 0.0, 40_000)
    wrong = values * np.sqrt(1 + size) if kind == "all" else plant(PIECES[0], values, kind, size, 1)
    for run, status in ((values, "pass"), (wrong, "fail")):
        found = {
            check.code.partition(".")[0]: check
            for check in checked(run).checks(Settings(), [True], True)
        }
        assert (found[name].status, found[name].cause) == (status, "sampler")


def test_the_planned_length_ignores_the_discrepancy():
    values = autoregressive(np.random.default_rng(0), 0.5, 1000)
    plans = [checked(v).draws_needed(Settings()) for v in (values, 3 * values + 1)]
    assert plans[0] == pytest.approx(plans[1], abs=1)


def test_the_limit_spends_the_rate_on_both_tails_of_every_statistic():
    check = checked(autoregressive(np.random.default_rng(0), 0.0, 1000))
    one_tail = stats.t.sf(check.limit, check.tally.batches - 1)
    assert 2 * one_tail * len(check.deviations) == pytest.approx(0.001)


@pytest.mark.parametrize(
    ("kind", "measure"),
    [
        ("mean", lambda z: z[:, 1].mean()),
        ("variance", lambda z: z[:, 1].var() - 1),
        ("correlation", lambda z: np.corrcoef(z.T)[0, 1]),
    ],
)
def test_a_planted_error_has_the_size_that_was_asked_for(kind, measure):
    z = stats.qmc.MultivariateNormalQMC(np.zeros(3), rng=0).random(4096)
    assert measure(plant(PIECES[0], z, kind, 0.3, 1)) == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(
    ("shift", "factor", "status", "worst"),
    [
        (0, 1, "pass", None),
        (0.2, 1, "fail", ("mean", "second")),
        (0, 0.8, "fail", ("square", "first")),
    ],
)
def test_two_sets_of_draws_say_where_they_differ_and_which_is_higher(shift, factor, status, worst):
    rng = np.random.default_rng(0)
    *pilots, first, second = (autoregressive(rng, 0.3, 2000) for _ in range(4))
    second[..., 1] = shift + factor * second[..., 1]
    test = TwoSamples(pilots, ["a", "b", "c"], 0.001, 0.0, rng)
    test.add(0, first)
    test.add(1, second)
    check, _ = test.checks(Settings(), ["a", "b"])
    assert check.status == status
    if worst:
        assert (check.finding.worst.kind, check.finding.higher) == worst
        assert check.finding.worst.labels == ["b"]
