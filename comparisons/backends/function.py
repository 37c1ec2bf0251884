"""A model given as a plain Python function that returns its log density."""

from __future__ import annotations

import copy
import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from math import prod
from numbers import Integral
from typing import Any

import numpy as np
from scipy import special

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backends.capabilities import PointFunctions
from bayestwin.comparisons.backends.coordinates import jittered
from bayestwin.comparisons.backends.deadline import require_time
from bayestwin.comparisons.backends.precision import perturb
from bayestwin.comparisons.backends.protocol import USERS_CALL, Density, Values, impossible_if_nan
from bayestwin.comparisons.backends.structure import Structure

# Central differences are most accurate at about this step, relative to a position's size.
STEP = EPSILON ** (1 / 3)
TERM = "the log density"


class FunctionDensity(Density):
    """Bounded numbers are made unconstrained as PyMC does it: by a logarithm, or by log odds."""

    def __init__(
        self,
        logp: Callable[..., Any],
        shapes: Mapping[str, tuple[int, ...]],
        lows: Array,
        highs: Array,
    ) -> None:
        self.model, self.shapes, self._logp = self, shapes, logp
        self._lows, self._highs = lows, highs
        edges = np.cumsum([0, *map(prod, shapes.values())]).tolist()
        self.spans = {name: slice(*edges[i : i + 2]) for i, name in enumerate(shapes)}
        self.start, self.integers, self.term_names = np.zeros(edges[-1]), [], [TERM]
        self.structure, self._is_perturbed = Structure(self), False
        self._above, self._below = np.isfinite(lows), np.isfinite(highs)
        self.epsilon = float(np.finfo(self._first_result()).eps)

    def __repr__(self) -> str:
        with suppress(OSError, TypeError):
            return textwrap.dedent(inspect.getsource(self._logp))
        return f"A log density of {', '.join(self.free)}"

    @np.errstate(all="ignore")
    def values(self, positions: Array, names: Sequence[str] | None = None) -> dict[str, Array]:
        low, high = self._lows, self._highs
        flat = np.select(
            [self._above & self._below, self._above, self._below],
            [
                low + (high - low) * special.expit(positions),
                low + np.exp(positions),
                high - np.exp(positions),
            ],
            positions,
        )
        return {
            name: flat[:, self.spans[name]].reshape(len(flat), *self.shapes[name])
            for name in (self.free if names is None else names)
        }

    @np.errstate(all="ignore")
    def positions(self, points: Values, slack: float = 0.0) -> Array:
        flat = np.hstack([points[k].reshape(-1, prod(self.shapes[k])) for k in self.free])
        over, under = np.log(flat - self._lows), np.log(self._highs - flat)
        choices = [self._above & self._below, self._above, self._below]
        positions = np.select(choices, [over - under, over, under], flat)
        return np.where(np.isfinite(positions), positions, np.nan)

    @np.errstate(all="ignore")
    def jacobians(self, positions: Array) -> Array:
        slope = special.log_expit(positions) + special.log_expit(-positions)
        each = np.select(
            [self._above & self._below, self._above | self._below],
            [np.log(self._highs - self._lows) + slope, positions],
        )
        return np.column_stack([each[:, span].sum(axis=1) for span in self.spans.values()])

    def transform(self, name: str) -> str:
        return "interval" * bool((self._above | self._below)[self.spans[name]].any())

    @np.errstate(all="ignore")
    def terms(self, points: Values) -> Array:
        """The function is never called outside its bounds."""
        inside = np.asarray(np.isfinite(self.positions(points)).all(axis=1))
        if self._is_perturbed:
            points = {name: perturb(x, self.epsilon) for name, x in points.items()}
            inside &= np.isfinite(self.positions(points)).all(axis=1)
        log_densities = np.full(len(inside), -np.inf)
        for row in np.flatnonzero(inside):
            require_time()
            log_densities[row] = self._at({name: points[name][row].copy() for name in self.free})
        if self._is_perturbed:
            log_densities = perturb(log_densities, self.epsilon)
        return impossible_if_nan(log_densities)[:, None]

    @cached_property
    def perturbed(self) -> FunctionDensity:
        """Nothing inside the function can be reached, so its arguments and its result are moved.
        That changes which way each of its steps rounds."""
        other = copy.copy(self)
        other._is_perturbed, other.structure = True, Structure(other)
        return other

    @property
    def cost(self) -> float:
        return USERS_CALL + len(self.start)

    def point_functions(self) -> PointFunctions:
        """With a gradient by central differences, which is good enough to guide a sampler."""

        def grads(rows: Array) -> Array:
            steps = (STEP * (1 + np.abs(rows)))[:, None] * np.eye(rows.shape[1])
            ahead, behind = (
                self.log_density(np.concatenate(rows[:, None] + each)) for each in (steps, -steps)
            )
            return (ahead - behind).reshape(rows.shape) / (2 * steps.sum(axis=1))

        return PointFunctions.of_rows(self.log_density, grads)

    def _at(self, point: Mapping[str, Any]) -> float:
        try:
            return float(np.asarray(self._logp(**point)).item())
        except (ArithmeticError, ValueError):  # As math.log and a Cholesky factorisation refuse.
            return -np.inf
        except Exception as error:
            raise _raised(error, point) from error

    def _first_result(self) -> np.dtype:
        """The floating-point type that the function returns. Raises ValueError if it never gives
        one number, at the start or at a few points about it."""
        positions = np.vstack([self.start, jittered(self, 16, np.random.default_rng(0))])
        points, errors = self.values(positions), []
        for row in range(len(positions)):
            point = {name: points[name][row].copy() for name in self.free}
            try:
                with np.errstate(all="ignore"):
                    result = np.asarray(self._logp(**point))
            except Exception as error:
                errors.append(_raised(error, point))
                continue
            if result.size != 1 or result.dtype.kind not in "fi":
                raise ValueError(
                    f"logp must return one real number, but it returned an array of shape "
                    f"{result.shape} and type {result.dtype}. Return the sum of its terms."
                )
            return np.dtype(np.float32 if result.dtype == np.float32 else float)
        raise errors[0]


def from_function(
    logp: Callable[..., Any],
    shapes: Mapping[str, Any],
    bounds: Mapping[str, tuple[Any, Any]] | None = None,
) -> FunctionDensity:
    """A model from its log density, which can go wherever a PyMC model can.

    Args:
        logp: Takes each variable as a keyword, at one point, and returns log p(θ, y). It is
            written on the variables' own scale, with no Jacobian. It must give the same value each
            time, so do not change the data that it reads while the model is in use.
        shapes: The shape of each variable, such as {"w": (5,), "s": ()}. All are continuous.
        bounds: The lowest and highest value of some variables, such as {"s": (0, np.inf)}. Each
            may be a number, an array of the variable's shape, or None for no bound.

    Raises:
        ValueError: If the arguments do not fit together, or `logp` raises or gives no number.
    """
    if not callable(logp):
        raise ValueError(f"logp is a {type(logp).__name__}: give a function of the variables.")
    if not isinstance(shapes, Mapping) or not shapes:
        raise ValueError('shapes must be a dict of the variables, such as {"w": (5,), "s": ()}.')
    sizes = {name: _shape(name, shape) for name, shape in shapes.items()}
    bounds = {} if bounds is None else bounds
    if not isinstance(bounds, Mapping) or not bounds.keys() <= sizes.keys():
        raise ValueError(
            f'bounds must be a dict such as {{"s": (0, np.inf)}}, with keys from: '
            f"{', '.join(sizes)}."
        )
    limits = [_limits(name, shape, bounds.get(name, (None, None))) for name, shape in sizes.items()]
    return FunctionDensity(logp, sizes, *np.hstack(limits))


def _shape(name: Any, shape: Any) -> tuple[int, ...]:
    lengths = (shape,) if isinstance(shape, Integral) else shape
    is_shape = isinstance(lengths, tuple | list) and all(
        isinstance(length, Integral) and int(length) > 0 for length in lengths
    )
    if not (isinstance(name, str) and is_shape):
        raise ValueError(
            f"shapes has {name!r}: {shape!r}. Give each variable's name and its shape, which is () "
            "for one number and (5,) for five."
        )
    return tuple(map(int, lengths))


def _limits(name: str, shape: tuple[int, ...], given: Any) -> Array:
    """The lowest and highest value of each number, as two rows."""
    with suppress(TypeError, ValueError):
        low, high = given
        ends = -np.inf if low is None else low, np.inf if high is None else high
        limits = np.array([np.broadcast_to(end, shape).ravel() for end in ends], float)
        if (limits[0] < limits[1]).all():
            return limits
    raise ValueError(
        f"The bounds of {name!r} are {given!r}. Give a pair (low, high) with low below high, each "
        f"a number, None, or an array of shape {shape}."
    )


def _raised(error: Exception, point: Mapping[str, Any]) -> ValueError:
    where = ", ".join(f"{name} = {np.round(x, 4)}" for name, x in point.items())
    return ValueError(
        f"logp raised {type(error).__name__} ({error}) at {where}. It must take each variable as a "
        "keyword, and return a number, or -np.inf, at every point within the bounds."
    )
