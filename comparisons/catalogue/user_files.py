"""Executing a user's Python file, and naming the place where it fails."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any


def execute(file: Path) -> dict[str, Any]:
    """What the file defines. It can import its neighbours, which afterwards shadow no library."""
    folder = str(file.resolve().parent)
    sys.path.insert(0, folder)
    try:
        with blamed_on(file):
            return runpy.run_path(str(file))
    finally:
        sys.path[:] = [*(path for path in sys.path if path != folder), folder]


@contextmanager
def blamed_on(file: Path) -> Iterator[None]:
    """Any error becomes a ValueError that names the file and its line."""
    try:
        with chdir("."):  # The file may change the working folder, which is then put back.
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(file)]
        where = f" at line {lines[-1]}" if lines else ""
        raise ValueError(f"{file} failed{where}: {type(error).__name__}: {error}") from error


def require(file: Path, defined: dict[str, Any], *names: str) -> None:
    for name in names:
        if name in defined and defined[name] is None:
            raise ValueError(f"In {file}, `{name}` is None. Assign it a value there.")
        if name not in defined:
            raise ValueError(
                f"{file} does not define `{name}`. Assign it at the top level of the file."
            )
