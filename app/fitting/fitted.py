"""Cases made from a user's own data, through the same twins as the built-in ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.analytic.normals import Normals
from bayestwin.analytic.predictions import LeaveOneOut
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check, Status
from bayestwin.comparisons.exhibits import Exhibit

# The function at each input, and a new observation of it.
Predict = Callable[[Array], tuple[Normals, Normals]]
TAILS = (0.025, 0.975)


@dataclass(frozen=True)
class Observations:
    """`x` has a column for each input. `shown` turns the first back into dates, if it was.
    `dated` names the inputs that were dates. If `log`, `y` is the log of the column `y_name`."""

    x: Array
    y: Array
    x_names: Sequence[str]
    y_name: str
    row_numbers: Array
    shown: Callable[[Array], np.ndarray] = np.asarray
    dated: Sequence[str] = ()
    log: bool = False

    @property
    def y_label(self) -> str:
        return f"log {self.y_name}" if self.log else self.y_name


@dataclass(frozen=True)
class Fitted:
    """An exact fit, in the units of the observations.

    `coefficients` are those of 1 and of the raw inputs' powers. `choices` says what was chosen and
    how; `values` has the numbers. `case` builds the twin, to be compared at the given inputs, only
    when it is needed. It is `noiseless` if the evidence drove the noise to the end of its range.
    `coverage` estimates how often 95% intervals at some inputs would hold a new observation, if
    what was estimated is taken as known. Otherwise, `integrated` says in words what the intervals
    allow for, and a prediction is a mixture with so many `components`. An `exact_fit` left no
    residual, and so nothing to integrate over.
    """

    title: str
    predict: Predict
    coefficients: Normals
    leave_one_out: LeaveOneOut
    log_evidence: float
    choices: Sequence[str]
    values: Mapping[str, Any]
    case: Callable[[Array], Case]
    noiseless: bool
    coverage: Callable[[Array], float] | None
    exhibits: Sequence[Exhibit] = ()
    integrated: Sequence[str] = ()
    components: int = 1
    exact_fit: bool = False


def delivered(predict: Predict, x: Array, checked: Gaussian, noise_variance: float) -> Check:
    """The table of predictions takes a faster route than the joint predictive that NUTS checks."""
    (latent, noisy), unit = predict(x), np.hypot(checked.sd, noise_variance**0.5)
    gaps = [each.mean() - checked.mean for each in (latent, noisy)]
    gap = float(np.abs([*gaps, latent.std() - checked.sd, noisy.std() - unit] / unit).max())
    limit = float(10 * (checked.error + EPSILON**0.5 + EPSILON * np.abs(checked.mean / unit).max()))
    detail = f"within {gap:.1e} sd of the predictive checked above; round-off allows {limit:.1e}"
    status: Status = "pass" if gap <= limit else "fail"
    return Check("table of predictions", "identity", status, detail, gap, limit)


def plug_in_coverage(spare_rows: float, variance_ratio: float = 1.0) -> float:
    """The chance that Student's t is within 1.96, for an sd that was estimated from `spare_rows`,
    and whose square should be `variance_ratio` times as large."""
    limit = special.ndtri(TAILS[1]) / variance_ratio**0.5
    return float(2 * special.stdtr(max(spare_rows, 1), limit) - 1)


def places(data: Observations, x: Array) -> dict[str, list[str]]:
    """Where the rows of the twin's variables are."""
    first = np.asarray(data.shown(x[:, 0]))
    dated = first.dtype.kind == "M"
    cells = [[f"{value:.8g}" for value in row] for row in x]
    for row, moment in zip(cells, first, strict=True):
        row[0] = str(moment.astype("M8[s]")).removesuffix("T00:00:00") if dated else row[0]
    rows = [", ".join(map(" ".join, zip(data.x_names, row, strict=True))) for row in cells]
    rows = [f"{row} (in logs)" for row in rows] if data.log else rows
    return {"f": rows, "y_new": rows}


def label(name: str) -> str:
    return name.capitalize().replace("_", " ")


def choice(name: str, value: str, given: bool, at_limit: bool = False) -> str:
    how = "as given" if given else "chosen by maximising the evidence"
    edge = ", at the edge of the range searched" if at_limit else ""
    return f"{label(name)}: {value}, {how}{edge}."
