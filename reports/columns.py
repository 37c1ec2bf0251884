"""How a table's columns are set, so that none is lost on paper, where nothing scrolls."""

from collections.abc import Sequence

from bayestwin.comparisons.exhibits import Table

# Characters across A4 or Letter, at the size that print.css gives a table.
PAGE_WIDTH = 98
# A cell longer than this is text, and may wrap. No number with its error or interval is.
LONGEST_NUMBER = 30
# A heading, a row name or text is not squeezed into fewer characters than this, if it has them.
NARROWEST_TEXT = 14
GAP = 2


def text_columns(rows: Sequence[Sequence[str]]) -> set[int]:
    return {i for row in rows for i, text in enumerate(row) if len(text) > LONGEST_NUMBER}


def printed_parts(table: Table) -> list[list[int]]:
    """The columns of each part of a table of strings. Every part repeats the row names."""
    wrapping = text_columns(table.rows) | {0}
    widths = []
    for i, heading in enumerate(table.columns):
        longest = max((len(row[i]) for row in table.rows), default=0)
        word = min(max(map(len, heading.split()), default=0), NARROWEST_TEXT)
        widths.append(GAP + max(word, min(longest, NARROWEST_TEXT) if i in wrapping else longest))
    # The narrowest page that needs no more parts, so that they come out about equally wide.
    count = len(_packed(widths, PAGE_WIDTH))
    packings = (_packed(widths, page) for page in range(PAGE_WIDTH + 1))
    return next(parts for parts in packings if len(parts) <= count)


def _packed(widths: Sequence[int], page: int) -> list[list[int]]:
    parts = [[0]]
    for i in range(1, len(widths)):
        if sum(widths[j] for j in (*parts[-1], i)) > page:
            parts.append([0])
        parts[-1].append(i)
    return parts
