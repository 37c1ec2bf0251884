"""What the commands show: progress on standard error, findings on standard output."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bayestwin.comparisons.settings import QUICK, Progress, Settings
from bayestwin.comparisons.words import as_bound

if TYPE_CHECKING:
    from bayestwin.reports.sections import Section

EXIT_STATUS = {"agree": 0, "disagree": 1, "inconclusive": 3}
FAILED = 2
COLOURS = {
    "agree": "green",
    "disagree": "red",
    "inconclusive": "yellow",
    "crashed": "red",
    "misfit": "yellow",
}
EVIDENCE = ("density", "draws", "rules out: mean", "variance")
LEGEND = {
    "density": "density: the log densities match to within this, apart from a constant.",
    "rules out: mean": "rules out: errors this large in the standardised draws would have shown.",
}


def console(stderr: bool = False) -> Console:
    """Users' text is printed as it is, never read as Rich's markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(text: str) -> None:
    console().print(text, soft_wrap=True)


@contextmanager
def progress() -> Iterator[Progress]:
    """A spinner in a terminal, and plain lines in a log."""
    errors = console(stderr=True)
    if errors.is_terminal:
        with errors.status("starting") as status:
            yield lambda text: status.update(Text(text))
    else:
        yield lambda text: errors.print(text, soft_wrap=True)


def command_line() -> str:
    return shlex.join(["bayestwin", *sys.argv[1:]])


def finish(
    out: Path,
    sections: Sequence[Section],
    settings: Settings,
    files: Mapping[str, bytes] | None = None,
    table: bool = True,
    conclude: bool = False,
    title: str | None = None,
) -> NoReturn:
    """Write the report, print the verdicts, and exit with the status that they call for. The
    summary of a case that agrees is printed only if asked to `conclude`."""
    from bayestwin.comparisons.checks import worst
    from bayestwin.reports.report import write_report

    page = write_report(out, sections, settings, command_line(), files, title)
    if table:
        console().print(verdicts := _verdicts(sections))
        if legend := [LEGEND[c.header] for c in verdicts.columns if c.header in LEGEND]:  # type: ignore[index]
            console().print("", *legend, sep="\n")
    for section in sections:
        if conclude or section.verdict != "agree" or section.hints:
            say("\n  - ".join([f"\n{section.name}: {section.summary}", *section.hints]))
    if settings.mean_resolution >= QUICK.mean_resolution:
        say(
            f"\nThis was a quick run, at a coarser resolution: {settings.mean_resolution:g} sd in "
            f"a mean and {settings.variance_resolution:.0%} in a variance."
        )
    say(f"\nReport: {page}")
    crashed = any(section.crashed for section in sections)
    raise typer.Exit(FAILED if crashed else EXIT_STATUS[worst(s.verdict for s in sections)])


def _verdicts(sections: Sequence[Section]) -> Table:
    """With a column for each kind of evidence that some case has. That of the density is the bound
    within which it matches."""
    rows = [_evidence(section) for section in sections]
    headings = [heading for heading in EVIDENCE if any(heading in row for row in rows)]
    table = Table("case", "verdict", *headings, box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    table.columns[1].no_wrap = True
    for column in table.columns[2:]:
        column.justify = "right"
    for section, row in zip(sections, rows, strict=True):
        state, kind = ("crashed", None) if section.crashed else astuple(section.label)
        shown = Text(f"{state} ({kind})" if kind else state, COLOURS.get(state, ""))
        table.add_row(section.name, shown, *(row.get(heading, "") for heading in headings))
    return table


def _evidence(section: Section) -> dict[str, str]:
    density, draws, mean, variance = EVIDENCE
    row = {} if section.density_bound is None else {density: f"{as_bound(section.density_bound)}"}
    if section.resolution:
        row[draws] = f"{section.record['draws']:,}"
        if not section.cause:
            row[mean], row[variance], _ = section.resolution.shown
    return row
