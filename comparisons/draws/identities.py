"""Draws against the model itself, whatever the claim.

Under its own posterior, a model's gradient g has E[g] = 0, and E[g uᵀ] = −I for whitened positions
u. Those identities fail at a wall, and g can be too wild to average. So the gradient only picks
the directions that look worst, and each is then tested in finite steps. If T keeps volume, a draw
is as likely to be moved by T as by its inverse under Barker's rule, which accepts with probability
p(Tx) / (p(x) + p(Tx)). For short steps, that difference is the gradient's identity again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import stats
from scipy.special import expit

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import gradient_or_nan
from bayestwin.comparisons.backends.coordinates import angle_mask, discrete_mask, is_tied
from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.checks import Check, Finding, Status
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.claims.protocol import rounding
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.moments import autocorrelation_times, batch_means, mean_of
from bayestwin.comparisons.draws.planning import bonferroni_limit, sure_to_show
from bayestwin.comparisons.findings.draws import (
    AllOnBounds,
    Fault,
    Identities,
    ImpossibleDraws,
    TiedNumbers,
)

# Numbers that the test may compute, and the draws that it uses even if that is more.
WORK, FEWEST = 2e8, 400
# Draws enough, where something else ties them to the model.
SOME = 4000
# In sd. Up to FEW dimensions, every pair is tested; at most TESTED directions get finite steps.
STEP, FEW, TESTED, UNSCREENED = 0.3, 16, 3, 24
# Rounding that moves the log density by more than this could upset the balance by itself.
COARSE = 0.05
# Two numbers whose correlation in the draws is within this of ±1 are tied to each other.
TIED = 1e-12


@dataclass(frozen=True)
class Move:
    """`apply(x, sign)` moves positions forward or back, and stretches volume by `log_jacobian`. It
    changes one `statistic`, a "mean", "spread" or "correlation", of the numbers in `labels`."""

    statistic: Literal["mean", "spread", "correlation"]
    labels: Sequence[str]
    apply: Callable[[Array, int], Array]
    log_jacobian: float = 0.0


@dataclass(frozen=True)
class Balance:
    """Of `moves` moves tested on `count` draws, `move` is the furthest from balance, by `size`
    standard errors. Some draws may be `impossible` under the model. `covered` are the moves that
    were tested or screened, and `mean_error` is the Monte Carlo error of a mean, in sd."""

    count: int
    impossible: int = 0
    move: Move | None = None
    size: float = np.nan
    degrees_of_freedom: float = 1.0
    moves: int = 1
    covered: Sequence[Move] = ()
    mean_error: float = 0.0

    @property
    def p_value(self) -> float:
        tail = stats.t.sf(abs(self.size), self.degrees_of_freedom)
        return 0.0 if self.impossible else float(2 * self.moves * tail)


def against_model(
    density: Density, draws: Draws, rate: float, trusted: bool, most: float, is_given: bool = False
) -> Check:
    """The identities use at most `most` of the draws. If they were given, all must be possible."""
    result = _screened(density, draws) if is_given else Balance(0)
    result = result if result.impossible else balance(density, draws, most)
    if result.impossible:
        impossible = ImpossibleDraws(result.count)
        return Check.of("draws", "fail", impossible, float(result.impossible), 0.0, "sampler")
    if result.move is None or np.isnan(result.size):
        return Check.of("draws", "doubt", AllOnBounds())
    size = abs(result.size)
    limit = bonferroni_limit(rate, result.moves, result.degrees_of_freedom)
    status: Status = "pass" if size <= limit else "fail" if trusted else "doubt"
    few = draws.thinned(200).rows(density.free)
    rounded = status == "fail" and is_coarsely_rounded(density, few)
    finding: Finding = Identities(
        Fault(result.move.statistic, result.move.labels, result.size < 0, len(density.start) > 1),
        tests=result.moves,
        count=result.count,
        is_rounded=rounded,
        kinds=list(dict.fromkeys(move.statistic for move in result.covered)),
        numbers=sum(move.statistic == "mean" for move in result.covered),
        size=len(density.start),
        shift=float(sure_to_show(limit) * result.mean_error),
    )
    if status != "pass" and result.move.statistic != "mean" and (tied := _tied(density, few)):
        finding = tied
    return Check.of("draws", "doubt" if rounded else status, finding, size, float(limit), "sampler")


@np.errstate(all="ignore")
def _screened(density: Density, draws: Draws) -> Balance:
    points = draws.rows(density.free)
    slack = _slack(density, points)
    suspect = ~np.isfinite(density.log_density(density.positions(points, slack)))
    return Balance(len(suspect), _impossible(density, points, suspect, slack))


@np.errstate(all="ignore")
def _tied(density: Density, points: Values) -> TiedNumbers | None:
    """Two numbers that are one in the draws. Given one, the other has no spread at all."""
    positions = density.positions(points)
    real = np.flatnonzero(~discrete_mask(density))[: 10 * FEW]
    usable = positions[np.isfinite(positions).all(axis=1)][:, real]
    correlations = np.triu(np.nan_to_num(np.atleast_2d(np.corrcoef(usable.T))), 1)
    if not len(pairs := np.argwhere(np.abs(correlations) > 1 - TIED)):
        return None
    titles, (i, j) = _titles(density), pairs[0]
    return TiedNumbers(titles[real[i]], titles[real[j]], float(correlations[i, j]))


@np.errstate(all="ignore")
def balance(density: Density, draws: Draws, most: float) -> Balance:
    """Uses at most `most` of the draws."""
    total = max(min(WORK / (10 * density.cost), most), FEWEST)
    draws = draws.thinned(max(int(total / draws.shape[0]), 8))
    points = draws.rows(density.free)
    slack = _slack(density, points)
    positions = density.positions(points, slack)
    log_densities = density.log_density(positions)
    impossible = _impossible(density, points, ~np.isfinite(log_densities), slack)
    if impossible or not np.isfinite(log_densities).any():
        return Balance(len(log_densities), impossible)

    # The moves are shaped by the start of each chain, and tested on the rest.
    early = np.tile(np.arange(draws.shape[1]) < draws.shape[1] // 5, draws.shape[0])
    low, high = _box(density, positions, np.isfinite(log_densities))
    inside = ((positions >= low) & (positions <= high)).all(axis=1) & np.isfinite(log_densities)
    x, shape = np.where(inside[:, None], positions, density.start)[~early], (draws.shape[0], -1)
    moves, screen = _moves(
        density,
        positions[early & inside] if (early & inside).sum() > 3 else positions[inside],
        x,
        shape,
    )

    def test(move: Move) -> Balance:
        chances = []
        for sign in (1, -1):
            moved = move.apply(x, sign)
            change = density.log_density(moved) + sign * move.log_jacobian - log_densities[~early]
            allowed = inside[~early] & ((moved >= low) & (moved <= high)).all(axis=1)
            chances.append(np.where(allowed, expit(change), 0))
        estimate = mean_of((chances[0] - chances[1]).reshape(shape))
        # A rare move that never happened to occur leaves no trace in the error.
        error = np.hypot(estimate.error, 2 / len(x))
        return Balance(
            len(x), 0, move, estimate.value / error, estimate.degrees_of_freedom, len(moves)
        )

    unscreened = np.flatnonzero(np.isnan(screen))[:UNSCREENED]
    worst = np.argsort(-np.nan_to_num(screen))[: TESTED if np.nanmax([0, *screen]) > 3 else 1]
    tested = sorted({*worst, *unscreened})
    furthest = min((test(moves[i]) for i in tested), key=lambda b: (b.p_value, -abs(b.size)))
    covered = [move for i, move in enumerate(moves) if i in tested or not np.isnan(screen[i])]
    # A shift shows in the gradient's mean at least as clearly as in the number's own.
    real = x[:, ~discrete_mask(density)]
    tau = (
        autocorrelation_times(real.reshape(shape[0], len(x) // shape[0], -1)).max()
        if real.size
        else 0
    )
    return replace(furthest, covered=covered, mean_error=float(np.sqrt(tau / len(x))))


def _moves(
    density: Density, shaping: Array, x: Array, shape: tuple[int, int]
) -> tuple[list[Move], Array]:
    """Shifts, stretches and shears, and how far the gradient's identity is from holding for each,
    in standard errors. That is NaN where there is no gradient."""
    real, titles = ~discrete_mask(density), _titles(density)
    centre, d = np.median(shaping, axis=0), real.sum()
    spread = np.median(np.abs(shaping - centre), axis=0) + 1e-12 * (1 + np.abs(centre))
    axes = np.diag(1.5 * spread)[:, real]
    tame = shaping[(np.abs(shaping - centre) < 30 * spread)[:, real].all(axis=1)] - centre
    if len(tame) > 10 * d > 0:
        stacked = np.vstack([tame[:, real] / len(tame) ** 0.5, 1e-9 * axes[real]])
        upper = np.asarray(np.linalg.qr(stacked, "r"))
        axes[real] = upper.T * np.sign(np.diag(upper))
    names = [title for title, flag in zip(titles, real, strict=True) if flag]

    def whiten(rows: Array) -> Array:
        return np.linalg.solve(axes[real], (rows - centre)[:, real].T).T

    def shift(title: str, step: Array) -> Move:
        return Move("mean", [title], lambda rows, sign: rows + sign * step)

    def linear(i: int, j: int) -> Move:
        def apply(rows: Array, sign: int) -> Array:
            factor = np.expm1(sign * STEP / 2) if i == j else sign * STEP
            return rows + factor * np.outer(u[:, j], axes[:, i])

        if i == j:
            return Move("spread", [names[i]], apply, STEP / 2)
        return Move("correlation", [names[j], names[i]], apply)

    u, g = whiten(x), gradient_or_nan(density, x)[:, real] @ axes[real] if d else x[:, :0]
    rows, columns = np.hstack([np.diag_indices(d), np.tril_indices(d if d <= FEW else 0, -1)])
    u_seen, g = u.clip(-30, 30), g.clip(-30, 30)
    means = (
        batch_means(
            np.hstack([g, g[:, rows] * u_seen[:, columns] + (rows == columns)]).reshape(
                *shape[:1], len(x) // shape[0], -1
            )
        )
        if d and np.isfinite(g).all()
        else np.full((2, d + len(rows)), np.nan)
    )
    screen = np.abs(means.mean(axis=0)) / (means.std(axis=0, ddof=1) + 1e-300) * len(means) ** 0.5
    moves = [shift(name, STEP * axes[:, i]) for i, name in enumerate(names)]
    moves += map(linear, rows, columns)
    whole = [shift(titles[i], np.arange(len(real)) == i) for i in np.flatnonzero(~real)]
    return moves + whole, np.append(screen, np.full(len(whole), np.nan))


def _titles(density: Density) -> list[str]:
    titles: list[str] = []
    for name, span in density.spans.items():
        own, count = labels(name, density.shapes[name]), span.stop - span.start
        titles += own if len(own) == count else [name] * count
    return titles


def _box(density: Density, positions: Array, finite: np.ndarray) -> tuple[Array, Array]:
    """The identities hold in any region, if its edges count as walls. An angle keeps to one turn.
    Where draws have rounded onto a bound, those near it have few digits, and are left out."""
    high = np.where(angle_mask(density), np.pi, np.inf)
    low, lost = -high, np.minimum(10 * (~np.isfinite(positions)).mean(axis=0), 0.3)
    for i in np.flatnonzero(lost):
        low[i], high[i] = np.quantile(positions[finite, i], [lost[i], 1 - lost[i]])
    return low, high


def _slack(density: Density, points: Values) -> float:
    """How far rounding may have taken the draws from a constraint, such as a sum of 1."""
    tied = [x for name, x in points.items() if is_tied(density, name)]
    return max((2 * x[0].size * float(rounding(x).max()) for x in tied), default=0.0)


def _impossible(density: Density, points: Values, suspect: np.ndarray, slack: float) -> int:
    """How many stay impossible when moved towards the others by more than their rounding."""
    if not suspect.any():
        return 0
    nudged = {}
    for name, values in points.items():
        way = values.mean(axis=0) - values[suspect]
        step = 1e-4 * way + np.sign(way) * np.minimum(rounding(values)[suspect], np.abs(way))
        nudged[name] = values[suspect] + step * (name not in density.integers)
    return int((~np.isfinite(density.log_density(density.positions(nudged, slack)))).sum())


def within_rounding(points: Values, seed: int = 0) -> dict[str, Array]:
    """Each number moved either way by its rounding. Whole numbers are taken to be exact."""
    rng = np.random.default_rng(seed)
    return {
        name: x + rng.choice([-1, 1], x.shape) * (rounding(x) + 1e-15 * x) * (x % 1).any()
        for name, x in points.items()
    }


@np.errstate(all="ignore")
def is_coarsely_rounded(density: Density, points: Values) -> bool:
    few = {name: values[:200] for name, values in points.items()}
    perturbed = within_rounding(few)
    back = {name: 2 * few[name] - perturbed[name] for name in few}
    ahead, here, behind = (density.terms(each).sum(axis=1) for each in (perturbed, few, back))
    return bool(np.nanmedian(np.abs(ahead + behind - 2 * here)) > COARSE**2)
