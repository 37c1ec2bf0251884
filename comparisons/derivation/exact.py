"""An exact posterior from the model's log density alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from bayestwin.analytic.distribution import Array, Marginal
from bayestwin.comparisons.backends.capabilities import confirm_with_library, simulate
from bayestwin.comparisons.backends.deadline import OutOfTime, require_time, within
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.claims.parsing import MAX_DIMENSION
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.prior_mass import PriorMass
from bayestwin.comparisons.derivation import refusals
from bayestwin.comparisons.derivation.block_route import BlockRoute
from bayestwin.comparisons.derivation.evidence import prior_mass
from bayestwin.comparisons.derivation.marginals import QUANTILES
from bayestwin.comparisons.derivation.named import NamedRoute
from bayestwin.comparisons.derivation.numerical.integral import ReferenceRequest
from bayestwin.comparisons.derivation.refusals import NoExactRoute
from bayestwin.comparisons.derivation.routes import Posterior, confirmed
from bayestwin.comparisons.findings.density import UNREAD
from bayestwin.comparisons.words import as_bound, capitalised

# Numbers that a derivation may compute: about a minute's worth, or a second's.
PATIENT, QUICK = 1.5e10, 3e8
# No route, with its independent search, takes fewer evaluations of the density than this.
FEWEST_EVALUATIONS = 1000


Derivation = Callable[[], Posterior]


class Exact(Mapping[Any, Any]):
    """A model's posterior. As a mapping from variables to distributions, it is a claim. Only the
    exact routes are tried, unless there is a `request` for a numerical reference. Raises
    NoExactRoute if none works within about this much `work` and so many `seconds`."""

    def __init__(
        self,
        exploration: Exploration,
        work: float = PATIENT,
        request: ReferenceRequest | None = None,
        seconds: float = np.inf,
    ) -> None:
        self.density, self._exploration, self._work = exploration.density, exploration, work
        density, structure = self.density, self.density.structure
        if len(density.start) > MAX_DIMENSION:
            raise refusals.too_many_numbers(density.free, len(density.start), MAX_DIMENSION)
        if FEWEST_EVALUATIONS * density.cost > max(work, PATIENT / 10):
            raise refusals.too_costly()
        # Predictions may be left out, and drawn afterwards, if they are all that is in the way.
        spare = dict.fromkeys(map(tuple, ([], structure.simulable, structure.integrable(()))))
        self._explorations = [
            exploration
            if part is density
            else Exploration(part, exploration.rng, exploration.draws, exploration.effort)
            for part in filter(None, map(structure.without, spare))
            if not part.structure.point_masses
        ]
        if not self._explorations:
            raise refusals.point_masses(structure.point_masses)
        self._tables: dict[tuple[str, int], Marginal | None] = {}
        self._seconds = seconds
        with self._in_time():
            for _ in range(2):  # If our density proves not to be the library's, it is read again.
                self._posterior = _by_first_route(self._routes(work, request))
                if confirm_with_library(density, density.positions(self.sample(4))):
                    break

    @property
    def is_numerical(self) -> bool:
        """Whether it is by quasi-Monte Carlo, so that its errors are bounds with 99.9%
        confidence."""
        return self._posterior.is_numerical

    @property
    def moment_error(self) -> float:
        """As `error`, for just the means, the sds and the log evidence."""
        return max(self.mean_and_sd_error, self._posterior.evidence_error)

    @property
    def mean_and_sd_error(self) -> float:
        """The same without the log evidence, which may take more points."""
        return self._posterior.error

    @cached_property
    def error(self) -> float:
        """A bound on the error of every number in `summary()`, in sd, and of the log evidence."""
        rows = self._rows.values()
        return max(self.moment_error + self.prior.error, *(error for _, error in rows))

    @property
    def log_evidence(self) -> float | None:
        """None unless the prior is known, or was shown, to have a finite integral."""
        return self.log_normaliser - self.prior.log_mass if self.prior.is_known else None

    @property
    def log_normaliser(self) -> float:
        """The integral of the density as it is written, whatever its priors."""
        return self._posterior.log_normaliser

    @cached_property
    def prior(self) -> PriorMass:
        with isolated():
            return derived_prior_mass(self._exploration, as_written=False)

    @property
    def route(self) -> str:
        """How it was found."""
        return self._posterior.description

    @property
    def solved(self) -> list[str]:
        """The free variables that the route covers. Any others are predictions."""
        return self._posterior.density.free

    @property
    def cost_of_a_draw(self) -> float:
        """In numbers computed."""
        return self._posterior.cost_of_a_draw

    @property
    def formulas(self) -> dict[tuple[str, ...], str]:
        """The variables in each named family, and that family as a person would write it."""
        observed = self.density.structure.observed
        given = " | " + ", ".join(observed) if observed else ""
        factors = self._posterior.factors
        return {tuple(f.entry.names): f"{f.entry.title}{given} ~ {f.text}" for f in factors}

    def moments(self, name: str) -> tuple[Array, Array] | None:
        """The mean and sd of each number of a variable, if they are known exactly."""
        return posterior.moments(name) if (posterior := self._knowing(name)) else None

    def summary(self) -> pd.DataFrame:
        """The mean, sd and quantiles of each number. What is not known exactly is left out."""
        rows = {label: numbers for label, (numbers, _) in self._rows.items()}
        columns = ["mean", "sd", *(f"{100 * q:g}%" for q in QUANTILES)]
        return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("name")

    def distribution(self, name: str) -> Any:
        """A frozen SciPy distribution if it is in a named family. Otherwise an object with the same
        methods, or for an array a list with one for each number.

        Args:
            name: The variable.
        """
        if name not in self.density.shapes:
            raise ValueError(
                f"{name!r} is not a variable: choose from {', '.join(self.density.shapes)}."
            )
        for factor in self._posterior.factors:
            if name in factor.entry.names:
                return factor.distributions[name]
        each = self.marginals(name, np.arange(prod(self.density.shapes[name])))
        return each if self.density.shapes[name] else each[0]

    def marginals(self, name: str, indices: np.ndarray) -> list[Any]:
        """Of these numbers of a flattened variable, each like a frozen SciPy distribution."""
        with isolated(), np.errstate(all="ignore"):
            each = [self._marginal(name, int(index)) for index in indices.flat]
        if not all(each):
            raise ValueError(f"{name} has no exact marginal here: use the draws from sample().")
        return each

    def sample(
        self, count: int, seed: Any = 0, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        """Independent draws, one in each row.

        Args:
            count: How many.
            seed: A number or a NumPy Generator.
            names: The variables to give. The default is all, with every `Deterministic`.
        """
        rng, density = np.random.default_rng(seed), self.density
        names = [names] if isinstance(names, str) else list(names or density.shapes)
        if unknown := [name for name in names if name not in density.shapes]:
            own = ", ".join(density.shapes)
            raise ValueError(f"The model has no variable {unknown[0]!r}. Choose from: {own}.")
        with isolated(), np.errstate(all="ignore"):
            drawn = self._posterior.sample(count, rng)
            points = density.values(np.tile(density.start, (count, 1))) | dict(drawn)
            points = simulate(density, points, [name for name in points if name not in drawn], rng)
            return density.computed(points, names)

    def __getitem__(self, key: object) -> Any:
        return self._claim[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._claim)

    def __len__(self) -> int:
        return len(self._claim)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        lines = list(self.formulas.values()) or [
            self.summary().to_string(float_format="{:.6g}".format)
        ]
        lines.append(f"By {self.route}, to within {as_bound(self.error)} sd")
        if self.is_numerical:
            lines[-1] += (
                f" with 99.9% confidence ({as_bound(self.moment_error)} for a mean or an sd)"
            )
        if self.prior.obstacle:
            lines[-1] += f".\n{self.prior.obstacle.reason}"
        else:
            lines[-1] += f"; log evidence {self.log_evidence:.8g}."
        if not self.density.structure.branches.is_complete:
            lines.append(f"{capitalised(UNREAD)}.")
        return "\n".join(lines)

    @cached_property
    def _rows(self) -> dict[str, tuple[list[float], float]]:
        """Each number's row of the summary, with the largest error in it."""
        rows = {}
        with isolated(), np.errstate(all="ignore"):
            for name, shape in self.density.shapes.items():
                if (posterior := self._knowing(name)) is None:
                    continue
                columns = zip(labels(name, shape), *posterior.moments(name), strict=True)
                for index, (label, mean, sd) in enumerate(columns):
                    own = posterior.quantiles(name, index)
                    rows[label] = [mean, sd, *own.values], max(own.error, posterior.error)
        return rows

    @cached_property
    def _claim(self) -> dict[Any, Any]:
        if factors := self._posterior.factors:
            return {key: x for factor in factors for key, x in factor.claim.items()}
        claim = {}
        for name in self.density.free:
            with suppress(ValueError):
                claim[name] = self.distribution(name)
        return claim

    def _marginal(self, name: str, index: int) -> Marginal | None:
        if (name, index) not in self._tables and (posterior := self._knowing(name)):
            self._tables[name, index] = posterior.marginal(name, index)
        return self._tables.get((name, index))

    def _knowing(self, name: str) -> Posterior | None:
        """The posterior that has this variable's moments, if one does."""
        posterior = self._posterior if name in self._posterior.names else self._beside_family
        return posterior if posterior and name in posterior.names else None

    @cached_property
    def _beside_family(self) -> Posterior | None:
        """A named family says nothing of Deterministics and predictions, but a grid may."""
        if self._posterior.factors:
            with isolated(), suppress(NoExactRoute):
                return _by_first_route(self._integrals(min(self._work, 10 * QUICK), None))
        return None

    def _routes(self, work: float, request: ReferenceRequest | None) -> Iterator[Derivation]:
        """In the order in which they are tried: each named family, and then each integral."""
        yield from (partial(_family, exploration, work) for exploration in self._explorations)
        yield from self._integrals(work, request)

    def _integrals(self, work: float, request: ReferenceRequest | None) -> Iterator[Derivation]:
        """Less is spent on the models that still have their predictions."""
        for exploration in self._explorations[:-1]:
            yield partial(_integral, exploration, max(work / 10, min(work, 10 * QUICK)), None)
        yield partial(_integral, self._explorations[-1], work, request)

    @contextmanager
    def _in_time(self) -> Iterator[None]:
        try:
            with within(self._seconds):
                yield
        except OutOfTime:
            require_time()  # The limit may have been that of some larger piece of work.
            raise refusals.out_of_time(self._seconds) from None


def quickly(exploration: Exploration) -> Exact | None:
    with suppress(NoExactRoute):
        return Exact(exploration, QUICK)
    return None


def derived_prior_mass(exploration: Exploration, as_written: bool = True) -> PriorMass:
    def integrate(prior: Exploration) -> tuple[float, float]:
        exact = Exact(prior, 10 * QUICK)
        return exact.log_normaliser, exact.moment_error

    return prior_mass(exploration, integrate, as_written)


def _family(exploration: Exploration, work: float) -> Posterior:
    return confirmed(NamedRoute(exploration), exploration, work)


def _integral(exploration: Exploration, work: float, request: ReferenceRequest | None) -> Posterior:
    try:
        return confirmed(BlockRoute(exploration, work, request), exploration, work)
    except refusals.Funnel as funnel:
        other = Exploration(funnel.other, exploration.rng, exploration.draws, exploration.effort)
        return _integral(other, work, request)


@np.errstate(all="ignore")
def _by_first_route(derivations: Iterable[Derivation]) -> Posterior:
    """If none works, the last one's refusal says why."""
    *earlier, last = derivations
    for derive in earlier:
        with suppress(NoExactRoute):
            return derive()
    return last()
