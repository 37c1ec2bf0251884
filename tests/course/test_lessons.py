"""Each lesson is built once. That runs its claims, fails each exercise as it is set, and passes
each solution. Then its pages are opened, and its exercises are tried with wrong answers."""

import re
from concurrent.futures import Future
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import nbformat
import pytest

from bayestwin.cli import teach
from bayestwin.lessons import building, course, explorer, pages, running
from bayestwin.lessons.exercises import EXERCISES

UNSOLVED = re.compile(
    r"Not solved yet\. The check's verdict is (disagree|inconclusive)\. Set hints=1 for a hint\."
)

# For each exercise: the part of its cell to replace, and what a student might put there without
# doing the task. Most are values or settings copied from the page.
SHORTCUTS = {
    "shifted prior": [
        ("stats.norm(mean, np.sqrt(variance))", "posterior"),
        ("/ noise_variance)\n", "/ noise_variance) + 1\n"),
        ('"c", 1.0', '"c", 0.0'),
        ('{"c": stats.norm(mean, np.sqrt(variance))}', "bt.derive(shifted)"),
    ],
    "run length": [
        ("500", "total"),
        ('0.03, "variance_resolution": 0.06', '0.3, "variance_resolution": 0.7'),
        ("500", "(10 / 0.03) ** 2 * total / for_means / 4"),
        ("500", "2 * (10 / 0.06) ** 2"),  # An ESS taken for a length, which is too long.
    ],
    "narrow ridge": [
        ("size=0.005, steps=2", "size=0.03, steps=9"),
        ("size=0.005, steps=2", "size=0.9, steps=2, scale=scale"),
        (
            'draws={"w": found.draws}',
            'draws={"w": far.sample(16_000, np.random.default_rng(0)).reshape(4, -1, 2)}',
        ),
        (
            "hmc, far_target, far_starts, 3000, size=0.005, steps=2",
            "nuts, far_target, far_starts, 3000, size=0.03",
        ),
    ],
    "accept step": [
        ("np.zeros(len(x))", "target.logp(new) - target.logp(x)"),
        ("np.zeros(len(x))", "target.logp(x) - target.logp(new)"),
    ],
    "evidence": [
        ("log_evidence=log_evidence", "log_evidence=fit.log_evidence"),
        ("log_evidence=log_evidence", "log_evidence=bayes(3).log_evidence"),
        ("log_evidence=log_evidence, ", ""),
    ],
    "units": [("z.covariance)", "scale * z.covariance)"), (": claim}", ": gp.predict(new)}")],
    "coin": [
        ("beta(6, 3)", "beta(6, 9)"),
        ("beta(6, 3)", "beta(4, 7)"),
        ('9, pm.Uniform("p", 0, 1), observed=6', '7, pm.Uniform("p", 0, 1), observed=5'),
    ],
    "counts": [
        ("2 + counts.sum(), scale=0.5 + len(counts)", "2, scale=1 / 0.5"),
        ("scale=0.5 + len(counts)", "scale=1 / 0.5 + len(counts)"),
        ("scale=0.5 + len(counts)", "scale=1 / len(counts)"),
    ],
    "line": [
        ("(mean, covariance)", "(fit.posterior.mean, fit.posterior.covariance)"),
        ("3**2 * np.eye(2)", "np.eye(2) / 3"),
        ('"w", 0, 3', '"w", 0, 1 / 3'),
    ],
    "next point": [
        ("np.sqrt(variance)", "0.4"),
        ("np.sqrt(variance)", "np.sqrt(variance) + 0.4"),
        ('{"y_next": claim}', '{"w": fit.posterior}'),
    ],
    "unequal errors": [
        ("np.sum(1 / errors**2)", "len(y) / errors.mean() ** 2"),
        ("y.mean()", "np.average(y, weights=1 / errors)"),
        ("prior_sd), errors, observed", "prior_sd), errors[0], observed"),
    ],
    "conditional": [
        ("gamma(4, scale", "gamma(4 + len(rates) / 2, scale"),
        ("gamma(4, scale", "gamma(4 + len(rates), scale"),
        ("gamma(4, scale", "gamma(4 + 3, scale"),
    ],
    "steps": [
        # The conditional of β, copied from the first exercise as it is set.
        (
            '{"rates": step_rates, "beta": step_beta}',
            'lambda state, data, rng: {"beta": rng.gamma(4, 1 / (2 + state["rates"].sum()))}',
        ),
        # A right step for β alone, and steps that do nothing.
        (
            '{"rates": step_rates, "beta": step_beta}',
            'lambda state, data, rng: {"beta": rng.gamma(19, 1 / (2 + state["rates"].sum()))}',
        ),
        ('{"rates": step_rates, "beta": step_beta}', "lambda state, data, rng: state"),
    ],
    "mean field": [
        ("q_mu.mean()) ** 2)", "q_mu.mean()) ** 2) + q_mu.var()"),
        ("q_mu.mean()) ** 2)", "q_mu.mean()) ** 2 + q_mu.std())"),
        ("a + len(y) / 2", "A + 0.5"),
    ],
    "funnel": [
        ('pm.Normal("x", 0, pm.math.exp(v / 2), shape=5)', wrong)
        for wrong in (
            'pm.Normal("x", shape=5)',
            'pm.Deterministic("x", pm.math.exp(v / 2) * pm.Normal("z"))',
            'pm.Deterministic("x", pm.math.exp(v / 2) * pm.Normal("z", 5, shape=5))',
            'pm.Deterministic("x", pm.math.exp(v / 2) * pm.Normal("z") * np.ones(5))',
        )
    ],
}
# Answers that are not the course's own, and must count all the same.
OTHER_SOLUTIONS = {
    "run length": [("500", "45_000")],
    # What the first hint alone leads to, with the settings of the section that it names.
    "narrow ridge": [
        (
            "size=0.005, steps=2",
            "size=0.9, steps=2, scale=np.linalg.cholesky(np.cov("
            "run(nuts, far_target, far_starts, 100, size=0.01).draws.reshape(-1, 2).T))",
        )
    ],
}


def at_once(function, *arguments):
    done = Future()
    done.set_result(function(*arguments))
    return done


def saved_by(page):
    with page.expect_download() as started:
        page.locator("a[download]").first.click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def check_page(browse, out, name, solutions):
    path, notebook = (
        out / file(name, solutions) for file in (pages.page_file, pages.notebook_file)
    )
    # A page of solutions has no figures, so what fits a phone fits any screen.
    for width in (390,) if solutions else (390, 1280):
        seen = browse(path, width)
        assert seen.faults == []
    page = seen.page
    assert page.locator("a[href*='solutions/']").count() == 0
    assert page.inner_text("h1 + p").endswith(".")
    assert saved_by(page) == (notebook.name, notebook.read_bytes())
    marks = [" ".join(text.split()) for text in page.locator(".mark").all_inner_texts()]
    assert len(marks) == sum(cell.kind == "exercise" for cell in course.cells_of(name))
    assert all(m.startswith("Solved.") if solutions else UNSOLVED.fullmatch(m) for m in marks)

    # The notebook holds just the cells that the pages show.
    read = nbformat.read(notebook, 4)
    nbformat.validate(read)
    cells = course.cells_of(name) + (course.solutions_of(name) if solutions else [])
    assert [cell.source for cell in read.cells if cell.cell_type == "code"] == [
        cell.text for cell in cells if cell.kind in ("code", "exercise")
    ]


def test_every_exercise_has_a_shortcut_to_try():
    assert SHORTCUTS.keys() == EXERCISES.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", course.NAMES)
def test_a_lesson(name, cli, monkeypatch, request, tmp_path):
    variables = {"__name__": "lesson"}
    monkeypatch.setattr(teach, "Processes", lambda _: nullcontext(SimpleNamespace(submit=at_once)))
    monkeypatch.setattr(building, "run_lesson", partial(running.run_lesson, namespace=variables))
    monkeypatch.setattr(explorer, "build_explorer", lambda: {"explorer.html": b"Tested apart."})
    done = cli("teach", name)
    assert done.returncode == 0, done.stderr

    for cell in course.cells_of(name):
        if cell.kind == "exercise":
            exercise = re.search('exercise="(.+?)"', cell.text)[1]
            for answers, solves in ((SHORTCUTS, False), (OTHER_SOLUTIONS, True)):
                for old, new in answers.get(exercise, []):
                    assert cell.text.count(old) == 1
                    _, marked = running.execute(cell.text.replace(old, new), name, dict(variables))
                    assert marked.solved == solves, new

    # Asked for last, so that the lesson is tested even where there is no browser.
    browse = request.getfixturevalue("browse")
    for solutions in (False, True):
        check_page(browse, tmp_path / "course", name, solutions)
