"""Each model's posterior of the shared variables: derived if it can be, and otherwise sampled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.sampling import CHAINS
from bayestwin.comparisons.checks import Check, Finding, doubted
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.claims.parsing import MAX_DIMENSION
from bayestwin.comparisons.density.difference import FLOOR, judged
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.derivation.against import OVER_ERROR
from bayestwin.comparisons.derivation.exact import QUICK, Exact
from bayestwin.comparisons.derivation.refusals import NoExactRoute
from bayestwin.comparisons.draws.chains import Draws, join
from bayestwin.comparisons.draws.health import examine
from bayestwin.comparisons.draws.judge import missed_mode
from bayestwin.comparisons.draws.moments import batch_means, mixing_times
from bayestwin.comparisons.draws.sampler import PILOT, NoSampler, Sampler
from bayestwin.comparisons.draws.sequential import LARGEST_ROUND
from bayestwin.comparisons.draws.two_samples import TwoSamples
from bayestwin.comparisons.findings.equivalence import DerivedMoments, SamplingForbidden, of_model
from bayestwin.comparisons.findings.health import TimeUp
from bayestwin.comparisons.settings import Progress, Settings
from bayestwin.comparisons.studies.equivalence.sides import Side

# A derivation may take a few seconds. Its draws are used if each costs less than this, in numbers
# computed, which is about what NUTS pays for an effective draw.
DERIVING_WORK, COSTLIEST_DRAW = 5 * QUICK, 1e6
# No draws are kept of a variable with more numbers than this, such as a mean for each row.
MOST_DRAWN = 5000


class Undefined(ValueError):
    """A shared variable has no value at some draws."""


@dataclass(frozen=True)
class Moments:
    """Of each shared number, with their errors. `draws` are a few, as (draw, number)."""

    labels: Sequence[str]
    mean: Array
    sd: Array
    mean_error: Array
    sd_error: Array
    draws: Array


class Posterior:
    """Nothing is derived or sampled until it is asked for. Unless it `may_sample`, only a
    derivation is tried. Where there are no draws to be had, `obstacle` says why."""

    def __init__(
        self, side: Side, settings: Settings, may_sample: bool, rng: np.random.Generator
    ) -> None:
        self.side, self._settings, self._may_sample, self._rng = side, settings, may_sample, rng
        self.obstacle: Finding = SamplingForbidden()
        self._rounds: list[Draws] = []

    @cached_property
    def sizes(self) -> dict[str, int]:
        """How many numbers each shared variable has."""
        shown = self.side.shown(self.side.posterior[:1])
        return {name: prod(x.shape[1:]) for name, x in shown.items()}

    @cached_property
    def names(self) -> list[str]:
        """The shared variables that its draws have."""
        return [name for name, size in self.sizes.items() if size <= MOST_DRAWN]

    @cached_property
    def exploration(self) -> Exploration:
        """A derivation, and the search for modes that draws have missed, need a full one."""
        return Exploration(self.side.whole.density, self._rng)

    @cached_property
    def exact(self) -> Exact | None:
        with suppress(NoExactRoute):
            return Exact(self.exploration, DERIVING_WORK)
        return None

    @cached_property
    def sampler(self) -> Sampler | None:
        if not self._may_sample or (self.exact and self.exact.cost_of_a_draw < COSTLIEST_DRAW):
            return None
        density, settings = self.side.whole.density, self._settings
        try:
            return Sampler(
                density, density.free, settings.sampler, self._rng, settings.max_seconds / 2
            )
        except NoSampler as error:
            self.obstacle = error.finding
        except TimeoutError:
            self.obstacle = TimeUp(settings.max_seconds)
        return None

    @property
    def is_available(self) -> bool:
        return bool(self.sampler or self.exact)

    @property
    def method(self) -> str:
        if self.sampler:
            return self.sampler.method.title
        assert self.exact
        return f"independent draws, by {self.exact.route}"

    @property
    def error(self) -> float:
        """Of the distribution that its draws come from, in sd."""
        return self.exact.moment_error if self.exact and not self.sampler else 0.0

    @cached_property
    def pilot(self) -> Draws:
        return self._shown(self.sampler.pilot) if self.sampler else self.draw(PILOT)

    def draw(self, count: int) -> Draws:
        """So many new draws a chain. Raises TimeoutError."""
        if self.sampler:
            return self._shown(self.sampler(count))
        assert self.exact
        points = self.exact.sample(CHAINS * count, self._rng, self.exact.density.free)
        return self._shown(
            Draws({k: x.reshape(CHAINS, count, *x.shape[1:]) for k, x in points.items()})
        )

    @cached_property
    def labels(self) -> list[str]:
        return [x for k in self.names for x in labels(k, self.pilot.posterior[k].shape[2:])]

    def exact_moments(self, names: Sequence[str]) -> Array:
        """The mean and sd of each of their numbers, as two rows, with NaN for any that is not
        known."""
        side, parts = self.side, []
        for name in names:
            own = side.own_name(name)
            known = self.exact.moments(own) if self.exact and own else None
            parts.append(
                np.full((2, self.sizes[name]), np.nan)
                if known is None
                else side.aligned(name, np.array(known))
            )
        return np.hstack(parts)

    def moments(self) -> Moments:
        """Derived where that is known, and otherwise from the longest round of draws."""
        numbers = max([self.pilot, *self._rounds], key=lambda d: d.shape[1]).flat(self.names)
        mean, sd = numbers.mean(axis=(0, 1)), numbers.std(axis=(0, 1))
        errors = [
            batches.std(axis=0, ddof=1) / len(batches) ** 0.5
            for batches in map(batch_means, (numbers, (numbers - mean) ** 2 / (2 * sd + 1e-300)))
        ]
        exact = self.exact_moments(self.names)
        known, error = np.isfinite(exact).all(axis=0), self.exact.moment_error if self.exact else 0
        columns = np.where(known, [*exact, error * exact[1], error * exact[1]], [mean, sd, *errors])
        return Moments(self.labels, *columns, np.concatenate(numbers[:, :PILOT]))  # type: ignore[call-arg]

    def health(self) -> tuple[list[Check], bool, bool]:
        """The checks of its sampler, whether its error bars can be trusted, and whether more draws
        could help."""
        if not self.sampler:
            return [], True, True
        rounds = self._rounds or [self.pilot]
        longest = max(rounds, key=lambda draws: draws.shape[1])
        draws = replace(longest, stats=join([Draws({}, each.stats) for each in rounds]).stats)
        of_means, of_squares = mixing_times(longest.flat(self.names))
        count = CHAINS * longest.shape[1]
        health = examine(draws, self.names, (count / of_means, count / of_squares))
        missed = missed_mode(self.exploration, self.sampler.pilot)
        checks = [*health.checks, self.sampler.check, *filter(None, [missed])]
        own = [of_model(check, self.side.title) for check in checks]
        return own, health.trusted and not missed, health.worth_continuing and not missed

    def _shown(self, draws: Draws) -> Draws:
        shown = self.side.shown_at(draws.rows(list(draws.posterior)), self.names)
        for name, values in shown.items():
            if not np.isfinite(values).all():
                raise Undefined(
                    f"In the {self.side.title} model, {name} is NaN or infinite at some draws, so "
                    "it has no distribution to compare. Define it for all values, or leave it out "
                    "of names."
                )
        own = Draws(
            {k: x.reshape(*draws.shape, *x.shape[1:]) for k, x in shown.items()}, draws.stats
        )
        # Only the longest round is kept whole. Of the others, the sampler's statistics are.
        self._rounds.append(own)
        longest = max(self._rounds, key=lambda each: each.shape[1])
        self._rounds = [
            each if each is longest else Draws(each.take(slice(1)).posterior, each.stats)
            for each in self._rounds
        ]
        return own


def by_derivation(first: Posterior, second: Posterior, tolerance: float) -> Check | None:
    """The means and sds that are known for both. None if there are none."""
    if not (first.exact and second.exact):
        return None
    own, others = (each.exact_moments(each.side.names) for each in (first, second))
    known = np.isfinite(own + others).all(axis=0) & (own[1] + others[1] > 1e-12 * np.abs(own[0]))
    if not known.any():
        return None
    gaps = np.abs(own - others)[:, known] / np.maximum(own[1], others[1])[known]
    allowed = max(
        FLOOR, tolerance, OVER_ERROR * (first.exact.moment_error + second.exact.moment_error)
    )
    # A model in single precision has rounded its data, which moves the posterior itself.
    coarsest = max(each.side.density.epsilon for each in (first, second))
    allowed += OVER_ERROR * coarsest * float((1 + np.abs(own[0] / own[1])[known]).max())
    return judged(DerivedMoments(), gaps.max(), allowed)


def by_draws(
    posteriors: Sequence[Posterior],
    settings: Settings,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[list[Check], TwoSamples | None]:
    """The pilots only set the scale of the scores. How long the runs are depends on how well they
    mix and not on how well they agree, and the test is made once, at the end."""
    if lacking := [each for each in posteriors if not each.is_available]:
        check = Check.of("draws", "doubt", lacking[0].obstacle)
        return [
            replace(check, detail=f"for the {lacking[0].side.title} model, {check.detail}")
        ], None
    names = posteriors[0].side.names
    if (size := sum(posteriors[0].sizes.values())) > MAX_DIMENSION:
        raise ValueError(
            f"The densities cannot settle this, and draws can compare at most {MAX_DIMENSION:,} "
            f"numbers, where {', '.join(names)} make {size:,}. Choose some of them with names=."
        )
    pilots = [each.pilot.flat(names) for each in posteriors]
    error = sum(each.error for each in posteriors)
    test = TwoSamples(pilots, posteriors[0].labels, settings.false_alarm_rate, error, rng)
    is_hopeful, late = all(each.health()[2] for each in posteriors), False
    width = size + max(len(each.side.whole.density.start) for each in posteriors)
    for i, count in test.rounds(settings, is_hopeful, int(LARGEST_ROUND / width / CHAINS), PILOT):
        progress(f"sampling the {posteriors[i].side.title} model, {CHAINS * count:,} draws")
        try:
            draws = posteriors[i].draw(count)
        except TimeoutError:
            late = True
            break
        test.add(i, draws.flat(names))
        if late := draws.shape[1] < count and test.has_both:
            break
    return list(_judged(test, posteriors, settings, late)), test if test.has_both else None


def _judged(
    test: TwoSamples, posteriors: Sequence[Posterior], settings: Settings, late: bool
) -> Iterator[Check]:
    healths = [each.health() for each in posteriors]
    if test.has_both:
        checks = test.checks(settings, [each.method for each in posteriors])
        yield from checks if all(trusted for _, trusted, _ in healths) else map(doubted, checks)
    for own, _, _ in healths:
        yield from own
    if late and not (test.has_both and test.resolution.shortfall(settings) <= 1):
        yield Check.of("health", "doubt", TimeUp(settings.max_seconds))
