"""Tables as CSV and as LaTeX, in which text stays text, and names that are safe for files."""

import csv
import io
import re
import unicodedata
from collections.abc import Container
from itertools import count
from typing import Any

from bayestwin.comparisons.exhibits import Table
from bayestwin.reports.markup import cell

NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?(e[-+]?\d+)?|inf)")
TEXT = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    # At the start of a row, these two would be read as part of the line break before them.
    "[": "{[}",
    "*": "{*}",
    "`": "{`}",
}
MATHEMATICS = {character: character for character in "<>|"} | {
    "−": "-",
    "′": "{}'",
    "√": r"\surd",
    "∞": r"\infty",
    "≤": r"\le",
    "≥": r"\ge",
    "≠": r"\ne",
    "≈": r"\approx",
    "∼": r"\sim",
    "∝": r"\propto",
    "∂": r"\partial",
    "∇": r"\nabla",
    "ℓ": r"\ell",
}
GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho "
    "varsigma sigma tau upsilon phi chi psi omega"
)
MATHEMATICS |= {chr(ord("α") + i): f"\\{name}" for i, name in enumerate(GREEK.split())} | {"ο": "o"}
MATHEMATICS |= {c: "\\" + MATHEMATICS[c.lower()][1:].title() for c in "ΓΔΘΛΞΠΣΥΦΨΩ"}
# A column with a longer cell than this is set as a paragraph.
LONGEST_LINE = 25


def slug(text: str, taken: Container[str] = ()) -> str:
    """A name for a file or an anchor. `taken` holds those in use, in lower case."""
    spelt = re.sub("[α-ω]", lambda letter: GREEK.split()[ord(letter[0]) - ord("α")], text)
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", spelt))
    stem = "-".join(words)[:60].rstrip("-") or "case"
    numbered = (f"{stem}-{n}" if n > 1 else stem for n in count(1))
    return next(name for name in numbered if name.lower() not in taken)


def to_csv(table: Table) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_inert, row) for row in (table.columns, *table.rows))
    return buffer.getvalue().encode()


def to_latex(table: Table) -> bytes:
    """A `tabular` that needs no package, after its caption as a comment."""
    head, *rows = ([cell(value) for value in row] for row in (table.columns, *table.rows))
    columns = [[row[i] for row in rows] for i in range(len(head))]
    # Columns that wrap share the line by how much text they hold.
    long = [sum(map(len, c)) ** 0.8 * any(len(text) > LONGEST_LINE for text in c) for c in columns]
    layout = "".join(
        rf"p{{{min(0.8 * share / sum(long), 0.55):.2f}\linewidth}}"
        if share
        else ("r" if any(map(NUMBER.match, column)) else "l")
        for column, share in zip(columns, long, strict=True)
    )
    first, *rest = (" & ".join(map(_escaped, row)) + r" \\" for row in (head, *rows))
    lines = [f"% {' '.join(table.caption.split())}", rf"\begin{{tabular}}{{{layout}}}"]
    return "\n".join(
        [*lines, r"\hline", first, r"\hline", *rest, r"\hline", "\\end{tabular}\n"]
    ).encode()


def _inert(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    risky = isinstance(value, str) and value.lstrip(" \n").startswith(tuple("=+-@\t\r"))
    return f"'{value}" if risky and not NUMBER.fullmatch(value) else value


def _escaped(text: str) -> str:
    spaced = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split())
    signed = re.sub(r"^-(?=\d)", "−", spaced)
    return re.sub("-(?=-)", "-{}", "".join(map(_symbol, signed)))


def _symbol(character: str) -> str:
    if character in MATHEMATICS:
        return f"${MATHEMATICS[character]}$"
    if script := re.match("<(super|sub)>", unicodedata.decomposition(character)):
        return rf"\text{script[1]}script{{{_escaped(unicodedata.normalize('NFKC', character))}}}"
    return TEXT.get(character, character)
