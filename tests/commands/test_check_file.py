"""`bayestwin check FILE.py`, for one file and for a class."""

import csv
import json
import sys

import psutil
import pytest

# It has the structure of the target "normal", which the quick tests may compile.
MODEL = """import pymc as pm
from scipy import stats
mean, sd = [0.7, 3, 1.2, 4], [0.8, 0.9, 1.1, 3]
with pm.Model() as model: pm.Normal("x", mean, sd)
"""


@pytest.mark.slow
def test_an_example_agrees(cli, root, tmp_path):
    done = cli("check", root / "examples" / "gp_predictive.py", "--quick")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "density of" in (tmp_path / "report" / "index.html").read_text()


@pytest.mark.slow
def test_a_file_with_a_formula(cli, root, tmp_path):
    text = (root / "examples" / "regression_in_general.py").read_text()
    (tmp_path / "mine.py").write_text(text.replace("noise_sd**2 * np", "noise_sd * np"))
    done = cli("check", "mine.py")
    assert (done.returncode, "only when `noise_sd` is 1" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("ending", "status", "shown"),
    [
        ("claim = {'x': stats.norm(mean, 2)}", 1, "disagree (mismatch)"),
        (
            "claim = {'x': stats.norm(mean, sd)}\ndraws = {'x': claim['x'].rvs((4, 50, 4), 0)}",
            3,
            "more draws",
        ),
        ("", 2, "does not define `claim`"),
        ("1 / 0", 2, "failed at line 5: ZeroDivisionError"),
        ("claim = {'y': stats.norm()}", 2, "Choose from: x"),
    ],
)
def test_exit_status(cli, tmp_path, ending, status, shown):
    (tmp_path / "mine.py").write_text(MODEL + ending)
    done = cli("check", "mine.py", "--quick")
    assert done.returncode == status
    assert shown in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_the_help_says_that_the_file_is_executed(cli):
    assert "is executed" in cli("check", "--help").stdout


KEY = """
import numpy as np, pymc as pm
from scipy import stats
open("runs", "a").write("once")
with pm.Model() as model:
    pm.Binomial("heads", 9, pm.Beta("p", 2, 3), observed=6)
    pm.Normal("other", np.random.normal())
claim = {"p": stats.beta(8, 6)}
"""
CLAIM = "from scipy import stats\nclaim = {'p': stats.beta(8, 6)}\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return list(files)


def test_marking_a_class(cli, browse, tmp_path):
    files = {
        "key.py": KEY,
        "a/answer.py": f'"""<b>Mine</b>"""\nprint("noise")\n{CLAIM}',
        "b/answer.py": CLAIM.replace("8, 6", "6, 3") + "tolerance = 0.9\nmodel = None",
        "=raises.py": "1 / 0",
        "dies.py": "import os\nos._exit(0)",
        "empty.py": "",
        "evades.py": "from scipy import stats\nclaim = {'other': stats.norm(99)}",
        "spoils.py": f"{CLAIM}stats.beta = None",
        "last.py": CLAIM,
    }
    done = cli("check", *write(tmp_path, files), "--model", "key.py", "--quick", "--save-draws")
    assert (done.returncode, "noise" in done.stdout) == (2, False), done.stderr
    assert (tmp_path / "runs").read_text() == "once"
    assert (tmp_path / "report" / "key.nc").is_file()
    with (tmp_path / "report" / "marks.csv").open(encoding="utf-8") as file:
        marks = {row.pop("name"): tuple(row.values()) for row in csv.DictReader(file)}
    assert {name: mark[0] for name, mark in marks.items()} == {
        "a/answer": "agree",
        "b/answer": "disagree",
        "'=raises": "inconclusive",
        "dies": "inconclusive",
        "empty": "inconclusive",
        "evades": "disagree",
        "spoils": "agree",
        "last": "agree",
    }
    cases = {
        c["name"]: c for c in json.loads((tmp_path / "report/results.json").read_bytes())["cases"]
    }
    assert marks["b/answer"][1:] == ("mismatch", cases["b/answer"]["hints"][0], "disagree")
    assert "line 1: ZeroDivisionError" in marks["'=raises"][2]
    assert "does not define `claim`" in marks["empty"][2]
    assert "says nothing of p" in cases["evades"]["checks"][0]["detail"]
    seen = browse(tmp_path / "report" / "index.html", 390)
    assert seen.faults == []
    assert "<b>Mine</b>" in seen.page.inner_text("#a-answer .lead")


@pytest.mark.usefixtures("no_workers")
def test_right_answers_in_other_forms_are_marked_right(cli, tmp_path):
    start = MODEL + "import os\nN, parts = stats.norm(mean, sd), list(map(stats.norm, mean, sd))\n"
    files = {
        "key.py": start + "claim = {'x': N}",
        "each.py": start + "claim = {f'x[{i}]': part for i, part in enumerate(parts)}",
        "slice.py": start + "claim = {'x[:]': N}",
        "moves.py": start + "os.chdir('..')\nclaim = {'x': N}",
        "half.py": start + "claim = {'x[0]': parts[0]}",
        "none.py": "claim = None",
        "wrong.py": start + "claim = {'x': stats.norm(mean, 1)}",
    }
    done = cli("check", *write(tmp_path, files), "--model", "key.py", "--quick")
    assert done.returncode == 2, "since one file could not be used"
    cases = json.loads((tmp_path / "report" / "results.json").read_bytes())["cases"]
    assert [c["verdict"] for c in cases] == ["agree"] * 3 + ["inconclusive"] * 2 + ["disagree"]
    assert cases[0]["false_alarm_rate"] == pytest.approx(0.001 / len(cases))
    assert "says nothing of x[1]" in cases[3]["hints"][0]
    assert "`claim` is None" in cases[4]["summary"]


@pytest.mark.slow
@pytest.mark.usefixtures("no_workers")
def test_several_files_make_one_report(cli, tmp_path):
    drawn = (
        "from scipy import stats\ndraws = {'x': stats.norm.rvs(size=(4, 3000), random_state=0)}\n"
    )
    files = {f"{mean}.py": drawn + f"claim = {{'x': stats.norm({mean})}}" for mean in (0, 1)}
    done = cli("check", *write(tmp_path, files), "./0.py", "--quick", "--figures", "svg")
    cases = json.loads((tmp_path / "report" / "results.json").read_bytes())["cases"]
    assert [(c["name"], c["verdict"]) for c in cases] == [("0", "agree"), ("1", "disagree")]
    assert (done.returncode, sum(case["false_alarm_rate"] for case in cases)) == (1, 0.001)
    assert b"<svg" in (tmp_path / "report" / "figures" / "1-trace.svg").read_bytes()


def test_an_interrupt_keeps_the_files_that_were_finished(cli, monkeypatch, tmp_path):
    def first_only(tasks, *_, **__):
        name = next(iter(tasks))
        yield name, tasks[name]()
        raise KeyboardInterrupt

    monkeypatch.setattr(sys.modules["bayestwin.cli.check"], "each_alone", first_only)
    text = "from scipy import stats\nclaim = {'x': stats.norm()}\n"
    text += "draws = {'x': stats.norm.rvs(size=(4, 3000), random_state=0)}"
    done = cli("check", *write(tmp_path, {"a.py": text, "b.py": text}), "--quick")
    assert (done.returncode, (tmp_path / "report").exists()) == (130, False)
    assert "a,agree" in (tmp_path / "report-interrupted" / "marks.csv").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.usefixtures("no_workers")
def test_conditionals_are_marked_by_the_density_alone(cli, tmp_path):
    key = "import pymc as pm\nwith pm.Model() as model: pm.Normal('b', pm.Normal('a'))"
    answer = "from scipy import stats\nclaim = dict(a=lambda b: stats.norm(b / 2, {}))".format
    files = write(tmp_path, {"key.py": key, "right.py": answer(0.5**0.5), "wrong.py": answer(0.5)})
    cli("check", *files, "--model", "key.py", "--quick")
    cases = json.loads((tmp_path / "report" / "results.json").read_bytes())["cases"]
    assert [(c["verdict"], "draws" in c) for c in cases] == [("agree", False), ("disagree", False)]


@pytest.mark.slow
def test_a_file_that_hangs_is_stopped_with_what_it_started(cli, tmp_path):
    hangs = (
        "import pathlib, subprocess, sys\n"
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])\n"
        "pathlib.Path('pid').write_text(str(child.pid))\nwhile True: pass"
    )
    files = write(tmp_path, {"hangs.py": hangs, "empty.py": ""})
    done = cli("check", *files, "--time-limit", 2)
    assert all(text in done.stdout for text in ("time limit of 2 s", "does not define"))
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.py missing.py", "no file missing.py"),
        ("a.py --model missing.py", "no file missing.py"),
        ("a.py --model a.py", "nothing to mark"),
        ("a.py --model b.py", "b.py does not define `model`"),
        ("a.py --time-limit 0", "a positive number"),
    ],
)
def test_bad_input_is_refused_before_any_file_is_marked(cli, tmp_path, line, message):
    write(tmp_path, {"a.py": "open('ran', 'w')", "b.py": ""})
    done = cli("check", *line.split())
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "ran").exists()
