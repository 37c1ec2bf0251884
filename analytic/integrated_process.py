"""Integrating over a Gaussian process's hyperparameters: where to look, and how long for."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special, stats

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gp import SingularKernelError
from bayestwin.analytic.importance import Bump, by_importance
from bayestwin.analytic.integrated import NOISE, Hierarchy, Integrated, all_known
from bayestwin.analytic.trend_process import Conditioned, TrendProcess
from bayestwin.analytic.tuning import SCOUTING_ROWS, START_SHIFTS

# The step in a log value from which slopes are found: far above round-off, and far below an sd.
NUDGE = 2e-3
# A climb ends when it expects to gain less log density than this. No step is longer than LONGEST.
LEAST_GAIN, LONGEST, MOST_STEPS = 0.01, 2.0, 40
# A peak this far below the highest, in log mass, holds too little to look at.
FAR_BELOW = 12.0
# Data that push the noise variance below this share of its prior median show no noise at all.
# Left to fall, it would stop only where round-off stands in for it.
NO_NOISE = 4e-7
# What importance sampling, and each prediction from its nodes, may cost. See `affordable`.
SAMPLING_WORK, PREDICTING_WORK = 4e8, 4e7


class Peak(NamedTuple):
    """Laplace's approximation at a peak, and the log of the mass under it."""

    bump: Bump
    log_mass: float


def integrate_process(hierarchy: Hierarchy) -> Integrated:
    """The hierarchy's model is a TrendProcess, and its priors are normal. If the data show no
    noise, the result has its variance among the known values."""
    if not hierarchy.priors:
        return all_known(hierarchy)
    peaks, names = _peaks(hierarchy), list(hierarchy.priors)
    if NOISE in names and peaks[0].centre[i := names.index(NOISE)] <= _floors(hierarchy)[i]:
        known = {**hierarchy.known, NOISE: float(np.exp(peaks[0].centre[i]))}
        rest = {name: prior for name, prior in hierarchy.priors.items() if name != NOISE}
        return integrate_process(Hierarchy(hierarchy.model, known, rest))
    rows = len(_model(hierarchy).y)
    evaluations = affordable(SAMPLING_WORK, rows, 8 * (1 + len(names)), 2048)
    return by_importance(hierarchy, peaks, evaluations, affordable(PREDICTING_WORK, rows, 1, 220))


def affordable(work: float, rows: int, fewest: int, most: int) -> int:
    """How many times the model can be evaluated. The unit of `work` is one entry of the kernel's
    matrix. At about 1,500 rows, factorising the matrix costs as much as filling it."""
    return int(np.clip(work / (rows**2 * (1 + rows / 1500)), fewest, most))


def _peaks(hierarchy: Hierarchy) -> list[Bump]:
    """The peaks that matter, the heaviest first. A large table is first explored on some rows."""
    model, starts = _model(hierarchy), _starts(hierarchy)
    if len(model.y) > SCOUTING_ROWS:
        rows = np.random.default_rng(0).permutation(len(model.y))[:SCOUTING_ROWS]
        scout = replace(hierarchy, model=replace(model, x=model.x[rows], y=model.y[rows]))
        # What is a peak for some rows may be singular for all, so the starts stay in reserve.
        best = [peak.bump.centre for peak in _climbs(scout, starts)[:2]]
        peaks = _climbs(hierarchy, np.array(best)) or _climbs(hierarchy, starts)
    else:
        peaks = _climbs(hierarchy, starts)
    if not peaks:
        model.given(hierarchy.setting(starts[0]))  # It is singular there, and this says why.
    peaks = [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - FAR_BELOW]
    shares = special.softmax([peak.log_mass for peak in peaks])
    return [replace(peak.bump, share=share) for peak, share in zip(peaks, shares, strict=True)]


def _starts(hierarchy: Hierarchy) -> Array:
    """The prior's centre, with smoother and rougher functions. A kernel with several parts can
    share the work between them in many ways, so it also gets starts from across the prior."""
    centre, spread = _prior(hierarchy)
    is_length = np.array(["lengthscale" in name for name in hierarchy.priors])
    is_noise = np.array([name == NOISE for name in hierarchy.priors])
    shifts = [a * is_length + b * is_noise for a, b in START_SHIFTS]
    if len(centre) > 3:
        shifts += list(spread * special.ndtri(stats.qmc.Sobol(len(centre), seed=0).random(4)))
    return centre + np.unique(shifts, axis=0)


def _climbs(hierarchy: Hierarchy, starts: Array) -> list[Peak]:
    """The distinct peaks that are reached from the starts, the heaviest first."""
    peaks: list[Peak] = []
    for start in starts:
        with suppress(SingularKernelError):
            peak = _climb(hierarchy, start)
            if all(other.bump.distance(peak.bump.centre[None])[0] > 1 for other in peaks):
                peaks.append(peak)
    return sorted(peaks, key=lambda peak: -peak.log_mass)


def _climb(hierarchy: Hierarchy, theta: Array) -> Peak:
    """Newton's method, with the step halved until it gains."""
    (centre, spread), floors = _prior(hierarchy), _floors(hierarchy)

    def visit(theta: Array) -> tuple[Conditioned, float]:
        fit = _model(hierarchy).given(hierarchy.setting(theta))
        return fit, fit.log_evidence - 0.5 * float((((theta - centre) / spread) ** 2).sum())

    def uphill(step: Array) -> tuple[Array, Conditioned, float] | None:
        for share in 0.5 ** np.arange(6):
            with suppress(SingularKernelError):
                tried = np.maximum(theta + share * step, floors)
                if (found := visit(tried))[1] > log_joint:
                    return tried, *found
        return None

    fit, log_joint = visit(theta)
    for _ in range(MOST_STEPS):
        slope, information = _slope_and_information(hierarchy, theta, fit)
        slope -= (theta - centre) / spread**2
        curvature = information + np.diag(1 / spread**2)
        step, free = np.zeros_like(theta), (theta > floors) | (slope > 0)
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)], slope[free])
        if step @ slope / 2 < LEAST_GAIN:
            break
        if not (moved := uphill(step / max(np.abs(step).max() / LONGEST, 1))):
            break
        theta, fit, log_joint = moved
    # With the curvature as UUᵀ for an upper triangle U, the covariance has the lower factor U⁻ᵀ.
    upper = linalg.cholesky(curvature[::-1, ::-1], lower=True)[::-1, ::-1]
    lower = linalg.solve_triangular(upper, np.eye(len(theta)), trans="T")
    return Peak(Bump(theta, lower), log_joint + float(np.log(np.diag(lower)).sum()))


def _slope_and_information(
    hierarchy: Hierarchy, theta: Array, fit: Conditioned
) -> tuple[Array, Array]:
    """The log evidence's slope, and its average information (Gilmour, Thompson and Cullis, 1995).

    That is ½ JᵀVJ, where J has the slopes of V⁻¹(y − m). It stands in for the curvature: it is
    never negative, and needs no factorisation beyond those for the slope.
    """
    model, size = _model(hierarchy), len(theta)
    slope, columns = np.zeros(size), np.zeros((size, len(model.y) + len(fit.w)))
    for i in range(size):
        for nudge in (NUDGE, -NUDGE):
            with suppress(SingularKernelError):
                near = model.given(hierarchy.setting(theta + nudge * np.eye(size)[i]))
                slope[i] = (near.log_evidence - fit.log_evidence) / nudge
                by_process = (near.coefficients - fit.coefficients) @ fit.lower
                by_weights = (near.w - fit.w) / model.prior_variance**0.5
                columns[i] = np.append(by_process, by_weights) / nudge
                break
    return slope, columns @ columns.T / 2


def _model(hierarchy: Hierarchy) -> TrendProcess:
    assert isinstance(hierarchy.model, TrendProcess)
    return hierarchy.model


def _prior(hierarchy: Hierarchy) -> Array:
    """A row of means, and a row of sds."""
    return np.transpose([prior.args for prior in hierarchy.priors.values()])


def _floors(hierarchy: Hierarchy) -> Array:
    is_noise = [name == NOISE for name in hierarchy.priors]
    return np.where(is_noise, _prior(hierarchy)[0] + np.log(NO_NOISE), -np.inf)
