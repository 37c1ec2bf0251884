"""Claims written as functions: conditional distributions, and unnormalised log densities."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import Array, Marginal
from bayestwin.comparisons.claims.marginals import Listed, TabulatedMarginal
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.words import setting


@dataclass(frozen=True)
class UsersFunction:
    """A user's function, and for each of its parameters the variable that it stands for."""

    function: Callable[..., Any]
    variables: Mapping[str, str]

    def __call__(self, point: Mapping[str, Any]) -> Any:
        values = {parameter: point[name] for parameter, name in self.variables.items()}
        try:
            with np.errstate(all="ignore"):
                return self.function(**values)
        except Exception as error:
            raise ValueError(
                f"it raised {type(error).__name__} ({error}) at {setting(values)}. It must "
                "work for any values that the model allows."
            ) from error


def formula_of(
    function: Callable[..., Any], own: Sequence[str], known: Sequence[str]
) -> UsersFunction:
    """Parameters are matched by name. If none is known, they may stand for the entry's `own`."""
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    used = [p.name for p in named if p.name in known or p.default is p.empty]
    unknown = [name for name in used if name not in known]
    if len(unknown) == len(used) == len(own):
        return UsersFunction(function, dict(zip(used, own, strict=True)))
    if unknown:
        raise unknown_parameter(unknown[0], known)
    return UsersFunction(function, dict(zip(used, used, strict=True)))


def unknown_parameter(name: str, known: Sequence[str]) -> ValueError:
    return ValueError(
        f"its parameter {name!r} is not an unobserved variable of the model. Name its parameters "
        f"after the variables that it is conditional on: {', '.join(known)}."
    )


class Unnormalised(Claimed):
    """A log density up to a constant, within the model's `bounds`. It is evaluated around `near`,
    some values that the model finds plausible. Draws can test it only in one dimension."""

    normalised, cost = False, 100_000

    def __init__(
        self, at: Callable[[Array], Any], near: Array, discrete: bool, bounds: Sequence[float]
    ) -> None:
        self._at, self._near, self._bounds = at, near, bounds
        self.dimension, self.discrete = near.shape[1], discrete

    def logpdf(self, points: Array) -> Array:
        log_densities = np.full(len(points), np.nan)
        for i, row in enumerate(points):
            with suppress(ValueError):
                log_densities[i] = np.asarray(self._at(row), dtype=float).item()
        return log_densities

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Not its own draws, but points between the plausible ones."""
        first, second = self._near[rng.integers(len(self._near), size=(2, count))]
        return self.snapped(first + rng.random((count, 1)) * (second - first))

    @property
    def whitened_coordinates(self) -> range:
        return range(self.dimension == 1 and not self.discrete)

    def whitened(self, points: Array) -> Array:
        return self._table.whitened(points) if self.whitened_coordinates else points[:, :0]

    def marginal(self, index: int) -> Marginal:
        return self._table.marginal(index)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        unknown = np.full((self.dimension, self.dimension), np.nan)
        return self._table.moments if self.whitened_coordinates else (unknown[0], unknown)

    @property
    def dies_away(self) -> bool:
        """Whether its table holds its mass. If not, it has no moments to speak of."""
        table = self._table.each[0]
        return bool(np.ptp(table.ppf([0.01, 0.99])) < 1e-3 * np.ptp(table.x)) or bool(
            np.isfinite(self._bounds).all()
        )

    @cached_property
    def _table(self) -> Listed:
        """Each pass centres its grid on the last one's, which is finest there and at the bounds."""
        low, high = self._bounds
        centre, spread = float(np.median(self._near)), np.ptp(self._near) / 4
        for count in (501, 501, 4001):
            ladder = np.geomspace(1e-14, 1, count // 4)
            edges = [b + (centre - b) * ladder for b in self._bounds if np.isfinite(b)]
            x = np.hstack([centre + spread * np.sinh(np.linspace(-16, 16, count)), *edges])
            x = np.unique(x[(x > low) & (x < high)])
            x = x[np.append(True, np.diff(x) > 0.1 * np.gradient(x)[1:])]
            log_densities = np.nan_to_num(self.logpdf(x[:, None]), nan=-np.inf, posinf=-np.inf)
            table = TabulatedMarginal(x, np.exp(log_densities - log_densities.max()))
            centre, spread = table.median(), np.ptp(table.ppf([0.3, 0.7]))
        return Listed([table])
