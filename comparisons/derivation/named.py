"""The first route: a posterior that is a product of named families."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, stats

from bayestwin.analytic import Gaussian, NormalInverseGamma
from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backends.coordinates import discrete_mask, mask_of
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.claims.entry import Entry, labels
from bayestwin.comparisons.claims.parsing import parse
from bayestwin.comparisons.density.modes import Surface
from bayestwin.comparisons.density.probes import NEAR_ONE, NEAR_ZERO, log_density
from bayestwin.comparisons.density.quadratic import (
    COARSEST,
    Quadratic,
    family_misfit,
    find_quadratic,
)
from bayestwin.comparisons.density.survey import COUNT, Survey
from bayestwin.comparisons.derivation.families import DIRICHLET, FAMILIES, Family, regress, written
from bayestwin.comparisons.derivation.witness import call_witness, keeps_digits

# A family must fit to this, for each unit of log density, or to OVER_NOISE times the round-off.
EXACT, OVER_NOISE = 1e-9, 100
# The worst round-off of thousands of points is allowed this many times that.
OVER_MANY = 10
# A density this far below typical, on a log scale, is 0 in double precision.
UNDERFLOW = 700
# Past this misfit a family is not worth confirming. It is confirmed out to FAR sd, or that rarity.
ROUGH, FAR = 1e-4, 8.0
TAILS = stats.norm.sf(np.linspace(3, FAR, 6))


@dataclass(frozen=True)
class Factor:
    """Some variables that are independent of the rest. `entry` lays them out in rows, on which
    `logpdf` is their density and `sample` draws. `far` are rows in every tail."""

    entry: Entry
    logpdf: Callable[[Array], Array]
    sample: Callable[[int, np.random.Generator], Array]
    far: Array
    text: str
    claim: Mapping[Any, Any]
    distributions: Mapping[str, Any]
    marginal: Callable[[int], Any]


@dataclass(frozen=True)
class Named:
    survey: Survey
    factors: Sequence[Factor]
    log_evidence: float
    error: float

    def sample(self, count: int, rng: np.random.Generator) -> Values:
        return _drawn(self.survey, self.factors, count, rng)


def find_named(survey: Survey, work: float) -> Named | None:
    density = survey.density
    if discrete_mask(density).any():
        return None
    factors = (
        []
        if survey.quadratic and not any(map(density.transform, density.free))
        else [factor for name in density.free if (factor := _alone(survey, name))]
    )
    if left := [name for name in density.free if all(name not in f.entry.names for f in factors)]:
        scales = [
            name for name in left if density.shapes[name] in ((), (1,)) and density.transform(name)
        ]
        joint = _gaussian(survey, left)
        for name in scales[:3] if len(left) > 1 else ():
            joint = joint or _scaled(survey, [other for other in left if other != name], name)
        if not joint:
            return None
        factors.append(joint)
    return _confirmed(survey, factors, work)


def _alone(survey: Survey, name: str) -> Factor | None:
    """One variable that follows a family of its own."""
    density = survey.density
    if density.transform(name) == "simplex":
        return _dirichlet(survey, name)
    return (_wishart if density.structure.family(name) == "Wishart" else _elementwise)(survey, name)


def _dirichlet(survey: Survey, name: str) -> Factor | None:
    """One for each row, if the variable has several, as a transition matrix does."""
    layout, shape = _layout(survey, [name]), survey.density.shapes[name]
    own = survey.anchors[name][:COUNT]
    wide = survey.rng.gamma(own[0] + 2, size=(4 * own[0].size, *shape))
    rows = layout.pack({name: np.vstack([own, wide / wide.sum(axis=-1, keepdims=True)])})
    slopes, misfit = regress(np.log(rows), _heights(survey, layout, rows)[:, None])
    alpha = slopes[:-1, 0].reshape(shape) + 1
    if not (misfit < ROUGH and (alpha > 0).all()):
        return None
    corners = np.array([np.where(corner, 1e-12, alpha) for corner in np.eye(shape[-1])])
    far = layout.pack({name: corners / corners.sum(axis=-1, keepdims=True)})
    given = [stats.dirichlet(row) for row in alpha.reshape(-1, shape[-1])]
    claim: dict[Any, Any] = dict(zip(labels(name, shape[:-1]), given, strict=True))
    entries = parse(claim, survey.variables)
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


def _wishart(survey: Survey, name: str) -> Factor | None:
    typical = survey.anchors[name][0]
    size, (i, j) = len(typical), np.triu_indices(len(typical))
    wide = stats.wishart.rvs(size + 1, typical / size, 8 + 2 * len(i), survey.rng)
    wide = (wide + wide.mT) / 2
    heights = _heights(survey, _layout(survey, [name]), wide.reshape(len(wide), -1))
    statistics = np.c_[np.linalg.slogdet(wide)[1] / 2, -wide[:, i, j] / np.where(i == j, 2, 1)]
    slopes, misfit = regress(statistics, heights[:, None])
    df, rate = slopes[0, 0] + size + 1, np.zeros((size, size))
    rate[i, j] = rate[j, i] = slopes[1:-1, 0]
    if not (misfit < ROUGH and df > size - 1 and np.linalg.eigvalsh(rate)[0] > 0):
        return None
    scale = linalg.cho_solve(linalg.cho_factor(rate), np.eye(size))
    far = np.geomspace(1e-3, 1e2, 8)[:, None] * wide[:8].reshape(8, -1)
    text = written("Wishart", {"df": df, "scale": scale})
    return _factor(survey, [name], stats.wishart(df, (scale + scale.T) / 2), far, text)


def _elementwise(survey: Survey, name: str) -> Factor | None:
    """Each element is moved alone: near the mass, and wider to pin the slopes down."""
    layout, shape = _layout(survey, [name]), survey.density.shapes[name]
    own, low = layout.pack(survey.anchors)[:COUNT], survey.variables.bounds[name][0]
    tried = np.vstack([own[:10], own[0] + 5 * (own[:4] - own[0])])
    if np.isfinite(low):
        tried = np.vstack([tried, low + (own[0] - low) * np.array([[0.3], [0.7], [0.9]])])

    def along(anchor: int, count: int) -> Array:
        rows = np.where(np.eye(count, own.shape[1], dtype=bool)[:, None], tried, own[anchor])
        return _heights(survey, layout, np.concatenate(rows), anchor).reshape(rows.shape[:2])

    for count in sorted({1, own.shape[1]}):  # The first element alone is a cheap first look.
        heights = along(0, count)
        change = np.where(np.isfinite(heights), heights - along(1, count), np.nan)
        drift = np.abs(change - change[:, :1]) / (1 + np.abs(heights - heights[:, :1]))
        if not np.nanmax(drift) < ROUGH:
            return None  # It depends on something else.
    best, chosen = 10 * ROUGH, None
    is_angle = survey.density.transform(name) == "circular"
    # On an interval, a von Mises has the right density but a mean and sd of another kind.
    for family in (family for family in FAMILIES if (family.name == "VonMises") == is_angle):
        parameters, misfit = _fitted(family, tried.T, heights)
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
    return _factor(survey, [name], frozen, far, text)


def _fitted(family: Family, values: Array, heights: Array) -> tuple[list[Array], float]:
    """The parameters of each element, from its row of `values` and `heights`, and the misfit."""
    centre = values[:, 0] * (family.name == "Normal")  # x and x² are alike far from 0.
    fits = []
    for x, y in zip(values - centre[:, None], heights, strict=True):
        statistics = np.column_stack(family.statistics(x[np.isfinite(y)]))
        fits.append(regress(statistics, y[np.isfinite(y), None]))
    first, second = (np.array([slopes[:2, 0] for slopes, _ in fits]) + family.offsets).T
    return [first + centre * second, second], max(misfit for _, misfit in fits)


def _gaussian(survey: Survey, names: Sequence[str]) -> Factor | None:
    if not (fit := _quadratic(survey, names, survey.anchors)):
        return None
    layout, joint = _layout(survey, names), Gaussian(fit.mode.position, factor=fit.mode.axes)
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
        if survey.density.shapes[name]
        else stats.norm(mean[0], lower[0, 0])
        for name, (mean, lower) in _split(layout, joint).items()
    }
    return _factor(survey, names, joint, joint.mean + _far_steps(joint), text, each)


def _scaled(survey: Survey, names: Sequence[str], scale: str) -> Factor | None:
    """A Gaussian whose covariance is a multiple of an inverse-gamma variance, or of the reciprocal
    of a gamma precision."""
    values = survey.anchors[scale][0].item() * np.array([1, 2, 1 / 2, 4, 1 / 4, 1 / 3])
    modes = []
    for value in values:
        held = dict(survey.anchors, **{scale: np.full_like(survey.anchors[scale], value)})
        if not (value > 0 and (fit := _quadratic(survey, names, held))):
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
    weights, layout = joint.weights, _layout(survey, [*names, scale])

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
        if survey.density.shapes[name]
        else stats.t(2 * shape, mean[0], lower[0, 0])
        for name, (mean, lower) in _split(_layout(survey, names), weights.core).items()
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


def _confirmed(survey: Survey, factors: Sequence[Factor], work: float) -> Named | None:
    """At fresh points: its own draws, all its tails, and the model's modes and prior. If it holds
    there, then at thousands more of its draws, and at the second witness's points."""
    density, rng = survey.density, survey.rng
    near = _drawn(survey, factors, COUNT, rng)
    twins = {name: x + 1e-9 * (x[::-1] - x) for name, x in near.items()}
    first = {name: x[:1] for name, x in near.items()}
    own = _compared(survey, factors, [near, twins, *(f.entry.put(first, f.far) for f in factors)])
    anchors = _compared(survey, factors, [survey.anchors])
    # Half the draws may have rounded onto a pole, so the anchors help to say what is typical.
    usual = _joined([own, anchors], slice(COUNT))
    centre, typical = np.nanmedian(usual.ratio), np.nanmedian(usual.claimed)
    noise = 3 * np.nan_to_num(
        np.nanmedian(np.abs(own.ratio[:COUNT] - own.ratio[COUNT : 2 * COUNT]))
    )
    noise += 1e-15 * np.nanmedian(usual.size)
    rows = np.hstack([f.entry.pack(near) for f in factors])
    coarseness = np.nanmax(EPSILON * np.abs(np.median(rows, axis=0)) / (rows.std(axis=0) + 1e-300))
    allowed = min(EXACT + OVER_NOISE * (noise + coarseness), ROUGH + min(10 * coarseness, COARSEST))

    def gaps_at(at: _Compared, may_underflow: bool) -> Array:
        size = len(density.start) if may_underflow else np.inf
        misfit = family_misfit(at.ratio - centre, typical - at.claimed, size)
        is_empty = np.isneginf(at.claimed) & (at.model < typical + centre - UNDERFLOW)
        return np.where(is_empty | np.isnan(misfit), 0, misfit)

    gap = max(gaps_at(own, False).max(), gaps_at(anchors, True).max())
    if not (np.isfinite(centre) and gap <= allowed):
        return None
    drawn = _drawn(survey, factors, survey.many, rng)
    positions = density.positions(drawn)
    middle = np.nanmedian(positions, axis=0)
    further = middle + (positions - middle)[: survey.many // 4] * rng.uniform(
        1, 3, (survey.many // 4, 1)
    )
    others = np.vstack([further, call_witness(survey, work).points])
    gaps = gaps_at(_compared(survey, factors, [drawn, density.values(others)]), True)
    if keeps_digits(density, np.vstack([positions, others])[gaps > OVER_MANY * allowed]).any():
        return None
    return Named(survey, factors, float(centre), float(10 * max(gap, noise, coarseness, 1e-15)))


@dataclass(frozen=True)
class _Compared:
    """The log densities at some points, on a sampler's scale, where no pole is high. `size` is that
    of the model's terms. All are NaN at a point that has lost its digits at a bound."""

    model: Array
    claimed: Array
    size: Array

    @property
    def ratio(self) -> Array:
        return self.model - self.claimed


def _compared(survey: Survey, factors: Sequence[Factor], groups: Sequence[Values]) -> _Compared:
    density = survey.density
    points = {name: np.concatenate([group[name] for group in groups]) for name in density.free}
    rows = [factor.entry.pack(points) for factor in factors]
    claimed = np.sum([log_density(f.logpdf, x) for f, x in zip(factors, rows, strict=True)], axis=0)
    inside, jacobian = density.structure.some_positions(points, density.free)
    terms, flat = density.terms(points), np.hstack(rows)
    at_bound = (np.abs(flat) < NEAR_ZERO) | (np.abs(flat - 1) < NEAR_ONE) | ~(np.abs(flat) < 1e150)
    jacobian = np.where(at_bound.any(axis=1), np.nan, np.where(inside, jacobian, 0))
    model = np.where(inside, terms.sum(axis=1), -np.inf)
    return _Compared(model + jacobian, claimed + jacobian, np.abs(terms).sum(axis=1) + 0 * jacobian)


def _joined(parts: Sequence[_Compared], rows: slice) -> _Compared:
    fields = ("model", "claimed", "size")
    return _Compared(*(np.concatenate([getattr(p, name)[rows] for p in parts]) for name in fields))


def _quadratic(survey: Survey, names: Sequence[str], anchors: Values) -> Quadratic | None:
    """In these variables, on the user's scale, with the others as in the first of `anchors`."""
    density, layout = survey.density, _layout(survey, names)
    still, rows = {name: x[:1] for name, x in anchors.items()}, layout.pack(anchors)[:COUNT]
    if any(map(density.transform, names)):
        surface = Surface(lambda x: density.terms(layout.put(still, x)).sum(axis=1))
        return find_quadratic(surface, rows, survey.rng) if rows.shape[1] <= 30 else None
    if len(names) == len(density.free):
        return survey.quadratic
    position = density.positions(still)
    shift = density.jacobians(position).sum()
    held = survey.surface.holding(position[0], mask_of(density, names))
    return find_quadratic(
        Surface(lambda x: held.height(x) - shift, held.gradient), rows, survey.rng
    )


def _factor(
    survey: Survey, names: Sequence[str], given: Any, far: Array, text: str, each: Any = None
) -> Factor:
    claim: dict[Any, Any] = {tuple(names) if len(names) > 1 else names[0]: given}
    (entry,) = parse(claim, survey.variables)
    own = entry.distribution
    return Factor(entry, own.logpdf, own.sample, far, text, claim, each or claim, own.marginal)


def _layout(survey: Survey, names: Sequence[str]) -> Entry:
    return Entry.of({name: survey.density.shapes[name] for name in names})


def _heights(survey: Survey, layout: Entry, rows: Array, anchor: int = 0) -> Array:
    still = {name: x[anchor, None] for name, x in survey.anchors.items()}
    return survey.density.terms(layout.put(still, rows)).sum(axis=1)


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


def _drawn(
    survey: Survey, factors: Sequence[Factor], count: int, rng: np.random.Generator
) -> Values:
    points = {name: x[:1] for name, x in survey.anchors.items()}
    for factor in factors:
        points = factor.entry.put(points, factor.sample(count, rng))
    return points
