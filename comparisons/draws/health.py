"""Whether the draws are sound enough for their error bars to mean anything."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.checks import Check, Finding, Status
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.draws.chains import FEWEST_DRAWS, Draws
from bayestwin.comparisons.findings.health import (
    CopiedChains,
    Divergences,
    DivergencesUnrecorded,
    EffectiveSize,
    Energy,
    EnergyUnrecorded,
    LargestRhat,
    StuckChain,
    TreeDepth,
    TreeDepthUnrecorded,
)

# Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021) for R-hat and ESS; Stan's for BFMI.
RHAT, ESS, BFMI = 1.01, 400, 0.3
# Past these, error bars are too unreliable even to show a disagreement.
TRUSTED_RHAT, TRUSTED_ESS = 1.05, 100
HOPELESS_RHAT, HOPELESS_DIVERGENCES = 1.1, 0.1
# Rarer than this, what the sampler misses is too small to move a statistic at any usual resolution.
DIVERGENCES, SATURATIONS = 1e-4, 1e-2
# The same for draws that are compared with a reference at the coarsest resolution. This share of
# the mass, lost three sd out, would move a mean by 0.015 sd and a variance by 4%.
COARSE_DIVERGENCES = 5e-3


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


def examine(
    draws: Draws, names: Sequence[str], effective_size: tuple[float, float], is_coarse: bool = False
) -> Health:
    """Sickness is doubt, not disagreement: it says that the draws cannot tell."""
    mixing = _mixing(draws, names)
    ess = min(effective_size)
    sizes = EffectiveSize(*effective_size)
    checks = [
        mixing,
        _judge(sizes, ess, ESS, ess >= ESS),
        _share(draws, "diverging", COARSE_DIVERGENCES if is_coarse else DIVERGENCES),
        _share(draws, "reached_max_treedepth", SATURATIONS),
        _energy(draws),
    ]
    rhat = mixing.value or np.inf
    diverging = np.mean(draws.stats.get("diverging", 0.0))
    hopeful = bool(rhat < HOPELESS_RHAT and diverging < HOPELESS_DIVERGENCES)
    return Health(checks, is_trusted(rhat, ess), hopeful)


def is_trusted(rhat: float | None, ess: float | None) -> bool:
    """Whether error bars are reliable enough to show a disagreement."""
    return (rhat or np.inf) < TRUSTED_RHAT and (ess or 0) >= TRUSTED_ESS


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
        finding = StuckChain(int(chain), titles[index], values[chain, 0, index])
        return Check.of("health", "doubt", finding)
    values = values[..., moving]
    if has_copies(values):
        return Check.of("health", "doubt", CopiedChains())
    if len(values) == 1:
        values = values[0, values.shape[1] % 2 :].reshape(2, -1, values.shape[2])
    rhat = array_stats.rhat(values, chain_axis=0, draw_axis=1)
    rhat = np.nan_to_num(np.where(watched[moving], rhat, np.fmax(rhat, 1)), nan=1e9)
    worst = titles[np.flatnonzero(moving)[rhat.argmax()]]
    return _judge(LargestRhat(worst), rhat.max(), RHAT, rhat.max() <= RHAT)


def _share(draws: Draws, statistic: str, limit: float) -> Check:
    """Of the transitions that diverged, or that reached the greatest depth."""
    is_divergences = statistic == "diverging"
    if statistic not in draws.stats:
        unrecorded = DivergencesUnrecorded if is_divergences else TreeDepthUnrecorded
        return Check.of("health", "skipped", unrecorded(statistic))
    flags = draws.stats[statistic].astype(bool)
    finding = (Divergences if is_divergences else TreeDepth)(int(flags.sum()), flags.size)
    return _judge(finding, flags.mean(), limit, flags.mean() <= limit)


def _energy(draws: Draws) -> Check:
    if "energy" not in draws.stats:
        return Check.of("health", "skipped", EnergyUnrecorded("energy"))
    energy: Array = draws.stats["energy"]
    with np.errstate(all="ignore"):
        bfmi = float(((np.diff(energy) ** 2).mean(axis=1) / energy.var(axis=1)).min())
    return _judge(Energy(), bfmi, BFMI, bfmi >= BFMI)


def _judge(finding: Finding, value: float, limit: float, sound: bool) -> Check:
    status: Status = "pass" if sound else "doubt"
    return Check.of("health", status, finding, float(value), limit)
