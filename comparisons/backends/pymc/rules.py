"""Rules for running PyTensor's commonest operations at many points at once, in NumPy.

A value that differs between the points has an extra leading axis, and is called batched. The
interpreter checks each rule against PyTensor's own code for that operation.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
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

from bayestwin.comparisons.backends.pymc.operations import thunk_of

# Densities subtract one log Γ from another. Past this size the difference is round-off, which would
# pass for a peak, so it is taken as unknown.
CANCELLED = 1e12
Flags = Sequence[bool]


def by_rule(node: Apply, arguments: list[Any], flags: Flags, size: int) -> list[Any] | None:
    """The batched outputs, or None if there is no rule. `flags` say which arguments are batched."""
    op = node.op
    if type(op).__name__ == "Split" and not any(flags[1:]):
        axis = 1 + int(getattr(op, "axis", arguments[1])) % node.outputs[0].ndim
        return np.split(arguments[0], np.cumsum(arguments[-1])[:-1], axis)
    output = _batched(node, arguments, flags, size)
    return None if output is None else [output]


def without_cancelled(node: Apply, value: Any) -> Any:
    if type(getattr(node.op, "scalar_op", None)).__name__ == "GammaLn":
        return np.where((value > CANCELLED) & (value < np.inf), np.nan, value)
    return value


def rounds(node: Apply) -> bool:
    """Whether an operation's result has round-off of its own."""
    if not isinstance(node.op, Elemwise):
        return False
    name = type(node.op.scalar_op).__name__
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


def _batched(node: Apply, arguments: list[Any], flags: Flags, size: int) -> Any:
    """The one output for all the points together, or None if there is no rule."""
    op, first, others = node.op, arguments[0], arguments[1:]
    if len(node.outputs) > 1:
        return None
    if isinstance(op, Elemwise):
        return _elementwise(op.scalar_op, node.outputs[0].type.dtype, arguments)
    if isinstance(op, CheckAndRaise):
        valid = np.asarray(reduce(np.logical_and, others))
        if valid.all():
            return spread(first, flags[0], size)
        valid = valid.reshape(valid.shape + (1,) * node.outputs[0].ndim)
        failed = -np.inf if isinstance(op, CheckParameterValue) else np.nan
        return np.where(valid, spread(first, flags[0], size), failed)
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
    if name in ("MakeVector", "Join") and op is core:
        # PyTensor 2 passes the axis of a join as its first input.
        axis, skip = (op.axis, 0) if hasattr(op, "axis") else (first, int(name == "Join"))
        parts = [spread(x, flag, size) for x, flag in zip(arguments, flags, strict=True)][skip:]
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
        return _scattered(op, spread(first, flags[0], size), others[0], flags[1], others[1:])
    return None if any(flags[1:]) else _rearranged(node, name, first, others)


def _rearranged(node: Apply, name: str, value: np.ndarray, others: list[Any]) -> Any:
    """Operations that move the numbers of their first input about."""
    op, size = node.op, len(value)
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
        where = thunk_of(node)([np.arange(value[0].size).reshape(value.shape[1:]), *others])[0]
        return value.reshape(size, -1)[:, where.astype(int)]
    return None


def _scattered(op: Op, base: np.ndarray, value: Any, batched: bool, indices: list[Any]) -> Any:
    """`base[indices] += value`, or `= value`, at every point."""
    size, count = len(base), base[0].size
    listed = hasattr(op, "idx_list") and not type(op).__name__.endswith("1")
    index = indices_from_subtensor(indices, op.idx_list) if listed else indices
    where = np.asarray(np.arange(count).reshape(base.shape[1:])[tuple(index)])
    value = spread(value, batched, size)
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


def _elementwise(op: Op, dtype: str, arguments: list[Any]) -> np.ndarray:
    if dtype == "float64":  # NumPy too would take the logarithm of an int8 in low precision.
        arguments = [np.asarray(x, dtype=float) for x in arguments]
    function = ELEMENTWISE.get(type(op).__name__)
    if function is None and (spec := getattr(op, "nfunc_spec", None)):
        module, _, name = spec[0].rpartition(".")
        function = getattr(import_module(module or "numpy"), name)
        if len(arguments) != spec[1]:
            return np.asarray(reduce(function, arguments))
    function = function or np.frompyfunc(op.impl, len(arguments), 1)
    result = np.asarray(function(*arguments))
    return result if result.dtype == dtype else result.astype(dtype)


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
    "Second": lambda x, y: np.broadcast_arrays(x, y)[1],
    "Clip": lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    "Reciprocal": lambda x: 1 / x,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Log1mexp": lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}
