"""Sampling in rounds until the run is long enough, in bounded time and memory."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backend.samplers import CHAINS, Request, Sampler
from bayestwin.comparisons.draws import Draws, join
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.settings import Settings

PILOT = 1000
# In numbers stored. Each draw also carries about this many of the sampler's own statistics.
LARGEST_ROUND, MOST_KEPT, OVERHEAD = 8_000_000, 20_000_000, 20


class SequentialRun:
    """A pilot run, and the runs that continue it. Every draw is tested; the first are kept."""

    def __init__(
        self, sampler: Sampler, check: MomentTest, rng: np.random.Generator, seconds: float
    ) -> None:
        self._sampler, self._check, self._rng = sampler, check, rng
        self._deadline = time.monotonic() + seconds
        self._kept: list[Draws] = []
        self._flags: list[dict[str, Array]] = []
        self.timed_out = self._careful = False
        self.pilot = self._run(PILOT)

    @property
    def draws(self) -> Draws:
        self._kept = [join(self._kept)]  # Lets the separate rounds' memory go.
        return self._kept[0]

    @property
    def flags(self) -> dict[str, Array]:
        """Divergences and saturated trees, in every round whether kept or not."""
        return {name: np.hstack([each[name] for each in self._flags]) for name in self._flags[0]}

    def complete(self, settings: Settings, progress: Callable[[str], None]) -> None:
        """Draw until the resolution is reached or the time is up, whatever the draws show."""
        check = self._check
        width = OVERHEAD + sum(values[0, 0].size for values in self.pilot.posterior.values())
        planned = check.draws_needed(settings, self.pilot)
        while not self.timed_out:
            count = check.tally.count
            if count >= planned:
                # Far past the length needed, what is in the way is the claim's own error.
                if check.reached(settings) or count > 2 * check.draws_needed(settings):
                    return
                planned = check.draws_needed(settings)
            # Each round pays for a warm-up, so aim a little long and never take a small step.
            wanted = min(max(1.1 * planned - count, count / 8), LARGEST_ROUND / width)
            # PyMC runs one chain after another, and so can save nothing from a run cut short.
            if settings.sampler == "pymc":
                wanted = min(wanted, 0.8 * (self._deadline - time.monotonic()) * self._pace)
            progress(f"sampling, {count:,} of about {max(planned, count):,} draws")
            try:
                self._run(max(int(wanted / CHAINS), PILOT), width)
            except TimeoutError:
                self.timed_out = True
            # The pilot's estimate was rough. Past this length, the tally's own is better.
            if check.tally.batches >= 200:
                planned = min(planned, check.draws_needed(settings))

    def _run(self, count: int, width: int = 0) -> Draws:
        began = time.monotonic()
        seed = int(self._rng.integers(2**31))
        draws = self._sampler(Request(count, seed, None, self._deadline - began, self._careful))
        # Divergent runs stay in the test, and count against its health. Later ones step finer.
        self._careful |= bool(draws.stats["diverging"].any())
        self.timed_out = draws.shape[1] < count
        self._check.add(draws)
        self._flags.append({k: v for k, v in draws.stats.items() if k != "energy"})
        self._pace = CHAINS * count / (time.monotonic() - began)
        if self._check.tally.count * width <= MOST_KEPT:
            self._kept.append(draws)
        return draws


def no_finer_than_default(settings: Settings) -> Settings:
    default = Settings()
    return replace(
        settings,
        mean_resolution=max(settings.mean_resolution, default.mean_resolution),
        variance_resolution=max(settings.variance_resolution, default.variance_resolution),
    )
