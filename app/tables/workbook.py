"""One sheet of an xlsx workbook, as a grid of cells."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

# Stands for a formula that has no saved result. It is written as a spreadsheet's own errors are.
UNCALCULATED = "#UNCALCULATED!"


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def read_workbook(path: Path, sheet: str | int | None, most_rows: int) -> tuple[pd.DataFrame, str]:
    """The sheet of that name, or position from 1. By default, the first that is visible. A remark
    says if there were others to choose from, or formulas with no result."""
    with _undamaged(path):
        book = _open(path, results=False)
    with closing(book):
        sheets = book.worksheets
        known = {str(i): each.title for i, each in enumerate(sheets, 1)}
        listed = ", ".join(f"{i} {title!r}" for i, title in known.items())
        known |= {each.title.strip().casefold(): each.title for each in sheets}
        if sheet is None:
            title = next((each.title for each in sheets if each.sheet_state == "visible"), None)
        elif not (title := known.get(str(sheet).strip().casefold())):
            raise ValueError(f"{path} has no sheet {sheet!r}. Give --sheet one of: {listed}.")
        with _undamaged(path):
            grid = _cells(path, book[title or sheets[0].title], most_rows)
    remark = ""
    if sheet is None and len(sheets) > 1:
        remark += f" The sheet read was {title!r}; --sheet takes one of: {listed}."
    if (grid == UNCALCULATED).any(axis=None):
        remark += " The sheet has formulas that were never calculated."
    return grid, remark


def require_calculated(column: pd.Series) -> None:
    if column.dtype == object and (pending := column == UNCALCULATED).any():
        raise ValueError(
            f"Row {pending.idxmax()} of column {column.name!r} has a formula that was never"
            " calculated, so the workbook holds no value for it. Open the workbook in a"
            " spreadsheet program, and save it again."
        )


def _cells(path: Path, sheet: Any, most_rows: int) -> pd.DataFrame:
    """What a CSV file would hold: NA is text, and so is an error such as #DIV/0!."""
    rows = [[_value(cell) for cell in row] for row in _rows(sheet, most_rows)]
    if any(UNCALCULATED in row for row in rows):
        with closing(_open(path, results=True)) as book:
            for row, results in zip(rows, _rows(book[sheet.title], most_rows), strict=True):
                for i, cell in enumerate(results):
                    # A result that is empty text has no value either, but it has the type of text.
                    if cell.value is not None or cell.data_type != "n":
                        row[i] = _value(cell)
    for row in rows:
        while row and row[-1] is None:
            row.pop()
    width = max(map(len, rows), default=0)
    return pd.DataFrame([row + [None] * (width - len(row)) for row in rows], dtype=object)


def _open(path: Path, results: bool) -> Any:
    """A workbook shows either its formulas or their saved `results`."""
    from openpyxl import load_workbook

    return load_workbook(path, read_only=True, data_only=results, keep_links=False)


def _rows(sheet: Any, most_rows: int) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some programs record the wrong size.
    return islice(sheet.iter_rows(), most_rows)


def _value(cell: Any) -> object:
    if cell.data_type == "f":
        return UNCALCULATED
    if isinstance(cell.value, float) and cell.value.is_integer():
        return int(cell.value)
    return None if cell.value == "" else cell.value


@contextmanager
def _undamaged(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The zip, XML and cell readers each raise errors of their own.
        raise ValueError(
            f"{path} is damaged, or is not an xlsx workbook ({error}): save it again as xlsx or "
            "CSV."
        ) from error
