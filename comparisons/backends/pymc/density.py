"""A PyMC model's log density, term by term, evaluated without sampling or a compiler."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.graph import Apply, Constant, Variable

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import (
    DataKey,
    Evaluator,
    Gradient,
    Limits,
    PointFunctions,
    TwoHalves,
    Variant,
)
from bayestwin.comparisons.backends.coordinates import affordable_points, discrete_mask
from bayestwin.comparisons.backends.precision import came_back, was_single
from bayestwin.comparisons.backends.protocol import Density, Values, finite_or_impossible
from bayestwin.comparisons.backends.pymc import graphs, own_code
from bayestwin.comparisons.backends.pymc.graphs import Bound
from bayestwin.comparisons.backends.pymc.judge import Judge
from bayestwin.comparisons.backends.pymc.programs import Programs
from bayestwin.comparisons.backends.pymc.state import interpreted, uncollected
from bayestwin.comparisons.backends.pymc.structure import PyMCStructure
from bayestwin.comparisons.backends.pymc.symbolic import Symbolic
from bayestwin.comparisons.backends.pymc.transforms import LOCATION_AND_SCALE
from bayestwin.comparisons.backends.pymc.variants import variants, zeros_for_jitter
from bayestwin.comparisons.backends.sampling import Method

# Each comparison with PyMC is at this many points, or fewer if they would take more than this work.
CONFIRMED_POINTS, CONFIRMING_WORK = 6, 1e6


class PyMCDensity(Density):
    """The model's numbers are copied when this is made, so later changes to them have no effect.
    The variables and potentials named in `without` are left out, and some of its `constants` may
    be replaced by others. Those in `non_centred` get that transform."""

    model: pm.Model

    def __init__(
        self,
        model: pm.Model,
        without: Collection[str] = (),
        snapshot: Bound | None = None,
        constants: Mapping[Variable, Variable] | None = None,
        non_centred: Collection[str] = (),
    ) -> None:
        if not isinstance(model, pm.Model):
            raise ValueError(
                f"model is a {type(model).__name__}: give a pymc.Model, or what bt.from_function "
                "returns."
            )
        roots = [*model.basic_RVs, *model.rvs_to_values.values(), *model.potentials]
        nodes = graphs.nodes_of(roots)
        _require_a_posterior(model, nodes)
        self.model, self._left_out, self._constants = model, without, constants or {}
        self._non_centred = non_centred
        self._undrawable: set[str] = set()
        snapshot = snapshot or graphs.snapshot([*roots, *model.deterministics])
        try:
            self._read(snapshot, as_written=False)
        except Exception:  # PyTensor raises many kinds. The second try says whose fault it is.
            try:
                self._read(snapshot, as_written=True)
            except Exception as error:
                raise _cannot_evaluate(error) from error
        if not len(self.start):
            raise ValueError(
                f"{', '.join(self.free)} can take only one value, so the model has no posterior to "
                "check. Give it at least two categories."
            )
        self.integers = [name for name in self.shapes if "float" not in model[name].type.dtype]
        # A model in single precision rounded its data and its constants on the way in.
        singles = [
            x.data
            for node in nodes
            for x in node.inputs
            if isinstance(x, Constant) and graphs.is_single(x)
        ]
        rounded = any(map(was_single, [*singles, *self.structure.observed.values()]))
        single = rounded or any(map(graphs.is_single, model.free_RVs))
        self.epsilon = float(np.finfo(np.float32 if single else float).eps)

    def values(self, positions: Array, names: Sequence[str] | None = None) -> dict[str, Array]:
        program = self.programs.of_position("values", lambda: self._graphs.constrained[0].values())
        each = (x.astype(float, copy=False) for x in program(self._inside(positions)))
        points = dict(zip(self.free, each, strict=True))
        return points if names is None else self.computed(points, names)

    def computed(self, points: Values, names: Sequence[str]) -> dict[str, Array]:
        derived, known = [name for name in names if name not in self.spans], dict(points)
        if derived:
            build = partial(self._graphs.valued, [self.model[name] for name in derived])
            known.update(zip(derived, self.programs.at(points, tuple(derived), build), strict=True))
        return {name: known[name] for name in names}

    def positions(self, points: Values, slack: float = 0.0) -> Array:
        build = partial(map, self._graphs.unconstrained, self.free)
        parts = self.programs.at(points, "positions", build)
        positions = np.hstack([part.reshape(len(part), -1) for part in parts])
        for name, back in self.values(positions).items():
            span = self.spans[name]
            positions[~came_back(points[name], positions[:, span], back, slack), span] = np.nan
        return positions

    def jacobians(self, positions: Array) -> Array:
        program = self.programs.of_position("jacobians", lambda: [self._graphs.constrained[1]])
        return program(self._inside(positions))[0]

    def transform(self, name: str) -> str:
        transform = self._graphs.transforms[self.model[name]]
        return "" if transform is None else getattr(transform, "name", "custom")

    def terms(self, points: Values) -> Array:
        return self.structure.some_terms(points, self.term_names)

    def log_density(self, positions: Array) -> Array:
        total = self.programs.total(self._inside(positions))[0]
        return finite_or_impossible(np.where(np.isfinite(positions).all(axis=1), total, np.nan))

    @cached_property
    def perturbed(self) -> PyMCDensity:
        return self._with_programs(replace(self.programs, perturbation=self.epsilon))

    @property
    def cost(self) -> float:
        if not self.programs.total.work:
            self.log_density(self.start[None])
        return self.programs.total.cost

    # The capabilities, as `capabilities.py` describes them.

    def gradient(self) -> Gradient | None:
        if (gradient := self._graphs.gradient) is None:
            return None
        program = self.programs.of_position("gradient", lambda: [gradient])
        return lambda positions: program(self._inside(positions))[0]

    def simulate(
        self, points: Values, names: Sequence[str], rng: np.random.Generator
    ) -> dict[str, Array]:
        drawn = dict(points)
        for name in (name for name in names if name not in self._undrawable):
            try:
                values = self.draw(name, drawn, rng)
                drawn[name] = values.reshape(drawn[name].shape) if name in drawn else values
            except NotImplementedError:
                self._undrawable.add(name)
            except Exception:  # A parent may be too extreme, and a user's `random` raise anything.
                continue
        return drawn

    def draw(self, name: str, parents: Values, rng: np.random.Generator) -> Array:
        """One variable at each point. Raises whatever its distribution does."""
        key = "draw", name
        return self.programs.at(parents, key, lambda: [self._graphs.draw_of(name)], rng)[0]

    def predicted(self, name: str, points: Values, data: Values, rng: np.random.Generator) -> Array:
        build = lambda: [self._graphs.draw_of(name)]  # noqa: E731
        try:
            return self.programs.at(points, ("draw", name), build, rng, data)[0].reshape(
                data[name].shape
            )
        except Exception as error:  # A user's `random` may raise anything.
            raise NotImplementedError from error

    def log_likelihood(self, name: str, points: Values, data: Values) -> Array:
        factor = self._graphs.factors[self.term_names.index(name)]
        return self.programs.at(points, ("pointwise", name), lambda: [factor], data=data)[0]

    def own_gradient(self) -> Gradient | None:
        return own_code.gradient(self.programs)

    def own_distributions(self) -> Iterator[TwoHalves]:
        return own_code.distributions(self.programs)

    def samplers(self, kind: str) -> Iterator[Method]:
        if discrete_mask(self).all() or self.gradient():
            yield from import_module(f"{__package__}.samplers.{kind}").methods(self, self.programs)

    def point_functions(self) -> PointFunctions | None:
        from bayestwin.comparisons.backends.pymc import calling  # Numba is slow to import.

        with suppress(RuntimeError):  # Numba cannot compile it.
            return calling.point_functions(self, self.programs.total)
        return None

    def evaluator(self) -> Evaluator:
        """A loop's gradient would take several times as long as the loop itself."""
        total = program = self.programs.total
        if not self.structure.has_loops and (gradient := self._graphs.gradient) is not None:
            program = self.programs.of_position("both", lambda: [self._graphs.total, gradient])

        def evaluate(positions: Array) -> tuple[Array, Array]:
            value, *slope = program(self._inside(positions))
            value = np.where(np.isfinite(positions).all(axis=1), value, -np.inf)
            return value, slope[0] if slope else positions[:, :0]

        evaluate(np.tile(self.start, (3, 1)))
        return Evaluator(evaluate, program is not total, total.cost_in_bulk, program.cost_in_python)

    def compiled(self, tested_at: Array) -> Evaluator | None:
        from bayestwin.comparisons.backends.pymc import calling

        with suppress(RuntimeError):
            return calling.threaded(self, self.programs.total, tested_at)
        return None

    def confirm(self, positions: Array) -> bool:
        positions = positions[np.isfinite(positions).all(axis=1)]
        if self.programs.other_data or not len(positions):
            return True  # The same programs were confirmed with the model's own data.
        count = min(affordable_points(self, CONFIRMING_WORK, 1, CONFIRMED_POINTS), len(positions))
        positions = positions[np.linspace(0, len(positions) - 1, count).astype(int)]
        try:
            if not self._judge.differences(self, positions):
                return True
            self._read(self.programs.snapshot, as_written=True)
            names = self._judge.differences(self, positions)
        except Exception as error:
            raise _cannot_evaluate(error) from error
        if names:
            raise ValueError(
                f"The value of {', '.join(names)} in PyMC's own log density could not be "
                "reproduced, so the model cannot be checked. Look for an operation that is random "
                "or keeps a state, or a transform whose forward and backward are not inverses."
            )
        return False

    def data(self) -> dict[DataKey, Array]:
        arrays = {
            x.name if x.name in self.model.named_vars else x: self.programs.data[x]
            for x, value in self.programs.snapshot.items()
            if isinstance(value, np.ndarray)
            and value.size > 1
            and x not in self.model.rvs_to_values.values()
        }
        return {**self.structure.observed, **arrays}

    def with_data(self, data: Mapping[DataKey, ArrayLike]) -> PyMCDensity:
        inputs = {
            key: self._graphs.data.get(key, self.model[key]) if isinstance(key, str) else key
            for key in data
        }
        return self._with_inputs({x: np.asarray(data[key], x.dtype) for key, x in inputs.items()})

    def variants(self, term: str, limits: Sequence[Limits]) -> Iterator[Variant]:
        if term not in self.structure.potentials:
            yield from variants(self.programs, term, limits)

    def without_jitter(self) -> PyMCDensity | None:
        zeros = zeros_for_jitter(self.model)
        if not zeros:
            return None
        return PyMCDensity(self.model, self._left_out, self.programs.snapshot, zeros)

    def non_centred(self, among: Collection[str]) -> PyMCDensity | None:
        names = [
            name
            for name in among
            if not self.transform(name)
            and self.structure.family(name) in LOCATION_AND_SCALE
            and self.structure.parameters(name)[-1] is None
        ]
        return self._read_again(self._left_out, names) if names else None

    @property
    def _graphs(self) -> Symbolic:
        return self.programs.graphs

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self, self.programs)

    def _read(self, snapshot: Bound, as_written: bool) -> None:
        with interpreted(), uncollected():
            own = Symbolic(
                self.model, self._left_out, snapshot, as_written, self._constants, self._non_centred
            )
        self.term_names, self.start, self.spans = own.term_names, own.start, own.spans
        self._use(Programs(own, snapshot))
        if own.is_random(own.factors):
            raise RuntimeError("it depends on a random variable that is not in the model")
        at_start = self.values(self.start[None], self.free + own.deterministics)
        self.terms(at_start)
        self.shapes = {name: values.shape[1:] for name, values in at_start.items()}

    def _use(self, programs: Programs) -> None:
        self.programs, self.structure = programs, PyMCStructure(self, programs, self._without)
        vars(self).pop("perturbed", None)

    def _with_programs(self, programs: Programs) -> PyMCDensity:
        other = copy.copy(self)
        other._use(programs)
        return other

    def _with_inputs(self, inputs: Bound) -> PyMCDensity:
        """With other values for some of the graphs' data."""
        other_data = {**self.programs.other_data, **inputs}
        return self._with_programs(replace(self.programs, other_data=other_data))

    def _without(self, names: Collection[str]) -> PyMCDensity:
        return self._read_again([*names, *self._left_out], self._non_centred)

    def _read_again(self, left_out: Collection[str], non_centred: Collection[str]) -> PyMCDensity:
        snapshot = self.programs.snapshot
        other = PyMCDensity(self.model, left_out, snapshot, self._constants, non_centred)
        own = {self._graphs.data[name]: x for name, x in other._graphs.data.items()}
        data = {own.get(x, x): values for x, values in self.programs.other_data.items()}
        return other._with_inputs(data) if data else other

    def _inside(self, positions: Array) -> Array:
        """Outside the domain the answer is discarded, but NaN could make a solver raise."""
        finite = np.isfinite(positions)
        return positions if finite.all() else np.where(finite, positions, self.start)


def _require_a_posterior(model: pm.Model, nodes: Sequence[Apply]) -> None:
    if not model.free_RVs:
        raise ValueError("The model has no free variables, so it has no posterior to check.")
    kinds = {type(node.op).__name__ for node in nodes}
    if any("Minibatch" in kind for kind in kinds):
        raise ValueError(
            "The model uses minibatches, so its density is random and it has no posterior to "
            "check. Give it the whole data set, with no pm.Minibatch and no total_size."
        )
    if any("Simulator" in kind for kind in kinds):
        raise ValueError(
            "The model uses pm.Simulator, so its density is random and it has no exact posterior "
            "to check. Write its likelihood as a distribution or a Potential."
        )
    if any("complex" in getattr(x.type, "dtype", "") for node in nodes for x in node.inputs):
        raise ValueError(
            "The model holds a complex number, as the root of a negative number would be. Give it "
            "real parameters and data."
        )


def _cannot_evaluate(error: Exception) -> ValueError:
    cause = next(iter(str(error).splitlines()), type(error).__name__).rstrip(".")
    return ValueError(
        f"PyMC cannot evaluate the model's log density: {cause}. Check that every variable has "
        "one, and that observed data have the shape of their mean: a column of shape (n, 1) "
        "against a vector of shape (n,) would broadcast to n × n likelihood terms."
    )
