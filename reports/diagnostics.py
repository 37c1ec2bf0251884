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

from bayestwin.comparisons.claims import Entry
from bayestwin.comparisons.draws import Draws
from bayestwin.comparisons.exhibits import Table
from bayestwin.reports.comparison import MOST_ROWS, spread_out
from bayestwin.reports.drawing import STYLE, data_uri, plain

SUMMARISED, PLOTTED = 1000, 250
# Chains are all "sampled", so they keep to its side of the palette.
CHAIN_COLOURS = ["#E69F00", "#555555", "#D55E00", "#F0C75E"]


@dataclass(frozen=True)
class Diagnostics:
    summary: Table
    images: Sequence[tuple[str, str]]


def diagnose(entries: Sequence[Entry], draws: Draws) -> Diagnostics:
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
            f"ArviZ's summary of the first {first.shape[1]:,} draws of each chain.",
            ["", *frame.columns],
            [
                [
                    name,
                    *(
                        f"{float(v):,.0f}" if k.startswith("ess") else f"{float(v):.4g}"
                        for k, v in row.items()
                    ),
                ]
                for name, row in frame.iterrows()
            ],
        )
        label = max(labels, key=lambda name: np.ptp(series[name]) > 0)
        one = Draws({plain(label): series[label]}, first.stats)
        short = one.take(slice(PLOTTED))
        images = [
            (
                f"Trace of {label}, the first {short.shape[1]} draws of each chain",
                _plot("trace", short),
            )
        ]
        if first.shape[0] > 1 and np.ptp(series[label]) > 0:
            images.append(
                (
                    f"Ranks of {label}: chains that mix stay near zero",
                    _plot("rank", one.thinned(PLOTTED)),
                )
            )
        if "energy" in first.stats and np.ptp(first.stats["energy"]) > 0:
            images.append(
                (
                    "Energy, and its change at each transition: they should be alike",
                    _plot("energy", one),
                )
            )
    return Diagnostics(summary, images)


def _plot(kind: str, draws: Draws) -> str:
    options: dict[str, Any] = {"figure_kwargs": {"figsize": (4.4, 3.3), "layout": "none"}}
    style = STYLE | {"axes.prop_cycle": pyplot.cycler(color=CHAIN_COLOURS), "interactive": False}
    with mpl.rc_context(style):
        plot = getattr(arviz_plots, f"plot_{kind}")
        figure = plot(draws.to_datatree(), backend="matplotlib", **options).viz["figure"].item()
        figure.subplots_adjust(0.18, 0.16, 0.95, 0.9)
    try:
        return data_uri(figure)
    finally:
        pyplot.close(figure)
