import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from scipy import stats

import bayestwin
from bayestwin import analytic, comparisons, models
from bayestwin.comparisons.catalogue.cases import load
from bayestwin.comparisons.claims.parsing import Variables, parse
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.calibration.baselines import RULES, alarms
from bayestwin.comparisons.studies.calibration.study import Study, rank_findings
from bayestwin.jobs import resuming

NAME = "overdetermined-line"
SETTINGS = Settings(mean_resolution=0.1, variance_resolution=0.2)
COVARIANCE = np.array([[0.25, 0.1], [0.1, 0.5]])
SMALL = ["calibrate", NAME, "--quick", "--runs", 12, "--power-runs", 2, "--prior-runs", 12]


@pytest.mark.slow
def test_a_study(cli, tmp_path):
    """Dask takes the place of these processes in the same way as in test_compare.py."""
    done = cli(*SMALL, "--workers", 1, "--out", "study")
    assert done.returncode == 0, done.stdout + done.stderr
    (case,) = json.loads((tmp_path / "study" / "results.json").read_text())["cases"]
    assert [check["status"] for check in case["checks"]] == ["pass"] * 7


def test_an_interrupted_study_resumes(monkeypatch, tmp_path):
    jobs, ran = Study(NAME, partial(load, NAME), SETTINGS, 6, 0, 0).jobs(), []

    def interrupt(text):
        if text == "3 of 6 fits":
            raise KeyboardInterrupt

    monkeypatch.setattr(resuming, "replicate", lambda job: ran.append(job) or {"p": job.index})
    with ThreadPoolExecutor(1) as executor, pytest.raises(KeyboardInterrupt):
        resuming.run_jobs(jobs, executor, tmp_path, interrupt)
    ran.clear()
    with ThreadPoolExecutor(1) as executor:
        found = resuming.run_jobs(jobs, executor, tmp_path, print)
    assert (len(ran), found) == (3, [{"p": index} for index in range(6)])


@pytest.mark.parametrize("package", [bayestwin, analytic, comparisons, models])
def test_an_edit_to_the_source_starts_a_study_afresh(monkeypatch, tmp_path, package):
    jobs = Study(NAME, partial(load, NAME), SETTINGS, 1, 0, 0).jobs()
    copy = shutil.copytree(package.__path__[0], tmp_path / "source")
    monkeypatch.setattr(package, "__path__", [str(copy), *package.__path__])

    def study(result):
        monkeypatch.setattr(resuming, "replicate", lambda job: result)
        with ThreadPoolExecutor(1) as executor:
            return resuming.run_jobs(jobs, executor, tmp_path, print)

    assert study("first") == study("second") == ["first"]
    edited = max(copy.rglob("*.py"), key=lambda file: len(file.parts))
    edited.write_bytes(edited.read_bytes() + b"LIMIT = 2\n")
    assert study("third") == ["third"]


def test_the_study_fails_a_test_that_alarms_too_often_or_catches_too_little():
    study = Study(NAME, partial(load, NAME), SETTINGS, 500, 50, 0)
    blind = {"p": 0.5, "verdict": "agree", "draws": 1, "alarms": [False] * 6}
    full = [blind | {"caught": [[run % 2 == 0] * 6] * len(study.errors)} for run in range(50)]
    outcome = study.conclude([{"p": p} for p in np.linspace(0, 0.05, 500)] + full)
    assert [check.status for check in outcome.checks] == ["fail"] * 6 + ["skipped"]
    assert "too many false alarms and too many planted errors missed" in outcome.summary


@pytest.mark.slow
def test_ranks_from_an_overconfident_posterior_leave_the_band():
    ranks = np.random.default_rng(0).beta(0.5, 0.5, (300, 1))
    assert next(rank_findings("ranks", ["x"], ranks)).status == "fail"


def test_every_baseline_rule_fails_a_gross_error_and_the_loose_ones_miss_a_small_one():
    piece = Study(NAME, partial(load, NAME), SETTINGS, 0, 0, 0).subject.entries[0]
    values = piece.distribution.sample(40_000, np.random.default_rng(0)).reshape(4, 10_000, -1)
    assert alarms(piece, values + 10) == [True] * len(RULES)
    assert alarms(piece, values + 0.05 * piece.distribution.core.sd)[:3] == [False] * 3


def test_no_baseline_rule_fails_draws_whose_moments_are_right():
    (piece,) = parse({"x": stats.multivariate_normal([3, -1], COVARIANCE)}, Variables({"x": (2,)}))
    rows = stats.qmc.MultivariateNormalQMC([3, -1], COVARIANCE, rng=0).random(2**14)
    values = np.random.default_rng(0).permutation(rows).reshape(4, -1, 2)
    assert alarms(piece, values) == [False] * len(RULES)
