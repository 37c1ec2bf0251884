"""Panels drawn with Matplotlib, as images that a page can carry inside itself."""

import base64
import io
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayestwin.comparisons.exhibits import Band, Ellipses, Histogram, Layer, Line, Panel, Points

# From Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = {
    "exact": "#0072B2",
    "sampled": "#E69F00",
    "data": "#222222",
    "other": "#009E73",
    "accent": "#CC79A7",
}
STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "axes.titlesize": 10.5,
    "axes.labelsize": 10,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "legend.framealpha": 0.8,
    "legend.edgecolor": "none",
    "legend.fontsize": 8.5,
}
MOST_POINTS = 4000


def draw(panel: Panel, wide: bool = False) -> Figure:
    """One panel as a figure of its own, so that a page can wrap panels on a narrow screen."""
    with mpl.rc_context(STYLE):
        figure, axes = blank(wide)
        for layer in panel.layers:
            _add(axes, layer)
        axes.set(xlabel=plain(panel.x_label), ylabel=plain(panel.y_label))
        axes.set_title(plain(panel.title), y=1.0)
        for name, logarithmic, limits in (
            ("x", panel.log_x, panel.x_limits),
            ("y", panel.log_y, panel.y_limits),
        ):
            axis = getattr(axes, f"{name}axis")
            if logarithmic:
                axes.set(**{f"{name}scale": "log"})
                if np.ptp(np.log10(limits or axis.get_view_interval())) > 2:
                    axis.set_minor_locator(ticker.NullLocator())
            elif isinstance(axis.get_major_locator(), dates.AutoDateLocator):
                axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
            else:
                axis.set_major_locator(ticker.MaxNLocator(8 if wide else 5, steps=[1, 2, 5, 10]))
            if limits:
                axes.set(**{f"{name}lim": limits})
        entries = len(axes.get_legend_handles_labels()[0])
        if entries > 5 and not panel.title:  # So long a legend would hide the curves.
            above: Any = {"loc": "lower center", "bbox_to_anchor": (0.45, 0.97), "fontsize": 7.5}
            axes.legend(ncols=3, labelspacing=0.1, columnspacing=1, **above)
        elif entries:
            axes.legend(handlelength=1.6, labelspacing=0.3)
    return figure


def blank(wide: bool = False) -> tuple[Figure, Axes]:
    # Fixed margins, in inches: measuring the text for a tight layout would double the time.
    width, height = (7.2, 3.6) if wide else (4.4, 3.3)
    figure = Figure(figsize=(width, height))
    box = (0.8 / width, 0.52 / height, 1 - 1.0 / width, 1 - 0.82 / height)
    return figure, figure.add_axes(box)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with mpl.rc_context(STYLE):
        figure.savefig(buffer, format="png", dpi=130, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def data_uri(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(png(figure)).decode()


def plain(text: str) -> str:
    """Keep Matplotlib from reading a pair of dollar signs as mathematics."""
    return text.replace("$", r"\$")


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
        case Histogram():
            values = np.ravel(layer.values)
            span = tuple(np.quantile(values, [0.001, 0.999]))
            counts, edges = np.histogram(values, min(50, int(2 * len(values) ** 0.4)), span)
            axes.stairs(counts / len(values) / np.diff(edges), edges, fill=True, alpha=0.6, **style)
        case Ellipses():
            variances, directions = np.linalg.eigh(np.asarray(layer.covariance, dtype=float))
            angle = np.linspace(0, 2 * np.pi, 100)
            ring = directions * np.sqrt(variances.clip(0)) @ [np.cos(angle), np.sin(angle)]
            for radius in (1, 2, 3):
                axes.plot(*(np.reshape(layer.mean, (2, 1)) + radius * ring), lw=1.3, **style)
                style["label"] = ""
