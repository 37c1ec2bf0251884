"""A PyMC model's log density, term by term, evaluated without sampling or a compiler."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import Constant, Variable
from pytensor.scan.op import Scan

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons import modules_of
from bayestwin.comparisons.backends.precision import came_back, disturbed, was_single
from bayestwin.comparisons.backends.protocol import (
    Compiled,
    Density,
    PointFunctions,
    Values,
    impossible_if_nan,
)
from bayestwin.comparisons.backends.pymc import graphs
from bayestwin.comparisons.backends.pymc.interpreter import Program
from bayestwin.comparisons.backends.pymc.reference import Reference
from bayestwin.comparisons.backends.pymc.state import interpreted, uncollected
from bayestwin.comparisons.backends.pymc.structure import PyMCStructure
from bayestwin.comparisons.backends.pymc.symbolic import Symbolic
from bayestwin.comparisons.backends.sampling import Method

# Each comparison with PyMC is at this many points, or fewer if they would take more than this work.
CONFIRMED_POINTS, CONFIRMING_WORK = 6, 1e6


class PyMCDensity(Density):
    """The model's numbers are copied when this is made, so later changes to them have no effect.
    The variables and potentials named in `without` are left out. If any `constants` are replaced,
    it is no longer PyMC's model, and is not compared with that."""

    structure: PyMCStructure

    def __init__(
        self,
        model: pm.Model,
        without: Collection[str] = (),
        snapshot: Mapping[Variable, Any] | None = None,
        constants: Mapping[Variable, Variable] | None = None,
    ) -> None:
        if not isinstance(model, pm.Model):
            raise ValueError(
                f"model is a {type(model).__name__}: give a pymc.Model, or what bt.from_function "
                "returns."
            )
        roots = [*model.basic_RVs, *model.rvs_to_values.values(), *model.potentials]
        nodes = graphs.nodes_of(roots)
        _require_a_posterior(model, nodes)
        self.model, self.left_out, self._constants = model, without, constants or {}
        self.snapshot = snapshot or graphs.snapshot([*roots, *model.deterministics])
        self._other_data: dict[Variable, Any] = {}
        self._is_perturbed = False
        self._undrawable: set[str] = set()
        try:
            self._read(as_written=False)
        except Exception:  # PyTensor raises many kinds. The second try says whose fault it is.
            try:
                self._read(as_written=True)
            except Exception as error:
                raise _cannot_evaluate(error) from error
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
        own = self.graphs
        program = self.program("values", lambda: own.constrained[0].values(), [own.position])
        points = dict(zip(self.free, _floats(program(self._inside(positions))), strict=True))
        return points if names is None else self.computed(points, names)

    def computed(self, points: Values, names: Sequence[str]) -> dict[str, Array]:
        derived, known = [name for name in names if name not in self.spans], dict(points)
        if derived:
            variables = [self.model[name] for name in derived]
            outputs = self.at(points, tuple(derived), lambda: self.graphs.valued(variables))
            known.update(zip(derived, outputs, strict=True))
        return {name: known[name] for name in names}

    def positions(self, points: Values, slack: float = 0.0) -> Array:
        parts = self.at(points, "positions", lambda: map(self.graphs.unconstrained, self.free))
        positions = np.hstack([part.reshape(len(part), -1) for part in parts])
        for name, back in self.values(positions).items():
            span = self.spans[name]
            positions[~came_back(points[name], positions[:, span], back, slack), span] = np.nan
        return positions

    def jacobians(self, positions: Array) -> Array:
        own = self.graphs
        program = self.program("jacobians", lambda: [own.constrained[1]], [own.position])
        return program(self._inside(positions))[0]

    def transform(self, name: str) -> str:
        transform = self.graphs.transforms[self.model[name]]
        return "" if transform is None else getattr(transform, "name", "custom")

    def terms(self, points: Values) -> Array:
        return self.structure.some_terms(points, self.term_names)

    def unconstrained(self, positions: Array) -> Array:
        total = self.total(self._inside(positions))[0]
        return impossible_if_nan(np.where(np.isfinite(positions).all(axis=1), total, np.nan))

    @cached_property
    def perturbed(self) -> PyMCDensity:
        return self.changed(_is_perturbed=True)

    @property
    def cost(self) -> float:
        if not self.total.work:
            self.unconstrained(self.start[None])
        return self.total.cost

    @property
    def gradient(self) -> Callable[[Array], Array] | None:
        own = self.graphs
        if own.gradient is None:
            return None
        program = self.program("gradient", lambda: [own.gradient], [own.position])
        return lambda positions: program(self._inside(positions))[0]

    @property
    def has_loops(self) -> bool:
        return any(isinstance(node.op, Scan) for node in self.total.steps)

    def simulate(
        self, points: Values, names: Sequence[str], rng: np.random.Generator
    ) -> dict[str, Array]:
        drawn = dict(points)
        for name in (name for name in names if name not in self._undrawable):
            build = lambda name=name: [self.graphs.draw_of(name)]  # noqa: E731
            try:
                (values,) = self.at(drawn, ("draw", name), build, rng)
                drawn[name] = values.reshape(drawn[name].shape) if name in drawn else values
            except NotImplementedError:
                self._undrawable.add(name)
            except Exception:  # A parent may be too extreme, and a user's `random` raise anything.
                continue
        return drawn

    def samplers(self, kind: str) -> Iterator[Method]:
        if self.discrete.all() or self.gradient:
            yield from modules_of(f"{__package__}.samplers")[kind].methods(self)

    def functions(self) -> PointFunctions:
        from bayestwin.comparisons.backends.pymc.calling import compiled_functions

        try:
            return compiled_functions(self)
        except RuntimeError:  # Numba cannot compile it.
            return super().functions()

    def compiled(self, tested_at: Array) -> Compiled | None:
        from bayestwin.comparisons.backends.pymc.calling import threaded

        try:
            return threaded(self, tested_at)
        except RuntimeError:  # Numba cannot compile it.
            return None

    def confirm(self, positions: Array) -> bool:
        """Raises ValueError if PyMC's own value cannot be reproduced."""
        positions = positions[np.isfinite(positions).all(axis=1)]
        if self._other_data or self._constants or not len(positions):
            return True  # PyMC has no graph for other data. The same one was compared with its own.
        count = min(self.affordable(CONFIRMING_WORK, 1, CONFIRMED_POINTS), len(positions))
        positions = positions[np.linspace(0, len(positions) - 1, count).astype(int)]
        try:
            if not self._reference.differences(self, positions):
                return True
            self._read(as_written=True)
            names = self._reference.differences(self, positions)
        except Exception as error:
            raise _cannot_evaluate(error) from error
        if names:
            raise ValueError(
                f"The value of {', '.join(names)} in PyMC's own log density could not be "
                "reproduced, so the model cannot be checked. Look for an operation that is random "
                "or keeps a state, or a transform whose forward and backward are not inverses."
            )
        return False

    # The rest is for the other files of this folder.

    @property
    def total(self) -> Program:
        return self.program("total", lambda: [self.graphs.total], [self.graphs.position])

    @cached_property
    def data(self) -> dict[Variable, Any]:
        """The value of every input of the graphs that is not a free variable."""
        given = [self.model.rvs_to_values[self.model[name]] for name in self.graphs.data]
        program = Program(graphs.as_tensors(given), (), {**self.snapshot, **self._other_data})
        pairs = zip(self.graphs.data.values(), program.outputs, strict=True)
        return {**self.snapshot, **{x: program.fixed[own] for x, own in pairs}, **self._other_data}

    def program(self, key: Any, build: Callable[[], Any], inputs: list[Variable]) -> Program:
        """The graphs that `build` returns, ready to run. They are kept under `key`."""
        if key not in self._programs:
            plain = self.graphs.as_written
            with interpreted(), uncollected():
                outputs = list(build())
                program = Program(outputs, inputs, self.data, plain)
            if self._is_perturbed:
                leaves = {x: v for x, v in program.fixed.items() if x.owner is None}
                moved = {x: disturbed(v, self.epsilon) for x, v in leaves.items()}
                program = Program(outputs, inputs, moved, plain)
                program.shake = lambda value: disturbed(value, EPSILON)
            self._programs[key] = program
        return self._programs[key]

    def at(
        self, points: Values, key: Any, build: Callable[[], Any], rng: Any = None
    ) -> list[Array]:
        """As `program`, run at points on the user's scale."""
        program = self.program((key,), build, list(self.graphs.values.values()))
        return _floats(program(*(points[name] for name in self.free), rng=rng))

    def with_inputs(self, inputs: Mapping[Variable, Any]) -> PyMCDensity:
        """With other values for some of the graphs' data."""
        return self.changed(_other_data={**self._other_data, **inputs}) if inputs else self

    def without(self, names: Collection[str]) -> PyMCDensity:
        other = PyMCDensity(self.model, [*names, *self.left_out], self.snapshot, self._constants)
        own = {self.graphs.data[name]: x for name, x in other.graphs.data.items()}
        return other.with_inputs({own.get(x, x): v for x, v in self._other_data.items()})

    def with_constants(self, constants: Mapping[Variable, Variable]) -> PyMCDensity:
        return PyMCDensity(self.model, self.left_out, self.snapshot, constants)

    def changed(self, **attributes: Any) -> PyMCDensity:
        other = copy.copy(self)
        vars(other).update(attributes)
        other._forget()
        return other

    def _read(self, as_written: bool) -> None:
        with interpreted(), uncollected():
            self.graphs = own = Symbolic(
                self.model, self.left_out, self.snapshot, as_written, self._constants
            )
        self.term_names, self.start, self.spans = own.term_names, own.start, own.spans
        self._forget()
        if own.is_random(own.factors):
            raise RuntimeError("it depends on a random variable that is not in the model")
        at_start = self.values(self.start[None], self.free + own.deterministics)
        self.terms(at_start)
        self.shapes = {name: values.shape[1:] for name, values in at_start.items()}

    def _forget(self) -> None:
        """Drop whatever was worked out from the graphs and their data."""
        self._programs: dict[Any, Program] = {}
        self.structure = PyMCStructure(self)
        for name in ("perturbed", "data", "starts"):
            vars(self).pop(name, None)

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self)

    def _inside(self, positions: Array) -> Array:
        """Outside the domain the answer is discarded, but NaN could make a solver raise."""
        finite = np.isfinite(positions)
        return positions if finite.all() else np.where(finite, positions, self.start)


def _require_a_posterior(model: pm.Model, nodes: Sequence[Any]) -> None:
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


def _floats(arrays: Sequence[np.ndarray]) -> list[Array]:
    return [x.astype(float, copy=False) for x in arrays]
