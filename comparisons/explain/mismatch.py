"""A formula that differs from its model, and the two ways to test a suspected cause."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import special

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import MOST_HELD, Density, Values
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.claims.kinds.scipy_frozen import Frozen
from bayestwin.comparisons.claims.marginals import Listed
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.claims.recognising import kind_of
from bayestwin.comparisons.density.choosing import evaluated
from bayestwin.comparisons.density.difference import (
    LEFT_BY_REPAIR,
    TestPoints,
    allowed_after_repair,
)
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.modes import Surface, newton_step, whitening
from bayestwin.comparisons.density.one_entry import Comparison, moment_gap
from bayestwin.comparisons.density.quadratic import implied
from bayestwin.comparisons.derivation.against import OVER_ERROR
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.explain.constants import ModelConstants, read_constants
from bayestwin.comparisons.explain.repairs import Repair
from bayestwin.comparisons.explain.sufficient import FamilyFit, fit_family
from bayestwin.comparisons.findings.slips import Suspect

# The fraction of a difference that a repair may leave in a Gaussian typed with at most DIGITS
# digits. Where draws decide, they must pass at LEVEL, having failed CLEARLY times over.
ROUNDED, DIGITS = 2e-2, 3
LEVEL, CLEARLY = 1e-3, 3
MOST_EXPANDED = 45
# A fitted family is the model's if their log densities differ by less than this.
SAME_FAMILY = 1e-4
Z = np.array([-1.3, 0.1, 1.2])


@dataclass(frozen=True)
class Mismatch:
    comparison: Comparison
    exploration: Exploration | None
    constants: ModelConstants
    draws: Draws | None
    exact: Callable[[], Exact | None] = lambda: None
    rounded: bool = False

    def __post_init__(self) -> None:
        """A comparison of Deterministics was made with the model in other variables."""
        if exploration := self.comparison.exploration:
            object.__setattr__(self, "exploration", exploration)
            object.__setattr__(self, "constants", read_constants(exploration.density))

    @property
    def entry(self) -> Entry:
        return self.comparison.entry

    @property
    def claimed(self) -> Claimed:
        """For a conditional, at the setting where it failed."""
        model = self.comparison.model
        return (model.entry if model else self.entry).distribution

    @property
    def tested(self) -> TestPoints | None:
        """Where the two densities were compared, if they were."""
        return self.comparison.difference.points if self.comparison.difference else None

    @property
    def density(self) -> Density:
        assert self.exploration
        return self.exploration.density

    @property
    def looks_rounded(self) -> bool:
        claimed = self.claimed
        return (
            isinstance(claimed, Frozen)
            and claimed.family.name == "norm"
            and all(float(f"{x:.{DIGITS}g}") == x for p in claimed.parameters.values() for x in p)
        )

    def in_formula(self, suspect: Suspect, repaired: Claimed) -> Repair[Suspect]:
        """The hypothesis that this is the formula without its slip."""
        return Repair(suspect, suspect.slips, partial(self._is_right, repaired))

    def in_model(self, suspect: Suspect, added: Array) -> Repair[Suspect]:
        """The hypothesis that the formula is the posterior of the model with this `added` to its
        log density at `points`. If it is, undoing that slip makes it right."""
        return Repair(suspect, suspect.slips, partial(self._is_reproduced_by, added))

    def fits(self, log_q: Array) -> bool:
        """Whether a formula with these values at the test points would be right."""
        return bool(self.tested and self.tested.against(log_q).gap <= self._allowed)

    @property
    def _share(self) -> float:
        return ROUNDED if self.rounded else LEFT_BY_REPAIR

    @property
    def _allowed(self) -> float:
        check = self.comparison.check
        return allowed_after_repair(check.value or 1, check.limit or 0, self._share)

    def _is_right(self, repaired: Claimed) -> bool:
        tested, exact = self.tested, self.comparison.exact
        if tested and repaired.has_density:
            return self.fits(repaired.log_density(tested.rows))
        if exact:
            gap = moment_gap(repaired, exact)
            return gap is not None and gap <= self._allowed
        if not (self._clearly_wrong and self._against_draws(repaired).p_value > LEVEL):
            return False
        # Draws leave room for a coincidence, which derived marginals do not.
        if (true := self.derived) is None or repaired.discrete:
            return True
        points = np.column_stack([one.ppf(special.ndtr(Z)) for one in true.each])
        return repaired.joint or bool(
            np.abs(repaired.whitened(points).T - Z).max() < 3 * true.error
        )

    @cached_property
    def derived(self) -> Listed | None:
        """The entry's true marginals, if they can be found quickly."""
        entry = self.entry
        with suppress(ValueError):
            if not (entry.given or self.claimed.circular) and (exact := self.exact()):
                each = [one for p in entry.parts for one in exact.marginals(p.name, p.indices)]
                marginals = Listed(each, self.claimed.discrete)
                marginals.error = max(
                    marginals.error, OVER_ERROR * exact.moment_error, LEFT_BY_REPAIR
                )
                return marginals
        return None

    @cached_property
    def points(self) -> Values | None:
        """Where to evaluate a slip made in the model, if such slips can be tested."""
        if (model := self.comparison.model) and (tested := self.tested):
            fits = len(tested.rows) * len(self.density.start) <= 4 * MOST_HELD
            return model.points(tested.rows) if fits and np.isfinite(tested.gap) else None
        if not self.comparison.exact or len(self.density.start) > MOST_EXPANDED:
            return None
        seen = []
        self._expansion(lambda x: seen.append(x) or np.zeros(len(x)))  # type: ignore[func-returns-value]
        return self.density.values(seen[0])

    @cached_property
    def terms(self) -> dict[str, Array]:
        """Those of the model's terms that vary over `points`."""
        if self.points is None:
            return {}
        terms = self._every_term if self.tested else self.density.terms(self.points)
        rows = self.tested.usable if self.tested else slice(None)
        pairs = zip(self.density.term_names, terms.T, strict=False)
        return {name: column for name, column in pairs if np.ptp(column[rows]) > 0}

    @cached_property
    def family(self) -> FamilyFit | None:
        """The exponential family that the model's density of the entry belongs to, if any."""
        difference = self.comparison.difference
        if not difference or self.claimed.discrete:
            return None
        own = np.isin([*self.density.term_names, ""], self.entry.names)
        return fit_family(difference, self._every_term[:, own].sum(axis=1))

    @cached_property
    def has_whole_support(self) -> bool:
        """Whether the model allows all that its family does. A potential may have cut some away."""
        tested, model, fit = self.tested, self.comparison.model, self.family
        if not (tested and model and fit and fit.family and self.exploration):
            return not (tested and tested.unshared.any())
        with suppress(ValueError):
            own = kind_of(fit.frozen).adapt(fit.frozen, (self.claimed.dimension,))
            drawn = own.sample(self.exploration.many, self.exploration.rng)
            return evaluated(model, own, drawn, tested.rows).gap < SAME_FAMILY
        return False

    @cached_property
    def _every_term(self) -> Array:
        assert self.comparison.model and self.tested
        return self.comparison.model.every_term(self.tested.rows)

    def _is_reproduced_by(self, excess: Array) -> bool:
        if difference := self.comparison.difference:
            return difference.is_removed(difference.points.ratio + excess, self._share)
        assert self.exploration and self.exploration.quadratic
        posterior = self.exploration.quadratic
        slope, precision = self._expansion(lambda x: sum(self.terms.values()) + excess)
        if not np.isfinite(precision).all() or np.linalg.eigvalsh(precision).min() <= 0:
            return False
        move, axes = newton_step(posterior.mode.axes[None], whitening(precision, 1e-12)[0], slope)
        mode = replace(posterior.mode, position=posterior.mode.position + move[0], axes=axes[0])
        slipped = implied(
            replace(posterior, mode=mode),
            lambda x: self.entry.pack(self.density.values(x, self.entry.names)),
        )
        gap = moment_gap(self.claimed, slipped) if slipped else None
        return gap is not None and gap <= self._allowed

    def _expansion(self, log_density: Callable[[Array], Array]) -> tuple[Array, Array]:
        assert self.exploration and self.exploration.quadratic
        mode = self.exploration.quadratic.mode
        return Surface(log_density).expansion(mode.position[None], mode.axes[None], np.ones(1))

    @cached_property
    def _clearly_wrong(self) -> bool:
        if not self.draws or self.entry.given or not self.entry.whitened_labels:
            return False
        test = self._against_draws(self.claimed)
        return bool(np.abs(test.deviations).max() > CLEARLY * test.limit)

    def _against_draws(self, claimed: Claimed) -> MomentTest:
        assert self.draws
        test = MomentTest([Entry(self.entry.parts, claimed)], LEVEL)
        test.add(self.draws.thinned(max(40_000 // self.draws.shape[0], 1)))
        return test
