"""The ways in which a variational factor q can move within its family.

A family has *statistics* s(x), each with mean 0 under q: its scores, or in an exponential family
its sufficient statistics. A *step* c moves q to a distribution proportional to q(x) exp(c · s(x)).
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy import special, stats

from bayestwin.analytic import Gaussian
from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.claims.kinds.gaussian import Normal
from bayestwin.comparisons.claims.kinds.scipy_frozen import adapt
from bayestwin.comparisons.claims.kinds.wishart import Wishart
from bayestwin.comparisons.claims.protocol import Claimed

# The smallest probability or share that is used as it is.
TINY = 1e-150
# Scattered nodes lie up to this many times as far out as draws would.
WIDER = 2.0
# By name: a parameter's value in the claim, and after a step. Each has a row for each block.
Parameters = Mapping[str, tuple[Array, Array]]


class Blocks(ABC):
    """So many (`count`) independent distributions of one family, each of `width` numbers. A draw of
    one takes so many `uniforms`, and it has so many statistics (`size`).

    Values are laid out as (point, block, number), and steps as (block, statistic). If the family
    `is_unknown`, its statistics are only a guess, and a step along them proves no fault."""

    count: int
    width: int
    uniforms: int
    size: int
    is_unknown = False

    @abstractmethod
    def draw(self, u: Array) -> Array:
        """From numbers between 0 and 1, as (point, block, uniform)."""

    @abstractmethod
    def statistics(self, x: Array) -> Array:
        """As (point, block, statistic)."""

    @abstractmethod
    def log_density(self, x: Array) -> Array:
        """As (point, block)."""

    @abstractmethod
    def changes(self, step: Array) -> tuple[Array, Array]:
        """How far a step moves each block's means, in sd, and its variances, as fractions."""

    @abstractmethod
    def parameters(self, step: Array) -> Parameters:
        """As a person would write them."""

    @property
    def parts(self) -> Mapping[str, slice]:
        """The statistics that belong to each of its natural parameters."""
        return {}

    def after(self, step: Array) -> Claimed | None:
        """The distribution that a step leads to, if hints can use it."""
        return None

    def quadrature(self, order: int) -> tuple[Array, Array] | None:
        """Values, with weights as (point, block), if it has a rule of about this many nodes."""
        return None

    def scattered(self, count: int, rng: np.random.Generator) -> Array:
        """Values that are spread well enough to tell its statistics apart."""
        z = rng.standard_normal((count, self.count, self.uniforms))
        return self.draw(special.ndtr((z * rng.uniform(1, WIDER, (count, 1, 1))).clip(-6, 6)))


class Gaussians(Blocks):
    """With z = L⁻¹(x − μ), a step adds b · z + ½ zᵀMz to the log density."""

    def __init__(self, means: Array, factors: Array) -> None:
        self.means, self.factors = means, factors
        self.count, self.width = means.shape
        self._pairs = np.triu_indices(self.width)
        self.uniforms, self.size = self.width, self.width + len(self._pairs[0])

    def placed(self, z: Array) -> Array:
        return self.means + (z.swapaxes(0, 1) @ self.factors.mT).swapaxes(0, 1)

    def draw(self, u: Array) -> Array:
        return self.placed(special.ndtri(u))

    def statistics(self, x: Array) -> Array:
        z, (i, j) = self._whitened(x), self._pairs
        return np.concatenate([z, (z[..., i] * z[..., j] - (i == j)) / (1 + (i == j))], axis=-1)

    def log_density(self, x: Array) -> Array:
        volume = np.linalg.slogdet(self.factors)[1] + self.width / 2 * np.log(2 * np.pi)
        return -(self._whitened(x) ** 2).sum(axis=-1) / 2 - volume

    def changes(self, step: Array) -> tuple[Array, Array]:
        """To first order: of each whitened coordinate, and of each number itself."""
        b, m = self._split(step)
        rows = self.factors / np.linalg.norm(self.factors, axis=2, keepdims=True)
        means, variances = (rows @ b[..., None])[..., 0], ((rows @ m) * rows).sum(axis=2)
        return np.hstack([b, means]), np.hstack([step[:, self.width :], variances])

    def parameters(self, step: Array) -> Parameters:
        (means, covariances), own = self._moved(step), self.factors @ self.factors.mT
        if self.width == 1:
            return {
                "mean": (self.means[:, 0], means[:, 0]),
                "variance": (own.ravel(), covariances.ravel()),
            }
        return {"mean": (self.means, means), "covariance": (own, covariances)}

    @property
    def parts(self) -> Mapping[str, slice]:
        return {"precision": slice(self.width, None)}

    def after(self, step: Array) -> Claimed | None:
        means, covariances = self._moved(step)
        if self.width == 1:
            return frozen(stats.norm, loc=means[:, 0], scale=covariances.ravel() ** 0.5)
        is_valid = self.count == 1 and np.isfinite(covariances).all()
        return Normal(Gaussian(means[0], covariances[0])) if is_valid else None

    def quadrature(self, order: int) -> tuple[Array, Array] | None:
        if self.width > 1:
            return None
        z, weights = normal_rule(order)
        return self.placed(np.tile(z[:, None, None], (1, self.count, 1))), weights[:, None]

    def _whitened(self, x: Array) -> Array:
        return np.linalg.solve(self.factors, (x - self.means).transpose(1, 2, 0)).transpose(2, 0, 1)

    def _split(self, step: Array) -> tuple[Array, Array]:
        m, (i, j) = np.zeros(self.factors.shape), self._pairs
        m[:, i, j] = m[:, j, i] = step[:, self.width :]
        return step[:, : self.width], m

    def _moved(self, step: Array) -> tuple[Array, Array]:
        """NaN for a block whose precision, I − M, is not positive definite."""
        b, m = self._split(step)
        values, vectors = np.linalg.eigh(np.eye(self.width) - m)
        root = vectors / np.sqrt(values)[:, None]
        factors = self.factors @ root
        return self.means + (factors @ root.mT @ b[..., None])[..., 0], factors @ factors.mT


class Dirichlets(Blocks):
    def __init__(self, concentrations: Array) -> None:
        self._alpha = concentrations
        self.count, self.width = concentrations.shape
        self.uniforms = self.size = self.width

    def draw(self, u: Array) -> Array:
        return _shares(special.gammaincinv(self._alpha, u))

    def scattered(self, count: int, rng: np.random.Generator) -> Array:
        return _shares(rng.gamma(np.maximum(self._alpha, 1), size=(count, *self._alpha.shape)))

    def statistics(self, x: Array) -> Array:
        total = self._alpha.sum(axis=1, keepdims=True)
        return np.log(x) - special.digamma(self._alpha) + special.digamma(total)

    def log_density(self, x: Array) -> Array:
        constant = special.gammaln(self._alpha.sum(axis=1)) - special.gammaln(self._alpha).sum(1)
        return ((self._alpha - 1) * np.log(x)).sum(axis=-1) + constant

    def changes(self, step: Array) -> tuple[Array, Array]:
        alpha, total = self._alpha, self._alpha.sum(axis=1, keepdims=True)
        more, mean = step.sum(axis=1, keepdims=True), alpha / total
        shift = (step - mean * more) / total / np.sqrt(mean * (1 - mean) / (total + 1))
        of_others = (more - step) / (total - alpha)
        return shift, step / alpha + of_others - more * (2 / total + 1 / (total + 1))

    def parameters(self, step: Array) -> Parameters:
        return {"concentration": (self._alpha, self._alpha + step)}

    @property
    def parts(self) -> Mapping[str, slice]:
        return {"concentration": slice(None)}


class Wisharts(Blocks):
    """One Wishart or inverse Wishart. Whitened, either is a W that is Wishart with unit scale."""

    def __init__(self, claimed: Wishart) -> None:
        self._claimed, self._df, self._pairs = (
            claimed,
            claimed.given.df,
            np.tril_indices(claimed.size),
        )
        self.count, self.width = 1, claimed.dimension
        self.uniforms, self.size = len(self._pairs[0]), 1 + len(self._pairs[0])

    def draw(self, u: Array) -> Array:
        """By Bartlett's decomposition."""
        (i, j), u, root = self._pairs, u[:, 0], self._claimed.root
        lower = np.zeros((len(u), *root.shape))
        lower[:, i, j] = np.where(
            i == j, stats.chi.ppf(u.clip(1e-6), self._df - i), special.ndtri(u)
        )
        half = np.linalg.solve(lower, root.T).mT if self._claimed.inverse else root @ lower
        return (half @ half.mT).reshape(len(u), 1, -1)

    def statistics(self, x: Array) -> Array:
        (i, j), root = self._pairs, self._claimed.root
        own = np.linalg.cholesky(x.reshape(-1, *root.shape))
        half = (
            np.linalg.solve(own, root).mT if self._claimed.inverse else np.linalg.solve(root, own)
        )
        usual = (special.digamma((self._df - np.arange(len(root))) / 2) + np.log(2)).sum()
        entries = ((half @ half.mT)[:, i, j] - self._df * (i == j)) / (1 + (i == j))
        return np.column_stack([np.linalg.slogdet(half)[1] - usual / 2, entries])[:, None]

    def log_density(self, x: Array) -> Array:
        return self._claimed.logpdf(x[:, 0])[:, None]

    def changes(self, step: Array) -> tuple[Array, Array]:
        (i, j), more, stretch = self._pairs, step[:, :1], step[:, 1:]
        shifts = (more * (i == j) + self._df * stretch) / np.sqrt(self._df * (1 + (i == j)))
        return shifts, more / self._df + 2 * stretch[:, i == j]

    def parameters(self, step: Array) -> Parameters:
        (i, j), root = self._pairs, self._claimed.root
        rate = np.eye(len(root))
        rate[i, j] = rate[j, i] = rate[i, j] - step[0, 1:]
        scale = root @ (rate @ root.T if self._claimed.inverse else np.linalg.solve(rate, root.T))
        return {
            "degrees of freedom": (np.array([self._df]), self._df + step[:, 0]),
            "scale": ((root @ root.T)[None], scale[None]),
        }

    @property
    def parts(self) -> Mapping[str, slice]:
        return {"degrees of freedom": slice(1), "scale": slice(1, None)}


class Tables(Blocks):
    """Each block takes one of the same few `values`, with probabilities that are free."""

    def __init__(self, values: Array, probabilities: Array) -> None:
        self._values, self.probabilities = values, probabilities
        self.count, self.width = len(probabilities), values.shape[1]
        self.uniforms, self.size = 1, len(values) - 1

    def draw(self, u: Array) -> Array:
        return self._values[(u > self.probabilities.cumsum(axis=1)[:, :-1]).sum(axis=-1)]

    def scattered(self, count: int, rng: np.random.Generator) -> Array:
        every = np.tile(np.arange(count)[:, None] % len(self._values), self.count)
        return self._values[rng.permuted(every, axis=0)]

    def quadrature(self, order: int) -> tuple[Array, Array] | None:
        """The statistics fit any function exactly, so equal weights give the same as the true."""
        return np.repeat(self._values[:, None], self.count, axis=1), np.ones((len(self._values), 1))

    def statistics(self, x: Array) -> Array:
        return (self._indicators(x) - self.probabilities)[..., 1:]

    def log_density(self, x: Array) -> Array:
        return (self._indicators(x) * self._logs).sum(axis=-1)

    def changes(self, step: Array) -> tuple[Array, Array]:
        """On the scale of 2√p, a small change is in sd, and one from 0 is not infinite."""
        shifts = 2 * (np.sqrt(self._moved(step)) - np.sqrt(self.probabilities))
        return shifts, np.zeros((self.count, 1))

    def parameters(self, step: Array) -> Parameters:
        return {"probability": (self.probabilities, self._moved(step))}

    @cached_property
    def _logs(self) -> Array:
        return np.log(np.maximum(self.probabilities, TINY))

    def _indicators(self, x: Array) -> np.ndarray:
        return np.asarray((x[:, :, None] == self._values).all(axis=-1))

    def _moved(self, step: Array) -> Array:
        return special.softmax(self._logs + np.pad(step, [(0, 0), (1, 0)]), axis=1)


class Unknown(Blocks):
    """Any other distribution. It can be drawn from, and its whitened coordinates moved."""

    is_unknown = True

    def __init__(self, claimed: Claimed) -> None:
        self._claimed, self.count, self.width = claimed, 1, claimed.dimension
        self.uniforms, self.size = 1, 2 * len(claimed.whitened_coordinates)

    def draw(self, u: Array) -> Array:
        return self._claimed.sample(len(u), np.random.default_rng(int(u.flat[0] * 2**53)))[:, None]

    def statistics(self, x: Array) -> Array:
        z = self._claimed.whitened(x[:, 0])
        return np.hstack([z, (z**2 - 1) / 2])[:, None]

    def log_density(self, x: Array) -> Array:
        return self._claimed.log_density(x[:, 0])[:, None]

    def changes(self, step: Array) -> tuple[Array, Array]:
        return step[:, : self.size // 2], step[:, self.size // 2 :]

    def parameters(self, step: Array) -> Parameters:
        return {}


def normal_rule(order: int) -> tuple[Array, Array]:
    """Gauss–Hermite nodes and weights for a standard normal, without those too far out to count."""
    z, weights = np.polynomial.hermite_e.hermegauss(order)
    return z[np.abs(z) < 8], weights[np.abs(z) < 8] / weights.sum()


def frozen(family: object, **parameters: Sequence[float] | Array) -> Claimed | None:
    """None if the parameters are not valid."""
    try:
        return adapt(family(**parameters), np.broadcast(*parameters.values()).shape)  # type: ignore[operator]
    except ValueError:
        return None


def _shares(sizes: Array) -> Array:
    sizes = np.maximum(sizes, TINY)
    return sizes / sizes.sum(axis=-1, keepdims=True)
