"""Sentences on how a formula, a model and its draws differ, and on why where that was tested."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from bayestwin.comparisons.backends.capabilities import without_jitter
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.starts import starts_of
from bayestwin.comparisons.checks import Check, decide, findings_in
from bayestwin.comparisons.claims.functions import Unnormalised
from bayestwin.comparisons.claims.kinds.gaussian import Normal
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.claims.recognising import kind_of
from bayestwin.comparisons.density.difference import WIDEST
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.whole_claim import DensityResult
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.draws.obtain import SamplerRun
from bayestwin.comparisons.explain.constants import ModelConstants, read_constants
from bayestwin.comparisons.explain.derived import LONGEST_FORMULA
from bayestwin.comparisons.explain.differences import describe, of_distribution, of_draws, style_for
from bayestwin.comparisons.explain.evidence import explain_evidence
from bayestwin.comparisons.explain.indices import in_stan_too
from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.naming import name_causes
from bayestwin.comparisons.explain.repairs import Repair, tested_causes
from bayestwin.comparisons.findings.density import OtherSupport
from bayestwin.comparisons.findings.draws import (
    AgainstModel,
    JointDistribution,
    Means,
    OfRange,
    SecondRun,
    WorstMoment,
)
from bayestwin.comparisons.findings.slips import MOST_HINTS, Remark, Slip, Suspect
from bayestwin.comparisons.findings.trace import OfTrace
from bayestwin.comparisons.words import setting, uncapitalised

# A tolerance that is suggested is this many times the difference, which varies with the points.
ROOM = 3


@np.errstate(all="ignore")
def explain(
    exploration: Exploration | None,
    by_density: DensityResult,
    run: SamplerRun,
    checks: Sequence[Check],
    exact: Callable[[], Exact | None],
    is_derived: bool,
    agrees_with: Callable[[Density], bool],
) -> list[Remark]:
    """`is_derived` says that the claim is no formula of the user's. `agrees_with` tests the claim
    against a changed model."""
    hints: list[Remark] = list(_oddities(exploration.density)) if exploration else []
    if decide(checks)[0] != "disagree":
        return hints
    failed = [check for check in checks if check.status == "fail"]
    # Draws that are not the model's say nothing about the formula.
    foreign = [c.sentence for c in failed if c.topic is AgainstModel]
    hints += [c.sentence for c in failed if c.topic is OfTrace or c.cause == "model"]
    astray = run.test.failing if run.test and any(c.kind == "draws" for c in failed) else []
    constants = read_constants(exploration.density) if exploration else ModelConstants()
    by_entry: list[list[Remark]] = []
    advice = []
    for comparison in by_density.comparisons:
        mismatch = Mismatch(
            comparison, exploration, constants, None if foreign else run.draws, exact
        )
        owner = "the derived posterior" if is_derived else "your formula"
        if comparison.check.status == "fail":
            named = [] if is_derived else name_causes(mismatch)
            by_entry.append(_mismatch(mismatch, named, owner))
            room = ROOM * (comparison.check.value or 1)
            if not named and (room < WIDEST or (room < 1 and _has_close_moments(mismatch))):
                advice = [
                    "This is small. If it comes from rounded numbers, from jitter or from an "
                    f"approximation, and you accept that, pass tolerance={room:.0e}."
                ]
        elif run.draws and any(entry is comparison.entry for entry in astray):
            blameless = comparison.confirmed or bool(foreign)
            named = [] if blameless or is_derived else name_causes(mismatch)
            with_draws = Mismatch(comparison, exploration, constants, run.draws)
            by_entry.append([*named, *_against_draws(with_draws, blameless, owner)])
    described: list[Remark] = []
    if not by_density.mismatched:
        whole = [c.sentence for c in failed if c.topic in (OfRange, JointDistribution, SecondRun)]
        rest = [c.sentence for c in failed if c.topic is WorstMoment and not any(by_entry)]
        described += [*rest, *whole, *foreign, *_side_effects(failed)]
    for check in failed:
        if check.kind == "evidence":
            described += explain_evidence(check, by_density, exploration, constants, exact)
    is_mismatch = exploration and any(check.cause == "mismatch" for check in failed)
    changed = without_jitter(exploration.density) if exploration and is_mismatch else None
    if changed and (named := tested_causes([Repair(JITTER, None, partial(agrees_with, changed))])):
        return [*hints, *named, *advice]
    if exploration and by_density.mismatched:
        if exploration.density.term_names == exploration.density.free:
            described.append("The model has no likelihood: no variable has observed=.")
        described += _right_answer(by_density, exact)
    count = max(MOST_HINTS - len(hints) - len(advice) - min(len(described), 2), 1)
    described = [*_leading(by_entry, count), *described]
    if exploration and exploration.density.structure.language == "stan":
        described = [in_stan_too(remark, exploration.density.shapes) for remark in described]
    return list({str(remark): remark for remark in (*hints, *described, *advice)}.values())


JITTER = Suspect.of(
    "Your formula is right for the model without the jitter of 1e-6 that PyMC adds to a Gaussian "
    "process's covariance",
    Slip.JITTER,
)


def _leading(by_entry: Sequence[Sequence[Remark]], count: int) -> list[Remark]:
    """So many of them, in their order. Causes are chosen first, and then each entry's first."""
    places = [(i, j) for i, remarks in enumerate(by_entry) for j in range(len(remarks))]
    places.sort(key=lambda place: (not isinstance(by_entry[place[0]][place[1]], Suspect), place[1]))
    return [by_entry[i][j] for i, j in sorted(places[:count])]


def _has_close_moments(mismatch: Mismatch) -> bool:
    """A nearly singular Gaussian can be far off in its thinnest directions, and in nothing else."""
    if not (exact := mismatch.comparison.exact):
        return False
    mean, covariance = mismatch.claimed.moments
    shifts = (mean - exact.mean) / exact.sd
    stretches = (covariance - exact.covariance) / np.outer(exact.sd, exact.sd)
    return bool(np.abs(np.append(shifts, stretches)).max() < WIDEST / ROOM)


def _side_effects(failed: Sequence[Check]) -> Iterator[str]:
    if findings_in(failed, Means) and len(findings_in(failed, WorstMoment)) > 1:
        yield (
            "Spreads, correlations and tails are checked about the claimed mean, so a wrong mean "
            "can fail those checks too."
        )


def _oddities(density: Density) -> Iterator[str]:
    """Things that the model does and its author is unlikely to have meant."""
    structure, point = density.structure, density.values(starts_of(density)[:1])
    for name, data in structure.observed.items():
        terms = structure.pointwise(point, name).shape[1:]
        if np.prod(terms) > np.size(data):
            yield (
                f"The {np.size(data)} observations of {name}, of shape {np.shape(data)}, broadcast "
                f"to {np.prod(terms)} likelihood terms, of shape {terms}, so each is counted more"
                " than once. Should the data have the same shape as the mean?"
            )
    if kind := structure.overflowed_type:
        yield (
            f"Arithmetic on {kind} numbers overflows in the model, so PyMC's values wrap around, "
            "and this check uses those. Convert the numbers to floats before changing the formula."
        )


def _mismatch(mismatch: Mismatch, named: Sequence[Suspect], owner: str) -> list[Remark]:
    comparison, entry, claimed = mismatch.comparison, mismatch.entry, mismatch.claimed
    check, described = comparison.check, []
    if isinstance(claimed, Unnormalised) and claimed.whitened_coordinates and not claimed.dies_away:
        described = [f"Your density of {entry.title} does not die away, so it is no distribution."]
    elif claimed.whitened_coordinates or claimed.normalised:
        if true := _true_distribution(mismatch):
            blur = max(
                (check.limit or 0) / 10, 1e-4 * min(check.value or 0, 1e-3), 1e-9, true.error
            )
            style = style_for(claimed, true)
            sides = (
                of_distribution(owner, claimed, style),
                of_distribution("the model", true, style, blur),
            )
            described = describe(entry.title, entry.labels, *sides, style)
        elif mismatch.draws:
            described = _against_draws(mismatch, False, owner)
    if isinstance(check.finding, OtherSupport):
        described.insert(0, f"The supports differ: {check.finding.at_one_setting(check)}.")
    remarks: list[Remark] = [*named, *described] or [_unseen(mismatch)]
    if comparison.setting:
        first, where = remarks[0], setting(comparison.setting)
        text = first.observation if isinstance(first, Suspect) else first
        text = f"The conditional {entry.title} is wrong. At {where}: {uncapitalised(text)}"
        remarks[0] = replace(first, observation=text) if isinstance(first, Suspect) else text
        if (fit := mismatch.family) and fit.family and mismatch.has_whole_support:
            remarks.append(f"There, the model has {entry.title} ~ {fit.family.text(*fit.values)}.")
    return remarks


def _true_distribution(mismatch: Mismatch) -> Claimed | None:
    if mismatch.comparison.exact:
        return Normal(mismatch.comparison.exact)
    with suppress(ValueError):
        if (fit := mismatch.family) and fit.family and mismatch.has_whole_support:
            return kind_of(fit.frozen).adapt(fit.frozen, (mismatch.claimed.dimension,))
    return mismatch.derived if mismatch.draws is None or not mismatch.has_whole_support else None


def _against_draws(mismatch: Mismatch, blameless: bool, owner: str) -> list[str]:
    entry, draws = mismatch.entry, mismatch.draws
    if not draws or entry.given or not entry.whitened_labels:
        return []
    values = entry.pack(draws.posterior)
    if not np.ptp(values, axis=(0, 1)).any():
        return []
    style = style_for(entry.distribution, values)
    sides = of_distribution(owner, entry.distribution, style), of_draws(values, style)
    wrong, right = sides[:: -1 if blameless else 1]
    return describe(entry.title, entry.labels, wrong, right, style)


def _unseen(mismatch: Mismatch) -> str:
    """Size a mismatch that the moments do not show. To first order, the slope of log p − log q
    along a whitened coordinate is the shift of its mean."""
    entry, tested, gap = mismatch.entry, mismatch.tested, mismatch.comparison.check.value
    size = (
        f"The two log densities of {entry.title} differ by up to {gap:.2g} after removing a "
        "constant, relative to their fall from a typical point"
    )
    if tested and (gap or 0) < WIDEST and entry.whitened_labels and not mismatch.claimed.discrete:
        rows = tested.usable & (tested.depth < 3 + tested.rows.shape[1])
        z = mismatch.claimed.whitened(tested.rows[rows])
        if len(z) > 4 * z.shape[1] + 4:
            design = np.hstack([z, z**2, np.ones((len(z), 1))])
            slopes = np.linalg.lstsq(design, -tested.ratio[rows])[0]
            shift, stretch = slopes[: z.shape[1]], 2 * slopes[z.shape[1] : -1]
            i = np.abs(shift).argmax()
            return (
                f"{size}: in your formula the mean of {entry.whitened_labels[i]} is about "
                f"{abs(shift[i]):.1g} sd too {'high' if shift[i] > 0 else 'low'}, and no variance "
                f"is off by much more than a fraction {np.abs(stretch).max():.1g}."
            )
    if tested and tested.usable.any():
        is_shown = tested.usable & (tested.depth < 10 + tested.rows.shape[1])
        if not tested.gaps[is_shown].max(initial=0) > (mismatch.comparison.check.limit or 0):
            is_shown[tested.worst_first[0]] = True  # They differ only further out.
        excess = np.where(is_shown & tested.usable, -tested.ratio, np.nan)
        if np.isfinite(excess).sum() > 1:
            high, low = (tested.rows[f(excess)] for f in (np.nanargmax, np.nanargmin))
            i = int(
                np.nanargmax(
                    np.abs(high - low) / (tested.rows[np.isfinite(excess)].std(axis=0) + 1e-300)
                )
            )
            by = np.nanmax(excess) - np.nanmin(excess)
            return (
                f"{size}. Yours favours a point with {entry.labels[i]} = {high[i]:.4g} over one "
                f"with {low[i]:.4g} by {by:.3g} more, in log density, than the model does."
            )
    return f"{size}: the difference is in the shape, the tails, or a combination of coordinates."


def _right_answer(by_density: DensityResult, exact: Callable[[], Exact | None]) -> Iterator[str]:
    wrong = [
        c.entry for c in by_density.comparisons if c.check.status == "fail" and not c.entry.given
    ]
    if not wrong or not (derived := exact()):
        return
    names = [name for entry in wrong for name in entry.names]
    formulas = [text for own, text in derived.formulas.items() if set(own) & set(names)]
    if formulas and sum(map(len, formulas)) <= LONGEST_FORMULA:
        yield f"The model's posterior is {'; '.join(formulas)}."
    elif all(derived.moments(name) is not None for name in names):
        yield f"bt.derive(model) gives the model's exact posterior, by {derived.route}."
