"""Text in a cell as a number, with either decimal mark."""

import re
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real

import numpy as np
import pandas as pd

MISSING = {"", "na", "n/a", "nan", "nat", "null", "none", "#n/a", "-", "–", "—", "?", "."}
MISSING |= {"--", "---"}
# Marks after a number that refer to a note, such as 13.1* for an estimate.
FOOTNOTES = "*#†‡"
# Currency signs, and spaces or apostrophes between groups of three digits, and footnote marks.
DECORATION = re.compile(
    r"[$€£¥]\s?|\s(?=[$€£¥])|(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))"
    rf"|(?<=\d) ?[{FOOTNOTES}]+$"
)
NUMBER = {
    point: re.compile(
        rf"[+-]?(?=[{point}]?\d)([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d*)([{point}]\d*)?([eE][+-]?\d+)?"
    )
    for point, group in (".,", ",.")
}
# Stands for the decimal mark where no cell settles it, but the format makes a point usual.
LIKELY_POINT = "likely a point"
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    r"(?i)(\d{1,4}[-/._]\d{1,2}[-/._]\d{1,4}|\d{4}[-/_M]\d\d?|\d\d?[-/_]\d{4}|\d{4}[- ]?Q[1-4]"
    rf"|(\d\d?[- .]+)?{MONTH}([- ]+\d\d?,?)?[- ]+\d{{2,4}})([T, ]+\d\d?:\d\d.*)?"
)


def has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def is_value(cell: str) -> bool:
    plain = _plain(cell.strip().strip('"'))
    return any(pattern.fullmatch(plain) for pattern in (*NUMBER.values(), DATE))


def decimal_mark(sample: Sequence[str]) -> str | None:
    """The mark, if some of these cells can be read in only one way, and they all agree."""
    readings = (
        {mark for mark in NUMBER if NUMBER[mark].fullmatch(_plain(cell))} for cell in sample
    )
    decided = {marks.pop() for marks in readings if len(marks) == 1}
    return decided.pop() if len(decided) == 1 else None


def as_numbers(given: Sequence[str | float]) -> list[float]:
    """Those of an option's values that are numbers."""
    texts = pd.Series([str(each).strip().replace("−", "-") for each in given], dtype=object)
    return [float(each) for each in pd.to_numeric(texts, errors="coerce").dropna()]


def count_marked(column: pd.Series) -> int:
    if column.dtype != object:
        return 0
    return sum(isinstance(cell, str) and cell[-1] in FOOTNOTES for cell in column.to_numpy())


def tidy(column: pd.Series, missing: Sequence[str | float] = ()) -> pd.Series:
    """Strip text, and make every spelling of a missing value NaN, with those in `missing`."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return column
    if column.dtype.kind == "f" and column.dtype.itemsize < 8:
        # In single precision -99.99 is held as -99.98999786. Its text is what was meant.
        narrow = column.to_numpy(f"f{column.dtype.itemsize}", na_value=np.nan)
        column = pd.Series(narrow.astype(str).astype(float), column.index, name=column.name)
    spellings = [str(each).strip().lower() for each in missing]
    if codes := as_numbers(missing):
        column = column.mask(pd.to_numeric(column, errors="coerce").isin(codes))  # -99 is -99.0.
    if pd.api.types.is_numeric_dtype(column):
        return column
    blank = MISSING.union(spellings)
    stripped = (cell.strip() if isinstance(cell, str) else cell for cell in column.to_numpy(object))
    cells = [None if isinstance(cell, str) and cell.lower() in blank else cell for cell in stripped]
    return pd.Series(cells, column.index, object, column.name)


def numbers(column: pd.Series, given: str | None, likely: str | None) -> pd.Series:
    """`given` is the user's decimal mark, and is binding. `likely` is the one that the rest of the
    table uses, LIKELY_POINT, or None. Cells that are numbers already have no mark to read."""
    if pd.api.types.is_datetime64_any_dtype(column) or pd.api.types.is_complex_dtype(column):
        raise _not_a_number(column, column.index[0])
    values = None
    if column.dtype != object or (given or likely) in (".", LIKELY_POINT):
        with suppress(TypeError, ValueError):
            values = column.astype(float)
    if values is None:
        ready = column.map(lambda cell: isinstance(cell, Real))
        values = column.where(ready).astype(float)
        if not ready.all():
            values[~ready] = _from_text(column[~ready], given, likely)
    if not np.isfinite(values).all():
        raise _not_a_number(column, (~np.isfinite(values)).idxmax())
    return values


def _from_text(column: pd.Series, given: str | None, likely: str | None) -> pd.Series:
    text = column.map(str).map(_plain)
    fits = {mark: text.str.fullmatch(NUMBER[mark].pattern) for mark in given or NUMBER}
    possible = [mark for mark in fits if fits[mark].all()]
    if not possible:
        raise _not_a_number(column, (~max(fits.values(), key=sum)).idxmax())
    marked = text.str.contains("," if likely == LIKELY_POINT else "[.,]")
    if len(possible) == 2 and likely not in possible and marked.any():
        row = marked.idxmax()
        raise ValueError(
            f"Row {row} of column {column.name!r} has {column[row]!r}, in which the mark could be "
            "decimal or could separate thousands. Give --decimal . or --decimal ,"
        )
    mark = likely if likely in possible else possible[0]
    ungrouped = text.str.replace("," if mark == "." else ".", "", regex=False)
    return ungrouped.str.replace(",", ".").astype(float)


def _plain(cell: str) -> str:
    return DECORATION.sub("", cell).replace("−", "-")


def _not_a_number(column: pd.Series, row: object) -> ValueError:
    cell = str(column[row])
    remedy = f"Correct it or, if it stands for a missing value, give --missing {cell!r}."
    if has_digit(cell) and not cell.startswith("#"):  # To call it missing would lose a measurement.
        remedy = "Write it, and any cells like it, as a plain number."
    return ValueError(
        f"Row {row} of column {column.name!r} has {cell!r}, which is not a number like the rest. "
        + remedy
    )
