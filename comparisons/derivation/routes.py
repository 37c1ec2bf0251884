"""Derive, confirm, and try again: the loop that every route goes through."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bayestwin.analytic.distribution import Array, Marginal
from bayestwin.comparisons.backends.deadline import require_time
from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.case import Claim
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.derivation import refusals
from bayestwin.comparisons.derivation.independent_search import SearchPoints, independent_search
from bayestwin.comparisons.derivation.marginals import Quantiles
from bayestwin.comparisons.words import setting

MOST_ATTEMPTS = 10


@dataclass(frozen=True)
class Factor:
    """Some variables that are independent of the rest. `entry` lays them out in rows, on which
    `logpdf` is their density and `sample` draws. `far` are rows in every tail."""

    entry: Entry
    logpdf: Callable[[Array], Array]
    sample: Callable[[int, np.random.Generator], Array]
    far: Array
    text: str
    claim: Claim
    distributions: Mapping[str, Any]
    marginal: Callable[[int], Marginal]


class Posterior(ABC):
    """What a route finds. It is of the free variables of `density`, and knows the moments of the
    variables in `names`. Those that are in a named family are in its `factors`. If it
    `is_numerical`, its errors are bounds with 99.9% confidence."""

    density: Density
    names: Sequence[str]
    factors: Sequence[Factor] = ()
    is_numerical = False

    @property
    @abstractmethod
    def description(self) -> str:
        """How it was found."""

    @property
    @abstractmethod
    def log_normaliser(self) -> float:
        """The log integral of the density."""

    @property
    @abstractmethod
    def error(self) -> float:
        """In sd, for a mean or an sd."""

    @property
    def evidence_error(self) -> float:
        """Of the log normaliser."""
        return self.error

    @property
    @abstractmethod
    def cost_of_a_draw(self) -> float:
        """In numbers computed."""

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator) -> Values:
        """Independent draws."""

    @abstractmethod
    def moments(self, name: str) -> tuple[Array, Array]:
        """The mean and sd of each of a variable's numbers."""

    @abstractmethod
    def quantiles(self, name: str, index: int) -> Quantiles:
        """Of one number of a flattened variable. One that is not known well enough is NaN."""

    @abstractmethod
    def marginal(self, name: str, index: int) -> Marginal | None:
        """With the methods of a frozen SciPy distribution, or None if it is not known."""


class Route(Protocol):
    """A way to a posterior. Each method, and making one, may raise NoExactRoute."""

    def attempt(self, search: SearchPoints) -> Array:
        """Derive the posterior, and return the positions whose density it cannot explain, the
        heaviest first. The next attempt is to do better there."""

    def result(self) -> Posterior:
        """Of the last attempt."""


def confirmed(route: Route, exploration: Exploration, work: float) -> Posterior:
    """The route's posterior, once an independent search finds nothing that it has missed."""
    if exploration.unreached:
        raise refusals.unreached(exploration.unreached[0])
    for _ in range(MOST_ATTEMPTS):
        require_time()
        missed = route.attempt(independent_search(exploration, work))
        if not len(missed):
            return route.result()
    point = {name: x[0] for name, x in exploration.density.values(missed[:1]).items()}
    raise refusals.unconfirmed(setting(point))
