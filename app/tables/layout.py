"""Finding the table in a file: its separator, its header if it has one, and its rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

import pandas as pd

from bayestwin.tables import cells
from bayestwin.tables.rows import ADVICE, EVERY_ROW, second_header
from bayestwin.tables.workbook import is_workbook, read_workbook

Column = str | int
Row = list[str]
MOST_LINES, MOST_BYTES = 1_100_000, 500_000_000
SAMPLE = 300
# A spreadsheet's errors, such as #N/A and #DIV/0!, are cells and not comments.
COMMENT = re.compile(r'(?m)^[ \t]*"?#(?!N/A|[A-Z/0]+[!?]).*$')
# A quoted cell may hold line breaks, and a # after one of them starts no comment.
COMMENT_OR_CELL = re.compile(rf'{COMMENT.pattern}|(?P<cell>(?<![^\n,;\t| ])"[^"]*(?:""[^"]*)*")')
YEAR = re.compile(r"(1[89]|2[01])\d\d(\.0)?")
SPACES = " "
# A cell under a column's name that gives its unit: one in brackets, or one of the commonest.
UNIT = re.compile(
    r"(?i)[\[(].*[\])]|%|°.?|deg ?[cf]?|pp[mb]v?|[kcmµn]?[mgsl](/\w+)?|[hk]?pa|k?[wj]h?|k"
    r"|hours?|days?|years?|min|usd|eur|gbp"
)
# A cell that starts as a number or as a spreadsheet's error does is a faulty value.
NOT_A_HEADING = re.compile(r"#|[<>≤≥~]?\s?[+−-]?[.,]?\d+(?![\d/])")
# The most rows under the names that are part of the header, and the most words in a remark that
# follows a row's values.
MOST_SUBHEADINGS, MOST_WORDS = 3, 6


@dataclass(frozen=True)
class Sheet:
    """`frame` is indexed by row number. `decimal` is the mark in use, or None if nothing says.
    `commented` counts the comment lines among the data. Only the `rows` chosen were read."""

    frame: pd.DataFrame
    names: Sequence[str] | None
    decimal: str | None = "."
    commented: int = 0
    remark: str = ""
    rows: range = EVERY_ROW

    def columns(self, wanted: Sequence[Column]) -> list[pd.Series]:
        """Integers are positions. But if one can only be a name, as a DataFrame's column 0 can,
        then so are the others."""
        integers = [column for column in wanted if isinstance(column, int)]
        are_names = {str(each) for each in integers} <= set(self.names or [])
        if are_names and not all(1 <= each <= self.frame.shape[1] for each in integers):
            wanted = [str(column) for column in wanted]
        return [self.column(column) for column in wanted]

    def column(self, wanted: Column) -> pd.Series:
        """By name, ignoring case and outer spaces, or by position from 1."""
        names, width = list(self.names or []), self.frame.shape[1]
        matches = [i for i, name in enumerate(names) if name == wanted]
        matches = matches or [i for i, name in enumerate(names) if _key(name) == _key(wanted)]
        if (
            _is_position(wanted)
            and 1 <= int(wanted) <= width
            and (isinstance(wanted, int) or not matches)
        ):
            matches = [int(wanted) - 1]
        if len(matches) > 1:
            places = " and ".join(str(i + 1) for i in matches)
            raise ValueError(
                f"Columns {places} are both called {wanted!r}: give a position instead."
            )
        if not matches:
            listed = ", ".join(f"{i} {name!r}" for i, name in enumerate(names, 1))
            present = (
                f"The columns are: {listed}"
                if names
                else f"The table has no header, so give a position from 1 to {width}"
            )
            raise ValueError(f"There is no column {wanted!r}. {present}.{self.remark}{ADVICE}")
        (i,) = matches
        return self.frame.iloc[:, i].rename(names[i] if names and names[i] else f"column {i + 1}")


def sheet_of(frame: pd.DataFrame, chosen: range = EVERY_ROW) -> Sheet:
    if frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.assign(**{str(frame.index.name): frame.index})
    names = [str(name).strip() for name in frame.columns]
    frame = frame.set_axis(range(1, len(frame) + 1))
    _require_rows("The DataFrame", len(frame), chosen)
    return Sheet(frame.loc[chosen.start : chosen[-1]], names, rows=chosen)


def read_sheet(
    path: Path,
    wanted: Sequence[Column],
    encoding: str,
    sheet: str | int | None,
    chosen: range = EVERY_ROW,
) -> Sheet:
    """If the `chosen` rows have no header, the nearest one above them serves."""
    if not path.is_file():
        raise ValueError(f"There is no file {path}: check the path.")
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(
            f"{path} is over {MOST_BYTES // 10**6} MB: keep only the rows and columns to fit."
        )
    names = {_key(column) for column in wanted if not _is_position(column)}
    written: list[Row] = []
    separator, remark = None, ""
    if is_workbook(path):
        grid, remark = read_workbook(path, sheet, min(MOST_LINES, chosen[-1]))
        _require_rows(str(path), len(grid), chosen)
        aside = _nearest_header(map(_trimmed, grid[: chosen.start - 1].to_numpy()[::-1]), names)
    else:
        grid, written, aside, separator = _text(path, encoding, names, chosen)
    grid = grid.set_axis(range(1, len(grid) + 1)).loc[chosen.start :].dropna(how="all")
    every_row = ((line, _trimmed(row)) for line, *row in grid.itertuples(name=None))
    uncommented = ((line, row) for line, row in every_row if row and not COMMENT.match(row[0]))
    top = dict(islice(uncommented, SAMPLE))
    if not top:
        raise ValueError(f"{path} is empty: it has no rows of data.{remark}")
    # A number that is too large for a position can only be a name.
    names |= {_key(c) for c in wanted if _is_position(c) and int(c) > grid.shape[1]}
    header, start = _header(top, aside, names)
    if header and (under := _subheadings(top, start)):
        start = under[-1] + 1
        remark += "".join(f" Row {line} was read as part of the header." for line in under)
    rows = [row for line, row in top.items() if line >= start]
    if not rows:
        raise ValueError(f"{path} has a header but no rows of data.{remark}")
    if header:
        _require_one_header(header, {n: row for n, row in top.items() if n >= start}, chosen)
        if separator == SPACES and header[0].endswith(":") and len(header) > _usual_width(rows):
            header = header[1:]  # It starts with a label, such as "Data:".
    body = grid.loc[start:]
    skipped = body[0].astype(str).str.match(COMMENT) if not separator else body[0] == "#"
    body = body[~skipped]
    commented = int(skipped.loc[body.index[0] : body.index[-1]].sum())
    if separator and header and _remarks_may_follow(rows, len(header)):
        rows = [row[: len(header)] if _is_remark(row[len(header) :]) else row for row in rows]
        body = _without_remarks(body, len(header))
    width = _usual_width(rows)
    if separator == "\t":
        _require_single_tabs([header, *rows] if header else rows)
    if header and separator and len(header) == width - 1:
        header = _with_unnamed_column(header, rows, written, separator)
    if header and separator == SPACES and len(header) != width:
        header = None
    width = max(width, len(header or []))
    if separator:
        _require_even(body, width, separator)
    # Among semicolons, 1.234 could be a thousand and more. Elsewhere, 1,234 could.
    decimal = cells.decimal_mark([cell for row in rows for cell in row]) if separator else "."
    decimal = decimal or (None if separator == ";" else cells.LIKELY_POINT)
    titles = header and [*header, *[""] * (width - len(header))]
    return Sheet(body.reindex(columns=range(width)), titles, decimal, commented, remark, chosen)


def _require_rows(source: str, count: int, chosen: range) -> None:
    if chosen.start > max(count, 1):
        raise ValueError(f"{source} ends at row {count:,}: give --rows a first row before that.")


def _text(
    path: Path, encoding: str, names: set[str], chosen: range
) -> tuple[pd.DataFrame, list[Row], list[Row], str]:
    """Every line as a row of text; the first rows as written, with any empty cells at their ends;
    the lines that are set aside but may hold the header, which are the comments and one above
    the `chosen` rows; and the separator."""
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} cannot be read as {encoding} text ({error}). Give its encoding, such as "
            "--encoding cp1252 or --encoding utf-16, or save it as UTF-8 CSV or as xlsx."
        ) from error
    if "\0" in text[:4]:
        raise ValueError(
            f"{path} is not {encoding} text: try --encoding utf-16-le, or save it as CSV."
        )
    comments = [each[0] for each in COMMENT_OR_CELL.finditer(text[:100_000]) if not each["cell"]]
    above: list[str] = []
    if chosen != EVERY_ROW:
        every = _as_lines(text.rstrip("\n"))
        _require_rows(str(path), len(every), chosen)
        above = every[: chosen.start - 1]
        text = "\n" * len(above) + "\n".join(every[len(above) : chosen[-1]])
    if text.count("\n") > MOST_LINES:
        raise ValueError(
            f"{path} has {text.count(chr(10)):,} lines, and the limit is 1,000,000 rows: fit a"
            " sample."
        )
    text = COMMENT_OR_CELL.sub(lambda each: each["cell"] or "#", text) if "#" in text else text
    head = _as_lines(text.lstrip("\n")[:1_000_000])
    lines = [line for line in head if line.strip() not in ("", "#")][:SAMPLE]
    if not lines:
        raise ValueError(f"{path} is empty: it has no rows of data.")
    separator = _separator(lines, names)
    widest = 1 + max(map(len, _split(lines, separator)))
    try:
        grid = pd.read_csv(
            io.StringIO(text),
            sep=r"\s+" if separator == SPACES else separator,
            names=range(widest + MOST_WORDS),
            dtype=object,
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise ValueError(
            f"{path} has uneven rows or an open quotation mark: {str(error).strip()}.{ADVICE}"
        ) from error
    grid = grid.drop(columns=[i for i in grid.columns[widest:] if grid[i].isna().all()])
    # A header may be commented out, or its first name may start with #, as in "# of cases".
    readings = [(line.strip(), line.strip().removeprefix("#").strip(" ")) for line in comments]
    aside = [_trimmed(row) for row in _split([x for both in readings for x in both], separator)]
    upwards = (_trimmed(*_split([line], separator)) for line in reversed(above))
    written = [[cell.strip() for cell in row] for row in _split(lines, separator)]
    return grid, written, aside + _nearest_header(upwards, names), separator


def _nearest_header(upwards: Iterable[Row], names: set[str]) -> list[Row]:
    """The first of these rows that has the wanted names, or several words and no value."""
    for row in upwards if names else ():
        if names <= set(map(_key, row)) or (len(row) > 1 and not any(map(cells.is_value, row))):
            return [row]
    return []


def _require_one_header(header: Row, body: dict[int, Row], chosen: range) -> None:
    """A second table with other columns would be taken for the shape of the first."""
    names = set(map(_key, header)) - {""}
    for line, row in body.items():
        if len(names & set(map(_key, row))) > 1 and not any(map(cells.is_value, row)):
            raise second_header(line, row, chosen, is_same=row == header)


def _as_lines(text: str) -> list[str]:
    """One for each row, although a quoted cell may hold line breaks."""
    return COMMENT_OR_CELL.sub(lambda each: each[0].replace("\n", " "), text).split("\n")


def _separator(lines: Sequence[str], names: set[str]) -> str:
    """One that cuts most lines, and best of all one that cuts out the wanted names. Commas and
    spaces also occur inside values, so between those it is the one that leaves more numbers."""
    scores = {}
    for rank, separator in ((1, "\t"), (1, ";"), (1, "|"), (0, ","), (0, SPACES)):
        rows = [
            row for row in _split(lines, separator) if any(map(cells.has_digit, row))
        ] or _split(lines, separator)
        cut = [row for row in rows if len(row) > 1]
        if len(cut) > len(rows) / 2:
            fields = [field for row in cut for field in row if field.strip()]
            named = any(names <= set(map(_key, row)) for row in _split(lines, separator))
            scores[separator] = (
                (named, rank),
                sum(map(cells.is_value, fields)) / max(len(fields), 1),
            )
    whole = sum(map(cells.is_value, lines)) / len(lines)
    if set(scores) == {SPACES} and whole > 0.5 and scores[SPACES][1] < 0.9 * whole:
        return "\t"  # One column of dates, with spaces in them.
    return max(scores, key=lambda separator: scores[separator], default="\t")


def _header(top: dict[int, Row], aside: Sequence[Row], names: set[str]) -> tuple[Row | None, int]:
    """The column names, and the line at which the data start."""
    width = _usual_width(
        [row for row in top.values() if any(map(cells.is_value, row))] or [*top.values()]
    )
    full = [
        line for line, row in top.items() if len(row) >= width and any(map(cells.is_value, row))
    ]
    for line, row in top.items():
        # Names that are all numbers could turn up among the data too.
        amid_data = all(map(_is_position, names)) and line > min(full, default=line)
        if names and names <= set(map(_key, row)) and not amid_data:
            return row, line + 1
    # A row of data has a number or date in it, and is not a lone cell such as a title.
    data = (
        line
        for line, row in top.items()
        if any(map(cells.is_value, row))
        and sum(map(bool, row)) >= min(width, 2)
        and not _is_caption(row, top)
    )
    start = next(data, max(top) + 1)
    above = [
        line
        for line, row in top.items()
        if line < start
        and len(row) >= max(width - 1, min(width, 2))
        and not any(map(cells.is_value, row))
    ]
    if above:
        first = _row_of_names(top, above, width)
        return top[first], first + 1
    if full and _names_times(full[0], top):
        return top[full[0]], full[0] + 1
    partial = [
        line
        for line, row in top.items()
        if line < start and all(cells.is_value(c) or not c for c in row)
    ]
    named = [row for row in aside if names and names <= set(map(_key, row))]
    return (named[-1] if named else None), min([start, *partial])


def _row_of_names(top: dict[int, Row], above: Sequence[int], width: int) -> int:
    """The last of the lines `above` the data, unless it holds units. A header of several rows ends
    so, and its names are in the first row that is as full as any."""
    last = above[-1]
    filled = [cell for cell in top[last] if cell]
    if sum(bool(UNIT.fullmatch(cell)) for cell in filled) <= len(filled) / 2:
        return last
    nearby = [n for n in above if n >= last - MOST_SUBHEADINGS and len(top[n]) <= width]
    joined = [line for line in nearby if all(n in top for n in range(line, last))]
    return max(joined, key=lambda line: sum(map(bool, top[line])), default=last)


def _subheadings(top: dict[int, Row], start: int) -> list[int]:
    """The lines from `start` that have words, such as units, over a column of values, and no
    value of their own."""
    rows = {line: row for line, row in top.items() if line >= start}
    under = list(takewhile(lambda line: not any(map(cells.is_value, rows[line])), rows))
    data = [row for line, row in rows.items() if line not in under]

    def is_subheading(line: int) -> bool:
        return any(
            cell.lower() not in cells.MISSING
            and not NOT_A_HEADING.match(cell)
            and _holds_values(data, i)
            for i, cell in enumerate(rows[line])
        )

    return list(takewhile(is_subheading, under)) if len(under) <= MOST_SUBHEADINGS else []


def _holds_values(rows: Sequence[Row], index: int) -> bool:
    """Whether most of what that column has is numbers or dates."""
    filled = [row[index] for row in rows if index < len(row)]
    filled = [cell for cell in filled if cell.lower() not in cells.MISSING]
    return sum(map(cells.is_value, filled)) > len(filled) / 2


def _remarks_may_follow(rows: Sequence[Row], width: int) -> bool:
    """Whether words past the last named column would be remarks, such as "Provisional". If that
    column held words too, they could be its own, pushed along by a stray separator or by a first
    column of row names."""
    last = [row[width - 1] for row in rows if len(row) >= width]
    only_values = all(cells.is_value(cell) or cell.lower() in cells.MISSING for cell in last)
    first = [row[0] for row in rows]
    could_name_rows = len(set(first)) == len(first) and not all(map(_is_time, first))
    return only_values and not (could_name_rows and all(len(row) > width for row in rows))


def _is_remark(fields: Row) -> bool:
    return not any(map(cells.has_digit, fields)) and any(
        field.lower() not in cells.MISSING for field in fields
    )


def _without_remarks(body: pd.DataFrame, width: int) -> pd.DataFrame:
    extra = body.iloc[:, width:].dropna(how="all")
    remarked = [line for line, *row in extra.itertuples(name=None) if _is_remark(_trimmed(row))]
    if remarked:
        body = body.copy()
        body.loc[remarked, extra.columns] = None
    return body


def _names_times(line: int, top: dict[int, Row]) -> bool:
    """Whether this row's only values are years or dates, over columns of other numbers."""
    later, could_be_data = [row for other, row in top.items() if other > line], True
    for i, cell in enumerate(top[line]):
        below = [row[i] for row in later if len(row) > i and cells.is_value(row[i])]
        if cells.is_value(cell):
            if not _is_time(cell) or sum(map(_is_time, below)) >= len(below) / 2:
                return False
            could_be_data &= cell.isdecimal() and all(each.isdecimal() for each in below)
    if could_be_data:
        raise ValueError(
            f"Row {line} could be a header or data: {top[line]}. If it is the header, give the "
            "columns by name. If not, add a header above it."
        )
    return True


def _is_caption(row: Row, top: dict[int, Row]) -> bool:
    """Words and a number, such as "Exported on 2024-05-01", unlike the rows of data in pattern,
    and above a row of nothing but words."""
    rows = list(top.values())
    if not any(cell and not cells.is_value(cell) for cell in row):
        return False
    patterns = Counter(tuple(map(cells.is_value, r)) for r in rows if any(map(cells.is_value, r)))
    if tuple(map(cells.is_value, row)) == patterns.most_common(1)[0][0]:
        return False
    return any(
        len(later) > 1
        and not cells.has_digit(later[0])
        and not any(cells.is_value(c) or (c and c.lower() in cells.MISSING) for c in later)
        for later in rows[rows.index(row) + 1 :][:3]
    )


def _require_single_tabs(rows: Sequence[Row]) -> None:
    """Where runs of tabs line the columns up, values would land in the wrong column."""
    if len({sum(map(bool, row)) for row in rows}) == 1:
        shapes = {tuple(map(bool, row)): row for row in rows}
        if len(shapes) > 1 and not all(all(shape[1:]) for shape in shapes):
            raise ValueError(
                "Every row has the same number of values, but more tabs lie between some than "
                f"between others, as in {max(shapes.values(), key=len)}. Two tabs in a row make "
                "an empty cell: use one tab between columns, and write NA for a missing value."
            )


def _require_even(body: pd.DataFrame, width: int, separator: str) -> None:
    wrong = body.iloc[:, width:].notna().any(axis=1)
    if separator == SPACES and width > 2:
        wrong |= body[1].notna() & body[width - 1].isna()
    for line, *row in body[wrong].head(SAMPLE).itertuples(name=None):
        fields = _trimmed(row)
        # A footnote is as long as it likes. It takes two values to pass for an x and a y.
        is_data = cells.is_value(fields[0]) or sum(map(cells.is_value, fields)) > 1
        if len(fields) != width and is_data:
            raise ValueError(
                f"Row {line} has {len(fields)} fields, where the table has {width}: {fields}. "
                f"Quote any value that holds the separator, and write NA for a missing one.{ADVICE}"
            )


def _with_unnamed_column(
    header: Row, rows: Sequence[Row], written: Sequence[Row], separator: str
) -> Row:
    """A header that is one name short, made whole if it is clear where the gap is. R writes no name
    over its first column, of row names, which are all different and are no measurements."""
    first = [row[0] for row in rows]
    if separator == SPACES:
        measured = any(cells.is_value(c) and not (c.isdecimal() or _is_time(c)) for c in first)
        return header if measured or len(set(first)) < len(first) else ["", *header]
    are_numbered = first[:3] in (["1", "2", "3"], ["0", "1", "2"])
    return ["", *header] if are_numbered and [*header, ""] not in written else [*header, ""]


def _split(lines: Sequence[str], separator: str) -> list[Row]:
    if separator == SPACES:
        lines = [" ".join(line.split()) for line in lines]
    return [
        next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
        for line in lines
    ]


def _trimmed(row: Sequence[object]) -> Row:
    fields = ["" if pd.isna(cell) else str(cell).strip() for cell in row]
    return fields[: max((i + 1 for i, field in enumerate(fields) if field), default=0)]


def _usual_width(rows: Sequence[Row]) -> int:
    """The widest that is common: rows whose last cells are empty look narrower than they are."""
    counts = Counter(map(len, rows))
    return max(width for width, count in counts.items() if count >= max(counts.values()) / 2)


def _is_time(cell: str) -> bool:
    return bool(YEAR.fullmatch(cell) or cells.DATE.fullmatch(cell))


def _is_position(column: Column) -> bool:
    return str(column).strip().removeprefix("-").isdecimal()


def _key(name: Column) -> str:
    return " ".join(str(name).casefold().split())
