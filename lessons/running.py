"""Running a lesson's cells, and keeping what a notebook would show of each."""

import ast
import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bayestwin.lessons.course import Cell, cells_of, solutions_of


@dataclass(frozen=True)
class Output:
    """A cell, with the text that it printed and the HTML of its last value."""

    cell: Cell
    printed: str = ""
    shown: str = ""


@dataclass(frozen=True)
class LessonRun:
    """`solutions` is empty if they were not asked for."""

    name: str
    lesson: Sequence[Output]
    solutions: Sequence[Output]


def run_lesson(name: str, solutions: bool, namespace: dict[str, Any] | None = None) -> LessonRun:
    """It is an error for an exercise to be solved as set, or for a solution not to solve it.
    The lesson's variables are left in `namespace`."""
    namespace = {"__name__": "lesson"} if namespace is None else namespace
    lesson = run_cells(name, cells_of(name), namespace)
    answers = solutions_of(name) if solutions else []
    return LessonRun(name, lesson, run_cells(name, answers, namespace, are_solutions=True))


def run_cells(
    name: str, cells: Sequence[Cell], namespace: dict[str, Any], are_solutions: bool = False
) -> list[Output]:
    outputs = []
    for cell in cells:
        if cell.kind == "prose":
            outputs.append(Output(cell))
            continue
        printed, value = execute(cell.text, name, namespace)
        if cell.kind == "exercise" and value.solved:
            raise AssertionError(f"In {name}, an exercise is solved as it is set: {value}")
        if are_solutions and cell.kind == "code" and not value.solved:
            raise AssertionError(f"In {name}, a solution does not solve its exercise: {value}")
        shown = str(value._repr_html_()) if hasattr(value, "_repr_html_") else ""
        outputs.append(Output(cell, printed, shown))
    return outputs


def execute(code: str, name: str, namespace: dict[str, Any]) -> tuple[str, Any]:
    """The printed text, and the value of a last expression."""
    tree, value = ast.parse(code), None
    last: Any = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(tree, name, "exec"), namespace)
        if last:
            value = eval(compile(ast.Expression(last.value), name, "eval"), namespace)
    return printed.getvalue(), value
