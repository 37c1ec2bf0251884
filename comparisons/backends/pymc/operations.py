"""PyTensor's own code for one operation at one point."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pytensor
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph import Apply, Op, Variable
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce

from bayestwin.comparisons.backends.protocol import USERS_CALL
from bayestwin.comparisons.backends.pymc.graphs import unshared

Thunk = Callable[[list[Any]], list[Any]]
# In numbers computed, the time that it takes to call: one of the libraries' operations; a compiled
# loop, and each number of its result; and a solver of an ODE.
CALL, LOOP_CALL, LOOP_STEP, SOLVER_CALL = 2000, 10_000, 10, 20_000_000
# A loop is compiled once it has been run this many times in Python, which takes about as long.
CALLS_BEFORE_COMPILING = 100
_loops: WeakKeyDictionary[Op, Thunk] = WeakKeyDictionary()


def thunk_of(node: Apply) -> Thunk:
    """A function from the node's inputs to its outputs."""
    if isinstance(node.op, CheckParameterValue):  # PyMC compiles a failed check to −∞.
        return lambda given: [
            given[0] if all(given[1:]) else np.full_like(given[0], -np.inf, float)
        ]
    if isinstance(node.op, CAReduce) and not node.inputs[0].ndim:  # As compiled code has it.
        return lambda given: [np.asarray(given[0], node.outputs[0].type.dtype)]
    if not isinstance(node.op, Scan):
        return _in_python(node)
    if node.op not in _loops:
        _loops[node.op] = _Loop(node)
    return _loops[node.op]


def cost_of(node: Apply, outputs: list[Any]) -> int:
    """The work of one call that gave these outputs."""
    op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
    if isinstance(op, Scan):
        return LOOP_CALL + LOOP_STEP * sum(map(np.size, outputs))
    if type(op).__name__ == "DifferentialEquation":
        return SOLVER_CALL
    is_users = type(op).__name__ == "FromFunctionOp" or not type(op).__module__.startswith(
        ("pytensor.", "pymc.")
    )
    return USERS_CALL if is_users else CALL


class _Loop:
    """A Scan. PyTensor 2 rewrites the inner graph of one that it runs, which would damage the
    user's model, so this has a copy."""

    def __init__(self, node: Apply) -> None:
        inputs = [x.type() for x in node.inputs]
        self._node = Apply(node.op.clone(), inputs, [x.type() for x in node.outputs])
        self._run, self._calls = _in_python(self._node), 0

    def __call__(self, arguments: list[Any]) -> list[Any]:
        self._calls += 1
        if self._calls == CALLS_BEFORE_COMPILING:
            with suppress(Exception):  # Numba cannot compile everything. Python then goes on.
                compiled = self._compiled()
                pairs = zip(compiled(arguments), self._run(arguments), strict=True)
                if all(np.allclose(new, old, 1e-9, 0, equal_nan=True) for new, old in pairs):
                    self._run = compiled
        return self._run(arguments)

    def _compiled(self) -> Thunk:
        node = self._node
        function = pytensor.function(
            node.inputs, node.outputs, mode="NUMBA", on_unused_input="ignore", trust_input=True
        )
        types = [x.type.dtype for x in node.inputs]
        return lambda given: function(*map(np.array, given, types))


def _in_python(node: Apply) -> Thunk:
    node = unshared(node)
    storage: dict[Variable, list[Any]] = {x: [None] for x in [*node.inputs, *node.outputs]}
    run = node.op.make_thunk(node, storage, {x: [True] for x in storage}, [], impl="py")

    def call(arguments: list[Any]) -> list[Any]:
        for x, value in zip(node.inputs, arguments, strict=True):
            storage[x][0] = value
        for x in node.outputs:
            storage[x][0] = None
        run()
        return [storage[x][0] for x in node.outputs]

    if not getattr(run, "lazy", False):
        return call
    if type(node.op).__name__ != "IfElse":
        raise NotImplementedError(f"{node.op} decides which of its inputs to compute")
    count = len(node.outputs)
    return lambda given: given[1 : 1 + count] if given[0] else given[1 + count :]
