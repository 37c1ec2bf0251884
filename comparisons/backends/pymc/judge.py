"""The judge of our density: a function that PyMC compiled from a copy of the model.

Our density is rebuilt in double precision, and run for many points at once by our own interpreter.
The judge shares none of that. It is `model.logp`, with PyMC's rewrites, run one point at a time by
PyTensor. It is compiled for PyTensor's Python machine, which needs no C compiler.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod

import numpy as np
import pymc as pm
import pytensor
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backends.precision import perturb
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.pymc import graphs
from bayestwin.comparisons.backends.pymc.copying import model_for_pymc, with_attributes
from bayestwin.comparisons.backends.pymc.interpreter import REFUSALS, Program
from bayestwin.comparisons.backends.pymc.programs import Programs
from bayestwin.comparisons.backends.pymc.state import interpreted, uncollected
from bayestwin.comparisons.backends.round_off import ROUND_OFF_MARGIN, allowance

# Two values are the same if they differ by this fraction, which no density check could see, or by
# no more than round-off allows.
SAME = 1e-9
# The round-off of constants is the same at every point, and one perturbation of them can cancel
# itself. So these many units of the last bit are tried in turn.
PERTURBATIONS = (2, 3, 5)


class Judge:
    """It gives each of the density's terms, and each of its variables on the user's scale."""

    def __init__(self, density: Density, programs: Programs) -> None:
        model = _with_matching_types(model_for_pymc(programs))
        self._names = [*density.term_names, *density.shapes]
        self._has_transform = [bool(model.rvs_to_transforms[model[k]]) for k in density.free]
        self._shapes = list(programs.graphs.position_shapes.values())
        own = [model.rvs_to_values[model[name]] for name in density.free]
        self._inputs = [graphs.blank(x) for x in own]
        precision = "float32" if any(map(graphs.is_single, own)) else "float64"
        with interpreted(), uncollected(), pytensor.config.change_flags(floatX=precision):
            terms = model.logp([model[n] for n in density.term_names], jacobian=False, sum=False)
            values = model.replace_rvs_by_values([model[name] for name in density.shapes])
            self._outputs = [*(term.sum() for term in terms), *values]
            self._function = model.compile_fn(
                self._outputs, inputs=own, point_fn=False, on_unused_input="ignore"
            )
        self._values = own

    @np.errstate(all="ignore")
    def differences(self, density: Density, positions: Array) -> list[str]:
        """The terms and variables to which `density` gives other values than PyMC does."""
        positions = positions.copy()
        for span, x in zip(density.spans.values(), self._inputs, strict=True):
            positions[:, span] = positions[:, span].astype(x.dtype)  # It may be single precision.
        points = density.values(positions, list(density.shapes))
        own = zip(density.spans.items(), self._has_transform, strict=True)
        rows = _side_by_side([positions[:, span] if t else points[name] for (name, span), t in own])
        shapes = [
            shape if has_transform else density.shapes[name]
            for name, shape, has_transform in zip(
                density.free, self._shapes, self._has_transform, strict=True
            )
        ]
        columns = [*density.terms(points).T, *points.values()]
        sizes = [x[0].size for x in columns]
        ours, owners = _side_by_side(columns), np.repeat(self._names, sizes)
        theirs = np.array([self._at(row, shapes, ours.shape[1]) for row in rows])
        # So far out that the log density has no digits, round-off can decide a comparison.
        largest = np.abs(np.nan_to_num(ours[:, : len(density.term_names)], posinf=0, neginf=0))
        has_digits = EPSILON * largest.max(1, keepdims=True) < 1
        # PyMC's result is no finer than its own type, whatever the perturbations measure.
        last_bit = np.repeat([_epsilon_of(x) for x in self._outputs], sizes) * np.abs(theirs)
        differs = ~_same(ours, theirs, ROUND_OFF_MARGIN * last_bit) & has_digits
        for units in PERTURBATIONS:
            if differs.any():
                allowed = allowance(_AsWritten(*self._graph, shapes, units), rows)
                differs &= ~_same(ours, theirs, allowed)
        return list(dict.fromkeys(owners[differs.any(axis=0)].tolist()))

    def _at(self, row: Array, shapes: Sequence[tuple[int, ...]], size: int) -> Array:
        """NaN where PyMC refuses the point."""
        parts = zip(_apart(row[None], shapes), self._inputs, strict=True)
        try:
            results = self._function(*(part.astype(x.dtype)[0, ...] for part, x in parts))
        except REFUSALS:
            return np.full(size, np.nan)
        return np.concatenate(results, axis=None, dtype=float)

    @cached_property
    def _graph(self) -> tuple[list[Variable], list[Variable]]:
        pairs = zip(self._values, self._inputs, strict=True)
        given = {x: graphs.labelled_like(y, x) for x, y in pairs}
        with interpreted():
            return graphs.as_tensors(graphs.substituted(self._outputs, given)), self._inputs


@dataclass(frozen=True)
class _AsWritten:
    """The judge's graph in our interpreter, which can perturb each result by so many `units` of its
    own type's last bit. Parts of the graph are in single precision, even where the model is not.
    It only measures the judge's round-off, so a fault in the interpreter cannot hide behind it."""

    outputs: Sequence[Variable]
    inputs: Sequence[Variable]
    shapes: Sequence[tuple[int, ...]]
    units: int
    is_perturbed: bool = False

    def log_density(self, rows: Array) -> Array:
        move = partial(_in_last_bits, self.units) if self.is_perturbed else None
        program = Program(self.outputs, self.inputs, plain=True, perturb=move)
        return _side_by_side(program(*_apart(rows, self.shapes)))

    @property
    def perturbed(self) -> _AsWritten:
        return replace(self, is_perturbed=True)


class _Cast(Transform):
    """A transform whose values are rounded to the type of their variable."""

    def __init__(self, inner: Transform, dtype: str) -> None:
        self._inner, self._dtype = inner, dtype
        self.name, self.ndim_supp = getattr(inner, "name", ""), inner.ndim_supp

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        return self._inner.forward(value, *inputs)

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        return pytensor.tensor.cast(self._inner.backward(value, *inputs), self._dtype)

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        return self._inner.log_jac_det(value, *inputs)


def _with_matching_types(model: pm.Model) -> pm.Model:
    """A bound in double precision can give a variable in single precision a value in double.
    PyMC 5 then fails to build the log density."""
    casts = {
        variable: _Cast(transform, variable.dtype)
        for variable, transform in model.rvs_to_transforms.items()
        if transform and variable.dtype != model.rvs_to_values[variable].dtype
    }
    return with_attributes(model, rvs_to_transforms={**model.rvs_to_transforms, **casts})


def _epsilon_of(output: Variable) -> float:
    return float(np.finfo(np.float32).eps) if graphs.is_single(output) else EPSILON


def _side_by_side(columns: Sequence[np.ndarray]) -> Array:
    return np.hstack([x.reshape(len(x), -1) for x in columns], dtype=float)


def _apart(rows: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    parts = np.split(rows, np.cumsum([prod(shape) for shape in shapes])[:-1], axis=1)
    return [x.reshape(len(x), *shape) for x, shape in zip(parts, shapes, strict=True)]


def _same(ours: Array, theirs: Array, allowed: Array | float) -> np.ndarray:
    is_close = np.abs(ours - theirs) <= SAME * (1 + np.abs(theirs)) + allowed
    # Where PyMC's has overflowed or is impossible, ours may only be extreme too. Single precision
    # underflows at a log density of about −87, and 1 − p at one of −16.
    are_extreme = ~np.isfinite(theirs) & ~(np.abs(ours) < 16)
    # The interpreter gives up on a log density whose terms cancel. See `rules.CANCELLED`.
    is_lost = np.isneginf(ours) & (~(np.abs(theirs) < 1e6) | (allowed > 1))
    return np.where(np.isfinite(theirs), is_close, are_extreme) | is_lost


def _in_last_bits(units: int, value: np.ndarray) -> np.ndarray:
    value = np.asarray(value)
    if value.dtype.kind != "f":
        return value
    return perturb(value, units * float(np.finfo(value.dtype).eps)).astype(value.dtype)
