"""PyMC's own log density, against which ours is checked.

Ours is rebuilt in double precision and run by our own rules for many points at once. This is
`model.logp` as PyMC builds it, run one point at a time by PyTensor's own code for each operation.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor
from pymc.logprob.transforms import Transform

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.precision import disturbed
from bayestwin.comparisons.backends.pymc import graphs
from bayestwin.comparisons.backends.pymc.interpreter import Program
from bayestwin.comparisons.backends.pymc.state import interpreted, uncollected

if TYPE_CHECKING:
    from bayestwin.comparisons.backends.pymc.density import PyMCDensity

# Two values are the same if they differ by this fraction, which no density check could see, or by
# this many times what one disturbance of every result in its last bits does to PyMC's.
SAME, ROUND_OFF_MARGIN = 1e-9, 100
# The sizes of those disturbances, in units of round-off.
SHAKES = (2, 3, 5)


class Reference:
    def __init__(self, density: PyMCDensity) -> None:
        model, self._snapshot = _with_matching_types(density.model), density.snapshot
        self._shaken_programs: dict[int, Program] = {}
        self._variables = list(density.shapes)
        own = [model.rvs_to_values[model[name]] for name in density.free]
        self._inputs = [graphs.blank(x) for x in own]
        precision = "float32" if any(map(graphs.is_single, own)) else "float64"
        with interpreted(), uncollected(), pytensor.config.change_flags(floatX=precision):
            terms = model.logp([model[n] for n in density.term_names], jacobian=False, sum=False)
            values = model.replace_rvs_by_values([model[name] for name in self._variables])
            given = {x: graphs.labelled_like(y, x) for x, y in zip(own, self._inputs, strict=True)}
            outputs = graphs.as_tensors(graphs.substituted([*terms, *values], given))
        self._outputs = [x.sum() for x in outputs[: len(terms)]] + outputs[len(terms) :]
        self._program = Program(self._outputs, self._inputs, self._snapshot, plain=True)

    @np.errstate(all="ignore")
    def differences(self, density: PyMCDensity, positions: Array) -> list[str]:
        """The terms and variables that `density` gives other values than PyMC does."""
        positions = positions.copy()
        for span, x in zip(density.spans.values(), self._inputs, strict=True):
            positions[:, span] = positions[:, span].astype(x.dtype)  # It may be single precision.
        points = density.values(positions, self._variables)
        ours = [*density.terms(points).T, *points.values()]
        inputs = [
            positions[:, span].reshape(len(positions), *density.graphs.position_shapes[name])
            if density.model.rvs_to_transforms[density.model[name]]
            else points[name]
            for name, span in density.spans.items()
        ]
        theirs = [x.astype(float) for x in self._program(*inputs)]
        names = [*density.term_names, *self._variables]
        differing = [i for i in range(len(names)) if not _same(ours[i], theirs[i], 0.0)]
        # The round-off of constants is the same at every point, and one shake can cancel itself.
        for units in SHAKES:
            shaken = self._shaken(units)(*inputs) if differing else []
            differing = [
                i
                for i in differing
                if not _same(
                    ours[i], theirs[i], ROUND_OFF_MARGIN * self._round_off(theirs[i], shaken[i])
                )
            ]
        return [names[i] for i in differing]

    def _shaken(self, units: int) -> Program:
        if units not in self._shaken_programs:
            shake = partial(_shake, units)
            self._shaken_programs[units] = Program(
                self._outputs, self._inputs, self._snapshot, True, shake
            )
        return self._shaken_programs[units]

    @staticmethod
    def _round_off(value: Array, moved: Array) -> Array:
        """One disturbance may happen to cancel, so no point is allowed less than is usual. Nor
        is it allowed less than its last bit: a large float is whole, and so is not disturbed."""
        change = np.where(np.isfinite(value), np.nan_to_num(np.abs(moved - value), nan=np.inf), 0)
        size = 1 + np.nan_to_num(np.abs(value), posinf=0)
        usual = (change / size)[np.isfinite(change) & np.isfinite(value)]
        last_bit = np.finfo(moved.dtype).eps if moved.dtype.kind == "f" else 0
        return np.maximum(change, size * max(np.median(usual) if usual.size else 0, last_bit))


class _Cast(Transform):
    """A transform whose values are rounded to the type of their variable."""

    def __init__(self, inner: Transform, dtype: str) -> None:
        self._inner, self._dtype = inner, dtype
        self.name, self.ndim_supp = getattr(inner, "name", ""), inner.ndim_supp

    def forward(self, value: Any, *inputs: Any) -> Any:
        return self._inner.forward(value, *inputs)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pytensor.tensor.cast(self._inner.backward(value, *inputs), self._dtype)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self._inner.log_jac_det(value, *inputs)


def _with_matching_types(model: pm.Model) -> pm.Model:
    """A bound in double precision can give a variable in single precision a value in double.
    PyMC 5 then fails to build the log density. The user's model is left as it is."""
    casts = {
        variable: _Cast(transform, variable.dtype)
        for variable, transform in model.rvs_to_transforms.items()
        if transform and variable.dtype != model.rvs_to_values[variable].dtype
    }
    if not casts:
        return model
    copy = object.__new__(type(model))
    vars(copy).update(vars(model), rvs_to_transforms={**model.rvs_to_transforms, **casts})
    return copy


def _same(ours: Array, theirs: Array, round_off: Array | float) -> bool:
    """Where PyMC's has overflowed or is impossible, ours may only be extreme too."""
    if ours.shape != theirs.shape:
        return False
    close = np.abs(ours - theirs) <= SAME * (1 + np.abs(theirs)) + round_off
    close |= np.isneginf(ours) & (round_off > 1)  # PyMC's own has no digits left there.
    return bool(
        (close | (~np.isfinite(theirs) & ~_is_ordinary(ours)) | _is_lost(ours, theirs)).all()
    )


def _is_ordinary(values: Array) -> np.ndarray:
    """Single precision underflows at a log density of about −87, and 1 − p at one of −16."""
    return np.abs(values) < 16


def _is_lost(ours: Array, theirs: Array) -> np.ndarray:
    """The interpreter gives up on a log density whose terms cancel. See `rules.CANCELLED`."""
    return np.isneginf(ours) & ~(np.abs(theirs) < 1e6)


def _shake(units: int, value: Any) -> Any:
    """Move a result by so many units of the round-off of its own type."""
    value = np.asarray(value)
    if value.dtype.kind != "f":
        return value
    return disturbed(value, units * float(np.finfo(value.dtype).eps)).astype(value.dtype)
