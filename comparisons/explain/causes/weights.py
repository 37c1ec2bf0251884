"""A term of the model with the wrong weight.

The right posterior takes every log prior and log likelihood once. If log q is matched exactly with
some other weight on one of them, that weight is the slip.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.density.reparametrised import JACOBIAN
from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.suspect import Suspect

RANK = 2
# No test tells a weight this small from none.
NOTHING = 1e-6
# Writing v for the variance σ² weights a Gaussian term by σ²/v, a power of σ.
POWERS = {
    1: "was a standard deviation used as a variance?",
    -2: "was a variance used as a standard deviation?",
    4: "was a precision used as a variance, or a variance as a precision?",
    6: "was a precision used as a standard deviation?",
    3: "was a standard deviation used as a precision?",
    2: "was its variance, {variance:.4g}, left out?",
}


@dataclass(frozen=True)
class WeightedTerm:
    """`count` is the number of observations behind it, or 0 for a prior."""

    title: str
    column: Array
    sd: float | None
    count: int

    @property
    def slips(self) -> dict[float, str]:
        """The weights that known slips give it, with their questions."""
        counted = "the data" if self.count else "it"
        known = [
            (0, "was it dropped from the formula, or is it in the model by mistake?"),
            *((self.sd**k, q.format(variance=self.sd**2)) for k, q in POWERS.items() if self.sd),
            (2, f"does your formula count {counted} twice?"),
            (0.5, f"does the model count {counted} twice?"),
        ]
        if (n := self.count) > 1:
            known += [(1 / n, "was a mean over the data used for a sum?")]
            known += [
                ((n - 1) / n, "was n − 1 used for n?"),
                (n / (n - 1), "was n used for n − 1?"),
            ]
        by_weight: dict[float, list[str]] = {}
        for weight, question in known:
            by_weight.setdefault(float(f"{weight:.13g}") * (weight > NOTHING), []).append(question)
        return {weight: " Or ".join(asked) for weight, asked in by_weight.items() if weight != 1}

    def suspect(self, weight: float) -> Suspect:
        start = f"Your formula weights {self.title} by {weight:.4g}"
        if weight in self.slips:
            return Suspect(start, self.slips[weight])
        if not self.sd:
            return Suspect(f"{start}, where the model weights it by 1")
        return Suspect(
            f"{start}, as if its variance were {self.sd**2 / weight:.4g} and not {self.sd**2:.4g}"
        )


def causes(mismatch: Mismatch) -> Iterator[Suspect]:
    singles, groups = _terms(mismatch)
    for terms in (groups, singles):
        suspects = [
            term.suspect(weight)
            for term in terms
            for weight in term.slips
            if mismatch.reproduced_by((weight - 1) * term.column)
        ]
        if suspects:
            yield from suspects
            return
    # The same confusion in every Gaussian term.
    gaussian = [term for term in singles if term.sd and term.sd != 1]
    for power in POWERS if len(gaussian) > 1 else ():
        weights = [float(f"{term.sd**power:.13g}") for term in gaussian]  # type: ignore[operator]
        pairs = list(zip(gaussian, weights, strict=True))
        if mismatch.reproduced_by(np.sum([(w - 1) * term.column for term, w in pairs], axis=0)):
            each = " and ".join(f"{term.title} by {weight:.4g}" for term, weight in pairs)
            question = POWERS[power] if power != 2 else "were their variances left out?"
            yield Suspect(f"Your formula weights {each}", question)
    yield from _fitted(mismatch, [*groups, *singles])


def _fitted(mismatch: Mismatch, terms: Sequence[WeightedTerm]) -> Iterator[Suspect]:
    """A weight that no known slip gives is stated, with no guess at its cause."""
    probes = mismatch.comparison.probes
    # With only two values, as a coin has, some weight would fit any error at all.
    if probes and not mismatch.rounded and len(np.unique(probes.values[probes.usable], axis=0)) > 2:
        for term in terms:
            excess, column = (
                (x - x[probes.usable].mean())[probes.usable]
                for x in (probes.claim - probes.model, term.column)
            )
            slope = excess @ column / (column @ column)
            if slope > -1 and mismatch.reproduced_by(slope * term.column):
                yield term.suspect(1 + slope)


def _terms(mismatch: Mismatch) -> tuple[list[WeightedTerm], list[WeightedTerm]]:
    """The terms one by one, and as one prior and one likelihood if that joins any."""
    singles, groups, constants = [], [], mismatch.constants
    own = [name for name in mismatch.terms if name != JACOBIAN]
    if JACOBIAN in mismatch.terms:
        title = "the Jacobian of the change of variables"
        singles.append(WeightedTerm(title, mismatch.terms[JACOBIAN], None, 0))
    for is_prior, kind, link in ((True, "prior", "on"), (False, "likelihood", "of")):
        names = [name for name in own if (name in mismatch.density.shapes) == is_prior]
        counts = [
            len(np.atleast_1d(constants.observed.get(name, [0] * (not is_prior)))) for name in names
        ]
        for name, count in zip(names, counts, strict=True):
            title = f"the {kind} {link} {name}" if len(names) > 1 or is_prior else f"the {kind}"
            singles.append(WeightedTerm(title, mismatch.terms[name], constants.sd.get(name), count))
        if len(names) > 1:
            sds = {constants.sd.get(name) for name in names}
            total = np.sum([mismatch.terms[name] for name in names], axis=0)
            sd = sds.pop() if len(sds) == 1 else None
            groups.append(WeightedTerm(f"the {kind}", total, sd, sum(counts)))
    return singles, groups
