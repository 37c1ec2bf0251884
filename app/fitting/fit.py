"""The exact fit to a table, and its check by NUTS."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bayestwin.analytic.arguments import whole
from bayestwin.api.progress import shown
from bayestwin.api.result import CheckResult, call_of
from bayestwin.comparisons.case import Case, PlainText
from bayestwin.comparisons.checks import Check, identity
from bayestwin.comparisons.exhibits import Note
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import FIT, Progress, Settings, settings_for
from bayestwin.fitting import assessment, coefficients, gp, predictions, regression
from bayestwin.fitting.fitted import Fitted, Observations
from bayestwin.tables import dates, reading
from bayestwin.tables.layout import Column
from bayestwin.tables.reading import Dialect
from bayestwin.tables.rows import chosen

REGRESSION = ("degree", "prior_variance", "x_range")
PROCESS = ("kernel", "variance", "lengthscale", "period", "shape", "trend", "season")
OWN_OPTIONS = {"linear": REGRESSION[1:], "polynomial": REGRESSION, "gp": PROCESS}
CHECKED_POINTS = 5
# Below this many rows a fit is thousands of small factorisations, which threads only slow down.
THREADED_ROWS = 2000


@dataclass(frozen=True, repr=False)
class Fit(CheckResult):
    """A `Result` with the fit itself. Its verdict is on the computation, and not on whether the
    model suits the data.

    Attributes:
        predictions: A row for each point, with its mean, sds and 95% intervals.
        rows: How many rows of the table were used.
        exact: The log evidence, and the values that were given, chosen or integrated out.
        notes: Sentences on what was read and chosen. The last says whether the model suits the
            data.
        coefficients: The intercept, slopes and powers, in the data's own units.
    """

    predictions: pd.DataFrame
    rows: int
    exact: Mapping[str, Any]
    notes: Sequence[str]
    coefficients: pd.DataFrame

    def __repr__(self) -> str:
        return "\n".join([*self._notes_to_print(), super().__repr__()])

    def _notes_to_print(self) -> list[str]:
        """Signs of misfit come first."""
        *choices, suitability = self.notes
        assert self._outcome.case
        return [suitability, *choices] if self._outcome.case.facts["misfit"] else [*self.notes]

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
    integrate: bool | None = None,
    log: bool = False,
    predict: Any = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    date_format: str | None = None,
    missing: str | float | Sequence[str | float] | None = None,
    keep: float | str | Sequence[float | str] | None = None,
    sheet: str | int | None = None,
    rows: str | Sequence[int | None] | None = None,
    exact_only: bool = False,
    seed: int = Settings.seed,
    false_alarm_rate: float = Settings.false_alarm_rate,
    mean_resolution: float | None = None,
    variance_resolution: float | None = None,
    sampler: str = Settings.sampler,
    max_seconds: float = FIT.max_seconds,
    progress: Progress | None = None,
) -> Fit:
    """Fit a curve to a table, and check the computation against its twin and NUTS.

    Values that you give are used as given, in the data's units. Those that you leave out are
    integrated out.

    Args:
        data: A DataFrame, or the path of a text table or an xlsx workbook.
        x: The input's column, by name or by position from 1, or a list of them.
        y: The column to predict.
        model: "linear", "polynomial" or "gp".
        degree: The polynomial's. By default the probable degrees are averaged over.
        prior_variance: Of each weight of a regression. Infinity makes the prior flat.
        noise_variance: In the units of y, squared.
        x_range: The low and high values that a regression maps to −1 and 1.
        kernel: A name, or several joined by + and by an asterisk. The default is "matern32".
        variance: The kernel's, in the units of y, squared.
        lengthscale: The kernel's, in the units of x, or in years for dates.
        period: The periodic kernel's, written as for `season`.
        shape: The rational-quadratic kernel's.
        trend: The degree of a polynomial that is added to a Gaussian process's mean.
        season: The period of a cycle that is added to that mean, in the units of x. For dates it
            is "year", "7 days" or the like, or a number of time steps.
        integrate: If False, the values left out are chosen by the evidence and then taken as
            known, as in the lectures. If True, a trend and season are integrated out even when
            every other value is given.
        log: Whether to fit the log of y. The predictions are still in the units of y.
        predict: The points to predict at: a list, a DataFrame or a file. The default is a grid.
        encoding: Of a text file, such as "cp1252".
        decimal: The decimal mark, "." or ",", if the file does not settle it.
        date_format: Such as "%d/%m/%Y", if the file does not settle it.
        missing: What stands for a missing value, or "NAME=VALUE" for one column, or a list.
        keep: Numbers that look like codes for a missing value, but were observed.
        sheet: A workbook's sheet, by name or by position from 1.
        rows: The first and last row to read, as (61, 96) or "61-96". They count from the top of
            the file, which is row 1. Either may be left out.
        exact_only: Skip the twin and NUTS. The verdict is then "inconclusive".
        seed: As for `check`.
        false_alarm_rate: As for `check`.
        mean_resolution: As for `check`.
        variance_resolution: As for `check`.
        sampler: As for `check`.
        max_seconds: As for `check`.
        progress: As for `check`.

    Raises:
        ValueError: If the table or an option cannot be used. The message gives the remedy.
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
    settings = settings_for(
        FIT, seed, false_alarm_rate, mean_resolution, variance_resolution, max_seconds, sampler
    )
    wanted = [x] if isinstance(x, str | int) else list(x)
    dialect = Dialect(encoding, decimal, date_format, _as_list(missing), _as_list(keep))

    with shown(progress) as show:
        show("reading")
        table = reading.load(data, [*wanted, y], dialect, sheet, chosen(rows))
        columns = reading.take(table, [*wanted, y], [True] * len(wanted) + [False], dialect)
        reading.require_no_codes(columns, dialect)
        inputs = replace(columns, values=columns.values[:-1])
        observed = _observations(columns, noise_variance, log)
        points = predictions.points(predict, inputs, dialect, forecast=model == "gp")
        noise = {} if noise_variance is None else {"noise_variance": noise_variance}

        with threadpool_limits(1 if len(observed.y) < THREADED_ROWS else None):
            show("fitting")
            if model == "gp":
                fitted = gp.fit_process(observed, _process(observed, given | noise), integrate)
            else:
                asked = regression.RegressionRequest(
                    1 if model == "linear" else _degree(degree),
                    None if x_range is None else _range(x_range, inputs, dialect),
                    noise | ({} if prior_variance is None else {"prior_variance": prior_variance}),
                    linear=model == "linear",
                )
                fitted = regression.fit_polynomial(observed, asked, integrate is None or integrate)
            some = _spread_out(points.numbers)
            options = {k: v for k, v in (given | noise).items() if k != "degree" or v != "auto"}
            assessed = assessment.assess(observed, fitted, {"model": model, **options}, some)

            if exact_only:
                skipped = Check("NUTS", "draws", "skipped", "only the exact fit was asked for")
                remark = "The result is unchecked: NUTS was not run."
                meaning = "No check was run, since only the fit itself was asked for."
                outcome = Outcome(
                    "fit", settings, Case(None, {}), [skipped], [remark], meaning=meaning
                )
            else:
                outcome = _checked(fitted, some, settings, show)
                if log:
                    undone = np.exp(observed.y) / columns.numbers[:, -1]
                    check = identity(
                        "logs of y", undone, 1.0, condition=1 + np.abs(observed.y).max()
                    )
                    outcome = replace(outcome, checks=[*outcome.checks, check])
            source = "" if isinstance(data, pd.DataFrame) else f"{Path(data).name}: "
            return _result(outcome, call, source, observed, fitted, assessed, columns, points)


def _result(
    outcome: Outcome,
    call: str,
    source: str,
    data: Observations,
    fitted: Fitted,
    assessed: assessment.Assessment,
    columns: reading.Columns,
    points: reading.Columns,
) -> Fit:
    """The outcome with all that is said of the fit itself, which the verdict does not cover."""
    predicted, terms = predictions.table(points, fitted, data.log), coefficients.table(data, fitted)
    # With the Jacobian it is a density of y itself, and can be compared with a fit that has no log.
    log_evidence = fitted.log_evidence - (float(data.y.sum()) if data.log else 0.0)
    exact = {"log_evidence": log_evidence, **fitted.values}
    subject = f"{data.y_label} against {', '.join(data.x_names)}"
    statement = f"{fitted.title}, for {subject}. {_read_note(columns, points)}"
    facts = {
        "title": f"{source}{subject}",
        "rows": len(data.y),
        "dropped_rows": columns.dropped,
        "exact": exact,
        "coefficients": terms.reset_index().to_dict("records"),
        "choices": list(fitted.choices),
        "model_fit": assessed.summary,
        "coverage": assessed.residuals.coverage,
        "outlier_rows": data.row_numbers[assessed.residuals.outliers[:1000]],
        "misfit": [sign.code for sign in assessed.signs],
    }
    evidence = (
        f"Log evidence{f' of {data.y_name} itself' * data.log}: {log_evidence:.8g}."
        if np.isfinite(log_evidence)
        else "A flat prior has no evidence."
    )
    fitted = replace(fitted, choices=[*fitted.choices, evidence])
    pictures = predictions.exhibits(predicted, data, points.numbers)
    table = coefficients.exhibit(data, terms, "kernel" in exact)
    assert outcome.case
    outcome = replace(
        outcome,
        case=replace(outcome.case, statement=PlainText(statement), facts=facts),
        checks=[_named_apart(check, data, fitted) for check in outcome.checks],
        exhibits=[
            *assessment.exhibits(data, fitted, assessed, points.numbers, pictures, table),
            *outcome.exhibits,
            *[_what_is_checked(data, fitted)] * (outcome.case.model is not None),
        ],
    )
    notes = [statement, *coefficients.note(data, terms), *fitted.choices, assessed.summary]
    return Fit(outcome, call, predicted, len(data.y), exact, notes, terms)


def _named_apart(check: Check, data: Observations, fitted: Fitted) -> Check:
    """The evidence that the model's density confirms may be only a step towards the fit's own."""
    parts = [f"of {data.y_label}"] * data.log
    parts += ["with the hyperparameters at their medians"] * bool(fitted.values.get("integrated"))
    if check.kind != "evidence" or not parts:
        return check
    which = f"This is not the fit's own evidence, but that {', '.join(parts)}"
    return replace(check, detail=f"{which}: {check.detail}")


def _what_is_checked(data: Observations, fitted: Fitted) -> Note:
    text = (
        f"Below, f is the function for {data.y_label}, any y_new is a new observation, and w has"
        " the weights, on inputs that are mapped to [−1, 1]."
    )
    if fitted.values.get("integrated"):
        text += (
            " The hyperparameters are held at their posterior medians there, so any sds"
            " below leave out the uncertainty in those. The twin's density confirms their"
            " posterior, and the twin integrates over them again to confirm the predictions above."
        )
    return Note(text, "Is the computation right?")


def _as_list(given: Any) -> list[Any]:
    return [] if given is None else np.ravel(np.array(given, dtype=object)).tolist()


def _spread_out(x: np.ndarray) -> np.ndarray:
    """A few of the points, the first and last among them."""
    distinct = np.unique(x, axis=0)
    return distinct[np.unique(np.linspace(0, len(distinct) - 1, CHECKED_POINTS).astype(int))]


def _observations(
    columns: reading.Columns, noise_variance: float | None, log: bool
) -> Observations:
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
    if log and (target <= 0).any():
        row = (target <= 0).idxmax()
        raise ValueError(
            f"Row {row} of column {target.name!r} has {target[row]:g}, and only a positive number"
            " has a log: leave out --log, or add a constant to the column."
        )
    numbers = columns.numbers
    return Observations(
        x=numbers[:, :-1],
        y=np.log(numbers[:, -1]) if log else numbers[:, -1],
        x_names=[str(column.name) for column in inputs],
        y_name=str(target.name),
        row_numbers=target.index.to_numpy(),
        shown=dates.as_dates if inputs[0].dtype.kind == "M" else np.asarray,
        dated=[str(column.name) for column in inputs if column.dtype.kind == "M"],
        log=log,
    )


def _range(given: Sequence[Any], inputs: reading.Columns, dialect: Dialect) -> tuple[float, float]:
    if len(given) != 2 or len(inputs.values) > 1:
        raise ValueError(
            "x_range is a low and a high value, for a single input: give two values and one x."
        )
    low, high = predictions.points(list(given), inputs, dialect).numbers[:, 0].tolist()
    return low, high


def _degree(given: Any) -> int | None:
    if given in (None, "auto"):
        return None
    return whole("degree", int(given) if str(given).isdecimal() else given)


def _process(data: Observations, given: dict[str, Any]) -> gp.GPRequest:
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
    return gp.GPRequest(formula, values, trend, season)


def _read_note(columns: reading.Columns, points: reading.Columns) -> str:
    rows = len(columns.values[0])
    note = f"{rows:,} rows used; {columns.dropped:,} dropped for a missing x or y."
    if points.dropped:
        note += f" {points.dropped:,} prediction rows dropped for a missing x."
    if columns.commented:
        note += f" Lines among the data that start with #, and were skipped: {columns.commented:,}."
    if columns.marked:
        note += f" Values with a footnote mark such as *, read as numbers: {columns.marked:,}."
    if any(column.dtype.kind == "M" for column in columns.values):
        form = f" were read as {columns.date_format}, and" if columns.date_format else ""
        note += f" Dates{form} are measured in years."
    for column in columns.values[:-1]:
        if kind := dates.could_be(column):
            note += (
                f" {column.name!r} was read as plain numbers: if they are {kind}, write or format"
                " them as dates."
            )
    return note + columns.remark


def _checked(fitted: Fitted, x_new: np.ndarray, settings: Settings, progress: Progress) -> Outcome:
    """Check the fit against its twin, with predictions at `x_new`."""
    from bayestwin.comparisons.backends.pymc.state import interpreted
    from bayestwin.comparisons.engine import run_case

    with interpreted():
        case = fitted.case(x_new)
    outcome = run_case("fit", case, settings, progress=progress)
    if outcome.verdict == "agree" and fitted.values.get("integrated"):
        meaning = (
            "The twin confirms the hyperparameters' posterior, and the predictions averaged over"
            f" it. The rest was checked at their medians. {outcome.summary}"
        )
        return replace(outcome, meaning=meaning)
    if outcome.verdict == "inconclusive" and fitted.noiseless:
        remark = "The model fits the data exactly, leaving NUTS no room. Give --noise-variance."
        return replace(outcome, remarks=[*outcome.remarks, remark])
    return outcome
