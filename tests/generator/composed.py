"""Models that are put together at random from hard pieces, each with an answer of its own.

The pieces are independent, so each is integrated alone, in SciPy and with its edges known. One
number may be measured from another, which slants its edges. A seed fixes one problem.
"""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

FEATURES = ("mixture", "wall", "hole", "heavy tail", "truncation")
# Any further numbers have a plain prior and likelihood, though they may be slanted.
HARD_PIECES = 2
NODES, WEIGHTS = np.polynomial.legendre.leggauss(12)


class Table(stats.rv_continuous):
    """A density on the line, by Gauss's rule on short panels that end at each of its `edges`."""

    def tabulate(self, log_density, edges, peaks):
        far = np.sinh(np.linspace(-60, 60, 1601))
        around = [centre + width * far[np.abs(far) < 1e4] for centre, width in peaks]
        self.ends, self.formula = np.unique(np.hstack([far, edges, *around])), log_density
        halves = np.diff(self.ends)[:, None] / 2
        x = self.ends[:-1, None] + halves * (1 + NODES)
        logs = log_density(x) + np.log(halves * WEIGHTS)
        self.log_mass = special.logsumexp(logs)
        weights = np.exp(logs - self.log_mass)
        self.below = np.append(0, weights.sum(axis=1).cumsum())
        self.centre = (weights * x).sum()
        self.variance = (weights * (x - self.centre) ** 2).sum()
        return self

    def _logpdf(self, x):
        return self.formula(x) - self.log_mass

    def _pdf(self, x):
        return np.exp(self._logpdf(x))

    def _cdf(self, x):
        return np.interp(x, self.ends, self.below)

    def _ppf(self, q):
        return np.interp(q, self.below, self.ends)

    def _stats(self):
        return self.centre, self.variance, None, None

    def freeze(self, *args, **options):
        frozen = super().freeze(*args, **options)
        frozen.dist = self
        return frozen


@dataclass(frozen=True)
class Piece:
    """`means` and `variances` are by name. `draw` takes a count and a generator. A piece may have a
    `right` claim, and a `wrong` one that overlooks one of its features."""

    kinds: tuple
    means: dict
    variances: dict
    log_mass: float
    draw: object
    right: dict
    wrong: dict


def one_number(name, parent, is_hard, rng):
    features = set(map(str, rng.choice(FEATURES, rng.integers(1, 4) * is_hard, replace=False)))
    sd, y = 10 ** rng.uniform(-0.3, 0.7), rng.normal(0, 2)
    nu, narrow, share = rng.uniform(2.5, 6), 10 ** rng.uniform(-2.5, -0.5), rng.uniform(0.1, 0.9)
    wall, hole, width = (
        -sd * rng.uniform(0.1, 1.5),
        y * rng.uniform(0, 1),
        10 ** rng.uniform(-3, -0.5),
    )
    top, slope = sd * rng.uniform(0.5, 2.5), rng.uniform(-1, 1) if parent else 0
    if "truncation" in features:
        features.discard("heavy tail")
        slope = 0
    offset = slope * pm.modelcontext(None)[parent[0]] if slope else 0

    if "truncation" in features:
        x = pm.TruncatedNormal(name, 0, sd, upper=top)
    elif "heavy tail" in features:
        x = pm.StudentT(name, nu=nu, mu=offset, sigma=sd)
    else:
        x = pm.Normal(name, offset, sd)
    u = x - offset
    if "mixture" in features:
        parts = [pm.Normal.dist(u, narrow), pm.Normal.dist(0, 3)]
        pm.Mixture(f"{name}_y", [share, 1 - share], parts, observed=y)
    else:
        pm.StudentT(f"{name}_y", nu=3, mu=u, sigma=1.5, observed=y)
    if "wall" in features:
        pm.Potential(f"{name}_wall", pt.switch(u < wall, -np.inf, 0))
    if "hole" in features:
        pm.Potential(f"{name}_hole", pt.switch(pt.abs(u - hole) < width, -np.inf, 0))

    def table(kept):
        def log_density(u):
            value = (
                stats.t.logpdf(u, nu, 0, sd)
                if "heavy tail" in kept
                else stats.norm.logpdf(u, 0, sd)
            )
            if "truncation" in kept:
                value = np.where(u > top, -np.inf, value - stats.norm.logcdf(top / sd))
            if "mixture" not in features:
                value = value + stats.t.logpdf(y, 3, u, 1.5)
            else:
                near = (
                    np.log(share) + stats.norm.logpdf(y, u, narrow)
                    if "mixture" in kept
                    else -np.inf
                )
                value = value + np.logaddexp(near, np.log1p(-share) + stats.norm.logpdf(y, 0, 3))
            is_out = ("wall" in kept) & (u < wall) | ("hole" in kept) & (np.abs(u - hole) < width)
            return np.where(is_out, -np.inf, value)

        edges = [wall, top, hole - width, hole + width]
        return Table().tabulate(log_density, edges, [(y, narrow), (0, sd / 4)])

    true, wrong = table(features), table(features - {rng.choice(sorted(features) or [""])})
    # A feature that is hidden behind a wall or a bound changes nothing, and so is no slip.
    is_slip = np.abs(true.below - wrong.below).max() > 1e-6

    def claim(own):
        if not slope:
            return {name: own()}
        return {
            name: eval(
                f"lambda {parent[0]}: own(loc=slope * {parent[0]})", {"own": own, "slope": slope}
            )
        }

    mean, variance = (slope * parent[1], slope**2 * parent[2]) if slope else (0, 0)

    def draw(count, rng, earlier):
        return {name: true.ppf(rng.random(count)) + (slope * earlier[parent[0]] if slope else 0)}

    means, variances = {name: true.centre + mean}, {name: true.variance + variance}
    kinds = (*sorted(features), *["slanted"] * bool(slope))
    return Piece(
        kinds, means, variances, true.log_mass, draw, claim(true), claim(wrong) if is_slip else {}
    )


def vector_mixture(name, size, rng):
    sd, narrow, share = 10 ** rng.uniform(0, 1), 10 ** rng.uniform(-2.5, -1), rng.uniform(0.1, 0.9)
    y, eye = rng.normal(0, sd, size), np.eye(size)
    broad = sd * rng.uniform(0.7, 1.5)
    b = pm.Normal(name, 0, sd, shape=size)
    parts = [pm.MvNormal.dist(b, narrow**2 * eye), pm.MvNormal.dist(0 * y, broad**2 * eye)]
    pm.Mixture(f"{name}_y", [share, 1 - share], parts, observed=y)
    logs = np.log([share, 1 - share]) + [
        stats.norm.logpdf(y, 0, s).sum() for s in (np.hypot(sd, narrow), broad)
    ]
    chance, variance = special.softmax(logs)[0], 1 / (sd**-2 + narrow**-2)
    centre = variance * y / narrow**2
    mean = chance * centre

    def draw(count, rng, earlier):
        is_near, z = rng.random((count, 1)) < chance, rng.standard_normal((count, size))
        return {name: np.where(is_near, centre + variance**0.5 * z, sd * z)}

    second = chance * (centre**2 + variance) + (1 - chance) * sd**2
    prior = {name: stats.multivariate_normal(0 * y, sd**2)}
    return Piece(
        ("vector mixture",),
        {name: mean},
        {name: second - mean**2},
        special.logsumexp(logs),
        draw,
        {},
        prior,
    )


def hierarchy(name, size, rng):
    """Counts with centred effects. The answer is on a grid of their mean and scale."""
    scale, y = rng.uniform(0.4, 1.2), rng.poisson(np.exp(rng.normal(1, 0.4, size - 2)))
    mu, s = pm.Normal(f"{name}_mu", 0, 2), pm.HalfNormal(f"{name}_s", scale)
    pm.Poisson(f"{name}_y", pt.exp(pm.Normal(name, mu, s, shape=len(y))), observed=y)
    nodes, weights = np.polynomial.legendre.leggauss(60)
    means, scales = np.meshgrid(np.linspace(-12, 10, 221), 3.5 * scale * (1 + nodes))
    z = np.linspace(-8, 8, 641)
    effects = means[..., None] + scales[..., None] * z
    mass = (
        stats.norm.pdf(means, 0, 2)
        * 0.1
        * stats.halfnorm.pdf(scales, 0, scale)
        * 3.5
        * scale
        * weights[:, None]
    )
    given = []
    for count in y:
        each = (
            np.exp(count * effects - np.exp(effects) - special.gammaln(count + 1))
            * stats.norm.pdf(z)
            * (z[1] - z[0])
        )
        mass = mass * each.sum(axis=2)
        given.append(
            [(each * effects**k).sum(axis=2) / (each.sum(axis=2) + 1e-300) for k in (1, 2)]
        )
    columns = {
        name: np.array(given).swapaxes(0, 1),
        f"{name}_mu": np.array([means, means**2]),
        f"{name}_s": np.array([scales, scales**2]),
    }
    moments = {k: (x * mass).sum(axis=(-2, -1)) / mass.sum() for k, x in columns.items()}

    def draw(count, rng, earlier):
        """By rejection from the prior."""
        parts, best = [], special.xlogy(y, y) - y
        while sum(map(len, parts)) < count:
            mu, s = rng.normal(0, 2, (10**6, 1)), np.abs(rng.normal(0, scale, (10**6, 1)))
            a = mu + s * rng.standard_normal((10**6, len(y)))
            parts.append(
                np.hstack([mu, s, a])[
                    (y * a - np.exp(a) - best).sum(axis=1) > -rng.exponential(size=10**6)
                ]
            )
        rows = np.vstack(parts)[:count]
        return {f"{name}_mu": rows[:, 0], f"{name}_s": rows[:, 1], name: rows[:, 2:]}

    return Piece(
        ("hierarchy",),
        {k: x[0] for k, x in moments.items()},
        {k: x[1] - x[0] ** 2 for k, x in moments.items()},
        np.log(mass.sum()),
        draw,
        {},
        {},
    )


@dataclass(frozen=True)
class Problem:
    model: pm.Model
    pieces: list
    dimension: int

    @property
    def kinds(self):
        return sorted({kind for piece in self.pieces for kind in piece.kinds})

    def error_of(self, exact):
        """The largest in a mean or an sd, in sd, or in the log of the density's integral."""
        errors = [abs(exact.log_normaliser - sum(piece.log_mass for piece in self.pieces))]
        for piece in self.pieces:
            for name, mean in piece.means.items():
                true = np.reshape([mean, np.sqrt(piece.variances[name])], (2, -1))
                errors.append(np.abs((np.array(exact.moments(name)) - true) / true[1]).max())
        return np.max(errors)

    def draws(self, rng, shape=(4, 1000)):
        rows = {}
        for piece in self.pieces:
            rows |= piece.draw(np.prod(shape), rng, rows)
        return {name: x.reshape(*shape, *x.shape[1:]) for name, x in rows.items()}

    def claims(self, rng):
        """A right claim, and one with a single piece wrong. Either may be empty."""
        right = {name: own for piece in self.pieces for name, own in piece.right.items()}
        slips = [piece.wrong for piece in self.pieces if piece.wrong]
        return right, right | slips[rng.integers(len(slips))] if slips else {}


def problem(seed):
    rng = np.random.default_rng([seed, 30])
    dimension = left = 1 + seed % 8
    pieces, parent = [], None
    with pm.Model() as model, np.errstate(all="ignore"):
        while left:
            name, chance = f"x{len(pieces)}", rng.random()
            is_hard = len(pieces) < HARD_PIECES
            if is_hard and left >= 4 and chance < 0.3:
                size = int(rng.integers(4, min(left, 7) + 1))
                pieces.append(hierarchy(name, size, rng))
            elif is_hard and left >= 2 and chance < 0.5:
                pieces.append(vector_mixture(name, size := int(rng.integers(2, left + 1)), rng))
            else:
                pieces.append(
                    piece := one_number(name, parent if rng.random() < 0.5 else None, is_hard, rng)
                )
                size, parent = 1, (name, piece.means[name], piece.variances[name])
            left -= size
    return Problem(model, pieces, dimension)
