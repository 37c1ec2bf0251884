"""A target as a sampler sees it, and the problem behind it, which also holds the answer."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import PointFunctions, point_functions_of
from bayestwin.comparisons.backends.coordinates import discrete_mask
from bayestwin.comparisons.backends.pymc.state import interpreted
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.backends.starts import starts_of
from bayestwin.comparisons.case import Claim
from bayestwin.comparisons.claims.parsing import parse
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.studies.samplers import named
from bayestwin.comparisons.studies.samplers.about import DEFAULT, TARGETS, require_known

EXAMPLES = 1000


@dataclass(frozen=True)
class Target:
    """A distribution over `dimension` unconstrained numbers: the free variables of
    `model`, transformed as PyMC does and laid end to end. `logp` includes the Jacobian. It and
    `grad` take one position, or an array with positions along its last axis. A sampler that
    evaluates the density in some other way can `count` how often, for a league table."""

    name: str
    dimension: int
    start: Array
    logp: Callable[[ArrayLike], Any] = field(repr=False)
    grad: Callable[[ArrayLike], Array] = field(repr=False)
    model: Any = field(repr=False)
    count: Callable[[int], None] = field(repr=False)


class OutOfTime(BaseException):
    """Raised inside a sampler, whose own `except Exception` must not stop it."""


@dataclass(slots=True)
class Meter:
    """Counts the positions at which `logp` and `grad` are asked for, until the `deadline`."""

    deadline: float = np.inf
    logp: int = 0
    grad: int = 0
    other: int = 0

    def count(self, evaluations: int) -> None:
        self.other += int(evaluations)

    @property
    def evaluations(self) -> int:
        """A `logp` and a `grad` together count as one."""
        return max(self.logp, self.grad) + self.other


class Problem:
    """With no `claim`, the answer is derived from the model. Raises ValueError if it cannot be."""

    def __init__(self, name: str, model: object, claim: Claim | None = None) -> None:
        self.name, self.model, self.density = name, model, density_of(model)
        self.exploration = Exploration(self.density, np.random.default_rng(0))
        self.is_named = claim is not None
        self.title = name if self.is_named else f"your target {name!r}"
        self.traps = TARGETS[name].traps if self.is_named else ()
        self.claim = claim or self.exact
        self.entries = [
            e for e in parse(self.claim, self.exploration.variables) if e.whitened_labels
        ]
        self.start = self.density.start
        if not np.isfinite(self.density.log_density(self.start[None])[0]):
            self.start = starts_of(self.density)[0]

    @cached_property
    def exact(self) -> Exact:
        return Exact(Exploration(self.density, np.random.default_rng(0)))

    @cached_property
    def functions(self) -> PointFunctions:
        return point_functions_of(self.density)

    @cached_property
    def traits(self) -> tuple[str, ...]:
        if self.is_named:
            return TARGETS[self.name].traits
        has_trait = {
            "non-Gaussian": not self.exploration.quadratic,
            "constrained": any(map(self.density.transform, self.density.free)),
            "discrete": discrete_mask(self.density).any(),
            "multimodal": not discrete_mask(self.density).any() and len(self.exploration.modes) > 1,
            "high-dimensional": len(self.start) >= 50,
        }
        return tuple(trait for trait, has in has_trait.items() if has)

    @cached_property
    def examples(self) -> Array:
        """Exact draws, as positions."""
        positions = self.density.positions(self.exact.sample(EXAMPLES))
        return positions[np.isfinite(self.density.log_density(positions))]

    def scores(self, points: Mapping[str, Array]) -> Array:
        """Coordinates that are each N(0, 1) for exact draws."""
        return np.hstack([entry.whitened(points)[0] for entry in self.entries])

    def target(self, meter: Meter, start: Array | None = None) -> Target:
        own, size = self.functions, len(self.start)
        shape, asarray, now = (size,), np.asarray, time.monotonic

        def many(function: Callable[[Array], Array], x: Array, each: tuple[int, ...]) -> Array:
            if x.shape[-1:] != shape:
                raise ValueError(
                    f"A position of shape {x.shape} was passed to the target. Give one of shape "
                    f"({size},), or many as (..., {size})"
                )
            return function(np.ascontiguousarray(x).reshape(-1, size)).reshape(x.shape[:-1] + each)

        def logp(x: ArrayLike) -> Any:
            if now() > meter.deadline:
                raise OutOfTime
            x = asarray(x, float)
            meter.logp += x.size // size
            return own.logp(x) if x.shape == shape else many(own.logps, x, ())

        def grad(x: ArrayLike) -> Array:
            if now() > meter.deadline:
                raise OutOfTime
            x = asarray(x, float)
            meter.grad += x.size // size
            return own.grad(x) if x.shape == shape else many(own.grads, x, shape)

        start = self.start if start is None else start
        return Target(self.name, size, start.copy(), logp, grad, self.model, meter.count)


@cache
def problem_named(name: str) -> Problem:
    require_known(name)
    with interpreted():
        return Problem(name, *getattr(named, name.replace("-", "_"))())


def problems_of(targets: Any) -> list[Problem]:
    """From names and models: one, a list of them, or a dict that gives the models names."""
    if targets is None:
        targets = DEFAULT
    if not isinstance(targets, Mapping):
        several = isinstance(targets, Sequence) and not isinstance(targets, str)
        listed = list(targets) if several else [targets]
        targets = {
            x if isinstance(x, str) else f"model {i}" if len(listed) > 1 else "model": x
            for i, x in enumerate(listed, 1)
        }
    if not targets:
        raise ValueError("targets is empty: give names or PyMC models, or leave it out.")
    problems = []
    for name, given in targets.items():
        try:
            problems.append(
                problem_named(given) if isinstance(given, str) else Problem(str(name), given)
            )
        except ValueError as error:
            if isinstance(given, str):
                raise
            raise ValueError(f"The target {name!r} cannot be used. {error}") from error
    return list(dict.fromkeys(problems))
