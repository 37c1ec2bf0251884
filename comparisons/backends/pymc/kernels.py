"""The default targets' log densities, written out. From their models, Numba would take most of a
minute to compile them on first use; from here it takes a second or two.

Each fills in `slope` with the gradient at `x`, and `value[0]` with the log density. `p[0]` is its
constant, and the rest of `p` the target's parameters, one coordinate after another.
"""

from collections.abc import Callable
from functools import cache
from math import erfc, exp, log, log1p, pi, sqrt
from typing import Any

import numba
import numpy as np

from bayestwin.comparisons.backends.pymc.density import PyMCDensity
from bayestwin.comparisons.backends.pymc.native import DOUBLES, Native, require_same

Kernel = tuple[Callable[..., int], Any]


def normals(size: int, x: Any, slope: Any, value: Any, p: Any) -> int:
    value[0] = p[0]
    for i in range(size):
        mean, sd = p[2 * i + 1], p[2 * i + 2]
        z = (x[i] - mean) / sd
        value[0] -= z * z / 2
        slope[i] = -z / sd
    return 0


def normal_about_a_curve(size: int, x: Any, slope: Any, value: Any, p: Any) -> int:
    """x₀ ~ N(mean, 1), and x₁ ~ N(a + bz + cz², sd²) where z = x₀ − mean."""
    mean, a, b, c, sd = p[1], p[2], p[3], p[4], p[5]
    z = x[0] - mean
    residual = (x[1] - a - b * z - c * z * z) / sd
    value[0] = p[0] - (z * z + residual * residual) / 2
    slope[0], slope[1] = residual / sd * (b + 2 * c * z) - z, -residual / sd
    return 0


def normals_with_tails(size: int, x: Any, slope: Any, value: Any, p: Any) -> int:
    """log Φ(z) − x/ν. Far below, Φ underflows, and Φ/φ is taken from its series."""
    value[0] = p[0]
    for i in range(size):
        location, sd, nu = p[3 * i + 1], p[3 * i + 2], p[3 * i + 3]
        z = (x[i] - location) / sd - sd / nu
        log_phi = -z * z / 2 - log(2 * pi) / 2
        if z > -35:
            log_cdf = log(erfc(-z / sqrt(2)) / 2)
            hazard = exp(log_phi - log_cdf)
        else:
            hazard = -z - 1 / z + 2 / (z * z * z)
            log_cdf = log_phi - log(hazard)
        value[0] += log_cdf - x[i] / nu
        slope[i] = hazard / sd - 1 / nu
    return 0


def student_ts(size: int, x: Any, slope: Any, value: Any, p: Any) -> int:
    value[0] = p[0]
    for i in range(size):
        nu, location, scale = p[3 * i + 1], p[3 * i + 2], p[3 * i + 3]
        z = (x[i] - location) / scale
        value[0] -= (nu + 1) / 2 * log1p(z * z / nu)
        slope[i] = -(nu + 1) * z / (nu + z * z) / scale
    return 0


def betas(size: int, x: Any, slope: Any, value: Any, p: Any) -> int:
    """On the log-odds scale: ax − (a + b) log(1 + eˣ)."""
    value[0] = p[0]
    for i in range(size):
        a, b = p[2 * i + 1], p[2 * i + 2]
        value[0] += a * x[i] - (a + b) * (max(x[i], 0.0) + log1p(exp(-abs(x[i]))))
        slope[i] = a - (a + b) / (1 + exp(-x[i]))
    return 0


def dirichlet(size: int, x: Any, slope: Any, value: Any, p: Any) -> int:
    """Of three shares, which are the softmax of (x₀, x₁, −x₀ − x₁)."""
    last, total = -x[0] - x[1], p[1] + p[2] + p[3]
    top = max(x[0], x[1], last)
    log_sum = top + log(exp(x[0] - top) + exp(x[1] - top) + exp(last - top))
    value[0] = p[0] + p[1] * x[0] + p[2] * x[1] + p[3] * last - total * log_sum
    for i in range(size):
        slope[i] = p[i + 1] - p[3] - total * (exp(x[i] - log_sum) - exp(last - log_sum))
    return 0


def pairs_of_normals(size: int, x: Any, slope: Any, value: Any, p: Any) -> int:
    """Each coordinate has two weights, two means and two sds."""
    value[0] = p[0]
    for i in range(size):
        at = 6 * i + 1
        s, t = p[at + 4], p[at + 5]
        u, v = (x[i] - p[at + 2]) / s, (x[i] - p[at + 3]) / t
        first, second = log(p[at] / s) - u * u / 2, log(p[at + 1] / t) - v * v / 2
        value[0] += max(first, second) + log1p(exp(-abs(first - second)))
        share = 1 / (1 + exp(second - first))
        slope[i] = -share * u / s - (1 - share) * v / t
    return 0


def compile_kernel(kernel: Kernel, density: PyMCDensity) -> Native:
    """The constant is the one that makes it equal to the model's density at the start."""
    function, parameters = kernel
    native = Native(_compiled(function), np.append(0.0, parameters), len(density.start))
    own = native.evaluator()(density.start)[0]
    native.numbers[0] = density.unconstrained(density.start[None])[0] - own
    require_same(native, density, density.starts)
    return native


@cache
def _compiled(function: Callable[..., int]) -> Any:
    signature = numba.int64(numba.int64, DOUBLES, DOUBLES, DOUBLES, DOUBLES)
    return numba.cfunc(signature, cache=True, error_model="numpy")(function)
