"""Exact against sampled, for any claim: a table, densities over the draws, and the covariance."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np

from bayestwin.comparisons.claims import Entry
from bayestwin.comparisons.draws import Draws
from bayestwin.comparisons.draws.estimates import Row
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.exhibits import (
    Ellipses,
    Histogram,
    Layer,
    Line,
    Panel,
    Picture,
    Points,
    Table,
)
from bayestwin.reports.drawing import STYLE, blank, data_uri, plain

MOST_ROWS = 6


def spread_out(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def table(rows_by_entry: Sequence[Sequence[Row]]) -> Table:
    shown = [rows[i] for rows in rows_by_entry for i in spread_out(len(rows), MOST_ROWS)]
    total = sum(map(len, rows_by_entry))
    caption = "Exact and sampled values, with Monte Carlo standard errors (se)."
    if len(shown) < total:
        caption += f" These are {len(shown)} of {total}; results.json has them all."
    return Table(
        caption,
        ["", "exact mean", "sampled mean", "off by (se)", "exact sd", "sampled sd", "off by (se)"],
        [
            [
                row.name,
                *_beside(row.exact_mean, row.sampled_mean, row.mean_error),
                *_beside(row.exact_sd, row.sampled_sd, row.sd_error),
            ]
            for row in shown
        ],
    )


def densities(entries: Sequence[Entry], draws: Draws) -> Picture:
    """The first coordinates of the claim, and its most correlated pair."""
    few = draws.thinned(5000)
    values = [entry.pack(few.posterior).reshape(-1, len(entry.labels)) for entry in entries]
    varying = [np.flatnonzero(np.diag(entry.distribution.moments[1]) != 0) for entry in entries]
    picks = [(p, i) for p, own in enumerate(varying) for i in own[spread_out(len(own), 2)]]
    chosen = sorted(picks, key=lambda pick: pick[1] != varying[pick[0]][0])[:2]
    panels = [_marginal(entries[p], int(i), values[p][:, i]) for p, i in chosen]
    caption = "The exact density over a histogram of the draws"
    for entry, rows in zip(entries, values, strict=True):
        if pair := _pair(entry, rows):
            caption += ", and the exact 1, 2 and 3 sd ellipses of the most correlated pair"
            return Picture(f"{caption}.", [*panels, pair])
    return Picture(f"{caption}.", panels)


def covariance_image(sampling: MomentTest) -> str:
    labels, limit = sampling.labels, min(sampling.limit, 8)
    with mpl.rc_context(STYLE):
        figure, axes = blank()
        axes.set_position((0.2, 0.24, 0.56, 0.72))
        image = axes.imshow(sampling.covariance_deviations, cmap="PRGn", vmin=-limit, vmax=limit)
        ticks = spread_out(len(labels), 7)
        names = [plain(labels[i]) for i in ticks]
        axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(ticks, names)
        bar = figure.add_axes((0.79, 0.24, 0.035, 0.72))
        figure.colorbar(image, bar, label="sampled − exact, in standard errors")
    return data_uri(figure)


def _beside(exact: float, sampled: float, error: float) -> list[str]:
    if not error > 1e-13 * abs(sampled):
        return [f"{exact:.6g}", f"{sampled:.6g}", "–"]
    places = 1 - int(np.floor(np.log10(error)))
    if 0 <= places <= 8:
        shown = [f"{value:.{places}f}" for value in (exact, sampled, error)]
    else:
        shown = [f"{exact:.6g}", f"{sampled:.6g}", f"{error:.2g}"]
    return [shown[0], f"{shown[1]} ± {shown[2]}", f"{(sampled - exact) / error:+.1f}"]


def _marginal(entry: Entry, index: int, values: np.ndarray) -> Panel:
    exact = entry.distribution.marginal(index)
    x = np.linspace(exact.ppf(0.001), exact.ppf(0.999), 200)
    layers: list[Layer] = [Histogram(values, label="sampled"), Line(x, exact.pdf(x), label="exact")]
    return Panel(entry.labels[index], "density", layers)


def _pair(entry: Entry, rows: np.ndarray) -> Panel | None:
    mean, covariance = entry.distribution.moments
    with np.errstate(all="ignore"):
        sd = np.sqrt(np.diag(covariance))
        strength = np.abs(covariance / np.outer(sd, sd))
    # A pair that is all but one number would draw as a line.
    strength[~(strength < 0.999) | np.tri(len(mean), dtype=bool)] = -1
    if strength.max() < 0:
        return None
    i, j = np.unravel_index(strength.argmax(), strength.shape)
    some = rows[spread_out(len(rows), 1500)]
    layers: list[Layer] = [
        Points(some[:, i], some[:, j], "sampled", "sampled"),
        Ellipses(mean[[i, j]], covariance[np.ix_([i, j], [i, j])], label="exact"),
    ]
    return Panel(entry.labels[i], entry.labels[j], layers)
