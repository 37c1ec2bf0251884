"""The intercept, slopes and powers of a fit, in the data's own units."""

import numpy as np
import pandas as pd

from bayestwin.comparisons.exhibits import Table
from bayestwin.fitting.fitted import TAILS, Fitted, Observations


@np.errstate(all="ignore")
def table(data: Observations, fitted: Fitted) -> pd.DataFrame:
    coefficients = fitted.coefficients
    degree = (len(coefficients.means) - 1) // len(data.x_names)
    powers = [name + f"^{p}" * (p > 1) for p in range(1, degree + 1) for name in data.x_names]
    columns = {"mean": coefficients.mean(), "sd": coefficients.std()}
    columns |= {"lower_95": coefficients.ppf(TAILS[0]), "upper_95": coefficients.ppf(TAILS[1])}
    return pd.DataFrame(columns, pd.Index(["intercept", *powers], name="term"))


def exhibit(data: Observations, frame: pd.DataFrame, of_process: bool) -> Table:
    what = "The polynomial about which the process varies" if of_process else "The coefficients"
    caption = f"{what}, for {data.y_label}, with the inputs in their own units"
    caption += " and dates as years." if data.dated else "."
    caption += " They are on the log scale." * data.log
    if len(frame) > 1 + len(data.x_names):
        caption += " Powers can all but cancel, so do not predict from these rounded values."
    rows = [list(row) for row in frame.itertuples(name=None)]
    return Table(caption, ["term", "mean", "sd", "2.5%", "97.5%"], rows)


def note(data: Observations, frame: pd.DataFrame) -> list[str]:
    """The slopes of a line, which are few and can be quoted."""
    if len(frame) != 1 + len(data.x_names):
        return []
    return [
        f"Slope of {data.y_label} on {name}: {mean:.6g}{' a year' * (name in data.dated)}, with an"
        f" sd of {sd:.3g}."
        for name, mean, sd, *_ in frame.iloc[1:].itertuples(name=None)
    ]
