"""A model's graphs with their data, each made into a `Program` when it is first needed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from pytensor.graph import Variable

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backends.precision import perturb
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.backends.pymc.graphs import Bound, as_tensors
from bayestwin.comparisons.backends.pymc.interpreter import Program
from bayestwin.comparisons.backends.pymc.state import interpreted, uncollected
from bayestwin.comparisons.backends.pymc.symbolic import Symbolic

Build = Callable[[], Iterable[Variable]]


@dataclass(frozen=True, eq=False)
class Programs:
    """`snapshot` has the model's arrays as they were when it was read, and `other_data` replaces
    some of those. With a `perturbation`, every constant is moved by about that fraction, and every
    result in its last bits."""

    graphs: Symbolic
    snapshot: Bound
    other_data: Bound = field(default_factory=dict)
    perturbation: float = 0.0
    _made: dict[Hashable, Program] = field(default_factory=dict, init=False)

    @cached_property
    def data(self) -> Bound:
        """The value of every input of the graphs that is not a free variable."""
        model, observed = self.graphs.model, self.graphs.data
        given = [model.rvs_to_values[model[name]] for name in observed]
        program = Program(as_tensors(given), (), {**self.snapshot, **self.other_data})
        pairs = zip(observed.values(), program.outputs, strict=True)
        return {**self.snapshot, **{x: program.fixed[own] for x, own in pairs}, **self.other_data}

    @property
    def total(self) -> Program:
        """The log density that a sampler explores."""
        return self.of_position("total", lambda: [self.graphs.total])

    @property
    def factors(self) -> Program:
        """Each term before it is summed, on the user's scale."""
        return self.of_points("factors", lambda: self.graphs.factors)

    def of_position(self, key: Hashable, build: Build) -> Program:
        """The graphs that `build` returns, ready to run at positions. It is kept under `key`."""
        return self._program(key, build, [self.graphs.position])

    def of_points(self, key: Hashable, build: Build, observed: Sequence[str] = ()) -> Program:
        """The same for graphs of the variables on the user's scale, and of these observed ones."""
        inputs = [*self.graphs.values.values(), *(self.graphs.data[name] for name in observed)]
        return self._program((key, *observed), build, inputs)

    def at(
        self,
        points: Values,
        key: Hashable,
        build: Build,
        rng: np.random.Generator | None = None,
        data: Values | None = None,
    ) -> list[Array]:
        """Such graphs, run at these points, each of which may have its own `data`."""
        program, given = self.of_points(key, build, list(data or ())), (data or {}).values()
        results = program(*(points[name] for name in self.graphs.values), *given, rng=rng)
        return [x.astype(float, copy=False) for x in results]

    def _program(self, key: Hashable, build: Build, inputs: list[Variable]) -> Program:
        if key not in self._made:
            plain = self.graphs.as_written
            with interpreted(), uncollected():
                outputs = list(build())
                program = Program(outputs, inputs, self.data, plain)
            if self.perturbation:
                leaves = {x: v for x, v in program.fixed.items() if x.owner is None}
                moved = {x: perturb(v, self.perturbation) for x, v in leaves.items()}
                program = Program(outputs, inputs, moved, plain)
                program.perturb = partial(perturb, epsilon=EPSILON)
            self._made[key] = program
        return self._made[key]
