"""What a fit says of its own uncertainty, its degree and its misfit."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayestwin as bt
from bayestwin import analytic as an
from bayestwin.comparisons.catalogue.data import PACE, YEAR
from bayestwin.fitting.fitted import plug_in_coverage

OLYMPIC = pd.DataFrame({"year": YEAR, "pace": PACE})
DECADES = pd.DataFrame({"x": [2000, 2010, 2020, 2030], "y": [1.1, 20.9, 41.1, 60.9]})
ENDS = ["noisy_lower_95", "noisy_upper_95"]


def exactly(table, model="linear", **options):
    return bt.fit(table, *table.columns, model, exact_only=True, **options)


def simulated(rows, curve, sd, seed=0):
    x = np.linspace(1, 3, rows)
    return pd.DataFrame({"x": x, "y": np.random.default_rng(seed).normal(curve(x), sd)})


def test_a_flat_prior_gives_the_least_squares_slope_and_no_evidence():
    fit = exactly(DECADES, prior_variance=np.inf, integrate=False)
    oracle = stats.linregress(DECADES.x, DECADES.y)
    assert list(fit.coefficients.index) == ["intercept", "x"]
    assert list(fit.coefficients["mean"]) == pytest.approx([oracle.intercept, 1.996])
    assert list(fit.coefficients.sd) == pytest.approx([oracle.intercept_stderr, oracle.stderr])
    said = " ".join(fit.notes)
    assert "A flat prior has no evidence" in said
    assert "residual sum of squares over its 2 degrees of freedom" in said
    assert "maximising" not in said


def test_powers_and_several_inputs_are_in_the_datas_units():
    a, b = np.random.default_rng(0).uniform([10, -300], [20, 100], (30, 2)).T
    table = pd.DataFrame({"a": a, "b": b, "y": 3 - 2 * a + 0.5 * b + 0.1 * a**2 + 1e-3 * b**2})
    given = {"degree": 2, "prior_variance": np.inf, "noise_variance": 1, "exact_only": True}
    found = bt.fit(table, ["a", "b"], "y", "polynomial", **given).coefficients["mean"]
    assert dict(found) == pytest.approx(
        {"intercept": 3, "a": -2, "b": 0.5, "a^2": 0.1, "b^2": 1e-3}
    )


def test_integrating_the_noise_gives_the_textbooks_student_t():
    """The prior on log σ² is all but flat, where Student's t is exact."""
    table, new = simulated(10, lambda x: 2 * x, 0.5), 3.5
    fit = exactly(table, prior_variance=np.inf, predict=[new])
    line = stats.linregress(table.x, table.y)
    spread = ((table.x - table.x.mean()) ** 2).sum()
    scale = line.stderr * np.sqrt(1.1 * spread + (new - table.x.mean()) ** 2)
    expected = stats.t.interval(0.95, 8, line.intercept + line.slope * new, scale)
    assert list(fit.predictions.loc[0, ENDS]) == pytest.approx(expected, abs=0.02 * scale)
    slope = fit.coefficients.loc["x", ["lower_95", "upper_95"]]
    assert list(slope) == pytest.approx(
        stats.t.interval(0.95, 8, line.slope, line.stderr), abs=0.02 * line.stderr
    )


def test_integrating_a_trend_is_a_gaussian_process_with_one_more_kernel():
    given = {"variance": 0.4, "lengthscale": 45.0, "noise_variance": 0.04}
    fit = exactly(OLYMPIC, "gp", trend=1, integrate=True, predict=[1950, 2040], **given)
    trend = an.BasisKernel(an.PolynomialBasis(1, 1896, 2012), 100 * PACE.var())
    oracle = an.fit_gp(
        YEAR, PACE, an.Matern32(0.4, 45.0) + trend, noise_variance=0.04, mean=PACE.mean()
    )
    found = fit.predictions[["mean", "noisy_sd"]].T
    np.testing.assert_allclose(found, oracle.predict_marginals([1950, 2040], noisy=True))
    assert fit.exact["log_evidence"] == pytest.approx(oracle.log_evidence)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "polynomial", "prior_variance": 1.0},
        {"model": "gp", "trend": 1, "variance": 0.4, "lengthscale": 45.0},
    ],
    ids=["regression", "gp"],
)
def test_with_every_value_given_the_default_is_the_plug_in_fit(options):
    default, plug_in = (
        exactly(OLYMPIC, noise_variance=0.04, integrate=integrate, predict=[2040], **options)
        for integrate in (None, False)
    )
    pd.testing.assert_frame_equal(default.predictions, plug_in.predictions)


def test_predictions_are_averaged_over_the_degree():
    table, options = simulated(10, np.square, 0.3), {"model": "polynomial", "predict": [3.2]}
    fit = exactly(table, **options)
    shares = {d: p for d, p in enumerate(fit.exact["degree_probabilities"]) if p}
    each = {d: exactly(table, degree=d, **options) for d in shares}
    odds = [np.exp(f.exact["log_evidence"]) / 2 ** max(d - 1, 0) for d, f in each.items()]
    assert len(shares) > 1
    assert list(shares.values()) == pytest.approx(odds / np.sum(odds))
    mean = sum(shares[d] * f.predictions["mean"][0] for d, f in each.items())
    assert fit.predictions["mean"][0] == pytest.approx(mean)


def test_the_coverage_of_an_interval_whose_variance_is_too_small():
    """With a quarter of the variance, a 95% interval reaches only 0.98 true sd each way."""
    assert plug_in_coverage(1e6, 4) == pytest.approx(np.ptp(stats.norm.cdf([-0.98, 0.98])), 1e-4)


def test_the_plug_in_names_the_option_only_where_it_is_needed():
    def warns(table, *model, **options):
        return any("--integrate" in note for note in exactly(table, *model, **options).notes)

    few, many = (simulated(rows, np.sin, 0.1) for rows in (8, 200))
    assert warns(few, integrate=False)
    assert warns(few, "gp", trend=1, integrate=False)
    assert not warns(few)
    assert not warns(few, integrate=False, noise_variance=0.01)
    assert not warns(many, integrate=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"model": "polynomial", "log": True}, {"model": "gp", "trend": 1, "noise_variance": 0.04}],
    ids=["regression", "gp"],
)
def test_the_twin_confirms_what_is_integrated(options):
    coarse = {"mean_resolution": 0.2, "variance_resolution": 0.4}
    fit = bt.fit(OLYMPIC[::2], "year", "pace", **options, **coarse)
    assert fit.verdict == "agree", fit
    assert {"w", "f"} <= set(fit.draws.posterior)
    status = fit.to_frame().status
    for name in ("density of the hyperparameters", "table of predictions", "table of coefficients"):
        assert status[name] == "pass"


def test_auto_keeps_to_a_low_degree_unless_the_data_insist():
    def degree(*table):
        return exactly(simulated(*table), "polynomial", predict=[2]).exact["degree"]

    assert degree(12, lambda x: 2 * x, 0.5) == 1
    assert degree(40, lambda x: 2 * (x - 2) ** 3 - x, 0.1) == 3
    fit = exactly(
        OLYMPIC, "polynomial", prior_variance=1, noise_variance=0.01, x_range=(1892, 2020)
    )
    assert fit.exact["degree"] == 3
    assert "The log evidence is highest at 21, but only by" in " ".join(fit.notes)


def test_a_growing_spread_is_named_and_logs_remove_it():
    logs = simulated(150, lambda x: x, 0.1)
    table = logs.assign(y=np.exp(logs.y))
    plain, logged = (exactly(table, "polynomial", log=log, predict=[2]) for log in (False, True))
    assert "the spread changes with" in plain.notes[-1]
    assert "Try `--log`" in plain.notes[-1]
    assert "No sign of misfit" in logged.notes[-1]
    assert logged.exact["log_evidence"] > plain.exact["log_evidence"]

    ends = exactly(logs, "polynomial", predict=[2]).predictions.loc[0, ENDS]
    assert list(logged.predictions.loc[0, ENDS]) == pytest.approx(np.exp(list(ends)))

    # A plug-in prediction is a single normal, so in y's units it is exactly log-normal.
    tuned = {"model": "polynomial", "integrate": False, "predict": [2]}
    by_hand = exactly(logs, **tuned).predictions.iloc[0]
    row = exactly(table, log=True, **tuned).predictions.iloc[0]
    oracle = stats.lognorm(by_hand.noisy_sd, 0, np.exp(by_hand["mean"]))
    assert list(row[["mean", "noisy_sd", "median", *ENDS]]) == pytest.approx(
        [oracle.mean(), oracle.std(), oracle.median(), *oracle.interval(0.95)]
    )


def test_one_outlier_is_no_change_of_spread_and_logs_are_no_cure_for_a_shrinking_one():
    table = simulated(100, lambda x: 10 * x, 0.1)
    table.loc[95, "y"] += 3
    assert "spread" not in exactly(table).notes[-1]
    assert "spread" not in exactly(simulated(100, np.square, 0.05)).notes[-1], "nor is a bend"
    shrinking = exactly(simulated(100, lambda x: 10 * x, np.linspace(1, 0.1, 100))).notes[-1]
    assert "the spread changes" in shrinking
    assert "--log" not in shrinking


@pytest.mark.slow
def test_airline_passengers(outside_data):
    options = {"trend": 2, "season": "year", "predict": "1961-07-01"}
    table = outside_data / "airline_passengers.csv"
    plain, logged = (
        bt.fit(table, "month", "passengers", "gp", log=log, exact_only=True, **options)
        for log in (False, True)
    )
    assert "the spread changes" in plain.notes[-1]
    assert logged.predictions["median"][0] > 622, "the number in July 1960"
    (answer,) = [note for note in logged.notes if "cover" in note]
    assert "about 95% of new observations, in the forecast too" in answer
    tuned = exactly(pd.read_csv(table), "gp", log=True, integrate=False, trend=2, season="year")
    (answer,) = [note for note in tuned.notes if "cover" in note]
    assert "in the forecast, they may cover only about 79%" in answer


def test_howell_residuals_are_described_as_they_are_plotted(outside_data):
    fit = bt.fit(outside_data / "Howell1.csv", ["weight", "age"], "height", exact_only=True)
    assert "1.35, 0.60 and 0.70" in fit.notes[-1]
    assert "Try `--model polynomial`" in fit.notes[-1]
    assert not any("Degree" in note for note in fit.notes)


@pytest.mark.slow
def test_the_advice_names_a_model_that_removes_the_misfit():
    arch = simulated(60, lambda x: -((x - 2) ** 2), 0.1)
    months = simulated(60, lambda x: x, 0.1).assign(x=pd.date_range("2001", periods=60, freq="MS"))
    months["y"] += np.sin(np.arange(60) * np.pi / 6)
    for table, advice, options in (
        (arch, "--model polynomial", {"model": "polynomial"}),
        (months, "--model gp --trend 1 --season year", {"trend": 1, "season": "year"}),
        (simulated(60, lambda x: np.cos(6 * np.pi * x), 0.1), "--model gp --trend 1", {"trend": 1}),
    ):
        assert f"Try `{advice}` next" in exactly(table).notes[-1]
        assert "Try" not in exactly(table, **{"model": "gp", **options}).notes[-1]
    assert "Try" not in exactly(months.assign(y=simulated(60, lambda x: x, 0.1).y)).notes[-1]


def test_the_page_lists_a_whole_forecast_and_says_what_is_in_logs(tmp_path):
    table = simulated(144, np.exp, 0.1).assign(x=pd.date_range("2001", periods=144, freq="MS"))
    given = {"variance": 1, "lengthscale": 5, "noise_variance": 0.01}
    page = exactly(table, "gp", log=True, **given).save(tmp_path).read_text("utf-8")
    assert all(f"{day:%Y-%m-%d}" in page for day in pd.date_range("2013", periods=28, freq="MS"))
    for part in (">Predictions<", 'href="predictions.csv"', "They are on the log scale"):
        assert part in page


def test_what_could_be_a_spreadsheets_dates_is_mentioned():
    assert "plain numbers" in exactly(DECADES.assign(x=DECADES.x + 42_000)).notes[0]
    weeks = simulated(6, np.sin, 0.1).assign(x=[202050, 202051, 202052, 202101, 202102, 202103])
    assert "a year and its week" in exactly(weeks).notes[0]
    assert "plain numbers" not in exactly(DECADES).notes[0]


@pytest.mark.slow
def test_misfit_leads_and_the_page_has_the_fits_own_numbers(cli, browse, tmp_path):
    table = simulated(60, lambda x: 9 + np.sin(9 * x) * (x > 2), 0.05)
    table.to_csv(tmp_path / "waves.csv", index=False)
    done = cli("fit", "waves.csv", "--x", "x", "--y", "y", "--log", "--quick")
    assert (done.returncode, done.stdout[:15]) == (0, "Signs of misfit")
    assert "misfit (computation agrees)" in done.stdout
    seen = browse(tmp_path / "report" / "index.html", 390)
    assert (seen.faults, seen.page.locator(".agree").count()) == ([], 0)
    assert seen.page.inner_text(".finding").startswith("Signs of misfit")
    own = exactly(table, log=True).exact["log_evidence"]
    assert f"Log evidence of y itself: {own:.8g}." in seen.page.inner_text("main")
    assert "not the fit's own evidence, but that of log y" in seen.page.inner_text("main")


def test_an_average_over_degrees_is_not_called_one_degree():
    table = simulated(12, np.sin, 0.1)
    assert exactly(table, "polynomial").notes[0].startswith("An average of polynomials of degrees")
    assert exactly(table, "polynomial", degree=3).notes[0].startswith("A polynomial of degree 3")


@pytest.mark.slow
def test_the_page_names_the_file_and_has_the_tables(cli, browse, tmp_path):
    months = pd.date_range("2001", periods=30, freq="MS")
    table = simulated(30, lambda x: np.sin(3 * x), 0.1).assign(x=months)
    table.to_csv(tmp_path / "sales.csv", index=False)
    done = cli("fit", "sales.csv", "--x", "x", "--y", "y", "--model", "gp", "--quick")
    assert done.returncode == 0, done.stdout + done.stderr
    seen = browse(tmp_path / "report" / "index.html", 390)
    assert seen.faults == []
    assert seen.page.inner_text("h1").startswith("sales.csv: y against x")
    text = " ".join(seen.page.locator("p, figure").all_inner_texts())
    assert "trend" not in text
    for part in ("predictions.csv", " years, and its", "f[0], x 2001-01-01", "intercept", "97.5%"):
        assert part in text
    (case,) = json.loads((tmp_path / "report" / "results.json").read_bytes())["cases"]
    assert case["coefficients"][0]["term"] == "intercept"


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (DECADES.assign(y=[1, 2, 0, 3]), {"log": True}, "Row 3 of column 'y' has 0.*leave out"),
        (DECADES.assign(x=[1, 1, 2, 3]), {"model": "gp", "noise_variance": 0}, "two values"),
        (DECADES, {"model": "gp", "trend": 10**9}, "too few distinct values.*lower degree"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(ValueError, match=message):
        exactly(table, **options)


@pytest.mark.parametrize(
    ("curve", "options", "said"),
    [
        (lambda x: 2 * x, {}, "fits the data exactly"),
        (np.square, {"model": "polynomial"}, "fits the data exactly"),
        (lambda x: 2 * x, {"model": "gp", "trend": 1}, "fits the data exactly"),
        (np.square, {"model": "gp", "kernel": "rbf"}, "the data show no noise"),
        (np.square, {"model": "gp", "noise_variance": 0}, "Lengthscale: integrated out"),
    ],
)
def test_data_with_no_noise_still_fit(curve, options, said):
    fit = exactly(simulated(15, curve, 0), predict=[2.05], **options)
    assert fit.predictions["mean"][0] == pytest.approx(curve(2.05), abs=0.01)
    assert said in " ".join(fit.notes)


@pytest.mark.parametrize("options", [{}, {"model": "gp", "trend": 1}], ids=["linear", "gp"])
def test_a_given_noise_variance_is_not_asked_for(options):
    table = simulated(15, lambda x: 2 * x if options else 0 * x, 0)
    assert "give `--noise" not in exactly(table, noise_variance=1, **options).notes[-1]


def test_an_outlier_does_not_hide_in_the_noise_that_it_inflates():
    table = simulated(11, lambda x: 2 * x, 0.1)
    assert "No sign of misfit was found. So few rows" in exactly(table).notes[-1]
    table.loc[4, "y"] = -9999
    assert "Check row 5" in exactly(table).notes[-1]


def test_the_order_of_tied_rows_is_no_sign_of_misfit():
    dose = np.repeat([1.0, 2, 3, 4], 30)
    table = pd.DataFrame({"x": dose, "y": np.random.default_rng(0).normal(dose)})
    assert "No sign of misfit" in exactly(table.sort_values(["x", "y"])).notes[-1]


def test_advice_keeps_to_the_rows_that_a_gaussian_process_takes():
    wavy = simulated(6000, lambda x: np.cos(60 * np.pi * x), 0.1)
    assert "on a sample of at most 5,000 rows" in exactly(wavy).notes[-1]
