"""An outcome in brief: the one figure that explains its verdict, and a short table."""

from collections.abc import Sequence
from dataclasses import replace

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.exhibits import Exhibit, Picture, Table
from bayestwin.comparisons.outcome import Outcome
from bayestwin.reports import comparison, conclusions, contents
from bayestwin.reports.drawing import COLOURS, STYLE, NotebookFigure, data_uri, draw_together, plain
from bayestwin.reports.markup import as_text, render

MOST_PANELS, MOST_ROWS, MOST_BARS = 6, 8, 10


def plot(outcome: Outcome) -> Figure:
    outcome = outcome.completed
    return _figure(outcome, _exhibits(outcome))[0]


def html(outcome: Outcome, part: Outcome | None = None) -> str:
    """The figure is that of the `part`, if one is given."""
    outcome = outcome.completed
    exhibits = _exhibits(outcome)
    figure, caption = _figure(part, _exhibits(part)) if part else _figure(outcome, exhibits)
    caption = f"{part.name}: {caption}" if part else caption
    if table := next((item for item in exhibits if isinstance(item, Table)), None):
        shown = comparison.shown_of(min(len(table.rows), MOST_ROWS), len(table.rows), "rows")
        table = as_text(
            Table(
                table.caption.partition(". ")[0].removesuffix(".") + f".{shown}",
                table.columns,
                table.rows[:MOST_ROWS],
            )
        )
    label, image = conclusions.label(outcome), data_uri(figure)
    return str(
        render(
            "result.html", outcome=outcome, label=label, table=table, image=image, caption=caption
        )
    )


def _exhibits(outcome: Outcome) -> list[Exhibit]:
    """A case's own figures are not about the verdict, so they are left out."""
    if case := outcome.case:
        own = () if case.extras else outcome.exhibits
        outcome = replace(outcome, case=replace(case, exhibits=()), exhibits=own)
    with np.errstate(all="ignore"):
        exhibits = contents.exhibits_of(outcome, contents.rows_of(outcome))
        if outcome.verdict == "agree" and not any(isinstance(x, Picture) for x in exhibits):
            exhibits += comparison.claimed_alone(outcome.entries, contents.whose(outcome))
    return exhibits


def _figure(outcome: Outcome, exhibits: Sequence[Exhibit]) -> tuple[Figure, str]:
    """With its caption. If only the evidence is wrong, the densities would explain nothing."""
    failed = {check.kind for check in outcome.checks if check.status == "fail"}
    picture = next((x for x in exhibits if isinstance(x, Picture) and x.panels), None)
    if picture and failed != {"evidence"}:
        return draw_together(picture.panels[:MOST_PANELS]), picture.caption
    return _bars(outcome.checks), "What each check measured, as a multiple of its limit."


def _bars(checks: Sequence[Check]) -> Figure:
    """A check that measured nothing has its status and no bar."""
    order = ["fail", "doubt", "pass", "skipped"]
    checks = sorted(checks, key=lambda check: order.index(check.status))[:MOST_BARS]
    ratios = [abs(c.value / c.limit) if c.value is not None and c.limit else 0 for c in checks]
    colours = ["#b03a00" if check.status == "fail" else COLOURS["exact"] for check in checks]
    with mpl.rc_context(STYLE):
        figure = NotebookFigure(figsize=(6.2, 1.1 + 0.35 * len(checks)), layout="constrained")
        axes = figure.add_subplot(xscale="log", xlabel="measured / limit", xlim=(1e-3, 1e3))
        axes.barh(range(len(checks)), np.nan_to_num(ratios).clip(max=1e3), 0.6, color=colours)
        axes.set_yticks(range(len(checks)), [plain(f"{c.name}: {c.status}", 45) for c in checks])
        axes.axvline(1, color=COLOURS["data"], linestyle="--", linewidth=1)
        axes.invert_yaxis()
    return figure
