"""Panels drawn with Matplotlib, as images that a page can carry inside itself."""

import base64
import io
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox, ScaledTranslation

from bayestwin.comparisons.exhibits import (
    Band,
    Ellipses,
    Histogram,
    Layer,
    Line,
    Panel,
    Points,
    Series,
)

# From Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = {
    "exact": "#0072B2",
    "sampled": "#E69F00",
    "data": "#222222",
    "other": "#009E73",
    "accent": "#CC79A7",
}
RIVALS, MARKERS = [*COLOURS.values(), "#D55E00", "#56B4E9", "#999999", "#882255"], "os^Dv<>PX"
STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "axes.titlesize": 10.5,
    "axes.labelsize": 10,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.handlelength": 1.6,
    "legend.labelspacing": 0.3,
    "legend.columnspacing": 1.2,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}
MOST_POINTS = 4000
LETTERS_AN_INCH, DIGITS_AN_INCH = 15, 12.5


class NotebookFigure(Figure):
    """A notebook shows it as a picture, even if pyplot has not been used there."""

    def _repr_png_(self) -> bytes:
        return saved(self, "png", 100)


def draw(panel: Panel, wide: bool = False) -> Figure:
    """One panel as a figure of its own, so that a page can wrap panels on a narrow screen."""
    with mpl.rc_context(STYLE):
        figure, axes = blank(wide)
        _fill(figure, axes, panel, wide)
        legend_below(figure, *axes.get_legend_handles_labels())
    return figure


def draw_together(panels: Sequence[Panel]) -> Figure:
    """Panels in one figure, up to three in a row."""
    with mpl.rc_context(STYLE):
        columns, rows = min(len(panels), 3), -(-len(panels) // 3)
        figure = NotebookFigure(figsize=(1.4 + 3 * columns, 3.2 * rows), layout="constrained")
        entries: dict[str, Any] = {}
        for i, panel in enumerate(panels, 1):
            _fill(figure, axes := figure.add_subplot(rows, columns, i), panel, False)
            entries |= zip(*reversed(axes.get_legend_handles_labels()), strict=True)
        if entries:
            figure.legend(
                entries.values(),
                entries,
                loc="outside lower center",
                ncols=min(len(entries), columns + 1),
            )
    return figure


def _fill(figure: Figure, axes: Axes, panel: Panel, wide: bool) -> None:
    for layer in panel.layers:
        _add(axes, layer)
    axes.set(xlabel=plain(panel.x_label, 46), ylabel=plain(panel.y_label, 36))
    axes.set_title(plain(panel.title, 46), y=1.0)
    for name, logarithmic, limits in (
        ("x", panel.log_x, panel.x_limits),
        ("y", panel.log_y, panel.y_limits),
    ):
        axis = getattr(axes, f"{name}axis")
        if logarithmic:
            axes.set(**{f"{name}scale": "log"})
            axis.set_minor_locator(ticker.NullLocator())  # Their labels would collide.
            if (decades := np.ptp(np.log10(limits or axis.get_view_interval()))) <= 2:
                subs = (1, 3) if decades > 1.2 else (1, 2, 5)
                axis.set_major_locator(ticker.LogLocator(subs=subs))
                axis.set_major_formatter("{x:,.10g}")
        elif isinstance(axis.get_major_locator(), dates.AutoDateLocator):
            axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
        else:
            axis.set_major_locator(ticker.MaxNLocator(8 if wide else 5, steps=[1, 2, 5, 10]))
        if limits:
            axes.set(**{f"{name}lim": limits})
    if not isinstance(axes.xaxis.get_major_locator(), dates.AutoDateLocator):
        _thin_labels(figure, axes)


def _thin_labels(figure: Figure, axes: Axes) -> None:
    """Keep only every second or third tick of the x axis, if their labels would run together."""
    low, high = sorted(axes.get_xlim())
    ticks = np.array([x for x in axes.get_xticks() if low <= x <= high])
    texts = axes.xaxis.get_major_formatter().format_ticks(list(ticks))
    if len(ticks) < 3 or "$" in texts[0]:  # Powers of ten are short.
        return
    inches = axes.transData.transform(np.c_[ticks, ticks])[:, 0] / figure.dpi
    needed = (max(map(len, texts)) + 1) / DIGITS_AN_INCH
    if (step := int(np.ceil(needed / np.abs(np.diff(inches)).min()))) > 1:
        axes.set_xticks(ticks[:: min(step, len(ticks) - 1)])


def blank(wide: bool = False) -> tuple[Figure, Axes]:
    # Fixed margins, in inches, keep panels aligned. Text that needs more enlarges the image.
    width, height = (6.2, 3.4) if wide else (4.4, 3.3)
    figure = Figure(figsize=(width, height))
    box = (0.8 / width, 0.52 / height, 1 - 1.0 / width, 1 - 0.82 / height)
    return figure, figure.add_axes(box)


def legend_below(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Under everything else, where it can cover nothing, in as many columns as fit."""
    if not labels:
        return
    fitting = int(figure.get_figwidth() * LETTERS_AN_INCH / (max(map(len, labels)) + 6))
    rows = -(-len(labels) // max(fitting, 1))
    further = max(axes.get_xlabel().count("\n") for axes in figure.axes) / 6
    figure.legend(
        handles,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.54, 0.02),
        bbox_transform=figure.transFigure + ScaledTranslation(0, -further, figure.dpi_scale_trans),
        ncols=-(-len(labels) // rows),
    )


def saved(figure: Figure, kind: str, dpi: int) -> bytes:
    buffer = io.BytesIO()
    with mpl.rc_context(STYLE):
        figure.set_dpi(dpi)  # Text is then measured once, for the bounds and for the drawing.
        bounds = Bbox.union([figure.bbox_inches, figure.get_tightbbox().padded(0.03)])
        figure.savefig(buffer, format=kind, dpi=dpi, bbox_inches=bounds)
    return buffer.getvalue()


def data_uri(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(saved(figure, "png", 130)).decode()


def plain(text: str, width: int = 60) -> str:
    """Wrap text, and keep Matplotlib from reading a pair of dollar signs as mathematics, or from
    leaving out of a legend what starts with an underscore."""
    wrapped = textwrap.fill(text, width, max_lines=3).replace("$", r"\$")
    return f" {wrapped}" if wrapped.startswith("_") else wrapped


def _bins(values: np.ndarray) -> np.ndarray:
    """Each holds equally many whole numbers, if the values are whole."""
    span, count = np.quantile(values, [0.001, 0.999]), min(50, int(2 * len(values) ** 0.4))
    if (values % 1).any() or span[1] - span[0] > 1e6:
        return np.histogram_bin_edges(values, count, tuple(span))
    low, high = span.round()
    step = (high - low) // count + 1
    return np.arange(low, high + step + 1, step) - 0.5


def _add(axes: Axes, layer: Layer) -> None:
    style: dict[str, Any] = {"color": COLOURS[layer.role], "label": plain(layer.label)}
    match layer:
        case Line():
            curves = np.atleast_2d(layer.y)
            faint = {"alpha": 0.45, "linewidth": 0.9} if len(curves) > 1 else {"zorder": 3}
            lines = axes.plot(layer.x, curves.T, "--" if layer.dashed else "-", **style, **faint)
            for line in lines[1:]:
                line.set_label("")
        case Band():
            axes.fill_between(layer.x, layer.low, layer.high, alpha=0.2, linewidth=0, **style)
        case Points():
            step = -(-np.size(layer.x) // MOST_POINTS) or 1
            x, y = np.ravel(layer.x)[::step], np.ravel(layer.y)[::step]
            cloud = {"ms": 2.5, "alpha": 0.4, "mew": 0} if len(x) > 150 else {"ms": 4, "zorder": 4}
            error = None if layer.error is None else np.broadcast_to(layer.error, np.size(layer.x))
            axes.errorbar(x, y, None if error is None else error[::step], fmt="o", **style, **cloud)
        case Series():
            style["color"] = RIVALS[layer.index % len(RIVALS)]
            marker = MARKERS[layer.index % len(MARKERS)]
            axes.plot(layer.x, layer.y, marker=marker, ms=4, lw=1.2, **style)
            axes.vlines(layer.x, layer.low, layer.high, style["color"], lw=0.8, alpha=0.5)
            axes.plot(layer.x, layer.claimed, ":", color=style["color"], lw=1.1)
        case Histogram():
            values = np.ravel(layer.values).astype(float)
            counts, edges = np.histogram(values, _bins(values))
            axes.stairs(counts / len(values) / np.diff(edges), edges, fill=True, alpha=0.6, **style)
        case Ellipses():
            variances, directions = np.linalg.eigh(np.asarray(layer.covariance, dtype=float))
            angle = np.linspace(0, 2 * np.pi, 100)
            ring = directions * np.sqrt(variances.clip(0)) @ [np.cos(angle), np.sin(angle)]
            for radius in (1, 2, 3):
                axes.plot(*(np.reshape(layer.mean, (2, 1)) + radius * ring), lw=1.3, **style)
                style["label"] = ""
