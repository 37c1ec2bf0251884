"""Dependence among given draws that their order hides, and that would shrink their error bars."""

from collections.abc import Sequence

import numpy as np
from arviz_stats.base import array_stats
from scipy import signal, stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.checks import Check, Status
from bayestwin.comparisons.claims.protocol import rounding
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.health import has_copies
from bayestwin.comparisons.findings.health import Weights

MOST_WALKERS, MOST_SCANNED = 4096, 100_000
# Past this Pareto shape, weights have no variance (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).
PARETO_SHAPE = 0.5


def refuse_interleaved(draws: Draws, names: Sequence[str]) -> None:
    """Interleaved walkers resemble the draw one ensemble back, and not their neighbours."""
    values = draws.flat(names)
    series = stats.rankdata(values[..., 0].ravel()[:MOST_SCANNED])
    series -= series.mean()
    if len(series) < 200 or not series.any():
        return
    lags = min(MOST_WALKERS, len(series) // 8)
    acf = signal.correlate(series, series, method="fft")[len(series) - 1 :][:lags] / (
        series @ series
    )
    spikes = acf[3:-1] - np.maximum.reduce([acf[2:-2], acf[4:], np.full(lags - 4, abs(acf[1]))])
    if spikes.max() > 0.03 + 7 / len(series) ** 0.5:
        walkers = 3 + int(np.argmax(spikes > spikes.max() / 2))
        if walkers < 4 or acf[1:walkers].std() > spikes.max() / 4:  # It swings, as HMC can.
            return
        if walkers == draws.shape[1]:
            layout, remedy = "(draw, walker), as emcee's get_chain() is", "values.swapaxes(0, 1)"
        else:
            layout = f"{walkers} walkers interleaved, as emcee's flat=True is"
            remedy = f"values.reshape(-1, {walkers}, ...).swapaxes(0, 1)"
        raise ValueError(
            f"The draws of {names[0]!r} are laid out as {layout}. They are read as (chain, draw, "
            f"...), so pass {remedy}."
        )


def with_repeats_together(draws: Draws, names: Sequence[str]) -> Draws:
    """Resampling repeats particles. Side by side, the repeats count once in every error bar."""
    values = draws.flat(names)
    rows = values.reshape(-1, values.shape[2])
    half, rng = rounding(rows[:200]).max(axis=0), np.random.default_rng(0)
    # Whole numbers, and numbers against a bound of 0 or 1, repeat without being one particle.
    telling = (np.abs(rows - rows.round()) > 1e-9 + np.minimum(1e3 * half, 1e-3)).any(axis=1)
    keys = np.where(telling, (rows * rng.uniform(1, 2, rows.shape[1])).sum(axis=1), np.nan)
    _, group, counts = np.unique(keys, return_inverse=True, return_counts=True, equal_nan=False)
    scattered = ((np.diff(group) != 0).sum() + 1 - len(counts)) / len(rows)
    with np.errstate(all="ignore"):
        by_chance = len(rows) * np.prod(np.fmin(half / rows.std(axis=0), 1))
    if scattered <= 1e-3 + by_chance or has_copies(values):
        return draws
    # Each goes where a random one of its copies was, so that heavy ones do not all come first.
    shuffled, place = rng.permutation(len(rows)), np.empty(len(counts))
    place[group[shuffled]] = shuffled
    return draws.reordered(np.argsort(place[group], kind="stable"))


def resampled(draws: Draws, log_weights: object) -> tuple[Draws, Check]:
    """Each draw repeated in proportion to its weight, and whether the weights allow that."""
    given = np.atleast_2d(np.asarray(log_weights, dtype=float))
    if given.shape != draws.shape:
        raise ValueError(
            f"log_weights has shape {given.shape}: give one for each draw, as {draws.shape}."
        )
    if not np.isfinite(given.max()):
        raise ValueError("log_weights contains NaN or +∞, or no finite value. Give real numbers.")
    weights = np.exp(given - given.max()).ravel()
    marks = (np.arange(len(weights)) + np.random.default_rng(0).random()) / len(weights)
    rows = np.searchsorted(weights.cumsum() / weights.sum(), marks).clip(max=len(weights) - 1)
    shape, worth = _pareto_shape(weights), weights.sum() ** 2 / (weights @ weights)
    status: Status = "doubt" if shape > PARETO_SHAPE else "pass"
    check = Check.of("health", status, Weights(worth), shape, PARETO_SHAPE)
    return draws.reordered(rows), check


def _pareto_shape(weights: Array) -> float:
    tail = np.sort(weights)[-int(min(len(weights) / 5, 3 * len(weights) ** 0.5)) - 1 :]
    excess = tail[tail > tail[0]] - tail[0]
    # A tail that is nearly level is bounded, whatever its shape.
    if len(excess) < 5 or tail[-1] < 2 * tail[0]:
        return 0.0 if tail[0] else np.inf
    return float(array_stats.pareto_khat(weights[None], 0, 1, r_eff=1.0, tail="right"))
