"""Sampling in rounds until the run is long enough, in bounded time and memory."""

import time
from dataclasses import replace

import numpy as np

from bayestwin.comparisons.backends.sampling import CHAINS
from bayestwin.comparisons.draws.chains import Draws, join
from bayestwin.comparisons.draws.planning import AHEAD, further_draws
from bayestwin.comparisons.draws.sampler import PILOT, Sampler
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.settings import CHECK, Progress, Settings

# In numbers stored. Each draw also carries about this many of the sampler's own statistics.
LARGEST_ROUND, MOST_KEPT, OVERHEAD = 8_000_000, 20_000_000, 20
# Tested again as one run, the same draws give a resolution that differs by about this fraction.
SLACK = 0.07


def continued(
    sampler: Sampler,
    test: MomentTest,
    settings: Settings,
    for_repair: bool,
    progress: Progress,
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
        if for_repair:  # The draws will serve for the next claim.
            more = further_draws(count, AHEAD * needed)
        else:
            more = further_draws(count, needed, test.reached(settings, SLACK))
        if not more:
            break
        wanted = min(more, LARGEST_ROUND / width)
        if not sampler.method.interruptible:
            wanted = min(wanted, 0.8 * (sampler.deadline - time.monotonic()) * pace, 8 * count)
        progress(f"sampling, {count:,} of about {count + more:,} draws")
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
    return replace(
        settings,
        mean_resolution=max(settings.mean_resolution, CHECK.mean_resolution),
        variance_resolution=max(settings.variance_resolution, CHECK.variance_resolution),
    )
