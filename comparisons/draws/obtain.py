"""The draws for a check: the user's, or a sampler's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.parsing import Variables
from bayestwin.comparisons.draws import dependence, reading
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.health import examine
from bayestwin.comparisons.draws.sampler import NoSampler, Sampler
from bayestwin.comparisons.draws.sequential import continued
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.findings.health import TimeUp
from bayestwin.comparisons.settings import DRAWS_SHARE, Progress, Settings, silently

# Deterministics up to this size are recorded even if unclaimed, to be plotted or claimed later.
SMALL = 256


@dataclass(frozen=True)
class SamplerRun:
    """`draws` are those kept, while `test` has had them all and `stats` are for them all. `checks`
    are what was found in getting them. There is a `sampler` unless the draws were `given`."""

    draws: Draws | None
    test: MomentTest | None = None
    checks: Sequence[Check] = ()
    stats: Mapping[str, np.ndarray] = field(default_factory=dict)
    sampler: Sampler | None = None
    given: bool = False


def read(source: object, density: Density | None) -> Draws:
    return reading.read(source, density.structure.coordinates) if density else reading.read(source)


def points_in(draws: Draws, density: Density) -> Values | None:
    """The draws of the free variables, if they are all there and fit the model."""
    for name in density.free:
        values = draws.posterior.get(name)
        if values is None or values.shape != (*draws.shape, *density.shapes[name]):
            return None
        if values.dtype.kind not in "fiub" or not values.size:
            return None
    return {name: x.astype(float, copy=False) for name, x in draws.rows(density.free).items()}


def variables_in(draws: Draws) -> Variables:
    shapes = {name: values.shape[2:] for name, values in draws.posterior.items()}
    return Variables(shapes, "draws", None, lambda names: draws.thinned(32).rows(names))


def from_user(
    given: Draws,
    log_weights: object,
    density: Density | None,
    entries: Sequence[Entry],
    settings: Settings,
    known_layout: bool = False,
) -> SamplerRun:
    claimed, checks = names_in(entries), []
    if not (density or claimed):
        return SamplerRun(None, given=True)
    draws = (
        _matched(given, density, claimed) if density else reading.select(given, claimed, claimed)
    )
    own = [name for name in draws.posterior if not density or name in density.free] or claimed
    if not known_layout:
        dependence.refuse_interleaved(draws, own)
    if log_weights is not None:
        draws, weights = dependence.resampled(draws, log_weights)
        checks.append(weights)
    draws = dependence.with_repeats_together(draws, own)
    if density and set(density.free) <= set(draws.posterior):
        missing = [name for name in claimed if name not in draws.posterior]
        computed = density.computed(draws.rows(density.free), missing)
        computed = {name: x.reshape(*draws.shape, *x.shape[1:]) for name, x in computed.items()}
        draws = _finite(replace(draws, posterior={**draws.posterior, **computed}), missing)
    return SamplerRun(draws, tested(entries, settings, draws), checks, draws.stats, given=True)


def from_sampler(
    density: Density,
    entries: Sequence[Entry],
    settings: Settings,
    rng: np.random.Generator,
    for_repair: bool = False,
    progress: Progress = silently,
    may_derive: bool = True,
) -> SamplerRun:
    """If `for_repair`, the claim is known to be wrong, and the draws may serve for the next one.
    A claim that was derived is not compared with derived draws, so `may_derive` is False for it."""
    claimed = names_in(entries)
    progress("compiling")
    try:
        names, seconds = recorded(density, claimed), settings.max_seconds
        sampler = Sampler(density, names, settings.sampler, rng, seconds, may_derive=may_derive)
    except NoSampler as error:
        return SamplerRun(None, checks=[Check.of("draws", "skipped", error.finding)])
    except TimeoutError:
        return SamplerRun(None, checks=[_out_of_time(settings)])
    progress("sampling")
    draws = flags = _finite(sampler.pilot, claimed)
    test, late = tested(entries, settings, draws), False
    if test and examine(draws, claimed, test.effective_size).worth_continuing:
        draws, flags, late = continued(sampler, test, settings, for_repair, progress)
        late &= not test.reached(settings)
    return SamplerRun(
        draws, test, [sampler.check, *[_out_of_time(settings)] * late], flags.stats, sampler
    )


def recorded(density: Density, claimed: Sequence[str]) -> list[str]:
    wanted = {*density.free, *claimed}
    return [
        name for name, shape in density.shapes.items() if name in wanted or prod(shape) <= SMALL
    ]


def names_in(entries: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(name for entry in entries for name in (*entry.names, *entry.given)))


def tested(entries: Sequence[Entry], settings: Settings, draws: Draws) -> MomentTest | None:
    if not entries:
        return None
    test = MomentTest(entries, DRAWS_SHARE * settings.false_alarm_rate, settings.is_coarsest)
    test.add(draws)
    return test


def _finite(draws: Draws, names: Sequence[str]) -> Draws:
    for name in names:
        if not np.isfinite(draws.posterior[name]).all():
            raise ValueError(
                f"The model's {name!r} is NaN or infinite at some draws, so it has no distribution "
                "to check. Define it for all values, or leave it out of the claim."
            )
    return draws


def _matched(given: Draws, density: Density, claimed: Sequence[str]) -> Draws:
    """The user's draws of the model's variables."""
    present = [name for name in recorded(density, claimed) if name in given.posterior]
    missing = [name for name in claimed or density.free if name not in present]
    if missing and not set(density.free) <= set(present):
        raise ValueError(
            f"The draws have no {missing[0]!r}. They hold: {', '.join(given.posterior)}. "
            "Name them as the model does."
        )
    for name in present:
        if (shape := given.posterior[name].shape)[2:] != density.shapes[name]:
            wanted = ", ".join(map(str, ("chain", "draw", *density.shapes[name])))
            raise ValueError(
                f"The draws of {name!r} have shape {shape}, but the model needs ({wanted})."
            )
    return reading.select(given, present, [n for n in present if n in (*claimed, *density.free)])


def _out_of_time(settings: Settings) -> Check:
    return Check.of("health", "doubt", TimeUp(settings.max_seconds))
