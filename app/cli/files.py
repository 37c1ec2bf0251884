"""A user's Python file: executing it, and checking what it defines."""

import runpy
import sys
import tokenize
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bayestwin.comparisons.case import Case
from bayestwin.comparisons.engine import run_case
from bayestwin.comparisons.settings import Settings
from bayestwin.reports.sections import Section, section


def check_file(
    settings: Settings,
    save_draws: bool,
    figures: str | None,
    name: str,
    file: Path,
    progress: Callable[[str], None] = lambda _: None,
) -> Section:
    defined = execute(file)
    require(file, defined, "claim", *([] if "draws" in defined else ["model"]))
    case = case_of(file, defined, defined.get("model"), defined.get("tolerance", 0.0))
    outcome = run_case(name, case, settings, defined.get("draws"), progress)
    return section(outcome, save_draws, figures)


def case_of(file: Path, defined: dict[str, Any], model: Any, tolerance: float) -> Case:
    with tokenize.open(file) as source:
        return Case(
            model,
            defined["claim"],
            defined.get("log_evidence"),
            statement=(defined.get("__doc__") or "").strip(),
            analytic_source=[source.read()],
            tolerance=tolerance,
        )


def execute(file: Path) -> dict[str, Any]:
    """What the file defines. It can import its neighbours, which afterwards shadow no library."""
    folder = str(file.resolve().parent)
    sys.path.insert(0, folder)
    try:
        return runpy.run_path(str(file))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(file)]
        where = f" at line {lines[-1]}" if lines else ""
        raise ValueError(f"{file} failed{where}: {type(error).__name__}: {error}") from error
    finally:
        sys.path[:] = [*(path for path in sys.path if path != folder), folder]


def require(file: Path, defined: dict[str, Any], *names: str) -> None:
    for name in names:
        if defined.get(name) is None:
            raise ValueError(
                f"{file} does not define `{name}`. Assign it at the top level of the file."
            )
