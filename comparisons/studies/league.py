"""Samplers ranked by their true error, from runs of several lengths and seeds on each target."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import stats

from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.exhibits import Exhibit, Note, Panel, Picture, Series, Table
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.samplers import TARGETS

# A true error that is surely this many times the claimed one is pointed out.
OVERCLAIMED = 1.5
# What a sampler did on a target: its "runs", and the "failure" that ended them, if one did.
Record = Mapping[str, Any]


@dataclass(frozen=True)
class Score:
    """Averages over the `seeds` at one length. `low` and `high` are a 95% interval for `error`.
    `evaluations` is NaN if they were not counted."""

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

    @property
    def figures(self) -> list[float]:
        """The error, its ratio to the claimed one, and the independent draws that it is worth for
        each 1,000 evaluations and each second."""
        worth = self.error**-2
        return [
            self.error,
            self.error / self.claimed,
            1e3 * worth / self.evaluations,
            worth / self.seconds,
        ]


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
        numbers = true**0.5, low, high, claimed**0.5, evaluations or np.nan, seconds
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
    exhibits: list[Exhibit] = [_ranking(samplers, targets, whole)]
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
    meaning = (
        f"{len(whole)} of {len(records)} pairs of a sampler and a target finished. This ranks "
        "them, and does not say that any is right: check_sampler does."
    )
    case = Case(None, None, facts=facts)
    return Outcome("league", settings, case, checks, remarks, exhibits, meaning=meaning)


def _finished(sampler: str, failures: Mapping[str, str]) -> Check:
    alike: dict[str, list[str]] = {}
    for target, failure in failures.items():
        alike.setdefault(failure, []).append(target)
    said = [f"on {', '.join(names)}, {text.rstrip('.')}" for text, names in alike.items() if text]
    detail = "; ".join(said) or "every one finished"
    return Check(f"runs of {sampler}", "health", "doubt" if said else "pass", detail)


def _ranking(
    samplers: Sequence[str], targets: Sequence[str], whole: Mapping[tuple[str, str], Score]
) -> Table:
    rows = []
    for name in samplers:
        own = [whole[name, target] for target in targets if (name, target) in whole]
        figures, interval = np.full(4, np.nan), "–"
        if own:
            figures = stats.gmean([score.figures for score in own])
            reach = np.linalg.norm(
                np.log([[s.low / s.error, s.high / s.error] for s in own]), axis=0
            )
            interval = _range(*figures[0] * np.exp(reach * [-1, 1] / len(own)))
        row = [name, f"{len(own)} of {len(targets)}", _shown(figures[0]), interval]
        rows.append((-len(own), np.nan_to_num(figures[0]), [*row, *map(_shown, figures[1:])]))
    caption = (
        "The league, by true error in the longest runs: geometric means over the targets that each "
        "sampler finished. The error is that of standardised means and variances, in sd; n "
        "independent "
        "draws would give 1/√n. That n is then divided by the evaluations of the density, and "
        "by the seconds, warm-up included."
    )
    columns = ["sampler", "targets", "true error", "95% interval", "true / claimed"]
    columns += ["n / 1,000 evals", "n / second"]
    return Table(caption, columns, [row for *_, row in sorted(rows)])


def _of_target(target: str, curves: Sequence[Sequence[Score]]) -> list[Exhibit]:
    if not (longest := sorted((own[-1] for own in curves if own), key=lambda score: score.error)):
        return []
    rows = [
        [
            score.sampler,
            f"{score.draws:,}",
            _shown(score.error),
            _range(score.low, score.high),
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
    about = TARGETS[target].text + "." if target in TARGETS else "Your model."
    return [Note(about, target), Picture(caption, panels), table]


def _curve(scores: Sequence[Score], cost: str, index: int) -> Series:
    keys = (cost, "error", "low", "high", "claimed")
    x, y, low, high, claimed = ([getattr(score, key) for score in scores] for key in keys)
    return Series(x, y, low, high, claimed, index, scores[0].sampler)


def _range(low: float, high: float) -> str:
    return f"{_shown(low)} to {_shown(high)}"


def _shown(number: float) -> str:
    """To two significant digits."""
    if not np.isfinite(number):
        return "–"
    rounded = float(f"{number:.2g}")
    return f"{rounded:,.0f}" if 10 <= rounded < 1e9 else f"{rounded:#.2g}"
