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
from bayestwin.comparisons.backend.model import ModelDensity
from bayestwin.comparisons.backend.state import isolated
from bayestwin.comparisons.claims import MAX_DIMENSION, labels
from bayestwin.comparisons.density.survey import Survey
from bayestwin.comparisons.derivation.marginals import marginal
from bayestwin.comparisons.derivation.mixture import Mixture, NoExactRoute, find_mixture
from bayestwin.comparisons.derivation.named import Named, find_named

__all__ = ["Exact", "NoExactRoute", "derive", "quickly"]

# Numbers that a derivation may compute: about a minute's worth, or a second's.
PATIENT, QUICK = 1.5e10, 3e8
QUANTILES = (0.025, 0.5, 0.975)


class Exact(Mapping[Any, Any]):
    """A model's posterior. As a mapping from variables to distributions, it is a claim.

    `error` estimates how far, in sd, any mean or sd may be off, and by how much the log evidence.
    """

    def __init__(self, survey: Survey, work: float = PATIENT) -> None:
        self.density, self._work = survey.density, work
        if len(self.density.start) > MAX_DIMENSION:
            raise NoExactRoute(
                f"The model is too large to derive: {', '.join(self.density.free)} make "
                f"{len(self.density.start):,} numbers, and the limit is {MAX_DIMENSION:,}."
            )
        # Predictions may be left out, and drawn afterwards, if they are all that is in the way.
        spare = dict.fromkeys(map(tuple, ([], self.density.simulable, self.density.integrable(()))))
        parts = filter(None, map(self.density.without, spare))
        self._surveys = [survey if p is self.density else Survey(p, survey.rng) for p in parts]
        self._tables: dict[str, list[Any]] = {}
        with np.errstate(all="ignore"):
            self._named = next(filter(None, map(find_named, self._surveys)), None)
            self._route: Named | Mixture = self._named or self._find_mixture(work)
        self.error = self._route.error

    @property
    def log_evidence(self) -> float | None:
        """None if a prior is flat, since the evidence is then not defined."""
        return None if self.density.improper else self.log_normaliser

    @property
    def log_normaliser(self) -> float:
        """The integral of the density as it is written, whatever its priors."""
        return self._route.log_evidence

    @property
    def route(self) -> str:
        """How it was found."""
        if isinstance(self._route, Named):
            return "a named family"
        collapsed = self._route.collapsed
        whole = [name for name in collapsed.rest if name in self.density.integers]
        ways = {
            "closed form for": collapsed.block,
            "quadrature over": [name for name in collapsed.rest if name not in whole],
            "enumeration of": whole,
        }
        return " and ".join(f"{way} {', '.join(names)}" for way, names in ways.items() if names)

    @property
    def account(self) -> str:
        return f"it was derived from the density, by {self.route}, to within {self.error:.0e} sd"

    @property
    def solved(self) -> list[str]:
        """The free variables that the route covers. Any others are predictions."""
        route = self._route
        return (route.survey if isinstance(route, Named) else route.collapsed).density.free

    @property
    def formulas(self) -> dict[tuple[str, ...], str]:
        """The variables in each named family, and that family as a person would write it."""
        given = " | " + ", ".join(self.density.observed) if self.density.observed else ""
        factors = self._named.factors if self._named else ()
        return {tuple(f.entry.names): f"{f.entry.title}{given} ~ {f.text}" for f in factors}

    def moments(self, name: str) -> tuple[Array, Array] | None:
        """The mean and sd of each number of a variable, if they are known exactly."""
        for factor in self._named.factors if self._named else ():
            if factor.entry.names == [name] and factor.entry.distribution:
                mean, covariance = factor.entry.distribution.moments
                return mean, np.sqrt(np.diag(covariance))
        if self._named and name in self.solved:
            mean, sd = np.array([(one.mean(), one.std()) for one in self._marginals(name)]).T
            return mean, sd
        mixture = self._mixture
        if not (mixture and name in mixture.names):
            return None
        return mixture.moments[0][mixture.columns[name]], mixture.moments[1][mixture.columns[name]]

    def summary(self) -> pd.DataFrame:
        """The mean, sd and quantiles of each number. What is not known exactly is left out."""
        rows = {}
        with isolated(), np.errstate(all="ignore"):
            for name, shape in self.density.shapes.items():
                if (found := self.moments(name)) is not None:
                    for label, mean, sd, one in zip(
                        labels(name, shape), *found, self._marginals(name), strict=True
                    ):
                        fixed = mean if sd <= 1e-12 * abs(mean) else np.nan
                        rows[label] = [mean, sd, *(one.ppf(QUANTILES) if one else [fixed] * 3)]
        columns = ["mean", "sd", *(f"{100 * q:g}%" for q in QUANTILES)]
        return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("name")

    def distribution(self, name: str) -> Any:
        """A frozen SciPy distribution if it is in a named family. Otherwise an object with the same
        methods, or for an array a list with one for each number."""
        if name not in self.density.shapes:
            raise ValueError(
                f"{name!r} is not a variable: choose from {', '.join(self.density.shapes)}."
            )
        for factor in self._named.factors if self._named else ():
            if name in factor.distributions:
                return factor.distributions[name]
        each = self.marginals(name, np.arange(prod(self.density.shapes[name])))
        return each if self.density.shapes[name] else each[0]

    def marginals(self, name: str, indices: np.ndarray) -> list[Any]:
        """The distributions of these numbers of a flattened variable."""
        with isolated(), np.errstate(all="ignore"):
            each = self._marginals(name) if self.moments(name) is not None else [None]
        if not all(each):
            raise ValueError(f"{name} has no exact marginal here: use the draws from sample().")
        return [each[i] for i in indices.flat]

    def sample(self, count: int, seed: Any = 0) -> dict[str, Array]:
        """Independent draws of every variable, one in each row."""
        rng, density = np.random.default_rng(seed), self.density
        with isolated(), np.errstate(all="ignore"):
            if isinstance(self._route, Named):
                found = self._route.sample(count, rng)
            else:
                found = self._route.collapsed.density.values(self._route.sample(count, rng))
            points = density.values(np.tile(density.start, (count, 1))) | dict(found)
            points = density.simulate(points, [name for name in points if name not in found], rng)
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
        evidence = "" if self.log_evidence is None else f"; log evidence {self.log_evidence:.8g}"
        return "\n".join([*lines, f"By {self.route}, to within {self.error:.0e} sd{evidence}."])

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
        if isinstance(self._route, Mixture):
            return self._route
        with suppress(NoExactRoute):
            return self._find_mixture(min(self._work, 10 * QUICK))
        return None

    def _find_mixture(self, work: float) -> Mixture:
        for survey in self._surveys[:-1]:
            with suppress(NoExactRoute):
                return find_mixture(survey, work / 10)
        return find_mixture(self._surveys[-1], work)

    def _marginals(self, name: str) -> list[Any]:
        size = prod(self.density.shapes[name])
        for factor in self._named.factors if self._named else ():
            if name in factor.entry.names and self.density.family(name) == "Wishart":
                return [None] * size  # Only its diagonal has a simple formula.
            if name in factor.entry.names:
                first = factor.entry.labels.index(labels(name, self.density.shapes[name])[0])
                return [factor.marginal(first + i) for i in range(size)]
        if name not in self._tables and self._mixture:
            self._tables[name] = [marginal(self._mixture, name, i) for i in range(size)]
        return self._tables[name]


def derive(model: Any) -> Exact:
    """The exact posterior of a PyMC model, found from its log density with no sampling.

    Raises:
        ValueError: If there is no exact route, naming the variables that are in the way.
    """
    with isolated():
        return Exact(Survey(ModelDensity(model), np.random.default_rng(0)))


def quickly(survey: Survey) -> Exact | None:
    with suppress(NoExactRoute):
        return Exact(survey, QUICK)
    return None
