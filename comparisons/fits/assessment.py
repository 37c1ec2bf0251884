"""Whether the model fits the data, which no agreement between its twins can show."""

from collections.abc import Iterator
from dataclasses import dataclass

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
from bayestwin.comparisons.fits import Fitted, Observations

LEVELS = (0.5, 0.8, 0.95, 0.99)
# A sign of misfit is mentioned if a well-fitting model would show it this rarely.
RARE = 0.01


@dataclass(frozen=True)
class Assessment:
    """`scores` are each row's distance from its prediction by all the others, in predictive sd."""

    scores: Array
    coverage: dict[float, float]
    outliers: np.ndarray
    runs: float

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
        found = (
            f"Signs of misfit: {'; '.join(doubts)}." if doubts else "No sign of misfit was found."
        )
        return f"Leave-one-out 95% intervals cover {self.coverage[0.95]:.1%} of the rows. {found}"


def assess(data: Observations, fitted: Fitted) -> Assessment:
    scores = (data.y - fitted.leave_one_out.mean) / fitted.leave_one_out.sd
    coverage = {
        level: float(np.mean(np.abs(scores) < stats.norm.isf((1 - level) / 2))) for level in LEVELS
    }
    outliers = np.flatnonzero(np.abs(scores) > stats.norm.isf(RARE / 2 / len(scores)))
    ordered = scores[np.argsort(data.x[:, 0], kind="stable")] - scores.mean()
    runs = float(ordered[1:] @ ordered[:-1] / (ordered @ ordered or 1))
    return Assessment(scores, coverage, outliers[np.argsort(-np.abs(scores[outliers]))], runs)


def exhibits(
    data: Observations, fitted: Fitted, found: Assessment, x_new: Array
) -> Iterator[Exhibit]:
    yield Note(" ".join(fitted.choices), "The fit")
    yield from _fit(data, fitted, x_new)
    yield from fitted.exhibits
    yield Note(
        "The verdict is about the computation. Whether the model suits the data is another "
        "question, asked here by predicting each row from all the others. That tests the fit "
        f"among the data, and not a forecast beyond them. {found.summary}",
        "Does the model fit?",
    )
    first, label = data.shown(data.x[:, 0]), "leave-one-out residual (sd)"
    ends, z = (
        data.shown(np.array([data.x[:, 0].min(), data.x[:, 0].max()])),
        np.linspace(-4, 4, 200),
    )
    scatter: list[Layer] = [
        Band(ends, [-1.96] * 2, [1.96] * 2, label="95%"),
        Points(first, found.scores),
    ]
    if len(found.outliers):
        scatter.append(
            Points(first[found.outliers], found.scores[found.outliers], "accent", "outlier")
        )
    shape: list[Layer] = [
        Histogram(found.scores, "other", "residuals"),
        Line(z, stats.norm.pdf(z), label="expected"),
    ]
    yield Picture(
        "If the model fits, the residuals show no pattern and follow the standard normal curve.",
        [Panel(data.x_names[0], label, scatter), Panel(label, "density", shape)],
    )
    yield Table(
        "Leave-one-out coverage. The hyperparameters, trend and season were fitted to every row.",
        ["interval", *(f"{level:.0%}" for level in LEVELS)],
        [["rows inside it", *(f"{share:.1%}" for share in found.coverage.values())]],
    )
    if len(worst := found.outliers[:10]):
        left_out = fitted.leave_one_out
        yield Table(
            f"The {len(worst)} furthest of {len(found.outliers):,} outliers: rows so far out that a"
            f" model which fits would give even one only {RARE:.0%} of the time.",
            ["row", data.y_name, "predicted", "sd", "off by (sd)"],
            [
                [
                    data.row_numbers[i],
                    data.y[i],
                    left_out.mean[i],
                    left_out.sd[i],
                    f"{found.scores[i]:+.1f}",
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
        panel = Panel("predicted from the other rows", data.y_name, layers)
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
        grid = np.linspace(start, high, 800)[:, None]
        (mean, latent), (_, noisy) = (fitted.predict(grid, noise) for noise in (False, True))
        shown, seen = data.shown(grid[:, 0]), x >= start
        layers = [
            Band(
                shown, mean - 1.96 * noisy, mean + 1.96 * noisy, "other", "95%: a new observation"
            ),
            Band(shown, mean - 1.96 * latent, mean + 1.96 * latent, label="95%: the function"),
            Points(data.shown(x[seen]), data.y[seen], label="data"),
            Line(shown, mean, label="exact mean"),
        ]
        panels.append(Panel(data.x_names[0], data.y_name, layers))
    for panel, what in zip(
        panels, (fitted.title, "The end of the data, and the forecast"), strict=False
    ):
        yield Picture(f"{what}, with 95% intervals.", [panel])
