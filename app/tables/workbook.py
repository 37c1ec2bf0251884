"""One sheet of an xlsx workbook, as a grid of cells."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def read_workbook(path: Path, sheet: str | int | None, most_rows: int) -> tuple[pd.DataFrame, str]:
    """The sheet of that name, or position from 1. By default, the first that is visible, with
    a remark if there were others to choose from."""
    with _undamaged(path):
        file = pd.ExcelFile(path, engine="openpyxl")
    with file:
        sheets = file.book.worksheets
        known = {str(i): each.title for i, each in enumerate(sheets, 1)}
        listed = ", ".join(f"{i} {title!r}" for i, title in known.items())
        known |= {each.title.strip().casefold(): each.title for each in sheets}
        if sheet is None:
            title = next((each.title for each in sheets if each.sheet_state == "visible"), None)
        elif not (title := known.get(str(sheet).strip().casefold())):
            raise ValueError(f"{path} has no sheet {sheet!r}. Give --sheet one of: {listed}.")
        with _undamaged(path):
            grid = _cells(file, title or sheets[0].title, most_rows)
    remark = f" The sheet read was {title!r}; --sheet takes one of: {listed}."
    return grid, remark * (sheet is None and len(sheets) > 1)


def _cells(file: pd.ExcelFile, title: str, most_rows: int) -> pd.DataFrame:
    """What a CSV file would hold: NA is text, and so is an error such as #DIV/0!."""
    grid = pd.read_excel(file, title, header=None, dtype=object, nrows=most_rows, na_filter=False)
    # pandas has left empty cells as "", and has made NaN of the errors alone.
    if (errors := grid.isna()).any(axis=None):
        written = pd.DataFrame(file.book[title].iter_rows(max_row=len(grid), values_only=True))
        grid = grid.mask(errors, written)
    return grid.mask(grid == "")


@contextmanager
def _undamaged(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The zip, XML and cell readers each raise errors of their own.
        raise ValueError(
            f"{path} is damaged, or is not an xlsx workbook ({error}): save it again as xlsx or "
            "CSV."
        ) from error
