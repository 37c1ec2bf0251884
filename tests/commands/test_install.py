"""Installed as users install it, and as the Makefile does."""

import os
import shutil
import site
import subprocess
import sys
import venv
import zipfile

import pytest

pytestmark = pytest.mark.slow

FOLDERS = ("analytic", "app", "comparisons", "lessons", "models", "reports")


def run(*line, **options):
    done = subprocess.run(line, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(*line, **options):
    return run(sys.executable, *line, **options)


@pytest.fixture
def checkout(root, tmp_path):
    """A copy of the source, under a path with a space."""
    copy = tmp_path / "my checkout"
    for name in FOLDERS:
        shutil.copytree(
            root / name, copy / name, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
    for name in ("Makefile", "README.md", "pyproject.toml"):
        shutil.copy(root / name, copy)
    return copy


def test_the_wheel_holds_every_source_file_and_works(checkout, tmp_path):
    source = [
        file.relative_to(checkout) for name in FOLDERS for file in (checkout / name).rglob("*.*")
    ]
    python("-m", "build", checkout)
    (wheel,) = (checkout / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if name.startswith("bayestwin/")}
    assert held == {f"bayestwin/{file.as_posix().removeprefix('app/')}" for file in source}

    # It runs beside modules of the user's own that are named like the source's folders.
    target = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--no-compile", "--target", target, wheel)
    for name in ("models", "analytic", "reports"):
        (tmp_path / f"{name}.py").write_text("raise RuntimeError('this is the user\\'s own')")
    place = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    assert " agree " in run(target / "bin/bayestwin", "run", "intercept", "--quick", **place)
    script = "from bayestwin.lessons import course as c; print(c.HOME, c.title_of(c.NAMES[0]))"
    assert python("-c", script, **place) == f"{target / 'bayestwin/lessons'} The Bayes update\n"


def test_make_links_the_checkout_and_follows_its_files(checkout):
    # To install no dependencies, the new venv borrows this one's.
    venv.create(checkout / ".venv", with_pip=True, symlinks=True)
    (packages,) = checkout.glob(".venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    outer = ("MAKEFLAGS", "VENV", "PYTHONPATH")
    place = {"cwd": checkout, "env": {k: v for k, v in os.environ.items() if k not in outer}}

    def make():
        return run("make", "report", "CASES=--help", **place)

    assert "pip install" in make()
    added = checkout / "comparisons" / "added" / "__init__.py"
    added.parent.mkdir()
    added.write_text("print('before')")
    assert "pip install" in make()
    added.write_text("print('after')")
    assert "pip install" not in make()
    assert run(".venv/bin/python", "-c", "import bayestwin.comparisons.added", **place) == "after\n"
    shutil.rmtree(added.parent)
    assert "pip install" in make()
    assert list(checkout.glob("build/**/added")) == []
