"""The first route: a posterior that is a product of named families."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from scipy import linalg, stats

from bayestwin.analytic import Gaussian, NormalInverseGamma
from bayestwin.analytic.distribution import Array, Marginal
from bayestwin.comparisons.backends.coordinates import discrete_mask, mask_of
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.backends.round_off import ROUND_OFF_MARGIN
from bayestwin.comparisons.claims.entry import Entry, labels
from bayestwin.comparisons.claims.parsing import parse
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.density.choosing import coarseness, evaluated
from bayestwin.comparisons.density.conditional import Conditional
from bayestwin.comparisons.density.difference import TestPoints, compare, gaps_by_row
from bayestwin.comparisons.density.exploration import COUNT, Exploration
from bayestwin.comparisons.density.marginalised import Marginalised
from bayestwin.comparisons.density.modes import Surface
from bayestwin.comparisons.density.quadratic import (
    COARSEST,
    Quadratic,
    find_quadratic,
    remote_depth,
)
from bayestwin.comparisons.derivation import refusals
from bayestwin.comparisons.derivation.families import DIRICHLET, FAMILIES, Family, regress, written
from bayestwin.comparisons.derivation.independent_search import SearchPoints
from bayestwin.comparisons.derivation.marginals import QUANTILES, Quantiles
from bayestwin.comparisons.derivation.routes import Factor, Posterior

# A family must fit to this, for each unit of log density, or else to within round-off.
EXACT = 1e-8
# A density this far below typical, on a log scale, is 0 in double precision.
UNDERFLOW = 700
# Past this misfit a family is not worth confirming. It is confirmed out to FAR sd, or that rarity.
ROUGH, FAR = 1e-4, 8.0
TAILS = stats.norm.sf(np.linspace(3, FAR, 6))


class NamedRoute:
    """The family is fitted once, and compared with the model at a few fresh points: its own draws,
    all its tails, and the model's modes and prior. An attempt adds thousands more of its draws, and
    the independent search's points. A family cannot be mended, so a miss ends the route."""

    def __init__(self, exploration: Exploration) -> None:
        if not (factors := _factors(exploration)):
            raise refusals.no_family(exploration.density.free)
        density, self._exploration, self._product = (
            exploration.density,
            exploration,
            _Product(factors),
        )
        held = {name: x[:1] for name, x in exploration.base_points.items()}
        self._model = Conditional(Marginalised(density, density.free), self._product.entry, held)
        near = self._product.sample(COUNT, exploration.rng)
        one = self._model.points(near[:1])
        far = [self._product.entry.pack(f.entry.put(one, f.far)) for f in factors]
        others = np.vstack([self._product.entry.pack(exploration.base_points), *far])
        self._coarseness = coarseness(near)
        self._require_constant(evaluated(self._model, self._product, near, others))

    def attempt(self, search: SearchPoints) -> Array:
        exploration, density, entry = (
            self._exploration,
            self._exploration.density,
            self._product.entry,
        )
        drawn = self._product.sample(exploration.many, exploration.rng)
        positions = density.positions(self._model.points(drawn[: exploration.many // 4]))
        middle = np.nanmedian(positions, axis=0)
        further = middle + (positions - middle) * exploration.rng.uniform(1, 3, (len(positions), 1))
        others = entry.pack(density.values(np.vstack([further, search.positions])))
        more = evaluated(self._model, self._product, drawn, others)
        self._require_constant(self._points.joined(more))
        return search.positions[:0]

    def result(self) -> Posterior:
        points = self._points
        centre = points.rows[[points.centre]]
        terms = self._model.every_term(centre)
        # The terms that have no variable in them belong to the integral too.
        constant = points.constant + float(terms.sum() - self._model.terms(centre).sum())
        error = 10 * max(points.gap, self._coarseness, 1e-15 * (1 + np.abs(terms).sum()))
        return _Named(self._model, self._product, constant, float(error))

    def _require_constant(self, points: TestPoints) -> None:
        # Where the family has next to no mass, the model may have less, since it may have
        # underflowed, but it must not have more.
        has_more = (points.ratio > points.constant) & (points.depth < UNDERFLOW)
        is_near = points.depth < remote_depth(points.rows.shape[1])
        points = replace(points, required=points.required | is_near | has_more, reach=-np.inf)
        floor = EXACT + ROUND_OFF_MARGIN * self._coarseness
        difference = compare(self._model, self._product, points, floor)
        widest = ROUGH + min(10 * self._coarseness, COARSEST)
        if not difference.points.gap <= min(difference.tolerance, widest):
            raise refusals.no_family(self._exploration.density.free)
        self._points = difference.points


class _Product(Claimed):
    """Independent factors, laid end to end."""

    def __init__(self, factors: Sequence[Factor]) -> None:
        self.factors = factors
        self.entry = Entry([part for factor in factors for part in factor.entry.parts], self)
        self._edges = np.cumsum([len(factor.entry.labels) for factor in factors])
        self.dimension = int(self._edges[-1])

    def logpdf(self, points: Array) -> Array:
        parts = zip(self.factors, np.split(points, self._edges[:-1], axis=1), strict=True)
        return np.sum([factor.logpdf(rows) for factor, rows in parts], axis=0)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return np.hstack([factor.sample(count, rng) for factor in self.factors])

    def marginal(self, index: int) -> Marginal:
        number = int(np.searchsorted(self._edges, index, "right"))
        return self.factors[number].marginal(index - [0, *self._edges][number])

    def whitened(self, points: Array) -> Array:
        raise NotImplementedError("Draws are tested against each factor's own claim.")


class _Named(Posterior):
    def __init__(
        self, model: Conditional, product: _Product, constant: float, error: float
    ) -> None:
        self._model, self._product, self._constant, self._error = model, product, constant, error
        self.density, self.factors = model.target.density, product.factors
        self.names = self.density.free

    @property
    def description(self) -> str:
        return "a named family"

    @property
    def log_normaliser(self) -> float:
        return self._constant

    @property
    def error(self) -> float:
        return self._error

    @property
    def cost_of_a_draw(self) -> float:
        return self.density.cost

    def sample(self, count: int, rng: np.random.Generator) -> Values:
        return self._model.points(self._product.sample(count, rng))

    def moments(self, name: str) -> tuple[Array, Array]:
        for entry in (factor.entry for factor in self.factors):
            if entry.names == [name] and entry.distribution:
                mean, covariance = entry.distribution.moments
                return mean, np.sqrt(np.diag(covariance))
        each = [self.marginal(name, i) for i in range(prod(self.density.shapes[name]))]
        mean, sd = np.array([(one.mean(), one.std()) for one in each if one]).T
        return mean, sd

    def quantiles(self, name: str, index: int) -> Quantiles:
        one = self.marginal(name, index)
        values = one.ppf(QUANTILES) if one else np.full(len(QUANTILES), np.nan)
        # A quantile in a tail moves further than the mean does when a parameter changes.
        return Quantiles(values, max(3 * self.error, getattr(one, "error", 0.0)))

    def marginal(self, name: str, index: int) -> Marginal | None:
        if self.density.structure.family(name) == "Wishart":
            return None  # Only its diagonal has a simple formula.
        first = self._product.entry.labels.index(labels(name, self.density.shapes[name])[0])
        return self._product.marginal(first + index)


def _factors(exploration: Exploration) -> list[Factor] | None:
    density = exploration.density
    if discrete_mask(density).any():
        return None
    factors = (
        []
        if exploration.quadratic and not any(map(density.transform, density.free))
        else [factor for name in density.free if (factor := _alone(exploration, name))]
    )
    if left := [name for name in density.free if all(name not in f.entry.names for f in factors)]:
        scales = [
            name for name in left if density.shapes[name] in ((), (1,)) and density.transform(name)
        ]
        joint = _gaussian(exploration, left)
        for name in scales[:3] if len(left) > 1 else ():
            joint = joint or _scaled(exploration, [other for other in left if other != name], name)
        if not joint:
            return None
        factors.append(joint)
    return factors


def _alone(exploration: Exploration, name: str) -> Factor | None:
    """One variable that follows a family of its own."""
    density = exploration.density
    if density.transform(name) == "simplex":
        return _dirichlet(exploration, name)
    return (_wishart if density.structure.family(name) == "Wishart" else _elementwise)(
        exploration, name
    )


def _dirichlet(exploration: Exploration, name: str) -> Factor | None:
    """One for each row, if the variable has several, as a transition matrix does."""
    layout, shape = _layout(exploration, [name]), exploration.density.shapes[name]
    own = exploration.base_points[name][:COUNT]
    wide = exploration.rng.gamma(own[0] + 2, size=(4 * own[0].size, *shape))
    rows = layout.pack({name: np.vstack([own, wide / wide.sum(axis=-1, keepdims=True)])})
    slopes, misfit = regress(np.log(rows), _log_densities(exploration, layout, rows)[:, None])
    alpha = slopes[:-1, 0].reshape(shape) + 1
    if not (misfit < ROUGH and (alpha > 0).all()):
        return None
    corners = np.array([np.where(corner, 1e-12, alpha) for corner in np.eye(shape[-1])])
    far = layout.pack({name: corners / corners.sum(axis=-1, keepdims=True)})
    given = [stats.dirichlet(row) for row in alpha.reshape(-1, shape[-1])]
    claim: dict[Any, Any] = dict(zip(labels(name, shape[:-1]), given, strict=True))
    entries = parse(claim, exploration.variables)
    each = [entry.distribution for entry in entries]

    def logpdf(rows: Array) -> Array:
        parts = np.split(rows, len(each), axis=1)
        return np.sum([one.logpdf(x) for one, x in zip(each, parts, strict=True)], axis=0)

    return Factor(
        layout if shape[:-1] else entries[0],
        logpdf,
        lambda count, rng: np.hstack([one.sample(count, rng) for one in each]),
        far,
        DIRICHLET.text(alpha),
        claim,
        {name: given if shape[:-1] else given[0]},
        lambda index: each[index // shape[-1]].marginal(index % shape[-1]),
    )


def _wishart(exploration: Exploration, name: str) -> Factor | None:
    typical = exploration.base_points[name][0]
    size, (i, j) = len(typical), np.triu_indices(len(typical))
    wide = stats.wishart.rvs(size + 1, typical / size, 8 + 2 * len(i), exploration.rng)
    wide = (wide + wide.mT) / 2
    log_densities = _log_densities(
        exploration, _layout(exploration, [name]), wide.reshape(len(wide), -1)
    )
    statistics = np.c_[np.linalg.slogdet(wide)[1] / 2, -wide[:, i, j] / np.where(i == j, 2, 1)]
    slopes, misfit = regress(statistics, log_densities[:, None])
    df, rate = slopes[0, 0] + size + 1, np.zeros((size, size))
    rate[i, j] = rate[j, i] = slopes[1:-1, 0]
    if not (misfit < ROUGH and df > size - 1 and np.linalg.eigvalsh(rate)[0] > 0):
        return None
    scale = linalg.cho_solve(linalg.cho_factor(rate), np.eye(size))
    far = np.geomspace(1e-3, 1e2, 8)[:, None] * wide[:8].reshape(8, -1)
    text = written("Wishart", {"df": df, "scale": scale})
    return _factor(exploration, [name], stats.wishart(df, (scale + scale.T) / 2), far, text)


def _elementwise(exploration: Exploration, name: str) -> Factor | None:
    """Each element is moved alone: near the mass, and wider to pin the slopes down."""
    layout, shape = _layout(exploration, [name]), exploration.density.shapes[name]
    own, low = layout.pack(exploration.base_points)[:COUNT], exploration.variables.bounds[name][0]
    tried = np.vstack([own[:10], own[0] + 5 * (own[:4] - own[0])])
    if np.isfinite(low):
        tried = np.vstack([tried, low + (own[0] - low) * np.array([[0.3], [0.7], [0.9]])])

    def along(base_point: int, count: int) -> Array:
        rows = np.where(np.eye(count, own.shape[1], dtype=bool)[:, None], tried, own[base_point])
        return _log_densities(exploration, layout, np.concatenate(rows), base_point).reshape(
            rows.shape[:2]
        )

    for count in sorted({1, own.shape[1]}):  # The first element alone is a cheap first look.
        log_densities = along(0, count)
        if not gaps_by_row(along(1, count), log_densities, np.inf).max() < ROUGH:
            return None  # It depends on something else.
    best, chosen = 10 * ROUGH, None
    is_angle = exploration.density.transform(name) == "circular"
    # On an interval, a von Mises has the right density but a mean and sd of another kind.
    for family in (family for family in FAMILIES if (family.name == "VonMises") == is_angle):
        parameters, misfit = _fitted(family, tried.T, log_densities)
        parameters = [x.reshape(shape)[()] for x in parameters]
        if misfit < best / 10 and not np.isnan(family.frozen(*parameters).support()).any():
            best, chosen = misfit, (family.frozen(*parameters), family.text(*parameters))
    if not chosen:
        return None
    frozen, text = chosen
    if frozen.dist.name == "vonmises":
        ends = np.linspace(-3, 3, 12)[:, None] + 0 * own[0]
    else:
        tails = TAILS.reshape(-1, *(1,) * len(shape))
        ends = np.concatenate([frozen.ppf(tails), frozen.isf(tails)]).reshape(-1, own.shape[1])
    # A bound that is reached only by rounding says nothing.
    far = np.where((ends == 1) | (np.abs(ends) < 1e-300), own[0], ends)
    return _factor(exploration, [name], frozen, far, text)


def _fitted(family: Family, values: Array, log_densities: Array) -> tuple[list[Array], float]:
    """The parameters of each element, from its row of `values` and `log_densities`, and the
    misfit."""
    centre = values[:, 0] * (family.name == "Normal")  # x and x² are alike far from 0.
    fits = []
    for x, y in zip(values - centre[:, None], log_densities, strict=True):
        statistics = np.column_stack(family.statistics(x[np.isfinite(y)]))
        fits.append(regress(statistics, y[np.isfinite(y), None]))
    first, second = (np.array([slopes[:2, 0] for slopes, _ in fits]) + family.offsets).T
    return [first + centre * second, second], max(misfit for _, misfit in fits)


def _gaussian(exploration: Exploration, names: Sequence[str]) -> Factor | None:
    if not (fit := _quadratic(exploration, names, exploration.base_points)):
        return None
    layout, joint = _layout(exploration, names), Gaussian(fit.mode.position, factor=fit.mode.axes)
    if joint.rank < joint.dimension:
        return None
    # Round-off sets how the axes are turned. With Cholesky's, a seed gives one set of draws.
    joint = Gaussian(joint.mean, factor=joint.cholesky)
    shown = {"mean": joint.mean} | (
        {"cov": joint.covariance} if joint.dimension > 1 else {"sd": joint.sd}
    )
    text = written("MvNormal" if joint.dimension > 1 else "Normal", shown)
    each = {
        name: stats.multivariate_normal(mean, stats.Covariance.from_cholesky(lower))
        if exploration.density.shapes[name]
        else stats.norm(mean[0], lower[0, 0])
        for name, (mean, lower) in _split(layout, joint).items()
    }
    return _factor(exploration, names, joint, joint.mean + _far_steps(joint), text, each)


def _scaled(exploration: Exploration, names: Sequence[str], scale: str) -> Factor | None:
    """A Gaussian whose covariance is a multiple of an inverse-gamma variance, or of the reciprocal
    of a gamma precision."""
    values = exploration.base_points[scale][0].item() * np.array([1, 2, 1 / 2, 4, 1 / 4, 1 / 3])
    modes = []
    for value in values:
        held = dict(
            exploration.base_points, **{scale: np.full_like(exploration.base_points[scale], value)}
        )
        if not (value > 0 and (fit := _quadratic(exploration, names, held))):
            return None
        modes.append(fit.mode)
    power = round(np.log2((modes[1].axes ** 2).sum() / (modes[0].axes ** 2).sum()))
    family = FAMILIES[2 if power == 1 else 1]
    masses = np.array([[mode.log_mass] for mode in modes])
    slopes, misfit = regress(np.column_stack(family.statistics(values)), masses)
    shape, other = slopes[:2, 0] + family.offsets
    if not (abs(power) == 1 and misfit < ROUGH and min(shape, other) > 0):
        return None
    unit = Gaussian(modes[0].position, factor=modes[0].axes / values[0] ** (power / 2))
    joint, own = NormalInverseGamma(unit, shape, other), family.frozen(shape, other)
    weights, layout = joint.weights, _layout(exploration, [*names, scale])

    def flipped(rows: Array) -> Array:
        return np.column_stack([rows[:, :-1], rows[:, -1] ** power])

    scales = np.concatenate([own.ppf(TAILS), own.isf(TAILS)])
    steps = _far_steps(unit) * own.median() ** (power / 2)
    far = np.vstack(
        [
            np.column_stack([np.tile(unit.mean, (len(scales), 1)), scales]),
            np.column_stack([unit.mean + steps, np.full(len(steps), own.median())]),
        ]
    )
    each = {
        name: stats.multivariate_t(mean, lower @ lower.T, 2 * shape, allow_singular=True)
        if exploration.density.shapes[name]
        else stats.t(2 * shape, mean[0], lower[0, 0])
        for name, (mean, lower) in _split(_layout(exploration, names), weights.core).items()
    }
    shown = {
        "mean": unit.mean,
        "unit_cov": unit.covariance,
        "shape": shape,
        family.parameters[1]: other,
    }
    return Factor(
        layout,
        lambda rows: joint.logpdf(flipped(rows)) + (power - 1) * np.log(rows[:, -1]),
        lambda count, rng: flipped(joint.sample(count, rng)),
        far,
        written(f"Normal{family.name}", shown),
        {(*names, scale): joint} if power == 1 else {tuple(names): weights, scale: own},
        each | {scale: own},
        lambda index: weights.marginal(index) if index < unit.dimension else own,
    )


def _quadratic(
    exploration: Exploration, names: Sequence[str], base_points: Values
) -> Quadratic | None:
    """In these variables, on the user's scale, with the others as in the first of `base_points`."""
    density, layout = exploration.density, _layout(exploration, names)
    still, rows = {name: x[:1] for name, x in base_points.items()}, layout.pack(base_points)[:COUNT]
    if any(map(density.transform, names)):
        surface = Surface(lambda x: density.terms(layout.put(still, x)).sum(axis=1))
        return find_quadratic(surface, rows, exploration.rng) if rows.shape[1] <= 30 else None
    if len(names) == len(density.free):
        return exploration.quadratic
    position = density.positions(still)
    shift = density.jacobians(position).sum()
    held = exploration.surface.holding(position[0], mask_of(density, names))
    return find_quadratic(
        Surface(lambda x: held.log_density(x) - shift, held.gradient), rows, exploration.rng
    )


def _factor(
    exploration: Exploration,
    names: Sequence[str],
    given: object,
    far: Array,
    text: str,
    each: Any = None,
) -> Factor:
    claim: dict[Any, Any] = {tuple(names) if len(names) > 1 else names[0]: given}
    (entry,) = parse(claim, exploration.variables)
    own = entry.distribution
    return Factor(entry, own.logpdf, own.sample, far, text, claim, each or claim, own.marginal)


def _layout(exploration: Exploration, names: Sequence[str]) -> Entry:
    return Entry.of({name: exploration.density.shapes[name] for name in names})


def _log_densities(
    exploration: Exploration, layout: Entry, rows: Array, base_point: int = 0
) -> Array:
    still = {name: x[base_point, None] for name, x in exploration.base_points.items()}
    density = exploration.density
    return Conditional(Marginalised(density, density.free), layout, still).log_density(rows)


def _far_steps(gaussian: Gaussian) -> Array:
    """Each coordinate far out each way, with the others following."""
    steps = FAR * gaussian.covariance / gaussian.sd[:, None]
    return np.vstack([steps, -steps])


def _split(layout: Entry, gaussian: Gaussian) -> dict[str, tuple[Array, Array]]:
    """Each variable's mean, and the Cholesky factor of its covariance."""
    edges = np.cumsum([0] + [part.indices.size for part in layout.parts])
    spans = {part.name: slice(*edges[i : i + 2]) for i, part in enumerate(layout.parts)}
    return {
        name: (
            gaussian.mean[span],
            gaussian.like(gaussian.mean[span], gaussian.factor[span]).cholesky,
        )
        for name, span in spans.items()
    }
