import json

import numpy as np
import pandas as pd
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from tiers import slow

import bayestwin as bt
from bayestwin.analytic.regression import Regression
from bayestwin.comparisons.catalogue.data import PACE, YEAR

OLYMPIC = pd.DataFrame({"year": YEAR, "pace": PACE})
COARSE = {"mean_resolution": 0.1, "variance_resolution": 0.2}
LECTURE = "--model polynomial --prior-variance 1 --noise-variance 0.04 --x-range 1892 2020"


@pytest.fixture
def olympic(tmp_path):
    pd.concat([OLYMPIC, pd.DataFrame({"year": [1916]})]).to_csv(
        tmp_path / "olympic.csv", index=False
    )
    return ["fit", "olympic.csv", "--x", "Year", "--y", "2"]


def monthly(months=96):
    month = np.arange(months)
    wobble = np.random.default_rng(0).normal(0, 0.2, months)
    sales = 100 + month + 10 * np.sin(2 * np.pi * month / 12) + wobble
    return pd.DataFrame({"month": pd.date_range("2001", periods=months, freq="MS"), "sales": sales})


def test_the_lectures_numbers_from_a_file(cli, olympic, browse, tmp_path):
    done = cli(*olympic, *LECTURE.split(), "--degree", "auto", "--predict", "2016,2020", "--quick")
    assert done.returncode == 0, done.stdout + done.stderr
    (case,) = json.loads((tmp_path / "report" / "results.json").read_text())["cases"]
    assert (case["verdict"], case["rows"], case["exact"]["degree"]) == ("agree", 27, 2)
    assert case["exact"]["log_evidence"] == pytest.approx(-9.57358494227, abs=1e-9)
    assert case["outlier_rows"] == [4]
    row = pd.read_csv(tmp_path / "report" / "predictions.csv").iloc[0]
    assert [row.year, row["mean"], row.latent_sd] == pytest.approx(
        [2016, 3.15109553642, 0.118283530333], abs=1e-9
    )
    assert row.noisy_sd**2 == pytest.approx(row.latent_sd**2 + 0.04)
    seen = browse(tmp_path / "report" / "index.html", 375)
    assert (seen.requests, seen.broken_images, seen.overflows) == ([], 0, False)
    for text in (done.stdout, seen.page.inner_text("main")):
        assert "1 dropped" in text
        assert "1 of the rows is an outlier" in text


@pytest.mark.parametrize("model", ["polynomial", slow("gp")])
def test_the_scale_of_y_does_not_matter(model):
    def predictions(scale):
        table = OLYMPIC.assign(pace=PACE * scale)
        fit = bt.fit(table, "year", "pace", model, predict=[1950, 2020], exact_only=True)
        return fit.predictions.iloc[:, 1:] / scale

    usual = predictions(1)
    for scale in (1e6, 1e-6):
        np.testing.assert_allclose(predictions(scale), usual, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e6, 1e-6])
def test_the_checks_agree_at_any_scale_of_y(scale):
    bt.fit(OLYMPIC.assign(pace=PACE * scale), "year", "pace", "gp", **COARSE).assert_agrees()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scale", "noise", "options"),
    [
        (1e-9, 1, {}),
        (1, 0, {"model": "gp", "kernel": "squared-exponential"}),
        (1, 0, {"model": "gp", "noise_variance": 0, "predict": [3]}),
    ],
    ids=["tiny units", "no noise to find", "predicting at exact data"],
)
def test_very_narrow_posteriors(scale, noise, options):
    x = np.arange(12)
    y = scale * np.random.default_rng(0).normal(np.sin(x / 2), noise)
    fit = bt.fit(pd.DataFrame({"x": x, "y": y}), "x", "y", **options, **COARSE)
    assert fit.verdict == "agree", fit


def test_given_kernel_values_are_in_the_datas_units():
    given = {"variance": 0.4, "lengthscale": 45.0, "noise_variance": 0.04}
    fit = bt.fit(
        OLYMPIC, "year", "pace", "gp", kernel="matern52", predict=[2016], exact_only=True, **given
    )
    kernel = kernels.ConstantKernel(0.4) * kernels.Matern(45.0, nu=2.5)
    oracle = GaussianProcessRegressor(kernel, alpha=0.04, optimizer=None).fit(
        YEAR[:, None], PACE - PACE.mean()
    )
    mean, sd = oracle.predict([[2016]], return_std=True)
    assert fit.exact["log_evidence"] == pytest.approx(oracle.log_marginal_likelihood_value_)
    assert list(fit.predictions.iloc[0, 1:3]) == pytest.approx([mean[0] + PACE.mean(), sd[0]])
    assert (fit.verdict, fit.hints) == (
        "inconclusive",
        ["The result is unchecked: NUTS was not run."],
    )


@pytest.mark.slow
def test_a_forecast_carries_on_its_trend_and_season_in_dates(tmp_path):
    data, later = monthly().head(72), monthly().tail(24)
    later.month.to_csv(tmp_path / "later.csv", index=False)
    fit = bt.fit(
        data.set_index("month"),
        "month",
        "sales",
        "gp",
        trend=1,
        season=12,
        predict=tmp_path / "later.csv",
        **COARSE,
    )
    assert fit.verdict == "agree"
    assert list(fit.predictions.month) == list(later.month)
    assert np.abs(fit.predictions["mean"] - later.sales.to_numpy()).max() < 1
    saved = fit.save(tmp_path / "out").with_name("predictions.csv")
    assert saved.read_text().splitlines()[1].startswith("2007-01-01,")


@pytest.mark.slow
def test_a_right_computation_of_a_poor_model_is_told_apart():
    fit = bt.fit(monthly(), "month", "sales", "linear", **COARSE)
    assert fit.verdict == "agree"
    assert "some structure is missed" in fit.notes[-1]
    seasonal = bt.fit(monthly(), "month", "sales", "gp", trend=1, season="year", exact_only=True)
    assert "No sign of misfit" in seasonal.notes[-1]
    assert list(seasonal.predictions.month) == list(monthly(96 + 19).month)


@pytest.mark.slow
def test_several_inputs_and_combined_kernels():
    a, b = np.random.default_rng(0).uniform(0, 10, (2, 60))
    data = pd.DataFrame(
        {"a": a, "b": b, "y": 1 + 2 * a - 3 * b + np.random.default_rng(1).normal(0, 0.1, 60)}
    )
    for options in ({"model": "linear"}, {"model": "gp", "kernel": "linear + matern32 * rbf"}):
        fit = bt.fit(data, ["a", "b"], "y", predict=[[5, 2]], **options, **COARSE)
        assert fit.verdict == "agree", fit
        assert fit.predictions["mean"][0] == pytest.approx(5, abs=0.3)


def test_typed_points_follow_the_date_format_but_not_the_decimal_mark():
    options = {"exact_only": True, "date_format": "%d/%m/%Y", "decimal": ","}
    for point in ("01/04/2020", "2020-04-01"):
        fit = bt.fit(monthly(), "month", "sales", predict=[point], **options)
        assert fit.predictions.month[0] == pd.Timestamp("2020-04-01")
    assert bt.fit(OLYMPIC, "year", "pace", predict="2.125", **options).predictions.year[0] == 2.125


def test_names_stay_text(tmp_path):
    x, y = "=SUM(A1)$a^$", "<script>alert(1)</script> $\\frac$"
    page = bt.fit(OLYMPIC.set_axis([x, y], axis=1), x, y, exact_only=True).save(tmp_path)
    assert "<script>alert" not in page.read_text()
    assert (tmp_path / "predictions.csv").read_text().startswith(f"'{x},mean,")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--x", "age"], "There is no column 'age'"),
        (["--noise-variance", -1], "noise_variance is -1"),
        (["--degree", 3], "degree does not apply to the linear model"),
        (["--model", "polynomial", "--degree", "two"], "degree is two"),
        (["--model", "polynomial", "--degree", 10**9], "past the limit"),
        (["--model", "gp", "--kernel", "cubic"], "Choose from: squared-exponential"),
        (["--model", "gp", "--kernel", "periodic"], "give --period"),
        (["--model", "gp", "--season", 500], "longer than the data"),
        (["--predict", "soon"], "'soon'"),
        (["--predict", "absent.csv"], "no file absent.csv"),
        (["--x-range", 5, 1], "give each low a larger high"),
    ],
)
def test_bad_options_exit_with_one_message(cli, olympic, tmp_path, options, message):
    done = cli(*olympic, *options)
    assert (done.returncode, done.stderr.count("Error: ")) == (2, 1)
    assert "Traceback" not in done.stderr
    assert message in done.stderr
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize("integrate", [True, False])
def test_many_rows_are_checked_by_the_twin_without_sampling(integrate, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.uniform(1990, 2020, 25_000)
    table = pd.DataFrame({"x": x, "y": 0.3 * x + rng.normal(size=len(x))})
    result = bt.fit(table, "x", "y", integrate=integrate)
    assert (result.verdict, result.draws) == ("agree", None)

    # Only a further check looks at these, so the slip shows that those still run.
    honest = Regression.leave_one_out
    monkeypatch.setattr(
        Regression,
        "leave_one_out",
        lambda fit: (found := honest(fit))._replace(log_density=found.log_density + 0.01),
    )
    assert bt.fit(table, "x", "y", integrate=integrate).verdict == "disagree"


def test_constant_columns_and_too_many_rows_are_refused():
    with pytest.raises(ValueError, match="'year' is constant"):
        bt.fit(OLYMPIC.assign(year=2000), "year", "pace")
    for model, rows in (("gp", 5001), ("linear", 1_000_001)):
        with pytest.raises(ValueError, match=f"limit (is|of) {rows - 1:,}"):
            bt.fit(pd.DataFrame({"x": np.arange(rows), "y": np.arange(rows) % 7}), "x", "y", model)


# The rows in each, and the options. Those that are hard to compute are checked against NUTS.
OUTSIDE = {
    "Howell1.csv": (544, "--x weight --x age --y height --exact-only"),
    "airline_passengers.csv": (144, "--x month --y passengers --model gp --trend 2 --season year"),
    "co2_mm_mlo.txt": (807, "--x 3 --y 4 --exact-only"),
    "olympicMarathonTimes_2024.csv": (30, "--x 1 --y 2 --exact-only"),
    "nist/filip.csv": (82, "--x x --y y --model polynomial --degree 10"),
    "nist/longley.csv": (16, "--x x1 --x x2 --x x3 --x x4 --x x5 --x x6 --y y"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OUTSIDE)
def test_real_files_fit_as_they_are(cli, outside_data, tmp_path, name):
    rows, options = OUTSIDE[name]
    done = cli("fit", outside_data / name, *options.split(), "--quick")
    assert done.returncode == (3 if "--exact-only" in options else 0), done.stdout + done.stderr
    assert (
        json.loads((tmp_path / "report" / "results.json").read_text())["cases"][0]["rows"] == rows
    )
