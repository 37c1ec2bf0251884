"""Whether the model fits the data, which no agreement between its twins can show."""

from collections.abc import Iterator, Mapping, Sequence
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
from bayestwin.comparisons.words import listed
from bayestwin.fitting import misfit
from bayestwin.fitting.fitted import TAILS, Fitted, Observations
from bayestwin.fitting.misfit import LEVEL, LEVELS, RARE, Residuals, Sign

# Plug-in 95% intervals are called too narrow if they are expected to cover less than this.
ENOUGH_COVERAGE = 0.935
# The residuals are plotted against this many inputs, and any other that a sign of misfit names.
PLOTTED_INPUTS = 3
NO_SIGN = "No sign of misfit was found."


@dataclass(frozen=True)
class Assessment:
    """`summary` is the one answer about the intervals, which goes at the top of the page."""

    residuals: Residuals
    signs: Sequence[Sign]
    summary: str


def assess(
    data: Observations, fitted: Fitted, options: Mapping[str, object], x_new: Array
) -> Assessment:
    """`options` has the "model", and whatever else was given. `x_new` are some predicted points."""
    left_out = fitted.leave_one_out
    found = misfit.residuals(data.y, left_out.mean, left_out.sd, "noise_variance" in options)
    if fitted.exact_fit:
        summary = (
            "The model fits the data exactly, so they say nothing about noise, and the intervals"
            " have next to no width. If new observations will be noisy, give `--noise-variance`."
        )
        return Assessment(found, [], summary)
    if fitted.noiseless:
        summary = (
            "The data show no noise, so the intervals allow only for what the function may do"
            " between and beyond the rows. If new observations will be noisy, give"
            " `--noise-variance`."
        )
        return Assessment(found, [], summary)
    signs = misfit.signs(data, found, options)
    said = f"Signs of misfit: {'; '.join(sign.text for sign in signs)}. {misfit.advice(signs)}"
    intervals = _intervals(data, fitted, x_new, suits=not signs)
    none = NO_SIGN + " So few rows could show little." * (len(data.y) < misfit.FEWEST_ROWS)
    return Assessment(found, signs, f"{said} {intervals}" if signs else f"{intervals} {none}")


def _intervals(data: Observations, fitted: Fitted, x_new: Array, suits: bool) -> str:
    """What the 95% intervals are worth, at the points that were predicted."""
    beyond = ((x_new < data.x.min(axis=0)) | (x_new > data.x.max(axis=0))).any()
    coverage = fitted.coverage(x_new) if fitted.coverage else 0.95
    if coverage < ENOUGH_COVERAGE:
        return (
            "The 95% intervals are too narrow, because they take what was fitted as known:"
            f" {'in the forecast, ' * bool(beyond)}they may cover only about {coverage:.0%} of new"
            " observations. `--integrate` allows for that uncertainty."
        )
    if not suits:
        return (
            "The 95% intervals may be too wide or too narrow, as the model may not suit the data."
        )
    text = "The 95% intervals should cover about 95% of new observations"
    if beyond:
        text += ", in the forecast too, as long as the model still holds beyond the data"
    if fitted.integrated:
        return f"{text}. They allow for the uncertainty in {listed(fitted.integrated)}."
    return f"{text}."


def exhibits(
    data: Observations,
    fitted: Fitted,
    assessed: Assessment,
    x_new: Array,
    predictions: Sequence[Exhibit],
    coefficients: Table,
) -> Iterator[Exhibit]:
    yield from predictions[:1]
    yield from _fit(data, fitted, x_new)
    yield from predictions[1:]
    yield from (Note(choice, "The fit" * (i == 0)) for i, choice in enumerate(fitted.choices))
    yield coefficients
    yield from fitted.exhibits
    held = "posterior medians" if fitted.integrated else "values"
    yield Note(
        "The verdict is about the computation. Whether the model suits the data is another "
        f"question, asked here by predicting {data.y_label} in each row from all the other rows, "
        f"with the hyperparameters at the {held} given above. A residual is the error of that "
        "prediction, divided by its sd. The signs of misfit at the top of the page are read from "
        "these residuals.",
        "Does the model fit?",
    )
    yield from _residuals(data, assessed)
    found = assessed.residuals
    yield Table(
        "The share of the residuals that lie in each central part of the standard normal curve.",
        ["central part", *(f"{level:.0%}" for level in LEVELS)],
        [["residuals in it", *(f"{share:.1%}" for share in found.coverage.values())]],
    )
    if len(worst := found.outliers[:10]):
        left_out, count = fitted.leave_one_out, len(found.outliers)
        more = f": {len(worst)} of {count:,}" * (count > len(worst))
        yield Table(
            f"Outliers, the furthest first{more}. They are rows so far out that a model which fits"
            f" would give even one only {RARE:.0%} of the time."
            + " The values, predictions and sds are in logs."
            * data.log,
            ["row", data.y_label, "predicted", "sd", "off by (sd)"],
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


def _residuals(data: Observations, assessed: Assessment) -> Iterator[Picture]:
    found, label = assessed.residuals, "leave-one-out residual (sd)"

    def against(index: int) -> Panel:
        values = found.level if index == LEVEL else data.x[:, index]
        shown = data.shown if index == 0 else np.asarray
        ends = shown(np.array([values.min(), values.max()]))
        layers: list[Layer] = [
            Band(ends, [-1.96] * 2, [1.96] * 2, label="95%"),
            Points(shown(values), found.scores),
        ]
        if len(far := found.outliers):
            layers.append(Points(shown(values[far]), found.scores[far], "accent", "outlier"))
        return Panel(misfit.name_of(data, index), label, layers)

    z = np.linspace(-4, 4, 200)
    shape: list[Layer] = [
        Histogram(found.scores, "other", "residuals"),
        Line(z, stats.norm.pdf(z), label="expected"),
    ]
    yield Picture(
        "If the model fits, the residuals show no pattern and follow the standard normal curve.",
        [against(0), Panel(label, "density", shape)],
    )
    named = (sign.along for sign in assessed.signs)
    if others := sorted({*range(min(data.x.shape[1], PLOTTED_INPUTS)), *named} - {0}):
        names = listed([misfit.name_of(data, index) for index in others])
        yield Picture(f"The same residuals, against {names}.", [against(i) for i in others])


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
        count = int(np.clip(4 * len(x) * (high - start) / (high - low), 150, 800))
        grid = np.linspace(start, high, count)[:, None]
        latent, noisy = fitted.predict(grid)
        shown, seen = data.shown(grid[:, 0]), x >= start
        undo: Any = np.exp if data.log else np.asarray
        outer, inner = ([undo(each.ppf(share)) for share in TAILS] for each in (noisy, latent))
        layers = [
            Band(shown, outer[0], outer[1], "other", "95%: a new observation"),
            Band(shown, inner[0], inner[1], label="95%: the function"),
            Points(data.shown(x[seen]), undo(data.y[seen]), label="data"),
            Line(
                shown,
                undo(latent.ppf(0.5) if data.log else latent.mean()),
                label="median" if data.log else "mean",
            ),
        ]
        panels.append(Panel(data.x_names[0], data.y_name, layers))
    for panel, what in zip(
        panels, (fitted.title, "The end of the data, and the forecast"), strict=False
    ):
        yield Picture(f"{what}, with 95% intervals.", [panel])
