"""A user's own draws are judged at the resolution that they allow, unless one is asked for."""

import numpy as np
import pymc as pm
import pytest
from scipy import signal, stats

import bayestwin as bt
from bayestwin.cli.options import resolutions
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import findings_in
from bayestwin.comparisons.claims.parsing import Variables, parse
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.moments import RunningMoments
from bayestwin.comparisons.draws.planning import POWER
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.engine import run_case
from bayestwin.comparisons.findings.draws import Identities
from bayestwin.comparisons.settings import CHECK, settings_for

CLAIM = {"x": stats.norm(np.zeros(5))}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def chains(rng, draws=1000, size=5, rho=0.45):
    """Standard normal, with an ESS of about 1,500 in four chains of 1,000."""
    noise = rng.normal(size=(4, draws + 50, size))
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=1)[:, 50:]


def test_an_ordinary_run_agrees_and_says_first_what_it_rules_out(rng):
    result = bt.assert_agrees(None, CLAIM, draws={"x": chains(rng)})
    assert f"a mean off by {result.resolution.shown[0]}" in str(result).splitlines()[0]
    assert 0.1 < result.resolution.mean <= 0.25


def test_a_shifted_mean_disagrees_and_heads_the_table(rng):
    result = bt.check(None, CLAIM, draws={"x": chains(rng) + 0.25 * np.eye(5)[3]})
    assert result.verdict == "disagree"
    lines = str(result).splitlines()
    row = lines[1 + next(i for i, line in enumerate(lines) if "Worst 3 of 5" in line)].split()
    assert (row[0], float(row[2])) == ("x[3]", pytest.approx(0.25, abs=0.1))


@pytest.mark.parametrize("asked", [{"mean_resolution": 0.02}, {"variance_resolution": 0.05}])
def test_a_resolution_that_is_asked_for_is_kept(asked, rng):
    assert bt.check(None, CLAIM, draws={"x": chains(rng)}, **asked).verdict == "inconclusive"


def test_too_few_draws_are_still_inconclusive(rng):
    result = bt.check(None, CLAIM, draws={"x": chains(rng, 150, rho=0)})
    assert result.verdict == "inconclusive"
    assert "0.25 sd and 50%" in " ".join(result.hints)


@pytest.mark.parametrize(("count", "verdict"), [(3, "agree"), (40, "inconclusive")])
def test_a_few_divergences_are_shown_and_many_are_a_doubt(count, verdict, rng):
    diverging = np.arange(4000).reshape(4, 1000) < count
    result = bt.check(
        None, CLAIM, draws=Draws({"x": chains(rng)}, {"diverging": diverging}).to_datatree()
    )
    assert result.verdict == verdict
    assert f"{count} of 4,000 transitions diverged" in str(result)


def test_the_command_line_has_the_same_default_except_for_draws_that_it_made(rng):
    x, case = chains(rng), Case(None, CLAIM)
    usual, quick = (
        settings_for(CHECK, 0, 0.001, *resolutions(flag, None, None), 300) for flag in (False, True)
    )
    assert run_case("own", case, usual, {"x": x}).verdict == "agree"
    assert run_case("own", case, quick, {"x": x}).verdict == "inconclusive"
    assert run_case("marked", case, usual, Draws({"x": x})).verdict == "inconclusive"


def test_short_batches_give_honest_errors(rng):
    x, marginals = chains(rng, size=500), np.where(np.eye(500), 1.0, np.nan)
    tally, usual = RunningMoments(marginals, is_short=True), RunningMoments(marginals)
    tally.add(x)
    usual.add(x)
    assert tally.batches > 2 * usual.batches
    # The variance of the mean of an AR(1) series, in units of that of independent draws.
    # The correction is for the slowest column's τ, so it errs a little on the safe side.
    assert 1 <= tally.tau[tally.part["mean"]].mean() / (1.45 / 0.55) < 1.05


def squares_past_the_limit(x, limit):
    """How many columns' variances the short test would flag, each judged on its own."""
    entries = parse({"x": stats.norm(np.zeros(x.shape[2]))}, Variables({"x": x.shape[2:]}))
    test = MomentTest(entries, 0.001, is_short=True)
    test.add(Draws({"x": x}))
    return (np.abs(test.deviations[test.tally.part["square"]]) > limit(test.tally.batches)).sum()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_variance_off_by_the_stated_resolution_is_caught(sign, rng):
    case, settings = Case(None, CLAIM), settings_for(CHECK, 0, 0.001, None, None, 300)
    right = run_case("right", case, settings, {"x": chains(rng, 500, rho=0.3)}).sampling
    wrong = chains(rng, 500, 600, 0.3) * np.sqrt(1 + sign * right.resolution.variance)
    missed = 600 - squares_past_the_limit(wrong, lambda _: right.limit)
    assert missed <= stats.binom.isf(0.001, 600, 1 - POWER)


def test_right_variances_are_flagged_no_more_often_than_the_rate(rng):
    runs = [chains(rng, 500, 600, 0.6) for _ in range(5)]
    flagged = sum(squares_past_the_limit(x, lambda n: stats.t.isf(0.005, n - 1)) for x in runs)
    assert 0 < flagged <= stats.binom.isf(0.001, 3000, 0.01)


def test_two_chains_usually_rule_out_a_variance_off_by_half(rng):
    """The squares have an ESS of about 1,150, as in `pm.sample()` on a computer with two cores."""
    runs = [chains(rng, rho=0.52)[:2] for _ in range(40)]
    reached = [bt.check(None, CLAIM, draws={"x": x}).resolution.variance <= 0.5 for x in runs]
    assert sum(reached) >= stats.binom.ppf(0.001, 40, 0.95)


def test_with_no_reference_it_says_what_shift_would_have_shown(rng):
    with pm.Model() as model:
        pm.Potential("nothing", 0 * pm.Logistic("w", shape=40).sum())
    w = rng.logistic(size=(4, 1000, 40))
    result = bt.check(model, draws={"w": w})
    (shift,) = (each.shift for each in findings_in(result.checks, Identities))
    assert result.verdict == "inconclusive"
    assert f"a mean shifted by about {shift:.2g} sd" in " ".join(str(result).split())
    w[..., 7] += shift * stats.logistic.std()
    result = bt.check(model, draws={"w": w})
    assert result.verdict == "disagree"
    assert "would have shown" not in str(result)


def test_shares_that_were_saved_to_a_few_decimals_still_sum_to_one(rng):
    with pm.Model() as model:
        pm.Dirichlet("p", [2.0, 3, 4, 5])
    claim = {"p": stats.dirichlet([2, 3, 4, 5])}
    shares = rng.dirichlet([2, 3, 4, 5], (4, 2000))
    bt.check(model, claim, draws={"p": shares.round(4)}).assert_agrees()
    assert bt.check(model, claim, draws={"p": 1.01 * shares.round(4)}).verdict == "disagree"
