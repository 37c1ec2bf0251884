"""A compiled density as two Python functions, for samplers that call it millions of times."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backend.kernels import Kernel, compile_kernel
from bayestwin.comparisons.backend.model import ModelDensity
from bayestwin.comparisons.backend.native import compile_density

Function = Callable[[Array], Any]


class Functions:
    """`logp` and `grad` take one position, and `logps` and `grads` one in each row. Nothing checks
    their shape. A model that Numba cannot compile is interpreted."""

    def __init__(self, density: ModelDensity, kernel: Kernel | None = None) -> None:
        self.logps: Function = density.unconstrained
        self.grads: Function = density.gradient
        self.logp: Function = lambda x: float(self.logps(x[None])[0])
        self.grad: Function = lambda x: self.grads(x[None])[0]
        try:
            self.native = native = (
                compile_kernel(kernel, density) if kernel else compile_density(density)
            )
        except RuntimeError:
            return
        at = native.function.address, native.numbers.ctypes.data
        self.logp, self.grad, self.logps, self.grads = (
            partial(function, *at) for function in (_logp, _grad, _logps, _grads)
        )
        self.logp(density.start), self.grad(density.start)


@numba.extending.intrinsic
def _call(_: Any, function: Any, size: Any, x: Any, slope: Any, value: Any, numbers: Any) -> Any:
    """Call a `Native` function by its address. Code that held the function could not be cached."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in arguments[1:]])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return numba.int64(function, size, x, slope, value, numbers), generate


@numba.njit(cache=True)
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


@numba.njit(cache=True)
def _logp(function: int, numbers: int, x: Array) -> float:
    return _evaluate(function, numbers, x)[-1]


@numba.njit(cache=True)
def _grad(function: int, numbers: int, x: Array) -> Array:
    return _evaluate(function, numbers, x)[: len(x)]


@numba.njit(cache=True)
def _logps(function: int, numbers: int, rows: Array) -> Array:
    found = np.empty(len(rows))
    for i in range(len(rows)):
        found[i] = _evaluate(function, numbers, rows[i])[-1]
    return found


@numba.njit(cache=True)
def _grads(function: int, numbers: int, rows: Array) -> Array:
    found = np.empty(rows.shape)
    for i in range(len(rows)):
        work = _evaluate(function, numbers, rows[i])
        for j in range(rows.shape[1]):
            found[i, j] = work[j]
    return found
