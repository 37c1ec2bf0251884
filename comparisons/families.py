"""Frozen SciPy distributions, turned into the `Distribution` that the checks work with."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import ndtri

from bayestwin.analytic.distribution import EPSILON, Array, Distribution
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.analytic.unknown_noise import NormalInverseGamma, StudentT


class NotADistribution(ValueError):
    """A formula gave a negative variance. That is a finding about it, more than bad input."""


@dataclass(frozen=True)
class Marginals:
    """One scalar `family` for each coordinate, with no claim about how they vary together."""

    family: Any
    parameters: dict[str, Array]
    error: float = 0.0

    @property
    def dimension(self) -> int:
        return len(self.parameters["loc"])

    @property
    def score_correlation(self) -> Array:
        return np.where(np.eye(self.dimension), 1.0, np.nan)

    def logpdf(self, points: Array) -> Array:
        """The joint density that these marginals have if they are independent."""
        return self.family.logpdf(points, **self.parameters).sum(axis=1)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.family.rvs(size=(count, self.dimension), random_state=rng, **self.parameters)

    def scores(self, points: Array) -> Array:
        if self.family.name == "norm":
            return (points - self.parameters["loc"]) / self.parameters["scale"]
        below = self.family.cdf(points, **self.parameters)
        # Draws within round-off of a bound no longer tell how near it they were. Where the claim
        # has mass there, as Beta(½, ½) does, they are spread evenly over that mass.
        single = (points[:100] == points[:100].astype(np.float32)).all()
        kind = np.finfo(np.float32 if single else np.float64)
        rng = np.random.default_rng(zlib.crc32(points[:100].tobytes()))
        for side, bound in enumerate(self.family.support(**self.parameters)):
            blur = np.where(np.isfinite(bound), 100 * (kind.eps * np.abs(bound) + kind.tiny), 0)
            if (near := np.abs(points - bound) <= blur).any():
                edge = self.family.cdf(bound + (-blur if side else blur), **self.parameters)
                below = np.where(near, side + (edge - side) * rng.random(points.shape), below)
        return _probit(below)

    def escape(self, points: Array) -> Array:
        low, high = self.family.support(**self.parameters)
        return np.where(((points < low) | (points > high)).any(axis=1), np.inf, 0.0)

    def marginal(self, index: int) -> Any:
        return self.family(**{name: values[index] for name, values in self.parameters.items()})


@dataclass(frozen=True)
class Dirichlet:
    concentration: Array
    error: float = 0.0

    @property
    def dimension(self) -> int:
        return len(self.concentration)

    def logpdf(self, points: Array) -> Array:
        inside = (points > 0).all(axis=1) & (np.abs(points.sum(axis=1) - 1) < 1e-10)
        found = np.full(len(points), -np.inf)
        if inside.any():
            found[inside] = stats.dirichlet.logpdf(points[inside].T, self.concentration)
        return found

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return rng.dirichlet(self.concentration, count)

    def scores(self, points: Array) -> Array:
        """Each share of what the earlier ones left is an independent beta."""
        left = np.cumsum(points[:, ::-1], axis=1)[:, ::-1]
        rest = self.concentration.sum() - np.cumsum(self.concentration)
        whole, own = np.maximum(left[:, :-1], np.finfo(float).tiny), self.concentration[:-1]
        # 1 − share is taken from the later shares, which keep their digits when they are small.
        below = stats.beta.cdf(points[:, :-1] / whole, own, rest[:-1])
        above = stats.beta.cdf(left[:, 1:] / whole, rest[:-1], own)
        return np.where(below < above, _probit(below), -_probit(above))

    def escape(self, points: Array) -> Array:
        return np.where((points < 0).any(axis=1), np.inf, np.abs(points.sum(axis=1) - 1) / 1e-5)

    def marginal(self, index: int) -> Any:
        own = self.concentration[index]
        return stats.beta(own, self.concentration.sum() - own)


class _Angle(stats.rv_continuous):
    """Von Mises on [−π, π], as in PyMC. SciPy's repeats itself along the whole line."""

    def _argcheck(self, kappa: Array, mu: Array) -> Any:
        return (kappa > 0) & np.isfinite(mu)

    def _pdf(self, x: Array, kappa: Array, mu: Array) -> Array:
        return stats.vonmises.pdf(x, kappa, mu)

    def _logpdf(self, x: Array, kappa: Array, mu: Array) -> Array:
        return stats.vonmises.logpdf(x, kappa, mu)

    def _cdf(self, x: Array, kappa: Array, mu: Array) -> Array:
        return stats.vonmises.cdf(x, kappa, mu) - stats.vonmises.cdf(-np.pi, kappa, mu)

    def _rvs(self, kappa: Array, mu: Array, size: Any, random_state: Any) -> Array:
        return random_state.vonmises(mu, kappa, size)


def shape_of(given: Any) -> tuple[int, ...]:
    """The shape of one draw from `given`, which must be something that `convert` takes."""
    family = getattr(given, "dist", None)
    if isinstance(given, Distribution):
        return (given.dimension,)
    if isinstance(family, stats.rv_continuous):
        return np.broadcast_shapes(*map(np.shape, _parameters(given).values()))
    if type(given).__name__ in ("multivariate_normal_frozen", "multivariate_t_frozen"):
        return (given.dim,)
    if type(given).__name__ == "dirichlet_frozen":
        return given.alpha.shape
    if type(given).__name__ == "normal_inverse_gamma_frozen":
        return (2,)
    if type(given).__name__ == "matrix_normal_frozen":
        return given.mean.shape
    if isinstance(family, stats.rv_discrete):
        raise ValueError("it is discrete. Only continuous variables can be checked.")
    if type(given).__name__.endswith("_gen") or isinstance(given, stats.rv_continuous):
        raise ValueError(
            "it is not frozen. Call it with its parameters, as in stats.norm(mean, sd)."
        )
    raise ValueError(
        f"it is a {type(given).__name__}. Give a frozen SciPy distribution (a continuous one such "
        "as stats.norm(0, 1), multivariate_normal, matrix_normal, multivariate_t, dirichlet or "
        "normal_inverse_gamma) or one from bayestwin.analytic."
    )


def convert(given: Any, shape: tuple[int, ...]) -> Distribution:
    if isinstance(given, Distribution):
        return given
    if hasattr(given, "dist"):
        return _marginals(given, shape)
    if hasattr(given, "rowcov"):
        return _gaussian(given.mean.ravel(), np.kron(given.rowcov, given.colcov))
    if hasattr(given, "_shapes"):
        mu, weight, a, b = map(float, given._shapes)
        return NormalInverseGamma(_gaussian(np.array([mu]), np.array([[1 / weight]])), a, b)
    if hasattr(given, "alpha"):
        return Dirichlet(np.asarray(given.alpha, dtype=float))
    if hasattr(given, "df") and np.isfinite(given.df):
        return StudentT(_gaussian(given.loc, given.shape), given.df)
    return _gaussian(given.mean, given.cov)


def round_off(distribution: Distribution) -> float:
    """How far, in standard deviations, a correct formula may be off by its arithmetic alone."""
    gaussian = getattr(distribution, "core", distribution)
    if not isinstance(gaussian, Gaussian) or not gaussian.rank:
        return distribution.error
    sd = gaussian.sd[gaussian.free]
    condition = np.linalg.cond(gaussian.cholesky[gaussian.free] / sd[:, None])
    offset = np.abs(gaussian.mean[gaussian.free] / sd).max()
    # A claim that states no error is taken to have formed its covariance, squaring the condition.
    return (gaussian.error or 10 * EPSILON * condition**2) + 10 * EPSILON * condition * (1 + offset)


def _parameters(frozen: Any) -> dict[str, Any]:
    names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    return {"loc": 0.0, "scale": 1.0} | dict(zip(names, frozen.args, strict=False)) | frozen.kwds


def _marginals(frozen: Any, shape: tuple[int, ...]) -> Marginals:
    given = _parameters(frozen)
    parameters = {k: np.broadcast_to(v, shape).astype(float).ravel() for k, v in given.items()}
    scale = parameters["scale"]
    if not np.isfinite(parameters["loc"]).all():
        raise ValueError("its location contains NaN or infinity. Give finite numbers.")
    if not (scale >= 0).all():
        raise NotADistribution(
            f"{int((~(scale >= 0)).sum())} of its {scale.size} scales are NaN or negative, as the "
            "root of a negative variance would be. If that is round-off from an explicit inverse, "
            "use a Cholesky factor and triangular solves."
        )
    if np.isnan(frozen.dist.support(**parameters)).any() or np.isinf(scale).any():
        raise ValueError(
            f"its parameters are outside what stats.{frozen.dist.name} allows: {given}."
        )
    if frozen.dist.name == "vonmises":
        moved = {"mu": parameters["loc"] / scale, "loc": 0 * scale}
        return Marginals(_Angle(a=-np.pi, b=np.pi, name="vonmises"), parameters | moved)
    return Marginals(frozen.dist, parameters)


def _gaussian(mean: Array, covariance: Array) -> Gaussian:
    if not np.isfinite(mean).all():
        raise ValueError("its mean contains NaN or infinity. Give finite numbers.")
    try:
        return Gaussian(mean, covariance)
    except ValueError as error:
        raise NotADistribution(f"its {error}") from error


def _probit(probability: Array) -> Array:
    return ndtri(np.clip(probability, EPSILON, 1 - EPSILON))
