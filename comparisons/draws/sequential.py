"""Sampling in rounds until the run is long enough, in bounded time and memory."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayestwin.comparisons.backends.sampling import CHAINS
from bayestwin.comparisons.draws.chains import Draws, join
from bayestwin.comparisons.draws.resolution import MARGIN
from bayestwin.comparisons.draws.sampler import PILOT, Sampler
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.settings import Settings

# In numbers stored. Each draw also carries about this many of the sampler's own statistics.
LARGEST_ROUND, MOST_KEPT, OVERHEAD = 8_000_000, 20_000_000, 20
# Draws for a wrong claim will serve for its repair, whose own τ is not yet known.
MARGIN_FOR_REPAIR = 1.8
# Tested again as one run, the same draws give a resolution that differs by about this fraction.
SLACK = 0.07


def continued(
    sampler: Sampler,
    test: MomentTest,
    settings: Settings,
    for_repair: bool,
    progress: Callable[[str], None],
) -> tuple[Draws, Draws, bool]:
    """Draw until the resolution is reached or the time is up, whatever the draws show. `test` has
    had the pilot, and gets every draw. Returns the first draws, as many as can be kept; the
    statistics of them all; and whether the time ran out."""
    kept, flags, late, pace = [sampler.pilot], [Draws({}, sampler.pilot.stats)], False, np.inf
    width = OVERHEAD + sum(values[0, 0].size for values in sampler.pilot.posterior.values())
    if for_repair:
        settings = _no_finer_than_default(settings)
    while not late:
        count, needed = test.tally.count, test.draws_needed(settings)
        planned = (MARGIN_FOR_REPAIR if for_repair else MARGIN) * needed
        # Far past the length needed, what is in the way is the claim's own error.
        reached = test.reached(settings, SLACK)
        if count > 0.95 * planned and (for_repair or reached or count > 2 * needed):
            break
        # Each round pays for a warm-up, so none is small.
        wanted = min(max(planned - count, count / 8), LARGEST_ROUND / width)
        if not sampler.method.interruptible:
            wanted = min(wanted, 0.8 * (sampler.deadline - time.monotonic()) * pace, 8 * count)
        progress(f"sampling, {count:,} of about {max(planned, count):,.0f} draws")
        length, began = max(int(wanted / CHAINS), PILOT), time.monotonic()
        try:
            draws = sampler(length)
        except TimeoutError:
            late = True
            break
        pace, late = CHAINS * length / (time.monotonic() - began), draws.shape[1] < length
        test.add(draws)
        flags.append(Draws({}, draws.stats))
        if test.tally.count * width <= MOST_KEPT:
            kept.append(draws)
    return join(kept), join(flags), late


def _no_finer_than_default(settings: Settings) -> Settings:
    default = Settings()
    return replace(
        settings,
        mean_resolution=max(settings.mean_resolution, default.mean_resolution),
        variance_resolution=max(settings.variance_resolution, default.variance_resolution),
    )
