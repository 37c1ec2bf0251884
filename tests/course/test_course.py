"""Building the course runs every lesson, with its assertions, exercises and solutions."""

import re

import nbclient
import nbformat
import numpy as np
import pytest

import bayestwin as bt
from bayestwin.analytic import Gaussian
from bayestwin.lessons import course, samplers
from bayestwin.lessons.tools import COARSE, mark

UNSOLVED = re.compile(r"(disagree|inconclusive) Not solved yet\. Set hints=1 for a hint\.")


def saved_by(page):
    with page.expect_download() as started:
        page.locator("a[download]").first.click()
    assert started.value.suggested_filename.endswith(".ipynb")
    return started.value.path().read_bytes()


@pytest.mark.once
def test_the_index_saves_a_notebook_and_says_how_to_run_it(browse, tmp_path):
    (tmp_path / "index.html").write_bytes(course.build_index()["index.html"])
    page = browse(tmp_path / "index.html").page
    notebook = nbformat.reads(saved_by(page).decode(), 4)
    assert notebook.cells[0].source.startswith("# The Bayes update")
    assert "jupyter lab 1-bayes-update.ipynb" in page.inner_text("main")


def test_a_mark_gives_only_the_hints_that_are_asked_for():
    draws = {"x<b>": np.random.default_rng(0).normal(size=(4, 3000))}
    right, wrong = (bt.check(None, {"x<b>": Gaussian(m, 1)}, draws=draws, **COARSE) for m in (0, 1))
    assert repr(mark(right)).startswith("agree\nSolved.")
    assert UNSOLVED.fullmatch(" ".join(repr(mark(wrong)).split()))
    assert wrong.hints[0] in repr(mark(wrong, hints=1))
    assert repr(mark(wrong, hints=9)).endswith("no more hints.")
    assert "x&lt;b&gt;" in mark(wrong, hints=1)._repr_html_()


@pytest.mark.slow
def test_teach_writes_every_page(command, browse, tmp_path):
    done = command("teach", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    pages = sorted(tmp_path.rglob("*.html"))
    assert len(pages) - 2 == len(list(tmp_path.rglob("*.ipynb"))) == 2 * len(course.NAMES) > 0
    for page in pages:
        for width in (390, 1280):
            seen = browse(page, width)
            assert seen.faults == [], page
        assert seen.page.locator("a[href*='solutions/']").count() == 0
        marks = seen.page.locator(".exercise + .scroll").all_inner_texts()
        assert len(marks) == seen.page.locator(".exercise").count()
        assert all(UNSOLVED.fullmatch(" ".join(text.split())) for text in marks), marks
        if page.stem in course.NAMES:
            assert saved_by(seen.page) == page.with_suffix(".ipynb").read_bytes()
    for name in course.NAMES:
        lesson = course.read(course.HOME / f"{name}.md")
        solved = [
            c for c in course.read(course.HOME / "solutions" / f"{name}.md") if c.kind == "code"
        ]
        assert len(solved) == sum(cell.kind == "exercise" for cell in lesson) > 0
        assert any("assert " in cell.text for cell in lesson if cell.kind == "code")
        assert not {cell.text for cell in solved} & {cell.text for cell in lesson}
        # The notebooks hold just the cells that the build has run.
        for folder, cells in (("", lesson), ("solutions", lesson + solved)):
            notebook = nbformat.read(tmp_path / folder / f"{name}.ipynb", 4)
            nbformat.validate(notebook)
            assert [cell.source for cell in notebook.cells if cell.cell_type == "code"] == [
                cell.text for cell in cells if cell.kind != "prose"
            ]


@pytest.mark.parametrize(
    ("kind", "must_agree", "verdict"), [("exercise", False, "agree"), ("code", True, "disagree")]
)
def test_the_build_refuses_an_exercise_that_passes_or_a_solution_that_fails(
    kind, must_agree, verdict
):
    cell = course.Cell(kind, f"import types\ntypes.SimpleNamespace(verdict={verdict!r})")
    with pytest.raises(AssertionError, match=verdict):
        course._run("lesson", [cell], {}, must_agree)


@pytest.mark.slow
@pytest.mark.once
def test_a_notebook_shows_figures_and_results_in_a_real_kernel():
    cells = [
        "from bayestwin.lessons.tools import *\nshow(panels(1, 'x', 'y')[0], 'Empty.')",
        "import bayestwin as bt, scipy.stats as s\n"
        "bt.check(None, {'x': s.norm()}, draws={'x': s.norm(9).rvs((4, 2000), random_state=0)})",
    ]
    notebook = nbformat.reads(course._notebook([course.Cell("code", c) for c in cells]), 4)
    (figure,), (result,) = (cell.outputs for cell in nbclient.execute(notebook).cells)
    assert "<img" in figure.data["text/html"]
    assert result.data["text/plain"].startswith("disagree")


@pytest.mark.slow
@pytest.mark.once
@pytest.mark.parametrize(
    ("step", "tuning", "draws", "verdict"),
    [
        (samplers.metropolis, {"size": 1.5}, 25_000, "agree"),
        (samplers.hmc, {"size": 0.5, "steps": 3}, 5000, "agree"),
        (samplers.nuts, {"size": 0.8}, 6000, "agree"),
        (samplers.langevin, {"size": 0.9}, 6000, "disagree"),
    ],
)
def test_the_teaching_samplers_against_the_exact_answer(step, tuning, draws, verdict):
    exact = Gaussian([1, -2], [[1, 0.5], [0.5, 1]])
    found = samplers.run(step, samplers.gaussian_target(exact), [0, 0], draws + 100, **tuning)
    assert (
        bt.check(None, {"x": exact}, draws={"x": found.draws[:, 100:]}, **COARSE).verdict == verdict
    )
