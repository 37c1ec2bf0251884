"""Checks on the numbers that a twin is handed, where a slip would reach both sides alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.analytic.gp import GaussianProcess
from bayestwin.analytic.normals import Normals
from bayestwin.comparisons.catalogue.summaries import worst_of
from bayestwin.comparisons.checks import Check, Status, identity
from bayestwin.models.bases import raw_powers
from bayestwin.models.evidence import Evidence, gp_evidence
from bayestwin.models.preprocessing import baseline, least_squares_baseline

STEP = 1.02
# A difference in log evidence that could be this much round-off confirms nothing.
TOO_WIDE = 0.1
# A climb stops when a step gains 2e-6 a row, or less. A few such steps may be left.
CLIMB_SLACK = 1e-5


def judged(name: str, detail: str, gap: float, limit: float, round_off: float) -> Check:
    """A gap between log densities, which round-off may take past its `limit`."""
    limit += round_off
    status: Status = "fail" if not gap <= limit else "pass" if round_off < TOO_WIDE else "skipped"
    return Check(name, "identity", status, f"{detail}; {limit:.1e} is allowed", gap, limit)


def same_density(name: str, claimed: float, twin: Evidence) -> Check:
    detail = f"claimed {claimed:.8g}, and the twin gives {twin.value:.8g}"
    return judged(
        name, detail, abs(claimed - twin.value), 1e-7 * (1 + abs(claimed)), 2 * twin.error
    )


def left_out(claimed: float, every_row: Evidence, the_rest: Evidence) -> Check:
    """log p(y₁ | the rest) = log p(y) − log p(the rest)."""
    twin = Evidence(every_row.value - the_rest.value, every_row.error + the_rest.error)
    return same_density("leave-one-out density of the first row", claimed, twin)


def rivals(
    evidence: Callable[[Mapping[str, float]], Evidence],
    chosen: Mapping[str, float],
    best: Evidence,
    slack: float,
    edges: Mapping[str, float] | None = None,
    factor: float = STEP,
) -> Iterator[Check]:
    """Neither multiplying nor dividing a `chosen` value by `factor` gains `slack` on the `best`.

    For a value at the end of the range searched, `edges` has the way out of it: 1 or −1.
    """
    for name, value in chosen.items():
        for way in {1, -1} - {(edges or {}).get(name)}:
            rival = evidence({**chosen, name: value * factor**way})
            gain = rival.value - best.value
            detail = f"the twin's log evidence changes by {gain:+.1e}"
            moved = f"{name} {'×' if way > 0 else '÷'} {factor:g}"
            yield judged(moved, detail, gain, slack, best.error + rival.error)


def all_of(name: str, comparisons: Iterable[Check]) -> Check:
    """The worst of the comparisons that round-off allows, if there are any."""
    listed = list(comparisons)
    return worst_of(name, [check for check in listed if check.status != "skipped"] or listed)


def peak(comparisons: Iterable[Check], converged: bool = True) -> Check:
    """A search that says it did not converge has made no claim, and leaves only a doubt."""
    check = all_of("chosen values maximise the evidence", comparisons)
    if converged or check.status != "fail":
        return check
    advice = "The search stopped short: give some of the values, or a simpler kernel"
    return replace(check, status="doubt", detail=f"{check.detail}. {advice}")


def matern_peak(x: Array, y: Array, tuned: GaussianProcess, handed: Mapping[str, object]) -> Check:
    """A Matérn 3/2 process's variance, length scale and noise, all chosen by the evidence."""

    def evidence(values: Mapping[str, float]) -> Evidence:
        return gp_evidence(x, y, {"kind": "matern32", **values}, values["noise_variance"], handed)

    chosen = {**tuned.kernel.parameters, "noise_variance": tuned.noise_variance}
    return peak(rivals(evidence, chosen, evidence(chosen), CLIMB_SLACK * len(y)))


def removed_terms(
    handed: Mapping[str, Any], x: Array, y: Array, x_new: Array, *terms: Any
) -> Check:
    """The trend and season, against the twin's own fit from their degree, period and harmonics."""
    points = np.concatenate([x, x_new])
    own, condition = least_squares_baseline(points, y, *terms)
    # The largest y is among the numbers, since round-off is in proportion to it.
    left, right = (np.append(each, np.abs(y).max()) for each in (baseline(handed, points), own))
    *first, last = ["mean", *["trend"] * bool(terms[0]), *["season"] * bool(terms[1])]
    name = f"{', '.join(first)} and {last}" if first else last
    return identity(f"{name} by least squares", left, right, condition=condition)


@np.errstate(all="ignore")
def coefficients(
    said: Normals, basis: Mapping[str, object], weights: Gaussian, mean: float
) -> Check:
    """The table of coefficients, against the twin's own expansion of the `weights`."""
    matrix = raw_powers(basis)
    own = matrix @ weights.mean + mean * np.eye(len(matrix))[0]
    sd = np.linalg.norm(matrix @ weights.factor, axis=1)
    # The terms cancel, so round-off is in proportion to their sizes and not to their sum.
    size = np.abs(matrix) @ (np.abs(weights.mean) + weights.sd) + np.abs(own)
    gaps = np.array([said.mean() - own, said.std() - sd]) / size
    gaps = gaps[:, np.isfinite(sd) & (size > 1e-150)]
    return identity("table of coefficients", 1 + gaps, 1.0, condition=len(matrix))
