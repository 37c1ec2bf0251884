"""Whether the draws are sound enough for their error bars to mean anything."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims import labels
from bayestwin.comparisons.draws import FEWEST_DRAWS, Draws

# Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021) for R-hat and ESS; Stan's for BFMI.
RHAT, ESS, BFMI = 1.01, 400, 0.3
# Past these, error bars are too unreliable even to show a disagreement.
TRUSTED_RHAT, TRUSTED_ESS = 1.05, 100
HOPELESS_RHAT, HOPELESS_DIVERGENCES = 1.1, 0.1
# Rarer than this, what the sampler misses is too small to move a statistic at any usual resolution.
DIVERGENCES, SATURATIONS = 1e-4, 1e-2


@dataclass(frozen=True)
class Health:
    """`trusted`: the error bars can show a disagreement. `worth_continuing`: more draws of the
    same kind could settle the matter, which they cannot for chains that are stuck, far apart
    or forever diverging."""

    checks: Sequence[Check]
    trusted: bool
    worth_continuing: bool


def is_sound(draws: Draws) -> bool:
    """Whether a sampler's first run is fit to continue. No claim has a say in this."""
    rhat = _mixing(draws, list(draws.posterior)).value or np.inf
    diverging, saturated = (
        np.mean(draws.stats.get(name, 0.0)) for name in ("diverging", "reached_max_treedepth")
    )
    return bool(rhat < TRUSTED_RHAT and diverging <= SATURATIONS and saturated <= SATURATIONS)


def examine(draws: Draws, names: Sequence[str], effective_size: tuple[float, float]) -> Health:
    """Sickness is doubt, not disagreement: it says that the draws cannot tell."""
    mixing = _mixing(draws, names)
    ess = min(effective_size)
    detail = "at least {:,.0f} for every mean and {:,.0f} for every variance".format(
        *effective_size
    )
    checks = [
        mixing,
        _judge("ESS", ess, ESS, ess >= ESS, detail, "Draw more, or improve the mixing"),
        _rate(
            draws,
            "divergences",
            "diverging",
            DIVERGENCES,
            "The sampler cannot reach part of the posterior: reparametrise, or take smaller steps",
        ),
        _rate(
            draws,
            "tree depth",
            "reached_max_treedepth",
            SATURATIONS,
            "Trajectories are being cut short: rescale or reparametrise the model",
        ),
        _energy(draws),
    ]
    rhat = mixing.value or np.inf
    diverging = np.mean(draws.stats.get("diverging", 0.0))
    hopeful = bool(rhat < HOPELESS_RHAT and diverging < HOPELESS_DIVERGENCES)
    return Health(checks, rhat < TRUSTED_RHAT and ess >= TRUSTED_ESS, hopeful)


def has_copies(values: Array) -> bool:
    """Whether two chains of (chain, draw, number) end alike. Discrete ones need long to tell."""
    ends = values[:, -FEWEST_DRAWS:] if (values[0] % 1).any() else values
    return len({chain.tobytes() for chain in ends}) < len(values)


def _mixing(draws: Draws, names: Sequence[str]) -> Check:
    few = draws.thinned(1000)
    values = few.flat(names)
    titles = [label for name in names for label in labels(name, few.posterior[name].shape[2:])]
    spans = np.ptp(values, axis=1)
    # A coordinate may be fixed by the model. A chain in which none moves is stuck.
    moving = spans.max(axis=0) > 1e-12 * np.abs(values).max(axis=(0, 1))
    # A discrete one may well keep to one value for a whole chain.
    watched = moving & (values != values.round()).any(axis=(0, 1))
    if not moving.any() or not spans[:, watched].all() or not spans.any(axis=1).all():
        stuck = (spans == 0) & (watched | ~spans.any(axis=1, keepdims=True))
        chain, index = np.argwhere(stuck)[0] if stuck.any() else (0, 0)
        detail = (
            f"chain {chain} is stuck: {titles[index]} never moves from "
            f"{values[chain, 0, index]:.4g}. Check its starting point and step size"
        )
        return Check("R-hat", "health", "doubt", detail)
    values = values[..., moving]
    if has_copies(values):
        detail = "some chains are copies of one another. Give each chain its own seed"
        return Check("R-hat", "health", "doubt", detail)
    if len(values) == 1:
        values = values[0, values.shape[1] % 2 :].reshape(2, -1, values.shape[2])
    rhat = array_stats.rhat(values, chain_axis=0, draw_axis=1)
    rhat = np.nan_to_num(np.where(watched[moving], rhat, np.fmax(rhat, 1)), nan=1e9)
    worst = titles[np.flatnonzero(moving)[rhat.argmax()]]
    remedy = "The chains have not mixed: run them longer, or look for a second mode"
    detail = f"at most {rhat.max():.3f}, for {worst}"
    return _judge("R-hat", rhat.max(), RHAT, rhat.max() <= RHAT, detail, remedy)


def _rate(draws: Draws, name: str, statistic: str, limit: float, remedy: str) -> Check:
    if statistic not in draws.stats:
        return Check(name, "health", "skipped", f"the draws do not record {statistic!r}")
    flags = draws.stats[statistic].astype(bool)
    what = "diverged" if statistic == "diverging" else "hit the limit"
    detail = f"{flags.sum():,} of {flags.size:,} transitions {what}"
    return _judge(name, flags.mean(), limit, flags.mean() <= limit, detail, remedy)


def _energy(draws: Draws) -> Check:
    if "energy" not in draws.stats:
        return Check("BFMI", "health", "skipped", "the draws do not record 'energy'")
    energy: Array = draws.stats["energy"]
    with np.errstate(all="ignore"):
        bfmi = float(((np.diff(energy) ** 2).mean(axis=1) / energy.var(axis=1)).min())
    remedy = "The sampler moves slowly between energy levels: reparametrise heavy tails or funnels"
    return _judge("BFMI", bfmi, BFMI, bfmi >= BFMI, f"at least {bfmi:.2f} in every chain", remedy)


def _judge(name: str, value: float, limit: float, sound: bool, detail: str, remedy: str) -> Check:
    if sound:
        return Check(name, "health", "pass", detail, float(value), limit)
    return Check(
        name, "health", "doubt", f"{detail} (the limit is {limit:g}). {remedy}", float(value), limit
    )
