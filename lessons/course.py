"""A lesson's one source, which is Markdown with Python cells, as a page and as a notebook."""

import ast
import base64
import contextlib
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import nbformat
from markdown_it import MarkdownIt
from markupsafe import Markup
from mdit_py_plugins.dollarmath import dollarmath_plugin

from bayestwin.reports.markup import highlight, mathml, render

HOME = Path(__file__).parent
NAMES = sorted(path.stem for path in HOME.glob("*.md"))


@dataclass(frozen=True)
class Cell:
    """`kind` is "prose", "code" or "exercise"."""

    kind: str
    text: str


def read(path: Path) -> list[Cell]:
    parts = re.split(r"(?ms)^```python( exercise)?\n(.*?)^```$", path.read_text("utf-8"))
    cells = [Cell("prose", parts[0].strip())]
    for exercise, code, prose in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        cells += [
            Cell("exercise" if exercise else "code", code.strip()),
            Cell("prose", prose.strip()),
        ]
    return [cell for cell in cells if cell.text]


def title_of(name: str) -> str:
    return read(HOME / f"{name}.md")[0].text.splitlines()[0].removeprefix("# ")


def build_index() -> dict[str, bytes]:
    lessons = {
        name: (title_of(name), _download(_notebook(read(HOME / f"{name}.md")))) for name in NAMES
    }
    return {"index.html": render("course.html", lessons=lessons).encode()}


def files_of(name: str, solutions: bool) -> list[str]:
    return [
        f"{folder}{name}.{kind}"
        for folder in ("", "solutions/")[: 1 + solutions]
        for kind in ("html", "ipynb")
    ]


def build_lesson(name: str, solutions: bool) -> dict[str, bytes]:
    """Run a lesson. It is an error for an exercise to pass as set, or for a solution not to."""
    lesson, answers = read(HOME / f"{name}.md"), read(HOME / "solutions" / f"{name}.md")
    namespace: dict[str, Any] = {"__name__": "lesson"}
    number, title = NAMES.index(name), title_of(name)
    neighbours = {
        label: (NAMES[i], title_of(NAMES[i]))
        for label, i in (("Previous", number - 1), ("Next", number + 1))
        if 0 <= i < len(NAMES)
    }
    page = partial(render, "lesson.html", name=name, number=number + 1)
    notebook = _notebook(lesson)
    shown = page(
        title=title,
        parts=_run(name, lesson, namespace),
        neighbours=neighbours,
        home="index.html",
        download=_download(notebook),
    )
    contents = [shown.encode(), notebook]
    if solutions:
        solved = [Cell("prose", f"# Solutions: {title}"), *answers]
        notebook = _notebook([*lesson, *solved], "../")
        shown = page(
            title=f"Solutions: {title}",
            parts=_run(name, solved, namespace, must_agree=True),
            neighbours={},
            home="../index.html",
            download=_download(notebook),
        )
        contents += [shown.encode(), notebook]
    return dict(zip(files_of(name, solutions), contents, strict=True))


def _download(notebook: bytes) -> str:
    """From a page opened as a file, a browser would show a linked file's JSON and not save it."""
    return "data:application/x-ipynb+json;base64," + base64.b64encode(notebook).decode()


def _run(
    name: str, cells: Sequence[Cell], namespace: dict[str, Any], must_agree: bool = False
) -> list[dict[str, Any]]:
    markdown = MarkdownIt().use(
        dollarmath_plugin, renderer=lambda latex, options: mathml(latex, options["display_mode"])
    )
    parts: list[dict[str, Any]] = []
    for cell in cells:
        if cell.kind == "prose":
            parts.append({"kind": "prose", "html": Markup(markdown.render(cell.text))})
            continue
        printed, value = _execute(cell.text, name, namespace)
        if (must_agree or cell.kind == "exercise") and (value.verdict == "agree") != must_agree:
            raise AssertionError(
                f"In {name}, {'a solution' if must_agree else 'an exercise'} gave: {value}"
            )
        shown = Markup(value._repr_html_()) if hasattr(value, "_repr_html_") else ""
        parts.append(
            {"kind": cell.kind, "html": highlight(cell.text), "printed": printed, "shown": shown}
        )
    return parts


def _execute(code: str, name: str, namespace: dict[str, Any]) -> tuple[str, Any]:
    """What a notebook would show: the printed text, and the value of a last expression."""
    tree, value = ast.parse(code), None
    last: Any = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(tree, name, "exec"), namespace)
        if last:
            value = eval(compile(ast.Expression(last.value), name, "eval"), namespace)
    return printed.getvalue(), value


def _notebook(cells: Sequence[Cell], up: str = "") -> bytes:
    new = nbformat.v4
    made = [
        new.new_markdown_cell(cell.text.replace("](explorer", f"]({up}explorer"), id=f"cell-{i}")
        if cell.kind == "prose"
        else new.new_code_cell(
            cell.text, id=f"cell-{i}", metadata={"tags": ["exercise"] * (cell.kind == "exercise")}
        )
        for i, cell in enumerate(cells)
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.writes(new.new_notebook(cells=made, metadata={"kernelspec": kernel})).encode()
