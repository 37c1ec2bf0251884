"""A term of the model with the wrong weight.

The right posterior takes every log prior and log likelihood once. If log q is matched exactly with
some other weight on one of them, that weight is the slip.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.density.reparametrised import JACOBIAN
from bayestwin.comparisons.explain.constants import ModelConstants
from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.repairs import Repair
from bayestwin.comparisons.findings.slips import Slip, Suspect

RANK = 2
# No test tells a weight this small from none.
NOTHING = 1e-6
# Writing v for the variance σ² weights a Gaussian term by σ²/v, a power of σ.
POWERS = {
    1: Slip.SD_FOR_VARIANCE,
    -2: Slip.VARIANCE_FOR_SD,
    4: Slip.PRECISION_OR_VARIANCE,
    6: Slip.PRECISION_FOR_SD,
    3: Slip.SD_FOR_PRECISION,
    2: Slip.VARIANCE_LEFT_OUT,
}


@dataclass(frozen=True)
class WeightedTerm:
    """`count` is the number of observations behind it, or 0 for a prior."""

    title: str
    column: Array
    sd: float | None
    count: int

    @property
    def slips(self) -> dict[float, tuple[Slip, ...]]:
        """The weights that known slips give it."""
        known = [
            (0, Slip.TERM_DROPPED),
            *((self.sd**power, slip) for power, slip in POWERS.items() if self.sd),
            (2, Slip.TWICE_IN_FORMULA),
            (0.5, Slip.TWICE_IN_MODEL),
        ]
        if (n := self.count) > 1:
            known += [(1 / n, Slip.MEAN_OF_DATA_FOR_SUM)]
            known += [((n - 1) / n, Slip.N_LESS_1_FOR_N), (n / (n - 1), Slip.N_FOR_N_LESS_1)]
        by_weight: dict[float, list[Slip]] = {}
        for weight, slip in known:
            by_weight.setdefault(float(f"{weight:.13g}") * (weight > NOTHING), []).append(slip)
        return {weight: tuple(slips) for weight, slips in by_weight.items() if weight != 1}

    def suspect(self, weight: float) -> Suspect:
        start = f"Your formula weights {self.title} by {weight:.4g}"
        if weight in self.slips:
            details = {
                "counted": "the data" if self.count else "it",
                "variance": (self.sd or 0) ** 2,
            }
            return Suspect(start, self.slips[weight], details)
        if not self.sd:
            return Suspect(f"{start}, where the model weights it by 1")
        return Suspect(
            f"{start}, as if its variance were {self.sd**2 / weight:.4g} and not {self.sd**2:.4g}"
        )


def repairs(mismatch: Mismatch) -> Iterator[Repair[Suspect]]:
    singles, groups = _terms(mismatch)
    for term in (*groups, *singles):
        for weight in term.slips:
            yield mismatch.in_model(term.suspect(weight), (weight - 1) * term.column)
    # The same confusion in every Gaussian term.
    gaussian = [(term, term.sd) for term in singles if term.sd and term.sd != 1]
    for power, slip in POWERS.items() if len(gaussian) > 1 else ():
        pairs = [(term, float(f"{sd**power:.13g}")) for term, sd in gaussian]
        each = " and ".join(f"{term.title} by {weight:.4g}" for term, weight in pairs)
        slip = Slip.VARIANCES_LEFT_OUT if slip is Slip.VARIANCE_LEFT_OUT else slip
        added = np.sum([(weight - 1) * term.column for term, weight in pairs], axis=0)
        yield mismatch.in_model(Suspect.of(f"Your formula weights {each}", slip), added)


def fitted(mismatch: Mismatch) -> Iterator[Repair[Suspect]]:
    """A weight that no known slip gives is stated, with no guess at its cause."""
    tested, (singles, groups) = mismatch.tested, _terms(mismatch)
    # With only two values, as a coin has, some weight would fit any error at all.
    if tested and len(np.unique(tested.rows[tested.usable], axis=0)) > 2:
        for term in (*groups, *singles):
            excess, column = (
                (x - x[tested.usable].mean())[tested.usable] for x in (-tested.ratio, term.column)
            )
            if (slope := excess @ column / (column @ column)) > -1:
                yield mismatch.in_model(term.suspect(1 + slope), slope * term.column)


def _terms(mismatch: Mismatch) -> tuple[list[WeightedTerm], list[WeightedTerm]]:
    return (
        weighted_terms(mismatch.terms, mismatch.density, mismatch.constants)
        if mismatch.terms
        else ([], [])
    )


def weighted_terms(
    columns: Mapping[str, Array], density: Density, constants: ModelConstants
) -> tuple[list[WeightedTerm], list[WeightedTerm]]:
    """The terms one by one, and as one prior and one likelihood if that joins any."""
    singles, groups = [], []
    own = [name for name in columns if name != JACOBIAN]
    if JACOBIAN in columns:
        title = "the Jacobian of the change of variables"
        singles.append(WeightedTerm(title, columns[JACOBIAN], None, 0))
    for is_prior, kind, link in ((True, "prior", "on"), (False, "likelihood", "of")):
        names = [name for name in own if (name in density.shapes) == is_prior]
        counts = [
            len(np.atleast_1d(constants.observed.get(name, [0] * (not is_prior)))) for name in names
        ]
        for name, count in zip(names, counts, strict=True):
            title = f"the {kind} {link} {name}" if len(names) > 1 or is_prior else f"the {kind}"
            singles.append(WeightedTerm(title, columns[name], constants.sd.get(name), count))
        if len(names) > 1:
            sds = {constants.sd.get(name) for name in names}
            total = np.sum([columns[name] for name in names], axis=0)
            sd = sds.pop() if len(sds) == 1 else None
            groups.append(WeightedTerm(f"the {kind}", total, sd, sum(counts)))
    return singles, groups
