"""A derivation in general: one check at each of many settings, and one verdict for them all."""

import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral

import numpy as np

from bayestwin.comparisons.backend.state import isolated
from bayestwin.comparisons.checks import Check, Status
from bayestwin.comparisons.claims.functions import setting as as_text
from bayestwin.comparisons.claims.functions import short
from bayestwin.comparisons.exhibits import Table
from bayestwin.comparisons.formulas.arguments import flattened
from bayestwin.comparisons.formulas.formula import Formula
from bayestwin.comparisons.formulas.shrinking import (
    CONFIRMING,
    differing,
    is_same,
    right_only_when,
    shrink,
)
from bayestwin.comparisons.formulas.variation import Setting, Variation, Vary
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings

__all__ = ["TRIALS", "Formula", "run_formula"]

TRIALS = 50
# The search ends once the model has refused this many settings for each one asked for.
MOST_REFUSED = 3
ORDER: Sequence[Status] = ("pass", "skipped", "doubt", "fail")
Tried = list[tuple[Setting, Outcome]]


def run_formula(
    formula: Formula,
    vary: Vary | None,
    trials: int,
    settings: Settings,
    progress: Callable[[str], None] = lambda _: None,
) -> tuple[Outcome, Setting | None]:
    """Check the example and other settings, `trials` in all. Also returns any counterexample."""
    rng, deadline = np.random.default_rng(settings.seed), time.monotonic() + settings.max_seconds

    def check(setting: Setting, explained: bool = False) -> Outcome | None:
        # Each setting has its own draws, and the same ones whenever it is checked again.
        seed = settings.seed + zlib.crc32(as_text(setting).encode())
        each = replace(settings, seed=seed, false_alarm_rate=settings.false_alarm_rate / trials)
        return formula.check(setting, each, explained)

    def judge(setting: Setting) -> str | None:
        with suppress(ValueError):
            if time.monotonic() < deadline and (outcome := check(setting)):
                return outcome.verdict
        return None

    with isolated():
        formula.require()
        example = flattened(formula.example, vary if isinstance(vary, Mapping) else ())
        variation = Variation(example, _validated(vary or {}, example, trials), formula.density)
        tried: Tried = []
        refused, share, setting = 0, 1.0, variation.example
        while len(tried) < trials and refused <= MOST_REFUSED * trials:
            progress(f"setting {len(tried) + 1} of {trials}")
            outcome = check(setting)
            tried += [(setting, outcome)] if outcome else []
            refused += not outcome
            if (outcome and outcome.verdict == "disagree") or time.monotonic() > deadline:
                break
            # Where arguments are tied in ways unknown, changing fewer at once is refused less.
            share = min(1.0, 1.2 * share) if outcome else max(0.25, 0.8 * share)
            setting = variation.draw(rng, share, rng.random() < share)
        coverage = list(_coverage(tried, refused, trials, variation))
        if tried[-1][1].verdict != "disagree":
            found = _in_general(tried, coverage, variation)
            return replace(found, settings=settings, case=formula.shown(found.case)), None  # type: ignore[arg-type]
        progress("shrinking")
        smallest = shrink(tried[-1][0], variation, judge)
        condition = right_only_when(smallest, variation, judge, rng, len(tried) > 1)
        failed, first = (check(setting, explained=True) for setting in (smallest, tried[-1][0]))
    assert failed and failed.case and first
    remarks = _at(smallest, failed.remarks, first.remarks)
    if condition:
        tested = f"with that, it passed all {CONFIRMING + 1} settings tried"
        remarks.insert(0, f"Your formula is right only when {condition}: {tested}.")
    elif names := differing(smallest, variation):
        changed = " and ".join(f"`{name}`" for name in names)
        remarks.insert(0, f"The slip shows with other values of {changed} than the example's.")
    meaning = (
        "The formula is right at the example, but not in general."
        if len(tried) > 1 and tried[0][1].verdict == "agree"
        else f"The formula fails at {'the example' if len(tried) == 1 else 'another setting'}."
    )
    return replace(
        failed,
        settings=settings,
        case=formula.shown(failed.case),
        checks=[*(c for c in failed.checks if c.name != "draws"), coverage[0]],
        remarks=remarks,
        exhibits=[_table(example, "counterexample", _shown(smallest)), *failed.exhibits],
        meaning=meaning,
    ), formula.arguments(smallest)


def _at(setting: Setting, hints: Sequence[str], before: Sequence[str]) -> list[str]:
    """Small numbers breed coincidences, so a cause must have been named `before` shrinking too."""
    asked = " ".join(before)
    kept = [h for h in hints if "?" not in h or h.rpartition(": ")[2].partition("?")[0] in asked]
    if kept and kept[0].startswith("Equally, "):
        first = kept[0].removeprefix("Equally, ")
        kept[0] = first[0].upper() + first[1:]
    return [f"It fails at {as_text(setting)}.", *kept]


def _in_general(tried: Tried, coverage: Sequence[Check], variation: Variation) -> Outcome:
    """Each check at the setting where it did worst."""
    worst: dict[str, tuple[Setting, Check]] = {}
    for setting, outcome in tried:
        for check in outcome.checks:
            _, before = worst.setdefault(check.name, (setting, check))
            if _badness(check) > _badness(before):
                worst[check.name] = setting, check
    checks = [
        replace(check, detail=f"at {as_text(setting)}, {check.detail}")
        if check.status == "doubt"
        else check
        for setting, check in worst.values()
    ]
    varied = _varied(tried, variation)
    found = replace(
        tried[0][1],
        checks=[*checks, *coverage],
        exhibits=[_table(variation.example, "tried", _ranges(tried, varied))],
    )
    if found.verdict != "agree":
        return found
    coarsest = max(
        (outcome for _, outcome in tried),
        key=lambda outcome: outcome.sampling.resolution.variance if outcome.sampling else 0,
    )
    summary = (coarsest if coarsest.sampling else found).summary.removeprefix("Rules out ")
    meaning = f"At each of {len(tried)} settings of {', '.join(varied)}, rules out {summary}"
    return replace(found, meaning=meaning, draws=coarsest.draws, sampling=coarsest.sampling)


def _coverage(tried: Tried, refused: int, trials: int, variation: Variation) -> Iterator[Check]:
    detail = f"{len(tried)} were checked, and {refused} skipped because the model refused them"
    varied = _varied(tried, variation)
    if tried[-1][1].verdict == "disagree" or (len(tried) == trials and varied):
        yield Check("settings", "identity", "pass", detail, float(refused))
    else:
        remedy = (
            "Raise max_seconds, or ask for fewer trials"
            if varied and refused <= MOST_REFUSED * trials
            else "Say with vary= how to draw valid arguments, and compute any that follow from "
            "others inside the two functions"
        )
        yield Check("settings", "identity", "doubt", f"{detail}. {remedy}", float(refused))
    for name in variation.example:
        if name not in varied and variation.vary.get(name, True):
            detail = "it was the same in every setting. To vary it, give a function in vary="
            yield Check(f"other values of {name}", "density", "skipped", detail)
    lengths = {variation.length(s, group) for s, _ in tried for group in variation.groups[:1]}
    if len(lengths) < 2 and any(values.ndim for values in variation.arrays.values()):
        detail = "they were the same in every setting. Let the model take its shapes from the data"
        yield Check("other lengths", "density", "skipped", detail)


def _varied(tried: Tried, variation: Variation) -> list[str]:
    example = variation.example
    return [n for n in example if not all(is_same(s[n], example[n]) for s, _ in tried)]


def _badness(check: Check) -> tuple[int, float]:
    return ORDER.index(check.status), (check.limit or 0) if check.kind != "draws" else 0


def _ranges(tried: Tried, varied: Sequence[str]) -> dict[str, str]:
    found = {}
    for name in varied:
        found[name] = "several values"
        with suppress(TypeError, ValueError):
            values = [np.asarray(setting[name], float) for setting, _ in tried]
            flat, sizes = np.concatenate(values, axis=None), sorted(x.size for x in values)
            found[name] = f"{np.nanmin(flat):.4g} to {np.nanmax(flat):.4g}"
            found[name] += f"; {sizes[0]} to {sizes[-1]} numbers" * (sizes[0] < sizes[-1])
    return found


def _shown(setting: Setting) -> dict[str, str]:
    return {name: short(setting[name]) for name in setting}


def _table(example: Setting, title: str, others: Mapping[str, str]) -> Table:
    rows = [[name, text, others.get(name, "the same")] for name, text in _shown(example).items()]
    return Table("The formula's arguments.", ["argument", "example", title], rows)


def _validated(vary: Vary, example: Setting, trials: int) -> Vary:
    if not isinstance(trials, Integral) or trials < 2:
        raise ValueError(f"trials is {trials!r}: give a whole number, 2 or more.")
    if not isinstance(vary, Mapping):
        raise ValueError('vary must be a dict, such as {"sd": lambda rng: rng.uniform(1, 9)}.')
    for name, how in vary.items():
        if name not in example:
            raise ValueError(f"vary names {name!r}: choose from {', '.join(example)}.")
        if not (how is None or callable(how)):
            raise ValueError(
                f"vary[{name!r}] is a {type(how).__name__}: give a function of a NumPy Generator, "
                "or None to hold it still."
            )
    return vary
