"""The exact fit to a table, and its check by NUTS."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from bayestwin import predictions, tables
from bayestwin.analytic.arguments import whole
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.fits import Fitted, Observations, assessment
from bayestwin.comparisons.fits.gp import fit_process
from bayestwin.comparisons.fits.regression import fit_polynomial
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.result import Result
from bayestwin.tables import Column, Dialect, dates

REGRESSION = ("degree", "prior_variance", "x_range")
PROCESS = ("kernel", "variance", "lengthscale", "period", "shape", "trend", "season")
OWN_OPTIONS = {"linear": REGRESSION[1:], "polynomial": REGRESSION, "gp": PROCESS}
CHECKED_POINTS = 5


@dataclass(frozen=True, repr=False)
class Fit(Result):
    """A `Result` with the fit itself. Its verdict is on the computation; `notes` say what was
    chosen, and whether the model suits the data. `exact` has the log evidence and the values."""

    predictions: pd.DataFrame
    rows: int
    exact: Mapping[str, Any]
    notes: Sequence[str]

    def __repr__(self) -> str:
        return "\n".join([*self.notes, super().__repr__()])

    def _files(self) -> dict[str, bytes]:
        return {predictions.FILE: predictions.to_csv(self.predictions)}

    def _call(self) -> str:
        return "bt.fit(data, x, y, ..."


def fit(
    data: pd.DataFrame | str | PathLike[str],
    x: Column | Sequence[Column],
    y: Column,
    model: str = "linear",
    *,
    degree: int | str | None = None,
    prior_variance: float | None = None,
    noise_variance: float | None = None,
    x_range: Sequence[Any] | None = None,
    kernel: str | None = None,
    variance: float | None = None,
    lengthscale: float | None = None,
    period: float | str | None = None,
    shape: float | None = None,
    trend: int | None = None,
    season: float | str | None = None,
    predict: Any = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    date_format: str | None = None,
    exact_only: bool = False,
    seed: int = Settings.seed,
    mean_resolution: float = Settings.mean_resolution,
    variance_resolution: float = Settings.variance_resolution,
    sampler: str = Settings.sampler,
    max_seconds: float = 120.0,
    progress: Callable[[str], None] = lambda _: None,
) -> Fit:
    """Fit `model` ("linear", "polynomial" or "gp") to a DataFrame or a file, and check it by NUTS.

    Columns go by name, or by position from 1. Values that are given are in the data's units, and
    those left out are chosen by the evidence. `predict` is a list of points, a DataFrame or a file.
    The arguments are those of `bayestwin fit`, whose `--help` describes each.
    """
    given = {k: v for k, v in locals().items() if k in REGRESSION + PROCESS and v is not None}
    if model not in OWN_OPTIONS:
        raise ValueError(f"model is {model!r}: choose from {', '.join(OWN_OPTIONS)}.")
    if foreign := [name for name in given if name not in OWN_OPTIONS[model]]:
        owner = "gp" if foreign[0] in PROCESS else "polynomial"
        raise ValueError(
            f"{foreign[0]} does not apply to the {model} model: leave it out, or use --model"
            f" {owner}."
        )
    settings = Settings(
        seed, Settings.false_alarm_rate, mean_resolution, variance_resolution, sampler, max_seconds
    )
    wanted = [x] if isinstance(x, str | int) else list(x)
    dialect = Dialect(encoding, decimal, date_format)

    progress("reading")
    columns = tables.take(
        tables.load(data, [*wanted, y], dialect),
        [*wanted, y],
        [True] * len(wanted) + [False],
        dialect,
    )
    inputs, observed = (
        replace(columns, values=columns.values[:-1]),
        _observations(columns, noise_variance),
    )
    points = predictions.points(predict, inputs, dialect, forecast=model == "gp")
    if x_range is not None:
        if len(x_range) != 2 or len(wanted) > 1:
            raise ValueError(
                "x_range is a low and a high value, for a single input: give two values and one x."
            )
        given["x_range"] = tuple(
            predictions.points(list(x_range), inputs, dialect).numbers[:, 0].tolist()
        )
    progress("fitting")
    fitted = _fitted(model, observed, given, noise_variance)
    return _checked(
        observed,
        fitted,
        points,
        _read_note(columns, points),
        None if exact_only else progress,
        settings,
    )


def _observations(columns: tables.Columns, noise_variance: float | None) -> Observations:
    numbers, names = columns.numbers, [str(column.name) for column in columns.values]
    if len(numbers) < 2:
        raise ValueError("Only one row is complete: a fit needs at least two.")
    for column, values in zip(columns.values, numbers.T, strict=True):
        if not np.ptp(values) and (column is not columns.values[-1] or not noise_variance):
            raise ValueError(
                f"Column {column.name!r} is constant ({column.iloc[0]} in every row): choose a"
                " column that varies."
            )
    if any(
        np.array_equal(column, numbers[:, -1]) and name == names[-1]
        for name, column in zip(names[:-1], numbers.T, strict=False)
    ):
        raise ValueError(
            f"Column {names[-1]!r} is both an x and y: choose another for one of them."
        )
    shown = dates.as_dates if columns.values[0].dtype.kind == "M" else np.asarray
    return Observations(
        numbers[:, :-1],
        numbers[:, -1],
        names[:-1],
        names[-1],
        columns.values[0].index.to_numpy(),
        shown,
    )


def _fitted(
    model: str, data: Observations, given: dict[str, Any], noise_variance: float | None
) -> Fitted:
    if model != "gp":
        degree = 1 if model == "linear" else given.get("degree", "auto")
        degree = (
            None
            if degree == "auto"
            else whole("degree", int(degree) if str(degree).isdecimal() else degree)
        )
        return fit_polynomial(
            data, degree, noise_variance, given.get("prior_variance"), given.get("x_range")
        )
    years = data.x[:, 0] if data.shown is dates.as_dates else None
    for name in {"season", "period"} & set(given):
        length = dates.duration(name, given[name], years)
        if name == "season" and length > np.ptp(data.x[:, 0]):
            units = (
                " With dates, write it as 'year', 'week' or '6 months'."
                if years is not None
                else ""
            )
            raise ValueError(
                f"season is {given[name]!r}, which is longer than the data: give a shorter"
                f" one.{units}"
            )
        given[name] = length
    formula, trend, season = (
        given.pop("kernel", "matern32"),
        given.pop("trend", 0),
        given.pop("season", None),
    )
    return fit_process(data, formula, given, noise_variance, trend, season)


def _read_note(columns: tables.Columns, points: tables.Columns) -> tuple[str, int]:
    note = (
        f"{len(columns.values[0]):,} rows used; {columns.dropped:,} dropped for a missing x or y."
    )
    if points.dropped:
        note += f" {points.dropped:,} prediction rows dropped for a missing x."
    if any(column.dtype.kind == "M" for column in columns.values):
        form = f" were read as {columns.date_format}, and" if columns.date_format else ""
        note += f" Dates{form} are measured in years."
    return note, columns.dropped


def _checked(
    data: Observations,
    fitted: Fitted,
    points: tables.Columns,
    read: tuple[str, int],
    progress: Callable[[str], None] | None,
    settings: Settings,
) -> Fit:
    """Assess the fit and, unless `progress` is None, check it at some of the points."""
    x_new, found = points.numbers, assessment.assess(data, fitted)
    exact = {"log_evidence": fitted.log_evidence, **fitted.values}
    about: dict[str, Any] = {
        "statement": (
            f"{fitted.title}, for {data.y_name} against {', '.join(data.x_names)}. {read[0]}"
        ),
        "facts": {
            "rows": len(data.y),
            "dropped_rows": read[1],
            "exact": exact,
            "model_fit": found.summary,
            "coverage": found.coverage,
            "outlier_rows": data.row_numbers[found.outliers[:1000]],
        },
    }
    if progress is None:
        unchecked = Check("NUTS", "draws", "skipped", "only the exact fit was asked for")
        remark = "The result is unchecked: NUTS was not run."
        outcome = Outcome("fit", settings, Case(None, {}, **about), [unchecked], [remark])
    else:
        from bayestwin.comparisons.engine import run_case
        from bayestwin.comparisons.logdensity import interpreted

        distinct = np.unique(x_new, axis=0)
        some = distinct[np.unique(np.linspace(0, len(distinct) - 1, CHECKED_POINTS).astype(int))]
        with interpreted():
            case = replace(fitted.case(some), **about)
        outcome = run_case("fit", case, settings, progress=progress)
    outcome = replace(outcome, exhibits=list(assessment.exhibits(data, fitted, found, x_new)))
    notes = [
        about["statement"],
        *fitted.choices,
        f"Log evidence: {fitted.log_evidence:.8g}.",
        found.summary,
    ]
    return Fit(outcome, predictions.table(points, fitted), len(data.y), exact, notes)
