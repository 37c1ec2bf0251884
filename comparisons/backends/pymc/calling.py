"""A compiled density as Python functions, for samplers and integrals that call it millions of
times."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import Evaluator, PointFunctions
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.pymc.interpreter import Program
from bayestwin.comparisons.backends.pymc.native import compile_density, require_same
from bayestwin.comparisons.backends.pymc.state import THREADS


def point_functions(density: Density, program: Program) -> PointFunctions:
    """Raises RuntimeError if Numba cannot compile the model."""
    native = compile_density(density, program)
    at = native.function.address, native.numbers.ctypes.data
    functions: list[Any] = [partial(function, *at) for function in (_logp, _grad, _logps, _grads)]
    for function in functions:
        function.native = native  # It owns what the addresses point to.
    functions[0](density.start), functions[1](density.start)
    return PointFunctions(*functions)


def threaded(density: Density, program: Program, tested_at: Array) -> Evaluator:
    """Raises RuntimeError if Numba cannot compile the model, or compiles it wrongly."""
    loops = density.structure.has_loops
    native = compile_density(density, program, with_gradient=not loops)
    require_same(native, density, tested_at)

    def evaluate(positions: Array) -> tuple[Array, Array]:
        run = partial(_both, native.function.address, native.numbers.ctypes.data)
        parts = np.array_split(np.ascontiguousarray(positions), 4 * THREADS)
        with ThreadPoolExecutor(THREADS) as pool:
            results = np.concatenate(list(pool.map(run, parts)))
        return results[:, -1], results[:, :-1]

    return Evaluator(evaluate, not loops, program.cost_in_bulk)


@numba.extending.intrinsic
def _call(_: Any, function: Any, size: Any, x: Any, slope: Any, value: Any, numbers: Any) -> Any:
    """Call a `Native` function by its address. Code that held the function could not be cached."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in arguments[1:]])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return numba.int64(function, size, x, slope, value, numbers), generate


def _compiled(function: Any) -> Any:
    """Numba refuses to cache where neither the install nor the home folder can be written to."""
    try:
        return numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:
        return numba.njit(nogil=True)(function)


@_compiled
def _evaluate(function: int, numbers: int, x: Array) -> Array:
    """The gradient, the position and the log density, end to end."""
    size = len(x)
    work = np.empty(2 * size + 1)
    for i in range(size):
        work[i], work[size + i] = np.nan, x[i]
    work[-1], at = np.nan, np.int64(work.ctypes.data)
    _call(function, size, at + 8 * size, at, at + 16 * size, numbers)  # type: ignore[call-arg]
    if np.isnan(work[-1]):
        work[-1] = -np.inf
    return work


@_compiled
def _logp(function: int, numbers: int, x: Array) -> float:
    return _evaluate(function, numbers, x)[-1]


@_compiled
def _grad(function: int, numbers: int, x: Array) -> Array:
    return _evaluate(function, numbers, x)[: len(x)]


@_compiled
def _logps(function: int, numbers: int, rows: Array) -> Array:
    log_densities = np.empty(len(rows))
    for i in range(len(rows)):
        log_densities[i] = _evaluate(function, numbers, rows[i])[-1]
    return log_densities


@_compiled
def _grads(function: int, numbers: int, rows: Array) -> Array:
    slopes = np.empty(rows.shape)
    for i in range(len(rows)):
        work = _evaluate(function, numbers, rows[i])
        for j in range(rows.shape[1]):
            slopes[i, j] = work[j]
    return slopes


@_compiled
def _both(function: int, numbers: int, rows: Array) -> Array:
    """Each row's gradient, followed by its log density."""
    size = rows.shape[1]
    results = np.empty((len(rows), size + 1))
    for i in range(len(rows)):
        work = _evaluate(function, numbers, rows[i])
        for j in range(size):
            results[i, j] = work[j]
        results[i, size] = work[-1]
    return results
