"""`bayestwin run --set` and `list CASE`."""

import json

import pytest
from verdicts import of_formula

from bayestwin.comparisons.backends.pymc.state import interpreted
from bayestwin.comparisons.catalogue.cases import CASES, load, parameters_of


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CASES if parameters_of(name)])
def test_both_twins_and_the_prose_follow_each_value_to_the_ends_of_its_range(name):
    def words(case):
        return [case.statement, *case.model_math]

    with interpreted():
        usual = load(name)
    for key, parameter in parameters_of(name).items():
        for end in (parameter.allowed.low, parameter.allowed.high):
            with interpreted():
                case = load(name, **{key: parameter.read(end)})
            assert words(case) != words(usual), (key, end)
            assert of_formula(case)[0] == "agree"


@pytest.mark.slow
def test_a_run_uses_and_records_the_values(cli, tmp_path):
    changes = ["--set", "degree=2", "--set", "noise-variance = 4e-2"]
    assert cli("run", "olympic-polynomial", "--quick", "--seed", 7, *changes).returncode == 0
    saved = json.loads((tmp_path / "report" / "results.json").read_bytes())
    (case,) = saved["cases"]
    assert saved["seed"] == 7
    assert case["parameters"] == {"degree": 2, "prior_variance": 1, "noise_variance": 0.04}
    # From mpmath, at 60 digits.
    weights = [row["exact_mean"] for row in case["estimates"] if row["name"].startswith("w[")]
    assert weights == pytest.approx([3.29401112132, -0.779050789479, 0.668381332186])
    page = (tmp_path / "report" / "index.html").read_text("utf-8")
    assert all(text in page for text in ("of degree 2 ", "σ² = 0.04.", "f[0], year = 1895"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("alpha=2", "Choose from: degree, noise_variance, prior_variance."),
        ("degree=27", "a whole number from 0 to 26"),
        ("degree=2.5", "a whole number"),
        ("prior_variance=0", "a number from 0.0001 to 10000"),
        ("prior_variance=nan", "a number from"),
        ("prior_variance=1,5", "a number from"),
        ("degree", "write NAME=VALUE"),
        ("degree=1 --set degree=2", "once for each name"),
    ],
)
def test_a_bad_setting_is_refused_before_any_work(cli, monkeypatch, change, message):
    monkeypatch.delattr("bayestwin.cli.run.run_cases")
    done = cli("run", "olympic-polynomial", "--set", *change.split())
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_list_shows_the_settings(cli):
    assert "degree=4 " in cli("list", "olympic-polynomial").stdout
    assert "no settings" in cli("list", "ridge-limit").stdout
    assert "Choose from: intercept" in cli("list", "olympic").stderr
