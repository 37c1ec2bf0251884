"""SciPy's frozen continuous distributions, such as `stats.gamma(2)`: one for each coordinate."""

import zlib
from typing import Any

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.claims.protocol import Claimed, NotADistribution, probit


class ScipyMarginals(Claimed):
    joint = False

    def __init__(self, family: stats.rv_continuous, parameters: dict[str, Array]) -> None:
        self.family, self.parameters, self.dimension = family, parameters, len(parameters["loc"])

    def logpdf(self, points: Array) -> Array:
        return self.family.logpdf(points, **self.parameters).sum(axis=1)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.family.rvs(size=(count, self.dimension), random_state=rng, **self.parameters)

    def whitened(self, points: Array) -> Array:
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
        return probit(below)

    def outside_support(self, points: Array) -> np.ndarray:
        low, high = self.family.support(**self.parameters)
        return ((points < low) | (points > high)).any(axis=1)

    def marginal(self, index: int) -> Any:
        return self.family(**{name: values[index] for name, values in self.parameters.items()})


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


def shape_of(given: Any) -> tuple[int, ...] | None:
    if not isinstance(getattr(given, "dist", None), stats.rv_continuous):
        return None
    return np.broadcast_shapes(*map(np.shape, _parameters(given).values()))


def adapt(frozen: Any, shape: tuple[int, ...]) -> ScipyMarginals:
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
        return ScipyMarginals(_Angle(a=-np.pi, b=np.pi, name="vonmises"), parameters | moved)
    return ScipyMarginals(frozen.dist, parameters)


def _parameters(frozen: Any) -> dict[str, Any]:
    names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    return {"loc": 0.0, "scale": 1.0} | dict(zip(names, frozen.args, strict=False)) | frozen.kwds
