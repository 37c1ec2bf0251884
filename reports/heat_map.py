"""The test of the covariance, as a heat map in which cells past the limit stand out."""

import matplotlib as mpl
import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.reports.comparison import spread_out
from bayestwin.reports.diagnostics import Plot
from bayestwin.reports.drawing import STYLE, blank, plain
from bayestwin.reports.places import Places, placed

# Pale within the limit and dark past it, which also shows in grey. Green is kept for a pass.
COLOURS = LinearSegmentedColormap.from_list("", ["#c9bfe0", "#f7f7f7", "#ecd0b0"]).with_extremes(
    under="#4b2991", over="#b03a00"
)
# With more coordinates than this, a cell is too small to hold its number.
MOST_NUMBERED = 8


def heat_map(sampling: MomentTest, whose: str, places: Places) -> Plot:
    cells, limit = sampling.covariance_deviations, sampling.limit
    names = [placed(label, places) for label in sampling.labels]
    tested = cells[np.triu_indices(len(cells))]
    past, count = (np.abs(tested) > limit).sum(), np.isfinite(tested).sum()
    caption = (
        f"The sampled covariance minus {'yours' if whose == 'your' else f'the {whose} one'}, in "
        "standard errors, after a change of coordinates that turns a right claim into standard "
        "normals. "
    )
    if sampling.has_wrong_mean:
        caption += "A mean is off, so this covariance is about the draws' own means. "
    if past:
        i, j = _worst(cells)
        subject = f"variance of {names[i]}" if i == j else f"pair {names[i]} and {names[j]}"
        caption += (
            f"Dark cells are past the limit of ±{limit:.1f}: {past:,} of the {count:,} variances "
            f"and covariances. The worst is {cells[i, j]:+.3g}, for the {subject}."
        )
    else:
        caption += f"Every cell is within the limit of ±{limit:.1f}."
    if np.isnan(cells).any():
        caption += " Nothing is claimed of the hatched cells."
    return Plot("covariance", caption, _figure(cells, limit, names, whose))


def _worst(cells: np.ndarray) -> tuple[int, int]:
    return divmod(int(np.nanargmax(np.abs(cells))), len(cells))


def _figure(cells: np.ndarray, limit: float, names: list[str], whose: str) -> Figure:
    with mpl.rc_context(STYLE | {"hatch.color": "#bbbbbb", "hatch.linewidth": 0.5}):
        figure, axes = blank()
        axes.set_position((0.2, 0.24, 0.56, 0.72))
        axes.patch.set(hatch="////" if np.isnan(cells).any() else "", edgecolor="#bbbbbb")
        image = axes.imshow(cells, COLOURS, vmin=-limit, vmax=limit, interpolation="nearest")
        past = np.argwhere(np.abs(cells) > limit)
        if len(cells) <= MOST_NUMBERED:
            size = min(9, 44 / len(cells))
            for i, j in past:
                text = f"{cells[i, j]:+.1f}" if abs(cells[i, j]) < 10 else f"{cells[i, j]:+.3g}"
                axes.text(j, i, text, color="white", size=size, ha="center", va="center")
        elif len(past):
            i, j = _worst(cells)
            axes.plot(j, i, "o", ms=13, mfc="none", mec="black", clip_on=False)
            axes.set_title(f"The worst cell, circled, is {cells[i, j]:+.3g}", size=9, pad=9)
        ticks = spread_out(len(names), 7 if len(names) > 10 else 10)
        shown = [plain(names[i], 40) for i in ticks]
        axes.set_xticks(ticks, shown, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(ticks, shown)
        label = f"sampled − {whose} value (se)"
        bar = figure.add_axes((0.79, 0.24, 0.035, 0.72))
        figure.colorbar(image, bar, label=label, extend="both", extendfrac=0.12).set_ticks(
            [-limit, 0, limit], labels=[f"−{limit:.1f}", "0", f"+{limit:.1f}"]
        )
    return figure
