"""One sampler on several targets, which share the time and the false-alarm rate."""

import time
from collections.abc import Sequence
from dataclasses import replace

from bayestwin.comparisons.exhibits import Table
from bayestwin.comparisons.findings.slips import MOST_HINTS
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.resolution import Resolution, coarsest
from bayestwin.comparisons.settings import Progress, Settings, silently
from bayestwin.comparisons.studies.samplers.calls import SamplerFunction
from bayestwin.comparisons.studies.samplers.targets import Problem
from bayestwin.comparisons.studies.samplers.trial import Trial
from bayestwin.comparisons.words import listed

# A run is planned to fill this much of its share of the time, and is stopped at so many shares.
PLANNED, PATIENCE = 0.8, 3


def run_trials(
    sampler: SamplerFunction,
    problems: Sequence[Problem],
    settings: Settings,
    every: bool = True,
    progress: Progress = silently,
) -> list[Trial]:
    """The shortest run goes first, so that one hard target cannot starve the others and the clock
    does not set the order. Unless `every` target is wanted, it stops as soon as one shows bias."""
    each = replace(settings, false_alarm_rate=settings.false_alarm_rate / len(problems))
    trials = [Trial(sampler, problem, each) for problem in problems]
    for problem in problems:
        progress(f"compiling {problem.title}")
        _ = problem.functions  # Compiling is not the sampler's time.
    deadline = time.monotonic() + settings.max_seconds
    while open_ := sorted(
        (t for t in trials if t.wanted), key=lambda t: (bool(t.run.test), t.wanted)
    ):
        left = deadline - time.monotonic()
        offers = (
            (trial, trial.affordable(PLANNED * left / shares))
            for shares in (len(open_), 1)
            for trial in open_
        )
        trial, length = next((offer for offer in offers if offer[1]), (open_[0], 0))
        trial.known_biased = any(t.finding == "biased" for t in trials)
        if not length or (trial.known_biased and not every):
            break
        share = max(left / len(open_), trial.seconds_for(length))
        # Showing that a copy of rng is used takes two more calls, so it is done once.
        trial.copies_rng = any(t.copies_rng for t in trials)
        progress(f"{length:,} draws a chain on {trial.problem.title}")
        trial.advance(length, min(time.monotonic() + PATIENCE * share, deadline), deadline)
    return trials


def conclude(trials: Sequence[Trial], settings: Settings) -> Outcome:
    by_conclusion = {
        finding: [trial for trial in trials if trial.finding == finding]
        for finding in ("biased", "broken", "slow", "unsettled", "right")
    }
    openings = {
        "biased": "is biased on",
        "broken": "cannot be judged as it is written on",
        "slow": "mixes too slowly to judge on",
        "unsettled": "is not settled on",
        "right": "passes on",
    }
    said = [
        f"{openings[k]} {listed([t.problem.title for t in v])}"
        for k, v in by_conclusion.items()
        if v
    ]
    meaning = f"The sampler {'. It '.join(said)}."
    if len(by_conclusion["right"]) == len(trials):
        meaning += f" That rules out {ruled_out([t.outcome for t in trials])}."
    remarks = [
        *_in_common(by_conclusion["biased"], by_conclusion["right"]),
        *_jacobian(by_conclusion["biased"]),
    ]
    remarks += [f"On {t.problem.title}, {t.detail}." for t in by_conclusion["biased"]]
    alike: dict[str, list[str]] = {}
    for trial in (*by_conclusion["broken"], *by_conclusion["slow"], *by_conclusion["unsettled"]):
        alike.setdefault(trial.detail.rstrip("."), []).append(trial.problem.title)
    remarks += [f"On {listed(names)}: {detail}." for detail, names in alike.items()]
    if any(trial.late or (trial.wanted and trial.finding != "right") for trial in trials):
        remarks.append(
            f"It was not finished within max_seconds = {settings.max_seconds:g}. Allow more, or "
            "ask for a coarser resolution."
        )
    counts = [t.run.test.tally.count if t.run.test else 0 for t in trials]
    rows = [
        (t.problem.name, ", ".join(t.problem.traits) or "none", t.finding, f"{count:,}")
        for t, count in zip(trials, counts, strict=True)
    ]
    columns = ["target", "traits", "the sampler is", "draws"]
    table = Table("The targets, and what about each could trouble a sampler.", columns, rows)
    checks = [trial.check for trial in trials]
    return Overall("sampler", settings, None, checks, remarks, [table], meaning=meaning)


class Overall(Outcome):
    """Its remarks already give every doubt."""

    @property
    def hints(self) -> list[str]:
        return list(map(str, self.remarks))[:MOST_HINTS]


def ruled_out(outcomes: Sequence[Outcome]) -> Resolution | None:
    """On every target."""
    resolutions = [each.sampling.resolution for each in outcomes if each.sampling]
    return coarsest(resolutions) if len(resolutions) == len(outcomes) else None


def _in_common(biased: Sequence[Trial], right: Sequence[Trial]) -> list[str]:
    if not biased:
        return []
    shared = [x for x in biased[0].problem.traits if all(x in t.problem.traits for t in biased)]
    telling = [x for x in shared if not any(x in t.problem.traits for t in right)]
    # A small bias may show on one target alone by chance, which says nothing of its traits.
    if right and telling and len(biased) > 1:
        return [f"Every target that fails is {listed(telling)}, and none that passes is."]
    if any(t.problem.is_named and not t.problem.traits for t in biased):
        return ["It fails even on independent normals, so the fault needs no hard target."]
    if shared and len(biased) > 1:
        rest = ", though so are some that pass" if right else ""
        return [f"Every target that fails is {listed(shared)}{rest}."]
    return []


def _jacobian(biased: Sequence[Trial]) -> list[str]:
    if not (names := [trial.problem.name for trial in biased if trial.without_jacobian]):
        return []
    return [
        f"Weighting the draws by the transform's Jacobian removes the error on {listed(names)}: "
        "was the Jacobian left out of the log density?"
    ]
