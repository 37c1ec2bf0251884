"""Nodes for one independent unit of a variational distribution, and what to do with values there.

A function's values at the nodes are regressed on the unit's statistics. Those have mean 0, so the
intercept is the function's expectation. For log p − log q, the slopes are the natural gradient of
the bound (Salimans and Knowles, 2013). Both are exact if the function is linear in the statistics,
as it is in a conjugate model, wherever the nodes lie.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.approximations.factors import Factor, Piece
from bayestwin.comparisons.approximations.families import Gaussians

# The most statistics in one regression, which is those of a Gaussian in 50 dimensions.
MOST_STATISTICS = 1325
# A conditional is called at so many nodes at most, and is tested at the first few.
MOST_CALLS, SETTINGS = 2500, 3
# A piece's steps are kept under its factor, its place in that factor, and its setting's number.
Key = tuple[Factor, int, int]


class TooLarge(Exception):
    """A rule would have too many nodes."""


@dataclass(frozen=True)
class Slopes:
    """From values at a unit's nodes to the step of one block of a piece."""

    piece: Piece
    key: Key
    block: int
    matrix: Array


@dataclass(frozen=True, eq=False)
class Unit:
    """Numbers that are independent of all others. `nodes` has their values, as (node, column), and
    `weights` give an expectation."""

    columns: np.ndarray
    nodes: Array
    weights: Array
    log_q: Array
    slopes: Sequence[Slopes] = ()


def separate(piece: Piece, order: int, rng: np.random.Generator) -> list[Unit]:
    """A unit for each block."""
    blocks = piece.blocks
    if not piece.factor.is_claimed and isinstance(blocks, Gaussians) and blocks.width > 1:
        return _on_spheres(piece, blocks, rng)
    if blocks.size > MOST_STATISTICS:
        raise TooLarge
    x, weights = blocks.quadrature(order) or (
        blocks.scattered(_enough(blocks.size), rng),
        np.ones(1),
    )
    solved = _regression(blocks.statistics(x).swapaxes(0, 1), np.atleast_2d(weights.T))
    log_q = blocks.log_density(x)
    return [
        Unit(columns, x[:, b], solved[b, 0], log_q[:, b], _slopes(piece, 0, [b], solved[b, 1:]))
        for b, columns in enumerate(piece.columns)
    ]


def together(pieces: Sequence[Piece], rng: np.random.Generator, setting: int = 0) -> Unit:
    """One unit for blocks that may interact. Its first few nodes are the same whatever the seed."""
    products = product_pairs(pieces, MOST_STATISTICS)
    if (
        size := sum(x.blocks.count * x.blocks.size for x in pieces) + len(products)
    ) > MOST_STATISTICS:
        raise TooLarge
    same = np.random.default_rng(0)
    values = [
        np.vstack(
            [
                x.blocks.draw(
                    same.uniform(0.05, 0.95, (SETTINGS, x.blocks.count, x.blocks.uniforms))
                ),
                x.blocks.scattered(_enough(size), rng),
            ]
        )
        for x in pieces
    ]
    solved = _regression(design(pieces, values, products)[None], np.ones((1, 1)))[0]
    slopes, first = [], 1
    for piece in pieces:
        last = first + piece.blocks.count * piece.blocks.size
        slopes += _slopes(piece, setting, range(piece.blocks.count), solved[first:last])
        first = last
    return Unit(
        np.concatenate([x.columns.ravel() for x in pieces]),
        np.hstack([x.reshape(len(x), -1) for x in values]),
        solved[0],
        np.sum(
            [x.blocks.log_density(own).sum(1) for x, own in zip(pieces, values, strict=True)], 0
        ),
        slopes,
    )


def nested(factors: Sequence[Factor], base: Array, rng: np.random.Generator) -> Unit:
    """One unit for factors of which some are conditional on others. At each node so far, the next
    conditional has a rule of its own. The numbers outside them all are as in `base`."""
    roots = [piece for x in factors if not x.entry.given for piece in x.pieces]
    unit = (
        together(roots, rng)
        if roots
        else Unit(np.zeros(0, int), np.zeros((1, 0)), np.ones(1), np.zeros(1))
    )
    for factor in (x for x in factors if x.entry.given):
        if len(unit.nodes) > MOST_CALLS:
            raise TooLarge
        rows = np.tile(base, (len(unit.nodes), 1))
        rows[:, unit.columns] = unit.nodes
        is_last = factor is factors[-1]
        inner = [_given(factor.pieces_at(row), is_last, rng, i) for i, row in enumerate(rows)]
        unit = _extended(unit, inner)
    return unit


def design(pieces: Sequence[Piece], values: Sequence[Array], products: np.ndarray) -> Array:
    """Every block's statistics, and then the products of some pairs, as (point, statistic)."""
    pairs = zip(pieces, values, strict=True)
    own = np.hstack([piece.blocks.statistics(x).reshape(len(x), -1) for piece, x in pairs])
    return np.hstack([own, own[:, products[:, 0]] * own[:, products[:, 1]]])


def product_pairs(pieces: Sequence[Piece], most: int) -> np.ndarray:
    """Statistics of different blocks, whose products have mean 0 too. They are all such pairs if
    those are few, or else those of the first statistics, which for a Gaussian are linear."""
    blocks = [x.blocks for x in pieces for _ in range(x.blocks.count)]
    ends = np.cumsum([0, *(x.size for x in blocks)])
    for sizes in ([x.size for x in blocks], [min(x.uniforms, x.size) for x in blocks]):
        count = (sum(sizes) ** 2 - sum(size**2 for size in sizes)) // 2
        if 0 < count <= min(most, 10 * ends[-1] if sizes[0] == blocks[0].size > 1 else most) and (
            count + ends[-1] <= most
        ):
            each = [range(first, first + size) for first, size in zip(ends, sizes, strict=False)]
            return np.array([(i, j) for a, b in combinations(each, 2) for i in a for j in b])
    return np.zeros((0, 2), int)


def _enough(size: int) -> int:
    return int(1.3 * size) + 4


def _regression(statistics: Array, weights: Array) -> Array:
    """From (block, node, statistic), what turns values at the nodes into an intercept and slopes,
    as (block, coefficient, node)."""
    roots = np.sqrt(weights)[..., None]
    full = roots * np.concatenate([np.ones((*statistics.shape[:2], 1)), statistics], axis=2)
    if full.shape[1] < full.shape[2] or not np.isfinite(full).all():
        raise np.linalg.LinAlgError
    orthogonal, upper = np.linalg.qr(full)
    return np.asarray(np.linalg.solve(upper, (orthogonal * roots).mT), float)


def _slopes(piece: Piece, setting: int, blocks: Sequence[int], rows: Array) -> list[Slopes]:
    if not piece.factor.is_claimed or setting >= SETTINGS:
        return []
    key = piece.factor, int(piece.columns.flat[0]), setting
    return [
        Slopes(piece, key, b, x) for b, x in zip(blocks, np.split(rows, len(blocks)), strict=True)
    ]


def _on_spheres(piece: Piece, blocks: Gaussians, rng: np.random.Generator) -> list[Unit]:
    """For an expectation alone, 2d + 1 nodes are exact for any cubic. With a random radius and
    rotation, they have no bias for other functions (Genz and Monahan, 1999)."""
    d = blocks.width
    square = rng.chisquare(d + 2)
    axes = square**0.5 * stats.ortho_group.rvs(d, random_state=rng)
    x = blocks.placed(np.vstack([np.zeros(d), axes, -axes])[:, None].repeat(blocks.count, axis=1))
    weights, log_q = np.append(1 - d / square, np.full(2 * d, 0.5 / square)), blocks.log_density(x)
    return [Unit(columns, x[:, b], weights, log_q[:, b]) for b, columns in enumerate(piece.columns)]


def _given(pieces: Sequence[Piece], is_last: bool, rng: np.random.Generator, setting: int) -> Unit:
    """A conditional's unit at one setting."""
    first = pieces[0]
    is_needed = (first.factor.is_claimed and setting < SETTINGS) or not is_last
    if len(pieces) > 1 or is_needed or not isinstance(first.blocks, Gaussians):
        return together(pieces, rng, setting)
    if first.blocks.width == 1:  # Independent normals are one Gaussian.
        whole = Gaussians(first.blocks.means.T, np.diag(first.blocks.factors.ravel())[None])
        first = replace(first, blocks=whole, columns=first.columns.T)
    if first.blocks.count > 1 or first.blocks.width == 1:
        return together(pieces, rng, setting)
    assert isinstance(first.blocks, Gaussians)
    return _on_spheres(first, first.blocks, rng)[0]


def _extended(outer: Unit, inner: Sequence[Unit]) -> Unit:
    counts = [len(unit.nodes) for unit in inner]
    ends, weights = np.cumsum([0, *counts]), np.concatenate([unit.weights for unit in inner])
    slopes = [replace(x, matrix=x.matrix.repeat(counts, axis=1) * weights) for x in outer.slopes]
    for i, unit in enumerate(inner):
        margins = [(0, 0), (ends[i], ends[-1] - ends[i + 1])]
        slopes += [replace(x, matrix=np.pad(x.matrix, margins)) for x in unit.slopes]
    return Unit(
        np.append(outer.columns, inner[0].columns),
        np.hstack([outer.nodes.repeat(counts, axis=0), np.vstack([x.nodes for x in inner])]),
        outer.weights.repeat(counts) * weights,
        outer.log_q.repeat(counts) + np.concatenate([unit.log_q for unit in inner]),
        slopes,
    )
