"""Cases made from a user's own data, through the same twins as the built-in ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.analytic.predictions import LeaveOneOut, Marginals
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check, Status
from bayestwin.comparisons.exhibits import Exhibit


@dataclass(frozen=True)
class Observations:
    """`x` has a column for each input. `shown` turns the first back into dates, if it was."""

    x: Array
    y: Array
    x_names: Sequence[str]
    y_name: str
    row_numbers: Array
    shown: Callable[[Array], Any] = np.asarray


@dataclass(frozen=True)
class Fitted:
    """An exact fit, in the data's units. `choices` says what was chosen and how; `values` has the
    numbers. `case` builds the twin, to be compared at the given inputs, only when it is needed.
    It is `noiseless` if the evidence drove the noise to the end of its range."""

    title: str
    predict: Callable[[Array, bool], Marginals]
    leave_one_out: LeaveOneOut
    log_evidence: float
    choices: Sequence[str]
    values: Mapping[str, Any]
    case: Callable[[Array], Case]
    noiseless: bool
    exhibits: Sequence[Exhibit] = ()


def delivered(
    predict: Callable[[Array, bool], Marginals], x: Array, checked: Gaussian, noise_variance: float
) -> Check:
    """The table of predictions takes a faster route than the joint predictive that NUTS checks."""
    (mean, latent), (noisy_mean, noisy) = predict(x, False), predict(x, True)
    unit = np.hypot(checked.sd, noise_variance**0.5)
    gaps = [mean - checked.mean, noisy_mean - checked.mean, latent - checked.sd, noisy - unit]
    gap = float(np.abs(gaps / unit).max())
    limit = float(10 * (checked.error + EPSILON**0.5 + EPSILON * np.abs(mean / unit).max()))
    detail = f"within {gap:.1e} sd of the predictive checked above; round-off allows {limit:.1e}"
    status: Status = "pass" if gap <= limit else "fail"
    return Check("table of predictions", "identity", status, detail, gap, limit)


def choice(name: str, value: str, given: bool, at_limit: bool = False) -> str:
    how = "as given" if given else "chosen by maximising the evidence"
    edge = ", at the edge of the range searched" if at_limit else ""
    return f"{name.capitalize().replace('_', ' ')}: {value}, {how}{edge}."
