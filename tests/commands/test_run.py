"""`bayestwin run` and `list`, and the report that a run leaves."""

import json
import os
import signal
import subprocess
import sys

import pytest

from bayestwin.comparisons.catalogue.cases import CASES
from bayestwin.reports import publish

APPROXIMATIONS = ("logistic-laplace", "olympic-mean-field")


def results(folder):
    return json.loads((folder / "results.json").read_text())


def test_every_case_agrees(catalogue_run):
    done = catalogue_run
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(" agree ") == len(CASES)
    assert all(line.startswith("running") or " done: " in line for line in done.stderr.splitlines())
    saved = results(done.folder)
    assert (saved["format"], saved["verdict"], saved["seed"]) == (1, "agree", 0)
    assert [case["name"] for case in saved["cases"]] == list(CASES)
    assert sum(case["false_alarm_rate"] for case in saved["cases"]) == pytest.approx(0.001)
    for case in (case for case in saved["cases"] if case["name"] not in APPROXIMATIONS):
        assert case["resolution"]["mean"] <= 0.02
        assert case["resolution"]["variance"] <= 0.05


def test_the_report_stands_alone(catalogue_run, browse):
    for width in (1280, 390):
        seen = browse(catalogue_run.folder / "index.html", width)
        assert seen.faults == []
        for name in CASES:
            section = seen.page.locator(f"#{name}")
            assert section.locator("math").count() >= 2
            assert section.locator(".code").count() >= 2
            assert section.locator("img").count() >= (1 if name in APPROXIMATIONS else 4)


@pytest.mark.slow
def test_the_same_seed_gives_the_same_numbers(cli, tmp_path):
    for folder, seed in (("a", 7), ("b", 7), ("c", 8)):
        assert cli("run", "intercept", "--quick", "--seed", seed, "--out", folder).returncode == 0
    a, b, c = (results(tmp_path / folder)["cases"] for folder in "abc")
    assert a == b != c


@pytest.mark.slow
def test_pymcs_own_nuts(cli, tmp_path):
    done = cli("run", "overdetermined-line", "--quick", "--sampler", "pymc")
    assert done.returncode == 0, done.stdout
    assert "a quick run, at a coarser resolution" in done.stdout
    assert results(tmp_path / "report")["settings"]["sampler"] == "pymc"


def test_help_and_list_do_not_import_pymc():
    script = (
        "import sys, bayestwin.cli.main as c\n"
        "for line in (['list'], ['--help'], ['fit', '--help']):"
        " c.app(line, standalone_mode=False)\nassert not {'pymc', 'pytensor', 'matplotlib'} &"
        " set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert all(name in done.stdout for name in CASES)


def test_output_survives_an_encoding_that_lacks_our_symbols(command, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    done = command("list")
    assert (done.returncode, done.stderr) == (0, "")
    assert r"Mauna Loa CO\u2082" in done.stdout


def test_an_unknown_case_lists_the_known_ones(cli):
    done = cli("run", "olympic")
    assert done.returncode == 2
    assert all(name in done.stderr for name in CASES)


@pytest.mark.slow
def test_a_killed_worker_is_reported_while_the_other_cases_finish(cli, monkeypatch, tmp_path):
    def sabotaged(name, *arguments):
        """This runs in the worker."""
        from bayestwin.cli.run import run_one

        if name == "ridge-limit":
            os.kill(os.getpid(), signal.SIGKILL)
        return run_one(name, *arguments)

    monkeypatch.setattr("bayestwin.cli.run.run_one", sabotaged)
    done = cli("run", "ridge-limit", "intercept", "--quick")
    killed, finished = results(tmp_path / "report")["cases"]
    assert (killed["verdict"], finished["verdict"]) == ("inconclusive", "agree")
    assert killed["error"] == "its process was killed"
    assert (done.returncode, "crashed" in done.stdout) == (2, True)


def test_an_error_in_a_case_is_reported_as_a_crash(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("bayestwin.comparisons.catalogue.gp_noisy.build", lambda: 1 / 0)
    done = cli("run", "gp-noisy")
    (crashed,) = results(tmp_path / "report")["cases"]
    assert (done.returncode, crashed["verdict"]) == (2, "inconclusive")
    assert "ZeroDivisionError" in crashed["error"]
    assert "crashed" in done.stdout


@pytest.mark.slow
def test_an_interrupted_run_leaves_the_last_report_whole(start, tmp_path):
    publish.write_files(tmp_path, {"index.html": b"old", "results.json": b"{}"})
    # The last cases are started first, and the others take far longer.
    names = ["gp-hyperparameters", "olympic-validation", "overdetermined-line", "intercept"]
    running = start("-m", "bayestwin", "run", *names, "--quick", "--out", tmp_path)
    assert "running" in running.stderr.readline()
    assert "1 of 4 done" in running.stderr.readline()
    os.killpg(running.pid, signal.SIGINT)
    assert "Traceback" not in running.stderr.read()
    assert running.wait() not in (0, 1, 3)
    assert (tmp_path / "index.html").read_bytes() == b"old"


def test_only_our_own_unedited_files_are_replaced(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    publish.write_files(tmp_path, {"index.html": b"first"})
    publish.write_files(tmp_path, {"index.html": b"second"})
    (tmp_path / "index.html").write_text("edited")
    done = cli("run", "--out", tmp_path)
    assert (done.returncode, "will not be replaced" in done.stderr) == (2, True)
    assert [(tmp_path / name).read_text() for name in ("notes.txt", "index.html")] == [
        "mine",
        "edited",
    ]
    assert "is not a folder" in cli("run", "--out", tmp_path / "notes.txt").stderr


def test_a_failure_while_writing_changes_nothing(tmp_path):
    publish.write_files(tmp_path, {"index.html": b"old"})
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(OSError, match="No such file"):
        publish.write_files(tmp_path, {"index.html": b"new", "too/deep/file": b""})
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_version_and_plain_flags(cli):
    assert cli("--version").stdout.startswith("bayestwin 0.")
    assert "bool" not in cli("check", "--help").stdout
