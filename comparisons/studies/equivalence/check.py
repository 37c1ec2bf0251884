"""One comparison of two models, from the call to its checks."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.consistency.halves import against_itself
from bayestwin.comparisons.density.difference import WIDEST
from bayestwin.comparisons.density.whole_claim import not_searched
from bayestwin.comparisons.draws.two_samples import TIED
from bayestwin.comparisons.findings.equivalence import (
    OTHER,
    Close,
    Diagnosis,
    DrawsNotNeeded,
    ExtraVariables,
    OtherOrderOfLabels,
    SamplingForbidden,
    of_model,
)
from bayestwin.comparisons.findings.trace import NotChecked
from bayestwin.comparisons.resolution import Resolution
from bayestwin.comparisons.settings import Progress, Settings, silently
from bayestwin.comparisons.studies.equivalence import locating, repairs
from bayestwin.comparisons.studies.equivalence.densities import ByDensity, compare_densities
from bayestwin.comparisons.studies.equivalence.naming import (
    label_orders,
    shared_names,
    translation_of,
)
from bayestwin.comparisons.studies.equivalence.posteriors import (
    Moments,
    Posterior,
    Undefined,
    by_derivation,
    by_draws,
)
from bayestwin.comparisons.studies.equivalence.sides import QuickExploration, Side

# The user's mapping is first tried at this many points.
TRIED = 8


@dataclass(frozen=True)
class Equivalence:
    """`diagnoses` say where the models differ and why. `offset` is the first log density less the
    second, if that is a constant."""

    posteriors: Sequence[Posterior]
    checks: Sequence[Check]
    diagnoses: Sequence[Diagnosis]
    offset: float | None
    resolution: Resolution | None

    @cached_property
    def moments(self) -> list[Moments] | None:
        """Of both posteriors, which are derived or sampled now if the verdict did not need them."""
        with isolated(), np.errstate(all="ignore"), suppress(Undefined):
            if all(each.names and each.is_available for each in self.posteriors):
                return [each.moments() for each in self.posteriors]
        return None

    @property
    @np.errstate(all="ignore")
    def distances(self) -> tuple[Array, Array]:
        """The second's means less the first's, in the first's sds, and the ratios of their sds less
        1. Each has a second row of errors, and NaN for a constant."""
        assert self.moments
        first, second = self.moments
        sd = np.where(first.sd > TIED * np.abs(first.mean) + TIED**2, first.sd, np.nan)
        shift, ratio = (second.mean - first.mean) / sd, second.sd / sd
        errors = np.linalg.norm(
            [first.mean_error, second.mean_error, shift * first.sd_error], axis=0
        )
        sd_errors = np.hypot(second.sd_error, ratio * first.sd_error)
        return np.array([shift, errors / sd]), np.array([ratio - 1, sd_errors / sd])

    @property
    def was_not_sampled(self) -> bool:
        """Whether a posterior is lacking only because sampling was not allowed."""
        lacking = [each for each in self.posteriors if not each.is_available]
        return any(isinstance(each.obstacle, SamplingForbidden) for each in lacking)

    @property
    def unhealthy(self) -> list[str]:
        """The models whose draws cannot be trusted even for a rough picture."""
        with isolated(), np.errstate(all="ignore"):
            return [each.side.title for each in self.posteriors if not each.health()[1]]


def run_equivalence(
    models: Sequence[object],
    names: object,
    mapping: object,
    settings: Settings,
    sample: bool = True,
    tolerance: float = 0.0,
    progress: Progress = silently,
) -> Equivalence:
    if not (isinstance(tolerance, int | float) and 0 <= tolerance < 1):
        raise ValueError(f"tolerance is {tolerance!r}: give a number from 0 up to 1.")
    rng, *for_draws = np.random.default_rng(settings.seed).spawn(3)
    with isolated(), np.errstate(all="ignore"):
        first, second = (_explored(*each, rng) for each in zip(OTHER, models, strict=True))
        translation = None
        if mapping is not None:
            typical = first.density.positions(first.base_points)[:TRIED]
            translation = translation_of(mapping, first.density, second.density, typical)
        wanted, common = shared_names(first.density, second.density, names, translation)

        orders = label_orders(first.density, second.density, translation)

        def sides_for(names: Sequence[str]) -> tuple[Side, Side]:
            return Side("first", first, names, translation, orders), Side("second", second, names)

        progress("comparing the densities")
        sides = sides_for(wanted)
        by_density = diagnosed = compare_densities(*sides, tolerance)
        if by_density.check.status == "skipped" and common != wanted:
            # Models that agree on more than was asked agree on that. If not, they may still.
            diagnosed = compare_densities(*sides_for(common), tolerance)
            by_density = diagnosed if diagnosed.check.status == "pass" else by_density

        posteriors = [
            Posterior(s, settings, sample, own) for s, own in zip(sides, for_draws, strict=True)
        ]
        checks, resolution = [by_density.check], None
        if by_density.check.status == "pass":
            for side in sides:
                if unsearched := not_searched(side.exploration):
                    checks.append(of_model(unsearched, side.title))
        if by_density.check.status == "skipped":
            progress("deriving")
            checks += filter(None, [by_derivation(posteriors[0], posteriors[1], tolerance)])
        half = replace(settings, false_alarm_rate=settings.false_alarm_rate / 2)
        for side in sides:
            checks += [of_model(check, side.title) for check in against_itself(side.whole, half)]
        if any(check.status == "fail" for check in checks) or by_density.check.status == "pass":
            checks.append(Check.of("draws", "skipped", DrawsNotNeeded()))
        else:
            own, test = by_draws(posteriors, settings, rng, progress)
            checks, resolution = [*checks, *own], test.resolution if test else None
        if unshared := [name for side in sides for name in _not_compared(side)]:
            checks.append(Check.of("density", "skipped", NotChecked(unshared)))
        differ = any(check.status == "fail" and check.cause != "model" for check in checks)
        diagnoses = _diagnosis(diagnosed, *sides) if differ else []
    return Equivalence(posteriors, checks, diagnoses, by_density.offset, resolution)


def _explored(title: str, model: object, rng: np.random.Generator) -> QuickExploration:
    try:
        return QuickExploration(density_of(model), rng)
    except ValueError as error:
        raise ValueError(f"{error} This is the {title} model.") from error


def _not_compared(side: Side) -> list[str]:
    """What it computes from its free variables, and is not one of the shared variables."""
    density = side.whole.density
    used = {*density.free, *side.names, *map(side.own_name, side.names)}
    names = [
        name for name in (*density.shapes, *density.structure.random_outputs) if name not in used
    ]
    return [f"the {side.title} model's {name}" for name in names]


def _diagnosis(by_density: ByDensity, first: Side, second: Side) -> list[Diagnosis]:
    found: list[Diagnosis] = list(repairs.unequal_lengths(first, second))
    if first.orders:
        found.append(OtherOrderOfLabels(list(first.orders)))
    if discrepancy := by_density.discrepancy:
        variables = locating.variables(discrepancy)
        causes = repairs.causes(discrepancy, variables.names)
        found = [*causes, *found, variables, *locating.terms(discrepancy)]
        if (spread := float(np.ptp(discrepancy.ratio))) < WIDEST:
            found.append(Close(spread))
    if by_density.check.status != "fail":
        found += [ExtraVariables(side.title, side.extra) for side in (first, second) if side.extra]
    return found
