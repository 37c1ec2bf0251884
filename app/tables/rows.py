"""The rows that a user chooses, and signs that not all the rows belong to one table."""

import re
import sys
from collections.abc import Sequence
from math import isclose

import numpy as np
import pandas as pd

from bayestwin.tables import cells

SUMMARY = re.compile(r"(?i)((grand |sub-?)?totals?|sum|mean|average):?")
EVERY_ROW = range(1, sys.maxsize)
# Breaks that come more often than this, as in a file with double spacing, divide no tables.
SHORTEST_BLOCK = 4
ADVICE = " If the file holds more than this table, choose the table with --rows FIRST-LAST."


def chosen(given: str | Sequence[int | None] | None) -> range:
    """The row numbers meant by "61-96" or (61, 96). Either end may be left out."""
    if given is None:
        return EVERY_ROW
    is_pair = isinstance(given, tuple | list)
    text = "-".join("" if end is None else str(end) for end in given) if is_pair else str(given)
    if ends := re.fullmatch(r"\s*(\d*)\s*[-–:]\s*(\d*)\s*", text):
        numbers = range(int(ends[1] or 1), int(ends[2]) + 1 if ends[2] else EVERY_ROW.stop)
        if numbers and numbers.start >= 1:
            return numbers
    raise ValueError(
        f"rows is {given!r}: give the first and the last, counting from 1, as in 61-96. To read to"
        " the end, leave out the last, as in 61-."
    )


def require_one_header(columns: Sequence[pd.Series], numbers: range) -> None:
    """A row that repeats a column's name, or has a different word in each, starts another table.
    To call its cells missing values would merge the two."""
    table = pd.concat(columns, axis=1)
    names = [str(column.name).casefold() for column in columns]
    unread = table.apply(pd.to_numeric, errors="coerce").isna().any(axis=1)
    for row, *texts in table[unread].astype(str).itertuples(name=None):
        words = [None if cells.is_value(text) else text.casefold() for text in texts]
        is_repeated = any(word == name for word, name in zip(words, names, strict=True))
        are_names = all(word and word[0].isalpha() for word in words) and len(set(words)) > 1
        if (is_repeated or are_names) and table.index[0] < row < table.index[-1]:
            raise second_header(row, texts, numbers, is_same=words == names)


def second_header(row: int, texts: Sequence[str], numbers: range, is_same: bool) -> ValueError:
    """The second table need not bring a header that `is_same` as the first."""
    return ValueError(
        f"Row {row} looks like a second header: {texts}. Choose one table, with --rows"
        f" {numbers.start}-{row - 1} or --rows {_from(row + is_same, numbers)}. If it is all one"
        " table, correct or delete that row."
    )


def blocks(frame: pd.DataFrame, used: pd.Index) -> str:
    """A remark if empty rows, comments or titles divide the `used` rows into a few long runs."""
    among = frame.loc[used[0] : used[-1]]
    is_title = (among.notna().sum(axis=1) == 1) & among.iloc[:, 0].notna()
    titles = [
        row for row, cell in among.iloc[:, 0][is_title].items() if not cells.is_value(str(cell))
    ]
    numbers = among.index.drop(titles)
    starts = numbers[1:][np.diff(numbers) > 1]
    if not 0 < len(starts) < len(used) / SHORTEST_BLOCK:
        return ""
    return (
        f" The table has a break before row {starts[0]}: if another table starts there, choose one"
        " with --rows."
    )


def _from(first: int, numbers: range) -> str:
    return f"{first}-{'' if numbers.stop == EVERY_ROW.stop else numbers[-1]}"


def require_no_total(frame: pd.DataFrame, columns: Sequence[pd.Series], numbers: range) -> None:
    """A row of totals would pass for one more observation, and dominate the fit."""
    first, last = columns[0].index[[0, -1]]
    for row in (*columns[0].index[-3:], first):
        labelled = any(
            SUMMARY.fullmatch(str(cell).strip()) and (frame.iloc[:, i] == cell).sum() == 1
            for i, cell in enumerate(frame.loc[row])
        )
        above = [column.loc[:row].iloc[:-1] for column in columns]
        summed = len(above[0]) >= 5 and all(
            column.dtype.kind == "f" and abs(rest.sum()) > 0 and isclose(column[row], rest.sum())
            for column, rest in zip(columns, above, strict=True)
        )
        if labelled or summed:
            without = {first: _from(row + 1, numbers), last: f"{numbers.start}-{row - 1}"}
            remedy = f"Give --rows {without[row]}" if row in without else "Delete it"
            raise ValueError(
                f"Row {row} looks like a total or an average of the other rows. {remedy} or, if it"
                " is an observation, move it to the middle."
            )
