"""The course's files: a page and a notebook for each lesson and its solutions, and the indexes."""

import base64
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath
from typing import Any

import nbformat
from markupsafe import Markup

from bayestwin.lessons.course import NAMES, Cell, cells_of, conclusion_of, solutions_of, title_of
from bayestwin.lessons.running import LessonRun, Output
from bayestwin.reports.markup import highlight, markdown, render

INDEX, SOLUTIONS_INDEX, EXPLORER = "index.html", "solutions/index.html", "explorer.html"
SETUP = (
    "*This notebook needs bayestwin and Python 3.11 or later. To install it, activate a virtual "
    "environment, and run `pip install .` in the folder of its source.*"
)


def page_file(name: str, solutions: bool = False) -> str:
    return f"solutions/{name}.html" if solutions else f"{name}.html"


def notebook_file(name: str, solutions: bool = False) -> str:
    """A solution has a name of its own, so that saving it cannot replace a student's work."""
    return f"solutions/{name}-solutions.ipynb" if solutions else f"{name}.ipynb"


def lesson_files(run: LessonRun, present: Collection[str]) -> dict[str, bytes]:
    """`present` names the files that the course's folder will hold. No link leads to any other."""
    files, place = {}, NAMES.index(run.name)
    for solutions, outputs in ((False, run.lesson), (True, run.solutions)):
        if not outputs:
            continue
        neighbours = {
            label: _entry(NAMES[i], solutions)
            for label, i in (("Previous", place - 1), ("Next", place + 1))
            if 0 <= i < len(NAMES) and page_file(NAMES[i], solutions) in present
        }
        page = render(
            "lesson.html",
            lesson=_entry(run.name, solutions),
            solutions=solutions,
            parts=[_part(output) for output in outputs if output.cell.kind != "claims"],
            neighbours=neighbours,
        )
        files[page_file(run.name, solutions)] = page.encode()
        files[notebook_file(run.name, solutions)] = _notebook_of(run.name, solutions)
    return files


def index_page(present: Collection[str], solutions: bool = False) -> bytes:
    """It lists the lessons that are `present`, or their solutions."""
    built = [name for name in NAMES if page_file(name, solutions) in present]
    return render(
        "solutions.html" if solutions else "course.html",
        lessons=[_entry(name, solutions) for name in built],
        total=len(NAMES),
        explorer=EXPLORER in present,
    ).encode()


def _entry(name: str, solutions: bool) -> dict[str, Any]:
    """From a page opened as a file, a browser would show a linked notebook's JSON and not save it,
    so the page carries the notebook."""
    encoded = base64.b64encode(_notebook_of(name, solutions)).decode()
    return {
        "number": NAMES.index(name) + 1,
        "title": title_of(name),
        "conclusion": conclusion_of(name),
        "page": page_file(name),
        "notebook": PurePosixPath(notebook_file(name, solutions)).name,
        "download": f"data:application/x-ipynb+json;base64,{encoded}",
    }


def _part(output: Output) -> dict[str, Any]:
    cell = output.cell
    html = markdown(cell.text) if cell.kind == "prose" else highlight(cell.text)
    shown = Markup(output.shown)
    return {"kind": cell.kind, "html": html, "printed": output.printed, "shown": shown}


def _notebook_of(name: str, solutions: bool) -> bytes:
    opening, *rest = cells_of(name)
    cells = [opening, Cell("prose", SETUP), *rest]
    return notebook([*cells, *solutions_of(name)], "../") if solutions else notebook(cells)


def notebook(cells: Sequence[Cell], up: str = "") -> bytes:
    """`up` leads from the notebook's folder to the course's."""
    new = nbformat.v4
    made = [
        new.new_markdown_cell(cell.text.replace("](explorer", f"]({up}explorer"), id=f"cell-{i}")
        if cell.kind == "prose"
        else new.new_code_cell(
            cell.text, id=f"cell-{i}", metadata={"tags": ["exercise"] * (cell.kind == "exercise")}
        )
        for i, cell in enumerate(cells)
        if cell.kind != "claims"
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.writes(new.new_notebook(cells=made, metadata={"kernelspec": kernel})).encode()
