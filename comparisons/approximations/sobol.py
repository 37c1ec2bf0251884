"""The bound and its natural gradient by randomised quasi-Monte Carlo, for a model that is not
conjugate. It is the same regression as in `rules.py`, on draws of all the factors together."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import qmc

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.approximations.cubature import Estimate
from bayestwin.comparisons.approximations.factors import Factor, Layout, Piece
from bayestwin.comparisons.approximations.rules import (
    MOST_STATISTICS,
    TooLarge,
    design,
    product_pairs,
)

SCRAMBLES, FIRST_LENGTH, BATCH = 16, 512, 4096
# The points double at most so many times, and for so many numbers computed.
MOST_DOUBLINGS, MOST_WORK = 9, 1.5e10
# What a point costs for each of its numbers, and for each call of a conditional.
DRAWING, CALL = 40, 1e6
# Products of statistics only lower the error, so they are used up to this many in all.
MOST_WITH_PRODUCTS = 300
# If one point has more than this share of all the residuals' size, their mean may not exist.
DOMINANT = 0.02


class NoExpectation(Exception):
    """The model rules out some of the draws, or a few of them outweigh all the rest."""


def by_draws(
    factors: Sequence[Factor], layout: Layout, base: Array, rng: np.random.Generator
) -> Iterator[list[Estimate]]:
    """An estimate from each scramble, with twice as many points each time. A conditional gets no
    steps. Raises TooLarge or NoExpectation."""
    pieces = [piece for x in factors if not x.entry.given for piece in x.pieces]
    claimed = [piece for piece in pieces if piece.factor.is_claimed]
    is_small = sum(x.blocks.count * x.blocks.size for x in pieces) <= MOST_STATISTICS
    used = [*claimed, *(x for x in pieces if x not in claimed and is_small)]
    products = product_pairs(used, MOST_WITH_PRODUCTS) if used else np.zeros((0, 2), int)
    size = 1 + sum(x.blocks.count * x.blocks.size for x in used) + len(products)
    work = layout.density.cost + DRAWING * len(base) + size * (5 + size / 50)
    work += CALL * sum(bool(x.entry.given) for x in factors)
    if not used or size > 1 + MOST_STATISTICS or SCRAMBLES * FIRST_LENGTH * work > MOST_WORK:
        raise TooLarge
    uniforms = [x.blocks.count * x.blocks.uniforms for x in pieces]
    engines = [qmc.Sobol(sum(uniforms), rng=rng) for _ in range(SCRAMBLES)]

    def batch(engine: qmc.Sobol, count: int) -> tuple[Array, Array]:
        """The regressors, and each term with −log q last."""
        rows, log_q, values = np.tile(base, (count, 1)), np.zeros(count), {}
        each = np.split(engine.random(count) + 2.0**-31, np.cumsum(uniforms)[:-1], axis=1)
        for piece, u in zip(pieces, each, strict=True):
            values[piece] = x = piece.blocks.draw(u.reshape(count, piece.blocks.count, -1))
            rows[:, piece.columns] = x
            log_q += piece.blocks.log_density(x).sum(axis=1)
        for factor in (x for x in factors if x.entry.given):
            log_q += _drawn_given(factor, rows, rng)
        terms = np.column_stack([layout.density.terms(layout.points(rows)), -log_q])
        if not np.isfinite(terms).all():
            raise NoExpectation
        return np.c_[np.ones(count), design(used, [values[x] for x in used], products)], terms

    # A first fit is taken out, so that the sums keep their digits.
    regressors, terms = batch(qmc.Sobol(sum(uniforms), rng=rng), 2 ** int(np.log2(16 * size) + 1))
    scale = np.abs(regressors).max(axis=0) + 1e-300
    first = np.linalg.lstsq(regressors / scale, terms)[0]
    squares, sums = np.zeros((SCRAMBLES, size, size)), np.zeros((SCRAMBLES, *first.shape))
    done, largest, total = 0, 0.0, 0.0
    for length in (FIRST_LENGTH * 2**i for i in range(MOST_DOUBLINGS + 1)):
        if SCRAMBLES * length * work > MOST_WORK:
            return
        for i, engine in enumerate(engines):
            for start in range(done, length, BATCH):
                regressors, terms = batch(engine, min(BATCH, length - start))
                regressors /= scale
                residuals = terms - regressors @ first
                squares[i] += regressors.T @ regressors
                sums[i] += regressors.T @ residuals
                sizes = np.abs(residuals.sum(axis=1))
                largest, total = max(largest, sizes.max()), total + sizes.sum()
        if largest > DOMINANT * total and largest > 1:
            raise NoExpectation
        done, estimates = length, []
        # Each scramble's own fit would be biased, so this is its first-order part in the whole fit.
        whole = np.linalg.lstsq(squares.mean(axis=0), sums.mean(axis=0))[0]
        lacking = np.hstack(list(sums - squares @ whole))
        for own in np.hsplit(np.linalg.lstsq(squares.mean(axis=0), lacking)[0], SCRAMBLES):
            estimates.append(_estimate((first + whole + own) / scale[:, None], claimed))
        yield estimates


def _drawn_given(factor: Factor, rows: Array, rng: np.random.Generator) -> Array:
    """Fills in a conditional's numbers, and returns their log density."""
    layout, log_q = factor.layout, np.empty(len(rows))
    given = layout.density.computed(layout.points(rows), factor.entry.given)
    for i, row in enumerate(rows):
        own = factor.entry.at(given, i).distribution
        row[factor.columns] = own.sample(1, rng)[0]
        log_q[i] = own.log_density(row[None, factor.columns])[0]
    return log_q


def _estimate(coefficients: Array, claimed: Sequence[Piece]) -> Estimate:
    pieces = {(x.factor, int(x.columns.flat[0]), 0): x for x in claimed}
    parts = np.split(coefficients[1:], np.cumsum([x.blocks.count * x.blocks.size for x in claimed]))
    steps = {
        key: own.T.reshape(-1, piece.blocks.count, piece.blocks.size)
        for (key, piece), own in zip(pieces.items(), parts, strict=False)
    }
    return Estimate(float(coefficients[0].sum()), steps, pieces)
