"""The course's sources, marks, notebooks and samplers. No lesson is run here."""

import ast
import re

import nbclient
import nbformat
import numpy as np
import pytest

import bayestwin as bt
from bayestwin.analytic import Gaussian
from bayestwin.lessons import course, pages, running, samplers
from bayestwin.lessons.exercises import EXERCISES
from bayestwin.lessons.tools import COARSE, mark


def exercises_in(cells, kind):
    marked = [cell.text for cell in cells if cell.kind == kind]
    return [re.search(r'mark\(attempt, exercise="(.+?)"', text)[1] for text in marked]


def quotations_in(cells):
    """The messages of the claims' assertions."""
    trees = [ast.parse(cell.text) for cell in cells if cell.kind == "claims"]
    return [n.msg.value for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Assert)]


@pytest.mark.parametrize("name", course.NAMES)
def test_a_lesson_opens_with_one_sentence_and_its_claims_quote_its_words(name):
    for cells in (course.cells_of(name), course.solutions_of(name)):
        shown = " ".join(" ".join(c.text for c in cells if c.kind != "claims").split())
        assert [words for words in quotations_in(cells) if words not in shown] == []
    conclusion = course.conclusion_of(name)
    assert conclusion.endswith(".")
    assert ". " not in conclusion
    assert any(words in conclusion for words in quotations_in(course.cells_of(name)))


def test_every_exercise_has_a_solution_and_hints_of_its_own():
    named = []
    for name in course.NAMES:
        exercises = exercises_in(course.cells_of(name), "exercise")
        assert exercises == exercises_in(course.solutions_of(name), "code") != []
        named += exercises
    assert sorted(named) == sorted(EXERCISES)
    hints = [hint for exercise in EXERCISES.values() for hint in exercise.hints]
    assert len(set(hints)) == len(hints)
    assert min(len(exercise.hints) for exercise in EXERCISES.values()) >= 2


def test_a_mark_gives_only_the_hints_that_are_asked_for():
    draws = {"x<b>": np.random.default_rng(0).normal(size=(4, 4000))}
    right, wrong = (bt.check(None, {"x<b>": Gaussian(m, 1)}, draws=draws, **COARSE) for m in (0, 1))
    assert repr(mark(right)).startswith("Solved.")
    assert repr(mark(wrong)).splitlines() == [
        "Not solved yet.",
        "The check's verdict is `disagree`.",
        "Set `hints=1` for a hint.",
    ]
    assert wrong.hints[0] in repr(mark(wrong, hints=1))
    assert repr(mark(wrong, hints=99)).endswith("no more hints.")
    assert "x&lt;b&gt;" in mark(wrong, hints=1)._repr_html_()

    first, second, _ = EXERCISES["narrow ridge"].hints
    said = repr(mark(wrong, exercise="narrow ridge", hints=1))
    assert (first in said, second in said, wrong.hints[0] in said) == (True, False, False)
    too_many = mark(right, exercise="narrow ridge")
    assert (too_many.verdict, too_many.solved) == ("agree", False)
    assert "only four chains of length 3,000" in repr(too_many)
    with pytest.raises(ValueError, match="no exercise 'ridge': choose from shifted prior"):
        mark(right, exercise="ridge")


@pytest.mark.parametrize(
    ("kind", "code", "are_solutions", "message"),
    [
        ("exercise", "Mark(solved=True)", False, "solved as it is set"),
        ("code", "Mark(solved=False)", True, "does not solve"),
        ("claims", "assert 1 > 2, 'one is more'", False, "one is more"),
    ],
)
def test_the_build_stops_at_a_false_claim_or_a_wrong_mark(kind, code, are_solutions, message):
    cell = course.Cell(kind, f"from types import SimpleNamespace as Mark\n{code}")
    with pytest.raises(AssertionError, match=message):
        running.run_cells("lesson", [cell], {}, are_solutions)


@pytest.mark.slow
def test_a_notebook_shows_figures_and_results_in_a_real_kernel():
    cells = [
        "from bayestwin.lessons.tools import *\nshow(panels(1, 'x', 'y')[0], 'Empty.')",
        "import bayestwin as bt, scipy.stats as s\n"
        "bt.check(None, {'x': s.norm()}, draws={'x': s.norm(9).rvs((4, 2000), random_state=0)})",
    ]
    notebook = nbformat.reads(pages.notebook([course.Cell("code", c) for c in cells]), 4)
    (figure,), (result,) = (cell.outputs for cell in nbclient.execute(notebook).cells)
    assert "<img" in figure.data["text/html"]
    assert result.data["text/plain"].startswith("disagree")


@pytest.mark.slow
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


def test_the_langevin_sampler_has_its_known_bias():
    """On N(0, 1), a step of size h is an AR(1) series with variance 1/(1 − h²/4)."""
    target = samplers.gaussian_target(Gaussian([0], [[1]]))
    found = samplers.run(samplers.langevin, target, [0], 1100, size=1.2)
    biased = Gaussian([0], [[1 / (1 - 1.2**2 / 4)]])
    bt.assert_agrees(None, {"x": biased}, draws={"x": found.draws[:, 100:]})
