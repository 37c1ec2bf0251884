"""Replicates: parameters and data drawn together, so that each is an exact posterior draw for its
own data. A model for which that cannot be done is refused here."""

from collections.abc import Collection, Sequence

import numpy as np
import pymc as pm

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backends.capabilities import confirm_with_library
from bayestwin.comparisons.backends.precision import perturb
from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.backends.pymc.joint import CannotDraw, Joint
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.backends.round_off import NO_DIGITS

# A pilot of this many replicates sets the scale of each test function.
PILOT = 2000
# The pilot of a model with this many numbers, data included, takes 80 MB.
MOST_NUMBERS = 5000
# Up to this share of draws may be left out as too extreme. That moves no test by as much as one
# standard error at the default resolution.
EXTREME_SHARE = 1e-3
# A step must be able to multiply three numbers, or their reciprocals, without overflow.
HUGE = 1e100
TINY = float(np.finfo(float).tiny)
ANY_PRIOR = (
    "A step that is right for one prior is usually right for all, so make the prior's parameters "
    "arguments of both the model and the step, and check it at moderate values, such as "
    "Normal(0, 2) or Gamma(2, 2)."
)


class Prior:
    """Variables in `unseen` are never shown to a step, so they may be as extreme as they like."""

    def __init__(self, model: object, unseen: Collection[str], rng: np.random.Generator) -> None:
        _require_a_proper_prior(model)
        joint = Joint(model)
        self._joint, self._unseen = joint, unseen
        self.density: Density = joint.density
        self.parameters, self.observed = joint.parameters, joint.observed
        self._drawn = self._left_out = 0
        self._require_no_hidden_constraint(self._raw(PILOT // 10, rng))
        self.pilot = self.draw(PILOT, rng)
        confirm_with_library(self.density, self.density.positions(rows_of(self.pilot, slice(100))))

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """`count` replicates, less the very few that are too extreme to compute with."""
        raw = self._raw(count, rng)
        points = self.off_the_bounds(raw)
        extreme = self._extreme(raw, points)
        left_out = np.any(list(extreme.values()), axis=0)
        self._drawn += count
        self._left_out += int(left_out.sum())
        expected = EXTREME_SHARE * max(self._drawn, PILOT)
        if self._left_out > expected + 3 * np.sqrt(expected):
            most = max(rows.sum() for rows in extreme.values())
            name = next(name for name, rows in extreme.items() if 2 * rows.sum() >= most)
            raise ValueError(
                f"The prior is too vague to simulate from: in more than {EXTREME_SHARE:.1%} of its "
                f"draws, {name!r} overflows, underflows or is too extreme for its log density to "
                f"be computed. {ANY_PRIOR}"
            )
        return rows_of(points, ~left_out)

    def off_the_bounds(self, points: Values) -> dict[str, Array]:
        """A positive number can round to 0, and a probability to 1. These are moved just inside."""
        inside = dict(points)
        for name in self.parameters:
            transform = self.density.transform(name)
            if transform in ("log", "logodds", "simplex"):
                inside[name] = np.where(inside[name] == 0, TINY, inside[name])
            if transform == "logodds":
                inside[name] = np.where(inside[name] == 1, 1 - EPSILON, inside[name])
        return inside

    def terms_without(self, names: Collection[str]) -> list[str]:
        """The terms of the log density in which none of these variables appears."""
        involved = self.density.structure.variables_in
        return [term for term in self.density.term_names if set(names).isdisjoint(involved(term))]

    def _raw(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        try:
            return self._joint.draw(count, rng)
        except CannotDraw as error:
            cause = next(iter(str(error.cause).splitlines()), type(error.cause).__name__)
            raise ValueError(
                f"PyMC cannot draw {error.name!r} ({cause.rstrip('.')}), and check_step must "
                "simulate parameters and data. Use a distribution that can be drawn from, or give "
                "a CustomDist its `random` or `dist` argument."
            ) from error.cause

    def _extreme(self, raw: Values, points: Values) -> dict[str, np.ndarray]:
        """For each variable, the replicates in which double precision cannot hold it."""
        density, structure = self.density, self.density.structure
        seen = [name for name in density.free if name not in self._unseen]
        extreme = {}
        for name in seen:
            values = flat(raw[name])
            is_outside = ~(np.abs(values) < HUGE) | (values != flat(points[name]))
            if density.transform(name) == "log":
                is_outside |= values < 1 / HUGE
            extreme[name] = is_outside.any(axis=1)
        if names := self.terms_without(self._unseen):
            moved = {
                name: x if name in structure.point_masses else perturb(x, EPSILON)
                for name, x in points.items()
            }
            change = structure.some_terms(points, names) - structure.some_terms(moved, names)
            for name, column in zip(names, change.T, strict=True):
                extreme[name] = extreme.get(name, False) | ~(np.abs(column) < NO_DIGITS)
        return extreme

    def _require_no_hidden_constraint(self, points: Values) -> None:
        """PyMC's draws ignore potentials, and transforms that cut away part of a distribution."""
        structure = self.density.structure
        for name in structure.potentials:
            values = structure.some_terms(points, [name])
            if not (np.isfinite(values).all() and np.ptp(values) == 0):
                raise ValueError(
                    f"The model has the Potential {name!r}, which PyMC's prior draws ignore, so "
                    "they would not follow the model's density. Write it as a distribution: an "
                    "observed variable for a likelihood, pm.Truncated for a bound, or a CustomDist "
                    "with both `logp` and `random`."
                )
        for name in self.parameters:
            transform = self.density.transform(name)
            if transform and structure.prior_kind(name) == "unknown":
                inside, _ = structure.some_positions(self.off_the_bounds(points), [name])
                if not inside.all() and _is_ordinary(points[name][~inside]).any():
                    raise ValueError(
                        f"The transform of {name!r} ({transform}) forbids {1 - inside.mean():.0%} "
                        "of PyMC's prior draws, which ignore it. Build the constraint into the "
                        "distribution: pm.Truncated for a bound, or a first value and positive "
                        "gaps for an order. If the step does not need it, remove the transform."
                    )


def _require_a_proper_prior(model: object) -> None:
    if not isinstance(model, pm.Model):
        raise ValueError(
            f"model is a {type(model).__name__}: give a pymc.Model. check_step simulates "
            "parameters and data, which a log density alone does not allow."
        )
    density = density_of(model)
    if improper := [n for n in density.free if density.structure.prior_kind(n) == "improper"]:
        raise ValueError(
            f"The prior of {quoted(improper)} is improper, so it cannot be drawn from. Give it a "
            f"proper prior. {ANY_PRIOR}"
        )
    size = len(density.start) + sum(np.size(y) for y in density.structure.observed.values())
    if size > MOST_NUMBERS:
        raise ValueError(
            f"The model has {size:,} numbers, counting its data, and check_step takes at most "
            f"{MOST_NUMBERS:,}. Build it with fewer rows: the data are simulated anyway, and most "
            "slips show more clearly with 10 or 20."
        )


def _is_ordinary(values: Array) -> np.ndarray:
    sizes = np.abs(flat(values))
    return np.asarray(((sizes < HUGE) & (sizes > 1 / HUGE)).all(axis=1))


def flat(values: np.ndarray) -> np.ndarray:
    """One row of numbers for each replicate."""
    return values.reshape(len(values), int(np.prod(values.shape[1:])))


def rows_of(points: Values, rows: np.ndarray | slice | Sequence[int]) -> dict[str, Array]:
    return {name: values[rows] for name, values in points.items()}


def count_of(points: Values) -> int:
    return len(next(iter(points.values())))


def quoted(names: Sequence[object]) -> str:
    return ", ".join(map(repr, names))
