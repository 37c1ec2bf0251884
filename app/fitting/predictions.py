"""Where a fit predicts, and the table of what it predicts there."""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayestwin.analytic.normals import Normals
from bayestwin.comparisons.exhibits import Exhibit, Note, Table
from bayestwin.fitting.fitted import TAILS, Fitted, Observations
from bayestwin.tables import dates, reading
from bayestwin.tables.cells import is_value
from bayestwin.tables.layout import Column, Sheet
from bayestwin.tables.reading import Columns, Dialect

FILE = "predictions.csv"
GRID, MOST_DEFAULT_ROWS, MOST_DATES = 201, 1000, 5000
# The page lists up to three years of months in full. From a longer table it takes a few rows.
MOST_SHOWN, FEW_SHOWN = 36, 12


def points(given: Any, inputs: Columns, dialect: Dialect, forecast: bool = False) -> Columns:
    """The points asked for, read as the inputs were. By default they are a grid over one input, in
    the data's own steps if those are regular dates, and for a `forecast` it goes a fifth further.
    With several inputs they are the first rows."""
    if given is None:
        return Columns(_default(inputs, forecast), 0, None)
    names = [str(column.name) for column in inputs.values]
    if isinstance(given, pd.DataFrame) or is_file_name(given):
        sheet = reading.load(given, names, dialect)
    else:  # Typed points always have a decimal point, and no codes for a missing value.
        sheet, dialect = _listed(given, names), replace(dialect, decimal=None, missing=())
    wanted = _matching(sheet, names)
    # Points may be written as the data's dates were, or as ISO dates.
    form = dialect.date_format or inputs.date_format
    is_iso = re.match(r"\d{4}-\d\d", str(sheet.column(wanted[0]).iloc[0]))
    if is_iso and form and not form.startswith("%Y-"):
        form = None
    dated = [column.dtype.kind == "M" for column in inputs.values]
    try:
        taken = reading.take(sheet, wanted, dated, replace(dialect, date_format=form))
    except ValueError as error:
        raise ValueError(f"In the points given: {error}") from error
    for column, name, is_date in zip(taken.values, names, dated, strict=True):
        if is_date and column.dtype.kind != "M":
            raise ValueError(
                f"{name!r} holds dates, but {column.iloc[0]:g} is not one: write it as YYYY-MM-DD."
            )
    renamed = [column.rename(name) for column, name in zip(taken.values, names, strict=True)]
    return replace(taken, values=renamed)


def is_file_name(given: Any) -> bool:
    if not isinstance(given, str):
        return isinstance(given, PathLike)
    return Path(given).suffix[1:].isalpha() or os.path.isfile(given)


def _listed(given: Any, names: list[str]) -> Sheet:
    if isinstance(given, str) and all(map(is_value, given.split(","))):
        given = given.split(",")
    cells = np.array(list(given) if np.ndim(given) else [given], dtype=object)
    if not cells.size or cells.size % len(names) or cells.shape[1:] not in ((), (len(names),)):
        raise ValueError(
            f"Each point to predict at needs {len(names)} value(s): {', '.join(names)}."
        )
    rows = cells.reshape(-1, len(names))
    return Sheet(pd.DataFrame(rows, range(1, len(rows) + 1)), names)


def _matching(sheet: Sheet, names: list[str]) -> Sequence[Column]:
    """The inputs' columns in a table of points. Data with no header have "column 3" for a name."""
    places = [re.fullmatch(r"column (\d+)", name) for name in names]
    by_name = len(names) > 1 and sheet.names and not any(places)
    if sheet.frame.shape[1] == len(names) and not by_name:
        return range(1, len(names) + 1)
    return [int(p[1]) if p and not sheet.names else n for n, p in zip(names, places, strict=True)]


def table(at: Columns, fitted: Fitted, log: bool) -> pd.DataFrame:
    # A mixture has thousands of components at each point, so the points go a few at a time.
    x, components = at.numbers, fitted.components
    parts = np.array_split(x, min(len(x), 1 + len(x) * components // 2_000_000))
    predicted = pd.concat(
        [_columns(*fitted.predict(part), log) for part in parts], ignore_index=True
    )
    inputs = [
        column.reset_index(drop=True).rename(f"{column.name}{'_x' * (column.name in predicted)}")
        for column in at.values
    ]
    return pd.concat([*inputs, predicted], axis=1)


@np.errstate(over="ignore")
def _columns(latent: Normals, noisy: Normals, log: bool) -> pd.DataFrame:
    columns = {"mean": latent.mean(), "latent_sd": latent.std(), "noisy_sd": noisy.std()}
    ends = {
        f"{name}_{end}_95": each.ppf(share)
        for name, each in (("latent", latent), ("noisy", noisy))
        for end, share in zip(("lower", "upper"), TAILS, strict=True)
    }
    if not log:
        return pd.DataFrame(columns | ends)
    # A log-normal has the mean exp(μ + v/2), and an sd that is √(exp v − 1) times that.
    mean, variances = columns["mean"], np.array([columns["latent_sd"], columns["noisy_sd"]]) ** 2
    means = np.exp(mean + variances / 2)
    columns = dict(zip(columns, [means[1], *means * np.sqrt(np.expm1(variances))], strict=True))
    ends["median"] = noisy.ppf(0.5)
    return pd.DataFrame(columns | {name: np.exp(values) for name, values in ends.items()})


def exhibits(frame: pd.DataFrame, data: Observations, x: np.ndarray) -> list[Exhibit]:
    """An introduction, and rows for the page: all of a short table, or else those of a forecast."""
    rows, which = np.arange(len(frame)), "points"
    beyond = (x[:, 0] < data.x[:, 0].min()) | (x[:, 0] > data.x[:, 0].max())
    if len(rows) > MOST_SHOWN and beyond.any():
        rows, which = rows[beyond], "points beyond the data"
    count = f"all {len(rows)} {which}" if len(rows) > 1 else f"the one {which.replace('ts', 't')}"
    if len(rows) > MOST_SHOWN:
        count = f"{FEW_SHOWN} of the {len(rows):,} {which}"
        rows = rows[np.linspace(0, len(rows) - 1, FEW_SHOWN).round().astype(int)]
    some, inputs = frame.iloc[rows], x.shape[1]
    places = [
        column.astype(str) if column.dtype.kind == "M" else column.map("{:.10g}".format)
        for _, column in some.iloc[:, :inputs].items()
    ]
    names = {"median": "median"} if data.log else {}
    names |= {"mean": "mean", "noisy_sd": "sd", "noisy_lower_95": "2.5%", "noisy_upper_95": "97.5%"}
    logs = f" The model is for {data.y_label}, but the predictions are of {data.y_name} itself."
    return [
        Note(
            f"`{FILE}` has every prediction ({len(frame):,} in all), with intervals for a new"
            f" observation and for the function itself.{logs * data.log}",
            "Predictions",
        ),
        Table(
            f"A new observation of {data.y_name}, at {count}.",
            [*frame.columns[:inputs], *names.values()],
            [list(row) for row in zip(*places, *(some[name] for name in names), strict=True)],
        ),
    ]


def to_csv(frame: pd.DataFrame) -> bytes:
    """A leading apostrophe keeps a spreadsheet from running a column's name as a formula."""
    header = [f"'{name}" if name.startswith(tuple("=+-@\t\r")) else name for name in frame.columns]
    return frame.to_csv(index=False, header=header, lineterminator="\n").encode()


def _default(inputs: Columns, forecast: bool) -> list[pd.Series]:
    if len(inputs.values) > 1:
        return [column.head(MOST_DEFAULT_ROWS) for column in inputs.values]
    (column,), x = inputs.values, inputs.numbers[:, 0]
    grid = np.linspace(x.min(), x.max() + forecast * np.ptp(x) / 5, GRID)
    if column.dtype.kind != "M":
        return [pd.Series(grid, name=column.name)]
    distinct = pd.DatetimeIndex(column.unique()).sort_values()
    with warnings.catch_warnings(action="ignore"):  # The result's type is changing; either will do.
        step = pd.infer_freq(distinct) if 3 <= len(distinct) <= MOST_DATES else None
    if step:
        count = len(distinct) + forecast * (len(distinct) // 5)
        return [pd.Series(pd.date_range(distinct[0], periods=count, freq=step), name=column.name)]
    whole_days = (column == column.dt.normalize()).all()
    moments = pd.Series(dates.as_dates(grid), name=column.name).dt.round("D" if whole_days else "s")
    return [moments.drop_duplicates()]
