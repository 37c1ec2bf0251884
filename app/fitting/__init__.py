"""The exact fit to a table, and its check by NUTS."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from bayestwin import tables
from bayestwin.analytic.arguments import whole
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.fits import Fitted, Observations, assessment
from bayestwin.comparisons.fits.gp import fit_process
from bayestwin.comparisons.fits.regression import fit_polynomial
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.fitting import predictions
from bayestwin.result import Result, call_of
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
    call = call_of(fit, locals())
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
    sheet = tables.load(data, [*wanted, y], dialect)
    columns = tables.take(sheet, [*wanted, y], [True] * len(wanted) + [False], dialect)
    inputs = replace(columns, values=columns.values[:-1])
    observed = _observations(columns, noise_variance)
    points = predictions.points(predict, inputs, dialect, forecast=model == "gp")
    if x_range is not None:
        given["x_range"] = _range(x_range, inputs, dialect)

    progress("fitting")
    if model == "gp":
        fitted = _process(observed, given, noise_variance)
    else:
        chosen = 1 if model == "linear" else _degree(degree)
        fitted = fit_polynomial(
            observed, chosen, noise_variance, prior_variance, given.get("x_range")
        )
    found = assessment.assess(observed, fitted)
    exact = {"log_evidence": fitted.log_evidence, **fitted.values}
    title = f"{fitted.title}, for {observed.y_name} against {', '.join(observed.x_names)}."
    statement = f"{title} {_read_note(columns, points)}"
    facts = {
        "rows": len(observed.y),
        "dropped_rows": columns.dropped,
        "exact": exact,
        "model_fit": found.summary,
        "coverage": found.coverage,
        "outlier_rows": observed.row_numbers[found.outliers[:1000]],
    }

    if exact_only:
        skipped = Check("NUTS", "draws", "skipped", "only the exact fit was asked for")
        remark = "The result is unchecked: NUTS was not run."
        outcome = Outcome("fit", settings, Case(None, {}), [skipped], [remark])
    else:
        outcome = _checked(fitted, points.numbers, settings, progress)
    assert outcome.case
    outcome = replace(
        outcome,
        case=replace(outcome.case, statement=statement, facts=facts),
        exhibits=list(assessment.exhibits(observed, fitted, found, points.numbers)),
    )
    notes = [statement, *fitted.choices, f"Log evidence: {fitted.log_evidence:.8g}.", found.summary]
    return Fit(outcome, call, predictions.table(points, fitted), len(observed.y), exact, notes)


def _observations(columns: tables.Columns, noise_variance: float | None) -> Observations:
    *inputs, target = columns.values
    if len(target) < 2:
        raise ValueError("Only one row is complete: a fit needs at least two.")
    # A constant y can be fitted, but gives nothing to choose the noise by.
    for column in inputs if noise_variance else columns.values:
        if column.min() == column.max():
            raise ValueError(
                f"Column {column.name!r} is constant ({column.iloc[0]} in every row): choose a "
                "column that varies."
            )
    if any(column.name == target.name and column.equals(target) for column in inputs):
        raise ValueError(
            f"Column {target.name!r} is both an x and y: choose another for one of them."
        )
    numbers = columns.numbers
    return Observations(
        x=numbers[:, :-1],
        y=numbers[:, -1],
        x_names=[str(column.name) for column in inputs],
        y_name=str(target.name),
        row_numbers=target.index.to_numpy(),
        shown=dates.as_dates if inputs[0].dtype.kind == "M" else np.asarray,
    )


def _range(given: Sequence[Any], inputs: tables.Columns, dialect: Dialect) -> tuple[float, ...]:
    if len(given) != 2 or len(inputs.values) > 1:
        raise ValueError(
            "x_range is a low and a high value, for a single input: give two values and one x."
        )
    return tuple(predictions.points(list(given), inputs, dialect).numbers[:, 0].tolist())


def _degree(given: Any) -> int | None:
    if given in (None, "auto"):
        return None
    return whole("degree", int(given) if str(given).isdecimal() else given)


def _process(data: Observations, given: dict[str, Any], noise_variance: float | None) -> Fitted:
    years = data.x[:, 0] if data.shown is dates.as_dates else None
    lengths = {n: dates.duration(n, given[n], years) for n in ("season", "period") if n in given}
    if lengths.get("season", 0) > np.ptp(data.x[:, 0]):
        advice = "" if years is None else " With dates, write it as 'year', 'week' or '6 months'."
        raise ValueError(
            f"season is {given['season']!r}, which is longer than the data: give a shorter one."
            + advice
        )
    values: dict[str, Any] = given | lengths
    formula, trend = values.pop("kernel", "matern32"), values.pop("trend", 0)
    season = values.pop("season", None)
    return fit_process(data, formula, values, noise_variance, trend, season)


def _read_note(columns: tables.Columns, points: tables.Columns) -> str:
    rows = len(columns.values[0])
    note = f"{rows:,} rows used; {columns.dropped:,} dropped for a missing x or y."
    if points.dropped:
        note += f" {points.dropped:,} prediction rows dropped for a missing x."
    if columns.commented:
        note += f" Lines among the data that start with #, and were skipped: {columns.commented:,}."
    if any(column.dtype.kind == "M" for column in columns.values):
        form = f" were read as {columns.date_format}, and" if columns.date_format else ""
        note += f" Dates{form} are measured in years."
    return note


def _checked(
    fitted: Fitted, x_new: np.ndarray, settings: Settings, progress: Callable[[str], None]
) -> Outcome:
    """Check the fit against its twin, with predictions at a few of the points."""
    from bayestwin.comparisons.backend.state import interpreted
    from bayestwin.comparisons.engine import run_case

    distinct = np.unique(x_new, axis=0)
    some = distinct[np.unique(np.linspace(0, len(distinct) - 1, CHECKED_POINTS).astype(int))]
    with interpreted():
        case = fitted.case(some)
    outcome = run_case("fit", case, settings, progress=progress)
    if outcome.verdict == "inconclusive" and fitted.noiseless:
        remark = "The model fits the data exactly, leaving NUTS no room. Give --noise-variance."
        return replace(outcome, remarks=[*outcome.remarks, remark])
    return outcome
