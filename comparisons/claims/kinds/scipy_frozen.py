"""SciPy's frozen distributions of one variable, such as `stats.gamma(2)` or `stats.poisson(3)`."""

from typing import Any

import numpy as np
from scipy import special, stats

from bayestwin.analytic.distribution import Array, Marginal
from bayestwin.comparisons.claims.marginals import MarginalsClaim, Mass, TabulatedMarginal
from bayestwin.comparisons.claims.protocol import SINGLE_EPSILON, NotADistribution
from bayestwin.comparisons.resolution import Scale


class Frozen(MarginalsClaim):
    def __init__(self, family: Any, parameters: dict[str, Array], error: float = 0.0) -> None:
        self.family, self.parameters, self.dimension = family, parameters, len(parameters["loc"])
        self.discrete, self.error = isinstance(family, stats.rv_discrete), error

    def logpdf(self, points: Array) -> Array:
        function = self.family.logpmf if self.discrete else self.family.logpdf
        return function(points, **self.parameters).sum(axis=1)

    def cdf(self, points: Array) -> Array:
        return self.family.cdf(points, **self.parameters)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        size = (count, self.dimension)
        return self.family.rvs(size=size, random_state=rng, **self.parameters).astype(float)

    def support(self) -> tuple[Array, Array]:
        return self.family.support(**self.parameters)

    def whitened(self, points: Array) -> Array:
        if self.family.name == "norm":
            return (points - self.parameters["loc"]) / self.parameters["scale"]
        return super().whitened(points)

    @property
    def scale(self) -> Scale:
        return "own" if self.family.name == "norm" else "scores"

    def marginal(self, index: int) -> Marginal:
        one = self.family(**{name: values[index] for name, values in self.parameters.items()})
        return Mass(one) if self.discrete else one


class Angle(Frozen):
    """Von Mises on [−π, π], as in PyMC. SciPy's repeats itself along the whole line."""

    circular = True

    def logpdf(self, points: Array) -> Array:
        return np.where(self.outside_support(points), -np.inf, super().logpdf(points))

    def cdf(self, points: Array) -> Array:
        return super().cdf(points.clip(-np.pi, np.pi)) - super().cdf(np.array(-np.pi))

    def support(self) -> tuple[Array, Array]:
        return np.array(-np.pi), np.array(np.pi)

    def marginal(self, index: int) -> TabulatedMarginal:
        """Its `mean` is the mean direction, and its `std` the circular sd."""
        kappa, centre = self.parameters["kappa"][index], self.parameters["loc"][index]
        near = centre + np.linspace(-1, 1, 2001) * min(np.pi, 9 / kappa**0.5)
        x = np.unique(np.append(wrapped(near), np.linspace(-np.pi, np.pi, 201)).round(12))
        sd = np.sqrt(-2 * np.log(special.i1e(kappa) / special.i0e(kappa)))
        return TabulatedMarginal(
            x, stats.vonmises.pdf(x, kappa, centre), (wrapped(centre), sd), error=1e-6
        )


def wrapped(angles: Any) -> Any:
    return (angles + np.pi) % (2 * np.pi) - np.pi


def shape_of(given: Any) -> tuple[int, ...] | None:
    if not isinstance(getattr(given, "dist", None), stats.rv_continuous | stats.rv_discrete):
        return None
    if takes_vectors(given):
        return None
    return np.broadcast_shapes(*map(np.shape, _parameters(given).values()))


def takes_vectors(frozen: Any) -> bool:
    """Whether one parameter is a whole vector, as the probabilities of `poisson_binom` are."""
    return frozen.dist.name == "poisson_binom"


def adapt(frozen: Any, shape: tuple[int, ...]) -> Frozen:
    given = {name: np.asarray(value) for name, value in _parameters(frozen).items()}
    parameters = {k: np.broadcast_to(v, shape).ravel() for k, v in given.items()}
    if isinstance(frozen.dist, stats.rv_continuous):
        parameters = {name: values.astype(float) for name, values in parameters.items()}
    scale = parameters.get("scale", np.ones(1))
    if not np.isfinite(parameters["loc"]).all():
        raise ValueError("its location contains NaN or infinity. Give finite numbers.")
    if not (scale >= 0).all():
        problem = f"{int((~(scale >= 0)).sum())} of its {scale.size} scales are NaN or negative"
        if np.isnan(scale).any():
            problem += (
                ", as the root of a negative variance would be. If that is round-off from an "
                "explicit inverse, use a Cholesky factor and triangular solves"
            )
        raise NotADistribution(f"{problem}.")
    if np.isnan(frozen.dist.support(**parameters)).any() or np.isinf(scale).any():
        shown = {name: value.tolist() for name, value in given.items()}
        raise ValueError(
            f"its parameters are outside what stats.{frozen.dist.name} allows: {shown}."
        )
    angle = frozen.dist.name == "vonmises" and (scale == 1).all()
    claimed = (Angle if angle else Frozen)(frozen.dist, parameters)
    if any(value.dtype == np.float32 for value in given.values()):
        low, middle, high = frozen.dist.ppf([[0.16], [0.5], [0.84]], **parameters)
        offset = np.abs(middle) / np.maximum(high - low, claimed.discrete)
        claimed.error = float(10 * SINGLE_EPSILON * (1 + offset.max()))
    return claimed


def _parameters(frozen: Any) -> dict[str, Any]:
    usual = {"loc": 0} | ({} if isinstance(frozen.dist, stats.rv_discrete) else {"scale": 1})
    names = [*(frozen.dist.shapes or "").replace(",", " ").split(), *usual]
    return usual | dict(zip(names, frozen.args, strict=False)) | frozen.kwds
