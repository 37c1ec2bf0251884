"""Variational factors of single numbers, from SciPy's families or from a table."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special, stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.approximations.families import (
    TINY,
    Blocks,
    Parameters,
    frozen,
    normal_rule,
)
from bayestwin.comparisons.claims.kinds.scipy_frozen import Frozen
from bayestwin.comparisons.claims.protocol import Claimed

# A score is a central difference over this fraction of its parameter.
STEP = 1e-5
# A discrete family's rule has every value between these tail probabilities, up to so many.
TAIL, MOST_VALUES = 1e-15, 300
# The order of the rule by which a step's effect is measured.
MEASURING = 16


class Scalars(Blocks):
    """What follows from a `quantile` function and statistics."""

    width = uniforms = 1

    def quantile(self, u: Array) -> Array:
        """At probabilities as (point, block)."""
        raise NotImplementedError

    def draw(self, u: Array) -> Array:
        return self.quantile(u[..., 0])[..., None]

    def quadrature(self, order: int) -> tuple[Array, Array] | None:
        z, weights = normal_rule(order)
        return self.draw(np.tile(special.ndtr(z)[:, None, None], (1, self.count, 1))), weights[
            :, None
        ]

    def changes(self, step: Array) -> tuple[Array, Array]:
        """To first order: on the scale of normal scores, and on the number's own."""
        statistics, scores = self._measures
        weighted = (statistics * step).sum(axis=-1) * normal_rule(MEASURING)[1][:, None]
        return (weighted * scores).sum(axis=1).T, (weighted * (scores**2 - 1)).sum(axis=1).T

    @cached_property
    def _measures(self) -> tuple[Array, Array]:
        z, weights = normal_rule(MEASURING)
        x = self.quantile(np.tile(special.ndtr(z)[:, None], self.count))
        centred = x - weights @ x
        own = centred / (np.sqrt(weights @ centred**2) + TINY)
        return self.statistics(x[..., None]), np.stack([z[:, None] + 0 * x, own])


class Scored(Scalars):
    """Any of SciPy's families. Its statistics are the scores of those parameters that it can
    change with no change in its support, so a step is right only to first order."""

    def __init__(self, claimed: Frozen) -> None:
        self._family, self._given, self.count = (
            claimed.family,
            claimed.parameters,
            claimed.dimension,
        )
        self._claimed = claimed
        self.size = len(self._names)

    def quantile(self, u: Array) -> Array:
        """A value that has rounded onto a bound is moved just inside."""
        x, (low, high) = self._family.ppf(u, **self._given), self._claimed.support()
        if self._claimed.circular:
            return (x + np.pi) % (2 * np.pi) - np.pi
        if self._claimed.discrete:
            return x
        inside = [np.nan_to_num(TINY + 1e-15 * np.abs(end), posinf=0) for end in (low, high)]
        return x.clip(low + inside[0], high - inside[1])

    def quadrature(self, order: int) -> tuple[Array, Array] | None:
        if not self._claimed.discrete:
            return super().quadrature(order)
        low, high = self.quantile(np.array([[TAIL], [1 - TAIL]]))
        if not (high - low).max() < MOST_VALUES:
            return None
        x = np.minimum(low + np.arange((high - low).max() + 1)[:, None], high)
        is_new = np.diff(x, axis=0, prepend=-np.inf) > 0
        return x[..., None], np.exp(self.log_density(x[..., None])) * is_new

    def log_density(self, x: Array) -> Array:
        return self._log_density(x[..., 0], self._given)

    def statistics(self, x: Array) -> Array:
        scores = []
        for name in self._names:
            up, down = (self._log_density(x[..., 0], self._nudged(name, way)) for way in (1, -1))
            scores.append((up - down) / (2 * self._step(name)))
        return np.stack(scores, axis=-1)

    def parameters(self, step: Array) -> Parameters:
        pairs = zip(self._names, step.T, strict=True)
        return {name: (self._given[name], self._given[name] + own) for name, own in pairs}

    @cached_property
    def _names(self) -> list[str]:
        def is_free(name: str) -> bool:
            ends = (self._family.support(**x) for x in (self._given, self._nudged(name, 1)))
            return np.array_equal(*ends)

        fixed = ("scale",) if self._claimed.circular else ("loc",) * self._claimed.discrete
        return [name for name in self._given if name not in fixed and is_free(name)]

    def _step(self, name: str) -> Array:
        size = np.abs(self._given.get("scale", 1.0) if name == "loc" else self._given[name])
        return STEP * np.where(size > 0, size, 1)

    def _nudged(self, name: str, way: int) -> dict[str, Array]:
        return {**self._given, name: self._given[name] + way * self._step(name)}

    def _log_density(self, x: Array, parameters: Mapping[str, Array]) -> Array:
        own = self._family.logpmf if self._claimed.discrete else self._family.logpdf
        return own(x, **parameters)


class Natural(Scored):
    """An exponential family, by its parameters' `names` and `values`, each of which a step simply
    adds to. `of` gives the statistics, and `build` a distribution from the parameters."""

    def __init__(
        self,
        claimed: Frozen,
        values: Mapping[str, Array],
        of: Callable[[Array], list[Array]],
        build: Callable[..., Claimed | None] = lambda *values: None,
    ) -> None:
        self._values, self._of, self._build = values, of, build
        super().__init__(claimed)
        self.size = len(values)

    def statistics(self, x: Array) -> Array:
        return np.stack(self._of(x[..., 0]), axis=-1)

    def parameters(self, step: Array) -> Parameters:
        pairs = zip(self._values.items(), step.T, strict=True)
        return {name: (value, value + own) for (name, value), own in pairs}

    @property
    def parts(self) -> Mapping[str, slice]:
        return {name: slice(i, i + 1) for i, name in enumerate(self._values)}

    def after(self, step: Array) -> Claimed | None:
        return self._build(*(value for _, value in self.parameters(step).values()))


class FreeForm(Scalars):
    """A distribution with no family, which is optimal only if no smooth change improves it. Its
    statistics are Hermite polynomials of its normal scores."""

    count, size = 1, 3

    def __init__(self, marginal: Any, log_density: Callable[[Array], Array]) -> None:
        self._marginal, self._log_density = marginal, log_density
        middle = np.ravel(marginal.ppf(0.5))
        self._constant = float(np.log(marginal.pdf(middle))[0] - log_density(middle[:, None])[0])

    def quantile(self, u: Array) -> Array:
        return np.asarray(self._marginal.ppf(u.clip(1e-9, 1 - 1e-9)))

    def statistics(self, x: Array) -> Array:
        z = special.ndtri(self._marginal.cdf(x[..., 0]).clip(1e-9, 1 - 1e-9))
        return np.stack([z, z**2 - 1, z**3 - 3 * z], axis=-1)

    def log_density(self, x: Array) -> Array:
        return self._log_density(x[:, 0])[:, None] + self._constant

    def parameters(self, step: Array) -> Parameters:
        return {}


def scalars_of(claimed: Frozen) -> Scalars:
    given, digamma = claimed.parameters, special.digamma
    name, scale = claimed.family.name, given.get("scale", np.ones(1))
    if name == "truncnorm":
        mean, variance = claimed.family.stats(**given)
        return Natural(
            claimed,
            {"precision": scale**-2, "slope at the mean": (given["loc"] - mean) / scale**2},
            lambda x: [(variance - (x - mean) ** 2) / 2, x - mean],
        )
    if given["loc"].any():
        return Scored(claimed)
    if name == "gamma":
        a = given["a"]
        return Natural(
            claimed,
            {"shape": a, "rate": 1 / scale},
            lambda x: [np.log(x / scale) - digamma(a), a * scale - x],
            lambda a, rate: frozen(stats.gamma, a=a, scale=1 / rate),
        )
    if name == "invgamma":
        a = given["a"]
        return Natural(
            claimed,
            {"shape": a, "scale": scale},
            lambda x: [np.log(scale / x) - digamma(a), a / scale - 1 / x],
            lambda a, scale: frozen(stats.invgamma, a=a, scale=scale),
        )
    if name == "beta" and (scale == 1).all():
        a, b = given["a"], given["b"]
        total = digamma(a + b)
        return Natural(
            claimed,
            {"a": a, "b": b},
            lambda x: [np.log(x) - digamma(a) + total, np.log1p(-x) - digamma(b) + total],
            lambda a, b: frozen(stats.beta, a=a, b=b),
        )
    return Scored(claimed)
