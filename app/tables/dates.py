"""Dates as an input. The models see them as years with a fraction."""

import re
import warnings
from datetime import date

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from bayestwin.tables.cells import DATE, is_value

DAY = 1 / 365.2425
UNITS = {
    "year": 1.0,
    "quarter": 1 / 4,
    "month": 1 / 12,
    "week": 7 * DAY,
    "day": DAY,
    "hour": DAY / 24,
}
EPOCH = np.datetime64("1970-01-01", "ms")
ISO, QUARTERS = "ISO8601", "quarters"
# Forms that pandas does not guess.
FORMATS = (
    "%m/%d/%y",
    "%d/%m/%y",
    "%d.%m.%y",
    "%m-%d-%y",
    "%d-%m-%y",
    "%d-%b-%y",
    "%b-%y",
    "%b %Y",
    "%B %Y",
    "%m/%Y",
    "%m_%Y",
    "%d_%m_%Y",
    "%m_%d_%Y",
)
YEAR, MONTH = r"(?:1[89]|2[01])\d\d", r"(?:0[1-9]|1[0-2])"
DATE_IN_DIGITS, HOUR = rf"{YEAR}{MONTH}[0-3]\d", r"(?:[01]\d|2[0-3])"
# Dates that would pass for plain numbers. As numbers, 2020.10 and 1.2020 lose their last 0.
AS_NUMBERS = {
    "%Y%m": rf"{YEAR}{MONTH}",
    "%Y%m%d": DATE_IN_DIGITS,
    "%Y%m%d%H": rf"{DATE_IN_DIGITS}{HOUR}",
    "%Y%m%d%H%M": rf"{DATE_IN_DIGITS}{HOUR}[0-5]\d",
    "%Y%m%d%H%M%S": rf"{DATE_IN_DIGITS}{HOUR}[0-5]\d[0-5]\d",
    "%Y.%m": rf"{YEAR}\.(?:{MONTH}|1)",
    "%m.%Y": r"(?:0?[1-9]|1[0-2])\.(?:19\d{0,2}|20\d{0,2}|2)",
}
# A column is of one of those forms if this share is. The other cells are then named as faults.
MOST = 0.9
# Numbers that may be a year and a count within it: what each counts, its digits, and its highest.
COUNTS = (("quarter", 1, 4), ("week", 2, 53), ("day", 3, 366))


def are_dates(column: pd.Series, date_format: str | None) -> bool:
    first = column.head(50).tolist()
    if isinstance(first[0], date | pd.Period):
        return True
    # A given format applies to any column that it can read, and to one that holds no numbers.
    if date_format and (
        _read(_text(column.head(50)), date_format).notna().any()
        or not any(is_value(str(cell)) for cell in first)
    ):
        return True
    if _form_as_numbers(column):
        return True
    return sum(bool(DATE.fullmatch(str(cell))) for cell in first) > len(first) / 2


def _form_as_numbers(column: pd.Series) -> str | None:
    """The one of `AS_NUMBERS` that the cells have. Numbers with a fraction are taken for dates only
    if they show that they are, with several months in more than one year."""
    first = _text(column.head(50))
    for form, pattern in AS_NUMBERS.items():
        if first.str.fullmatch(pattern).mean() < MOST:
            continue
        if (text := _text(column)).str.fullmatch(pattern).mean() >= MOST:
            read = _read(text, form).dt
            if "." not in form or (read.year.nunique() > 1 and read.month.nunique() > 3):
                return form
    return None


def _require_months(dates: pd.Series, text: pd.Series, form: str) -> None:
    """The number after a year may be a quarter, or the end of a season such as 2001-02."""
    year, month = dates.dt.year, dates.dt.month
    if year.nunique() < 2 or not text.str.fullmatch(r"\d{4}[-/_.]?\d\d?").all():
        return
    if set(month) == {1, 2, 3, 4}:
        other, remedy = "quarters", "write them as 2020Q1"
    elif (month == (year + 1) % 100).all():
        other, remedy = "the years in which seasons end", "keep only the first year"
    else:
        return
    raise ValueError(
        f"In column {text.name!r}, the numbers after the years could be months or {other}, as in"
        f" {text.iloc[0]!r}. If they are months, give --date-format '{form}'. If not, {remedy}."
    )


def could_be(column: pd.Series) -> str | None:
    """What kind of date these plain numbers might be, if any."""
    if column.dtype.kind != "f":
        return None
    if (column % 1).any():
        column = (100 * column).round(6)  # So that 2020.07 is tried as 202007.
        if (column % 1).any() or not column.between(190_000, 210_100).all():
            return None
    if column.between(2e4, 5.5e4).all() and not (column // 10).between(1900, 2100).all():
        return "a spreadsheet's dates"  # It counts days from 1900, so these are 1954 to 2050.
    for name, digits, highest in COUNTS:
        year, count = divmod(column, 10**digits)
        if year.between(1900, 2100).all() and count.between(1, highest).all():
            return f"a year and its {name}"
    return None


def _text(column: pd.Series) -> pd.Series:
    """A column of whole numbers becomes floats once it has a gap."""
    text = column.map(str)
    return text.str.removesuffix(".0") if text.str.fullmatch(r"\d+\.0").all() else text


def parse(column: pd.Series, date_format: str | None) -> tuple[pd.Series, str | None]:
    """The dates, in UTC if they had a zone, and the one format that fits them all."""
    if isinstance(column.iloc[0], pd.Period):
        column = column.map(lambda cell: getattr(cell, "start_time", cell))
    text = _text(column)
    given = None if isinstance(column.iloc[0], date) else date_format
    forms = [only] if (only := given or _form_as_numbers(column)) else _formats(text.iloc[0])
    readings = {form: _read(text, form) for form in forms}
    form = min(readings, key=lambda form: readings[form].isna().sum())
    dates = readings[form]
    if dates.isna().any():
        row = dates.isna().idxmax()
        raise ValueError(
            f"Row {row} of column {column.name!r} has {text[row]!r}, which is not a date of the "
            f"form {form}. Correct it, or give the form with --date-format."
        )
    for other, rival in readings.items():
        if rival.notna().all() and (rival != dates).any():
            row = (rival != dates).idxmax()
            raise ValueError(
                f"The dates in column {column.name!r} can be read in two ways: {text[row]!r} in row"
                f" {row} is {dates[row].date()} or {rival[row].date()}. Give --date-format '{form}'"
                f" or --date-format '{other}'."
            )
    if not given:
        _require_months(dates, text, form)
    if "%y" in form and not given and dates.max() > pd.Timestamp.now():
        raise ValueError(
            f"Column {column.name!r} has two-digit years, and {text[dates.idxmax()]!r} would be in"
            f" {dates.max().year}. Write four digits, or give --date-format '{form}' if that is"
            " right."
        )
    return dates, None if form in (ISO, QUARTERS) else form


def as_number(column: pd.Series) -> np.ndarray:
    if not pd.api.types.is_datetime64_any_dtype(column):
        return column.to_numpy(float)
    return 1970 + (column.to_numpy() - EPOCH) / np.timedelta64(1, "D") * DAY


def as_dates(years: np.ndarray) -> np.ndarray:
    return EPOCH + np.round((np.asarray(years) - 1970) / DAY * 86_400_000).astype("timedelta64[ms]")


def duration(name: str, given: str | float, years: np.ndarray | None) -> float:
    """A length along x. `years` is x if x is dates: then "year" or "7 days" will do, and a bare
    number counts time steps (12 for monthly data), unless it is 1 or less, which means years."""
    match = re.fullmatch(r"\s*([\d.]+(?:e[+-]?\d+)?)?\s*([a-z]*?)(?:s|ly)?\s*", str(given).lower())
    count, unit = match.groups() if match else (None, None)
    units = [
        size for word, size in UNITS.items() if unit and word.startswith(unit.replace("dai", "day"))
    ]
    if not (count or unit) or (unit and (years is None or not units)) or not float(count or 1) > 0:
        forms = (
            "a number in the units of x"
            if years is None
            else "'year', 'week', '6 months' or the like"
        )
        raise ValueError(f"{name} is {given!r}: give {forms}, above 0.")
    if unit or years is None or float(count or 1) <= 1:
        return float(count or 1) * (units[0] if unit else 1)
    step = float(np.median(np.diff(np.unique(years))))
    return float(count or 1) * next(
        (size for size in UNITS.values() if abs(step / size - 1) < 0.1), step
    )


def _formats(first: str) -> list[str]:
    if clock := re.fullmatch(r"(?i)(.+?)(,? +)\d\d?:\d\d(:\d\d)?( ?)[AP]M", first):
        day, gap, seconds, space = clock.groups()
        time = f"{gap}%I:%M{':%S' if seconds else ''}{space}%p"
        return [form.replace(ISO, f"%Y{day[4:5]}%m{day[4:5]}%d") + time for form in _formats(day)]
    if re.fullmatch(r"(?i)\d{4}[- ]?Q[1-4]", first):
        return [QUARTERS]
    if re.match(r"\d{4}([-/.]\d|\d{4}$)", first):
        return [ISO]
    if parts := re.fullmatch(r"(?i)\d{4}([_M])\d\d?(_\d\d?)?", first):
        return [f"%Y{parts[1]}%m{'_%d' * bool(parts[2])}"]
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(first, dayfirst=order) for order in (False, True)]
    # "May" is both a month's name and its abbreviation. Nobody writes month.day.year.
    forms = [g.replace(a, b) for g in guesses if g for a, b in (("%B", "%b"), ("%b", "%B"))]
    return [form for form in dict.fromkeys([*forms, *FORMATS]) if not form.startswith("%m.%d")]


def _with_lost_zeros(text: pd.Series, form: str) -> pd.Series:
    """A date that was held as a number has no 0 at its start, or at the end of its fraction."""
    if form == "%m.%Y":
        return text.str.replace(r"(?<=\.)\d+$", lambda year: year[0].ljust(4, "0"), regex=True)
    if form == "%Y.%m":
        is_unpadded = text.str.contains(r"\.[2-9]$").any()
        return text if is_unpadded else text.str.replace(r"\.1$", ".10", regex=True)
    return text.str.zfill(len(pd.Timestamp(0).strftime(form)))


def _read(text: pd.Series, form: str) -> pd.Series:
    if form == QUARTERS:
        parts = text.str.extract(r"(?i)^(\d{4})[- ]?Q([1-4])$")
        text, form = parts[0] + parts[1].map({"1": "-01", "2": "-04", "3": "-07", "4": "-10"}), ISO
    if form in AS_NUMBERS or re.fullmatch(r"(%[dmyY])+", form):
        text = _with_lost_zeros(text, form)
    text = text.mask(text.isin(["today", "now"]))  # Whatever the format, pandas would read these.
    return pd.to_datetime(text, format=form, errors="coerce", utc=True).dt.tz_localize(None)
