"""ArviZ's view of the draws: its summary, and its trace, rank and energy plots."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import arviz_plots
import arviz_stats
import matplotlib as mpl
import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.exhibits import Table
from bayestwin.reports.comparison import MOST_ROWS, shown_of, spread_out
from bayestwin.reports.drawing import STYLE, legend_below, plain
from bayestwin.reports.places import Places, placed

SUMMARISED, PLOTTED = 1000, 250
# Chains are all "sampled", so they keep to its side of the palette.
CHAIN_COLOURS = ["#E69F00", "#555555", "#D55E00", "#F0C75E"]
RANK = (
    "all the draws are ranked together, and each curve is how far one chain's ranks are from an "
    "even spread. Chains that mix stay near zero; one that keeps to its own region bulges away. "
    "A grey band shows what chance allows, or a p-value tests it."
)
ENERGY = (
    "NUTS changes its energy once a draw. If those changes (transition) are much narrower than "
    "the energies that it must cover (marginal), it explores the tails slowly. BFMI, the Bayesian "
    "fraction of missing information, is the ratio of their variances: below 0.3 is a warning."
)


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class Diagnostics:
    summary: Table
    plots: Sequence[Plot]


def diagnose(entries: Sequence[Entry], draws: Draws, places: Places) -> Diagnostics:
    first = draws.take(slice(SUMMARISED))
    series = {
        label: values
        for entry in entries
        for label, values in zip(
            entry.labels, np.moveaxis(entry.pack(first.posterior), 2, 0), strict=True
        )
    }
    labels = [list(series)[i] for i in spread_out(len(series), MOST_ROWS)]
    with warnings.catch_warnings(action="ignore"):
        chosen = Draws({label: series[label] for label in labels})
        frame = arviz_stats.summary(chosen.to_datatree(), round_to="none")
        summary = Table(
            f"Summary by ArviZ. It is of the first {first.shape[1]:,} draws of each chain."
            + shown_of(len(labels), len(series)),
            ["variable", *frame.columns],
            [
                [
                    placed(name, places),
                    *(
                        f"{float(v):,.0f}" if k.startswith("ess") else f"{float(v):.4g}"
                        for k, v in row.items()
                    ),
                ]
                for name, row in frame.iterrows()
            ],
        )
        label = max(labels, key=lambda name: np.ptp(series[name]) > 0)
        one = Draws({plain(placed(label, places), 46): series[label]}, first.stats)
        short = one.take(slice(PLOTTED))
        trace = (
            f"the first {short.shape[1]} draws of {placed(label, places)}, in a colour for each "
            "chain."
        )
        plots = [_plot("trace", trace, short)]
        if first.shape[0] > 1 and np.ptp(series[label]) > 0:
            plots.append(_plot("rank", RANK, one.thinned(PLOTTED)))
        if "energy" in first.stats and np.ptp(first.stats["energy"]) > 0:
            plots.append(_plot("energy", ENERGY, one))
    return Diagnostics(summary, plots)


def _plot(kind: str, caption: str, draws: Draws) -> Plot:
    options: dict[str, Any] = {"figure_kwargs": {"figsize": (4.4, 3.3), "layout": "none"}}
    style = STYLE | {"axes.prop_cycle": pyplot.cycler(color=CHAIN_COLOURS), "interactive": False}
    with mpl.rc_context(style):
        plot = getattr(arviz_plots, f"plot_{kind}")
        figure = plot(draws.to_datatree(), backend="matplotlib", **options).viz["figure"].item()
        pyplot.close(figure)
        figure.subplots_adjust(0.18, 0.16, 0.95, 0.9)
        if kind == "energy":
            figure.axes[0].locator_params("x", nbins=2)  # Its BFMI panel is narrow.
        for note in [text for axes in figure.axes for text in axes.texts]:
            figure.text(0.18, 1.0, note.get_text(), size=8)  # Where no curve can reach it.
            note.remove()
        for legend in list(figure.legends):
            legend.remove()
            legend_below(figure, legend.legend_handles, [text.get_text() for text in legend.texts])
    return Plot(kind, caption, figure)
