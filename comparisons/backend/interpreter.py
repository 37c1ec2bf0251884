"""Evaluating a PyTensor graph at many points at once, in NumPy and with no compiler.

A value that differs between the points has an extra leading axis, and is called batched. The
commonest operations have a rule for that below. Any other is run point by point.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from importlib import import_module
from typing import Any

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.subtensor import indices_from_subtensor
from scipy import linalg, sparse

from bayestwin.comparisons.backend.graphs import is_random, nodes_of
from bayestwin.comparisons.backend.state import interpreted

# Intermediate numbers held at once.
MEMORY = 2**21
# Running an operation at one point costs as much as computing this many numbers.
CALL = 2000
# Densities subtract one log Γ from another. Past this size the difference is round-off, which would
# pass for a peak, so it is taken as unknown.
CANCELLED = 1e12
Flags = Sequence[bool]


class Program:
    """`outputs` as functions of `inputs`. What does not depend on those is worked out once, into
    `fixed`, with the values in `bound` taken as given. The rest are the `steps`, whose inputs and
    results are passed through `shake`."""

    def __init__(
        self,
        outputs: Sequence[Variable],
        inputs: Sequence[Variable] = (),
        bound: Mapping[Variable, Any] | None = None,
    ) -> None:
        self.outputs, self.inputs = list(outputs), list(inputs)
        self.fixed: dict[Variable, Any] = dict(bound or {})
        self.steps: list[Apply] = []
        self.shake: Callable[[Any], Any] | None = None
        self.work = 0  # Numbers computed for each point, known after the first call.
        self._calls = 0  # Operations that were run point by point.
        self._thunks: dict[Apply, Callable[..., list[Any]]] = {}
        self._inner: dict[Apply, Program] = {}
        self._shapes: dict[Variable, tuple[int, ...]] = {}
        with interpreted(), np.errstate(all="ignore"):
            self._fold()
        self._last_use = {x: node for node in self.steps for x in node.inputs if x not in outputs}

    def _fold(self) -> None:
        outputs, inputs, varying = self.outputs, self.inputs, set(self.inputs)
        nodes = nodes_of(outputs, [*inputs, *self.fixed])
        for leaf in {*outputs, *(x for node in nodes for x in node.inputs)} - varying:
            if leaf.owner is None and leaf not in self.fixed:
                self.fixed[leaf] = leaf.data if isinstance(leaf, Constant) else leaf.get_value()
        for node in nodes:
            if is_random(node) or not varying.isdisjoint(node.inputs):
                varying.update(node.outputs)
                self.steps.append(node)
            else:
                found = self._plain(node, [self.fixed[x] for x in node.inputs])
                self.fixed.update(zip(node.outputs, found, strict=True))

    def __call__(
        self, *batches: np.ndarray, count: int = 1, rng: np.random.Generator | None = None
    ) -> list[np.ndarray]:
        """Each output for each row of the inputs. Random variables are drawn from `rng`."""
        count = len(batches[0]) if batches else count
        batches = tuple(
            x.astype(v.type.dtype, copy=False) for x, v in zip(batches, self.inputs, strict=True)
        )
        parts, done = [], 0
        with interpreted(), np.errstate(all="ignore"):
            while done < count:
                size = min(max(MEMORY // self.work, 1) if self.work else 1, count - done)
                found = self._run([x[done : done + size] for x in batches], size, rng)
                parts.append([_spread(x, flag, size) for x, flag in found])
                done += size
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    @property
    def cost(self) -> int:
        """The time that a point takes, in numbers computed."""
        return self.work + CALL * self._calls + sum(p.cost for p in self._inner.values())

    def _run(
        self, given: Sequence[Any], size: int, rng: Any, flags: Flags | None = None
    ) -> list[tuple[Any, bool]]:
        given = list(map(self.shake, given)) if self.shake else given
        values = self.fixed | dict(zip(self.inputs, given, strict=True))
        batched = {x for i, x in enumerate(self.inputs) if flags is None or flags[i]}
        for node in self.steps:
            arguments = [values[x] for x in node.inputs]
            found = self._step(node, arguments, [x in batched for x in node.inputs], size, rng)
            for output, (value, flag) in zip(node.outputs, found, strict=True):
                values[output] = self.shake(value) if self.shake and _rounds(node) else value
                if flag:
                    batched.add(output)
            for x in node.inputs if self.work else ():
                if self._last_use.get(x) is node:
                    values[x] = None  # Its memory is used again while it is still in the cache.
        if not self.work:
            self._shapes = {x: np.shape(values[x])[1:] for x in batched}
            self.work = 1 + sum(np.size(values[x]) for x in batched) // size
        return [(values[x], x in batched) for x in self.outputs]

    def _step(
        self, node: Apply, arguments: list[Any], flags: Flags, size: int, rng: Any
    ) -> list[tuple[Any, bool]]:
        op = node.op
        if isinstance(op, Blockwise) and not op.batch_ndim(node):
            op = op.core_op
        if isinstance(op, RandomVariable):
            return [(None, False), (_draw(op, arguments, flags, size, rng), True)]
        if isinstance(op, OpFromGraph):
            if node not in self._inner:
                self._inner[node] = Program(op.inner_outputs, op.inner_inputs)
            return self._inner[node]._run(arguments, size, rng, flags)
        if not any(flags):
            return [(value, False) for value in self._plain(node, arguments)]
        if type(op).__name__ in ("Shape", "Shape_i"):
            return [(self._plain(node, [arguments[0][0]])[0], False)]
        if type(op).__name__ == "Split" and not any(flags[1:]):
            axis = 1 + int(getattr(op, "axis", arguments[1])) % node.outputs[0].ndim
            return [(x, True) for x in np.split(arguments[0], np.cumsum(arguments[-1])[:-1], axis)]
        if (found := _batched(node, arguments, flags, size)) is not None:
            return [(found, True)]
        self._calls += not self.work
        rows = [self._row(node, arguments, flags, row) for row in range(size)]
        return [(np.array(column), True) for column in zip(*rows, strict=True)]

    def _row(self, node: Apply, arguments: list[Any], flags: Flags, row: int) -> list[Any]:
        own = [np.asarray(x[row]) if flag else x for x, flag in zip(arguments, flags, strict=True)]
        try:
            return self._plain(node, own)
        except (ValueError, IndexError, ArithmeticError):
            if not self._shapes:  # It has never worked, so the point is not what is wrong.
                raise
            return [np.full(self._shapes[output], np.nan) for output in node.outputs]

    def _plain(self, node: Apply, arguments: list[Any]) -> list[Any]:
        """One operation at one point."""
        op = node.op
        if isinstance(op, Elemwise | CheckParameterValue) and len(node.outputs) == 1:
            return [_batched(node, arguments, [False] * len(arguments), 1)]
        if isinstance(op, OpFromGraph):
            bound = dict(zip(op.inner_inputs, arguments, strict=True))
            return [x[0] for x in Program(op.inner_outputs, (), bound)()]
        if node not in self._thunks:
            self._thunks[node] = _thunk(node)
        return self._thunks[node](arguments)


def _thunk(node: Apply) -> Callable[[list[Any]], list[Any]]:
    """PyTensor's own Python implementation of an operation."""
    storage: dict[Variable, list[Any]] = {x: [None] for x in node.inputs + node.outputs}
    run = node.op.make_thunk(node, storage, {x: [True] for x in storage}, [], impl="py")

    def call(arguments: list[Any]) -> list[Any]:
        for x, value in zip(node.inputs, arguments, strict=True):
            storage[x][0] = value
        for x in node.outputs:
            storage[x][0] = None
        run()
        return [storage[x][0] for x in node.outputs]

    return call


def _rounds(node: Apply) -> bool:
    return isinstance(node.op, Elemwise) and type(node.op.scalar_op).__name__ not in EXACT


def _spread(value: Any, batched: bool, size: int) -> np.ndarray:
    return value if batched else np.broadcast_to(value, (size, *np.shape(value)))


def _draw(op: Any, arguments: list[Any], flags: Flags, size: int, rng: Any) -> np.ndarray:
    _, shape, *given = arguments
    parameters = [_spread(x, flag, size) for x, flag in zip(given, flags[2:], strict=True)]
    shape = shape if shape is None else tuple(shape[0] if flags[1] else shape)
    if op.name == "wishart":  # PyMC 5 draws it for one set of parameters at a time.
        return np.array([op.rng_fn(rng, *row, shape) for row in zip(*parameters, strict=True)])
    return np.asarray(op.rng_fn(rng, *parameters, shape if shape is None else (size, *shape)))


def _batched(node: Apply, arguments: list[Any], flags: Flags, size: int) -> Any:
    """The one output for all the points together, or None if there is no rule."""
    op, first, others = node.op, arguments[0], arguments[1:]
    if len(node.outputs) > 1:
        return None
    if isinstance(op, Elemwise):
        found = _elementwise(op.scalar_op, node.outputs[0].type.dtype, arguments)
        if type(op.scalar_op).__name__ == "GammaLn" and any(flags):
            return np.where((found > CANCELLED) & (found < np.inf), np.nan, found)
        return found
    if isinstance(op, CheckAndRaise):
        valid = np.asarray(reduce(np.logical_and, others))
        if valid.all():
            return _spread(first, flags[0] or not any(flags), size)
        valid = valid.reshape(valid.shape + (1,) * node.outputs[0].ndim)
        return np.where(valid, first, -np.inf if isinstance(op, CheckParameterValue) else np.nan)
    if isinstance(op, DimShuffle):
        order = [axis for axis in op.new_order if axis != "x"]
        order += [axis for axis in range(first.ndim - 1) if axis not in order]
        kept = first.transpose(0, *(1 + axis for axis in order))
        lengths = [1 if axis == "x" else first.shape[1 + axis] for axis in op.new_order]
        return kept.reshape(size, *lengths)
    if isinstance(op, CAReduce) and (function := REDUCTIONS.get(type(op).__name__)):
        axes = range(first.ndim - 1) if op.axis is None else op.axis
        return function(first, tuple(1 + axis for axis in axes))
    core = op.core_op if isinstance(op, Blockwise) else op
    name = type(core).__name__
    if name in ("MakeVector", "Join"):
        # PyTensor 2 passes the axis of a join as its first input.
        axis, skip = (op.axis, 0) if hasattr(op, "axis") else (first, int(name == "Join"))
        parts = [_spread(x, flag, size) for x, flag in zip(arguments, flags, strict=True)][skip:]
        if name == "MakeVector":
            return np.stack(parts, axis=1)
        return np.concatenate(parts, axis=1 + int(axis) % node.outputs[0].ndim)
    if name == "Dot" and all(x.ndim >= 2 for x in node.inputs):
        return _product(first, others[0])
    if name == "SolveTriangular" and not flags[0] and first.size == first.shape[-1] ** 2:
        return _solved(core, first, others[0])
    if name == "SolveTriangular" and not core.unit_diagonal:
        return _substituted(core, first, others[0])
    if name == "Solve" and core.assume_a == "gen" and core.b_ndim == 2:
        with suppress(np.linalg.LinAlgError):
            return np.linalg.solve(first, others[0])
    if name in MATRICES and getattr(core, "lower", True):
        with suppress(np.linalg.LinAlgError):
            return MATRICES[name](first)
    if name == "AllocDiag" and op is not core and not core.offset:
        return np.where(np.eye(first.shape[-1], dtype=bool), first[..., None], 0)
    if "IncSubtensor" in name and op is core and not any(flags[2:]):
        return _scattered(op, _spread(first, flags[0], size), others[0], flags[1], others[1:])
    return None if any(flags[1:]) else _rearranged(node, name, first, others)


def _rearranged(node: Apply, name: str, value: np.ndarray, others: list[Any]) -> Any:
    """Operations that move the numbers of their first input about."""
    op, size = node.op, len(value)
    if name in ("SpecifyShape", "ScalarFromTensor", "TensorFromScalar", "ViewOp"):
        return value if size > 1 else None  # One point is enough to check a shape.
    if isinstance(op, Blockwise):
        return None
    if name == "Reshape":
        return value.reshape(size, *value[0].reshape(others[0]).shape)
    if name == "Alloc":
        padding = (1,) * (len(others) + 1 - value.ndim)
        return np.broadcast_to(value.reshape(size, *padding, *value.shape[1:]), (size, *others))
    if name == "CumOp" and op.axis is not None:
        return (np.cumsum if op.mode == "add" else np.cumprod)(
            value, 1 + op.axis % (value.ndim - 1)
        )
    if name == "Subtensor":
        return value[(slice(None), *indices_from_subtensor(others, op.idx_list))]
    if name in ("AdvancedSubtensor1", "AdvancedSubtensor", "ExtractDiag"):
        where = _thunk(node)([np.arange(value[0].size).reshape(value.shape[1:]), *others])[0]
        return value.reshape(size, -1)[:, where.astype(int)]
    return None


def _scattered(op: Any, base: np.ndarray, value: Any, batched: bool, indices: list[Any]) -> Any:
    """`base[indices] += value`, or `= value`, at every point."""
    size, count = len(base), base[0].size
    listed = hasattr(op, "idx_list") and not type(op).__name__.endswith("1")
    index = indices_from_subtensor(indices, op.idx_list) if listed else indices
    where = np.asarray(np.arange(count).reshape(base.shape[1:])[tuple(index)])
    value = _spread(value, batched, size)
    value = value.reshape(size, *(1,) * (where.ndim + 1 - value.ndim), *value.shape[1:])
    value = np.broadcast_to(value, (size, *where.shape)).reshape(size, -1)
    found, where = base.reshape(size, count).copy(), where.ravel()
    if op.set_instead_of_inc:
        found[:, where] = value
    elif getattr(op, "ignore_duplicates", False) or len(np.unique(where)) == len(where):
        found[:, where] += value
    else:
        ones = np.ones(len(where), found.dtype), (np.arange(len(where)), where)
        found += value @ sparse.csc_array(ones, (len(where), count))
    return found.reshape(base.shape)


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A fixed matrix meets all the points in one matrix product, which is far faster than many."""
    if left.ndim == 2:
        return np.moveaxis(np.tensordot(right, left, (-2, 1)), -1, -2)
    return np.tensordot(left, right, 1) if right.ndim == 2 else left @ right


def _solved(op: Any, matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    columns = np.moveaxis(right, -op.b_ndim, 0)
    found = np.full(columns.shape, np.nan)
    with suppress(linalg.LinAlgError):
        found = linalg.solve_triangular(
            matrix.reshape(len(columns), -1),
            columns.reshape(len(columns), -1),
            lower=op.lower,
            unit_diagonal=op.unit_diagonal,
            check_finite=False,
        ).reshape(columns.shape)
    return np.moveaxis(found, 0, -op.b_ndim)


def _cholesky(matrices: np.ndarray) -> np.ndarray:
    """NumPy fails them all if one is not positive definite. Done by columns, that one is NaN."""
    with suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(matrices)
    lower = np.zeros(matrices.shape)
    for j in range(matrices.shape[-1]):
        column = matrices[..., j:, j] - (lower[..., j:, :j] @ lower[..., j, :j, None])[..., 0]
        lower[..., j:, j] = column / np.sqrt(column[..., :1])
    return lower


def _substituted(op: Any, matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A triangular solve with a matrix for each point, a row at a time."""
    right, size = right[..., None] if op.b_ndim == 1 else right, matrix.shape[-1]
    found = np.zeros(np.broadcast_shapes(matrix.shape[:-2], right.shape[:-2]) + right.shape[-2:])
    for i in range(size) if op.lower else reversed(range(size)):
        done = slice(i) if op.lower else slice(i + 1, size)
        known = np.einsum("...j,...jk->...k", matrix[..., i, done], found[..., done, :])
        found[..., i, :] = (right[..., i, :] - known) / matrix[..., i, i, None]
    return found[..., 0] if op.b_ndim == 1 else found


def _elementwise(op: Any, dtype: str, arguments: list[Any]) -> np.ndarray:
    if dtype == "float64":  # NumPy too would take the logarithm of an int8 in low precision.
        arguments = [np.asarray(x, dtype=float) for x in arguments]
    function = ELEMENTWISE.get(type(op).__name__)
    if function is None and (spec := getattr(op, "nfunc_spec", None)):
        module, _, name = spec[0].rpartition(".")
        function = getattr(import_module(module or "numpy"), name)
        if len(arguments) != spec[1]:
            return np.asarray(reduce(function, arguments))
    function = function or np.frompyfunc(op.impl, len(arguments), 1)
    found = np.asarray(function(*arguments))
    return found if found.dtype == dtype else found.astype(dtype)


EXACT = ("Cast", "Identity", "Second", "Clip", "Switch", "Neg", "Abs", "Maximum", "Minimum")
MATRICES: dict[str, Callable[..., Any]] = {
    "Cholesky": _cholesky,
    "Det": np.linalg.det,
    "MatrixIsPositiveDefinite": lambda x: np.linalg.eigvalsh(x)[..., 0] > 0,
    "MatrixInverse": lambda x: np.linalg.solve(x, np.eye(x.shape[-1])),
}
REDUCTIONS: dict[str, Callable[..., Any]] = {
    "Sum": np.sum,
    "Prod": np.prod,
    "All": np.all,
    "Any": np.any,
    "Max": np.max,
    "Min": np.min,
}
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Cast": lambda x: x,
    "Identity": lambda x: x,
    "Second": lambda x, y: np.broadcast_arrays(x, y)[1],
    "Clip": np.clip,
    "Reciprocal": lambda x: 1 / x,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Log1mexp": lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}
