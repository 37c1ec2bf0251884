"""An exact posterior from the model's log density alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import confirm_with_library, simulate
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.claims.parsing import MAX_DIMENSION
from bayestwin.comparisons.density.prior_mass import PriorMass
from bayestwin.comparisons.density.survey import Survey
from bayestwin.comparisons.derivation import refusals
from bayestwin.comparisons.derivation.confirmation import find_mixture
from bayestwin.comparisons.derivation.evidence import prior_mass
from bayestwin.comparisons.derivation.marginals import QUANTILES, Quantiles, marginal, quantiles
from bayestwin.comparisons.derivation.mixture import GridPosterior
from bayestwin.comparisons.derivation.named import Factor, Named, find_named
from bayestwin.comparisons.derivation.numerical.posterior import NumericalPosterior
from bayestwin.comparisons.derivation.numerical.route import ReferenceRequest, find_reference
from bayestwin.comparisons.derivation.refusals import BeyondGrid, NoExactRoute

# Numbers that a derivation may compute: about a minute's worth, or a second's.
PATIENT, QUICK = 1.5e10, 3e8
# No route with its witness takes fewer evaluations of the density than this.
FEWEST_EVALUATIONS = 1000

Mixture = GridPosterior | NumericalPosterior


class Exact(Mapping[Any, Any]):
    """A model's posterior. As a mapping from variables to distributions, it is a claim. Only the
    exact routes are tried, unless there is a `request` for a numerical reference."""

    def __init__(
        self, survey: Survey, work: float = PATIENT, request: ReferenceRequest | None = None
    ) -> None:
        self.density, self._survey, self._work = survey.density, survey, work
        density, structure = self.density, self.density.structure
        if len(density.start) > MAX_DIMENSION:
            raise refusals.too_many_numbers(density.free, len(density.start), MAX_DIMENSION)
        if FEWEST_EVALUATIONS * density.cost > max(work, PATIENT / 10):
            raise refusals.too_costly()
        # Predictions may be left out, and drawn afterwards, if they are all that is in the way.
        spare = dict.fromkeys(map(tuple, ([], structure.simulable, structure.integrable(()))))
        self._surveys = [
            survey if part is density else Survey(part, survey.rng, survey.draws, survey.effort)
            for part in filter(None, map(structure.without, spare))
            if not part.structure.point_masses
        ]
        if not self._surveys:
            raise refusals.point_masses(structure.point_masses)
        self._tables: dict[tuple[str, int], Any] = {}
        for _ in range(2):  # If our density proves not to be the library's, start again with that.
            with np.errstate(all="ignore"):
                self._named = next(filter(None, (find_named(s, work) for s in self._surveys)), None)
                self._route: Named | Mixture = self._named or self._integrate(work, request)
            if confirm_with_library(density, density.positions(self.sample(4))):
                break

    @property
    def is_numerical(self) -> bool:
        """Whether it is by quasi-Monte Carlo, so that its errors are bounds with 99.9%
        confidence."""
        return isinstance(self._route, NumericalPosterior)

    @property
    def moment_error(self) -> float:
        """As `error`, for the means and sds of the variables in `solved`, and the log
        normaliser."""
        return self._route.error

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
        return self._route.log_evidence

    @cached_property
    def prior(self) -> PriorMass:
        with isolated():
            return derived_prior_mass(self._survey, as_written=False)

    @property
    def route(self) -> str:
        """How it was found."""
        if isinstance(self._route, Named):
            return "a named family"
        collapsed = self._route.collapsed
        if self.is_numerical:
            block = f"closed form for {', '.join(collapsed.block)} and " * bool(collapsed.block)
            return (
                f"{block}quasi-Monte Carlo over {', '.join(collapsed.rest)} (a numerical reference)"
            )
        whole = [name for name in collapsed.rest if name in self.density.integers]
        ways = {
            "closed form for": collapsed.block,
            "quadrature over": [name for name in collapsed.rest if name not in whole],
            "enumeration of": whole,
        }
        return " and ".join(f"{way} {', '.join(names)}" for way, names in ways.items() if names)

    @property
    def solved(self) -> list[str]:
        """The free variables that the route covers. Any others are predictions."""
        route = self._route
        return (route.survey if isinstance(route, Named) else route.collapsed).density.free

    @property
    def cost_of_a_draw(self) -> float:
        """In numbers computed. About three draws are proposed on a grid for each that is kept."""
        route = self._route
        if isinstance(route, NumericalPosterior):
            return route.cost_of_a_draw
        return self.density.cost + (0 if isinstance(route, Named) else 3 * route.collapsed.work)

    @property
    def formulas(self) -> dict[tuple[str, ...], str]:
        """The variables in each named family, and that family as a person would write it."""
        observed = self.density.structure.observed
        given = " | " + ", ".join(observed) if observed else ""
        return {tuple(f.entry.names): f"{f.entry.title}{given} ~ {f.text}" for f in self._factors}

    def moments(self, name: str) -> tuple[Array, Array] | None:
        """The mean and sd of each number of a variable, if they are known exactly."""
        if factor := self._factor_of(name):
            if factor.entry.names == [name] and factor.entry.distribution:
                mean, covariance = factor.entry.distribution.moments
                return mean, np.sqrt(np.diag(covariance))
            each = [self._marginal(name, i) for i in range(prod(self.density.shapes[name]))]
            mean, sd = np.array([(one.mean(), one.std()) for one in each]).T
            return mean, sd
        mixture = self._mixture
        if not (mixture and name in mixture.names):
            return None
        return mixture.moments[0][mixture.columns[name]], mixture.moments[1][mixture.columns[name]]

    def summary(self) -> pd.DataFrame:
        """The mean, sd and quantiles of each number. What is not known exactly is left out."""
        rows = {label: numbers for label, (numbers, _) in self._rows.items()}
        columns = ["mean", "sd", *(f"{100 * q:g}%" for q in QUANTILES)]
        return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("name")

    def distribution(self, name: str) -> Any:
        """A frozen SciPy distribution if it is in a named family. Otherwise an object with the same
        methods, or for an array a list with one for each number."""
        if name not in self.density.shapes:
            raise ValueError(
                f"{name!r} is not a variable: choose from {', '.join(self.density.shapes)}."
            )
        if factor := self._factor_of(name):
            return factor.distributions[name]
        each = self.marginals(name, np.arange(prod(self.density.shapes[name])))
        return each if self.density.shapes[name] else each[0]

    def marginals(self, name: str, indices: np.ndarray) -> list[Any]:
        """The distributions of these numbers of a flattened variable."""
        with isolated(), np.errstate(all="ignore"):
            each = [self._marginal(name, int(index)) for index in indices.flat]
        if not all(each):
            raise ValueError(f"{name} has no exact marginal here: use the draws from sample().")
        return each

    def sample(self, count: int, seed: Any = 0) -> dict[str, Array]:
        """Independent draws of every variable, one in each row."""
        rng, density = np.random.default_rng(seed), self.density
        with isolated(), np.errstate(all="ignore"):
            if isinstance(self._route, Named):
                drawn = self._route.sample(count, rng)
            else:
                drawn = self._route.collapsed.density.values(self._route.sample(count, rng))
            points = density.values(np.tile(density.start, (count, 1))) | dict(drawn)
            points = simulate(density, points, [name for name in points if name not in drawn], rng)
            return density.computed(points, list(density.shapes))

    def __getitem__(self, key: Any) -> Any:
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
        lines.append(f"By {self.route}, to within {self.error:.0e} sd")
        if self.is_numerical:
            lines[-1] += f" with 99.9% confidence ({self.moment_error:.0e} for a mean or an sd)"
        if self.prior.obstacle:
            names = ", ".join(self.prior.obstacle["names"])
            return "\n".join(lines) + f".\n{NO_EVIDENCE[self.prior.obstacle.code].format(names)}"
        return "\n".join(lines) + f"; log evidence {self.log_evidence:.8g}."

    @property
    def _factors(self) -> list[Factor]:
        return list(self._named.factors) if self._named else []

    def _factor_of(self, name: str) -> Factor | None:
        return next((factor for factor in self._factors if name in factor.entry.names), None)

    @cached_property
    def _rows(self) -> dict[str, tuple[list[float], float]]:
        """Each number's row of the summary, with the largest error in it."""
        rows = {}
        with isolated(), np.errstate(all="ignore"):
            for name, shape in self.density.shapes.items():
                if (moments := self.moments(name)) is None:
                    continue
                for i, (label, mean, sd) in enumerate(
                    zip(labels(name, shape), *moments, strict=True)
                ):
                    own = self._quantiles(name, i)
                    rows[label] = [mean, sd, *own.values], own.error
        return rows

    def _quantiles(self, name: str, index: int) -> Quantiles:
        """With the error of the route that gave them, if that is larger."""
        if self._factor_of(name):
            one = self._marginal(name, index)
            values = one.ppf(QUANTILES) if one else np.full(len(QUANTILES), np.nan)
            # A quantile in a tail moves further than the mean does when a parameter changes.
            return Quantiles(values, max(3 * self.moment_error, getattr(one, "error", 0.0)))
        assert self._mixture
        mixture, column = self._mixture, self._mixture.columns[name][index]
        if isinstance(mixture, NumericalPosterior):
            own = mixture.quantiles(column)
        else:
            own = quantiles(mixture, column, QUANTILES)
        return Quantiles(own.values, max(own.error, mixture.error))

    @cached_property
    def _claim(self) -> dict[Any, Any]:
        if self._named:
            return {key: x for factor in self._named.factors for key, x in factor.claim.items()}
        claim = {}
        for name in self.density.free:
            with suppress(ValueError):
                claim[name] = self.distribution(name)
        return claim

    @cached_property
    def _mixture(self) -> Mixture | None:
        """Beside a named family, it gives the Deterministics and the predictions."""
        if not isinstance(self._route, Named):
            return self._route
        with isolated(), np.errstate(all="ignore"), suppress(NoExactRoute):
            return self._find_mixture(min(self._work, 10 * QUICK))
        return None

    def _integrate(self, work: float, request: ReferenceRequest | None) -> Mixture:
        try:
            return self._find_mixture(work)
        except BeyondGrid as error:
            if request is None:
                raise
            collapsed = error.collapsed
        return find_reference(collapsed, work, request)

    def _find_mixture(self, work: float) -> GridPosterior:
        for survey in self._surveys[:-1]:
            with suppress(NoExactRoute):
                return find_mixture(survey, max(work / 10, min(work, 10 * QUICK)))
        return find_mixture(self._surveys[-1], work)

    def _marginal(self, name: str, index: int) -> Any:
        if factor := self._factor_of(name):
            if self.density.structure.family(name) == "Wishart":
                return None  # Only its diagonal has a simple formula.
            first = factor.entry.labels.index(labels(name, self.density.shapes[name])[0])
            return factor.marginal(first + index)
        mixture = self._mixture
        if (name, index) not in self._tables and mixture and name in mixture.names:
            self._tables[name, index] = (
                mixture.marginal(name, index)
                if isinstance(mixture, NumericalPosterior)
                else marginal(mixture, name, index)
            )
        return self._tables.get((name, index))


NO_EVIDENCE = {
    "evidence.improper_prior": "There is no evidence, because the prior of {} is improper.",
    "evidence.unknown_prior": "No evidence is stated, because the prior of {} is not known to "
    "integrate to 1, and its integral could not be derived.",
    "evidence.constraint": "No evidence is stated, because the potential {} forbids part of the "
    "prior, and could belong to the prior or to the likelihood.",
}


def quickly(survey: Survey) -> Exact | None:
    with suppress(NoExactRoute):
        return Exact(survey, QUICK)
    return None


def derived_prior_mass(survey: Survey, as_written: bool = True) -> PriorMass:
    def integrate(prior: Survey) -> tuple[float, float]:
        exact = Exact(prior, 10 * QUICK)
        return exact.log_normaliser, exact.moment_error

    return prior_mass(survey, integrate, as_written)
