"""A trace's posterior predictive draws, each against the parameters that it was drawn for.

Given those parameters, the user's draw and a new one of ours are exchangeable. So any statistic of
one, less the same of the other, is as likely to be positive as negative, whatever the chains'
autocorrelation. A sum of such differences over the root of their squares has a tail at most 3.2
times a normal's (Bentkus and Dzindzalieva, 2015).
"""

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import Predicts
from bayestwin.comparisons.backends.protocol import MOST_HELD, Values
from bayestwin.comparisons.checks import Check, Status
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.claims.protocol import rounding
from bayestwin.comparisons.findings.trace import ImpossiblePredictions, Predictions

OVER_NORMAL = 3.2
# Draws are taken at random, as many as memory allows but at least this many.
FEWEST = 200
# Log densities that differ by less than this are tied.
TIED = 1e-9
# A larger difference counts as this much, so that a few do not drown the rest.
FAR = 4
# A draw is all but impossible if a vague density's log is higher at it by this much.
UNLIKELY = 1000


@np.errstate(all="ignore")
def against_parameters(
    model: Predicts,
    name: str,
    predicted: Values,
    points: Values,
    rate: float,
    rng: np.random.Generator,
) -> Check:
    """`predicted` has draws of observed variables, with a row for each of the `points`."""
    title, count = f"posterior_predictive of {name}", len(predicted[name])
    step = max(MOST_HELD // predicted[name][0].size, FEWEST)
    impossible = sum(
        _impossible(model, name, *_rows(slice(first, first + step), predicted, points))
        for first in range(0, count, step)
    )
    if impossible:
        return Check.of(
            "draws", "fail", ImpossiblePredictions(title, impossible, count), cause="sampler"
        )
    predicted, points = _rows(rng.permutation(count)[:step], predicted, points)
    ours, third = (model.predicted(name, points, predicted, rng) for _ in range(2))
    theirs = predicted[name]
    log_theirs, log_ours = (
        model.log_likelihood(name, points, {**predicted, name: x}) for x in (theirs, ours)
    )
    together = [np.abs(_signs(x - third).sum(axis=1, keepdims=True)) for x in (theirs, ours)]
    falls = np.where(np.abs(log_ours - log_theirs) > TIED, log_ours - log_theirs, 0)
    differences = {
        "level": (_signs(theirs - ours), theirs.shape[1:]),
        "spread": (falls.clip(-FAR, FAR).reshape(len(falls), -1), falls.shape[1:]),
        "dependence": (together[0] - together[1], ()),
    }
    tests: list[tuple[float, str, str]] = []
    for kind, (each, shape) in differences.items():
        columns = np.column_stack([each.sum(axis=1), each]) if each.shape[1] > 1 else each
        sizes = columns.sum(axis=0) / np.sqrt(np.maximum((columns**2).sum(axis=0), 1))
        titles = [name, *labels(name, shape)][: len(sizes)]
        tests += zip(sizes, [kind] * len(sizes), titles, strict=True)
    size, kind, label = max(tests, key=lambda test: abs(test[0]))
    limit = float(stats.norm.isf(rate / (2 * OVER_NORMAL * len(tests))))
    status: Status = "pass" if abs(size) <= limit else "fail"
    finding = Predictions(title, kind, label, bool(size > 0), len(theirs), len(tests))
    return Check.of("draws", status, finding, float(abs(size)), limit, "sampler")


def _impossible(model: Predicts, name: str, predicted: Values, points: Values) -> int:
    """How many draws stay impossible when they are moved either way by their rounding."""

    def is_impossible(values: Array) -> np.ndarray:
        log_densities = model.log_likelihood(name, points, {**predicted, name: values})
        log_densities = log_densities.reshape(len(values), -1)
        # By Markov's inequality, a right draw is e^k times likelier under any other density with
        # probability at most e^−k. The other here is 1 / 2(1 + |x|)² for each number.
        other = -(np.log(2) + 2 * np.log1p(np.abs(values))).reshape(len(values), -1)
        if other.shape != log_densities.shape:
            other = other.sum(axis=1, keepdims=True)
        return ~(log_densities > other - UNLIKELY)

    own = predicted[name]
    suspect = is_impossible(own)
    if suspect.any() and (np.nan_to_num(own) % 1).any():
        step = np.nan_to_num(rounding(np.nan_to_num(own))) + 1e-6 * np.abs(own) + 1e-300
        suspect &= is_impossible(own - step) & is_impossible(own + step)
    return int((suspect.any(axis=1) | np.isnan(own).reshape(len(own), -1).any(axis=1)).sum())


def _rows(rows: slice | np.ndarray, predicted: Values, points: Values) -> tuple[Values, Values]:
    return {k: x[rows] for k, x in predicted.items()}, {k: x[rows] for k, x in points.items()}


def _signs(differences: Array) -> Array:
    return np.nan_to_num(np.sign(differences)).reshape(len(differences), -1)
