"""Building the course runs every lesson, with its assertions, exercises and solutions."""

import json

import nbclient
import nbformat
import numpy as np
import pytest

import bayestwin as bt
from bayestwin.analytic import Gaussian
from bayestwin.lessons import course, samplers
from bayestwin.lessons.explorer import _banana, _bend, build_explorer
from bayestwin.lessons.tools import COARSE


@pytest.mark.slow
def test_teach_writes_every_page(command, browse, tmp_path):
    done = command("teach", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert len(course.NAMES) == 7
    pages = sorted(tmp_path.rglob("*.html"))
    assert (len(pages), len(list(tmp_path.rglob("*.ipynb")))) == (16, 14)
    for page in pages:
        seen = browse(page, 375)
        assert not any((seen.requests, seen.errors, seen.broken_images, seen.overflows)), seen
        for link in seen.page.locator("a").all():
            assert (page.parent / link.get_attribute("href")).is_file()
            assert "solutions" not in link.get_attribute("href")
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


def test_the_bananas_contours_and_gradient_belong_to_its_density():
    z, step = np.array([[0.7, -1.3]]), 1e-6
    (point,) = _bend(z)
    value, gradient = _banana(point)
    assert value == pytest.approx(-(z**2).sum() / 2)
    slopes = [(_banana(point + step * axis)[0] - value) / step for axis in np.eye(2)]
    assert gradient == pytest.approx(slopes, abs=1e-4)


def test_the_explorer_works_from_the_keyboard(browse, tmp_path):
    (tmp_path / "explorer.html").write_bytes(build_explorer()["explorer.html"])
    seen = browse(tmp_path / "explorer.html")
    page, reading = seen.page, seen.page.locator("#reading")
    for key in ("Tab", "Tab", "End", "Tab", "Tab", "ArrowDown", "Tab", "Space"):
        page.keyboard.press(key)
    page.wait_for_function("document.getElementById('count').value > 260")
    assert page.locator("#play").inner_text() == "Pause"
    for key in ("Space", "Tab", "End"):
        page.keyboard.press(key)

    run = json.loads(page.locator("#recorded").text_content())["targets"]["Round"]["runs"]
    draws = np.array(run[page.locator("#sampler").input_value()]["draws"])
    error = np.mean(draws[:, 0] ** 2) - 1
    assert error > 0.1, "the Langevin sampler's bias shows"
    shown = reading.inner_text()
    assert shown.startswith("After 3000 draws")
    assert float(shown.split("true error is ")[1].split()[0]) == pytest.approx(error, abs=2e-3)
    assert page.locator("#plane .dots").get_attribute("d").count("M") == 3000

    for target in ("Narrow ridge", "Banana"):
        page.select_option("#target", target)
        for sampler in run:
            page.select_option("#sampler", sampler)
            assert "NaN" not in page.locator(".charts").inner_html() + reading.inner_text()
    assert (seen.requests, seen.errors) == ([], [])
