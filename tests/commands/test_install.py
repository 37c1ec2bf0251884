"""Installed as users install it, and run beside their own `models.py`."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_outside_the_checkout(root, tmp_path, source):
    def run(*line, **options):
        return subprocess.run(
            [sys.executable, *line], check=True, capture_output=True, text=True, **options
        )

    if not (root / ".git").exists():
        pytest.skip("this is not a git checkout")
    requirement = f"git+{root.as_uri()}"
    if source == "wheel":
        run("-m", "build", "--outdir", tmp_path / "dist", root)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    run("-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", requirement)
    for name in ("models", "analytic", "reports"):
        (tmp_path / f"{name}.py").write_text("raise RuntimeError('this is the user\\'s own')")
    place = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    assert " agree " in run("-m", "bayestwin", "run", "gp-trend-season", "--quick", **place).stdout
    script = (
        "from bayestwin.lessons import course as c; print(c.HOME, len(c.build_lesson(c.NAMES[1],"
        " True)))"
    )
    assert run("-c", script, **place).stdout.split() == [
        str(tmp_path / "site/bayestwin/lessons"),
        "4",
    ]
