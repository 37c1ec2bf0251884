"""What `bayestwin teach` writes and keeps. The lessons' cells are not run here."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from bayestwin.cli import teach
from bayestwin.lessons import building, course
from bayestwin.lessons.running import LessonRun, Output


@pytest.fixture
def stopped_at(monkeypatch):
    """Stands in for running a lesson. Those added to the set get Ctrl-C."""
    names = set()

    def pretend(name, solutions):
        if name in names:
            raise KeyboardInterrupt
        answers = course.solutions_of(name) if solutions else []
        run = LessonRun(name, [*map(Output, course.cells_of(name))], [*map(Output, answers)])
        return run, {"explorer.html": b"<p>Chains</p>"} if course.uses_explorer(name) else {}

    monkeypatch.setattr(building, "_run", pretend)
    monkeypatch.setattr(teach, "WORKERS", 1)
    return names


@pytest.fixture
def in_threads(monkeypatch, stopped_at):
    monkeypatch.setattr(teach, "Processes", ThreadPoolExecutor)


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*.*")}


def test_an_unknown_lesson_lists_the_known_ones(cli, tmp_path):
    done = cli("teach", "1", "funnel")
    assert done.returncode == 2
    assert "no lesson 'funnel'" in done.stderr
    assert all(name in done.stderr for name in course.NAMES)
    assert not (tmp_path / "course").exists()


def test_a_lesson_goes_by_its_number_or_its_name():
    asked = ["geometry", "1", "8-eight-schools", "3"]
    assert course.choose(asked) == ["1-bayes-update", "3-geometry", "8-eight-schools"]
    assert course.choose([]) == course.NAMES


@pytest.mark.usefixtures("in_threads")
def test_only_the_lessons_asked_for_are_built_and_later_ones_join_them(cli, tmp_path):
    out = tmp_path / "course"
    assert cli("teach", "1", "--no-solutions").returncode == 0
    assert files_in(out) == {"index.html", "1-bayes-update.html", "1-bayes-update.ipynb"}
    (out / "1-bayes-update.ipynb").write_text("a student's work")
    assert cli("teach", "2").returncode == 0
    assert (out / "1-bayes-update.ipynb").read_text() == "a student's work"
    index = (out / "index.html").read_text("utf-8")
    assert [name for name in course.NAMES if f"{name}.html" in index] == course.NAMES[:2]
    assert "has been edited" in cli("teach", "1").stderr
    assert "solutions exists already" in cli("teach", "2", "--no-solutions").stderr


@pytest.mark.slow
def test_an_interrupted_build_keeps_the_finished_lessons(cli, stopped_at, tmp_path):
    stopped_at.add("3-geometry")
    done, out = cli("teach", "1", "2", "3"), tmp_path / "course"
    assert done.returncode == 130
    assert "run: bayestwin teach 3-geometry --out course" in done.stderr
    assert len(files_in(out)) == 2 + 2 * 4
    for page in out.rglob("*.html"):
        links = re.findall(r'href="([^":]+)"', page.read_text("utf-8"))
        assert links
        assert [link for link in links if not (page.parent / link).is_file()] == []


@pytest.mark.usefixtures("in_threads")
def test_the_indexes_lead_to_every_page_and_notebook(cli, browse, tmp_path):
    assert cli("teach").returncode == 0
    out, saved = tmp_path / "course", []
    for folder in (out, out / "solutions"):
        seen = browse(folder / "index.html", 390)
        assert seen.faults == []
        links = seen.page.locator("a[download]").all()
        saved += [folder / link.get_attribute("download") for link in links]
        for name, after in zip(course.NAMES, course.NAMES[1:], strict=False):
            assert f'href="{after}.html"' in (folder / f"{name}.html").read_text("utf-8")
    assert sorted(saved) == sorted(out.rglob("*.ipynb"))
    assert len({path.name for path in saved}) == 2 * len(course.NAMES)
    text = browse(out / "index.html").page.inner_text("main")
    assert "pip install . jupyterlab" in text
    assert "jupyter lab 1-bayes-update.ipynb" in text
