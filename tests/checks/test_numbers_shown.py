"""The numbers and directions that a result shows, against values worked out here."""

import numpy as np
import pymc as pm
import pytest
from scipy import signal, stats

import bayestwin as bt
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.reports import comparison, conclusions

MEAN, SD, SHAPE = 3.0, 2.5, (4, 4000)
CLAIM = {"x": stats.norm(MEAN, SD)}


def autoregressive(correlation, seed):
    shocks = np.random.default_rng(seed).normal(size=SHAPE)
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], shocks)


@pytest.fixture(scope="module")
def model():
    with pm.Model() as built:
        pm.Normal("x", MEAN, SD)
    return built


@pytest.fixture(scope="module")
def result():
    recorded = {
        "energy": 7 * autoregressive(0.8, 1),
        "diverging": np.arange(16_000).reshape(SHAPE) < 4,
        "reached_max_treedepth": np.arange(16_000).reshape(SHAPE) < 32,
    }
    draws = Draws({"x": MEAN + SD * autoregressive(0.5, 0)}, recorded)
    return bt.assert_agrees(None, CLAIM, draws=draws.to_datatree())


def test_the_diagnostics(result):
    """With correlation ρ, the ESS is N(1 − ρ)/(1 + ρ), and the BFMI is 2(1 − ρ)."""
    values = result.to_frame().value
    assert values["ESS"] == pytest.approx(16_000 / 3, rel=0.35)
    assert values["BFMI"] == pytest.approx(0.4, rel=0.2)
    assert list(values[["divergences", "tree depth"]]) == [4 / 16_000, 32 / 16_000]


def test_the_estimates_and_their_errors(result):
    """The squares have correlation ρ², and the sd's relative error is half the variance's."""
    row, x = result.estimates().loc["x"], result.draws.posterior["x"].values
    assert [row.exact_mean, row.exact_sd] == pytest.approx([MEAN, SD])
    assert [row.sampled_mean, row.sampled_sd] == pytest.approx([x.mean(), x.std()], rel=2e-3)
    errors = SD * np.sqrt([3 / 16_000, 5 / 3 / 2 / 16_000])
    assert [row.mean_error, row.sd_error] == pytest.approx(errors, rel=0.25)


def test_the_reports_table_of_them(result):
    outcome, (row,) = result._outcome, result._rows
    _, table, _ = comparison.against_draws(outcome.sampling, [[row]], outcome.draws, None, "your")
    shown = [float(number) for cell in table.rows[0][1:] for number in cell.split(" ± ")]
    for (exact, sampled, error, off), wanted in (
        (shown[:4], [MEAN, row.sampled_mean, row.mean_error]),
        (shown[4:], [SD, row.sampled_sd, row.sd_error]),
    ):
        assert [exact, sampled, error] == pytest.approx(wanted, abs=error / 10)
        assert off == pytest.approx((wanted[1] - wanted[0]) / wanted[2], abs=0.05)


def test_the_summary_table_gives_each_resolution_its_own_name(result):
    mean, variance, _ = result.resolution.shown
    assert f"{mean} in a mean and {variance} in a variance" in conclusions.headline(result._outcome)


@pytest.mark.parametrize(("change", "said"), [(-0.3, "short by 0.3"), (0.3, "over by 0.3")])
def test_variances_that_are_all_off_by_one_amount(change, said):
    variances = np.array([1, 2.5, 4])
    with pm.Model() as model:
        pm.Normal("x", 0, variances**0.5)
    result = bt.check(model, {"x": stats.norm(0, (variances + change) ** 0.5)}, sample=False)
    assert f"every variance is {said}" in " ".join(result.hints)


@pytest.mark.parametrize(("sign", "word"), [(1, "high"), (-1, "low")])
def test_each_hint_gives_its_size_and_direction(model, sign, word):
    def hints(*arguments, **options):
        return " ".join(bt.check(model, *arguments, **options).hints)

    shifted, scaled = stats.norm(MEAN + sign * 0.7 * SD, SD), stats.norm(MEAN, SD * 3**sign)
    assert f"mean of x is 0.7 sd too {word}" in hints({"x": shifted}, sample=False)
    assert f"variance of x is 9 times too {word}" in hints({"x": scaled}, sample=False)
    assert f"evidence is 0.37 too {word}" in hints(CLAIM, log_evidence=sign * 0.37, sample=False)
    z = stats.zscore(autoregressive(0, 0), axis=None)
    for wrong, said in ((shifted, "mean of x is 0.7 sd"), (scaled, "variance of x is 9 times")):
        draws = {"x": wrong.mean() + wrong.std() * z}
        assert f"{said} too {word}" in hints(CLAIM, draws=draws)


def test_what_weighted_draws_are_worth():
    """Weights of 1 and 3, equally often, leave (1 + 3)² / 2(1 + 9) of the draws' number."""
    log_weights = np.log(np.resize([1, 3], SHAPE))
    result = bt.check(
        None, CLAIM, draws={"x": MEAN + SD * autoregressive(0, 0)}, log_weights=log_weights
    )
    assert "worth 12,800 draws" in result.to_frame().detail["weights"]
