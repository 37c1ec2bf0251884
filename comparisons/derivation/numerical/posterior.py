"""A posterior from a tally of weighted points, with a bound on the error of each of its numbers."""

from functools import cached_property

import numpy as np
from scipy import special, stats
from scipy.interpolate import CubicSpline, PchipInterpolator

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backends.coordinates import bounds_of
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.claims.marginals import TABLE_ERROR, TabulatedMarginal
from bayestwin.comparisons.derivation.marginals import QUANTILES, VAGUE, Quantiles
from bayestwin.comparisons.derivation.mixture import LEAST, OVER_LOST
from bayestwin.comparisons.derivation.numerical.coverage import Unseen
from bayestwin.comparisons.derivation.numerical.tally import SCRAMBLES, Tally

# The chance that any number is further off than its bound.
RATE = 0.001
# In sd: an error past this is no reference.
WORST = 0.01
# A Deterministic's number is stated if its error is within this many times the free variables'.
LAGGING = 2
# A table is no use as a claim if it is further off than this, in sd.
WORST_TABLE = 0.03
# Draws may understate this share of the mass, or the error if that is more.
UNDERSTATED = 2e-4
# A distribution function that is known at fewer edges than this is not known.
FEWEST_EDGES = 12
# A tail starts at this normal score. It is heavy if P(x > t) falls as a lower power of t than this.
TAIL_SCORE, HEAVY_TAIL = 2.6, 5.5
SHORT_TAILED = ("Normal", "MvNormal", "Laplace", "Logistic")
# Points proposed at once for draws.
MOST_PROPOSED = 100_000


class NumericalPosterior:
    """It has a `Posterior`'s methods. Its quantiles must be asked for before the tally changes."""

    def __init__(self, tally: Tally, unseen: Unseen) -> None:
        self.tally, self.target = tally, tally.target
        self.collapsed, self.is_free = self.target.collapsed, self.target.is_free
        self.density, self.names = self.target.density, self.target.names
        self.columns = self.target.columns
        # Bonferroni's bound, over the evidence and each column's mean, sd and quantiles.
        count = 1 + (2 + len(QUANTILES)) * len(self.is_free)
        self._reach = float(stats.t.isf(RATE / (2 * count), SCRAMBLES - 1))
        self._layout, self._mass = tally.layout, tally.mass.mean()
        self._masses = tally.mass / self._mass
        # What scrambles cannot show: mass that all of them miss, and the block's misfit.
        floor = LEAST + OVER_LOST * tally.misfit.mean() / self._mass
        self._unseen_mass, self._unseen = floor + unseen.shares(tally.count)
        # Each column takes the estimator with the least error.
        each = np.array([self._estimated(x) for x in tally.moments()[: 1 + self._is_smooth]])
        best = np.nan_to_num(each[:, 2], nan=np.inf).argmin(axis=0)
        self._mean, self._sd, self._sampling_errors = each[best, :, np.arange(len(best))].T
        self._curves: dict[int, tuple[Array, Array, Array]] = {}
        # Each scramble's mass, by the estimator that varies less.
        plain, controlled = tally.mass, tally.controlled_mass
        self._evidences = controlled if controlled.std() < plain.std() else plain
        self._log_ceiling = tally.log_weight_above(max(UNDERSTATED, self.error))

    @property
    def log_normaliser(self) -> float:
        return float(self.tally.log_unit + np.log(self._evidences.mean()))

    @property
    def description(self) -> str:
        block, rest = (", ".join(names) for names in (self.collapsed.block, self.collapsed.rest))
        integral = f"quasi-Monte Carlo over {rest} (a numerical reference)"
        return f"closed form for {block} and {integral}" if block else integral

    def moments(self, name: str) -> tuple[Array, Array]:
        (mean, sd), columns = self._moments, self.columns[name]
        return mean[columns], sd[columns]

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """Both are NaN where a Deterministic's did not settle."""
        mean, sd = (
            self._layout.centre + self._layout.scale * self._mean,
            self._layout.scale * self._sd,
        )
        return np.where(self.settled, mean, np.nan), np.where(self.settled, sd, np.nan)

    @cached_property
    def settled(self) -> np.ndarray:
        limit = np.clip(LAGGING * self.errors[self.is_free].max(), WORST / 10, WORST)
        return self.is_free | (self.errors <= limit)

    @cached_property
    def errors(self) -> Array:
        """For each column, a bound on the error of its mean and of its sd, in sd."""
        return np.nan_to_num(
            self._sampling_errors + self._unseen + self._far_tails, nan=np.inf, posinf=np.inf
        )

    @cached_property
    def error(self) -> float:
        """In sd, for a mean or an sd."""
        return float(self.errors[self.settled].max())

    @cached_property
    def evidence_error(self) -> float:
        error = self._bound(self._evidences / self._mass) + self._unseen
        return float(np.nan_to_num(error, nan=np.inf))

    @cached_property
    def quantile_error(self) -> float:
        """The largest for any free number that has a distribution function, stated or not."""
        free = [column for column in self._layout.edges if self.is_free[column]]
        return max((float(self._quantiles(column)[1].max()) for column in free), default=0.0)

    @cached_property
    def table_error(self) -> float:
        """The largest for any free number's table, in sd."""
        free = [column for column in self._layout.edges if self.is_free[column]]
        return max(map(self._table_error, free), default=0.0)

    @property
    def cost_of_a_draw(self) -> float:
        return float(np.exp(self._log_ceiling - self.log_normaliser) * self.target.work)

    def quantiles(self, name: str, index: int) -> Quantiles:
        column = self.columns[name][index]
        if column not in self._layout.edges or not self.settled[column]:
            return Quantiles(np.full(len(QUANTILES), np.nan), 0.0)
        values, errors = self._quantiles(column)
        lagging = np.clip(LAGGING * self.quantile_error, WORST / 4, VAGUE)
        sure = errors <= (VAGUE if self.is_free[column] else lagging)
        return Quantiles(np.where(sure, values, np.nan), float(errors[sure].max(initial=0)))

    def marginal(self, name: str, index: int) -> TabulatedMarginal | None:
        """None if the number is a constant, is partly discrete, or is not settled."""
        column = self.columns[name][index]
        if column not in self._layout.edges or not self.settled[column]:
            return None
        (x, scores, _), error = self._curve(column), self._table_error(column)
        if not error < WORST_TABLE:
            return None
        x, scores = _with_tails(
            x, scores, bounds_of(self.target.density).get(name, (-np.inf, np.inf))
        )
        density = stats.norm.pdf(scores) * PchipInterpolator(x, scores)(x, 1)
        moments = [own[column] for own in self._moments]
        return TabulatedMarginal(x, density, moments, special.ndtr(scores), error)

    def sample(self, count: int, rng: np.random.Generator) -> Values:
        """Of the rest by rejection from the proposal, and of the block given those."""
        parts, total, ceiling = [], 0, self._log_ceiling
        while total < count:
            size = int(1.1 * (count - total) * np.exp(ceiling - self.log_normaliser)) + 16
            points = self.tally.proposal.sample(min(size, MOST_PROPOSED), rng)
            log_weights = self.target.log_density(points) - self.tally.proposal.log_density(points)
            parts.append(points[log_weights > ceiling - rng.exponential(size=len(points))])
            total += len(parts[-1])
        return self.density.values(self.target.completed(np.concatenate(parts)[:count], rng))

    def _bound(self, by_scramble: Array) -> Array:
        return self._reach * by_scramble.std(axis=0, ddof=1) / SCRAMBLES**0.5

    def _estimated(self, integrals: Array) -> tuple[Array, Array, Array]:
        """Each standardised column's mean and sd, and a bound on their errors in sd. They are
        ratios, whose errors follow from their first-order changes."""
        first, second = integrals.swapaxes(0, 1) / self._mass
        mean, masses = first.mean(axis=0), self._masses[:, None]
        sd = np.sqrt(second.mean(axis=0) - mean**2)
        of_mean = first - mean * masses
        of_variance = second - second.mean(axis=0) * masses - 2 * mean * of_mean
        errors = np.maximum(self._bound(of_mean) / sd, self._bound(of_variance) / (2 * sd**2))
        digits = EPSILON * np.abs(self._layout.centre) / (self._layout.scale * sd)
        return mean, sd, np.where(second.any(axis=0), errors + 2 * digits, 0)

    @cached_property
    def _is_smooth(self) -> bool:
        """Whether Stein's identities hold, as they do not at a wall or a step in the density."""
        identities = self.tally.identities
        return bool((np.abs(identities.mean(axis=0)) <= self._bound(identities)).all())

    @cached_property
    def _far_tails(self) -> Array:
        """For each column, the share of its sd that lies beyond its last known edges, if its tails
        fall as a power. The points may all miss that, and agree with each other as they do."""
        shares, layout = np.zeros(len(self.is_free)), self._layout
        plain = [name for name in self.collapsed.rest if self._may_have_long_tails(name)]
        for column in (c for name in plain for c in self.columns[name] if c in layout.edges):
            x, scores, _ = self._curve(column)
            z = (
                (x - layout.centre[column]) / layout.scale[column] - self._mean[column]
            ) / self._sd[column]
            for side in (-1, 1):
                far = (side * scores > TAIL_SCORE) & (side * z > 1)
                distances, beyond = side * z[far], special.ndtr(-side * scores[far])
                if far.sum() < 4:
                    continue
                # Edges that the points have not reached would make the tail look short.
                inner = np.argsort(distances)[: max(far.sum() // 2, 4)]
                power = -np.polyfit(np.log(distances[inner]), np.log(beyond[inner]), 1)[0]
                if power < HEAVY_TAIL:
                    start, last = inner[0], beyond.min()
                    square = distances[start] ** 2 * (beyond[start] / last) ** (2 / power)
                    shares[column] += last * square * power / max(power - 2, 1e-3) / 2
        return shares

    def _may_have_long_tails(self, name: str) -> bool:
        """A transformed number's are short on the scale of the points. So are those under a fixed,
        short-tailed prior, though the shoulder that it leaves can pass for a long one."""
        structure = self.density.structure
        is_fixed = name in self.density.term_names and set(structure.variables_in(name)) <= {name}
        is_short = is_fixed and structure.family(name) in SHORT_TAILED
        return not (is_short or self.density.transform(name))

    def _curve(self, column: int) -> tuple[Array, Array, Array]:
        """Edges, the normal score of the probability below each, and that probability's error. It
        is by the estimator that varies least over all the edges."""
        if column not in self._curves:
            candidates = []
            for below in self.tally.below(column)[: 3 if self._is_smooth else 2]:
                mean = below.mean(axis=0) / self._mass
                errors = self._bound(below / self._mass - mean * self._masses[:, None])
                candidates.append((mean, errors))
            mean, errors = min(candidates, key=lambda each: np.sqrt(each[1]).sum())
            # Far out in a tail an estimate is mostly noise, and need not even rise.
            known = errors < 2 * np.minimum(mean, 1 - mean)
            x, scores = self._layout.edges[column], special.ndtri(mean)
            known[known] = np.diff(np.maximum.accumulate(scores[known]), prepend=-np.inf) > 1e-9
            self._curves[column] = x[known], scores[known], errors[known]
        return self._curves[column]

    def _table_error(self, column: int) -> float:
        x, scores, errors = self._curve(column)
        if len(x) < FEWEST_EDGES:
            return np.inf
        # A table with half the edges is at least four times as far off between them.
        rough = PchipInterpolator(x[::2], scores[::2], extrapolate=False)(x)
        between = np.nanmax(np.abs(special.ndtr(rough) - special.ndtr(scores))) / 4
        # Near its middle, a normal's probability changes by 0.4 for each sd.
        return float(max(TABLE_ERROR, self.error, (errors.max() + between) / 0.4))

    def _quantiles(self, column: int) -> tuple[Array, Array]:
        """With the error of each, in sd."""
        x, scores, errors = self._curve(column)
        wanted, sd = special.ndtri(QUANTILES), self._layout.scale[column] * self._sd[column]
        if len(x) < FEWEST_EDGES or scores[0] > wanted[0] or scores[-1] < wanted[-1]:
            return np.full(len(wanted), np.nan), np.full(len(wanted), np.inf)
        inverse = PchipInterpolator(scores, x)
        values = inverse(wanted)
        # An error in probability is turned into a distance, which is long across an empty gap.
        unsure = np.interp(wanted, scores, errors) + self._unseen_mass
        sides = [
            inverse(special.ndtri((QUANTILES + s * unsure).clip(1e-9, 1 - 1e-9))) for s in (-1, 1)
        ]
        distance = np.abs(sides - values).max(axis=0)
        between_edges = np.abs(CubicSpline(scores, x)(wanted) - values)
        return values, np.nan_to_num((distance + 2 * between_edges) / sd, nan=np.inf)


def _with_tails(x: Array, scores: Array, bounds: tuple[float, float]) -> tuple[Array, Array]:
    """A table carried on to a score of 7 on each side. Little is known there, so the tails are
    made long: a draw beyond the table would count as impossible."""
    sides = []
    for end, inner, bound in ((0, 3, bounds[0]), (-1, -4, bounds[1])):
        further = np.linspace(0, 1, 13)[1:] * (np.sign(end + 0.5) * -7 - scores[end])
        slope = (x[end] - x[inner]) / (scores[end] - scores[inner])
        steps, room = slope * np.sign(further) * np.expm1(np.abs(further)), bound - x[end]
        if np.isfinite(room):
            steps = room * steps / (room + steps)
        sides.append((x[end] + steps, scores[end] + further))
    x, scores = (
        np.hstack([low[::-1], own, high])
        for low, own, high in zip(sides[0], (x, scores), sides[1], strict=True)
    )
    distinct = np.diff(x, prepend=-np.inf) > 0
    return x[distinct], scores[distinct]
