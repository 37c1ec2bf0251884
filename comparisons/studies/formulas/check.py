"""A derivation in general: one check at each of many settings, and one verdict for them all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral

import numpy as np

from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.checks import Check, Status
from bayestwin.comparisons.exhibits import Table
from bayestwin.comparisons.explain.summary import of_checks
from bayestwin.comparisons.findings.approximations import OfApproximation
from bayestwin.comparisons.findings.density import OfEntry
from bayestwin.comparisons.findings.draws import NoDraws, OfRange, WorstMoment
from bayestwin.comparisons.findings.health import Unrecorded
from bayestwin.comparisons.findings.model import OfRandom
from bayestwin.comparisons.findings.slips import Suspect
from bayestwin.comparisons.findings.trace import OfTrace
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Progress, Settings, silently
from bayestwin.comparisons.studies.formulas.arguments import flattened
from bayestwin.comparisons.studies.formulas.corners import KINDS
from bayestwin.comparisons.studies.formulas.formula import Formula
from bayestwin.comparisons.studies.formulas.search import Search, Tried
from bayestwin.comparisons.studies.formulas.shrinking import (
    CONFIRMING,
    differing,
    is_same,
    right_only_when,
    shrink,
)
from bayestwin.comparisons.studies.formulas.variation import Setting, Variation, Vary
from bayestwin.comparisons.words import listed, short
from bayestwin.comparisons.words import setting as as_text

TRIALS = 50
ORDER: Sequence[Status] = ("pass", "skipped", "doubt", "fail")


def run_formula(
    formula: Formula,
    vary: Vary | None,
    trials: int,
    settings: Settings,
    progress: Progress = silently,
) -> tuple[Outcome, Setting | None]:
    """Check the example and other settings like it, `trials` in all, and then each corner that the
    model accepts. Also returns any counterexample."""
    with isolated():
        formula.require()
        example = flattened(formula.example, vary if isinstance(vary, Mapping) else ())
        variation = Variation(example, _validated(vary or {}, example, trials), formula.density)
        search = Search(formula, variation, trials, settings, progress)
        search.try_ordinary()
        search.try_corners()
        if search.has_failed:
            return _counterexample(search)
        outcome = _in_general(search.tried, list(_coverage(search)), variation)
    assert outcome.case
    return replace(outcome, settings=settings, case=formula.shown(outcome.case)), None


def _counterexample(search: Search) -> tuple[Outcome, Setting]:
    search.progress("shrinking")
    tried, variation, formula = search.tried, search.variation, search.formula
    smallest = shrink(tried[-1][0], variation, search.verdict_at)
    # Settings like the example never show a corner's slip, so any condition would seem to repair
    # it.
    condition = (
        ""
        if search.failed_corner
        else right_only_when(smallest, variation, search.verdict_at, search.rng, len(tried) > 1)
    )
    failed, first = (search.check(setting, explained=True) for setting in (smallest, tried[-1][0]))
    assert failed and failed.case and first
    # Small numbers breed coincidences, so a cause must have been named before shrinking too.
    before = {each.slips for each in first.remarks if isinstance(each, Suspect)}
    kept = [r for r in failed.remarks if not isinstance(r, Suspect) or r.slips in before]
    remarks = [f"It fails at {as_text(smallest)}.", *kept]
    if corner := search.failed_corner:
        remarks.insert(0, f"The slip showed once `{corner.about}` had {KINDS[corner.kind]}.")
    elif condition:
        tested = f"with that imposed, the failing setting and {CONFIRMING} new ones passed"
        remarks.insert(0, f"Your formula is right only when {condition}: {tested}.")
    elif names := differing(smallest, variation):
        changed = listed([f"`{name}`" for name in names])
        remarks.insert(0, f"The slip shows with other values of {changed} than the example's.")
    meaning = (
        "The formula is right at the example, but not in general."
        if len(tried) > 1 and tried[0][1].verdict == "agree"
        else f"The formula fails at {'the example' if len(tried) == 1 else 'another setting'}."
    )
    return replace(
        failed,
        settings=search.settings,
        case=formula.shown(failed.case),
        checks=[*(c for c in failed.checks if c.topic is not NoDraws), next(_coverage(search))],
        remarks=remarks,
        exhibits=[_table(variation.example, "counterexample", _shown(smallest)), *failed.exhibits],
        meaning=meaning,
    ), formula.arguments(smallest)


def _in_general(tried: Tried, coverage: Sequence[Check], variation: Variation) -> Outcome:
    """Each check at the setting where it did worst."""
    worst: dict[object, tuple[Setting, Check]] = {}
    for setting, outcome in tried:
        for check in outcome.checks:
            _, before = worst.setdefault(_which(check), (setting, check))
            if _badness(check) > _badness(before):
                worst[_which(check)] = setting, check
    checks = [
        replace(check, detail=f"at {as_text(setting)}, {check.detail}")
        if check.status == "doubt"
        else check
        for setting, check in worst.values()
    ]
    varied = _varied(tried, variation)
    overall = replace(
        tried[0][1],
        checks=[*checks, *coverage],
        exhibits=[_table(variation.example, "tried", _ranges(tried, varied))],
    )
    if overall.verdict != "agree":
        return replace(overall, meaning="")
    coarsest = max(
        (outcome for _, outcome in tried),
        key=lambda outcome: outcome.sampling.resolution.variance if outcome.sampling else 0,
    )
    every = [check for _, outcome in tried for check in outcome.checks]
    each = overall.meaning or of_checks(every)
    meaning = f"Each of {len(tried)} settings of {', '.join(varied)} passed. {each}"
    return replace(overall, meaning=meaning, draws=coarsest.draws, sampling=coarsest.sampling)


def _which(check: Check) -> object:
    """What is the same for one check at every setting."""
    finding = check.finding
    if isinstance(finding, OfEntry | OfRange):
        return check.topic, finding.entry
    if isinstance(finding, OfTrace | OfRandom | OfApproximation):
        return check.topic, check.name
    return type(finding) if isinstance(finding, WorstMoment | Unrecorded) else check.topic


def _coverage(search: Search) -> Iterator[Check]:
    tried, refused, variation = search.tried, search.refused, search.variation
    until = " up to the first failure" * search.has_failed
    detail = (
        f"{len(tried)} were checked{until}, and {refused} skipped because the model refused them"
    )
    varied = _varied(tried, variation)
    if search.has_failed or (search.is_complete and varied):
        yield Check("settings", "identity", "pass", detail, float(refused))
    else:
        remedy = (
            "Raise max_seconds, or ask for fewer trials"
            if varied and not search.has_given_up
            else "Say with vary= how to draw valid arguments, and compute any that follow from "
            "others inside the two functions"
        )
        yield Check("settings", "identity", "doubt", f"{detail}. {remedy}", float(refused))
    for corner, error in search.unanswered[:1]:
        detail = (
            f"the formula gave no answer once `{corner.about}` had {KINDS[corner.kind]}. {error}"
        )
        yield Check("unusual settings", "identity", "doubt", detail)
    if untried := [text for kind, text in KINDS.items() if kind not in search.kinds_reached]:
        why = ": the model or vary= allows none, or the formula loses its digits there"
        detail = f"no setting had {', or '.join(untried)}{why * search.is_complete}"
        yield Check("some unusual settings", "density", "skipped", detail)
    for name in variation.example:
        if name not in varied and variation.vary.get(name, True):
            detail = "it was the same in every setting. To vary it, give a function in vary="
            yield Check(f"other values of {name}", "density", "skipped", detail)
    lengths = {variation.length(s, group) for s, _ in tried for group in variation.rows[:1]}
    if len(lengths) < 2 and any(values.ndim for values in variation.arrays.values()):
        detail = "they were the same in every setting. Let the model take its shapes from the data"
        yield Check("other lengths", "density", "skipped", detail)


def _varied(tried: Tried, variation: Variation) -> list[str]:
    example = variation.example
    return [n for n in example if not all(is_same(s[n], example[n]) for s, _ in tried)]


def _badness(check: Check) -> tuple[int, float]:
    return ORDER.index(check.status), (check.limit or 0) if check.kind != "draws" else 0


def _ranges(tried: Tried, varied: Sequence[str]) -> dict[str, str]:
    ranges = {}
    for name in varied:
        ranges[name] = "several values"
        with suppress(TypeError, ValueError):
            values = [np.asarray(setting[name], float) for setting, _ in tried]
            flat, sizes = np.concatenate(values, axis=None), sorted(x.size for x in values)
            ranges[name] = f"{np.nanmin(flat):.4g} to {np.nanmax(flat):.4g}"
            ranges[name] += f"; {sizes[0]} to {sizes[-1]} numbers" * (sizes[0] < sizes[-1])
    return ranges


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
