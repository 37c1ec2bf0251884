"""Many claims about one model, which is sampled once."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, prod
from pathlib import Path

import cloudpickle
import numpy as np
from scipy import special, stats

from bayestwin.cli import parts
from bayestwin.cli.files import case_of, method_in
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.backends.sampling import CHAINS
from bayestwin.comparisons.catalogue.user_files import execute, require
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims.parsing import Variables, parse
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.obtain import SMALL, recorded, tested, variables_in
from bayestwin.comparisons.draws.planning import AHEAD, further_draws
from bayestwin.comparisons.draws.sampler import Sampler
from bayestwin.comparisons.draws.sequential import MOST_KEPT
from bayestwin.comparisons.engine import run_case
from bayestwin.comparisons.explain.rounding import rounded_numbers
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Progress, Settings
from bayestwin.reports.sections import Section, section

# Draws a chain, from which the length of the run is worked out.
PILOT = 4000
# A hint names at most this many rounded numbers.
MOST_NAMED = 3


@dataclass(frozen=True)
class Key:
    """`model` is pickled, so that all the files meet the same data even if the key simulates them.
    `asked` are the entries of the key's own claim, and it may ask for the evidence too. If the key
    asks for an `approximation`, that is its pickled method and `given`, and it has no draws."""

    model: bytes
    draws: Draws | None
    asked: Sequence[parts.Question]
    asks_evidence: bool
    shapes: Mapping[str, tuple[int, ...]]
    tolerance: float
    approximation: bytes | None = None


def read_key(file: Path, settings: Settings, progress: Progress) -> Key:
    defined = execute(file)
    require(file, defined, "model")
    progress(f"sampling {file}")
    with isolated():
        density = density_of(defined["model"])
        asked = parts.questions_in(defined.get("claim"), Variables(density.shapes))
        names = {label.partition("[")[0] for each in asked for label in each.numbers}
        method = method_in(defined)
        draws = None if method else _sample(density, names & set(density.shapes), settings)
    tolerance = defined.get("tolerance", 0.0)
    asks = cloudpickle.dumps({"method": method, "given": defined.get("given")}) if method else None
    return Key(
        cloudpickle.dumps(defined["model"]),
        draws,
        asked,
        defined.get("log_evidence") is not None,
        density.shapes,
        tolerance,
        asks,
    )


def mark(key: Key, settings: Settings, figures: str | None, name: str, file: Path) -> Section:
    """The file's own model, method, draws and tolerance count for nothing."""
    model, defined = cloudpickle.loads(key.model), execute(file)
    require(file, defined, "claim")
    defined |= cloudpickle.loads(key.approximation) if key.approximation else {"method": None}
    case, claim = case_of(file, defined, model, key.tolerance), defined["claim"]
    # A function may have to be called for each draw, and the density usually makes that needless.
    functions = isinstance(claim, dict) and any(map(inspect.isfunction, claim.values()))
    outcome = run_case(name, case, settings, sample=False) if functions or case.method else None
    if not outcome or (outcome.verdict == "inconclusive" and not case.method):
        outcome = run_case(name, case, settings, key.draws)
    lacking = {x.title: parts.left_out(x, claim, Variables(key.shapes), outcome) for x in key.asked}
    marks = {x.title: parts.mark_of(x, outcome) for x in key.asked}
    if key.asks_evidence:
        lacking[parts.EVIDENCE] = "the log evidence" if case.log_evidence is None else ""
        marks[parts.EVIDENCE] = parts.mark_of_evidence(outcome)
    marks |= {title: parts.MISSING for title, text in lacking.items() if text}
    missing = [text for text in lacking.values() if text]
    if missing:
        detail = f"it says nothing of {', '.join(missing)}, which the key claims"
        meaning = "The answer is right as far as it goes, but it is not complete."
        outcome = replace(
            outcome,
            checks=[Check("answer", "identity", "doubt", detail), *outcome.checks],
            meaning=meaning if outcome.verdict == "agree" else "",
        )
    # The draws are the key's and not the student's, so the summary starts with the density.
    outcome = replace(_with_rounding(outcome, marks), given=False)
    return section(replace(outcome, completion=None), figures=figures, diagnostics=False)


def _with_rounding(outcome: Outcome, marks: Mapping[str, str]) -> Outcome:
    """A rounded answer still disagrees, but is told apart from a wrong one."""
    assert outcome.case
    rounded = []
    if (
        parts.MISSING not in marks.values()
        and outcome.cause == "mismatch"
        and not outcome.case.method
    ):
        rounded = rounded_numbers(outcome.entries, outcome.checks, outcome.derived)
    outcome = replace(
        outcome, case=replace(outcome.case, facts={"rounded": bool(rounded), "marks": marks})
    )
    if not rounded:
        return outcome
    more = len(rounded) - MOST_NAMED
    named = "; ".join(map(str, rounded[:MOST_NAMED])) + f"; and {more} more" * (more > 0)
    meaning = "The answer is right apart from rounding."
    return replace(outcome, meaning=meaning, remarks=[f"Rounded: {named}."])


def _sample(density: Density, asked: set[str], settings: Settings) -> Draws:
    """Enough draws for any right claim to reach the resolution, within the time and memory."""
    kept = recorded(density, list(asked))
    width = sum(prod(density.shapes[name]) for name in kept)
    rng = np.random.default_rng(settings.seed)
    try:
        sampler = Sampler(density, kept, settings.sampler, rng, settings.max_seconds, PILOT)
        needed = _draws_needed(sampler.pilot, density.free, settings)
        wanted = further_draws(0, AHEAD * needed) / CHAINS
        length = ceil(min(wanted, MOST_KEPT / CHAINS / width))
        return sampler.pilot if length <= PILOT else sampler(length)
    except TimeoutError as error:
        raise ValueError(
            "The key's model could not be sampled in time: raise --max-seconds."
        ) from error


def _draws_needed(pilot: Draws, names: list[str], settings: Settings) -> float:
    """A right claim turns each coordinate into normal scores, and so do its ranks, with no claim at
    all."""
    rows = np.hstack([pilot.pooled(name).reshape(prod(pilot.shape), -1) for name in names])
    some = rows[:, :: ceil(rows.shape[1] / SMALL)]
    scores = special.ndtri((stats.rankdata(some, axis=0) - 0.5) / len(some))
    draws = Draws({"scores": scores.reshape(*pilot.shape, -1)})
    test = tested(parse({"scores": stats.norm()}, variables_in(draws)), settings, draws)
    assert test
    return test.draws_needed(settings)
