"""The test functions. Any function of the parameters and the data keeps its mean under a right
step, so the choice affects only which slips show."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import gradient_of
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.findings.steps import Quantity, Statistic
from bayestwin.comparisons.studies.steps.labels import Sharing
from bayestwin.comparisons.studies.steps.paired import Changes, NormalScores
from bayestwin.comparisons.studies.steps.prior import Prior, flat, rows_of

# Products are taken among at most this many quantities, shared evenly between the variables.
MOST_MULTIPLIED = 120
# Residuals are found for so many numbers, each regressed on at most so many.
MOST_RESIDUALS, MOST_REGRESSORS = 24, 120
# A residual this small, beside its number's prior sd, is the round-off of an exact constraint.
CONSTRAINED = 1e-9
# A constant term may differ in its last bits, which a normal score would magnify.
TERM_DECIMALS = 7

Block = tuple[Sequence[Quantity], Array]


class Functions:
    """Normal scores of some quantities, their squares and products, and each array's averages.

    The quantities are the numbers themselves, the terms of the log density, its slopes, and the
    sharing of labels. The terms and slopes vary on the scale of the posterior, however vague the
    prior is. None involves a variable that is `integrated_out`, whose value is stale after a step.
    Without `slopes`, only the numbers and the terms are used.
    """

    def __init__(self, prior: Prior, integrated_out: Collection[str], slopes: bool = True) -> None:
        density, pilot = prior.density, prior.pilot
        self._density = density
        kept = [name for name in prior.parameters if name not in integrated_out]
        self._variables = [*kept, *prior.observed]
        self._terms = prior.terms_without(integrated_out)
        self._has_all_terms = not integrated_out
        continuous = [name for name in kept if name not in density.integers and slopes]
        stale = set(density.term_names) - set(self._terms)
        entangled = {name for term in stale for name in density.structure.variables_in(term)}
        self.sloped = [
            name for name in continuous if name not in entangled and gradient_of(density)
        ]
        self._sharing = [
            Sharing(name, pilot, _beside(prior, name), density.integers)
            for name in kept
            if slopes and name in density.integers and Sharing.suits(pilot[name])
        ]
        self._regressed, self._weights = self._regressions(
            [name for name in continuous if name not in self.sloped], pilot
        )

        blocks = list(self._blocks(pilot))
        self._quantities = [quantity for quantities, _ in blocks for quantity in quantities]
        self._normal = NormalScores(np.hstack([values for _, values in blocks]))
        edges = np.cumsum([0, *(len(quantities) for quantities, _ in blocks)])
        spans = [np.arange(*edges[i : i + 2]) for i in range(len(blocks))]
        self._arrays = [span for span in spans if len(span) > 1]
        self._multiplied = _evenly(spans, MOST_MULTIPLIED)
        self._pairs = np.triu_indices(len(self._multiplied), 1)

    def changes(self, before: Values, after: Values) -> Changes:
        old, new = self._scores(before), self._scores(after)
        singles = [new - old, (new - old) * (new + old)]
        averages = [
            d[:, span].mean(axis=1, keepdims=True) for d in singles for span in self._arrays
        ]
        some = self._multiplied
        return Changes.side_by_side(
            *map(Changes.of, [*singles, *averages]),
            Changes.of_products(old[:, some], new[:, some], self._pairs),
        )

    def statistic(self, index: int) -> Statistic:
        """Which test function is at this place in `changes`."""
        quantities, arrays = self._quantities, self._arrays
        if index < 2 * len(quantities):
            is_square, place = divmod(index, len(quantities))
            return Statistic("spread" if is_square else "mean", (quantities[place],))
        index -= 2 * len(quantities)
        if index < 2 * len(arrays):
            is_square, place = divmod(index, len(arrays))
            whole = quantities[arrays[place][0]].whole
            return Statistic("spread" if is_square else "mean", (whole,))
        pair = (self._multiplied[side[index - 2 * len(arrays)]] for side in self._pairs)
        return Statistic("product", tuple(quantities[place] for place in pair))

    def has_moved(self, name: str, least: float, before: Values, after: Values) -> bool:
        """Whether this variable's changes alone move some score by `least`, in root mean square."""
        moved = self._scores({**before, name: after[name]}) - self._scores(before)
        return bool(Changes.of(moved).sizes.max() >= least)

    def _scores(self, points: Values) -> Array:
        return self._normal(np.hstack([values for _, values in self._blocks(points)]))

    def _blocks(self, points: Values) -> Iterator[Block]:
        density = self._density
        for name in self._variables:
            yield self._elements("value", name), flat(points[name])
        if self._terms:
            terms = density.structure.some_terms(points, self._terms).round(TERM_DECIMALS)
            for name, term in zip(self._terms, terms.T, strict=True):
                yield [Quantity("term", name)], term[:, None]
            if self._has_all_terms:
                yield [Quantity("total", "")], terms.sum(axis=1, keepdims=True)
        if self.sloped and (gradient := gradient_of(density)):
            slopes = gradient(density.positions(points))
            for name in self.sloped:
                own = slopes[:, density.spans[name]]
                yield self._elements("slope", name, own.shape[1]), own
        if self._regressed:
            residuals = self._numbers(points) @ self._weights
            for quantity, residual in zip(self._regressed, residuals.T, strict=True):
                yield [quantity], residual[:, None]
        for sharing in self._sharing:
            for quantity, values in sharing(points):
                yield [quantity], values[:, None]

    def _elements(self, kind: str, name: str, size: int | None = None) -> list[Quantity]:
        """A simplex has fewer free directions, `size`, than it has elements."""
        own = labels(name, self._density.shapes[name])
        if size not in (None, len(own)):
            own = [f"free direction {i} of {name}" for i in range(size or 0)]
        return [Quantity(kind, name, element=label) for label in own]

    def _numbers(self, points: Values) -> Array:
        return np.hstack([flat(points[name]) for name in self._variables])

    def _regressions(self, names: Sequence[str], pilot: Values) -> tuple[list[Quantity], Array]:
        """Where the log density has no slope to offer, what is left of a number after regression
        on all the others stands in for it. Gives the weights that make those residuals."""
        elements = [each for name in self._variables for each in self._elements("residual", name)]
        numbers = self._numbers(pilot)
        scales = np.where(np.ptp(numbers, axis=0) > 0, numbers.std(axis=0), 1)
        standard = (numbers - numbers.mean(axis=0)) / scales
        wanted = [i for i, each in enumerate(elements) if each.name in names]
        regressors = _evenly([np.arange(len(elements))], MOST_REGRESSORS)
        found, columns = [], []
        for i in _evenly([np.array(wanted, int)], MOST_RESIDUALS):
            others, weights = regressors[regressors != i], np.zeros(len(elements))
            weights[others] = -np.linalg.lstsq(standard[:, others], standard[:, i], rcond=None)[0]
            weights[i] = 1
            if (standard @ weights).std() > CONSTRAINED:
                found.append(elements[i])
                columns.append(weights / scales)
        return found, np.transpose(columns)


def _beside(prior: Prior, name: str) -> list[str]:
    """The observed variables that have a value, or a row, for each element of this one."""
    one = rows_of(prior.pilot, slice(1))
    shape, size = prior.density.shapes[name], one[name].size
    return [
        other
        for other in prior.observed
        if one[other].size == size or prior.density.shapes[other][: len(shape)] == shape
    ]


def _evenly(groups: Sequence[np.ndarray], most: int) -> np.ndarray:
    """At most `most` members: all of the small groups, and an even spread of each large one."""
    chosen: list[np.ndarray] = []
    for place, group in enumerate(sorted(groups, key=len)):
        count = min(len(group), (most - sum(map(len, chosen))) // (len(groups) - place))
        chosen.append(group[np.linspace(0, len(group) - 1, count).astype(int)])
    return np.sort(np.concatenate(chosen))
