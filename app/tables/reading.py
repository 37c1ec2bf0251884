"""From a table as someone saved it to columns of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from bayestwin.tables import cells, codes, dates, rows
from bayestwin.tables.layout import Column, Sheet, read_sheet, sheet_of
from bayestwin.tables.workbook import is_workbook, require_calculated


@dataclass(frozen=True)
class Dialect:
    """What settles a file that could be read in two ways."""

    encoding: str = "utf-8"
    decimal: str | None = None
    date_format: str | None = None
    missing: Sequence[str | float] = ()
    keep: Sequence[str | float] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal is {self.decimal!r}: give '.' or ','.")
        if len(cells.as_numbers(self.keep)) < len(self.keep):
            raise ValueError(f"keep is {self.keep!r}: give numbers, such as -99.99.")

    def missing_in(self, column: pd.Series) -> list[str]:
        """A value that is written as NAME=VALUE is missing in the column of that name alone."""
        return [str(each).removeprefix(f"{column.name}=") for each in self.missing]


@dataclass(frozen=True)
class Columns:
    """The complete rows, indexed by their number in the file. Dates stay dates. So many
    values were `marked` with a footnote."""

    values: list[pd.Series]
    dropped: int
    date_format: str | None
    commented: int = 0
    remark: str = ""
    marked: int = 0

    @property
    def numbers(self) -> np.ndarray:
        """One column each, with dates as years."""
        return np.column_stack([dates.as_number(column) for column in self.values])


def load(
    source: pd.DataFrame | str | PathLike[str],
    wanted: Sequence[Column],
    dialect: Dialect,
    sheet: str | int | None = None,
    chosen: range = rows.EVERY_ROW,
) -> Sheet:
    if not isinstance(source, pd.DataFrame | str | PathLike):
        raise ValueError(f"data is a {type(source).__name__}: give a DataFrame or a file's path.")
    if sheet is not None and (isinstance(source, pd.DataFrame) or not is_workbook(Path(source))):
        raise ValueError(f"sheet is {sheet!r}, but only an xlsx workbook has sheets: leave it out.")
    if isinstance(source, pd.DataFrame):
        return sheet_of(source, chosen)
    return read_sheet(Path(source), wanted, dialect.encoding, sheet, chosen)


def take(
    sheet: Sheet, wanted: Sequence[Column], may_be_dates: Sequence[bool], dialect: Dialect
) -> Columns:
    chosen = sheet.columns(wanted)
    raw = [cells.tidy(column, dialect.missing_in(column)) for column in chosen]
    complete = np.all([column.notna() for column in raw], axis=0)
    if not complete.any():
        names = " and ".join(repr(column.name) for column in raw)
        filled = np.flatnonzero(sheet.frame.notna().any()) + 1
        spacers = (
            " Two separators in a row, such as two tabs, make an empty column. Those with values"
            f" are {', '.join(map(str, filled))}."
        )
        empty = any(column.isna().all() for column in chosen)
        raise ValueError(
            f"No row has a value for {names}: check the columns.{spacers * empty}{rows.ADVICE}"
        )
    kept = [column[complete] for column in raw]
    for column in kept:
        require_calculated(column)
    try:
        values, date_format = _parsed(kept, may_be_dates, dialect, sheet.decimal)
    except ValueError:
        rows.require_one_header(kept, sheet.rows)
        raise
    # A code may be written in the file's own way, as −99,99 is, and so is known only once read.
    numeric = [i for i, column in enumerate(values) if column.dtype.kind == "f"]
    coded = np.zeros(len(values[0]), dtype=bool)
    for i in numeric:
        coded |= values[i].isin(cells.as_numbers(dialect.missing_in(raw[i]))).to_numpy()
    if coded.all():
        raise ValueError("Every row has a value that --missing names: check those values.")
    values = [column[~coded] for column in values]
    if len(values) > 1:
        rows.require_no_total(sheet.frame, values, sheet.rows)
    marked = sum(cells.count_marked(raw[i].loc[values[i].index]) for i in numeric)
    dropped = len(complete) - len(values[0])
    remark = sheet.remark + rows.blocks(sheet.frame, values[0].index)
    return Columns(values, dropped, date_format, sheet.commented, remark, marked)


def _parsed(
    columns: Sequence[pd.Series], may_be_dates: Sequence[bool], dialect: Dialect, mark: str | None
) -> tuple[list[pd.Series], str | None]:
    """Each column as dates or as numbers, and the form of any dates."""
    values, date_format = [], None
    for column, datable in zip(columns, may_be_dates, strict=True):
        if datable and dates.are_dates(column, dialect.date_format):
            parsed, date_format = dates.parse(column, dialect.date_format)
            values.append(parsed)
        else:
            values.append(cells.numbers(column, dialect.decimal, mark))
    return values, date_format


def require_no_codes(columns: Columns, dialect: Dialect) -> None:
    for column in columns.values:
        others = [other for other in columns.values if other is not column]
        codes.require_no_codes(column, cells.as_numbers(dialect.keep), others)
