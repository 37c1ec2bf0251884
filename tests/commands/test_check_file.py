"""`bayestwin check FILE.py`, and the examples."""

import runpy

import pytest

RIGHT = (
    "import pymc as pm\nfrom scipy import stats\nwith pm.Model() as model:\n    pm.Normal('x')\n"
)


@pytest.mark.parametrize("name", ["beta_binomial", "gamma_poisson", "gp_predictive"])
def test_examples_agree(cli, root, tmp_path, name):
    done = cli("check", root / "examples" / f"{name}.py")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "density of" in (tmp_path / "report" / "index.html").read_text()


def test_the_regression_example_finds_its_slip(root):
    defined = runpy.run_path(root / "examples" / "regression_slip.py")
    assert "by 0.2: was a standard deviation used as a variance?" in defined["slipped"].hints[0]
    assert defined["fixed"].verdict == "agree"


@pytest.mark.parametrize(
    ("ending", "status", "shown"),
    [
        ("claim = {'x': stats.norm(0, 2)}", 1, "disagree (mismatch)"),
        (
            (
                "claim = {'x': stats.norm()}\ndraws = {'x': stats.norm.rvs(size=(4, 50),"
                " random_state=0)}"
            ),
            3,
            "more draws",
        ),
        ("", 2, "does not define `claim`"),
        ("1 / 0", 2, "failed at line 5: ZeroDivisionError"),
        ("claim = {'y': stats.norm()}", 2, "Choose from: x"),
    ],
)
def test_exit_status(cli, tmp_path, ending, status, shown):
    (tmp_path / "mine.py").write_text(RIGHT + ending)
    done = cli("check", "mine.py", "--quick")
    assert done.returncode == status
    assert shown in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_the_help_says_that_the_file_is_executed(cli):
    assert "is executed" in cli("check", "--help").stdout
