"""The one path from a case to its verdict: the closed form, the density and the draws."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from math import prod
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bayestwin.comparisons import draws as reading
from bayestwin.comparisons.backend.model import ModelDensity
from bayestwin.comparisons.backend.samplers import compile_sampler
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check, within_error
from bayestwin.comparisons.claims import Entry, parse
from bayestwin.comparisons.claims.protocol import NotADistribution
from bayestwin.comparisons.density import Comparison, DensityResult, compare_density
from bayestwin.comparisons.draws import Draws
from bayestwin.comparisons.draws.bridge import bridge
from bayestwin.comparisons.draws.health import examine
from bayestwin.comparisons.draws.sequential import SequentialRun, no_finer_than_default
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.exhibits import Exhibit
from bayestwin.comparisons.hints import explain
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings

# Shares of a case's false-alarm rate. The density check has no false alarms to pay for.
DRAWS_SHARE, EVIDENCE_SHARE, EXTRAS_SHARE = 0.8, 0.1, 0.1
# Deterministics up to this size are recorded even if unclaimed, to be plotted or claimed later.
SMALL = 256
Progress = Callable[[str], None]


def run_case(
    name: str,
    case: Case,
    settings: Settings,
    draws: Any = None,
    progress: Progress = lambda _: None,
) -> Outcome:
    """Check a case against `draws`, or against NUTS if there are none."""
    # The matrices here are small, and idle BLAS threads would spin on the sampler's cores.
    with threadpool_limits(1):
        try:
            return _run(name, case, settings, draws, progress)
        except NotADistribution as error:
            check = Check("claim", "density", "fail", "the claim is not a distribution")
            return Outcome(name, settings, case, [check], [str(error)])


def _run(name: str, case: Case, settings: Settings, source: Any, progress: Progress) -> Outcome:
    if case.model is None and source is None:
        raise ValueError("There is nothing to check the claim against: give a model, or draws.")
    if case.log_evidence is not None:
        evidence = np.ravel(case.log_evidence)
        if evidence.size != 1 or evidence.dtype.kind not in "fi" or not np.isfinite(evidence[0]):
            raise ValueError(f"log_evidence is {case.log_evidence!r}: give one finite number.")
        case = replace(case, log_evidence=float(evidence[0]))
    if not (isinstance(case.tolerance, int | float) and 0 <= case.tolerance < 1):
        raise ValueError(f"tolerance is {case.tolerance!r}: give a number from 0 up to 1.")
    seeds = np.random.default_rng([settings.seed, zlib.crc32(name.encode())])
    for_sampler, rng = seeds.spawn(2)
    given = None if source is None else reading.read(source)
    density = None if case.model is None else ModelDensity(case.model)
    if density:
        entries = parse(case.claim, density.shapes)
    elif given:
        entries = parse(case.claim, {k: v.shape[2:] for k, v in given.posterior.items()}, "draws")
    claimed = list(dict.fromkeys(variable for entry in entries for variable in entry.names))
    sampling = MomentTest(entries, DRAWS_SHARE * settings.false_alarm_rate)
    recorded = _recorded(density, claimed) if density else claimed
    sampler = cache(lambda: compile_sampler(settings.sampler, density, recorded))  # type: ignore[arg-type]

    if given:
        draws = _completed(given, density, claimed)
        sampling.add(draws)
        by_density = _by_density(density, entries, draws, rng, case.tolerance)
        late, stats = False, draws.stats
    else:
        progress("compiling")
        compiled = sampler()
        progress("sampling")
        try:
            rounds = SequentialRun(compiled, sampling, for_sampler, settings.max_seconds)
        except TimeoutError:
            by_density = _by_density(density, entries, None, rng, case.tolerance)
            checks = [*by_density.checks(case.log_evidence), _out_of_time(settings)]
            hints = explain(density, entries, by_density, checks, None, case.log_evidence)
            return Outcome(name, settings, case, checks, hints)
        by_density = _by_density(density, entries, rounds.pilot, rng, case.tolerance)
        # After a mismatch the draws decide nothing, but may serve for the corrected claim.
        settled = any(comparison.check.status == "fail" for comparison in by_density.comparisons)
        if examine(rounds.pilot, claimed, sampling.effective_size).worth_continuing:
            rounds.complete(no_finer_than_default(settings) if settled else settings, progress)
        draws, late = rounds.draws, rounds.timed_out and not sampling.reached(settings)
        stats = {**draws.stats, **rounds.flags}

    progress("checking")
    free = [
        variable for variable in (density.free if density else []) if variable in draws.posterior
    ]
    watched = list(dict.fromkeys(claimed + free))
    health = examine(replace(draws, stats=stats), watched, sampling.effective_size)
    confirmed = [comparison.check.status == "pass" for comparison in by_density.comparisons]
    checks = by_density.checks(case.log_evidence)
    if case.log_evidence is not None and by_density.log_evidence is None:
        rate = EVIDENCE_SHARE * settings.false_alarm_rate
        checks.append(_bridged(case.log_evidence, density, draws, rng, rate, health.trusted))
    checks += [*sampling.checks(settings, confirmed, health.trusted), *health.checks]
    if late:
        checks.append(_out_of_time(settings))
    hints = explain(density, entries, by_density, checks, draws, case.log_evidence)

    exhibits: list[Exhibit] = []
    if case.extras and density:
        rate = EXTRAS_SHARE * settings.false_alarm_rate
        session = Session(draws, rng, rate, density, lambda request: sampler()(request))
        extras = list(case.extras(session))
        checks += [extra for extra in extras if isinstance(extra, Check)]
        exhibits = [extra for extra in extras if not isinstance(extra, Check)]
    return Outcome(name, settings, case, checks, hints, exhibits, draws, sampling)


def _recorded(density: ModelDensity, claimed: list[str]) -> list[str]:
    wanted = {*density.free, *claimed}
    return [
        name for name, shape in density.shapes.items() if name in wanted or prod(shape) <= SMALL
    ]


def _completed(given: Draws, density: ModelDensity | None, claimed: list[str]) -> Draws:
    """The user's draws of the model's variables, with claimed Deterministics filled in."""
    if density is None:
        return reading.select(given, claimed)
    present = [name for name in _recorded(density, claimed) if name in given.posterior]
    missing = [name for name in claimed if name not in present]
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
    draws = reading.select(given, present)
    if not missing:
        return draws
    positions = density.positions({name: draws.pooled(name) for name in density.free})
    computed = {
        name: values.reshape(*draws.shape, *values.shape[1:])
        for name, values in density.values(positions, missing).items()
    }
    return replace(draws, posterior={**draws.posterior, **computed})


def _by_density(
    density: ModelDensity | None,
    entries: Sequence[Entry],
    draws: Draws | None,
    rng: np.random.Generator,
    tolerance: float,
) -> DensityResult:
    if density:
        return compare_density(density, entries, draws, rng, tolerance)
    reason = "there is no model, so the draws decide"
    return DensityResult(
        [Comparison(Check(f"density of {p.title}", "density", "skipped", reason)) for p in entries]
    )


def _bridged(
    claimed: float,
    density: ModelDensity | None,
    draws: Draws,
    rng: np.random.Generator,
    rate: float,
    trusted: bool,
) -> Check:
    name = "log evidence by bridge sampling"
    if density is None or not set(density.free) <= set(draws.posterior):
        reason = "it needs the model, and draws of all its free variables. Give those"
        return Check(name, "evidence", "doubt", reason)
    check = within_error(name, claimed, bridge(density, draws, rng, 1000), rate, kind="evidence")
    return check if trusted else replace(check, status="doubt")


def _out_of_time(settings: Settings) -> Check:
    detail = f"sampling stopped at max_seconds = {settings.max_seconds:g}"
    return Check("time", "health", "doubt", f"{detail}. Allow more, or ask for less")
