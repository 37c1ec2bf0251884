"""What only some models can do. Each capability is a small protocol, followed by the function that
the checks call, which also says what happens without it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.backends.sampling import Method

Gradient = Callable[[Array], Array]
# An array's name, or failing that whatever its library knows it by.
DataKey = Any


@runtime_checkable
class Differentiable(Protocol):
    def gradient(self) -> Gradient | None: ...


def gradient_of(density: Density) -> Gradient | None:
    """The gradient of its log density at rows of positions, if it has one."""
    return density.gradient() if isinstance(density, Differentiable) else None


def gradient_or_nan(density: Density, positions: Array) -> Array:
    gradient = gradient_of(density)
    return gradient(positions) if gradient else np.full(positions.shape, np.nan)


@runtime_checkable
class Simulates(Protocol):
    def simulate(
        self, points: Values, names: Sequence[str], rng: np.random.Generator
    ) -> dict[str, Array]: ...


def simulate(
    density: Density, points: Values, names: Sequence[str], rng: np.random.Generator
) -> dict[str, Array]:
    """`points`, with each of these variables in turn drawn given its parents. One that cannot be
    drawn, such as a flat prior, is left as it is."""
    return density.simulate(points, names, rng) if isinstance(density, Simulates) else dict(points)


@runtime_checkable
class HasSamplers(Protocol):
    def samplers(self, kind: str) -> Iterator[Method]: ...


def samplers_of(density: Density, kind: str) -> Iterator[Method]:
    """The ways in which the model's own library can sample it with the sampler of this name, best
    first. Raises RuntimeError if that sampler cannot take the model."""
    return density.samplers(kind) if isinstance(density, HasSamplers) else iter(())


@dataclass(frozen=True)
class PointFunctions:
    """The log density that a sampler explores, and its gradient. `logp` and `grad` take one
    position, and `logps` and `grads` one in each row. Nothing checks their shape."""

    logp: Callable[[Array], float]
    grad: Callable[[Array], Array]
    logps: Callable[[Array], Array]
    grads: Callable[[Array], Array]

    @staticmethod
    def of_rows(logps: Callable[[Array], Array], grads: Gradient) -> "PointFunctions":
        return PointFunctions(
            lambda x: float(logps(x[None])[0]), lambda x: grads(x[None])[0], logps, grads
        )


@runtime_checkable
class HasPointFunctions(Protocol):
    def point_functions(self) -> PointFunctions | None: ...


def point_functions_of(density: Density) -> PointFunctions:
    """For a user's sampler to call."""
    own = density.point_functions() if isinstance(density, HasPointFunctions) else None
    return own or PointFunctions.of_rows(
        density.log_density, lambda rows: gradient_or_nan(density, rows)
    )


@dataclass(frozen=True)
class Evaluator:
    """For an integral's many points. `evaluate` gives the log density at each row of positions,
    and the gradient there if it `has_gradient`. `cost` is for one position, as a `Density`'s is,
    and `in_python` is how much of that compiling would save."""

    evaluate: Callable[[Array], tuple[Array, Array]]
    has_gradient: bool
    cost: float
    in_python: float = 0.0


@runtime_checkable
class Evaluates(Protocol):
    def evaluator(self) -> Evaluator: ...

    def compiled(self, tested_at: Array) -> Evaluator | None: ...


def evaluator_of(density: Density) -> Evaluator:
    """One that needs no compiler."""
    if isinstance(density, Evaluates):
        return density.evaluator()
    return Evaluator(lambda x: (density.log_density(x), x[:, :0]), False, density.cost)


def compiled_of(density: Density, tested_at: Array) -> Evaluator | None:
    """One in machine code. None if the backend cannot compile it, or if the code is wrong at the
    positions `tested_at`."""
    return density.compiled(tested_at) if isinstance(density, Evaluates) else None


@runtime_checkable
class HasJudge(Protocol):
    def confirm(self, positions: Array) -> bool: ...


def confirm_with_library(density: Density, positions: Array) -> bool:
    """Compare a density that we evaluate ourselves with its library's own, at a few of these
    positions. If they differ, it is read again more literally, and the answer is False, so that
    the caller starts again. Raises ValueError if they still differ."""
    return density.confirm(positions) if isinstance(density, HasJudge) else True


@runtime_checkable
class HasData(Protocol):
    def data(self) -> Mapping[DataKey, Array]: ...

    def with_data(self, data: Mapping[DataKey, ArrayLike]) -> Density: ...


def data_of(density: Density) -> Mapping[DataKey, Array]:
    """The arrays that `with_data` can replace. A key that is not a name stands for an array that
    is written into the model."""
    return density.data() if isinstance(density, HasData) else {}


def with_data(density: Density, data: Mapping[DataKey, ArrayLike] | None) -> Density:
    """The same model, with other values for its data or observed variables of these names."""
    if not data:
        return density
    if not isinstance(density, HasData):
        raise ValueError("This kind of model cannot be given other data.")
    return density.with_data(data)


# By what a family calls its scale, the powers of it that people give in its place: a variance or a
# precision for an sd, either way round, and a rate for a scale.
MISTAKEN_POWERS = {"sd": (2, 0.5, -2, -0.5, -1), "scale": (-1, 2, 0.5), "rate": (-1,)}
Limits = tuple[float, float]


@dataclass(frozen=True)
class Variant:
    """A term as it would be with one thing changed. `term` gives its value at points. The `kind` is
    "truncated", "untruncated", or the name of a scale that is raised to `power`."""

    kind: str
    term: Callable[[Values], Array]
    power: float = 1.0


def scale_variants(
    role: str, raised: Callable[[float], Callable[[Values], Array]]
) -> Iterator[Variant]:
    for power in MISTAKEN_POWERS[role]:
        yield Variant(role, raised(power), power)


@runtime_checkable
class HasVariants(Protocol):
    def variants(self, term: str, limits: Sequence[Limits]) -> Iterator[Variant]: ...


def variants_of(density: Density, term: str, limits: Sequence[Limits]) -> Iterator[Variant]:
    """Other ways in which a term is often written by mistake. It may be truncated to each of these
    `limits`."""
    return density.variants(term, limits) if isinstance(density, HasVariants) else iter(())


@runtime_checkable
class AddsJitter(Protocol):
    def without_jitter(self) -> Density | None: ...


def without_jitter(density: Density) -> Density | None:
    """The same model without the jitter that its library adds by default, if it has any."""
    return density.without_jitter() if isinstance(density, AddsJitter) else None


@runtime_checkable
class HasHierarchy(Protocol):
    def non_centred(self, among: Collection[str]) -> Density | None: ...


def non_centred(density: Density, among: Collection[str]) -> Density | None:
    """The same model with other positions: each of these variables whose scale is itself unknown is
    measured in units of that scale. None if there is no such variable."""
    return density.non_centred(among) if isinstance(density, HasHierarchy) else None


@runtime_checkable
class Predicts(Protocol):
    """`data` has other values of some observed variables, with a row for each point."""

    def predicted(self, name: str, points: Values, data: Values, rng: np.random.Generator) -> Array:
        """A draw of an observed variable at each point. It may raise NotImplementedError."""

    def log_likelihood(self, name: str, points: Values, data: Values) -> Array:
        """Each observation's share of an observed variable's term."""


@runtime_checkable
class HasOwnGradient(Protocol):
    def own_gradient(self) -> Gradient | None: ...


def own_gradient_of(density: Density) -> Gradient | None:
    """The gradient that the model's library would sample with, if the user may have written part of
    it."""
    return density.own_gradient() if isinstance(density, HasOwnGradient) else None


@dataclass(frozen=True)
class TwoHalves:
    """A variable whose distribution the user wrote both as a way to `draw` and as a `log_density`.
    Each takes one point of the model, and then a count and a seed, or rows of values."""

    name: str
    draw: Callable[[Values, int, int], Array]
    log_density: Callable[[Values, Array], Array]


@runtime_checkable
class HasOwnDistributions(Protocol):
    def own_distributions(self) -> Iterator[TwoHalves]: ...


def own_distributions_of(density: Density) -> Iterator[TwoHalves]:
    return density.own_distributions() if isinstance(density, HasOwnDistributions) else iter(())
