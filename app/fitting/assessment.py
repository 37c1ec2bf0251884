"""Whether the model fits the data, which no agreement between its twins can show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.exhibits import (
    Band,
    Exhibit,
    Histogram,
    Layer,
    Line,
    Note,
    Panel,
    Picture,
    Points,
    Table,
)
from bayestwin.fitting.fitted import TAILS, Fitted, Observations

LEVELS = (0.5, 0.8, 0.95, 0.99)
# A sign of misfit is mentioned if a well-fitting model would show it this rarely.
RARE = 0.01
# However sure it is, a spread that changes by less than this factor is not worth a mention.
NOTICEABLE = 1.25


@dataclass(frozen=True)
class Assessment:
    """`scores` are each row's distance from its prediction by all the others, in predictive sd."""

    scores: Array
    coverage: dict[float, float]
    outliers: np.ndarray
    runs: float
    spread: str | None

    @property
    def summary(self) -> str:
        count = len(self.scores)
        doubts = []
        if any(
            stats.binomtest(round(share * count), count, level).pvalue < RARE / len(LEVELS)
            for level, share in self.coverage.items()
        ):
            doubts.append("the intervals do not cover as often as they claim")
        if len(self.outliers):
            doubts.append(
                f"{len(self.outliers):,} of the rows"
                f" {'is an outlier' if len(self.outliers) == 1 else 'are outliers'}"
            )
        if self.runs * count**0.5 > stats.norm.isf(RARE):
            doubts.append(
                f"neighbouring residuals are alike (correlation {self.runs:.2f}), so some structure"
                " is missed"
            )
        if self.spread:
            doubts.append(self.spread)
        text = (
            f"Signs of misfit: {'; '.join(doubts)}." if doubts else "No sign of misfit was found."
        )
        return f"Leave-one-out 95% intervals cover {self.coverage[0.95]:.1%} of the rows. {text}"


def assess(data: Observations, fitted: Fitted) -> Assessment:
    scores = (data.y - fitted.leave_one_out.mean) / fitted.leave_one_out.sd
    coverage = {
        level: float(np.mean(np.abs(scores) < stats.norm.isf((1 - level) / 2))) for level in LEVELS
    }
    outliers = np.flatnonzero(np.abs(scores) > stats.norm.isf(RARE / 2 / len(scores)))
    ordered = scores[np.argsort(data.x[:, 0], kind="stable")] - scores.mean()
    runs = float(ordered[1:] @ ordered[:-1] / (ordered @ ordered or 1))
    worst_first = outliers[np.argsort(-np.abs(scores[outliers]))]
    others = np.delete(np.arange(len(scores)), outliers)
    spread = changing_spread(data, fitted.leave_one_out.mean, scores, others)
    return Assessment(scores, coverage, worst_first, runs, spread)


def changing_spread(
    data: Observations, level: Array, scores: Array, kept: np.ndarray
) -> str | None:
    """Whether the residuals' size has a slope or a bend along an input, or along the level.

    Only the rows `kept` count. A slope or bend in the residuals themselves is removed first, and
    sizes become normal scores of their ranks, so that heavy tails do not pass for a change.
    """
    count = len(kept)
    if count < 12:
        return None
    along = [*zip(data.x_names, data.x.T, strict=True), (f"the level of {data.y_label}", level)]
    signs = []
    for name, values in along:
        place = 2 * stats.rankdata(values[kept]) / (count + 1) - 1
        design = np.column_stack([place**0, place, place**2])
        left = scores[kept] - design @ np.linalg.lstsq(design, scores[kept])[0]
        sizes = stats.halfnorm.ppf(stats.rankdata(np.abs(left)) / (count + 1))
        explained = np.var(design @ np.linalg.lstsq(design, sizes)[0]) / (np.var(sizes) or 1)
        chance = stats.beta.sf(explained, 1, (count - 3) / 2)
        thirds = np.array_split(left[np.argsort(place, kind="stable")], 3)
        sds = [float(np.sqrt(np.mean(third**2))) for third in thirds]
        if chance < 2 * RARE / len(along) and max(sds) > NOTICEABLE * min(sds) > 0:
            signs.append((name, sds))
    if not signs:
        return None
    name, sds = max(signs, key=lambda each: max(each[1]) / min(each[1]))
    # The last of `along` is the level, and `thirds` is still its.
    grows = np.mean(thirds[-1] ** 2) > np.mean(thirds[0] ** 2) and data.y.min() > 0
    remedy = "Try --log" if grows and not data.log else "Fit the parts separately, or transform y"
    return (
        f"the spread changes with {name} (the residuals' sd is {sds[0]:.2g}, {sds[1]:.2g} and"
        f" {sds[2]:.2g} times the model's in its low, middle and high thirds), so intervals are too"
        f" wide in one part and too narrow in another. {remedy}"
    )


def exhibits(
    data: Observations, fitted: Fitted, assessed: Assessment, x_new: Array, tables: Sequence[Table]
) -> Iterator[Exhibit]:
    yield from (Note(choice, "The fit" * (i == 0)) for i, choice in enumerate(fitted.choices))
    yield from _fit(data, fitted, x_new)
    yield from tables
    yield from fitted.exhibits
    yield Note(
        "The verdict is about the computation. Whether the model suits the data is another "
        "question, asked here by predicting each row from all the others. That tests the fit "
        f"among the data, and not a forecast beyond them. {assessed.summary}",
        "Does the model fit?",
    )
    first, label = data.shown(data.x[:, 0]), "leave-one-out residual (sd)"
    ends, z = (
        data.shown(np.array([data.x[:, 0].min(), data.x[:, 0].max()])),
        np.linspace(-4, 4, 200),
    )
    scatter: list[Layer] = [
        Band(ends, [-1.96] * 2, [1.96] * 2, label="95%"),
        Points(first, assessed.scores),
    ]
    if len(assessed.outliers):
        scatter.append(
            Points(
                first[assessed.outliers], assessed.scores[assessed.outliers], "accent", "outlier"
            )
        )
    shape: list[Layer] = [
        Histogram(assessed.scores, "other", "residuals"),
        Line(z, stats.norm.pdf(z), label="expected"),
    ]
    yield Picture(
        "If the model fits, the residuals show no pattern and follow the standard normal curve.",
        [Panel(data.x_names[0], label, scatter), Panel(label, "density", shape)],
    )
    yield Table(
        "Leave-one-out coverage, with whatever was not given held at its best fit to every row.",
        ["interval", *(f"{level:.0%}" for level in LEVELS)],
        [["rows inside it", *(f"{share:.1%}" for share in assessed.coverage.values())]],
    )
    if len(worst := assessed.outliers[:10]):
        left_out, count = fitted.leave_one_out, len(assessed.outliers)
        more = f": {len(worst)} of {count:,}" * (count > len(worst))
        yield Table(
            f"Outliers, the furthest first{more}. They are rows so far out that a model which fits"
            f" would give even one only {RARE:.0%} of the time.",
            ["row", data.y_label, "predicted", "sd", "off by (sd)"],
            [
                [
                    data.row_numbers[i],
                    data.y[i],
                    left_out.mean[i],
                    left_out.sd[i],
                    f"{assessed.scores[i]:+.1f}",
                ]
                for i in worst
            ],
        )


def _fit(data: Observations, fitted: Fitted, x_new: Array) -> Iterator[Picture]:
    if data.x.shape[1] > 1:
        ends = [data.y.min(), data.y.max()]
        layers: list[Layer] = [
            Line(ends, ends, label="perfect"),
            Points(fitted.leave_one_out.mean, data.y),
        ]
        panel = Panel("predicted from the other rows", data.y_label, layers)
        yield Picture(f"{fitted.title}: each observation against its prediction.", [panel])
        return
    x = data.x[:, 0]
    low, high = min(x.min(), x_new.min()), max(x.max(), x_new.max())
    # A long series hides its own forecast, so its end is shown again on a larger scale.
    starts = (
        [low, x.max() - min(high - x.max(), np.ptp(x) / 2)]
        if high > x.max() and len(x) > 100
        else [low]
    )
    panels = []
    for start in starts:
        grid = np.linspace(start, high, np.clip(4 * len(x), 150, 800))[:, None]
        latent, noisy = fitted.predict(grid)
        shown, seen = data.shown(grid[:, 0]), x >= start
        undo: Any = np.exp if data.log else np.asarray
        outer, inner = ([undo(each.ppf(share)) for share in TAILS] for each in (noisy, latent))
        layers = [
            Band(shown, outer[0], outer[1], "other", "95%: a new observation"),
            Band(shown, inner[0], inner[1], label="95%: the function"),
            Points(data.shown(x[seen]), undo(data.y[seen]), label="data"),
            Line(shown, undo(latent.mean()), label="exact median" if data.log else "exact mean"),
        ]
        panels.append(Panel(data.x_names[0], data.y_name, layers))
    for panel, what in zip(
        panels, (fitted.title, "The end of the data, and the forecast"), strict=False
    ):
        yield Picture(f"{what}, with 95% intervals.", [panel])
