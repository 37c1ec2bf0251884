"""A mode, a step of EM or Laplace's approximation, against the maximum that it claims to be at."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayestwin.analytic import Gaussian
from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.approximations import hints
from bayestwin.comparisons.approximations.judging import Judged, by_distance, in_doubt
from bayestwin.comparisons.approximations.objectives import JOINED, Objective
from bayestwin.comparisons.approximations.summit import Summit, about, climbed, precision, rising
from bayestwin.comparisons.backends.coordinates import bounds_of
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.round_off import round_off
from bayestwin.comparisons.checks import Check, Estimate
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.kinds.gaussian import Normal
from bayestwin.comparisons.explain.repairs import Repair, tested_causes
from bayestwin.comparisons.findings.approximations import (
    FromOptimum,
    Impossible,
    NoCurvature,
    Saddle,
)
from bayestwin.comparisons.findings.slips import Remark, Slip, Suspect
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.words import listed

# A claim that lies on a bound is moved inside by the least of these fractions that leaves the
# density with less round-off than this.
INSIDE, SHARP = (1e-14, 1e-11, 1e-8, 1e-6), 1e-8
# A positive x's density, times x to this power, is the density of this function of it.
SCALES = {1: "log {}", -1: "{}²", 0.5: "√{}", 2: "1/{}", 3: "1/{}²"}
# Laplace's approximation needs the density to bend by at least this much along each axis.
LEAST_BEND = 1e-3


@dataclass(frozen=True)
class Claim:
    """`part` says what the objective's maximum is called. If the claim `is_iterated`, it may come
    from a search that was stopped early."""

    objective: Objective
    density: Density
    part: str
    settings: Settings
    is_iterated: bool = True

    @property
    def resolution(self) -> float:
        return self.settings.mean_resolution


def of_point(claim: Claim) -> Judged:
    return _at_maximum(claim)[0]


def of_laplace(claim: Claim, entries: Sequence[Entry]) -> Judged:
    """The curvature is taken at the true mode, so that a wrong mean is not blamed twice."""
    judged, summit = _at_maximum(claim)
    if summit is None:
        return Judged(judged.checks, judged.remarks, entries)
    objective, chart = claim.objective, claim.objective.chart
    part, settings = claim.part.replace("mode", "curvature", 1), claim.settings
    is_smooth = not summit.pinned.any() and summit.axes.shape[1] == len(summit.x)
    bends, error = (
        precision(objective, summit, settings.variance_resolution) if is_smooth else (None, 0)
    )
    if bends is None or not np.linalg.eigvalsh(np.nan_to_num(bends.sum(axis=0)))[0] > LEAST_BEND:
        return Judged([*judged.checks, in_doubt(NoCurvature(part))], judged.remarks, entries)

    def gaps(bend: Array) -> list[float]:
        try:
            factor = chart.basis @ np.linalg.solve(np.linalg.cholesky(bend), summit.axes.T).T
        except np.linalg.LinAlgError:
            return [np.inf] * len(entries)
        return [_gap(x, factor[_rows(chart.entry, x)]) for x in entries]

    whole, remarks = bends.sum(axis=0), list(judged.remarks)
    size, entry = max(zip(gaps(whole), entries, strict=True), key=lambda pair: pair[0])
    error += max(each.distribution.error for each in entries)
    check = by_distance(FromOptimum(part, None, size, error), settings)
    factor = np.linalg.solve(np.linalg.cholesky(whole), summit.axes.T).T
    if check.status == "fail":
        allowed = hints.allowed(size, error, settings)
        true = Gaussian(
            entry.distribution.moments[0], factor=(chart.basis @ factor)[_rows(chart.entry, entry)]
        )
        by_term = hints.of_terms(
            _named(objective, bends),
            claim.density,
            lambda change: max(gaps(whole + change)) <= allowed,
            " in the curvature",
        )
        is_whole = true.rank == true.dimension
        right = Normal(
            true if entry.distribution.joint else Gaussian(true.mean, factor=np.diag(true.sd))
        )
        formula = hints.of_formula(entry, right, claim.density, 10 * allowed) if is_whole else ()
        remarks += [
            _worst_covariance(entry, true),
            *tested_causes(by_term, formula, _diagonal(entry, true, allowed)),
        ]
    peak = objective.log_density(summit.peak[None])[0]
    evidence = peak + np.linalg.slogdet(factor)[1] + len(factor) / 2 * np.log(2 * np.pi)
    estimate = Estimate(float(evidence), error * len(factor) ** 0.5 + summit.noise)
    return Judged([*judged.checks, check], remarks, entries, estimate)


def _at_maximum(claim: Claim) -> tuple[Judged, Summit | None]:
    """With the maximum that the claim is at, or else the one that a climb from it reaches."""
    objective, part = claim.objective, claim.part
    if (x := _just_inside(claim)) is None:
        check = Check.of("density", "fail", Impossible(part))
        return Judged([check], [check.sentence]), None
    here = about(objective, x, claim.resolution)
    at_edge = [
        label
        for label, is_pinned in zip(objective.chart.labels, here.pinned, strict=True)
        if is_pinned
    ]
    check = by_distance(
        FromOptimum(part, here.distance, None, here.error, at_edge=at_edge), claim.settings
    )
    is_saddle = check.status != "fail" and rising(objective, here, claim.resolution) is not None
    if check.status != "fail" and not is_saddle:
        return Judged([check]), here
    top = climbed(objective, here, claim.resolution)
    remarks: list[Remark] = [_moved(claim, here, top)]
    if is_saddle:
        kind = "minimum" if (here.curvatures < 0).all() else "saddle point"
        remarks.insert(0, Suspect.of(f"The claim is a {kind}, and no maximum", Slip.SADDLE))
        return Judged([Check.of("density", "fail", Saddle(part))], remarks), top
    allowed = hints.allowed(here.distance, here.error, claim.settings)

    def is_removed(change: Array) -> bool:
        return bool(np.linalg.norm(here.slope + change) <= allowed)

    def is_cause(change: Array) -> bool:
        """Terms that are level at the maximum would, left out, make every point a maximum."""
        at_claim, at_top = np.split(change, [len(here.slope)])
        return is_removed(at_claim) and bool(np.linalg.norm(at_top) > allowed)

    columns = _named(objective, np.hstack([here.slopes, top.slopes])) if top else {}
    causes = tested_causes(
        [
            *_other_scales(claim, here, is_removed),
            *hints.of_terms(columns, claim.density, is_cause),
        ]
    )
    if not causes and top and claim.is_iterated:
        remarks += hints.if_unconverged(here.distance)
    return Judged([check], [*remarks, *causes]), top


def _just_inside(claim: Claim) -> Array | None:
    """The claim's coordinates, or None if the model rules them out."""
    chart, density = claim.objective.chart, claim.density
    bounds = np.array(
        [
            bounds_of(density).get(p.name, (-np.inf, np.inf))
            for p in chart.entry.parts
            for _ in p.indices.flat
        ]
    )
    x, usual = (
        chart.origin[chart.free],
        chart.entry.pack(density.values(density.start[None], chart.entry.names))[0],
    )
    is_on_bound = np.isclose(chart.origin[:, None], bounds, 1e-12, 1e-100).any(axis=1)
    tried = x + np.array([0, *INSIDE])[:, None] * ((usual - chart.origin) * is_on_bound)[chart.free]
    tried = tried[1:] if is_on_bound.any() else tried[:1]
    tried = tried[np.isfinite(claim.objective.log_density(tried))]
    if len(tried) < 2:
        return tried[0] if len(tried) else None
    return tried[np.maximum(round_off(claim.objective, tried), SHARP).argmin()]


def _named(objective: Objective, columns: Array) -> dict[str, Array]:
    """Terms that an integral has joined are no one prior or likelihood, so they are left out."""
    return {name: x for name, x in zip(objective.names, columns, strict=True) if name != JOINED}


def _moved(claim: Claim, here: Summit, top: Summit | None) -> str:
    chart = claim.objective.chart
    target = (top or here).peak
    scales = np.linalg.norm((top or here).axes, axis=1)
    distances = np.abs(target - here.x) / np.where(
        scales > 0, scales, np.abs(target - here.x) + 1e-300
    )
    i = int(distances.argmax())
    if top is None:
        way = "higher" if target[i] > here.x[i] else "lower"
        return f"The density rises towards {way} {chart.labels[i]}, and has no maximum nearby."
    more = int((distances > claim.resolution).sum()) - 1
    text = hints.differing(
        chart.labels[i],
        chart.origin[chart.free[i]],
        target[i] * (abs(target[i]) > 1e-9 * abs(here.x[i])),
    )
    return f"In the claim, {text}{f', and {more} more of its numbers are off' * (more > 0)}."


def _other_scales(
    claim: Claim, here: Summit, is_removed: Callable[[Array], bool]
) -> Iterator[Repair[Suspect]]:
    """The maximum of the density of some function of the variables, which has a Jacobian."""
    chart, density = claim.objective.chart, claim.density
    names = [name for name in chart.entry.names if name in density.free and density.transform(name)]
    if not names or not here.axes.size:
        return
    steps = 1e-4 * here.axes.T
    rows = chart.rows(np.vstack([here.x + steps, here.x - steps]))
    positions = density.positions(chart.entry.put(density.values(density.start[None]), rows))
    ahead, behind = np.split(density.jacobians(positions), 2)
    slopes = dict(zip(density.free, (ahead - behind).T / 2e-4, strict=True))
    for name in names:
        is_positive = density.transform(name) == "log"
        for power, written in (
            SCALES if is_positive else {1: "the unconstrained form of {}"}
        ).items():
            suspect = Suspect.of(
                f"The claim is the maximum on the scale of {written.format(name)}", Slip.OTHER_SCALE
            )
            yield Repair(suspect, Slip.OTHER_SCALE, partial(is_removed, power * slopes[name]))
    observation = (
        f"The claim is the maximum with {listed(names)} on a sampler's unconstrained scale"
    )
    every = np.sum([slopes[name] for name in names], axis=0)
    yield Repair(
        Suspect.of(observation, Slip.OTHER_SCALE), Slip.OTHER_SCALE, partial(is_removed, every)
    )


def _rows(whole: Entry, entry: Entry) -> list[int]:
    return [whole.labels.index(label) for label in entry.labels]


def _gap(entry: Entry, factor: Array) -> float:
    """The most by which a claimed variance is off from that of F Fᵀ, along any direction that the
    entry says anything about."""
    claimed = entry.distribution
    if isinstance(claimed, Normal):
        whitened = claimed.core.whiten(factor.T)
        return float(np.abs(np.linalg.svd(whitened, compute_uv=False) ** -2 - 1).max())
    sds = np.linalg.norm(factor, axis=1)
    return float(np.nanmax(np.abs(claimed.moments[1] - factor @ factor.T) / np.outer(sds, sds)))


def _worst_covariance(entry: Entry, true: Gaussian) -> str:
    claimed = entry.distribution.moments[1]
    gaps = np.nan_to_num(np.abs(claimed - true.covariance) / np.outer(true.sd, true.sd))
    i, j = np.unravel_index(gaps.argmax(), gaps.shape)
    title = (
        f"the variance of {entry.labels[i]}"
        if i == j
        else f"the covariance of {entry.labels[i]} and {entry.labels[j]}"
    )
    return f"In the claim, {hints.differing(title, claimed[i, j], true.covariance[i, j])}."


def _diagonal(entry: Entry, true: Gaussian, allowed: float) -> Iterator[Repair[Suspect]]:
    """Each variance is the one with all the other numbers held still."""
    if true.dimension > 1 and true.rank == true.dimension:
        precisions = (true.whiten(np.eye(true.dimension)) ** 2).sum(axis=1)
        gap = np.abs(np.diag(entry.distribution.moments[1]) * precisions - 1).max()
        observation = "Each of your variances is 1 over one diagonal entry of the curvature"
        yield Repair(Suspect.of(observation, Slip.ONLY_DIAGONAL), None, lambda: gap <= allowed)
