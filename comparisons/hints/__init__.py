"""Sentences on how a formula, a model and its draws differ, inferred from the numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayestwin.comparisons.checks import Check, decide
from bayestwin.comparisons.claims import Piece, is_marginal
from bayestwin.comparisons.density import WIDEST, Finding, Testimony
from bayestwin.comparisons.draws import Draws
from bayestwin.comparisons.hints.differences import Contrast, Moments, describe, suspect
from bayestwin.comparisons.hints.landmarks import Landmarks, find_landmarks
from bayestwin.comparisons.hints.weights import name_weights
from bayestwin.comparisons.logdensity import LogDensity
from bayestwin.comparisons.moments import mixing_times

# A difference between moments is mentioned once it is this many standard errors.
VISIBLE = 4.5


def explain(
    density: LogDensity | None,
    pieces: Sequence[Piece],
    testimony: Testimony,
    checks: Sequence[Check],
    draws: Draws | None,
    log_evidence: float | None,
) -> list[str]:
    hints = list(_broadcasts(density)) if density else []
    if decide(checks)[0] != "disagree":
        return hints
    landmarks = find_landmarks(density) if density else Landmarks()
    described = []
    drawn = draws if any(c.kind == "draws" and c.status == "fail" for c in checks) else None
    for piece, finding in zip(pieces, testimony.findings, strict=True):
        with np.errstate(all="ignore"):
            if finding.check.status == "fail" and density:
                described += _mismatch(density, piece, finding, draws, landmarks)
            elif drawn and (contrast := _against_draws(piece, drawn)):
                if finding.check.status == "pass":
                    swapped = replace(contrast, this=contrast.reference, reference=contrast.this)
                    described += describe(swapped)
                else:
                    described += _with_slip(piece, contrast, landmarks)
    failed = [check for check in checks if check.status == "fail"]
    if not described:
        described = [c.sentence for c in failed if c.kind == "draws"]
    for check in failed:
        if check.kind == "evidence" and log_evidence is not None:
            described.append(_evidence(check, log_evidence, testimony))
    mismatched = any(finding.check.status == "fail" for finding in testimony.findings)
    if density and mismatched and density.term_names == density.free:
        described.append("The model has no likelihood. If it should, was observed= left out?")
    return list(dict.fromkeys(hints + described))


def _broadcasts(density: LogDensity) -> Iterator[str]:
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
    density: LogDensity, piece: Piece, finding: Finding, draws: Draws | None, landmarks: Landmarks
) -> list[str]:
    check, named = finding.check, []
    if check.value is None:
        named = [f"The supports differ: {check.detail}.", *_shifted(piece)]
    elif finding.probes:
        named = name_weights(density, finding.probes, landmarks)
    contrast = draws and _against_draws(piece, draws)
    if finding.exact and (claimed := _claimed(piece)):
        model = Moments("the model", finding.exact.mean, finding.exact.covariance)
        blur = max((check.limit or 0) / 10, 1e-4 * min(check.value or 0, 1e-3), 1e-9)
        contrast = Contrast(piece.title, piece.labels, claimed, model, blur, blur)
    described = []
    if contrast:
        described = describe(contrast)[:1] if named else _with_slip(piece, contrast, landmarks)
    if check.value is None:
        return named + described
    if not described and not named:
        described = [_unseen(piece, finding)]
    if 3 * check.value < WIDEST and not named:
        described.append(
            "This is small. If it comes from rounded numbers or from jitter, and you accept that, "
            f"pass tolerance={3 * check.value:.0e}."
        )
    return named + described


def _shifted(piece: Piece) -> Iterator[str]:
    given: Any = piece.distribution
    positive = is_marginal(piece) and given.family.shapes and given.family.a == 0
    if positive and given.parameters["loc"].any() and (given.parameters["scale"] == 1).all():
        yield (
            f"After its shapes, stats.{given.family.name} takes loc, which shifts it, and only "
            "then scale: did you mean scale=?"
        )


def _with_slip(piece: Piece, contrast: Contrast, landmarks: Landmarks) -> list[str]:
    slip = _inverted_scale(piece, contrast) or suspect(contrast, landmarks)
    return [slip, *describe(contrast)[:1]] if slip else describe(contrast)


def _inverted_scale(piece: Piece, contrast: Contrast) -> str | None:
    given: Any = piece.distribution
    if not is_marginal(piece) or not contrast.mean_differs:
        return None
    parameters = given.parameters | {"scale": 1 / given.parameters["scale"]}
    mean, variance = given.family.stats(**parameters)
    repaired = np.where(np.eye(len(mean)), variance, np.nan)
    if contrast.mean_gap(mean) <= contrast.mean_blur and contrast.repaired_by(repaired):
        return (
            f"Your formula for {piece.title} fits with 1/scale in place of scale: was a rate used "
            "as a scale? SciPy's distributions take a scale."
        )
    return None


def _unseen(piece: Piece, finding: Finding) -> str:
    """Size a mismatch that the moments do not show. To first order, the slope of log p − log q
    along a score is the shift of its mean."""
    size = f"The log densities of {piece.title} differ by {finding.check.value:.2g}"
    probes = finding.probes
    if probes and (finding.check.value or 0) < WIDEST:
        rows = probes.usable & (probes.depth < 3 + probes.values.shape[1])
        z = piece.distribution.scores(probes.values[rows])
        if len(z) > 4 * z.shape[1] + 4:
            design = np.hstack([z, z**2, np.ones((len(z), 1))])
            slopes = np.linalg.lstsq(design, (probes.claim - probes.model)[rows])[0]
            shift, stretch = slopes[: z.shape[1]], 2 * slopes[z.shape[1] : -1]
            i = np.abs(shift).argmax()
            return (
                f"{size}: in your formula the mean of {piece.score_labels[i]} is about "
                f"{abs(shift[i]):.1g} sd too {'high' if shift[i] > 0 else 'low'}, and no variance "
                f"is off by much more than a fraction {np.abs(stretch).max():.1g}."
            )
    return (
        f"{size}, with no visible difference in any one mean, variance or correlation: the "
        "difference is in the shape, the tails, or a combination of the coordinates."
    )


def _evidence(check: Check, claimed: float, testimony: Testimony) -> str:
    if testimony.log_evidence is None:
        return f"The log evidence differs from its estimate by bridge sampling: {check.detail}."
    gap = claimed - testimony.log_evidence
    sentence = f"Your log evidence is {abs(gap):.4g} too {'high' if gap > 0 else 'low'}."
    halves = gap / (np.log(2 * np.pi) / 2)
    if round(halves) and abs(halves - round(halves)) < 1e-6:
        return (
            f"{sentence} That is {abs(round(halves))} × ½ log 2π: was a normalising constant"
            " dropped?"
        )
    return sentence


def _claimed(piece: Piece) -> Moments | None:
    """None if the claim has no finite moments."""
    mean, covariance = piece.moments
    finite = np.isfinite(mean).all() and np.isfinite(np.diag(covariance)).all()
    return Moments("your formula", mean, covariance) if finite else None


def _against_draws(piece: Piece, draws: Draws) -> Contrast | None:
    claimed = _claimed(piece)
    values = piece.pack(draws.posterior)
    rows = values.reshape(-1, values.shape[-1])
    if claimed is None or not np.ptp(rows, axis=0).any():
        return None
    drawn = Moments("the draws", rows.mean(axis=0), np.atleast_2d(np.cov(rows.T)))
    spread = max(2, (((rows - drawn.mean) / drawn.sd) ** 2).var(axis=0).max())
    blurs = VISIBLE * np.sqrt(np.array(mixing_times(values)) * [1, spread] / len(rows))
    return Contrast(piece.title, piece.labels, claimed, drawn, *blurs)
