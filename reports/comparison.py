"""Claimed against sampled, for any claim: a table, densities over the draws, and the covariance.

`whose` is the word for the claim's side, as in "exact mean" and "your mean".
"""

from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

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
from bayestwin.reports.drawing import STYLE, blank, plain

MOST_ROWS = 6


def spread_out(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def table(rows_by_entry: Sequence[Sequence[Row]], whose: str, places: Mapping[str, str]) -> Table:
    """`places` says where some coordinates lie. One that is claimed twice alike has one row."""
    shown: list[Row] = []
    for rows in rows_by_entry:
        some = (rows[i] for i in spread_out(len(rows), MOST_ROWS))
        shown += [row for row in some if not any(_repeats(row, other) for other in shown)]
    caption = "Means and sds. Monte Carlo standard errors (se) follow ±."
    if max(map(len, rows_by_entry)) > MOST_ROWS:
        caption += f" These are {len(shown)} of the rows; results.json has them all."
    sides = [[f"{whose} {it}", f"sampled {it}", f"{it} off by (se)"] for it in ("mean", "sd")]
    return Table(
        caption,
        ["variable", *sides[0], *sides[1]],
        [
            [
                _placed(row.name, places),
                *_beside(row.exact_mean, row.sampled_mean, row.mean_error),
                *_beside(row.exact_sd, row.sampled_sd, row.sd_error),
            ]
            for row in shown
        ],
    )


def claimed(entries: Sequence[Entry], whose: str) -> Table:
    """What the claim says, where there are no draws to set beside it."""
    rows = []
    for entry in entries:
        mean, covariance = entry.distribution.moments
        some = spread_out(len(mean), MOST_ROWS)
        rows += [[entry.labels[i], mean[i], covariance[i, i] ** 0.5] for i in some]
    return Table("What is claimed.", ["variable", f"{whose} mean", f"{whose} sd"], rows)


def conditionals(entries: Sequence[Entry], draws: Draws) -> Picture:
    """A conditional is another distribution at each draw, so it is its scores that are shown."""
    few, z, panels = draws.thinned(500), np.linspace(-4, 4, 200), []
    for entry in entries[:3]:
        scores = entry.whitened(few.rows([*entry.names, *entry.given]))[0][:, 0]
        expected = Line(z, stats.norm.pdf(z), label="if it is right")
        label = f"{entry.whitened_labels[0]} given {', '.join(entry.given)}, standardised"
        panels.append(Panel(label, "density", [Histogram(scores, label="sampled"), expected]))
    return Picture(
        "Each draw is standardised by the conditional at its own values of what is given. If "
        "that is "
        "right, the result is standard normal.",
        panels,
    )


def densities(
    entries: Sequence[Entry], draws: Draws, whose: str, places: Mapping[str, str]
) -> Picture:
    """A coordinate of each of the first variables claimed, and the most correlated pair."""
    few = draws.thinned(5000)
    values = [entry.pack(few.posterior).reshape(-1, len(entry.labels)) for entry in entries]
    varying: dict[str, tuple[Entry, int, np.ndarray]] = {}
    for entry, rows in zip(entries, values, strict=True):
        for i in np.flatnonzero(np.diag(entry.distribution.moments[1]) != 0).tolist():
            varying.setdefault(entry.labels[i], (entry, i, rows[:, i]))
    firsts: dict[str, str] = {}
    for label in varying:
        firsts.setdefault(label.partition("[")[0], label)
    chosen = list(firsts.values())[:3] if len(firsts) > 1 else [*varying][:1] + [*varying][1:][-1:]
    panels = [_marginal(_placed(label, places), *varying[label], whose) for label in chosen]
    caption = (
        f"{'Your' if whose == 'your' else f'The {whose}'} density over a histogram of the draws"
    )
    for entry, rows in zip(entries, values, strict=True):
        if pair := _pair(entry, rows, whose, places):
            caption += ", and its 1, 2 and 3 sd ellipses for the most correlated pair"
            return Picture(f"{caption}.", [*panels, pair])
    return Picture(f"{caption}.", panels)


def covariance_figure(sampling: MomentTest, whose: str) -> Figure:
    labels, limit = sampling.labels, min(sampling.limit, 8)
    with mpl.rc_context(STYLE):
        figure, axes = blank()
        axes.set_position((0.2, 0.24, 0.56, 0.72))
        image = axes.imshow(sampling.covariance_deviations, cmap="PRGn", vmin=-limit, vmax=limit)
        ticks = spread_out(len(labels), 7 if len(labels) > 10 else 10)
        names = [plain(labels[i]) for i in ticks]
        axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(ticks, names)
        bar = figure.add_axes((0.79, 0.24, 0.035, 0.72))
        figure.colorbar(image, bar, label=f"sampled − {whose} value (se)")
    return figure


def _placed(label: str, places: Mapping[str, str]) -> str:
    return f"{label}, {places[label]}" if label in places else label


def _repeats(row: Row, other: Row) -> bool:
    """Whether the two differ by less than the table would show."""
    means = abs(row.exact_mean - other.exact_mean) > row.mean_error / 100
    sds = abs(row.exact_sd - other.exact_sd) > row.sd_error / 100
    return row.name == other.name and not (means or sds)


def _beside(exact: float, sampled: float, error: float) -> list[str]:
    if not error > 1e-13 * abs(sampled):
        return [f"{exact:.6g}", f"{sampled:.6g}", "–"]
    places = 1 - int(np.floor(np.log10(error)))
    if 0 <= places <= 8:
        shown = [f"{value:.{places}f}" for value in (exact, sampled, error)]
    else:
        shown = [f"{exact:.6g}", f"{sampled:.6g}", f"{error:.2g}"]
    beside, off = f"{shown[1]} ± {shown[2]}", f"{(sampled - exact) / error:+.1f}"
    return [shown[0], beside, off] if np.isfinite(exact) else ["–", beside, "–"]


def _marginal(label: str, entry: Entry, index: int, values: np.ndarray, whose: str) -> Panel:
    marginal = entry.distribution.marginal(index)
    x = np.linspace(marginal.ppf(0.001), marginal.ppf(0.999), 200)
    if entry.distribution.discrete:
        whole = np.unique(x.round())
        masses = Points(whole, marginal.pdf(whole), "exact", f"{whose} probability")
        return Panel(label, "probability", [Histogram(values, label="sampled"), masses])
    curve = Line(x, marginal.pdf(x), label=f"{whose} density")
    return Panel(label, "density", [Histogram(values, label="sampled"), curve])


def _pair(entry: Entry, rows: np.ndarray, whose: str, places: Mapping[str, str]) -> Panel | None:
    mean, covariance = entry.distribution.moments
    with np.errstate(all="ignore"):
        sd = np.sqrt(np.diag(covariance))
        strength = np.abs(covariance / np.outer(sd, sd))
    # A pair that is all but one number would draw as a line, and an uncorrelated one adds nothing.
    strength[~(strength < 0.999) | np.tri(len(mean), dtype=bool)] = -1
    if strength.max() < 1e-6 or entry.distribution.discrete:
        return None
    i, j = np.unravel_index(strength.argmax(), strength.shape)
    some = rows[spread_out(len(rows), 1500)]
    layers: list[Layer] = [
        Points(some[:, i], some[:, j], "sampled", "sampled"),
        Ellipses(mean[[i, j]], covariance[np.ix_([i, j], [i, j])], label=f"{whose} ellipses"),
    ]
    return Panel(_placed(entry.labels[i], places), _placed(entry.labels[j], places), layers)
