"""The other routes: a mixture of Gaussians, or of points, over a lattice of the few variables that
are not Gaussian. Discrete variables are enumerated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.claims import labels
from bayestwin.comparisons.density.modes import Mode, Surface, climb
from bayestwin.comparisons.density.survey import COUNT, Survey
from bayestwin.comparisons.derivation.collapsed import Collapsed
from bayestwin.comparisons.derivation.lattice import (
    DEPTH,
    Frame,
    Integrand,
    Lattice,
    TooLarge,
    fill,
)

MOST_DIMENSIONS, MOST_CONFIGURATIONS, MOST_NODES = 3, 20_000, 400_000
# By the number of dimensions: the nodes that a lattice typically needs, and how much finer each is.
USUAL_NODES, FINER = (1, 100, 3000, 60_000), (1, 2, 1.6, 1.35)
# One more start for the search for modes is allowed for each so many nodes.
CLIMB_NODES = 4000
# In sd: refining stops at AIM, and an error past WORST is no exact answer.
AIM, WORST = 1e-7, 1e-3
# Deterministics up to this size get moments.
SMALL = 256


class NoExactRoute(ValueError):
    """The message says which variables are in the way."""


@dataclass(frozen=True)
class Mixture:
    """`names` are the variables whose moments it has, laid end to end in the lattice's columns."""

    collapsed: Collapsed
    names: Sequence[str]
    lattice: Lattice
    error: float

    @property
    def log_evidence(self) -> float:
        return self.lattice.log_mass

    @cached_property
    def columns(self) -> dict[str, range]:
        edges = np.cumsum([0] + [prod(self.collapsed.density.shapes[n]) for n in self.names])
        return {name: range(*edges[i : i + 2]) for i, name in enumerate(self.names)}

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """A mean that does not exist is NaN, and such an sd is infinite."""
        mean, sd, mean_lost, sd_lost = self.lattice.moments
        return np.where(mean_lost < WORST, mean, np.nan), np.where(sd_lost < WORST, sd, np.inf)

    def along(self, coordinate: int) -> tuple[Lattice, int]:
        """A lattice as fine, and the axis of it that alone moves this coordinate of a position."""
        frame = self.lattice.frame
        if np.count_nonzero(frame.axes[coordinate]) == 1:
            return self.lattice, int(np.flatnonzero(frame.axes[coordinate])[0])
        turn = np.linalg.qr(frame.axes[coordinate][:, None], mode="complete")[0]
        axes = frame.axes @ turn
        axes[coordinate, 1:] = 0
        turned = replace(frame, axes=axes)
        integrand = _integrand(self.collapsed, self.names)
        return fill(integrand, turned, _seeds(self.lattice, turned), np.inf), 0

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Positions: of the rest by rejection, cell by cell, and then of the block given those."""
        lattice, frame, found, total = self.lattice, self.lattice.frame, [], 0
        bound = lattice.envelope() - lattice.log_mass
        chances = np.exp(bound)
        while total < count:
            size = min(int(1.1 * (count - total) * chances.sum()) + 16, 200_000)
            cells = rng.choice(len(chances), size, p=chances / chances.sum())
            where = lattice.indices[cells].astype(float)
            where[:, 1:] += rng.uniform(-0.5, 0.5, where[:, 1:].shape)
            needed = bound[cells] + lattice.log_mass - frame.log_volume(where)
            needed, done = needed - rng.exponential(size=size), 0
            for nodes in self.collapsed.nodes(frame.positions(where)):
                kept = nodes.height > needed[done : done + len(nodes.height)]
                z = rng.standard_normal((kept.sum(), self.collapsed.size, 1))
                found.append(nodes.centre[kept] + (nodes.axes[kept] @ z)[..., 0])
                done, total = done + len(kept), total + int(kept.sum())
        return np.concatenate(found)[:count]


def find_mixture(survey: Survey, work: float) -> Mixture:
    """Computes about `work` numbers at most. Raises NoExactRoute."""
    density, collapsed = survey.density, Collapsed(survey)
    moving, rest = ~collapsed.mask & ~density.discrete, ", ".join(collapsed.rest)
    if (dimension := int(moving.sum())) > MOST_DIMENSIONS:
        raise NoExactRoute(
            f"The model has no exact route: {rest} are not Gaussian given the others, and make "
            f"{dimension:,} numbers where quadrature can take {MOST_DIMENSIONS}. Fix some of them, "
            "or check the model against a formula of your own."
        )
    if density.periodic.any():
        angles = ", ".join(name for name in density.free if density.transform(name) == "circular")
        raise NoExactRoute(
            f"The model has no exact route: the quadrature does not take angles, such as {angles}. "
            "Check the model against a formula of your own."
        )
    origins, open_ended = _configurations(survey, collapsed.anchors[0])
    trials = 6 + 4 * dimension
    if 2 * trials * collapsed.work < work:
        collapsed.recentre(collapsed.anchors[0], collapsed.anchors[:trials])
    most = min(work / collapsed.work, MOST_NODES * (5 if len(origins) > 1 else 1))
    too_large = NoExactRoute(
        f"The model is too large to derive: a grid over {rest or 'nothing'}, with "
        f"{collapsed.size:,} Gaussian numbers at each node, would take too long. Use fewer "
        "observations or variables, or check the model against a formula of your own."
    )
    if USUAL_NODES[dimension] * len(origins) > most * (10 if len(origins) > 1 else 1):
        raise too_large
    improper = NoExactRoute(
        f"The posterior seems to be improper: it does not die away along {rest}. Give "
        f"{'them' if len(collapsed.rest) > 1 else 'it'} a proper prior, or more data."
    )
    some = int(np.clip(most / CLIMB_NODES, 2, COUNT // 2))
    starts = np.vstack([origins, collapsed.anchors[: some // 4], survey.scattered[:some]])
    if not (modes := climb(Surface(collapsed.height), starts if dimension else origins, moving)):
        raise NoExactRoute(
            f"The posterior has no peak along {rest}: it is improper, or is highest at a wall set "
            "by the data. Make the priors proper, and put any hard limit in them."
        )
    modes = [mode for mode in modes if mode.log_mass > modes[0].log_mass - DEPTH]
    nearby = (
        modes[0].position + 2 * survey.rng.standard_normal((trials, dimension)) @ modes[0].axes.T
    )
    nearby[:, density.discrete] = survey.rng.choice(origins, trials)[:, density.discrete]
    collapsed.recentre(modes[0].position, nearby)
    frame, seeds = _frame(origins, modes, moving, density.discrete)
    small = [
        name
        for name, shape in density.shapes.items()
        if prod(shape) <= SMALL or name in density.free
    ]
    names = collapsed.linear(small)
    integrand, changes = _integrand(collapsed, names), [np.inf]
    lattices: list[Lattice] = []
    try:
        while not lattices or (dimension and changes[-1] > AIM and len(lattices) < 14):
            if lattices:
                if len(lattices[-1].indices) * FINER[dimension] ** dimension > most:
                    break
                frame = replace(frame, spacing=frame.spacing / FINER[dimension])
                seeds = _seeds(lattices[-1], frame)
            lattices = [*lattices, fill(integrand, frame, seeds, most)]
            if _lost(lattices[-1], open_ended) > 0.3 or not np.isfinite(lattices[-1].log_mass):
                raise improper
            if len(lattices) > 1:
                changes.append(_change(*lattices[-2:]))
            if len(changes) > 4 and min(changes[-2:]) > max(10 * WORST, changes[-4] / 2):
                break
    except TooLarge:
        if len(lattices) < 3:
            raise too_large from None
    last = lattices[-1]
    # Where the density has a kink, two lattices can agree by luck, so the last but one counts too.
    change = max(changes[-2:]) if changes[-1] > AIM else changes[-1]
    losses = np.hstack(last.moments[2:])
    error = (
        (2 * change if dimension else 0)
        + 1e-9
        + 10
        * (
            _lost(last, open_ended)
            + losses[losses < WORST].max(initial=0)
            + last.weights @ last.misfit
        )
    )
    if not error < WORST:
        raise NoExactRoute(
            f"The grid over {rest} does not settle (its error is {error:.0e} sd): the posterior is "
            "improper, or has a step or a very long tail there. Put hard limits in the priors, and "
            "make the priors proper."
        )
    return Mixture(collapsed, names, last, float(error))


def _integrand(collapsed: Collapsed, names: Sequence[str]) -> Integrand:
    def integrand(positions: Array) -> tuple[Array, Array, Array, Array]:
        parts = [
            (n.height, n.misfit, *collapsed.moments(n, names)) for n in collapsed.nodes(positions)
        ]
        height, misfit, means, sds = map(np.concatenate, zip(*parts, strict=True))
        return height, misfit, means, sds

    return integrand


def _frame(
    origins: Array, modes: Sequence[Mode], moving: np.ndarray, discrete: np.ndarray
) -> tuple[Frame, np.ndarray]:
    """Centred on the heaviest mode, unbent out to the furthest, fine enough for the narrowest."""
    main, axes = modes[0], modes[0].axes.copy()
    origins = np.where(moving, main.position, origins)
    bend, narrowest = 3.0, 1.0
    if moving.any():
        covariance = axes[moving] @ axes[moving].T
        sd = np.sqrt(np.diag(covariance))
        # Axes along the coordinates give every marginal at once, and cost little unless they lean.
        leaning = np.abs(covariance / np.outer(sd, sd) - np.eye(len(sd))).max() > 0.6
        upper = np.asarray(np.linalg.qr(axes[moving].T, "r"))
        axes[moving] = upper.T * np.sign(np.diag(upper)) if leaning else np.diag(sd)
        for mode in modes[1:]:
            own = np.linalg.solve(
                axes[moving], np.c_[mode.axes, mode.position - main.position][moving]
            )
            bend = max(bend, np.abs(own[:, -1]).max())
            if mode.log_mass > main.log_mass - DEPTH / 2:
                narrowest = min(narrowest, np.linalg.svd(own[:, :-1], compute_uv=False).min())
    frame = Frame(origins, axes, bend, 0.8 * narrowest)
    known = {row[discrete].tobytes(): i for i, row in enumerate(origins + 0.0)}
    positions = np.vstack([origins, *(mode.position for mode in modes)]) + 0.0
    which = np.array([known.get(row[discrete].tobytes(), 0) for row in positions])
    return frame, frame.nearest(which, positions)


def _seeds(lattice: Lattice, frame: Frame) -> np.ndarray:
    counted = lattice.indices[lattice.counted]
    return frame.nearest(counted[:, 0], lattice.frame.positions(counted))


def _change(coarse: Lattice, fine: Lattice) -> float:
    (mean, sd, _, lost), before = fine.moments, coarse.moments
    # Without a variance, the mean is judged against its own size.
    unit = np.where(lost < WORST, sd, np.abs(mean)) + 1e-9 * np.abs(mean) + 1e-300
    moved = np.abs(
        [
            np.where(fine.moments[2] < WORST, mean - before[0], 0),
            np.where(lost < WORST, sd - before[1], 0),
        ]
    )
    return float(np.nanmax([abs(fine.log_mass - coarse.log_mass), *(moved / unit).flat]))


def _lost(lattice: Lattice, open_ended: np.ndarray) -> float:
    return float(lattice.weights[lattice.edge | open_ended[lattice.indices[:, 0]]].sum())


def _configurations(survey: Survey, anchor: Array) -> tuple[Array, np.ndarray]:
    """`anchor` with every combination of the discrete variables' values, and which combinations
    lie at the end of a range that goes on."""
    density, rng = survey.density, survey.rng
    whole = [name for name in density.free if name in density.integers]
    if not whole:
        return anchor[None], np.zeros(1, bool)
    near = {name: np.repeat(x[:COUNT], 30, axis=0) for name, x in survey.anchors.items()}
    seen = np.vstack([density.positions(density.simulate(near, whole, rng)), anchor])
    titles = [(name, label) for name in whole for label in labels(name, density.shapes[name])]
    ranges, ends = [], []
    for (name, _), i in zip(titles, np.flatnonzero(density.discrete), strict=True):
        low, high = np.nanmin(seen[:, i]), np.nanmax(seen[:, i])
        reach = 2 * (high - low) + 30
        if density.family(name).endswith("Multinomial"):  # No count can move alone.
            ranges.append(np.arange(np.nanmax(seen[:, density.spans[name]].sum(axis=1)) + 1))
            ends.append(np.full(2, -1))
        elif reach < 3 * MOST_CONFIGURATIONS:
            values = np.arange(low - reach, high + reach + 1)
            rows = np.array([-1, seen[:, i].argmin(), seen[:, i].argmax()])
            tried = np.repeat(seen[rows], len(values), axis=0)
            tried[:, i] = np.tile(values, 3)
            with_prior = density.own_term(density.values(tried), name).reshape(3, -1)
            ranges.append(values[np.isfinite(with_prior).any(axis=0)])
            ends.append(values[[0, -1]])
        if reach >= 3 * MOST_CONFIGURATIONS or prod(map(len, ranges)) > MOST_CONFIGURATIONS:
            raise NoExactRoute(
                f"The model is too large to derive: {', '.join(whole)} can take more than "
                f"{MOST_CONFIGURATIONS:,} combinations of values. Sum them out of the model, as "
                "pm.Mixture does, or check their conditionals."
            )
    combinations = np.array(list(product(*ranges)))
    origins = np.tile(anchor, (len(combinations), 1))
    origins[:, density.discrete] = combinations
    return origins, (combinations[..., None] == np.array(ends)).any(axis=(1, 2))
