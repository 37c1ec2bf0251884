"""Sentences on how a formula, a model and its draws differ, inferred from the numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayestwin.comparisons.backend.model import ModelDensity
from bayestwin.comparisons.checks import Check, decide
from bayestwin.comparisons.claims import Entry
from bayestwin.comparisons.claims.kinds.marginals import ScipyMarginals
from bayestwin.comparisons.density import WIDEST, Comparison, DensityResult
from bayestwin.comparisons.draws import Draws
from bayestwin.comparisons.draws.moments import mixing_times
from bayestwin.comparisons.hints.constants import ModelConstants, read_constants
from bayestwin.comparisons.hints.differences import Contrast, Moments, describe, suspect
from bayestwin.comparisons.hints.weights import name_weights

# A difference between moments is mentioned once it is this many standard errors.
VISIBLE = 4.5


def explain(
    density: ModelDensity | None,
    entries: Sequence[Entry],
    by_density: DensityResult,
    checks: Sequence[Check],
    draws: Draws | None,
    log_evidence: float | None,
) -> list[str]:
    hints = list(_broadcasts(density)) if density else []
    if decide(checks)[0] != "disagree":
        return hints
    constants = read_constants(density) if density else ModelConstants()
    described = []
    drawn = draws if any(c.kind == "draws" and c.status == "fail" for c in checks) else None
    for entry, comparison in zip(entries, by_density.comparisons, strict=True):
        with np.errstate(all="ignore"):
            if comparison.check.status == "fail" and density:
                described += _mismatch(density, entry, comparison, draws, constants)
            elif drawn and (contrast := _against_draws(entry, drawn)):
                if comparison.check.status == "pass":
                    swapped = replace(contrast, this=contrast.reference, reference=contrast.this)
                    described += describe(swapped)
                else:
                    described += _with_slip(entry, contrast, constants)
    failed = [check for check in checks if check.status == "fail"]
    if not described:
        described = [c.sentence for c in failed if c.kind == "draws"]
    for check in failed:
        if check.kind == "evidence" and log_evidence is not None:
            described.append(_evidence(check, log_evidence, by_density))
    mismatched = any(comparison.check.status == "fail" for comparison in by_density.comparisons)
    if density and mismatched and density.term_names == density.free:
        described.append("The model has no likelihood. If it should, was observed= left out?")
    return list(dict.fromkeys(hints + described))


def _broadcasts(density: ModelDensity) -> Iterator[str]:
    for rv in density.model.observed_RVs:
        data = density.observed(rv.name).shape
        terms = density.pointwise([density.start], rv.name).shape[1:]
        if np.prod(terms) > np.prod(data):
            yield (
                f"The {int(np.prod(data))} observations of {rv.name}, of shape {data}, broadcast to"
                f" {np.prod(terms)} likelihood terms, of shape {terms}, so each is counted more"
                " than once. Should the data have the same shape as the mean?"
            )


def _mismatch(
    density: ModelDensity,
    entry: Entry,
    comparison: Comparison,
    draws: Draws | None,
    constants: ModelConstants,
) -> list[str]:
    check, named = comparison.check, []
    if check.value is None:
        named = [f"The supports differ: {check.detail}.", *_shifted(entry)]
    elif comparison.probes:
        named = name_weights(density, comparison.probes, constants)
    contrast = draws and _against_draws(entry, draws)
    if comparison.exact and (claimed := _claimed(entry)):
        model = Moments("the model", comparison.exact.mean, comparison.exact.covariance)
        blur = max((check.limit or 0) / 10, 1e-4 * min(check.value or 0, 1e-3), 1e-9)
        contrast = Contrast(entry.title, entry.labels, claimed, model, blur, blur)
    described = []
    if contrast:
        described = describe(contrast)[:1] if named else _with_slip(entry, contrast, constants)
    if check.value is None:
        return named + described
    if not described and not named:
        described = [_unseen(entry, comparison)]
    if 3 * check.value < WIDEST and not named:
        described.append(
            "This is small. If it comes from rounded numbers or from jitter, and you accept that, "
            f"pass tolerance={3 * check.value:.0e}."
        )
    return named + described


def _shifted(entry: Entry) -> Iterator[str]:
    given: Any = entry.distribution
    positive = (
        isinstance(entry.distribution, ScipyMarginals)
        and given.family.shapes
        and given.family.a == 0
    )
    if positive and given.parameters["loc"].any() and (given.parameters["scale"] == 1).all():
        yield (
            f"After its shapes, stats.{given.family.name} takes loc, which shifts it, and only "
            "then scale: did you mean scale=?"
        )


def _with_slip(entry: Entry, contrast: Contrast, constants: ModelConstants) -> list[str]:
    slip = _inverted_scale(entry, contrast) or suspect(contrast, constants)
    return [slip, *describe(contrast)[:1]] if slip else describe(contrast)


def _inverted_scale(entry: Entry, contrast: Contrast) -> str | None:
    given: Any = entry.distribution
    if not isinstance(entry.distribution, ScipyMarginals) or not contrast.mean_differs:
        return None
    parameters = given.parameters | {"scale": 1 / given.parameters["scale"]}
    mean, variance = given.family.stats(**parameters)
    repaired = np.where(np.eye(len(mean)), variance, np.nan)
    if contrast.mean_gap(mean) <= contrast.mean_blur and contrast.repaired_by(repaired):
        return (
            f"Your formula for {entry.title} fits with 1/scale in place of scale: was a rate used "
            "as a scale? SciPy's distributions take a scale."
        )
    return None


def _unseen(entry: Entry, comparison: Comparison) -> str:
    """Size a mismatch that the moments do not show. To first order, the slope of log p − log q
    along a score is the shift of its mean."""
    size = f"The log densities of {entry.title} differ by {comparison.check.value:.2g}"
    probes = comparison.probes
    if probes and (comparison.check.value or 0) < WIDEST:
        rows = probes.usable & (probes.depth < 3 + probes.values.shape[1])
        z = entry.distribution.whitened(probes.values[rows])
        if len(z) > 4 * z.shape[1] + 4:
            design = np.hstack([z, z**2, np.ones((len(z), 1))])
            slopes = np.linalg.lstsq(design, (probes.claim - probes.model)[rows])[0]
            shift, stretch = slopes[: z.shape[1]], 2 * slopes[z.shape[1] : -1]
            i = np.abs(shift).argmax()
            return (
                f"{size}: in your formula the mean of {entry.whitened_labels[i]} is about "
                f"{abs(shift[i]):.1g} sd too {'high' if shift[i] > 0 else 'low'}, and no variance "
                f"is off by much more than a fraction {np.abs(stretch).max():.1g}."
            )
    return (
        f"{size}, with no visible difference in any one mean, variance or correlation: the "
        "difference is in the shape, the tails, or a combination of the coordinates."
    )


def _evidence(check: Check, claimed: float, by_density: DensityResult) -> str:
    if by_density.log_evidence is None:
        return f"The log evidence differs from its estimate by bridge sampling: {check.detail}."
    gap = claimed - by_density.log_evidence
    sentence = f"Your log evidence is {abs(gap):.4g} too {'high' if gap > 0 else 'low'}."
    halves = gap / (np.log(2 * np.pi) / 2)
    if round(halves) and abs(halves - round(halves)) < 1e-6:
        return (
            f"{sentence} That is {abs(round(halves))} × ½ log 2π: was a normalising constant"
            " dropped?"
        )
    return sentence


def _claimed(entry: Entry) -> Moments | None:
    """None if the claim has no finite moments."""
    mean, covariance = entry.distribution.moments
    finite = np.isfinite(mean).all() and np.isfinite(np.diag(covariance)).all()
    return Moments("your formula", mean, covariance) if finite else None


def _against_draws(entry: Entry, draws: Draws) -> Contrast | None:
    claimed = _claimed(entry)
    values = entry.pack(draws.posterior)
    rows = values.reshape(-1, values.shape[-1])
    if claimed is None or not np.ptp(rows, axis=0).any():
        return None
    drawn = Moments("the draws", rows.mean(axis=0), np.atleast_2d(np.cov(rows.T)))
    spread = max(2, (((rows - drawn.mean) / drawn.sd) ** 2).var(axis=0).max())
    blurs = VISIBLE * np.sqrt(np.array(mixing_times(values)) * [1, spread] / len(rows))
    return Contrast(entry.title, entry.labels, claimed, drawn, *blurs)
