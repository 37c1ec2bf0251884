"""Samplers ranked by their true error, from runs of several lengths and seeds on each target."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import stats

from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.exhibits import Exhibit, Note, Panel, Picture, Series, Table
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.samplers.about import TARGETS
from bayestwin.comparisons.words import listed

# A true error that is surely this many times the claimed one is pointed out.
OVERCLAIMED = 1.5
# These compile inside each call, where it cannot be timed apart.
ALWAYS_COMPILING = ("pymc-smc", "pymc-advi")
# What a sampler did on a target: its "runs", and the "failure" that ended them, if one did.
Record = Mapping[str, Any]


@dataclass(frozen=True)
class Interval:
    """A positive number with its 95% interval."""

    value: float
    low: float
    high: float

    @staticmethod
    def mean_of(parts: Sequence["Interval"]) -> "Interval":
        """The geometric mean of independent estimates."""
        value = stats.gmean([part.value for part in parts])
        logs = np.log([[part.low / part.value, part.high / part.value] for part in parts])
        below, above = np.linalg.norm(logs, axis=0) / len(parts)
        return Interval(value, value * np.exp(-below), value * np.exp(above))

    def overlaps(self, other: "Interval") -> bool:
        return self.low <= other.high and other.low <= self.high

    @property
    def cells(self) -> list[str]:
        return [_shown(self.value), f"{_shown(self.low)} to {_shown(self.high)}"]


@dataclass(frozen=True)
class Score:
    """Averages over the `seeds` at one length. `low` and `high` are a 95% interval for `error`.
    `evaluations` is NaN if they were not counted. `seconds_factor` times or over `seconds` is a 95%
    interval for that."""

    sampler: str
    target: str
    draws: int
    seeds: int
    error: float
    low: float
    high: float
    claimed: float
    evaluations: float
    seconds: float
    seconds_factor: float

    @property
    def accuracy(self) -> Interval:
        return Interval(self.error, self.low, self.high)

    @property
    def speed(self) -> Interval:
        """The independent draws that it is worth each second. Errors and times vary separately."""
        own, spread = self.error**-2 / self.seconds, np.log(self.seconds_factor)
        below, above = (np.hypot(2 * np.log(x / self.error), spread) for x in (self.high, self.low))
        return Interval(own, own * np.exp(-below), own * np.exp(above))


@dataclass(frozen=True)
class Standing:
    """A sampler's geometric means over the `targets` that it finished."""

    sampler: str
    targets: Sequence[str]
    accuracy: Interval
    over_claimed: float
    efficiency: float
    speed: Interval

    @staticmethod
    def of(scores: Sequence[Score]) -> "Standing":
        return Standing(
            scores[0].sampler,
            [score.target for score in scores],
            Interval.mean_of([score.accuracy for score in scores]),
            stats.gmean([score.error / score.claimed for score in scores]),
            stats.gmean([1e3 * score.error**-2 / score.evaluations for score in scores]),
            Interval.mean_of([score.speed for score in scores]),
        )


def scores_of(sampler: str, target: str, runs: Sequence[Record]) -> list[Score]:
    scores = []
    for draws in sorted({run["draws"] for run in runs}):
        keys = ("true", "claimed", "evaluations", "seconds")
        table = np.array([[run[key] for key in keys] for run in runs if run["draws"] == draws])
        if (seeds := len(table)) < 2:
            continue
        true, claimed, evaluations, seconds = table.mean(axis=0).tolist()
        # Squared errors are skewed, so their mean is taken to be a scaled χ² of the same variance.
        variance = max(table[:, 0].var(ddof=1), 1e-12 * true**2) / seeds
        freedom = 2 * true**2 / variance
        tail = stats.norm.sf(stats.t.isf(0.025, seeds - 1))
        factors = freedom / np.array([stats.chi2.isf(tail, freedom), stats.chi2.ppf(tail, freedom)])
        # Errors that are roughly normal scatter no more than one normal's square for each seed.
        widest = seeds / stats.chi2.isf([0.025, 0.975], seeds)
        low, high = (true * factors.clip(*widest)) ** 0.5
        factor = np.exp(stats.t.isf(0.025, seeds - 1) * stats.sem(table[:, 3]) / seconds)
        numbers = true**0.5, low, high, claimed**0.5, evaluations or np.nan, seconds, factor
        scores.append(Score(sampler, target, draws, seeds, *numbers))
    return scores


def league(records: Mapping[tuple[str, str], Record], settings: Settings) -> Outcome:
    """`records` are by sampler and target. The first exhibit is the league table."""
    samplers, targets = (list(dict.fromkeys(names)) for names in zip(*records, strict=True))
    scores = {key: scores_of(*key, record["runs"]) for key, record in records.items()}
    checks = [
        _finished(name, {t: records[name, t]["failure"] for t in targets}) for name in samplers
    ]
    whole = {key: own[-1] for key, own in scores.items() if not records[key]["failure"]}
    finished = ([whole[name, t] for t in targets if (name, t) in whole] for name in samplers)
    standings = [Standing.of(own) for own in finished if own]
    standings.sort(key=lambda each: (-len(each.targets), each.accuracy.value))
    exhibits: list[Exhibit] = [_ranking(standings, samplers, len(targets))]
    if whole:
        exhibits += _key(next(iter(whole.values())), samplers)
    for target in targets:
        exhibits += _of_target(target, [scores[name, target] for name in samplers])
    remarks = [
        f"The true error of {name} is more than its ESS claims on {', '.join(over)}."
        for name in samplers
        if (
            over := [
                f"{score.target} ({score.error / score.claimed:.2g} times)"
                for score in whole.values()
                if score.sampler == name and score.low > OVERCLAIMED * score.claimed
            ]
        )
    ]
    facts = {"league": [asdict(score) for own in scores.values() for score in own]}
    meaning = " ".join(_conclusion(standings, samplers, targets))
    case = Case(None, None, facts=facts | {"title": "Samplers by their true error"})
    return Outcome("league", settings, case, checks, remarks, exhibits, meaning=meaning)


def _finished(sampler: str, failures: Mapping[str, str]) -> Check:
    alike: dict[str, list[str]] = {}
    for target, failure in failures.items():
        alike.setdefault(failure, []).append(target)
    said = [f"on {', '.join(names)}, {text.rstrip('.')}" for text, names in alike.items() if text]
    detail = "; ".join(said) or "every one finished"
    return Check(f"runs of {sampler}", "health", "doubt" if said else "pass", detail)


def _conclusion(
    standings: Sequence[Standing], samplers: Sequence[str], targets: Sequence[str]
) -> Iterator[str]:
    """Only samplers that finished every target are compared, since targets differ in difficulty."""
    rivals = [each for each in standings if len(each.targets) == len(targets)]
    if not rivals:
        yield "No sampler finished every target, so none can be called the best."
        return
    best, *others = rivals
    if not others:
        value, interval = best.accuracy.cells
        yield (
            f"{best.sampler} has a true error of {value} sd ({interval}), and there is no other "
            "sampler to compare it with."
        )
    else:
        close = [each for each in others if each.accuracy.overlaps(best.accuracy)]
        yield _winner(best, close, others, "the most accurate", "the smallest true error")
        best, *others = sorted(rivals, key=lambda each: -each.speed.value)
        close = [each for each in others if each.speed.overlaps(best.speed)]
        yield _winner(best, close, others, "the fastest", "the most effective draws a second")
    if unranked := [name for name in samplers if name not in {each.sampler for each in rivals}]:
        yield f"Not compared, because some runs did not finish: {', '.join(unranked)}."


def _winner(
    best: Standing, close: Sequence[Standing], others: Sequence[Standing], title: str, merit: str
) -> str:
    if not close:
        return f"{best.sampler} is {title}: it has {merit}, and no other's 95% interval overlaps."
    text = (
        f"{best.sampler} has {merit}, but its 95% interval overlaps "
        f"{'those' if close[1:] else 'that'} of {_names(close)}, so these runs do not show which "
        f"is {title}."
    )
    beaten = [each for each in others if each not in close]
    return f"{text} It does beat {_names(beaten)}." if beaten else text


def _ranking(standings: Sequence[Standing], samplers: Sequence[str], targets: int) -> Table:
    rows = [
        [
            each.sampler,
            f"{len(each.targets)} of {targets}",
            *each.accuracy.cells,
            *map(_shown, (each.over_claimed, each.efficiency)),
            *each.speed.cells,
        ]
        for each in standings
    ]
    ranked = {each.sampler for each in standings}
    rows += [[name, f"0 of {targets}", *"–" * 6] for name in samplers if name not in ranked]
    caption = (
        "The league, by true error in the longest runs. Each number is a geometric mean over the "
        "targets that the sampler finished."
    )
    columns = ["sampler", "targets", "true error", "95% interval", "true / claimed"]
    return Table(caption, [*columns, "n / 1,000 evals", "n / second", "its 95% interval"], rows)


def _key(longest: Score, samplers: Sequence[str]) -> Iterator[Note]:
    yield Note(
        f"Each sampler ran {longest.seeds} times on each target, with a different seed each time "
        f"and {longest.draws:,} draws a chain. The intervals come from the scatter between those "
        "runs; more `--seeds` narrow them. A ranking does not show that a sampler is right: "
        "`bt.check_sampler` tests that.",
        "How to read the table",
    )
    yield Note(
        "The true error is how far a run's means and variances lie from the target's, in sd. The "
        "claimed error is what the run's own effective sample size (ESS) predicts. So “true / "
        "claimed” is near 1 if the sampler's error bars are honest, and above 1 if they are too "
        "narrow."
    )
    compiling = " and ".join(name for name in samplers if name in ALWAYS_COMPILING)
    yield Note(
        "The effective draws, n, are the independent draws that would give the same true error. "
        "They are shown for each 1,000 evaluations of the density, and for each second. Both "
        "include warm-up. An untimed first run lets a sampler compile"
        + (f", but the times of {compiling} include compiling in every run." if compiling else ".")
    )


def _of_target(target: str, curves: Sequence[Sequence[Score]]) -> list[Exhibit]:
    if not (longest := sorted((own[-1] for own in curves if own), key=lambda score: score.error)):
        return []
    rows = [
        [
            score.sampler,
            f"{score.draws:,}",
            *score.accuracy.cells,
            *map(_shown, (score.claimed, score.evaluations, score.seconds)),
        ]
        for score in longest
    ]
    columns = ["sampler", "draws a chain", "true error", "95% interval", "claimed error"]
    table = Table(f"The longest runs on {target}.", [*columns, "evaluations", "seconds"], rows)
    panels = [
        Panel(label, "error (sd)", layers, target, log_x=True, log_y=True)
        for cost, label in (("evaluations", "evaluations of the density"), ("seconds", "seconds"))
        if (
            layers := [
                _curve(own, cost, i)
                for i, own in enumerate(curves)
                if own and np.isfinite(getattr(own[0], cost))
            ]
        )
    ]
    caption = (
        f"Error against cost on {target}. Solid lines are the true error, with 95% intervals over "
        "the seeds; dotted lines are the error that the sampler's own ESS claims."
    )
    about = TARGETS[target].text + "." if target in TARGETS else "This target is your own model."
    return [Note(about, target), Picture(caption, panels), table]


def _curve(scores: Sequence[Score], cost: str, index: int) -> Series:
    keys = (cost, "error", "low", "high", "claimed")
    x, y, low, high, claimed = ([getattr(score, key) for score in scores] for key in keys)
    return Series(x, y, low, high, claimed, index, scores[0].sampler)


def _names(standings: Sequence[Standing]) -> str:
    return listed([each.sampler for each in standings])


def _shown(number: float) -> str:
    """To two significant digits."""
    if not np.isfinite(number):
        return "–"
    rounded = float(f"{number:.2g}")
    return f"{rounded:,.0f}" if 10 <= rounded < 1e9 else f"{rounded:#.2g}"
