"""Rules for running PyTensor's commonest operations at many points at once, in NumPy.

A value that differs between the points has an extra leading axis, and is called batched. The
interpreter checks each rule against PyTensor's own code for that operation.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from importlib import import_module
from typing import Any

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph import Apply, Op
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.subtensor import indices_from_subtensor
from scipy import linalg, sparse

from bayestwin.comparisons.backends.pymc.graphs import core_kind_of
from bayestwin.comparisons.backends.pymc.operations import thunk_of

# Densities subtract one log Γ from another. Past this size the difference is round-off, which would
# pass for a peak, so it is taken as unknown.
CANCELLED = 1e12
# NumPy is slow along so short a last axis, as a mixture has, unless that is not the last in memory.
NARROW = 6
Flags = Sequence[bool]
# From a node's arguments, which of them are batched, and the number of points: its batched output,
# a list if it has several, or None if the rule does not cover the case.
Rule = Callable[[list[Any], Flags, int], Any]


def rule_of(node: Apply) -> Rule | None:
    op = node.op
    core = op.core_op if isinstance(op, Blockwise) else op
    name = type(core).__name__
    if name == "Split" and op is core:
        return partial(_split, node)
    if len(node.outputs) > 1:
        return None
    if isinstance(op, Elemwise):
        function = elementwise(node)
        return lambda arguments, flags, size: function(*arguments)
    if isinstance(op, CheckAndRaise):
        failed = -np.inf if isinstance(op, CheckParameterValue) else np.nan
        return partial(_checked, failed, node.outputs[0].ndim)
    if isinstance(op, DimShuffle):
        return partial(_shuffled, op.new_order)
    if isinstance(op, CAReduce) and (reduction := REDUCTIONS.get(name)):
        axes = tuple(1 + i for i in (range(node.inputs[0].ndim) if op.axis is None else op.axis))
        return lambda arguments, flags, size: reduction(arguments[0], axes)
    if name in ("MakeVector", "Join") and op is core:
        return partial(_joined, node)
    if "IncSubtensor" in name and op is core:
        return partial(_scattered, op)
    if name == "Dot" and all(x.ndim >= 2 for x in node.inputs):
        return lambda arguments, flags, size: _product(*arguments)
    if name == "AllocDiag" and op is not core and not core.offset:
        return lambda arguments, flags, size: _diagonal(arguments[0])
    if name in ("SolveTriangular", "Solve", *MATRICES):
        return partial(_of_matrices, core)
    return partial(_rearranged, node, name)


def elementwise(node: Apply) -> Callable[..., np.ndarray]:
    """The function of an elementwise node. If it `has_own_memory`, that takes an `out`."""
    function, dtype = _function_of(node), np.dtype(node.outputs[0].type.dtype)
    is_double = dtype == np.float64

    may_be_narrow = isinstance(function, np.ufunc) and node.outputs[0].ndim > 1

    def result(*arguments: Any, **out: Any) -> np.ndarray:
        # NumPy too would take the logarithm of an int8 in low precision.
        given = [np.asarray(x, dtype) for x in arguments] if is_double else arguments
        if may_be_narrow and max(np.shape(x)[-1] for x in given) <= NARROW:
            out["order"] = "F"
        return np.asarray(function(*given, **out), dtype)

    if function is np.where:  # Its condition is best left as it is.
        return lambda condition, *choices: _chosen(
            condition, *(np.asarray(x, dtype) for x in choices)
        )
    return result


def has_own_memory(node: Apply) -> bool:
    """Whether its result is a new array of doubles, and so could be written into one instead."""
    if not isinstance(node.op, Elemwise) or [x.type.dtype for x in node.outputs] != ["float64"]:
        return False
    function = _function_of(node)
    return isinstance(function, np.ufunc) and "O" * function.nin + "->O" != function.types[0]


def may_cancel(node: Apply) -> bool:
    return type(getattr(node.op, "scalar_op", None)).__name__ == "GammaLn"


def without_cancelled(value: np.ndarray) -> np.ndarray:
    return np.where((value > CANCELLED) & (value < np.inf), np.nan, value)


def rounds(node: Apply) -> bool:
    """Whether an operation's result has round-off of its own. That of a matrix product matters
    when it is then factorised, as L Lᵀ is in a normal that was given by its Cholesky factor."""
    name = core_kind_of(node)
    if not isinstance(node.op, Elemwise):
        return name == "Dot"
    if name == "Cast":
        return (node.inputs[0].dtype, node.outputs[0].dtype) == ("float64", "float32")
    return name not in EXACT


def spread(value: Any, batched: bool, size: int) -> np.ndarray:
    return value if batched else np.broadcast_to(value, (size, *np.shape(value)))


def draw(
    op: Op, arguments: list[Any], flags: Flags, size: int, rng: np.random.Generator | None
) -> np.ndarray:
    _, shape, *given = arguments
    parameters = [spread(x, flag, size) for x, flag in zip(given, flags[2:], strict=True)]
    shape = shape if shape is None else tuple(shape[0] if flags[1] else shape)
    if op.name == "wishart":  # PyMC 5 draws it for one set of parameters at a time.
        return np.array([op.rng_fn(rng, *row, shape) for row in zip(*parameters, strict=True)])
    return np.asarray(op.rng_fn(rng, *parameters, shape if shape is None else (size, *shape)))


def _split(node: Apply, arguments: list[Any], flags: Flags, size: int) -> Any:
    if any(flags[1:]):
        return None
    axis = 1 + int(getattr(node.op, "axis", arguments[1])) % node.outputs[0].ndim
    return np.split(arguments[0], np.cumsum(arguments[-1])[:-1], axis)


def _checked(failed: float, ndim: int, arguments: list[Any], flags: Flags, size: int) -> Any:
    value, valid = spread(arguments[0], flags[0], size), reduce(np.logical_and, arguments[1:])
    valid = np.asarray(valid)
    return (
        value if valid.all() else np.where(valid.reshape(valid.shape + (1,) * ndim), value, failed)
    )


def _shuffled(new_order: Sequence[Any], arguments: list[Any], flags: Flags, size: int) -> Any:
    value, order = arguments[0], [1 + axis for axis in new_order if axis != "x"]
    order += [axis for axis in range(1, value.ndim) if axis not in order]
    lengths = [1 if axis == "x" else value.shape[1 + axis] for axis in new_order]
    return value.transpose(0, *order).reshape(size, *lengths)


def _joined(node: Apply, arguments: list[Any], flags: Flags, size: int) -> Any:
    parts = [spread(x, flag, size) for x, flag in zip(arguments, flags, strict=True)]
    if type(node.op).__name__ == "MakeVector":
        return np.stack(parts, axis=1)
    # PyTensor 2 passes the axis of a join as its first input.
    axis, parts = (node.op.axis, parts) if hasattr(node.op, "axis") else (arguments[0], parts[1:])
    return np.concatenate(parts, axis=1 + int(axis) % node.outputs[0].ndim)


def _diagonal(values: np.ndarray) -> np.ndarray:
    return np.where(np.eye(values.shape[-1], dtype=bool), values[..., None], 0)


def _of_matrices(op: Op, arguments: list[Any], flags: Flags, size: int) -> Any:
    name, matrix = type(op).__name__, arguments[0]
    if name == "SolveTriangular" and not flags[0] and matrix.size == matrix.shape[-1] ** 2:
        return _solved(op, *arguments)
    if name == "SolveTriangular" and not op.unit_diagonal:
        return _substituted(op, *arguments)
    with suppress(np.linalg.LinAlgError):
        if name == "Solve" and op.assume_a == "gen" and op.b_ndim == 2:
            return np.linalg.solve(*arguments)
        if name in MATRICES and getattr(op, "lower", True):
            return MATRICES[name](matrix)
    return None


def _rearranged(node: Apply, name: str, arguments: list[Any], flags: Flags, size: int) -> Any:
    """Operations that move the numbers of their first input about."""
    op, (value, *others) = node.op, arguments
    if any(flags[1:]):
        return None
    if name in ("ScalarFromTensor", "TensorFromScalar", "ViewOp"):
        return value
    if name == "SpecifyShape":
        pairs = zip(others, value.shape[1:], strict=True)
        return (
            value if all(wanted is None or wanted == length for wanted, length in pairs) else None
        )
    if isinstance(op, Blockwise):
        return None
    if name == "SplineWrapper":  # The density of pm.Interpolated.
        return np.asarray(op.spline(value), float)
    if name == "Reshape":
        return value.reshape(size, *value[0].reshape(others[0]).shape)
    if name == "Alloc" and value.shape[1:] == tuple(others):
        return value
    if name == "Alloc":
        padding = (1,) * (len(others) + 1 - value.ndim)
        return np.broadcast_to(value.reshape(size, *padding, *value.shape[1:]), (size, *others))
    if name == "CumOp" and op.axis is not None:
        return (np.cumsum if op.mode == "add" else np.cumprod)(
            value, 1 + op.axis % (value.ndim - 1)
        )
    if name == "Subtensor":
        return value[(slice(None), *indices_from_subtensor(others, op.idx_list))]
    if name == "AdvancedSubtensor1":
        return value.take(others[0], axis=1)
    if name in ("AdvancedSubtensor", "ExtractDiag"):
        where = thunk_of(node)([np.arange(value[0].size).reshape(value.shape[1:]), *others])[0]
        return value.reshape(size, -1)[:, where.astype(int)]
    return None


def _scattered(op: Op, arguments: list[Any], flags: Flags, size: int) -> Any:
    """`base[indices] += value`, or `= value`, at every point."""
    if any(flags[2:]):
        return None
    base, (value, *indices) = spread(arguments[0], flags[0], size), arguments[1:]
    count = base[0].size
    listed = hasattr(op, "idx_list") and not type(op).__name__.endswith("1")
    index = indices_from_subtensor(indices, op.idx_list) if listed else indices
    where = np.asarray(np.arange(count).reshape(base.shape[1:])[tuple(index)])
    value = spread(value, flags[1], size)
    value = value.reshape(size, *(1,) * (where.ndim + 1 - value.ndim), *value.shape[1:])
    value = np.broadcast_to(value, (size, *where.shape)).reshape(size, -1)
    updated, where = base.reshape(size, count).copy(), where.ravel()
    if op.set_instead_of_inc:
        updated[:, where] = value
    elif getattr(op, "ignore_duplicates", False) or len(np.unique(where)) == len(where):
        updated[:, where] += value
    else:
        ones = np.ones(len(where), updated.dtype), (np.arange(len(where)), where)
        updated += value @ sparse.csc_array(ones, (len(where), count))
    return updated.reshape(base.shape)


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A fixed matrix meets all the points in one matrix product, which is far faster than many."""
    if left.ndim == 2:
        return np.moveaxis(np.tensordot(right, left, (-2, 1)), -1, -2)
    return np.tensordot(left, right, 1) if right.ndim == 2 else left @ right


def _solved(op: Op, matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    columns = np.moveaxis(right, -op.b_ndim, 0)
    solution = np.full(columns.shape, np.nan)
    with suppress(linalg.LinAlgError):
        solution = linalg.solve_triangular(
            matrix.reshape(len(columns), -1),
            columns.reshape(len(columns), -1),
            lower=op.lower,
            unit_diagonal=op.unit_diagonal,
            check_finite=False,
        ).reshape(columns.shape)
    return np.moveaxis(solution, 0, -op.b_ndim)


def _cholesky(matrices: np.ndarray) -> np.ndarray:
    """NumPy fails them all if one is not positive definite. Done by columns, that one is NaN."""
    with suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(matrices)
    lower = np.zeros(matrices.shape)
    for j in range(matrices.shape[-1]):
        column = matrices[..., j:, j] - (lower[..., j:, :j] @ lower[..., j, :j, None])[..., 0]
        lower[..., j:, j] = column / np.sqrt(column[..., :1])
    return lower


def _substituted(op: Op, matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A triangular solve with a matrix for each point, a row at a time."""
    right, size = right[..., None] if op.b_ndim == 1 else right, matrix.shape[-1]
    solution = np.zeros(np.broadcast_shapes(matrix.shape[:-2], right.shape[:-2]) + right.shape[-2:])
    for i in range(size) if op.lower else reversed(range(size)):
        done = slice(i) if op.lower else slice(i + 1, size)
        known = np.einsum("...j,...jk->...k", matrix[..., i, done], solution[..., done, :])
        solution[..., i, :] = (right[..., i, :] - known) / matrix[..., i, i, None]
    return solution[..., 0] if op.b_ndim == 1 else solution


def _function_of(node: Apply) -> Callable[..., Any]:
    op, count = node.op.scalar_op, len(node.inputs)
    if function := ELEMENTWISE.get(type(op).__name__):
        return function
    if not (spec := getattr(op, "nfunc_spec", None)):
        return np.frompyfunc(op.impl, count, 1)
    module, _, name = spec[0].rpartition(".")
    own = getattr(import_module(module or "numpy"), name)
    return own if count == spec[1] else lambda *arguments: reduce(own, arguments)


def _chosen(condition: Any, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Most of a density's conditions go the same way at every point."""
    condition = np.asarray(condition)
    if (is_first := condition.all()) or not condition.any():
        chosen, shape = first if is_first else second, np.broadcast(condition, first, second).shape
        return chosen if chosen.shape == shape else np.broadcast_to(chosen, shape)
    return np.where(condition, first, second)


EXACT = ("Identity", "Second", "Clip", "Switch", "Neg", "Abs", "Maximum", "Minimum")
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
    "Second": lambda x, y: np.broadcast_to(y, np.broadcast(x, y).shape),
    "Clip": lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    "Reciprocal": lambda x: 1 / x,
    "Softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "Log1mexp": lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}
